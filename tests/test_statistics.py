"""Intervals and goodness of fit. The full study of coverage is benchmarks/interval_coverage.py."""

import pickle

import numpy as np
import oracle
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import ketfit as kf


def covers(estimate, truth):
    return estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def test_a_pauli_of_one_qubit_has_the_binomial_interval():
    estimate = kf.fit_state(kf.Counts.from_pauli([[500, 500], [500, 500], [800, 200]])).expect("Z")
    jeffreys = 2 * stats.beta(800.5, 200.5).ppf([0.025, 0.975]) - 1
    assert estimate.value == pytest.approx(0.6) and (estimate.low, estimate.high) == pytest.approx(jeffreys, abs=1e-3)


def test_no_failure_seen_is_not_certainty():
    estimate = kf.fit_state(kf.Counts.from_pauli([[25, 25], [25, 25], [50, 0]])).fidelity("H")
    assert estimate.high == 1 and estimate.low == pytest.approx(stats.beta(50.5, 0.5).ppf(0.025), abs=0.012)


def test_the_bias_of_maximum_likelihood_is_removed():
    ket = kf.random_state(4)
    fits = [kf.fit_state(kf.simulate(ket, noise=0.1, shots=100, seed=seed)) for seed in range(60)]
    fidelities, purities = [fit.fidelity(ket) for fit in fits], [fit.purity() for fit in fits]
    fidelity, purity = 0.9 + 0.1 / 16, 0.81 + 0.19 / 16
    assert np.mean([each.fitted for each in fidelities]) < fidelity - 0.015
    assert np.mean([each.value for each in fidelities]) == pytest.approx(fidelity, abs=0.007)
    assert np.mean([each.value for each in purities]) == pytest.approx(purity, abs=0.012)
    assert sum(covers(each, fidelity) for each in fidelities) >= 54 <= sum(covers(each, purity) for each in purities)
    width = np.median([each.high - each.low for each in fidelities])
    linear = [kf.fit_state(fit.data, "linear").fidelity(ket).fitted for fit in fits]
    assert width == pytest.approx(3.92 * np.std(linear), rel=0.25)
    assert np.std([each.value for each in fidelities]) < np.std(linear)


def test_coverage_and_p_values_of_two_qubits():
    rho = oracle.random_rho(4, np.random.default_rng(0), 1, 0.05)
    exact = kf.fit_state(kf.Counts.from_pauli(oracle.pauli_table(rho, 1)), "linear")
    quantities = [
        kf.StateFit.concurrence,
        kf.StateFit.chsh,
        kf.StateFit.chsh_max,
        lambda fit: fit.element(0, 3)[1],
        lambda fit: fit.expect("YX"),
    ]
    fits = [kf.fit_state(kf.simulate(rho, shots=200, seed=seed)) for seed in range(100)]
    assert exact.element(0, 3)[1].fitted == pytest.approx(rho[0, 3].imag)
    for quantity in quantities:
        assert sum(covers(quantity(fit), quantity(exact).fitted) for fit in fits) >= 90
    p_values = np.array([fit.goodness_of_fit().p_value for fit in fits])
    assert (p_values < 0.01).sum() <= 3 and 0.4 < p_values.mean() < 0.65


def test_far_from_the_boundary_the_p_value_is_the_textbook_one():
    for seed in range(5):
        goodness = kf.fit_state(kf.simulate("haar", 2, noise=0.6, shots=10**4, seed=seed)).goodness_of_fit()
        assert goodness.p_value == pytest.approx(stats.chi2(12).sf(goodness.deviance), abs=0.1)


def test_polariser_errors_are_flagged_and_still_covered():
    truth = kf.photon_source(0.91)
    fits = [kf.fit_state(kf.simulate_photons(truth, seed=seed)) for seed in range(40)]
    assert sum(fit.goodness_of_fit().flagged for fit in fits) >= 36
    assert sum(covers(fit.fidelity("bell"), truth[::3, ::3].sum().real / 2) for fit in fits) >= 36


def test_the_james_data_are_flagged(james, command):
    (record,) = command("state", james, "--target", "bell", "--json").records
    fidelity, goodness = record["fidelity"], record["goodness_of_fit"]
    assert goodness["p_value"] < 1e-6 and goodness["deviance"] == pytest.approx(700, abs=2)
    assert fidelity["low"] < 0.96 < fidelity["high"] and fidelity["value"] < 0.99
    assert "widened" in command("state", james).stdout and any("flagged" in text for text in record["warnings"])


def test_one_bad_setting_is_named():
    table = oracle.pauli_table(oracle.random_rho(8, np.random.default_rng(1), 1, 0.3), 2000, np.random.default_rng(1))
    table[oracle.words("XYZ", 3).index("YZX"), 5] += 300
    goodness = kf.fit_state(kf.Counts.from_pauli(table)).goodness_of_fit()
    assert goodness.flagged and goodness.worst[0].label == "YZX 101" and goodness.worst[0].sigma > 5


def test_sixteen_projectors_leave_nothing_to_test():
    labels, rho = oracle.words("HVDR", 2), oracle.random_rho(4, np.random.default_rng(2), 4, 0.5)
    means = 1e4 * oracle.born([oracle.outer(oracle.ket(label)) for label in labels], rho)
    fit = kf.fit_state(kf.Counts.from_projectors(labels, np.random.default_rng(2).poisson(means)))
    assert fit.goodness_of_fit().p_value is None and "shot noise only" in " ".join(str(fit).split())
    assert covers(fit.fidelity("HR"), oracle.born([oracle.outer(oracle.ket("HR"))], rho)[0])


def test_a_pure_model_of_a_mixed_state_is_flagged_and_corrected():
    fit = kf.fit_state(kf.simulate("bell", noise=0.3), "rbm-complex")
    assert fit.goodness_of_fit().flagged and fit.goodness_of_fit().dispersion == 1
    assert covers(fit.purity(), 0.6175) and fit.purity().fitted == pytest.approx(1)


def test_incomplete_settings_span_what_is_left_open():
    fit = kf.fit_state(kf.simulate("bell", bases=["ZZ"]))
    assert (fit.fidelity("bell").low, fit.fidelity("bell").high) == pytest.approx((0, 1), abs=0.01)
    assert fit.expect("ZZ").low > 0.99 and fit.fidelity("psi-minus").high < 0.02
    # With ⟨ZZ⟩ = ⟨XX⟩ = 0.8, positivity leaves (⟨ZZ⟩ + ⟨XX⟩)/2 ≤ F ≤ (1 + ⟨ZZ⟩)/2.
    witness = kf.fit_state(kf.simulate("bell", bases=["ZZ", "XX"], noise=0.2, shots=10**6)).fidelity("bell")
    assert (witness.low, witness.high) == pytest.approx((0.8, 0.9), abs=0.004) and not witness.determined


def test_frequencies_use_their_scatter_or_ask_for_the_shots(write):
    rows = oracle.measure(
        oracle.random_rho(4, np.random.default_rng(3), 1, 0.3), oracle.words("XYZ", 2), 500, np.random.default_rng(3)
    )
    counted = kf.fit_state(kf.read(write(oracle.csv("basis,outcome,counts", rows)))).expect("XY")
    for scale in (1 / 500, 1e6):
        path = write(oracle.csv("basis,outcome,frequency", [(b, o, n * scale) for b, o, n in rows]))
        fit = kf.fit_state(kf.read(path))
        assert fit.goodness_of_fit().p_value is None and "with_shots" in fit.concurrence().reason
        assert 0.5 < (fit.expect("XY").high - fit.expect("XY").low) / (counted.high - counted.low) < 2
        assert kf.fit_state(kf.read(path, shots=500)).expect("XY").low == pytest.approx(counted.low, abs=1e-6)
    bare = kf.fit_state(kf.Counts.from_pauli([[0.5, 0.5], [0.5, 0.5], [0.9, 0.1]])).expect("Z")
    assert bare.low is None and "with_shots" in bare.reason


def test_a_stated_angle_error_is_a_separate_part():
    """On |+⟩, a polariser that is off by δ reads ⟨Z⟩ = sin 2δ."""
    data = kf.simulate("D", shots=10**6)
    plain, stated = (kf.fit_state(data, angle_error=error).expect("Z") for error in (0, 0.5))
    assert plain.systematic is None and stated.systematic == pytest.approx(2 * np.radians(1), rel=0.02)
    assert stated.high - stated.value == pytest.approx(np.hypot(plain.high - plain.value, stated.systematic))


def test_a_pair_in_a_larger_state():
    fit = kf.fit_state(kf.simulate("w", 3, shots=3000))
    assert covers(fit.concurrence((0, 2)), 2 / 3) and fit.concurrence((0, 2)).low > 0.55


def test_process_and_gate_fidelity():
    fits = [kf.fit_process(kf.simulate_process("rx(0.7)", noise=0.1, shots=100, seed=seed)) for seed in range(100)]
    assert sum(covers(fit.fidelity("rx(0.7)"), 0.925) for fit in fits) >= 90
    process, average = fits[0].fidelity("rx(0.7)"), fits[0].average_fidelity("rx(0.7)")
    assert (average.low, average.value) == pytest.approx(((2 * process.low + 1) / 3, (2 * process.value + 1) / 3))


@settings(max_examples=60)
@given(
    st.sampled_from(["haar", "ghz", "zero"]),
    st.integers(1, 3),
    st.sampled_from([1, 5, 1000, 10**9]),
    st.sampled_from(["pauli", "tetrahedral", "pauli-4", "projectors"]),
    st.sampled_from(["mle", "linear"]),
    st.integers(0, 2**32),
)
@example("ghz", 2, 1, "pauli-4", "mle", 0)
def test_a_value_lies_in_its_interval_and_in_range(state, qubits, shots, povm, method, seed):
    shots = max(shots, 8) if povm == "projectors" else shots
    fit = kf.fit_state(kf.simulate(state, qubits, shots=shots, povm=povm, seed=seed), method)
    found = [(fit.fidelity("ghz"), 0, 1), (fit.purity(), 2**-qubits, 1), (fit.expect("Y" * qubits), -1, 1)]
    for estimate, low, high in found + ([(fit.concurrence(), 0, 1)] if qubits == 2 else []):
        assert low <= estimate.low <= estimate.value <= estimate.high <= high and estimate.low < estimate.high
    goodness = fit.goodness_of_fit()
    if goodness.p_value is None:
        spare = len(fit.residuals()) - (1 if povm == "projectors" else fit.data.settings) - (4**qubits - 1)
        assert spare <= 0 and "nothing to test with" in goodness.reason
    else:
        assert 0 <= goodness.p_value <= 1


def test_an_estimate_goes_to_another_process_with_its_interval():
    fit = kf.fit_state(kf.simulate("bell", noise=0.2))
    for estimate in (fit.purity(), fit.tangle(), fit.entropy([0])):
        assert pickle.loads(pickle.dumps(estimate)) == estimate and estimate.low < estimate.high


def test_refits_are_states_that_scatter_as_they_should():
    refits = kf.fit_state(kf.Counts.from_pauli([[500, 500], [500, 500], [800, 200]])).refits(400)
    for rho in refits[:5]:
        oracle.assert_state(rho)
    assert refits[:, 0, 0].real.std() == pytest.approx((0.8 * 0.2 / 1000) ** 0.5, rel=0.12)


def test_intervals_can_be_turned_off(command, james):
    (record,) = command("state", james, "--no-intervals", "--json").records
    assert record["purity"]["low"] is record["goodness_of_fit"]["p_value"] is None


@pytest.mark.parametrize("seed", range(6))
def test_the_best_settings_are_no_worse_than_the_usual_ones(seed):
    fit = kf.fit_state(kf.simulate("bell", noise=0.05, seed=seed))
    assert fit.chsh().value <= fit.chsh_max().value <= fit.chsh_max().high


def test_what_is_not_determined_is_no_number():
    assert np.isnan(float(kf.fit_state(kf.simulate("bell", bases="ZZ")).fidelity("bell")))


def test_a_printed_estimate_shows_a_fit_that_strays():
    estimate = kf.fit_state(kf.simulate("R"), "rbm-positive").fidelity("R")
    assert str(estimate) == f"{estimate:.4f} (fitted 0.5000)"
