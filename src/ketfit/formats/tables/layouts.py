"""Tables of counts: which layout a table has, and the reader of each."""

import re
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.data.analysers import analyser_columns
from ketfit.data.counts import Counts
from ketfit.data.inputs import input_columns
from ketfit.data.outcomes import DIGITS, outcome_digits
from ketfit.data.projectors import label_columns, projector_letters, refuse_reversed_outcomes
from ketfit.data.tally import Columns, letter_codes
from ketfit.errors import DataError, expected, listed, quoted
from ketfit.formats.assembly import assemble, from_outcomes
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables import settings
from ketfit.formats.tables.amounts import amounts, value_column
from ketfit.formats.tables.columns import apply_names, column_named, columns_of, has_role, mentions, outcome_headings
from ketfit.formats.tables.expectations import read_expectations
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.sheet import Sheet, find_sheet
from ketfit.measurement.qubit import OUTCOMES_OF_BASIS
from ketfit.quantum.conventions import KET_LETTERS, KETS

_SETTINGS = ("projector", "basis", "angle", "pauli")
_ANGLES = ("hwp", "qwp", "polariser")
_LABEL = re.compile(r"[|⟨<]?[hvdarlpmxyzt ]+[>⟩|]?|[-+mr]{0,2}[ixy][-+dixymp0-9/ _:⊗]*", re.IGNORECASE)


def locate_table(text: str, options: ReadOptions) -> Sheet | None:
    named = options.use("columns")

    def is_header(names: list[str]) -> bool:
        if named:
            return mentions(named, names)
        values = has_role(names, "counts", "rate", "intensity", "expectation") or bool(outcome_headings(names))
        return values and has_role(names, *_SETTINGS, *_ANGLES)

    return find_sheet(text, is_header, lambda cell: len(cell) <= 2000 and bool(_LABEL.fullmatch(cell)))


def require_table(text: str, options: ReadOptions) -> Sheet:
    sheet = locate_table(text, options)
    if sheet is None:
        number, line = next(((n, line) for n, line in enumerate(text.split("\n", 100), 1) if line.strip()), (1, ""))
        wanted = "a header such as projector,counts or basis,outcome,counts or basis,00,01,10,11"
        raise DataError(f"expected {wanted}, got {quoted(line) if line else 'an empty file'}", line=number)
    apply_names(sheet, options.use("columns") or {})
    return sheet


def split_table(sheet: Sheet, by: str, options: ReadOptions) -> dict[float | str, Sheet]:
    """The rows of each value in the column `by`, in the order in which they first come."""
    column = column_named(sheet, by)
    if column == 0 and (hidden := sheet.hidden_group()):
        raise DataError(
            f"{quoted(hidden)} marks a comment or a total, but may be a value of {by}; rename or delete those rows"
        )
    cells, which = sheet.distinct(column)
    sheet.require(np.array([cell != "" for cell in cells])[which], column, "a value to split by")
    rows = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum()[:-1])
    values: list[Any] = cells
    if sheet.looks_like(column, r"[-+−]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"):
        parsed = numbers(sheet, [column], options)[[each[0] for each in rows], 0].tolist()
        values = [
            int(cell) if cell.isdecimal() else int(x) if x.is_integer() else x
            for cell, x in zip(cells, parsed, strict=True)
        ]
        spelling: dict[float, str] = {}
        for value, cell in zip(values, cells, strict=True):
            if spelling.setdefault(value, cell) != cell:
                raise DataError(
                    f"{quoted(spelling[value])} and {quoted(cell)} are the same number; write them alike, or as text"
                )
    sheet.names[column] = ""  # whatever its heading, it has no other role
    return {value: sheet.with_rows(chosen) for value, chosen in zip(values, rows, strict=True)}


def read_sheet(sheet: Sheet, options: ReadOptions) -> Counts:
    sheet = sheet.with_rows(slice(None))  # reading marks the columns that it uses
    is_expectations = has_role(sheet.names, "pauli") and has_role(sheet.names, "expectation")
    data = read_expectations(sheet, options) if is_expectations else _read_counts(sheet, options)
    unused = sheet.unused()
    notes = [f"Columns that were not used: {listed(unused)}."] if unused else []
    sweeps = [sheet.header[c] for c in sheet.spare() if 1 < sheet.peek(c).n_unique() <= len(sheet.peek(c)) // 4]
    if sweeps:
        notes[0] += f" Their rows were pooled; for a fit to each value, use --by, as in --by {quoted(sweeps[0])}."
    return replace(data, notes=(*data.notes, *notes))


def _read_counts(sheet: Sheet, options: ReadOptions) -> Counts:
    prepared = columns_of(sheet, "input")
    before = input_columns(settings.label_codes(sheet, prepared, "kets"), options.conventions) if prepared else None
    order = settings.plate_order(sheet, options) if has_role(sheet.names, *_ANGLES) else None
    labels = settings.label_columns(sheet)
    if has_role(sheet.names, *_ANGLES) and (order or not labels):
        kets = settings.angle_kets(sheet, order, options)
        remarks = settings.check_labels(sheet, labels, order, options)
        data = _read_rows(sheet, options, before, kets=kets)
        return replace(data, notes=(*data.notes, *remarks))
    headings = _ket_headings(sheet, labels + prepared)
    if headings:
        return _read_matrix(sheet, options, before, labels, headings)
    if not labels and has_role(sheet.names, "angle"):
        column, role = value_column(sheet)
        found = amounts(sheet, [column], role, None, options)
        kets = settings.bell_kets(sheet, found.counts if found.time is None else found.counts / found.time, options)
        return assemble(analyser_columns(kets, None, options.conventions), found, options, before)
    if not labels:
        raise DataError(
            f"expected a column of projectors or bases, got {listed(sheet.header)}. Name it with "
            "--column projector=HEADING or --column basis=HEADING",
            line=sheet.header_line,
        )
    kind = settings.kind_of_labels(sheet, labels)
    if kind == "rotations":
        return _read_rows(sheet, options, before, kets=settings.rotation_kets(sheet, labels))
    codes = settings.label_codes(sheet, labels, kind)
    if kind == "bases":
        return _read_rows(sheet, options, before, bases=codes)
    if _has_outcomes(sheet):
        return _read_rows(sheet, options, before, kets=KETS[codes])
    refuse_reversed_outcomes(options.conventions)
    column, role = value_column(sheet)
    return assemble(
        label_columns(codes, options.conventions), amounts(sheet, [column], role, None, options), options, before
    )


def _has_outcomes(sheet: Sheet) -> bool:
    return bool(columns_of(sheet, "outcome") or outcome_headings(sheet.names))


def _read_rows(
    sheet: Sheet, options: ReadOptions, before: Columns | None, bases: Array | None = None, kets: Array | None = None
) -> Counts:
    """Each row's setting is in `bases` or in `kets`. Its outcomes are in a column, or head one column each."""
    setting = bases if kets is None else kets
    assert setting is not None
    qubits = setting.shape[1]
    long = columns_of(sheet, "outcome")
    wide = outcome_headings(sheet.names)
    outcomes = None
    if long or not wide:
        if not long and kets is None:
            raise DataError(
                "expected a column of outcomes, or one column for each, as 00,01,10,11", line=sheet.header_line
            )
        outcomes = settings.outcome_codes(sheet, long, qubits) if long else None
        column, role = value_column(sheet)
        found = amounts(sheet, [column], role, outcomes, options)
        columns = long
        places = None
    else:
        columns = list(wide)
        digits = _outcomes_of_headings(sheet, wide, qubits)
        outcomes = np.tile(digits, (len(sheet), 1))
        found = amounts(
            sheet, columns, "counts" if all(counted for _, counted in wide.values()) else "intensity", outcomes, options
        )
        wanted = 2**qubits if bases is None else int(OUTCOMES_OF_BASIS[bases].astype(float).prod(axis=1).max())
        if len(columns) < wanted and (unused := sheet.unused()):
            raise DataError(
                f"expected a column for each of {wanted:,} outcomes, got {len(columns)} and also {listed(unused)}. "
                "Correct that heading, or add the missing outcomes with counts of 0",
                line=sheet.header_line,
            )
        # With bases of two and of four outcomes in one table, the cells that cannot occur hold zeros.
        places = np.flatnonzero((found.counts > 0) | (outcomes.max(axis=1) < 2))
        found = found.select(places)
        outcomes = outcomes[places]
        rows = places // len(columns)
        setting = setting[rows]
        before = before and (before[0], before[1][rows])

    def locate(row: int) -> AbstractContextManager[None]:
        row, column = divmod(row if places is None else int(places[row]), 1 if places is None else len(columns))
        return sheet.at(row, columns[column])

    if outcomes is None:
        return assemble(analyser_columns(setting, None, options.conventions), found, options, before)
    return from_outcomes(setting, outcomes, found, options, before, locate)


def _outcomes_of_headings(sheet: Sheet, wide: dict[int, tuple[str, bool]], qubits: int) -> Array:
    digits: dict[str, None] = {}
    for column, cell in zip(
        wide, settings.with_leading_zeros([cell for cell, _ in wide.values()], qubits), strict=True
    ):
        with sheet.at(None, column):
            outcome = outcome_digits(cell, qubits)
            if outcome in digits:
                raise expected("each outcome once", f"{outcome} again")
        digits[outcome] = None
    return letter_codes(list(digits), DIGITS)


def _ket_headings(sheet: Sheet, labels: list[int]) -> list[int]:
    """The columns headed by kets, if they are more than the H and V that name a splitter's ports."""
    found = [c for c, name in enumerate(sheet.names) if c not in labels and re.fullmatch(settings.KET_LABEL, name)]
    lengths = {len(projector_letters(sheet.names[c])) for c in found}
    beyond_ports = any(projector_letters(sheet.names[c]).strip("HV") for c in found)
    return found if labels and len(found) > 2 and len(lengths) == 1 and beyond_ports else []


def _read_matrix(
    sheet: Sheet, options: ReadOptions, before: Columns | None, labels: list[int], headings: list[int]
) -> Counts:
    """The rows' labels are the first qubits', or the input, and the headings are the last qubits'."""
    refuse_reversed_outcomes(options.conventions)
    rows = np.repeat(np.arange(len(sheet)), len(headings))
    codes = np.tile(letter_codes([projector_letters(sheet.names[c]) for c in headings], KET_LETTERS), (len(sheet), 1))
    codes = np.hstack([settings.label_codes(sheet, labels, "kets")[rows], codes]) if labels else codes
    found = amounts(sheet, headings, "counts", None, options)
    return assemble(label_columns(codes, options.conventions), found, options, before and (before[0], before[1][rows]))
