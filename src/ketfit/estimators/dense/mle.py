"""Maximum likelihood, with a certificate."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import log

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.devices import placed
from ketfit.estimators.base import Method, Solution, require_dense_memory
from ketfit.estimators.dense.ascent import eigh, maximise
from ketfit.estimators.dense.linear import invert
from ketfit.measurement.likelihood import Likelihood
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.product import Grid
from ketfit.models.state import MatrixState
from ketfit.quantum.metrics import nearest_spectrum
from ketfit.training.trainer import Progress

_LARGEST_BATCH = 256
_BATCH_ENTRIES = 2**16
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

    def solve_batch(self, batch: Sequence[Counts]) -> list[Solution]:
        """For data sets with one `batch_key`. Each has its own certificate."""
        likelihood = batch[0].likelihood.with_counts(np.array([data.counts for data in batch], float))
        tolerances = np.broadcast_to(self.tolerance or default_tolerance(likelihood.total), len(batch))
        ascent = maximise(likelihood, _starts(batch[0], likelihood), tolerances, self.max_iterations)
        return [
            Solution(MatrixState(batch[0].dims, rho), gap <= tolerance, ascent.iterations, gap, tolerance)
            for rho, gap, tolerance in zip(ascent.rho, ascent.gap.tolist(), tolerances.tolist(), strict=True)
        ]

    def climb(self, data: Counts, likelihood: Likelihood, progress: Progress | None) -> Solution:
        tolerance = self.tolerance or float(default_tolerance(np.array(data.total)))

        def report(iterations: int, gap: float) -> None:
            if progress and tolerance < (first := 0.02 * data.total):
                done = log(first / min(max(gap, tolerance), first)) / log(first / tolerance)
                progress(done, f"step {iterations}, within {gap:.3g} nats")

        ascent = maximise(likelihood, _starts(data, likelihood), np.array([tolerance]), self.max_iterations, report)
        gap = float(ascent.gap[0])
        return Solution(MatrixState(data.dims, ascent.rho[0]), gap <= tolerance, ascent.iterations, gap, tolerance)


def default_tolerance(total: Array) -> Array:
    return np.maximum(np.minimum(1, 1e-6 * total), 1e-9 * total)


def batch_key(data: Counts) -> Hashable | None:
    """Equal for data sets whose likelihoods differ only in the counts; None for those that are fitted alone."""
    measurement = data.measurement
    if data.counting is not None or not isinstance(measurement, Grid | Matrices) or batch_size(data) == 1:
        return None
    layout: Hashable = None
    if isinstance(measurement, Grid):
        arrays = [qubit.effects for qubit in measurement.qubits]
        layout = tuple(q.sizes for q in measurement.qubits)
    else:
        arrays = [measurement.effects, measurement.setting]
    return data.dims, layout, *(x if x is None else x.tobytes() for x in (*arrays, data.exposure, data.coverage))


def batch_size(data: Counts) -> int:
    """As many as stay in the processor's cache."""
    return max(1, min(_LARGEST_BATCH, _BATCH_ENTRIES // (data.measurement.rows + 4 * data.measurement.dimension**2)))


def _starts(data: Counts, likelihood: Likelihood) -> Array:
    """Factors of the projected linear estimates where those are cheap, and of I/d otherwise."""
    dimension = likelihood.dimension
    measurement = data.measurement
    counts = likelihood.counts
    if isinstance(measurement, Grid) and likelihood.exposure is None and data.setting_totals.all():
        if len(counts) == 1:
            linear = invert(data)[None]
        else:
            linear = data.frame.dual.adjoint(counts / measurement.per_row(measurement.per_setting(counts)).clip(1e-300))
        values, vectors = eigh(placed(linear))
        return vectors * np.sqrt((1 - _START_NOISE) * nearest_spectrum(values) + _START_NOISE / dimension)[:, None]
    return placed(np.tile(np.eye(dimension, dtype=complex) / np.sqrt(dimension), (len(counts), 1, 1)))
