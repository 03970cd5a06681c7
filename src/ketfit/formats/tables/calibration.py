"""Readout calibration as a table: prepared,outcome,counts."""

from collections import Counter, defaultdict

from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.columns import columns_of, has_role
from ketfit.formats.tables.headings import Heading
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.settings import outcome_codes
from ketfit.formats.tables.sheet import find_sheet
from ketfit.quantum.conventions import Conventions

_ROLES = ("input", "outcome", "counts")


def _is_header(headings: list[Heading]) -> bool:
    return all(has_role([each.role for each in headings], role) for role in _ROLES)


def read_calibration(text: str) -> dict[str, Counter[str]] | None:
    """{prepared: {outcome: count}}, if `text` has such a table."""
    sheet = find_sheet(text, _is_header, lambda _: False)
    if not sheet:
        return None
    prepared, seen, counts = (columns_of(sheet, role) for role in _ROLES)
    qubits = max(len(seen), *(sum(map(str.isdigit, cell)) for cell in sheet.distinct(seen[0])[0]))
    states = (outcome_codes(sheet, columns, qubits) for columns in (prepared, seen))
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for true, outcome, count in zip(*states, numbers(sheet, counts[:1], ReadOptions(Conventions()))[:, 0], strict=True):
        found["".join(map(str, true))]["".join(map(str, outcome))] += count
    return found
