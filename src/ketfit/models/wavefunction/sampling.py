"""Markov chains over bit strings, many side by side."""

from collections.abc import Callable

import numpy as np

from ketfit.arrays import Array
from ketfit.models.wavefunction.network import Polynomial, bits_of

type Change = Callable[[Array, Array], Array]
"""From spins, and some qubits, to what flipping those adds to ln ψ."""

_ROUND = 10  # sweeps between looks at how much the chains remember
_MOST_ROUNDS = 20
_FORGOTTEN = 0.05  # the correlation with the start, in the direction that keeps most of it


def sweep(change: Change, spins: Array, rng: np.random.Generator, *, with_pairs: bool) -> None:
    """One heat-bath step for each qubit, in place. Flips of two can move an excitation where their number is fixed."""
    qubits = len(spins) - 1
    moves = list(np.arange(qubits)[:, None])
    if with_pairs:
        ring = rng.permutation(qubits)
        moves += list(np.stack([ring, np.roll(ring, 1)], axis=1))
    for flipped in moves:
        is_taken = rng.logistic(size=spins.shape[1]) < 2 * change(spins, flipped).real
        spins[flipped] *= 1 - 2 * is_taken.view(np.int8)


def mixed(network: Polynomial, spins: Array, rng: np.random.Generator) -> tuple[Array, bool]:
    """Draws from |ψ|², as bits, by chains that begin at `spins`; and whether those forgot where they began.

    If they did not, the state has parts that no few flips connect, and their weights are those of the start.
    """
    spins = spins.copy()
    advance(network, spins, rng)  # the start may be off where a qubit was turned
    start = bits_of(spins)
    for _ in range(_MOST_ROUNDS):
        advance(network, spins, rng)
        if _memory(start, bits_of(spins)) < _FORGOTTEN:
            return bits_of(spins), True
    return bits_of(spins), False


def advance(network: Polynomial, spins: Array, rng: np.random.Generator) -> None:
    for _ in range(_ROUND):
        sweep(network.change, spins, rng, with_pairs=network.centre is not None)


def _memory(start: Array, now: Array) -> float:
    """Along the direction in which the start varies most, which is the slowest to change."""
    before = (start - start.mean(axis=0)).astype(np.float32)
    values, vectors = np.linalg.eigh(before.T @ before)
    slowest = vectors[:, -1]
    return float((before @ slowest) @ (now @ slowest) / (values[-1] + np.sqrt(len(start))))
