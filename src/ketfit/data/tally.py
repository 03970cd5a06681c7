"""Counts laid out on a measurement, before they have a history."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, has_whole_numbers, numeric, require_all
from ketfit.data.repeats import Pooling, Repeats, compared
from ketfit.errors import DataError
from ketfit.limits import MAX_COUNT
from ketfit.measurement.base import Measurement
from ketfit.measurement.noise.base import Noise
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.noise.poisson import Poisson
from ketfit.measurement.product import row_places
from ketfit.measurement.qubit import QubitEffects

_LARGE_TABLE = 2**20  # from here on, halving the memory is worth a conversion
_EXACT_IN_SINGLE = np.float64(2**24)  # whole numbers below this

Columns = tuple[list[QubitEffects], Array]
"""Each qubit's effects, and a table (rows, qubits) of which one each row has."""


class Tally(NamedTuple):
    """`counts` has one entry for each row of the noise model's measurement. See `Space` for `divided`."""

    noise: Noise
    counts: Array
    divided: bool = True
    repeats: Repeats | None = None

    @property
    def measurement(self) -> Measurement:
        return self.noise.measurement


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
    is_compact = values.size > _LARGE_TABLE and largest < _EXACT_IN_SINGLE and has_whole_numbers(values)
    return values.astype(np.float32 if is_compact else float)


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


def tally_rows(
    qubits: Sequence[QubitEffects], table: Array, counts: Array, time: Array | None, pooling: Pooling | None = None
) -> Tally:
    """Add up the rows of `table`, shape (rows, n), that repeat: both their counts and their `time`.

    Without a time the outcomes of a setting were counted together. With `pooling`, repeats are compared first.
    """
    measurement, place = row_places(qubits, table)
    return tally_at(measurement, place, counts, time, pooling)


def tally_at(
    measurement: Measurement, place: Array, counts: Array, time: Array | None, pooling: Pooling | None
) -> Tally:
    """The same, for entries whose `place` among the rows of `measurement` is known."""
    repeats = None if pooling is None else compared(measurement, place, counts, time, pooling)
    noise = (
        Multinomial(measurement) if time is None else Poisson(measurement, np.bincount(place, time, measurement.rows))
    )
    return Tally(noise, np.bincount(place, counts, measurement.rows), repeats=repeats)


def are_whole(counts: Array) -> bool:
    """Whether `checked_counts` could be numbers of events."""
    return counts.dtype == np.float32 or has_whole_numbers(counts)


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
