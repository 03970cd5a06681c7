"""Maximum-likelihood process tomography."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from ketfit.apparatus.source import RatePerBasis
from ketfit.arrays import Array, gram, trace
from ketfit.data.counts import Counts
from ketfit.devices import placed
from ketfit.errors import expected
from ketfit.estimators.base import Method, Solution, require_dense_memory
from ketfit.estimators.dense.mle import MLE, default_tolerance
from ketfit.measurement.noise.poisson import Poisson
from ketfit.models.state import MatrixState
from ketfit.quantum.metrics import square_root_factor
from ketfit.training.trainer import ExactSteps, Progress, train

_ROUGH_GAP = 1e-3  # nats a count, which is enough to show the leading Kraus operators
_START_DISTANCES = (0.001, 0.017, 0.3)  # from those, relative to their size; the far ones escape a local optimum
_SMALL_CHOI = 64  # rows, or three qubits: up to here several starts are cheap
_WINDOW = 10  # steps between looks at the loss
_GAIN_PER_GAP = 0.1  # a window's gain understates what is left, so it is held to less than a certificate


@dataclass(frozen=True)
class ChannelMethod(Method):
    """Its solution's matrix is the Choi matrix over its trace.

    With `lossy` the channel may lose particles, and every setting is taken to have had the same source.
    """

    lossy: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.lossy, bool):
            raise expected("lossy to be true or false", self.lossy)

    def as_fitted(self, data: Counts) -> Counts:
        """With loss there is no constraint, so the Choi matrix is fitted as a state, from one unknown source rate."""
        if not self.lossy:
            return data
        data = data.tabulated
        setup = data.setup
        nominal = setup.nominal
        if data.leaked is not None and nominal.fixes_totals:  # every shot that was sent is then known
            nominal = Poisson(
                nominal.measurement, nominal.exposures(data.counts + data.leaked), shot_noise=data.shot_noise
            )
        parts = tuple(part for part in setup.parts if not isinstance(part, RatePerBasis))
        space = replace(setup.space, lossy=True)
        return replace(data, setup=replace(setup, space=space, nominal=nominal.with_one_rate(data.counts), parts=parts))


@dataclass(frozen=True)
class ChannelMLE(MLE, ChannelMethod):
    """The channel of greatest likelihood.

    `rank` limits the number of Kraus operators; that problem is not concave, so it has no certificate.
    """

    rank: int | None = None

    def __post_init__(self) -> None:
        MLE.__post_init__(self)
        ChannelMethod.__post_init__(self)
        self._check_whole(1, "rank")

    @property
    def finds_the_likeliest(self) -> bool:
        return super().finds_the_likeliest and self.rank is None

    @property
    def restricts_the_state(self) -> bool:
        return self.rank is not None

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        require_dense_memory(data, matrices=48, tables=4)
        data = self.as_fitted(data)
        if self.rank is None or self.rank >= data.measurement.dimension:
            solution = self.climb(data, data.likelihood, progress)
            return solution if data.likelihood.is_certain else replace(solution, gap=None)
        rough = MLE(_ROUGH_GAP * data.total).climb(data, data.likelihood, progress)
        return self._at_rank(data, rough.state.matrix, np.random.default_rng(seed), progress)

    def batch_key(self, data: Counts) -> Hashable | None:
        key = None if self.lossy or self.rank or not data.noise.fixes_totals else super().batch_key(data)
        return None if key is None else (data.inputs, key)

    def _at_rank(self, data: Counts, guess: Array, rng: np.random.Generator, progress: Progress | None) -> Solution:
        """L-BFGS from the leading Kraus operators of `guess`, and from near them."""
        assert self.rank is not None
        likelihood = data.likelihood
        leading = square_root_factor(guess)[:, -self.rank :]
        distances = np.array(_START_DISTANCES if len(guess) <= _SMALL_CHOI else _START_DISTANCES[:1])
        noise = rng.normal(size=(len(distances), len(guess), 2 * self.rank)).view(complex) / np.sqrt(leading.size)
        starts = leading + distances[:, None, None] * noise
        free_cost = data.state_likelihood.factor_cost()

        def objective(points: Array) -> tuple[Array, Array]:
            factor = points.view(complex).reshape(-1, *leading.shape)
            if self.lossy:
                values, slopes = free_cost(factor)
            else:
                sigma = gram(placed(factor))
                values = -data.log_likelihood(likelihood.state(sigma)) / data.total
                slopes = 2 * np.array(likelihood.gradient(sigma) @ factor)
            return values, slopes.reshape(len(points), -1).view(float)

        starts = starts if self.lossy else likelihood.normalised(starts)
        steps = max(1, self.max_iterations)
        stepper = ExactSteps(objective, starts.reshape(len(starts), -1).view(float), min(_WINDOW, steps))
        tolerance = self.tolerance or _GAIN_PER_GAP * float(default_tolerance(np.array(data.total)))
        found = train(stepper, tolerance=tolerance / data.total, patience=2, max_steps=steps, progress=progress)
        sigma = gram(found.point.view(complex).reshape(1, *leading.shape))
        choi = sigma[0] / trace(sigma[0]) if self.lossy else likelihood.state(sigma)[0]
        return Solution(MatrixState(data.factors, choi), found.converged, found.steps, None, tolerance, found.history)
