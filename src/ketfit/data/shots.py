"""Counts as a list of the rows that were seen, which is what models of many qubits work on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.measurement.product import Product, row_places

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Shots:
    """`table`, shape (rows, n), picks each qubit's effect in `product`."""

    product: Product
    table: Array
    counts: Array

    @classmethod
    def of(cls, data: Counts, values: Array | None = None) -> Shots:
        """With `values`, one for each row of `data`, those stand for its counts."""
        assert isinstance(data.measurement, Product)
        values = data.counts if values is None else values
        seen = np.flatnonzero(values)
        return cls(data.measurement, data.measurement.index(seen), values[seen].astype(float))

    @cached_property
    def total(self) -> float:
        return float(self.counts.sum())

    def reordered(self, order: Array) -> Shots:
        """With the qubit `order[k]` in place k."""
        if (order == np.arange(len(order))).all():
            return self
        product, place = row_places([self.product.qubits[q] for q in order], self.table[:, order])
        counts = np.bincount(place, self.counts)
        seen = np.flatnonzero(counts)
        return Shots(product, product.index(seen), counts[seen])

    def histogram(self, qubits: list[int]) -> Array:
        """The counts of those qubits alone, with an axis for each."""
        shape = tuple(self.product.shape[q] for q in qubits)
        places = np.ravel_multi_index(tuple(self.table[:, q] for q in qubits), shape)
        return np.bincount(places, self.counts, int(np.prod(shape))).reshape(shape)

    def marginals(self) -> Array:
        """Each qubit's share of each effect, shape (n, effects), where all qubits have as many."""
        return np.array([self.histogram([q]) for q in range(self.table.shape[1])]) / self.total

    def spread(self, first: int, count: int) -> Array:
        """Shots at multiples of the golden ratio. Any run of them covers the data evenly, as random draws would not."""
        places = np.arange(first, first + count) * _GOLDEN % 1 * self.total
        if self.counts.min() == self.counts.max() == 1:  # as with many qubits, where the search would be slow
            return self.table.take(places.astype(np.intp), axis=0, mode="clip")
        return self.table[np.searchsorted(self.counts.cumsum()[:-1], places, side="right")]
