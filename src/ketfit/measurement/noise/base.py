"""A noise model alone knows the mean counts, the likelihood, the draws and the certificate."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.base import Measurement, Relaid
from ketfit.measurement.likelihood import StateLikelihood

TINY = 1e-300  # keeps 0/0 at 0
_CHUNK = 2**18  # rows whose logarithms are held at once


@dataclass(frozen=True, eq=False)
class Noise(ABC):
    """The statistics of the rows of `measurement`. Probabilities Tr(E_k ρ) and counts have shape (..., rows).

    Without `shot_noise` the values are not counts of events. They are fitted by the same formulas, and nothing is
    claimed about their scatter.
    """

    name: ClassVar[str]
    fixes_totals: ClassVar[bool]
    """Whether each setting's total was fixed in advance, so that a row that is left out was seen 0 times."""

    measurement: Measurement
    shot_noise: bool = field(default=True, kw_only=True)

    @abstractmethod
    def exposures(self, counts: Array) -> Array:
        """What each row's probability is multiplied by: its time, or its setting's shots. 0 if not measured."""

    @property
    @abstractmethod
    def stated_times(self) -> Array | None:
        """For how long each row was counted, if that is known."""

    def timed(self, counts: Array) -> Self:
        """With `stated_times`: 1 unless the data say, and 0 for a row that was not measured."""
        return self

    @abstractmethod
    def measured(self, counts: Array) -> Array | None:
        """Which rows were measured; None for all."""

    @abstractmethod
    def settings(self, counts: Array) -> int:
        """How many bases, groups or projectors were measured."""

    @abstractmethod
    def free_totals(self, counts: Array) -> int:
        """How many totals the model takes as they came."""

    @abstractmethod
    def frequencies(self, counts: Array) -> Array:
        """Estimates of the probabilities, up to one common factor; 0 where not measured."""

    @abstractmethod
    def shares(self, probabilities: Array, counts: Array) -> Array:
        """The chance of each row, among those that share a total."""

    @abstractmethod
    def likelihood(self, counts: Array) -> StateLikelihood:
        """What the solver climbs, for counts of shape (batch, rows). It gives the certificate."""

    @abstractmethod
    def draw(self, probabilities: Array, counts: Array, rng: np.random.Generator) -> Array:
        """The counts of a new experiment of the same size as `counts`."""

    @abstractmethod
    def resample(self, counts: Array, rng: np.random.Generator) -> Array:
        """The same, with the measured frequencies as the probabilities."""

    @abstractmethod
    def repeats(self, means: Array, counts: Array, rng: np.random.Generator, number: int) -> Array:
        """Repeats of the experiment that keep its total, shape (number, rows). Each may have its own `means`."""

    @abstractmethod
    def centred(self, values: Array, shares: Array) -> Array:
        """The weights that `values` have on the counts, once the fixed totals are allowed for."""

    @abstractmethod
    def moved(self, rows: Array | slice, to: Relaid) -> Self:
        """For some `rows` at their places in another measurement."""

    @abstractmethod
    def with_one_rate(self, counts: Array) -> Noise:
        """The model in which one source fed every setting, so that their totals show loss."""

    @abstractmethod
    def describe(self, settings: int) -> str: ...

    @abstractmethod
    def arrays(self) -> dict[str, Array | None]:
        """Its fields beyond those of this class, by name."""

    @property
    def batch_key(self) -> Hashable | None:
        """Equal where likelihoods differ only in their counts; None for data that are fitted alone."""
        own = tuple(None if array is None else array.tobytes() for array in self.arrays().values())
        key = self.measurement.batch_key
        return None if key is None else (self.name, key, own)

    def means(self, probabilities: Array, counts: Array) -> Array:
        """The expected counts, at the source rate that suits `counts` best. It may overwrite `probabilities`."""
        means = probabilities.clip(0, np.inf, out=probabilities)
        means *= self.exposures(counts)
        means *= counts.sum(axis=-1, keepdims=True, dtype=float) / means.sum(axis=-1, keepdims=True)
        return means

    def smooth_means(self, probabilities: Array, counts: Array) -> Array:
        """As `means`, but carried on below zero, so that they have a slope there."""
        signal = self.gains(probabilities, counts) * probabilities
        return signal if self.background_counts is None else signal + self.background_counts

    def gains(self, probabilities: Array, counts: Array) -> Array:
        """Each row's mean signal at probability 1, at the source rate that suits `counts` best."""
        exposures = self.exposures(counts)
        expected = np.vecdot(probabilities.clip(min=0), exposures)
        return exposures * (counts.sum(axis=-1, dtype=float) / expected)[..., None]

    def summed(self, values: Array) -> Array:
        """Each row's copy of the sum over the rows that share its free total."""
        return values.sum(axis=-1, keepdims=True, dtype=float)

    def log_likelihood(self, probabilities: Array, counts: Array) -> Array:
        """Σ n ln(share); -inf where an outcome that was seen has no positive probability."""
        return summed_logs(self.shares(probabilities, counts), counts)

    def at_rates_of(self, probabilities: Array, counts: Array) -> Noise:
        """The model with any rates of single settings fixed, so that `frequencies` share one factor."""
        return self

    def thinned(self, share: float) -> Self:
        """For data that keep a random `share` of the events."""
        return self

    @property
    def is_plain(self) -> bool:
        """Whether the means are simply the probabilities times the exposures, times one rate."""
        return True

    @property
    def has_hidden_rates(self) -> bool:
        """Whether `at_rates_of` changes anything."""
        return False

    @property
    def background_counts(self) -> Array | None:
        """The mean counts that each row gets with no source, if any."""
        return None


def summed_logs(shares: Array, counts: Array) -> Array:
    """Σ n ln(share) over the last axis, where a row that was never seen counts for nothing."""
    total = np.zeros(np.broadcast_shapes(shares.shape, counts.shape)[:-1])
    for start in range(0, counts.shape[-1], _CHUNK):
        seen = counts[..., start : start + _CHUNK]
        positive = np.where(seen > 0, shares[..., start : start + _CHUNK].clip(min=0), 1)
        with np.errstate(divide="ignore"):
            total += np.vecdot(seen, np.log(positive))
    return total


def placed(values: Array, rows: Array | slice, to: Relaid) -> Array:
    """The `values` of some `rows`, at their places in another measurement, with zeros elsewhere."""
    return np.bincount(to.places, values[rows], to.measurement.rows)
