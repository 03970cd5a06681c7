"""Poisson counts on a known background, with one unknown source rate or one for each setting."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ketfit.arrays import Array, dagger, gram, namespace
from ketfit.measurement.base import Relaid
from ketfit.measurement.factor_cost import Cost
from ketfit.measurement.likelihood import ROUNDING, UNSEEN, StateLikelihood
from ketfit.measurement.noise.base import TINY, Noise, placed, summed_logs
from ketfit.measurement.noise.poisson import Poisson

_MOST_NEWTON_STEPS = 40  # a handful do, unless the likeliest rate is 0
_LONGEST_STEP = 0.9  # of the rate, which so stays positive
_SETTLED = 1e-7  # a relative step. Each squares the error, so the next would be lost in rounding
_LEAST_PROBABILITY = 1e-18  # below the rounding error of one
_LEAST_SIGNAL = 1e-3  # of the counts, so that a bound stays finite


@dataclass(frozen=True, eq=False)
class Counting(Poisson):
    """The means are μ_k = r t_k p_k + b_k, and L = Σ n_k ln(μ_k / N) + N - Σ μ_k.

    With `own_rates` each setting has a rate r. Each takes its likeliest value for the state at hand.
    """

    name = "counting"
    background: Array
    own_rates: bool

    def settings(self, counts: Array) -> int:
        if not self.own_rates:
            return super().settings(counts)
        return int(np.count_nonzero(self.measurement.per_setting(counts)))

    def free_totals(self, counts: Array) -> int:
        return self.settings(counts) if self.own_rates else 1

    def frequencies(self, counts: Array) -> Array:
        return super().frequencies(counts - self.background)

    def means(self, probabilities: Array, counts: Array) -> Array:
        return self.gains(probabilities, counts) * probabilities.clip(min=0) + self.background

    def shares(self, probabilities: Array, counts: Array) -> Array:
        means = self.means(probabilities, counts)
        return means / means.sum(axis=-1, keepdims=True)

    def log_likelihood(self, probabilities: Array, counts: Array) -> Array:
        means = self.means(probabilities, counts)
        total = counts.sum(axis=-1, dtype=float)
        return summed_logs(means / total[..., None], counts) + total - means.sum(axis=-1)

    def likelihood(self, counts: Array) -> StateLikelihood:
        return CountingLikelihood(self, counts)

    def at_rates_of(self, probabilities: Array, counts: Array) -> Noise:
        return replace(self, exposure=self.gains(probabilities, counts), own_rates=False)

    @property
    def is_plain(self) -> bool:
        return False

    @property
    def has_hidden_rates(self) -> bool:
        return self.own_rates

    @property
    def background_counts(self) -> Array | None:
        return self.background if self.background.any() else None

    @property
    def batch_key(self) -> Hashable | None:
        return None

    def moved(self, rows: Array | slice, to: Relaid) -> Self:
        return replace(super().moved(rows, to), background=placed(self.background, rows, to))

    def thinned(self, share: float) -> Self:
        return replace(self, background=self.background * share)

    def with_one_rate(self, counts: Array) -> Noise:
        return replace(self, own_rates=False)

    def describe(self, settings: int) -> str:
        if not self.own_rates:
            return super().describe(settings)
        return f"{settings:,} settings (Poisson, each with its own source rate)"

    def arrays(self) -> dict[str, Array | None]:
        return {"exposure": self.exposure, "background": self.background, "own_rates": np.array(self.own_rates)}

    def gains(self, probabilities: Array, counts: Array) -> Array:
        """r t_k, by Newton's method on Σ n s / (s + b) = Σ s for the signal s, which from above cannot overshoot."""
        signal = (self.exposure * probabilities).clip(min=0)
        whole = self.summed(signal).clip(min=TINY)
        rate = self.summed(counts) / whole
        if not self.background.any():
            return rate * self.exposure
        floored = self.background.clip(min=TINY)
        for _ in range(_MOST_NEWTON_STEPS):
            scaled = rate * signal
            share = scaled + floored
            np.divide(scaled, share, out=share)  # s / (s + b)
            seen = np.multiply(counts, share, out=scaled)
            excess = self.summed(seen) - rate * whole
            seen *= share
            slope = excess - self.summed(seen)
            step = np.divide(excess, slope, np.zeros_like(slope), where=slope < 0).clip(0, _LONGEST_STEP)
            rate = rate * (1 - step)
            if step.max() < _SETTLED:
                break
        return rate * self.exposure

    def summed(self, values: Array) -> Array:
        return (
            self.measurement.per_row(self.measurement.per_setting(values)) if self.own_rates else super().summed(values)
        )


class CountingLikelihood(StateLikelihood):
    def __init__(self, noise: Counting, counts: Array) -> None:
        super().__init__(noise.measurement, counts, noise.measurement.adjoint(noise.exposure))
        self._noise = noise
        self.has_single_precision = False

    def pull(self, rho: Array) -> Array:
        """Σ r t (n/μ - 1) E / N."""
        _, gains, ratios = self._terms(rho)
        return self.measurement.adjoint(namespace(rho).asarray(gains * (ratios - 1))) / self.total[:, None, None]

    def gradient(self, sigma: Array) -> Array:
        return -self.whitened(self.pull(self.unwhitened(sigma)))

    def gap(self, sigma: Array, least_slope: Array) -> Array:
        """At most how many nats any state could gain, while the settings' rates keep their ratios.

        For weights w_k = n_k / (λ μ_k), n ln μ' ≤ n ln(n/w) - n + w μ'. With λ the largest eigenvalue of
        H^(-½) R H^(-½), the terms in the state cancel, which leaves N ln λ - (1 - 1/λ) Σ n b / μ.
        """
        probabilities, gains, ratios = self._terms(np.asarray(self.unwhitened(sigma)))
        values, vectors = np.linalg.eigh(self.measurement.adjoint(gains))
        seen = values > UNSEEN * values[:, -1:]
        whitening = vectors * np.where(seen, values.clip(min=TINY) ** -0.5, 0)[:, None]
        whitened = dagger(whitening) @ self.measurement.adjoint(gains * ratios) @ whitening
        largest = np.linalg.eigvalsh(whitened)[:, -1].clip(min=1)
        unsettled = np.abs(np.vecdot(gains * probabilities, 1 - ratios))  # what the rates' own solution leaves
        gap = self.total * np.log(largest) - (1 - 1 / largest) * (ratios @ self._noise.background) + unsettled
        return np.maximum(gap, self.total * ROUNDING)

    @property
    def signal_share(self) -> Array:
        return (1 - self._noise.background.sum() / self.total).clip(min=_LEAST_SIGNAL)

    def factor_cost(self) -> Cost:
        def cost(factor: Array) -> tuple[Array, Array]:
            rho = gram(factor)
            logs = self._noise.log_likelihood(np.asarray(self.measurement.forward(rho)), self.counts)
            return -logs / self.total, -2 * self.pull(rho) @ factor

        return cost

    def _terms(self, rho: Array) -> tuple[Array, Array, Array]:
        """p, r t and n/μ."""
        probabilities = np.asarray(self.measurement.forward(rho)).clip(min=_LEAST_PROBABILITY)
        gains = self._noise.gains(probabilities, self.counts)
        means = gains * probabilities + self._noise.background
        return probabilities, gains, self.counts / means.clip(min=TINY)
