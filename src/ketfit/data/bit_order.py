"""The check that outcomes are written in the same qubit order as their bases.

Many bases estimate the same Pauli string: ⟨XI⟩ comes from XX, XY and XZ. Read in the wrong order
they disagree. The χ² of that disagreement under each reading needs no fit.
"""

from functools import lru_cache
from itertools import combinations
from math import prod

import numpy as np

from ketfit.arrays import Array, unique_rows
from ketfit.data.tally import Tally
from ketfit.errors import DataError, option
from ketfit.measurement.product import Grid, Product
from ketfit.quantum.conventions import Conventions

CONTRADICTION = "the bases contradict each other"

_ALL_STRINGS_UP_TO = 6  # qubits; beyond that only short strings are compared
_ALL_PAIRS_UP_TO = 12  # qubits; beyond that only near neighbours are
_MOST_ENTRIES = 2**22  # keeps the check far quicker than a fit
# The reversed reading must win by 20 + 8 √(degrees of freedom), which chance does not give even to a symmetric state.
_LEAST_GAIN = 20
_DEVIATIONS = 8
_LEAST_SCATTER = 1e-6  # of values that are not counts, relative to their size


def checked_order(tally: Tally, conventions: Conventions, shot_noise: bool, inputs: int) -> tuple[str, ...]:
    """Refuse outcomes that are plainly reversed. If the user has stated an order, give a note instead."""
    evidence = _reversed_reading_wins(tally, shot_noise, inputs)
    if evidence is None:
        return ()
    finding = (
        f"{CONTRADICTION}, and agree far better with each outcome read the other way "
        "round (χ² {:,.4g} against {:,.4g}, on {:,} degrees of freedom)".format(*evidence)
    )
    if conventions.reverse is not None:
        return (f"With {option('reverse', conventions.reverse)}, {finding}.",)
    raise DataError(
        f"{finding}. Qiskit prints qubit 0 last. If the outcomes came from there, use {option('reverse', 'outcomes')}; "
        f"if it is the bases that list qubit 0 last, {option('reverse', 'bases')}. To insist on the order as written, "
        f"use {option('reverse', 'none')}"
    )


def _reversed_reading_wins(tally: Tally, shot_noise: bool, inputs: int) -> tuple[float, float, int] | None:
    """χ² as read, χ² with the outcomes reversed, and the degrees of freedom, if reversed is far better."""
    measurement = tally.measurement
    if not isinstance(measurement, Product) or not tally.noise.fixes_totals or len(measurement.dims) - inputs < 2:
        return None
    if not measurement.bases or measurement.bases.strip("XYZ"):
        return None
    supports = _supports(len(measurement.dims) - inputs)
    prepared, bases, shots, parities = _parity_sums(measurement, tally.counts, supports, inputs)
    if len(bases) < 2:
        return None
    total = (parities**2 / shots[:, None]).sum()
    as_read, strings = _explained(prepared, bases, shots, parities, supports)
    turned, _ = _explained(prepared, bases[:, ::-1], shots, parities, supports)
    freedom = parities.size - strings
    if freedom <= 0:
        return None
    # Real data scatter more than shot noise allows, and parities of one basis scatter together.
    dispersion = max((total - turned) / freedom, 1.0 if shot_noise else _LEAST_SCATTER * shots.mean())
    correlation = 1 + max(0.0, turned - strings * dispersion) / shots.sum()
    if turned - as_read <= dispersion * (_LEAST_GAIN + _DEVIATIONS * np.sqrt(correlation * min(strings, freedom))):
        return None
    return total - as_read, max(0.0, total - turned), freedom


@lru_cache(maxsize=8)
def _supports(qubits: int) -> Array:
    """Shape (n, sets): 3^j where a qubit is the j-th of the set, and 0 where it is not in it."""
    if qubits <= _ALL_STRINGS_UP_TO:
        sets = [c for size in range(1, qubits + 1) for c in combinations(range(qubits), size)]
    else:
        reach = 4 if qubits <= _ALL_PAIRS_UP_TO else 3
        near = (range(first + 1, min(first + reach, qubits)) for first in range(qubits))
        sets = [(first, *c) for first, rest in enumerate(near) for k in range(reach) for c in combinations(rest, k)]
        sets += [(a, b) for a, b in combinations(range(qubits), 2) if qubits <= _ALL_PAIRS_UP_TO and b - a >= reach]
    supports = np.zeros((qubits, len(sets)), np.float32)
    for column, members in enumerate(sets):
        supports[members, column] = 3.0 ** np.arange(len(members))
    return supports


def _parity_sums(measurement: Product, counts: Array, supports: Array, inputs: int) -> tuple[Array, ...]:
    """For a sample of the measured bases: input state (B,), letters (B, n), shots (B,) and summed signs (B, sets)."""
    qubits = len(supports)
    members = np.sign(supports)
    if isinstance(measurement, Grid):
        sizes = [len(qubit.names) for qubit in measurement.qubits]
        settings = np.stack(np.unravel_index(_sample(prod(sizes), 2**qubits), sizes), axis=1)
        outcomes = np.arange(2**qubits)[:, None] >> np.arange(qubits)[::-1] & 1
        strides = np.cumprod([1, *measurement.shape[:0:-1]])[::-1]
        table = counts[
            (settings * ([1] * inputs + [2] * qubits) @ strides)[:, None] + outcomes @ strides[inputs:]
        ].astype(float)
        shots = table.sum(axis=1)
        parities = table @ (1 - 2 * (outcomes @ members % 2))
    else:
        count = int(measurement.setting.max()) + 1
        chosen = _sample(count, supports.shape[1] * measurement.rows // count)
        rows = np.flatnonzero(np.isin(measurement.setting, chosen))
        rows = rows[np.argsort(measurement.setting[rows], kind="stable")]
        settings, outcomes = measurement.settings_and_outcomes(rows)
        starts = np.flatnonzero(np.diff(measurement.setting[rows], prepend=-1))
        signs = 1 - 2 * ((outcomes[:, inputs:] @ members).astype(np.int8) & 1)
        weights = counts[rows].astype(float)
        settings = settings[starts]
        shots = np.add.reduceat(weights, starts)
        parities = np.add.reduceat(signs * weights[:, None], starts)
    letters = [np.array(["XYZ".index(name) for name in qubit.names]) for qubit in measurement.qubits[inputs:]]
    prepared = unique_rows(settings[:, :inputs])[1] if inputs else np.zeros(len(settings), np.intp)
    bases = np.stack([codes[column] for codes, column in zip(letters, settings.T[inputs:], strict=True)], axis=1)
    return prepared[shots > 0], bases[shots > 0], shots[shots > 0], parities[shots > 0]


def _sample(count: int, cost_of_each: int) -> Array:
    """All of range(count), or a fixed random part of it that keeps the check cheap."""
    most = max(2, _MOST_ENTRIES // max(1, cost_of_each))
    return np.arange(count) if count <= most else np.random.default_rng(0).choice(count, most, replace=False)


def _explained(prepared: Array, bases: Array, shots: Array, parities: Array, supports: Array) -> tuple[float, int]:
    """Σ (summed signs)² / shots over the Pauli strings, pooled over their bases, and how many there are."""
    sizes = 3 * supports.max(axis=0).astype(np.intp)
    offsets = sizes.cumsum() - sizes
    strings = (
        (bases.astype(np.float32) @ supports).astype(np.intp) + offsets + sizes.sum() * prepared[:, None]
    ).ravel()
    pooled_shots = np.bincount(strings, np.repeat(shots, supports.shape[1]))
    seen = np.flatnonzero(pooled_shots)
    return float((np.bincount(strings, parities.ravel())[seen] ** 2 / pooled_shots[seen]).sum()), len(seen)
