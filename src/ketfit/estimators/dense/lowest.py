"""Cheaper ways to the spectrum of a large gradient, each with a proof of its least eigenvalue."""

import numpy as np

from ketfit.arrays import Array, dagger, is_above
from ketfit.measurement.likelihood import ROUNDING

_RENEWED_PER_COLUMN = 1.5  # the gradient is nearly zero along each column of the factor, and small along some more axes
_LARGEST_SHARE = 0.6  # of the dimension: a larger subspace saves nothing
ROUGH_FROM = 1024
"""The dimension from which a spectrum in single precision repays importing SciPy."""

_ROUGH_ERROR = 1e-5  # an eigenvalue nearer zero than this is not known to a tenth in single precision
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


def rough_eigh(matrix: Array) -> tuple[Array, Array]:
    """For a batch of one, in single precision, which takes under half the time. NumPy's always works in double."""
    from scipy.linalg import eigh

    values, vectors = eigh(matrix[0].astype(np.complex64), driver="evd", overwrite_a=True, check_finite=False)
    return values[None].astype(float), np.ascontiguousarray(vectors[None], complex)


def rough_spectrum(gradient: Array, factor: Array) -> tuple[Array, Array, Array] | None:
    """As `renewed_lowest`, from a new spectrum in single precision."""
    slopes, axes = rough_eigh(gradient)
    least = _MARGINS[0] * slopes[:, 0]
    if least[0] < -_ROUGH_ERROR and is_above(gradient[0], least[0]):
        return slopes, axes, least
    return renewed_lowest(gradient, factor, slopes, axes)
