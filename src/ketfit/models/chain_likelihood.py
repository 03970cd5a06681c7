"""The exact likelihood of a matrix product state, pure or locally purified, in JAX."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ketfit.arrays import Array
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.mps import Chain, real_transfers
from ketfit.quantum.states import noise_operators


class ChainWeights(NamedTuple):
    """Free tensors of shape (n, bond, 2, kraus, bond). Near the right end, only part of each is used.

    With `noise`, Kraus operators of shape (n or 1, 4, 2, 2), the tensors are a pure chain, and a channel acts on each
    qubit: its own, or one for all.
    """

    tensors: Any
    noise: Any = None

    @classmethod
    def random(cls, qubits: int, bond: int, kraus: int, rng: np.random.Generator) -> "ChainWeights":
        tensors = rng.normal(size=(qubits, bond, 2, kraus, 2 * bond)).view(complex) / np.sqrt(4 * bond)
        tensors[:, :, :, 1:] *= 0.3
        return cls(tensors)

    @classmethod
    def resized(cls, chain: Chain, bond: int, kraus: int, rng: np.random.Generator) -> "ChainWeights":
        """The weightiest part of `chain` that fits, with faint random entries where there is room to spare."""
        tensors = cls.random(len(chain), bond, kraus, rng).tensors
        for tensor, site in zip(tensors, chain.ordered_sites(), strict=True):
            kept = site[:bond, :, :kraus, :bond]
            tensor[: len(kept)] *= 0.1
            tensor[: len(kept), :, : kept.shape[2], : kept.shape[3]] = kept
        return cls(tensors)

    def with_shared_noise(self) -> "ChainWeights":
        """These pure tensors, slightly depolarised to begin with."""
        return self._replace(noise=noise_operators("depolarising", 0.01)[None])

    def unshared(self) -> "ChainWeights":
        return self._replace(noise=self.noise.repeat(len(self.tensors), axis=0))

    def sites(self) -> Any:
        """The tensors made right-isometric by a Cholesky factor, which normalises the state."""
        xp = self.tensors.__array_namespace__()
        (qubits, bond) = self.tensors.shape[:2]
        used = np.arange(bond) < self._bonds()[:, None]
        rows = (self.tensors * (used[:-1, :, None, None, None] & used[1:, None, None, None])).reshape(qubits, bond, -1)
        gram = rows @ rows.conj().mT + np.eye(bond, dtype=np.float32) * (~used[:-1, None] + np.float32(1e-7))
        solve = np.linalg.solve if xp is np else _solve_lower
        sites = solve(xp.linalg.cholesky(gram), rows).reshape(self.tensors.shape)
        if self.noise is None:
            return sites
        columns = xp.broadcast_to(self.noise, (qubits, 4, 2, 2)).reshape(qubits, -1, 2).mT
        channels = solve(xp.linalg.cholesky(columns @ columns.conj().mT), columns).reshape(qubits, 2, -1, 2)
        return xp.einsum("nskt,nasb->natkb", channels, sites[:, :, :, 0])

    def chain(self) -> Chain:
        bonds = [1, *self._bonds()[1:]]
        return Chain([site[: bonds[q], :, :, : bonds[q + 1]] for q, site in enumerate(self.sites())])

    def _bonds(self) -> Array:
        qubits, bond, _, kraus, _ = self.tensors.shape
        return np.array([min(bond, (2 * kraus) ** min(q, 10)) for q in range(qubits, -1, -1)])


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
        return jnp.sqrt((heads * heads.conj()).real.sum(axis=0) + 1e-30) if by_kets else heads[:: bond + 1].sum(axis=0)

    def absorb(heads: Any, site: Any) -> tuple[Any, Any]:
        transfer, terms, column = site
        scale = jax.lax.stop_gradient(jnp.maximum(size(heads), 1e-7))
        spread = (terms[:, column] / scale)[:, None] * heads
        return transfer @ spread.reshape(-1, len(column)), scale

    flat = transfers.reshape(len(sites), -1, transfers.shape[-1]).mT
    start = jnp.zeros((flat.shape[1], len(table)), flat.dtype).at[0].set(1)
    last, scales = jax.lax.scan(jax.checkpoint(absorb, prevent_cse=False), start, (flat, coefficients, table.T))
    return (1 + by_kets) * (jnp.log(scales).sum(axis=0) + jnp.log(jnp.maximum(size(last), 1e-7)))


def _solve_lower(matrix: Any, right: Any) -> Any:
    return jax.scipy.linalg.solve_triangular(matrix, right, lower=True)
