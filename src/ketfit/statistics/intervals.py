"""95% intervals for the true state's quantities. They rest on the data alone, whichever method made the fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum import metrics
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import GoodnessOfFit, goodness_of_fit, plainly_fits
from ketfit.statistics.linear_errors import LinearErrors, Moments
from ketfit.statistics.misalignment import systematic_part
from ketfit.statistics.open_range import open_range

Quantity = Callable[[Array], Array]
"""A function of density matrices, shape (..., d, d)."""

Z = 1.959964
# Cai's second-order interval for a count (2005), in units of one event.
_SKEW_SHIFT = Z**2 / 3 + 1 / 6
_SKEW_VARIANCE = Z**2 / 18 + 7 / 36
_REFIT_MARGIN = 1.17
_LEAST_FREEDOM = 3
_LEAST_REFITS = 32
UNDETERMINED = "the measured settings do not determine it"


class Interval(NamedTuple):
    """`value` is None where nothing improves on the fitted one. `systematic` is the half-width due to angle errors."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    systematic: float | None = None


@dataclass(frozen=True, eq=False)
class Intervals:
    experiment: Experiment

    @cached_property
    def goodness(self) -> GoodnessOfFit:
        return goodness_of_fit(self.experiment)

    @cached_property
    def dispersion(self) -> float:
        """How many times the variance exceeds shot noise, where that is significant."""
        if not self.experiment.data.shot_noise or plainly_fits(self.experiment):
            return 1.0
        return self.goodness.dispersion

    def linear(self, observable: Array, low: float, high: float) -> Interval:
        """For Tr(Oρ), which lies between `low` and `high`."""
        if not self.experiment.data.determines(observable):
            return Interval(None, *open_range(self.experiment, observable, self.dispersion), UNDETERMINED)
        quantity = partial(metrics.expectation, observable=observable)
        return self._closed_form(lambda: self._errors.expectation(observable), quantity, low, high)

    def purity(self) -> Interval:
        low = 1 / len(self.experiment.rho)
        return self._closed_form(lambda: self._errors.purity(self.dispersion), metrics.purity, low, 1)

    def refitted(self, quantity: Quantity, low: float, high: float, convex_margin: float) -> Interval:
        """fitted ± (|bias| + 2.3 deviations), from the refits, and `convex_margin` more deviations downwards.

        At a kink, as where a concurrence is 0 or two correlations are equal, refits understate the upward bias.
        For the same reason an interval that comes within two deviations of `low` reaches it.
        """
        if not self.experiment.data.shot_noise:
            return Interval(reason="the values are not counts; give the number of shots, with --shots")
        refits = self.experiment.refits
        fitted = float(quantity(self.experiment.rho))
        if len(refits.states) < _LEAST_REFITS:
            return Interval(reason="there are too many settings to refit them often enough")
        values = quantity(refits.states)
        source = float(quantity(refits.source))
        bias = float(values.mean() - source)
        spread = float(values.std(ddof=1)) * self.dispersion**0.5
        half = abs(bias) * self.dispersion**0.5 + _REFIT_MARGIN * self._quantile * spread + abs(source - fitted)
        bottom = fitted - half - convex_margin * spread if fitted - half - 2 * spread > low else low
        return self._finished(fitted - bias, bottom, fitted + half, quantity, low, high)

    @cached_property
    def _errors(self) -> LinearErrors:
        experiment = self.experiment
        fixed = experiment.data.at_rates_of(experiment.rho)
        return LinearErrors(experiment if fixed is experiment.data else replace(experiment, data=fixed))

    @cached_property
    def _quantile(self) -> float:
        """Student's, where the noise was itself estimated from the scatter."""
        if self.experiment.data.shot_noise and self.dispersion == 1:
            return Z
        freedom = (self.goodness.expected or 0) if self.experiment.data.shot_noise else self._errors.freedom
        return Z + 2.37 / (max(freedom, _LEAST_FREEDOM) - 1.1)  # within 1% of the exact quantile

    def _closed_form(self, moments: Callable[[], Moments], quantity: Quantity, low: float, high: float) -> Interval:
        if not self.experiment.data.shot_noise and self._errors.freedom < _LEAST_FREEDOM:
            reason = "the values are not counts, and too few to show their scatter; give the shots, with --shots"
            return Interval(reason=reason)
        if not self._errors.is_usable:
            return Interval(None, low, high, "the counts are too few to fix the source rate")
        centre, variance, skew = moments()
        centre = min(max(centre, low), high)
        skew = skew * self.dispersion
        half = self._quantile * np.sqrt(variance * self.dispersion + _SKEW_VARIANCE * skew**2)
        middle = centre + _SKEW_SHIFT * skew
        if self.dispersion == 1:
            return self._finished(centre, middle - half, middle + half, quantity, low, high)
        # Under systematic error the linear estimate strays further than the fit, which positivity holds.
        refits = self.experiment.refits
        value = float(quantity(self.experiment.rho) + quantity(refits.source) - quantity(refits.states).mean())
        return self._finished(value, min(middle, value) - half, max(middle, value) + half, quantity, low, high)

    def _finished(
        self, value: float, bottom: float, top: float, quantity: Quantity, low: float, high: float
    ) -> Interval:
        value = min(max(round(value, 13), low), high)
        systematic = None
        below = max(0.0, value - bottom)
        above = max(0.0, top - value)
        errors = self.experiment.calibration_errors
        if len(errors):
            rho = self.experiment.rho
            calibration = Z * np.linalg.norm(quantity(rho + errors) - quantity(rho - errors)) / 2
            below = np.hypot(below, calibration)
            above = np.hypot(above, calibration)
        degrees = self.experiment.data.angle_error
        if degrees:
            systematic = systematic_part(self.experiment, quantity, degrees)
            below = np.hypot(below, systematic)
            above = np.hypot(above, systematic)
        return Interval(float(value), float(max(low, value - below)), float(min(high, value + above)), None, systematic)
