"""JAX's derivatives for the trainer, which sees parameters as flat NumPy vectors."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import jax
import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError
from ketfit.training.lbfgs import Objective

Tree = Any
"""Parameters: a JAX pytree, such as a NamedTuple or an Equinox module. Its float and complex arrays are trained."""


class _Slot(NamedTuple):
    shape: tuple[int, ...]
    is_complex: bool


class _Fixed:
    """A leaf that is not trained. It compares by value, so that equal layouts share their compiled code."""

    def __init__(self, leaf: Any) -> None:
        self.leaf = leaf
        if hasattr(leaf, "shape"):
            self._key = (leaf.shape, np.asarray(leaf).tobytes())
        else:
            self._key = leaf

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fixed) and self._key == other._key


class Layout(NamedTuple):
    """Where each array of a tree lies in the flat vector."""

    structure: Any
    slots: tuple[_Slot | _Fixed, ...]

    @classmethod
    def of(cls, tree: Tree) -> Layout:
        leaves, structure = jax.tree.flatten(tree)
        if not any(map(_is_trained, leaves)):
            raise DataError("expected parameters that hold arrays of floats, in tuples, dicts or an Equinox module")
        slots = (_Slot(x.shape, is_complex=x.dtype.kind == "c") if _is_trained(x) else _Fixed(x) for x in leaves)
        return cls(structure, tuple(slots))

    def flatten(self, tree: Tree) -> Array:
        arrays = [np.ravel(np.asarray(leaf)) for leaf in jax.tree.leaves(tree) if _is_trained(leaf)]
        # A complex entry takes two places: its real part, then its imaginary part.
        reals = [x.astype(complex).view(float) if x.dtype.kind == "c" else x.astype(float) for x in arrays]
        return np.concatenate(reals)

    def unflatten(self, vector: Any) -> Tree:
        leaves = []
        start = 0
        for slot in self.slots:
            if isinstance(slot, _Fixed):
                leaves.append(slot.leaf)
                continue
            places_per_entry = 2 if slot.is_complex else 1
            end = start + prod(slot.shape) * places_per_entry
            part = vector[start:end]
            start = end
            if slot.is_complex:
                part = part[::2] + 1j * part[1::2]
            leaves.append(part.reshape(slot.shape))
        return jax.tree.unflatten(self.structure, leaves)


def named_arrays(tree: Tree) -> dict[str, Array]:
    """The trained arrays of `tree`, by their path in it."""
    arrays = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        if _is_trained(leaf):
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            arrays[name or "parameters"] = np.array(leaf)  # a tree that is one array has an empty path
    return arrays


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


def _is_trained(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic | jax.Array) and leaf.dtype.kind in "fc"
