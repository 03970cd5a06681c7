"""Counts laid out on a measurement, before they have a history."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, numeric, require_all, unique_rows
from ketfit.errors import DataError
from ketfit.limits import MAX_COUNT
from ketfit.measurement.base import Measurement
from ketfit.measurement.product import Grid, Product, Rows
from ketfit.measurement.qubit import QubitEffects

_SMALL_GRID = 6**5
_LARGE_TABLE = 2**20

Columns = tuple[list[QubitEffects], Array]
"""Each qubit's effects, and a table (rows, qubits) of which one each row has."""


class Tally(NamedTuple):
    """`counts` and `exposure` have one entry for each row of `measurement`."""

    measurement: Measurement
    counts: Array
    exposure: Array | None = None
    coverage: Array | None = None


def checked_counts(counts: object) -> Array:
    """A user's counts as floats: single precision for a large table that it holds exactly."""
    values = numeric("counts", counts, real=True)
    if not values.size:
        raise DataError("expected some counts, got none")
    if values.min() < 0:
        require_all(values >= 0, "counts", values, "zero or more")
    largest = values.max()
    if largest > np.float64(MAX_COUNT):
        require_all(values <= MAX_COUNT, "counts", values, f"at most {MAX_COUNT:g}")
    if largest == 0:
        raise DataError("expected some counts, but all are zero")
    compact = values.size > _LARGE_TABLE and values.dtype.kind != "f" and int(largest) < 2**24
    return values.astype(np.float32 if compact else float)


def checked_column(counts: object, rows: int, each: str) -> Array:
    """A user's counts, of which there must be one for each of `rows` things."""
    values = checked_counts(counts)
    if values.shape != (rows,):
        raise DataError(f"expected {rows} counts, one for each {each}, got an array of shape {values.shape}")
    return values


def checked_exposure(time: object, rows: int) -> Array:
    """A user's counting times, shape (rows,): 1 unless given."""
    values = numeric("time", 1 if time is None else time, real=True).astype(float)
    if values.shape not in ((), (rows,)):
        raise DataError(f"expected {rows} times, one for each count, got an array of shape {values.shape}")
    require_all((values >= 1 / MAX_COUNT) & (values <= MAX_COUNT), "time", values, "above zero")
    return np.broadcast_to(values, rows).copy()


def tally_rows(qubits: Sequence[QubitEffects], table: Array, counts: Array, exposure: Array | None) -> Tally:
    """Add up the rows of `table`, shape (rows, n), that repeat: both their counts and their exposure."""
    measurement, place = row_places(qubits, table)
    return Tally(
        measurement,
        np.bincount(place, counts, measurement.rows),
        None if exposure is None else np.bincount(place, exposure, measurement.rows),
    )


def row_places(qubits: Sequence[QubitEffects], table: Array) -> tuple[Product, Array]:
    """The full grid if that is not much larger than `table`, or else a list of its rows; and where each lies."""
    if prod(map(len, qubits)) <= max(_SMALL_GRID, 4 * len(table)):
        grid = Grid(qubits)
        return grid, grid.find(table)
    distinct, place = unique_rows(table)
    return Rows(qubits, distinct), place


def joined(before: Columns | None, after: Columns) -> Columns:
    """`after`, with the input qubits of a process in front if there are any."""
    return after if before is None else (before[0] + after[0], np.hstack([before[1], after[1]]))


def letters_in_use(codes: Array, alphabet: str) -> tuple[str, Array]:
    """The letters of `alphabet` that `codes` index, and for each letter its place among those."""
    used = np.array([code in codes for code in range(len(alphabet))])
    letters = "".join(letter for letter, is_used in zip(alphabet, used, strict=True) if is_used)
    return letters, (used.cumsum() - 1).clip(min=0).astype(np.uint8)


def letter_codes(labels: Sequence[str], alphabet: str) -> Array:
    """Valid labels of equal length as indices into `alphabet`, shape (len(labels), n)."""
    table = bytes.maketrans(alphabet.encode(), bytes(range(len(alphabet))))
    return np.frombuffer("".join(labels).encode().translate(table), np.uint8).reshape(len(labels), -1)
