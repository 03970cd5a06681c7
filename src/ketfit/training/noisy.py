"""Adam, for a gradient that is estimated afresh at every step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from ketfit.arrays import Array
from ketfit.training.gradients import Layout, Tree

_SLOWDOWN = 0.3
_ADAM = optax.scale_by_adam()


class NoisySteps:
    """One run of Adam in single precision. Its rate falls on each plateau, `refinements` times.

    `loss(tree, key, *arguments)` needs only the right gradient, on average over the random `key`.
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
        seed: int,
        refinements: int = 2,
    ) -> None:
        self.layout, self.window = Layout.of(start), window
        self._loss, self._score, self._arguments = loss, score, jax.device_put(arguments)
        self._rate, self._refinements, self._seed, self._windows = rate, refinements, seed, 0
        self.points = self.layout.flatten(start)[None]
        point = self.points[0].astype(np.float32)
        self._state = (point, optax.ScaleByAdamState(np.int32(0), np.zeros_like(point), np.zeros_like(point)))

    def advance(self) -> None:
        self._windows += 1
        key = np.random.SeedSequence([self._seed, self._windows]).generate_state(2)
        with jax.enable_x64(False):
            self._state, mean = _run(
                self._loss, self.layout, self.window, self._state, key, self._rate, self._arguments
            )
        self.points = np.asarray(mean, float)[None]

    def losses(self) -> Array:
        return np.array([float(self._score(self.layout.unflatten(self.points[0])))])

    def keep(self, chosen: Array) -> None:
        """There is only the one run."""

    def refine(self) -> bool:
        self._rate, self._refinements = self._rate * _SLOWDOWN, self._refinements - 1
        return self._refinements >= 0


@partial(jax.jit, static_argnums=(0, 1, 2))
def _run(loss: Callable[..., Any], layout: Layout, steps: int, state: Any, key: Any, rate: Any, arguments: Any) -> Any:
    def step(carry: Any, step_key: Any) -> tuple[Any, None]:
        (point, moments), total = carry
        gradient = jax.grad(lambda vector: loss(layout.unflatten(vector), step_key, *arguments))(point)
        direction, moments = _ADAM.update(gradient, moments)
        point = point - rate * direction
        return ((point, moments), total + point), None

    keys = jax.random.split(jax.random.wrap_key_data(key, impl="threefry2x32"), steps)
    (state, total), _ = jax.lax.scan(step, (state, jax.numpy.zeros_like(state[0])), keys)
    return state, total / steps
