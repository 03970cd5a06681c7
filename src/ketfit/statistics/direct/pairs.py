"""Overlaps from outcomes that share a setting, as in randomised measurements.

Two outcomes with spins s and s' give Π_q (1 + w_q s_q s'_q) / 2. Its mean over random axes is Tr ρσ, with w = 3 if the
axes are spread evenly.
"""

from collections.abc import Iterator, Sequence
from math import sqrt

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.sight import ALONG
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.kronecker import apply_each
from ketfit.quantum.mps import MPS
from ketfit.statistics.direct.groups import GROUPS, Jackknife, dealt, shared_numbers
from ketfit.statistics.direct.snapshots import LEAST_SETTINGS, Snapshots
from ketfit.statistics.interval import FAIR_SAMPLE, Spread, Z

HOPELESS = 0.5
"""A standard error at which an overlap is not worth working out."""

_PAIR_SQUARE = 17 / 8  # the mean square of one qubit's factor, for unrelated outcomes
_MOST_ENTRIES = 2**28  # settings × 2^k, which take some ten seconds
_CHUNK_ENTRIES = 2**17  # stay in the processor's cache
_LEAST_WEIGHTY = 15  # settings that in effect carry a fidelity


def paired_overlap(first: Snapshots, second: Snapshots, qubits: Sequence[int], groups: Array) -> Jackknife | None:
    """Tr ρσ on the `qubits`, or the purity if both are one. `groups` are those of the first one's settings."""
    if not (first.has_axes and second.has_axes):
        return None
    if first is second:
        mine = theirs = np.flatnonzero(first.shots > 1)
    else:
        numbers = shared_numbers([first, second], range(len(first.sights)))
        _, mine, theirs = np.intersect1d(numbers[0], numbers[1], return_indices=True)
    pairs = first.shots[mine] * (second.shots[theirs] - (first is second))
    if len(mine) < LEAST_SETTINGS or sqrt(_PAIR_SQUARE ** len(qubits) * (1 / pairs).sum()) > HOPELESS * len(mine):
        return None
    weights = _axis_weights(first, qubits, mine)
    if weights is None:
        return None
    kernels = _kernels(weights, _spins(first, qubits, mine), _spins(second, qubits, theirs))
    sums = np.empty(len(mine))
    for chunk in _chunks(len(mine), len(qubits)):
        counts = _histograms(first, qubits, mine[chunk])
        others = counts if first is second else _histograms(second, qubits, theirs[chunk])
        sums[chunk] = np.vecdot(counts, apply_each(kernels[chunk], others))
        if first is second:  # no shot is paired with itself
            sums[chunk] -= apply_each(kernels[chunk] * np.eye(2), counts).sum(axis=1)
    return Jackknife.of_ratio(np.bincount(groups[mine], sums / pairs, GROUPS), np.bincount(groups[mine], None, GROUPS))


def shadow_fidelity(snapshots: Snapshots, target: MPS) -> Spread | None:
    """The overlap of the shots with the target's own probabilities, over that of those with themselves.

    The ratio cancels the luck of having drawn settings that suit the target.
    """
    qubits = list(range(len(target)))
    settings = np.arange(len(snapshots.shots))
    weights = _axis_weights(snapshots, qubits, settings) if snapshots.has_axes else None
    if weights is None or len(settings) < LEAST_SETTINGS:
        return None
    ideal = np.broadcast_to([1.0, -1.0], (*weights.shape, 2))
    with_target = _kernels(weights, ideal, ideal).astype(np.float32)
    with_shots = _kernels(weights, _spins(snapshots, qubits, settings), ideal).astype(np.float32)
    is_ideal = np.allclose(with_shots, with_target)
    # The eigenvectors of each axis · σ, as bras, with that of +1 first.
    turns = np.linalg.eigh(-np.tensordot(snapshots.axes(), PAULIS[1:], 1)).eigenvectors.conj().mT.astype(np.complex64)
    ket = target.ket().astype(np.complex64)
    seen = np.empty(len(settings))
    expected = np.empty(len(settings))
    for chunk in _chunks(len(settings), len(qubits)):
        probabilities = np.abs(apply_each(turns[chunk], ket[None])) ** 2
        values = apply_each(with_target[chunk], probabilities)
        expected[chunk] = np.vecdot(probabilities, values)
        values = values if is_ideal else apply_each(with_shots[chunk], probabilities)
        seen[chunk] = np.vecdot(_histograms(snapshots, qubits, settings[chunk]), values) / snapshots.shots[chunk]
    (groups,) = dealt([settings], snapshots.seed)
    totals = np.bincount(groups, expected, GROUPS)
    check = Jackknife.of_ratio(totals, np.bincount(groups, None, GROUPS)).spread()
    # The target's overlap with itself is 1. If these settings miss that, they lack the rare ones that matter.
    if abs(check.value - 1) > check.width or expected.sum() ** 2 < _LEAST_WEIGHTY * (expected @ expected):
        return None
    unseen = Z**2 * (expected**2 @ (1 / snapshots.shots)) / expected.sum() ** 2 + max(0.0, 1 - check.top)
    found = Jackknife.of_ratio(np.bincount(groups, seen, GROUPS), totals).spread()
    return found.with_error(unseen).leaning_on(FAIR_SAMPLE)


def _axis_weights(snapshots: Snapshots, qubits: Sequence[int], settings: Array) -> Array | None:
    """w, shape (settings, k), such that each qubit's mean of w Π is I. None if these settings cannot serve."""
    if len(settings) * 2 ** len(qubits) > _MOST_ENTRIES or not snapshots.are_independent(qubits):
        return None
    weights = np.full((len(settings), len(qubits)), 3.0)
    for place, q in enumerate(qubits):
        projectors = snapshots.sights[q].projectors[snapshots.setting_columns[q, settings]].reshape(-1, 9)
        if np.linalg.eigvalsh(projectors.mean(axis=0).reshape(3, 3))[0] < ALONG:
            return None
        if not snapshots.is_even(q):
            weights[:, place] = np.linalg.lstsq(projectors.T / len(settings), np.eye(3).ravel(), rcond=ALONG)[0]
            if np.abs(weights[:, place] @ projectors / len(settings) - np.eye(3).ravel()).max() > ALONG:
                return None
    return weights


def _spins(snapshots: Snapshots, qubits: Sequence[int], settings: Array) -> Array:
    """Of both outcomes, shape (settings, k, 2)."""
    firsts = snapshots.setting_columns[:, settings]
    return np.stack([snapshots.sights[q].spins[firsts[q, :, None] + [0, 1]] for q in qubits], axis=1)


def _kernels(weights: Array, spins: Array, other_spins: Array) -> Array:
    return (1 + weights[..., None, None] * spins[..., :, None] * other_spins[..., None, :]) / 2


def _histograms(snapshots: Snapshots, qubits: Sequence[int], settings: Array) -> Array:
    """The counts of each outcome of the `qubits`, shape (settings, 2^k)."""
    parts = [snapshots.rows_of[setting] for setting in settings]
    rows = np.concatenate(parts)
    places = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    for q in qubits:
        places = 2 * places + snapshots.columns[q, rows] % 2
    return np.bincount(places, snapshots.counts[rows], len(parts) << len(qubits)).reshape(len(parts), -1)


def _chunks(settings: int, qubits: int) -> Iterator[slice]:
    step = max(1, _CHUNK_ENTRIES >> qubits)
    return (slice(start, start + step) for start in range(0, settings, step))
