"""The compiled kernels, against the plain code that they stand in for."""

import jax
import numpy as np
import pytest

from ketfit.devices import using_jax
from ketfit.models.chain_likelihood import log_probabilities
from ketfit.models.chain_on_host import HostChain
from ketfit.models.chain_weights import ChainWeights
from ketfit.quantum.conventions import PAULIS


def complex_normal(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


@pytest.mark.parametrize(
    "bond, kraus, noise, white, effects",
    [
        (3, 2, None, False, 6),
        (1, 4, None, True, 4),
        (6, 4, None, False, 30),
        (2, 1, "shared", True, 6),
        (4, 1, "own", False, 30),
        (5, 1, None, True, 6),
        (16, 1, None, False, 30),
    ],
)
def test_a_chains_gradient_is_the_one_that_jax_finds(bond, kraus, noise, white, effects):
    rng, qubits = np.random.default_rng(bond), 5
    weights = ChainWeights.random(qubits, bond, kraus, rng)
    if noise:
        weights = weights._replace(noise=complex_normal(rng, 1 if noise == "shared" else qubits, 4, 2, 2))
    if white:
        weights = weights.with_white_noise(0.2)
    bras = complex_normal(rng, qubits, 2, effects) / 2
    paulis = np.einsum("nse,mst,nte->nme", bras, PAULIS, bras.conj()).real / 2
    coefficients = bras if kraus == 1 and not noise else paulis
    table = rng.integers(effects, size=(300, qubits), dtype=np.uint8)
    model = HostChain(coefficients, bond)
    loss, gradient = model.gradient(weights, table, np.ones(len(table)))

    def mean_and_logs(weights):
        logs = log_probabilities(weights, table, coefficients)
        return -logs.mean(), logs

    with using_jax(bits=64):
        slopes, logs = jax.device_get(jax.jit(jax.grad(mean_and_logs, has_aux=True))(weights))
    assert model.log_probabilities(weights, table) == pytest.approx(logs, abs=1e-3)
    assert loss == pytest.approx(-logs.mean(), abs=1e-4)
    for ours, theirs in zip(gradient, slopes, strict=True):
        assert (ours is None and theirs is None) or ours == pytest.approx(theirs.conj(), abs=1e-3 * abs(theirs).max())
