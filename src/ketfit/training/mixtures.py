"""The likeliest mixture of a few known parts."""

from math import sqrt

import numpy as np

from ketfit.arrays import Array

_LEAST_RATIO = 1e-12  # of a row's probability to its best part's, so that its logarithm stays finite
_SOLVED_NATS = 1e-3
_FADING = 0.02  # the factor on the barrier, each time that its maximum is reached
_TO_THE_EDGE = 0.98  # the most by which a step may lower a weight
_LEAST_STEP = 1e-9
_MOST_STEPS = 200  # about 25 are needed

# The search for an end of a range.
_FIRST_REACH = 0.01
_MOST_REWARD = 1  # for each count. It gives the narrowest range, a few counts wide
_MOST_GROWTH = 5
_TOLERANCE = 0.15  # of the nats
_MOST_TRIES = 12


class Mixture:
    """`parts`, shape (rows, parts), has each one's probability of each row, up to a factor for the row.

    The log-likelihood is concave in the parts' weights, which are not negative and sum to 1.
    """

    def __init__(self, parts: Array, counts: Array) -> None:
        self._ratios = parts / parts.max(axis=1, keepdims=True)
        self._counts = counts
        self.weights = self._likeliest()

    def nats(self, weights: Array) -> float:
        """The log-likelihood, up to a constant."""
        return float(self._counts @ np.log(self._ratios @ weights.clip(min=0) + _LEAST_RATIO))

    def range_of(self, values: Array, nats: float) -> tuple[float, float]:
        """The least and greatest Σ w × `values`, among mixtures that are within so many `nats` of the likeliest."""
        best = self.nats(self.weights)

        def extreme(slope: Array) -> float:
            """The likeliest mixture under a growing reward for the sum traces out the profile of the likelihood."""

            reward = nats / _FIRST_REACH
            end = float(slope.max())
            for _ in range(_MOST_TRIES):
                tilted = self._likeliest(reward * slope)
                lost = best - self.nats(tilted)
                # The tangent of a concave profile lies above it, so each try errs on the wide side.
                end = min(end, float(tilted @ slope) + (nats - lost) / reward)
                if abs(lost - nats) < _TOLERANCE * nats or reward > _MOST_REWARD * self._counts.sum():
                    break
                reward *= min(sqrt(nats / max(lost, _SOLVED_NATS)), _MOST_GROWTH)  # exact on a parabola
            return end

        return -extreme(-values), extreme(values)

    def _likeliest(self, rewards: Array | float = 0.0) -> Array:
        """The weights that maximise the log-likelihood plus Σ w × `rewards`, by Newton steps in a fading barrier."""
        weights = np.full(self._ratios.shape[1], 1 / self._ratios.shape[1])
        barrier = _FADING * self._counts.sum()

        def height(point: Array) -> float:
            return self.nats(point) + float((point * rewards + barrier * np.log(point)).sum())

        for _ in range(_MOST_STEPS):
            # In units of each weight, so that one near zero does not spoil the solve.
            shares = self._ratios * weights / (self._ratios @ weights + _LEAST_RATIO)[:, None]
            slope = self._counts @ shares + weights * rewards + barrier
            curvature = (shares.T * self._counts) @ shares + barrier * np.eye(len(weights))
            uphill, outward = np.linalg.solve(curvature, np.column_stack([slope, weights])).T
            step = uphill - outward * (weights @ uphill) / (weights @ outward)
            is_centred = slope @ step < barrier
            step *= min(1, _TO_THE_EDGE / max(-step.min(), _TO_THE_EDGE))
            before = height(weights)
            while not is_centred and height(weights * (1 + step)) < before and np.abs(step).max() > _LEAST_STEP:
                step /= 2
            weights = weights * (1 + step)
            if is_centred and barrier < max(_SOLVED_NATS, _LEAST_RATIO * self._counts.sum()):
                break
            barrier *= _FADING if is_centred else 1
        return weights / weights.sum()
