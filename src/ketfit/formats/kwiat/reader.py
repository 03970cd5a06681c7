"""Which of Kwiat's formats a file has."""

import re

from ketfit.data.counts import Counts
from ketfit.formats.base import Content, Format
from ketfit.formats.json_counts import is_json, parse_json
from ketfit.formats.kwiat.grammar import has_assignments, is_bare_row
from ketfit.formats.kwiat.json_file import read_kwiat_json
from ketfit.formats.kwiat.text import read_kwiat_text
from ketfit.formats.options import ReadOptions
from ketfit.formats.qucumber import FORMAT as SHOTS
from ketfit.formats.tables.reader import has_table

_TITLE_LINES = 5


def _recognises(content: Content, options: ReadOptions) -> bool:
    if is_json(content.text):
        return re.search(r'"data"\s*:', content.text) is not None
    if has_assignments(content.text):
        return True
    has_rows = any(map(is_bare_row, content.first_lines[:_TITLE_LINES]))
    return (
        has_rows and not SHOTS.recognises(content, options) and not has_table("\n".join(content.first_lines), options)
    )


def _read(content: Content, options: ReadOptions) -> Counts:
    if is_json(content.text):
        return read_kwiat_json(parse_json(content.text, dict), options)
    return read_kwiat_text(content.text, options)


FORMAT = Format("kwiat", _recognises, _read)
