"""What fits of states and of channels share."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.estimators.base import Method, Solution
from ketfit.formats.files import FilePath
from ketfit.models.state import MatrixState, Reading
from ketfit.results import cautions
from ketfit.results.estimate import Estimate
from ketfit.results.storage import save_fit

_SMALL_DIMENSION = 2**10
_NO_INTERVAL = "no interval of measured coverage is available"


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A solution, with the data, method and seed that made it. Quantities are worked out on demand."""

    kind: ClassVar[str]
    data: Counts
    method: Method
    seed: int
    solution: Solution

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def gap(self) -> float | None:
        """For maximum likelihood, a proved bound on how many nats the log-likelihood is below its maximum."""
        return self.solution.gap

    @property
    def history(self) -> Array | None:
        """For a trained model, rows of (step, least loss so far), with the loss in nats per count."""
        return self.solution.history

    @property
    def is_small(self) -> bool:
        """Whether the whole matrix is at hand, or cheap to form."""
        return isinstance(self.solution.state, MatrixState) or self.data.measurement.dimension <= _SMALL_DIMENSION

    @cached_property
    def is_determined(self) -> bool:
        """Whether the settings, with the model's assumptions, fix the result."""
        if self.solution.determined is None:
            return self.is_small and self.data.frame.is_complete
        return self.solution.determined

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What a reader of this fit should know before quoting it."""
        found = [
            cautions.unconverged(self.solution),
            self._own_caution(),
            None if self.is_determined else cautions.unmeasured(self.data, self.is_small),
            cautions.uncounted(self.data),
        ]
        return (*filter(None, found), *self.solution.notes, *self.data.notes)

    def save(self, path: FilePath) -> None:
        """Write the fit, with its data and options, as an .npz file that `ketfit.load` reads."""
        save_fit(path, self.kind, self.data, self.method, self.seed, self.solution)

    def __repr__(self) -> str:
        dims = self.data.dims[self.data.inputs :]
        return f"<{type(self).__name__}: {self.method.name}, dims {dims}, converged={self.converged}>"

    def __str__(self) -> str:
        from ketfit.report.views import view

        return view(self).summary()

    def _own_caution(self) -> str | None:
        return None

    def _estimate(self, found: Array | Reading, low: float, high: float, observable: Array | None = None) -> Estimate:
        """`observable` is given if the quantity is its expectation."""
        fitted, error = found if isinstance(found, Reading) else (float(found), None)
        determined = self.is_determined or (observable is not None and self.data.determines(observable))
        reason = _NO_INTERVAL if determined else "the measured settings do not determine it"
        return Estimate(float(np.clip(fitted, low, high)), fitted, None, None, reason, determined, error)
