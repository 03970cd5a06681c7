"""Getting bytes and text from a file."""

import os
import re

from ketfit.errors import DataError, expected, located
from ketfit.limits import require_memory

FilePath = str | os.PathLike[str]
MAX_FILE_BYTES = 2**31
_TEXT_COPIES = 3  # of a file's size, while it is decoded and its line ends are changed
SPREADSHEET_ERROR = r"#(?:N/A|NV|DIV/0!|(?:VALUE|WERT|REF|BEZUG|NUM|ZAHL|NULL|SPILL|CALC)!|NAME\?)"
"""A cell such as #DIV/0!, which stands for a lost value and must not pass for a comment."""


def read_bytes(path: FilePath) -> bytes:
    require_path(path)
    try:
        with located(path), open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            require_memory(size if size <= MAX_FILE_BYTES else 0, "reading this file")
            # A pipe has no size until it is read.
            content = file.read(MAX_FILE_BYTES + 1 if size == 0 else -1) if size <= MAX_FILE_BYTES else b""
    except DataError:
        raise
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read the file: {cause_of(error)}", str(path)) from None
    if max(size, len(content)) > MAX_FILE_BYTES:
        raise DataError(f"the file is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB", str(path))
    return content


def decode(content: bytes) -> str:
    """The text of a file, with every line ending in a line feed. A byte order mark comes before the encodings named."""
    from bs4.dammit import UnicodeDammit

    require_memory(_TEXT_COPIES * len(content), "reading this file as text")
    # The library logs a complaint about an empty file.
    text = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup
    if text is None or "\0" in text:
        raise DataError("expected a table, JSON or .npz, got a file that is not UTF-8, UTF-16 or Western text")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def without_comments(text: str) -> str:
    return re.sub(rf"({SPREADSHEET_ERROR}.*)|#.*", r"\1", text) if "#" in text else text


def require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise expected("the path of a file", f"a {type(path).__name__}")


def cause_of(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()
