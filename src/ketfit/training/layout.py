"""Parameters as the flat vectors that optimisers see."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError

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
        leaves, structure = _leaves(tree)
        if not any(map(_is_trained, leaves)):
            raise DataError("expected parameters that hold arrays of floats, in tuples, dicts or an Equinox module")
        slots = (_Slot(x.shape, is_complex=x.dtype.kind == "c") if _is_trained(x) else _Fixed(x) for x in leaves)
        return cls(structure, tuple(slots))

    def flatten(self, tree: Tree, real: type = float) -> Array:
        leaves = tree if isinstance(self.structure, _Fields) else _leaves(tree)[0]
        arrays = [
            np.asarray(leaf).ravel() for leaf, slot in zip(leaves, self.slots, strict=True) if isinstance(slot, _Slot)
        ]
        # A complex entry takes two places: its real part, then its imaginary part.
        return np.concatenate([x.view(x.real.dtype) for x in arrays], dtype=real)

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
        return self.structure.unflatten(leaves)


def named_arrays(tree: Tree) -> dict[str, Array]:
    """The trained arrays of `tree`, by their path in it."""
    leaves, structure = _leaves(tree)
    if isinstance(structure, _Fields):
        names = tree._fields
    else:
        import jax

        names = [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in jax.tree.leaves_with_path(tree)]
    # A tree that is one array has an empty path.
    return {name or "parameters": np.array(leaf) for name, leaf in zip(names, leaves, strict=True) if _is_trained(leaf)}


def _leaves(tree: Tree) -> tuple[list[Any], Any]:
    """With what puts them together again. A named tuple of NumPy's arrays and sizes needs no JAX."""
    if hasattr(tree, "_fields") and all(map(_is_plain, tree)):
        return list(tree), _Fields(type(tree))
    import jax

    return jax.tree.flatten(tree)


def _is_plain(field: object) -> bool:
    return isinstance(field, np.ndarray | None) or (type(field) is tuple and all(isinstance(x, int) for x in field))


class _Fields(NamedTuple):
    kind: Any

    def unflatten(self, leaves: list[Any]) -> Tree:
        return self.kind(*leaves)


def _is_trained(leaf: Any) -> bool:
    return hasattr(leaf, "__array_namespace__") and leaf.dtype.kind in "fc"
