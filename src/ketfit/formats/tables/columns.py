"""What the columns of a table are called, and how to find those that go with each qubit."""

import re
from collections.abc import Mapping

from ketfit.errors import DataError, expected, listed, one_of, quoted
from ketfit.formats.tables.headings import ROLES
from ketfit.formats.tables.sheet import Sheet, heading

_ARM = r"(?:q|qubit|photon|arm|ch)? ?(\d{1,4}|[a-h]|alice|bob|signal|idler)"
_ARM_NAMES = {"signal": "a", "idler": "b", "alice": "a", "bob": "b"}
_OUTCOME_HEADING = re.compile(r"""(?:(n|c|cc|counts?|p) ?)?["'|=]*([0-3]+|[+-]+|[tr]+|[hv]+)[">⟩']*""")
_PORTS = str.maketrans("trhv", "0101")


def apply_names(sheet: Sheet, names: object) -> None:
    """Give the columns that the user has named their roles, and take those roles from any others."""
    if not isinstance(names, Mapping):
        raise expected("columns to map roles to headings, as {'counts': 'C4'}", names)
    chosen = {}
    for role, wanted in names.items():
        role = one_of("the role of a column", role, tuple(ROLES))
        cells = [cell.strip().lower() for cell in sheet.header]
        several = isinstance(wanted, str) and wanted.strip().lower() not in cells
        headings = wanted.split(",") if several else [wanted] if isinstance(wanted, str) else list(wanted)
        for arm, name in enumerate(headings):
            chosen[column_named(sheet, name)] = ROLES[role][0] + f" {arm}" * (len(headings) > 1)
        rivals = ("counts", "rate", "intensity") if role in ("counts", "rate", "intensity") else (role,)
        for column, name in enumerate(sheet.names):
            if any(_arm(name, rival) is not None for rival in rivals) or (role, name) == ("time", "time"):
                sheet.names[column] = ""
    for column, name in chosen.items():
        sheet.names[column] = name


def column_named(sheet: Sheet, name: object) -> int:
    """The one column with this heading, with or without its unit."""
    wanted = str(name).strip().lower()
    found = [c for c, cell in enumerate(sheet.header) if wanted in (cell.lower(), heading(cell)[0])]
    if len(found) != 1:
        raise DataError(f"expected one column {quoted(wanted)}, got {listed(sheet.header)}", line=sheet.header_line)
    return found[0]


def has_role(names: list[str], *roles: str) -> bool:
    return any(_arm(name, role) is not None for name in names for role in roles)


def columns_of(sheet: Sheet, role: str) -> list[int]:
    """The one column of `role`, or else one for each qubit, as "hwp a" and "hwp b", in the order of those names."""
    single = sheet.find(ROLES[role])
    if single is not None:
        return [single]
    return [column for _, column in sorted(arms_of(sheet, role).items())]


def arms_of(sheet: Sheet, role: str) -> dict[str, int]:
    """The columns of `role` by the arm that they name; "" for one that names none."""
    found: dict[str, int] = {}
    for column, name in enumerate(sheet.names):
        arm = _arm(name, role)
        if arm is not None and found.setdefault(arm, column) != column:
            with sheet.at(None, column):
                raise DataError(f"expected one column of {role} for each qubit; choose with --column {role}=HEADING")
    return found


def in_arm_order(sheet: Sheet, columns: list[int]) -> list[int]:
    """`columns` by the qubits that their headings end in, if all do, and otherwise as they stand."""
    arms = [re.search(rf"(?:^| ){_ARM}$", sheet.names[column]) for column in columns]
    keys = [_sortable(arm[1]) for arm in arms if arm]
    return (
        [column for _, column in sorted(zip(keys, columns, strict=True))] if len(set(keys)) == len(columns) else columns
    )


def outcome_headings(names: list[str]) -> dict[int, tuple[str, bool]]:
    """The columns headed by an outcome, such as 01, N_01, +- or TR: that as digits, and whether they hold counts."""
    matches = {column: match for column, name in enumerate(names) if (match := _OUTCOME_HEADING.fullmatch(name))}
    kinds = [next((kind for kind in ("tr", "hv") if not m[2].strip(kind)), "digits") for m in matches.values()]
    usual = max(kinds, key=kinds.count, default=None)
    kept = {column: match for (column, match), kind in zip(matches.items(), kinds, strict=True) if kind == usual}
    return (
        {column: (match[2].translate(_PORTS), match[1] != "p") for column, match in kept.items()}
        if len(kept) > 1
        else {}
    )


def mentions(names: object, cells: list[str]) -> bool:
    """Whether a line's `cells` hold a heading that the user has named."""
    wanted = (
        [n for v in names.values() for n in ([v, *v.split(",")] if isinstance(v, str) else v)]
        if isinstance(names, Mapping)
        else []
    )
    return any(heading(str(name))[0] in cells for name in wanted)


def _arm(name: str, role: str) -> str | None:
    if name in ROLES[role]:
        return ""
    for stem in ROLES[role]:
        if stem in name and (match := re.fullmatch(rf"{stem}(?: |(?=\d)|(?=[ab]$)){_ARM}|{_ARM} {stem}", name)):
            return _sortable(match[1] or match[2])
    return None


def _sortable(arm: str) -> str:
    return _ARM_NAMES.get(arm, arm).zfill(4)
