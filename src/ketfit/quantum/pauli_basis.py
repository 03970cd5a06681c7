"""Hermitian matrices as real vectors of Pauli coefficients, in real arithmetic throughout.

Y is i times a real matrix, so a Pauli string with an even number of Ys sees only Re ρ, and one with
an odd number only Im ρ. One real transform of Re ρ + Im ρ therefore gives every coefficient, up to
a sign that depends on the number of Ys.
"""

from functools import lru_cache, reduce

import numpy as np

from ketfit.arrays import Array, frozen
from ketfit.devices import compiled
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.kronecker import Kronecker, interleaved

_REAL_PAULIS = (PAULIS.real + PAULIS.imag).reshape(4, 4)
_SINGLE = (np.dtype(np.float32), np.dtype(np.complex64))


@lru_cache(maxsize=4)
def _plan(qubits: int, single: bool) -> tuple[Kronecker, Array, Array, Array]:
    order = np.arange(4**qubits).reshape((2,) * 2 * qubits).transpose(interleaved(qubits)).ravel()
    undo = np.empty_like(order)
    undo[order] = np.arange(len(order))
    ys = reduce(np.add.outer, [np.array([0, 0, 1, 0], np.int8)] * qubits).ravel()
    signs = (1 - (ys & 2)).astype(np.float32 if single else float)
    return Kronecker([_REAL_PAULIS] * qubits), frozen(order), frozen(undo.reshape(2**qubits, -1)), frozen(signs)


def to_pauli(matrix: Array) -> Array:
    """Tr(P M) for every Pauli string P: Hermitian (..., 2ⁿ, 2ⁿ) to real (..., 4ⁿ)."""
    transform, order, _, signs = _plan(matrix.shape[-1].bit_length() - 1, matrix.dtype in _SINGLE)
    return _signed(transform.apply(_packed(matrix, order)), signs)


def from_pauli(coefficients: Array) -> Array:
    """Σ c_P P: real (..., 4ⁿ) to Hermitian (..., 2ⁿ, 2ⁿ). It is the adjoint of `to_pauli`."""
    transform, _, undo, signs = _plan(coefficients.shape[-1].bit_length() // 2, coefficients.dtype in _SINGLE)
    return _unpacked(transform.transpose(_signed(coefficients, signs)), undo)


@compiled
def _packed(matrix: Array, order: Array) -> Array:
    return (matrix.real + matrix.imag).reshape(*matrix.shape[:-2], -1).take(order, axis=-1, mode="wrap")


@compiled
def _signed(coefficients: Array, signs: Array) -> Array:
    return coefficients * signs


@compiled
def _unpacked(entries: Array, undo: Array) -> Array:
    half = entries.take(undo, axis=-1, mode="wrap") * (0.5 + 0.5j)
    half += half.conj().mT
    return half
