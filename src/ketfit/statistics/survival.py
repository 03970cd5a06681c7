"""The share of a channel's shots that did not leak."""

import numpy as np

from ketfit.data.counts import Counts
from ketfit.statistics.interval import Interval, Z


def survival(data: Counts) -> Interval:
    """Tr J / d, the chance to stay for an input drawn at random, by linear inversion. `data` are tabulated.

    Each setting's shots, those that leaked included, are multinomial.
    """
    assert data.leaked is not None
    measurement = data.measurement
    shots = measurement.per_setting(data.counts + data.leaked).clip(min=1)
    frequencies = data.counts / measurement.per_row(shots)
    weights = data.frame.dual.forward(np.eye(measurement.dimension)) / data.space.input_size
    means = measurement.per_setting(weights * frequencies)
    squares = measurement.per_setting(weights**2 * frequencies)
    value = float(np.clip(means.sum(), 0, 1))
    if not data.shot_noise:
        return Interval(value, reason="the values are not counts")
    # As in Wilson's interval, a setting with no leak at all is given the variance of one.
    half = Z * float(np.sqrt(((squares - means**2).clip(min=0) / shots + squares / shots**2).sum()))
    return Interval(value, value - half, value + half)
