"""The exact likelihood of a matrix product state, pure or locally purified, in JAX."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.mps import Chain, real_transfers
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

_LEAST_SIZE = 1e-7
"""A bond state smaller than the rounding error of single precision counts as this, so that its logarithm is finite."""

_LEAST_SQUARE = 1e-30
"""Added under a square root, whose slope at 0 is infinite. Single precision still holds it."""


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
        """The tensors made right-isometric by a Cholesky factor, which normalises the state."""
        xp = self.tensors.__array_namespace__()
        qubits, bond = self.tensors.shape[:2]
        used = np.arange(bond) < self._bonds()[:, None]
        left_used = used[:-1]
        right_used = used[1:]
        in_use = left_used[:, :, None, None, None] & right_used[:, None, None, None]
        mask = in_use.astype(self.tensors.dtype)
        rows = (self.tensors * mask).reshape(qubits, bond, -1)
        # An unused row is zero, so it gets a 1 on the diagonal to keep the matrix positive definite.
        diagonal = np.where(left_used[:, None], _RIDGE, 1 + _RIDGE)
        gram = rows @ rows.conj().mT + np.eye(bond, dtype=np.float32) * diagonal
        solve: Any = np.linalg.solve if xp is np else _solve_lower
        sites = solve(xp.linalg.cholesky(gram), rows).reshape(self.tensors.shape)
        if self.noise is None:
            return sites
        columns = xp.broadcast_to(self.noise, (qubits, 4, 2, 2)).reshape(qubits, -1, 2).mT
        # The same step makes Σ K†K = I, so that each channel keeps the trace.
        lower = xp.linalg.cholesky(columns @ columns.conj().mT)
        channels = solve(lower, columns).reshape(qubits, 2, -1, 2)
        return xp.einsum("nskt,nasb->natkb", channels, sites[:, :, :, 0])

    def chain(self) -> Chain:
        bonds = [1, *self._bonds()[1:]]
        return Chain([site[: bonds[q], :, :, : bonds[q + 1]] for q, site in enumerate(self.sites())])

    def _bonds(self) -> Array:
        """The size in use of each of the n + 1 bonds: no more than the sites to its right can fill."""
        qubits, bond, _, kraus, _ = self.tensors.shape
        fillable = [(2 * kraus) ** min(to_right, _MOST_DOUBLINGS) for to_right in range(qubits, -1, -1)]
        return np.array([min(bond, size) for size in fillable])


def log_probabilities(weights: ChainWeights, table: Any, coefficients: Any) -> Any:
    """ln p for each row of `table`, shape (shots, n), whose entries pick each qubit's effect.

    `coefficients`, shape (n, terms, effects), are the effects' four Pauli components. For a pure chain and effects
    of rank one they may be the two entries of each bra, and the bond then carries a ket in place of a matrix.
    """
    sites = weights.sites()
    bond = sites.shape[1]
    by_kets = coefficients.shape[1] == 2
    if by_kets:
        transfers = sites[:, :, :, 0].swapaxes(1, 2)
    else:
        transfers = real_transfers(sites, PAULIS.astype(np.complex64)[None])

    def size(heads: Any) -> Any:
        """The norm of each shot's ket, or the trace of its matrix."""
        if by_kets:
            squared = (heads * heads.conj()).real.sum(axis=0)
            return jnp.sqrt(squared + _LEAST_SQUARE)
        diagonal = heads[:: bond + 1]
        return diagonal.sum(axis=0)

    def absorb(heads: Any, site: Any) -> tuple[Any, Any]:
        transfer, terms, column = site
        scale = jax.lax.stop_gradient(jnp.maximum(size(heads), _LEAST_SIZE))
        spread = (terms[:, column] / scale)[:, None] * heads
        return transfer @ spread.reshape(-1, len(column)), scale

    flat = transfers.reshape(len(sites), -1, transfers.shape[-1]).mT
    start = jnp.zeros((flat.shape[1], len(table)), flat.dtype).at[0].set(1)
    last, scales = jax.lax.scan(jax.checkpoint(absorb, prevent_cse=False), start, (flat, coefficients, table.T))
    log_size = jnp.log(scales).sum(axis=0) + jnp.log(jnp.maximum(size(last), _LEAST_SIZE))
    power = 2 if by_kets else 1  # a probability is a norm squared, or a trace
    if weights.white is None:
        return power * log_size
    half_traces = (jnp.abs(coefficients) ** 2).sum(axis=1) / 2 if by_kets else coefficients[:, 0]
    log_white = jnp.log(jnp.take_along_axis(half_traces, table.T.astype(jnp.int32), axis=1)).sum(axis=0)
    return jnp.logaddexp(power * log_size, weights.white + log_white) - jnp.logaddexp(0, weights.white)


def _solve_lower(matrix: Any, right: Any) -> Any:
    return jax.scipy.linalg.solve_triangular(matrix, right, lower=True)
