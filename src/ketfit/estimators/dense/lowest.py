"""The low end of a large gradient's spectrum, and a proof of its least eigenvalue, without diagonalising it."""

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.measurement.likelihood import ROUNDING

_RENEWED_PER_COLUMN = 1.5  # the gradient is nearly zero along each column of the factor, and small along some more axes
_LARGEST_SHARE = 0.6  # of the dimension: a larger subspace saves nothing
_MARGINS = (1.1, 2)  # by which the least eigenvalue may lie below its estimate


def renewed_lowest(gradient: Array, factor: Array, slopes: Array, axes: Array) -> tuple[Array, Array, Array] | None:
    """Earlier `slopes` and `axes` with their lowest renewed, and a lower bound on the least eigenvalue of `gradient`.

    The new ones are those of the gradient within the span of the old ones and the `factor` (Rayleigh and Ritz). They
    can only lie too high, so the bound needs a proof of its own. None if that fails. All are for a batch of one.
    """
    size, width = factor.shape[1:]
    count = int(_RENEWED_PER_COLUMN * width) + 1
    if count + width > _LARGEST_SHARE * size:
        return None
    basis = np.linalg.qr(np.concatenate([axes[:, :, :count], factor], axis=2)).Q
    values, vectors = np.linalg.eigh(dagger(basis) @ (gradient @ basis))
    bounds = (margin * min(values[0, 0], -ROUNDING) for margin in _MARGINS)
    least = next((bound for bound in bounds if is_above(gradient[0], bound)), None)
    if least is None:
        return None
    slopes = np.concatenate([values[:, :count], slopes[:, count:]], axis=1)
    axes = np.concatenate([basis @ vectors[:, :, :count], axes[:, :, count:]], axis=2)
    return slopes, axes, np.array([least])


def is_above(matrix: Array, bound: float) -> bool:
    """Whether every eigenvalue is: just then the matrix less bound × I has a Cholesky factor."""
    shifted = matrix.copy()
    shifted[np.diag_indices(len(matrix))] -= bound
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return False
    return True
