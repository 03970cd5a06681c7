"""Settings whose outcomes were counted together."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.base import Relaid
from ketfit.measurement.likelihood import StateLikelihood
from ketfit.measurement.noise.base import TINY, Noise, placed
from ketfit.measurement.noise.poisson import Poisson

_ROUNDING = 1e-9  # of a total that should be a whole number


@dataclass(frozen=True, eq=False)
class Multinomial(Noise):
    """Each setting's shots fall on its outcomes with the chances p_k, so L = Σ n_k ln p_k.

    `coverage` is the sum H of a setting's effects where that is not the identity; the chances are then p_k / Tr Hρ.
    `time` says how long each row was counted, if that is known. Only backgrounds and loss depend on it.
    """

    name = "multinomial"
    fixes_totals = True
    coverage: Array | None = None
    time: Array | None = None

    def exposures(self, counts: Array) -> Array:
        return self.measurement.per_row(self.measurement.per_setting(counts))

    @property
    def stated_times(self) -> Array | None:
        return self.time

    def timed(self, counts: Array) -> Self:
        return replace(self, time=self._times(counts))

    def measured(self, counts: Array) -> Array | None:
        totals = self.measurement.per_setting(counts)
        return None if totals.all() else self.measurement.per_row(totals) > 0

    def settings(self, counts: Array) -> int:
        return int(np.count_nonzero(self.measurement.per_setting(counts)))

    def free_totals(self, counts: Array) -> int:
        return self.settings(counts)

    def frequencies(self, counts: Array) -> Array:
        totals = self.measurement.per_setting(counts)
        frequencies = self.measurement.per_row(1 / np.where(totals > 0, totals, 1))
        frequencies *= counts
        return frequencies

    def shares(self, probabilities: Array, counts: Array) -> Array:
        if self.coverage is None:
            return probabilities
        return probabilities / self.exposures(probabilities).clip(min=TINY)

    def summed(self, values: Array) -> Array:
        return self.exposures(values)

    def likelihood(self, counts: Array) -> StateLikelihood:
        return StateLikelihood(self.measurement, counts, self.coverage)

    def draw(self, probabilities: Array, counts: Array, rng: np.random.Generator) -> Array:
        shots = self.measurement.per_setting(counts).round()
        return self.measurement.draw(np.maximum(probabilities, 0, out=probabilities), shots, rng)

    def resample(self, counts: Array, rng: np.random.Generator) -> Array:
        return self.draw(counts.astype(float), counts, rng)

    def repeats(self, means: Array, counts: Array, rng: np.random.Generator, number: int) -> Array:
        shots = np.ceil(self.measurement.per_setting(counts) - _ROUNDING)
        return self.measurement.draw(means, shots, rng, (number,))

    @property
    def is_plain(self) -> bool:
        return self.coverage is None

    def centred(self, values: Array, shares: Array) -> Array:
        values -= self.exposures(values * shares)
        return values

    def moved(self, rows: Array | slice, to: Relaid) -> Self:
        time = None if self.time is None else to.measurement.largest_in_setting(placed(self.time, rows, to))
        return replace(self, measurement=to.measurement, time=time)

    def with_one_rate(self, counts: Array) -> Noise:
        return Poisson(self.measurement, self._times(counts), shot_noise=self.shot_noise)

    def describe(self, settings: int) -> str:
        return "1 basis (multinomial)" if settings == 1 else f"{settings:,} bases (multinomial)"

    def arrays(self) -> dict[str, Array | None]:
        return {"coverage": self.coverage, "time": self.time}

    def _times(self, counts: Array) -> Array:
        return (self.exposures(counts) > 0).astype(float) if self.time is None else self.time
