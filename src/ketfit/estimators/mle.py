"""Maximum likelihood, with a certificate."""

from dataclasses import dataclass
from math import log

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.estimators.ascent import maximise
from ketfit.estimators.base import Method, Solution, require_dense_memory
from ketfit.estimators.linear import invert
from ketfit.measurement.likelihood import Likelihood
from ketfit.measurement.product import Grid
from ketfit.models.state import MatrixState
from ketfit.quantum.metrics import nearest_spectrum
from ketfit.training.trainer import Progress

_START_NOISE = 0.002  # leaves no outcome impossible


@dataclass(frozen=True)
class MLE(Method):
    """The state of greatest likelihood. The fit ends once that is proved to within `tolerance` nats.

    For N counts the default tolerance is min(1, 1e-6 N), and no less than 1e-9 N.
    """

    name = "mle"
    tolerance: float | None = None
    max_iterations: int = 50_000

    def __post_init__(self) -> None:
        self._check_whole(0, "max_iterations")
        self._check_positive("tolerance")

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        require_dense_memory(data, matrices=40, tables=2)
        return self.climb(data, data.likelihood, progress)

    def climb(self, data: Counts, likelihood: Likelihood, progress: Progress | None) -> Solution:
        tolerance = self.tolerance or float(default_tolerance(np.array(data.total)))

        def report(iterations: int, gap: float) -> None:
            if progress and tolerance < (first := 0.02 * data.total):
                done = log(first / min(max(gap, tolerance), first)) / log(first / tolerance)
                progress(done, f"step {iterations}, within {gap:.3g} nats")

        ascent = maximise(
            likelihood, _start(data, likelihood)[None], np.array([tolerance]), self.max_iterations, report
        )
        gap = float(ascent.gap[0])
        return Solution(MatrixState(data.dims, ascent.rho[0]), gap <= tolerance, ascent.iterations, gap, tolerance)


def default_tolerance(total: Array) -> Array:
    return np.maximum(np.minimum(1, 1e-6 * total), 1e-9 * total)


def _start(data: Counts, likelihood: Likelihood) -> Array:
    """A factor of the projected linear estimate where that is cheap, and of I/d otherwise."""
    dimension = likelihood.dimension
    if isinstance(data.measurement, Grid) and likelihood.exposure is None and data.setting_totals.all():
        values, vectors = np.linalg.eigh(invert(data))
        return vectors * np.sqrt((1 - _START_NOISE) * nearest_spectrum(values) + _START_NOISE / dimension)
    return np.eye(dimension, dtype=complex) / np.sqrt(dimension)
