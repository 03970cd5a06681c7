"""Intervals for a channel whose error is Gaussian, with a known covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum import metrics
from ketfit.statistics.interval import UNDETERMINED, Interval, Quantity, Z, student_quantile
from ketfit.statistics.streams import Stream

_DRAWS = 48  # and as many with the opposite sign, which leaves a bias no noise of first order
_OPEN = 0.02  # a quantity with so much slope along an open direction has no value


@dataclass(frozen=True, eq=False)
class GaussianIntervals:
    """`centre` is an estimate with no bias, which need not be positive. `fitted` is the fit itself.

    All are Choi matrices over their trace. The squares of `errors`, along their first axis, sum to the covariance.
    The data say nothing along `open_changes`, each of which has about unit size.
    """

    fitted: Array
    centre: Array
    errors: Array
    open_changes: Array
    seed: int

    @property
    def is_determined(self) -> bool:
        return bool(np.linalg.norm(self.open_changes) < _OPEN)

    def linear(self, observable: Array, low: float, high: float) -> Interval:
        if np.linalg.norm(metrics.expectation(self.open_changes, observable)) > _OPEN:
            return Interval(None, low, high, UNDETERMINED)
        centre = float(np.clip(metrics.expectation(self.centre, observable), low, high))
        half = Z * float(np.linalg.norm(metrics.expectation(self.errors, observable)))
        # Positivity gives the fit less noise and some bias, so the value lies between the two.
        value = (centre + float(metrics.expectation(self.fitted, observable))) / 2
        return _within(value, centre - half, centre + half, low, high)

    def nonlinear(self, quantity: Quantity) -> Interval:
        """It spans the centre's value, and that value less the bias which draws show."""
        if not self.is_determined:
            return Interval(None, quantity.low, quantity.high, UNDETERMINED)
        centre = float(quantity.of(self.centre))
        drawn = quantity.of(self.centre + np.concatenate([self._draws, -self._draws]))
        corrected = centre - float(quantity.largest_bias(drawn.mean() - centre))
        half = student_quantile(_DRAWS) * float(drawn.std())
        bottom, top = np.clip(sorted((centre, corrected)), quantity.low, quantity.high).tolist()
        fitted = float(quantity.of(self.fitted))
        value = min(fitted, max(corrected, quantity.low)) if quantity.kinks == (1,) else fitted
        return _within(value, bottom - half, top + half, quantity.low, quantity.high)

    def purity(self) -> Interval:
        return self.nonlinear(Quantity(metrics.purity, 1 / len(self.centre), 1))

    def error_draws(self) -> tuple[Array, Array]:
        return self.centre, self._draws

    @cached_property
    def _draws(self) -> Array:
        return np.tensordot(Stream.PROBES.of(self.seed).standard_normal((_DRAWS, len(self.errors))), self.errors, 1)


def _within(value: float, bottom: float, top: float, low: float, high: float) -> Interval:
    bottom, top = max(bottom, low), min(top, high)
    return Interval(min(max(value, bottom), top), bottom, top)
