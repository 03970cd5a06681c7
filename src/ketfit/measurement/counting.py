"""Poisson counts on a known background, with one unknown source rate or one for each setting."""

from dataclasses import dataclass

import numpy as np

from ketfit.arrays import Array, dagger, namespace
from ketfit.measurement.base import Measurement

_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Counting:
    """The means are μ_k = r t_k p_k + b_k, and each rate r takes its likeliest value for the state at hand."""

    measurement: Measurement
    exposure: Array
    background: Array
    own_rates: bool

    def gains(self, probabilities: Array, counts: Array) -> Array:
        """r t_k, shape (..., rows), by Newton's method on Σ n s / (s + b) = Σ s, which from above cannot overshoot."""
        signal = (self.exposure * probabilities).clip(min=0)
        whole = self._summed(signal).clip(min=_TINY)
        rate = self._summed(counts + 0 * signal) / whole
        for _ in range(40 * self.background.any()):
            means = (rate * signal + self.background).clip(min=_TINY)
            share = counts * signal / means
            excess = self._summed(share) - whole
            slope = self._summed(share * self.background / means) - whole
            step = np.divide(excess, slope, np.zeros_like(slope), where=slope < 0).clip(0, 0.9)
            rate = rate * (1 - step)
            if step.max() < 1e-13:
                break
        return rate * self.exposure

    def means(self, probabilities: Array, counts: Array) -> Array:
        return self.gains(probabilities, counts) * probabilities.clip(min=0) + self.background

    def pull(self, rho: Array, counts: Array) -> Array:
        """The gradient of the log-likelihood: Σ r t (n/μ - 1) E."""
        _, gains, ratios = self._terms(rho, counts)
        return self.measurement.adjoint(namespace(rho).asarray(gains * (ratios - 1)))

    def gap(self, rho: Array, counts: Array) -> Array:
        """At most how many nats any state could gain, while the settings' rates keep their ratios.

        For weights w_k = n_k / (λ μ_k), n ln μ' ≤ n ln(n/w) - n + w μ'. With λ the largest eigenvalue of
        H^(-½) R H^(-½), the terms in the state cancel, which leaves N ln λ - (1 - 1/λ) Σ n b / μ.
        """
        probabilities, gains, ratios = self._terms(rho, counts)
        values, vectors = np.linalg.eigh(self.measurement.adjoint(gains))
        whitening = vectors * np.where(values > 1e-13 * values[:, -1:], values.clip(min=_TINY) ** -0.5, 0)[:, None]
        largest = np.linalg.eigvalsh(dagger(whitening) @ self.measurement.adjoint(gains * ratios) @ whitening)[:, -1]
        largest = largest.clip(min=1)
        unsettled = np.abs(np.vecdot(gains * probabilities, 1 - ratios))
        return counts.sum(axis=-1) * np.log(largest) - (1 - 1 / largest) * (ratios @ self.background) + unsettled

    def _terms(self, rho: Array, counts: Array) -> tuple[Array, Array, Array]:
        probabilities = np.asarray(self.measurement.forward(rho)).clip(min=1e-18)
        gains = self.gains(probabilities, counts)
        return probabilities, gains, counts / (gains * probabilities + self.background).clip(min=_TINY)

    def _summed(self, values: Array) -> Array:
        """Each row's copy of the sum over the rows that share its rate."""
        if not self.own_rates:
            return values.sum(axis=-1, keepdims=True)
        return self.measurement.per_row(self.measurement.per_setting(values))
