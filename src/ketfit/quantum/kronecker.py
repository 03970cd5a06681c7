"""Kronecker products as linear maps, applied a few factors at a time and never formed."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ketfit.arrays import Array, frozen
from ketfit.devices import compiled, on_host

_MERGED_ENTRIES = 36 * 16
"""Two qubits' 6² Pauli outcomes by 4² coefficients. Such factors keep BLAS busy at little extra arithmetic."""

_BLOCK_QUBITS = 4
"""Likewise for 2 × 2 factors."""

_BLOCK_ROWS = 6**6  # a block stays in the processor's cache
_WHOLE_ROWS = 2**20  # up to here a few large products are faster than many blocks


def kron(a: Array, b: Array) -> Array:
    """np.kron for two matrices, without its overhead."""
    return (a[:, None, :, None] * b[None, :, None, :]).reshape(len(a) * len(b), -1)


class Kronecker:
    """The map x → (M₀ ⊗ M₁ ⊗ ...) x on the last axis of x, in the precision of x.

    With very many rows, the last factors work on one block of them at a time, so that no step holds a second table.
    """

    def __init__(self, factors: Sequence[Array]) -> None:
        self._unmerged = factors
        merged: list[Array] = []
        for factor in reversed(factors):
            if merged and merged[-1].size * factor.size <= _MERGED_ENTRIES:
                merged[-1] = kron(factor, merged[-1])
            else:
                merged.append(factor)
        self.factors = [frozen(np.array(factor, float, order="C")) for factor in reversed(merged)]
        self.rows = prod(len(factor) for factor in factors)
        self.columns = prod(factor.shape[1] for factor in factors)
        self._single = [frozen(factor.astype(np.float32)) for factor in self.factors]

    @cached_property
    def halves(self) -> tuple[Kronecker, Kronecker]:
        """The leading factors, if any, and the last ones, whose rows stay in the processor's cache."""
        factors = self._unmerged
        last = len(factors) - 1
        split = next((first for first in range(last) if prod(map(len, factors[first:])) <= _BLOCK_ROWS), last)
        return Kronecker(factors[:split]), Kronecker(factors[split:])

    def apply(self, x: Array, trailing: int = 1) -> Array:
        """(M ⊗ I) x, with I of size `trailing`: shape (..., columns × trailing) to (..., rows × trailing)."""
        if self._goes_by_blocks(x, trailing):
            outer, inner = self.halves
            return _by_blocks(inner.apply, outer.apply(x, inner.columns), inner.columns, inner.rows, x.dtype)
        factors = self._single if x.dtype == np.float32 else self.factors
        return _apply(x, factors, trailing)

    def transpose(self, y: Array, trailing: int = 1, *, dtype: type | None = None) -> Array:
        """(M ⊗ I)ᵀ y, in the precision `dtype` if one is given."""
        if self._goes_by_blocks(y, trailing):
            outer, inner = self.halves
            blocks = _by_blocks(inner.transpose, y, inner.rows, inner.columns, dtype or y.dtype)
            return outer.transpose(blocks, inner.columns)
        y = y if dtype is None else y.astype(dtype, copy=False)
        factors = self._single if y.dtype == np.float32 else self.factors
        return _transpose(y, factors, self.rows * trailing)

    def _goes_by_blocks(self, values: Array, trailing: int) -> bool:
        return self.rows > _WHOLE_ROWS and trailing == 1 and len(self._unmerged) > 1 and on_host(values)


def _by_blocks(function: Callable[[Array], Array], values: Array, size: int, new_size: int, dtype: Any) -> Array:
    """`function` on each run of `size` along the last axis. It gives `new_size` numbers."""
    blocks = values.reshape(-1, size)
    results = np.empty((len(blocks), new_size), np.result_type(dtype, np.float32))
    for result, block in zip(results, blocks, strict=True):
        result[:] = function(block.astype(results.dtype, copy=False))
    return results.reshape(*values.shape[:-1], -1)


@compiled
def _apply(x: Array, factors: list[Array], after: int) -> Array:
    batch = x.shape[:-1]
    for factor in reversed(factors):
        rows, columns = factor.shape
        # The last factor takes one large product, in place of many with a vector.
        x = x.reshape(-1, columns) @ factor.T if after == 1 else factor @ x.reshape(-1, columns, after)
        after *= rows
    return x.reshape(*batch, -1)


@compiled
def _transpose(y: Array, factors: list[Array], after: int) -> Array:
    batch = y.shape[:-1]
    for factor in factors:
        rows = len(factor)
        after //= rows
        y = y.reshape(-1, rows) @ factor if after == 1 else factor.T @ y.reshape(-1, rows, after)
    return y.reshape(*batch, -1)


def interleaved(qubits: int) -> list[int]:
    """The axis order 0, n, 1, n + 1, ..., which puts each qubit's two indices side by side."""
    return [axis for qubit in range(qubits) for axis in (qubit, qubits + qubit)]


def apply_each(factors: Array, vectors: Array) -> Array:
    """(⊗_q factors[s, q]) vectors[s] for each s: shapes (batch, n, 2, 2) and (batch or 1, 2ⁿ) to (batch, 2ⁿ)."""
    for first in range(0, factors.shape[1], _BLOCK_QUBITS):
        block = np.ones((len(factors), 1, 1), factors.dtype)
        for factor in factors[:, first : first + _BLOCK_QUBITS].swapaxes(0, 1):
            block = (block[:, :, None, :, None] * factor[:, None, :, None]).reshape(len(block), 2 * block.shape[1], -1)
        # The block's qubits move from the front to the back, so all are in order again at the end.
        vectors = vectors.reshape(len(vectors), block.shape[1], -1).mT @ block.mT
    return vectors.reshape(len(factors), -1)
