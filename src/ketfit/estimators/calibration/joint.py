"""The likelihood of an apparatus's parameters together with its probes, and Newton steps on it.

Parameters are measured from their nominal values, in units of their `reach`. Each probe's coordinates meet only its
own rows, so they are eliminated one probe at a time, and a step costs no more than the data sets do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ketfit.apparatus.adjustable import Parameter
from ketfit.apparatus.calibrated import ADJUSTABLE, nominal_values, parts_of, with_parts
from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.estimators.calibration.probes import Probes
from ketfit.measurement.noise.base import TINY, Noise
from ketfit.measurement.noise.softened import Softened, softened, squared
from ketfit.measurement.setup import Setup
from ketfit.training.damped import Descent, Stepper, descend

_DIFFERENCE = 1e-6  # of a reach: the step of a finite difference, whose error is then about as small
_FLAT = 1e-11  # of a probe's largest curvature: a direction that its settings do not see
_TOLERANCE = 1e-4  # nats, which leaves a hundredth of a standard error
_MOST_STEPS = 200
_USUAL_SCATTER = 0.01  # of values that are not counts, until a fit has shown theirs


class Batch(NamedTuple):
    """Data sets that differ only in their `counts`, (batch, rows). `data` is the first, and `places` their numbers."""

    data: Counts
    counts: Array
    places: list[int]


class Point(NamedTuple):
    offsets: Array
    probes: tuple[Probes, ...]


class Slopes(NamedTuple):
    """A batch's `means`, and their derivatives in the parameters and in the probes: (batch, coordinates, rows)."""

    noise: Noise
    means: Array
    of_parameters: Array
    of_probes: Array


class Reduced(NamedTuple):
    """A batch's Newton system in the parameters alone, with each probe at its best for them.

    A probe then moves by -(`own_step` + `following` @ step). `gain` is what the probes' own steps promise.
    """

    curvature: Array
    slope: Array
    inverse: Array
    own_step: Array
    following: Array
    gain: float


@dataclass(frozen=True, eq=False)
class Joint:
    """`scatter` is that of each value, for data that are not counts."""

    parameters: Sequence[Parameter]
    batches: Sequence[Batch]
    scatter: float | None = None

    @classmethod
    def of(cls, parameters: Sequence[Parameter], batches: Sequence[Batch]) -> Joint:
        if batches[0].data.shot_noise:
            return cls(parameters, batches)
        values = np.concatenate([batch.counts[batch.counts > 0] for batch in batches])
        return cls(parameters, batches, _USUAL_SCATTER * float(values.mean()))

    @cached_property
    def reaches(self) -> Array:
        return np.array([ADJUSTABLE[each.kind].scale.reach for each in self.parameters])

    def values(self, offsets: Array) -> Array:
        return nominal_values(self.parameters) + self.reaches * offsets

    def offsets(self, values: Array) -> Array:
        return (values - nominal_values(self.parameters)) / self.reaches

    def within_limits(self, offsets: Array) -> Array:
        return offsets.clip(*self._limits)

    def fitted(self, start: Point, free: Array, ridge: float = 0.0) -> Descent[Point]:
        """`free` are the numbers of the parameters that move. Each has the further cost `ridge` × offset² / 2."""

        def cost(point: Point) -> float:
            return self.cost(point) + ridge * float(point.offsets[free] @ point.offsets[free]) / 2

        return descend(start, cost, lambda point: self._stepper(point, free, ridge), _TOLERANCE, _MOST_STEPS)

    def cost(self, point: Point) -> float:
        total = 0.0
        for number, batch in enumerate(self.batches):
            means = self._means(number, point.offsets, point.probes[number])
            total += float(self.terms(batch, means).cost.sum())
        return total

    def terms(self, batch: Batch, means: Array) -> Softened:
        return softened(batch.counts, means) if self.scatter is None else squared(batch.counts, means, self.scatter)

    def slopes(self, point: Point, free: Array) -> list[Slopes]:
        return [self._slopes(number, point.offsets, probes, free) for number, probes in enumerate(point.probes)]

    def _slopes(self, number: int, offsets: Array, probes: Probes, free: Array) -> Slopes:
        counts = self.batches[number].counts
        noise = self._noise(number, offsets)
        probabilities = noise.measurement.forward(probes.matrices)
        means = noise.smooth_means(probabilities, counts)
        of_parameters = np.zeros((len(counts), len(free), counts.shape[1]))
        for column, parameter in enumerate(free):
            beside = offsets + _DIFFERENCE * (np.arange(len(offsets)) == parameter)
            of_parameters[:, column] = (self._means(number, beside, probes) - means) / _DIFFERENCE
        tangents = probes.tangents
        if not tangents.size:
            return Slopes(noise, means, of_parameters, of_parameters[:, :0])
        gains = noise.gains(probabilities, counts)[:, None]
        of_probes = gains * noise.measurement.forward(tangents)
        signal = gains * probabilities[:, None]
        of_probes -= signal * noise.summed(of_probes) / noise.summed(signal).clip(min=TINY)  # the totals stay
        return Slopes(noise, means, of_parameters, of_probes)

    def _means(self, number: int, offsets: Array, probes: Probes) -> Array:
        noise = self._noise(number, offsets)
        return noise.smooth_means(noise.measurement.forward(probes.matrices), self.batches[number].counts)

    def _noise(self, number: int, offsets: Array) -> Noise:
        setup = self._setups[number]
        changed = {part.name: part for part in parts_of(self.parameters, self.values(offsets))}
        return replace(setup, parts=tuple(changed.get(part.name, part) for part in setup.parts)).noise

    @cached_property
    def _setups(self) -> list[Setup]:
        parts = parts_of(self.parameters, nominal_values(self.parameters))
        return [with_parts(batch.data, parts).setup for batch in self.batches]

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        low, high = np.reshape([ADJUSTABLE[each.kind].scale.limits for each in self.parameters], (-1, 2)).T
        return self.offsets(low), self.offsets(high)

    def _stepper(self, point: Point, free: Array, ridge: float) -> Stepper[Point]:
        slopes = self.slopes(point, free)
        terms = [self.terms(batch, each.means) for batch, each in zip(self.batches, slopes, strict=True)]
        here = point.offsets[free]
        low, high = (limit[free] - here for limit in self._limits)

        def stepper(damping: float) -> tuple[Point, float]:
            systems = [reduced(*pair, damping) for pair in zip(slopes, terms, strict=True)]
            curvature = sum(each.curvature for each in systems) + ridge * np.eye(len(free))
            slope = sum(each.slope for each in systems) + ridge * here
            step = _step_within(curvature, slope, low, high)
            promised = sum(each.gain for each in systems) - step @ (slope + curvature @ step / 2)
            offsets = point.offsets.copy()
            offsets[free] += step
            pairs = zip(point.probes, systems, strict=True)
            probes = tuple(own.moved(-each.own_step - each.following @ step) for own, each in pairs)
            return Point(offsets, probes), float(promised)

        return stepper


def reduced(slopes: Slopes, terms: Softened, damping: float = 0.0) -> Reduced:
    """The Schur complement of the probes' blocks."""
    parameters, probes = slopes.of_parameters, slopes.of_probes
    weighted = probes * terms.weight[:, None]
    own = weighted @ probes.mT
    values, vectors = np.linalg.eigh(own)
    largest = values.max(axis=1, keepdims=True, initial=TINY)
    is_seen = values > _FLAT * largest
    inverse = (vectors * (is_seen / (values.clip(min=_FLAT * largest) * (1 + damping)))[:, None]) @ vectors.mT
    mixed = weighted @ parameters.mT
    following = inverse @ mixed
    own_slope = np.matvec(probes, terms.slope)
    own_step = np.matvec(inverse, own_slope)

    direct = ((parameters * terms.weight[:, None]) @ parameters.mT).sum(axis=0)
    curvature = direct + damping * np.diag(direct.diagonal()) - (mixed.mT @ following).sum(axis=0)
    slope = (np.matvec(parameters, terms.slope) - np.vecmat(own_step, mixed)).sum(axis=0)
    return Reduced(curvature, slope, inverse, own_step, following, float((own_slope * own_step).sum()) / 2)


def _step_within(curvature: Array, slope: Array, low: Array, high: Array) -> Array:
    """The least of slope·s + s·curvature·s / 2 for s between `low` and `high`."""
    if not slope.size:
        return slope
    values, vectors = np.linalg.eigh(curvature)
    roots = np.sqrt(values.clip(min=max(_FLAT * values[-1], _FLAT)))
    target = -(slope @ vectors) / roots
    step = vectors @ (target / roots)
    if (step >= low).all() and (step <= high).all():
        return step
    from scipy.optimize import lsq_linear

    return lsq_linear((vectors * roots).T, target, (low, high), method="bvls").x
