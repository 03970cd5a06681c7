"""The weights of greatest likelihood, for given terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ketfit.arrays import Array
from ketfit.models.wavefunction.likelihood import Block, Terms
from ketfit.models.wavefunction.network import Polynomial
from ketfit.training.lbfgs import LBFGS

LEAST_FLOOR = 1e-5
_FLOORS = (LEAST_FLOOR, 0.001, 0.005, 0.02, 0.07)
_PRIOR = 0.1  # the curvature in nats that holds a weight which no shot limits. It allows sizes of about 3
_DAMPING = 0.002  # of each weight's curvature, against the noise in that estimate
_SAMPLED_ROWS = 300  # for each parameter. The curvature only guides the steps
_STRETCH = 12  # steps, after which the curvature is worked out again
_WARM_UP = 60  # the most steps under a floor that only serves the start
_LOOK_BACK = 2  # steps over which the gain is judged


@dataclass
class Climber:
    """It ends a climb when a few steps gain less than `tolerance` nats, and keeps the count of all its steps."""

    tolerance: float
    most_steps: int
    steps: int = 0
    converged: bool = True
    history: list[tuple[int, float]] = field(default_factory=list)

    def climbed(self, network: Polynomial, is_free: Array, blocks: Sequence[Block], floor: float) -> Polynomial:
        """`is_free`, shape (2, weights), says which real and imaginary parts may change."""
        self.converged = False
        last = self.most_steps if floor in _FLOORS else min(self.most_steps, self.steps + _WARM_UP)
        while not self.converged and self.steps < last:
            network = self._stretch(network, is_free, blocks, floor)
        return network

    def _stretch(self, network: Polynomial, is_free: Array, blocks: Sequence[Block], floor: float) -> Polynomial:
        start = np.stack([network.weights.real, network.weights.imag])
        whitening = _whitening(network, is_free, blocks, floor)

        def weights_at(point: Array) -> Array:
            parts = start.copy()
            parts[is_free] += point @ whitening
            return parts[0] + 1j * parts[1]

        def objective(points: Array) -> tuple[Array, Array]:
            loss, gradient = _loss(weights_at(points[0]), blocks, floor)
            return np.array([loss]), (whitening @ gradient[is_free])[None]

        optimiser = LBFGS(objective, np.zeros((1, len(whitening))), memory=_STRETCH, scale=1.0)
        assert optimiser.value is not None
        losses = [optimiser.value[0]]
        tolerance = self.tolerance * (1 - floor) ** 2  # the floor flattens the likelihood
        for _ in range(min(_STRETCH, self.most_steps - self.steps)):
            optimiser.step()
            self.steps += 1
            losses.append(optimiser.value[0])
            promised = float(np.vdot(optimiser.gradient, optimiser.gradient)) / 2
            gained = losses[max(0, len(losses) - 1 - _LOOK_BACK)] - losses[-1]
            if max(promised, gained) < tolerance:
                self.converged = True
                break
        self.converged |= len(losses) > _STRETCH and losses[0] - losses[-1] < tolerance
        self.history.append((self.steps, losses[-1] / sum(block.counts.sum() for block in blocks)))
        return network.with_weights(weights_at(optimiser.point[0]))


def likeliest_floor(network: Polynomial, blocks: Sequence[Block]) -> float:
    gains = np.zeros(len(_FLOORS))
    for block in blocks:
        chances, _ = block.scored(network.weights, LEAST_FLOOR)
        gains += [block.log_likelihood((1 - floor) * chances + floor / len(block.moduli)) for floor in _FLOORS]
    return _FLOORS[int(np.argmax(gains))]


def _loss(weights: Array, blocks: Sequence[Block], floor: float) -> tuple[float, Array]:
    loss = _PRIOR * float(np.vdot(weights, weights).real) / 2
    slots = []
    parts = []
    for block in blocks:
        chances, slopes = block.scored(weights, floor)
        loss -= block.log_likelihood(chances)
        slots.append(block.terms.slots)
        parts.append(block.gradient(slopes, block.terms))
    gradient = np.stack([np.bincount(np.concatenate(slots), part, len(weights)) for part in np.hstack(parts)])
    return loss, _PRIOR * np.stack([weights.real, weights.imag]) - gradient


def _whitening(network: Polynomial, is_free: Array, blocks: Sequence[Block], floor: float) -> Array:
    """W, such that the loss has about unit curvature in x, for the step x W. It comes from the squared scores."""
    size = len(network.weights)
    curvature = np.zeros((2, size, size))  # real and imaginary parts hardly interact
    stride = stride_for(is_free, blocks, network.qubits)
    for number, whole in enumerate(blocks):
        rows, counts = sampled(whole, stride, number)
        terms = whole.terms.only(rows)
        block = Block(whole.group, terms, whole.moduli[:, rows], whole.angles[:, rows], counts)
        slots, scores = row_scores(terms, block.scored(network.weights, floor)[1], counts, network)
        curvature[:, slots[:, None], slots] += scores @ scores.mT

    whitening = np.zeros((is_free.sum(),) * 2)
    parts = (slice(None, is_free[0].sum()), slice(is_free[0].sum(), None))
    for own, free, part in zip(curvature, map(np.flatnonzero, is_free), parts, strict=True):
        whitening[part, part] = inverse_root(own[np.ix_(free, free)])
    return whitening


def inverse_root(curvature: Array) -> Array:
    return np.linalg.inv(np.linalg.cholesky(curvature + np.diag(_DAMPING * curvature.diagonal() + _PRIOR)))


def stride_for(is_free: Array, blocks: Sequence[Block], qubits: int) -> int:
    """One shot in so many is enough for a curvature."""
    outcomes = sum(len(block.counts) * len(block.group.qubits) for block in blocks)
    return max(1, outcomes // (_SAMPLED_ROWS * max(qubits, int(is_free.sum()))))


def sampled(block: Block, stride: int, offset: int) -> tuple[Array, Array]:
    """The rows of one shot in every `stride`, and the shots for which they stand."""
    taken = np.diff((block.counts.astype(int).cumsum() + offset % stride) // stride, prepend=0)
    rows = np.flatnonzero(taken)
    return rows, (stride * taken[rows]).astype(np.float32)


def row_scores(terms: Terms, slopes: Array, counts: Array, network: Polynomial) -> tuple[Array, Array]:
    """Distinct slots, and √n times each row's slope in their weights: shape (2, slots, rows)."""
    scores = terms.signs.T @ slopes * (terms.features * np.sqrt(counts))
    if network.centre is None:
        return terms.slots, scores
    scores[:, -2] += scores[:, -1]  # λ has two slots
    return terms.slots[:-1], scores[:, :-1]
