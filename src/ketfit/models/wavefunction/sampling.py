"""Markov chains over bit strings, many side by side."""

from collections.abc import Callable

import numpy as np

from ketfit.arrays import Array
from ketfit.models.wavefunction.network import Polynomial, bits_of

type Change = Callable[[Array, Array], Array]
"""From spins, and some qubits, to what flipping those adds to ln ψ."""

_ROUND = 10  # sweeps between looks at how much the chains remember
_MOST_ROUNDS = 3  # chains that take longer pass through strings too rare for the shots to fix their phases
_TIED = 0.4  # a weight that makes a single flip five times less likely
_FORGOTTEN = 0.05  # the correlation with the start, in the direction that keeps most of it


def sweep(network: Polynomial, change: Change, spins: Array, rng: np.random.Generator) -> None:
    """A heat-bath step for each qubit, in place. Pairs flip too, if they are tied or may trade an excitation."""
    qubits = len(spins) - 1
    moves = list(np.arange(qubits)[:, None])
    weights = zip(network.terms, network.weights, strict=False)
    moves += [np.array(term) for term, weight in weights if len(term) == 2 and abs(weight.real) > _TIED]
    if network.centre is not None:
        ring = rng.permutation(qubits)
        moves += list(np.stack([ring, np.roll(ring, 1)], axis=1))
    for flipped in moves:
        is_taken = rng.logistic(size=spins.shape[1]) < 2 * change(spins, flipped).real
        spins[flipped] *= 1 - 2 * is_taken.view(np.int8)


def mixed(network: Polynomial, spins: Array, rng: np.random.Generator) -> tuple[Array, bool]:
    """Draws from |ψ|², as bits, by chains that begin at `spins`; and whether those forgot where they began.

    If they did not, the state has parts that only rare strings connect, and their weights are those of the start.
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
        sweep(network, network.change, spins, rng)


def _memory(start: Array, now: Array) -> float:
    """Along the direction in which the start varies most, which is the slowest to change."""
    before = (start - start.mean(axis=0)).astype(np.float32)
    values, vectors = np.linalg.eigh(before.T @ before)
    slowest = vectors[:, -1]
    return float((before @ slowest) @ (now @ slowest) / (values[-1] + np.sqrt(len(start))))
