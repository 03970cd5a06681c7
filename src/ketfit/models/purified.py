"""Amplitude and phase machines for a ket of the system and its ancillas."""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array, namespace
from ketfit.models.log_cosh import log_cosh_sum
from ketfit.quantum.space import spin_count

# Spreads of the random start. Wider ones make the restarts differ more, and start each from a more lopsided state.
_BIAS_SPREAD = 0.1  # a and c: every basis state starts with a like weight
_HIDDEN_SPREAD = 0.3  # b
_MIXING_SPREAD = 0.5  # U: wide, so that the state starts mixed
_WEIGHT_SPREAD = 0.5  # W and V, over √inputs, so that a hidden unit's field does not grow with their number


class Purification(NamedTuple):
    """Ψ(σ, α) = exp(f₀ + i f₁), and ρ = ΨΨ†. For spins σ and ancillas α of ±1, each of the two machines is

        2 f = a·σ + c·α + σ·U α + Σ_j ln cosh(b_j + σ·W_j + α·V_j).

    The leading axis of every array is the machine. `ancilla_weights`, V, is None in the paper's form. With no
    ancillas the state is pure. A qudit takes as many spins as its index has bits.
    """

    visible: Any
    ancilla: Any
    mixing: Any
    hidden: Any
    weights: Any
    ancilla_weights: Any
    dims: tuple[int, ...]

    @classmethod
    def random(
        cls, dims: tuple[int, ...], hidden: int, ancillas: int, coupled: bool, rng: np.random.Generator
    ) -> Purification:
        spins = spin_count(dims)

        def draw(scale: float, *shape: int) -> Array:
            return scale * rng.normal(size=(2, *shape))

        inputs = spins + ancillas if coupled else spins
        weight_spread = _WEIGHT_SPREAD / np.sqrt(inputs)
        # The order of these draws decides what a seed gives.
        return cls(
            ancilla_weights=draw(weight_spread, ancillas, hidden) if coupled else None,
            visible=draw(_BIAS_SPREAD, spins),
            ancilla=draw(_BIAS_SPREAD, ancillas),
            mixing=draw(_MIXING_SPREAD, spins, ancillas),
            hidden=draw(_HIDDEN_SPREAD, hidden),
            weights=draw(weight_spread, spins, hidden),
            dims=dims,
        )

    def amplitudes(self) -> Any:
        """Ψ, shape (d, 2^ancillas), not normalised."""
        return self.amplitudes_and_pullback()[0]

    def amplitudes_and_pullback(self) -> tuple[Any, Callable[[Array], Purification]]:
        """With the map from a gradient ∂/∂Re Ψ + i ∂/∂Im Ψ to that in the weights, for a cost that ignores the norm."""
        xp = namespace(self.hidden)
        system = _spins(self.dims)
        ancillas = _spins((2,) * self.ancilla.shape[1])
        fields = (self.hidden[:, None] + system @ self.weights)[:, :, None]
        if self.ancilla_weights is not None:
            fields = fields + (ancillas @ self.ancilla_weights)[:, None]
        system_terms = (self.visible @ system.T)[:, :, None]
        ancilla_fields = self.ancilla[:, None] + system @ self.mixing
        linear = system_terms + ancilla_fields @ ancillas.T
        log_size, phase = (linear + log_cosh_sum(fields)) / 2
        size = xp.exp(log_size - log_size.max())  # at most 1, so it cannot overflow
        amplitudes = size * xp.cos(phase) + 1j * (size * xp.sin(phase))

        def pullback(slope: Array) -> Purification:
            of_logs = slope * amplitudes.conj() / 2
            of_linear = np.array([of_logs.real, of_logs.imag])
            of_system = of_linear.sum(axis=2)
            is_coupled = self.ancilla_weights is not None
            weights = of_linear if is_coupled else of_system[:, :, None]
            slopes = np.tanh(fields)
            of_fields = np.vecmat(weights, slopes)  # summed over the ancillas' states
            return self._replace(
                visible=of_system @ system,
                ancilla=of_linear.sum(axis=1) @ ancillas,
                mixing=system.T @ of_linear @ ancillas,
                hidden=of_fields.sum(axis=1),
                weights=system.T @ of_fields,
                ancilla_weights=ancillas.T @ np.vecmat(weights.mT, slopes.swapaxes(1, 2)) if is_coupled else None,
            )

        return amplitudes, pullback


@lru_cache(maxsize=2)
def _spins(dims: tuple[int, ...]) -> Array:
    """The ±1 code of every basis state, shape (d, spins)."""
    indices = np.indices(dims).reshape(len(dims), prod(dims))
    bits = []
    for index, size in zip(indices, dims, strict=True):
        for place in range((size - 1).bit_length()):
            bits.append((index >> place) & 1)
    return 1 - 2 * np.array(bits, np.int8).reshape(len(bits), prod(dims)).T
