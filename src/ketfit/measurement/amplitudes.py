"""The amplitudes that a few long kets give to single shots, for up to about 16 qubits.

A shot's bra is l ⊗ r, for the two halves of the qubits. With a ket as a matrix X between them, its amplitude is lᵀ X r,
so that many shots take one matrix product.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np

from ketfit.arrays import Array
from ketfit.limits import require_memory
from ketfit.measurement.product import Product

_CHUNK_ENTRIES = 2**16  # of a half's vectors, which then stay in the processor's cache
_DOUBLE_UP_TO = 10**8  # rows × dimension. Beyond it single precision, which is twice as fast, is ample for the noise


class Amplitudes:
    """For the rows of `table`, shape (rows, n), which picks each qubit's effect in `product`.

    Probabilities are given over those under white noise, so they are near 1. An effect counts with its leading
    eigenvector; `flip_chances` has the weight of the other.
    """

    def __init__(self, product: Product, table: Array) -> None:
        qubits = len(product.qubits)
        self.dtype = np.dtype(complex if len(table) * 2**qubits <= _DOUBLE_UP_TO else np.complex64)
        self.rows = len(table)
        half = qubits // 2
        self._quarters = [range(*ends) for ends in pairwise((0, half // 2, half, (half + qubits) // 2, qubits))]
        entries = sum(2 ** len(quarter) for quarter in self._quarters)
        require_memory(2 * self.dtype.itemsize * entries * len(table), f"the bras of {len(table):,} outcomes")
        self._columns = np.ascontiguousarray(table.T)
        spectra = [np.linalg.eigh(qubit.effects) for qubit in product.qubits]
        self._flips = [(values[:, 0] / values.sum(axis=1)).clip(min=0) for values, _ in spectra]
        # For each qubit, shape (2, 2, effects): the other eigenvector's bra, and then the leading one's.
        self._bras = [np.array(2**0.5 * vectors.conj().T, self.dtype, order="C") for _, vectors in spectra]
        self._parts = [self._product(quarter, slice(None)) for quarter in self._quarters]
        self._step = max(1, _CHUNK_ENTRIES >> qubits - half)

    def pull(self, factor: Array, weights: Array, share: Array, background: Array, rows: slice) -> tuple[float, Array]:
        """Σ w ln p and its derivative by A*, for p = `share` × |⟨b|A⟩|² + `background` in some `rows`."""
        matrix = self._between_halves(factor)
        total = 0.0
        slope = np.zeros_like(matrix)
        for chunk in self._chunks(rows):
            first, second, third, fourth = (part[:, chunk] for part in self._parts)
            left = _outer(first, second)
            opened = (matrix.T @ left).reshape(-1, len(third), len(fourth), left.shape[1])
            opened *= fourth
            amplitudes = (opened.sum(axis=2) * third).sum(axis=1)
            probabilities = share[chunk] * _squared(amplitudes) + background[chunk]
            total += weights[chunk] @ np.log(probabilities, dtype=float)
            scaled = (amplitudes.conj() * (weights[chunk] * share[chunk] / probabilities)).astype(self.dtype)
            slope += left @ _outer(_outer(scaled, third), fourth).T
        return float(total), slope.conj().reshape(len(matrix), factor.shape[1], -1).swapaxes(1, 2).reshape(factor.shape)

    def unit_pull(self, factor: Array, weights: Array, share: Array, background: Array) -> tuple[float, Array]:
        """The same over all rows, for a factor of any length that stands for A / |A|."""
        length = np.linalg.norm(factor)
        unit = factor / length
        total, slope = self.pull(unit, weights, share, background, slice(None))
        return total, (slope - np.vdot(unit, slope).real * unit) / length

    def with_flips(self, factor: Array, rows: slice = slice(None)) -> tuple[Array, Array]:
        """|⟨b|A⟩|², shape (rows,), and the same with each qubit's outcome flipped, shape (n, rows)."""
        matrix = self._between_halves(factor)
        rank = factor.shape[1]
        plain = []
        flipped = []
        for chunk in self._chunks(rows):
            first, second, third, fourth = (part[:, chunk] for part in self._parts)
            shots = first.shape[1]
            right = (matrix.T @ _outer(first, second)).reshape(rank, len(third), len(fourth), shots)
            by_rank = matrix.reshape(len(matrix), rank, -1).swapaxes(0, 1)
            left = (by_rank @ _outer(third, fourth)).reshape(rank, len(first), len(second), shots)
            # For each quarter, its amplitudes with the other three measured.
            opened = [
                (left * second).sum(axis=2),
                (left * first[:, None]).sum(axis=1),
                (right * fourth).sum(axis=2),
                (right * third[:, None]).sum(axis=1),
            ]
            plain.append(_squared((opened[0] * first).sum(axis=1)))
            flipped.append(
                [
                    _squared((own * self._product(quarter, chunk, flipped=q)).sum(axis=1))
                    for own, quarter in zip(opened, self._quarters, strict=True)
                    for q in quarter
                ]
            )
        return np.concatenate(plain), np.hstack(flipped)

    def flip_chances(self, rows: slice = slice(None)) -> Array:
        """That each qubit was in the other eigenvector of its effect, shape (n, rows); 0 for projectors."""
        return np.array([flips[column] for flips, column in zip(self._flips, self._columns[:, rows], strict=True)])

    def _between_halves(self, factor: Array) -> Array:
        """From shape (2ⁿ, rank) to (left half, rank × right half)."""
        left = len(self._parts[0]) * len(self._parts[1])
        return factor.reshape(left, -1, factor.shape[1]).swapaxes(1, 2).reshape(left, -1).astype(self.dtype)

    def _product(self, qubits: Sequence[int], rows: slice, flipped: int | None = None) -> Array:
        """The bras on some qubits, shape (2^k, rows)."""
        columns = self._columns[:, rows]
        bras = (self._bras[q][int(q != flipped)].take(columns[q], axis=1) for q in qubits)
        return reduce(_outer, bras, np.ones((1, columns.shape[1]), self.dtype))

    def _chunks(self, rows: slice) -> Iterator[slice]:
        first, end, _ = rows.indices(self.rows)
        return (slice(start, min(start + self._step, end)) for start in range(first, end, self._step))


def _outer(first: Array, second: Array) -> Array:
    """The Kronecker product of each column with its partner."""
    return (first[:, None] * second[None]).reshape(-1, first.shape[1])


def _squared(amplitudes: Array) -> Array:
    """Summed over the kets, along the first axis."""
    return (amplitudes.real**2 + amplitudes.imag**2).sum(axis=0)
