"""A restricted Boltzmann machine over outcomes: bits, or the four outcomes of a POVM."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ketfit.arrays import Array

# Centred codes give the same distributions as 0/1 and one-hot units, and far better conditioned gradients.
_CODES = {1: np.array([[1.0], [-1.0]], np.float32), 4: 2 * np.eye(4, dtype=np.float32) - 0.5}

_PRODUCT_UNITS = 120
"""Each hidden unit gives a factor of at most 2, and single precision overflows at 2¹²⁸."""

_MARGINAL_FLOOR = 1e-3
"""Added to each share at the start, so that an outcome never seen has a finite bias that training can still move."""

# Spreads of the random start. They must tell the hidden units apart, yet leave the sites nearly independent.
_WEIGHT_SPREAD = 0.2  # over √sites, so that a hidden unit's field does not grow with their number
_HIDDEN_SPREAD = 0.1


@jax.custom_jvp
def log_cosh_sum(x: Any) -> Any:
    """Σ ln(2 cosh x) over the last axis, which is what summing over hidden units of ±1 leaves."""
    size = jnp.abs(x)
    factors = 1 + jnp.exp(-2 * size)
    linear = size.sum(axis=-1)
    # One logarithm serves all the units while their product cannot overflow.
    if x.shape[-1] < _PRODUCT_UNITS:
        return linear + jnp.log(factors.prod(axis=-1))
    return linear + jnp.log(factors).sum(axis=-1)


@log_cosh_sum.defjvp
def _log_cosh_slope(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
    (x,) = primals
    (change,) = tangents
    decay = jnp.exp(-2 * jnp.abs(x))
    value = log_cosh_sum(x)
    tanh = jnp.copysign((1 - decay) / (1 + decay), x)
    return value, (tanh * change).sum(axis=-1)


class Boltzmann(NamedTuple):
    """Q(v) ∝ exp(Σ a·v) Π_j cosh(b_j + Σ v·W_j), where each site's outcome v is coded in c numbers.

    `visible` has shape (n, c), `hidden` (m,) and `weights` (n, c, m); c is 1 for bits and 4 for a POVM.
    """

    visible: Any
    hidden: Any
    weights: Any

    @classmethod
    def random(cls, marginals: Array, hidden: int, rng: np.random.Generator) -> Boltzmann:
        """A nearly independent start with each site's share of outcomes, `marginals`, of shape (n, 2 or 4)."""
        code_length = 1 if marginals.shape[1] == 2 else 4
        codes = _CODES[code_length]
        visible = np.log(marginals + _MARGINAL_FLOOR) @ np.linalg.pinv(codes).T
        weights = rng.normal(size=(*visible.shape, hidden)) * _WEIGHT_SPREAD / np.sqrt(len(visible))
        biases = _HIDDEN_SPREAD * rng.normal(size=hidden)
        return cls(visible, biases, weights)

    @property
    def codes(self) -> Array:
        return _CODES[self.visible.shape[1]]

    def uncentred(self, means: Any) -> Boltzmann:
        """The machine whose couplings act on departures from the `means`, (n, c), and from the hidden units' own.

        A change in the couplings then leaves the means nearly alone, so that noisy steps can find faint correlations.
        """
        hidden = self.hidden - (means[..., None] * self.weights).sum(axis=(0, 1))
        visible = self.visible - self.weights @ jnp.tanh(self.hidden)
        return Boltzmann(visible, hidden, self.weights)

    def hop(self, outcomes: Any, key: Any) -> Any:
        """A Metropolis move that shifts each string round by some sites. Gibbs sweeps alone cannot cross between the
        terms of a W state."""
        sites = outcomes.shape[1]
        shifting, accepting = jax.random.split(key)
        shifts = jax.random.randint(shifting, (len(outcomes), 1), 0, sites)
        moved = jnp.take_along_axis(outcomes, (jnp.arange(sites) + shifts) % sites, axis=1)
        gain = self.log_weight(self.encode(moved)) - self.log_weight(self.encode(outcomes))
        accepted = jnp.log(jax.random.uniform(accepting, gain.shape)) < gain
        return jnp.where(accepted[:, None], moved, outcomes)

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
        options = len(self.codes)
        for sites in np.array_split(np.arange(len(self.visible)), 2):  # two halves, each small enough to list
            count = len(sites)
            table = np.indices((options,) * count).reshape(count, options**count).T
            coded = self.codes[table].reshape(len(table), -1)
            bias = (bias[:, None] + coded @ self.visible[sites].ravel()).ravel()
            half = coded @ self.weights[sites].reshape(-1, len(self.hidden))
            fields = (fields[:, None] + half).reshape(len(bias), -1)
        return jax.nn.log_softmax(bias + log_cosh_sum(fields))

    def gibbs(self, outcomes: Any, key: Any, sweeps: int) -> Any:
        """Block Gibbs sampling from `outcomes`, shape (chains, n): all hidden units, then all visible ones."""

        def sweep(current: Any, sweep_key: Any) -> tuple[Any, None]:
            uniform = jax.random.uniform(sweep_key, (len(current), len(self.hidden) + current.shape[1]))
            for_hidden = uniform[:, : len(self.hidden)]
            for_visible = uniform[:, len(self.hidden) :]
            # A hidden unit is +1 with the probability (1 + tanh field) / 2.
            up = 2 * for_hidden - 1 < jnp.tanh(self.fields(self.encode(current)))
            spins = jnp.where(up, 1.0, -1.0)
            logits = (self.visible + jnp.einsum("kh,nch->knc", spins, self.weights)) @ self.codes.T
            cumulative = jnp.cumsum(jax.nn.softmax(logits), axis=-1)
            below = cumulative[..., :-1] < for_visible[..., None]
            return below.sum(axis=-1).astype(current.dtype), None

        swept, _ = jax.lax.scan(sweep, outcomes, jax.random.split(key, sweeps))
        return swept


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
        step_key = jax.random.wrap_key_data(key, impl="threefry2x32")
        pick, jump, walk = jax.random.split(step_key, 3)
        rows = jnp.searchsorted(cumulative, jax.random.uniform(pick, (self.batch,)))
        seen = outcomes[rows]
        drawn = machine.gibbs(machine.hop(seen, jump), walk, self.sweeps)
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
