"""The most likely pure state, with no network in between."""

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.estimators.base import factor_cost
from ketfit.training.trainer import ExactSteps, train

_RANDOM_STARTS = 4
"""Scattered round the first guess, since the likelihood of a ket has local maxima. Each costs one more climb."""

# The size of the random change to a unit ket at the start.
_GUESS_SPREAD = 0.01  # just enough to leave a saddle, or an outcome of probability zero
_RANDOM_SPREAD = 0.5  # enough to reach another maximum, while the guess still shows

# The climb ends when _PATIENCE windows of _WINDOW steps gain too little. A longer wait crosses more plateaus.
_WINDOW = 20
_PATIENCE = 2
_TOLERANCE_NATS = 0.01  # far below the half nat that shot noise gives each parameter
_LEAST_TOLERANCE = 1e-12  # for each count: it stays above the rounding error of the loss
_MOST_STEPS = 2000  # bounds the time of a climb that keeps creeping


def likeliest_ket(data: Counts, guesses: list[Array], positive: bool, rng: np.random.Generator) -> Array:
    """A unit ket, found by climbing from each of `guesses` and from nearby. With `positive`, its entries are x²."""
    cost = factor_cost(data, 1)
    dimension = data.measurement.dimension
    kets = np.array(guesses + [guesses[0]] * _RANDOM_STARTS, complex)
    sizes = np.array([_GUESS_SPREAD] * len(guesses) + [_RANDOM_SPREAD] * _RANDOM_STARTS)
    spread = sizes[:, None] / np.sqrt(dimension)
    kets += spread * rng.normal(size=(len(kets), 2 * dimension)).view(complex)

    def as_kets(points: Array) -> Array:
        return points**2 + 0j if positive else np.ascontiguousarray(points).view(complex)

    def objective(points: Array) -> tuple[Array, Array]:
        values, slopes = cost(as_kets(points)[:, :, None])
        slopes = np.ascontiguousarray(slopes[:, :, 0])
        if positive:
            return values, 2 * points * slopes.real  # the chain rule for x²
        return values, slopes.view(float)

    starts = np.sqrt(np.abs(kets)) if positive else kets.view(float)
    stepper = ExactSteps(objective, starts, window=_WINDOW)
    tolerance = max(_TOLERANCE_NATS / data.total, _LEAST_TOLERANCE)
    training = train(stepper, tolerance=tolerance, patience=_PATIENCE, max_steps=_MOST_STEPS)
    best = as_kets(training.point)
    return best / np.linalg.norm(best)
