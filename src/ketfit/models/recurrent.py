"""An autoregressive network over POVM outcomes: Q(a) = Π Q(a_q | a_0 ... a_(q-1)), from a gated recurrent unit."""

from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ketfit.arrays import Array, in_chunks
from ketfit.devices import using_jax
from ketfit.models.sampled import DRAWS, GROUP_SIZE, GROUPS

_UPDATE_SPREAD = 0.3
"""How much an outcome moves a unit's update gate at the start: little, so that its bias sets the memory's length."""

_SHORTEST_LOG_MEMORY = -1
"""An update gate with the bias -x remembers for 1 + eˣ steps, so the briefest unit does for little more than one."""

_GATE_SPREAD = 0.5
"""Over √hidden. Below 1, the feedback between the units dies away at the start."""

_MARGINAL_FLOOR = 1e-6
"""Added to each share at the start, so that an outcome never seen has a finite bias."""


class Recurrent(NamedTuple):
    """`inputs` and `outputs` have a leading axis of 1 while all qubits share them, and of n once each has its own."""

    gates: Any  # (hidden, 2 hidden)
    inputs: Any  # (1 or n, 4, 2 hidden)
    outputs: Any  # (1 or n, hidden, 4)
    biases: Any  # (n, 4)

    @classmethod
    def random(cls, marginals: Array, hidden: int, rng: np.random.Generator) -> Recurrent:
        """Independent qubits with these `marginals`, (n, 4). The units start with memories from 1 to n steps."""
        inputs = rng.normal(size=(1, 4, 2 * hidden))
        log_memories = np.linspace(_SHORTEST_LOG_MEMORY, np.log(len(marginals)), hidden)
        inputs[..., :hidden] = _UPDATE_SPREAD * inputs[..., :hidden] - log_memories
        gates = rng.normal(size=(hidden, 2 * hidden)) * _GATE_SPREAD / np.sqrt(hidden)
        outputs = np.zeros((1, hidden, 4))
        biases = np.log(marginals + _MARGINAL_FLOOR)
        return cls(gates, inputs, outputs, biases)

    def unshared(self) -> Recurrent:
        inputs, outputs, _ = self._sites(np)
        return self._replace(inputs=inputs, outputs=outputs)

    def log_probabilities(self, outcomes: Any) -> Any:
        """Shape (rows, n) to (rows,)."""

        def step(memory: Any, site: Any) -> tuple[Any, Any]:
            inputs, outputs, biases, seen = site
            logs = jax.nn.log_softmax(memory @ outputs + biases)
            return self._remember(memory, seen @ inputs), (logs * seen).sum(axis=1)

        seen = jax.nn.one_hot(outcomes.T, 4, dtype=self.gates.dtype)
        _, site_logs = jax.lax.scan(step, self._blank(len(outcomes)), (*self._sites(jnp), seen))
        return site_logs.sum(axis=0)

    def sample(self, uniform: Any) -> Any:
        """Exact draws, shape (rows, n), from uniform numbers of shape (n, rows)."""

        def step(memory: Any, site: Any) -> tuple[Any, Any]:
            inputs, outputs, biases, chance = site
            cumulative = jax.nn.softmax(memory @ outputs + biases).cumsum(axis=1)
            seen = (cumulative[:, :-1] <= chance[:, None]).sum(axis=1)
            return self._remember(memory, inputs[seen]), seen.astype(jnp.uint8)

        _, outcomes = jax.lax.scan(step, self._blank(uniform.shape[1]), (*self._sites(jnp), uniform))
        return outcomes.T

    def _sites(self, xp: Any) -> tuple[Any, Any, Any]:
        """The inputs, outputs and biases, with one entry for each qubit."""
        qubits = len(self.biases)
        inputs = xp.broadcast_to(self.inputs, (qubits, *self.inputs.shape[1:]))
        outputs = xp.broadcast_to(self.outputs, (qubits, *self.outputs.shape[1:]))
        return inputs, outputs, self.biases

    def _blank(self, rows: int) -> Any:
        return jnp.zeros((rows, len(self.gates)), self.gates.dtype)

    def _remember(self, memory: Any, given: Any) -> Any:
        update, proposal = jnp.split(memory @ self.gates + given, 2, axis=1)
        share = (1 + jnp.tanh(update / 2)) / 2  # the logistic function
        return memory + share * (jnp.tanh(proposal) - memory)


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


_log_probabilities = jax.jit(Recurrent.log_probabilities)
_sample = jax.jit(Recurrent.sample)
