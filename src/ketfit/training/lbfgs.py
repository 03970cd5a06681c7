"""Limited-memory BFGS on a batch of independent problems."""

from collections.abc import Callable

import numpy as np

from ketfit.arrays import Array, assigned, namespace
from ketfit.devices import compiled, on_host

Objective = Callable[[Array], tuple[Array | None, Array]]
"""From points (batch, size) to their values (batch,), or None, and their gradients (batch, size)."""

# A step is judged by `slope`, the derivative along it at its start, and `curvature`, the change in that derivative
# over the step. On a parabola, -curvature / slope is the step's length in units of the distance to the minimum.

_LONGEST_ACCEPTED = 1.9
"""On a parabola the loss falls for any length below 2. A little less leaves room for a loss that is not one."""

_LONGEST_USEFUL = 30
"""The curvature of a longer step is not remembered. A higher limit learns from more of the failed steps, and
trusts the parabola farther from the point."""

_SUFFICIENT_DECREASE = 1e-4
"""Armijo's condition, with its customary value: the loss must fall by this share of what the slope promises."""

_ROUNDING = 1e-13
"""A rise this small, some hundred rounding errors of a loss near 1, says nothing against a step."""

_SHRINK_AFTER_USEFUL = 0.7
"""Mild, since the curvature just remembered already shortens the next step."""

_SHRINK_AFTER_USELESS = 0.2
"""Strong, since nothing was learned, and the next step has the same direction."""

_GROWTH = 2
"""Where the loss curves downwards there is no minimum to aim at, so each accepted step is longer by this factor."""

_MOST_STRETCH = 1e3
"""The limit of that growth, in whole steps. It trades crossing a plateau fast against the way back from too far."""


class LBFGS:
    """Each `step` evaluates the objective once; a problem whose step fails stays put and tries a shorter one.

    `scale` is the first guess at the inverse curvature. A step is judged by the slopes at its two ends
    where the objective gives no values, and where their difference is lost in rounding. Points and gradients may
    lie on a device; all else is NumPy's.
    """

    def __init__(self, objective: Objective, point: Array, *, memory: int, scale: Array | float) -> None:
        self._objective = objective
        self.point = point
        self.value, self.gradient = objective(point)
        batch, size = point.shape
        self.scale = np.full(batch, scale, point.dtype)
        self._length: Array | None = None  # None while every problem takes whole steps
        self._moves = namespace(point).zeros((batch, memory, size), point.dtype)
        self._changes = namespace(point).zeros((batch, memory, size), point.dtype)
        self._curvatures = np.zeros((batch, memory), point.dtype)
        # The inverse of R, with R_ij = move_i · change_j for i no later than j (Byrd, Nocedal, Schnabel).
        self._inverse = np.zeros((batch, memory, memory), point.dtype)
        self._memory = memory
        self._pairs = 0

    def step(self) -> None:
        move = _direction(
            self.gradient, self._moves, self._changes, self._inverse, self._curvatures, self.scale, self._held()
        )
        if self._length is not None:
            move = move * self._length[:, None]
        point = self.point + move
        value, gradient = self._objective(point)
        change = gradient - self.gradient
        slope = dot(self.gradient, move)
        curvature = dot(change, move)
        accepted = curvature <= -_LONGEST_ACCEPTED * slope
        if value is not None and self.value is not None:
            rise = value - self.value
            fell_enough = rise <= _SUFFICIENT_DECREASE * slope
            accepted = fell_enough | (accepted & (rise <= _ROUNDING))
        if np.count_nonzero(accepted & (curvature > 0)) == len(point):
            self._remember(move, change, curvature, dot(change, change))
            self.point = point
            self.value = value
            self.gradient = gradient
            self._length = None
            return

        # A step that overshot still tells the curvature, unless it ran far beyond the quadratic region.
        useful = (curvature > 0) & (curvature < -_LONGEST_USEFUL * slope)
        where = namespace(point).where
        if useful.any():
            move = where(useful[:, None], move, 0)
            change = where(useful[:, None], change, 0)
            squared = np.where(useful, dot(change, change), 1)
            self._remember(move, change, np.where(useful, curvature, self.scale), squared)
        length = np.ones_like(slope) if self._length is None else self._length
        stretched = (_GROWTH * length).clip(max=_MOST_STRETCH)
        onward = np.where(curvature > 0, 1, stretched)
        shortened = np.where(useful, _SHRINK_AFTER_USEFUL * length, _SHRINK_AFTER_USELESS * length)
        self._length = np.where(accepted, onward, shortened)
        self.point = where(accepted[:, None], point, self.point)
        self.gradient = where(accepted[:, None], gradient, self.gradient)
        if value is not None and self.value is not None:
            self.value = np.where(accepted, value, self.value)

    def keep(self, chosen: Array) -> None:
        """Go on with only some of the problems."""
        for name, held in vars(self).items():
            if isinstance(held, np.ndarray):
                setattr(self, name, held[chosen])

    def snapshot(self) -> dict[str, Array]:
        """All that its next steps depend on, in NumPy's memory."""
        return {name: np.array(held) for name, held in vars(self).items() if isinstance(held, np.ndarray | int)}

    def restore(self, saved: dict[str, Array]) -> None:
        for name in saved.keys() & vars(self).keys():
            setattr(self, name, saved[name].copy() if saved[name].ndim else int(saved[name]))

    def _held(self) -> int:
        """How many pairs to look at. On a device a new shape costs far more than the pairs that are still zero."""
        return min(self._pairs, self._memory) if on_host(self.point) else self._memory

    def _remember(self, move: Array, change: Array, curvature: Array, squared: Array) -> None:
        """Replace the oldest pair. A pair of zeros has no effect."""
        slot = self._pairs % self._memory
        self._pairs += 1
        held = self._held()
        self._moves, self._changes, overlaps = _stored(move, change, self._moves, self._changes, np.intp(slot), held)
        self._curvatures[:, slot] = curvature
        inverse = self._inverse[:, :held, :held]
        inverse[:, slot] = 0  # the oldest pair has no other entry in its column
        column = np.matvec(inverse, np.asarray(overlaps))
        column[:, slot] = -1
        np.divide(column, -curvature[:, None], out=inverse[:, :, slot])
        self.scale = curvature / squared


def dot(a: Array, b: Array) -> Array:
    """Row by row, as a NumPy array."""
    return np.vecdot(a, b) if on_host(a) else np.asarray(namespace(a).vecdot(a, b))


@compiled
def _stored(move: Array, change: Array, moves: Array, changes: Array, slot: np.intp, held: int) -> tuple[Array, ...]:
    """The pairs with a new one in `slot`, and each move's product with its change."""
    place = (slice(None), slot)
    moves = assigned(moves, place, move)
    changes = assigned(changes, place, change)
    return moves, changes, namespace(move).matvec(moves[:, :held], change)


@compiled
def _direction(
    gradient: Array, moves: Array, changes: Array, inverse: Array, curvatures: Array, scale: Array, held: int
) -> Array:
    """Minus the estimated inverse Hessian times the gradient."""
    xp = namespace(gradient)
    moves = moves[:, :held]
    changes = changes[:, :held]
    inverse = inverse[:, :held, :held]
    first = xp.matvec(inverse, xp.matvec(moves, gradient))
    direction = xp.vecmat(first, changes)
    direction -= gradient
    direction *= scale[:, None]
    second = curvatures[:, :held] * first + xp.matvec(changes, direction)
    direction -= xp.vecmat(xp.vecmat(second, inverse), moves)
    return direction
