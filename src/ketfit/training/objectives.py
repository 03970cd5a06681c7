"""Objectives for the trainer from parts that bring their own gradients, and so need no JAX."""

from collections.abc import Callable

import numpy as np

from ketfit.arrays import Array
from ketfit.training.layout import Layout, Tree
from ketfit.training.lbfgs import Objective

Pass = Callable[[Array], tuple[Array, Callable[[Array], Array]]]
"""From a point to a complex array z, and the map from a gradient ∂/∂Re z + i ∂/∂Im z to that in the point."""


def own_objective(loss_and_gradient: Callable[[Tree], tuple[float, Tree]], layout: Layout) -> Objective:
    def objective(points: Array) -> tuple[Array, Array]:
        losses, gradients = zip(*(loss_and_gradient(layout.unflatten(point)) for point in points), strict=True)
        return np.array(losses), np.array(list(map(layout.flatten, gradients)))

    return objective


def own_pass(value_and_pullback: Callable[[Tree], tuple[Array, Callable[[Array], Tree]]], layout: Layout) -> Pass:
    def forward(point: Array) -> tuple[Array, Callable[[Array], Array]]:
        value, pullback = value_and_pullback(layout.unflatten(point))
        return value, lambda slope: layout.flatten(pullback(slope))

    return forward


def chained_objective(inner: Pass, outer: Callable[[Array], tuple[Array, Array]]) -> Objective:
    """outer(inner(point)). `outer` takes a batch of the arrays z, and gives values and gradients."""

    def objective(points: Array) -> tuple[Array, Array]:
        outputs, pullbacks = zip(*map(inner, points), strict=True)
        values, slopes = outer(np.array(outputs))
        return values, np.array([back(slope) for back, slope in zip(pullbacks, slopes, strict=True)])

    return objective
