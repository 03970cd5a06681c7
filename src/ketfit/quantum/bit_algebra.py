"""Linear algebra modulo 2, on vectors that are kept as the bits of integers."""

from collections.abc import Iterable, Sequence

import numpy as np

from ketfit.arrays import Array


def as_integers(bits: Array) -> list[int]:
    """Each row of `bits`, with its entry q as the bit of value 2^q."""
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(bits, axis=1, bitorder="little")]


def as_bits(vectors: Sequence[int], size: int) -> Array:
    """The inverse of `as_integers`, shape (len(vectors), size)."""
    width = (size + 7) // 8
    packed = np.frombuffer(b"".join(vector.to_bytes(width, "little") for vector in vectors), np.uint8)
    return np.unpackbits(packed.reshape(-1, width), axis=1, count=size, bitorder="little").astype(bool)


def dependencies(vectors: Iterable[int]) -> list[int]:
    """A basis of the subsets of `vectors` that sum to zero. Bit j of a subset says whether it has vector j."""
    pivots: dict[int, tuple[int, int]] = {}
    found = []
    for place, vector in enumerate(vectors):
        subset = 1 << place
        while vector.bit_length() in pivots:
            pivot, its_subset = pivots[vector.bit_length()]
            vector ^= pivot
            subset ^= its_subset
        if vector:
            pivots[vector.bit_length()] = (vector, subset)
        else:
            found.append(subset)
    return found


def rank(vectors: Sequence[int]) -> int:
    return len(vectors) - len(dependencies(vectors))


def sums(subsets: Array, rows: Array) -> Array:
    """For each of `subsets`, shape (k, r), the sum of those `rows`, shape (r, ...)."""
    return (subsets.astype(np.float32) @ rows.astype(np.float32)).astype(np.int32) & 1 == 1


def all_subsets(size: int) -> Array:
    """Shape (2^size, size)."""
    return np.arange(2**size)[:, None] >> np.arange(size) & 1 == 1
