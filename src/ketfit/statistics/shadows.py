"""Pauli expectations straight from the shots (classical shadows), and a model set against them."""

from dataclasses import dataclass
from functools import reduce
from math import erfc, sqrt

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import QubitEffects
from ketfit.models.state import State
from ketfit.quantum.conventions import PAULI_LETTERS, projector
from ketfit.quantum.mps import MPS
from ketfit.quantum.pauli_basis import to_pauli
from ketfit.statistics.goodness import GoodnessOfFit, Residual
from ketfit.statistics.interval import Interval, Z

_LEAST_SHOTS = 20  # behind a string, for its normal tail to hold
_LARGEST_VALUE = 10  # of one shot's estimate of a fidelity. Beyond it, rare shots hold most of the variance
_WHOLE_BASES = 32  # each costs a pass over the shots
_WORST = 5
_MOST_EFFECTS = 64  # on a qubit: a window of three has the cube of this in cells
_PARITY_SLACK = 0.02  # so small an error in the parity of all qubits costs about 1% of fidelity
_MODEL_ERROR = 1.25  # the model has shot noise of its own, from the other shots


@dataclass(frozen=True, eq=False)
class LocalCheck:
    """For each Pauli string in `labels`: its value from the shots with a 95% interval, and the model's.

    `sigmas` are the differences in standard deviations.
    """

    labels: tuple[str, ...]
    measured: Array
    low: Array
    high: Array
    predicted: Array
    sigmas: Array

    def goodness(self) -> GoodnessOfFit:
        """The chance of so large a worst difference among so many, by Bonferroni's bound."""
        if not self.labels:
            return GoodnessOfFit(None, reason="no Pauli string was measured often enough to check the model on")
        order = np.argsort(-np.abs(self.sigmas))[:_WORST]
        values = np.transpose([self.measured, self.predicted, self.sigmas])
        p_value = min(1.0, len(self.labels) * erfc(abs(self.sigmas[order[0]]) / sqrt(2)))
        return GoodnessOfFit(p_value, worst=tuple(Residual(self.labels[k], *values[k].tolist()) for k in order))


def has_shadows(data: Counts) -> bool:
    product = data.measurement
    counted = data.shot_noise and data.noise.fixes_totals
    return counted and isinstance(product, Product) and max(product.shape) <= _MOST_EFFECTS


def pauli_interval(data: Counts, letters: str) -> Interval | None:
    """From the shots whose bases cover the string; None if there are too few."""
    return _interval(data, _Shadows(data, data.counts).of_string(letters)) if has_shadows(data) else None


def product_interval(data: Counts, target: MPS) -> Interval | None:
    """The fidelity to a product state, from the shots in its own bases: the share of them that found it."""
    if not has_shadows(data) or any(tensor.size > 2 for tensor in target.tensors):
        return None
    kets = np.reshape(target.tensors, (-1, 2))
    projectors = to_pauli(projector(kets / np.linalg.norm(kets, axis=1, keepdims=True))) / 2
    shots, total, squares = _Shadows(data, data.counts).of_product(dict(enumerate(projectors)), _LARGEST_VALUE)
    found = _interval(data, np.array([shots, 2 * total - shots, 4 * (squares - total) + shots]))  # of 2x - 1
    if found is None:
        return None
    value, low, high = (None if x is None else (1 + x) / 2 for x in found[:3])
    return Interval(value, low, high, found.reason)


def _interval(data: Counts, sums: Array) -> Interval | None:
    if sums[0] < _LEAST_SHOTS:
        return None
    if data.setup.angle_error or data.setup.detection.is_calibrated:
        return Interval(reason="at this size, intervals cannot allow for errors in the calibration")
    return Interval(*np.clip(_wilson(sums)[:3], -1, 1).tolist())


def local_check(state: State, data: Counts, counts: Array) -> LocalCheck:
    """Every string on three neighbours, on some distant triples, and over each much-used basis, from `counts`."""
    shadows = _Shadows(data, counts)
    qubits = len(data.factors)
    third = qubits // 3
    windows = [list(range(q, min(q + 3, qubits))) for q in range(qubits)]
    windows += [[q, q + third, q + 2 * third] for q in range(third if third > 2 else 0)]
    found: dict[str, tuple[Array, float]] = {}
    for window in windows:
        sums = shadows.of_window(window)
        predicted = to_pauli(state.reduced(window))
        for place, codes in enumerate(np.ndindex((4,) * len(window))):
            label = " ".join(f"{PAULI_LETTERS[code]}{q}" for code, q in zip(codes, window, strict=True) if code)
            found.setdefault(label, (sums[:, place], predicted[place]))
    for letters in shadows.common_bases():
        found[letters] = (shadows.of_string(letters), state.expect(letters).value)
    labels = tuple(label for label, (sums, _) in found.items() if label and sums[0] >= _LEAST_SHOTS)
    sums = np.reshape([found[label][0] for label in labels], (-1, 3)).T
    predicted = np.array([found[label][1] for label in labels])
    measured, low, high, size = _wilson(sums)
    # As for a coin whose faces are ± the size of the values. Its deviance keeps normal tails near ±1.
    shots = 1 / (_MODEL_ERROR / sums[0] + 1 / state.draws)
    seen = ((1 + measured / size) / 2).clip(1e-12, 1 - 1e-12)
    slack = _PARITY_SLACK * np.array([label.isalpha() for label in labels])
    nearest = measured.clip(predicted - slack, predicted + slack)
    chance = ((1 + nearest / size) / 2).clip(0.1 / shots, 1 - 0.1 / shots)
    deviance = 2 * shots * (seen * np.log(seen / chance) + (1 - seen) * np.log((1 - seen) / (1 - chance)))
    return LocalCheck(labels, measured, low, high, predicted, np.copysign(np.sqrt(deviance.clip(0)), seen - chance))


class _Shadows:
    """A shot covers a string if each of its qubits' settings can give that letter. Sums are (Σ 1, Σ x, Σ x²)."""

    def __init__(self, data: Counts, counts: Array) -> None:
        self._shots = Shots.of(data, counts)

    def of_window(self, window: list[int]) -> Array:
        """Shape (3, 4^k), for all strings on the k qubits."""
        histogram = self._shots.histogram(window)
        factors = zip(*(_powers(self._shots.product.qubits[q], np.eye(4)) for q in window), strict=True)
        return np.array([reduce(lambda t, m: np.tensordot(t, m, (0, 0)), each, histogram).ravel() for each in factors])

    def of_string(self, letters: str) -> Array:
        operators = np.eye(4)[[PAULI_LETTERS.index(letter) for letter in letters]]
        return self.of_product({q: operators[q] for q, letter in enumerate(letters) if letter != "I"})

    def of_product(self, operators: dict[int, Array], largest: float = np.inf) -> Array:
        """For the Pauli coefficients of an operator on each qubit. No shot counts if one could exceed `largest`."""
        terms = np.tile(self._shots.counts, (3, 1))
        bound = 1.0
        for q, operator in operators.items():
            powers = _powers(self._shots.product.qubits[q], operator[:, None])[:, :, 0]
            terms *= powers[:, self._shots.table[:, q]]
            bound *= np.abs(powers[1]).max()
        return terms.sum(axis=1) * (bound <= largest)

    def common_bases(self) -> list[str]:
        """The Pauli bases with the most shots. Their parities hold the coherence that no few qubits show."""
        qubits = self._shots.product.qubits
        names = [np.array([name if name in ("X", "Y", "Z") else "?" for name in q.names], "S1") for q in qubits]
        letters = np.stack([names[k][q.setting[self._shots.table[:, k]]] for k, q in enumerate(qubits)], axis=1)
        bases, which = np.unique(letters.view(f"S{len(qubits)}").ravel(), return_inverse=True)
        totals = np.bincount(which, self._shots.counts)
        top = [bases[k].decode() for k in np.argsort(-totals)[:_WHOLE_BASES] if totals[k] >= _LEAST_SHOTS]
        return [basis for basis in top if "?" not in basis and len(basis) > 3]


def _powers(qubit: QubitEffects, operators: Array) -> Array:
    """Shape (3, effects, k): whether each effect's setting covers each operator; the value x that it gives; and x².

    `operators` has the Pauli coefficients of k operators, as columns.
    """
    powers = np.zeros((3, len(qubit), operators.shape[1]))
    for rows in qubit.membership > 0:
        values = np.linalg.pinv(qubit.born[rows].T, rtol=1e-9) @ operators
        covered = np.abs(qubit.born[rows].T @ values - operators).max(axis=0) < 1e-6
        powers[:, rows] = covered * values ** np.arange(3)[:, None, None]
    return powers


def _wilson(sums: Array) -> tuple[Array, Array, Array, Array]:
    """The mean, the ends of Wilson's interval, and the root mean square of the values."""
    shots = sums[0]
    mean = sums[1] / sums[0]
    size = np.sqrt(sums[2] / sums[0])
    half = Z * np.sqrt(shots * np.maximum(size**2 - mean**2, 0) + (Z * size) ** 2)
    return mean, (sums[1] - half) / (shots + Z**2), (sums[1] + half) / (shots + Z**2), size
