"""Maximum-likelihood process tomography."""

from dataclasses import dataclass, replace

import numpy as np

from ketfit.arrays import Array, gram
from ketfit.data.counts import Counts
from ketfit.devices import placed
from ketfit.errors import expected
from ketfit.estimators.base import Solution, require_dense_memory
from ketfit.estimators.dense.mle import MLE, default_tolerance
from ketfit.measurement.channel_likelihood import ChannelLikelihood
from ketfit.measurement.factor_cost import cost_by_matrices
from ketfit.measurement.likelihood import Likelihood
from ketfit.models.state import MatrixState
from ketfit.quantum.metrics import square_root_factor
from ketfit.training.trainer import ExactSteps, Progress, train

_RANK_RESTARTS = 3


@dataclass(frozen=True)
class ChannelMLE(MLE):
    """The channel of greatest likelihood. Its solution's matrix is the Choi matrix over its trace.

    `rank` limits the number of Kraus operators; that problem is not concave, so it has no certificate. With
    `lossy` the channel may lose particles, and every setting is taken to have had the same source.
    """

    rank: int | None = None
    lossy: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "rank")
        if not isinstance(self.lossy, bool):
            raise expected("lossy to be true or false", self.lossy)

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        require_dense_memory(data, matrices=48, tables=4)
        likelihood = self.as_fitted(data).likelihood
        if self.rank is None or self.rank >= data.measurement.dimension:
            solution = self.climb(data, likelihood, progress)
            certain = not isinstance(likelihood, ChannelLikelihood) or likelihood.least_rate
            return solution if certain else replace(solution, gap=None)
        rough = MLE(1e-3 * data.total).climb(data, likelihood, progress)
        return self._at_rank(data, likelihood, rough.state.matrix, np.random.default_rng(seed), progress)

    def as_fitted(self, data: Counts) -> Counts:
        """With loss there is no constraint, so the Choi matrix is fitted as a state, from an unknown source rate."""
        if not self.lossy:
            return data
        if data.exposure is None:
            data = replace(data.tabulated, exposure=data.frame.masked(np.ones(data.tabulated.measurement.rows)))
        return replace(data, inputs=0, own_rates=False)

    def _at_rank(
        self, data: Counts, likelihood: Likelihood, guess: Array, rng: np.random.Generator, progress: Progress | None
    ) -> Solution:
        """L-BFGS from the leading Kraus operators of `guess`, and from near them."""
        assert self.rank is not None
        leading = square_root_factor(guess)[:, -self.rank :]
        spread = np.geomspace(1e-3, 0.3, _RANK_RESTARTS if len(guess) <= 64 else 1)[:, None, None] / np.sqrt(
            leading.size
        )
        starts = leading + spread * rng.normal(size=(len(spread), len(guess), 2 * self.rank)).view(complex)
        cost = cost_by_matrices(likelihood)

        def objective(points: Array) -> tuple[Array, Array]:
            factor = points.view(complex).reshape(-1, *leading.shape)
            if self.lossy:
                values, slopes = cost(factor)
            else:
                sigma = gram(placed(factor))
                values = -likelihood.log_likelihood(likelihood.state(sigma)) / data.total
                slopes = 2 * np.array(likelihood.gradient(sigma) @ factor)
            return values, slopes.reshape(len(points), -1).view(float)

        starts = starts if self.lossy else likelihood.normalised(starts)
        stepper = ExactSteps(objective, starts.reshape(len(starts), -1).view(float), min(10, self.max_iterations or 1))
        tolerance = self.tolerance or 0.1 * float(default_tolerance(np.array(data.total)))
        found = train(
            stepper, tolerance=tolerance / data.total, patience=2, max_steps=self.max_iterations or 1, progress=progress
        )
        factor = found.point.view(complex).reshape(1, *leading.shape)
        sigma = gram(factor)
        choi = (sigma / sigma.trace(axis1=1, axis2=2).real if self.lossy else likelihood.state(sigma))[0]
        return Solution(MatrixState(data.dims, choi), found.converged, found.steps, None, tolerance, found.history)
