"""Data beside their maximum-likelihood fit: what that fit predicts, and what repeats of the experiment would give."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, from_spectrum
from ketfit.data.counts import Counts
from ketfit.estimators.dense.ascent import maximise
from ketfit.quantum.metrics import square_root_factor
from ketfit.quantum.states import add_noise
from ketfit.statistics.streams import Stream

_PSEUDO_EVENTS = 4  # an outcome that was never seen may have a mean of up to 3.7, at 97.5% confidence
_MOST_NOISE = 0.5  # of a state that a handful of counts gave
_REFIT_ENTRIES = 2**16  # numbers in a batch of refits, which then costs about as much as one fit
_MOST_REFITS = 100  # give a standard deviation to 7%
_ZERO_EIGENVALUE = 1e-5  # of the mean eigenvalue: what the solver leaves of one that is zero
_NOISE_EXPONENT = 1.3
"""Linear inversion of N Pauli shots errs by 5ⁿ/N in its squared norm. That is 2.5ⁿ = d^1.3 for each eigenvalue."""
_START_NOISE = 0.002  # leaves no outcome impossible
_REFIT_GAP = 0.002
"""Times d³, in nats. That is far below the spread of the deviance: the bound is looser the larger the matrix is."""
_LEAST_GAP = 1e-9  # nats a count, as for a fit
_REFIT_STEPS = 2000  # twenty times what a refit usually takes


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
        return self.data.noise.exposures(self.data.counts)

    @cached_property
    def means(self) -> Array:
        return self.data.means(self.rho)

    @cached_property
    def groups(self) -> int:
        """How many totals the model takes as they came."""
        return self.data.noise.free_totals(self.data.counts)

    @cached_property
    def independent_rows(self) -> int:
        return int(np.count_nonzero(self.exposure)) - self.groups

    @property
    def spare_rows(self) -> int:
        """The independent rows beyond the parameters of a matrix of full rank."""
        return self.independent_rows - len(self.rho) ** 2 + self.data.space.constraints

    @cached_property
    def parameters(self) -> int:
        """The free parameters of a state, or channel, of the fitted rank."""
        size = len(self.rho)
        rank = int((self._spectrum[0] > _ZERO_EIGENVALUE / size).sum())
        return min(self.independent_rows, rank * (2 * size - rank) - self.data.space.constraints)

    @cached_property
    def faint(self) -> Array:
        """Which eigenvalues lie within the spectrum of the noise: a semicircle, of radius twice their deviation."""
        values = self._spectrum[0]
        radius = 2 * np.sqrt(len(values) ** _NOISE_EXPONENT / self.data.total)
        return values < min(values[-1], radius)

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return np.linalg.eigh(self.rho)

    def noisier(self, rho: Array, events: float) -> Array:
        """`rho` with white noise worth so many events, since what was never seen is not impossible."""
        return add_noise(rho, "white", min(_MOST_NOISE, events / self.data.total))

    def draw(self, means: Array, count: int, rng: np.random.Generator) -> Array:
        """Repeats of the experiment with the same totals, shape (count, rows)."""
        return self.data.noise.repeats(means, self.data.counts, rng, count)

    @cached_property
    def calibration_errors(self) -> Array:
        """Changes to the state, shape (directions, d, d), whose squares sum to what the readout calibration leaves."""
        detection = self.data.setup.detection
        if not detection.is_calibrated:
            return np.zeros((0, *self.rho.shape))
        measurement = self.data.measurement
        frame = self.data.at_rates_of(self.rho).frame
        table = measurement.to_table(measurement.forward(self.rho))
        changes = detection.calibration_errors(table, Stream.CALIBRATION.of(self.seed))
        return np.array([frame.dual.adjoint(frame.masked(measurement.from_table(change))) for change in changes])

    @cached_property
    def refits(self) -> Refits:
        """As many as are cheap: 100 for two qubits, and one from six."""
        matrices = 16 * len(self.rho) ** 2  # about what the solver holds for each
        count = _REFIT_ENTRIES // (self.data.measurement.rows + matrices)
        return self.refit(int(np.clip(count, 1, _MOST_REFITS)))

    def refit(self, count: int, part: int = 0) -> Refits:
        """A parametric bootstrap, solved as one batch from the fitted state. Each `part` has its own draws."""
        source = self._source()
        counts = self.draw(self.data.means(source), count, Stream.REFITS.of(self.seed, part))
        likelihood = self.data.likelihood.with_counts(counts)
        start = likelihood.factor_of(square_root_factor(add_noise(source, "white", _START_NOISE)))
        tolerance = np.full(count, max(_REFIT_GAP * len(source) ** 3, _LEAST_GAP * self.data.total))
        return Refits(source, counts, maximise(likelihood, np.tile(start, (count, 1, 1)), tolerance, _REFIT_STEPS).rho)

    def _source(self) -> Array:
        """The fitted state, with the eigenvalues that shot noise alone could have made set to their mean.

        Left as they are, they would pass for signal, and refits would have more freedom than the real fit had.
        """
        values, vectors = self._spectrum
        level = values[self.faint].sum().clip(min=0) / max(1, self.faint.sum())
        source = self.noisier(from_spectrum(np.where(self.faint, level, values), vectors), _PSEUDO_EVENTS)
        return self.data.likelihood.state(source[None])[0] if self.data.space.preserves_trace else source
