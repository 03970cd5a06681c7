"""The numbers in a file that holds one array."""

import io
import re
from pathlib import Path

import numpy as np

from ketfit.arrays import Array, gram
from ketfit.errors import DataError, expected, listed
from ketfit.files.numpy_files import Archive, is_npy, is_npz, load_npy
from ketfit.files.outputs import TRUTH_MARK
from ketfit.files.reading import FilePath, decode, read_bytes
from ketfit.quantum.mps import Chain

_NAMED_TRUTH = re.compile(TRUTH_MARK.encode() + rb".*It is named (\w+)\Z")
_MARK_BYTES = 200


def load_array(path: FilePath, usual: tuple[str, ...], as_ket: bool = True) -> Array:
    return named_array(path, usual, as_ket)[1]


def named_array(path: FilePath, usual: tuple[str, ...], as_ket: bool) -> tuple[str, Array]:
    """What the file calls its array, if anything, and the array. Of several, the one with a `usual` name is taken.

    With `as_ket`, two columns of text are a ket's real and imaginary parts.
    """
    content = read_bytes(path)
    if is_npy(content):
        named = _NAMED_TRUTH.search(content[-_MARK_BYTES:])
        return named[1].decode() if named else "", load_npy(content)
    if is_npz(content):
        return _from_archive(Archive(content), usual)
    return "", numbers_in_text(decode(content), Path(path), as_ket)


def _from_archive(archive: Archive, usual: tuple[str, ...]) -> tuple[str, Array]:
    if "ketfit" in archive and "factor" in archive:
        return "rho", gram(archive["factor"])
    if "site_0" in archive:
        chain = Chain.from_arrays(archive)
        return "rho", chain.reduced(range(len(chain)))
    names = [name for name in usual if name in archive] or list(archive)
    if len(names) != 1:
        raise expected(f"one array, or one named {' or '.join(usual)}", listed(names) or "none")
    is_process = "ketfit" in archive and '"kind": "process"' in str(archive["ketfit"])
    return "choi" if is_process else names[0], archive[names[0]]


def numbers_in_text(text: str, path: Path, as_ket: bool) -> Array:
    text = re.sub(r"(?<=[\d.])[ij]", "j", re.sub(r"[,;]", " ", text))
    if not re.search(r"(?m)^[^#\n]*\d", text):
        raise DataError("expected rows of numbers, got no numbers")
    try:
        table = np.loadtxt(io.StringIO(text), complex, ndmin=2)
    except ValueError as error:
        raise DataError(f"expected rows of numbers, with no headings ({error})") from None
    twin = path.with_name(path.name.replace("real", "imag"))
    if twin.name != path.name and twin.is_file():  # QuCumber keeps a matrix as two files
        imaginary = load_array(twin, (), as_ket=False)
        if imaginary.shape != table.shape:
            raise expected(f"the shape {table.shape} in {twin.name} too", imaginary.shape)
        return table + 1j * imaginary
    if as_ket and table.shape[1] == 2 and len(table) > 2 and not table.imag.any():
        return table @ [1, 1j]
    return table
