"""The Wigner function of one mode: W(α) = (2/π) Tr(ρ D(α) P D(α)†), whose integral over Re α and Im α is 1."""

from functools import lru_cache

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.mode import Parity, Points

_BEYOND = 2.5  # in |α|, past √levels: W has fallen by e^(-12) there
_RINGS = 22  # for each unit of |α|, times the fourth root of the levels. That gives the negative volume to about 0.001
_LEAST_LEVELS = 9  # for which the grid is made
_SECTORS = 5  # for each level
_CLEARLY_NEGATIVE = 0.03  # a twentieth of the most that W can be
_AT_ONCE = 2048  # points


def wigner(rho: Array, points: Array) -> Array:
    """At complex `points` of any shape."""
    values = []
    for part in np.array_split(points.ravel(), 1 + points.size // _AT_ONCE):
        distinct = Points.of(part)
        values.append(_values(_parity(len(rho), distinct), rho)[distinct.setting])
    return np.concatenate(values).reshape(points.shape)


def negative_volume(rho: Array) -> Array:
    """The integral of -W where W is below zero, for matrices (..., d, d)."""
    parity, areas = _polar_grid(rho.shape[-1])
    return (-_values(parity, rho)).clip(min=0) @ areas


def clear_negative_part(rho: Array) -> Array | None:
    """The operator whose mean is the integral of -W over where this state's W is clearly negative, if anywhere.

    For any state, that mean is at most its negative volume.
    """
    parity, areas = _polar_grid(len(rho))
    values = _values(parity, rho)
    weights = 2 / np.pi * areas * (values < -_CLEARLY_NEGATIVE)
    return parity.adjoint(np.outer(weights, [-1, 1]).ravel()) if weights.any() else None


def _values(parity: Parity, rho: Array) -> Array:
    chances = parity.forward(rho)
    return 2 / np.pi * (chances[..., ::2] - chances[..., 1::2])


def _parity(levels: int, points: Points) -> Parity:
    return Parity(levels, points.radii, points.angles, 1.0, 0.0, points.radius, 2, 1.0)


@lru_cache(maxsize=2)
def _polar_grid(levels: int) -> tuple[Parity, Array]:
    """With the area of each of its cells."""
    size = max(levels, _LEAST_LEVELS)
    reach = np.sqrt(size) + _BEYOND
    rings = int(_RINGS * reach * size**0.25)
    sectors = _SECTORS * size
    radii = (np.arange(rings) + 0.5) * reach / rings
    radius, sector = np.divmod(np.arange(rings * sectors), sectors)
    points = Points(radii, 2 * np.pi * sector / sectors, radius, np.arange(len(radius)))
    return _parity(levels, points), radii[radius] * (reach / rings) * (2 * np.pi / sectors)
