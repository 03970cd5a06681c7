"""Tables of counts: which layout a table has, and the reader of each."""

import re
from contextlib import AbstractContextManager

import numpy as np

from ketfit.arrays import Array
from ketfit.data.analysers import Analysers, analyser_columns
from ketfit.data.counts import Counts
from ketfit.data.inputs import input_columns
from ketfit.data.outcomes import DIGITS, outcome_digits
from ketfit.data.projectors import label_columns, projector_letters, refuse_reversed_outcomes
from ketfit.data.tally import Columns, letter_codes
from ketfit.errors import DataError, expected, listed, option
from ketfit.formats.assembly import assemble, from_outcomes
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables import settings
from ketfit.formats.tables.amounts import amounts, single_shots, value_column
from ketfit.formats.tables.bloch import bloch_analysers, bloch_columns
from ketfit.formats.tables.columns import VALUES, columns_of, has_role, outcome_headings
from ketfit.formats.tables.expectations import read_expectations
from ketfit.formats.tables.headings import STATED, arms_in
from ketfit.formats.tables.sheet import Sheet
from ketfit.formats.tables.unnamed import read_unnamed
from ketfit.measurement.qubit import OUTCOMES_OF_BASIS
from ketfit.quantum.conventions import KET_LETTERS, KETS

ANGLES = ("hwp", "qwp", "polariser")


def read_layout(sheet: Sheet, options: ReadOptions) -> Counts:
    """It marks the columns that it uses."""
    if has_role(sheet.roles, "pauli") and has_role(sheet.roles, "expectation"):
        return read_expectations(sheet, options)
    if has_role(sheet.roles, "pauli") and not has_role(sheet.roles, *VALUES) and not outcome_headings(sheet.headings):
        raise DataError(
            f"expected a column of expectation values. Name it, with {option('columns', {'expectation': 'HEADING'})}",
            line=sheet.header_line,
        )
    prepared = columns_of(sheet, "input")
    before = input_columns(settings.label_codes(sheet, prepared, "kets"), options.conventions) if prepared else None
    has_angles = has_role(sheet.roles, *ANGLES)
    order = settings.plate_order(sheet, options) if has_angles else None
    labels = settings.label_columns(sheet)
    if has_angles and (order or not labels):
        analysers = settings.plate_analysers(sheet, order, options)
        remarks = settings.check_labels(sheet, labels, analysers.kets, options)
        return _read_rows(sheet, options, before, analysers).with_notes(*remarks)
    headings = _ket_headings(sheet, labels + prepared)
    if headings:
        return _read_matrix(sheet, options, before, labels, headings)
    if not labels and (vectors := bloch_columns(sheet.headings)):
        return _read_rows(sheet, options, before, bloch_analysers(sheet, vectors, options))
    if not labels and has_role(sheet.roles, "phase") and (qubits := _qubits_in_outcomes(sheet)):
        return _read_rows(sheet, options, before, Analysers(settings.axis_kets(sheet, qubits, options)))
    if not labels and has_role(sheet.roles, "angle"):
        return _read_bell_test(sheet, options, before)
    if not labels and (unnamed := read_unnamed(sheet, options)):
        return unnamed
    if not labels:
        raise DataError(
            f"expected a column of projectors or bases, got {listed(sheet.header)}. Name it, with "
            f"{option('columns', {'projector': 'HEADING'})} or {option('columns', {'basis': 'HEADING'})}",
            line=sheet.header_line,
        )
    kind = settings.kind_of_labels(sheet, labels)
    if kind == "rotations":
        return _read_rows(sheet, options, before, Analysers(settings.rotation_kets(sheet, labels)))
    codes = settings.label_codes(sheet, labels, kind)
    if kind == "bases":
        return _read_rows(sheet, options, before, codes)
    if columns_of(sheet, "outcome") or _wide_columns(sheet):
        return _read_rows(sheet, options, before, Analysers(KETS[codes]))
    refuse_reversed_outcomes(options.conventions)
    column, role = value_column(sheet)
    found = amounts(sheet, [column], role, codes.shape[1], None, options)
    return assemble(label_columns(codes, options.conventions), found, options, before)


def _qubits_in_outcomes(sheet: Sheet) -> int:
    """How many digits the longest outcome has; 0 if the table has no outcomes."""
    long = columns_of(sheet, "outcome")
    if len(long) > 1:
        return len(long)
    cells = sheet.distinct(long[0])[0] if long else [cell for cell, _ in _wide_columns(sheet).values()]
    return max((len(re.findall(r"[\d+−-]", cell)) for cell in settings.with_leading_zeros(cells, 0)), default=0)


def _read_bell_test(sheet: Sheet, options: ReadOptions, before: Columns | None) -> Counts:
    if _wide_columns(sheet):
        names = ",".join(map(sheet.name, columns_of(sheet, "angle")))
        raise DataError(
            "expected one count for each pair of angles. With a column for each outcome, the angles must be those of "
            f"polarisers; say so with {option('columns', {'polariser': names})}",
            line=sheet.header_line,
        )
    column, role = value_column(sheet)
    found = amounts(sheet, [column], role, len(columns_of(sheet, "angle")), None, options)
    kets = settings.bell_kets(sheet, found.counts if found.time is None else found.counts / found.time, options)
    return assemble(analyser_columns(Analysers(kets), None, options.conventions), found, options, before)


def _read_rows(sheet: Sheet, options: ReadOptions, before: Columns | None, setting: Array | Analysers) -> Counts:
    """For each row's bases or analysers. Its outcomes are in a column, head one column each, or are not there."""
    long = columns_of(sheet, "outcome")
    wide = _wide_columns(sheet)
    if wide and not long:
        return _read_wide(sheet, options, before, setting, wide)
    if not long and not isinstance(setting, Analysers):
        raise DataError("expected a column of outcomes, or one column for each, as 00,01,10,11", line=sheet.header_line)
    outcomes = settings.outcome_codes(sheet, long, setting.shape[1]) if long else None
    found = None
    if outcomes is not None:
        found = single_shots(sheet, outcomes, setting.kets if isinstance(setting, Analysers) else setting)
    if found is None:
        column, role = value_column(sheet)
        found = amounts(sheet, [column], role, setting.shape[1], outcomes, options)
    if outcomes is not None:
        return from_outcomes(setting, outcomes, found, options, before, lambda row: sheet.at(row, long[0]))
    assert isinstance(setting, Analysers)
    return assemble(analyser_columns(setting, None, options.conventions), found, options, before)


def _read_wide(
    sheet: Sheet,
    options: ReadOptions,
    before: Columns | None,
    setting: Array | Analysers,
    wide: dict[int, tuple[str, str]],
) -> Counts:
    qubits = setting.shape[1]
    columns = list(wide)
    outcomes = np.tile(_outcomes_of_headings(sheet, wide, qubits), (len(sheet), 1))
    role = next((role for _, role in wide.values() if role != "counts"), "counts")
    found = amounts(sheet, columns, role, qubits, outcomes, options)
    if isinstance(setting, Analysers):
        wanted = 2**qubits
    else:
        wanted = int(OUTCOMES_OF_BASIS[setting].astype(float).prod(axis=1).max())
    if len(columns) < wanted and sheet.unused():
        raise DataError(
            f"expected a column for each of {wanted:,} outcomes, got {len(columns)} and also {listed(sheet.unused())}. "
            "Correct that heading, or add the missing outcomes with counts of 0",
            line=sheet.header_line,
        )
    # With bases of two and of four outcomes in one table, the cells that cannot occur hold zeros.
    cells = np.flatnonzero((found.counts > 0) | (outcomes.max(axis=1) < 2))
    rows, places = np.divmod(cells, len(columns))

    def locate(entry: int) -> AbstractContextManager[None]:
        return sheet.at(int(rows[entry]), columns[places[entry]])

    return from_outcomes(setting[rows], outcomes[cells], found.select(cells), options, _of_rows(before, rows), locate)


def _of_rows(before: Columns | None, rows: Array) -> Columns | None:
    return None if before is None else (before[0], before[1][rows])


def _outcomes_of_headings(sheet: Sheet, wide: dict[int, tuple[str, str]], qubits: int) -> Array:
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
    found = [
        c
        for c, each in enumerate(sheet.headings)
        if c not in labels and each.role is None and re.fullmatch(settings.KET_LABEL, each.name)
    ]
    lengths = {len(projector_letters(sheet.headings[c].name)) for c in found}
    beyond_ports = any(projector_letters(sheet.headings[c].name).strip("HV") for c in found)
    return found if labels and len(found) > 2 and len(lengths) == 1 and beyond_ports else []


def _read_matrix(
    sheet: Sheet, options: ReadOptions, before: Columns | None, labels: list[int], headings: list[int]
) -> Counts:
    """The rows' labels are the first qubits', or the input, and the headings are the last qubits'."""
    refuse_reversed_outcomes(options.conventions)
    rows = np.repeat(np.arange(len(sheet)), len(headings))
    codes = np.tile(
        letter_codes([projector_letters(sheet.headings[c].name) for c in headings], KET_LETTERS), (len(sheet), 1)
    )
    sides = [settings.label_codes(sheet, labels, "kets")[rows], codes] if labels else [codes]
    codes = np.hstack(sides[::-1] if _rows_are_second(sheet, labels) else sides)
    found = amounts(sheet, headings, "counts", codes.shape[1], None, options)
    return assemble(label_columns(codes, options.conventions), found, options, _of_rows(before, rows))


def _rows_are_second(sheet: Sheet, labels: list[int]) -> bool:
    r"""Whether a matrix's corner says so, as "Bob" and "q1 \ q0" do."""
    arms = arms_in(sheet.headings[labels[0]].words) if len(labels) == 1 else []
    return arms[0] > arms[1] if len(arms) == 2 else arms == arms_in(("bob",))


def _wide_columns(sheet: Sheet) -> dict[int, tuple[str, str]]:
    """No heading is an outcome where the user has named the column of values."""
    is_named = any(role is not None and role.name in VALUES and role.rank == STATED for role in sheet.roles)
    return {} if is_named else outcome_headings(sheet.headings)
