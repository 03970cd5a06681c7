"""The numbers in a table: counts, rates or intensities, their times, and what the apparatus added."""

from dataclasses import replace

import numpy as np

from ketfit.arrays import Array
from ketfit.data.analysers import accidentals
from ketfit.errors import DataError, expected, listed, number_between, quoted
from ketfit.formats.assembly import Amounts
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.columns import columns_of
from ketfit.formats.tables.headings import ROLES
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.sheet import Sheet

_SECONDS = {"": 1, "s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "min": 60, "h": 3600}
_HERTZ = {"hz": 1, "1/s": 1, "/s": 1, "#/s": 1, "cps": 1, "counts/s": 1, "khz": 1e3, "kcps": 1e3}


def value_column(sheet: Sheet) -> tuple[int, str]:
    """The column of counts, else of rates, else of intensities; and which of those it is."""
    for role in ("counts", "rate", "intensity"):
        column = sheet.find(ROLES[role])
        if column is not None:
            return column, role
    known = {"time", *(name for names in ROLES.values() for name in names)}
    spare = [c for c in sheet.spare() if sheet.names[c] not in known and sheet.looks_like(c, r"[-+\d][\d., eE+-]*")]
    likely = [c for c in spare if "coinc" in sheet.names[c]] or spare
    if len(likely) != 1:
        choices = f"one of {listed([sheet.header[c] for c in likely])}" if likely else "none"
        raise DataError(
            f"expected a column of counts, got {choices}. Name it with --column counts=HEADING", line=sheet.header_line
        )
    name = sheet.names[likely[0]]
    return likely[0], next(
        (role for role in ("rate", "intensity") if any(word in name for word in ROLES[role])), "counts"
    )


def amounts(sheet: Sheet, columns: list[int], role: str, ports: Array | None, options: ReadOptions) -> Amounts:
    """One entry for each cell of `columns`, row by row. `ports`, (cells, n), picks the singles of each."""
    rows = np.repeat(np.arange(len(sheet)), len(columns)) if len(columns) > 1 else slice(None)
    is_rate = role == "rate" or sheet.units[columns[0]].lower() in _HERTZ
    clock = None if role == "intensity" else _time_column(sheet)
    time = None if clock is None else _times(sheet, clock, options)[rows]
    counted = role != "intensity" and not (is_rate and time is None)
    values = _not_negative(sheet, columns, options, any_scale=not counted).ravel()

    def seconds() -> Array:
        return np.ones(len(values)) if time is None or clock is None else time * _unit(sheet, clock, _SECONDS)

    def as_counts(column: int, amount: Array, rate: bool) -> Array:
        """A column in hertz becomes counts; without a time, such columns stay rates together."""
        rate = rate or sheet.units[column].lower() in _HERTZ
        return amount * seconds() * _unit(sheet, column, {"": 1, **_HERTZ}) if rate else amount

    values = as_counts(columns[0], values, is_rate)
    if is_rate and counted and np.allclose(values, values.round(), rtol=0, atol=0.1):
        values = values.round()
    found = Amounts(values, time, counted)
    if ports is None and (column := sheet.find(ROLES["drift"])) is not None:  # a whole basis has its own rate
        drift = numbers(sheet, [column], options, any_scale=True)[:, 0]
        sheet.require(drift > 1e-100, column, "a relative source intensity above zero")
        found = replace(found, gains=(("source drift", drift[rows]),))
    window = options.use("window")
    if window is not None:
        detectors = columns_of(sheet, "singles")
        singles = np.transpose([as_counts(c, _not_negative(sheet, [c], options)[rows, 0], is_rate) for c in detectors])
        qubits = len(detectors) if ports is None else ports.shape[1]
        if qubits < 2 or len(detectors) != qubits * (1 if ports is None else 2) or (time is None and not is_rate):
            raise DataError("--window needs a time, and singles for each detector, as singles_a and singles_b")
        singles = singles if ports is None else np.take_along_axis(singles, 2 * np.arange(qubits) + ports, axis=1)
        chance = accidentals(singles, number_between("window", window, 0, 1e9), seconds())
        return replace(found, backgrounds=(("accidentals", chance),))
    column = sheet.find(ROLES["accidentals"])
    if column is not None:
        chance = as_counts(column, _not_negative(sheet, [column], options)[rows, 0], is_rate)
        return replace(found, backgrounds=(("accidentals", chance),))
    return found


def _unit(sheet: Sheet, column: int, factors: dict[str, float]) -> float:
    unit = sheet.units[column].lower()
    if unit not in factors:
        with sheet.at(None, column):
            raise expected(f"one of the units {', '.join(filter(None, factors))}", unit)
    return factors[unit]


def _not_negative(sheet: Sheet, columns: list[int], options: ReadOptions, any_scale: bool = False) -> Array:
    values = numbers(sheet, columns, options, any_scale=any_scale)
    for column, entries in zip(columns, values.T, strict=True):
        sheet.require(entries >= 0, column, "a count of zero or more")
    return values


def _time_column(sheet: Sheet) -> int | None:
    column = sheet.find(ROLES["time"])
    return sheet.find(("time",)) if column is None else column


def _times(sheet: Sheet, column: int, options: ReadOptions) -> Array:
    time = numbers(sheet, [column], options, any_scale=True)[:, 0]
    if sheet.names[column] == "time" and len(time) >= 6 and (np.diff(time) > 0).all():
        with sheet.at(None, column):
            raise DataError(
                f"expected counting times, but {quoted(sheet.header[column])} rises on every row, like a "
                "clock. Rename the column to exposure if they are counting times, or to timestamp if not"
            )
    sheet.require(time > 1e-100, column, "a counting time above zero")
    return time
