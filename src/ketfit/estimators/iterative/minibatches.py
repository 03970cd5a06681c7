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
from ketfit.data.views import split
from ketfit.devices import jitted, using_jax
from ketfit.errors import DataError
from ketfit.estimators.iterative.options import Resumable
from ketfit.training.gradients import Tree
from ketfit.training.noisy import NoisySteps
from ketfit.training.trainer import Progress, Training, train

LogProbabilities = Callable[..., Any]
"""ln p for each row, given (parameters, table, *arguments)."""

_HELD_SHARE = 0.1
_MOST_HELD = 10_000
_LEAST_SHOTS = 100
_MARGIN_NATS = 2.0  # what a larger model must gain on the held-out shots
_CHUNK = 1024
_WINDOW = 100


class Trainer:
    """The trainings of one fit, which share a split of the data, a checkpoint and a history."""

    def __init__(self, data: Counts, method: Resumable, seed: int, progress: Progress | None) -> None:
        if not data.shot_noise or data.total < _LEAST_SHOTS:
            raise DataError(f"{method.name} needs counts of at least {_LEAST_SHOTS} shots, to hold some out")
        share = min(_HELD_SHARE, max(_MOST_HELD / data.total, _HELD_SHARE * (data.measurement.rows < _MOST_HELD)))
        kept, self.held_out = split(data, share, np.random.default_rng([seed, 5]))
        self.kept = Shots.of(kept)
        self.held = Shots.of(self.held_out)
        self.margin = _MARGIN_NATS / self.held.total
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
        limit = min(self._method.max_iterations, most_steps or self._method.max_iterations)

        def feed(first: int, steps: int) -> Array:
            return self.kept.spread((done + first) * batch, steps * batch).reshape(steps, batch, -1)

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
        parameters, arguments = jax.device_put((parameters, arguments))
        logs = in_chunks(lambda rows: jitted(model, ())(parameters, rows, *arguments), shots.table, _CHUNK)
    return float(-shots.counts @ logs / shots.total)


@dataclass(frozen=True)
class _BatchLoss:
    """It compares by its model, so that compiled code is shared between trainings."""

    model: LogProbabilities

    def __call__(self, parameters: Tree, table: Any, *arguments: Any) -> Any:
        return -self.model(parameters, table, *arguments).mean()
