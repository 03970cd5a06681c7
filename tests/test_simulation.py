"""Simulated counts against the Born rule, worked out independently."""

import json

import numpy as np
import oracle
import pytest
from qiskit.quantum_info import DensityMatrix, Kraus

import ketfit as kf


@pytest.mark.parametrize(
    ("options", "bases"),
    [
        ({}, oracle.words("XYZ", 2)),
        ({"povm": "tetrahedral"}, ["TT"]),
        ({"povm": "pauli-4,pauli"}, ["FX", "FY", "FZ"]),
        ({"bases": ["ZX", "TY"]}, ["TY", "ZX"]),
    ],
)
def test_frequencies_follow_the_born_rule(tmp_path, options, bases):
    rho, shots = oracle.random_rho(4, np.random.default_rng(0), 2), 10**10
    kf.write(kf.simulate(rho, noise=0.2, shots=shots, **options), tmp_path / "a.json")
    counts = json.loads((tmp_path / "a.json").read_text())
    assert counts.pop("about").startswith("Simulated")
    assert list(counts) == bases and {sum(seen.values()) for seen in counts.values()} == {shots}
    for basis, outcome, mean in oracle.measure(0.8 * rho + 0.05 * np.eye(4), bases, shots):
        assert abs(counts[basis][outcome] - mean) < 5 * mean**0.5


@pytest.mark.parametrize(
    ("model", "kraus"),
    [
        ("damping", [[[1, 0], [0, 0.7**0.5]], [[0, 0.3**0.5], [0, 0]]]),
        ("dephasing", [0.85**0.5 * oracle.I2, 0.15**0.5 * oracle.Z]),
        ("depolarising", [0.775**0.5 * oracle.I2, *(0.075**0.5 * oracle.PAULI[p] for p in "XYZ")]),
    ],
)
def test_noise_on_each_qubit_against_qiskit(model, kraus):
    ket = kf.random_state(3, seed=4)
    state = DensityMatrix(ket)
    for qubit in range(3):
        state = state.evolve(Kraus([np.array(k, complex) for k in kraus]), [qubit])
    assert kf.noisy_state("haar", 3, noise=0.3, noise_model=model, seed=4) == pytest.approx(state.data)


def test_projectors_are_poisson():
    totals = [kf.simulate("H", povm="projectors", shots=100, seed=seed).total for seed in range(300)]
    assert np.mean(totals) == pytest.approx(300, rel=0.01) and np.var(totals) == pytest.approx(300, rel=0.25)


def test_joint_povms_of_a_qutrit():
    rng = np.random.default_rng(1)
    rho = oracle.random_rho(3, rng, 2)
    povms = [[oracle.outer(v) for v in oracle.random_unitary(3, rng)] for _ in range(6)]
    assert np.abs(kf.fit_state(kf.simulate(rho, povm=povms, shots=10**9)).rho - rho).max() < 1e-3


def test_random_bases_and_seeds():
    first, again, other = (kf.simulate("w", 6, bases=50, shots=3, seed=seed) for seed in (1, 1, 2))
    assert first.total == 150 and 40 < first.settings <= 50
    assert np.array_equal(first.counts, again.counts) and not np.array_equal(first.counts, other.counts)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"state": "ghz"}, "qubits=3"),
        ({"state": "bell", "qubits": 3}, "3 qubits"),
        ({"state": "bell", "noise": 1.5}, "from 0 to 1"),
        ({"state": "bell", "shots": 0}, "at least 1"),
        ({"state": "bell", "povm": "sic"}, "tetrahedral"),
        ({"state": "bell", "bases": ["ZZZ"]}, "2 letters"),
        ({"state": np.ones(3)}, "array of effects"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(kf.DataError, match=message):
        kf.simulate(**arguments)


def test_haar_is_not_the_ket_label_that_it_spells():
    assert kf.simulate("haar", 11, povm="tetrahedral", shots=10).qubits == 11
    with pytest.raises(kf.DataError, match="how many qubits"):
        kf.simulate("haar")
    fit = kf.fit_state(kf.simulate("HAAR"))
    assert fit.fidelity(oracle.ket("HAAR")).fitted > 0.99
    with pytest.raises(kf.DataError, match="a state's name"):
        fit.fidelity("haar")
