"""The linear estimate, which has no bias, and the closed-form moments of its error."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.quantum.metrics import expectation, purity
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.interval import Spread
from ketfit.statistics.streams import Stream

_PSEUDO_EVENTS = 2  # what Wilson's interval adds to a count
_FEW_SHOTS = 5  # at so many in a setting, the fit and the counts weigh equally in a variance
_PURITY_MARGIN = 15  # shots a setting, below which the purity's variance is doubled; above, the margin falls as 1/shots
_RATE_ERROR = 0.25  # relative: a rate known less well cannot be divided by
_PROBE_ENTRIES = 2**15  # in all draws of the error. A large table averages over itself, and needs few
_LEAST_PROBES = 4
_MOST_PROBES = 64


class Moments(NamedTuple):
    """An estimate, its variance, and its third cumulant over that variance: the size of a typical rare event."""

    centre: float
    variance: float
    skew: float = 0.0

    def spread(self, quantile: float, low: float, high: float) -> Spread:
        """Cai's second-order interval for a count (2005), in units of one event."""
        centre = min(max(self.centre, low), high)
        half = quantile * np.sqrt(self.variance + (quantile**2 / 18 + 7 / 36) * self.skew**2)
        middle = min(max(centre + (quantile**2 / 3 + 1 / 6) * self.skew, low), high)
        return Spread(centre, min(centre, middle - half), max(centre, middle + half))


@dataclass(frozen=True, eq=False)
class LinearErrors:
    experiment: Experiment

    @classmethod
    def of(cls, experiment: Experiment) -> LinearErrors:
        """With any rates of single settings held at their fitted values."""
        fixed = experiment.data.at_rates_of(experiment.rho)
        return cls(
            experiment if fixed is experiment.data else replace(experiment, data=fixed, excess=experiment.scatter)
        )

    @cached_property
    def matrix(self) -> Array:
        """The linear estimate. Its trace is the source rate, or 1, or d for a channel."""
        experiment = self.experiment
        if experiment.frame.is_well_conditioned:
            # Only the noise goes through the rough inversion, so its error is a small share of that noise.
            frequencies = experiment.data.frequencies()
            probabilities = experiment.frame.masked(experiment.data.measurement.forward(experiment.rho))
            rate = frequencies.sum() / probabilities.sum()
            return rate * experiment.rho + experiment.frame.rough_dual.adjoint(frequencies - rate * probabilities)
        parts = (piece.frame.dual.adjoint(piece.data.frequencies()) for piece in self.experiment.pieces())
        return reduce(np.add, parts)

    @cached_property
    def is_usable(self) -> bool:
        """Whether the rate is known well enough to divide by."""
        data = self.experiment.data
        identity = np.eye(len(self.matrix))
        if trace(self.matrix) <= 0 or not data.frame.determines(identity):
            return False
        return data.noise.fixes_totals or self._shot_variance(identity) < _RATE_ERROR**2

    def expectation(self, observable: Array) -> Moments:
        centre = float(expectation(self.matrix, observable) / trace(self.matrix))
        return Moments(centre, *self._spread(observable))

    def expectations_for(self, counts: Array, observable: Array) -> Array:
        """The same estimate from other `counts` of this experiment, shape (batch, rows)."""
        frequencies = self.experiment.data.noise.frequencies(counts)
        rates = frequencies @ self._rate_weights
        return frequencies @ self.experiment.frame.rough_dual.forward(observable) / np.where(rates > 0, rates, np.inf)

    def purity(self) -> Moments:
        """Tr ρ² of the linear estimate is too large by the trace of its covariance Σ, and varies by 4 ρΣρ + 2 Tr Σ²."""
        data = self.experiment.data
        centre = purity(self.matrix / trace(self.matrix)) - purity(self.probes).mean()
        first, skew = self._spread(2 * self.experiment.rho)
        second = self._second_order_variance()
        # With few shots the variance is least just where the purity is overestimated, so it needs a margin.
        margin = 1 + _PURITY_MARGIN / max(_PURITY_MARGIN, data.total / data.settings) * data.shot_noise
        variance = (first + 2 * second * (1 + 1 / len(self.probes))) * margin
        return Moments(float(centre), variance, skew * first * margin / variance if variance else 0.0)

    @cached_property
    def probes(self) -> Array:
        """Gaussian draws of the estimate's error, shape (probes, d, d).

        They have the covariance that the counts themselves show, which has no bias whatever the state. Taking it off
        a square leaves the mean over pairs of distinct shots.
        """
        experiment = self.experiment
        count = int(np.clip(_PROBE_ENTRIES // len(experiment.data.counts), _LEAST_PROBES, _MOST_PROBES))
        rng = Stream.PROBES.of(experiment.seed)
        errors = reduce(np.add, (rows.errors(count, rng) for rows in self._rows()))
        return errors - trace(errors)[:, None, None] * experiment.rho

    def _second_order_variance(self) -> float:
        """Tr Σ², from as many probes as a table of this size needs."""
        count = max(1, _PROBE_ENTRIES // len(self.experiment.data.counts))
        shot_noise = self._shot_variance(self.probes[:count])
        if not self.experiment.scatter:
            return shot_noise
        overlaps = expectation(self.probes[1:], self.probes[:-1])
        return max(shot_noise, float(np.mean(overlaps**2)))

    def _shot_variance(self, observables: Array) -> float:
        """Of the estimate of Tr(Oρ), as a mean over any batch of `observables`."""
        return sum(float((rows.influence(observables) ** 2 @ rows.variances).mean()) for rows in self._rows())

    def _spread(self, observable: Array) -> tuple[float, float]:
        less_mean = observable - expectation(self.experiment.rho, observable) * np.eye(len(observable))
        variance = third = 0.0
        for rows in self._rows():
            influence = rows.influence(less_mean)
            weighted = influence**2 * rows.variances
            variance += float(weighted.sum()) + sum(each.of_sum(influence) for each in self.experiment.scatter)
            third += float(weighted @ influence)
        return variance, third / variance if variance and self.experiment.data.shot_noise else 0.0

    def _rows(self) -> Iterable[_RowErrors]:
        if not self.experiment.is_in_pieces:
            return [self._all_rows]
        return (replace(self._all_rows, experiment=piece) for piece in self.experiment.pieces())

    @cached_property
    def _all_rows(self) -> _RowErrors:
        return _RowErrors(self.experiment, self.matrix, self.experiment.noisier(self.experiment.rho, _PSEUDO_EVENTS))

    @cached_property
    def _rate_weights(self) -> Array:
        return self.experiment.frame.rough_dual.forward(np.eye(len(self.matrix)))


@dataclass(frozen=True, eq=False)
class _RowErrors:
    """What the rows of one piece add to the error of the linear estimate `matrix`. Variances come from `likely`."""

    experiment: Experiment
    matrix: Array
    likely: Array

    def errors(self, count: int, rng: np.random.Generator) -> Array:
        """Draws of shape (count, d, d)."""
        experiment = self.experiment
        data = experiment.data
        noise = rng.standard_normal((count, len(data.counts)), np.float32)
        noise *= np.sqrt(data.counts if data.shot_noise else self.variances, dtype=np.float32)
        if data.noise.fixes_totals:
            # A setting's one shot has no other to be compared with, so it is left as it is.
            shots = data.measurement.per_setting(data.counts)
            others = (shots - 1).clip(min=0) if data.shot_noise else shots
            centres = data.measurement.per_setting(noise) * np.divide(1, shots, np.zeros(len(shots)), where=others > 0)
            noise -= data.measurement.per_row(centres) * data.counts
            noise *= data.measurement.per_row(np.sqrt(np.divide(shots, others, np.ones(len(shots)), where=others > 0)))
        changes = noise + sum(each.draw(count, rng) for each in experiment.scatter)
        return experiment.frame.rough_dual.adjoint(changes * self._per_count)

    def influence(self, observable: Array) -> Array:
        """How far one more count in each row moves the estimate of Tr(Oρ), shape (..., rows)."""
        weights = self.experiment.frame.rough_dual.forward(observable)
        weights = self.experiment.data.noise.centred(weights, self._shares)
        weights *= self._per_count
        return weights

    @cached_property
    def _per_count(self) -> Array:
        exposure = self.experiment.exposure
        return np.divide(1 / trace(self.matrix), exposure, np.zeros(len(exposure)), where=exposure > 0)

    @cached_property
    def _means(self) -> Array:
        """The counts themselves where a setting has many, since the fit is often too sure of rare outcomes."""
        experiment = self.experiment
        data = self.experiment.data
        if not data.shot_noise:
            return experiment.means
        shots = experiment.exposure if data.noise.fixes_totals else data.total / data.settings
        fitted = data.means(self.likely)
        return data.counts + (fitted - data.counts) * (_FEW_SHOTS / (shots + _FEW_SHOTS))

    @cached_property
    def _shares(self) -> Array:
        return self._means * self._per_count * trace(self.matrix)

    @cached_property
    def variances(self) -> Array:
        """Of each row's count. Other values get what their scatter shows: constant, or growing with the mean."""
        data = self.experiment.data
        exposure = self.experiment.exposure
        if data.shot_noise:
            return self._means
        squares = (data.counts - exposure * data.measurement.forward(self.matrix)) ** 2
        scatter = squares.sum() / max(1, self.experiment.spare_rows)
        return scatter * np.maximum(1, self._means / self._means[exposure > 0].mean()) * (exposure > 0)
