"""The target against a fitted model: which of the two predicts the held-out shots?"""

from math import erfc, hypot, sqrt
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.errors import TooLarge
from ketfit.estimators.base import Solution
from ketfit.estimators.iterative.claims import why_pairs_are_open
from ketfit.measurement.product import Rows
from ketfit.models.state import State, Unavailable
from ketfit.models.wrapped import Reordered, order_of
from ketfit.quantum.metrics import purity
from ketfit.quantum.mps import MPS
from ketfit.statistics.direct.calibration import all_alike, with_calibration_error
from ketfit.statistics.direct.snapshots import Snapshots, has_unknown_errors
from ketfit.statistics.interval import UNDETERMINED, Interval, Spread
from ketfit.statistics.noisy_target import NoisyTarget

_LARGEST_BOND = 128  # of a target, whose cost for each shot grows as its square
_JUDGED_ROWS = 20_000  # about twice as many as a fit holds out
_MISFIT = 2.5  # standard errors by which the mixture must trail the truth, as the model shows that, to give way
_SLIGHT = 0.02  # of fidelity: every model trails a little, by what it has learned of the noise
_MOST_COST = 0.15  # of a model's parameters, beyond which it is known too roughly to be taken off
_COST_ERROR = 0.5  # its relative error
_SEEN = 0.2  # a wider interval means that the shots hide something, which no model can have learned
_TOO_WIDE = 0.5  # an interval this wide has no value


class Contest(NamedTuple):
    """`p_value` is the chance that a sound model would trail the target so far; None if their fidelities agree."""

    fidelity: Interval
    p_value: float | None


def contest(data: Counts, target: MPS, solution: Solution) -> Contest | None:
    """None unless the settings are projectors, behind any readout error, and complete on each two neighbours.

    The mixture has so few parameters that fitting it to all shots gives it no edge on those held out.
    """
    model = solution.state
    held_out = solution.held_out
    order = order_of(model)
    only_mixes = data.setup.detection.analysers is data.setup.nominal.measurement
    is_misread = data.measurement.bras is None and only_mixes and all(part.is_local for part in data.setup.parts)
    ideal = (data.raw or data) if is_misread else data
    if ideal.measurement.bras is None or has_unknown_errors(data) or why_pairs_are_open(data, order):
        return None
    try:
        ordered = target.reordered(order) if isinstance(model, Reordered) else target
    except TooLarge:
        return None
    if ordered.bond > _LARGEST_BOND:
        return None
    mixture = NoisyTarget(ordered, Shots.of(ideal).reordered(order)).with_coherent_errors()
    spread = mixture.fidelity()
    if ideal is not data:
        spread = _behind_readout(spread, data, ordered, order)
    gain, error = _gain(mixture, model, data, ideal, data.counts if held_out is None else held_out)
    fitted = model.fidelity(target).value
    # Each parameter costs a model half a nat, on all shots together, and the same share of its fidelity.
    cost = int(solution.sizes.get("parameters", 0)) / (2 * data.total)
    against_truth = gain + cost if held_out is None else gain - cost
    has_learned_more = against_truth < -_MISFIT * error and cost < _MOST_COST
    if has_learned_more and spread.width < _SEEN:
        spread = _by_model(spread, fitted, cost)
    low, high = max(0.0, spread.bottom), min(1.0, spread.top)
    found = Interval(spread.value, low, high, leans_on=spread.leans_on)
    if found.width > _TOO_WIDE:
        found = found._replace(value=None, reason=UNDETERMINED)
    return Contest(found, erfc(gain / error / sqrt(2)) / 2 if fitted < low - _SLIGHT else None)


def _by_model(of_mixture: Spread, fitted: float, cost: float) -> Spread:
    """The model's fidelity less its bias, with an interval that reaches at least halfway to the mixture's."""
    value = min(1.0, fitted / (1 - cost))
    half = hypot(of_mixture.width / 2, _COST_ERROR * cost)
    halfway = (value + of_mixture.value) / 2
    return Spread(value, min(value - half, halfway), max(value + half, halfway), of_mixture.leans_on)


def _gain(mixture: NoisyTarget, model: State, data: Counts, ideal: Counts, counts: Array) -> tuple[float, float]:
    """By how many nats a shot the mixture predicts `counts` better than the model, and the standard error of that."""
    counts = counts * (np.arange(len(counts)) % (np.count_nonzero(counts) // _JUDGED_ROWS + 1) == 0)
    held = Shots.of(data, counts)
    try:
        of_model = model.probabilities(Rows(held.product.qubits, held.table)).clip(min=np.finfo(float).tiny)
    except Unavailable:
        return 0.0, 1.0
    order = order_of(model)
    nominal = Shots.of(ideal, counts).product.qubits
    in_order = Shots(Rows([nominal[q] for q in order], held.table[:, order]), held.table[:, order], held.counts)
    gains = mixture.log_probabilities(in_order) - np.log(of_model)
    return float(held.counts @ gains) / held.total, (sqrt(held.counts @ gains**2) or 1) / held.total


def _behind_readout(as_read: Spread, data: Counts, target: MPS, order: Array) -> Spread:
    """Readout error acts as depolarising noise, so it lowers the fidelity by a factor that the target decides."""
    purities = np.empty(len(order))
    purities[order] = [purity(target.reduced([place])) for place in range(len(order))]

    def corrected(snapshots: Snapshots) -> Spread:
        contrasts = np.array([2 * np.linalg.norm(each.qubit.born[:, 1:], axis=1).mean() for each in snapshots.sights])
        factor = (contrasts + (1 - contrasts) * purities / 2).prod()
        found = Spread(as_read.value / factor, as_read.bottom / factor, as_read.top / factor, as_read.leans_on)
        return found.within(0, 1)

    found = with_calibration_error(corrected, Snapshots.of(data), order.tolist(), all_alike)
    assert found is not None
    return found
