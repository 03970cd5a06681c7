"""What a flagged fit says of its cause, what its intervals then do, and the test of two data sets."""

from itertools import product

import numpy as np
import oracle
import pytest
from scipy.linalg import expm
from scipy.special import eval_hermite, factorial

import ketfit as kf

BELL = (oracle.ket("HH") + oracle.ket("VV")) / 2**0.5
LABELS = oracle.words("HVDARL", 2)
SPINS = np.array([oracle.pauli(letter) for letter in "XYZ"])


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


def words(fit):
    return " ".join(str(fit).split())


def turn(qubits, degrees, rng):
    angles = np.radians(degrees) * rng.normal(size=(qubits, 3))
    return oracle.kron(expm(-0.5j * np.tensordot(angles, SPINS, 1)))


def projector_counts(ket, pairs, rng, degrees=0.0, drift=0.0):
    """With 6% white noise, so the fidelity is 0.955. `degrees` is on the Bloch sphere."""
    chances = [0.94 * abs(np.vdot(turn(2, degrees, rng) @ oracle.ket(label), ket)) ** 2 + 0.015 for label in LABELS]
    return kf.Counts.from_projectors(LABELS, rng.poisson(pairs * np.array(chances) * (1 + drift * rng.normal(size=36))))


def basis_counts(ket, shots, rng, degrees):
    qubits = len(ket).bit_length() - 1
    table = []
    for basis in product(("DA", "RL", "HV"), repeat=qubits):
        kets = np.array([oracle.ket(label) for label in product(*basis)])
        table.append(0.94 * abs(kets.conj() @ turn(qubits, degrees, rng) @ ket) ** 2 + 0.06 / len(ket))
    return kf.Counts.from_pauli(rng.multinomial(shots, table), reverse="none")


@pytest.mark.parametrize("pairs", [6700, 330_000])
def test_misaligned_analysers_are_named_and_cost_a_bell_fidelity_little(pairs):
    rng = np.random.default_rng(0)
    fits = [kf.fit_state(projector_counts(BELL, pairs, rng, degrees=2.8)) for _ in range(40)]
    found = [fit.fidelity("bell") for fit in fits]
    assert sum(covers(each, 0.955) for each in found) >= 36
    assert np.median([each.high - each.low for each in found]) / 2 < 0.008
    assert np.mean([each.value for each in found]) == pytest.approx(0.955, abs=0.0012)
    assert np.median([fit.goodness_of_fit().angle_error for fit in fits]) == pytest.approx(1.4, rel=0.2)
    assert sum("as if the analysers are off by about" in words(fit) for fit in fits) >= 28


@pytest.mark.parametrize(("qubits", "runs"), [(2, 40), (3, 20), (5, 4)])
def test_misaligned_whole_bases_of_a_random_state(qubits, runs):
    rng = np.random.default_rng(1)
    kets = [oracle.random_unitary(2**qubits, rng)[0] for _ in range(runs)]
    fits = [kf.fit_state(basis_counts(ket, 100_000, rng, 2.8)) for ket in kets]
    found = [fit.fidelity(ket) for fit, ket in zip(fits, kets, strict=True)]
    assert sum(covers(each, 0.94 + 0.06 / 2**qubits) for each in found) >= 0.85 * runs
    assert np.median([each.high - each.low for each in found]) < 0.06
    assert np.median([fit.goodness_of_fit().angle_error for fit in fits]) == pytest.approx(1.4, rel=0.2)


def test_a_varying_source_is_named():
    rng = np.random.default_rng(2)
    fits = [kf.fit_state(projector_counts(BELL, 330_000, rng, drift=0.02)) for _ in range(30)]
    assert np.median([fit.goodness_of_fit().rate_error for fit in fits]) == pytest.approx(0.02, rel=0.2)
    causes = [fit.goodness_of_fit().causes for fit in fits]  # none where the residuals leave it in doubt
    assert causes.count(("source",)) >= 15 and causes.count(("analysers",)) <= 2
    assert sum(covers(fit.fidelity("bell"), 0.955) for fit in fits) >= 26


def test_a_dead_row_is_named_and_left_out():
    rng = np.random.default_rng(8)
    means = 10**4 * oracle.born(
        [oracle.outer(oracle.ket(x)) for x in LABELS], 0.94 * oracle.outer(BELL) + 0.015 * np.eye(4)
    )
    means[LABELS.index("HD")] = 0
    fit = kf.fit_state(kf.Counts.from_projectors(LABELS, rng.poisson(means)))
    assert fit.goodness_of_fit().left_out == ("HD",) and "The rest contradict HD" in words(fit)
    assert covers(fit.fidelity("bell"), 0.955) and fit.fidelity("bell").high < 0.965 and len(fit.residuals()) == 36


def test_what_only_a_faulty_basis_saw_is_left_open():
    rng = np.random.default_rng(13)
    table = oracle.pauli_table(oracle.random_rho(8, rng, 2, 0.6), 5000, rng)
    table[oracle.words("XYZ", 3).index("YZX")] = [5000, 0, 0, 0, 0, 0, 0, 0]
    fit = kf.fit_state(kf.Counts.from_pauli(table, reverse="none"))
    assert (
        fit.goodness_of_fit().left_out == ("YZX",) and fit.expect("YZX").value is None and fit.expect("YZI").determined
    )


def test_a_bell_state_that_only_breaks_positivity_loses_no_setting():
    rng = np.random.default_rng(9)
    fits = [kf.fit_state(basis_counts(BELL, 330_000, rng, 2.8)) for _ in range(20)]
    flagged = [fit for fit in fits if fit.goodness_of_fit().flagged]
    assert len(flagged) >= 15 and not any(fit.goodness_of_fit().left_out for fit in flagged)
    assert sum(not covers(fit.fidelity("bell"), 0.955) for fit in flagged) <= 2


def test_unequal_detectors_are_named():
    table = oracle.pauli_table(0.95 * oracle.outer(BELL) + 0.0125 * np.eye(4), 10**5) * [1, 0.9, 0.95, 0.86]
    fit = kf.fit_state(kf.Counts.from_pauli(np.random.default_rng(10).poisson(table)))
    assert fit.goodness_of_fit().causes == ("detectors",) and 0.03 < fit.goodness_of_fit().efficiency_error < 0.15
    assert covers(fit.expect("XI"), 0) and covers(fit.fidelity("bell"), 0.9625)


def test_a_large_state_with_local_noise_is_not_flagged():
    fits = [kf.fit_state(kf.simulate("w", 6, noise=0.027, noise_model="depolarising", seed=seed)) for seed in range(12)]
    assert min(fit.goodness_of_fit().p_value for fit in fits) > 0.01


def test_sixteen_projectors_cannot_tell_the_cause(james):
    fit = kf.fit_state(kf.read(james))
    assert fit.goodness_of_fit().causes == () and "cannot tell" in words(fit) and fit.fidelity("bell").low < 0.94


def test_the_noise_of_a_readout_calibration_flags_nothing():
    rng = np.random.default_rng(3)
    confusion = np.kron([[0.97, 0.06], [0.03, 0.94]], [[0.98, 0.08], [0.02, 0.92]])
    table = oracle.pauli_table(oracle.random_rho(4, rng, 1, 0.01), 1) @ confusion.T
    labels = oracle.words("01", 2)
    flagged = 0
    for run in range(40):
        prepared = range(4) if run % 2 else (0, 3)
        seen = {labels[k]: dict(zip(labels, rng.multinomial(1024, confusion[:, k]), strict=True)) for k in prepared}
        data = kf.with_apparatus(kf.Counts.from_pauli(rng.multinomial(10**5, table)), readout=seen)
        flagged += kf.fit_state(data).goodness_of_fit().flagged
    assert flagged <= 2


def test_homodyne_samples_with_a_count_each_are_flagged():
    rng = np.random.default_rng(4)
    levels = np.arange(6)
    phases, positions = rng.uniform(0, np.pi, 600), rng.normal(size=600) / 2**0.5
    waves = eval_hermite(levels, positions[:, None]) * np.exp(-(positions[:, None] ** 2) / 2)
    kets = waves / np.sqrt(2.0**levels * factorial(levels)) * np.exp(1j * phases[:, None] * levels)
    fit = kf.fit_state(kf.Counts.from_effects([oracle.outer(ket) for ket in kets], np.ones(600)))
    assert fit.goodness_of_fit().too_low and fit.goodness_of_fit().flagged and "far less than shot noise" in words(fit)


def test_counts_that_were_scaled_down_are_flagged():
    table = oracle.pauli_table(oracle.random_rho(8, np.random.default_rng(5), 2, 0.3), 10**4, np.random.default_rng(5))
    assert not kf.fit_state(kf.Counts.from_pauli(table)).goodness_of_fit().flagged
    assert kf.fit_state(kf.Counts.from_pauli((table / 10).round())).goodness_of_fit().too_low


def channel_counts(operator, rng, degrees=0.0):
    means = [
        abs(np.vdot(turn(1, degrees, rng) @ oracle.ket(seen), operator @ oracle.ket(sent))) ** 2 + 0.005
        for sent in "HVDARL"
        for seen in "DARLHV"
    ]
    return kf.Counts.from_process(list("HVDARL"), rng.poisson(10**4 * np.reshape(means, (6, 3, 2))))


def test_loss_is_named_and_misalignment_is_not_taken_for_it():
    rng = np.random.default_rng(6)
    lossy = kf.fit_process(channel_counts(np.diag([1, 0.6j]), rng))
    assert lossy.goodness_of_fit().causes == ("loss",) and "lossy=True" in words(lossy)
    turned = kf.fit_process(channel_counts(np.diag([1, 1j]), rng, degrees=5))
    assert turned.goodness_of_fit().flagged and "loss" not in turned.goodness_of_fit().causes


def test_analyser_errors_of_a_minimal_process_are_seldom_taken_for_loss():
    rng = np.random.default_rng(11)
    outputs = [oracle.ket(label) for label in "HVDR"]
    fits = [
        kf.fit_process(kf.Counts.from_process(list("HVDR"), [basis_counts(ket, 10**4, rng, 4) for ket in outputs]))
        for _ in range(30)
    ]
    assert sum(fit.goodness_of_fit().flagged for fit in fits) >= 15
    assert sum(fit.goodness_of_fit().causes == ("loss",) for fit in fits) <= 2


def test_a_change_in_leakage_alone_is_a_difference(write):
    rng = np.random.default_rng(12)

    def fitted(leak):
        rows = []
        for sent in "HVDR":
            table = oracle.pauli_table(0.95 * oracle.outer(oracle.ket(sent)) + 0.025 * np.eye(2), 1 - leak)
            rows += [
                (sent, b, k, n)
                for b, p in zip("XYZ", table, strict=True)
                for k, n in enumerate(rng.multinomial(2000, [*p, leak]))
            ]
        data = kf.read(write(oracle.csv("input,basis,outcome,counts", rows)), exclude_leakage=True)
        return kf.fit_process(data, lossy=True)

    first, again, other = fitted(0.002), fitted(0.002), fitted(0.3)
    assert not first.goodness_of_fit().flagged and not kf.difference(first, again).differs
    assert kf.difference(first, other).differs and "leaked" in kf.difference(first, other).warnings[0]


def test_two_runs_of_one_state_seldom_differ():
    rng = np.random.default_rng(7)
    ket = oracle.random_unitary(4, rng)[0]
    sound = [kf.difference(basis_counts(ket, 500, rng, 0), projector_counts(ket, 3000, rng)) for _ in range(40)]
    assert sum(each.differs for each in sound) <= 2 and 0.35 < np.mean([each.p_value for each in sound]) < 0.65
    assert np.mean([each.distance / each.usual_distance for each in sound]) == pytest.approx(1, abs=0.2)
    turned = [kf.difference(*(projector_counts(ket, 10**5, rng, degrees=2) for _ in "ab")) for _ in range(20)]
    assert sum(each.differs for each in turned) <= 2 and "flagged" in turned[0].warnings[0]


def test_far_from_the_boundary_the_difference_is_the_textbook_one():
    first, second = ([[600, 400], [500, 500], [450, 550]], [[560, 440], [520, 480], [450, 550]])
    found = kf.difference(kf.Counts.from_pauli(first), kf.Counts.from_pauli(second))
    both = np.array([first, second])
    assert found.deviance == pytest.approx(2 * (both * np.log(both / both.mean(axis=0))).sum(), abs=0.01)
    assert found.expected == pytest.approx(3, abs=0.8)


@pytest.mark.parametrize("qubits", [1, 3, 5])
def test_a_state_and_its_conjugate_differ(qubits):
    ket = kf.random_state(qubits, seed=1)
    first, again, other = (kf.simulate(each, noise=0.1, seed=k) for k, each in enumerate((ket, ket, ket.conj())))
    assert kf.difference(first, other).p_value < 1e-6 and not kf.difference(kf.fit_state(first), again).differs


def test_two_channels_through_the_command(command, tmp_path):
    for name, gate in (("a", "rx(0.7)"), ("b", "rx(0.7)"), ("c", "rx(0.85)")):
        command(
            "simulate",
            gate,
            "--inputs",
            "HVDR",
            "--noise",
            0.05,
            "--seed",
            ord(name),
            "--out",
            tmp_path / f"{name}.csv",
        )
    assert (
        "No difference between the two channels" in command("difference", tmp_path / "a.csv", tmp_path / "b.csv").stdout
    )
    assert command("difference", tmp_path / "a.csv", tmp_path / "c.csv", "--json", "--lossy").records[0]["differs"]


def test_what_cannot_be_compared_is_refused():
    bell = kf.simulate("bell")
    with pytest.raises(kf.DataError, match="2 qubits and a process on 1 qubit"):
        kf.difference(bell, kf.simulate_process("h"))
    with pytest.raises(kf.DataError, match="counts of events"):
        kf.difference(bell, bell.with_shot_noise(False))
    with pytest.raises(kf.DataError, match="expected Counts"):
        kf.difference(bell, "bell")
