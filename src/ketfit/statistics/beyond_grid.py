"""A part of the state that lies outside a grid of parities gives 0 at every point, wherever it is.

No cut-off can stand for that. But a share w of it is the same as a contrast that is lower by the factor 1 - w.
"""

from dataclasses import replace

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.measurement.factored import Factored
from ketfit.measurement.mode import Parity
from ketfit.measurement.wigner import wigner
from ketfit.quantum.metrics import reduced
from ketfit.statistics.cut_off import Fitted, as_counts, chance_of_gain

_SHARES = (0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 0.95)  # that are tried. Noise alone would hide less than the first
_RULED_OUT = 0.01  # a chance
_CELLS = 40  # along each side of the grid, to integrate W


def share_beyond_grid(data: Counts, rho: Array) -> float:
    """At most how much of the state could be anywhere outside the grid; 0 if the data show that it is little."""
    measurement = data.measurement
    assert isinstance(measurement, Factored)
    modes = [site for site in measurement.sites if isinstance(site, Parity)]
    inside = [_weight_inside(mode, reduced(rho, data.factors, [place])) for place, mode in enumerate(modes)]
    if min(inside, default=1) > 1 - _SHARES[0]:
        return 0.0
    counted = as_counts(data)

    def fitted(share: float) -> Fitted:
        fainter = measurement.with_sites([replace(modes[0], contrast=modes[0].contrast * (1 - share)), *modes[1:]])
        return Fitted.near(counted.with_noise(replace(counted.noise, measurement=fainter), counted.counts), rho)

    whole = fitted(0)
    for share in _SHARES:
        own = fitted(share)
        # What is left inside is purer, and so has fewer parameters to follow the noise with.
        lost = max(1, whole.parameters - own.parameters)
        if chance_of_gain(own.deviance - whole.deviance, lost) < _RULED_OUT:
            return 0.0 if share == _SHARES[0] else share
    return 1.0


def _weight_inside(mode: Parity, rho: Array) -> float:
    """The integral of W over the rectangle around the points."""
    points = mode.points[mode.radius] * np.exp(1j * mode.angles)
    middles = (np.arange(_CELLS) + 0.5) / _CELLS
    across, up = (part.min() + np.ptp(part) * middles for part in (points.real, points.imag))
    return float(wigner(rho, across + 1j * up[:, None]).mean() * np.ptp(points.real) * np.ptp(points.imag))
