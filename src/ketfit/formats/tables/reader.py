"""The way into the tables. Their modules are imported on first use, since Polars is slow to import."""

import re
from functools import partial

from ketfit.errors import DataError, listed, option
from ketfit.formats.base import Content, Format, Found
from ketfit.formats.options import Pieces, ReadOptions
from ketfit.formats.tables.excel import sheets_as_text

_MAY_BE_SEQUENCES = re.compile("sequence|circuit", re.IGNORECASE)
_HEADER_WITHIN = 10_000  # characters


def has_table(text: str, options: ReadOptions) -> bool:
    from ketfit.formats.tables.finding import locate_table
    from ketfit.formats.tables.sequences import sequence_sheet

    return locate_table(text, options) is not None or sequence_sheet(text) is not None


def chosen_sheet(workbook: bytes, options: ReadOptions) -> str:
    sheets = sheets_as_text(workbook)
    wanted = options.use("sheet")
    if wanted is None:
        names = [name for name, text in sheets.items() if len(sheets) == 1 or has_table(text, options)]
    else:
        names = [name for name in sheets if name.lower() == str(wanted).lower()]
    if len(names) != 1:
        raise DataError(
            f"expected one sheet of counts; choose among {listed(names or list(sheets))} with {option('sheet', ...)}"
        )
    return sheets[names[0]]


def _read(content: Content, options: ReadOptions) -> Found:
    from ketfit.formats.tables.finding import require_table, split_table
    from ketfit.formats.tables.leftovers import read_sheet
    from ketfit.formats.tables.sequences import read_sequences

    if _MAY_BE_SEQUENCES.search(content.text, 0, _HEADER_WITHIN) and (found := read_sequences(content.text, options)):
        return found
    sheet = require_table(content.text, options)
    by = options.use("by")
    if by is None:
        return read_sheet(sheet, options)
    return Pieces(
        by, {key: partial(read_sheet, part, options) for key, part in split_table(sheet, by, options).items()}
    )


FORMAT = Format("table", lambda content, options: True, _read)
