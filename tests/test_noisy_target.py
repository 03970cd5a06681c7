"""The fidelity of many qubits from the target with fitted noise, and that target set against the chain."""

import numpy as np
import oracle
import pytest
from scipy.linalg import expm

import ketfit as kf
from ketfit.data.shots import Shots
from ketfit.report.views import view
from ketfit.statistics.noisy_target import NoisyTarget
from ketfit.training.mixtures import Mixture


def test_the_parts_are_those_of_dense_matrices():
    ket = kf.random_state(4, seed=1)
    data = kf.simulate(ket, noise=0.2, noise_model="depolarising", bases=30, shots=100)
    mixture = NoisyTarget(kf.MPS.from_ket(ket), Shots.of(data))

    def after(words):
        return np.mean([oracle.outer(oracle.pauli(word) @ ket) for word in words], axis=0)

    def local(strength):
        chances = np.array([1 - 0.75 * strength, *[strength / 4] * 3])
        return sum(
            np.prod(chances[["IXYZ".index(x) for x in word]]) * after([word]) for word in oracle.words("IXYZ", 4)
        )

    singles = [after(["I" * q + letter + "I" * (3 - q) for q in range(4)]) for letter in "XYZ"]
    pairs = after(["I" * q + word + "I" * (2 - q) for q in range(3) for word in oracle.words("IXYZ", 2)])
    rho = np.tensordot(
        mixture.weights, [oracle.outer(ket), *singles, pairs, np.eye(16) / 16, local(1 / 6), local(1 / 2)], 1
    )
    expected = data.measurement.forward(rho)[data.counts > 0]
    assert mixture.log_probabilities(Shots.of(data)) == pytest.approx(np.log(expected), abs=1e-6)
    assert mixture.fidelity().value == pytest.approx(np.vdot(ket, rho @ ket).real)


@pytest.mark.parametrize(
    ("model", "noise", "truth"), [("dephasing", 0.02, 0.99**30), ("depolarising", 0.01, 0.9925**30)]
)
def test_the_fidelity_of_a_noisy_cluster(model, noise, truth):
    site = np.array([[[1, 0], [0, 1]], [[1, 0], [0, -1]]])
    cluster = kf.MPS([site] * 29 + [site.sum(axis=2, keepdims=True)])
    data = kf.simulate(cluster, noise=noise, noise_model=model, shots=20_000)
    found = NoisyTarget(cluster, Shots.of(data)).fidelity()
    assert found.bottom < truth < found.top and found.width < 0.09


def test_a_phase_that_no_shot_shows_is_left_open():
    fit = kf.fit_state(kf.simulate("ghz", 30, shots=2000), kf.PureMPS(bond=2))
    assert fit.fidelity("ghz").value is None and fit.fidelity("ghz").low < 0.1


def test_a_state_that_the_chain_cannot_hold(tmp_path):
    rows = [(q, q + 1) for q in range(11) if q % 4 < 3]
    cluster = oracle.graph_state(12, [*rows, *((q, q + 4) for q in range(8))])
    fit = kf.fit_state(kf.simulate(kf.MPS.from_ket(cluster), shots=8000), kf.PurifiedMPS(bond=2, kraus=2))
    fidelity = fit.fidelity(cluster)
    assert fidelity.fitted < 0.1 and fidelity.low > 0.97 and "leans on the errors" in str(fidelity)
    assert fit.purity().value is None and fit.goodness_of_fit(cluster).flagged
    record = view(fit, cluster).record()
    assert record["goodness_of_fit"]["causes"] == ("model",) and "predicts the held-out" in record["warnings"][0]
    # The model has this stabiliser near 0, and the shots have it at 1.
    assert fit.expect("IZIIZXZIIZII").value == pytest.approx(1)
    fit.save(tmp_path / "fit.npz")
    assert kf.load(tmp_path / "fit.npz").fidelity(cluster).low == pytest.approx(fidelity.low)


def test_a_mixture_and_its_range_are_those_of_a_coin():
    mixture = Mixture(np.array([[1.0, 0.0, 0.3], [0.0, 1.0, 0.3]]), np.array([9600.0, 400.0]))
    assert mixture.weights == pytest.approx([0.96, 0.04, 0], abs=1e-5)
    half = 2 * (0.96 * 0.04 / 10_000) ** 0.5
    assert mixture.range_of(np.array([1.0, 0.0, 0.5]), 2) == pytest.approx((0.96 - half, 0.96 + half), abs=3e-4)


def test_a_coherent_error_is_not_taken_for_twice_as_much_noise():
    target = ket = kf.shallow_state(8, seed=2).ket()
    for qubit in range(8):
        ket = (expm(-0.13j * oracle.PAULI["X"]) @ ket.reshape(2**qubit, 2, -1)).ravel()
    shots = Shots.of(kf.simulate(ket, bases=20_000, shots=1))
    found = NoisyTarget(kf.MPS.from_ket(target), shots).with_coherent_errors().fidelity()
    assert found.value == pytest.approx(abs(np.vdot(target, ket)) ** 2, abs=0.02) and found.width < 0.1
