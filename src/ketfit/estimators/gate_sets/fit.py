"""A gate set from its sequences: the ascent, a second try if that lost its way, and the gauge."""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.sequences import Sequences
from ketfit.estimators.gate_sets.ascent import Stages, likeliest
from ketfit.estimators.gate_sets.gauge import Gauge
from ketfit.measurement.noise.softened import softened
from ketfit.quantum.gate_set import GateSet
from ketfit.training.trainer import Progress

_TRIES = (Stages(first=4, growth=4), Stages(first=2, growth=2))
# The share of the contrast between sequences of one length that a fit leaves unexplained:
_DOUBTFUL = 0.03  # above this it may be on a wrong fringe,
_LOST = 0.3  # and above this it describes nothing
_NOISE = 1.0  # nats for each outcome: twice what shot noise leaves
_CHANCE = 25  # nats more, for a length with few sequences
_SHORTEST_GROUP = 4  # gates


class Found(NamedTuple):
    """`lost_at` is the length from which the set does not describe the counts, if there is one."""

    model: GateSet
    converged: bool
    steps: int
    lost_at: int | None


def fitted_set(data: Sequences, ideal: GateSet, positive: bool, progress: Progress | None) -> Found:
    tries = []
    for stages in _TRIES:
        descent, likelihood = likeliest(data, ideal, positive, stages, progress)
        costs = softened(data.counts, likelihood.means(descent.point.model)).cost.sum(axis=1)
        shares = {
            int(data.lengths[rows].min()): _unexplained(data.counts[rows], costs[rows]) for rows in by_length(data)
        }
        tries.append((costs.sum(), descent, shares))
        if descent.converged and max(shares.values()) < _DOUBTFUL:
            break
    _, descent, shares = min(tries, key=lambda each: each[0])
    lost_at = next((length for length, share in shares.items() if share > _LOST), None)
    if np.argmax(descent.point.model.effects @ descent.point.model.state):
        lost_at = 0  # with no gate at all, the usual outcome is not 0
    gauge = Gauge(ideal)
    model = gauge.fixed_while_positive(descent.point.model) if positive else gauge.fixed(descent.point.model)
    return Found(model, descent.converged and lost_at is None, descent.steps, lost_at)


def by_length(data: Sequences) -> list[Array]:
    """The rows nearest to each power of two in length, shortest first."""
    powers = np.log2(data.lengths.clip(min=_SHORTEST_GROUP)).round()
    return [np.flatnonzero(powers == power) for power in np.unique(powers)]


def _unexplained(counts: Array, costs: Array) -> float:
    excess = costs.sum() - _NOISE * (counts.size - len(counts)) - _CHANCE
    alike = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / counts.sum()
    return float(excess / max(excess, softened(counts, alike).cost.sum())) if excess > 0 else 0.0
