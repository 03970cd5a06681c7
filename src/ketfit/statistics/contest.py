"""The target against a fitted model: which of the two predicts the held-out shots?"""

from math import erfc, sqrt
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.measurement.product import Rows
from ketfit.models.state import State
from ketfit.quantum.mps import MPS
from ketfit.statistics.interval import UNDETERMINED, Interval, Spread
from ketfit.statistics.noisy_target import NoisyTarget

_LARGEST_BOND = 128  # of a target, whose cost for each shot grows as its square
_LIKELIER = 1  # deviations by which the model must lead, for the interval to hold its fidelity too
_SLIGHT = 0.02  # of fidelity: every model trails a little, by what it has learned of the noise
_TOO_WIDE = 0.5  # an interval this wide has no value


class Contest(NamedTuple):
    """`p_value` is the chance that a sound model would trail the target so far; None if their fidelities agree."""

    fidelity: Interval
    p_value: float | None


def can_compete(data: Counts, target: MPS) -> bool:
    """The effects must be exactly known projectors, and each two neighbours must have been seen in all their bases."""
    if data.measurement.bras is None or data.setup.angle_error:
        return False
    if max(tensor.shape[-1] for tensor in target.tensors) > _LARGEST_BOND:
        return False
    return all(data.reduced([q, q + 1]).frame.is_complete for q in range(len(target) - 1))


def contest(data: Counts, target: MPS, model: State, held_out: Array) -> Contest:
    """The mixture has so few parameters that fitting it to all shots gives it no edge on those held out."""
    mixture = NoisyTarget(target, Shots.of(data))
    spread = mixture.fidelity()
    held = Shots.of(data, held_out)
    of_model = model.probabilities(Rows(held.product.qubits, held.table)).clip(min=np.finfo(float).tiny)
    gains = mixture.log_probabilities(held) - np.log(of_model)
    lead = float(held.counts @ gains / np.sqrt(held.counts @ gains**2))
    fitted = model.fidelity(target).value
    if lead < -_LIKELIER:  # the model has learned errors that the mixture lacks
        own = Spread(fitted, fitted - (spread.value - spread.bottom), fitted + (spread.top - spread.value))
        value = (spread.value + fitted) / 2
        spread = Spread(value, min(spread.bottom, own.bottom), max(spread.top, own.top), spread.leans_on)
    low, high = max(0.0, spread.bottom), min(1.0, spread.top)
    found = Interval(spread.value, low, high, leans_on=spread.leans_on)
    if found.width > _TOO_WIDE:
        found = found._replace(value=None, reason=UNDETERMINED)
    return Contest(found, erfc(lead / sqrt(2)) / 2 if fitted < low - _SLIGHT else None)
