"""A Boltzmann machine too large to list, sampled and normalised by annealing from independent sites."""

from functools import cached_property, partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from ketfit.arrays import Array, in_chunks
from ketfit.devices import using_jax
from ketfit.models.boltzmann import Boltzmann
from ketfit.models.boltzmann_sampling import gibbs, hop
from ketfit.models.log_cosh import log_cosh_sum
from ketfit.models.sampled import DRAWS, GROUP_SIZE, GROUPS

_TEMPERATURES = 400
"""The steps from no couplings to the full ones. More keep the weights even, and so ln Z precise, at a linear cost."""

_DRAW_SWEEPS = 100
"""Gibbs sweeps that part the shots which start from the same draw. More make them more independent, and slower."""

_SEED_LIMIT = 2**31
"""JAX's seeds must fit a signed 32-bit integer in single precision."""


class AnnealedMachine:
    """Sequential Monte Carlo: raise the couplings from zero in small steps, reweighting and resampling.

    Chains started from the data would stay near the data, and so flatter the model. This finds the
    model's own modes, and its partition function with them.
    """

    name: ClassVar[str] = "boltzmann"

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights
        self._machine = Boltzmann(**weights)

    def check_shapes(self, qubits: int) -> None:
        """Raises TypeError or ValueError if the weights do not fit each other. Nothing is computed."""
        with using_jax(bits=64):
            jax.eval_shape(_log_weight, self._machine, np.zeros((1, qubits), np.uint8))

    def log_probability(self, outcomes: Array) -> Array:
        with using_jax(bits=64):
            return in_chunks(partial(_log_weight, self._machine), outcomes, DRAWS) - self._log_partition

    def population(self) -> tuple[Array, Array]:
        draws, log_partitions = self._run
        return draws, np.exp(log_partitions - self._log_partition)

    def draw(self, shots: int, rng: np.random.Generator) -> Array:
        draws, weights = self.population()
        groups = rng.choice(GROUPS, shots, p=weights / weights.sum())
        members = rng.integers(GROUP_SIZE, size=shots)
        starts = draws[groups, members]
        with using_jax(bits=32):
            key = jax.random.key(rng.integers(_SEED_LIMIT))
            return np.asarray(_walk(self._machine, starts, key, _DRAW_SWEEPS))

    @cached_property
    def _run(self) -> tuple[Array, Array]:
        """Each group's draws, and its estimate of ln Z."""
        with using_jax(bits=32):
            keys = jax.random.split(jax.random.key(0), GROUPS)
            draws, log_partitions = _anneal(self._machine, keys)
        return np.asarray(draws), np.asarray(log_partitions, float)

    @property
    def _log_partition(self) -> float:
        _, log_partitions = self._run
        return float(np.logaddexp.reduce(log_partitions) - np.log(GROUPS))


_walk = jax.jit(gibbs, static_argnums=3)


@jax.jit
def _log_weight(machine: Boltzmann, outcomes: Any) -> Any:
    return machine.log_weight(machine.encode(outcomes))


@jax.jit
@partial(jax.vmap, in_axes=(None, 0))
def _anneal(machine: Boltzmann, key: Any) -> tuple[Any, Any]:
    def at(strength: Any) -> Boltzmann:
        return Boltzmann(*(strength * part for part in machine))

    def step(carry: tuple[Any, Any], inputs: Any) -> tuple[tuple[Any, Any], None]:
        outcomes, log_partition = carry
        before, after, step_key = inputs
        pick, jump, walk = jax.random.split(step_key, 3)
        coded = machine.encode(outcomes)
        fields = machine.fields(coded)
        bias = coded @ machine.visible.ravel()
        gains = (after - before) * bias + log_cosh_sum(after * fields) - log_cosh_sum(before * fields)
        # Systematic resampling: evenly spaced marks on the cumulative weights.
        marks = (jnp.arange(GROUP_SIZE) + jax.random.uniform(pick)) / GROUP_SIZE
        cumulative = jnp.cumsum(jax.nn.softmax(gains))
        kept = jnp.searchsorted(cumulative, marks).clip(max=GROUP_SIZE - 1)
        log_partition += jax.nn.logsumexp(gains) - np.log(GROUP_SIZE)
        colder = at(after)
        hopped = hop(colder, outcomes[kept], jump)
        swept = gibbs(colder, hopped, walk, sweeps=1)
        return (swept, log_partition), None

    sites = len(machine.visible)
    options = len(machine.codes)
    keys = jax.random.split(key, _TEMPERATURES + 1)
    strengths = jnp.linspace(0, 1, _TEMPERATURES + 1)
    uniform = jax.random.randint(keys[0], (GROUP_SIZE, sites), 0, options).astype(jnp.uint8)
    # At strength 0 every state of the visible and the hidden units has weight 1, so Z counts them.
    log_count = jnp.float32(sites * np.log(options) + len(machine.hidden) * np.log(2))
    end, _ = jax.lax.scan(step, (uniform, log_count), (strengths[:-1], strengths[1:], keys[1:]))
    return end
