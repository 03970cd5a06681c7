"""From maximum likelihood towards the weighted linear estimate, by a damped Newton step.

Positivity holds the fit ρ where the score s is not zero. With F the Fisher information, ρ + (F + λ)⁻¹ s ignores
positivity along the directions whose information is above the damping λ, and so has no bias there. The others are left
to positivity, which knows more about them than their counts do.
"""

from collections.abc import Callable

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.data.counts import Counts
from ketfit.quantum.channels import keeping_trace

_DAMPINGS = 12  # from 1, which damps nothing that was measured, up to
_MOST_DAMPING = 10  # times the counts, which is above the information of all but the rarest outcomes
_MOST_STEPS = 24  # of Lanczos. What they leave out has little information, and any damping would remove it
_FLOOR_EVENTS = 4  # over √N: the white noise in the variances, since a fit is too sure of its rare outcomes
_MOST_FLOOR = 0.5
_EXHAUSTED = 1e-7  # of a vector's length, left after orthogonalising: the space has no more directions


def damped_steps(data: Counts, counts: Array, states: Array) -> Array:
    """Matrices of unit trace, shape (batch, dampings, d, d), for the `states` fitted to `counts`.

    The damping rises along the second axis, and the last entry is the fit itself.
    """
    noise = data.noise
    measurement = data.state_likelihood.measurement
    size = states.shape[-1]
    probabilities = measurement.forward(states).clip(min=0)
    gains = noise.gains(probabilities, counts)
    signal = gains * probabilities
    background = 0 if noise.background_counts is None else noise.background_counts
    floor = min(_MOST_FLOOR, _FLOOR_EVENTS / np.sqrt(data.total))
    variances = (1 - floor) * signal + floor * gains * measurement.forward(np.eye(size) / size) + background
    weights = np.divide(1, variances, np.zeros_like(variances), where=variances > 0)
    totals = noise.summed(signal)
    shares = np.divide(signal, totals, np.zeros_like(signal), where=totals > 0)
    inputs = data.space.input_size if data.space.preserves_trace else 1
    rates_follow = not (noise.fixes_totals and noise.is_plain)  # whole bases keep their totals by themselves

    def pulled_back(residuals: Array) -> Array:
        """Jᵀ W r, for the Jacobian J of the means at the totals that were seen."""
        pull = weights * residuals
        if rates_follow:
            pull -= noise.summed(shares * pull)
        return _as_vectors(keeping_trace(measurement.adjoint(gains * pull), inputs))

    def information(vectors: Array) -> Array:
        changes = gains * measurement.forward(_as_matrices(vectors, size))
        return pulled_back(changes - shares * noise.summed(changes) if rates_follow else changes)

    dampings = np.geomspace(1, _MOST_DAMPING * data.total, _DAMPINGS)
    steps = _shifted_solutions(information, pulled_back(counts - signal - background), dampings)
    path = np.concatenate([states[:, None] + _as_matrices(steps, size), states[:, None]], axis=1)
    return path / trace(path)[..., None, None]


def _as_vectors(matrices: Array) -> Array:
    """Re + Im holds all of a Hermitian matrix, and keeps its norm."""
    return (matrices.real + matrices.imag).reshape(*matrices.shape[:-2], -1)


def _as_matrices(vectors: Array, size: int) -> Array:
    half = vectors.reshape(*vectors.shape[:-1], size, size) * (0.5 + 0.5j)
    return half + half.conj().mT


def _shifted_solutions(operator: Callable[[Array], Array], right_sides: Array, shifts: Array) -> Array:
    """(A + λ)⁻¹ b for every shift λ, shape (batch, shifts, n). One Lanczos basis of each b serves them all."""
    batch, length = right_sides.shape
    steps = min(length - 1, _MOST_STEPS)
    basis = np.zeros((batch, steps, length))
    diagonal = np.zeros((steps, batch, 1))
    beside = np.zeros((steps, batch, 1))  # the first is the length of b
    vector = right_sides
    scale = np.zeros((batch, 1))
    for step in range(steps):
        norm = np.sqrt(np.vecdot(vector, vector))[:, None]
        beside[step] = norm * (norm > _EXHAUSTED * scale)
        basis[:, step] = np.divide(vector, norm, np.zeros_like(vector), where=beside[step] > 0)
        vector = operator(basis[:, step])
        overlaps = basis[:, : step + 1] @ vector[:, :, None]
        diagonal[step] = overlaps[:, step]
        scale = np.maximum(scale, diagonal[step])
        vector = vector - (overlaps.mT @ basis[:, : step + 1])[:, 0]
    # The matrix is tridiagonal in that basis. Eliminate from its last row upwards, and then substitute downwards.
    pivots = diagonal + shifts
    for step in reversed(range(steps - 1)):
        pivots[step] -= beside[step + 1] ** 2 / pivots[step + 1]
    coordinates = -np.cumprod(-beside / pivots, axis=0)
    return coordinates.transpose(1, 2, 0) @ basis
