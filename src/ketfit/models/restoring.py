"""States from the arrays that they saved."""

from collections.abc import Mapping

from ketfit.arrays import Array, numeric
from ketfit.models.sampled import PositiveState, POVMState
from ketfit.models.state import FactorState, MatrixState, State


def restore_state(kind: str, dims: tuple[int, ...], arrays: Mapping[str, Array], weights: dict[str, Array]) -> State:
    """Raises KeyError or ValueError if the arrays do not belong together."""
    if kind == MatrixState.kind:
        return MatrixState(dims, numeric("rho", arrays["rho"]).astype(complex))
    if kind == FactorState.kind:
        return FactorState(dims, numeric("factor", arrays["factor"]))
    from ketfit.models.annealing import AnnealedMachine

    distribution = {AnnealedMachine.name: AnnealedMachine}[arrays["distribution"].item()](weights)
    sampled = PositiveState if kind == PositiveState.kind else {POVMState.kind: POVMState}[kind]
    return sampled(dims, distribution, arrays["effects"].reshape(len(dims), -1, 2, 2))
