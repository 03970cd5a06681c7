"""The one training loop: restarts, a stopping rule, a history and progress."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, expected
from ketfit.training.checkpoint import Checkpoint
from ketfit.training.lbfgs import LBFGS, Objective

Progress = Callable[[float, str], None]
"""Told, now and then, the share of the work that is done and a few words on it."""

_CATCH_UP_WINDOWS = 15
"""The windows that a restart gets to reach the best one. More spares late bloomers, and pays for more losers."""

_HISTORY_NUMBERS = 2**22
"""The most numbers in each of the two histories that L-BFGS keeps, 32 MiB, unless `_LEAST_MEMORY` needs more."""

# The past steps that L-BFGS remembers. More of them model the curvature better, and make each step dearer.
_LEAST_MEMORY = 8
_MOST_MEMORY = 60

_FIRST_STEP = 0.3
"""The longest first step. No curvature is known yet, so it stays below the size of a parameter, about 1."""


def checked_progress(progress: object) -> Progress | None:
    if progress is not None and not callable(progress):
        raise expected("progress to be a function of the share done and a text, such as print", progress)
    return progress


class Stepper(Protocol):
    """Moves some restarts downhill. `points` has one row for each of those that are left."""

    window: int

    @property
    def points(self) -> Array: ...

    def losses(self) -> Array:
        """Each restart's loss at its point."""

    def advance(self) -> None:
        """Take `window` steps."""

    def keep(self, chosen: Array) -> None:
        """Go on with only some of the restarts."""

    def refine(self) -> bool:
        """On a plateau, take finer steps from here on; False if they cannot be finer."""


@runtime_checkable
class Restorable(Protocol):
    """A stepper that a checkpoint can hold."""

    def snapshot(self) -> dict[str, Array]: ...

    def restore(self, saved: dict[str, Array]) -> None: ...


@dataclass(frozen=True, eq=False)
class Training:
    """The best point found. `history` has a row (step, least loss so far) for the start and each window of steps."""

    point: Array
    history: Array
    converged: bool

    @property
    def steps(self) -> int:
        return int(self.history[-1, 0])

    @property
    def loss(self) -> float:
        return float(self.history[-1, 1])


def train(
    stepper: Stepper,
    *,
    tolerance: float,
    patience: int,
    max_steps: int,
    relative: float = 0.0,
    progress: Progress | None = None,
    watch: Callable[[int, float, Array], None] | None = None,
    checkpoint: Checkpoint | None = None,
    rival: float = np.inf,
) -> Training:
    """Step until no restart has lowered its loss by `tolerance`, plus the share `relative`, in `patience` windows.

    A restart is dropped once it is too far behind the best to catch up at its present pace. So is the
    whole training, once it is too far behind the loss of a `rival`. `watch` is shown the step,
    the least loss and its point after each window.
    """
    best_point = stepper.points[0]
    best_loss = np.inf
    history = []
    recent = np.full((len(stepper.points), patience + 1), np.inf)  # each restart's least loss, window by window
    converged = False
    saved = checkpoint.begin() if checkpoint else None
    if saved:
        assert isinstance(stepper, Restorable)
        stepper.restore(saved)
        best_point = saved["best"]
        history = saved["history"].tolist()
        recent = saved["recent"]
        _, best_loss = history[-1]
        converged = bool(saved["converged"])
    first_step = len(history) * stepper.window
    for step in range(first_step, max_steps + stepper.window, stepper.window):
        if converged:
            break
        if step:
            stepper.advance()
        losses = np.nan_to_num(stepper.losses(), nan=np.inf, posinf=np.inf)
        if losses.min() < best_loss:
            best_point = stepper.points[losses.argmin()].copy()
            best_loss = float(losses.min())
        if not np.isfinite(best_loss):
            raise DataError("the loss is not finite from any starting point")
        history.append((step, best_loss))
        least = np.minimum(recent[:, -1], losses)
        recent = np.column_stack([recent[:, 1:], least])
        with np.errstate(invalid="ignore"):
            gains = recent[:, 0] - least
            behind = least - best_loss
            improving = gains > tolerance + relative * abs(best_loss)
            can_catch_up = behind <= gains * _CATCH_UP_WINDOWS / patience
            going = improving & can_catch_up
            is_beaten = bool(best_loss - rival > gains.max() * _CATCH_UP_WINDOWS / patience)
        if watch:
            watch(step, best_loss, best_point)
        if progress:
            progress(min(1.0, step / max_steps), f"step {step}, loss {best_loss:.7g}")
        if not going.any() or is_beaten:
            converged = is_beaten or not stepper.refine()
            going = least == least.min()
            recent[:, :-1] = np.inf
        if not going.all():
            stepper.keep(going)
            recent = recent[going]
        if checkpoint and isinstance(stepper, Restorable):
            loop = {"best": best_point, "history": history, "recent": recent, "converged": converged}
            checkpoint.save(stepper.snapshot() | {name: np.array(value) for name, value in loop.items()})
    return Training(best_point, np.array(history), converged)


class ExactSteps:
    """L-BFGS, for a loss whose gradient has no noise. `objective` must give values."""

    def __init__(self, objective: Objective, points: Array, window: int) -> None:
        self.window = window
        affordable = _HISTORY_NUMBERS // points.size
        parameters = points.shape[1]  # more steps than these span nothing new
        memory = max(_LEAST_MEMORY, min(affordable, parameters, _MOST_MEMORY))
        self._solver = LBFGS(objective, points, memory=memory, scale=1.0)
        steepness = np.linalg.norm(self._solver.gradient, axis=1)
        self._solver.scale = _FIRST_STEP / steepness.clip(min=_FIRST_STEP)

    @property
    def points(self) -> Array:
        return self._solver.point

    def advance(self) -> None:
        with np.errstate(all="ignore"):  # a step too far gives an infinite loss, and is taken back
            for _ in range(self.window):
                self._solver.step()

    def losses(self) -> Array:
        assert self._solver.value is not None
        return self._solver.value

    def keep(self, chosen: Array) -> None:
        self._solver.keep(chosen)

    def refine(self) -> bool:
        return False
