"""Experiments on 11 or 12 qubits drawn at random, for audit.py. The truth is a mixture of kets, in plain NumPy."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from random_experiments import PAULIS
from scipy.linalg import expm
from scipy.stats import unitary_group

import ketfit as kf

PAULI_TURNS = np.array([[[1, 1], [1, -1]], [[1, -1j], [1, 1j]], [[2**0.5, 0], [0, 2**0.5]]]) / 2**0.5
STATES = ("line", "shuffled line", "grid", "grid cluster", "deep")
NOISES = ("none", "white", "local", "another state", "coherent")
DESIGNS = {"few shots": (1500, 1), "single shots": (20_000, 1), "many shots a setting": (400, 60)}
ERROR_KETS = 40  # stand for local noise


class LargeExperiment(NamedTuple):
    """The state is Σ weights[k] |kets[k]⟩⟨kets[k]|, and white noise for the rest. Each ket has an axis a qubit."""

    kinds: dict[str, str]
    data: kf.Counts
    ideal: np.ndarray
    kets: list[np.ndarray]
    weights: np.ndarray

    def reduced(self, qubits: list[int]) -> np.ndarray:
        size = 2 ** len(qubits)
        wide = [np.moveaxis(ket, qubits, range(len(qubits))).reshape(size, -1) for ket in self.kets]
        rho = sum(weight * each @ each.conj().T for weight, each in zip(self.weights, wide, strict=True))
        return rho + (1 - self.weights.sum()) * np.eye(size) / size

    def overlap(self, kets: list[np.ndarray], weights: np.ndarray) -> float:
        """With another such mixture."""
        squares = np.abs([[np.vdot(mine, theirs) for theirs in kets] for mine in self.kets]) ** 2
        return self.weights @ squares @ weights + (1 - self.weights.sum() * weights.sum()) / self.ideal.size


def applied(gate: np.ndarray, ket: np.ndarray, qubits: tuple[int, ...]) -> np.ndarray:
    front = np.moveaxis(ket, qubits, range(len(qubits)))
    return np.moveaxis((gate @ front.reshape(len(gate), -1)).reshape(front.shape), range(len(qubits)), qubits)


def random_state(kind: str, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    qubits = len(order)
    bricks = [(q, q + 1) for start in (0, 1) for q in range(start, qubits - 1, 2)]
    grid = [(q, q + 1) for q in range(qubits - 1) if q % 4 < 3] + [(q, q + 4) for q in range(qubits - 4)]
    ket = np.ones((2,) * qubits, complex) / 2 ** (qubits / 2)
    for pair in {"grid": grid, "grid cluster": grid, "deep": 4 * bricks}.get(kind, bricks):
        gate = np.diag([1, 1, 1, -1]) if kind == "grid cluster" else unitary_group.rvs(4, random_state=rng)
        ket = applied(gate, ket, tuple(order[list(pair)]))
    return ket


def outcomes_of(ket: np.ndarray, turns: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
    for first in range(0, len(turns), 4):
        block = reduce(np.kron, turns[first : first + 4])
        ket = ket.reshape(len(block), -1).T @ block.T
    weights = (np.abs(ket.ravel()) ** 2).cumsum()
    return np.searchsorted(weights, rng.random(shots) * weights[-1])


def draw(seed: tuple[int, ...]) -> LargeExperiment:
    rng = np.random.default_rng(seed)
    qubits = int(rng.integers(11, 13))
    options = {"state": STATES, "noise": NOISES, "design": tuple(DESIGNS), "axes": ("Pauli", "Haar")}
    kinds = {facet: str(rng.choice(names)) for facet, names in options.items()}
    kinds["readout"] = "calibrated" if rng.random() < 0.3 else "perfect"
    order = rng.permutation(qubits) if "shuffled" in kinds["state"] else np.arange(qubits)
    ideal = random_state(kinds["state"], order, rng)
    kets, weights = with_noise(ideal, kinds, order, rng)

    settings, shots = DESIGNS[kinds["design"]]
    if kinds["axes"] == "Haar":
        turns = unitary_group.rvs(2, settings * qubits, random_state=rng).reshape(settings, qubits, 2, 2)
    else:
        turns = PAULI_TURNS[rng.integers(3, size=(settings, qubits))]
    numbers = rng.integers(2**qubits, size=(settings, shots))
    for own, row in zip(turns, numbers, strict=True):
        which = np.searchsorted(weights.cumsum(), rng.random(shots))
        for k in np.unique(which[which < len(kets)]):
            row[which == k] = outcomes_of(kets[k], own, (which == k).sum(), rng)
    bits = numbers[..., None] >> np.arange(qubits)[::-1] & 1
    if kinds["readout"] == "perfect":
        return LargeExperiment(kinds, kf.Counts.from_rotations(turns, bits), ideal, kets, weights)
    flips = rng.uniform([0.002, 0.01], [0.01, 0.03], (qubits, 2))

    def misread(true: np.ndarray) -> np.ndarray:
        return true ^ (rng.random(true.shape) < flips[np.arange(qubits), true])

    calibration = {}
    for bit in (0, 1):
        seen, counts = np.unique(misread(np.full((4000, qubits), bit)), axis=0, return_counts=True)
        calibration[str(bit) * qubits] = dict(zip(("".join(map(str, x)) for x in seen), counts, strict=True))
    data = kf.with_apparatus(kf.Counts.from_rotations(turns, misread(bits)), readout=calibration)
    return LargeExperiment(kinds, data, ideal, kets, weights)


def with_noise(
    ideal: np.ndarray, kinds: dict[str, str], order: np.ndarray, rng: np.random.Generator
) -> tuple[list[np.ndarray], np.ndarray]:
    share = rng.uniform(0.03, 0.25)
    if kinds["noise"] == "local":
        errors = [applied(PAULIS[rng.integers(1, 4)], ideal, (rng.choice(order),)) for _ in range(ERROR_KETS)]
        return [ideal, *errors], np.array([1 - share, *[share / ERROR_KETS] * ERROR_KETS])
    if kinds["noise"] == "another state":
        return [ideal, random_state("line", order, rng)], np.array([1 - share, share])
    ket = ideal
    for q in range(len(order) - 1) if kinds["noise"] == "coherent" else ():
        generator = rng.normal(size=(4, 8)).view(complex)
        ket = applied(expm(0.08j * share**0.5 * (generator + generator.conj().T)), ket, tuple(order[q : q + 2]))
    return [ket], np.array([1 - share * (kinds["noise"] == "white")])


def direct_quantities(experiment: LargeExperiment, rng: np.random.Generator) -> Iterator[tuple]:
    """Each quantity's name, estimate and true value."""
    direct = kf.estimate(experiment.data)
    qubits = experiment.ideal.ndim
    yield (
        "direct fidelity",
        direct.fidelity(experiment.ideal.ravel()),
        experiment.overlap([experiment.ideal], np.ones(1)),
    )
    yield "direct purity", direct.purity(), experiment.overlap(experiment.kets, experiment.weights)
    part = rng.permutation(qubits)[: rng.integers(1, 8)].tolist()
    yield "direct purity of a part", direct.purity(part), np.linalg.norm(experiment.reduced(part)) ** 2
    codes = rng.integers(1, 4, len(part[:3]))
    string = " ".join(f"{'IXYZ'[code]}{q}" for code, q in zip(codes, part, strict=False))
    yield (
        "direct Pauli",
        direct.expect(string),
        np.trace(experiment.reduced(part[:3]) @ reduce(np.kron, PAULIS[codes])).real,
    )
