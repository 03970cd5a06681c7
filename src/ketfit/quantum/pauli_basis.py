"""Hermitian matrices as real vectors of Pauli coefficients, in real arithmetic throughout.

Y is i times a real matrix, so a Pauli string with an even number of Ys sees only Re ρ, and one with
an odd number only Im ρ. One real transform of Re ρ + Im ρ therefore gives every coefficient, up to
a sign that depends on the number of Ys.
"""

from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, frozen
from ketfit.devices import compiled
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.kronecker import Kronecker, interleaved

_REAL_PAULIS = (PAULIS.real + PAULIS.imag).reshape(4, 4)
_SINGLE = (np.dtype(np.float32), np.dtype(np.complex64))


_CACHED_PLANS = 3
"""A plan holds 36 bytes for each of the 4ⁿ entries, so few are kept."""


class _Plan(NamedTuple):
    transform: Kronecker
    order: Array  # of a matrix's entries, with each qubit's row and column index side by side
    undo: Array  # the inverse of that order, (d, 2d): for each entry, the place of its mirror image and then its own
    single_signs: Array
    double_signs: Array

    def signs(self, like: Array) -> Array:
        return self.single_signs if like.dtype in _SINGLE else self.double_signs


@lru_cache(maxsize=_CACHED_PLANS)
def _plan(qubits: int) -> _Plan:
    places = np.arange(4**qubits).reshape((2,) * 2 * qubits)
    order = places.transpose(interleaved(qubits)).ravel()
    bits = np.arange(2**qubits)[:, None] >> np.arange(qubits) & 1
    spread = bits @ 4 ** np.arange(qubits)  # an index, with a zero bit before each of its own
    undo = spread[:, None, None] * [1, 2] + spread[:, None] * [2, 1]
    is_y = np.array([0, 0, 1, 0], np.int8)
    ys = reduce(np.add.outer, [is_y] * qubits).ravel()
    signs = 1 - (ys & 2)  # -1 for 2 or 3 Ys, modulo 4
    return _Plan(
        transform=Kronecker([_REAL_PAULIS] * qubits),
        order=frozen(order),
        undo=frozen(undo.reshape(2**qubits, -1)),
        single_signs=frozen(signs.astype(np.float32)),
        double_signs=frozen(signs.astype(float)),
    )


def to_pauli(matrix: Array) -> Array:
    """Tr(P M) for every Pauli string P: Hermitian (..., 2ⁿ, 2ⁿ) to real (..., 4ⁿ)."""
    qubits = matrix.shape[-1].bit_length() - 1
    plan = _plan(qubits)
    return _signed(plan.transform.apply(_packed(matrix, plan.order)), plan.signs(matrix))


def from_pauli(coefficients: Array) -> Array:
    """Σ c_P P: real (..., 4ⁿ) to Hermitian (..., 2ⁿ, 2ⁿ). It is the adjoint of `to_pauli`."""
    qubits = coefficients.shape[-1].bit_length() // 2
    plan = _plan(qubits)
    return _unpacked(plan.transform.transpose(_signed(coefficients, plan.signs(coefficients))), plan.undo)


@compiled
def _packed(matrix: Array, order: Array) -> Array:
    entries = (matrix.real + matrix.imag).reshape(*matrix.shape[:-2], -1)
    return entries.take(order, axis=-1, mode="wrap")


@compiled
def _signed(coefficients: Array, signs: Array) -> Array:
    return coefficients * signs


@compiled
def _unpacked(entries: Array, undo: Array) -> Array:
    """From Re + Im to the Hermitian matrix: the symmetric part is Re, and the antisymmetric part is Im."""
    matrix = entries.take(undo, axis=-1, mode="wrap").view(np.result_type(entries.dtype, np.complex64))
    matrix *= 0.5 - 0.5j
    return matrix
