""".npy and .npz files, read without unpickling and without trusting the sizes that they claim."""

import io
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import prod
from typing import IO

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError
from ketfit.limits import require_memory

_DAMAGE = (ValueError, TypeError, OSError, EOFError, SyntaxError, RuntimeError, OverflowError)


def is_npz(content: bytes) -> bool:
    return content.startswith(b"PK")


def is_npy(content: bytes) -> bool:
    return content.startswith(np.lib.format.MAGIC_PREFIX)


def load_npy(content: bytes) -> Array:
    with _as_data_error():
        return _load(io.BytesIO(content), len(content), "the array")


class Archive(Mapping[str, Array]):
    """The arrays of an .npz file by lower-case name, each read when it is asked for."""

    def __init__(self, content: bytes) -> None:
        with _as_data_error():
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        members = [member for member in self._zip.infolist() if member.filename.endswith(".npy")]
        self._members = {member.filename[:-4].lower(): member for member in members}
        if len(self._members) < len(members):
            raise DataError("expected arrays with distinct names, whatever their letter case")

    def __getitem__(self, name: str) -> Array:
        member = self._members[name]
        with _as_data_error(), self._zip.open(member) as file:
            return _load(file, member.file_size, f"the array {name}")

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


def _load(file: IO[bytes], stored: int, what: str) -> Array:
    major, _ = np.lib.format.read_magic(file)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise DataError(f"{what} holds Python objects, which are never unpickled; save it as numbers or text")
    size = prod(shape) * max(1, dtype.itemsize)
    if size > stored:
        raise DataError(f"the file is damaged: {what} claims {size:,} bytes and has {stored:,}")
    require_memory(size + 16 * prod(shape), f"reading {what}")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


@contextmanager
def _as_data_error() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except DataError:
        raise
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        raise DataError(f"the file is damaged: {error}") from None
