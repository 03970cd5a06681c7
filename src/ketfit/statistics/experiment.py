"""Data beside their maximum-likelihood fit: what that fit predicts, and what repeats of the experiment would give."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.pieces import drawn_in_pieces, is_in_pieces, pieces
from ketfit.estimators.dense.mle import projected_starts
from ketfit.measurement.inversion import Frame
from ketfit.statistics.refits import ENOUGH_REFITS, Refits, affordable_refits, climbed
from ketfit.statistics.scatter import Scatter, calibration_scatter
from ketfit.statistics.source import PSEUDO_EVENTS, Fitted
from ketfit.statistics.streams import Stream

_EVEN_WITHIN = 1.5  # weights that differ by no more than this would gain under 2% in the error


@dataclass(frozen=True, eq=False)
class Experiment(Fitted):
    """`excess` is any scatter that the data have beyond shot noise and their own calibration."""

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
        if self.is_in_pieces:
            return self.data.frame
        measured = self.exposure[self.exposure > 0]
        if measured.max() <= _EVEN_WITHIN * measured.min():
            return self.data.frame
        return Frame(self.data.measurement, self.exposure / measured.max())

    @cached_property
    def is_in_pieces(self) -> bool:
        """Whether its sums go piece by piece. That takes nothing but shot noise, and about equal shots everywhere."""
        data = self.data
        if not is_in_pieces(data) or not data.shot_noise or self.scatter:
            return False
        shots = data.measurement.per_setting(data.counts)
        return bool(shots.max() <= _EVEN_WITHIN * shots.min())

    def pieces(self) -> Iterator[Experiment]:
        """Made anew each time, so that their tables are not kept."""
        if self.is_in_pieces:
            yield from (Experiment(piece, self.rho, self.seed) for piece in pieces(self.data))
        else:
            yield self

    @cached_property
    def groups(self) -> int:
        """How many totals the model takes as they came."""
        return self.data.noise.free_totals(self.data.counts)

    @cached_property
    def independent_rows(self) -> int:
        measured = self.data.measurement.rows if self.is_in_pieces else int(np.count_nonzero(self.exposure))
        return measured - self.groups

    @property
    def spare_rows(self) -> int:
        """The independent rows beyond the parameters of a matrix of full rank."""
        return self.independent_rows - len(self.rho) ** 2 + self.data.space.constraints

    @cached_property
    def parameters(self) -> int:
        """The free parameters of a state, or channel, of the fitted rank."""
        return min(self.independent_rows, self.rank * (2 * len(self.rho) - self.rank) - self.data.space.constraints)

    def draw(self, source: Array, count: int, rng: np.random.Generator) -> Array:
        """Repeats of the experiment on the state `source`, with the same totals, shape (count, rows)."""

        def repeats(data: Counts) -> Array:
            means = data.means(source)
            if self.scatter:
                means = (means + sum(each.draw(count, rng) for each in self.scatter)).clip(min=0)
            return data.noise.repeats(means, data.counts, rng, count)

        return drawn_in_pieces(self.data, repeats, (count,)) if self.is_in_pieces else repeats(self.data)

    @cached_property
    def refit_count(self) -> int:
        return affordable_refits(self.data)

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
        draws = [self.draw(source, count, rng) for source in sources]
        counts = draws[0] if len(draws) == 1 else np.concatenate(draws)
        states = self.fitted_to(counts, np.repeat(sources, count, axis=0))
        return list(map(Refits, sources, np.split(counts, len(sources)), np.split(states, len(sources)), strict=False))

    def fitted_to(self, counts: Array, near: Array) -> Array:
        """The states for a batch of `counts`. What the settings leave open stays much as it is in `near`."""
        likelihood = self.data.likelihood.with_counts(counts)
        starts = projected_starts(self.data, counts) if self.data.frame.is_complete and not self.is_small else None
        return climbed(likelihood, near, starts)
