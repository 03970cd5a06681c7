"""Tables whose outcomes are only numbered or named: those of a detector whose effects are to be measured."""

from typing import Any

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
    detector: Any = options.given.get("calibration")
    known = getattr(detector, "outcomes", None)
    if len(seen) != 1 or not (prepared or known):
        return None
    names, outcome = _in_order(sheet, seen[0], known)
    codes = settings.label_codes(sheet, prepared, "kets") if prepared else np.zeros((len(sheet), 1), np.uint8)
    inputs, sent = unique_rows(codes)
    if len(set(zip(sent.tolist(), outcome.tolist(), strict=True))) < len(sheet):
        return None  # some setting must tell those rows apart
    refuse_reversed_outcomes(options.conventions)
    table = np.zeros((len(inputs), len(names)))
    table[sent, outcome] = checked_counts(numbers(sheet, [value_column(sheet)[0]], options)[:, 0])
    if not table.any(axis=1).all():
        raise DataError("expected some counts for every input")

    if not prepared:
        return unnamed_outcomes(table[0], qubit_dims(detector.dimension))
    labels = ["".join(KET_LETTERS[code] for code in row) for row in inputs]
    each = [unnamed_outcomes(row, (2,) * inputs.shape[1]) for row in table]
    conventions = options.conventions
    data = Counts.from_process(labels, each, reverse=conventions.reverse, handedness=conventions.handedness)
    return data.with_provenance(outcomes=names)


def _in_order(sheet: Sheet, column: int, known: tuple[str, ...] | None) -> tuple[tuple[str, ...], Array]:
    """The `known` outcomes, or else the table's, sorted as numbers if they are; and each row's place among them."""
    cells, which = sheet.distinct(column)
    cells = [str(int(cell)) if cell.isdecimal() else cell.lower() for cell in cells]
    are_numbers = all(map(str.isdecimal, cells))
    names = known or tuple(sorted(set(cells) - {""}, key=lambda cell: (len(cell) * are_numbers, cell)))
    sheet.require(np.isin(cells, names)[which], column, f"an outcome among {listed(names)}")
    return names, np.array(list(map(names.index, cells)))[which]
