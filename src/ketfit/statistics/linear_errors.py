"""The linear estimate, which has no bias, and the closed-form moments of its error."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.quantum.metrics import expectation, purity
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.streams import Stream

_PSEUDO_EVENTS = 2  # what Wilson's interval adds to a count
_FEW_SHOTS = 5  # at so many in a setting, the fit and the counts weigh equally in a variance
_PURITY_MARGIN = 15  # shots a setting, below which the purity's variance is doubled; above, the margin falls as 1/shots
_RATE_ERROR = 0.25  # relative: a rate known less well cannot be divided by
_PROBE_ENTRIES = 2**15  # in all draws of the error. A large table averages over itself, and needs only one
_MOST_PROBES = 64


class Moments(NamedTuple):
    """An estimate, its variance, and its third cumulant over that variance: the size of a typical rare event."""

    centre: float
    variance: float
    skew: float = 0.0


@dataclass(frozen=True, eq=False)
class LinearErrors:
    experiment: Experiment

    @cached_property
    def matrix(self) -> Array:
        """The linear estimate. Its trace is the source rate, or 1, or d for a channel."""
        data = self.experiment.data
        return data.frame.dual.adjoint(data.frequencies())

    @property
    def is_usable(self) -> bool:
        """Whether the rate is known well enough to divide by."""
        if self.experiment.data.noise.fixes_totals:
            return bool(trace(self.matrix) > 0)
        influence = self._influence(np.eye(len(self.matrix)))
        return bool(trace(self.matrix) > 0 and influence**2 @ self._variances < _RATE_ERROR**2)

    def expectation(self, observable: Array) -> Moments:
        centre = float(expectation(self.matrix, observable) / trace(self.matrix))
        return Moments(centre, *self._spread(observable))

    def purity(self, dispersion: float) -> Moments:
        """Tr ρ² of the linear estimate is too large by the trace of its covariance Σ, and varies by 4 ρΣρ + 2 Tr Σ².

        Gaussian draws of the error give both traces.
        """
        rho = self.experiment.rho
        data = self.experiment.data
        count = int(np.clip(_PROBE_ENTRIES // len(self._variances), 1, _MOST_PROBES))
        noise = Stream.PURITY.of(self.experiment.seed).standard_normal((count, len(self._variances)), np.float32)
        noise = noise * np.sqrt(self._variances)
        if data.noise.fixes_totals:
            noise -= data.noise.exposures(noise) * self._shares
        errors = data.frame.dual.adjoint(noise * self._per_count)
        errors -= trace(errors)[:, None, None] * rho
        second = float((self._influence(errors) ** 2 @ self._variances).mean())
        centre = purity(self.matrix / trace(self.matrix)) - dispersion * purity(errors).mean()
        first, skew = self._spread(2 * rho)
        # With few shots the variance is least just where the purity is overestimated, so it needs a margin.
        margin = 1 + _PURITY_MARGIN / max(_PURITY_MARGIN, data.total / data.settings) * data.shot_noise
        variance = (first + 2 * dispersion * second * (1 + 1 / count)) * margin
        return Moments(float(centre), variance, skew * first * margin / variance if variance else 0.0)

    def _spread(self, observable: Array) -> tuple[float, float]:
        less_mean = observable - expectation(self.experiment.rho, observable) * np.eye(len(observable))
        influence = self._influence(less_mean)
        weighted = influence**2 * self._variances
        variance = float(weighted.sum())
        return variance, float(weighted @ influence) / variance if variance and self.experiment.data.shot_noise else 0.0

    def _influence(self, observable: Array) -> Array:
        """How far one more count in each row moves the estimate of Tr(Oρ), shape (..., rows)."""
        data = self.experiment.data
        weights = data.frame.dual.forward(observable)
        weights = data.noise.centred(weights, self._shares)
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
        fitted = data.means(experiment.noisier(experiment.rho, _PSEUDO_EVENTS))
        return data.counts + (fitted - data.counts) * (_FEW_SHOTS / (shots + _FEW_SHOTS))

    @cached_property
    def _shares(self) -> Array:
        return self._means * self._per_count * trace(self.matrix)

    @cached_property
    def _variances(self) -> Array:
        """Of each row's count. Other values get what their scatter shows: constant, or growing with the mean."""
        data = self.experiment.data
        exposure = self.experiment.exposure
        if data.shot_noise:
            return self._means
        squares = (data.counts - exposure * data.measurement.forward(self.matrix)) ** 2
        scatter = squares.sum() / max(1, self.experiment.spare_rows)
        return scatter * np.maximum(1, self._means / self._means[exposure > 0].mean()) * (exposure > 0)
