"""Estimates of what the settings measure only in part, by positivity or as a fair sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.metrics import expectation, purity
from ketfit.statistics.fair_sample import fair_sample
from ketfit.statistics.interval import FAIR_SAMPLE, POSITIVITY, Quantity, Spread
from ketfit.statistics.measured import Measured
from ketfit.statistics.open_range import OpenRange

# A quantity has a value if it is left open by less than such a share of its range.
_LITTLE_OPEN = 0.08
_LITTLE_OPEN_NONLINEAR = 0.25  # what is open was doubled for safety, and is often that of a square
_MOST_OPEN = 0.25  # up to here, it is enough to be open by less than the noise
_PINNED = 0.98  # the fidelity at which the settings count as fixing a pure state
_SURE_SAMPLE = 0.9  # the weight at which a large state's sample stands alone
_PURE = 1e-9  # how near to 1 a projector's trace and purity are


class Allowed(NamedTuple):
    """What positivity allows, and whether that is little enough for the `spread` to have a value."""

    spread: Spread
    has_value: bool


@dataclass(frozen=True, eq=False)
class Unmeasured:
    measured: Measured

    @cached_property
    def open(self) -> OpenRange:
        return OpenRange(self.measured.plain)

    def nonlinear(self, quantity: Quantity) -> Allowed:
        reach = self.open.of_nonlinear(quantity)
        return _allowed(self.measured.nonlinear(quantity), reach, quantity.high - quantity.low, _LITTLE_OPEN_NONLINEAR)

    def by_positivity(self, observable: Array, low: float, high: float) -> Allowed | None:
        """None if that is out of reach."""
        measured = self.measured
        if measured.is_refitted:
            if not self.open.is_in_reach:
                return None
            spread = measured.linear_as_fitted(observable, low, high)
            return _allowed(spread, self.open.of_linear(observable), high - low, _LITTLE_OPEN)
        unseen = measured.plain.data.frame.unmeasured_part(observable)
        fitted = float(expectation(measured.plain.rho, unseen))
        spread = measured.linear(observable - unseen + fitted * np.eye(len(unseen)), low, high)
        # The eigenvalues bound the unmeasured part at no cost. Fits give a closer bound, where that is worth it.
        least, most = np.linalg.eigvalsh(unseen)[[0, -1]]
        is_worth_fits = most - least > spread.width and self.open.is_in_reach
        reach = self.open.of_linear(observable) if is_worth_fits else (fitted - least, most - fitted)
        return _allowed(spread, reach, high - low, _LITTLE_OPEN)

    def by_fair_sample(self, observable: Array, low: float, high: float) -> Spread | None:
        """Only for a pure target that these settings would pin down. Otherwise they miss something of it by design.

        A sample can be unlucky, so the interval also holds that of the fit, which fills the gaps by positivity.
        """
        measured = self.measured
        is_projector = abs(purity(observable) - 1) + abs(observable.trace() - 1) < _PURE
        sample = fair_sample(measured.errors, observable) if is_projector and measured.errors.is_usable else None
        if sample is None or not self.open.would_pin(observable, _PINNED):
            return None
        sampled = measured.linear(sample.observable, low, high).with_error(sample.half_width)
        if sample.weight >= _SURE_SAMPLE and not measured.is_refitted:
            return sampled.leaning_on(FAIR_SAMPLE)
        fitted = measured.linear_as_fitted(observable, low, high)
        value = fitted.value + sample.weight * (sampled.value - fitted.value)
        return Spread(value, min(sampled.bottom, fitted.bottom), max(sampled.top, fitted.top), (FAIR_SAMPLE,))


def _allowed(spread: Spread, reach: tuple[float, float], whole: float, little: float) -> Allowed:
    """`reach` is how far the quantity can fall and rise, and `whole` the size of its range."""
    has_value = sum(reach) <= max(little * whole, min(spread.width, _MOST_OPEN * whole))
    return Allowed(spread.extended(*reach).leaning_on(POSITIVITY), has_value)
