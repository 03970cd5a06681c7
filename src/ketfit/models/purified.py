"""Amplitude and phase machines for a ket of the system and its ancillas."""

from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ketfit.arrays import Array
from ketfit.models.boltzmann import log_cosh_sum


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
    ) -> "Purification":
        spins = spin_count(dims)

        def draw(scale: float, *shape: int) -> Array:
            return scale * rng.normal(size=(2, *shape))

        scale = 0.5 / np.sqrt(spins + ancillas * coupled)
        coupling = draw(scale, ancillas, hidden) if coupled else None
        parts = (draw(0.1, spins), draw(0.1, ancillas), draw(0.5, spins, ancillas), draw(0.3, hidden))
        return cls(*parts, draw(scale, spins, hidden), coupling, dims)

    def amplitudes(self) -> Any:
        """Ψ, shape (d, 2^ancillas), not normalised."""
        system = _spins(self.dims)
        ancillas = _spins((2,) * self.ancilla.shape[1])
        fields = (self.hidden[:, None] + system @ self.weights)[:, :, None]
        if self.ancilla_weights is not None:
            fields = fields + (ancillas @ self.ancilla_weights)[:, None]
        linear = (self.visible @ system.T)[:, :, None] + (self.ancilla[:, None] + system @ self.mixing) @ ancillas.T
        size, phase = (linear + log_cosh_sum(fields)) / 2
        return jnp.exp(size - jax.lax.stop_gradient(size.max())) * jax.lax.complex(jnp.cos(phase), jnp.sin(phase))


def spin_count(dims: tuple[int, ...]) -> int:
    return sum((size - 1).bit_length() for size in dims)


def _spins(dims: tuple[int, ...]) -> Array:
    """The ±1 code of every basis state, shape (d, spins)."""
    indices = np.indices(dims).reshape(len(dims), prod(dims))
    bits = [
        index >> bit & 1 for index, size in zip(indices, dims, strict=True) for bit in range((size - 1).bit_length())
    ]
    return 1 - 2 * np.array(bits, np.int8).reshape(len(bits), prod(dims)).T
