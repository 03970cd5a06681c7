"""The search for a network: it grows while the held-out shots bear that out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ketfit.arrays import Array
from ketfit.data.turned import MOST_TOGETHER, TurnedShots
from ketfit.estimators.iterative.holding import MARGIN_NATS
from ketfit.estimators.wavefunction.climb import LEAST_FLOOR, Climber, likeliest_floor
from ketfit.estimators.wavefunction.growth import Trial, revised
from ketfit.estimators.wavefunction.start import started
from ketfit.models.wavefunction.likelihood import Block, blocks_of
from ketfit.models.wavefunction.network import Polynomial
from ketfit.training.trainer import Progress

_PHASE_FLOOR = 0.85  # the logarithm is then nearly linear, and a single phase has no local optimum
_FIRST_FLOOR = 0.1  # while terms are missing, many outcomes look impossible
_MOST_ROUNDS = 12
_NARROW = 0.4  # the variance of the number of ones, over that for independent qubits, from which it counts as fixed
_FIRST_NARROWING = -3.0  # λ. With a weaker one, other numbers of ones would lead the first phases astray


@dataclass
class Search:
    """`links` are the layout's. `blocks` are those of the `kept` shots, for the network that was fitted last."""

    kept: TurnedShots
    held: TurnedShots
    links: Array | None
    climber: Climber
    seed: int
    progress: Progress | None
    blocks: Sequence[Block] = ()

    def start(self) -> Trial:
        """The terms of the large phases, and a pair for each link. Nothing is fitted yet."""
        network = started(self.kept, self.links, np.random.default_rng(self.seed))
        links = np.zeros((network.qubits,) * 2) if self.links is None else self.links
        if self.kept.turned.mean() > network.qubits / 2 and network.qubits <= MOST_TOGETHER:
            links = np.ones_like(links)  # a term that joins two turned qubits is not found by its slope
        pairs = map(tuple, np.argwhere(np.triu(links, 1)).tolist())
        network = network.with_terms(dict.fromkeys([*network.terms, *pairs]))
        centre = _fixed_ones(self.kept)
        weights = np.append(network.weights[:-1], 0 if centre is None else _FIRST_NARROWING)
        is_free = np.ones((2, len(weights)), bool)
        is_free[:, -1] = centre is not None, False
        is_free[1] &= self.kept.turned.any()
        return Trial(replace(network, weights=weights, centre=centre), is_free, LEAST_FLOOR)

    def first(self, start: Trial) -> Trial:
        if not self.kept.turned.any():  # Z alone cannot tell random outcomes from those of a pure state
            return self.fitted(start)
        network, is_free, _ = start
        self._prepare(network)
        network = self.climber.climbed(network, is_free & [[False], [True]], self.blocks, _PHASE_FLOOR)
        network = self.climber.climbed(network, is_free, self.blocks, _FIRST_FLOOR)
        floor = likeliest_floor(network, self.blocks)
        return self._settled(Trial(self.climber.climbed(network, is_free, self.blocks, floor), is_free, floor))

    def fitted(self, trial: Trial) -> Trial:
        self._prepare(trial.network)
        network = self.climber.climbed(trial.network, trial.is_free, self.blocks, trial.floor)
        return self._settled(trial._replace(network=network))

    def _settled(self, trial: Trial) -> Trial:
        """With the floor lowered as far as the shots allow."""
        while trial.floor > LEAST_FLOOR and (floor := likeliest_floor(trial.network, self.blocks)) < trial.floor:
            trial = Trial(self.climber.climbed(trial.network, trial.is_free, self.blocks, floor), trial.is_free, floor)
        return trial

    def _prepare(self, network: Polynomial) -> None:
        self.blocks = ()  # to free their memory first
        self.blocks = list(blocks_of(self.kept, network, self.seed))

    def grown(self, best: Trial) -> Trial:
        for number in range(_MOST_ROUNDS):
            if self.progress:
                self.progress(1 - 0.7 ** (number + 1), f"{best.is_free.sum():,} parameters")
            trial, has_grown = revised(best, self.kept, self.blocks, self.links)
            trial = self.fitted(trial)
            gain = self._gain(trial, best)
            if gain < -MARGIN_NATS:
                return self.fitted(best)
            best = trial
            if gain < MARGIN_NATS or not has_grown:
                break
        return best

    def _gain(self, trial: Trial, other: Trial) -> float:
        """On the held-out shots, in groups that suit both networks."""
        both = trial.network.with_terms(dict.fromkeys([*trial.network.terms, *other.network.terms]))
        weights = other.network.with_terms(both.terms).weights
        return sum(
            block.log_likelihood(block.scored(both.weights, trial.floor)[0] / block.scored(weights, other.floor)[0])
            for block in blocks_of(self.held, both, self.seed)
        )


def _fixed_ones(shots: TurnedShots) -> int | None:
    """The number of ones, if it hardly varies. That couples all qubits, so few may be turned at a time."""
    if shots.turned.max() >= MOST_TOGETHER or shots.qubits < 2:
        return None
    excess = np.zeros(len(shots.counts))
    ones = misread = independent = 0.0
    for born, picks, spins in zip(shots.born, shots.picks, shots.spins, strict=False):
        counts = shots.counts * (spins != 0)
        unbiased = np.divide(1 - born[:, 0], born[:, 3], out=np.zeros(len(born)), where=born[:, 3] != 0)
        bits = (1 - unbiased.take(picks)) / 2 * (spins != 0)  # its mean is the true bit, despite readout error
        share = counts @ bits / max(1, counts.sum())
        excess += (bits - share) * (spins != 0)
        ones += share
        misread += counts @ (bits**2 - bits)
        independent += counts.sum() * share * (1 - share)
    return round(ones) if shots.counts @ excess**2 - misread < _NARROW * independent else None
