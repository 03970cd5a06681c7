"""A model set against Pauli strings that come straight from the shots."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import erfc, prod, sqrt

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.sight import ALONG
from ketfit.models.state import State
from ketfit.quantum.conventions import pauli_name
from ketfit.quantum.kronecker import Kronecker
from ketfit.quantum.pauli_basis import to_pauli
from ketfit.statistics.direct.groups import GROUPS, dealt
from ketfit.statistics.direct.means import LEAST_SHOTS
from ketfit.statistics.direct.snapshots import Snapshots
from ketfit.statistics.direct.strings import covering, operators_of
from ketfit.statistics.direct.tables import shadow_tables
from ketfit.statistics.goodness import GoodnessOfFit, Residual
from ketfit.statistics.interval import Z

_NEIGHBOURS = 5  # the longest run of qubits, all of whose strings are tested
_NEIGHBOURS_ALONG_ANY_AXES = 3  # longer strings are then too noisy to show much
_WHOLE_BASES = 32  # each costs a pass over the shots
_WORST = 5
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


def local_check(state: State, snapshots: Snapshots) -> LocalCheck:
    """Every string on a few neighbours and on some distant triples, and the parity of each much-used basis."""
    if snapshots.data.has_many_axes:
        return _along_any_axes(state, snapshots)
    found: dict[str, tuple[Array, float]] = {}
    for window in _windows(len(state.dims), _NEIGHBOURS):
        sums = _sums_in_window(snapshots, window)
        predicted = to_pauli(state.reduced(window))
        for place in np.flatnonzero(_are_new(window) & (sums[0] >= LEAST_SHOTS)).tolist():
            found.setdefault(_label(window, place), (sums[:, place], predicted[place]))
    parities = _common_bases(snapshots)
    return _compared(state, found | _of_strings(state, snapshots, parities))


def string_check(state: State, snapshots: Snapshots, strings: Sequence[str]) -> LocalCheck:
    """Of any Pauli strings, as far as they were measured."""
    return _compared(state, _of_strings(state, snapshots, strings))


def _of_strings(state: State, snapshots: Snapshots, strings: Sequence[str]) -> dict[str, tuple[Array, float]]:
    found = {}
    for letters in strings:
        rows, values = covering(snapshots, operators_of(letters))
        sums = values ** np.arange(3)[:, None] @ snapshots.counts[rows]
        if sums[0] >= LEAST_SHOTS:
            found[letters] = (sums, state.expect(letters).value)
    return found


def _compared(state: State, found: dict[str, tuple[Array, float]]) -> LocalCheck:
    """`found` has, for each label, (Σ 1, Σ x, Σ x²) over the shots that measured it, and the model's value."""
    labels = tuple(found)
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


def _along_any_axes(state: State, snapshots: Snapshots) -> LocalCheck:
    """By classical shadows, whose errors come from the scatter between groups of settings."""
    from scipy.special import ndtri, stdtr

    (groups,) = dealt([np.arange(len(snapshots.shots))], snapshots.seed)
    labels = []
    columns = [np.zeros((3, 0))]
    for window in _windows(len(state.dims), _NEIGHBOURS_ALONG_ANY_AXES):
        tables = shadow_tables(snapshots, window, groups) if len(snapshots.shots) >= GROUPS else None
        if tables is not None:
            places = np.flatnonzero(_are_new(window))
            measured = tables.sums.sum(axis=0) / tables.weights.sum()
            errors = (tables.sums - measured * tables.weights).std(axis=0, ddof=1) * sqrt(GROUPS) / tables.weights.sum()
            labels += [_label(window, place) for place in places.tolist()]
            columns.append(np.array([measured, errors, to_pauli(state.reduced(window))])[:, places])
    measured, errors, predicted = np.hstack(columns)
    apart = (measured - predicted) / np.sqrt(_MODEL_ERROR * errors**2 + 1 / state.draws + _PARITY_SLACK**2)
    sigmas = np.copysign(ndtri(stdtr(GROUPS - 1, -np.abs(apart))), apart)
    return LocalCheck(tuple(labels), measured, measured - Z * errors, measured + Z * errors, predicted, sigmas)


def _windows(qubits: int, length: int) -> list[list[int]]:
    third = qubits // 3
    runs = [list(range(q, min(q + length, qubits))) for q in range(qubits)]
    return runs + [[q, q + third, q + 2 * third] for q in range(third if third > 2 else 0)]


def _are_new(window: list[int]) -> Array:
    """Which strings act on the window's first qubit. The rest belong to a later window."""
    return np.arange(4 ** len(window)) >= 4 ** (len(window) - 1)


def _label(window: list[int], place: int) -> str:
    letters = pauli_name(place, len(window))
    return " ".join(f"{letter}{q}" for letter, q in zip(letters, window, strict=True) if letter != "I")


def _sums_in_window(snapshots: Snapshots, window: list[int]) -> Array:
    """(Σ 1, Σ x, Σ x²) over the shots that measured each string of the k qubits, shape (3, 4^k)."""
    sights = [snapshots.sights[q] for q in window]
    shape = [len(sight.qubit) for sight in sights]
    histogram = np.bincount(np.ravel_multi_index(snapshots.columns[window], shape), snapshots.counts, prod(shape))
    operators = [sight.of_operators(np.eye(4)) for sight in sights]
    powers = ([covers * values**power for covers, values in operators] for power in range(3))
    return np.array([Kronecker(factors).transpose(histogram) for factors in powers])


def _common_bases(snapshots: Snapshots) -> list[str]:
    """The Pauli bases with the most shots. Their parities hold the coherence that no few qubits show."""
    busiest = np.argsort(-snapshots.shots, kind="stable")[:_WHOLE_BASES]
    bases = []
    for columns in snapshots.setting_columns[:, busiest].T:
        covered = [
            sight.projectors[e].diagonal() > 1 - ALONG for sight, e in zip(snapshots.sights, columns, strict=True)
        ]
        if all(each.sum() == 1 for each in covered) and len(covered) > _NEIGHBOURS:
            bases.append("".join("XYZ"[each.argmax()] for each in covered))
    return bases


def _wilson(sums: Array) -> tuple[Array, Array, Array, Array]:
    """The mean, the ends of Wilson's interval, and the root mean square of the values."""
    shots = sums[0]
    mean = sums[1] / sums[0]
    size = np.sqrt(sums[2] / sums[0])
    half = Z * np.sqrt(shots * np.maximum(size**2 - mean**2, 0) + (Z * size) ** 2)
    return mean, (sums[1] - half) / (shots + Z**2), (sums[1] + half) / (shots + Z**2), size
