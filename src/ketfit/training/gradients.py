"""JAX's derivatives for the trainer, which sees parameters as flat NumPy vectors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from ketfit.arrays import Array
from ketfit.training.layout import Layout, Tree
from ketfit.training.lbfgs import Objective


def loss_objective(loss: Callable[..., Any], layout: Layout, arguments: tuple[Any, ...]) -> Objective:
    """The objective loss(tree, *arguments). Its code is compiled once for each `loss` and set of shapes."""
    on_device = jax.device_put(arguments)

    def objective(points: Array) -> tuple[Array, Array]:
        both = np.array([_value_and_gradient(loss, layout, point, on_device) for point in points])
        values = both[:, 0]
        gradients = both[:, 1:]
        return values, gradients

    return objective


def chained_objective(
    inner: Callable[[Tree], Any], layout: Layout, outer: Callable[[Array], tuple[Array, Array]]
) -> Objective:
    """The objective outer(inner(tree)), where JAX differentiates `inner` and `outer` brings its own gradient.

    `outer` takes a batch of complex arrays z, and gives values and gradients ∂/∂Re z + i ∂/∂Im z.
    """

    def objective(points: Array) -> tuple[Array, Array]:
        passes = [_forward(inner, layout, point) for point in points]
        outputs = np.array([output for output, _ in passes])
        pullbacks = [back for _, back in passes]
        values, slopes = outer(outputs)
        cotangents = slopes.conj()  # JAX's convention is ∂/∂Re z - i ∂/∂Im z
        gradients = [_backward(back, cotangent) for back, cotangent in zip(pullbacks, cotangents, strict=True)]
        return values, np.array(gradients)

    return objective


def evaluate(inner: Callable[[Tree], Any], layout: Layout, point: Array) -> Array:
    """inner(tree), by the code that `chained_objective` has compiled."""
    output, _ = _forward(inner, layout, point)
    return np.array(output)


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
