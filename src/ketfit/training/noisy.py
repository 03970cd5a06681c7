"""Adam in JAX, which differentiates the loss and compiles a whole window of steps."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ketfit.arrays import Array
from ketfit.devices import jitted, using_jax
from ketfit.training.adam import Adam, AdamSteps
from ketfit.training.layout import Layout

_WORDS_PER_KEY = 2
"""A Threefry key is two 32-bit words."""


class NoisySteps(AdamSteps):
    """`loss(tree, draw, *constants)` needs only the right gradient, on average over `draw`."""

    def __init__(self, loss: Callable[..., Any], constants: tuple[Any, ...], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._loss = loss
        with using_jax(bits=32):
            self._constants = jax.device_put(constants)

    def _run(self, state: Adam, draws: Array, rate: float) -> tuple[Adam, Any]:
        with using_jax(bits=32):
            run = jitted(_window, static=(0, 1))  # the loss and the layout
            return run(self._loss, self.layout, state, draws, rate, self._constants)


def random_keys(seed: int, first_step: int, steps: int) -> Array:
    """A feed of the data of random keys."""
    words = np.random.SeedSequence([seed, first_step]).generate_state(_WORDS_PER_KEY * steps)
    return words.reshape(steps, _WORDS_PER_KEY)


def _window(loss: Callable[..., Any], layout: Layout, state: Adam, draws: Any, rate: Any, constants: Any) -> Any:
    def step(carry: tuple[Adam, Any], draw: Any) -> tuple[tuple[Adam, Any], None]:
        current, total = carry
        gradient = jax.grad(lambda vector: loss(layout.unflatten(vector), draw, *constants))(current.point)
        current = current.stepped(gradient, rate)
        return (current, total + current.point), None

    (state, total), _ = jax.lax.scan(step, (state, jax.numpy.zeros_like(state.point)), draws)
    return state, total / len(draws)
