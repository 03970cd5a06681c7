"""Refits of a detector, which give its intervals and its verdict."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.data.probing import Probing
from ketfit.estimators.calibration.detector import likeliest_effects
from ketfit.measurement.noise.base import TINY
from ketfit.quantum.hermitian import packed
from ketfit.statistics.goodness import GoodnessOfFit, deviance_terms, goodness_by_leverage, mean_deviances, worst_rows
from ketfit.statistics.interval import Interval, student_quantile
from ketfit.statistics.refits import ENOUGH_REFITS
from ketfit.statistics.source import PSEUDO_EVENTS
from ketfit.statistics.streams import Stream

_REFIT_GAP = 0.3  # nats, which leaves a refit far nearer its maximum than that is to the truth
_REFITTED_ENTRIES = 2**23  # of the Hessians in one batch of refits


@dataclass(frozen=True, eq=False)
class DetectorRefits:
    """`effects` is the fit to `probing`, of shape (settings, outcomes, d, d)."""

    probing: Probing
    effects: Array
    seed: int

    @cached_property
    def goodness(self) -> GoodnessOfFit:
        counts = self.probing.counts
        means = self._means(self.effects)
        terms = deviance_terms(counts, means)
        drawn, refitted = self._refits
        their_means = self._means(refitted)
        taken = (mean_deviances(their_means) - deviance_terms(drawn, their_means)).sum() / ENOUGH_REFITS

        def label(row: int) -> tuple[str, str]:
            setting, probe, outcome = np.unravel_index(row, counts.shape)
            return f"setting {setting}, " * (len(counts) > 1) + f"probe {probe}", f"outcome {outcome}"

        worst = worst_rows(counts.ravel(), means.ravel(), terms.ravel(), label)
        found = goodness_by_leverage(float(terms.sum()), float(mean_deviances(means).sum() - taken), worst)
        # With no spare probe, positivity alone makes the deviance, and that has a long tail.
        has_spare = counts.any(axis=2).sum(axis=1).max() > self.effects.shape[-1] ** 2
        return found if has_spare else replace(goodness_by_leverage(float(terms.sum()), 0), worst=worst)

    @cached_property
    def errors(self) -> Array:
        """Changes to `effects`, along a new first axis, whose squares sum to their mean squared error."""
        return (self._refits[1] - self._source) * np.sqrt(self.goodness.dispersion / ENOUGH_REFITS)

    def linear(self, weights: Array) -> Interval:
        """For Σ Tr(W_k E_k). It spans the fitted value, and that value less the bias which refits show."""
        fitted, source = (float(np.vdot(weights, each).real) for each in (self.effects, self._source))
        refitted = (self._refits[1] * weights.conj()).real.sum(axis=(1, 2, 3, 4))
        half = student_quantile(ENOUGH_REFITS - 1) * float(refitted.std(ddof=1)) * self.goodness.dispersion**0.5
        half = max(half, PSEUDO_EVENTS / self.probing.counts.sum())  # for an outcome that never came
        value = fitted - (float(refitted.mean()) - source)
        return Interval(value, min(value, fitted, source) - half, max(value, fitted, source) + half)

    @cached_property
    def _source(self) -> Array:
        """With a little white noise, since what was never seen is not impossible."""
        size = self.effects.shape[-1]
        share = np.minimum(0.5, PSEUDO_EVENTS / self.probing.counts.sum(axis=(1, 2)))[:, None, None, None]
        return (1 - share) * self.effects + share * trace(self.effects)[..., None, None] * np.eye(size) / size

    @cached_property
    def _refits(self) -> tuple[Array, Array]:
        """The counts and the effects of each."""
        counts = self.probing.counts
        shares = self._chances(self._source)
        shares /= shares.sum(axis=-1, keepdims=True).clip(min=TINY)
        shots = counts.sum(axis=2).round().astype(np.int64)
        drawn = Stream.REFITS.of(self.seed).multinomial(shots, shares, (ENOUGH_REFITS, *shots.shape)).astype(float)
        flat = drawn.reshape(-1, *counts.shape[1:])
        size = max(1, _REFITTED_ENTRIES // (counts.shape[2] * self.effects.shape[-1] ** 4))
        parts = [
            likeliest_effects(self.probing.probes, flat[k : k + size], _REFIT_GAP) for k in range(0, len(flat), size)
        ]
        return drawn, np.concatenate([part.effects for part in parts]).reshape(-1, *self.effects.shape)

    def _chances(self, effects: Array) -> Array:
        return (packed(self.probing.probes) @ packed(effects).mT).clip(min=0)

    def _means(self, effects: Array) -> Array:
        return self._chances(effects) * self.probing.counts.sum(axis=2, keepdims=True)
