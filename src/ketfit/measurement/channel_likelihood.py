"""The likelihood of a channel: that of its Choi matrix, with the constraint Tr_out J = I."""

from functools import cached_property
from math import isqrt

import numpy as np

from ketfit.arrays import Array, assigned, dagger, from_spectrum, gram, namespace
from ketfit.devices import compiled, on_host
from ketfit.measurement.base import Measurement
from ketfit.measurement.counting import Counting
from ketfit.measurement.likelihood import ROUNDING, Likelihood
from ketfit.measurement.product import Grid
from ketfit.quantum.channels import on_input, trace_output
from ketfit.quantum.metrics import expectation, hermitian_part


class ChannelLikelihood(Likelihood):
    """Any positive σ stands for the channel J = (K ⊗ I) σ (K ⊗ I), with K = (Tr_out σ)^(-½).

    Solvers keep Tr_out σ near the mean of the transposed inputs. K then whitens the inputs, which are
    often far from evenly spread.
    """

    def __init__(
        self,
        measurement: Measurement,
        counts: Array,
        exposure: Array | None,
        coverage: Array | None = None,
        counting: Counting | None = None,
    ) -> None:
        super().__init__(measurement, counts, exposure, coverage, counting)
        self.whitening = None
        self.dimension = measurement.dimension
        self.has_single_precision = isinstance(self.measurement, Grid) and exposure is None
        self.size = isqrt(self.dimension)
        self.input_root = self._root_of_inputs()

    def _root_of_inputs(self) -> Array:
        """The square root of the mean transposed input, with unit norm; a little is added for inputs never used."""
        weights = self.exposure
        if weights is None:
            weights = self.measurement.per_row(self.measurement.per_setting(self.counts.sum(axis=0)))
        values, vectors = np.linalg.eigh(trace_output(self.measurement.adjoint(weights)))
        roots = np.sqrt(values.clip(min=1e-3 * values[-1]))
        return from_spectrum(roots / np.linalg.norm(roots), vectors)

    def normalised(self, factor: Array) -> Array:
        return _with_inputs(factor, self.input_root)

    def state(self, sigma: Array) -> Array:
        """J / d, trace preserving to rounding."""
        for _ in range(2):
            sigma = hermitian_part(_as_channel(sigma)[0])
        return sigma / self.size

    def gradient(self, sigma: Array) -> Array:
        choi, *inputs = _as_channel(sigma)
        return _through_constraint(self._pull(choi), choi, *inputs)

    def gap(self, sigma: Array, least_slope: Array) -> Array:
        """d λ_max(R - Λ ⊗ I), with Λ the Hermitian part of Tr_out(RJ).

        With an unknown source rate R is less N H / Tr(HJ), and the bound grows by Tr(HJ) over its least value.
        """
        choi = self.state(sigma) * self.size
        least = np.asarray(_least_slack(self._pull(choi), choi))
        gap = self.total * (-self.size * least).clip(min=ROUNDING)
        if self.counting is not None:  # another channel's rate could also take over the background's share
            gap *= self.total / (self.total - self.counting.background.sum()).clip(min=1e-3 * self.total)
        return (
            gap * np.asarray(expectation(choi, self.coverage)) / self.least_rate
            if self.least_rate and self.coverage is not None
            else gap
        )

    @cached_property
    def least_rate(self) -> float | None:
        """A positive lower bound on Tr(HJ) over all channels. Without one, `gap` proves nothing."""
        if self.coverage is None:
            return 1.0
        mean = trace_output(self.coverage) / self.size
        above_mean = mean.trace().real - self.size * np.linalg.eigvalsh(_less(mean[None], self.coverage[None]))[0, -1]
        least = max(above_mean, self.size * np.linalg.eigvalsh(self.coverage)[0])
        return float(least) if least > 1e-9 * mean.trace().real else None

    def log_likelihood(self, rho: Array) -> Array:
        """For J / d."""
        scaled = super().log_likelihood(rho)
        return scaled + self.total * np.log(self.size) if self.coverage is None else scaled

    def _pull(self, choi: Array) -> Array:
        """The gradient of the log-likelihood per count."""
        if self.counting is not None:
            return self.counted_pull(choi)
        pull = self.ratios(choi)
        if self.coverage is not None:
            pull -= self.coverage / expectation(choi, self.coverage)[:, None, None]
        return pull


@compiled
def _with_inputs(factor: Array, input_root: Array) -> Array:
    rows = factor.reshape(len(factor), len(input_root), -1)
    return on_input(input_root @ _inverse_root(gram(rows))[0], factor)


@compiled
def _as_channel(sigma: Array) -> tuple[Array, Array, Array, Array]:
    """J, and then what `_inverse_root` gives for Tr_out σ."""
    root, roots, vectors = _inverse_root(trace_output(sigma))
    return _sandwich(root, sigma), root, roots, vectors


@compiled
def _through_constraint(pull: Array, choi: Array, root: Array, roots: Array, vectors: Array) -> Array:
    """From the gradient in J to minus that in σ."""
    # The derivative of the inverse square root, in the eigenbasis of Tr_out σ.
    through = dagger(vectors) @ _trace_product(pull, choi) @ vectors * roots[:, None]
    divided = roots[:, :, None] * roots[:, None] * (roots[:, :, None] + roots[:, None])
    multiplier = vectors @ ((through + dagger(through)) / divided) @ dagger(vectors)
    return _less(multiplier, _sandwich(root, pull))


@compiled
def _least_slack(pull: Array, choi: Array) -> Array:
    return namespace(pull).linalg.eigvalsh(_less(hermitian_part(_trace_product(pull, choi)), pull))[:, 0]


def _trace_product(a: Array, b: Array) -> Array:
    """Tr_out(a b) for Hermitian b, without the whole product."""
    shape = (len(a), isqrt(a.shape[-1]), -1)
    return a.reshape(shape) @ dagger(b.reshape(shape))


def _less(small: Array, matrix: Array) -> Array:
    """small ⊗ I - matrix."""
    size = small.shape[-1]
    tensor = -matrix.reshape(len(matrix), *(size,) * 4)
    outputs = np.arange(size)
    diagonal = np.s_[:, :, outputs, :, outputs]
    return assigned(tensor, diagonal, tensor[diagonal] + small).reshape(matrix.shape)


def _inverse_root(matrix: Array) -> tuple[Array, Array, Array]:
    """matrix^(-½), with the square roots of the eigenvalues, and the eigenvectors."""
    xp = namespace(matrix)
    values, vectors = xp.linalg.eigh(matrix)
    roots = xp.sqrt(values.clip(min=1e-12 * values[:, -1:]))
    return from_spectrum(1 / roots, vectors), roots, vectors


def _sandwich(small: Array, matrix: Array) -> Array:
    """(small ⊗ I) matrix (small ⊗ I), both Hermitian."""
    half = on_input(small, matrix)
    return on_input(small, np.conjugate(half.mT, order="C") if on_host(half) else dagger(half))
