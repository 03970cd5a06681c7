"""Finding the table in a text, and splitting it by a column."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np

from ketfit.errors import DataError, quoted
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.bloch import bloch_columns
from ketfit.formats.tables.columns import VALUES, apply_names, column_named, has_role, mentions, outcome_headings
from ketfit.formats.tables.headings import Heading
from ketfit.formats.tables.layouts import ANGLES
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.sheet import Sheet, find_sheet

SETTINGS = ("projector", "basis", "angle", "phase", "pauli", *ANGLES)
_LABEL = re.compile(r"[|⟨<]?[hvdarlpmxyzt ]+[>⟩|]?|[-+mr]{0,2}[ixy][-+dixymp0-9/ _:⊗]*", re.IGNORECASE)
_LONGEST_LABEL = 2000  # characters


def locate_table(text: str, options: ReadOptions) -> Sheet | None:
    named = options.use("columns")

    def is_header(headings: list[Heading]) -> bool:
        roles = [each.role for each in headings]
        has_values = has_role(roles, *VALUES, "expectation") or bool(outcome_headings(headings))
        may_be_unnamed = has_role(roles, "input") or "calibration" in options.given
        if may_be_unnamed and has_role(roles, "outcome") and has_role(roles, *VALUES):
            return True
        return (has_values or has_role(roles, "outcome")) and (
            has_role(roles, *SETTINGS) or bool(bloch_columns(headings))
        )

    def is_label(cell: str) -> bool:
        return len(cell) <= _LONGEST_LABEL and bool(_LABEL.fullmatch(cell))

    return find_sheet(text, lambda headings: is_header(headings) or mentions(named, headings), is_label)


def require_table(text: str, options: ReadOptions) -> Sheet:
    sheet = locate_table(text, options)
    if sheet is None:
        number, line = next(((n, line) for n, line in enumerate(text.split("\n", 100), 1) if line.strip()), (1, ""))
        wanted = "a header such as projector,counts or basis,outcome,counts or basis,00,01,10,11"
        wanted += " or phase,quadrature"
        raise DataError(f"expected {wanted}, got {quoted(line) if line else 'an empty file'}", line=number)
    apply_names(sheet, options.use("columns") or {}, options.use("ignore"))
    return sheet


def split_table(sheet: Sheet, by: str, options: ReadOptions) -> dict[Hashable, Sheet]:
    """The rows of each value in the column `by`, in the order in which they first come."""
    sheet = sheet.with_rows(slice(None))
    column = column_named(sheet, by)
    hidden = sheet.hidden_group() if column == 0 else None
    if hidden:
        raise DataError(
            f"{quoted(hidden)} marks a comment or a total, but may be a value of {by}; rename or delete those rows"
        )
    cells, which = sheet.distinct(column)
    sheet.require(np.array([cell != "" for cell in cells])[which], column, "a value to split by")
    rows = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum()[:-1])
    keys: list[Any] = cells
    if sheet.looks_like(column, r"[-+−]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"):
        keys = _as_numbers(cells, numbers(sheet, [column], options)[[each[0] for each in rows], 0].tolist())
    sheet.drop(column)
    return {key: sheet.with_rows(chosen) for key, chosen in zip(keys, rows, strict=True)}


def _as_numbers(cells: list[str], values: list[float]) -> list[float]:
    spellings: dict[float, str] = {}
    for cell, value in zip(cells, values, strict=True):
        # A run's number may have more digits than a float holds.
        number = int(cell) if cell.isdecimal() else int(value) if value.is_integer() else value
        if spellings.setdefault(number, cell) != cell:
            raise DataError(
                f"{quoted(spellings[number])} and {quoted(cell)} are the same number; write them alike, or as text"
            )
    return list(spellings)
