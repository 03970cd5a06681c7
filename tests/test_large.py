"""Large data: tables in pieces, certificates with no spectrum, one refit, and the cache of compiled code."""

import os
import subprocess
import sys
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import jax
import numpy as np
import oracle
import pytest
from scipy.special import gammaincc

import ketfit as kf
from ketfit import arrays, threads
from ketfit.data.pieces import is_in_pieces
from ketfit.estimators.dense.lowest import renewed_lowest
from ketfit.executors import in_order
from ketfit.measurement import product
from ketfit.measurement.inversion import Frame
from ketfit.measurement.kets import Kets
from ketfit.quantum import kronecker
from ketfit.statistics import refits
from ketfit.statistics.gamma import gamma_tail


@pytest.fixture
def in_pieces(monkeypatch):
    """Six qubits take the routes of ten."""

    def switch():
        monkeypatch.setattr(product, "_PIECE_ROWS", 6000)
        monkeypatch.setattr(kronecker, "_WHOLE_ROWS", 6000)
        monkeypatch.setattr(kronecker, "_BLOCK_ROWS", 6**4)
        monkeypatch.setattr(arrays, "_CACHED_NUMBERS", 500)

    monkeypatch.setattr(refits, "_LARGEST_REFITTED", 32)
    return switch


def described(data, target):
    fit = kf.fit_state(data)
    return fit, fit.fidelity(target), fit.purity(), fit.entropy(), fit.goodness_of_fit()


@pytest.mark.parametrize("povm", ["pauli", ["pauli", "tetrahedral", "pauli", "pauli", "pauli-4", "pauli"]], ids=len)
def test_pieces_give_what_the_whole_table_does(in_pieces, povm):
    target = kf.random_state(6, seed=1)
    options = {"povm": povm, "noise": 0.03, "noise_model": "damping", "seed": 4}
    whole = kf.simulate(target, **options)
    fit, *quantities, verdict = described(whole, target)
    linear = kf.fit_state(whole, "linear").rho
    in_pieces()
    data = kf.simulate(target, **options)
    assert is_in_pieces(data) and not is_in_pieces(whole) and np.array_equal(data.counts, whole.counts)
    assert np.array_equal(data.measurement.from_table(data.measurement.to_table(data.counts)), data.counts)
    assert kf.fit_state(data, "linear").rho == pytest.approx(linear, abs=1e-12)
    other, *others, other_verdict = described(data, target)
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=1)
    for found, expected in zip(others, quantities, strict=True):
        width = expected.high - expected.low
        assert (found.value, found.low, found.high) == pytest.approx(
            (expected.value, expected.low, expected.high), abs=width / 4
        )
    assert other_verdict.deviance == pytest.approx(verdict.deviance, abs=2)
    assert other_verdict.p_value == pytest.approx(verdict.p_value, abs=0.1)
    assert [row.label for row in other_verdict.worst[:2]] == [row.label for row in verdict.worst[:2]]


@pytest.mark.parametrize("fault", ["unequal shots", "two sources"])
def test_statistics_with_no_room_are_withheld_and_the_fit_is_kept(in_pieces, monkeypatch, fault):
    in_pieces()
    sound, other = (kf.simulate("ghz", 6, noise=noise, seed=1) for noise in (0.1, 0.5))
    table = sound.measurement.to_table(sound.counts)
    more = kf.simulate("ghz", 6, noise=0.1, shots=3000, seed=2) if fault == "unequal shots" else other
    table[:300] = more.measurement.to_table(more.counts)[:300]
    monkeypatch.setattr("ketfit.results.inference.has_memory", lambda size: False)
    assert kf.fit_state(sound).fidelity("ghz").low > 0.89
    fit = kf.fit_state(kf.Counts.from_pauli(table))
    assert fit.converged and fit.fidelity("ghz").low is None and "more memory" in " ".join(fit.warnings)
    assert fit.goodness_of_fit().flagged == (fault == "two sources")


def test_a_renewed_spectrum_never_misses_an_eigenvalue():
    rng = np.random.default_rng(0)
    axes = kf.random_unitary(60, seed=0)[None]
    slopes = np.concatenate([[-1e-6], np.zeros(5), rng.uniform(0.1, 1, 54)])[None]
    found = renewed_lowest(arrays.from_spectrum(slopes, axes), axes[:, :, 1:6], slopes, axes)
    assert -1.2e-6 < found[2] < -1e-6
    hidden = slopes.copy()
    hidden[0, 40] = -1e-5
    assert renewed_lowest(arrays.from_spectrum(hidden, axes), axes[:, :, 1:6], slopes, axes) is None


@pytest.mark.parametrize("weight", [1, 1e-5, 0])
def test_a_weak_direction_rules_out_the_rough_inversion(weight):
    """Real kets cannot see the imaginary part, so only the others' weight shows it."""
    rng = np.random.default_rng(0)
    kets = rng.normal(size=(6000, 32)) + 1j * rng.normal(size=(6000, 32)) * (np.arange(6000) < 4000)[:, None]
    measurement = Kets(kets / np.linalg.norm(kets, axis=1, keepdims=True), (32,))
    assert Frame(measurement, np.where(np.arange(6000) < 4000, weight, 1.0)).is_well_conditioned == (weight == 1)


def test_many_kets_get_intervals_from_one_refit():
    rng = np.random.default_rng(1)
    kets = rng.normal(size=(9000, 48, 2)) @ [1, 1j]
    kets /= np.linalg.norm(kets, axis=1, keepdims=True)
    rho = oracle.random_rho(48, rng, rank=2, noise=0.1)
    fit = kf.fit_state(kf.Counts.from_projectors(kets, rng.poisson(5000 * np.vecdot(kets, kets @ rho.T).real)))
    assert refits.affordable_refits(fit.data) == 1 and not fit.goodness_of_fit().flagged
    values, vectors = np.linalg.eigh(rho)
    for found, truth in ((fit.fidelity(vectors[:, -1]), values[-1]), (fit.purity(), values @ values)):
        assert found.low < truth < found.high < found.low + 0.02


def test_the_gamma_tail_is_scipys():
    rng = np.random.default_rng(0)
    shapes = 10 ** rng.uniform(-3, 7, 300)
    points = abs(shapes + 6 * rng.normal(size=300) * (1 + shapes**0.5))
    assert list(map(gamma_tail, shapes, points, strict=True)) == pytest.approx(
        gammaincc(shapes, points), rel=1e-6, abs=1e-300
    )
    assert (gamma_tail(3, 0), gamma_tail(3, np.inf)) == (1, 0)


@pytest.mark.filterwarnings("ignore::ketfit.ConvergenceWarning")
def test_compiled_code_is_kept_and_jaxs_settings_are_put_back(tmp_path, monkeypatch):
    monkeypatch.setenv("KETFIT_CACHE", str(tmp_path))
    before = dict(jax.config.values)
    kf.fit_state(kf.simulate("bell"), kf.RBMPovm(training="cd", max_iterations=2))
    kept = set((tmp_path / "jax").glob("*-cache"))
    assert kept and dict(jax.config.values) == before
    program = "import ketfit as kf; kf.fit_state(kf.simulate('bell'), kf.RBMPovm(training='cd', max_iterations=2))"
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True)
    assert {path for path in (tmp_path / "jax").glob("*-cache") if "window" in path.name} <= kept


def test_a_cache_that_cannot_be_written_is_done_without(write, monkeypatch):
    monkeypatch.setenv("KETFIT_CACHE", str(write("a file, and no folder")))
    assert kf.fit_state(kf.simulate("bell"), device="jax").converged


def test_the_workers_of_a_pool_share_the_cores(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    with ProcessPoolExecutor(os.process_cpu_count(), get_context("spawn")) as pool:
        assert in_order(threads.thread_count, [()], pool) == [1]


def test_a_result_that_dask_drops_is_worked_out_again():
    class Client(ThreadPoolExecutor):
        has_dropped = False

        def get_executor(self, pure):
            return self

        def submit(self, *job):
            if self.has_dropped:
                return super().submit(*job)
            self.has_dropped, lost = True, Future()
            lost.set_exception(TypeError("the result was on a worker that died"))
            return lost

    with Client(1) as client:
        assert in_order(abs, [(-1,), (-2,)], client) == [1, 2]


@pytest.mark.parametrize("is_grouped", [False, True])
def test_many_effects_of_rank_one_are_held_as_kets(is_grouped, tmp_path):
    rng = np.random.default_rng(2)
    bases = np.array([kf.random_unitary(16, seed=seed) for seed in range(70)]).reshape(-1, 16)
    sizes = np.repeat(rng.uniform(0.5, 2, 70), 16)
    effects = sizes[:, None, None] * np.array([oracle.outer(ket) for ket in bases])
    counts = rng.poisson(3000 * oracle.born(effects, oracle.random_rho(16, rng, rank=2, noise=0.1)))
    groups = np.repeat(np.arange(70), 16) if is_grouped else None
    fit = kf.fit_state(kf.Counts.from_effects(effects, counts, groups))
    whole = kf.fit_state(kf.Counts.from_effects(effects + 1e-10 * np.eye(16), counts, groups))
    assert isinstance(fit.data.measurement, Kets) and not isinstance(whole.data.measurement, Kets)
    fit.save(tmp_path / "fit.npz")
    kf.write(fit.data, tmp_path / "data.npz")
    for other in (fit, kf.load(tmp_path / "fit.npz"), kf.fit_state(kf.read(tmp_path / "data.npz"))):
        assert other.log_likelihood == pytest.approx(whole.log_likelihood, abs=0.3)
        assert other.row_labels()[17] == whole.row_labels()[17]


@pytest.mark.parametrize("shape", [(1100, 16), (1100, 4, 2)])
def test_many_projectors_are_written_as_kets(shape, tmp_path):
    rng = np.random.default_rng(0)
    data = kf.Counts.from_projectors(
        rng.normal(size=(*shape, 2)) @ [1, 1j], rng.poisson(50, 1100), rng.uniform(1, 2, 1100)
    )
    kf.write(data, tmp_path / "data.npz")
    with np.load(tmp_path / "data.npz") as arrays:
        assert arrays["kets"].shape == shape
    back, rho = kf.read(tmp_path / "data.npz"), oracle.random_rho(16, rng)
    assert back.space == data.space and back.log_likelihood(rho) == pytest.approx(data.log_likelihood(rho), rel=1e-10)


def test_the_command_shares_out_many_files_by_itself(command, tmp_path, monkeypatch):
    from ketfit.cli import workers

    paths = [tmp_path / f"{seed}.csv" for seed in range(5)]
    for seed, path in enumerate(paths):
        kf.write(kf.simulate("haar", 1, noise=0.1, seed=seed), path)
    paths[3].write_text("basis,outcome,counts\nX,0,many\n")
    alone = command("state", *paths, "--json", status=2).records
    pools = []
    start_pool = workers._processes
    monkeypatch.setattr(workers, "_processes", lambda count: pools.append(count) or start_pool(count))
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", 4)
    monkeypatch.setattr(workers, "thread_count", lambda: 2)
    assert command("state", *paths, "--json", status=2).records == alone
    assert pools == [2] and "many" in alone[3]["error"]


def test_spectra_in_single_precision_leave_the_certificate_true(monkeypatch):
    for name in ("ascent.ROUGH_FROM", "ascent._LARGE_DIMENSION", "mle.ROUGH_FROM"):
        monkeypatch.setattr(f"ketfit.estimators.dense.{name}", 64)
    data = kf.simulate("haar", 7, noise=0.02, seed=3)
    for method in (kf.MLE(), kf.MLE(tolerance=1e4)):
        fit = kf.fit_state(data, method)
        ratios = data.measurement.adjoint(data.counts / data.measurement.forward(fit.rho))
        gap = np.linalg.eigvalsh(ratios)[-1] - data.total
        assert gap - 1e-6 <= fit.gap <= 2.01 * gap
