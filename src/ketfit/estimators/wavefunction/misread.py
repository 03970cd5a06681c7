"""Z shots with readout error, by stochastic expectation-maximisation.

The true bits are drawn given the model and the bits that were read, and the model is fitted to those, in turn.
"""

from dataclasses import dataclass

import numpy as np

from ketfit.arrays import Array, unique_rows
from ketfit.data.turned import TurnedShots
from ketfit.estimators.wavefunction.growth import Trial
from ketfit.estimators.wavefunction.search import Search
from ketfit.measurement.qubit import basis_effects
from ketfit.models.wavefunction.network import Polynomial, bits_of, spins_of
from ketfit.models.wavefunction.sampling import sweep

_STAGES = 4  # before each, the network may grow
_ROUNDS = 6  # in a stage. The last stage's weights are averaged, against the noise of the draws
_SWEEPS = 2  # in a round
_MOST_BITS = 4_000_000  # of more, a random share is used
_RARE = 1e-9  # the least chance of a reading


@dataclass(frozen=True, eq=False)
class _Guesses:
    """Guesses at each shot's true `spins`. `pull`, shape (n, shots), is ½ ln P(read | 1) / P(read | 0)."""

    spins: Array
    pull: Array

    @classmethod
    def of(cls, read: TurnedShots, rng: np.random.Generator) -> _Guesses:
        share = min(1, _MOST_BITS / (read.qubits * read.counts.sum()))
        rows = np.repeat(np.arange(len(read.counts)), rng.binomial(read.counts.astype(int), share))
        pulls = [
            np.log((born[:, 0] - born[:, 3] + _RARE) / (born[:, 0] + born[:, 3] + _RARE)) / 2 for born in read.born
        ]
        pull = np.array([each.take(picks[rows]) for each, picks in zip(pulls, read.picks, strict=True)])
        return cls(read.spins.take(rows, axis=1), pull)

    def drawn(self, network: Polynomial, rng: np.random.Generator) -> TurnedShots:
        """The chains go on from the last draw."""

        def change(spins: Array, flipped: Array) -> Array:
            return network.change(spins, flipped) + (spins[flipped] * self.pull[flipped]).sum(axis=0)

        spins = self.spins
        for _ in range(_SWEEPS):
            sweep(network, change, spins, rng)
        bits, place = unique_rows(bits_of(spins))
        ideal = (basis_effects("Z").born,) * network.qubits
        return TurnedShots(spins_of(bits), bits.T, np.bincount(place).astype(float), np.zeros(len(bits)), ideal)


def corrected(search: Search) -> Trial:
    """It leaves the last draws as the search's shots."""
    rng = np.random.default_rng(search.seed)
    kept, held = (_Guesses.of(each, rng) for each in (search.kept, search.held))
    trial = search.start()
    if trial.network.centre is None:  # otherwise the start is nearer to the truth than the bits that were read
        trial = search.grown(search.first(trial))
    for stage in range(_STAGES):
        trial = search.grown(trial) if stage else trial
        weights = []
        for _ in range(_ROUNDS):
            search.kept = kept.drawn(trial.network, rng)
            search.held = held.drawn(trial.network, rng)
            trial = search.fitted(trial)
            weights.append(trial.network.weights)
    return trial._replace(network=trial.network.with_weights(np.mean(weights[_ROUNDS // 2 :], axis=0)))
