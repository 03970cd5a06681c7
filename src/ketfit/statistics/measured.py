"""Estimates of what the settings measure: by closed forms where those are efficient, and by refits elsewhere."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array
from ketfit.statistics.bootstrap import Bootstrap
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.interval import Quantity, Spread, Z, student_quantile
from ketfit.statistics.large import OneRefit
from ketfit.statistics.linear_errors import LinearErrors, Moments

_EFFICIENT = 1.25  # a closed form is kept while its mean squared error is within this factor of the best
_APART = 3  # variances of the linear estimate, beyond which its distance from the fit is put down to the fit,
_MOST_UNDERSTATED = 9  # but only up to so many times the squared bias that refits suggest,
_TOO_NOISY = 0.2  # and not if that is under this share of the variance: the linear estimate is then no judge of the fit


@dataclass(frozen=True, eq=False)
class Measured:
    """`plain` has any misfit in its draws. `weighted` is the same, with its rows weighted by that if it is small."""

    plain: Experiment
    weighted: Experiment

    @property
    def is_refitted(self) -> bool:
        """Whether refits alone give every interval. If not, the linear estimate is needed."""
        return self.plain.is_small and self.plain.data.shot_noise

    @cached_property
    def errors(self) -> LinearErrors:
        return LinearErrors.of(self.plain)

    def linear(self, observable: Array, low: float, high: float) -> Spread:
        """For a combination of the effects: the linear estimate where that is efficient, or else the damped step."""
        if not self.is_refitted:
            quantity = Quantity.mean_of(observable, low, high)
            corrected = self._corrected(observable, quantity) if self.plain.data.shot_noise else None
            return self._closed_form(self.errors.expectation(observable), quantity, corrected)
        found = self._bootstrap.linear(observable, low, high)
        if not self.errors.is_usable:
            return found.spread
        linear = self.errors.expectations_for(self.weighted.unweighted(self._bootstrap.counts), observable)
        closed = self.errors.expectation(observable).spread(Z, low, high)
        if self._bootstrap.risk(linear, observable, low, high) <= _EFFICIENT * found.risk:
            return closed
        is_narrower = closed.width < found.spread.width and closed.bottom < found.spread.value < closed.top
        return closed._replace(value=found.spread.value) if is_narrower else found.spread

    def linear_as_fitted(self, observable: Array, low: float, high: float) -> Spread:
        """For any observable. What was not measured of it is taken as the fit has it."""
        if self.is_refitted:
            return self._bootstrap.linear(observable, low, high).spread
        return self.nonlinear(Quantity.mean_of(observable, low, high))

    def purity(self, quantity: Quantity) -> Spread:
        if self.is_refitted and not self.errors.is_usable:
            return self.nonlinear(quantity)
        moments = self.errors.purity()
        if not self.is_refitted:
            # The likely state takes off more of the purity's large bias than a few refits do.
            corrected = self._large.corrected(quantity, 2 * self.plain.rho) if self.plain.data.shot_noise else None
            return self._closed_form(moments, quantity, corrected)
        found = self._bootstrap.nonlinear(quantity)
        is_efficient = self.weighted is self.plain and moments.variance <= _EFFICIENT * found.risk
        return moments.spread(Z, quantity.low, quantity.high) if is_efficient else found.spread

    def nonlinear(self, quantity: Quantity) -> Spread:
        return (self._bootstrap if self.plain.refit_count > 1 else self._large).nonlinear(quantity).spread

    def _corrected(self, observable: Array, quantity: Quantity) -> tuple[float, float]:
        """The fitted Tr(Oρ) less its bias, and the square of what may be left."""
        if self.plain.refit_count == 1:
            return self._large.corrected(quantity, observable)
        found = self._bootstrap.nonlinear(quantity)
        return found.spread.value, found.doubt

    def _closed_form(self, moments: Moments, quantity: Quantity, corrected: tuple[float, float] | None) -> Spread:
        """The linear estimate's interval. Its value is the `corrected` fit's, moved towards the linear one.

        The fit has the same noise, but less of it, so only its possible bias is a reason to move. Values that are
        not counts have no correction.
        """
        quantile = Z
        if corrected is None:
            quantile = student_quantile(self.plain.spare_rows)  # the noise is known only from the scatter
        fitted, doubt = corrected or (float(quantity.of(self.plain.rho)), 0.0)
        closed = moments.spread(quantile, quantity.low, quantity.high)
        apart = (fitted - closed.value) ** 2 - _APART * moments.variance
        most = _MOST_UNDERSTATED * doubt if doubt > _TOO_NOISY * moments.variance else doubt
        doubt = float(np.clip(apart, doubt, most if corrected else np.inf))
        share = doubt / (doubt + moments.variance) if moments.variance else 1.0
        return closed._replace(value=fitted + share * (closed.value - fitted))

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.weighted)

    @cached_property
    def _large(self) -> OneRefit:
        return OneRefit(self.plain, self.errors)
