"""The diamond distance between two channels, with no semidefinite program.

For the difference Δ of their Choi matrices, it is the largest Tr[(A ⊗ I) Δ (A† ⊗ I)]₊ over inputs A of unit norm.
That is concave in A†A, so an ascent from the maximally entangled input ends at the maximum.
"""

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.quantum.channels import on_input, trace_output

_MOST_STEPS = 500  # some twenty do
_SETTLED = 1e-4  # the slope, relative to the distance. What is left to gain goes about as its square
_LONGEST_STEP = 1e3
_NOTHING = 1e-14


def diamond_distance(difference: Array, size: int, settled: float = _SETTLED) -> Array:
    """Half the diamond norm, for `difference` = J(target) - J(channel) of shape (..., m, m), on an input of `size`.

    What a lossy channel loses counts as an outcome that the target never gives.
    """
    matrices = difference.reshape(-1, *difference.shape[-2:])
    best = np.zeros(len(matrices))
    active = np.arange(len(matrices))
    inputs = np.tile(np.eye(size, dtype=complex) / np.sqrt(size), (len(matrices), 1, 1))
    step = before = np.zeros_like(inputs)
    for number in range(_MOST_STEPS):
        distance, slope = _distance_and_slope(matrices[active], inputs)
        best[active] = np.maximum(best[active], distance)
        going = _dot(slope, slope) > settled**2
        if not going.any():
            break
        # Barzilai and Borwein's two lengths, in turn.
        change = before - slope
        curvature = _dot(step, change)
        above, below = (curvature, _dot(change, change)) if number % 2 else (_dot(step, step), curvature)
        length = np.divide(above, below, np.ones(len(active)), where=curvature > 0).clip(max=_LONGEST_STEP)
        length /= np.maximum(1, 2 * length * np.sqrt(_dot(slope, slope)))
        step = (length[:, None, None] * slope)[going]
        before = slope[going]
        active = active[going]
        inputs = inputs[going] + step
        inputs /= np.sqrt(_dot(inputs, inputs))[:, None, None]
    return best.reshape(difference.shape[:-2])


def _distance_and_slope(difference: Array, inputs: Array) -> tuple[Array, Array]:
    """What each input shows, and half the slope of its logarithm along the unit sphere."""
    half = on_input(inputs, difference)
    values, vectors = np.linalg.eigh(on_input(inputs, dagger(half)))
    distance = values.clip(min=0).sum(axis=1)
    test = (vectors * (values > 0)[:, None]) @ dagger(vectors)
    slope = trace_output(test @ half, inputs.shape[1]) / distance.clip(min=_NOTHING)[:, None, None] - inputs
    return distance, slope * (distance > _NOTHING)[:, None, None]


def _dot(left: Array, right: Array) -> Array:
    return np.vecdot(left.reshape(len(left), -1), right.reshape(len(right), -1)).real
