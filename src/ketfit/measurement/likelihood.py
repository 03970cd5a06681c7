"""The likelihood of a state, its gradient, and the bound on what is left to gain."""

from copy import copy
from functools import cached_property

import numpy as np

from ketfit.arrays import Array, dagger, frozen, namespace, trace
from ketfit.devices import compiled, on_host
from ketfit.measurement.base import Measurement
from ketfit.measurement.counting import Counting
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.product import Grid
from ketfit.quantum.metrics import expectation, hermitian_part

_ONE_MATRIX_ENTRIES = 216 * 64  # up to here one matrix product beats the factored map
ROUNDING = 1e-14  # per count: no smaller gap can be told from zero
_FLOOR = {4: 1e-12, 8: 1e-18}  # by bytes per number: below the rounding error of a probability


class Likelihood:
    """L(ρ) = Σ n_k ln(t_k p_k / Tr Hρ), with p_k = Tr(E_k ρ) and H = Σ t_k E_k.

    That is the Poisson likelihood at the best source rate, for exposures t. Without `exposure` it is
    the multinomial one, Σ n_k ln(p_k / Tr Hρ), with H the sum of any one setting's effects:
    `coverage`, or else the identity.

    With W† H W = I on the support of H, and ρ ∝ W σ W†, both take one form in σ. Solvers minimise
    the convex cost Tr σ - Σ (n_k / N) ln Tr(E_k W σ W†), whose minimum has Tr σ = 1.

    `counts` has shape (batch, rows): data sets that share their measurement and exposures. With
    `counting`, that gives the means, and L = Σ n_k ln(μ_k / N) + N - Σ μ_k.
    """

    def __init__(
        self,
        measurement: Measurement,
        counts: Array,
        exposure: Array | None,
        coverage: Array | None = None,
        counting: Counting | None = None,
    ) -> None:
        if measurement.rows * measurement.dimension**2 <= _ONE_MATRIX_ENTRIES:
            measurement = Matrices(measurement.matrices(), measurement.dims, measurement.setting)
        self.measurement = measurement
        self.counts = frozen(counts)
        self.exposure = exposure
        self.counting = counting
        self.coverage = coverage if exposure is None else measurement.adjoint(exposure)
        self.total: Array = counts.sum(axis=-1, dtype=float)
        self.whitening = None if self.coverage is None else _whitening(self.coverage)
        self.has_single_precision = isinstance(measurement, Grid) and self.whitening is None and counting is None
        self.dimension = measurement.dimension if self.whitening is None else self.whitening.shape[1]

    def select(self, chosen: Array) -> "Likelihood":
        """The likelihood of some of the batch."""
        return self.with_counts(self.counts[chosen])

    def with_counts(self, counts: Array) -> "Likelihood":
        """The likelihood of other data from the same experiment, shape (batch, rows)."""
        other = copy(self)
        vars(other).update(counts=frozen(counts), total=counts.sum(axis=-1, dtype=float))
        for cached in ("_in_single", "_in_double"):
            vars(other).pop(cached, None)
        return other

    def factor_of(self, factor: Array) -> Array:
        """From a factor of ρ to one of σ."""
        return factor if self.whitening is None else np.linalg.pinv(self.whitening) @ factor

    def state(self, sigma: Array) -> Array:
        """The density matrix ρ that σ stands for."""
        rho = hermitian_part(self._unwhitened(sigma))
        return rho / trace(rho)[..., None, None]

    def normalised(self, factor: Array) -> Array:
        """A factor of σ, rescaled to where the solver should keep it."""
        return _unit(factor)

    def ratios(self, rho: Array) -> Array:
        """R / N, with R = Σ n_k E_k / p_k. If `has_single_precision`, ρ may be complex64, and so is the work."""
        counts, share, _ = self._in_single if rho.dtype == np.complex64 else self._in_double

        if not on_host(rho):
            return self._rescaled.adjoint(_ratios(self._rescaled.forward(rho), counts)) * share

        def divide(probabilities: Array, rows: slice) -> Array:
            probabilities.clip(_FLOOR[probabilities.itemsize], np.inf, out=probabilities)  # faster than np.maximum
            return np.divide(counts[:, rows], probabilities, out=probabilities)

        return self._rescaled.sweep(rho, divide) * share

    def gradient(self, sigma: Array) -> Array:
        """The cost's gradient I - W† R W / N, for σ of shape (batch, d, d)."""
        rho = self._unwhitened(sigma)
        pull = self.ratios(rho) if self.counting is None else self.counted_pull(rho)
        if self.whitening is not None:
            pull = _whitened(pull, self.whitening)
        if self.counting is not None:
            return -pull
        return _taken_from(pull, (self._in_single if sigma.dtype == np.complex64 else self._in_double)[2])

    def counted_pull(self, rho: Array) -> Array:
        assert self.counting is not None
        return self.counting.pull(rho, self.counts) / self.total[:, None, None]

    def gap(self, sigma: Array, least_slope: Array) -> Array:
        """At most how many nats σ is below the maximum: Tr σ λ_max(W† R W) - N, by concavity.

        `least_slope` is the smallest eigenvalue of the cost's gradient at σ.
        """
        if self.counting is not None:
            return np.maximum(
                self.counting.gap(np.asarray(self._unwhitened(sigma)), self.counts), self.total * ROUNDING
            )
        return self.total * (np.asarray(trace(sigma)) * (1 - least_slope) - 1).clip(min=ROUNDING)

    def log_likelihood(self, rho: Array) -> Array:
        """L(ρ), shape (batch,); -inf where an outcome that was seen has no positive probability."""
        if self.counting is not None:
            means = self.counting.means(np.asarray(self.measurement.forward(rho)), self.counts)
            return summed_logs(means / self.total[:, None], self.counts) + self.total - means.sum(axis=-1)
        logs = np.zeros(len(rho))

        def add_logs(probabilities: Array, rows: slice) -> Array:
            shares = probabilities if self.exposure is None else probabilities * self.exposure[rows]
            logs[:] += np.asarray(summed_logs(shares, self.counts if rows == slice(None) else self.counts[:, rows]))
            return probabilities

        scale = trace(rho) if self.coverage is None else expectation(rho, self.coverage)
        self.measurement.sweep(rho / scale[..., None, None], add_logs)
        return logs

    @cached_property
    def _rescaled(self) -> Measurement:
        """Effects of a size that suits the floor on probabilities. R does not depend on their sizes."""
        given = self.measurement
        if isinstance(given, Matrices) and (sizes := trace(given.effects)).min() < 1e-4:
            return Matrices(given.effects / sizes[:, None, None], given.dims)
        return given

    @cached_property
    def _in_double(self) -> tuple[Array, Array, Array]:
        return self.counts, (1 / self.total + 0j)[:, None, None], frozen(np.eye(self.dimension, dtype=complex))

    @cached_property
    def _in_single(self) -> tuple[Array, Array, Array]:
        counts, share, identity = self._in_double
        if counts.dtype != np.float32:  # as frequencies, since counts may be out of its range
            counts = (counts / self.total[:, None]).astype(np.float32)
            share = np.ones_like(share)
        return frozen(counts), share.astype(np.complex64), frozen(identity.astype(np.complex64))

    def _unwhitened(self, sigma: Array) -> Array:
        return sigma if self.whitening is None else _unwhitened(sigma, self.whitening)


@compiled
def summed_logs(shares: Array, counts: Array) -> Array:
    """Σ n ln(share) over the last axis, where a row that was never seen counts for nothing."""
    xp = namespace(shares)
    with np.errstate(divide="ignore"):
        return xp.vecdot(counts, xp.log(xp.where(counts > 0, shares.clip(min=0), 1)))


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
    return dagger(whitening) @ pull @ whitening


@compiled
def _unwhitened(sigma: Array, whitening: Array) -> Array:
    return whitening @ sigma @ dagger(whitening)


def _whitening(coverage: Array) -> Array | None:
    """W of shape (d, rank), with W† H W a multiple of I and probabilities of order one; None if W = I."""
    values, vectors = np.linalg.eigh(coverage)
    if values[0] > (1 - 1e-14) * values[-1]:
        return None
    seen = values > 1e-13 * values[-1]
    return frozen(vectors[:, seen] * np.sqrt(values[-1] / values[seen]))
