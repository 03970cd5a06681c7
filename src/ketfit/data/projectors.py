"""From projectors and general effects to a tally."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ketfit.arrays import Array, dagger, numeric, require_all, trace
from ketfit.data.repeats import Pooling
from ketfit.data.tally import (
    Columns,
    Tally,
    are_whole,
    checked_column,
    checked_exposure,
    letter_codes,
    letters_in_use,
    tally_rows,
)
from ketfit.errors import DataError, expected, option, whole_number
from ketfit.limits import require_qubits
from ketfit.measurement.base import Measurement
from ketfit.measurement.kets import Kets
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.noise.poisson import Poisson
from ketfit.measurement.qubit import QubitEffects, label_effects
from ketfit.quantum.conventions import KET_LETTERS, Conventions, ket_letters, projector
from ketfit.quantum.metrics import hermitian_part
from ketfit.quantum.pauli_basis import to_pauli
from ketfit.quantum.space import Space
from ketfit.toolkits.incoming import plain, subsystems

MANY_ENTRIES = 2**18
"""In all effects as whole matrices, beyond which those of rank one are held and written as kets."""

_RANK_ONE = 1e-12  # of an effect's largest entry
_SAME = 1e-9  # in every entry, by which a projector is a named one but for rounding
_NEAR = 0.15  # in the largest entry of a projector: about 9° on a polariser
_TYPED = 1e-6  # how far a matrix may be from what it should be, relative to its size


def projector_letters(label: str, qubits: int | None = None) -> str:
    """A projector's label such as "HV", checked and in the letters HVDARL."""
    letters = ket_letters(label)
    if qubits is not None and len(letters) != qubits:
        raise expected(f"a label of {qubits} letter{'s' * (qubits > 1)}, like the first", label)
    require_qubits(len(letters))
    return letters


def label_columns(codes: Array, conventions: Conventions) -> tuple[list[QubitEffects], Array]:
    """Each qubit's projectors and which each row has, for `codes` (rows, n) that index KET_LETTERS, as written."""
    qubits = []
    columns = []
    for column in codes.T[::-1] if conventions.reverses_bases else codes.T:
        letters, place = letters_in_use(column, KET_LETTERS)
        qubits.append(label_effects(letters).conjugated() if conventions.conjugates else label_effects(letters))
        columns.append(place[column])
    return qubits, np.stack(columns, axis=1)


def refuse_reversed_outcomes(conventions: Conventions) -> None:
    if conventions.reverse == "outcomes":
        raise DataError(f"these rows have one label and no outcome to reverse; use {option('reverse', 'both')}")


def projector_tally(
    projectors: Any, counts: object, time: object, dims: object, conventions: Conventions, pooling: Pooling
) -> Tally:
    if isinstance(projectors, str) or not hasattr(projectors, "__len__") or not len(projectors):
        raise expected("a list of kets or of labels", projectors)
    items = list(projectors)
    values = checked_column(counts, len(items), "projector")
    exposure = checked_exposure(time, len(items))
    pooling = pooling._replace(shot_noise=pooling.shot_noise and are_whole(values))
    if all(isinstance(item, str) for item in items):
        qubits = len(ket_letters(items[0]))
        _checked_space(dims, 2**qubits)
        codes = letter_codes([projector_letters(label, qubits) for label in items], KET_LETTERS)
        refuse_reversed_outcomes(conventions)
        return tally_rows(*label_columns(codes, conventions), values, exposure, pooling)

    refuse_conventions(conventions)
    kets = _checked_kets(items)
    if kets.ndim == 3:
        _checked_space(dims, 2 ** kets.shape[1])
        return tally_rows(*distinct_effects(list(projector(kets).swapaxes(0, 1))), values, exposure, pooling)
    space = _checked_space(subsystems(items) if dims is None else dims, kets.shape[1])
    space.require_like(items)
    factors = _qubit_factors(kets, space.factors)
    if factors is None:
        return Tally(Poisson(Kets(kets, space.factors), exposure), values, space.divided)
    tally = tally_rows(*distinct_effects(list(projector(factors).swapaxes(0, 1))), values, exposure, pooling)
    # The levels themselves factor in any system. Superpositions that all factor were made on qubits.
    return tally._replace(divided=space.divided or bool(np.count_nonzero(kets) > len(kets)))


def _checked_kets(items: list[object]) -> Array:
    """Unit kets, of shape (rows, d) or (rows, qubits, 2)."""
    kets = numeric("kets", plain(items, as_state=True)).astype(complex)
    kets = kets[..., 0] if kets.ndim == 3 and kets.shape[2] == 1 else kets
    if not (kets.ndim == 2 or (kets.ndim == 3 and kets.shape[2] == 2)):
        raise DataError(f"expected kets of shape (rows, d) or (rows, qubits, 2), got {kets.shape}")
    if subsystems(items) is not None and not isinstance(items[0], list | tuple) and kets.ndim == 3:
        raise DataError("expected kets, got matrices; Counts.from_effects takes those")
    norms = np.linalg.norm(kets, axis=-1)
    require_all(norms > 0, "the length of kets", norms, "above zero")
    return kets / norms[..., None]


def effects_tally(effects: object, counts: object, groups: object, time: object, dims: object) -> Tally:
    matrices = numeric("effects", effects).astype(complex, copy=False)
    if matrices.ndim != 3 or matrices.shape[1] != matrices.shape[2] or not matrices.size:
        raise DataError(f"expected effects of shape (rows, d, d), got {matrices.shape}")
    kets = _kets_of(matrices) if matrices.size > MANY_ENTRIES else None
    matrices = _checked_effects(matrices) if kets is None else matrices
    rows, dimension = matrices.shape[:2]
    values = checked_column(counts, rows, "effect")
    space = _checked_space(subsystems(effects) if dims is None else dims, dimension)
    space.require_like(effects)
    if groups is None:
        alone = Matrices(matrices, space.factors) if kets is None else Kets(kets, space.factors)
        return Tally(Poisson(alone, checked_exposure(time, rows)), values, space.divided)
    if time is not None:
        raise DataError("time has no effect with groups, since each group's total is taken as it came")
    labels = np.asarray(groups)
    if labels.shape != (rows,) or labels.dtype.kind not in "biufUS":
        raise DataError(f"expected {rows} groups, one for each effect, got an array of shape {labels.shape}")
    names, setting = np.unique(labels, return_inverse=True)
    sums = np.zeros((len(names), dimension, dimension), complex)
    np.add.at(sums, setting, matrices)
    scales = trace(sums) / dimension
    sums /= scales[:, None, None]
    apart = np.abs(sums - sums[0]).max(axis=(1, 2)) > 100 * _TYPED
    if apart.any():
        raise DataError(
            f"expected the effects of each group to sum to the same matrix, usually the identity, but groups "
            f"{names[0]} and {names[apart.argmax()]} differ. List the missing outcomes with a count of 0, or "
            "leave out the groups if the rows were counted one at a time"
        )
    coverage = None if np.abs(sums - np.eye(dimension)).max() < 1e-12 else sums.mean(axis=0)
    measurement: Measurement
    if kets is None:
        measurement = Matrices(matrices / scales[setting, None, None], space.factors, setting)
    else:
        measurement = Kets(kets / np.sqrt(scales[setting, None]), space.factors, setting)
    return Tally(Multinomial(measurement, coverage), values, space.divided)


def refuse_conventions(conventions: Conventions) -> None:
    if conventions.reverse not in (None, "none") or conventions.conjugates:
        raise DataError("reverse and handedness apply to labels; they have no effect on kets and matrices")


def _kets_of(matrices: Array) -> Array | None:
    """If each is |v⟩⟨v| but for rounding, those v. They are d times smaller, and give far faster fits."""
    kets = np.empty(matrices.shape[:2], complex)
    for ket, matrix in zip(kets, matrices, strict=True):
        diagonal = matrix.diagonal().real
        largest = diagonal.argmax()
        if diagonal[largest] <= 0:
            return None
        ket[:] = matrix[:, largest] / np.sqrt(diagonal[largest])
        if np.abs(matrix - projector(ket)).max() > _RANK_ONE * diagonal[largest]:
            return None
    return kets


def _checked_effects(matrices: Array) -> Array:
    size = np.abs(matrices).max(axis=(1, 2))
    skew = np.abs(matrices - dagger(matrices)).max(axis=(1, 2))
    for faulty, what in ((size == 0, "is zero"), (skew > _TYPED * size, "is not Hermitian")):
        if faulty.any():
            raise DataError(f"expected positive matrices, but effects[{faulty.argmax()}] {what}")
    matrices = hermitian_part(matrices)
    least = np.linalg.eigvalsh(matrices)[:, 0]
    require_all(least >= -_TYPED * size, "the least eigenvalue of effects", least, "zero or more")
    # What rounding left below zero is lifted, so that no state predicts a negative count.
    lift = np.where(least < -1e-14 * size, -least, 0)
    return matrices + lift[:, None, None] * np.eye(matrices.shape[1])


def _checked_space(dims: object, dimension: int) -> Space:
    if dimension < 2:
        raise expected("a dimension of at least 2", dimension)
    if dims is None:
        return Space.whole(dimension)
    sizes = tuple(whole_number("each of dims", size, 2) for size in numeric("dims", dims).ravel().tolist())
    if prod(sizes) != dimension:
        raise expected(f"dims whose product is {dimension}", sizes)
    return Space(sizes)


def _qubit_factors(kets: Array, dims: tuple[int, ...]) -> Array | None:
    """Shape (rows, n, 2) if every ket is a product of qubit kets, which makes fits far cheaper."""
    if set(dims) != {2}:
        return None
    factors = []
    rest = kets
    rows = np.arange(len(kets))
    for _ in dims:
        pair = rest.reshape(len(kets), 2, -1)
        factor = pair[rows, :, (np.abs(pair) ** 2).sum(axis=1).argmax(axis=1)]
        factor = factor / np.linalg.norm(factor, axis=1, keepdims=True)
        rest = (factor.conj()[:, None] @ pair)[:, 0]
        if np.abs(pair - factor[:, :, None] * rest[:, None]).max() > 1e-12:
            return None
        factors.append(factor)
    return np.stack(factors, axis=1)


def distinct_effects(columns: Sequence[Array]) -> Columns:
    """From each qubit's matrix in every row, (rows, 2, 2), to its distinct ones and which each row has."""
    require_qubits(len(columns))
    qubits = []
    places = []
    for column in columns:
        entries = np.ascontiguousarray(column).reshape(-1, 4).view(float).round(11) + 0.0
        # The first entry alone tells random kets apart, and sorts far faster than whole rows.
        _, first, place = np.unique(entries[:, 0], return_index=True, return_inverse=True)
        if (entries != entries[first][place]).any():
            _, first, place = np.unique(entries, axis=0, return_index=True, return_inverse=True)
        qubits.append(QubitEffects(column[first], _names(column[first]), (1,) * len(first)))
        places.append(place)
    return qubits, np.stack(places, axis=1)


def _names(effects: Array) -> tuple[str, ...]:
    """For reports: a ket's letter, or in brackets the letter that it is near, or its Bloch vector."""
    named = label_effects(KET_LETTERS).effects
    blochs = to_pauli(effects)[:, 1:]
    nearest = (blochs @ to_pauli(named)[:, 1:].T).argmax(axis=1)
    distances = np.abs(effects - named[nearest]).max(axis=(1, 2))
    # Thousands of random kets have only some two hundred components to format.
    hundredths, which = np.unique((100 * blochs).round(), return_inverse=True)
    words = np.array([f"{each / 100:z.2f}" for each in hundredths], object)
    names = [f"[{x} {y} {z}]" for x, y, z in words[which].tolist()]
    for row in np.flatnonzero(distances < _NEAR):
        letter = KET_LETTERS[nearest[row]]
        names[row] = letter if distances[row] < _SAME else f"[≈{letter}]"
    return tuple(names)
