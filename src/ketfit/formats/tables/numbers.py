"""Columns of numbers as people write them: 1234.5, 1234,5, 1,234.5 or 1 234,5."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ketfit.arrays import Array
from ketfit.errors import DataError, option, quoted
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.sheet import Sheet
from ketfit.limits import MAX_COUNT

NUMBER = r"[-+−]?[\d.][\d., eE+-]*"
_SPACES = "[ \u00a0\u202f\u2009'’]"
_FRACTION = r"^-?\d+[%s](\d{1,2}|\d{4,})$"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def numbers(
    sheet: Sheet, columns: Sequence[int], options: ReadOptions, *, any_scale: bool = False, small: bool = False
) -> Array:
    """The finite numbers in `columns`, shape (rows, len(columns)).

    `any_scale` says that the result would be the same with all of them a thousand times larger, and `small`
    that none can reach a thousand.
    """
    stated = options.decimal_mark
    cells = pl.concat([sheet.column(column) for column in columns])
    values = cells.cast(pl.Int64, strict=False).cast(pl.Float64)
    if values.has_nulls():
        values = cells.cast(pl.Float64, strict=False)
        if values.has_nulls() or stated == "," or cells.str.contains(_EITHER).any():
            values = _parse(cells, stated or _decimal_mark(sheet, columns, cells, any_scale, small))
    table = values.fill_null(np.nan).to_numpy().reshape(len(columns), -1).T
    for column, entries in zip(columns, table.T, strict=True):
        sheet.require(np.abs(entries) <= MAX_COUNT, column, "a number")
    return table


def _parse(cells: pl.Series, mark: str) -> pl.Series:
    grouping = f"(?:{_SPACES}|[{',' if mark == '.' else '.'}])"
    cells = cells.str.replace_all("−", "-", literal=True).str.strip_chars_start("'")
    grouped = cells.str.contains(rf"^[+-]?[1-9]\d{{0,2}}(?:{grouping}\d{{2,3}})*{grouping}\d{{3}}(?:[{mark}]\d*)?$")
    plain = cells.str.replace_all(grouping, "").zip_with(grouped, cells)
    if mark == ",":
        plain = plain.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False)


def _decimal_mark(sheet: Sheet, columns: Sequence[int], cells: pl.Series, any_scale: bool, small: bool) -> str:
    """The mark under which more cells are numbers. A tie that would change the result is refused."""
    either = cells.str.contains(_EITHER)
    unreadable = {mark: _parse(cells, mark).null_count() for mark in ".,"}
    if unreadable["."] != unreadable[","] or not either.any():
        return "," if unreadable[","] < unreadable["."] else "."
    place = int(either.arg_true()[0])
    cell = cells[place]
    if small or (any_scale and either.all()) or ("." in cell and sheet.separator in ", "):
        return cell[-4]
    evidence = [mark for mark in ".," if any(sheet.peek(c).str.contains(_FRACTION % mark).any() for c in sheet.used)]
    if len(evidence) == 1:  # the other columns that were read show the mark
        return evidence[0]
    with sheet.at(place % len(sheet), columns[place // len(sheet)]):
        raise DataError(
            f"{quoted(cell)} could be a fraction or have a thousands separator. Say which mark is the "
            f"decimal one, with {option('decimal', 'point')} or {option('decimal', 'comma')}"
        )
