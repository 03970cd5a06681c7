"""The compiled kernels, against the plain code that they stand in for."""

import pickle

import jax
import numpy as np
import oracle
import pytest

import ketfit as kf
from ketfit import threads
from ketfit.devices import using_jax
from ketfit.measurement import product
from ketfit.measurement.base import LinearMap
from ketfit.measurement.fused import FusedRatios
from ketfit.measurement.qubit import QubitEffects, basis_effects
from ketfit.models import chain_on_host, recurrent_in_jax
from ketfit.models.boltzmann import Boltzmann, cross_entropy
from ketfit.models.chain_likelihood import log_probabilities
from ketfit.models.chain_on_host import HostChain
from ketfit.models.chain_terms import matrix_terms
from ketfit.models.chain_weights import ChainWeights
from ketfit.models.purified import Purification
from ketfit.models.recurrent import HostRecurrent, Recurrent
from ketfit.quantum.conventions import PAULIS
from ketfit.quantum.mps import real_transfers
from ketfit.training.layout import Layout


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


@pytest.mark.parametrize("qubits, bond, kraus", [(3, 2, 1), (11, 3, 4)])
def test_a_chains_terms_are_its_transfer_matrices(qubits, bond, kraus):
    sites = complex_normal(np.random.default_rng(0), qubits, bond, 2, kraus, bond)
    assert matrix_terms(sites.astype(np.complex64))[0] == pytest.approx(real_transfers(sites, PAULIS[None]), abs=1e-4)


def test_threads_do_not_change_a_chains_gradient(monkeypatch):
    rng = np.random.default_rng(0)
    weights, table = ChainWeights.random(6, 3, 2, rng), rng.integers(6, size=(2000, 6), dtype=np.uint8)
    model = HostChain(np.array([basis_effects("XYZ").born.T] * 6), 3)
    alone = model.gradient(weights, table)[1].tensors
    monkeypatch.setattr(chain_on_host, "_THREADED_FROM", 0)
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    assert np.array_equal(model.gradient(weights, table)[1].tensors, alone)


def random_effects(rng):
    count = int(rng.integers(1, 8))
    effects = np.array([rng.uniform(0.2, 1) * oracle.random_rho(2, rng) for _ in range(count)])
    return QubitEffects(effects, ("a",), (count,))


@pytest.mark.parametrize("seed, largest", list(enumerate([9, 60_000, 70_000, 1e12, 0.5, 300])))
def test_the_fused_sweep_is_the_plain_one(seed, largest, monkeypatch):
    rng = np.random.default_rng(seed)
    named = [basis_effects(letters) for letters in ("XYZ", "T", "F", "XZ", "XYZT")]
    grid = product.Grid([rng.choice([*named, random_effects(rng)]) for _ in range(4 + seed % 2)])
    counts = rng.uniform(0, largest, (2, grid.rows)) * (rng.random(grid.rows) < 0.8)
    counts = counts.round() if largest > 1 else counts
    rho = np.array([oracle.random_rho(grid.dimension, rng, rank=2, noise=0.01) for _ in counts])
    plain = LinearMap.ratio_sweep(grid, counts)(rho)
    fused = FusedRatios([qubit.born for qubit in grid.qubits], counts)
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    alone = fused(rho)
    assert abs(alone - plain).max() < 1e-12 * abs(plain).max()
    assert abs(fused(rho.astype(np.complex64)) - plain).max() < 1e-4 * abs(plain).max()
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    assert np.array_equal(fused(rho), alone)


def test_a_fused_fit_is_certified_by_the_plain_sweep():
    data = kf.simulate("haar", 8, noise=0.05, shots=300, seed=2)
    fit = kf.fit_state(data)
    assert isinstance(data.measurement.ratio_sweep(data.counts[None]), FusedRatios)
    ratios = LinearMap.ratio_sweep(data.measurement, data.counts[None].astype(float))(fit.rho[None])[0]
    gap = np.linalg.eigvalsh(ratios)[-1] - data.total
    assert gap - 1e-6 <= fit.gap <= min(1, 2.01 * gap)
    assert pickle.loads(pickle.dumps(data)).likelihood.total == data.total


def assert_as_jax_finds(gradient, loss, model):
    layout = Layout.of(model)
    with using_jax(bits=64):
        expected = np.array(jax.jit(jax.grad(lambda point: loss(layout.unflatten(point))))(layout.flatten(model)))
    assert layout.flatten(gradient) == pytest.approx(expected, abs=1e-6 * abs(expected).max())


@pytest.mark.parametrize("dims, ancillas, coupled", [((2, 2, 2), 0, False), ((3, 2), 2, False), ((2, 2), 2, True)])
def test_a_purifications_gradient(dims, ancillas, coupled):
    rng = np.random.default_rng(0)
    model = Purification.random(dims, 5, ancillas, coupled, rng)
    amplitudes, pullback = model.amplitudes_and_pullback()
    slope = complex_normal(rng, *amplitudes.shape)
    slope -= amplitudes * np.vdot(amplitudes, slope).real / np.vdot(amplitudes, amplitudes).real  # ignores the norm
    assert_as_jax_finds(pullback(slope), lambda model: (slope.conj() * model.amplitudes()).real.sum(), model)


@pytest.mark.parametrize("options", [2, 4])
def test_a_boltzmann_machines_gradient(options):
    rng = np.random.default_rng(0)
    model, frequencies = Boltzmann.random(rng.dirichlet([1] * options, 3), 5, rng), rng.dirichlet([1] * options**3)
    gradient = model.cross_entropy_gradient(frequencies)[1]
    assert_as_jax_finds(gradient, lambda model: cross_entropy(model, frequencies), model)


@pytest.mark.parametrize("owners", [1, 3])
def test_a_recurrent_networks_gradient(owners):
    rng = np.random.default_rng(0)
    model = Recurrent(*(rng.normal(size=shape) for shape in [(5, 10), (owners, 4, 10), (owners, 5, 4), (3, 4)]))
    table, shares = rng.integers(4, size=(20, 3)), rng.dirichlet([1] * 20)
    loss, gradient = HostRecurrent().gradient(model, table, 7 * shares)
    assert loss == pytest.approx(-shares @ HostRecurrent().log_probabilities(model, table))
    assert_as_jax_finds(gradient, lambda model: -shares @ recurrent_in_jax.log_probabilities(model, table), model)
