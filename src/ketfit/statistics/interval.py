"""An estimate with its 95% interval, and what it takes for granted."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import NamedTuple, Protocol

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.metrics import expectation

Z = 1.959964  # the normal quantile of a 95% interval
_KINK_BIAS = 2.8
"""Noise of size D makes a distance of 0 come out as D. Refits from there give √2 D, and so show only D / 2.4.
Positivity hides a little more."""
UNDETERMINED = "the measured settings do not determine it"
POSITIVITY = "positivity"
FEW_ERRORS = "the errors being local or white"
FAIR_SAMPLE = "the bases being a fair sample"
RANDOM_STABILISERS = "the stabilisers having been drawn at random"


def student_quantile(freedom: float) -> float:
    """That of a 95% interval, by Fisher's series: within 0.2% from 3 degrees of freedom on, with no import of SciPy."""
    terms = (
        Z,
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
        (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
    )
    return sum(term / freedom**order for order, term in enumerate(terms))


class Quantity(NamedTuple):
    """A function `of` matrices (..., d, d) with unit trace, whose values lie between `low` and `high`.

    At a kink, as a distance has at zero, it can be more biased than refits show. `kinks` has the signs of such biases.
    `target` is a matrix that it compares the state with, if any.
    """

    of: Callable[[Array], Array]
    low: float
    high: float
    kinks: tuple[int, ...] = ()
    target: Array | None = None

    @classmethod
    def mean_of(cls, observable: Array, low: float, high: float) -> Quantity:
        return cls(partial(expectation, observable=observable), low, high)

    def largest_bias(self, shown: Array) -> Array:
        """What a bias that refits have `shown` could really be."""
        return np.where(np.isin(np.sign(shown), self.kinks), _KINK_BIAS * shown, shown)


class Spread(NamedTuple):
    """An estimate, the ends of its interval before they are held to any range, and what they lean on."""

    value: float
    bottom: float
    top: float
    leans_on: tuple[str, ...] = ()
    is_bound: bool = False
    """Whether the ends bound the quantity, with no estimate between them."""

    @property
    def width(self) -> float:
        return self.top - self.bottom

    def extended(self, down: float, up: float) -> Spread:
        return self._replace(bottom=self.bottom - down, top=self.top + up)

    def within(self, low: float, high: float) -> Spread:
        """An estimate beyond the range is moved to its end, and takes its interval along."""
        value = min(max(self.value, low), high)
        return self._replace(value=value).extended(max(0.0, self.value - value), max(0.0, value - self.value))

    def with_error(self, half_width: float) -> Spread:
        """With an independent error added in quadrature."""
        below = (max(0.0, self.value - self.bottom) ** 2 + half_width**2) ** 0.5
        above = (max(0.0, self.top - self.value) ** 2 + half_width**2) ** 0.5
        return self._replace(bottom=self.value - below, top=self.value + above)

    def leaning_on(self, assumption: str) -> Spread:
        return self if assumption in self.leans_on else self._replace(leans_on=(*self.leans_on, assumption))


class IntervalSource(Protocol):
    """What gives a fitted matrix its intervals."""

    def linear(self, observable: Array, low: float, high: float) -> Interval: ...

    def nonlinear(self, quantity: Quantity) -> Interval: ...

    def purity(self) -> Interval: ...

    def error_draws(self) -> tuple[Array, Array]: ...


class Interval(NamedTuple):
    """`value` is None where nothing improves on the fitted one. `systematic` is the half-width due to angle errors."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    systematic: float | None = None
    leans_on: tuple[str, ...] = ()

    @property
    def width(self) -> float:
        return inf if self.low is None or self.high is None else self.high - self.low

    def overlaps(self, other: Interval) -> bool:
        if self.low is None or self.high is None or other.low is None or other.high is None:
            return True
        return self.low <= other.high and other.low <= self.high
