"""A table as cells of text that know their line and column. It knows no physics."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from copy import copy
from itertools import pairwise

import numpy as np
import polars as pl

from ketfit.arrays import Array
from ketfit.errors import DataError, expected, located, quoted
from ketfit.files.reading import SPREADSHEET_ERROR
from ketfit.formats.tables.headings import Heading, heading
from ketfit.formats.tables.units import unit_of
from ketfit.limits import require_memory

MAX_COLUMNS = 20_000
_SEPARATORS = ",;\t| "
_HEADER_WITHIN_LINES = 100
_HEADER_WITHIN_CHARACTERS = 2000
_BROKEN_HEADING = re.compile(r'(?<![^,;\t\n])"[^\W\d][^",;\t\n]*\n[^",;\t\n]+"(?![^,;\t\n])')
_BETWEEN_CELLS = "\x1f"  # ASCII's unit separator
_SAMPLE_ROWS = 2000
_NEARLY_ALL = 0.8
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*")
_FOOTER = r"(?i)^(#|```|:?---|(grand )?(totals?|sums?):?$)"


class Sheet:
    """The rows under a header. Blank rows, comments, totals and repeats of the header are left out."""

    def __init__(
        self, header: Sequence[str], cells: pl.DataFrame, first_line: int, separator: str, preamble: str
    ) -> None:
        self.header = [cell.strip() for cell in header]
        self.separator = separator
        self.preamble = preamble
        self.header_line = max(1, first_line - 1)
        self.used = set[int]()
        self._distinct: dict[int, tuple[list[str], Array]] = {}
        cells = cells.select(pl.all().str.strip_chars().fill_null(""))
        first = pl.col(cells.columns[0])
        is_header = pl.all_horizontal(pl.nth(c) == cell for c, cell in enumerate(self.header))
        is_aside = first.str.contains(_FOOTER) & ~first.str.contains(f"^{SPREADSHEET_ERROR}")
        skipped = pl.all_horizontal(pl.all() == "") | is_aside | is_header
        kept = cells.select(~skipped).to_series()
        self._every_row = cells
        self.headings = list(map(heading, self.header))
        if kept.any():
            top = int(kept.arg_true()[0])
            units = ["" if cell == name else cell for cell, name in zip(cells.row(top), self.header, strict=False)]
            if all(map(_is_unit, units)):
                self.headings = [
                    own if own.unit or not unit.strip("-") else heading(f"{name} ({unit.strip('()[]')})")
                    for own, name, unit in zip(self.headings, self.header, units, strict=True)
                ]
                kept[top] = False
        self.roles = [each.role for each in self.headings]
        self._cells = cells if kept.all() else cells.filter(kept)
        self._lines = first_line + np.flatnonzero(kept.to_numpy())
        if not len(self):
            raise DataError("expected rows of counts under the header, got none", line=self.header_line)
        for column in range(len(header), cells.width):
            is_extra = self.column(column) != ""
            if is_extra.any():
                row = int(is_extra.arg_true()[0])
                with self.at(row, column):
                    raise expected(
                        f"{len(header)} cells, as in the header", f"a further cell {self.column(column)[row]}"
                    )

    def __len__(self) -> int:
        return len(self._lines)

    def with_rows(self, rows: Array | slice) -> Sheet:
        other = copy(self)
        other._cells = self._cells[rows]
        other._lines = self._lines[rows]
        other._distinct = {}
        other.used = set(self.used)
        other.roles = list(self.roles)
        other.headings = list(self.headings)
        return other

    def drop(self, column: int) -> None:
        """Whatever its heading, the column is not read, and not reported as left over."""
        self.used.add(column)
        self.roles[column] = None
        self.headings[column] = self.headings[column]._replace(name="", role=None)

    def fill_blanks(self, column: int) -> None:
        """An empty cell takes the entry above it or, at the top, the first one below."""
        cells = self._cells.to_series(column).replace("", None)
        filled = cells.fill_null(strategy="forward").fill_null(strategy="backward").fill_null("")
        self._cells = self._cells.with_columns(filled)

    def hidden_group(self) -> str | None:
        """A first cell that made several whole rows pass for comments or totals."""
        whole = self._every_row.filter(pl.all_horizontal(pl.nth(range(len(self.header))) != "")).to_series(0)
        hidden = whole.filter(whole.str.contains(_FOOTER) & whole.is_duplicated() & (whole != self.header[0]))
        return hidden[0] if len(hidden) else None

    def column(self, column: int) -> pl.Series:
        self.used.add(column)
        return self._cells.to_series(column)

    def peek(self, column: int) -> pl.Series:
        """The column's first cells, without marking it as used."""
        return self._cells.to_series(column).head(_SAMPLE_ROWS)

    def looks_like(self, column: int, pattern: str, varied: bool = False) -> bool:
        """Whether nearly all of the first cells match, so that one typing mistake is still found as such."""
        cells = self.peek(column)
        return bool(
            cells.str.contains(f"^(?:{pattern})$").to_numpy().mean() > _NEARLY_ALL and cells.n_unique() > varied
        )

    def spare(self, with_index: bool = False) -> list[int]:
        """The columns that no reader has asked for. A first one with no heading is taken for an index."""
        return [c for c in range(len(self.header)) if c not in self.used and (c or self.header[c] or with_index)]

    def unused(self) -> list[str]:
        """The headings of the columns that hold something and that no reader has asked for."""
        return [self.name(c) for c in self.spare() if (self._cells.to_series(c) != "").any()]

    def name(self, column: int) -> str:
        """What messages and options call a column."""
        own = self.header[column]
        return own if own and self.header.count(own) == 1 else f"column {column + 1}"

    def at(self, row: int | None, column: int) -> AbstractContextManager[None]:
        """Gives errors raised inside the place of this cell; of the heading if `row` is None."""
        name = f" ({self.header[column][:40]})" if column < len(self.header) and self.header[column] else ""
        line = self.header_line if row is None else int(self._lines[row])
        return located(line=line, column=f"{column + 1}{name}")

    def distinct(self, column: int) -> tuple[list[str], Array]:
        """The column's distinct cells in their order, and for each row which of them it has."""
        if column not in self._distinct:
            cells = self.column(column)
            values = cells.unique(maintain_order=True)
            self._distinct[column] = values.to_list(), cells.cast(pl.Enum(values)).to_physical().to_numpy()
        return self._distinct[column]

    def labels[T](self, column: int, parse: Callable[[str], T]) -> tuple[list[T], Array]:
        """The column's distinct cells, each parsed once, and for each row which of them it has."""
        distinct, which = self.distinct(column)
        parsed = []
        for place, cell in enumerate(distinct):
            try:
                parsed.append(parse(cell))
            except DataError:
                with self.at(int((which == place).argmax()), column):
                    raise
        return parsed, which

    def require(self, valid: Array, column: int, what: str) -> None:
        """Refuse the first cell of `column` that is not `valid`."""
        if not valid.all():
            row = int(valid.argmin())
            with self.at(row, column):
                raise expected(what, self.column(column)[row])


def _is_unit(cell: str) -> bool:
    """A single letter other than s could be a label."""
    is_known = unit_of(cell) is not None and (
        len(cell) > 2 or cell in ("s", "ms", "us", "µs", "μs", "Hz", "mW", "µW", "uW", "°", "%", "#")
    )
    return is_known or re.fullmatch(r"[(\[].*[)\]]|-?", cell) is not None


def find_sheet(text: str, is_header: Callable[[list[Heading]], bool], is_label: Callable[[str], bool]) -> Sheet | None:
    """The table under the first line whose column names `is_header` accepts.

    Failing that, the table that starts where two lines in a row each hold a label and a number.
    """
    text = _with_headings_on_one_line(text)
    lines = [entry for entry in _first_lines(text) if entry[1].strip(_SEPARATORS)]
    splits = [{separator: _split(line, separator) for separator in _SEPARATORS} for _, line, _ in lines]

    def sheet(header: list[str], separator: str, number: int, start: int) -> Sheet:
        return Sheet(header, _cells(text[start:], separator, len(header)), number, separator, text[:start])

    def is_row(cells: list[str]) -> bool:
        return any(is_label(cell.strip()) for cell in cells) and any(_NUMBER.fullmatch(cell) for cell in cells)

    for (number, _, end), split in zip(lines, splits, strict=True):
        for separator, header in split.items():
            if len(header) > 1 and is_header(list(map(heading, header))):
                return sheet(header, separator, number + 1, end)
    for place, (split, following) in enumerate(pairwise(splits)):
        # A decimal comma would also split a row, so commas are tried after semicolons and tabs.
        for separator in ";\t|, ":
            row = split[separator]
            if len(row) == len(following[separator]) and is_row(row) and is_row(following[separator]):
                header = splits[place - 1][separator] if place else []
                header = ["", *header] if len(header) == len(row) - 1 > 1 else header
                if len(header) == len(row) and not _holds_data(header):
                    return sheet(header, separator, lines[place - 1][0] + 1, lines[place - 1][2])
                # A line of the same shape above is a row with a mistake in it, and must not be passed over.
                number, line, end = lines[place - (len(header) == len(row))]
                return sheet([f"column {c + 1}" for c in range(len(row))], separator, number, text.rfind(line, 0, end))
    return None


def _holds_data(cells: list[str]) -> bool:
    """Whether a line has numbers, other than a run of outcomes such as 00, 01, 10, 11."""
    numbers = [cell.strip() for cell in cells if _NUMBER.fullmatch(cell)]
    return bool(numbers) and not (len(set(numbers)) == len(numbers) > 1 and not "".join(numbers).strip("0123"))


def _first_lines(text: str) -> Iterator[tuple[int, str, int]]:
    for number, match in zip(range(1, _HEADER_WITHIN_LINES + 1), re.finditer(r"(.*)\n?", text), strict=False):
        yield number, match[1], match.end()


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = re.sub(r" (?=[(\[])", "", " ".join(line.lstrip("# ").split()))
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _cells(body: str, separator: str, width: int) -> pl.DataFrame:
    """At least `width` columns, and more if some row has more."""
    if separator == " ":
        body = re.sub(r"(?m)^ ", "", re.sub(r"[ \t]+", " ", body))
    if '"' in body:
        body = _unquoted(body, separator, width)
        separator = _BETWEEN_CELLS
    with suppress(pl.exceptions.PolarsError):
        return _read_columns(body, separator, width)
    return _read_columns(body, separator, max(width, *(line.count(separator) + 1 for line in body.split("\n"))))


def _unquoted(body: str, separator: str, width: int) -> str:
    """With _BETWEEN_CELLS as the separator. A mark inside a cell, as in 1" iris, is only a character."""
    lines: list[str] = []
    rows = csv.reader(body.split("\n"), delimiter=separator, skipinitialspace=True)
    for row in _rows(rows):
        spanned = rows.line_num - len(lines)
        # A note may run over several lines. One that holds whole rows began with a mark that was never closed.
        if spanned > 1 and any(cell.count(separator) >= max(1, (width - 1) * (spanned - 1)) for cell in row):
            near = quoted(body.split("\n")[len(lines)])
            raise DataError(f"expected quotation marks to come in pairs around whole cells, got a stray one in {near}")
        lines += [_BETWEEN_CELLS.join(row), *[""] * (spanned - 1)]
    return "\n".join(lines)


def _rows(reader: Iterator[list[str]]) -> Iterator[list[str]]:
    try:
        yield from reader
    except csv.Error as error:
        raise DataError(f"expected quotation marks to come in pairs around whole cells ({error})") from None


def _with_headings_on_one_line(text: str) -> str:
    """A quoted heading may hold a line break. It moves to the start, so that the rows keep their numbers."""
    broken = _BROKEN_HEADING.search(text, 0, _HEADER_WITHIN_CHARACTERS)
    if broken is None:
        return text
    start = text.rfind("\n", 0, broken.start()) + 1
    joined = text[start : broken.end()].replace("\n", " ")
    return _with_headings_on_one_line(f"{text[:start]}\n{joined}{text[broken.end() :]}")


def _read_columns(body: str, separator: str, width: int) -> pl.DataFrame:
    if width > MAX_COLUMNS:
        raise expected(f"at most {MAX_COLUMNS:,} columns", f"{width:,}")
    require_memory(3 * len(body) + 48 * width * body.count("\n"), "reading this table")
    names = separator.join(f"c{column}" for column in range(width))
    return pl.read_csv(f"{names}\n{body}".encode(), separator=separator, infer_schema=False, quote_char=None)
