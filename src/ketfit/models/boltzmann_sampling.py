"""Sampling a Boltzmann machine, and the losses that need no list of its outcomes. All are in JAX."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ketfit.models.boltzmann import Boltzmann
from ketfit.models.log_cosh import log_cosh_sum


def gibbs(machine: Boltzmann, outcomes: Any, key: Any, sweeps: int) -> Any:
    """Block Gibbs sampling from `outcomes`, shape (chains, n): all hidden units, then all visible ones."""

    def sweep(current: Any, sweep_key: Any) -> tuple[Any, None]:
        uniform = jax.random.uniform(sweep_key, (len(current), len(machine.hidden) + current.shape[1]))
        for_hidden = uniform[:, : len(machine.hidden)]
        for_visible = uniform[:, len(machine.hidden) :]
        # A hidden unit is +1 with the probability (1 + tanh field) / 2.
        up = 2 * for_hidden - 1 < jnp.tanh(machine.fields(machine.encode(current)))
        spins = jnp.where(up, 1.0, -1.0)
        logits = (machine.visible + jnp.einsum("kh,nch->knc", spins, machine.weights)) @ machine.codes.T
        cumulative = jnp.cumsum(jax.nn.softmax(logits), axis=-1)
        below = cumulative[..., :-1] < for_visible[..., None]
        return below.sum(axis=-1).astype(current.dtype), None

    swept, _ = jax.lax.scan(sweep, outcomes, jax.random.split(key, sweeps))
    return swept


def hop(machine: Boltzmann, outcomes: Any, key: Any) -> Any:
    """A Metropolis move that shifts each string round by some sites. Gibbs sweeps alone cannot cross between the
    terms of a W state."""
    sites = outcomes.shape[1]
    shifting, accepting = jax.random.split(key)
    shifts = jax.random.randint(shifting, (len(outcomes), 1), 0, sites)
    moved = jnp.take_along_axis(outcomes, (jnp.arange(sites) + shifts) % sites, axis=1)
    gain = machine.log_weight(machine.encode(moved)) - machine.log_weight(machine.encode(outcomes))
    accepted = jnp.log(jax.random.uniform(accepting, gain.shape)) < gain
    return jnp.where(accepted[:, None], moved, outcomes)


@dataclass(frozen=True)
class ContrastiveDivergence:
    """A loss whose gradient is that of CD-k: the data's mean less that of chains `sweeps` steps from the data."""

    batch: int
    sweeps: int

    def __call__(self, centred: Boltzmann, key: Any, outcomes: Any, cumulative: Any, means: Any) -> Any:
        machine = centred.uncentred(means)
        step_key = jax.random.wrap_key_data(key, impl="threefry2x32")
        pick, jump, walk = jax.random.split(step_key, 3)
        rows = jnp.searchsorted(cumulative, jax.random.uniform(pick, (self.batch,)))
        seen = outcomes[rows]
        drawn = gibbs(machine, hop(machine, seen, jump), walk, self.sweeps)
        log_drawn = machine.log_weight(machine.encode(drawn))
        log_seen = machine.log_weight(machine.encode(seen))
        return (log_drawn - log_seen).mean()


@jax.jit
def pseudo_loss(machine: Boltzmann, outcomes: Any, shares: Any) -> Any:
    """-Σ_sites ln Q(v_site | the other sites), averaged with weights `shares`. It needs no partition function."""
    fields = machine.fields(machine.encode(outcomes))

    def site_loss(site: Any) -> Any:
        visible, weights, seen = site
        options = machine.codes @ weights
        bias = machine.codes @ visible
        from_others = fields - options[seen]
        logits = bias + log_cosh_sum(from_others[:, None] + options)
        log_seen = jnp.take_along_axis(jax.nn.log_softmax(logits), seen[:, None], axis=1)
        return -shares @ log_seen[:, 0]

    return jax.lax.map(site_loss, (machine.visible, machine.weights, outcomes.T)).sum()
