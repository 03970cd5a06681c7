"""States from the arrays that they saved."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ketfit.arrays import Array, dagger, numeric
from ketfit.models.chain import ChainState
from ketfit.models.sampled import PositiveState, POVMState
from ketfit.models.state import FactorState, MatrixState, State
from ketfit.quantum.mps import Chain

_ROUNDING = 1e-6


def restore_state(kind: str, dims: tuple[int, ...], arrays: Mapping[str, Array], weights: dict[str, Array]) -> State:
    """Raises KeyError or ValueError if the arrays do not belong together."""
    if kind == MatrixState.kind:
        state = MatrixState(dims, numeric("rho", arrays["rho"]).astype(complex))
        if abs(state.matrix.trace() - 1) > _ROUNDING or np.abs(state.matrix - dagger(state.matrix)).max() > _ROUNDING:
            raise ValueError("in rho, which must be Hermitian with trace 1")
        return state
    if kind == FactorState.kind:
        if abs(np.linalg.norm(numeric("factor", arrays["factor"])) - 1) > _ROUNDING:
            raise ValueError("in the factor, which must have norm 1")
        return FactorState(dims, arrays["factor"])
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
