"""The likelihood of a channel: that of its Choi matrix, with the constraint Tr_out J = I."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from ketfit.arrays import Array, assigned, dagger, from_spectrum, gram, namespace
from ketfit.devices import compiled, on_host
from ketfit.measurement.likelihood import ROUNDING, Likelihood, StateLikelihood
from ketfit.quantum.channels import on_input, trace_output
from ketfit.quantum.metrics import expectation, hermitian_part

_UNUSED_INPUT = 1e-3  # the weight given to an input that was never sent, so that the whitening stays finite
_NO_RATE = 1e-9  # of the usual rate: less than this is zero but for rounding
_SINGULAR = 1e-12  # of the largest eigenvalue


class ChannelLikelihood(Likelihood):
    """Any positive σ stands for the channel J = (K ⊗ I) σ (K ⊗ I), with K = (Tr_out σ)^(-½).

    `of_rows` is the likelihood of J with no constraint, `size` the input's dimension, and `exposures` the weight of
    each row. Solvers keep Tr_out σ near the mean of the transposed inputs. K then whitens the inputs, which are
    often far from evenly spread.
    """

    def __init__(self, of_rows: StateLikelihood, size: int, exposures: Array) -> None:
        self._of_rows = of_rows
        self._size = size
        self._coverage = of_rows.coverage
        self.total = of_rows.total
        self.dimension = of_rows.measurement.dimension
        self.has_single_precision = of_rows.has_single_precision and of_rows.coverage is None
        values, vectors = np.linalg.eigh(trace_output(of_rows.measurement.adjoint(exposures), size))
        roots = np.sqrt(values.clip(min=_UNUSED_INPUT * values[-1]))
        self._input_root = from_spectrum(roots / np.linalg.norm(roots), vectors)

    def with_counts(self, counts: Array) -> Self:
        other = copy(self)
        other._of_rows = self._of_rows.with_counts(counts)
        other.total = other._of_rows.total
        return other

    def select(self, chosen: Array) -> Self:
        return self.with_counts(self._of_rows.counts[chosen])

    def factor_of(self, factor: Array) -> Array:
        return factor

    def normalised(self, factor: Array) -> Array:
        return _with_inputs(factor, self._input_root)

    def state(self, sigma: Array) -> Array:
        """J / d, trace preserving to rounding."""
        for _ in range(2):  # the second pass removes what an ill-conditioned first one left
            sigma = hermitian_part(_as_channel(sigma, self._size)[0])
        return sigma / self._size

    def gradient(self, sigma: Array) -> Array:
        choi, *inputs = _as_channel(sigma, self._size)
        return _through_constraint(self._of_rows.pull(choi), choi, *inputs)

    def gap(self, sigma: Array, least_slope: Array) -> Array:
        """d λ_max(R - Λ ⊗ I), with Λ the Hermitian part of Tr_out(RJ).

        With an unknown source rate R is less N H / Tr(HJ), and the bound grows by Tr(HJ) over its least value.
        Another channel's rate could also take over a background's share of the counts.
        """
        choi = self.state(sigma) * self._size
        least = np.asarray(_least_slack(self._of_rows.pull(choi), choi, self._size))
        gap = self.total * (-self._size * least).clip(min=ROUNDING) / self._of_rows.signal_share
        if self._coverage is None or self._least_rate is None:
            return gap
        return gap * np.asarray(expectation(choi, self._coverage)) / self._least_rate

    @property
    def is_certain(self) -> bool:
        return self._coverage is None or self._least_rate is not None

    @cached_property
    def _least_rate(self) -> float | None:
        """A positive lower bound on Tr(HJ) over all channels, if there is one."""
        assert self._coverage is not None
        mean = trace_output(self._coverage, self._size) * self._size / self.dimension
        usual = mean.trace().real
        shortfall = np.linalg.eigvalsh(_less(mean[None], self._coverage[None]))[0, -1]
        least = max(usual - self._size * shortfall, self._size * np.linalg.eigvalsh(self._coverage)[0])
        return float(least) if least > _NO_RATE * usual else None


@compiled
def _with_inputs(factor: Array, input_root: Array) -> Array:
    rows = factor.reshape(len(factor), len(input_root), -1)
    return on_input(input_root @ _inverse_root(gram(rows))[0], factor)


@compiled
def _as_channel(sigma: Array, size: int) -> tuple[Array, Array, Array, Array]:
    """J, and then what `_inverse_root` gives for Tr_out σ."""
    root, roots, vectors = _inverse_root(trace_output(sigma, size))
    return _sandwich(root, sigma), root, roots, vectors


@compiled
def _through_constraint(pull: Array, choi: Array, root: Array, roots: Array, vectors: Array) -> Array:
    """From the gradient in J to minus that in σ."""
    # The derivative of the inverse square root, in the eigenbasis of Tr_out σ.
    through = dagger(vectors) @ _trace_product(pull, choi, root.shape[-1]) @ vectors * roots[:, None]
    divided = roots[:, :, None] * roots[:, None] * (roots[:, :, None] + roots[:, None])
    multiplier = vectors @ ((through + dagger(through)) / divided) @ dagger(vectors)
    return _less(multiplier, _sandwich(root, pull))


@compiled
def _least_slack(pull: Array, choi: Array, size: int) -> Array:
    return namespace(pull).linalg.eigvalsh(_less(hermitian_part(_trace_product(pull, choi, size)), pull))[:, 0]


def _trace_product(a: Array, b: Array, size: int) -> Array:
    """Tr_out(a b) for Hermitian b, without the whole product."""
    shape = (len(a), size, -1)
    return a.reshape(shape) @ dagger(b.reshape(shape))


def _less(small: Array, matrix: Array) -> Array:
    """small ⊗ I - matrix."""
    sides = (small.shape[-1], matrix.shape[-1] // small.shape[-1])
    tensor = -matrix.reshape(len(matrix), *sides, *sides)
    outputs = np.arange(sides[1])
    diagonal = np.s_[:, :, outputs, :, outputs]
    return assigned(tensor, diagonal, tensor[diagonal] + small).reshape(matrix.shape)


def _inverse_root(matrix: Array) -> tuple[Array, Array, Array]:
    """matrix^(-½), with the square roots of the eigenvalues, and the eigenvectors."""
    xp = namespace(matrix)
    values, vectors = xp.linalg.eigh(matrix)
    roots = xp.sqrt(values.clip(min=_SINGULAR * values[:, -1:]))
    return from_spectrum(1 / roots, vectors), roots, vectors


def _sandwich(small: Array, matrix: Array) -> Array:
    """(small ⊗ I) matrix (small ⊗ I), both Hermitian."""
    half = on_input(small, matrix)
    return on_input(small, np.conjugate(half.mT, order="C") if on_host(half) else dagger(half))
