"""The path of a GPU: on JAX's CPU back end everywhere, and on a GPU too where there is one."""

import jax
import numpy as np
import oracle
import pytest

import ketfit as kf
from ketfit import devices
from ketfit.estimators.dense import ascent
from ketfit.measurement.base import Relaid
from ketfit.measurement.product import Rows

HAS_GPU = jax.default_backend() == "gpu"
PLATFORMS = {"cpu": "cpu", "jax": "cpu", "gpu": "gpu"}


@pytest.fixture(params=["jax", "gpu"] if HAS_GPU else ["jax"])
def device(request, monkeypatch):
    """The name of a device. The test fails unless the solver's own steps were taken there."""
    platforms = set()

    class Watched(ascent.LBFGS):
        def step(self):
            super().step()
            platforms.add(self.point.device.platform if isinstance(self.point, jax.Array) else "numpy")

    monkeypatch.setattr(ascent, "LBFGS", Watched)
    yield request.param
    assert PLATFORMS[request.param] in platforms
    assert not jax.config.jax_enable_x64


def shots_of(qubits, bases, shots):
    rng = np.random.default_rng(qubits)
    rows = oracle.measure(oracle.random_rho(2**qubits, rng, rank=2, noise=0.02), bases, shots, rng)
    return kf.Counts.from_shots(*zip(*rows, strict=True)), oracle.row_effects(rows), [count for *_, count in rows]


@pytest.mark.parametrize(("qubits", "letters"), [(2, "XYZ"), (5, "T")], ids=["matrices", "grid"])
def test_a_state_is_certified(device, qubits, letters):
    data, effects, counts = shots_of(qubits, oracle.words(letters, qubits), 100_000)
    fit = kf.fit_state(data, device=device)
    oracle.assert_state(fit.rho)
    assert type(fit.rho) is np.ndarray
    assert oracle.gap(effects, counts, fit.rho) == pytest.approx(fit.gap, abs=1e-6)
    assert fit.gap <= oracle.tolerance(data.total)


def test_a_list_of_rows_is_certified(device):
    data, effects, counts = shots_of(6, ["XYZXYZ", "ZZYXXY", "YXXZZX"], 20)
    seen = np.flatnonzero(counts)
    rows = np.flatnonzero(data.counts)
    data = data.moved(rows, Relaid(Rows(data.measurement.qubits, data.measurement.index(rows)), np.arange(len(rows))))
    assert isinstance(data.likelihood.measurement, Rows)
    assert oracle.gap(effects[seen], np.array(counts)[seen], kf.fit_state(data, device=device).rho) <= oracle.tolerance(
        60
    )


def test_projectors_with_and_without_a_background(device):
    rng, labels = np.random.default_rng(1), oracle.words("HVDR", 2)
    effects, times = np.array([oracle.outer(oracle.ket(label)) for label in labels]), rng.uniform(1, 3, 16)
    counts = rng.poisson(times * (900 * oracle.born(effects, oracle.random_rho(4, rng)) + 20))
    data = kf.Counts.from_projectors(labels, counts, times)
    assert oracle.gap(effects, counts, kf.fit_state(data, device=device).rho, times) <= oracle.tolerance(data.total)
    dark = kf.with_apparatus(data, dark=20)
    assert_as_on_the_cpu(kf.fit_state(dark, device=device), kf.fit_state(dark))


@pytest.mark.parametrize("options", [{}, {"rank": 1}, {"lossy": True}], ids=str)
def test_a_channel(device, options):
    data = kf.simulate_process(kf.random_unitary(4, seed=3), noise=0.05)
    assert_as_on_the_cpu(kf.fit_process(data, device=device, **options), kf.fit_process(data, **options))


def test_a_batch_whose_fits_end_at_different_times(device):
    sets = [kf.simulate("haar", 2, noise=0.3 * (k % 3), shots=10 ** (1 + k), seed=k) for k in range(6)]
    for fit, data in zip(kf.fit_many(sets, device=device), sets, strict=True):
        assert_as_on_the_cpu(fit, kf.fit_state(data))


def assert_as_on_the_cpu(fit, plain):
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood, abs=oracle.tolerance(fit.data.total))


@pytest.mark.parametrize("name", ["cpu", "jax", "gpu"] if HAS_GPU else ["cpu", "jax"])
def test_a_model_trains_where_it_is_told_to(name):
    seen = set()

    @jax.tree_util.register_pytree_node_class
    class Ket:
        def __init__(self, entries):
            self.entries = entries

        def tree_flatten(self):
            return (self.entries,), None

        @classmethod
        def tree_unflatten(cls, _, leaves):
            return cls(*leaves)

        def amplitudes(self):
            seen.add((jax.config.jax_default_device.platform, jax.config.jax_default_matmul_precision))
            return self.entries

    model = kf.Network(lambda rng: Ket(rng.normal(size=8).view(complex)))
    assert kf.fit_state(kf.simulate("HR"), model, device=name).fidelity("HR").fitted > 0.99
    assert seen == {(PLATFORMS[name], "highest")}


def test_a_full_device_is_a_clear_error():
    with pytest.raises(kf.DataError, match="more memory than the GPU has"), devices.on_device("jax"):
        jax.numpy.ones(2**47).block_until_ready()


@pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")
def test_a_missing_gpu_is_a_clear_error():
    with pytest.raises(kf.DataError, match="no GPU"):
        kf.fit_state(kf.simulate("bell"), device="gpu")
