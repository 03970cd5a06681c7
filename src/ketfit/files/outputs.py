"""Writing a file without damaging it, and without destroying one that ketfit did not write."""

import filecmp
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import BinaryIO

from ketfit.errors import DataError, option
from ketfit.files.reading import FilePath, cause_of, require_path

BLANK_CHECKSUM = "checksum 00000000"
"""What a writer puts after the mark of a sealed kind. `replacing` fills in the digits."""
_CHECKSUM = rb", checksum (?P<digits>[0-9a-f]{8})"


@dataclass(frozen=True)
class Kind:
    """A kind of output. It replaces only its own kind, so that a slip in a name cannot cost a user their work.

    `mark` is a pattern that only such files hold; None for a kind whose content may exist nowhere else. Where it
    ends in a checksum the kind is sealed: once the user has edited the file, it is theirs.
    """

    name: str
    mark: bytes | None = None

    def holds(self, path: Path) -> bool:
        if self.mark is None or not path.stat().st_size:
            return False
        with open(path, "rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
            span = self._checksum_span(content)
            if span is None:
                return re.search(self.mark, content) is not None
            return content[span] == _checksum(content, span)

    def seal(self, file: BinaryIO) -> None:
        if self.mark is None or not self.mark.endswith(_CHECKSUM):
            return
        with mmap(file.fileno(), 0) as content:
            span = self._checksum_span(content)
            assert span is not None
            content[span] = _checksum(content, span)

    def _checksum_span(self, content: mmap) -> slice | None:
        found = re.search(self.mark or b"", content)
        return slice(*found.span("digits")) if found and found.lastgroup else None


SIMULATED_MARK = "Simulated by ketfit"
TRUTH_MARK = "The truth behind a simulation by ketfit"
_MARK_WITHIN = 200  # bytes
PAPER_MARK = "Written by ketfit"
PLOT_MARK = "Drawn by ketfit"

COUNTS = Kind("copy of these counts")
PLAN = Kind("blank plan")
DESIGN = Kind("copy of this design")  # a job may still be waiting for the one that is there
SIMULATION = Kind("simulation", SIMULATED_MARK.encode() + _CHECKSUM)
TRUTH = Kind("true state or gate", TRUTH_MARK.encode() + _CHECKSUM)
PAGE = Kind("report", b'<meta name="generator" content="ketfit' + _CHECKSUM)
PAPER = Kind("text for a paper", PAPER_MARK.encode() + _CHECKSUM)
PLOT = Kind("plot", PLOT_MARK.encode())
FIT = Kind("saved fit", rb"(?s)\APK.{28}ketfit\.npy")  # the name of a zip's first member starts at byte 30
CHECKPOINT = Kind("checkpoint", rb"(?s)\APK.{28}ketfit_checkpoint\.npy")
STUDY_TABLE = Kind("table of a study", rb"\Adata,simulated,method,.*,converged\n")
TABLE = Kind(
    "table of results",
    rb'\A(?:\xef\xbb\xbflabel,parameter,subset,.*,warnings,error\n|\{"label": .*"parameter": .*"saved": )',
)


def says_simulated(content: bytes) -> bool:
    """Text has the mark at its start, and an archive at its end. It counts even if the file has been saved again."""
    ends = content[:_MARK_WITHIN] + content[-_MARK_WITHIN:]
    return SIMULATED_MARK.lower().encode() in ends.replace(b"\0", b"").lower()


@contextmanager
def replacing(path: FilePath, kind: Kind, overwrite: bool) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once it is whole and on disk."""
    require_writable(path, kind, overwrite=True)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".ketfit-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "x+b") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            kind.seal(file)
            os.fsync(file.fileno())
        changes_nothing = target.exists() and filecmp.cmp(draft, target, shallow=False)
        require_writable(path, kind, overwrite or changes_nothing)
        os.replace(draft, target)
    except OSError as error:
        raise DataError(f"cannot write the file: {cause_of(error)}", str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def require_writable(path: FilePath, kind: Kind, overwrite: bool) -> None:
    """Refuse a place that cannot take a file of this kind, so that a command can say so before a long fit."""
    require_path(path)
    target = Path(os.path.realpath(path))
    if not os.path.isdir(target.parent):
        raise DataError("cannot write the file: its folder does not exist", str(path))
    exists = os.path.exists(target)
    if exists and not os.path.isfile(target):
        raise DataError("cannot write the file: something other than a file has that name", str(path))
    if not os.access(target.parent, os.W_OK) or (exists and not os.access(target, os.R_OK | os.W_OK)):
        raise DataError("cannot write the file: permission denied", str(path))
    if exists and not overwrite and target.stat().st_size and not kind.holds(target):
        raise DataError(
            f"this file exists and is not a {kind.name} as ketfit wrote it, so writing here would destroy it. "
            f"Choose another name, or use {option('overwrite')}",
            str(path),
        )


def _checksum(content: mmap, digits: slice) -> bytes:
    """Of everything but its own digits."""
    with memoryview(content) as view:
        return b"%08x" % zlib.crc32(view[digits.stop :], zlib.crc32(view[: digits.start]))
