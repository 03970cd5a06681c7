"""A restricted Boltzmann machine over outcomes: bits, or the four outcomes of a POVM."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array, frozen, log_shares, namespace
from ketfit.models.log_cosh import log_cosh_sum

# Centred codes give the same distributions as 0/1 and one-hot units, and far better conditioned gradients.
_CODES = {1: np.array([[1.0], [-1.0]], np.float32), 4: 2 * np.eye(4, dtype=np.float32) - 0.5}

_MARGINAL_FLOOR = 1e-3
"""Added to each share at the start, so that an outcome never seen has a finite bias that training can still move."""

# Spreads of the random start. They must tell the hidden units apart, yet leave the sites nearly independent.
_WEIGHT_SPREAD = 0.2  # over √sites, so that a hidden unit's field does not grow with their number
_HIDDEN_SPREAD = 0.1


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
        visible = self.visible - self.weights @ namespace(self.hidden).tanh(self.hidden)
        return Boltzmann(visible, hidden, self.weights)

    def encode(self, outcomes: Any) -> Any:
        """Shape (..., n) to (..., n c)."""
        return namespace(outcomes).asarray(self.codes)[outcomes].reshape(*outcomes.shape[:-1], -1)

    def fields(self, coded: Any) -> Any:
        return self.hidden + coded @ self.weights.reshape(-1, len(self.hidden))

    def log_weight(self, coded: Any) -> Any:
        """ln Q + ln Z."""
        return coded @ self.visible.ravel() + log_cosh_sum(self.fields(coded))

    def log_probabilities(self) -> Any:
        """ln Q of every outcome, with site 0 varying slowest."""
        bias = np.zeros(1)
        fields = self.hidden[None]
        for sites in np.array_split(np.arange(len(self.visible)), 2):  # two halves, each small enough to list
            coded = _every_code(len(sites), len(self.codes))
            bias = (bias[:, None] + coded @ self.visible[sites].ravel()).ravel()
            half = coded @ self.weights[sites].reshape(-1, len(self.hidden))
            fields = (fields[:, None] + half).reshape(len(bias), -1)
        return log_shares(bias + log_cosh_sum(fields))

    def cross_entropy_gradient(self, frequencies: Array) -> tuple[float, Boltzmann]:
        """`cross_entropy` and its gradient, in NumPy: the machine's mean of ∇ ln Q, less that of the data."""
        coded = _every_code(len(self.visible), len(self.codes))
        fields = self.fields(coded)
        logs = log_shares(coded @ self.visible.ravel() + log_cosh_sum(fields))
        excess = np.exp(logs) - frequencies
        slopes = np.tanh(fields)
        weights = ((coded.T * excess) @ slopes).reshape(self.weights.shape)
        visible = (excess @ coded).reshape(self.visible.shape)
        return -frequencies @ logs, Boltzmann(visible, excess @ slopes, weights)


@lru_cache(maxsize=4)
def _every_code(sites: int, options: int) -> Array:
    """Shape (optionsⁿ, n c), with site 0 varying slowest."""
    table = np.indices((options,) * sites).reshape(sites, options**sites).T
    return frozen(_CODES[1 if options == 2 else 4][table].reshape(len(table), -1))


def cross_entropy(machine: Boltzmann, frequencies: Any) -> Any:
    """-Σ P ln Q over every outcome: the KL divergence, plus the data's entropy."""
    return -frequencies @ machine.log_probabilities()
