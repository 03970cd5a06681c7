"""The sheets of an .xlsx file, as text tables in which numbers keep every digit and text stays as it was typed."""

import io
import re
import zipfile
import zlib
from decimal import Decimal
from typing import Any

from ketfit.errors import DataError
from ketfit.limits import require_memory

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\b[^>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^>]*?(?<!/)>(?!\s*</)""")
_DIRECTORY_BYTES = 1_000_000  # a zip lists its members at its end
_BYTES_PER_CELL = 100  # the library's own, and Python's
_EXACT_INTEGERS = 2**53


def is_xlsx(content: bytes) -> bool:
    return content.startswith(b"PK") and b"xl/workbook.xml" in content[-_DIRECTORY_BYTES:]


def sheets_as_text(content: bytes) -> dict[str, str]:
    """Each sheet by name, with tabs between its cells and a line for each of its rows."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _require_room(zipfile.ZipFile(io.BytesIO(content)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=True) for name in book.sheet_names}
        return {name: _as_text(sheet) for name, sheet in sheets.items() if sheet.start is not None}
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
        raise DataError(f"the workbook is damaged: {str(error).splitlines()[0]}") from None


def _as_text(sheet: Any) -> str:
    top, left = sheet.start
    rows = [list(map(_cell, row)) for row in sheet.to_python(preserve_errors=True)]
    # A cell that is merged over several rows holds for each of them.
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if first >= top and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return "\n" * top + "".join("\t".join(row) + "\n" for row in rows)


def _cell(value: Any) -> str:
    """A number is written with no decimal mark, as 15e-1, so that it reads the same beside text in any convention."""
    if isinstance(value, float):
        if value.is_integer() and abs(value) < _EXACT_INTEGERS:
            return str(int(value))
        sign, digits, exponent = Decimal(repr(value)).as_tuple()
        return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    text = " ".join(str(getattr(value, "value", value)).replace("\t", "\n").splitlines())  # an error has its `value`
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text


def _require_room(archive: zipfile.ZipFile) -> None:
    """A sheet is held as a full rectangle, so two far-apart values could fill the memory."""
    require_memory(10 * sum(member.file_size for member in archive.infolist()), "reading this workbook")
    for member in archive.infolist():
        cells = _FILLED_CELL.findall(archive.read(member)) if "worksheets" in member.filename else None
        if cells:
            letters = max((column for column, _ in cells), key=lambda column: (len(column), column))
            width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
            require_memory(_BYTES_PER_CELL * width * max(int(row) for _, row in cells), "reading this sheet")
