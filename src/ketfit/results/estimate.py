"""A quantity, and how far to trust it."""

from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Estimate:
    """`value` is the best estimate, and `fitted` the plain value for the fitted state, never clipped.

    `low` and `high` bound a 95% interval; where there is none, they are None and `reason` says why.
    `determined` is False where the measured settings do not fix the quantity. `sampling_error` is
    the standard error of `fitted` itself, for a model so large that it can only be sampled.
    """

    value: float
    fitted: float
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    determined: bool = True
    sampling_error: float | None = None

    def mapped(self, rising: Callable[[float], float]) -> "Estimate":
        """The estimate of a rising function of this quantity."""
        low, high = (None if end is None else rising(end) for end in (self.low, self.high))
        return replace(self, value=rising(self.value), fitted=rising(self.fitted), low=low, high=high)

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        if not self.determined:
            return "not determined by these settings"
        spec = spec or ".4f"
        shown = f"{self.value:z{spec}}" if spec[0] == "." else f"{self.value:{spec}}"
        return shown if self.low is None else f"{shown} [{self.low:{spec}}, {self.high:{spec}}]"

    def __str__(self) -> str:
        return format(self)
