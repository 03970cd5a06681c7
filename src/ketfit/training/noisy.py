"""Adam, for a gradient that is estimated afresh at every step."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax

from ketfit.arrays import Array
from ketfit.devices import jitted, using_jax
from ketfit.training.gradients import Layout, Tree

_SLOWDOWN = 0.3
"""The factor on the rate at each plateau. Two make about a decade; a smaller one cuts the jitter sooner, but crawls."""

_REFINEMENTS = 2
"""Each lowers the jitter that is left, at the cost of waiting out one more plateau."""

_WORDS_PER_KEY = 2
"""A Threefry key is two 32-bit words."""

_ADAM = optax.scale_by_adam()


class NoisySteps:
    """One run of Adam in single precision. Its rate falls on each plateau, `refinements` times.

    `loss(tree, draw, *arguments)` needs only the right gradient, on average over `draw`. `feed(first_step, steps)`
    gives a draw for each step.
    `score(tree)` is the loss that the trainer sees. It is taken at the mean of each window's points,
    where most of the noise cancels.
    """

    def __init__(
        self,
        loss: Callable[..., Any],
        score: Callable[[Tree], Any],
        start: Tree,
        arguments: tuple[Any, ...],
        *,
        rate: float,
        window: int,
        feed: Callable[[int, int], Array],
        refinements: int = _REFINEMENTS,
    ) -> None:
        self.layout = Layout.of(start)
        self.window = window
        with using_jax(bits=32):
            self._loss = loss
            self._score = score
            self._arguments = jax.device_put(arguments)
        self._rate = rate
        self._refinements = refinements
        self._steps = 0
        self._feed = feed
        self.points = self.layout.flatten(start)[None]
        point = self.points[0].astype(np.float32)
        moments = optax.ScaleByAdamState(count=np.int32(0), mu=np.zeros_like(point), nu=np.zeros_like(point))
        self._state = (point, moments)

    def advance(self) -> None:
        draws = self._feed(self._steps, self.window)
        self._steps += self.window
        with using_jax(bits=32):
            run = jitted(_run, static=(0, 1))  # the loss and the layout
            self._state, mean = run(self._loss, self.layout, self._state, draws, self._rate, self._arguments)
        self.points = np.asarray(mean, float)[None]

    def losses(self) -> Array:
        tree = self.layout.unflatten(self.points[0])
        return np.array([float(self._score(tree))])

    def keep(self, chosen: Array) -> None:
        """There is only the one run."""

    def refine(self) -> bool:
        self._rate = self._rate * _SLOWDOWN
        self._refinements = self._refinements - 1
        return self._refinements >= 0

    def snapshot(self) -> dict[str, Array]:
        point, moments = jax.device_get(self._state)
        schedule = np.array([self._rate, self._refinements, self._steps, moments.count])
        return {"schedule": schedule, "vectors": np.array([point, moments.mu, moments.nu])}

    def restore(self, saved: dict[str, Array]) -> None:
        rate, refinements, steps, count = saved["schedule"].tolist()
        point, mu, nu = saved["vectors"]
        self._rate = rate
        self._refinements = int(refinements)
        self._steps = int(steps)
        self._state = (point, optax.ScaleByAdamState(np.int32(count), mu, nu))


def random_keys(seed: int, first_step: int, steps: int) -> Array:
    """A feed of the data of random keys."""
    words = np.random.SeedSequence([seed, first_step]).generate_state(_WORDS_PER_KEY * steps)
    return words.reshape(steps, _WORDS_PER_KEY)


def _run(loss: Callable[..., Any], layout: Layout, state: Any, draws: Any, rate: Any, arguments: Any) -> Any:
    """A step for each of `draws`. Gives the new state, and the mean of the points on the way."""

    def step(carry: Any, draw: Any) -> tuple[Any, None]:
        current, total = carry
        point, moments = current
        gradient = jax.grad(lambda vector: loss(layout.unflatten(vector), draw, *arguments))(point)
        direction, moments = _ADAM.update(gradient, moments)
        point = point - rate * direction
        return ((point, moments), total + point), None

    first_point, _ = state
    start = (state, jax.numpy.zeros_like(first_point))
    end, _ = jax.lax.scan(step, start, draws)
    state, total = end
    return state, total / len(draws)
