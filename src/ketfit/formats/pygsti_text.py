"""pyGSTi's text data sets: a sequence and its counts on each line, under a line "## Columns = 0 count, 1 count"."""

import re

import numpy as np

from ketfit.data.sequences import OUTCOMES, Sequences
from ketfit.errors import DataError, expected, located
from ketfit.formats.base import Content, Format
from ketfit.formats.options import ReadOptions

_COLUMNS = re.compile(r"(?im)^[ \t\"]*#+[ \t]*columns[ \t]*=([^\n]*)")
_COLUMN = re.compile(r"(\S+)\s+(count|frequency)|(count total)", re.IGNORECASE)
_SEQUENCE = r"[(\[]*(?:\{\}|\]|G[a-z0-9_]|rho)\S*"
_ROW = re.compile(rf"\s*{_SEQUENCE}(?:\s+(?:\w+:)?[-\d.e+]+|\s+BAD)+\s*(?:#.*)?")
_TIMES = re.compile(r"(?m)^times: [\d. e+-]+\r?\noutcomes: ")
_HEADER_WITHIN = 10_000  # characters
TOTAL = "count total"


def _recognises(content: Content, options: ReadOptions) -> bool:
    if _COLUMNS.search(content.text[:_HEADER_WITHIN]):
        return True
    lines = content.first_lines[:3]
    if _TIMES.search(content.text[:_HEADER_WITHIN]):
        return True
    return len(lines) > 1 and all(_ROW.fullmatch(line[:_HEADER_WITHIN]) for line in lines)


def _read(content: Content, options: ReadOptions) -> Sequences:
    if _TIMES.search(content.text[:_HEADER_WITHIN]):
        raise DataError("this data set of pyGSTi has time stamps. Write it again there, with with_times=False")
    header = _COLUMNS.search(content.text[:_HEADER_WITHIN])
    columns = None if header is None else _columns(header[1])
    header_line = 0 if header is None else content.text.count("\n", 0, header.end()) + 1
    numbers: list[int] = []
    texts = []
    rows = []
    for number, line in enumerate(content.text.split("\n"), 1):
        text, *cells = line.partition("#")[0].split() or [""]
        is_title = number < header_line and not _ROW.fullmatch(line)
        if not text.strip(",;") or is_title:
            continue
        with located(line=number):
            rows.append(_counts(text, cells, columns))
        numbers.append(number)
        texts.append(text)
    outcomes = list(dict.fromkeys(outcome for row in rows for outcome in row))
    if not outcomes:
        raise DataError("expected sequences with counts, and there are none")
    table = np.array([[row.get(outcome, 0) for outcome in outcomes] for row in rows])
    return Sequences.from_table(texts, as_read(outcomes, options), table, lambda row: located(line=numbers[row]))


def as_read(outcomes: list[str], options: ReadOptions) -> list[str]:
    """Outcomes with qubit 0 first."""
    conventions = options.conventions
    if conventions.reverses_bases or conventions.conjugates:
        raise DataError("gate sequences have no bases to reverse, and no handedness")
    width = max(map(len, outcomes))
    return [
        each.zfill(width)[::-1] if conventions.reverses_outcomes and each.isdecimal() else each for each in outcomes
    ]


def _columns(text: str) -> list[tuple[str, str]]:
    """Each one's outcome, and whether it holds a count, a frequency or the total."""
    found = [_COLUMN.fullmatch(cell.strip(' \t";')) for cell in text.split(",") if cell.strip(' \t";')]
    columns = [(TOTAL, TOTAL) if each[3] else (each[1], each[2].lower()) for each in found if each]
    if len(columns) < len(found) or len({name for name, _ in columns}) < max(2, len(columns)):
        raise expected("columns such as 0 count, 1 count", text.strip())
    if any(kind == "frequency" for _, kind in columns) and (TOTAL, TOTAL) not in columns:
        raise DataError("expected a column count total beside the frequencies")
    return columns


def _counts(text: str, cells: list[str], columns: list[tuple[str, str]] | None) -> dict[str, float]:
    if text.endswith(":"):
        raise DataError("expected one line of counts for each sequence; data with time stamps are not read")
    if "BAD" in cells or not cells:
        return {}
    if all(":" in cell for cell in cells):
        return {outcome: _number(count) for outcome, _, count in (cell.rpartition(":") for cell in cells)}
    if columns is None:
        raise DataError('expected a line such as "## Columns = 0 count, 1 count" above the sequences')
    if len(cells) != len(columns):
        raise expected(f"a sequence with no spaces in it, and {len(columns)} numbers", " ".join([text, *cells]))
    values = {name: _number(cell) for (name, _), cell in zip(columns, cells, strict=True)}
    total = values.pop(TOTAL, None)
    if total is None:
        return values
    values = {
        name: round(values[name] * total) if kind == "frequency" else values[name]
        for name, kind in columns
        if kind != TOTAL
    }
    return values | _remainder(values, total)


def _remainder(counts: dict[str, float], total: float) -> dict[str, float]:
    """Older files leave one outcome out, and give the total."""
    rest = total - sum(counts.values())
    known = next((each for each in OUTCOMES.values() if set(counts) <= set(each)), (*counts, "the other")[:2])
    missing = [outcome for outcome in known if outcome not in counts]
    if rest < 0 or (rest > 0 and len(missing) != 1):
        raise DataError(f"expected the counts to make up their total of {total:g}")
    return dict.fromkeys(missing, rest)


def _number(cell: str) -> float:
    """A dash stands for an outcome that was not seen."""
    try:
        number = 0.0 if cell == "--" else float(cell)
    except ValueError:
        number = -1
    if not 0 <= number < np.inf:
        raise expected("a count of zero or more", cell)
    return number


FORMAT = Format("pygsti", _recognises, _read)
