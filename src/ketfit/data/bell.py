"""Direct Bell measurements: two polarisers, and the CHSH value that their counts give."""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError
from ketfit.measurement.product import Product

_SAME_ANGLE = np.radians(0.25)  # motors read back a little off their setting


class MeasuredCHSH(NamedTuple):
    """S at each `theta`, in radians on the Bloch sphere, with its standard error from shot noise if that is known."""

    theta: Array
    s: Array
    error: Array | None


def bloch_angles(data: Counts) -> tuple[Array, Array] | None:
    """The rows that were measured, and each arm's angle from z towards x; None unless they are two polarisers."""
    product = data.measurement
    if not isinstance(product, Product) or data.qubits != 2 or data.exposure is None:
        return None
    rows = np.flatnonzero(data.exposure)
    born = np.stack([q.born[column] for q, column in zip(product.qubits, product.index(rows).T, strict=True)], axis=1)
    flat = np.abs(born[..., 2]).max(axis=1) < 1e-9
    return rows[flat], np.arctan2(born[flat, :, 1], born[flat, :, 3])


def measured_chsh(data: Counts) -> MeasuredCHSH:
    """S(θ) = E(0, θ) + E(0, -θ) + E(2θ, θ) - E(2θ, -θ) straight from counts.

    It is given at every θ in [0, π] that has all 16 rows.
    Each E is (N₊₊ + N₋₋ - N₊₋ - N₋₊) over the sum of the four rates. No state is fitted.
    """
    rows, angles = bloch_angles(data) or (np.zeros(0, int), np.zeros((0, 2)))
    points = []
    candidates = np.sort(np.abs(angles[:, 1]))
    for theta in candidates[np.diff(candidates, prepend=-1) > _SAME_ANGLE]:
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
    assert data.exposure is not None
    counts = data.counts[rows]
    exposure = data.exposure[rows]
    value = 0.0
    slopes = np.zeros(len(rows))
    for sign, a, b in ((1, 0, theta), (1, 0, -theta), (1, 2 * theta, theta), (-1, 2 * theta, -theta)):
        corners = np.array([(a, b), (a + np.pi, b + np.pi), (a, b + np.pi), (a + np.pi, b)])
        matches = (np.cos(angles - corners[:, None]) > np.cos(2 * _SAME_ANGLE)).all(axis=2)
        if not matches.any(axis=1).all() or not (matches @ counts).any():
            return None
        to_rates = matches / (matches @ exposure)[:, None]
        parities = np.array([1, 1, -1, -1])
        rates = to_rates @ counts
        correlation = parities @ rates / rates.sum()
        value += sign * correlation
        slopes += sign * (parities - correlation) @ to_rates / rates.sum()
    return value, float(slopes**2 @ counts)
