"""What the dense solver needs of a likelihood: its gradient, and the bound on what is left to gain.

A noise model hands out the one that belongs to it.
"""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from ketfit.arrays import Array, dagger, frozen, namespace, trace
from ketfit.devices import compiled, on_host
from ketfit.measurement.base import Measurement
from ketfit.measurement.factor_cost import Cost, FactorCost
from ketfit.measurement.matrices import Matrices
from ketfit.quantum.metrics import expectation, hermitian_part

_ONE_MATRIX_ENTRIES = 216 * 64  # up to here, three qubits in Pauli bases, one matrix product beats the factored map
ROUNDING = 1e-14  # per count: no smaller gap can be told from zero
_FLOOR = {4: 1e-12, 8: 1e-18}  # by bytes per number: below the rounding error of a probability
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
        for cached in ("_in_single", "_in_double"):
            vars(other).pop(cached, None)
        return other

    def factor_of(self, factor: Array) -> Array:
        return factor if self.whitening is None else np.linalg.pinv(self.whitening) @ factor

    def state(self, sigma: Array) -> Array:
        rho = hermitian_part(self.unwhitened(sigma))
        return rho / trace(rho)[..., None, None]

    def normalised(self, factor: Array) -> Array:
        return _unit(factor)

    def gradient(self, sigma: Array) -> Array:
        """I - W† R W / N."""
        identity = (self._in_single if sigma.dtype == np.complex64 else self._in_double)[2]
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
        counts, share, _ = self._in_single if rho.dtype == np.complex64 else self._in_double
        if not on_host(rho):
            return self._rescaled.adjoint(_ratios(self._rescaled.forward(rho), counts)) * share

        def divide(probabilities: Array, rows: slice) -> Array:
            probabilities.clip(_FLOOR[probabilities.itemsize], np.inf, out=probabilities)  # faster than np.maximum
            return np.divide(counts[:, rows], probabilities, out=probabilities)

        return self._rescaled.sweep(rho, divide) * share

    @cached_property
    def _rescaled(self) -> Measurement:
        """Effects of a size that suits the floor on probabilities. R does not depend on their sizes."""
        return self.measurement.rescaled()

    @cached_property
    def _in_double(self) -> tuple[Array, Array, Array]:
        """The counts, 1/N and the identity."""
        return self.counts, (1 / self.total + 0j)[:, None, None], frozen(np.eye(self.dimension, dtype=complex))

    @cached_property
    def _in_single(self) -> tuple[Array, Array, Array]:
        counts, share, identity = self._in_double
        if counts.dtype != np.float32:  # as frequencies, since counts may be out of its range
            counts = (counts / self.total[:, None]).astype(np.float32)
            share = np.ones_like(share)
        return frozen(counts), share.astype(np.complex64), frozen(identity.astype(np.complex64))


@compiled
def _unit(factor: Array) -> Array:
    return factor / namespace(factor).linalg.norm(factor, axis=(1, 2), keepdims=True)


@compiled
def _ratios(probabilities: Array, counts: Array) -> Array:
    return counts / probabilities.clip(min=_FLOOR[probabilities.dtype.itemsize])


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
