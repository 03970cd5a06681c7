"""Finding a table's columns by their roles, and by what the user calls them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ketfit.errors import DataError, expected, listed, one_of, option, quoted
from ketfit.formats.tables.headings import ROLES, STATED, Heading, Role, arm_in, heading
from ketfit.formats.tables.sheet import Sheet

VALUES = ("counts", "rate", "intensity")
_ONE_COLUMN = (*VALUES, "pauli", "expectation", "shots")
_NOT_COUNTS = {
    "p": "intensity",
    "prob": "intensity",
    "i": "intensity",
    "intensity": "intensity",
    "power": "intensity",
    "rate": "rate",
}
_OUTCOME_HEADING = re.compile(
    rf"(?:(n|c|cc|counts?|coinc(?:idences?)?|{'|'.join(_NOT_COUNTS)})(?: |-(?=\w))?)?"
    r"""["'|=(]*([0-3]+|[+-]+|(?:[+-]1[ ,]*)+|[tr]+|[hv]+)[">⟩')]*"""
)
_PORTS = str.maketrans("trhv", "0101")
_MOST_HEADINGS = 30  # in a message


def apply_names(sheet: Sheet, names: Any, ignored: Any) -> None:
    """Give the named columns their roles, take those roles from any others, and drop the `ignored`."""
    if not isinstance(names, Mapping):
        raise expected("columns to map roles to headings, as {'counts': 'C4'}", names)
    for name in _headings_in(ignored or (), sheet):
        sheet.drop(column_named(sheet, name))
    chosen: dict[int, Role] = {}
    for given_role, wanted in names.items():
        role = one_of("the role of a column", given_role, ROLES)
        headings = _headings_in(wanted, sheet)
        if len(headings) > 1 and role in _ONE_COLUMN:
            raise DataError(f"expected one column of {role}, got {listed(headings)}")
        for arm, name in enumerate(headings):
            column = column_named(sheet, name, role)
            if column in chosen:
                raise DataError(f"expected one role for the column {quoted(sheet.header[column])}, got two")
            chosen[column] = Role(role, f"{arm:04}" if len(headings) > 1 else "", STATED)
        displaced = VALUES if role in VALUES else (role,)
        sheet.roles = [None if other and other.name in displaced else other for other in sheet.roles]
    for column, stated in chosen.items():
        sheet.roles[column] = stated


def column_named(sheet: Sheet, name: object, role: str | None = None) -> int:
    """The one column with this heading: exactly, or without its unit, or among its words."""
    wanted = heading(str(name))
    columns = range(len(sheet.header))

    def has_words(column: int) -> bool:
        spaced = f" {' '.join(sheet.headings[column].words)} "
        return bool(wanted.words) and f" {' '.join(wanted.words)} " in spaced

    for found in (
        [c for c in columns if sheet.header[c] == str(name).strip()],
        [c for c in columns if str(name).strip().lower() in (sheet.header[c].lower(), f"column {c + 1}")],
        [c for c in columns if sheet.headings[c].words == wanted.words != ()],
        [c for c in columns if has_words(c) and role in sheet.headings[c].meanings],
        [c for c in columns if has_words(c)],
    ):
        if len(found) == 1:
            return found[0]
        if found:
            break
    among = listed([sheet.name(c) for c in found or _nearest_first(sheet, wanted)], _MOST_HEADINGS)
    problem = "matches several headings" if found else "is not among the headings"
    raise DataError(f"{quoted(name)} {problem}: {among}", line=sheet.header_line)


def has_role(roles: Sequence[Role | None], *names: str) -> bool:
    return any(role is not None and role.name in names for role in roles)


def column_of(sheet: Sheet, role: str) -> int | None:
    """The one column of `role` that names no arm."""
    return arms_of(sheet, role, only="").get("")


def columns_of(sheet: Sheet, role: str) -> list[int]:
    """The one column of `role`, or else one for each qubit, as "hwp a" and "hwp b", in the order of those names."""
    single = column_of(sheet, role)
    return [column for _, column in sorted(arms_of(sheet, role).items())] if single is None else [single]


def every_column_of(sheet: Sheet, role: str) -> list[int]:
    return [column for column, own in enumerate(sheet.roles) if own is not None and own.name == role]


def arms_of(sheet: Sheet, role: str, only: str | None = None) -> dict[str, int]:
    """The columns of `role` by the arm that they name; "" for one that names none."""
    ranked = sorted((own.rank, column, own.arm) for column, own in enumerate(sheet.roles) if own and own.name == role)
    found: dict[str, tuple[int, int]] = {}
    for rank, column, arm in ranked:
        best_rank, best = found.setdefault(arm, (rank, column))
        if best != column and best_rank == rank and only in (None, arm):
            with sheet.at(None, column):
                raise _both(role, sheet.name(best), sheet.name(column))
    return {arm: column for arm, (_, column) in found.items()}


def in_arm_order(sheet: Sheet, columns: list[int]) -> list[int]:
    """`columns` by the qubits that their headings end in, if all do, and otherwise as they stand."""
    arms = [arm_in(sheet.headings[column].words) for column in columns]
    if None in arms or len(set(arms)) < len(columns):
        return columns
    return [column for _, column in sorted(zip(arms, columns, strict=True))]


def outcome_headings(headings: Sequence[Heading]) -> dict[int, tuple[str, str]]:
    """The columns headed by an outcome, such as 01, N_01, +- or TR: that as digits, and the role of their values."""
    matches = {}
    for column, each in enumerate(headings):
        match = _OUTCOME_HEADING.fullmatch(each.name)
        if match and (each.role is None or each.role.name != "time"):
            matches[column] = match
    kinds = [next((kind for kind in ("tr", "hv") if not m[2].strip(kind)), "digits") for m in matches.values()]
    usual = max(kinds, key=kinds.count, default=None)
    kept = {column: match for (column, match), kind in zip(matches.items(), kinds, strict=True) if kind == usual}
    if len(kept) < 2:
        return {}
    return {
        column: (re.sub(r"(?<=[+-])1[ ,]*", "", match[2]).translate(_PORTS), _NOT_COUNTS.get(match[1], "counts"))
        for column, match in kept.items()
    }


def mentions(names: object, headings: Sequence[Heading]) -> bool:
    """Whether a line has a heading that the user has named."""
    if not isinstance(names, Mapping):
        return False
    given = [name for value in names.values() for name in _listed(value)]
    wanted = [heading(piece).words for name in given for piece in (name, *name.split(","))]
    return any(words and set(words) <= set(each.words) for words in wanted for each in headings)


def _listed(value: Any) -> list[str]:
    return [str(each) for each in value] if isinstance(value, list | tuple | set) else [str(value)]


def _headings_in(value: Any, sheet: Sheet) -> list[str]:
    """From one heading or a list. Commas part several, unless they belong to a heading."""
    whole = [cell.lower() for cell in sheet.header]
    return [name for text in _listed(value) for name in ([text] if text.strip().lower() in whole else text.split(","))]


def _nearest_first(sheet: Sheet, wanted: Heading) -> list[int]:
    return sorted(range(len(sheet.header)), key=lambda c: -len(set(wanted.words) & set(sheet.headings[c].words)))


def _both(role: str, first: str, second: str) -> DataError:
    advice = f"choose one, as with {option('columns', {role: first})}"
    if role not in (*_ONE_COLUMN, "time", "drift", "accidentals"):
        advice += f", or give one for each qubit, as with {option('columns', {role: f'{first},{second}'})}"
    return DataError(f"expected one column of {role}, got both {quoted(first)} and {quoted(second)}; {advice}")
