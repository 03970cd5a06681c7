"""Training on a few shots at a time, with some held out to judge by."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.views import split
from ketfit.devices import using_jax
from ketfit.errors import DataError
from ketfit.estimators.networks import Resumable
from ketfit.measurement.product import Product
from ketfit.training.checkpoint import Checkpoint
from ketfit.training.gradients import Tree
from ketfit.training.noisy import NoisySteps
from ketfit.training.trainer import Progress, Training, train
from ketfit.version import __version__

LogProbabilities = Callable[..., Any]
"""ln p for each row, given (parameters, table, *arguments)."""

_HELD_SHARE, _MOST_HELD, _LEAST_SHOTS = 0.1, 10_000, 100
_MARGIN_NATS = 2.0  # what a larger model must gain on the held-out shots
_CHUNK, _WINDOW = 1024, 100
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Shots:
    """The rows that were seen: `table`, shape (rows, n), picks each qubit's effect."""

    table: Array
    counts: Array

    @classmethod
    def of(cls, data: Counts) -> "Shots":
        assert isinstance(data.measurement, Product)
        seen = np.flatnonzero(data.counts)
        return cls(data.measurement.index(seen), data.counts[seen].astype(float))

    @cached_property
    def total(self) -> float:
        return float(self.counts.sum())

    def spread(self, first: int, count: int) -> Array:
        """Shots at multiples of the golden ratio. Any run of them covers the data evenly, as random draws would not."""
        places = np.arange(first, first + count) * _GOLDEN % 1 * self.total
        return self.table[np.searchsorted(self.counts.cumsum()[:-1], places, side="right")]

    def loss(self, model: LogProbabilities, parameters: Tree, arguments: tuple[Any, ...]) -> float:
        """Minus the mean log-likelihood. The rows go in chunks of one size, which is compiled once."""
        with using_jax(bits=32):
            parameters, arguments = jax.device_put((parameters, arguments))
            starts = range(0, len(self.table), _CHUNK)
            chunks = (self.table.take(np.arange(start, start + _CHUNK), axis=0, mode="wrap") for start in starts)
            logs = np.concatenate([_compiled(model, parameters, chunk, arguments) for chunk in chunks])
        return float(-self.counts @ logs[: len(self.counts)] / self.total)


class Trainer:
    """The trainings of one fit, which share a split of the data, a checkpoint and a history."""

    def __init__(self, data: Counts, method: Resumable, seed: int, progress: Progress | None) -> None:
        if not data.shot_noise or data.total < _LEAST_SHOTS:
            raise DataError(f"{method.name} needs counts of at least {_LEAST_SHOTS} shots, to hold some out")
        share = min(_HELD_SHARE, max(_MOST_HELD / data.total, _HELD_SHARE * (data.measurement.rows < _MOST_HELD)))
        kept, self.held_out = split(data, share, np.random.default_rng([seed, 5]))
        self.kept, self.held = Shots.of(kept), Shots.of(self.held_out)
        self.margin = _MARGIN_NATS / self.held.total
        self.history = np.zeros((0, 2))
        self._method, self._progress, self._checkpoint = method, progress, checkpoint_of(data, method, seed)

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
        done, limit = self.steps, min(self._method.max_iterations, most_steps or self._method.max_iterations)

        def feed(first: int, steps: int) -> Array:
            return self.kept.spread((done + first) * batch, steps * batch).reshape(steps, batch, -1)

        stepper = NoisySteps(
            _BatchLoss(model),
            partial(judge.loss, model, arguments=arguments),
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
            history[:, 1] += self.held.loss(model, found, arguments) - training.loss
        self.history = np.concatenate([self.history, history])
        return found, training


def checkpoint_of(data: Counts, method: Resumable, seed: int) -> Checkpoint | None:
    if method.checkpoint is None:
        return None
    assert isinstance(data.measurement, Product)
    shots, digest = Shots.of(data), hashlib.sha256(repr((__version__, method.name, method.options, seed)).encode())
    for array in (shots.table, shots.counts, *(qubit.effects for qubit in data.measurement.qubits)):
        digest.update(array.tobytes())
    return Checkpoint(method.checkpoint, digest.hexdigest())


@dataclass(frozen=True)
class _BatchLoss:
    """It compares by its model, so that compiled code is shared between trainings."""

    model: LogProbabilities

    def __call__(self, parameters: Tree, table: Any, *arguments: Any) -> Any:
        return -self.model(parameters, table, *arguments).mean()


@partial(jax.jit, static_argnums=0)
def _compiled(model: LogProbabilities, parameters: Tree, table: Any, arguments: tuple[Any, ...]) -> Any:
    return model(parameters, table, *arguments)
