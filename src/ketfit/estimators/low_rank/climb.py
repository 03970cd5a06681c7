"""From a random factor to the likeliest one.

Near the maximum the likelihood curves about equally in all directions, so a few passes over the shots suffice. Far from
it, the zeros of a ket's probabilities are walls; a share of white noise, the floor, lowers them.
"""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.data.shots import Shots
from ketfit.measurement.amplitudes import Amplitudes
from ketfit.models.low_rank import parts
from ketfit.training.mixtures import Mixture
from ketfit.training.trainer import ExactSteps, Progress, train


class _Stage(NamedTuple):
    """A run of steps on batches of shots. It ends early once it has seen them all."""

    floor: float
    rate: float
    batch: int  # in shots for each entry of the factor
    most_steps: int


_FINDING = _Stage(
    floor=0.7, rate=1.5, batch=3, most_steps=5
)  # nearly the power method, which draws the state out of the noise
_SETTLING = (_Stage(floor=0.4, rate=0.8, batch=2, most_steps=6), _Stage(floor=0.15, rate=0.25, batch=1, most_steps=40))
_FOUND = 0.5  # the overlap of two runs' means, at which the state has been found
_MOST_RUNS = 30
_LEAST_BATCH = 2000  # rows; fewer cost as much, through Python's overhead

_FLOOR_PER_ENTRY = 1.5
"""Over the shots. Shot noise blurs the factor by about so much, and allowing for that brings the fit nearer."""
_MOST_FLOOR = 0.2
_FIRST_FLOOR = 0.03  # the least in the first round, which must cross the walls

_NOISE_ROWS = 30_000  # give the noise to about 0.003
_MOST_ROUNDS = 6  # of fitting the factor and the noise in turn
_SETTLED = 0.5  # times the floor: a smaller change of the noise moves the factor by far less than shot noise
_LEAST_CHANGE = 1e-4


class Climbed(NamedTuple):
    """`noise` has the shares of the clean state, of one qubit depolarised, and of white noise."""

    factor: Array
    noise: Array
    losses: list[float]
    converged: bool


class Climber:
    def __init__(self, shots: Shots, rng: np.random.Generator) -> None:
        order = rng.permutation(len(shots.counts))  # so that any run of rows is a fair sample
        self.amplitudes = Amplitudes(shots.product, shots.table[order])
        self.counts = shots.counts[order]
        self._total = shots.total
        self._steps = 0
        self._is_blurred = shots.product.bras is None

    def found(self, factor: Array) -> Array:
        """Roughly the state, by stochastic steps from a random `factor`."""
        before = factor
        for _ in range(_MOST_RUNS):
            factor, mean = self._run(factor, _FINDING)
            if np.linalg.norm(dagger(before) @ mean, "nuc") ** 2 > _FOUND:
                break
            before = mean
        for stage in _SETTLING:
            factor, mean = self._run(factor, stage)
        return mean

    def climbed(self, factor: Array, tolerance: float, steps: int, progress: Progress | None) -> Climbed:
        """The factor and the noise in turn.

        What noise adds to each shot is held fixed while the factor moves. The true state is still a fixed point, and
        each step costs no more than with no noise.
        """
        floor = min(_FLOOR_PER_ENTRY * factor.size / self._total, _MOST_FLOOR)
        white = max(floor, _FIRST_FLOOR)
        assumed = np.array([1 - white, 0, white])
        share, background = self._flat(white)
        losses: list[float] = []
        for number in range(_MOST_ROUNDS):
            factor, more, converged = self._polished(factor, share, background, tolerance, steps, progress)
            losses += more
            noise = self.noise(factor)
            white = max(noise[2], floor)
            wanted = np.array([*noise[:2] * (1 - white) / (noise[:2].sum() or 1), white])
            is_settled = np.abs(wanted - assumed).max() < max(_SETTLED * floor, _LEAST_CHANGE)
            if is_settled and (number or not self._is_blurred):
                break
            assumed = wanted
            share, background = self._split(factor, assumed)
        return Climbed(factor, noise, losses, converged)

    def noise(self, factor: Array) -> Array:
        """The likeliest shares; see `Climbed`."""
        rows = slice(_NOISE_ROWS)
        return Mixture(self._parts(factor, rows).T, self.counts[rows]).weights

    def loss(self, factor: Array, noise: Array) -> float:
        """Minus the log-likelihood over that of white noise, in nats."""
        return float(-self.counts @ np.log((noise @ self._parts(factor, slice(None))).clip(min=np.finfo(float).tiny)))

    def _parts(self, factor: Array, rows: slice) -> Array:
        own = parts(self.amplitudes, factor, rows)
        return np.vstack([own, np.ones(own.shape[1])])

    def _flat(self, floor: float) -> tuple[Array, Array]:
        return np.broadcast_to(1 - floor, len(self.counts)), np.broadcast_to(floor, len(self.counts))

    def _split(self, factor: Array, noise: Array) -> tuple[Array, Array]:
        """Each row's probability as a share of |⟨b|A⟩|², and the rest. Both sum to the same over a basis for any A."""
        plain = self.amplitudes.with_flips(factor)[0]
        no_flip = (1 - self.amplitudes.flip_chances()).prod(axis=0)
        share = no_flip * (noise[0] + noise[1] / 2)
        return share, (noise @ self._parts(factor, slice(None)) - share * plain).clip(min=noise[2])

    def _run(self, factor: Array, stage: _Stage) -> tuple[Array, Array]:
        """The last factor of a run, and the mean of all."""
        rows = len(self.counts)
        batches = max(1, round(rows / max(stage.batch * factor.size, _LEAST_BATCH)))
        total = np.zeros_like(factor)
        for _ in range(min(batches, stage.most_steps)):
            self._steps += 1
            number = self._steps % batches
            batch = slice(number * rows // batches, (number + 1) * rows // batches)
            _, slope = self.amplitudes.pull(factor, self.counts, *self._flat(stage.floor), batch)
            factor = _unit(factor + stage.rate * (slope / np.vdot(factor, slope).real - factor))
            total += factor
        return factor, _unit(total)

    def _polished(
        self, start: Array, share: Array, background: Array, tolerance: float, steps: int, progress: Progress | None
    ) -> tuple[Array, list[float], bool]:
        def factor_of(point: Array) -> Array:
            return np.ascontiguousarray(point).view(complex).reshape(start.shape)

        def objective(points: Array) -> tuple[Array, Array]:
            nats, slope = self.amplitudes.unit_pull(factor_of(points[0]), self.counts, share, background)
            return np.array([-nats / self._total]), (-2 * slope / self._total).ravel().view(float)[None]

        stepper = ExactSteps(objective, start.ravel().view(float)[None], window=1)
        training = train(stepper, tolerance=tolerance / self._total, patience=2, max_steps=steps, progress=progress)
        return _unit(factor_of(training.point)), training.history[1:, 1].tolist(), training.converged


def random_factor(dimension: int, rank: int, rng: np.random.Generator) -> Array:
    return _unit(rng.normal(size=(dimension, 2 * rank)).view(complex))


def _unit(factor: Array) -> Array:
    return factor / np.linalg.norm(factor)
