"""JAX's derivatives for the trainer, which sees parameters as flat NumPy vectors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from ketfit.arrays import Array
from ketfit.training.layout import Layout, Tree
from ketfit.training.lbfgs import Objective
from ketfit.training.objectives import Pass


def loss_objective(loss: Callable[..., Any], layout: Layout, arguments: tuple[Any, ...]) -> Objective:
    """The objective loss(tree, *arguments). Its code is compiled once for each `loss` and set of shapes."""
    on_device = jax.device_put(arguments)

    def objective(points: Array) -> tuple[Array, Array]:
        both = np.array([_value_and_gradient(loss, layout, point, on_device) for point in points])
        values = both[:, 0]
        gradients = both[:, 1:]
        return values, gradients

    return objective


def jax_pass(function: Callable[[Tree], Any], layout: Layout) -> Pass:
    """For function(tree), which JAX differentiates."""

    def forward(point: Array) -> tuple[Array, Callable[[Array], Array]]:
        output, back = _forward(function, layout, point)
        return output, lambda slope: _backward(back, slope.conj())  # JAX's convention is ∂/∂Re z - i ∂/∂Im z

    return forward


@partial(jax.jit, static_argnums=(0, 1))
def _value_and_gradient(loss: Callable[..., Any], layout: Layout, point: Any, arguments: Any) -> Any:
    """The value and then the gradient, in one vector."""
    value, gradient = jax.value_and_grad(lambda vector: loss(layout.unflatten(vector), *arguments))(point)
    return jax.numpy.concatenate([value[None], gradient])


@partial(jax.jit, static_argnums=(0, 1))
def _forward(inner: Callable[[Tree], Any], layout: Layout, point: Any) -> Any:
    return jax.vjp(lambda vector: inner(layout.unflatten(vector)).astype(complex), point)


@jax.jit
def _backward(back: Any, cotangent: Any) -> Any:
    (gradient,) = back(cotangent)
    return gradient
