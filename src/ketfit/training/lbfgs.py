"""Limited-memory BFGS on a batch of independent problems."""

from collections.abc import Callable

import numpy as np

from ketfit.arrays import Array

Objective = Callable[[Array], tuple[Array | None, Array]]
"""From points (batch, size) to their values (batch,), or None, and their gradients (batch, size)."""

_ROUNDING = 1e-13


class LBFGS:
    """Each `step` evaluates the objective once; a problem whose step fails stays put and tries a shorter one.

    `scale` is the first guess at the inverse curvature. A step is judged by the slopes at its two ends
    where the objective gives no values, and where their difference is lost in rounding.
    """

    def __init__(self, objective: Objective, point: Array, *, memory: int, scale: Array | float) -> None:
        self._objective, self.point = objective, point
        self.value, self.gradient = objective(point)
        batch, size = point.shape
        self.scale = np.full(batch, scale, point.dtype)
        self._length: Array | None = None  # None while every problem takes whole steps
        self._moves = np.empty((batch, memory, size), point.dtype)
        self._changes = np.empty_like(self._moves)
        self._curvatures = np.empty((batch, memory), point.dtype)
        # The inverse of R, with R_ij = move_i · change_j for i no later than j (Byrd, Nocedal, Schnabel).
        self._inverse = np.zeros((batch, memory, memory), point.dtype)
        self._memory, self._pairs = memory, 0

    def step(self) -> None:
        move = self._direction() if self._length is None else self._direction() * self._length[:, None]
        point = self.point + move
        value, gradient = self._objective(point)
        change = gradient - self.gradient
        slope, curvature = np.vecdot(self.gradient, move), np.vecdot(change, move)
        accepted = curvature <= -1.9 * slope
        if value is not None and self.value is not None:
            accepted = (value - self.value <= 1e-4 * slope) | (accepted & (value - self.value <= _ROUNDING))
        if np.count_nonzero(accepted & (curvature > 0)) == len(point):
            self._remember(move, change, curvature, np.vecdot(change, change))
            self.point, self.value, self.gradient, self._length = point, value, gradient, None
            return

        # A step that overshot still tells the curvature, unless it ran far beyond the quadratic region.
        useful = (curvature > 0) & (curvature < -30 * slope)
        if useful.any():
            move, change = np.where(useful[:, None], move, 0), np.where(useful[:, None], change, 0)
            squared = np.where(useful, np.vecdot(change, change), 1)
            self._remember(move, change, np.where(useful, curvature, self.scale), squared)
        length = np.ones_like(slope) if self._length is None else self._length
        onward = np.where(curvature > 0, 1, (2 * length).clip(max=1e3))
        self._length = np.where(accepted, onward, np.where(useful, 0.7 * length, 0.2 * length))
        self.point = np.where(accepted[:, None], point, self.point)
        self.gradient = np.where(accepted[:, None], gradient, self.gradient)
        if value is not None and self.value is not None:
            self.value = np.where(accepted, value, self.value)

    def keep(self, chosen: Array) -> None:
        """Go on with only some of the problems."""
        for name, held in vars(self).items():
            if isinstance(held, np.ndarray):
                setattr(self, name, held[chosen])

    def _direction(self) -> Array:
        """Minus the estimated inverse Hessian times the gradient."""
        held = min(self._pairs, self._memory)
        moves, changes, inverse = self._moves[:, :held], self._changes[:, :held], self._inverse[:, :held, :held]
        first = np.matvec(inverse, np.matvec(moves, self.gradient))
        direction = np.vecmat(first, changes)
        direction -= self.gradient
        direction *= self.scale[:, None]
        second = self._curvatures[:, :held] * first + np.matvec(changes, direction)
        direction -= np.vecmat(np.vecmat(second, inverse), moves)
        return direction

    def _remember(self, move: Array, change: Array, curvature: Array, squared: Array) -> None:
        """Replace the oldest pair. A pair of zeros has no effect."""
        slot = self._pairs % self._memory
        self._pairs += 1
        held = min(self._pairs, self._memory)
        self._moves[:, slot], self._changes[:, slot], self._curvatures[:, slot] = move, change, curvature
        inverse = self._inverse[:, :held, :held]
        inverse[:, slot] = 0  # the oldest pair has no other entry in its column
        column = np.matvec(inverse, np.matvec(self._moves[:, :held], change))
        column[:, slot] = -1
        np.divide(column, -curvature[:, None], out=inverse[:, :, slot])
        self.scale = curvature / squared
