"""Which terms the network should gain or lose, by the slope of the likelihood in each that it could have."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.turned import TurnedShots
from ketfit.estimators.wavefunction.climb import inverse_root, row_scores, sampled, stride_for
from ketfit.models.wavefunction.likelihood import Block, terms_in
from ketfit.models.wavefunction.network import Polynomial, Term

_HIGHEST_ORDER = 6
_TRIED_FOR_EACH_QUBIT = 25  # joined terms in a round, and at least
_TRIED_AT_LEAST = 1000
_STRONGEST = 12  # terms or neighbours of each qubit, from which new terms are made
_FOR_EACH_ORDER = 0.5  # a term is taken to be weaker by this factor for each qubit that it has
_BY_A_THIRD = 0.1
_FALSE_SHARE = 0.1  # of the terms that are added (Benjamini and Hochberg)
_LEAST_SQUARE = 3.0  # (weight / its error)²: a smaller weight adds more noise than it removes bias
_LEAST_LEFT = 0.02  # of a term's information. A smaller share is not known well from a sample of the shots
_LEAST_VARIANCE = 2.0  # so that a few shots cannot call for a term
_MOST_PARAMETERS = 6000  # beyond, their curvature takes many seconds


class Trial(NamedTuple):
    """A network; which real and imaginary parts of its weights are fitted, shape (2, weights); and its floor."""

    network: Polynomial
    is_free: Array
    floor: float


class Scores(NamedTuple):
    """For the real and imaginary part of each weight: its Fisher information, and (slope / its error)².

    The slope is what is left once the fitted weights have done what they can in its place.
    """

    information: Array
    squares: Array


def revised(trial: Trial, shots: TurnedShots, blocks: Sequence[Block], links: Array | None) -> tuple[Trial, bool]:
    """With the parts that stand out from the noise, and no others; and whether any of them is new."""
    own = len(trial.network.terms)
    wide = trial.network.with_terms([*trial.network.terms, *_candidates(trial.network, links)])
    is_free = np.insert(trial.is_free, [own] * (len(wide.terms) - own), False, axis=1)
    scores = scores_of(wide, trial, shots, blocks)
    squares = np.where(is_free, 0, scores.squares)
    squares[:, -1] = 0
    squares[1] *= shots.turned.any()
    room = min(max(2 * wide.qubits, is_free.sum() // 2), _MOST_PARAMETERS - is_free.sum())
    is_new = _standing_out(squares, room)

    parts = np.stack([wide.weights.real, wide.weights.imag])
    is_weak = parts**2 * scores.information < _LEAST_SQUARE
    is_weak[:, : wide.qubits] = is_weak[:, -1] = False  # each qubit keeps its own weight
    is_free = (is_free & ~is_weak) | is_new
    parts[~is_free] = 0
    is_kept = np.append(is_free[:, :-1].any(axis=0), True)
    network = wide.with_weights(parts[0] + 1j * parts[1])
    kept = network.with_terms(term for term, keep in zip(wide.terms, is_kept, strict=False) if keep)
    return Trial(kept, is_free[:, is_kept], trial.floor), bool(is_new.any())


def scores_of(wide: Polynomial, fitted: Trial, shots: TurnedShots, blocks: Sequence[Block]) -> Scores:
    """`wide` begins with the terms of `fitted`, for which the `blocks` were made."""
    network = fitted.network
    sums = np.zeros((3, 2, len(wide.weights)))
    shared = np.zeros((2, len(network.weights), len(wide.weights)), np.float32)
    orders = np.append(wide.holds.sum(axis=0), 1)
    stride = stride_for(fitted.is_free, blocks, wide.qubits)
    for number, block in enumerate(blocks):
        slopes = block.scored(network.weights, fitted.floor)[1]
        terms = terms_in(block.group, shots, wide)
        rows, counts = sampled(block, stride, number)
        slots, scores = row_scores(terms.only(rows), slopes[..., rows], counts, wide)
        is_own = (slots < len(network.terms)) | (slots == len(wide.terms))
        shared[:, slots[is_own, None].clip(max=len(network.terms)), slots] += scores[:, is_own] @ scores.mT
        information = np.vecdot(scores, scores)
        sums[1][:, slots] += information
        sums[2][:, slots] += information * np.maximum(1, block.group.repeats * orders[slots])
        np.add.at(sums[0], (slice(None), terms.slots), block.gradient(slopes, terms))

    slope, information, variance = sums
    places = np.append(np.arange(len(network.terms)), len(wide.terms))
    left = np.empty_like(slope)
    for part, free in enumerate(map(np.flatnonzero, fitted.is_free)):
        root = inverse_root(shared[part][np.ix_(free, places[free])].astype(float))
        taken = root @ shared[part, free]
        slope[part] -= root @ slope[part, places[free]] @ taken
        left[part] = 1 - np.vecdot(taken.T, taken.T) / information[part].clip(min=1)
    return Scores(information, slope**2 / (variance * left.clip(min=_LEAST_LEFT) + _LEAST_VARIANCE))


def _standing_out(squares: Array, most: int) -> Array:
    ranked = np.sort(squares.ravel())[::-1][: max(0, most)]
    tails = _FALSE_SHARE * np.arange(1, len(ranked) + 1) / squares.size / 2
    passed = np.flatnonzero(ranked > np.array([NormalDist().inv_cdf(tail) for tail in tails]) ** 2)
    return squares >= (ranked[passed[-1]] if len(passed) else np.inf)


def _candidates(network: Polynomial, links: Array | None) -> list[Term]:
    """Every pair; triples of qubits that are close; and larger terms made of strong ones that touch."""
    sizes = np.abs(np.sin(2j * network.weights[:-1])).clip(max=1) * (network.holds.sum(axis=0) > 1)
    pairs = combinations(range(network.qubits), 2)
    known = set(network.terms)
    offered = dict.fromkeys([*pairs, *_triples(network, sizes, links), *_joined(network, sizes)])
    return [term for term in offered if term not in known]


def _triples(network: Polynomial, sizes: Array, links: Array | None) -> Iterator[Term]:
    """Qubits are close by the terms that they share, by the layout's `links`, and by way of a third."""
    direct = np.sqrt((network.holds * sizes) @ network.holds.T).clip(max=1) + (0 if links is None else links)
    np.fill_diagonal(direct, 0)
    closeness = direct + _BY_A_THIRD * direct @ direct
    np.fill_diagonal(closeness, 0)
    for qubit, row in enumerate(closeness):
        close = np.argsort(-row)[: min(_STRONGEST, np.count_nonzero(row))].tolist()
        yield from (tuple(sorted((qubit, *pair))) for pair in combinations(close, 2))


def _joined(network: Polynomial, sizes: Array) -> list[Term]:
    sets = [frozenset(term) for term in network.terms]
    strong = [own[np.argsort(-sizes[own])[:_STRONGEST]] for own in map(np.flatnonzero, network.holds & (sizes > 0))]
    strengths: dict[frozenset[int], float] = {}

    def offer(term: frozenset[int], strength: float) -> None:
        if 2 < len(term) <= _HIGHEST_ORDER and strength > strengths.get(term, 0):
            strengths[term] = strength

    def strongest() -> list[frozenset[int]]:
        ranked = sorted(strengths, key=lambda term: -strengths[term] * _FOR_EACH_ORDER ** len(term))
        return ranked[: max(_TRIED_AT_LEAST, _TRIED_FOR_EACH_QUBIT * network.qubits)]

    for qubit, own in enumerate(strong):
        for first in own:
            offer(sets[first] - {qubit}, sizes[first])
        for first, second in combinations(own, 2):
            offer(sets[first] | sets[second], sizes[first] * sizes[second])
            offer(sets[first] ^ sets[second], sizes[first] * sizes[second])
    for joined, strength in [(term, strengths[term]) for term in strongest()]:
        for third in {third for qubit in joined for third in strong[qubit]}:
            offer(joined | sets[third], strength * sizes[third])
    return [tuple(sorted(term)) for term in strongest()]
