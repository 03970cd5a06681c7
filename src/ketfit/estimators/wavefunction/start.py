"""A start for the phases, which have many local optima.

The mean of a turned qubit's X + iY, given the bits of the others, has the phase that flipping it adds to ψ. That is
tabulated against the bits on which it depends most. Differences of the table give the phase of each product of bits.
"""

from collections import defaultdict
from itertools import combinations
from math import comb, log
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.turned import TurnedShots
from ketfit.models.wavefunction.network import Polynomial, Term, products

_MOST_NEIGHBOURS = 10
_SHOTS_IN_A_CELL = 6  # with fewer, a table is too noisy
_ROWS = 12_000  # for each qubit
_FIRST_TRIED = 8  # qubits of a layout, as around one of a square grid
_NEAREST = 24  # qubits of a layout among which products of three or four spins are sought
_SEARCH_WORK = 2e8  # products of spins times rows, in one search of that kind
_OVERHEAD = 60  # forming a product costs as much as so many multiplications
_LEAST_ROWS = 100
_CLEAR = 6.0  # nats by which a product must beat the best that chance gives
_WORTH_KEEPING = 0.93  # a neighbour stays if the coherence falls below this share without it
_EXPLAINED = 0.3  # a coherence from which gradient steps find the rest
_LEAST_COHERENCE = 0.03  # a table with less shows nothing but noise
_SMALL_ANGLE = 0.25  # radians, which gradient steps find too
_SIGMAS = 4.5  # by which a phase must stand out
_HIGHEST_ORDER = 4


class _Sightings(NamedTuple):
    """Single shots in which one qubit is turned, in a random order. The mean of `values` is X + iY."""

    spins: Array
    values: Array

    def table(self, neighbours: list[int]) -> tuple[Array, Array, Array]:
        """Each shot's cell, and each cell's sum and shots. The last cell is for shots with a neighbour turned."""
        spins = self.spins[neighbours]
        size = 2 ** len(neighbours)
        codes = np.zeros(len(self.values), np.int16)
        for row in spins:
            codes = 2 * codes + (row < 0)
        cells = np.where(spins.all(axis=0), codes, size).astype(np.intp)
        sums = np.bincount(cells, self.values.real, size + 1) + 1j * np.bincount(cells, self.values.imag, size + 1)
        return cells, sums, np.bincount(cells, minlength=size + 1)

    def coherence(self, neighbours: list[int]) -> float:
        """The mean of |⟨X + iY⟩|² over the cells, without the bias of shot noise. It is near 1 with all neighbours."""
        cells, sums, shots = self.table(neighbours)
        squares = np.bincount(cells, np.abs(self.values) ** 2, len(sums))
        is_filled = np.append(shots[:-1] > 1, False)
        products = (np.abs(sums) ** 2 - squares)[is_filled] / (shots[is_filled] - 1)
        return float(products.sum() / max(1, shots[is_filled].sum()))

    def has_room_for(self, neighbours: list[int]) -> bool:
        shots = self.spins[neighbours].all(axis=0).sum()
        return len(neighbours) <= _MOST_NEIGHBOURS and bool(shots >= _SHOTS_IN_A_CELL * 2 ** len(neighbours))


def started(shots: TurnedShots, links: Array | None, rng: np.random.Generator) -> Polynomial:
    """A network with the large phases. Its first terms are the single qubits. `links` are those of the layout."""
    qubits = shots.qubits
    sightings = [_sightings(shots, qubit, rng) for qubit in range(qubits)]
    steps = np.eye(qubits) + (0 if links is None else links / qubits)
    closeness = np.linalg.matrix_power(steps, 4) * (1 - np.eye(qubits))  # by distance, and then by the number of paths
    nearest = [np.argsort(-row, kind="stable")[: np.count_nonzero(row)].tolist() for row in closeness]
    neighbours = [_neighbours(each, [], near) for each, near in zip(sightings, nearest, strict=True)]

    # A qubit depends on those that depend on it. That finds products too long to search for, from the edges inwards.
    tried = [set(own) for own in neighbours]
    for _ in range(qubits):
        before = sum(map(len, tried))
        for qubit, each in enumerate(sightings):
            others = {other for other, own in enumerate(neighbours) if qubit in own}
            if others - tried[qubit] and each.coherence(neighbours[qubit]) < _EXPLAINED:
                tried[qubit] |= others
                neighbours[qubit] = _neighbours(each, [*neighbours[qubit], *others], nearest[qubit])
        if sum(map(len, tried)) == before:
            break

    phases: dict[Term, float] = {}
    for order in range(_HIGHEST_ORDER, 0, -1):
        phases |= _phases_of_order(order, sightings, neighbours, phases)
    return _in_spins(phases, qubits)


def _sightings(shots: TurnedShots, qubit: int, rng: np.random.Generator) -> _Sightings:
    rows = np.flatnonzero(shots.spins[qubit] == 0)
    counts = shots.counts[rows].astype(int)
    rows = rng.permutation(np.repeat(rows, rng.binomial(counts, min(1, _ROWS / max(1, counts.sum())))))
    seen = shots.vectors[qubit][shots.picks[qubit, rows], :2]
    spread = seen.T @ seen / max(1, len(rows))
    values = seen @ np.linalg.pinv(spread, rtol=1e-3) @ [1, 1j]
    return _Sightings(shots.spins.take(rows, axis=1), values)


def _neighbours(sightings: _Sightings, hinted: list[int], nearest: list[int]) -> list[int]:
    """The qubits on which the phase depends strongly. `nearest` has those of the layout, in order."""
    chosen: list[int] = []
    for qubit in dict.fromkeys([*hinted, *nearest[:_FIRST_TRIED]]):
        chosen += [qubit] * sightings.has_room_for([*chosen, qubit])
    chosen = chosen if hinted and not nearest else _thinned(sightings, chosen)
    while sightings.has_room_for(chosen):
        found = _dependence(sightings, chosen, nearest[:_NEAREST])
        if not found or not sightings.has_room_for([*chosen, *found]):
            break
        chosen += found
    return _thinned(sightings, chosen) if sightings.coherence(chosen) > _LEAST_COHERENCE else []


def _thinned(sightings: _Sightings, chosen: list[int]) -> list[int]:
    whole = sightings.coherence(chosen)
    while chosen:
        rests = [[other for other in chosen if other != qubit] for qubit in chosen]
        coherences = [sightings.coherence(rest) for rest in rests]
        if max(coherences) < _WORTH_KEEPING * whole:
            break
        chosen = rests[int(np.argmax(coherences))]
        whole = max(whole, *coherences)
    return chosen


def _dependence(sightings: _Sightings, known: list[int], nearest: list[int]) -> list[int]:
    """Further qubits whose product, perhaps with known ones, goes with what the table leaves unexplained."""
    coherence = sightings.coherence(known)
    if coherence > _WORTH_KEEPING:
        return []
    cells, sums, _ = sightings.table(known)
    others = np.where(cells < len(sums) - 1, sums[cells] - sightings.values, 0)  # without the shot's own value
    left = sightings.values * others.conj() if known and coherence > _LEAST_COHERENCE else sightings.values
    everyone = np.flatnonzero(sightings.spins[:-1].any(axis=1))
    for order in range(1, _HIGHEST_ORDER + 1):
        if order > 2 and coherence > _EXPLAINED:
            break
        among = np.intersect1d(everyone, nearest) if order > 2 and nearest else everyone
        found = _best_product(sightings, left, among, order, known)
        if found:
            return found
    return []


def _best_product(sightings: _Sightings, values: Array, among: Array, order: int, known: list[int]) -> list[int]:
    """The new qubits in that product of `order` spins whose correlation with `values` is largest, if it is clear."""
    if len(among) < order:
        return []
    sizes = (order // 2, order - order // 2)
    rows = slice(int(_SEARCH_WORK / (comb(len(among), sizes[0]) + _OVERHEAD) / comb(len(among), sizes[1])))
    if rows.stop < _LEAST_ROWS:
        return []
    halves = [np.array([(*term, -1) for term in combinations(among.tolist(), size)]) for size in sizes]
    first, second = (products(half, sightings.spins[:, rows]).astype(np.float32) for half in halves)
    weighted = values[rows]
    squares = sum(((first * part.astype(np.float32)) @ second.T) ** 2 for part in (weighted.real, weighted.imag))
    are_known = [np.isin(half, [*known, -1]).all(axis=1) for half in halves]
    is_ordered = halves[0].max(axis=1)[:, None] < halves[1][:, 0]
    squares *= is_ordered & ~np.outer(*are_known)
    best = np.unravel_index(np.argmax(squares), squares.shape)
    variance = np.abs(weighted) ** 2 @ (first[best[0]] * second[best[1]]) ** 2
    if squares[best] <= (log(comb(len(among), order)) + _CLEAR) * variance:
        return []
    return [
        qubit for qubit in (*halves[0][best[0]].tolist(), *halves[1][best[1]].tolist()) if qubit not in (*known, -1)
    ]


def _phases_of_order(
    order: int, sightings: list[_Sightings], neighbours: list[list[int]], higher: dict[Term, float]
) -> dict[Term, float]:
    """a in ψ ∝ exp(i a Π bits), for products of `order` bits, once the `higher` ones are taken out."""
    evidence: dict[Term, complex] = defaultdict(complex)
    noise: dict[Term, float] = defaultdict(float)
    for qubit, (each, near) in enumerate(zip(sightings, neighbours, strict=True)):
        known = np.zeros(len(each.values))
        for term, angle in higher.items():
            if qubit in term:
                known += angle * ((1 - each.spins[[other for other in term if other != qubit]]) / 2).prod(axis=0)
        _, sums, shots = each._replace(values=each.values * np.exp(-1j * known)).table(near)
        shape = (2,) * len(near)
        table = (sums / np.sqrt(np.abs(sums).clip(min=1e-9)))[:-1].reshape(shape)  # a full cell counts for more
        for axes in combinations(range(len(near)), order - 1):
            difference = table
            for axis in reversed(axes):
                difference = difference.take(1, axis) * difference.take(0, axis).conj()
            term = tuple(sorted([qubit, *(near[axis] for axis in axes)]))
            evidence[term] += difference.sum()
            noise[term] += _variance(difference, sums[:-1].reshape(shape), shots[:-1].reshape(shape), axes)

    def is_clear(term: Term) -> bool:
        angle = abs(np.angle(evidence[term]))
        return bool(angle > _SMALL_ANGLE and angle * abs(evidence[term]) > _SIGMAS * np.sqrt(noise[term]))

    return {term: float(np.angle(evidence[term])) for term in evidence if order == 1 or is_clear(term)}


def _variance(difference: Array, sums: Array, shots: Array, axes: tuple[int, ...]) -> float:
    """Of the sum of `difference`, across its direction. A cell's phase has the variance 2 shots / |sum|²."""
    of_phases = (2 * shots / (np.abs(sums) ** 2).clip(min=1e-9)).sum(axis=axes)
    return float((np.abs(difference) ** 2 * np.minimum(of_phases, np.pi**2)).sum())


def _in_spins(phases: dict[Term, float], qubits: int) -> Polynomial:
    """bit = (1 - s) / 2."""
    weights: dict[Term, complex] = {(qubit,): 0 for qubit in range(qubits)}
    for term, angle in phases.items():
        for size in range(1, len(term) + 1):
            for part in combinations(term, size):
                weights[part] = weights.get(part, 0) + 1j * angle * (-1) ** size / 2 ** len(term)
    return Polynomial(qubits, tuple(weights), np.array([*weights.values(), 0], complex))
