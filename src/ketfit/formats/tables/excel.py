"""The sheets of an .xlsx file, as text tables."""

import io
import re
import zipfile
import zlib

from ketfit.errors import DataError
from ketfit.limits import require_memory

_CELL = re.compile(rb"""\br=["']([A-Z]{1,3})(\d{1,9})["']""")


def is_xlsx(content: bytes) -> bool:
    return content.startswith(b"PK") and b"xl/workbook.xml" in content[-1_000_000:]


def sheets_as_text(content: bytes) -> dict[str, str]:
    """Each sheet by name, with commas between its cells and a line for each of its rows."""
    import fastexcel

    try:
        _require_room(zipfile.ZipFile(io.BytesIO(content)))
        book = fastexcel.read_excel(content)
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names
        }
        return {
            name: sheet.to_polars().write_csv(include_header=False) for name, sheet in sheets.items() if sheet.width
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
        raise DataError(f"the workbook is damaged: {str(error).partition(chr(10))[0]}") from None


def _require_room(archive: zipfile.ZipFile) -> None:
    """A sheet is held as a full rectangle, so two far-apart cells could fill the memory."""
    require_memory(10 * sum(member.file_size for member in archive.infolist()), "reading this workbook")
    for member in archive.infolist():
        cells = "worksheets" in member.filename and _CELL.findall(archive.read(member))
        if cells:
            letters = max((column for column, _ in cells), key=lambda column: (len(column), column))
            width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
            require_memory(64 * width * max(int(row) for _, row in cells), "reading this sheet")
