"""The matrices of a gate set that must be positive, and how they depend on its parameters."""

from collections.abc import Sequence

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.gate_set import GateSet
from ketfit.quantum.hermitian import packed
from ketfit.quantum.transfer import choi_basis, operator_basis, to_choi, to_matrix
from ketfit.training.cone import Cone


def matrices_of(state: Array, gates: Array, effects: Array) -> tuple[Array, Array]:
    """The Choi matrices; and the state with the effects after it."""
    return to_choi(gates), to_matrix(np.concatenate([state[None], effects]))


def least_eigenvalue(model: GateSet) -> float:
    return min(float(np.linalg.eigvalsh(each).min()) for each in matrices_of(model.state, model.gates, model.effects))


def barrier_system(model: GateSet, cones: Sequence[Cone], barrier: float, slope: Array, curvature: Array) -> None:
    """Add the slope and the curvature of -barrier × Σ ln det, for the `cones` of `matrices_of`."""
    of_gates, of_ends = cones
    state, gates, effects = model.places
    basis = packed(operator_basis(model.dimension))
    signs = np.vstack([np.eye(len(model.effects) - 1), -np.ones(len(model.effects) - 1)])
    gate_map = choi_basis(model.dimension)[1:].reshape(gates.shape[1], -1)

    places = [*gates, state, *[effects] * len(signs)]
    maps = [*[gate_map] * len(gates), basis[1:], *(np.kron(sign[:, None], basis) for sign in signs)]
    slopes = [*of_gates.slope, *of_ends.slope]
    curvatures = [*of_gates.curvature, *of_ends.curvature]
    for own, linear, first, second in zip(places, maps, slopes, curvatures, strict=True):
        slope[own] += barrier * linear @ first
        curvature[np.ix_(own, own)] += linear @ second @ linear.T
