"""When a model's global quantities, such as its purity, have no evidence behind them. Each check gives its reason."""

from itertools import pairwise

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.models.state import State

_MOST_ENTROPY = 0.25  # in bits a qubit. Local noise of 12% gives so much

SHOTS_PER_PARAMETER = 10
"""With fewer, shot noise alone costs a fit over 5% of fidelity, and hides as much of what the model lacks."""


def why_pairs_are_open(data: Counts, order: Array) -> str | None:
    groups = list(pairwise(order.tolist())) or [(0,)]
    if all(data.reduced(group).frame.is_complete for group in groups):
        return None
    return "Some neighbouring qubits were not measured in enough bases to fix their joint state."


def why_like_noise(state: State) -> str | None:
    """A model takes for noise whatever it cannot hold, or has not found."""
    if state.purity().value > 2 ** (-_MOST_ENTROPY * len(state.dims)):
        return None
    return (
        "Much of the state looks like noise to this model. It may be mixed, or entangled beyond what the model holds."
    )


def why_too_few_shots(data: Counts, parameters: int) -> str | None:
    """`parameters` counts the real ones of the largest model that the shots must be able to show."""
    if data.total >= SHOTS_PER_PARAMETER * parameters:
        return None
    return (
        "There are too few shots to tell noise from a part of the state that was not learned. That takes about "
        f"{SHOTS_PER_PARAMETER * parameters:,}."
    )
