"""Adam, for a gradient that is estimated afresh at every step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.training.layout import Layout, Tree

_SLOWDOWN = 0.3
"""The factor on the rate at each plateau. Two make about a decade; a smaller one cuts the jitter sooner, but crawls."""

_REFINEMENTS = 2
"""Each lowers the jitter that is left, at the cost of waiting out one more plateau."""

# The customary values, from Kingma and Ba (2015).
_MEAN_DECAY = 0.9
_SQUARE_DECAY = 0.999
_LEAST_ROOT = 1e-8


class Adam(NamedTuple):
    """A point, running means of its gradient and of that squared, and their steps. They may be NumPy's or JAX's."""

    point: Any
    mean: Any
    square: Any
    steps: Any

    def stepped(self, gradient: Any, rate: Any) -> Adam:
        steps = self.steps + 1
        mean = _MEAN_DECAY * self.mean + (1 - _MEAN_DECAY) * gradient
        square = _SQUARE_DECAY * self.square + (1 - _SQUARE_DECAY) * gradient**2
        # Both means start at zero, so at first they are too small by these factors.
        mean_share = 1 - _MEAN_DECAY**steps
        square_share = 1 - _SQUARE_DECAY**steps
        direction = mean / ((square / square_share) ** 0.5 + _LEAST_ROOT)
        return Adam(self.point - rate / mean_share * direction, mean, square, steps)


class AdamSteps(ABC):
    """One run of Adam in single precision. Its rate falls on each plateau, `refinements` times.

    `feed(first_step, steps)` gives a draw for each step, on which its gradient rests. `score(tree)` is the loss that
    the trainer sees. It is taken at the mean of each window's points, where most of the noise cancels.
    """

    def __init__(
        self,
        score: Callable[[Tree], Any],
        start: Tree,
        *,
        rate: float,
        window: int,
        feed: Callable[[int, int], Array],
        refinements: int = _REFINEMENTS,
    ) -> None:
        self.layout = Layout.of(start)
        self.window = window
        self._score = score
        self._rate = rate
        self._refinements = refinements
        self._steps = 0
        self._feed = feed
        self.points = self.layout.flatten(start)[None]
        point = self.points[0].astype(np.float32)
        self._state = Adam(point, np.zeros_like(point), np.zeros_like(point), np.float32(0))

    @abstractmethod
    def _run(self, state: Adam, draws: Array, rate: float) -> tuple[Adam, Any]:
        """A step for each of `draws`. Gives the new state, and the mean of the points on the way."""

    def advance(self) -> None:
        draws = self._feed(self._steps, self.window)
        self._steps += self.window
        self._state, mean = self._run(self._state, draws, self._rate)
        self.points = np.asarray(mean, float)[None]

    def losses(self) -> Array:
        tree = self.layout.unflatten(self.points[0])
        return np.array([float(self._score(tree))])

    def keep(self, chosen: Array) -> None:
        assert chosen.all()  # there is only the one run

    def refine(self) -> bool:
        self._rate = self._rate * _SLOWDOWN
        self._refinements = self._refinements - 1
        return self._refinements >= 0

    def snapshot(self) -> dict[str, Array]:
        *vectors, count = map(np.asarray, self._state)
        return {"schedule": np.array([self._rate, self._refinements, self._steps, count]), "vectors": np.array(vectors)}

    def restore(self, saved: dict[str, Array]) -> None:
        rate, refinements, steps, count = saved["schedule"].tolist()
        point, mean, square = saved["vectors"]
        self._rate = rate
        self._refinements = int(refinements)
        self._steps = int(steps)
        self._state = Adam(point, mean, square, np.float32(count))


class HostSteps(AdamSteps):
    """In NumPy, for a model that gives its own `gradient(tree, draw)`."""

    def __init__(self, gradient: Callable[[Tree, Array], Tree], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._gradient = gradient

    def _run(self, state: Adam, draws: Array, rate: float) -> tuple[Adam, Array]:
        total = np.zeros(len(state.point))
        for draw in draws:
            gradient = self._gradient(self.layout.unflatten(state.point), draw)
            state = state.stepped(self.layout.flatten(gradient, np.float32), rate)
            total += state.point
        return state, total / len(draws)
