"""What the dense solver needs of a likelihood: its gradient, and the bound on what is left to gain.

A noise model hands out the one that belongs to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from ketfit.arrays import Array, dagger, frozen, namespace, trace
from ketfit.devices import compiled, on_host
from ketfit.limits import MAX_EVENTS
from ketfit.measurement.base import PROBABILITY_FLOOR, Measurement
from ketfit.measurement.factor_cost import Cost, FactorCost
from ketfit.measurement.matrices import Matrices
from ketfit.quantum.metrics import expectation, hermitian_part

_ONE_MATRIX_ENTRIES = 216 * 64  # up to here, three qubits in Pauli bases, one matrix product beats the factored map
ROUNDING = 1e-14  # per count: no smaller gap can be told from zero
_MILD_WHITENING = 3  # its largest gain, up to which single precision loses less than a digit to it
UNSEEN = 1e-13  # an eigenvalue of H this far below the largest is a direction that no effect sees


class Likelihood(ABC):
    """A cost, -L/N up to a constant, on positive matrices σ of shape (batch, `dimension`, `dimension`).

    The batch is of data sets that share an experiment, and `total` has the counts N of each.
    """

    total: Array
    dimension: int
    has_single_precision: bool
    stiffness = 1.0
    """See `Measurement.stiffness`. It only guides the solver's steps."""

    @property
    def is_certain(self) -> bool:
        """Whether `gap` is a proof."""
        return True

    @abstractmethod
    def with_counts(self, counts: Array) -> Self:
        """The likelihood of other data from the same experiment, shape (batch, rows)."""

    @abstractmethod
    def select(self, chosen: Array) -> Self:
        """The likelihood of some of the batch."""

    @abstractmethod
    def state(self, sigma: Array) -> Array:
        """The matrix of unit trace that σ stands for."""

    @abstractmethod
    def factor_of(self, factor: Array) -> Array:
        """From a factor of that matrix to one of σ."""

    @abstractmethod
    def normalised(self, factor: Array) -> Array:
        """A factor of σ, rescaled to where the solver should keep it."""

    @abstractmethod
    def gradient(self, sigma: Array) -> Array: ...

    @abstractmethod
    def gap(self, sigma: Array, least_slope: Array) -> Array:
        """At most how many nats σ is below the maximum. `least_slope` is the least eigenvalue of `gradient` there."""


class StateLikelihood(Likelihood):
    """L(ρ) = Σ n_k ln(p_k / Tr Hρ) + constant, with p_k = Tr(E_k ρ), and H the `coverage` or else the identity.

    With W† H W = I on the support of H, and ρ ∝ W σ W†, the cost is Tr σ - Σ (n_k / N) ln Tr(E_k W σ W†). It is
    convex, and its minimum has Tr σ = 1.
    """

    def __init__(self, measurement: Measurement, counts: Array, coverage: Array | None) -> None:
        self.stiffness = measurement.stiffness
        if measurement.rows * measurement.dimension**2 <= _ONE_MATRIX_ENTRIES:
            measurement = Matrices(measurement.matrices(), measurement.dims, measurement.setting)
        self.measurement = measurement
        self.counts = frozen(counts)
        self.coverage = coverage
        self.total = counts.sum(axis=-1, dtype=float)
        self.whitening = None if coverage is None else _whitening(coverage)
        is_even = self.whitening is None or np.linalg.norm(self.whitening, axis=0).max() < _MILD_WHITENING
        self.has_single_precision = measurement.has_single_precision and bool(is_even)
        self.dimension = measurement.dimension if self.whitening is None else self.whitening.shape[1]

    def select(self, chosen: Array) -> Self:
        return self.with_counts(self.counts[chosen])

    def with_counts(self, counts: Array) -> Self:
        other = copy(self)
        other.counts = frozen(counts)
        other.total = counts.sum(axis=-1, dtype=float)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """A copy, here or in another process, works out again what depends on the counts."""
        of_counts = ("_sweep", "_in_range", "_single_counts", "_in_single", "_in_double")
        return {name: value for name, value in vars(self).items() if name not in of_counts}

    def factor_of(self, factor: Array) -> Array:
        return factor if self.whitening is None else np.linalg.pinv(self.whitening) @ factor

    def state(self, sigma: Array) -> Array:
        rho = hermitian_part(self.unwhitened(sigma))
        return rho / trace(rho)[..., None, None]

    def normalised(self, factor: Array) -> Array:
        return _unit(factor)

    def gradient(self, sigma: Array) -> Array:
        """I - W† R W / N."""
        identity = self._for(sigma)[1]
        if self.stiffness < 1:
            # The trace would be far stiffer than all else. With ln Tr σ for Tr σ, the cost does not depend on it.
            identity = identity / trace(sigma)[:, None, None]
        return _taken_from(self.whitened(self._ratios(self.unwhitened(sigma))), identity)

    def gap(self, sigma: Array, least_slope: Array) -> Array:
        """Tr σ λ_max(W† R W) - N, by concavity."""
        return self.total * (np.asarray(trace(sigma)) * (1 - least_slope) - 1).clip(min=ROUNDING)

    def pull(self, rho: Array) -> Array:
        """The gradient of L / N in ρ itself, but for a multiple of the identity where H is one."""
        pull = self._ratios(rho)
        if self.coverage is not None:
            pull -= self.coverage / expectation(rho, self.coverage)[:, None, None]
        return pull

    @property
    def signal_share(self) -> Array | float:
        """The share of the counts that came from the source."""
        return 1.0

    def factor_cost(self) -> Cost:
        """The cost of factors A of ρ ∝ A A†, for the first data set."""
        return FactorCost(self.measurement, self.counts[0], self.coverage)

    def whitened(self, pull: Array) -> Array:
        return pull if self.whitening is None else _whitened(pull, self.whitening)

    def unwhitened(self, sigma: Array) -> Array:
        return sigma if self.whitening is None else _unwhitened(sigma, self.whitening)

    def _ratios(self, rho: Array) -> Array:
        """R / N, with R = Σ n_k E_k / p_k. If `has_single_precision`, ρ may be complex64, and so is the work."""
        share = self._for(rho)[0]
        if not on_host(rho):
            counts = self._single_counts if rho.dtype == np.complex64 else self._in_range
            return self._rescaled.adjoint(_ratios(self._rescaled.forward(rho), counts)) * share
        ratios = self._sweep(rho)
        ratios *= share
        return ratios

    @cached_property
    def _sweep(self) -> Callable[[Array], Array]:
        return self._rescaled.ratio_sweep(self._in_range)

    @cached_property
    def _rescaled(self) -> Measurement:
        """Effects of a size that suits the floor on probabilities. R does not depend on their sizes."""
        return self.measurement.rescaled()

    @cached_property
    def _in_range(self) -> Array:
        """The counts, or their frequencies if their ratios might leave the range of single precision."""
        is_in_range = self.total.min() >= 1 and self.total.max() <= MAX_EVENTS
        return self.counts if is_in_range else frozen(self.counts / self.total[:, None])

    @cached_property
    def _single_counts(self) -> Array:
        return frozen(self._in_range.astype(np.float32, copy=False))

    def _for(self, matrix: Array) -> tuple[Array, Array]:
        """One over the sum of `_in_range`, and the identity, in the precision of `matrix`."""
        return self._in_single if matrix.dtype == np.complex64 else self._in_double

    @cached_property
    def _in_double(self) -> tuple[Array, Array]:
        share = 1 / self.total if self._in_range is self.counts else np.ones_like(self.total)
        return (share + 0j)[:, None, None], frozen(np.eye(self.dimension, dtype=complex))

    @cached_property
    def _in_single(self) -> tuple[Array, Array]:
        share, identity = self._in_double
        return share.astype(np.complex64), frozen(identity.astype(np.complex64))


@compiled
def _unit(factor: Array) -> Array:
    return factor / namespace(factor).linalg.norm(factor, axis=(1, 2), keepdims=True)


@compiled
def _ratios(probabilities: Array, counts: Array) -> Array:
    return counts / probabilities.clip(min=PROBABILITY_FLOOR[probabilities.dtype.itemsize])


@compiled
def _taken_from(pull: Array, identity: Array) -> Array:
    return identity - pull


@compiled
def _whitened(pull: Array, whitening: Array) -> Array:
    whitening = whitening.astype(np.result_type(pull.dtype, np.complex64))
    return dagger(whitening) @ pull @ whitening


@compiled
def _unwhitened(sigma: Array, whitening: Array) -> Array:
    whitening = whitening.astype(np.result_type(sigma.dtype, np.complex64))
    return whitening @ sigma @ dagger(whitening)


def _whitening(coverage: Array) -> Array | None:
    """W of shape (d, rank), with W† H W a multiple of I and probabilities of order one; None if W = I."""
    values, vectors = np.linalg.eigh(coverage)
    if values[0] > (1 - ROUNDING) * values[-1]:
        return None
    seen = values > UNSEEN * values[-1]
    return frozen(vectors[:, seen] * np.sqrt(values[-1] / values[seen]))
