"""Families of unitaries that `fit_unitary` can train."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ketfit.arrays import Array, dagger, frozen, numeric
from ketfit.errors import DataError, whole_number
from ketfit.quantum.unitaries import GivensAngles, alternating_unitary, givens_unitary


class Parametrisation(ABC):
    name: ClassVar[str]

    @abstractmethod
    def start(self, dimension: int, rng: np.random.Generator) -> Any:
        """Fresh parameters: a JAX pytree of float arrays."""

    @abstractmethod
    def unitary(self, parameters: Any) -> Any: ...

    @property
    def constants(self) -> dict[str, Array]:
        """The arrays that a saved fit needs beside the parameters."""
        return {}


@dataclass(frozen=True)
class Givens(Parametrisation):
    """The mesh of `givens_unitary`, with N² angles."""

    name = "givens"

    def start(self, dimension: int, rng: np.random.Generator) -> GivensAngles:
        count = dimension * (dimension - 1) // 2
        return GivensAngles(rng.uniform(0.5, 1.5, count), *(rng.uniform(-np.pi, np.pi, k) for k in (count, dimension)))

    def unitary(self, parameters: GivensAngles) -> Any:
        return givens_unitary(*parameters)


class Alternating(Parametrisation):
    """`alternating_unitary` for the Hermitian matrices `a` and `b`, with two times in each of `layers` layers.

    A general unitary needs about d²/2 layers; the default is d².
    """

    name = "alternating"

    def __init__(self, a: object, b: object, layers: int | None = None) -> None:
        self.a = frozen(numeric("a", a).astype(complex))
        self.b = frozen(numeric("b", b).astype(complex))
        if self.a.ndim != 2 or not self.a.shape == self.b.shape == self.a.shape[::-1]:
            raise DataError(f"expected square matrices a and b of one size, got {self.a.shape} and {self.b.shape}")
        if any(not 0 < 1e-8 * np.abs(h).max() >= np.abs(h - dagger(h)).max() for h in (self.a, self.b)):
            raise DataError("expected a and b to be Hermitian, and not zero")
        self.layers = len(self.a) ** 2 if layers is None else whole_number("layers", layers, 1)
        # Training sees each time in units of its generator's spread, so the size of A and B does not matter.
        self._units = [1 / (np.linalg.eigvalsh(h).std() or 1) for h in (self.a, self.b)]

    def start(self, dimension: int, rng: np.random.Generator) -> Array:
        return rng.uniform(-2, 2, (2, self.layers))

    def times(self, parameters: Any) -> dict[str, Any]:
        return {"ts": parameters[0] * self._units[0], "taus": parameters[1] * self._units[1]}

    def unitary(self, parameters: Any) -> Any:
        return alternating_unitary(self.a, self.b, **self.times(parameters))

    @property
    def constants(self) -> dict[str, Array]:
        return {"a": self.a, "b": self.b}


@dataclass(frozen=True, eq=False)
class Parametrised(Parametrisation):
    """Your own family: `function(parameters)` gives a unitary, written with jax.numpy.

    `initial` is the starting parameters, or a function from a NumPy generator to random ones, which allows restarts.
    """

    name = "own"
    function: Callable[[Any], Any]
    initial: Any

    def start(self, dimension: int, rng: np.random.Generator) -> Any:
        initial = self.initial(rng) if callable(self.initial) else self.initial
        return (
            np.asarray(initial, float) if isinstance(initial, list | float | int) and np.isrealobj(initial) else initial
        )

    def unitary(self, parameters: Any) -> Any:
        return self.function(parameters)
