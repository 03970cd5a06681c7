"""95% intervals for the true state's quantities. They rest on the data alone, whichever method made the fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import for_user
from ketfit.quantum import metrics
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import GoodnessOfFit, goodness_of_fit, plainly_fits, with_repeats
from ketfit.statistics.linear_errors import LinearErrors, Moments
from ketfit.statistics.misalignment import systematic_part
from ketfit.statistics.open_range import open_range

Quantity = Callable[[Array], Array]
"""A function of density matrices, shape (..., d, d)."""

Z = 1.959964  # the normal quantile of a 95% interval
# Cai's second-order interval for a count (2005), in units of one event.
_SKEW_SHIFT = Z**2 / 3 + 1 / 6
_SKEW_VARIANCE = Z**2 / 18 + 7 / 36
_REFIT_MARGIN = 1.17
"""A hundred refits give their spread to 7%, and from a state a little off the truth. This makes the 1.96 deviations
2.3, at which every cell of benchmarks/interval_coverage.py covers."""
_NEAR_THE_FLOOR = 2  # deviations
_LEAST_FREEDOM = 3  # with fewer, Student's distribution has no variance
_LEAST_REFITS = 32  # to give a deviation to an eighth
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
        return with_repeats(goodness_of_fit(self.experiment), self.experiment.data)

    @cached_property
    def dispersion(self) -> float:
        """How many times the variance exceeds shot noise, where that is significant."""
        data = self.experiment.data
        if not data.shot_noise or (data.repeats is None and plainly_fits(self.experiment)):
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
            return Interval(reason=f"the values are not counts{self._shots_advice}")
        refits = self.experiment.refits
        fitted = float(quantity(self.experiment.rho))
        if len(refits.states) < _LEAST_REFITS:
            return Interval(reason="there are too many settings to refit them often enough")
        values = quantity(refits.states)
        source = float(quantity(refits.source))
        bias = float(values.mean() - source)
        spread = float(values.std(ddof=1)) * self.dispersion**0.5
        half = abs(bias) * self.dispersion**0.5 + _REFIT_MARGIN * self._quantile * spread + abs(source - fitted)
        bottom = fitted - half - convex_margin * spread if fitted - half - _NEAR_THE_FLOOR * spread > low else low
        return self._finished(fitted - bias, bottom, fitted + half, quantity, low, high)

    @property
    def _shots_advice(self) -> str:
        whole_bases = self.experiment.data.noise.fixes_totals
        return (
            f"; give the shots behind each basis, with {for_user('--shots', 'Counts.with_shots')}"
            if whole_bases
            else ""
        )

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
        freedom = (self.goodness.expected or 0) if self.experiment.data.shot_noise else self.experiment.spare_rows
        from scipy.special import stdtrit

        return float(stdtrit(max(freedom, _LEAST_FREEDOM), 0.975))

    def _closed_form(self, moments: Callable[[], Moments], quantity: Quantity, low: float, high: float) -> Interval:
        if not self.experiment.data.shot_noise and self.experiment.spare_rows < _LEAST_FREEDOM:
            reason = f"the values are not counts, and too few to show their scatter{self._shots_advice}"
            return Interval(reason=reason)
        if not self._errors.is_usable:
            return Interval(None, low, high, "the counts are too few to fix the source rate")
        centre, variance, skew = moments()
        centre = min(max(centre, low), high)
        skew = skew * self.dispersion
        half = self._quantile * np.sqrt(variance * self.dispersion + _SKEW_VARIANCE * skew**2)
        middle = min(max(centre + _SKEW_SHIFT * skew, low), high)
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
        degrees = self.experiment.data.setup.angle_error
        if degrees:
            systematic = systematic_part(self.experiment, quantity, degrees)
            below = np.hypot(below, systematic)
            above = np.hypot(above, systematic)
        return Interval(float(value), float(max(low, value - below)), float(min(high, value + above)), None, systematic)
