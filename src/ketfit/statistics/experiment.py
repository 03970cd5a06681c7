"""Data beside their maximum-likelihood fit: what that fit predicts, and what repeats of the experiment would give."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, from_spectrum
from ketfit.data.counts import Counts
from ketfit.estimators.dense.ascent import maximise
from ketfit.quantum.metrics import square_root_factor
from ketfit.quantum.states import add_noise

_PSEUDO_EVENTS = 4
_REFIT_ENTRIES = 2**16
_MOST_REFITS = 100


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
        return self.data.settings if self.data.exposure is None or self.data.own_rates else 1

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

    def expected_counts(self, rho: Array, counts: Array | None = None) -> Array:
        """For states (..., d, d): means with the totals of `counts` or of the data, shape (..., rows)."""
        means = self.data.measurement.forward(rho)
        if self.data.counting is not None:
            return self.data.counting.means(means, self.data.counts if counts is None else counts)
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
        return data.measurement.draw(means, np.ceil(data.setting_totals - 1e-9), rng, (count,))

    @cached_property
    def calibration_errors(self) -> Array:
        """Changes to the state, shape (directions, d, d), whose squares sum to what the readout calibration leaves."""
        data = self.data.at_rates_of(self.rho)
        size = len(self.rho)
        if data.confusion is None or data.confusion.shots is None:
            return np.zeros((0, size, size))
        table = data.measurement.to_table(data.measurement.forward(self.rho))
        changes = data.confusion.errors(table, np.random.default_rng([self.seed, 6]))
        return np.array([data.frame.dual.adjoint(data.frame.masked(data.measurement.from_table(x))) for x in changes])

    @cached_property
    def refits(self) -> Refits:
        """As many as are cheap: 100 for two qubits, and one from six."""
        count = _REFIT_ENTRIES // (self.data.measurement.rows + 16 * len(self.rho) ** 2)
        return self.refit(int(np.clip(count, 1, _MOST_REFITS)))

    def refit(self, count: int, part: int = 0) -> Refits:
        """A parametric bootstrap, solved as one batch from the fitted state. Each `part` has its own draws."""
        source = self._source()
        counts = self.draw(self.expected_counts(source), count, np.random.default_rng([self.seed, 2, part]))
        likelihood = self.data.likelihood.with_counts(counts)
        start = np.tile(likelihood.factor_of(square_root_factor(add_noise(source, "white", 0.002))), (count, 1, 1))
        # Far below the spread of the deviance. The bound is looser the more entries the matrix has.
        tolerance = np.full(count, max(0.002 * len(source) ** 3, 1e-9 * self.data.total))
        return Refits(source, counts, maximise(likelihood, start, tolerance, 2000).rho)

    def _source(self) -> Array:
        """The fitted state, with the eigenvalues that shot noise alone could have made set to their mean.

        Left as they are, they would pass for signal, and refits would have more freedom than the real fit had.
        """
        (values, vectors) = self._spectrum
        faint = self.faint
        values = np.where(faint, values[faint].sum().clip(min=0) / max(1, faint.sum()), values)
        source = self.noisier(from_spectrum(values, vectors), _PSEUDO_EVENTS)
        return self.data.likelihood.state(source[None])[0] if self.data.inputs else source
