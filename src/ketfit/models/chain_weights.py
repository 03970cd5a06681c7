"""The free parameters of a matrix product state, pure or locally purified, and the tensors that they give."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array, dagger, frozen
from ketfit.devices import on_host
from ketfit.quantum.mps import Chain
from ketfit.quantum.states import noise_operators

_MIXING_SPREAD = 0.3
"""At a random start, the later Kraus entries beside the first. The state is then mixed, with one leading ket."""

_SPARE_SPREAD = 0.1
"""The factor on the random entries around a resized chain. Zeros would have no gradient; large ones spoil the fit."""

_FIRST_NOISE = 0.01
"""The channel's strength at the start. It is faint, but not zero, where its Kraus operators would have no gradient."""

_RIDGE = np.float32(1e-7)
"""About the rounding error of single precision. On the diagonal, it guards a Cholesky factor against lost rank."""

_MOST_DOUBLINGS = 10
"""A bond grows from the right end over at most this many sites. That allows 2¹⁰ or more, beyond any that is trained."""

LEAST_SIZE = 1e-7
"""A bond state smaller than the rounding error of single precision counts as this, so that its logarithm is finite."""


class ChainWeights(NamedTuple):
    """Free tensors of shape (n, bond, 2, kraus, bond). Near the right end, only part of each is used.

    With `noise`, Kraus operators of shape (n or 1, 4, 2, 2), the tensors are a pure chain, and a channel acts on each
    qubit: its own, or one for all. With `white`, shape (1,), white noise is mixed in at the odds exp(white).
    """

    tensors: Any
    noise: Any = None
    white: Any = None

    @classmethod
    def random(cls, qubits: int, bond: int, kraus: int, rng: np.random.Generator) -> ChainWeights:
        tensors = rng.normal(size=(qubits, bond, 2, kraus, 2 * bond)).view(complex) / np.sqrt(4 * bond)
        tensors[:, :, :, 1:] *= _MIXING_SPREAD
        return cls(tensors)

    @classmethod
    def resized(cls, chain: Chain, bond: int, kraus: int, rng: np.random.Generator) -> ChainWeights:
        """The weightiest part of `chain` that fits, with faint random entries where there is room to spare."""
        tensors = cls.random(len(chain), bond, kraus, rng).tensors
        for tensor, site in zip(tensors, chain.ordered_sites(), strict=True):
            kept = site[:bond, :, :kraus, :bond]
            left, _, kept_kraus, right = kept.shape
            tensor[:left] *= _SPARE_SPREAD
            tensor[:left, :, :kept_kraus, :right] = kept
        return cls(tensors)

    def with_shared_noise(self) -> ChainWeights:
        """These pure tensors, slightly depolarised to begin with."""
        return self._replace(noise=noise_operators("depolarising", _FIRST_NOISE)[None])

    def with_white_noise(self, share: float) -> ChainWeights:
        return self._replace(white=np.log([share / (1 - share)]))

    @property
    def white_share(self) -> float:
        return 0.0 if self.white is None else float(1 / (1 + np.exp(-self.white[0])))

    def unshared(self) -> ChainWeights:
        return self._replace(noise=self.noise.repeat(len(self.tensors), axis=0))

    def sites(self) -> Any:
        """The tensors made right-isometric, which normalises the state. They may be NumPy's or JAX's."""
        return self.sites_and_pullback()[0]

    def sites_and_pullback(self) -> tuple[Any, Callable[[Array], ChainWeights]]:
        """With the map from a gradient in the sites to that in the weights. Gradients are ∂/∂Re + i ∂/∂Im."""
        qubits, bond = self.tensors.shape[:2]
        mask, diagonal = _in_use(self.tensors.shape)
        rows = _Isometry.of(self.tensors.reshape(qubits, bond, -1) * mask, diagonal)
        sites = rows.matrix.reshape(self.tensors.shape)

        def to_tensors(slope: Array) -> ChainWeights:
            return ChainWeights((rows.pullback(slope.reshape(mask.shape)) * mask).reshape(self.tensors.shape))

        if self.noise is None:
            return sites, to_tensors
        # The same step makes Σ K†K = I, so that each channel keeps the trace.
        kraus = _Isometry.of(self.noise.transpose(0, 3, 2, 1).reshape(-1, 2, 8), 0)
        pure = sites[:, :, :, 0].swapaxes(1, 2).reshape(qubits, 2, -1)  # (n, qubit, both bonds)
        noisy = (kraus.matrix.mT @ pure).reshape(qubits, 2, 4, bond, bond)

        def to_both(slope: Array) -> ChainWeights:
            slope = slope.transpose(0, 2, 3, 1, 4).reshape(qubits, 8, -1)
            of_pure = (kraus.matrix.conj() @ slope).reshape(qubits, 2, bond, bond).swapaxes(1, 2)
            of_kraus = pure.conj() @ slope.mT
            of_kraus = of_kraus if len(self.noise) == qubits else of_kraus.sum(axis=0, keepdims=True)
            noise = kraus.pullback(of_kraus).reshape(-1, 2, 2, 4).transpose(0, 3, 2, 1)
            return to_tensors(of_pure)._replace(noise=noise)

        return noisy.transpose(0, 3, 1, 2, 4), to_both

    def chain(self) -> Chain:
        bonds = [1, *_bonds(self.tensors.shape)[1:]]
        return Chain([site[: bonds[q], :, :, : bonds[q + 1]] for q, site in enumerate(self.sites())])


class _Isometry(NamedTuple):
    """`matrix` = L⁻¹ R has orthonormal rows, for the Cholesky factor L L† = R R† + diagonal. `inverse` is L⁻¹."""

    matrix: Any
    inverse: Any

    @classmethod
    def of(cls, rows: Any, diagonal: Any) -> _Isometry:
        linalg = rows.__array_namespace__().linalg
        lower = linalg.cholesky(rows @ dagger(rows) + diagonal)
        if on_host(rows):
            inverse = linalg.inv(lower)
            return cls(inverse @ rows, inverse)
        from jax.scipy.linalg import solve_triangular

        return cls(solve_triangular(lower, rows, lower=True), None)  # JAX finds its own gradients

    def pullback(self, slope: Array) -> Array:
        """L⁻†(G - (Φ + Φ†) S) for the gradient G in S, where Φ is the lower triangle of G S† with half its diagonal."""
        lower = slope @ dagger(self.matrix) * _lower_half(slope.shape[1])
        return dagger(self.inverse) @ (slope - (lower + dagger(lower)) @ self.matrix)


@cache
def _lower_half(size: int) -> Array:
    return frozen(np.tri(size, dtype=np.float32) - np.eye(size, dtype=np.float32) / 2)


@cache
def _in_use(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Which entries of the tensors' rows count, (n, bond, entries), and what their Gram matrix gets on its diagonal."""
    qubits, bond = shape[:2]
    used = np.arange(bond) < _bonds(shape)[:, None]
    left_used = used[:-1]
    right_used = used[1:]
    mask = np.broadcast_to(left_used[:, :, None, None, None] & right_used[:, None, None, None], shape)
    # An unused row is zero, so it gets a 1 on the diagonal to keep the matrix positive definite.
    diagonal = np.eye(bond, dtype=np.float32) * np.where(left_used[:, None], _RIDGE, 1 + _RIDGE)
    return frozen(mask.reshape(qubits, bond, -1).astype(np.float32)), frozen(diagonal)


def _bonds(shape: tuple[int, ...]) -> Array:
    """The size in use of each of the n + 1 bonds: no more than the sites to its right can fill."""
    qubits, bond, _, kraus, _ = shape
    fillable = [(2 * kraus) ** min(to_right, _MOST_DOUBLINGS) for to_right in range(qubits, -1, -1)]
    return np.array([min(bond, size) for size in fillable])
