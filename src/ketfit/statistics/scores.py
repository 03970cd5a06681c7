"""How well a state predicts counts: KL divergence and held-out likelihood."""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.views import whole_bases
from ketfit.limits import DENSE_QUBITS
from ketfit.measurement.likelihood import summed_logs
from ketfit.models.state import MatrixState, State

FLOOR = 1e-6
"""No outcome is given less than this over the dimension, so that one impossible event is not infinitely bad."""


class Prediction(NamedTuple):
    """Each row's share of its setting (or of all rows, for Poisson data), and how many were below zero."""

    data: Counts
    shares: Array
    negative: int


def floor_of(data: Counts) -> float:
    """For many qubits it allows for 4ⁿ outcomes, each of which is rare."""
    dimension = float(data.measurement.dimension)
    return FLOOR / dimension if dimension <= 2**DENSE_QUBITS else max(1e-300, FLOOR / dimension / dimension)


def predict(state: State, data: Counts) -> Prediction:
    """Floored probabilities. Where some were negative, they are normalised again so that it gains nothing."""
    data = data.tabulated if isinstance(state, MatrixState) else data
    probabilities = state.probabilities(data.measurement)
    floor = floor_of(data)
    scale = max(1e-300, probabilities.max()) if data.exposure is not None else 1
    negative = (
        int(np.count_nonzero(data.frame.masked(probabilities < -1e-12 * scale))) if probabilities.min() < 0 else 0
    )
    shares = probabilities.clip(min=floor * scale)
    if data.counting is not None:
        shares = data.counting.means(shares, data.counts)
        shares /= shares.sum()
    elif data.exposure is not None:
        shares = shares * data.exposure / (shares @ data.exposure)
    elif negative or data.coverage is not None:
        shares /= data.measurement.per_row(data.measurement.per_setting(shares))
    return Prediction(data, shares, negative)


def mean_kl(state: State, data: Counts) -> tuple[float, int]:
    """The mean over bases of Σ f ln(f / p), and the number of negative predictions.

    Rows counted one at a time are gathered into bases if all belong to one, and are one distribution if not.
    """
    bases = None if data.apparatus else whole_bases(data)
    if (
        bases is not None
        and data.exposure is not None
        and bases.settings * bases.measurement.dimension >= data.settings
    ):
        data = bases
    data, shares, negative = predict(state, data)
    seen, groups = (data.frequencies(), data.settings) if data.exposure is None else (data.counts / data.total, 1)
    return max(0.0, float(summed_logs(seen, seen) - summed_logs(shares, seen)) / groups), negative


def mean_log_likelihood(state: State, data: Counts) -> float:
    """In nats per count."""
    data, shares, _ = predict(state, data)
    return float(summed_logs(shares, data.counts)) / data.total
