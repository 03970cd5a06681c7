"""A chain's likelihood and its gradient in NumPy, around `chain_kernel`. It needs no JAX, and next to no compiling.

`chain_likelihood` is the same function in JAX.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.lanes import aligned_zeros
from ketfit.models.chain_kernel import Sizes, backward_kernel, forward_kernel
from ketfit.models.chain_terms import TERMS, Pullback, ket_terms, matrix_terms
from ketfit.models.chain_weights import LEAST_SIZE, ChainWeights
from ketfit.threads import on_every_core
from ketfit.training.adam import AdamSteps, HostSteps

MOST_ENTRIES = 64
"""Of a bond's state. Beyond, a qubit's matrices leave the fastest cache, and JAX's matrix products repay compiling."""

_FEW_EFFECTS = 12  # up to so many on a qubit, each gets a matrix of its own, which is a quarter of the work
_BLOCK_SHOTS = 256  # that one call of a kernel takes. Every batch is a multiple, so one kernel serves them all
_STEP_OVERHEAD = 250  # what a shot costs at a qubit beside its product, in multiplications
_THREADED_FROM = 2**25  # multiplications in all. For fewer, threads lose more in waiting on each other than they gain


def entries_of(bond: int, coefficients: Array) -> int:
    """The real numbers in a bond's state: a ket if the effects are given as bras, or else a Hermitian matrix."""
    return 2 * bond if np.iscomplexobj(coefficients) else bond**2


class HostChain:
    """For chains of one `bond`. See `chain_likelihood.log_probabilities` for the `coefficients` and the tables."""

    def __init__(self, coefficients: Array, bond: int) -> None:
        self._by_kets = np.iscomplexobj(coefficients)
        qubits, _, effects = coefficients.shape
        self._mixes = np.ascontiguousarray(coefficients.mT, np.complex64 if self._by_kets else np.float32).view(
            np.float32
        )
        half_traces = (self._mixes**2).sum(axis=2) / 2 if self._by_kets else self._mixes[:, :, 0]
        self._log_white = np.log(half_traces.clip(min=LEAST_SIZE)).ravel()
        self._firsts = effects * np.arange(qubits, dtype=np.int32)[:, None]
        self._is_mixed_ahead = effects <= _FEW_EFFECTS
        self._sizes = Sizes(qubits, _BLOCK_SHOTS, entries_of(bond, coefficients), 1 if self._is_mixed_ahead else TERMS)
        self._on_diagonal = np.eye(bond, dtype=np.float32).reshape(-1)
        counts = (TERMS, min(effects, _FEW_EFFECTS))
        shapes = [(qubits, count, self._sizes.entries, self._sizes.padded) for count in counts]
        self._rooms = [[aligned_zeros(shape, np.float32) for shape in shapes] for _ in ("matrices", "transposed")]
        self._blocks: list[_Block] = []

    def log_probabilities(self, weights: ChainWeights, table: Array) -> Array:
        matrices = self._matrices(self._terms(weights.sites())[0], self._rooms[0])
        tables = _in_blocks(table)
        logs = np.empty(tables.shape[:2])

        def work(numbers: Iterator[int]) -> None:
            block = _Block.of(self._sizes, matrices)
            for number in numbers:
                self._forward(block, matrices, tables[number])
                logs[number] = self._logs(block, tables[number], weights.white)[0]

        self._shared_out(work, len(tables))
        return logs.ravel()[: len(table)]

    def gradient(self, weights: ChainWeights, table: Array, counts: Array | None = None) -> tuple[float, ChainWeights]:
        """Minus the mean of ln p over the rows of `table`, with its gradient.

        Without `counts` each row is one shot of a batch. Nothing needs the mean of a batch, so it may be NaN.
        """
        sites, to_weights = weights.sites_and_pullback()
        terms, to_sites = self._terms(sites)
        matrices = self._matrices(terms, self._rooms[0])
        transposed = self._matrices(terms.mT, self._rooms[1])
        tables = _in_blocks(table)
        shares = np.zeros(tables.shape[:2], np.float32)
        shares.flat[: len(table)] = 1 / len(table) if counts is None else counts / counts.sum()
        self._blocks += [_Block.of(self._sizes, matrices) for _ in range(len(tables) - len(self._blocks))]
        blocks = self._blocks[: len(tables)]
        logs = np.full(shares.shape, np.nan)
        of_chain = np.ones_like(shares)

        def work(numbers: Iterator[int]) -> None:
            for number in numbers:
                block = blocks[number]
                self._forward(block, matrices, tables[number])
                if counts is not None or weights.white is not None:
                    logs[number], of_chain[number] = self._logs(block, tables[number], weights.white)
                self._backward(block, transposed, -shares[number] * of_chain[number])

        self._shared_out(work, len(blocks))
        slopes = sum((block.slopes for block in blocks[1:]), blocks[0].slopes).reshape(
            len(terms), -1, matrices[0, 0].size
        )
        slopes = self._mixes.mT @ slopes if self._is_mixed_ahead else slopes
        found = to_weights(to_sites(slopes.reshape(*terms.shape[:3], -1)[..., : terms.shape[3]]))
        if weights.white is not None:
            found = found._replace(white=np.array([weights.white_share - (shares * (1 - of_chain)).sum()]))
        return float(-(shares * logs).sum()), found

    def stepper(self, *arguments: Any, **options: Any) -> AdamSteps:
        return HostSteps(lambda weights, table: self.gradient(weights, table)[1], *arguments, **options)

    def _terms(self, sites: Array) -> tuple[Array, Pullback]:
        return (ket_terms if self._by_kets else matrix_terms)(sites.astype(np.complex64, copy=False))

    def _matrices(self, terms: Array, room: Sequence[Array]) -> Array:
        """What the kernels pick from, shape (n, effects or terms, entries, padded)."""
        padded, mixed = room
        padded[..., : terms.shape[3]] = terms
        if not self._is_mixed_ahead:
            return padded
        np.matmul(self._mixes, padded.reshape(len(terms), TERMS, -1), out=mixed.reshape(*mixed.shape[:2], -1))
        return mixed

    def _forward(self, block: _Block, matrices: Array, table: Array) -> None:
        if self._is_mixed_ahead:
            np.add(table.T, self._firsts, out=block.picks[:, :, 0])
        else:
            self._mixes.reshape(-1, TERMS).take(table.T + self._firsts, axis=0, out=block.weights)
        forward_kernel(self._sizes)(matrices, *block[2:])

    def _logs(self, block: _Block, table: Array, white: Array | None) -> tuple[Array, Array | float]:
        """ln p of each shot, and the share of p that is not white noise."""
        power = 2 if self._by_kets else 1
        logs = np.log(self._last(block)[0], dtype=float) - power * np.log(block.inverse_scales).sum(axis=0)
        if white is None:
            return logs, 1.0
        mixed = np.logaddexp(logs, white + self._log_white.take(table.T + self._firsts).sum(axis=0))
        return mixed - np.logaddexp(0, white), np.exp(logs - mixed)

    def _backward(self, block: _Block, transposed: Array, of_logs: Array) -> None:
        values, slopes = self._last(block)
        block.tails[:, : self._sizes.entries] = (of_logs / values)[:, None] * slopes
        block.slopes[:] = 0
        backward_kernel(self._sizes)(transposed, *block)

    def _last(self, block: _Block) -> tuple[Array, Array]:
        """The squared norm or the trace of each last head, and its gradient."""
        last = block.heads[-1, :, : self._sizes.entries]
        if self._by_kets:
            return np.maximum(np.vecdot(last, last), LEAST_SIZE), 2 * last
        return np.maximum(last @ self._on_diagonal, LEAST_SIZE), self._on_diagonal

    def _shared_out(self, work: Callable[[Iterator[int]], None], blocks: int) -> None:
        sizes = self._sizes
        each = sizes.picks * sizes.entries * sizes.padded + _STEP_OVERHEAD
        if blocks * sizes.shots * sizes.qubits * each < _THREADED_FROM:
            work(iter(range(blocks)))
        else:
            on_every_core(work, blocks)


class _Block(NamedTuple):
    """The arrays that the kernels work in, for one block of shots, in the order that they take them."""

    slopes: Array
    tails: Array
    room: Array
    picks: Array
    weights: Array
    heads: Array
    inverse_scales: Array

    @classmethod
    def of(cls, sizes: Sizes, matrices: Array) -> _Block:
        steps = (sizes.qubits, sizes.shots)
        picks = np.empty((*steps, sizes.picks), np.int32)
        picks[:] = np.arange(sizes.qubits * sizes.picks).reshape(-1, 1, sizes.picks)  # every term of each qubit
        heads = aligned_zeros((sizes.qubits + 1, sizes.shots, sizes.padded), np.float32)
        heads[0, :, 0] = 1
        return cls(
            slopes=aligned_zeros(matrices.shape, np.float32),
            tails=aligned_zeros((sizes.shots, sizes.padded), np.float32),
            room=aligned_zeros((sizes.together, sizes.padded), np.float32),
            picks=picks,
            weights=np.empty(picks.shape, np.float32),
            heads=heads,
            inverse_scales=np.empty(steps, np.float32),
        )


def _in_blocks(table: Array) -> Array:
    """Shape (blocks, shots, n). The last block is filled up with rows from the start."""
    rows = len(table) + -len(table) % _BLOCK_SHOTS
    whole = table if rows == len(table) else np.resize(table, (rows, table.shape[1]))
    return whole.reshape(-1, _BLOCK_SHOTS, table.shape[1])
