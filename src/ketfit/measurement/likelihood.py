"""The likelihood of a state, its gradient, and the bound on what is left to gain."""

from functools import cached_property

import numpy as np

from ketfit.arrays import Array, dagger, trace
from ketfit.measurement.base import Measurement
from ketfit.measurement.matrices import Matrices
from ketfit.quantum.metrics import expectation, hermitian_part

_ONE_MATRIX_ENTRIES = 216 * 64  # up to here one matrix product beats the factored map
_FLOOR = {4: 1e-12, 8: 1e-18}  # by bytes per number: below the rounding error of a probability


class Likelihood:
    """L(ρ) = Σ n_k ln(t_k p_k / Tr Hρ), with p_k = Tr(E_k ρ) and H = Σ t_k E_k.

    That is the Poisson likelihood at the best source rate, for exposures t. Without `exposure` it is
    the multinomial one, Σ n_k ln(p_k / Tr Hρ), with H the sum of any one setting's effects:
    `coverage`, or else the identity.

    With W† H W = I on the support of H, and ρ ∝ W σ W†, both take one form in σ. Solvers minimise
    the convex cost Tr σ - Σ (n_k / N) ln Tr(E_k W σ W†), whose minimum has Tr σ = 1.

    `counts` has shape (batch, rows): data sets that share their measurement and exposures.
    """

    def __init__(
        self, measurement: Measurement, counts: Array, exposure: Array | None, coverage: Array | None = None
    ) -> None:
        if measurement.rows * measurement.dimension**2 <= _ONE_MATRIX_ENTRIES:
            measurement = Matrices(measurement.matrices(), measurement.dims)
        self.measurement, self.counts, self.exposure = measurement, counts, exposure
        self.coverage = coverage if exposure is None else measurement.adjoint(exposure)
        self.total: Array = counts.sum(axis=-1, dtype=float)
        self.whitening = None if self.coverage is None else _whitening(self.coverage)
        self.dimension = measurement.dimension if self.whitening is None else self.whitening.shape[1]

    def select(self, chosen: Array) -> "Likelihood":
        """The likelihood of some of the batch."""
        return Likelihood(self.measurement, self.counts[chosen], self.exposure, self.coverage)

    def state(self, sigma: Array) -> Array:
        """The density matrix ρ that σ stands for."""
        rho = hermitian_part(self._unwhitened(sigma))
        return rho / trace(rho)[..., None, None]

    def cost(self, sigma: Array) -> tuple[Array, Array]:
        """The cost at σ, shape (batch,), and its gradient I - W† R W / N, with R = Σ n_k E_k / p_k."""
        logs, ratios = self._sweep(self._unwhitened(sigma))
        if self.whitening is not None:
            ratios = dagger(self.whitening) @ ratios @ self.whitening
        return trace(sigma) - logs, self._identity - ratios

    def gap(self, sigma: Array, least_slope: Array) -> Array:
        """At most how many nats σ is below the maximum: Tr σ λ_max(W† R W) - N, by concavity.

        `least_slope` is the smallest eigenvalue of the cost's gradient at σ.
        """
        return self.total * (trace(sigma) * (1 - least_slope) - 1).clip(min=0)

    def log_likelihood(self, rho: Array) -> Array:
        """L(ρ), shape (batch,); -inf where an outcome that was seen has no positive probability."""
        logs = np.zeros(len(self.counts))

        def add_logs(probabilities: Array, rows: slice) -> Array:
            counts = self.counts[:, rows]
            shares = probabilities if self.exposure is None else probabilities * self.exposure[rows]
            with np.errstate(divide="ignore"):
                logs[:] += np.vecdot(counts, np.log(np.where(counts > 0, shares.clip(min=0), 1)))
            return probabilities

        scale = trace(rho) if self.coverage is None else expectation(rho, self.coverage)
        self.measurement.sweep(rho / scale[..., None, None], add_logs)
        return logs

    @cached_property
    def _identity(self) -> Array:
        return np.eye(self.dimension, dtype=np.float32)

    @cached_property
    def _single_counts(self) -> Array:
        return self.counts.astype(np.float32, copy=False)

    def _unwhitened(self, sigma: Array) -> Array:
        return sigma if self.whitening is None else self.whitening @ sigma @ dagger(self.whitening)

    def _sweep(self, rho: Array) -> tuple[Array, Array]:
        """Σ n_k ln p_k and R, both over N, in the precision of ρ."""
        logs = np.zeros(len(self.counts))
        all_counts = self._single_counts if rho.dtype == np.complex64 else self.counts

        def ratios(probabilities: Array, rows: slice) -> Array:
            counts = all_counts[:, rows].astype(probabilities.dtype, copy=False)
            np.maximum(probabilities, _FLOOR[probabilities.itemsize], out=probabilities)
            logs[:] += np.vecdot(counts, np.log(probabilities))
            return np.divide(counts, probabilities, out=probabilities)

        summed = self.measurement.sweep(rho, ratios)
        summed *= (1 / self.total)[:, None, None].astype(summed.real.dtype)
        return logs / self.total, summed


def _whitening(coverage: Array) -> Array:
    """W of shape (d, rank), with W† H W a multiple of I that keeps probabilities of order one."""
    values, vectors = np.linalg.eigh(coverage)
    seen = values > 1e-13 * values[-1]
    return vectors[:, seen] * np.sqrt(values[-1] / values[seen])
