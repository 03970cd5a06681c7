"""Direct Bell measurements: two polarisers, and the CHSH value that their counts give."""

from math import cos
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError
from ketfit.measurement.product import Product

_SAME_ANGLE = np.radians(0.25)  # motors read back a little off their setting

_IN_PLANE = 1e-9
"""An effect whose Y component is below this, which is only rounding, is that of a linear polariser."""


class MeasuredCHSH(NamedTuple):
    """S at each `theta`, in radians on the Bloch sphere, with its standard error from shot noise if that is known."""

    theta: Array
    s: Array
    error: Array | None


def bloch_angles(data: Counts) -> tuple[Array, Array] | None:
    """The rows that were measured, and each arm's angle from z towards x; None unless they are two polarisers."""
    product = data.measurement
    if not isinstance(product, Product) or data.qubits != 2 or data.noise.fixes_totals:
        return None
    rows = np.flatnonzero(data.noise.exposures(data.counts))
    columns = product.index(rows).T
    born = np.stack([qubit.born[column] for qubit, column in zip(product.qubits, columns, strict=True)], axis=1)
    _, x, y, z = np.moveaxis(born, -1, 0)
    flat = np.abs(y).max(axis=1) < _IN_PLANE
    return rows[flat], np.arctan2(x[flat], z[flat])


def measured_chsh(data: Counts) -> MeasuredCHSH:
    """S(θ) = E(0, θ) + E(0, -θ) + E(2θ, θ) - E(2θ, -θ) straight from counts.

    It is given at every θ in [0, π] that has all 16 rows.
    Each E is (N₊₊ + N₋₋ - N₊₋ - N₋₊) over the sum of the four rates. No state is fitted.

    The result has the arrays `theta`, in radians on the Bloch sphere (twice the polariser's angle), `s`, and
    `error`: the standard error from shot noise, or None if that is not known.

    Args:
        data: Coincidences behind two linear polarisers, with a row for each pair of settings.

    >>> import ketfit as kf
    >>> data = kf.simulate_photons("bell", measurement="bell", counts=1e6, angle_error=0)
    >>> round(float(kf.measured_chsh(data).s.max()), 1)
    2.8
    """
    polarisers = bloch_angles(data)
    if polarisers is None:
        polarisers = (np.zeros(0, int), np.zeros((0, 2)))  # no rows, which is refused below
    rows, angles = polarisers
    points = []
    candidates = np.sort(np.abs(angles[:, 1]))
    distinct = np.diff(candidates, prepend=-np.inf) > _SAME_ANGLE
    for theta in candidates[distinct]:
        found = _chsh_at(theta, data, rows, angles)
        if found is not None:
            points.append((theta, *found))
    if not points:
        raise DataError(
            "expected a Bell test: for some θ, the Bloch angles 0 and 2θ on one side with θ and -θ on the other, "
            "and the orthogonal setting of each"
        )
    theta, value, variance = np.array(points).T
    return MeasuredCHSH(theta, value, np.sqrt(variance) if data.shot_noise else None)


def _chsh_at(theta: float, data: Counts, rows: Array, angles: Array) -> tuple[float, float] | None:
    """S(θ) and its variance from shot noise; None if a setting is missing, or an E has no counts."""
    counts = data.counts[rows]
    exposure = data.noise.exposures(data.counts)[rows]
    value = 0.0
    slopes = np.zeros(len(rows))
    terms = ((1, 0, theta), (1, 0, -theta), (1, 2 * theta, theta), (-1, 2 * theta, -theta))
    for sign, a, b in terms:
        corners = np.array([(a, b), (a + np.pi, b + np.pi), (a, b + np.pi), (a + np.pi, b)])
        apart: Array = angles - corners[:, None]
        cosines: Array = np.cos(apart)
        matches = np.greater(cosines, cos(2 * _SAME_ANGLE)).all(axis=2)
        has_every_corner = matches.any(axis=1).all()
        if not has_every_corner or not (matches @ counts).any():
            return None
        to_rates = matches / (matches @ exposure)[:, None]
        parities = np.array([1, 1, -1, -1])
        rates = to_rates @ counts
        correlation = parities @ rates / rates.sum()
        value += sign * correlation
        slopes += sign * (parities - correlation) @ to_rates / rates.sum()
    return value, float(slopes**2 @ counts)
