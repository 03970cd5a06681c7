"""States from the arrays that they saved."""

from collections.abc import Mapping
from typing import Any

from ketfit.arrays import Array, numeric
from ketfit.models.chain import ChainState
from ketfit.models.sampled import PositiveState, POVMState
from ketfit.models.state import FactorState, MatrixState, State
from ketfit.quantum.mps import Chain


def restore_state(kind: str, dims: tuple[int, ...], arrays: Mapping[str, Array], weights: dict[str, Array]) -> State:
    """Raises KeyError or ValueError if the arrays do not belong together."""
    if kind == MatrixState.kind:
        return MatrixState(dims, numeric("rho", arrays["rho"]).astype(complex))
    if kind == FactorState.kind:
        return FactorState(dims, numeric("factor", arrays["factor"]))
    if kind == ChainState.kind:
        chain = Chain.from_arrays(arrays)
        if len(chain) != len(dims):
            raise ValueError("in the number of sites")
        return ChainState(chain)
    from ketfit.models.annealing import AnnealedMachine
    from ketfit.models.recurrent import RecurrentDistribution

    kinds: dict[str, Any] = {each.name: each for each in (AnnealedMachine, RecurrentDistribution)}
    distribution = kinds[arrays["distribution"].item()](weights)
    sampled = PositiveState if kind == PositiveState.kind else {POVMState.kind: POVMState}[kind]
    return sampled(dims, distribution, arrays["effects"].reshape(len(dims), -1, 2, 2))
