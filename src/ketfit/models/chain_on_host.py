"""A chain's likelihood and its gradient in NumPy, around `chain_kernel`. It needs no JAX, and next to no compiling.

Each qubit has four real matrices, the `terms`, and an effect passes the bond's state on by a combination of them.
Gradients in complex arrays are ∂/∂Re + i ∂/∂Im. `chain_likelihood` is the same function in JAX.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array, dagger, frozen
from ketfit.lanes import aligned_zeros
from ketfit.models.chain_kernel import Sizes, backward_kernel, forward_kernel
from ketfit.models.chain_weights import LEAST_SIZE, ChainWeights
from ketfit.quantum.conventions import PAULIS
from ketfit.threads import on_every_core
from ketfit.training.adam import AdamSteps, HostSteps

MOST_ENTRIES = 64
"""Of a bond's state. Beyond, a qubit's matrices leave the fastest cache, and JAX's matrix products repay compiling."""

_TERMS = 4
_FEW_EFFECTS = 12  # up to so many on a qubit, each gets a matrix of its own, which is a quarter of the work
# The shots that one call of a kernel takes. Every batch is a multiple, so one kernel serves them all.
_BLOCK_SHOTS = 256
_LONG_CHAIN_SHOTS = 128  # so that threads can share even the smallest batch
_LONG_CHAIN = 32  # qubits
_STEP_OVERHEAD = 200  # what a shot costs at a qubit beside its product, in multiplications
_THREADED_FROM = 2**20  # multiplications in a block, which then outlasts the waking of a thread

Pullback = Callable[[Array], Array]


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
        shots = _BLOCK_SHOTS if qubits < _LONG_CHAIN else _LONG_CHAIN_SHOTS
        self._sizes = Sizes(qubits, shots, entries_of(bond, coefficients), 1 if self._is_mixed_ahead else _TERMS)
        self._on_diagonal = np.eye(bond, dtype=np.float32).reshape(-1)
        counts = (_TERMS, min(effects, _FEW_EFFECTS))
        shapes = [(qubits, count, self._sizes.entries, self._sizes.padded) for count in counts]
        self._rooms = [[aligned_zeros(shape, np.float32) for shape in shapes] for _ in ("matrices", "transposed")]
        self._blocks: list[_Block] = []

    def log_probabilities(self, weights: ChainWeights, table: Array) -> Array:
        matrices = self._matrices(self._terms(weights.sites())[0], self._rooms[0])
        logs = np.empty(len(table))

        def work(numbers: Iterator[int]) -> None:
            block = _Block.of(self._sizes, matrices)
            for number in numbers:
                rows = slice(number * self._sizes.shots, (number + 1) * self._sizes.shots)
                own = np.resize(table[rows], (self._sizes.shots, table.shape[1]))
                logs[rows] = self._forward(block, matrices, own, weights.white)[0][: len(logs[rows])]

        self._shared_out(work, -(-len(table) // self._sizes.shots))
        return logs

    def gradient(self, weights: ChainWeights, table: Array, counts: Array | None = None) -> tuple[float, ChainWeights]:
        """Minus the mean of ln p over the rows of `table`, with its gradient."""
        sites, to_weights = weights.sites_and_pullback()
        terms, to_sites = self._terms(sites)
        matrices = self._matrices(terms, self._rooms[0])
        transposed = self._matrices(terms.mT, self._rooms[1])
        count = -(-len(table) // self._sizes.shots)
        shares = np.zeros((count, self._sizes.shots), np.float32)
        shares.flat[: len(table)] = 1 / len(table) if counts is None else counts / counts.sum()
        tables = np.resize(table, (*shares.shape, table.shape[1]))
        self._blocks += [_Block.of(self._sizes, matrices) for _ in range(count - len(self._blocks))]
        logs = np.empty(shares.shape)
        of_chain = np.empty_like(shares)

        def work(numbers: Iterator[int]) -> None:
            for number in numbers:
                block = self._blocks[number]
                logs[number], of_chain[number] = self._forward(block, matrices, tables[number], weights.white)
                self._backward(block, transposed, -shares[number] * of_chain[number])

        self._shared_out(work, count)
        slopes = sum((block.slopes for block in self._blocks[1:count]), self._blocks[0].slopes)
        slopes = slopes.reshape(len(terms), -1, matrices[0, 0].size)
        slopes = self._mixes.mT @ slopes if self._is_mixed_ahead else slopes
        found = to_weights(to_sites(slopes.reshape(*terms.shape[:3], -1)[..., : terms.shape[3]]))
        if weights.white is not None:
            found = found._replace(white=np.array([weights.white_share - (shares * (1 - of_chain)).sum()]))
        return float(-(shares * logs).sum()), found

    def stepper(self, *arguments: Any, **options: Any) -> AdamSteps:
        return HostSteps(lambda weights, table: self.gradient(weights, table)[1], *arguments, **options)

    def _terms(self, sites: Array) -> tuple[Array, Pullback]:
        return (_ket_terms if self._by_kets else _matrix_terms)(sites.astype(np.complex64, copy=False))

    def _matrices(self, terms: Array, room: Sequence[Array]) -> Array:
        """What the kernels pick from, shape (n, effects or terms, entries, padded)."""
        padded, mixed = room
        padded[..., : terms.shape[3]] = terms
        if not self._is_mixed_ahead:
            return padded
        np.matmul(self._mixes, padded.reshape(len(terms), _TERMS, -1), out=mixed.reshape(*mixed.shape[:2], -1))
        return mixed

    def _forward(
        self, block: _Block, matrices: Array, table: Array, white: Array | None
    ) -> tuple[Array, Array | float]:
        """ln p of each shot, and the share of p that is not white noise."""
        effects = table.T + self._firsts
        if self._is_mixed_ahead:
            block.picks[:, :, 0] = effects
        else:
            block.weights[:] = self._mixes.reshape(-1, _TERMS)[effects]
        forward_kernel(self._sizes)(matrices, block.picks, block.weights, block.heads, block.scales)
        power = 2 if self._by_kets else 1
        logs = power * np.log(block.scales).sum(axis=0) + np.log(self._last(block)[0], dtype=float)
        if white is None:
            return logs, 1.0
        mixed = np.logaddexp(logs, white + self._log_white[effects].sum(axis=0, dtype=float))
        return mixed - np.logaddexp(0, white), np.exp(logs - mixed)

    def _backward(self, block: _Block, transposed: Array, of_logs: Array) -> None:
        values, slopes = self._last(block)
        block.tails[-1, :, : self._sizes.entries] = (of_logs / values)[:, None] * slopes
        block.slopes[:] = 0
        backward_kernel(self._sizes)(transposed, *block)

    def _last(self, block: _Block) -> tuple[Array, Array]:
        """The squared norm or the trace of each last head, and its gradient."""
        last = block.heads[-1, :, : self._sizes.entries]
        if self._by_kets:
            return np.vecdot(last, last).clip(min=LEAST_SIZE), 2 * last
        return (last @ self._on_diagonal).clip(min=LEAST_SIZE), self._on_diagonal

    def _shared_out(self, work: Callable[[Iterator[int]], None], blocks: int) -> None:
        sizes = self._sizes
        if sizes.qubits * sizes.shots * (sizes.picks * sizes.entries * sizes.padded + _STEP_OVERHEAD) < _THREADED_FROM:
            work(iter(range(blocks)))
        else:
            on_every_core(work, blocks)


class _Block(NamedTuple):
    """The arrays that the kernels work in, for one block of shots."""

    picks: Array
    weights: Array
    heads: Array
    scales: Array
    tails: Array
    slopes: Array

    @classmethod
    def of(cls, sizes: Sizes, matrices: Array) -> _Block:
        steps = (sizes.qubits, sizes.shots)
        picks = np.empty((*steps, sizes.picks), np.int32)
        picks[:] = np.arange(sizes.qubits * sizes.picks).reshape(-1, 1, sizes.picks)  # every term of each qubit
        heads, tails = aligned_zeros((2, sizes.qubits + 1, sizes.shots, sizes.padded), np.float32)
        heads[0, :, 0] = 1
        weights = np.ones(picks.shape, np.float32)
        return cls(picks, weights, heads, np.empty(steps, np.float32), tails, aligned_zeros(matrices.shape, np.float32))


def _ket_terms(sites: Array) -> tuple[Array, Pullback]:
    """A₀, iA₀, A₁ and iA₁, as real matrices that act on the interleaved real and imaginary parts of a ket."""
    qubits, bond = sites.shape[:2]
    phases = np.array([[1, 1j], [1j, -1]], np.complex64)[:, None, :, None]  # of the term, times that of the ket's part
    tensors = sites[:, :, :, 0].swapaxes(1, 2)[:, :, None, :, None]
    terms = np.multiply(phases, tensors, order="C").view(np.float32).reshape(qubits, _TERMS, 2 * bond, 2 * bond)

    def pullback(slopes: Array) -> Array:
        parts = np.ascontiguousarray(slopes).view(np.complex64).reshape(qubits, 2, 2, bond, 2, bond)
        return (phases.conj() * parts).sum(axis=(2, 4)).swapaxes(1, 2)[:, :, :, None]

    return terms, pullback


def _matrix_terms(sites: Array) -> tuple[Array, Pullback]:
    """`real_transfers` of the Pauli matrices, from the matrices F = P (σᵀ ⊗ I) P† of P[(left, right), (qubit, kraus)]."""
    qubits, bond, _, kraus, _ = sites.shape
    pairs = sites.transpose(0, 1, 4, 2, 3).reshape(qubits, bond**2, -1)
    turned = (pairs.reshape(-1, 2 * kraus) @ _paulis(kraus)).reshape(qubits, -1, 2 * kraus)
    full = (turned @ dagger(pairs)).view(np.float32).reshape(qubits, -1)
    real, imaginary, back = _places(bond)
    terms = full.take(real, axis=1) + full.take(imaginary, axis=1)

    def pullback(slopes: Array) -> Array:
        """Σ (G + G†) P (σᵀ ⊗ I), for the gradient G in each F."""
        flat = slopes.reshape(qubits, -1)
        own, mirrored = (flat.take(places, axis=1).view(np.complex64) for places in back)
        of_pairs = (own + mirrored.conj()).reshape(qubits, bond**2, -1) @ turned
        return of_pairs.reshape(qubits, bond, bond, 2, kraus).transpose(0, 1, 3, 4, 2)

    return terms.reshape(qubits, _TERMS, bond**2, bond**2), pullback


@cache
def _paulis(kraus: int) -> Array:
    """The four σᵀ ⊗ I side by side."""
    return frozen(np.hstack([np.kron(pauli.T, np.eye(kraus)) for pauli in PAULIS]).astype(np.complex64))


@cache
def _places(bond: int) -> tuple[Array, Array, Array]:
    """Gathers, which are far faster than transposing so many short axes.

    A term is T[a, c, b, d] = Re F[ab, cd] + Im F[cb, ad]. So G + G† has the real part T'[a, c, b, d] + T'[c, a, d, b]
    and the imaginary part T'[c, a, b, d] - T'[a, c, d, b], for the gradient T' in the term.
    """
    of_full = np.arange(_TERMS * bond**4 * 2).reshape(bond, bond, _TERMS, bond, bond, 2)
    real = np.einsum("abmcd->macbd", of_full[..., 0]).ravel()
    imaginary = np.einsum("cbmad->macbd", of_full[..., 1]).ravel()
    of_terms = np.arange(_TERMS * bond**4).reshape(_TERMS, *[bond] * 4)
    back = [
        np.stack([np.einsum(f"m{order}->abcdm", of_terms) for order in orders], axis=-1).ravel()
        for orders in (("acbd", "cabd"), ("cadb", "acdb"))
    ]
    return real, imaginary, np.array(back)
