"""The innermost loops of a chain's likelihood on the processor: each shot's bond state, passed along the chain and back.

A bond state is a real vector, the `head`. At each qubit it is multiplied by Σ_k c_k M[pick_k], for a few picks among
the chain's matrices, and scaled to a size of 1. Heads and the rows of matrices are padded to whole vectors.
"""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ketfit.lanes import LANES, Code, Kernel, Memory, Vector
from ketfit.models.chain_weights import LEAST_SIZE

_UNROLLED_PRODUCTS = 80  # of vectors in one pass of a loop. More take longer to compile, and gain nothing
_CACHED_KERNELS = 32
_REAL = np.dtype(np.float32)
_PICK = np.dtype(np.int32)


class Sizes(NamedTuple):
    """`entries` are those of a head, and `picks` those of a shot at one qubit."""

    qubits: int
    shots: int
    entries: int
    picks: int

    @property
    def padded(self) -> int:
        return -(-self.entries // LANES) * LANES


@lru_cache(maxsize=_CACHED_KERNELS)
def forward_kernel(sizes: Sizes) -> Kernel:
    """Takes matrices (any, entries, padded), picks and weights (n, shots, picks), heads (n + 1, shots, padded) and
    scales (n, shots). From heads[0], it fills the other heads, and the scales that they were divided by."""
    return Kernel(partial(_forward, sizes), (_REAL, _PICK, _REAL, _REAL, _REAL))


@lru_cache(maxsize=_CACHED_KERNELS)
def backward_kernel(sizes: Sizes) -> Kernel:
    """Takes the same with the matrices transposed; `tails`, like the heads; and `slopes`, like the matrices.

    From tails[n], the gradient in the last heads, it adds the gradient in the matrices to `slopes`.
    """
    return Kernel(partial(_backward, sizes), (_REAL, _PICK, _REAL, _REAL, _REAL, _REAL, _REAL))


def _forward(
    sizes: Sizes, code: Code, matrices: Memory, picks: Memory, weights: Memory, heads: Memory, scales: Memory
) -> None:
    for step in code.range(sizes.qubits * sizes.shots):
        head = heads.after(sizes.padded, step)
        following = head.after(sizes.padded * sizes.shots)
        product = _times_picks(
            sizes, code, head, matrices, picks.after(sizes.picks, step), weights.after(sizes.picks, step), following
        )
        size = reduce(add, map(abs, product)).total()
        scale = size.at_least(size.filled(LEAST_SIZE))
        scales.after(1, step).store(scale, stride=0)
        inverse = scale.filled(1) / scale
        following.store_all([inverse * vector for vector in product])


def _backward(
    sizes: Sizes,
    code: Code,
    transposed: Memory,
    picks: Memory,
    weights: Memory,
    heads: Memory,
    scales: Memory,
    tails: Memory,
    slopes: Memory,
) -> None:
    steps = sizes.qubits * sizes.shots
    vectors = sizes.padded // LANES
    for steps_back in code.range(steps):

        def at(memory: Memory, size: int, back: Any = steps_back) -> Memory:
            return memory.after(size, steps - 1).after(-size, back)

        earlier = at(tails, sizes.padded)
        tail = earlier.after(sizes.padded * sizes.shots)
        scale = at(scales, 1).load(stride=0)
        inverse = scale.filled(1) / scale
        scaled = [inverse * vector for vector in tail.load_all(vectors)]
        tail.store_all(scaled)
        for pick in code.range(sizes.picks):
            weight = at(weights, sizes.picks).after(1, pick).load(stride=0)
            slope = slopes.after(sizes.entries * sizes.padded, at(picks, sizes.picks).after(1, pick).index())
            _add_outer(sizes, code, at(heads, sizes.padded), [weight * vector for vector in scaled], slope)
        earlier.store_all(
            _times_picks(sizes, code, tail, transposed, at(picks, sizes.picks), at(weights, sizes.picks), earlier)
        )


def _times_picks(
    sizes: Sizes, code: Code, head: Memory, matrices: Memory, picks: Memory, weights: Memory, room: Memory
) -> list[Vector]:
    """head × Σ_k weights[k] matrices[picks[k]]. The sum builds up in `room`."""
    vectors = sizes.padded // LANES
    run = _run(sizes)
    room.store_all([head.load().filled(0)] * vectors)
    for pick in code.range(sizes.picks):
        matrix = matrices.after(sizes.entries * sizes.padded, picks.after(1, pick).index())
        weight = weights.after(1, pick).load(stride=0)
        for part in code.range(sizes.entries // run):
            entries = [head.after(run, part).after(1, row).load(stride=0) for row in range(run)]
            rows = (matrix.after(run * sizes.padded, part).after(sizes.padded, row) for row in range(run))
            sums: list[Vector] = []
            for entry, row in zip(entries, rows, strict=True):
                terms = [entry * vector for vector in row.load_all(vectors)]
                sums = list(map(add, terms, sums, strict=True)) if sums else terms
            room.store_all([weight * new + old for new, old in zip(sums, room.load_all(vectors), strict=True)])
    return room.load_all(vectors)


def _add_outer(sizes: Sizes, code: Code, head: Memory, tail: Sequence[Vector], matrix: Memory) -> None:
    run = _run(sizes)
    for part in code.range(sizes.entries // run):
        for place in range(run):
            entry = head.after(run, part).after(1, place).load(stride=0)
            row = matrix.after(run * sizes.padded, part).after(sizes.padded, place)
            row.store_all([entry * new + old for new, old in zip(tail, row.load_all(len(tail)), strict=True)])


def _run(sizes: Sizes) -> int:
    """The rows of a matrix that one pass of a loop takes."""
    most = _UNROLLED_PRODUCTS * LANES // sizes.padded
    return max(rows for rows in range(1, most + 1) if sizes.entries % rows == 0)
