"""A Boltzmann machine too large to list, sampled and normalised by annealing from independent sites."""

from functools import cached_property, partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from ketfit.arrays import Array, in_chunks
from ketfit.devices import using_jax
from ketfit.models.boltzmann import Boltzmann, log_cosh_sum
from ketfit.models.sampled import DRAWS, GROUP_SIZE, GROUPS

_TEMPERATURES = 400


class AnnealedMachine:
    """Sequential Monte Carlo: raise the couplings from zero in small steps, reweighting and resampling.

    Chains started from the data would stay near the data, and so flatter the model. This finds the
    model's own modes, and its partition function with them.
    """

    name: ClassVar[str] = "boltzmann"

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights
        self._machine = Boltzmann(**weights)

    def log_probability(self, outcomes: Array) -> Array:
        with using_jax(bits=64):
            return in_chunks(partial(_log_weight, self._machine), outcomes, DRAWS) - self._log_partition

    def population(self) -> tuple[Array, Array]:
        return self._run[0], np.exp(self._run[1] - self._log_partition)

    def draw(self, shots: int, rng: np.random.Generator) -> Array:
        draws, weights = self.population()
        starts = draws[rng.choice(GROUPS, shots, p=weights / weights.sum()), rng.integers(GROUP_SIZE, size=shots)]
        with using_jax(bits=32):
            return np.asarray(_walk(self._machine, starts, jax.random.key(rng.integers(2**31)), 100))

    @cached_property
    def _run(self) -> tuple[Array, Array]:
        with using_jax(bits=32):
            draws, log_partitions = _anneal(self._machine, jax.random.split(jax.random.key(0), GROUPS))
        return np.asarray(draws), np.asarray(log_partitions, float)

    @property
    def _log_partition(self) -> float:
        return float(np.logaddexp.reduce(self._run[1]) - np.log(GROUPS))


_walk = jax.jit(Boltzmann.gibbs, static_argnums=3)


@jax.jit
def _log_weight(machine: Boltzmann, outcomes: Any) -> Any:
    return machine.log_weight(machine.encode(outcomes))


@jax.jit
@partial(jax.vmap, in_axes=(None, 0))
def _anneal(machine: Boltzmann, key: Any) -> tuple[Any, Any]:
    def at(strength: Any) -> Boltzmann:
        return Boltzmann(*(strength * part for part in machine))

    def step(carry: tuple[Any, Any], inputs: Any) -> tuple[tuple[Any, Any], None]:
        (outcomes, log_partition) = carry
        (before, after, step_key) = inputs
        pick, jump, walk = jax.random.split(step_key, 3)
        coded = machine.encode(outcomes)
        fields = machine.fields(coded)
        bias = coded @ machine.visible.ravel()
        gains = (after - before) * bias + log_cosh_sum(after * fields) - log_cosh_sum(before * fields)
        marks = (jnp.arange(GROUP_SIZE) + jax.random.uniform(pick)) / GROUP_SIZE
        kept = jnp.searchsorted(jnp.cumsum(jax.nn.softmax(gains)), marks).clip(max=GROUP_SIZE - 1)
        log_partition += jax.nn.logsumexp(gains) - np.log(GROUP_SIZE)
        return (at(after).gibbs(at(after).hop(outcomes[kept], jump), walk, 1), log_partition), None

    sites = len(machine.visible)
    options = len(machine.codes)
    keys = jax.random.split(key, _TEMPERATURES + 1)
    strengths = jnp.linspace(0, 1, _TEMPERATURES + 1)
    uniform = jax.random.randint(keys[0], (GROUP_SIZE, sites), 0, options).astype(jnp.uint8)
    start = (uniform, jnp.float32(sites * np.log(options) + len(machine.hidden) * np.log(2)))
    return jax.lax.scan(step, start, (strengths[:-1], strengths[1:], keys[1:]))[0]
