"""Limited-memory BFGS on a batch of independent problems."""

from collections.abc import Callable

import numpy as np

from ketfit.arrays import Array

Objective = Callable[[Array], tuple[Array, Array]]
"""From points (batch, size) to their values (batch,) and gradients (batch, size)."""


class LBFGS:
    """Each `step` evaluates the objective once; a problem whose step fails stays put and tries a shorter one.

    `scale` is the first guess at the inverse curvature. `noise` is the rounding error of the values:
    changes below it are judged by the slope, which stays accurate for much longer.
    """

    def __init__(self, objective: Objective, point: Array, *, memory: int, scale: Array | float, noise: float) -> None:
        self._objective, self._noise = objective, noise
        self.point = point
        self.value, self.gradient = objective(point)
        batch, size = point.shape
        self.scale = np.full(batch, scale, point.dtype)
        self._length = np.ones(batch, point.dtype)
        self._moves = np.zeros((batch, memory, size), point.dtype)
        self._changes = np.zeros_like(self._moves)
        self._curvatures = np.zeros((batch, memory), point.dtype)
        # The inverse of R, with R_ij = move_i · change_j for i no later than j (Byrd, Nocedal, Schnabel).
        self._inverse = np.zeros((batch, memory, memory), point.dtype)
        self._pairs = 0

    def step(self) -> None:
        move = self._direction() * -self._length[:, None]
        point = self.point + move
        value, gradient = self._objective(point)
        before, after = np.vecdot(self.gradient, move), np.vecdot(gradient, move)
        rise = value - self.value
        accepted = (rise <= 1e-4 * before) | ((rise <= self._noise) & (after <= -0.9 * before))
        change, curvature = gradient - self.gradient, after - before
        if (accepted & (curvature > 0)).all():
            self._remember(move, change, curvature)
            self._length[:] = 1
            self.point, self.value, self.gradient = point, value, gradient
            return
        # A step that overshot still tells the curvature, unless it ran far beyond the quadratic region.
        useful = (curvature > 0) & (curvature < -30 * before)
        if useful.any():
            self._remember(np.where(useful[:, None], move, 0), np.where(useful[:, None], change, 0), curvature)
        retry = self._length * np.where(useful, 0.7, 0.2).astype(move.dtype)
        self._length = np.where(accepted, np.where(curvature > 0, 1, (2 * self._length).clip(max=1e3)), retry)
        self.point = np.where(accepted[:, None], point, self.point)
        self.value = np.where(accepted, value, self.value)
        self.gradient = np.where(accepted[:, None], gradient, self.gradient)

    def _direction(self) -> Array:
        """The estimated inverse Hessian times the gradient."""
        held = min(self._pairs, self._moves.shape[1])
        moves, changes = self._moves[:, :held], self._changes[:, :held]
        inverse = self._inverse[:, :held, :held]
        first = inverse @ (moves @ self.gradient[:, :, None])
        direction = (self.gradient[:, None] - first.mT @ changes) * self.scale[:, None, None]
        second = self._curvatures[:, None, :held] * first.mT - direction @ changes.mT
        return (direction + second @ inverse @ moves)[:, 0]

    def _remember(self, move: Array, change: Array, curvature: Array) -> None:
        """Replace the oldest pair. A problem whose `change` is zero gets an empty pair."""
        slot = self._pairs % self._moves.shape[1]
        self._pairs += 1
        held = min(self._pairs, self._moves.shape[1])
        self._moves[:, slot], self._changes[:, slot] = move, change
        squared = np.vecdot(change, change)
        if not squared.all():
            curvature = np.where(squared > 0, curvature, self.scale)
            squared = np.where(squared > 0, squared, 1)
        inverse = self._inverse[:, :held, :held]
        inverse[:, slot] = inverse[:, :, slot] = 0
        column = (inverse @ (self._moves[:, :held] @ change[:, :, None]))[:, :, 0]
        column[:, slot] = -1
        inverse[:, :, slot] = column / -curvature[:, None]
        self._curvatures[:, slot] = curvature
        self.scale = curvature / squared
