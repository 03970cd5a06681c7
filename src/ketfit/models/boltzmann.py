"""A restricted Boltzmann machine over outcomes: bits, or the four outcomes of a POVM."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ketfit.arrays import Array

# Centred codes give the same distributions as 0/1 and one-hot units, and far better conditioned gradients.
_CODES = {1: np.array([[1.0], [-1.0]], np.float32), 4: 2 * np.eye(4, dtype=np.float32) - 0.5}


@jax.custom_jvp
def log_cosh_sum(x: Any) -> Any:
    """Σ ln(2 cosh x) over the last axis, which is what summing over hidden units of ±1 leaves."""
    size = jnp.abs(x)
    factors = 1 + jnp.exp(-2 * size)
    # One logarithm serves all the units while their product cannot overflow.
    return size.sum(axis=-1) + (jnp.log(factors.prod(axis=-1)) if x.shape[-1] < 120 else jnp.log(factors).sum(axis=-1))


@log_cosh_sum.defjvp
def _log_cosh_slope(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
    decay = jnp.exp(-2 * jnp.abs(primals[0]))
    return log_cosh_sum(primals[0]), (jnp.copysign((1 - decay) / (1 + decay), primals[0]) * tangents[0]).sum(axis=-1)


class Boltzmann(NamedTuple):
    """Q(v) ∝ exp(Σ a·v) Π_j cosh(b_j + Σ v·W_j), where each site's outcome v is coded in c numbers.

    `visible` has shape (n, c), `hidden` (m,) and `weights` (n, c, m); c is 1 for bits and 4 for a POVM.
    """

    visible: Any
    hidden: Any
    weights: Any

    @classmethod
    def random(cls, marginals: Array, hidden: int, rng: np.random.Generator) -> "Boltzmann":
        """A nearly independent start with each site's share of outcomes, `marginals`, of shape (n, 2 or 4)."""
        codes = _CODES[1 if marginals.shape[1] == 2 else 4]
        visible = np.log(marginals + 1e-3) @ np.linalg.pinv(codes).T
        weights = rng.normal(size=(*visible.shape, hidden)) * 0.2 / np.sqrt(len(visible))
        return cls(visible, 0.1 * rng.normal(size=hidden), weights)

    @property
    def codes(self) -> Array:
        return _CODES[self.visible.shape[1]]

    def uncentred(self, means: Any) -> "Boltzmann":
        """The machine whose couplings act on departures from the `means`, (n, c), and from the hidden units' own.

        A change in the couplings then leaves the means nearly alone, so that noisy steps can find faint correlations.
        """
        hidden = self.hidden - (means[..., None] * self.weights).sum(axis=(0, 1))
        return Boltzmann(self.visible - self.weights @ jnp.tanh(self.hidden), hidden, self.weights)

    def hop(self, outcomes: Any, key: Any) -> Any:
        """A Metropolis move that shifts each string round by some sites. Gibbs sweeps alone cannot cross between the
        terms of a W state."""
        sites = outcomes.shape[1]
        (shifting, accepting) = jax.random.split(key)
        shifts = jax.random.randint(shifting, (len(outcomes), 1), 0, sites)
        moved = jnp.take_along_axis(outcomes, (jnp.arange(sites) + shifts) % sites, axis=1)
        gain = self.log_weight(self.encode(moved)) - self.log_weight(self.encode(outcomes))
        return jnp.where((jnp.log(jax.random.uniform(accepting, gain.shape)) < gain)[:, None], moved, outcomes)

    def encode(self, outcomes: Any) -> Any:
        """Shape (..., n) to (..., n c)."""
        return jnp.asarray(self.codes)[outcomes].reshape(*outcomes.shape[:-1], -1)

    def fields(self, coded: Any) -> Any:
        return self.hidden + coded @ self.weights.reshape(-1, len(self.hidden))

    def log_weight(self, coded: Any) -> Any:
        """ln Q + ln Z."""
        return coded @ self.visible.ravel() + log_cosh_sum(self.fields(coded))

    def log_probabilities(self) -> Any:
        """ln Q of every outcome, with site 0 varying slowest."""
        bias = jnp.zeros(1)
        fields = self.hidden[None]
        for site in np.array_split(np.arange(len(self.visible)), 2):  # two halves, each small enough to list
            table = np.indices((len(self.codes),) * len(site)).reshape(len(site), len(self.codes) ** len(site)).T
            coded = self.codes[table].reshape(len(table), -1)
            bias = (bias[:, None] + coded @ self.visible[site].ravel()).ravel()
            half = coded @ self.weights[site].reshape(-1, len(self.hidden))
            fields = (fields[:, None] + half).reshape(len(bias), -1)
        return jax.nn.log_softmax(bias + log_cosh_sum(fields))

    def gibbs(self, outcomes: Any, key: Any, sweeps: int) -> Any:
        """Block Gibbs sampling from `outcomes`, shape (chains, n): all hidden units, then all visible ones."""

        def sweep(current: Any, sweep_key: Any) -> tuple[Any, None]:
            uniform = jax.random.uniform(sweep_key, (len(current), len(self.hidden) + current.shape[1]))
            for_hidden = uniform[:, : len(self.hidden)]
            for_visible = uniform[:, len(self.hidden) :]
            spins = jnp.where(2 * for_hidden - 1 < jnp.tanh(self.fields(self.encode(current))), 1.0, -1.0)
            logits = (self.visible + jnp.einsum("kh,nch->knc", spins, self.weights)) @ self.codes.T
            below = jnp.cumsum(jax.nn.softmax(logits), axis=-1)[..., :-1] < for_visible[..., None]
            return below.sum(axis=-1).astype(current.dtype), None

        return jax.lax.scan(sweep, outcomes, jax.random.split(key, sweeps))[0]


def cross_entropy(machine: Boltzmann, frequencies: Any) -> Any:
    """-Σ P ln Q over every outcome: the KL divergence, plus the data's entropy."""
    return -frequencies @ machine.log_probabilities()


@dataclass(frozen=True)
class ContrastiveDivergence:
    """A loss whose gradient is that of CD-k: the data's mean less that of chains `sweeps` steps from the data."""

    batch: int
    sweeps: int

    def __call__(self, centred: Boltzmann, key: Any, outcomes: Any, cumulative: Any, means: Any) -> Any:
        machine = centred.uncentred(means)
        pick, jump, walk = jax.random.split(jax.random.wrap_key_data(key, impl="threefry2x32"), 3)
        seen = outcomes[jnp.searchsorted(cumulative, jax.random.uniform(pick, (self.batch,)))]
        drawn = machine.gibbs(machine.hop(seen, jump), walk, self.sweeps)
        return (machine.log_weight(machine.encode(drawn)) - machine.log_weight(machine.encode(seen))).mean()


@jax.jit
def pseudo_loss(machine: Boltzmann, outcomes: Any, shares: Any) -> Any:
    """-Σ_sites ln Q(v_site | the other sites), averaged with weights `shares`. It needs no partition function."""
    fields = machine.fields(machine.encode(outcomes))

    def site_loss(site: Any) -> Any:
        visible, weights, seen = site
        options = machine.codes @ weights
        logits = machine.codes @ visible + log_cosh_sum((fields - options[seen])[:, None] + options)
        return -shares @ jnp.take_along_axis(jax.nn.log_softmax(logits), seen[:, None], axis=1)[:, 0]

    return jax.lax.map(site_loss, (machine.visible, machine.weights, outcomes.T)).sum()
