"""The exact likelihood of a matrix product state, pure or locally purified, in JAX: for a GPU, and for wide bonds."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ketfit.models.chain_weights import LEAST_SIZE, ChainWeights
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.mps import real_transfers

_LEAST_SQUARE = 1e-30
"""Added under a square root, whose slope at 0 is infinite. Single precision still holds it."""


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
        scale = jax.lax.stop_gradient(jnp.maximum(size(heads), LEAST_SIZE))
        spread = (terms[:, column] / scale)[:, None] * heads
        return transfer @ spread.reshape(-1, len(column)), scale

    flat = transfers.reshape(len(sites), -1, transfers.shape[-1]).mT
    start = jnp.zeros((flat.shape[1], len(table)), flat.dtype).at[0].set(1)
    last, scales = jax.lax.scan(jax.checkpoint(absorb, prevent_cse=False), start, (flat, coefficients, table.T))
    log_size = jnp.log(scales).sum(axis=0) + jnp.log(jnp.maximum(size(last), LEAST_SIZE))
    power = 2 if by_kets else 1  # a probability is a norm squared, or a trace
    if weights.white is None:
        return power * log_size
    half_traces = (jnp.abs(coefficients) ** 2).sum(axis=1) / 2 if by_kets else coefficients[:, 0]
    log_white = jnp.log(jnp.take_along_axis(half_traces, table.T.astype(jnp.int32), axis=1)).sum(axis=0)
    return jnp.logaddexp(power * log_size, weights.white + log_white) - jnp.logaddexp(0, weights.white)
