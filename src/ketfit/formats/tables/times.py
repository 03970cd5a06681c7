"""For how long each row of a table was counted."""

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, expected, number_between, option, option_name, quoted
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.columns import column_of, every_column_of
from ketfit.formats.tables.headings import STATED, WEAK
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.sheet import Sheet
from ketfit.formats.tables.units import unit_of
from ketfit.limits import MAX_COUNT

_CLOCK_ROWS = 4  # fewer times rise too often by chance
_TIME_OF_DAY = r"(?:.*[\sT])?(?:0[1-9]|[1-9]\d?):\d\d.*|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}.*"


def time_columns(sheet: Sheet) -> list[int]:
    """Those whose product is the time: all that the user has named, or else the one that is headed so."""
    stated = [column for column in every_column_of(sheet, "time") if is_of_rank(sheet, column, STATED)]
    if stated:
        return stated
    for column in every_column_of(sheet, "time"):
        if is_of_rank(sheet, column, WEAK) and sheet.looks_like(column, _TIME_OF_DAY):
            sheet.roles[column] = None
    found = column_of(sheet, "time")
    return [] if found is None else [found]


def is_of_rank(sheet: Sheet, column: int, rank: int) -> bool:
    role = sheet.roles[column]
    return role is not None and role.rank == rank


def counting_times(sheet: Sheet, options: ReadOptions, needs_seconds: bool) -> Array | None:
    """Shape (rows,), in seconds. Unless `needs_seconds`, only their ratios matter, and so any unit will do."""
    columns = time_columns(sheet)
    stated = options.use("time")
    if stated is not None and columns:
        raise DataError(
            f"{option_name('time')} and the column {quoted(sheet.header[columns[0]])} both give the time. Leave out "
            f"the first, or the second with {option('ignore', sheet.header[columns[0]])}"
        )
    if stated is not None:
        return np.full(len(sheet), number_between("time", stated, 1 / MAX_COUNT, MAX_COUNT))
    if not columns:
        return None
    return np.prod([_factor(sheet, column, options, needs_seconds) for column in columns], axis=0)


def _factor(sheet: Sheet, column: int, options: ReadOptions, needs_seconds: bool) -> Array:
    time = numbers(sheet, [column], options, any_scale=not needs_seconds)[:, 0]
    name = sheet.header[column]
    if is_of_rank(sheet, column, WEAK) and len(time) >= _CLOCK_ROWS and (np.diff(time) > 0).all():
        with sheet.at(None, column):
            raise DataError(
                f"expected counting times, but {quoted(name)} rises on every row, like a clock. If they are counting "
                f"times, use {option('columns', {'time': name})}; if not, {option('ignore', name)}"
            )
    sheet.require(time > 1 / MAX_COUNT, column, "a counting time above zero")
    text = sheet.headings[column].unit
    unit = unit_of(text)
    if unit is not None and unit.kind in ("time", "events"):
        return time * unit.size
    if text and (needs_seconds or (unit is not None and unit.kind == "rate")):
        with sheet.at(None, column):
            raise expected("a unit of time, such as s, ms or min", text)
    return time
