"""Chosen rows of a Kronecker product, as a linear map."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce

import numpy as np

from ketfit.arrays import Array, frozen, namespace, unique_rows
from ketfit.devices import compiled, on_host

_CHUNK_ENTRIES = 2**17
"""The size of the working arrays, 2 MiB if complex. It trades staying in the cache against Python's overhead."""

_BLOCK_ENTRIES = 2**18
"""The same for rows that share nothing, whose halves are multiplied as they lie."""


class SplitRows:
    """Row k is ⊗_q factors[q][table[k, q]]. `table` must be sorted.

    With the input as a matrix X between the two halves of the factors, a row gives lᵀ X r. Rows that
    share their left half share the costly product lᵀ X.
    """

    def __init__(self, factors: Sequence[Array], table: Array) -> None:
        split = (len(factors) + 1) // 2
        self._left, self._which_left = _distinct_products(factors[:split], table[:, :split])
        self._right, self._which_right = _distinct_products(factors[split:], table[:, split:])
        self.shares_nothing = len(self._left) == len(table) and not np.iscomplexobj(self._left)

    def apply(self, x: Array) -> Array:
        """Shape (..., columns) to (..., rows)."""
        if not on_host(x):
            return _apply_at_once(x, self._left, self._which_left, self._right, self._which_right)
        if self.shares_nothing and not np.iscomplexobj(x):
            square = x.reshape(*x.shape[:-1], self._left.shape[1], -1)
            return np.concatenate([np.vecdot(left @ square, right) for _, left, right in self._blocks(x)], axis=-1)
        partial = self._left @ x.reshape(*x.shape[:-1], self._left.shape[1], -1)
        pieces = [np.vecdot(right, partial[..., which, :]) for _, which, right in self._chunks(x)]
        return np.concatenate(pieces, axis=-1)

    def adjoint(self, y: Array) -> Array:
        """The conjugate transpose of `apply`."""
        if not on_host(y):
            return _adjoint_at_once(y, self._left, self._which_left, self._right, self._which_right)
        if self.shares_nothing:
            squares = (left.T @ (y[..., rows, None] * right) for rows, left, right in self._blocks(y))
            return reduce(np.add, squares).reshape(*y.shape[:-1], -1)
        partial = np.zeros((*y.shape[:-1], len(self._left), self._right.shape[1]), self._left.dtype)
        for rows, which, right in self._chunks(y):
            # The table is sorted, so the rows that share a left half are neighbours.
            first = which[0]
            end = which[-1] + 1
            starts = np.searchsorted(which, np.arange(first, end))
            partial[..., first:end, :] += np.add.reduceat(y[..., rows, None] * right, starts, axis=-2)
        return (self._left.conj().T @ partial).reshape(*y.shape[:-1], -1)

    def sweep(self, x: Array, weigh: Callable[[Array, slice], Array]) -> Array:
        """adjoint(weigh(apply(x))) for rows that share nothing, while each block of them is in the cache."""
        square = x.reshape(*x.shape[:-1], self._left.shape[1], -1)
        total = np.zeros_like(square)
        for rows, left, right in self._blocks(x):
            work = left @ square
            weights = weigh(np.einsum("...kr,kr->...k", work, right), rows)
            total += left.T @ np.einsum("...k,kr->...kr", weights, right, out=work, casting="same_kind")
        return total.reshape(x.shape)

    def _blocks(self, values: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Runs of rows that stay in the cache, with both halves of each in the precision of `values`."""
        left, right = self._single_halves if values.dtype == np.float32 else self._halves
        step = max(1, _BLOCK_ENTRIES // left.shape[1])
        for start in range(0, len(left), step):
            rows = slice(start, start + step)
            yield rows, left[rows], right[rows]

    @cached_property
    def _halves(self) -> tuple[Array, Array]:
        return self._left, self._right[self._which_right]

    @cached_property
    def _single_halves(self) -> tuple[Array, Array]:
        return self._left.astype(np.float32), self._right.astype(np.float32)[self._which_right]

    def _chunks(self, batch: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Runs of rows, each with the left half that its rows have, and their right vectors, conjugated."""
        row_entries = self._right.shape[1] * batch[..., 0].size
        step = max(1, _CHUNK_ENTRIES // row_entries)
        for start in range(0, len(self._which_left), step):
            rows = slice(start, start + step)
            yield rows, self._which_left[rows], self._right[self._which_right[rows]].conj()


@compiled
def _apply_at_once(x: Array, left: Array, which_left: Array, right: Array, which_right: Array) -> Array:
    """For a device, whose compiler reads the rows where they lie, and so needs no chunks."""
    partial = left @ x.reshape(*x.shape[:-1], left.shape[1], -1)
    return (partial[..., which_left, :] * right[which_right]).sum(axis=-1)


@compiled
def _adjoint_at_once(y: Array, left: Array, which_left: Array, right: Array, which_right: Array) -> Array:
    partial = namespace(y).zeros((*y.shape[:-1], len(left), right.shape[1]), left.dtype)
    partial = partial.at[..., which_left, :].add(y[..., None] * right[which_right].conj(), indices_are_sorted=True)
    return (left.conj().T @ partial).reshape(*y.shape[:-1], -1)


def product_rows(factors: Sequence[Array], table: Array) -> Array:
    """The rows themselves, shape (len(table), Π columns)."""
    vectors = np.ones((len(table), 1))
    for q, factor in reversed(list(enumerate(factors))):  # from the right, so that the innermost loop is the long one
        vectors = np.einsum("ka,kb->kab", factor[table[:, q]], vectors).reshape(len(table), -1)
    return vectors


def _distinct_products(factors: Sequence[Array], table: Array) -> tuple[Array, Array]:
    if not factors:
        table = np.zeros((len(table), 1), np.uint8)  # every row has the same, empty, product
    distinct, which = unique_rows(table)
    return frozen(product_rows(factors, distinct)), frozen(which)
