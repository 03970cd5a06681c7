"""How well a state predicts counts: KL divergence and held-out likelihood."""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.views import whole_bases
from ketfit.limits import DENSE_QUBITS
from ketfit.measurement.noise.base import TINY, summed_logs
from ketfit.models.state import MatrixState, State

_ROUNDING = 1e-12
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
    return FLOOR / dimension if dimension <= 2**DENSE_QUBITS else max(TINY, FLOOR / dimension / dimension)


def predict(state: State, data: Counts) -> Prediction:
    """Floored probabilities. Where some were negative, they are normalised again so that it gains nothing."""
    data = data.tabulated if isinstance(state, MatrixState) else data
    noise = data.noise
    probabilities = state.probabilities(data.measurement) * data.space.input_size
    scale = 1 if noise.fixes_totals else max(TINY, probabilities.max())
    below_zero = probabilities < -_ROUNDING * scale
    negative = int(np.count_nonzero(data.frame.masked(below_zero))) if below_zero.any() else 0
    shares = noise.shares(probabilities.clip(min=floor_of(data) * scale), data.counts)
    if negative and noise.fixes_totals:
        shares = shares / noise.exposures(shares)
    return Prediction(data, shares, negative)


def mean_kl(state: State, data: Counts) -> tuple[float, int]:
    """The mean over bases of Σ f ln(f / p), and the number of negative predictions.

    Rows counted one at a time are gathered into bases if all belong to one, and are one distribution if not.
    """
    bases = None if data.setup.parts or data.inputs else whole_bases(data)
    if bases is not None and bases.settings * bases.measurement.dimension >= data.settings:
        data = bases
    data, shares, negative = predict(state, data)
    seen = data.frequencies() if data.noise.fixes_totals else data.counts / data.total
    divergence = summed_logs(seen, seen) - summed_logs(shares, seen)
    return max(0.0, float(divergence / seen.sum())), negative


def mean_log_likelihood(state: State, data: Counts) -> float:
    """In nats per count."""
    data, shares, _ = predict(state, data)
    return float(summed_logs(shares, data.counts)) / data.total
