"""The neural quantum states: they learn, they are what their formulas say, and they say when they fail."""

import subprocess
import sys
from itertools import product

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest

import ketfit as kf
from ketfit.data.views import four_outcomes
from ketfit.estimators.base import factor_cost
from ketfit.estimators.neural import outcome_training
from ketfit.models.annealing import AnnealedMachine
from ketfit.report.views import view


def shortfall(data, method):
    return kf.fit_state(data).log_likelihood - kf.fit_state(data, method).log_likelihood


def phased_w(qubits, rng):
    ket = np.zeros(2**qubits, complex)
    ket[2 ** np.arange(qubits)] = np.exp(2j * np.pi * rng.random(qubits)) / qubits**0.5
    return ket


def test_the_purified_model_reaches_the_mle_of_real_and_simulated_photons(james):
    for data in (kf.read(james), kf.simulate_photons(seed=1), kf.simulate_photons(measurement="tetrahedral")):
        assert -0.1 < shortfall(data, "rbm-purified") < 0.5


def test_coupled_ancillas_do_what_the_papers_form_cannot(lab_data):
    data = kf.read(lab_data / "ions/a3.csv")
    assert shortfall(data, "rbm-purified") < 0.5 < 3 < shortfall(data, kf.RBMPurified(coupled=False)) < 6


def test_the_purified_model_learns_a_noisy_ghz_state():
    fit = kf.fit_state(kf.simulate("ghz", 3, noise=0.1, seed=3), "rbm-purified")
    oracle.assert_state(fit.rho)
    assert fit.converged and fit.fidelity(kf.noisy_state("ghz", 3, noise=0.1)).fitted > 0.95


@pytest.mark.parametrize("training", ["exact", "cd"])
def test_the_positive_model_learns_an_ising_ground_state(lab_data, training):
    shots, ket = np.loadtxt(lab_data / "qucumber/tfim1d_data.txt"), np.loadtxt(lab_data / "qucumber/tfim1d_psi.txt")
    fit = kf.fit_state(kf.Counts.from_shots("Z" * 10, shots), kf.RBMPositive(training=training))
    assert fit.converged and fit.fidelity(ket[:, 0]).fitted > 0.99


def test_the_complex_model_learns_phases_with_no_reference_basis():
    rng = np.random.default_rng(0)
    ket, bases = phased_w(6, rng), {"".join(rng.choice(list("XYZ"), 6)) for _ in range(200)} - {"Z" * 6}
    fit = kf.fit_state(kf.simulate(ket, bases=sorted(bases), shots=100), "rbm-complex")
    assert fit.converged and fit.fidelity(ket).fitted > 0.99 and fit.fidelity(ket).determined
    assert "assumes a pure state" in fit.warnings[0]


@pytest.mark.parametrize("method", ["rbm-complex", "rbm-purified", "rbm-povm"])
def test_qubit_order_and_the_sign_of_y(method):
    assert kf.fit_state(kf.simulate("HR", shots=10**4), method).fidelity("HR").fitted > 0.98


def test_qubit_order_in_the_positive_model():
    fit = kf.fit_state(kf.simulate("HDV"), "rbm-positive")
    assert fit.fidelity("HDV").fitted > 0.99 and "only the Z basis: 3.7%" in fit.warnings[0]


@pytest.mark.parametrize("method", ["rbm-complex", "rbm-purified"])
def test_qudits_and_four_outcome_povms(method):
    rng = np.random.default_rng(1)
    qutrit, pair = oracle.random_rho(3, rng), oracle.random_rho(4, rng)
    povms = [[oracle.outer(v) for v in oracle.random_unitary(3, rng)] for _ in range(6)]
    for rho, povm in ((qutrit, povms), (pair, "pauli-4,tetrahedral")):
        assert kf.fit_state(kf.simulate(rho, povm=povm, shots=10**6), method).fidelity(rho).fitted > 0.99


def test_a_pure_model_of_twelve_qubits_never_forms_the_matrix(monkeypatch):
    monkeypatch.setenv("KETFIT_MEMORY_GB", "0.2")
    rng, label = np.random.default_rng(2), "HDRVALHDRVAL"
    bases = rng.integers(3, size=(600, 12))
    plus = [[oracle.born(oracle.POVM[b][:1], oracle.outer(oracle.KET[k]))[0] for b in "XYZ"] for k in label]
    data = kf.Counts.from_shots(bases, rng.random(bases.shape) > np.array(plus)[np.arange(12), bases])
    fit = kf.fit_state(data, kf.RBMComplex(hidden=1, restarts=2))
    assert fit.fidelity(label).fitted > 0.9 and fit.expect("IIY" + "I" * 9).fitted > 0.9
    assert oracle.bloch(fit.reduced(4)) == pytest.approx([-1, 0, 0], abs=0.15) and np.isfinite(fit.log_likelihood)
    with pytest.raises(kf.DataError, match="reduced state"):
        _ = fit.rho


@pytest.mark.parametrize("povm", ["tetrahedral", "pauli-4"])
@pytest.mark.parametrize("training", ["exact", "cd"])
def test_the_povm_model_follows_linear_inversion(povm, training):
    data = kf.simulate("haar", 2, povm=povm, shots=27_000, seed=5)
    fit, linear = kf.fit_state(data, kf.RBMPovm(training=training)), kf.fit_state(data, "linear")
    assert (linear.log_likelihood - fit.log_likelihood) / data.total < (1e-6 if training == "exact" else 1e-3)
    assert np.abs(fit.rho - linear.rho).max() < (1e-3 if training == "exact" else 0.05)
    assert not fit.physical and "not a physical state" in fit.warnings[0]


def test_pauli_bases_merge_into_pauli_4_whatever_their_shots():
    rho = oracle.random_rho(4, np.random.default_rng(3), 2)
    table = oracle.pauli_table(rho, 1) * np.arange(1, 10)[:, None]
    labels, time = oracle.words("HVDARL", 2), np.linspace(1, 3, 36)[::-1]
    rates = oracle.born([oracle.outer(oracle.ket(label)) for label in labels], rho)
    for data in (kf.Counts.from_pauli(table), kf.Counts.from_projectors(labels, rates * time, time)):
        assert four_outcomes(data).frequencies() == pytest.approx(oracle.born(oracle.effects("FF").values(), rho))


@pytest.mark.parametrize(
    ("data", "method", "message"),
    [
        (kf.simulate("bell", bases=["XX", "ZX"]), "rbm-positive", "Z basis.*rbm-complex"),
        (kf.simulate("bell", bases=["XX", "YY", "ZZ"]), "rbm-povm", "3 of the bases.*rbm-purified"),
        (kf.Counts.from_projectors(list("HVDR"), [1, 2, 3, 4]), "rbm-povm", "four-outcome"),
        (kf.Counts.from_shots("Z" * 30, np.zeros((2, 30))), "rbm-complex", "at most 22"),
        (kf.Counts.from_shots("Z" * 30, np.zeros((2, 30))), kf.RBMPositive(training="exact"), "use the training cd"),
        (kf.simulate("bell"), kf.RBMPositive(sweeps=3), "no effect"),
    ],
)
def test_what_a_model_cannot_take_is_refused(data, method, message):
    with pytest.raises(kf.DataError, match=message):
        kf.fit_state(data, method)


def test_the_purified_state_is_its_formula_summed_over_hidden_units():
    fit = kf.fit_state(kf.simulate("haar", 2, noise=0.2), kf.RBMPurified(hidden=2, ancillas=1, restarts=1))
    w, psi = fit.weights, np.zeros((4, 2), complex)
    for (row, s), (column, a) in product(enumerate(product([1, -1], repeat=2)), enumerate([[1], [-1]])):
        fields = w["hidden"] + s @ w["weights"] + a @ w["ancilla_weights"]
        marginal = sum(np.exp(fields @ h) for h in product([1, -1], repeat=2))
        f = w["visible"] @ s + w["ancilla"] @ a + s @ w["mixing"] @ a + np.log(marginal)
        psi[row, column] = np.exp((f[0] + 1j * f[1]) / 2)
    assert fit.rho == pytest.approx(psi @ psi.conj().T / np.vdot(psi, psi))


@pytest.mark.parametrize("data", [kf.simulate("haar", 7, bases=3, shots=9), kf.simulate_photons(counts=99)])
def test_the_cost_of_a_factor_and_its_gradient(data):
    dimension, rng = data.measurement.dimension, np.random.default_rng(4)
    factor, step = rng.normal(size=(2, dimension, 4)).view(complex)
    costs, slopes = factor_cost(data, 2)(np.array([factor, factor + 1e-6 * step, factor - 1e-6 * step, step]))
    scores = [data.log_likelihood(a @ a.conj().T / np.vdot(a, a).real) / data.total for a in (factor, step)]
    assert costs[0] - costs[3] == pytest.approx(scores[1] - scores[0])
    assert (costs[1] - costs[2]) / 2e-6 == pytest.approx(np.vdot(slopes[0], step).real, rel=1e-5)


@pytest.mark.parametrize("method", ["rbm-complex", kf.RBMPovm(training="cd")])
def test_runs_repeat_and_keep_a_history(method):
    data, told = kf.simulate("haar", 2, noise=0.1), []
    first = kf.fit_state(data, method, seed=1, progress=lambda share, text: told.append(text))
    again, other = kf.fit_state(data, method, seed=1), kf.fit_state(data, method, seed=2)
    assert np.array_equal(first.rho, again.rho) and not np.array_equal(first.rho, other.rho)
    assert len(told) == len(first.history) > 1 and (np.diff(first.history[:, 1]) <= 0).all()


def test_a_run_cut_short_says_so(command, james):
    assert "Not converged" in command("state", james, "-m", "rbm-purified", "--max-iterations", 5, status=1).stderr


def test_sizes_are_options_of_the_command(command, james):
    words = ("state", james, "-m", "rbm-purified", "-O", "hidden=3", "-O", "ancillas=1", "-O", "coupled=false")
    assert command(*words, "--json").records[0]["sizes"] == {
        "hidden": 3,
        "ancillas": 1,
        "form": "uncoupled",
        "restarts": 8,
    }
    assert "no effect" in command("state", james, "-m", "rbm-complex", "-O", "ancillas=1", status=2).stderr


@pytest.mark.parametrize("method", ["rbm-positive", "rbm-complex", "rbm-purified", "rbm-povm"])
def test_fits_are_saved_loaded_and_sampled(tmp_path, method):
    fit = kf.fit_state(kf.simulate("haar", 2, noise=0.1), method)
    fit.save(tmp_path / "fit.npz")
    loaded = kf.load(tmp_path / "fit.npz")
    assert view(loaded, "bell").record() == view(fit, "bell").record() and np.array_equal(loaded.history, fit.history)
    assert loaded.weights.keys() == fit.weights.keys() and loaded.fidelity(tmp_path / "fit.npz").fitted > 0.99
    shares = np.bincount(loaded.sample("YT", 10**5) @ [4, 1], minlength=8) / 1e5
    assert shares == pytest.approx(oracle.born(oracle.effects("YT").values(), fit.rho).clip(0), abs=0.006)


@pytest.mark.parametrize(
    ("method", "options"), [("rbm-positive", {"bases": ["ZZZZ"]}), ("rbm-povm", {"povm": "tetrahedral"})]
)
def test_a_sampled_machine_agrees_with_its_listed_form(tmp_path, monkeypatch, method, options):
    ket = np.abs(kf.random_state(4, seed=1)) if method == "rbm-positive" else kf.random_state(4, seed=1)
    data = kf.simulate(ket, shots=5000, **options)
    listed = kf.fit_state(data, method)
    annealed = AnnealedMachine(dict(listed.weights))
    sampled = outcome_training.outcome_state(data.measurement, annealed)
    for paulis in ("ZIII", "XIZI", "IYYI", "IIIY"):
        value, error = sampled.expect(paulis)
        assert abs(value - listed.expect(paulis).fitted) <= 5 * error + 1e-12 and error < 0.1
    value, error = sampled.fidelity(ket / np.linalg.norm(ket))
    assert abs(value - listed.fidelity(ket).fitted) < 5 * error < 0.3
    assert np.abs(sampled.reduced([2, 0]) - listed.reduced([2, 0])).max() < 0.06
    assert sampled.probabilities(data.measurement) == pytest.approx(data.measurement.forward(listed.rho), rel=0.05)


@pytest.mark.parametrize(("method", "training"), [(kf.RBMPositive(hidden=24), "cd"), ("rbm-positive", None)])
def test_sampling_takes_over_beyond_enumeration(method, training, tmp_path):
    """Neighbours agree with probability 0.8, so ⟨ZZ⟩ = 0.6, and ⟨X⟩ = 0.64 away from the ends."""
    bits = (np.random.default_rng(5).random((5000, 24)) < [0.5] + [0.2] * 23).cumsum(axis=1) % 2
    kf.fit_state(kf.Counts.from_shots("Z" * 24, bits), method).save(tmp_path / "fit.npz")
    fit = kf.load(tmp_path / "fit.npz")
    assert fit.converged and fit.solution.sizes.get("training") == training
    pair, flip = fit.expect("I" * 9 + "ZZ" + "I" * 13), fit.expect("I" * 9 + "X" + "I" * 14)
    assert (pair.fitted, flip.fitted) == pytest.approx((0.6, 0.64), abs=0.06) and 0 < pair.sampling_error < 0.02
    assert (np.diff(fit.sample(shots=2000), axis=1) != 0).mean() == pytest.approx(0.2, abs=0.02)
    assert "Purity" in str(fit) and view(fit).record()["rho"] is None


class Perceptron(eqx.Module):
    network: eqx.nn.MLP

    def amplitudes(self):
        outputs = jax.vmap(self.network)(jnp.array(list(product([1.0, -1.0], repeat=2))))
        return outputs[:, 0] + 1j * outputs[:, 1]


def test_a_model_of_ones_own(tmp_path):
    def build(rng):
        return Perceptron(eqx.nn.MLP(2, 2, 8, 1, jnp.tanh, key=jax.random.key(rng.integers(2**31))))

    ket = kf.random_state(2, seed=3)
    kf.fit_state(kf.simulate(ket), kf.Network(build, restarts=2)).save(tmp_path / "fit.npz")
    loaded = kf.load(tmp_path / "fit.npz")
    assert loaded.fidelity(ket).fitted > 0.995 and loaded.weights["network.layers.0.weight"].shape == (8, 2)
    with pytest.raises(kf.DataError, match=r"shape \(8,\)"):
        kf.fit_state(kf.simulate("ghz", 3), kf.Network(build))


def test_training_leaves_the_settings_of_jax_alone():
    script = (
        "import ketfit as kf, jax; fit = kf.fit_state(kf.simulate('H'), 'rbm-complex');"
        "print(jax.numpy.ones(1).dtype, fit.rho.dtype)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["float32", "complex128"]
