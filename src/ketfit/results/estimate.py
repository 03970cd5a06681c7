"""A quantity, and how far to trust it."""

from collections.abc import Callable
from functools import cache, cached_property
from math import hypot
from typing import Any

from ketfit.statistics.interval import UNDETERMINED, Interval

_WORTH_SHOWING = 1e-3  # a difference between `value` and `fitted` that a reader would notice
_FIELDS = ("value", "low", "high", "fitted", "reason", "determined", "systematic", "sampling_error")


class Estimate:
    """`value` is the best estimate, and `low` and `high` bound a 95% interval; or they are None, for `reason`.

    `fitted` is the plain value for the fitted state, never clipped; the rest is worked out when first asked for.
    `determined` is False, and `value` None, where the data leave the quantity open. `leans_on` names what the interval
    takes for granted beyond the counts. `systematic` is the half-width that a stated angle error has added, in
    quadrature. `sampling_error` is that of `fitted` itself, for a model that is sampled.

    >>> import ketfit as kf
    >>> fidelity = kf.fit_state(kf.simulate("bell", noise=0.2)).fidelity("bell")
    >>> fidelity.low < 0.85 < fidelity.high
    True
    """

    def __init__(
        self,
        fitted: float,
        limits: tuple[float, float],
        interval: Callable[[], Interval],
        determined: Callable[[], bool | None],
        sampling_error: float | None = None,
    ) -> None:
        vars(self).update(
            fitted=float(fitted), sampling_error=sampling_error, _limits=limits, _work=(interval, determined)
        )

    fitted: float
    sampling_error: float | None
    _limits: tuple[float, float]
    _work: tuple[Callable[[], Interval], Callable[[], bool | None]]

    @classmethod
    def of(cls, fitted: float, limits: tuple[float, float], interval: Interval, determined: bool = True) -> Estimate:
        """From an interval that is at hand."""
        return cls(fitted, limits, lambda: interval, lambda: determined)

    @property
    def value(self) -> float | None:
        if not self.determined:
            return None
        if self.interval.value is not None:
            return float(self.interval.value)
        low, high = self._limits if self.low is None or self.high is None else (self.low, self.high)
        return float(min(max(self.fitted, low), high))

    @property
    def low(self) -> float | None:
        return None if self.interval.low is None else float(max(self.interval.low, self._limits[0]))

    @property
    def high(self) -> float | None:
        return None if self.interval.high is None else float(min(self.interval.high, self._limits[1]))

    @property
    def reason(self) -> str | None:
        return self.interval.reason

    @property
    def systematic(self) -> float | None:
        return self.interval.systematic

    @cached_property
    def determined(self) -> bool:
        known = self._work[1]()  # None where only the interval can tell
        return self.reason != UNDETERMINED if known is None else known

    @property
    def leans_on(self) -> tuple[str, ...]:
        return self.interval.leans_on

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS} | {"leans_on": list(self.leans_on)}

    def mapped(self, function: Callable[[float], float]) -> Estimate:
        """The estimate of a function of this quantity that only rises, or only falls."""

        def interval() -> Interval:
            own = self.interval
            value = None if own.value is None else function(own.value)
            if self.low is None or self.high is None:
                return own._replace(value=value)
            low, high = sorted((function(self.low), function(self.high)))
            systematic = own.systematic and own.systematic * (high - low) / (self.high - self.low or 1)
            return own._replace(value=value, low=low, high=high, systematic=systematic)

        low, high = sorted(map(function, self._limits))
        error = self.sampling_error and abs(function(self.fitted + self.sampling_error) - function(self.fitted))
        return Estimate(function(self.fitted), (low, high), interval, lambda: self.determined, error)

    def combined(self, other: Estimate, rising: Callable[[float, float], float]) -> Estimate:
        """The estimate of a smooth rising function of two quantities whose errors are independent."""

        def interval() -> Interval:
            if self.low is None or self.high is None or other.low is None or other.high is None:
                return Interval(reason=self.reason or other.reason)
            if self.value is None or other.value is None:
                return Interval(
                    None, rising(self.low, other.low), rising(self.high, other.high), self.reason or other.reason
                )
            value = rising(self.value, other.value)
            below = hypot(value - rising(self.low, other.value), value - rising(self.value, other.low))
            above = hypot(value - rising(self.high, other.value), value - rising(self.value, other.high))
            return Interval(value, value - below, value + above, None, self.systematic, self.leans_on)

        low, high = map(rising, self._limits, other._limits, strict=False)
        return Estimate(
            rising(self.fitted, other.fitted), (low, high), interval, lambda: self.determined and other.determined
        )

    def preferring(self, direct: Callable[[], Interval | None]) -> Estimate:
        """With an interval that needs no model, where there is one. It is worked out when first asked for."""
        found = cache(direct)

        def determined() -> bool | None:
            interval = found()
            return self.determined if interval is None else interval.value is not None

        return Estimate(self.fitted, self._limits, lambda: found() or self.interval, determined, self.sampling_error)

    def withheld(self) -> Estimate:
        """With no value, and the whole range."""
        interval = Interval(None, *self._limits, UNDETERMINED)
        return Estimate(self.fitted, self._limits, lambda: interval, lambda: False, self.sampling_error)

    def at_least(self, other: Callable[[], Estimate]) -> Estimate:
        """For a quantity that cannot be smaller than another, whose estimate came by a different route."""

        def interval() -> Interval:
            own = self.interval
            if own.value is None or own.high is None:
                return own
            floor = abs(float(other()))
            if not floor > own.value:
                return own
            return own._replace(value=floor, high=max(own.high, floor))

        return Estimate(self.fitted, self._limits, interval, self._work[1])

    @cached_property
    def interval(self) -> Interval:
        return self._work[0]()

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("an Estimate cannot be changed")

    def __getstate__(self) -> dict[str, Any]:
        """The results in place of the functions that give them, so that it can go to another process."""
        return {**vars(self), "interval": self.interval, "determined": self.determined, "_work": None}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Estimate) and self.as_dict() == other.as_dict()

    def __hash__(self) -> int:
        return hash(self.fitted)

    def __float__(self) -> float:
        return float("nan") if self.value is None else self.value

    def text(self, spec: str = ".4f", remark: str = "") -> str:
        """The value and its interval, any `remark`, and what else a reader should know of it."""
        if not self.determined:
            advice = f": {self.reason}" if self.reason not in (None, UNDETERMINED) else ""
            return format(self, spec) + f" ({remark})" * bool(remark) + advice
        asides = [f"fitted {self.fitted:{spec}}"] * (abs(float(self) - self.fitted) >= _WORTH_SHOWING)
        asides += [f"leans on {' and on '.join(self.leans_on)}"] if self.leans_on else []
        asides += [f"± {self.systematic:.2g} of it from the angles"] if self.systematic else []
        asides += [f"sampling error {self.sampling_error:.2g}"] if self.sampling_error else []
        return f"{self:{spec}} {remark}".strip() + f" ({', '.join(asides)})" * bool(asides)

    def __format__(self, spec: str) -> str:
        return with_interval(self.value, self.low, self.high, spec) if spec else str(self)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"Estimate({', '.join(f'{k}={v!r}' for k, v in self.as_dict().items() if v not in (None, []))})"


def with_interval(value: float | None, low: float | None, high: float | None, spec: str) -> str:
    spec = f"z{spec}" if spec[0] == "." else spec
    span = "" if low is None else f" [{low:{spec}}, {high:{spec}}]"
    return ("not determined by these settings" if value is None else format(value, spec)) + span
