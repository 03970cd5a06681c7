"""The network: a Boltzmann machine of any order, with complex weights.

    ln ψ(s) = Σ_T c_T Π_(i in T) s_i + λ (M - M₀)²,    s = 1 - 2 bit,

for sets T of qubits, and M the number of ones. With every T it is any ket. The last term spares a state with a fixed
number of excitations a coupling between every two qubits.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, numeric
from ketfit.quantum.amplitudes import normalised

type Term = tuple[int, ...]

_ENTRIES = 2**22  # products that are held at a time


@dataclass(frozen=True, eq=False)
class Polynomial:
    """`weights` has c for each of `terms`, and then λ. Without a `centre`, M₀, there is no such term."""

    qubits: int
    terms: tuple[Term, ...]
    weights: Array
    centre: int | None = None

    @classmethod
    def from_arrays(cls, qubits: int, arrays: Mapping[str, Array]) -> Polynomial:
        table = numeric("terms", arrays["terms"], real=True).astype(int)
        weights = numeric("coefficients", arrays["coefficients"]).astype(complex)
        if table.ndim != 2 or weights.shape != (len(table) + 1,) or not np.isin(table, range(-1, qubits)).all():
            raise ValueError("in the terms of the wave function")
        terms = tuple(tuple(q for q in row if q >= 0) for row in table.tolist())
        return cls(qubits, terms, weights, int(arrays["centre"].item()) if "centre" in arrays else None)

    def arrays(self) -> dict[str, Array]:
        named = {"terms": self.table, "coefficients": self.weights}
        return named if self.centre is None else named | {"centre": np.array(self.centre)}

    @cached_property
    def table(self) -> Array:
        """Each term's qubits in a row, filled up with -1."""
        order = max(map(len, self.terms), default=1)
        return np.array([term + (-1,) * (order - len(term)) for term in self.terms], int).reshape(-1, order)

    @cached_property
    def holds(self) -> Array:
        """Shape (n, terms): whether each qubit is in each term."""
        holds = np.zeros((self.qubits + 1, len(self.terms)), bool)
        holds[self.table, np.arange(len(self.terms))[:, None]] = True
        return holds[:-1]

    @cached_property
    def links(self) -> Array:
        """Shape (n, n): whether the state of one qubit, given all the rest, depends on another."""
        holds = self.holds.astype(np.float32)
        return (holds @ holds.T > 0) | (self.centre is not None)

    def with_terms(self, terms: Iterable[Term]) -> Polynomial:
        """New terms have the weight 0."""
        known = dict(zip(self.terms, self.weights, strict=False))
        chosen = tuple(terms)
        weights = [*(known.get(term, 0) for term in chosen), self.weights[-1]]
        return replace(self, terms=chosen, weights=np.array(weights, complex))

    def with_weights(self, weights: Array) -> Polynomial:
        return replace(self, weights=weights)

    def log_amplitudes(self, bits: Array) -> Array:
        """Shape (rows, n) to (rows,)."""
        step = _ENTRIES // (len(self.terms) + 1)
        parts = (spins_of(bits[start : start + step]) for start in range(0, max(1, len(bits)), step))
        return np.concatenate([self._sum(slice(None), spins) + self._of_ones(ones_in(spins)) for spins in parts])

    def change(self, spins: Array, flipped: Sequence[int] | Array) -> Array:
        """What flipping some qubits adds to ln ψ, for each column of `spins`."""
        is_odd = np.logical_xor.reduce(self.holds[flipped], axis=0)
        change = -2 * self._sum(is_odd, spins)
        if self.centre is None:
            return change
        ones = ones_in(spins)
        return change + self._of_ones(ones + spins[flipped].sum(axis=0)) - self._of_ones(ones)

    def ket(self) -> Array:
        """Every amplitude, normalised. The sum over terms is a Walsh transform."""
        logs = np.zeros(2**self.qubits, complex)
        logs[2 ** np.arange(self.qubits)[::-1] @ self.holds] = self.weights[:-1]
        for qubit in range(self.qubits):
            zero, one = logs.reshape(2**qubit, 2, -1).swapaxes(0, 1)
            logs = np.stack([zero + one, zero - one], axis=1).ravel()
        logs += self._of_ones(np.bitwise_count(np.arange(len(logs))).astype(int))
        return normalised(logs)

    def _sum(self, chosen: Array | slice, spins: Array) -> Array:
        weights = self.weights[:-1][chosen]
        real, imaginary = np.stack([weights.real, weights.imag]) @ products(self.table[chosen], spins).astype(float)
        return real + 1j * imaginary

    def _of_ones(self, ones: Array) -> Array | float:
        return 0.0 if self.centre is None else self.weights[-1] * (ones - self.centre) ** 2


def spins_of(bits: Array) -> Array:
    """From bits (rows, n) to spins (n + 1, rows). The last row is all ones, and is what -1 in a term picks."""
    spins = np.ones((bits.shape[1] + 1, len(bits)), np.int8)
    spins[:-1] -= 2 * bits.T.astype(np.int8)
    return spins


def bits_of(spins: Array) -> Array:
    return np.ascontiguousarray((spins[:-1] < 0).T).astype(np.uint8)


def ones_in(spins: Array) -> Array:
    return (spins < 0).sum(axis=0, dtype=np.int32)


def products(table: Array, spins: Array) -> Array:
    """Of the spins in each row of `table`: shape (terms, rows)."""
    product = spins[table[:, 0]]
    for column in table.T[1:]:
        product *= spins[column]
    return product
