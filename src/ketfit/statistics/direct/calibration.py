"""The error that a measured apparatus passes on to an estimate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from ketfit.apparatus.mixing import Readout
from ketfit.arrays import Array
from ketfit.statistics.direct.snapshots import Snapshots
from ketfit.statistics.interval import Spread, Z
from ketfit.statistics.streams import Stream

_DRAWS = 32  # random changes stand for more than this many, and give the variance to 25%
_FEW_QUBITS = 5  # among more, each matters about as much as any other to a fidelity or a purity

type Route = Callable[[Snapshots], Spread | None]
type Changes = Callable[[Array, np.random.Generator], Array]
"""From the errors of each qubit's two columns, shape (k, 2), to changes (m, k, 2) whose effects add in quadrature."""


def one_by_one(errors: Array, rng: np.random.Generator) -> Array:
    if errors.size <= _DRAWS:
        return np.eye(errors.size).reshape(-1, *errors.shape) * errors
    return rng.choice([-1, 1], (_DRAWS, *errors.shape)) * errors / sqrt(_DRAWS)


def all_alike(errors: Array, rng: np.random.Generator) -> Array:
    """For a quantity that every qubit's error lowers. Two changes then do, which matters where each takes seconds."""
    if len(errors) <= _FEW_QUBITS:
        return one_by_one(errors, rng)
    return np.eye(2)[:, None] * np.broadcast_to(np.linalg.norm(errors, axis=0) / len(errors), errors.shape)


def with_calibration_error(
    route: Route, snapshots: Snapshots, qubits: Sequence[int], changes: Changes
) -> Spread | None:
    """What a `route` gives on some `qubits`, widened if the apparatus was itself measured."""
    found = route(snapshots)
    return found and found.with_error(calibration_error(route, snapshots, qubits, changes, found.value))


def calibration_error(
    route: Route, snapshots: Snapshots, qubits: Sequence[int], changes: Changes, value: float
) -> float:
    """The half-width to add to the route's `value`."""
    others = filter(None, map(route, _recalibrated(snapshots, qubits, changes)))
    return Z * sqrt(sum((other.value - value) ** 2 for other in others))


def _recalibrated(snapshots: Snapshots, qubits: Sequence[int], changes: Changes) -> Iterator[Snapshots]:
    setup = snapshots.data.setup
    for other in setup.recalibrated(1):
        yield replace(snapshots, data=replace(snapshots.data, setup=other))
    for part in setup.parts:
        if not isinstance(part, Readout) or part.shots is None:
            continue
        for change in changes(part.confusion.column_errors()[qubits], Stream.CALIBRATION.of(snapshots.seed)):
            matrices = part.matrices.copy()
            matrices[qubits] += (1 - 2 * np.eye(2)) * change[:, None]  # from the diagonal to the other entry
            parts = tuple(replace(part, matrices=matrices) if each is part else each for each in setup.parts)
            yield replace(snapshots, data=replace(snapshots.data, setup=replace(setup, parts=parts)))
