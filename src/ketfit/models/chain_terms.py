"""From a chain's tensors to each qubit's four real matrices, the `terms`, and from a gradient in those back again.

An effect passes the bond's state on by a combination of the terms. Gradients in complex arrays are ∂/∂Re + i ∂/∂Im.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from operator import add
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.lanes import LANES, Code, Complex, Kernel, Memory, aligned_zeros, in_lanes
from ketfit.quantum.conventions import PAULIS

TERMS = 4
Pullback = Callable[[Array], Array]

_PAULIS: list[list[list[complex]]] = PAULIS.tolist()
_LEVELS = ((0, 0), (0, 1), (1, 0), (1, 1))  # the row and column of a qubit's matrix


def ket_terms(sites: Array) -> tuple[Array, Pullback]:
    """A₀, iA₀, A₁ and iA₁, as real matrices that act on the interleaved real and imaginary parts of a ket."""
    qubits, bond = sites.shape[:2]
    phases = np.array([[1, 1j], [1j, -1]], np.complex64)[:, None, :, None]  # of the term, times that of the ket's part
    tensors = sites[:, :, :, 0].swapaxes(1, 2)[:, :, None, :, None]
    terms = np.multiply(phases, tensors, order="C").view(np.float32).reshape(qubits, TERMS, 2 * bond, 2 * bond)

    def pullback(slopes: Array) -> Array:
        parts = np.ascontiguousarray(slopes).view(np.complex64).reshape(qubits, 2, 2, bond, 2, bond)
        return (phases.conj() * parts).sum(axis=(2, 4)).swapaxes(1, 2)[:, :, :, None]

    return terms, pullback


def matrix_terms(sites: Array) -> tuple[Array, Pullback]:
    """`real_transfers` of the Pauli matrices σ: T[a, c, b, d] = Re F[ab, cd] + Im F[cb, ad].

    Here F[ab, cd] = Σ σ[t, s] A[a, s, k, b] A*[c, t, k, d]. The kernels take eight qubits at a time.
    """
    qubits, bond, _, kraus, _ = sites.shape
    tensors = in_lanes(np.ascontiguousarray(sites.transpose(0, 1, 4, 2, 3)).view(np.float32), np.float32)
    sizes = np.array([len(tensors), bond], np.int32)
    terms = aligned_zeros((len(tensors), TERMS * bond**4, LANES), np.float32)
    _kernel(_terms, kraus)(sizes, tensors, terms)

    def pullback(slopes: Array) -> Array:
        found = aligned_zeros(tensors.shape, np.float32)
        _kernel(_pullback, kraus)(sizes, tensors, in_lanes(slopes, np.float32), found)
        of_tensors = _out_of_lanes(found, qubits).view(np.complex64)
        return of_tensors.reshape(qubits, bond, bond, 2, kraus).transpose(0, 1, 3, 4, 2)

    return _out_of_lanes(terms, qubits).reshape(qubits, TERMS, bond**2, bond**2), pullback


def _out_of_lanes(values: Array, qubits: int) -> Array:
    return np.ascontiguousarray(values.mT).reshape(-1, values.shape[1])[:qubits]


@cache
def _kernel(record: Callable[..., None], kraus: int) -> Kernel:
    """One serves every bond and every number of qubits."""
    arrays = 2 if record is _terms else 3
    return Kernel(partial(record, kraus), [np.dtype(np.int32), *[np.dtype(np.float32)] * arrays])


class _Entries:
    """Finds the vectors of a group of qubits: a tensor's by its two bonds, and a term's by its four."""

    def __init__(self, code: Code, sizes: Memory, kraus: int) -> None:
        self._code = code
        self._groups = sizes.index()
        self._bond = sizes.after(1).index()
        self._kraus = kraus

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Loops over the groups and the bonds a, c, b and d."""
        for group in self._code.range(self._groups):
            self._group = group
            for a in self._code.range(self._bond):
                for c in self._code.range(self._bond):
                    for b in self._code.range(self._bond):
                        for d in self._code.range(self._bond):
                            yield a, c, b, d

    def tensor(self, tensors: Memory, *bonds: Any) -> Memory:
        return tensors.after(4 * self._kraus * LANES, self._code.place(self._group, bonds, self._bond))

    def amplitudes(self, tensors: Memory, *bonds: Any) -> list[list[Complex]]:
        """By the qubit's level, and then the ancilla's."""
        parts = self.tensor(tensors, *bonds).load_all(4 * self._kraus)
        numbers = [Complex(real, imag) for real, imag in zip(parts[::2], parts[1::2], strict=True)]
        return [numbers[: self._kraus], numbers[self._kraus :]]

    def term(self, terms: Memory, number: int, *bonds: Any) -> Memory:
        return terms.after(LANES, self._code.place(self._code.place(self._group, [number], TERMS), bonds, self._bond))


def _terms(kraus: int, code: Code, sizes: Memory, tensors: Memory, terms: Memory) -> None:
    entries = _Entries(code, sizes, kraus)
    for a, c, b, d in entries:
        own = _traces(entries.amplitudes(tensors, a, b), entries.amplitudes(tensors, c, d))
        swapped = _traces(entries.amplitudes(tensors, c, b), entries.amplitudes(tensors, a, d))
        for number in range(TERMS):
            entries.term(terms, number, a, c, b, d).store(own[number].real + swapped[number].imag)


def _traces(left: list[list[Complex]], right: list[list[Complex]]) -> list[Complex]:
    """F for each Pauli matrix."""
    traced = {
        (s, t): reduce(add, (x * y.conjugate() for x, y in zip(left[s], right[t], strict=True))) for s, t in _LEVELS
    }
    return [reduce(add, (pauli[t][s] * traced[s, t] for s, t in _LEVELS if pauli[t][s])) for pauli in _PAULIS]


def _pullback(kraus: int, code: Code, sizes: Memory, tensors: Memory, slopes: Memory, found: Memory) -> None:
    """Adds Σ (G + G†)[ab, cd] σ[s, t] A[c, t, k, d] to `found`, where G is the gradient in the F of each σ."""
    entries = _Entries(code, sizes, kraus)
    for a, c, b, d in entries:
        doubled = []
        for number in range(TERMS):
            orders = ((a, c, b, d), (c, a, d, b), (c, a, b, d), (a, c, d, b))
            own, mirrored, swapped, both = (entries.term(slopes, number, *order).load() for order in orders)
            doubled.append(Complex(own + mirrored, swapped - both))
        mixing = {
            (s, t): reduce(
                add, (pauli[s][t] * each for pauli, each in zip(_PAULIS, doubled, strict=True) if pauli[s][t])
            )
            for s, t in _LEVELS
        }
        zeros, ones = entries.amplitudes(tensors, c, d)
        sums = [
            old + mixing[s, 0] * zero + mixing[s, 1] * one
            for s, olds in enumerate(entries.amplitudes(found, a, b))
            for old, zero, one in zip(olds, zeros, ones, strict=True)
        ]
        entries.tensor(found, a, b).store_all([part for number in sums for part in (number.real, number.imag)])
