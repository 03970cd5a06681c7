"""Records as JSON lines and as CSV."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence

from ketfit.errors import printable


def json_line(record: Mapping[str, object]) -> str:
    return json.dumps(record, allow_nan=False)


def csv_text(columns: Mapping[str, Sequence[object]]) -> str:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""

    def cell(value: object) -> object:
        if not isinstance(value, str) or re.fullmatch(r"-[\d.]+(e[-+]\d+)?", value):
            return value
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)

    rows = zip(*columns.values(), strict=True)
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([columns, *(map(cell, row) for row in rows)])
    return buffer.getvalue()
