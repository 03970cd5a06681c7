"""The sweep of a large grid in one pass: the Born map, the division of the counts, and the adjoint.

The leading qubits are applied first, as a matrix product. Each of their rows then has a block of Pauli coefficients of
the other qubits, and needs nothing from any other. So eight blocks are the lanes of a vector, and threads share out
those groups. Within a block the kernel walks through the qubits depth first. It never holds the probabilities, and
touches the table only to read each count once.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial, reduce
from math import prod
from operator import add
from typing import Any

import numpy as np

from ketfit.arrays import Array, has_whole_numbers
from ketfit.lanes import LANES, Code, Kernel, Memory, Vector, aligned_zeros, in_lanes
from ketfit.measurement.base import PROBABILITY_FLOOR
from ketfit.quantum.kronecker import kron
from ketfit.quantum.pauli_basis import from_pauli, to_pauli
from ketfit.threads import on_every_core

Born = tuple[tuple[float, ...], ...]
"""A qubit's Born matrix, (effects, 4). It is built into the kernel, which skips its zeros."""

_LEAST_BLOCKS = 64  # three qubits: 27 groups for threads to share in Pauli bases, and 8 in a tetrahedral one
_CACHED_KERNELS = 8
_SKEW = 16  # numbers after each run of 4ᵏ. Runs a power of two apart would all compete for one place in the cache


class FusedRatios:
    """ρ → Σ n_k E_k / p_k for the grid of the qubits' `borns`, with `counts` of shape (batch, rows)."""

    def __init__(self, borns: Sequence[Array], counts: Array) -> None:
        last = len(borns) - 1
        split = next((q for q in range(last) if prod(map(len, borns[:q])) >= _LEAST_BLOCKS), last)
        leading = reduce(kron, borns[:split])
        # An effect's size cancels in E/p. With a first entry of 1, Pauli bases need no products, only sums.
        sizes = [np.where(born[:, :1] > 0, born[:, :1], 1) for born in borns[split:]]
        scaled = (born / size for born, size in zip(borns[split:], sizes, strict=True))
        self._others = tuple(tuple(map(tuple, born.tolist())) for born in scaled)
        self._gain = 1 / prod(float(size.max()) for size in sizes)
        self._leading = np.pad(leading, ((0, -len(leading) % LANES), (0, 0)))
        is_short = counts.max() <= np.iinfo(np.uint16).max and has_whole_numbers(counts)
        dtype = np.uint16 if is_short else np.result_type(counts.dtype, np.float32)
        self._counts = [in_lanes(each.reshape(len(leading), -1), dtype) for each in counts]

    def __call__(self, rho: Array) -> Array:
        coefficients = to_pauli(rho)
        for own, counts in zip(coefficients, self._counts, strict=True):
            self._sweep(own.reshape(self._leading.shape[1], -1), counts)
        return from_pauli(coefficients)

    def _sweep(self, coefficients: Array, counts: Array) -> None:
        """In place, on `coefficients` of shape (strings of the leading qubits, strings of the others)."""
        real = coefficients.dtype
        leading = self._leading.astype(real)
        width = coefficients.shape[1]
        groups = np.empty((len(counts), LANES, width + _SKEW), real)
        blocks = groups.reshape(len(leading), -1)[:, :width]
        np.matmul(leading, coefficients, out=blocks)
        kernel = _kernel(self._others, self._gain * PROBABILITY_FLOOR[real.itemsize], real, counts.dtype)

        def work(numbers: Iterator[int]) -> None:
            scratch = aligned_zeros((_scratch_size(self._others),), real)
            for number in numbers:
                kernel(groups[number], counts[number], scratch)

        on_every_core(work, len(groups))
        np.matmul(leading.T, blocks, out=coefficients)


def _scratch_size(borns: Sequence[Born]) -> int:
    """The numbers in a group's coefficients, and in the branches of each qubit."""
    branches = sum(len(born) * (LANES * 4**later + _SKEW) for later, born in enumerate(reversed(borns)))
    return LANES * 4 ** len(borns) + branches


@lru_cache(maxsize=_CACHED_KERNELS)
def _kernel(borns: tuple[Born, ...], floor: float, real: np.dtype[Any], of_counts: np.dtype[Any]) -> Kernel:
    return Kernel(partial(_group, borns, floor), (real, of_counts, real))


def _group(borns: Sequence[Born], floor: float, code: Code, blocks: Memory, counts: Memory, scratch: Memory) -> None:
    """Lay the blocks side by side as lanes, walk through them, and put them back."""
    width = 4 ** len(borns)
    for string in code.range(width):
        scratch.after(LANES, string).store(blocks.after(1, string).load(stride=width + _SKEW))
    _walk(borns, floor, code, scratch, counts, scratch.after(LANES * width))
    for string in code.range(width):
        blocks.after(1, string).store(scratch.after(LANES, string).load(), stride=width + _SKEW)


def _walk(borns: Sequence[Born], floor: float, code: Code, coefficients: Memory, counts: Memory, free: Memory) -> None:
    """Replace the 4ᵏ `coefficients` c of k qubits by Bᵀ(n / Bc), where B = ⊗ borns. `free` is room to work in."""
    born, *later = borns
    transposed = tuple(zip(*born, strict=True))
    if not later:
        probabilities = _times(born, coefficients.load_all(4))
        seen = counts.load_all(len(born))
        ratios = [n.in_precision_of(p) / p.at_least(p.filled(floor)) for n, p in zip(seen, probabilities, strict=True)]
        coefficients.store_all(_times(transposed, ratios))
        return

    # Each effect of the first qubit has a branch: the coefficients of the later qubits, given that effect.
    strings = 4 ** len(later)
    quarter = LANES * strings
    branch = quarter + _SKEW
    for string in code.range(strings):
        paulis = coefficients.after(LANES, string).load_all(4, quarter)
        free.after(LANES, string).store_all(_times(born, paulis), branch)
    for effect in code.range(len(born)):
        own_counts = counts.after(LANES * prod(map(len, later)), effect)
        _walk(later, floor, code, free.after(branch, effect), own_counts, free.after(branch, len(born)))
    for string in code.range(strings):
        effects = free.after(LANES, string).load_all(len(born), branch)
        coefficients.after(LANES, string).store_all(_times(transposed, effects), quarter)


def _times(matrix: Born, vectors: Sequence[Vector]) -> list[Vector]:
    rows = ([entry * vector for entry, vector in zip(row, vectors, strict=True) if entry] for row in matrix)
    return [reduce(add, terms or [0.0 * vectors[0]]) for terms in rows]
