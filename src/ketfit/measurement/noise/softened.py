"""Minus the log-likelihood of counts, in a form that Newton steps can take across zero."""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array

_LEAST_SHARE = 0.01  # of a row's count: a mean below it is so bad that only the way out matters
_UNSEEN_MEAN = 0.01  # counts: a row that was never seen is drawn to a mean within so much of zero


class Softened(NamedTuple):
    """For each row: its `cost` in nats, the `slope` of that in the mean, and the curvature to use as its `weight`."""

    cost: Array
    slope: Array
    weight: Array


def softened(counts: Array, means: Array) -> Softened:
    """n ln(n/μ) - n + μ, carried on as a parabola below a floor. For n = 0 that parabola has its minimum at 0."""
    is_seen = counts > 0
    floored = np.maximum(means, np.where(is_seen, _LEAST_SHARE * counts, _UNSEEN_MEAN))
    ratio = counts / floored
    weight = 1 / floored  # Fisher's, with which a step takes a lone row straight to its count
    below = means - floored
    cost = counts * np.log(np.where(is_seen, ratio, 1)) - counts + floored
    cost += below * (1 - ratio + weight * below / 2)
    return Softened(cost, 1 - ratio + weight * below, weight)


def squared(values: Array, means: Array, scatter: float) -> Softened:
    """Least squares, for values that are not counts and all have about the same `scatter`."""
    residuals = (means - values) / scatter
    return Softened(residuals**2 / 2, residuals / scatter, np.full(residuals.shape, scatter**-2))
