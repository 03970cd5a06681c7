"""The diamond distance between two channels, with no semidefinite program.

For the difference Δ of their Choi matrices, it is the largest Tr[(A ⊗ I) Δ (A† ⊗ I)]₊ over inputs A of unit norm.
That is concave in A†A, so an ascent from the maximally entangled input ends at the maximum.
"""

import numpy as np

from ketfit.arrays import Array

_MOST_STEPS = 500  # some twenty do
_SETTLED = 2e-4  # the slope, relative to the distance. What is left to gain goes about as its square
_LONGEST_STEP = 0.5  # on the unit sphere
_NOTHING = 1e-14


def diamond_distance(difference: Array, size: int, settled: float = _SETTLED) -> Array:
    """Half the diamond norm, for `difference` = J(target) - J(channel) of shape (..., m, m), on an input of `size`.

    What a lossy channel loses counts as an outcome that the target never gives.
    """
    matrices = difference.reshape(-1, *difference.shape[-2:]).astype(complex)
    found = np.zeros(len(matrices))
    active = np.arange(len(matrices))
    best = found.copy()
    inputs = np.tile(np.eye(size, dtype=complex).ravel().view(float) / np.sqrt(size), (len(matrices), 1))
    step = before = np.zeros_like(inputs)
    for number in range(_MOST_STEPS):
        distance, slope = _distance_and_slope(matrices, inputs, size)
        best = np.maximum(best, distance)
        steepness = np.sqrt(np.vecdot(slope, slope)) * (distance > _NOTHING)
        if steepness.min() <= settled:
            found[active] = best
            going = steepness > settled
            if not going.any():
                break
            active, matrices, inputs, best, slope, steepness, step, before = (
                each[going] for each in (active, matrices, inputs, best, slope, steepness, step, before)
            )
        # Barzilai and Borwein's two lengths, in turn.
        change = before - slope
        curvature = np.vecdot(step, change)
        above, below = (curvature, np.vecdot(change, change)) if number % 2 else (np.vecdot(step, step), curvature)
        length = np.divide(above, below, np.ones(len(active)), where=curvature > 0)
        step = np.minimum(length, _LONGEST_STEP / steepness)[:, None] * slope
        before = slope
        inputs = inputs + step
        inputs /= np.sqrt(np.vecdot(inputs, inputs, keepdims=True))
    found[active] = best
    return found.reshape(difference.shape[:-2])


def _distance_and_slope(difference: Array, inputs: Array, size: int) -> tuple[Array, Array]:
    """What each input shows, and half the slope of its logarithm along the unit sphere. A is held as real numbers."""
    count, rows, _ = difference.shape
    factor = inputs.view(complex).reshape(count, size, size)
    half = (factor @ difference.reshape(count, size, -1)).reshape(count, rows, rows).conj().mT  # Δ (A† ⊗ I)
    values, vectors = np.linalg.eigh((factor @ half.reshape(count, size, -1)).reshape(count, rows, rows))
    is_positive = values > 0
    distance = np.vecdot(values, is_positive)
    kept = (vectors * is_positive[:, None]).reshape(count, size, -1)
    pull = kept @ (half @ vectors).reshape(count, size, -1).conj().mT
    return distance, pull.reshape(count, -1).view(float) / (distance[:, None] + _NOTHING**2) - inputs
