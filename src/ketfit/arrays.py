"""Small array helpers that every layer uses."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ketfit.devices import compiled, on_host
from ketfit.errors import DataError, expected, whole_number
from ketfit.toolkits.incoming import plain

Array = NDArray[Any]

_CACHED_NUMBERS = 2**16  # so many stay in the processor's cache


def namespace(*arrays: object) -> Any:
    """jax.numpy if any of `arrays` is JAX's, and NumPy otherwise."""
    for array in arrays:
        if not on_host(array) and hasattr(array, "__array_namespace__") and array.__array_namespace__() is not np:
            return array.__array_namespace__()
    return np


def assigned(array: Any, index: Any, values: Array) -> Array:
    """`array` with `values` at `index`. NumPy's is changed in place."""
    if not on_host(array):
        return array.at[index].set(values)
    array[index] = values
    return array


def dagger(matrix: Array) -> Array:
    """The conjugate transpose of the last two axes."""
    return matrix.conj().mT


@compiled
def gram(factor: Array) -> Array:
    """A A†, over the last two axes."""
    return factor @ dagger(factor)


@compiled
def trace(matrix: Array) -> Array:
    """The real part of the trace over the last two axes."""
    return matrix.trace(axis1=-2, axis2=-1).real


def frozen(array: Array) -> Array:
    """`array`, made read-only."""
    array.flags.writeable = False
    return array


def numeric(name: str, values: object, *, real: bool = False) -> Array:
    """A user's `values` as a finite numeric array. Objects of other toolkits come out in ketfit's order."""
    values = plain(values)
    try:
        array = np.asarray(values)
    except ValueError, TypeError:
        raise DataError(f"expected {name} to be a rectangular array, got rows of unequal length") from None
    if array.dtype.kind not in ("biuf" if real else "biufc"):
        kind = "real numbers" if real else "numbers"
        raise DataError(f"expected {name} to hold {kind}, got values of type {array.dtype.name}")
    if array.dtype.kind in "fc":
        require_all(np.isfinite(array), name, array, "a finite number")
    return array


def require_all(valid: Array, name: str, values: Array, what: str) -> None:
    """Refuse the first of `values` that is not `valid`, naming its index."""
    if not valid.all():
        index = np.unravel_index(valid.argmin(), valid.shape)
        place = f"[{', '.join(map(str, index))}]" if index else ""
        raise expected(f"{name}{place} to be {what}", values[index].item())


def has_whole_numbers(values: Array) -> bool:
    """A few at a time, since a table may fill much of the memory."""
    if values.dtype.kind != "f":
        return True
    flat = values.ravel()
    pieces = (flat[start : start + _CACHED_NUMBERS] for start in range(0, len(flat), _CACHED_NUMBERS))
    return all((piece == piece.round()).all() for piece in pieces)


def checked_subsystems(qubits: object, count: int) -> list[int]:
    """A user's choice of one or more of `count` qubits."""
    chosen = [whole_number("each qubit", qubit) for qubit in numeric("qubits", qubits).ravel().tolist()]
    if not chosen or len(set(chosen)) < len(chosen) or max(chosen) >= count:
        raise expected(f"distinct qubits from 0 to {count - 1}", chosen)
    return chosen


def in_chunks(function: Callable[[Array], Any], table: Array, size: int) -> Array:
    """function(table), for one that works row by row. All chunks have one `size`, which JAX compiles once."""
    chunks = (table.take(np.arange(start, start + size), axis=0, mode="wrap") for start in range(0, len(table), size))
    return np.concatenate([function(chunk) for chunk in chunks])[: len(table)]


def transposed(values: Array, shape: Sequence[int], order: Sequence[int]) -> Array:
    """A copy of a batch of tensors of this `shape`, with their axes in `order`. The result is (batch, entries).

    NumPy is slow at many short axes. So the last axes of a large result are gathered by one list of places.
    """
    entries = prod(shape)
    if entries <= _CACHED_NUMBERS:
        return values.reshape(-1, *shape).transpose(0, *(axis + 1 for axis in order)).reshape(-1, entries)
    steps = [np.arange(shape[axis]) * prod(shape[axis + 1 :]) for axis in order]
    split = next(first for first in range(1, len(steps) + 1) if prod(map(len, steps[first:])) <= _CACHED_NUMBERS)
    starts, places = (
        reduce(np.add.outer, part, np.zeros(1, np.intp)).ravel() for part in (steps[:split], steps[split:])
    )
    tensors = values.reshape(-1, entries)
    result = np.empty((len(tensors), len(starts), len(places)), values.dtype)
    for tensor, blocks in zip(tensors, result, strict=True):
        for start, block in zip(starts, blocks, strict=True):
            tensor[start:].take(places, out=block, mode="wrap")
    return result.reshape(-1, entries)


def is_above(matrix: Array, bound: float) -> bool:
    """Whether every eigenvalue is. Just then the matrix less bound × I has a Cholesky factor."""
    shifted = matrix.copy()
    shifted[np.diag_indices(len(matrix))] -= bound
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return False
    return True


def from_spectrum(values: Array, vectors: Array) -> Array:
    """The Hermitian matrices with these eigenvalues, (..., d), and eigenvectors, as columns."""
    return (vectors * values[..., None, :]) @ dagger(vectors)


def unique_rows(table: Array) -> tuple[Array, Array]:
    """The distinct rows of a table of non-negative integers, sorted, and each row's place among them."""
    # As big-endian byte strings, rows sort in one pass and in the same order.
    digits = np.ascontiguousarray(table, np.min_scalar_type(table.max()).newbyteorder(">"))
    keys = digits.view(f"S{digits.itemsize * table.shape[1]}").ravel()
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    return table[first], place


def shaped(arrays: Mapping[str, Array], name: str, shape: tuple[int, ...]) -> Array:
    """An array of a saved file, which must be finite and have this shape."""
    array = numeric(name, arrays[name])
    if array.shape != shape:
        raise ValueError(f"in the shape of {name}")
    return array


def complex_log(values: Array) -> Array:
    """Finite even at zero, so that differences of it are numbers."""
    return np.log(np.abs(values).clip(min=np.finfo(float).tiny)) + 1j * np.angle(values)


def log_shares(logs: Any) -> Any:
    """ln(eˣ / Σ eˣ) over the last axis, in NumPy or JAX."""
    if not on_host(logs):
        import jax

        return jax.nn.log_softmax(logs)
    lowered = logs - logs.max(axis=-1, keepdims=True)
    return lowered - np.log(np.exp(lowered).sum(axis=-1, keepdims=True))
