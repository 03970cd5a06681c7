"""Chains, the autoregressive network, the local check and checkpoints."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
import oracle
import pytest

import ketfit as kf
from ketfit.measurement.qubit import POVM_TABLE, basis_effects
from ketfit.models.chain_likelihood import log_probabilities
from ketfit.models.chain_weights import ChainWeights
from ketfit.models.recurrent_in_jax import RecurrentDistribution
from ketfit.models.sampled import POVMState
from ketfit.quantum.mps import Chain

STRINGS = ("XYZIXY", "IIZYII", "YIIIIX", "ZZZZZZ")


def dense(sites):
    """ρ from the tensors, by plain contraction."""
    psi = np.ones((1, 1, 1))
    for site in sites:
        psi = np.einsum("pqa,askb->psqkb", psi, site).reshape(2 * len(psi), -1, site.shape[-1])
    rho = np.einsum("pqa,rqa->pr", psi, psi.conj())
    return rho / rho.trace()


def partial_trace(rho, kept):
    qubits = len(rho).bit_length() - 1
    order = [*kept, *(q for q in range(qubits) if q not in kept)]
    tensor = rho.reshape((2,) * 2 * qubits).transpose(*order, *(q + qubits for q in order))
    size = 2 ** len(kept)
    return np.einsum("arbr->ab", tensor.reshape(size, len(rho) // size, size, -1))


def probabilities(basis, rho):
    tensor = rho.reshape((2,) * 2 * len(basis))
    for left in range(len(basis), 0, -1):
        tensor = np.tensordot(tensor, np.array(oracle.POVM[basis[-left]]), ((0, left), (2, 1)))
    return tensor.real.ravel()


def random_sites(qubits, bond, kraus, seed):
    rng, bonds = np.random.default_rng(seed), [1, *[bond] * (qubits - 1), 1]
    return [rng.normal(size=(bonds[q], 2, kraus, 2 * bonds[q + 1])).view(complex) for q in range(qubits)]


@cache
def six_qubit_fit(method):
    povm = {"povm": "tetrahedral", "shots": 20_000} if "auto" in method.name else {"bases": 10_000, "shots": 1}
    noise = 0.03 * (method.name != "mps")
    return kf.fit_state(kf.simulate("shallow", 6, noise=noise, noise_model="damping", seed=3, **povm), method)


@cache
def long_fit():
    data = kf.simulate("shallow", 14, shots=20_000, noise=0.02, noise_model="depolarising", seed=1)
    return kf.fit_state(data)


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_agrees_with_dense_arithmetic(seed):
    sites = random_sites(6, 3, 1 + seed % 3, seed)
    chain, rho, other = Chain(sites), dense(sites), random_sites(6, 2, 1, seed + 9)
    assert chain.reduced(range(6)) == pytest.approx(rho, abs=1e-12)
    assert chain.reduced([4, 1]) == pytest.approx(partial_trace(rho, [4, 1]), abs=1e-12)
    assert chain.overlap(Chain(other)) == pytest.approx((rho @ dense(other)).trace().real)
    part = partial_trace(rho, [1, 2, 4])
    assert chain.overlap(chain, [1, 2, 4]) == pytest.approx((part @ part).trace().real)
    assert dense(chain.ordered_sites()) == pytest.approx(rho, abs=1e-12)
    pairs = chain.pair_expectations(oracle.Y)
    assert pairs[[1, 4, 2], [4, 1, 2]] == pytest.approx(
        [(rho @ oracle.pauli(p)).trace().real for p in ("IYIIYI", "IYIIYI", "IIYIII")]
    )


@pytest.mark.parametrize("basis", ["XYZ", "TYF"])
def test_samples_follow_the_born_rule(basis):
    sites, shots = random_sites(3, 2, 2, 5), 100_000
    choices = np.tile(["XYZTF".index(letter) for letter in basis], (shots, 1))
    outcomes = Chain(sites).sample(POVM_TABLE, choices, np.random.default_rng(0))
    expected = probabilities(basis, dense(sites))
    places = np.ravel_multi_index(outcomes.T, [len(oracle.POVM[letter]) for letter in basis])
    assert np.bincount(places, minlength=len(expected)) / shots == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize("form", ["mixed", "kets", "noise"])
def test_the_training_likelihood_is_the_born_rule(form):
    rng, effects = np.random.default_rng(2), basis_effects("XYZ")
    weights = ChainWeights.random(4, 3, 3 if form == "mixed" else 1, rng)
    if form == "noise":
        weights = weights._replace(noise=rng.normal(size=(4, 4, 2, 4)).view(complex))
    table, rho = rng.integers(6, size=(20, 4)), dense(weights.chain().sites)
    coefficients = np.array([(effects.bras if form == "kets" else effects.born).T] * 4)
    expected = [(rho @ oracle.kron(effects.effects[row])).trace().real for row in table]
    with jax.enable_x64(True):
        assert np.exp(log_probabilities(weights, table, coefficients)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("method", [kf.PureMPS(bond=4), kf.PurifiedMPS(bond=4, kraus=2)], ids=lambda m: m.name)
def test_fitted_chains_agree_with_their_own_matrix(method):
    fit, ideal = six_qubit_fit(method), kf.shallow_state(6, seed=3)
    rho, truth = (
        dense(fit.chain.sites),
        kf.noisy_state(ideal, noise=0.03 * (method.name != "mps"), noise_model="damping"),
    )
    oracle.assert_state(fit.rho)
    assert fit.rho == pytest.approx(rho, abs=1e-9)
    assert fit.fidelity(truth).fitted > 0.93
    assert fit.solution.state.fidelity(ideal).value == pytest.approx((ideal.ket().conj() @ rho @ ideal.ket()).real)
    assert fit.purity().fitted == pytest.approx((rho @ rho).trace().real)
    assert fit.renyi2([0, 3]).fitted == pytest.approx(-np.log2(np.linalg.norm(partial_trace(rho, [0, 3])) ** 2))
    for string in STRINGS:
        assert fit.expect(string).fitted == pytest.approx((rho @ oracle.pauli(string)).trace().real, abs=1e-9)
    both, first, second = (fit.expect(string).fitted for string in ("IXXIII", "IXIIII", "IIXIII"))
    assert fit.correlations("X")[1, 1:3] == pytest.approx([1 - first**2, both - first * second])


def test_the_autoregressive_network_is_normalised_and_sampled_exactly():
    fit = six_qubit_fit(kf.Autoregressive(hidden=16))
    network, outcomes = RecurrentDistribution(dict(fit.weights)), np.array(list(np.ndindex((4,) * 6)))
    own = np.exp(network.log_probability(outcomes))
    assert own == pytest.approx(probabilities("T" * 6, fit.rho), abs=1e-9)
    truth = probabilities("T" * 6, kf.noisy_state("shallow", 6, noise=0.03, noise_model="damping", seed=3))
    assert np.sqrt(own * truth).sum() > 0.99
    sampled = POVMState((2,) * 6, network, np.array([basis_effects("T").effects] * 6))
    for string in STRINGS[1:3]:
        value, error = sampled.expect(string)
        assert abs(value - fit.expect(string).fitted) < 4 * error < 0.3


def test_many_qubits_get_a_chain_by_default():
    fit, ideal = long_fit(), kf.shallow_state(14, seed=1)
    kraus = np.sqrt([0.985, 0.005, 0.005, 0.005])[:, None, None] * np.array([*oracle.PAULI.values()])
    assert (fit.method.name, fit.converged, fit.is_determined) == ("purified-mps", True, True)
    assert fit.fidelity(ideal).fitted == pytest.approx(ideal.with_noise(kraus).overlap(ideal), abs=0.05)
    assert not fit.goodness_of_fit().flagged
    assert len(fit.local_check().labels) > 500
    assert fit.fidelity(ideal).low < ideal.with_noise(kraus).overlap(ideal) < fit.fidelity(ideal).high
    assert fit.purity().low is None
    assert fit.expect("ZZ" + "I" * 12).low < fit.expect("ZZ" + "I" * 12).high


def test_a_saved_chain_shows_and_reports_the_same(tmp_path, command):
    fit, path = long_fit(), tmp_path / "fit.npz"
    fit.save(path)
    assert str(kf.load(path)) == str(fit)
    command("simulate", "shallow", "-n", 14, "--seed", 1, "-o", tmp_path / "x.npz", "--truth", tmp_path / "ideal.npz")
    words = ("show", path, "-t", tmp_path / "ideal.npz", "--json", "--report", tmp_path / "r.html")
    (record,) = command(*words).records
    assert record["fidelity"]["fitted"] == pytest.approx(fit.fidelity(kf.shallow_state(14, seed=1)).fitted)
    assert "Local check" in (tmp_path / "r.html").read_text("utf-8")


def test_a_state_too_entangled_for_the_model_is_flagged():
    fit = kf.fit_state(kf.simulate(kf.shallow_state(12, depth=4), shots=20_000), kf.PurifiedMPS(bond=2, kraus=2))
    assert fit.goodness_of_fit().flagged
    assert "too entangled" in str(fit)


def test_random_bases_do_not_claim_the_coherence_of_a_ghz_state():
    fit = kf.fit_state(kf.simulate("ghz", 24, shots=10_000), kf.PurifiedMPS(bond=2, kraus=2))
    assert not fit.fidelity("ghz").determined
    assert not fit.purity().determined
    assert not fit.expect("X" * 24).determined
    ends = fit.expect("Z" + "I" * 22 + "Z")
    assert ends.determined
    assert ends.value > 0.98


def test_one_basis_does_not_determine_a_chain():
    fit = kf.fit_state(kf.simulate("w", 12, bases=["Z" * 12]), kf.PurifiedMPS(bond=2, kraus=2))
    assert not fit.fidelity("w").determined


def test_a_chain_allows_for_readout_error():
    seen = kf.simulate("HDRV", noise=0.2, noise_model="depolarising")  # the same as flipping a tenth of the bits
    fit = kf.fit_state(kf.with_apparatus(seen, readout=[[0.9, 0.1], [0.1, 0.9]]), kf.PurifiedMPS(bond=1, kraus=2))
    assert fit.fidelity("HDRV").fitted > 0.98


@pytest.mark.parametrize("povm", ["pauli", "tetrahedral"])
def test_shadow_intervals_cover_the_truth(povm):
    ideal, string = kf.shallow_state(12), "IIIYXIIIIIII"
    truth = ideal.expectation([oracle.PAULI[letter] for letter in string]).real
    found = [kf.estimate(kf.simulate(ideal, povm=povm, shots=600, seed=seed)).expect(string) for seed in range(100)]
    assert np.mean([each.low < truth < each.high for each in found]) >= 0.9
    assert np.median([each.high - each.low for each in found]) < 0.5


@pytest.mark.parametrize(
    ("method", "povm"),
    [
        (kf.PurifiedMPS(bond=1), "pauli"),
        (kf.Autoregressive(hidden=4), "pauli-4"),
        (kf.RBMPositive(training="cd"), "pauli"),
    ],
    ids=["chain", "network", "machine"],
)
def test_a_killed_run_resumes_to_the_same_result(method, povm, tmp_path):
    data, calls = kf.simulate("HDR", povm=povm, noise=0.1, shots=300), []
    whole = kf.fit_state(data, method, progress=lambda *_: calls.append(0))
    resumable, windows = replace(method, checkpoint=tmp_path / "run.npz"), len(calls)

    def killer(*_):
        calls.append(0)
        if len(calls) == windows + 2 * windows // 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kf.fit_state(data, resumable, progress=killer)
    resumed = kf.fit_state(data, resumable, progress=killer)
    assert np.array_equal(resumed.rho, whole.rho)
    assert len(calls) == 2 * windows + 1
    with pytest.raises(kf.DataError, match="other data, options or seed"):
        kf.fit_state(data, resumable, seed=1)


def test_a_checkpoint_never_replaces_another_file(write):
    notes = write("my notes", "notes.txt")
    with pytest.raises(kf.DataError, match="not a checkpoint"):
        kf.fit_state(kf.simulate("bell"), kf.PureMPS(checkpoint=notes))
    assert notes.read_text() == "my notes"


@pytest.mark.parametrize("method", ["mle", "rbm-complex", "rbm-purified", "rbm-positive"])
def test_a_refusal_names_a_method_that_can(method):
    with pytest.raises(kf.DataError, match="purified-mps"):
        kf.fit_state(kf.simulate("w", 40, shots=200), method)


@pytest.mark.parametrize(("qubits", "field"), [(2, 1.0), (7, 0.6), (40, 1.0)])
def test_the_ising_state_has_the_energy_of_free_fermions(qubits, field):
    chain = kf.ising_state(qubits, field=field)
    energy = -chain.pair_expectations(oracle.Z).trace(1) - field * chain.pair_expectations(oracle.X).trace()
    modes = np.linalg.svd(field * np.eye(qubits) + np.eye(qubits, k=1), compute_uv=False)
    assert energy == pytest.approx(-modes.sum(), abs=1e-6)


def test_white_noise_on_many_qubits_spoils_that_share_of_the_shots():
    data = kf.simulate("zero", 30, bases=["Z" * 30], shots=10_000, noise=0.3)
    assert data.counts.max() == pytest.approx(7000, abs=200)
