"""Gate sequences as a table: sequence,outcome,counts, or with a column for each outcome."""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.sequences import OUTCOMES, Sequences
from ketfit.errors import DataError, expected, listed, option
from ketfit.formats.options import ReadOptions
from ketfit.formats.pygsti_text import as_read
from ketfit.formats.tables.columns import apply_names, column_of, has_role, outcome_headings
from ketfit.formats.tables.finding import SETTINGS
from ketfit.formats.tables.headings import Heading
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.settings import with_leading_zeros
from ketfit.formats.tables.sheet import Sheet, find_sheet

_HEADINGS = {"sequence", "sequences", "circuit", "circuits"}
_NAMED_OUTCOMES = ({"g", "e"}, {"ground", "excited"}, {"up", "down"}, {"plus", "minus"}, {"bright", "dark"})


def sequence_sheet(text: str) -> Sheet | None:
    return find_sheet(text, _is_header, lambda _: False)


def read_sequences(text: str, options: ReadOptions) -> Sequences | None:
    """None for any other table."""
    sheet = sequence_sheet(text)
    if sheet is None:
        return None
    apply_names(sheet, options.use("columns") or {}, options.use("ignore"))
    column = next(column for column, each in enumerate(sheet.headings) if _is_sequence(each))
    if sheet.looks_like(column, r"\d+"):
        return None
    sheet, blanks = _without_blanks(sheet)
    texts, which = sheet.distinct(column)
    sheet.require(np.array([each != "" for each in texts])[which], column, "a sequence, or {} for no gate at all")
    seen = column_of(sheet, "outcome")
    outcomes, table = _wide(sheet, options) if seen is None else _long(sheet, seen, options)
    summed = np.zeros((len(texts), len(outcomes)))
    np.add.at(summed, which, table)
    first_rows = np.unique(which, return_index=True)[1]
    data = Sequences.from_table(
        texts, as_read(outcomes, options), summed, lambda row: sheet.at(int(first_rows[row]), column)
    )

    notes = [*data.notes, *[f"Rows with no counts are left out: {blanks:,}."] * (blanks > 0)]
    if (np.bincount(which, (table > 0).sum(axis=1)) > (summed > 0).sum(axis=1)).any():
        notes.append("Rows that repeat were added.")
    if sheet.unused():
        notes.append(f"Columns that were not used: {listed(sheet.unused())}.")
    return data.with_provenance(notes=tuple(notes))


def _is_sequence(heading: Heading) -> bool:
    return bool(_HEADINGS.intersection(heading.words))


def _is_header(headings: list[Heading]) -> bool:
    """A table of a state may number its circuits too, but it has their settings beside them."""
    roles = [each.role for each in headings if not _is_sequence(each)]
    has_outcomes = has_role(roles, "outcome") or bool(_outcome_columns(headings))
    return len(roles) < len(headings) and has_outcomes and not has_role(roles, *SETTINGS, "input")


def _outcome_columns(headings: list[Heading]) -> dict[int, str]:
    """Those headed by digits; or else the only two beside the sequences, under names such as g and e."""
    numbered = {column: outcome for column, (outcome, _) in outcome_headings(headings).items()}
    names = {column: each.name for column, each in enumerate(headings) if not _is_sequence(each)}
    return numbered or (names if set(names.values()) in _NAMED_OUTCOMES else {})


def _without_blanks(sheet: Sheet) -> tuple[Sheet, int]:
    """A plan may be filled in only in part. Also gives how many rows have no counts at all."""
    counts = column_of(sheet, "counts")
    columns = list(_outcome_columns(sheet.headings)) if column_of(sheet, "outcome") is None else [counts]
    is_filled = np.any([(sheet.column(column) != "").to_numpy() for column in columns if column is not None], axis=0)
    return (sheet.with_rows(np.flatnonzero(is_filled)), int((~is_filled).sum())) if is_filled.any() else (sheet, 0)


def _wide(sheet: Sheet, options: ReadOptions) -> tuple[list[str], Array]:
    columns = _outcome_columns(sheet.headings)
    return list(columns.values()), numbers(sheet, list(columns), options)


def _long(sheet: Sheet, seen: int, options: ReadOptions) -> tuple[list[str], Array]:
    column = column_of(sheet, "counts")
    if column is None:
        raise DataError(f"expected a column of counts. Name it, with {option('columns', {'counts': 'HEADING'})}")
    cells, which = sheet.distinct(seen)
    outcomes, place = np.unique([cell.lower() for cell in with_leading_zeros(cells, 0)], return_inverse=True)
    if len(outcomes) > max(OUTCOMES):
        raise expected("the outcomes of one or two qubits, or of one qutrit", listed(cells))
    return outcomes.tolist(), numbers(sheet, [column], options) * np.eye(len(outcomes))[place[which]]
