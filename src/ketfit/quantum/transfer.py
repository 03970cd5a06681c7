"""States, effects and channels as real vectors and matrices, in an orthonormal basis whose first element is I/√d.

For qubits that is the Pauli strings over √d, so a channel's matrix is its Pauli transfer matrix.
"""

from functools import cache
from math import isqrt

import numpy as np

from ketfit.arrays import Array, dagger, frozen
from ketfit.quantum.hermitian import packed, unpacked
from ketfit.quantum.pauli_basis import from_pauli


@cache
def gell_mann(size: int) -> list[Array]:
    """Gell-Mann's matrices, with Tr G² = 2. For a qubit they are Pauli's."""
    units = np.eye(size)
    pairs = [phase * np.outer(units[i], units[j]) for i in range(size) for j in range(i) for phase in (1, 1j)]
    diagonals = [np.diag(units[:k].sum(axis=0) - k * units[k]) * np.sqrt(2 / (k * (k + 1))) for k in range(1, size)]
    return [pair + dagger(pair) for pair in pairs] + diagonals


@cache
def operator_basis(size: int) -> Array:
    """Shape (d², d, d)."""
    if size.bit_count() == 1:
        return frozen(from_pauli(np.eye(size**2)) / np.sqrt(size))
    return frozen(np.array([np.eye(size) * np.sqrt(2 / size), *gell_mann(size)]) / np.sqrt(2))


@cache
def choi_basis(size: int) -> Array:
    """The packed Choi matrix of each unit transfer matrix, shape (d², d², d⁴). They are orthonormal."""
    basis = operator_basis(size)
    return frozen(packed(np.einsum("jba,icd->ijacbd", basis, basis).reshape(size**2, size**2, size**2, size**2)))


def to_vector(matrix: Array) -> Array:
    """Hermitian (..., d, d) to real (..., d²)."""
    return packed(matrix) @ packed(operator_basis(matrix.shape[-1])).T


def to_matrix(vector: Array) -> Array:
    return np.tensordot(vector, operator_basis(isqrt(vector.shape[-1])), 1)


def to_transfer(choi: Array) -> Array:
    """From Choi matrices (..., d², d²), of trace d."""
    return np.tensordot(packed(choi), choi_basis(isqrt(choi.shape[-1])), (-1, -1))


def to_choi(transfer: Array) -> Array:
    return unpacked(np.tensordot(transfer, choi_basis(isqrt(transfer.shape[-1])), 2))
