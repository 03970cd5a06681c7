"""The text of Kwiat's Quantum-Tomography: Python-like assignments, a web form, or bare rows. Never executed."""

import re
from collections.abc import Iterator
from itertools import dropwhile

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, expected
from ketfit.files.reading import without_comments

_ASSIGNMENT = re.compile(
    r"""(?im)(?:^|(?<=;))[ \t]*(?:conf[ \t]*(?:\[[ \t]*['"](\w+)['"][ \t]*\]|\.(\w+))|(tomo_input|intensity))[ \t]*="""
)
_TOKEN = re.compile(r"[\[\]]|\([^()\[\],]*\)|[^\[\](),;\s]+")
_WRAPPER = re.compile(r"(?i)(?:np|numpy)\.array|dtype\s*=\s*[\w.'\"]+")
_IMAGINARY = re.compile(r"(?<![a-z])i(\d*\.?\d+(?:e[+-]?\d+)?)")
_OFF = ("0", "0.0", "no", "false", "none", "")


class Assignments:
    """The values assigned in a text, by lower-case name, each with the line on which it starts."""

    def __init__(self, text: str) -> None:
        text = without_comments(text)
        matches = list(_ASSIGNMENT.finditer(text))
        line = 1
        position = 0
        self._values: dict[str, tuple[str, int]] = {}
        for match, end in zip(matches, [*(m.start() for m in matches[1:]), len(text)], strict=False):
            line = line + text.count("\n", position, match.start())
            position = match.start()
            self._values[(match[1] or match[2] or match[3]).lower()] = (text[match.end() : end], line)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def is_on(self, name: str) -> bool:
        return name in self and self._values[name][0].strip(" \t\n;'\"").lower() not in _OFF

    def array(self, name: str) -> Array | None:
        """A number, list or table as a complex array."""
        if name not in self:
            return None
        text, line = self._values[name]
        rows: list[list[complex]] = [[]]
        depth = deepest = 0
        for token, offset in _tokens(_WRAPPER.sub("", text)):
            if token in "[]":
                depth += 1 if token == "[" else -1
                deepest = max(deepest, depth)
                if token == "[":
                    rows.append([])
            else:
                rows[-1].append(complex_number(token, line + offset))
        table = _rectangular([(row, line) for row in rows if row], name) if any(rows) else np.zeros((1, 0))
        if depth or deepest > 2:
            raise DataError(f"expected {name} to be a list or a table in matching brackets", line=line)
        return table if deepest == 2 else table.ravel()


def has_assignments(text: str) -> bool:
    return _ASSIGNMENT.search(text, 0, 100_000) is not None


def bare_rows(text: str) -> Array:
    """One setting a line, with its numbers apart by commas, semicolons or spaces."""
    numbered = enumerate(without_comments(text).split("\n"), 1)
    lines = [(number, line) for number, line in numbered if line.strip(' \t,;"') and not line.startswith("```")]
    table = [(_cells(line), number) for number, line in dropwhile(lambda each: not is_bare_row(each[1]), lines)]
    width = max((len(cells) for cells, _ in table), default=0)
    if not any(_is_number(cells[-1]) for cells, _ in table if len(cells) == width):
        table = [(cells[: width - 1], number) for cells, number in table]  # a column of remarks
    rows = [([complex_number(cell, n, k) for k, cell in enumerate(cells, 1)], n) for cells, n in table]
    return _rectangular(rows, "the table")


def is_bare_row(line: str) -> bool:
    """All numbers but at most one, so that a row with a damaged cell is not skipped as a title."""
    cells = _cells(line[:20_000])
    return len(cells) >= 5 and sum(map(_is_number, cells)) >= len(cells) - 1


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[(]?[-+ij\d.][-+\d.ije]*[)]?", cell.lower()) is not None


def complex_number(text: str, line: int | None = None, column: int | None = None) -> complex:
    """From 0.7j, (1+0j), 0+0.7i or i0.707."""
    try:
        value = complex(_IMAGINARY.sub(r"\1j", text.lower().replace(" ", "")).replace("i", "j"))
    except ValueError:
        value = complex("nan")
    if not abs(value.real) + abs(value.imag) < 1e100:
        raise DataError(expected("a number", text).reason, line=line, column=column)
    return value


def _cells(line: str) -> list[str]:
    line = re.sub(r"(?<=[\d.]) ([+-]) (?=[\d.])", r"\1", line.replace('"', "")).strip(" \t,;")
    if ";" in line or "\t" in line:
        return [cell.strip().replace(",", ".") for cell in re.split("[;\t]", line)]
    return [cell.strip() for cell in line.split(",")] if "," in line else line.split()


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    for offset, line in enumerate(text.split("\n")):
        for token in _TOKEN.findall(re.sub(r"(?<=[\d.]) ([+-]) (?=[\d.])", r"\1", line)):
            yield token, offset


def _rectangular(rows: list[tuple[list[complex], int]], name: str) -> Array:
    if not rows:
        raise DataError(f"expected numbers in {name}, got none")
    for number, (row, line) in enumerate(rows, 1):
        if len(row) != len(rows[0][0]):
            raise DataError(f"expected {len(rows[0][0])} numbers in row {number} of {name}, got {len(row)}", line=line)
    return np.array([row for row, _ in rows])
