"""Families of unitaries that `fit_unitary` can train."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ketfit.arrays import Array, dagger, frozen, numeric
from ketfit.errors import DataError, whole_number
from ketfit.quantum.unitaries import GivensAngles, alternating_unitary, givens_unitary

_FIRST_THETAS = (0.5, 1.5)
"""The range of the starting angles, in radians. It keeps away from 0, where a rotation does not mix its modes."""

_FIRST_TIMES = (-2, 2)
"""The range of the starting times, in units of 1 / spread of the energies: each layer then turns by about a radian."""

_HERMITIAN_TOLERANCE = 1e-8
"""On H - H†, beside the largest entry of H. It passes rounding in double precision, with half the digits to spare."""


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
    """The mesh of `givens_unitary`, with N² angles.

    It reaches every unitary, and takes no arguments: N is the length of the kets. The name "givens" means the same.

    >>> import ketfit as kf
    >>> pairs = kf.simulate_pairs(kf.random_unitary(2), pairs=20)
    >>> fit = kf.fit_unitary(pairs, parametrisation=kf.Givens())
    >>> round(float(pairs.fidelity(fit.unitary)), 6)
    1.0
    """

    name = "givens"

    def start(self, dimension: int, rng: np.random.Generator) -> GivensAngles:
        count = dimension * (dimension - 1) // 2
        thetas = rng.uniform(*_FIRST_THETAS, count)
        phis = rng.uniform(-np.pi, np.pi, count)
        omegas = rng.uniform(-np.pi, np.pi, dimension)
        return GivensAngles(thetas, phis, omegas)

    def unitary(self, parameters: GivensAngles) -> Any:
        return givens_unitary(*parameters)


class Alternating(Parametrisation):
    """`alternating_unitary` for the Hermitian matrices `a` and `b`, with two times in each of `layers` layers.

    A general unitary needs about d²/2 layers; the default is d².

    Args:
        a: The generator A, of shape (d, d), which acts first in each layer. It must not be zero.
        b: The generator B, likewise.
        layers: The number L of layers e^(-iBτ) e^(-iAt).

    >>> import ketfit as kf
    >>> family = kf.Alternating([[0, 1], [1, 0]], [[1, 0], [0, -1]], layers=3)
    >>> pairs = kf.simulate_pairs(kf.random_unitary(2), pairs=20)
    >>> fit = kf.fit_unitary(pairs, parametrisation=family)
    >>> round(float(pairs.fidelity(fit.unitary)), 6)
    1.0
    """

    name = "alternating"

    def __init__(self, a: object, b: object, layers: int | None = None) -> None:
        self.a = frozen(numeric("a", a).astype(complex))
        self.b = frozen(numeric("b", b).astype(complex))
        is_square = self.a.ndim == 2 and self.a.shape[0] == self.a.shape[1]
        if not is_square or self.b.shape != self.a.shape:
            raise DataError(f"expected square matrices a and b of one size, got {self.a.shape} and {self.b.shape}")
        if not _is_generator(self.a) or not _is_generator(self.b):
            raise DataError("expected a and b to be Hermitian, and not zero")
        self.layers = len(self.a) ** 2 if layers is None else whole_number("layers", layers, 1)
        # Training sees each time in units of its generator's spread, so the size of A and B does not matter.
        self._t_unit = _time_unit(self.a)
        self._tau_unit = _time_unit(self.b)

    def start(self, dimension: int, rng: np.random.Generator) -> Array:
        return rng.uniform(*_FIRST_TIMES, (2, self.layers))

    def times(self, parameters: Any) -> dict[str, Any]:
        ts, taus = parameters
        return {"ts": ts * self._t_unit, "taus": taus * self._tau_unit}

    def unitary(self, parameters: Any) -> Any:
        return alternating_unitary(self.a, self.b, **self.times(parameters))

    @property
    def constants(self) -> dict[str, Array]:
        return {"a": self.a, "b": self.b}


@dataclass(frozen=True, eq=False)
class Parametrised(Parametrisation):
    """Your own family: `function(parameters)` gives a unitary, written with jax.numpy.

    The parameters are a JAX pytree, whose float and complex arrays are trained. The unitary has the shape (d, d).

    Args:
        function: From the parameters to the unitary.
        initial: The starting parameters, or a function from a NumPy generator to random ones, which allows restarts.

    >>> import ketfit as kf
    >>> import jax.numpy as jnp
    >>> import numpy as np
    >>> def phase_gate(angle):
    ...     return jnp.diag(jnp.exp(1j * angle * jnp.arange(2)))
    >>> pairs = kf.simulate_pairs(np.diag([1, np.exp(0.7j)]), pairs=20)
    >>> fit = kf.fit_unitary(pairs, parametrisation=kf.Parametrised(phase_gate, initial=0.0))
    >>> round(float(np.angle(fit.unitary[1, 1] / fit.unitary[0, 0])), 3)
    0.7
    """

    name = "own"
    function: Callable[[Any], Any]
    initial: Any

    def start(self, dimension: int, rng: np.random.Generator) -> Any:
        initial = self.initial(rng) if callable(self.initial) else self.initial
        if isinstance(initial, list | float | int) and np.isrealobj(initial):
            return np.asarray(initial, float)  # only arrays are trained
        return initial

    def unitary(self, parameters: Any) -> Any:
        return self.function(parameters)


def _is_generator(matrix: Array) -> bool:
    """Whether it is Hermitian, and not zero."""
    allowed = _HERMITIAN_TOLERANCE * np.abs(matrix).max()
    asymmetry = np.abs(matrix - dagger(matrix)).max()
    return bool(allowed > 0 and asymmetry <= allowed)


def _time_unit(generator: Array) -> float:
    """1 over the spread of its energies; 1 for a multiple of the identity, which has none."""
    spread = np.linalg.eigvalsh(generator).std()
    return 1 / spread if spread else 1.0
