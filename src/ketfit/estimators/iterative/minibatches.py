"""Training on a few shots at a time, with some held out to judge by."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from ketfit.arrays import Array, in_chunks
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.devices import jitted, using_jax
from ketfit.estimators.iterative.holding import MARGIN_NATS, kept_and_held
from ketfit.estimators.iterative.options import Resumable
from ketfit.training.gradients import Tree
from ketfit.training.noisy import NoisySteps
from ketfit.training.trainer import Progress, Training, train

LogProbabilities = Callable[..., Any]
"""ln p for each row, given (parameters, table, *arguments)."""

_CHUNK = 1024
"""The rows that are evaluated at once. It trades memory against the number of calls."""

_WINDOW = 100
"""Steps whose points are averaged for one look at the loss. More cancel more jitter, and notice a plateau later."""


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
        model: LogProbabilities,
        start: Tree,
        arguments: tuple[Any, ...],
        *,
        judge: Shots,
        rate: float,
        batch: int,
        tolerance: float,
        patience: int,
        refinements: int,
        most_steps: int | None = None,
    ) -> tuple[Tree, Training]:
        """Adam on the kept shots, until the loss on `judge` gains less than `tolerance` a shot."""
        done = self.steps
        limit = self._method.max_iterations
        if most_steps:
            limit = min(limit, most_steps)

        def feed(first: int, steps: int) -> Array:
            shots = self.kept.spread((done + first) * batch, steps * batch)
            return shots.reshape(steps, batch, -1)

        stepper = NoisySteps(
            _BatchLoss(model),
            partial(_mean_loss, judge, model, arguments),
            start,
            arguments,
            rate=rate,
            window=min(_WINDOW, limit),
            feed=feed,
            refinements=refinements,
        )
        training = train(
            stepper,
            tolerance=tolerance,
            patience=patience,
            max_steps=limit,
            progress=self._progress,
            checkpoint=self._checkpoint,
        )
        found = stepper.layout.unflatten(training.point)
        # The history stays on one scale, that of the held-out shots.
        history = training.history + np.array([done, 0])
        if judge is not self.held:
            history[:, 1] += _mean_loss(self.held, model, arguments, found) - training.loss
        self.history = np.concatenate([self.history, history])
        return found, training


def _mean_loss(shots: Shots, model: LogProbabilities, arguments: tuple[Any, ...], parameters: Tree) -> float:
    """Minus the mean log-likelihood."""
    with using_jax(bits=32):
        parameters = jax.device_put(parameters)
        arguments = jax.device_put(arguments)
        compiled_model = jitted(model, static=())
        logs = in_chunks(lambda rows: compiled_model(parameters, rows, *arguments), shots.table, _CHUNK)
    return float(-shots.counts @ logs / shots.total)


@dataclass(frozen=True)
class _BatchLoss:
    """It compares by its model, so that compiled code is shared between trainings."""

    model: LogProbabilities

    def __call__(self, parameters: Tree, table: Any, *arguments: Any) -> Any:
        return -self.model(parameters, table, *arguments).mean()
