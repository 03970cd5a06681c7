"""Data beside their maximum-likelihood fit: what that fit predicts, and what repeats of the experiment would give."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.data.counts import Counts
from ketfit.estimators.ascent import maximise
from ketfit.quantum.metrics import square_root_factor
from ketfit.quantum.states import add_noise

_PSEUDO_EVENTS = 4
_REFIT_ENTRIES, _MOST_REFITS = 2**16, 100


@dataclass(frozen=True, eq=False)
class Refits:
    """`counts`, shape (refits, rows), drawn from `source`, and the state fitted to each."""

    source: Array
    counts: Array
    states: Array


@dataclass(frozen=True, eq=False)
class Experiment:
    """`data` are tabulated. `rho` is their maximum-likelihood state, or Choi matrix over its trace."""

    data: Counts
    rho: Array
    seed: int

    @cached_property
    def exposure(self) -> Array:
        """Each row's counting time, or its setting's shots."""
        data = self.data
        return data.measurement.per_row(data.setting_totals) if data.exposure is None else data.exposure

    @cached_property
    def means(self) -> Array:
        return self.expected_counts(self.rho)

    @cached_property
    def groups(self) -> int:
        """How many totals the model takes as they came."""
        return self.data.settings if self.data.exposure is None else 1

    @cached_property
    def independent_rows(self) -> int:
        return int(np.count_nonzero(self.exposure)) - self.groups

    @cached_property
    def parameters(self) -> int:
        """The free parameters of a state, or channel, of the fitted rank."""
        rank = int((self._spectrum[0] > 1e-5 / len(self.rho)).sum())
        return min(
            self.independent_rows, rank * (2 * len(self.rho) - rank) - (len(self.rho) if self.data.inputs else 1)
        )

    @cached_property
    def faint(self) -> Array:
        """Which eigenvalues lie within the spectrum of the noise, whose radius is about 2 √(d^1.3 / N)."""
        values = self._spectrum[0]
        return values < min(values[-1], 2 * np.sqrt(len(values) ** 1.3 / self.data.total))

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return np.linalg.eigh(self.rho)

    def expected_counts(self, rho: Array) -> Array:
        """For states (..., d, d): means with the data's totals, shape (..., rows)."""
        means = self.data.measurement.forward(rho)
        means.clip(0, np.inf, out=means)
        means *= self.exposure
        means *= self.data.total / means.sum(axis=-1, keepdims=True)
        return means

    def noisier(self, rho: Array, events: float) -> Array:
        """`rho` with white noise worth so many events, since what was never seen is not impossible."""
        return add_noise(rho, "white", min(0.5, events / self.data.total))

    def draw(self, means: Array, count: int, rng: np.random.Generator) -> Array:
        """Repeats of the experiment with the same totals, shape (count, rows)."""
        data = self.data
        if data.exposure is not None:
            return rng.multinomial(max(1, round(data.total)), means / means.sum(), count).astype(float)
        table = data.measurement.to_table(means)
        table /= table.sum(axis=1, keepdims=True).clip(min=1e-300)
        shots = np.ceil(data.setting_totals - 1e-9).astype(np.int64)
        return data.measurement.from_table(rng.multinomial(shots, table, (count, len(table)))).astype(float)

    @cached_property
    def refits(self) -> Refits:
        """As many as are cheap: 100 for two qubits, and one from six."""
        count = _REFIT_ENTRIES // (self.data.measurement.rows + 16 * len(self.rho) ** 2)
        return self.refit(int(np.clip(count, 1, _MOST_REFITS)))

    def refit(self, count: int) -> Refits:
        """A parametric bootstrap, solved as one batch from the fitted state."""
        source = self._source()
        counts = self.draw(self.expected_counts(source), count, np.random.default_rng([self.seed, 2]))
        likelihood = self.data.likelihood.with_counts(counts)
        start = np.tile(likelihood.factor_of(square_root_factor(add_noise(source, "white", 0.002))), (count, 1, 1))
        # Far below the spread of the deviance. The bound is looser the more entries the matrix has.
        tolerance = np.full(count, max(0.002 * len(source) ** 3, 1e-9 * self.data.total))
        return Refits(source, counts, maximise(likelihood, start, tolerance, 2000).rho)

    def _source(self) -> Array:
        """The fitted state, with the eigenvalues that shot noise alone could have made set to their mean.

        Left as they are, they would pass for signal, and refits would have more freedom than the real fit had.
        """
        (values, vectors), faint = self._spectrum, self.faint
        values = np.where(faint, values[faint].sum().clip(min=0) / max(1, faint.sum()), values)
        source = self.noisier((vectors * values) @ dagger(vectors), _PSEUDO_EVENTS)
        return self.data.likelihood.state(source[None])[0] if self.data.inputs else source
