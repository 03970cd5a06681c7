"""States from the arrays that they saved."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ketfit.arrays import Array, dagger, numeric
from ketfit.errors import number_between
from ketfit.formats.saved_counts import within
from ketfit.models.chain import ChainState
from ketfit.models.low_rank import LowRankState
from ketfit.models.sampled import DRAWS, PositiveState, POVMState
from ketfit.models.state import FactorState, MatrixState, State
from ketfit.models.wavefunction.network import Polynomial
from ketfit.models.wavefunction.state import WavefunctionState, wavefunction_state
from ketfit.models.wrapped import Reordered, Whitened
from ketfit.quantum.mps import Chain

_ROUNDING = 1e-6
_TYPED = 1e-2  # effects may come from angles that were typed with few digits


def restore_state(kind: str, dims: tuple[int, ...], arrays: Mapping[str, Array], weights: dict[str, Array]) -> State:
    """Raises KeyError or ValueError if the arrays do not belong together."""
    if "order" in arrays:
        order = numeric("order", arrays["order"], real=True)
        if sorted(order.tolist()) != list(range(len(dims))):
            raise ValueError("in the order of the qubits")
        inner = restore_state(kind, dims, within("ordered", arrays), weights)
        return Reordered(inner, order.astype(int))
    if "white" in arrays:
        rest = {name: array for name, array in arrays.items() if name != "white"}
        return Whitened(restore_state(kind, dims, rest, weights), number_between("white", arrays["white"].item(), 0, 1))
    if kind == WavefunctionState.kind:
        draws = arrays.get("draws")
        if draws is not None and (draws.shape != (DRAWS, len(dims)) or not np.isin(draws, (0, 1)).all()):
            raise ValueError("in the draws, which must be bits")
        return wavefunction_state(Polynomial.from_arrays(len(dims), weights), draws)
    if kind == LowRankState.kind:
        restore_state(FactorState.kind, dims, arrays, weights)
        return LowRankState(dims, arrays["factor"], number_between("local", arrays["local"].item(), 0, 1))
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
    from ketfit.models.recurrent_in_jax import RecurrentDistribution

    kinds: dict[str, Any] = {each.name: each for each in (AnnealedMachine, RecurrentDistribution)}
    real_weights = {name: numeric(name, array, real=True) for name, array in weights.items()}
    distribution = kinds[arrays["distribution"].item()](real_weights)
    distribution.check_shapes(len(dims))
    effects = numeric("effects", arrays["effects"]).reshape(len(dims), -1, 2, 2)
    if np.abs(effects.sum(axis=1) - np.eye(2)).max() > _TYPED:
        raise ValueError("in the effects, which must sum to the identity")
    sampled = PositiveState if kind == PositiveState.kind else {POVMState.kind: POVMState}[kind]
    return sampled(dims, distribution, effects)
