"""The likelihood of a few qubits' outcomes, given the bits z of all the others.

    P = |Σ_p ⟨outcome|p⟩ ψ(p, z)|² / Σ_p |ψ(p, z)|²,    for the bit patterns p of those few.

The normalisation of ψ cancels, and so does every term that holds none of them. A share of the outcomes, the `floor`,
is taken for random, so that faulty shots cannot pull the fit far.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.turned import TurnedShots
from ketfit.limits import require_memory
from ketfit.models.wavefunction.grouping import Group, groups_of
from ketfit.models.wavefunction.network import Polynomial, ones_in, products
from ketfit.quantum.amplitudes import patterns

_PATTERN_BYTES = 12
_CACHED = 2**15  # patterns × rows of a block, whose dozen arrays then stay in the cache


class Terms(NamedTuple):
    """For some rows, ln ψ(p) = Σ_k weights[slots[k]] signs[p, k] features[k, row], but for a constant."""

    slots: Array
    signs: Array
    features: Array

    def only(self, rows: Array) -> Terms:
        return self._replace(features=self.features[:, rows])


class Block(NamedTuple):
    """`moduli` and `angles`, shape (patterns, rows), are those of ⟨outcome|p⟩."""

    group: Group
    terms: Terms
    moduli: Array
    angles: Array
    counts: Array

    def logs(self, weights: Array) -> tuple[Array, Array]:
        """The moduli of ψ, with the largest at 1, and its phases: each of shape (patterns, rows)."""
        slots, signs, features = self.terms
        own = weights[slots]
        scaled = np.concatenate([signs * own.real.astype(np.float32), signs * own.imag.astype(np.float32)])
        real, phases = (scaled @ features.astype(np.float32)).reshape(2, len(signs), -1)
        return np.exp(real - real.max(axis=0)), phases

    def scored(self, weights: Array, floor: float) -> tuple[Array, Array]:
        """P for each row; and the slope of ln P in Re ln ψ(p) and in Im ln ψ(p), shape (2, patterns, rows)."""
        sizes, phases = self.logs(weights)
        phases += self.angles
        parts = sizes * self.moduli
        real = parts * np.cos(phases)
        imaginary = parts * np.sin(phases)
        sizes *= sizes
        norm = sizes.sum(axis=0)
        real_sum = real.sum(axis=0)
        imaginary_sum = imaginary.sum(axis=0)
        pure = (real_sum**2 + imaginary_sum**2) / norm
        chance = (1 - floor) * pure + floor / len(sizes)

        scale = 2 * (1 - floor) / (chance * norm)
        real_sum *= scale
        imaginary_sum *= scale
        slopes = np.empty((2, *sizes.shape), np.float32)
        slopes[0] = real * real_sum + imaginary * imaginary_sum - sizes * (pure * scale)
        slopes[1] = real * imaginary_sum - imaginary * real_sum
        return chance, slopes

    def log_likelihood(self, chances: Array) -> float:
        return float((np.log(chances) * self.counts).sum(dtype=float))

    def gradient(self, slopes: Array, terms: Terms) -> Array:
        """Of Σ n ln P in the real and imaginary parts of the weights of `terms`, shape (2, slots)."""
        weighted = (slopes * self.counts).reshape(-1, len(self.counts))
        sums = weighted @ terms.features.astype(np.float32).T
        return (sums.reshape(2, *terms.signs.shape) * terms.signs).sum(axis=1)


def blocks_of(shots: TurnedShots, network: Polynomial, seed: int) -> Iterator[Block]:
    groups = list(groups_of(shots, network, seed))
    terms = network.holds.sum(axis=1)
    size = sum(len(each.rows) * (_PATTERN_BYTES * 2 ** len(each.qubits) + terms[each.qubits].sum()) for each in groups)
    require_memory(int(size), "a wave function for these shots", "Turn fewer qubits in each shot")
    for whole in groups:
        step = _CACHED >> len(whole.qubits)
        for start in range(0, len(whole.rows), step):
            group = whole._replace(rows=whole.rows[start : start + step])
            bras = np.ones((1, len(group.rows)), np.complex64)
            for qubit in group.qubits:
                bras = (bras[:, None] * bras_in(shots, qubit, group.rows)).reshape(-1, len(group.rows))
            counts = shots.counts[group.rows].astype(np.float32)
            yield Block(group, terms_in(group, shots, network), np.abs(bras), np.angle(bras), counts)


def bras_in(shots: TurnedShots, qubit: int, rows: Array) -> Array:
    """⟨outcome|bit⟩, shape (2, rows)."""
    return shots.bras[qubit].take(shots.picks[qubit].take(rows), axis=1)


def terms_in(group: Group, shots: TurnedShots, network: Polynomial) -> Terms:
    """A term that also holds a turned qubit outside the group has the feature 0."""
    holds = network.holds[group.qubits]
    slots = np.flatnonzero(holds.any(axis=0))
    subsets = 2 ** np.arange(len(holds))[::-1] @ holds[:, slots]
    signs = parities(len(holds))[:, subsets]
    table = network.table[slots]
    is_needed = np.full(network.qubits + 1, network.centre is not None)
    is_needed[table] = True
    is_needed[group.qubits] = True
    place = is_needed.cumsum() - 1
    spins = shots.spins[np.flatnonzero(is_needed)[:, None], group.rows]
    spins[place[group.qubits]] = 1
    features = products(place[table], spins)
    if network.centre is None:
        return Terms(slots, signs, features)

    # (a + m)² = a² + 2 a m + m², for m ones in the pattern and the excess a of the rest.
    ones = patterns(len(holds)).sum(axis=1, dtype=np.float32)
    excess = (ones_in(spins) - network.centre).clip(-127, 127).astype(np.int8)
    return Terms(
        np.append(slots, [len(network.terms)] * 2),
        np.column_stack([signs, 2 * ones, ones**2]),
        np.vstack([features, excess, np.ones_like(excess)]),
    )


@cache
def parities(qubits: int) -> Array:
    """The product of the spins of each subset, for each pattern: shape (patterns, subsets)."""
    codes = np.arange(2**qubits)
    return 1 - 2 * (np.bitwise_count(codes[:, None] & codes) % 2).astype(np.float32)
