"""The autoregressive network in JAX, whose compiled loop over the qubits suits many shots."""

from functools import cached_property, partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from ketfit.arrays import Array, in_chunks
from ketfit.devices import using_jax
from ketfit.models.recurrent import Recurrent
from ketfit.models.sampled import DRAWS, GROUP_SIZE, GROUPS


def log_probabilities(network: Recurrent, outcomes: Any) -> Any:
    """Shape (rows, n) to (rows,)."""

    def step(memory: Any, site: Any) -> tuple[Any, Any]:
        inputs, outputs, biases, seen = site
        logs = jax.nn.log_softmax(memory @ outputs + biases)
        return network.remember(memory, seen @ inputs)[0], (logs * seen).sum(axis=1)

    seen = jax.nn.one_hot(outcomes.T, 4, dtype=network.gates.dtype)
    _, site_logs = jax.lax.scan(step, network.blank(len(outcomes)), (*network.sites(), seen))
    return site_logs.sum(axis=0)


def sample(network: Recurrent, uniform: Any) -> Any:
    """Exact draws, shape (rows, n), from uniform numbers of shape (n, rows)."""

    def step(memory: Any, site: Any) -> tuple[Any, Any]:
        inputs, outputs, biases, chance = site
        cumulative = jax.nn.softmax(memory @ outputs + biases).cumsum(axis=1)
        seen = (cumulative[:, :-1] <= chance[:, None]).sum(axis=1)
        return network.remember(memory, inputs[seen])[0], seen.astype(jnp.uint8)

    _, outcomes = jax.lax.scan(step, network.blank(uniform.shape[1]), (*network.sites(), uniform))
    return outcomes.T


class RecurrentDistribution:
    name: ClassVar[str] = "recurrent"

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights
        self._network = Recurrent(**weights)

    def check_shapes(self, qubits: int) -> None:
        """Raises TypeError or ValueError if the weights do not fit each other. Nothing is computed."""
        with using_jax(bits=64):
            jax.eval_shape(_log_probabilities, self._network, np.zeros((1, qubits), np.uint8))

    def log_probability(self, outcomes: Array) -> Array:
        with using_jax(bits=64):
            return in_chunks(partial(_log_probabilities, self._network), outcomes, DRAWS)

    def population(self) -> tuple[Array, Array]:
        return self._draws.reshape(GROUPS, GROUP_SIZE, -1), np.ones(GROUPS)

    def draw(self, shots: int, rng: np.random.Generator) -> Array:
        with using_jax(bits=64):
            qubits = len(self._network.biases)
            chunks = []
            for start in range(0, shots, DRAWS):
                uniform = rng.random((qubits, min(DRAWS, shots - start)))
                chunks.append(_sample(self._network, uniform))
            return np.concatenate(chunks)

    @cached_property
    def _draws(self) -> Array:
        return self.draw(DRAWS, np.random.default_rng(0))


_log_probabilities = jax.jit(log_probabilities)
_sample = jax.jit(sample)
