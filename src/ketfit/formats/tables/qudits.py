"""Tables of qudits and of time bins. The labels of all subsystems share a cell, or each has a column."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError, listed, option
from ketfit.formats.options import ReadOptions
from ketfit.formats.qudits import Definitions, assemble_qudits, label_parts, outcome_number, outcome_numbers, site_of
from ketfit.formats.tables.amounts import amounts, value_column
from ketfit.formats.tables.columns import VALUES, columns_of, has_role
from ketfit.formats.tables.headings import Heading, Role, arm_in
from ketfit.formats.tables.phases import phases_in
from ketfit.formats.tables.sheet import Sheet, find_sheet
from ketfit.measurement.factored import Qudit

_WINDOW_WORDS = {"bin", "bins", "window", "slot", "peak"}
_OUTCOME_HEADING = re.compile(r"(?:(?:n|counts?) ?)?\|?(\d[\d ]*|[gefh]+|(?:(?:early|middle|late) ?)+|[eml]+)[>⟩]?")


class _Cells(NamedTuple):
    """One qudit's distinct labels, which of them each row has, and the column that they came from."""

    labels: Sequence[str]
    which: Array
    column: int


def qudit_sheet(text: str, is_named: Callable[[list[Heading]], bool]) -> Sheet | None:
    def is_header(headings: list[Heading]) -> bool:
        roles = [each.role for each in headings]
        has_values = has_role(roles, *VALUES, "outcome") or len(_outcome_columns(headings)) > 1
        return (has_values and has_role(roles, "basis", "projector", "phase")) or is_named(headings)

    sheet = find_sheet(text, is_header, lambda _: False)
    if sheet is not None:
        for column, each in enumerate(sheet.headings):
            if _WINDOW_WORDS & set(each.words) and sheet.looks_like(column, "(?i)[eml][a-z ]*"):
                sheet.roles[column] = Role("outcome", arm_in(each.words) or "")
    return sheet


def has_time_bins(sheet: Sheet) -> bool:
    cells = [cell for column in columns_of(sheet, "outcome") for cell in sheet.peek(column).unique()]
    return any("middle" in cell.lower() for cell in [*cells, *sheet.header])


def read_qudits(own: Definitions, sheet: Sheet, options: ReadOptions) -> Counts:
    outcomes = columns_of(sheet, "outcome")
    wide = {} if outcomes or has_role(sheet.roles, *VALUES) else _outcome_columns(sheet.headings)
    columns = columns_of(sheet, "basis") or columns_of(sheet, "projector") or columns_of(sheet, "phase")
    if not columns:
        raise DataError(f"expected a column of bases or projectors, as with {option('columns', {'basis': 'HEADING'})}")
    is_bases = bool(outcomes or wide)
    own = own._replace(dims=own.dims or (2,)) if has_time_bins(sheet) else own
    sizes = own.sizes(sheet.peek(columns[0])[0], len(columns))
    conventions = options.conventions

    prepared = _cells(sheet, columns_of(sheet, "input"), len(sizes), conventions.reverses_bases)
    if has_role([sheet.roles[columns[0]]], "phase"):
        measured, notes = _phase_cells(sheet, columns, len(sizes), options)
    else:
        measured, notes = _cells(sheet, columns, len(sizes), conventions.reverses_bases), ()
    meaning = own.labels.of_basis if is_bases else own.labels.of_ket
    found = [_site(sheet, cells, size, own.labels.of_input) for cells, size in zip(prepared, sizes, strict=False)]
    found += [_site(sheet, cells, size, meaning) for cells, size in zip(measured, sizes, strict=True)]
    sites = [site for site, _ in found]
    table = np.stack([first for _, first in found], axis=1)

    inputs = len(prepared)
    if wide:
        table = np.repeat(table, len(wide), axis=0)
        table[:, inputs:] += np.tile(_headed_outcomes(sheet, wide, sites[inputs:], options), (len(sheet), 1))
    seen = _cells(sheet, outcomes, len(sizes), conventions.reverses_outcomes)
    for place, cells in enumerate(seen, inputs):
        parse = partial(
            outcome_number, outcomes=sites[place].sizes[0], is_time_bin=sites[place].sizes[0] > sites[place].size
        )
        _require_each(sheet, cells, parse)
        table[:, place] += outcome_numbers(cells.labels, sites[place])[cells.which]

    value, role = (0, "counts") if wide else value_column(sheet)
    values = amounts(sheet, list(wide) or [value], role, len(sizes), None, options)
    data = assemble_qudits(sites, table, inputs, values, options)
    return data.with_notes(*notes, *[f"Columns that were not used: {listed(sheet.unused())}."] * bool(sheet.unused()))


def _outcome_columns(headings: Sequence[Heading]) -> dict[int, str]:
    matches = {column: _OUTCOME_HEADING.fullmatch(each.name) for column, each in enumerate(headings)}
    return {column: match[1] for column, match in matches.items() if match}


def _headed_outcomes(sheet: Sheet, wide: dict[int, str], sites: Sequence[Qudit], options: ReadOptions) -> Array:
    """Shape (columns, qudits)."""
    rows = []
    for column, heading in wide.items():
        with sheet.at(None, column):
            parts = label_parts(heading, len(sites))[:: -1 if options.conventions.reverses_outcomes else 1]
            rows.append([outcome_numbers([part], site)[0] for part, site in zip(parts, sites, strict=True)])
    return np.array(rows)


def _cells(sheet: Sheet, columns: list[int], count: int, reverse: bool) -> list[_Cells]:
    """For each qudit; none if there are no `columns`."""
    if len(columns) not in (0, 1, count):
        raise DataError(
            f"expected one column, or one for each of {count} qudits, got {listed(list(map(sheet.name, columns)))}"
        )
    found = []
    for column in columns:
        parts, which = sheet.labels(column, partial(label_parts, count=count // len(columns)))
        found += [_Cells(labels, which, column) for labels in zip(*parts, strict=True)]
    return found[::-1] if reverse else found


def _phase_cells(
    sheet: Sheet, columns: list[int], count: int, options: ReadOptions
) -> tuple[list[_Cells], tuple[str, ...]]:
    """The phases of the interferometers, as labels."""
    if len(columns) != count:
        raise DataError(f"expected a column of phases for each of {count} photons")
    phases, notes = phases_in(sheet, columns, options)
    found = []
    for column, degrees in zip(columns, np.degrees(phases).T, strict=True):
        distinct, which = np.unique(degrees.round(6) % 360, return_inverse=True)
        found.append(_Cells([f"T{each:.9g}" for each in distinct], which, column))
    return found, notes


def _site(sheet: Sheet, cells: _Cells, size: int, meaning: Callable[[str, int], Array]) -> tuple[Qudit, Array]:
    """With each row's first effect."""
    _require_each(sheet, cells, lambda label: meaning(label, size))
    site, first = site_of(cells.labels, size, meaning)
    return site, first[cells.which]


def _require_each(sheet: Sheet, cells: _Cells, parse: Callable[[str], object]) -> None:
    """An error gets the place of the first row with that label."""
    for label in dict.fromkeys(cells.labels):
        with sheet.at(int((cells.which == cells.labels.index(label)).argmax()), cells.column):
            parse(label)
