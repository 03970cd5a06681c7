"""The gate set of greatest likelihood: damped Newton steps, on ever longer sequences.

A long sequence has many fringes, and the shorter ones say which is the right one. A positive set is kept inside its
cone by a barrier, which falls once all sequences are in.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.sequences import Sequences
from ketfit.estimators.gate_sets.positivity import barrier_system, matrices_of
from ketfit.measurement.circuits import Circuits
from ketfit.measurement.noise.softened import softened
from ketfit.measurement.sequence_likelihood import SequenceLikelihood
from ketfit.quantum.gate_set import GateSet
from ketfit.training.cone import Cone, safe_share
from ketfit.training.damped import FIRST_DAMPING, Descent, Stepper, descend
from ketfit.training.trainer import Progress

_GATE_NOISE = 0.01  # at the start, so that no outcome is impossible
_END_NOISE = 0.04
_FIRST_BARRIER = 1.0  # nats: it moves each eigenvalue by about a standard error
_BARRIER_FALL = 15
_LAST_GAP = 0.05  # nats that the last barrier may hold back, for all eigenvalues together
_ROUGH = 0.05  # nats for each parameter: a stage need only end well within its noise
TOLERANCE = 0.005  # nats
_MOST_STEPS = 300  # in a stage
_ROUNDING = 20  # rounding errors of each parameter's curvature are added to it, since the gauge has none
_SHORT = 40  # gates
_STALE = 1.5  # the factor by which any outcome's weight may change before the curvature is worked out again
_CHEAP = 200  # parameters, up to which the curvature costs no more than the slope


class Stages(NamedTuple):
    """The first has sequences of up to `first` gates, and each is longer by the factor `growth`."""

    first: int
    growth: int


class Point(NamedTuple):
    """A set that need only preserve the trace has no `cones`."""

    model: GateSet
    cones: tuple[Cone, ...] = ()


def likeliest(
    data: Sequences, ideal: GateSet, positive: bool, stages: Stages, progress: Progress | None
) -> tuple[Descent[Point], SequenceLikelihood]:
    model = ideal.depolarised(_GATE_NOISE, _END_NOISE)
    matrices = matrices_of(model.state, model.gates, model.effects) if positive else ()
    found = Descent(
        Point(model, tuple(Cone.centred(each, _FIRST_BARRIER) for each in matrices)), 0, 0, False, FIRST_DAMPING
    )
    rough = _ROUGH * len(model.parameters)
    subsets = list(_subsets(data.lengths, stages))
    for number, rows in enumerate(subsets):
        if progress:
            progress(number / (len(subsets) + 1), f"sequences of up to {data.lengths[rows].max():,} gates")
        climb = Climb(SequenceLikelihood(Circuits([data.circuits[row] for row in rows], model), data.counts[rows]))
        found = climb.continued(found, _FIRST_BARRIER, rough)

    eigenvalues = sum(each.shape[0] * each.shape[1] for each in matrices)
    barrier = _FIRST_BARRIER
    while barrier * eigenvalues > _BARRIER_FALL * _LAST_GAP:
        barrier /= _BARRIER_FALL
        if progress:
            progress(len(subsets) / (len(subsets) + 1), f"within about {barrier * eigenvalues:.2g} nats")
        found = climb.continued(found, barrier, barrier * eigenvalues)
    return climb.continued(found, _LAST_GAP / max(1, eigenvalues), TOLERANCE), climb.likelihood


def _subsets(lengths: Array, stages: Stages) -> Iterator[Array]:
    limit = stages.first
    taken = 0
    while taken < len(lengths):
        rows = np.flatnonzero(lengths <= limit + stages.first)  # with room for the fiducials
        if len(rows) > taken:
            yield rows
        taken = len(rows)
        limit *= stages.growth


@dataclass
class Climb:
    """Descents on one set of sequences. They share its last curvature, and the weights with which that was made."""

    likelihood: SequenceLikelihood
    _curvature: Array | None = None
    _weights: Array | float = np.nan

    def continued(self, last: Descent[Point], barrier: float, tolerance: float) -> Descent[Point]:
        def cost(point: Point) -> float:
            volumes = sum(np.linalg.slogdet(cone.matrices).logabsdet.sum() for cone in point.cones)
            return self.likelihood.cost(point.model) - barrier * float(volumes)

        found = descend(
            last.point, cost, lambda point: self._stepper(point, barrier), tolerance, _MOST_STEPS, last.damping
        )
        return found._replace(steps=last.steps + found.steps)

    @cached_property
    def _precision(self) -> type[np.floating[Any]]:
        """The curvature spans the square of the length, so single precision serves for short sequences."""
        return np.float32 if self.likelihood.circuits.longest <= _SHORT else np.float64

    def _system(self, model: GateSet) -> tuple[Array, Array]:
        if len(model.parameters) <= _CHEAP:
            return self.likelihood.system(model, self._precision)
        weights = softened(self.likelihood.counts, self.likelihood.means(model)).weight
        if self._curvature is not None and np.abs(np.log(weights / self._weights)).max() < np.log(_STALE):
            return self.likelihood.slope(model), self._curvature.copy()
        slope, self._curvature = self.likelihood.system(model, self._precision)
        self._weights = weights
        return slope, self._curvature.copy()

    def _stepper(self, point: Point, barrier: float) -> Stepper[Point]:
        model, cones = point
        slope, curvature = self._system(model)
        of_counts = curvature.diagonal().copy()
        if cones:
            barrier_system(model, cones, barrier, slope, curvature)
        shots = float(self.likelihood.shots.sum())
        diagonal = curvature.diagonal() + _ROUNDING * np.finfo(self._precision).eps * of_counts

        def stepper(damping: float) -> tuple[Point, float]:
            np.fill_diagonal(curvature, diagonal + damping * shots)
            try:
                step = -_solved(curvature, slope)
            except np.linalg.LinAlgError:
                return point, np.inf
            changes = matrices_of(*model.changes(step)) if cones else ()
            pairs = list(zip(cones, changes, strict=True))
            share = min((float(safe_share(cone.matrices, change).min()) for cone, change in pairs), default=1)
            moved = tuple(cone.moved(change, share, barrier) for cone, change in pairs)
            squared = -slope @ step - damping * shots * step @ step  # step · curvature · step, with no damping
            return Point(model.moved(share * step), moved), -share * slope @ step - share**2 * squared / 2

        return stepper


def _solved(matrix: Array, vector: Array) -> Array:
    """NumPy does the factorisation, since SciPy's threads would fight with its own."""
    from scipy.linalg import cho_solve

    return cho_solve((np.linalg.cholesky(matrix).T, False), vector, check_finite=False)
