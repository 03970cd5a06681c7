"""Training on a few shots at a time, with some held out to judge by."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.estimators.iterative.holding import MARGIN_NATS, kept_and_held
from ketfit.estimators.iterative.options import Resumable
from ketfit.training.adam import AdamSteps
from ketfit.training.layout import Layout, Tree
from ketfit.training.objectives import own_objective
from ketfit.training.trainer import ExactSteps, Progress, Stepper, Training, train

_WINDOW = 100
"""Steps whose points are averaged for one look at the loss. More cancel more jitter, and notice a plateau later."""

_EXACT_ROWS = 1500
"""Four qubits in Pauli bases. So few rows cost no more than a batch or two, and exact steps go ten times as far."""

_EXACT_WINDOW = 10


class ShotModel(Protocol):
    def log_probabilities(self, parameters: Tree, table: Array) -> Array:
        """ln p for each row."""

    def stepper(self, *arguments: Any, **options: Any) -> AdamSteps:
        """For minus the mean of those, where each draw is a table. It takes the arguments of `AdamSteps`."""


@runtime_checkable
class ExactModel(Protocol):
    def log_probabilities(self, parameters: Tree, table: Array) -> Array: ...

    def gradient(self, parameters: Tree, table: Array, counts: Array) -> tuple[float, Tree]:
        """Minus the mean of ln p over all `counts`, and its gradient."""


class Trainer:
    """The trainings of one fit, which share a split of the data, a checkpoint and a history."""

    def __init__(self, data: Counts, method: Resumable, seed: int, progress: Progress | None) -> None:
        kept, self.held_out = kept_and_held(data, seed)
        self.kept = Shots.of(kept)
        self.held = Shots.of(self.held_out)
        self.margin = MARGIN_NATS / self.held.total
        self.history = np.zeros((0, 2))
        self._method = method
        self._progress = progress
        self._checkpoint = method.checkpoint_for(data, seed)

    @property
    def steps(self) -> int:
        return int(self.history[-1, 0]) if len(self.history) else 0

    def run(
        self,
        model: ShotModel | ExactModel,
        start: Tree,
        *,
        judge: Shots,
        rate: float,
        batch: int,
        tolerance: float,
        patience: int,
        refinements: int,
        most_steps: int | None = None,
        window: int = _WINDOW,
        rival: float = np.inf,
    ) -> tuple[Tree, Training]:
        """Steps on the kept shots, until the loss on `judge` gains less than `tolerance` a shot."""
        done = self.steps
        limit = self._method.max_iterations
        if most_steps:
            limit = min(limit, most_steps)

        def feed(first: int, steps: int) -> Array:
            shots = self.kept.spread((done + first) * batch, steps * batch)
            return shots.reshape(steps, batch, -1)

        score = partial(_mean_loss, judge, model)
        stepper: Stepper
        if isinstance(model, ExactModel) and len(self.kept.table) <= _EXACT_ROWS:
            stepper = _WholeTableSteps(model, self.kept, score, start, min(_EXACT_WINDOW, limit))
        else:
            stepper = cast(ShotModel, model).stepper(
                score, start, rate=rate, window=min(window, limit), feed=feed, refinements=refinements
            )
        training = train(
            stepper,
            tolerance=tolerance,
            patience=patience,
            max_steps=limit,
            progress=self._progress,
            rival=rival,
            checkpoint=self._checkpoint,
        )
        found = Layout.of(start).unflatten(training.point)
        # The history stays on one scale, that of the held-out shots.
        history = training.history + np.array([done, 0])
        if judge is not self.held:
            history[:, 1] += _mean_loss(self.held, model, found) - training.loss
        self.history = np.concatenate([self.history, history])
        return found, training


class _WholeTableSteps(ExactSteps):
    """L-BFGS on all of the `kept` shots, watched by another `score`."""

    def __init__(
        self, model: ExactModel, kept: Shots, score: Callable[[Tree], float], start: Tree, window: int
    ) -> None:
        layout = Layout.of(start)
        objective = own_objective(lambda tree: model.gradient(tree, kept.table, kept.counts), layout)
        super().__init__(objective, layout.flatten(start)[None], window)
        self._layout = layout
        self._score = score

    def losses(self) -> Array:
        return np.array([self._score(self._layout.unflatten(self.points[0]))])

    def snapshot(self) -> dict[str, Array]:
        return self._solver.snapshot()

    def restore(self, saved: dict[str, Array]) -> None:
        self._solver.restore(saved)


def _mean_loss(shots: Shots, model: ShotModel | ExactModel, parameters: Tree) -> float:
    """Minus the mean log-likelihood."""
    return float(-shots.counts @ model.log_probabilities(parameters, shots.table) / shots.total)
