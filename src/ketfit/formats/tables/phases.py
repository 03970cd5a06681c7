"""Columns of phases, in whichever unit."""

from collections.abc import Sequence

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, quoted
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.sheet import Sheet
from ketfit.formats.tables.units import unit_of

_MOST_RADIANS = 7  # a little over a turn
_ROUND_STEP = 0.25
_DEGREES = (45, 360)  # where the largest lies, if they are degrees


def phases_in(sheet: Sheet, columns: Sequence[int], options: ReadOptions) -> tuple[Array, tuple[str, ...]]:
    """In radians, shape (rows, columns); and a note if their size alone has said that they are degrees."""
    values = numbers(sheet, columns, options, small=True)
    units = {unit_of(sheet.headings[column].unit) for column in columns}
    if len(units) > 1:
        raise DataError("expected all phases in one unit", line=sheet.header_line)
    (unit,) = units
    if unit is not None and unit.kind == "angle":
        return np.radians(values * unit.size), ()
    largest = np.abs(values).max()
    if unit is None and largest <= _MOST_RADIANS:
        return values, ()
    name = sheet.header[columns[0]]
    are_round = (values % _ROUND_STEP == 0).all()  # a long ramp in radians may reach as far
    if unit is None and are_round and _DEGREES[0] <= largest <= _DEGREES[1]:
        return np.radians(values), (f"The phases are round numbers up to {largest:g}, so they were taken as degrees.",)
    with sheet.at(None, columns[0]):
        raise DataError(
            f"{quoted(name)} reaches {largest:g}, so its unit is not clear. Add (rad) or (deg) to the heading"
        )
