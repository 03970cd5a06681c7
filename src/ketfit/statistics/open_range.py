"""How far the state can move along what was not measured, before it stops being positive."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.estimators.dense.ascent import maximise
from ketfit.measurement.channel_likelihood import ChannelLikelihood
from ketfit.measurement.likelihood import Likelihood, StateLikelihood
from ketfit.quantum.metrics import expectation, hermitian_part
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.interval import Quantity
from ketfit.statistics.streams import Stream

_LARGEST_DIMENSION = 256  # several fits for each quantity are too slow above eight qubits
_TILT = 3  # over √N: it moves what was measured by about its own noise
_LEAST_TILT = 1e-3  # the steps that a fit needs grow as one over the root of the tilt
_STEEPEST_TILT = 0.5  # below 1, so that the tilted coverage stays positive
_GAP = 0.003  # of the tilt, which leaves at most this share of the range unexplored
_MOST_STEPS = 2000
_RANDOM_TILTS = 2
_UNEXPLORED = 0.5  # of the range found, added at each end: a few tilts do not find the extremes of every quantity
_SINGULAR = 1e-9


@dataclass(frozen=True, eq=False)
class OpenRange:
    experiment: Experiment

    @cached_property
    def is_in_reach(self) -> bool:
        """Whether extreme states can be found. They cannot if some state would give no counts at all."""
        data = self.experiment.data
        coverage = data.state_likelihood.coverage
        is_seen = coverage is None or np.linalg.cond(coverage) < 1 / _SINGULAR
        return is_seen and data.shot_noise and len(self.experiment.rho) <= _LARGEST_DIMENSION

    def of_linear(self, observable: Array) -> tuple[float, float]:
        """How far Tr(Oρ) can fall and rise."""
        changes = expectation(self._extremes([-observable, observable]) - self.experiment.source, observable)
        return max(0.0, -float(changes[0])), max(0.0, float(changes[1]))

    def of_nonlinear(self, quantity: Quantity) -> tuple[float, float]:
        """The same, judged by a few extreme states and by their mixture."""
        states = self._usual_extremes
        if quantity.target is not None:
            states = np.concatenate([states, self._extremes([-quantity.target, quantity.target])])
        changes = quantity.of(np.concatenate([states, states.mean(axis=0)[None]])) - quantity.of(self.experiment.source)
        down, up = max(0.0, -float(changes.min())), max(0.0, float(changes.max()))
        unexplored = _UNEXPLORED * (down + up)
        return down + unexplored, up + unexplored

    def would_pin(self, state: Array, least_fidelity: float) -> bool:
        """Whether these settings would leave no room around a pure `state`, had it been made without error."""
        data = self.experiment.data
        likelihood = data.likelihood.with_counts(data.means(state)[None])
        return bool(expectation(self._likeliest(likelihood, (1 - least_fidelity) ** 2), state) > least_fidelity)

    @cached_property
    def _usual_extremes(self) -> Array:
        """Towards the purest state and away from it, and in random directions."""
        source = self.experiment.source
        shape = (_RANDOM_TILTS, len(source), 2 * len(source))
        random = hermitian_part(Stream.TILTS.of(self.experiment.seed).normal(size=shape).view(complex))
        return self._extremes([source, -source, *random, *-random])

    def _extremes(self, directions: list[Array]) -> Array:
        """For each direction G, the source with its unmeasured part changed so as to make Tr(Gρ) greatest."""
        data = self.experiment.data
        source = self.experiment.source
        if not data.frame.determines(np.eye(len(source))):  # the rate is then open too, and rescales all the rest
            return np.array(
                [self._tilted(each - expectation(source, each) * np.eye(len(source))) for each in directions]
            )
        states = np.array([self._tilted(data.frame.unmeasured_part(each)) for each in directions])
        return source + data.frame.unmeasured_part(states - source)

    def _tilted(self, direction: Array) -> Array:
        """The fit to the source's mean counts, if the rate Tr(Hρ) is taken as Tr((H - tG)ρ). That rewards a large G."""
        experiment = self.experiment
        data = experiment.data
        source = experiment.source
        size = np.abs(np.linalg.eigvalsh(direction)).max()
        if size < _SINGULAR:
            return source
        measurement = data.state_likelihood.measurement
        probabilities = measurement.forward(source).clip(min=0)
        gains = data.noise.gains(probabilities, data.counts)
        coverage = measurement.adjoint(gains)
        if data.space.preserves_trace and data.state_likelihood.coverage is None:
            coverage = np.eye(len(source)) * trace(coverage) / len(source)  # all channels give whole bases one rate
        tilt = float(np.clip(_TILT / np.sqrt(data.total), _LEAST_TILT, _STEEPEST_TILT))
        slope = min(tilt * expectation(source, coverage), _STEEPEST_TILT * np.linalg.eigvalsh(coverage)[0]) / size
        tilted = StateLikelihood(measurement, (gains * probabilities)[None], coverage - slope * direction)
        if data.space.preserves_trace:
            return self._likeliest(ChannelLikelihood(tilted, data.space.input_size, gains), _GAP * tilt)
        return self._likeliest(tilted, _GAP * tilt)

    @staticmethod
    def _likeliest(likelihood: Likelihood, gap_per_count: float) -> Array:
        start = np.eye(likelihood.dimension, dtype=complex)[None]
        return maximise(likelihood, start, gap_per_count * likelihood.total, _MOST_STEPS).rho[0]
