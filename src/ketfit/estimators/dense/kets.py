"""The most likely pure state, with no network in between."""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.estimators.base import factor_cost
from ketfit.training.trainer import ExactSteps, train

_RANDOM_STARTS = 4


def likeliest_ket(data: Counts, guesses: list[Array], positive: bool, rng: np.random.Generator) -> Array:
    """A unit ket, found by climbing from each of `guesses` and from nearby. With `positive`, its entries are x²."""
    cost = factor_cost(data, 1)
    dimension = data.measurement.dimension
    kets = np.array(guesses + [guesses[0]] * _RANDOM_STARTS, complex)
    spread = np.array([0.01] * len(guesses) + [0.5] * _RANDOM_STARTS)[:, None] / np.sqrt(dimension)
    kets += spread * rng.normal(size=(len(kets), 2 * dimension)).view(complex)

    def as_kets(points: Array) -> Array:
        return points**2 + 0j if positive else np.ascontiguousarray(points).view(complex)

    def objective(points: Array) -> tuple[Array, Array]:
        values, slopes = cost(as_kets(points)[:, :, None])
        slopes = np.ascontiguousarray(slopes[:, :, 0])
        return values, 2 * points * slopes.real if positive else slopes.view(float)

    stepper = ExactSteps(objective, np.sqrt(np.abs(kets)) if positive else kets.view(float), window=20)
    best = as_kets(train(stepper, tolerance=max(0.01 / data.total, 1e-12), patience=2, max_steps=2000).point)
    return best / np.linalg.norm(best)
