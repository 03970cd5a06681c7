"""Getting bytes from a file, and putting them into one without ever damaging it."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ketfit.errors import DataError, expected

FilePath = str | os.PathLike[str]
MAX_FILE_BYTES = 2**31
SPREADSHEET_ERROR = r"#(?:N/A|NV|DIV/0!|(?:VALUE|WERT|REF|BEZUG|NUM|ZAHL|NULL|SPILL|CALC)!|NAME\?)"
"""A cell such as #DIV/0!, which stands for a lost value and must not pass for a comment."""


class Kind(NamedTuple):
    """A kind of output, which replaces only its own kind: a slip in a name must not cost a user their counts."""

    name: str
    start: bytes
    """A pattern for the file's suffix, a line feed, and its first bytes."""

    def holds(self, path: FilePath) -> bool:
        with suppress(OSError), open(path, "rb") as file:
            sample = os.fsencode(Path(path).suffix.lower()) + b"\n" + file.read(100)
            return re.match(rb"(?s)[^\n]*\n\Z|" + self.start, sample) is not None
        return False


FIT = Kind("saved fit", rb"[^\n]*\nPK.{28}ketfit\.npy|\.npz\n(?!PK)")
PAGE = Kind("page", rb"[^\n]*\n<!DOCTYPE html|\.html?\n")
TRUTH = Kind("true state or gate", rb"[^\n]*\n(\x93NUMPY|PK.{28}(site_0|target)\.npy)")
STUDY_TABLE = Kind("table of a study", rb"[^\n]*\n\W*data\W+simulated")
TABLE = Kind("table of results", rb"[^\n]*\n\W*label(\W+parameter\W+subset|\": )")


def read_bytes(path: FilePath) -> bytes:
    _require_path(path)
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe has no size until it is read.
            content = file.read(MAX_FILE_BYTES + 1 if size == 0 else -1) if size <= MAX_FILE_BYTES else b""
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read the file: {_cause(error)}", str(path)) from None
    if max(size, len(content)) > MAX_FILE_BYTES:
        raise DataError(f"the file is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB", str(path))
    return content


def decode(content: bytes) -> str:
    """The text of a file, with every line ending in a line feed."""
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)  # any bytes pass for that one
    if match is None or "\0" in (text := str(match)):
        raise DataError("expected a table, JSON or .npz, got a file that is not UTF-8, UTF-16 or Western text")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def without_comments(text: str) -> str:
    return re.sub(rf"({SPREADSHEET_ERROR}.*)|#.*", r"\1", text) if "#" in text else text


@contextmanager
def replacing(path: FilePath, kind: Kind | None = None) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once it is whole and on disk."""
    require_writable(path, kind)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".ketfit-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise DataError(f"cannot write the file: {_cause(error)}", str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def require_writable(path: FilePath, kind: Kind | None = None) -> None:
    """Refuse a place that cannot take a file, so that a command can say so before a long fit."""
    _require_path(path)
    target = Path(os.path.realpath(path))
    if not os.path.isdir(target.parent):
        raise DataError("cannot write the file: its folder does not exist", str(path))
    if os.path.exists(target) and not os.path.isfile(target):
        raise DataError("cannot write the file: something other than a file has that name", str(path))
    if not os.access(target.parent, os.W_OK) or (os.path.exists(target) and not os.access(target, os.W_OK)):
        raise DataError("cannot write the file: permission denied", str(path))
    if kind and os.path.exists(target) and not kind.holds(path):
        raise DataError(
            f"this file is not a {kind.name}, and writing one would destroy it; choose another name", str(path)
        )


def _require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise expected("the path of a file", f"a {type(path).__name__}")


def _cause(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()
