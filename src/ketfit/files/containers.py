"""The arrays inside HDF5 and MATLAB files, by their paths."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError
from ketfit.limits import require_memory

type Tree = dict[str, Callable[[], Array]]
"""For each path, what reads its array."""

_HDF5 = b"\x89HDF\r\n\x1a\n"
_DEEPEST = 16  # groups; a link may lead back up
_MOST_ARRAYS = 10_000
_ENTRY_BYTES = 32


def is_container(content: bytes) -> bool:
    return content.startswith((_HDF5, b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"))


def tree_of(content: bytes) -> Tree:
    with _reading():
        if content.startswith(b"MATLAB 5"):
            from scipy.io import loadmat

            variables = loadmat(io.BytesIO(content), simplify_cells=True)
            return leaves({name: value for name, value in variables.items() if not name.startswith("__")}, np.asarray)
        import pyfive

        is_matlab = not content.startswith(_HDF5)
        file = pyfive.File(io.BytesIO(content))
        return leaves(file, partial(_dataset, is_matlab=is_matlab))


def leaves(root: Mapping[str, Any], read: Callable[[Any], Array]) -> Tree:
    """Whatever in nested mappings is no mapping. Mappings in a list go by their number."""
    found: Tree = {}
    waiting = [("", root)]
    for path, group in waiting:
        if len(found) + len(waiting) > _MOST_ARRAYS or path.count("/") > _DEEPEST:
            raise DataError(f"expected at most {_MOST_ARRAYS:,} arrays, at most {_DEEPEST} groups deep")
        for name in group:
            value = group[name]
            if isinstance(value, list) and value and isinstance(value[0], Mapping):
                value = dict(enumerate(value))
            if isinstance(value, Mapping):
                waiting.append((f"{path}{name}/", value))
            elif value is not None:
                found[f"{path}{name}"] = partial(read, value)
    return found


def _dataset(dataset: Any, is_matlab: bool) -> Array:
    """MATLAB lists an array's axes backwards."""
    with _reading():
        require_memory(_ENTRY_BYTES * prod(dataset.shape), "this array")
        array = np.asarray(dataset[()] if dataset.shape else dataset[...])
    return np.squeeze(array.T) if is_matlab else array


@contextmanager
def _reading() -> Iterator[None]:
    """Each library has exceptions of its own for a damaged file."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        raise DataError(f"cannot read this HDF5 or MATLAB file: {str(error).partition(chr(10))[0]}") from None
