"""Rows counted one at a time, from a source of unknown rate."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ketfit.arrays import Array, frozen
from ketfit.measurement.base import Relaid
from ketfit.measurement.likelihood import StateLikelihood
from ketfit.measurement.noise.base import Noise, placed


@dataclass(frozen=True, eq=False)
class Poisson(Noise):
    """The means are r t_k p_k, for the `exposure` t. At the likeliest rate r, L = Σ n_k ln(t_k p_k / Σ t p)."""

    name = "poisson"
    fixes_totals = False
    exposure: Array

    def __post_init__(self) -> None:
        frozen(self.exposure)

    def exposures(self, counts: Array) -> Array:
        return self.exposure

    @property
    def stated_times(self) -> Array:
        return self.exposure

    def measured(self, counts: Array) -> Array | None:
        return None if self.exposure.all() else self.exposure > 0

    def settings(self, counts: Array) -> int:
        return int(np.count_nonzero(self.exposure))

    def free_totals(self, counts: Array) -> int:
        return 1

    def frequencies(self, counts: Array) -> Array:
        return counts / np.where(self.exposure > 0, self.exposure, 1)

    def shares(self, probabilities: Array, counts: Array) -> Array:
        return probabilities * self.exposure / (probabilities @ self.exposure)[..., None]

    def likelihood(self, counts: Array) -> StateLikelihood:
        return StateLikelihood(self.measurement, counts, self.measurement.adjoint(self.exposure))

    def draw(self, probabilities: Array, counts: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(self.means(probabilities, counts)).astype(float)

    def resample(self, counts: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(counts).astype(float)

    def repeats(self, means: Array, counts: Array, rng: np.random.Generator, number: int) -> Array:
        total = max(1, round(counts.sum(dtype=float)))
        return rng.multinomial(total, means / means.sum(axis=-1, keepdims=True), number).astype(float)

    def centred(self, values: Array, shares: Array) -> Array:
        return values

    def moved(self, rows: Array | slice, to: Relaid) -> Self:
        return replace(self, measurement=to.measurement, exposure=placed(self.exposure, rows, to))

    def with_one_rate(self, counts: Array) -> Noise:
        return self

    def describe(self, settings: int) -> str:
        return f"{settings:,} rows counted one at a time (Poisson)"

    def arrays(self) -> dict[str, Array | None]:
        return {"exposure": self.exposure}
