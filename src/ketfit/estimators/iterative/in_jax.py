"""A model of shots that is written in JAX, for the trainer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax

from ketfit.arrays import Array, in_chunks
from ketfit.devices import jitted, using_jax
from ketfit.training.adam import AdamSteps
from ketfit.training.layout import Tree
from ketfit.training.noisy import NoisySteps

_CHUNK = 1024
"""The rows that are evaluated at once. It trades memory against the number of calls."""


@dataclass(frozen=True, eq=False)
class JaxModel:
    """function(parameters, table, *constants) gives ln p for each row."""

    function: Callable[..., Any]
    constants: tuple[Any, ...] = ()

    def log_probabilities(self, parameters: Tree, table: Array) -> Array:
        with using_jax(bits=32):
            parameters, constants = jax.device_put((parameters, self.constants))
            function = jitted(self.function, static=())
            return in_chunks(lambda rows: function(parameters, rows, *constants), table, _CHUNK)

    def stepper(self, *arguments: Any, **options: Any) -> AdamSteps:
        return NoisySteps(_BatchLoss(self.function), self.constants, *arguments, **options)


@dataclass(frozen=True)
class _BatchLoss:
    """It compares by its function, so that compiled code is shared between trainings."""

    function: Callable[..., Any]

    def __call__(self, parameters: Tree, table: Any, *constants: Any) -> Any:
        return -self.function(parameters, table, *constants).mean()
