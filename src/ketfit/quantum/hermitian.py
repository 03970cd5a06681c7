"""Hermitian matrices as real vectors: the entries of Re X + Im X. Tr(XY) is then the dot product."""

from math import isqrt

import numpy as np

from ketfit.arrays import Array


def packed(matrix: Array) -> Array:
    """Shape (..., d, d) to (..., d²)."""
    return (matrix.real + matrix.imag).reshape(*matrix.shape[:-2], -1)


def unpacked(vector: Array) -> Array:
    """The inverse of `packed`: the symmetric part is Re X, and the antisymmetric part is Im X."""
    size = isqrt(vector.shape[-1])
    square = vector.reshape(*vector.shape[:-1], size, size)
    return ((1 + 1j) * square + (1 - 1j) * square.mT) / 2


def packed_sandwich(left: Array, right: Array) -> Array:
    """The matrix of X → (left X right + right X left) / 2 on packed vectors, shape (..., d², d²)."""
    product = np.einsum("...ik,...lj->...ijkl", left, right)
    rows_swapped = product.swapaxes(-4, -3)
    real = product.real + rows_swapped.swapaxes(-2, -1).real
    imaginary = product.swapaxes(-2, -1).imag - rows_swapped.imag
    return (real + imaginary).reshape(*left.shape[:-2], left.shape[-1] ** 2, -1) / 2
