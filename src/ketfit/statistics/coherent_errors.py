"""The target after the small coherent errors that the shots show, for up to 16 qubits.

Such an error adds to the ket, where noise adds to the probabilities, so no mixture of errors stands for it.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.shots import Shots
from ketfit.measurement.amplitudes import Amplitudes
from ketfit.training.trainer import ExactSteps, train

MOST_QUBITS = 16

_MOST_ROWS = 50_000  # give the error's weight to about 0.005
_SHOTS_PER_DIRECTION = 30  # with fewer, the fit itself would cost over 3% of fidelity
_FLOOR = 0.03  # of white noise, which lowers the walls at the zeros of the probabilities
_INDEPENDENT = 1e-6  # a direction whose squared length is less repeats the others
_SIGNIFICANT = 4  # standard deviations beyond the nat that each direction gains by chance
_TOLERANCE_NATS = 0.5
_MOST_STEPS = 60


class Moved(NamedTuple):
    """A unit `ket`, and the number of complex `directions` in which it was free to move."""

    ket: Array
    directions: int

    @property
    def chance_gain(self) -> float:
        """In nats: more than the fit could gain from noise alone."""
        return self.directions + _SIGNIFICANT * sqrt(self.directions)


def with_coherent_errors(ket: Array, shots: Shots, share: float, background: Array) -> Moved | None:
    """The likeliest unit ket ψ + Σ O ψ, for any operators O on two neighbours. None unless it beats ψ clearly.

    A row's probability, over that under white noise, is `share` times the ket's, plus the row's `background`.
    """
    rows = np.random.default_rng(0).permutation(len(shots.counts))[:_MOST_ROWS]
    counts = shots.counts[rows]
    total = counts.sum()
    directions = _directions(ket)
    if total < _SHOTS_PER_DIRECTION * directions.shape[1]:
        return None
    amplitudes = Amplitudes(shots.product, shots.table[rows])
    shares = np.full(len(rows), (1 - _FLOOR) * share)
    rest = (1 - _FLOOR) * background[rows] + _FLOOR

    def moved(point: Array) -> Array:
        return ket + directions @ np.ascontiguousarray(point).view(complex)

    def objective(points: Array) -> tuple[Array, Array]:
        nats, slope = amplitudes.unit_pull(moved(points[0])[:, None], counts, shares, rest)
        return np.array([-nats / total]), (-2 * (slope[:, 0].conj() @ directions).conj() / total).view(float)[None]

    stepper = ExactSteps(objective, np.zeros((1, 2 * directions.shape[1])), window=1)
    training = train(stepper, tolerance=_TOLERANCE_NATS / total, patience=3, max_steps=_MOST_STEPS)
    gain = (training.history[0, 1] - training.loss) * total
    ket_found = moved(training.point)
    found = Moved(ket_found / np.linalg.norm(ket_found), directions.shape[1])
    return found if gain > found.chance_gain else None


def _directions(ket: Array) -> Array:
    """Orthonormal columns that span what operators on two neighbours add to the `ket`."""
    changes = []
    for q in range(len(ket).bit_length() - 2):
        pair = ket.reshape(2**q, 4, -1)
        for to, source in np.ndindex(4, 4):
            change = np.zeros_like(pair)
            change[:, to] = pair[:, source]
            changes.append(change.ravel() - np.vdot(pair, change) * ket)
    spanning = np.transpose(changes)
    squares, mixtures = np.linalg.eigh(spanning.conj().T @ spanning)
    kept = squares > _INDEPENDENT
    return spanning @ (mixtures[:, kept] / np.sqrt(squares[kept]))
