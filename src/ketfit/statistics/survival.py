"""The share of a channel's shots that did not leak."""

from dataclasses import replace

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.statistics.interval import Interval, Z


def survival(data: Counts) -> Interval:
    """Tr J / d, the chance to stay for an input drawn at random, by linear inversion. `data` are tabulated.

    Each setting's shots, those that leaked included, are multinomial.
    """
    assert data.leaked is not None
    measurement = data.measurement
    shots = measurement.per_setting(data.counts + data.leaked).clip(min=1)
    per_shot = 1 / measurement.per_row(shots)
    value = float(np.clip(_share(data, per_shot), 0, 1))
    if not data.shot_noise:
        return Interval(value, reason="the values are not counts")
    weights = _weights(data)
    means = measurement.per_setting(weights * data.counts * per_shot)
    squares = measurement.per_setting(weights**2 * data.counts * per_shot)
    # As in Wilson's interval, a setting with no leak at all is given the variance of one.
    variance = float(((squares - means**2).clip(min=0) / shots + squares / shots**2).sum())
    # Each leak that is seen stands for some that were misread.
    variance *= (1 + _misread(data).sum() / max(1, data.leaked.sum())) ** 2
    others = (replace(data, setup=setup) for setup in data.setup.recalibrated(1))
    half = Z * (variance + sum((_share(other, per_shot) - _share(data, per_shot)) ** 2 for other in others)) ** 0.5
    return Interval(value, value - half, value + half)


def _share(data: Counts, per_shot: Array) -> float:
    return float(_weights(data) @ ((data.counts - _misread(data)) * per_shot))


def _weights(data: Counts) -> Array:
    return data.frame.dual.forward(np.eye(data.measurement.dimension)) / data.space.input_size


def _misread(data: Counts) -> Array:
    """The mean counts of each row that come from shots which had leaked."""
    background = data.noise.background_counts
    return np.zeros(len(data.counts)) if background is None else background
