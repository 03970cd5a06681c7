"""The innermost loops of a chain's likelihood: each shot's bond state, passed along the chain and back.

A bond state is a real vector, the `head`. At each qubit it is multiplied by Σ_k w_k M[pick_k], for a few picks among
the chain's matrices, and scaled to a size of 1. A lone pick has no weight. The gradient in a head is its `tail`.

| Array | Shape |
|---|---|
| matrices, transposed, slopes | (any, entries, padded) |
| picks, weights | (qubits, shots, picks) |
| heads | (qubits + 1, shots, padded) |
| inverse_scales | (qubits, shots) |
| tails | (shots, padded) |
| room | (together, padded) |

One shot's products each wait for the one before, so a few shots are worked on together.
"""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from ketfit.lanes import LANES, Code, Index, Kernel, Memory, Vector
from ketfit.models.chain_weights import LEAST_SIZE

_SUMS_AT_ONCE = 8  # what a processor needs to start two products in each cycle, when each takes four
_UNROLLED_PRODUCTS = 48  # in one pass of a loop. More take longer to compile, and gain little
_CACHED_KERNELS = 32
_REAL = np.dtype(np.float32)
_PICK = np.dtype(np.int32)


class Sizes(NamedTuple):
    """`entries` are those of a head, and `picks` those of a shot at one qubit. `shots` is a multiple of 8."""

    qubits: int
    shots: int
    entries: int
    picks: int

    @property
    def vectors(self) -> int:
        return -(-self.entries // LANES)

    @property
    def padded(self) -> int:
        return self.vectors * LANES

    @property
    def together(self) -> int:
        """The shots that are worked on at once: a power of two."""
        return 1 << max(0, (_SUMS_AT_ONCE // self.vectors).bit_length() - 1)

    @property
    def run(self) -> int:
        """The rows of a matrix that one pass of a loop takes."""
        most = _UNROLLED_PRODUCTS // (self.together * self.vectors)
        return max(rows for rows in range(1, most + 1) if self.entries % rows == 0)


class _Shot(NamedTuple):
    """Where the numbers of one shot at one qubit lie."""

    picks: Memory
    weights: Memory
    head: Memory
    inverse_scale: Memory

    def after(self, sizes: Sizes, size: int, times: Index = 1) -> _Shot:
        lengths = (sizes.picks, sizes.picks, sizes.padded, 1)
        return _Shot(*(memory.after(length * size, times) for memory, length in zip(self, lengths, strict=True)))


@lru_cache(maxsize=_CACHED_KERNELS)
def forward_kernel(sizes: Sizes) -> Kernel:
    """Takes matrices, room, picks, weights, heads and inverse_scales. From heads[0], it fills the last two."""
    return Kernel(partial(_forward, sizes), (_REAL, _REAL, _PICK, _REAL, _REAL, _REAL))


@lru_cache(maxsize=_CACHED_KERNELS)
def backward_kernel(sizes: Sizes) -> Kernel:
    """Takes transposed, slopes, tails, and the rest as before. From the last tails, it adds the gradient to slopes."""
    return Kernel(partial(_backward, sizes), (_REAL, _REAL, _REAL, _REAL, _PICK, _REAL, _REAL, _REAL))


def _forward(sizes: Sizes, code: Code, matrices: Memory, room: Memory, *of_shots: Memory) -> None:
    for group in code.range(sizes.qubits * sizes.shots // sizes.together):
        first = _Shot(*of_shots).after(sizes, sizes.together, group)
        shots = [first.after(sizes, place) for place in range(sizes.together)]
        products = _products(sizes, code, [shot.head for shot in shots], shots, matrices, room)
        for shot, product in zip(shots, products, strict=True):
            size = reduce(add, map(abs, product)).total()
            inverse = size.filled(1) / size.at_least(size.filled(LEAST_SIZE))
            shot.inverse_scale.store(inverse, stride=0)
            shot.head.after(sizes.shots * sizes.padded).store_all([inverse * vector for vector in product])


def _backward(
    sizes: Sizes, code: Code, transposed: Memory, slopes: Memory, tails: Memory, room: Memory, *of_shots: Memory
) -> None:
    last = _Shot(*of_shots).after(sizes, sizes.shots, sizes.qubits - 1)
    for qubits_back in code.range(sizes.qubits):
        of_qubit = last.after(sizes, -sizes.shots, qubits_back)
        for number in code.range(sizes.shots):
            shot = of_qubit.after(sizes, 1, number)
            tail = tails.after(sizes.padded, number)
            inverse = shot.inverse_scale.load(stride=0)
            scaled = [inverse * vector for vector in tail.load_all(sizes.vectors)]
            tail.store_all(scaled)
            _add_outer(sizes, code, shot, scaled, slopes)
        for group in code.range(sizes.shots // sizes.together):
            first = of_qubit.after(sizes, sizes.together, group)
            shots = [first.after(sizes, place) for place in range(sizes.together)]
            own = [tails.after(sizes.together * sizes.padded, group).after(sizes.padded, k) for k in range(len(shots))]
            for tail, product in zip(own, _products(sizes, code, own, shots, transposed, room), strict=True):
                tail.store_all(product)


def _products(
    sizes: Sizes, code: Code, states: Sequence[Memory], shots: Sequence[_Shot], matrices: Memory, room: Memory
) -> list[list[Vector]]:
    """Each of `states` times its shot's matrix. Between the passes of a loop, the sums lie in `room`."""
    rooms = [room.after(sizes.padded, place) for place in range(len(shots))]
    for each in rooms:
        each.store_all([each.load().filled(0)] * sizes.vectors)
    for pick in code.range(sizes.picks):
        picked = [_picked(sizes, shot, pick, matrices) for shot in shots]
        for part in code.range(sizes.entries // sizes.run):
            sums = [each.load_all(sizes.vectors) for each in rooms]
            entries = [state.after(sizes.run, part) for state in states]
            rows = [matrix.after(sizes.run * sizes.padded, part) for matrix in picked]
            for row in range(sizes.run):
                for k, shot in enumerate(shots):
                    entry = _weighted(sizes, shot, pick, entries[k].after(1, row).load(stride=0))
                    sums[k] = _plus_times(sums[k], entry, rows[k].after(sizes.padded, row).load_all(sizes.vectors))
            for each, vectors in zip(rooms, sums, strict=True):
                each.store_all(vectors)
    return [each.load_all(sizes.vectors) for each in rooms]


def _add_outer(sizes: Sizes, code: Code, shot: _Shot, tail: Sequence[Vector], slopes: Memory) -> None:
    """The gradient in a matrix is the outer product of the head before it and the tail after it."""
    for pick in code.range(sizes.picks):
        matrix = _picked(sizes, shot, pick, slopes)
        weighted = [_weighted(sizes, shot, pick, vector) for vector in tail]
        for part in code.range(sizes.entries // sizes.run):
            entries = shot.head.after(sizes.run, part)
            rows = matrix.after(sizes.run * sizes.padded, part)
            for place in range(sizes.run):
                row = rows.after(sizes.padded, place)
                row.store_all(
                    _plus_times(row.load_all(sizes.vectors), entries.after(1, place).load(stride=0), weighted)
                )


def _picked(sizes: Sizes, shot: _Shot, pick: Index, matrices: Memory) -> Memory:
    return matrices.after(sizes.entries * sizes.padded, shot.picks.after(1, pick).index())


def _weighted(sizes: Sizes, shot: _Shot, pick: Index, vector: Vector) -> Vector:
    return vector if sizes.picks == 1 else shot.weights.after(1, pick).load(stride=0) * vector


def _plus_times(sums: Sequence[Vector], factor: Vector, vectors: Sequence[Vector]) -> list[Vector]:
    return [factor * vector + old for vector, old in zip(vectors, sums, strict=True)]
