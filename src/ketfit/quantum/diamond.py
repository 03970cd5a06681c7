"""The diamond distance between two channels, with no semidefinite program.

For the difference Δ of their Choi matrices, it is the largest Tr[(A ⊗ I) Δ (A† ⊗ I)]₊ over inputs A of unit norm.
That is concave in A†A, so an ascent from the maximally entangled input ends at the maximum.
"""

import numpy as np

from ketfit.arrays import Array

_MOST_STEPS = 500  # about ten do
_SETTLED = 5e-5  # the slope, relative to the distance. What is left to gain goes about as its square
_FIRST_LENGTH = 0.6  # doubled at once. About 1 takes an input to where its slope points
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
    inverse = np.tile(_FIRST_LENGTH * np.eye(inputs.shape[1]), (len(matrices), 1, 1))  # of minus the Hessian
    for _ in range(_MOST_STEPS):
        distance, slope = _distance_and_slope(matrices, inputs, size)
        best = np.maximum(best, distance)
        going = np.vecdot(slope, slope) * distance > settled**2 * distance + _NOTHING**2
        if not going.all():
            found[active] = best
            if not going.any():
                break
            active, matrices, inputs, best, slope, step, before, inverse = (
                each[going] for each in (active, matrices, inputs, best, slope, step, before, inverse)
            )
        inverse = _updated(inverse, step, before - slope)
        step = np.matvec(inverse, slope)
        step /= np.maximum(1, np.vecdot(step, step, keepdims=True) ** 0.5 / _LONGEST_STEP)
        before = slope
        inputs = inputs + step
        inputs /= np.sqrt(np.vecdot(inputs, inputs, keepdims=True))
    found[active] = best
    return found.reshape(difference.shape[:-2])


def _updated(inverse: Array, step: Array, change: Array) -> Array:
    """By the rule of Broyden, Fletcher, Goldfarb and Shanno. Where the slope did not fall, steps get longer."""
    curvature = np.vecdot(step, change, keepdims=True)
    is_curved = curvature > 0
    scaled = step * is_curved / np.where(is_curved, curvature, 1)
    image = np.matvec(inverse, change)
    half = scaled[:, :, None] * ((step + np.vecdot(change, image, keepdims=True) * scaled) / 2 - image)[:, None]
    return inverse * (2 - is_curved[..., None]) + half + half.mT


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
