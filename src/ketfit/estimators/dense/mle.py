"""Maximum likelihood, with a certificate."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import log

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.data.counts import Counts
from ketfit.data.pieces import linear_estimates
from ketfit.devices import on_host, placed
from ketfit.estimators.base import Method, Solution, require_dense_memory
from ketfit.estimators.dense.ascent import eigh, maximise, scaled_columns
from ketfit.estimators.dense.lowest import ROUGH_FROM, rough_eigh
from ketfit.measurement.likelihood import Likelihood
from ketfit.models.state import MatrixState
from ketfit.quantum.metrics import hermitian_part, nearest_spectrum
from ketfit.training.trainer import Progress

_LARGEST_BATCH = 256  # the slowest fit of a batch holds up the others
_BATCH_ENTRIES = 2**16  # half a megabyte
_USUAL_GAP = 1e-6  # nats a count, which puts the fit within a thousandth of the optimum
_LEAST_GAP = 1e-9  # nats a count: rounding makes a smaller bound slow to reach
_FIRST_GAP = 0.02  # nats a count at a usual start, from which progress is shown
_START_NOISE = 0.002  # leaves no outcome impossible
_LEAST_START_WIDTH = 64  # columns that share that noise. All d of them would make the first round the dearest


@dataclass(frozen=True)
class MLE(Method):
    """The state of greatest likelihood, with a proof of how near its maximum it is.

    Args:
        tolerance: The fit ends once it is proved to be within so many nats. For N counts the default is
            min(1, 1e-6 N), and no less than 1e-9 N.
        max_iterations: Give up after so many steps.

    >>> import ketfit as kf
    >>> kf.fit_state(kf.simulate("bell"), kf.MLE(tolerance=1e-4)).gap < 1e-4
    True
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

    @property
    def finds_the_likeliest(self) -> bool:
        return self.tolerance is None

    def batch_key(self, data: Counts) -> Hashable | None:
        key = data.noise.batch_key if batch_size(data) > 1 and data.setup.nominal.measurement.batch_key else None
        return None if key is None else (data.factors, key)

    def solve_batch(self, batch: Sequence[Counts], seed: int) -> list[Solution]:
        """Each data set has its own certificate."""
        if len(batch) == 1:
            return [self.solve(batch[0], seed, None)]
        counts = np.array([data.counts for data in batch], float)
        likelihood = batch[0].likelihood.with_counts(counts)
        tolerances = np.broadcast_to(self.tolerance or default_tolerance(likelihood.total), len(batch))
        ascent = maximise(likelihood, _starts(batch[0], likelihood, counts), tolerances, self.max_iterations)
        return [
            Solution(MatrixState(batch[0].factors, rho), gap <= tolerance, ascent.iterations, gap, tolerance)
            for rho, gap, tolerance in zip(ascent.rho, ascent.gap.tolist(), tolerances.tolist(), strict=True)
        ]

    def climb(self, data: Counts, likelihood: Likelihood, progress: Progress | None) -> Solution:
        tolerance = self.tolerance or float(default_tolerance(np.array(data.total)))

        def report(iterations: int, gap: float) -> None:
            first = _FIRST_GAP * data.total
            if progress and tolerance < first:
                done = log(first / min(max(gap, tolerance), first)) / log(first / tolerance)
                progress(done, f"step {iterations}, within {gap:.3g} nats")

        ascent = maximise(
            likelihood, _starts(data, likelihood, data.counts[None]), np.array([tolerance]), self.max_iterations, report
        )
        gap = float(ascent.gap[0])
        return Solution(MatrixState(data.factors, ascent.rho[0]), gap <= tolerance, ascent.iterations, gap, tolerance)


def default_tolerance(total: Array) -> Array:
    usual: Array = np.minimum(1, _USUAL_GAP * total)
    least: Array = _LEAST_GAP * total
    return np.maximum(usual, least)


def batch_size(data: Counts) -> int:
    """As many as stay in the processor's cache."""
    return max(1, min(_LARGEST_BATCH, _BATCH_ENTRIES // (data.measurement.rows + 4 * data.measurement.dimension**2)))


def _starts(data: Counts, likelihood: Likelihood, counts: Array) -> Array:
    """Factors of the projected linear estimates where those are cheap, and of I/d otherwise."""
    dimension = likelihood.dimension
    starts = projected_starts(data, counts)
    if starts is not None:
        return starts
    return placed(np.tile(np.eye(dimension, dtype=complex) / np.sqrt(dimension), (len(counts), 1, 1)))


def projected_starts(data: Counts, counts: Array) -> Array | None:
    """Factors of the projected linear estimates for a batch of `counts`; None unless those have a closed form."""
    dual = data.measurement.exact_dual if data.noise.fixes_totals else None
    if dual is None:
        return None
    shots = data.measurement.per_setting(counts)
    if not shots.all():
        return None
    # Equal shots cancel with the trace, which spares a large table several passes.
    linear = dual.adjoint(counts) if shots.min() == shots.max() else linear_estimates(data, counts)
    linear = hermitian_part(linear.astype(complex, copy=False))
    linear = placed(linear / trace(linear)[:, None, None])
    is_rough = on_host(linear) and len(linear) == 1 and linear.shape[1] >= ROUGH_FROM
    values, vectors = rough_eigh(linear) if is_rough else eigh(linear)
    spectrum = nearest_spectrum(values)
    width = min(values.shape[-1], max(_LEAST_START_WIDTH, int(np.count_nonzero(spectrum, axis=-1).max())))
    return scaled_columns(vectors, np.sqrt((1 - _START_NOISE) * spectrum + _START_NOISE / width), slice(-width, None))
