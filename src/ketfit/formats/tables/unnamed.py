"""Tables whose outcomes are only numbered or named: those of a detector whose effects are to be measured."""

import numpy as np

from ketfit.arrays import Array, unique_rows
from ketfit.data.counts import Counts
from ketfit.data.probing import unnamed_outcomes
from ketfit.data.projectors import refuse_reversed_outcomes
from ketfit.data.tally import checked_counts
from ketfit.errors import DataError, listed
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables import settings
from ketfit.formats.tables.amounts import value_column
from ketfit.formats.tables.columns import columns_of
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.sheet import Sheet
from ketfit.quantum.conventions import KET_LETTERS, qubit_dims


def read_unnamed(sheet: Sheet, options: ReadOptions) -> Counts | None:
    """input,outcome,counts; or outcome,counts, for a detector's calibration. None for any other table."""
    prepared = columns_of(sheet, "input")
    seen = columns_of(sheet, "outcome")
    size = getattr(options.given.get("calibration"), "dimension", None)
    if len(seen) != 1 or not (prepared or size):
        return None
    names, outcome = _in_order(sheet, seen[0])
    codes = settings.label_codes(sheet, prepared, "kets") if prepared else np.zeros((len(sheet), 1), np.uint8)
    inputs, sent = unique_rows(codes)
    if len(set(zip(sent.tolist(), outcome.tolist(), strict=True))) < len(sheet):
        return None  # some setting must tell those rows apart
    refuse_reversed_outcomes(options.conventions)
    table = np.zeros((len(inputs), len(names)))
    table[sent, outcome] = checked_counts(numbers(sheet, [value_column(sheet)[0]], options)[:, 0])
    if not table.any(axis=1).all():
        raise DataError("expected some counts for every input")

    note = f"The outcomes are taken in the order {listed(names)}."
    if not prepared:
        return unnamed_outcomes(table[0], qubit_dims(int(size or 0))).with_notes(note)
    labels = ["".join(KET_LETTERS[code] for code in row) for row in inputs]
    each = [unnamed_outcomes(row, (2,) * inputs.shape[1]) for row in table]
    conventions = options.conventions
    data = Counts.from_process(labels, each, reverse=conventions.reverse, handedness=conventions.handedness)
    return data.with_notes(note)


def _in_order(sheet: Sheet, column: int) -> tuple[list[str], Array]:
    """The outcomes sorted, as numbers if they are, so that the order of the rows does not matter; and each row's."""
    cells, which = sheet.distinct(column)
    sheet.require(np.array([cell != "" for cell in cells])[which], column, "an outcome")
    keys = [int(cell) for cell in cells] if all(map(str.isdecimal, cells)) else [cell.upper() for cell in cells]
    names, place = np.unique(keys, return_inverse=True)
    return list(map(str, names)), place[which]
