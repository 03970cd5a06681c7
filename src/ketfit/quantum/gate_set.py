"""A state, gates and a measurement, and the changes of basis that no sequence can see (the gauge)."""

from dataclasses import dataclass
from math import isqrt, prod

import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.conventions import projector
from ketfit.quantum.transfer import to_vector


@dataclass(frozen=True, eq=False)
class GateSet:
    """A sequence has the probabilities effects @ gates[last] @ ... @ gates[first] @ state; see `transfer`.

    With D = d², the shapes are (D,), (gates, D, D) and (outcomes, D). The set preserves the trace, so its parameters
    are the state but for its first entry, the gates but for their first rows, and all effects but the last.
    The gates' entries come in the order (row, gate, column).
    """

    state: Array
    gates: Array
    effects: Array

    @classmethod
    def ideal(cls, gates: Array) -> GateSet:
        """These gates, between the state 0 and a measurement in the standard basis."""
        effects = to_vector(projector(np.eye(isqrt(gates.shape[-1]))))
        return cls(effects[0], gates, effects)

    @property
    def dimension(self) -> int:
        return isqrt(len(self.state))

    @property
    def parameters(self) -> Array:
        return _joined(self.state, self.gates, self.effects)

    @property
    def places(self) -> tuple[Array, Array, Array]:
        """Where among the `parameters` lie the state, each gate (gates, (D - 1) D), and the effects."""
        count, size, _ = self.gates.shape
        state, gates, effects = np.split(np.arange(len(self.parameters)), np.cumsum([1, count * size]) * (size - 1))
        return state, gates.reshape(size - 1, count, size).swapaxes(0, 1).reshape(count, -1), effects

    def changes(self, steps: Array) -> tuple[Array, Array, Array]:
        """Those of the state, the gates and the effects, for `steps` of shape (..., parameters)."""
        batch = steps.shape[:-1]
        size = len(self.state)
        of_state, of_gates, of_effects = self.places
        state = np.zeros((*batch, size))
        state[..., 1:] = steps[..., of_state]
        gates = np.zeros((*batch, *self.gates.shape))
        gates[..., 1:, :] = steps[..., of_gates].reshape(*batch, len(self.gates), size - 1, size)
        effects = steps[..., of_effects].reshape(*batch, len(self.effects) - 1, size)
        return state, gates, np.concatenate([effects, -effects.sum(axis=-2, keepdims=True)], axis=-2)

    def moved(self, step: Array) -> GateSet:
        state, gates, effects = self.changes(step)
        return GateSet(self.state + state, self.gates + gates, self.effects + effects)

    def depolarised(self, of_gates: float, of_ends: float) -> GateSet:
        """With white noise after each gate, and on the state and the effects."""
        is_traceless = np.arange(len(self.state)) > 0
        ends = 1 - of_ends * is_traceless
        return GateSet(self.state * ends, self.gates * (1 - of_gates * is_traceless)[:, None], self.effects * ends)

    def in_gauge(self, change: Array) -> GateSet:
        """`change` is an invertible matrix whose first row is (1, 0, ...)."""
        inverse = np.linalg.inv(change)
        return GateSet(change @ self.state, change @ self.gates @ inverse, self.effects @ inverse)

    def gauge_slopes(self, generators: Array) -> Array:
        """How the parameters change under `in_gauge(I + εK)`, for each K: shape (n, D, D) to (n, parameters)."""
        each = generators[:, None]
        return _joined(generators @ self.state, each @ self.gates - self.gates @ each, -self.effects @ generators)


def gauge_generators(size: int) -> Array:
    """A basis of all K, for transfer matrices of this `size`."""
    return np.eye(size**2)[size:].reshape(-1, size, size)


def _joined(state: Array, gates: Array, effects: Array) -> Array:
    parts = (state[..., 1:], gates[..., 1:, :].swapaxes(-3, -2), effects[..., :-1, :])
    batch = state.shape[:-1]
    return np.concatenate([part.reshape(*batch, prod(part.shape[len(batch) :])) for part in parts], axis=-1)
