"""Data beside their maximum-likelihood fit: what that fit predicts, and what repeats of the experiment would give."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, from_spectrum, gram
from ketfit.data.counts import Counts
from ketfit.estimators.dense.ascent import maximise
from ketfit.estimators.dense.mle import projected_starts
from ketfit.measurement.inversion import Frame
from ketfit.measurement.likelihood import Likelihood
from ketfit.quantum.metrics import depolarised, expectation, square_root_factor
from ketfit.quantum.states import add_noise
from ketfit.statistics.scatter import Scatter, calibration_scatter
from ketfit.statistics.streams import Stream

PSEUDO_EVENTS = 4  # an outcome that was never seen may have a mean of up to 3.7, at 97.5% confidence
_MOST_NOISE = 0.5  # of a state that a handful of counts gave
_REFIT_ENTRIES = 2**16  # numbers in a batch of refits, which then costs about as much as one fit
_MOST_REFITS = 64  # give a standard deviation to 9%
ENOUGH_REFITS = 32  # give it to an eighth
_ALWAYS_REFITTED = 16  # the dimension up to which that many take a tenth of a second
_MOST_REFITTED = 36  # and up to which they are worth a second or two, where the linear estimate is poor
_REFITTED_ROWS = 512  # of all refits of a larger matrix together: 16 at five qubits, and 4 at seven
_LARGEST_REFITTED = 128  # beyond it there is one
_EVEN_WITHIN = 1.5  # weights that differ by no more than this would gain under 2% in the error
_ZERO_EIGENVALUE = 1e-5  # of the mean eigenvalue: what the solver leaves of one that is zero
_NOISE_EXPONENT = 1.3
"""Linear inversion of N Pauli shots errs by 5ⁿ/N in its squared norm. That is 2.5ⁿ = d^1.3 for each eigenvalue."""
_WILD_ERROR = 0.22  # of a fit, in the operator norm. Some fifty counts on two qubits leave so much
_AVERAGING = 0.4  # the power of the dimension by which a larger matrix, with its many entries, bears more error
_SHARE_STEPS = 3  # that find the local noise which has a given weight. Each gains a digit or so
_LEAST_MEAN = 0.01  # of a row, so that one stray count does not decide the kind of noise
_LEAST_STRENGTH = 0.25  # of the noise, relative to the fitted one
_LEAST_WEIGHT = 1e-100
_START_NOISE = 0.002  # leaves no outcome impossible
# How near their maximum refits must be proved to be, in nats. The proof is looser the larger the matrix is: at these
# gaps the deviance is within a hundredth of its spread, and the small eigenvalues have settled.
_SMALL_GAP = 0.3  # times d, which rules up to d = 12
_MIDDLE_GAP = 0.002  # times d³, up to d = 50
_LARGE_GAP = 0.1  # times d²
_LEAST_GAP = 1e-9  # nats a count, as for a fit
_REFIT_STEPS = 2000  # twenty times what a refit usually takes


@dataclass(frozen=True, eq=False)
class Refits:
    """`counts`, shape (refits, rows), drawn from `source`, and the state fitted to each."""

    source: Array
    counts: Array
    states: Array

    @cached_property
    def error(self) -> float:
        """The mean operator norm of their errors."""
        return float(np.abs(np.linalg.eigvalsh(self.states - self.source)).max(axis=1).mean())

    @property
    def trust(self) -> float:
        """From 1 down to 0, as the counts become so few that the source may have little to do with the truth."""
        averaging = max(1, len(self.source) / 4) ** _AVERAGING
        return 1 / (1 + (self.error / (_WILD_ERROR * averaging)) ** 4)


@dataclass(frozen=True, eq=False)
class Experiment:
    """`data` are tabulated. `rho` is their maximum-likelihood state, or Choi matrix over its trace.

    `excess` is any scatter that they have beyond shot noise and their own calibration.
    """

    data: Counts
    rho: Array
    seed: int
    excess: tuple[Scatter, ...] = ()

    @cached_property
    def exposure(self) -> Array:
        """Each row's counting time, or its setting's shots."""
        return self.data.noise.exposures(self.data.counts)

    @cached_property
    def means(self) -> Array:
        return self.data.means(self.rho)

    @cached_property
    def scatter(self) -> tuple[Scatter, ...]:
        return (*calibration_scatter(self.data, self.rho, self.seed), *self.excess)

    @cached_property
    def frame(self) -> Frame:
        """Least squares in which a row counts by its exposure, so that a weak setting spoils no other."""
        measured = self.exposure[self.exposure > 0]
        if measured.max() <= _EVEN_WITHIN * measured.min():
            return self.data.frame
        return Frame(self.data.measurement, self.exposure / measured.max())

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
    def rank(self) -> int:
        return int((self.spectrum[0] > _ZERO_EIGENVALUE / len(self.rho)).sum())

    @cached_property
    def parameters(self) -> int:
        """The free parameters of a state, or channel, of the fitted rank."""
        return min(self.independent_rows, self.rank * (2 * len(self.rho) - self.rank) - self.data.space.constraints)

    @cached_property
    def faint(self) -> Array:
        """Which eigenvalues lie within the spectrum of the noise: a semicircle, of radius twice their deviation."""
        values = self.spectrum[0]
        radius = 2 * np.sqrt(len(values) ** _NOISE_EXPONENT / self.data.total)
        return values < min(values[-1], radius)

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """The eigenvalues, in rising order, and the eigenvectors."""
        return np.linalg.eigh(self.rho)

    def with_spectrum(self, values: Array) -> Array:
        """The state, or channel, that has the fit's eigenvectors and about these eigenvalues."""
        return self.allowed(from_spectrum(values, self.spectrum[1]))

    def allowed(self, positive: Array) -> Array:
        """A positive matrix with unit trace, made to preserve the trace if it stands for a channel that must."""
        return self.data.likelihood.state(positive[None])[0] if self.data.space.preserves_trace else positive

    def noisier(self, rho: Array, events: float) -> Array:
        """`rho` with white noise worth so many events, since what was never seen is not impossible."""
        return add_noise(rho, "white", min(_MOST_NOISE, events / self.data.total))

    @cached_property
    def source(self) -> Array:
        """The fitted state, with plain noise in place of the eigenvalues that shot noise alone could have made.

        Left as they are, they would pass for signal, and refits would have more freedom than the real fit had. The
        noise is white, or on each subsystem as far as the counts favour that. The two give very different biases.
        """
        white, *others = self._plain_noises
        return self.noisier(white + self.local_share * (others[0] - white) if others else white, PSEUDO_EVENTS)

    @cached_property
    def _plain_noises(self) -> list[Array]:
        """The fit with white noise in place of its faint eigenvalues; then any with local noise, and with none."""
        values = self.spectrum[0]
        weight = values[self.faint].sum().clip(min=0)
        white = self.with_spectrum(np.where(self.faint, weight / max(1, self.faint.sum()), values))
        if weight < _ZERO_EIGENVALUE or len(self.data.space.outputs) == 1:
            return [white]
        bare = np.where(self.faint, 0, values / (1 - weight))
        return [white, self.with_local_noise(bare, weight), self.with_spectrum(bare)]

    @cached_property
    def local_share(self) -> float:
        """How far the counts lie from white towards local noise, less chance. The noise's strength is free too."""
        if len(self._plain_noises) == 1:
            return 0.0
        white, local, bare = self._plain_noises
        data = self.data
        means = data.means(white)
        changes = np.array([means - data.means(bare), data.means(local) - means])
        weighted = changes / np.maximum(means, _LEAST_MEAN)
        covariance = np.linalg.pinv(weighted @ changes.T)
        stronger, towards = covariance @ (weighted @ (data.counts - means))
        return float(
            np.clip((towards - np.sqrt(covariance[1, 1].clip(min=0))) / max(1 + stronger, _LEAST_STRENGTH), 0, 1)
        )

    def with_local_noise(self, values: Array, weight: float) -> Array:
        """The state with these eigenvalues, after noise on each subsystem that gives its zero ones so much `weight`."""
        space = self.data.space
        bare = self.with_spectrum(values)
        empty = gram(self.spectrum[1][:, values == 0])
        share = min(1, weight / len(space.outputs))
        for _ in range(_SHARE_STEPS):
            noisy = depolarised(bare, space.factors, [0] * space.inputs + [share] * len(space.outputs))
            share = min(1, share * weight / max(_LEAST_WEIGHT, float(expectation(noisy, empty))))
        return noisy

    def draw(self, source: Array, count: int, rng: np.random.Generator) -> Array:
        """Repeats of the experiment on the state `source`, with the same totals, shape (count, rows)."""
        noise, counts = self.data.noise, self.data.counts
        means = self.data.means(source)
        if self.scatter:
            means = (means + sum(each.draw(count, rng) for each in self.scatter)).clip(min=0)
        return noise.repeats(means, counts, rng, count)

    @cached_property
    def refit_count(self) -> int:
        """As many as take about a second at most, with those of the rival states."""
        size = len(self.rho)
        if size > _ALWAYS_REFITTED and (size > _MOST_REFITTED or self._is_even):
            return _REFITTED_ROWS // size if size <= _LARGEST_REFITTED else 1
        matrices = 16 * size**2  # about what the solver holds for each
        return int(np.clip(_REFIT_ENTRIES // (self.data.measurement.rows + matrices), ENOUGH_REFITS, _MOST_REFITS))

    @property
    def _is_even(self) -> bool:
        """Whether these are whole bases of qubits that determine the state, for which the linear estimate is good."""
        return self.data.noise.fixes_totals and self.data.measurement.bases != "" and self.data.frame.is_complete

    @property
    def is_small(self) -> bool:
        """Whether there are refits enough to choose among estimates by their spread."""
        return self.refit_count >= ENOUGH_REFITS

    @cached_property
    def refits(self) -> Refits:
        return self.refit(self.refit_count)

    @cached_property
    def refits_as_fitted(self) -> Refits:
        """From the fit itself. That is the better source where the faint eigenvalues are real, as under local noise."""
        source = self.noisier(self.rho, PSEUDO_EVENTS)
        return self.refit_each([source], self.rival_count, Stream.REFITS_AS_FITTED.of(self.seed))[0]

    @property
    def rival_count(self) -> int:
        """The refits from each further source."""
        return min(ENOUGH_REFITS, self.refit_count + 1) // 2

    def unweighted(self, counts: Array) -> Array:
        """Some of this experiment's `counts`, as they were seen."""
        return counts

    def refit(self, count: int, part: int = 0) -> Refits:
        """A parametric bootstrap from `source`. Each `part` has its own draws."""
        return self.refit_each([self.source], count, Stream.REFITS.of(self.seed, part))[0]

    def refit_each(self, sources: list[Array], count: int, rng: np.random.Generator) -> list[Refits]:
        """`count` refits from each of `sources`, solved as one batch."""
        counts = np.concatenate([self.draw(source, count, rng) for source in sources])
        states = self.fitted_to(counts, np.repeat(sources, count, axis=0))
        return list(map(Refits, sources, np.split(counts, len(sources)), np.split(states, len(sources))))

    def fitted_to(self, counts: Array, near: Array) -> Array:
        """The states for a batch of `counts`. What the settings leave open stays much as it is in `near`."""
        likelihood = self.data.likelihood.with_counts(counts)
        starts = projected_starts(self.data, counts) if self.data.frame.is_complete and not self.is_small else None
        return climbed(likelihood, near, starts)


def climbed(likelihood: Likelihood, near: Array, starts: Array | None = None) -> Array:
    """The likeliest states, as exactly as statistics need them: from factors `starts`, or else from `near`."""
    size = near.shape[-1]
    if starts is None:
        starts = likelihood.factor_of(square_root_factor(near + _START_NOISE / size * np.eye(size)))
    gap = max(_SMALL_GAP * size, min(_MIDDLE_GAP * size**3, _LARGE_GAP * size**2))
    tolerance = np.maximum(gap, _LEAST_GAP * likelihood.total)
    return maximise(likelihood, starts, tolerance, _REFIT_STEPS).rho
