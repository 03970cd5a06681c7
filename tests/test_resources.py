"""Work survives a failing worker or generator, and the user's limits and settings are respected."""

import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context

import dask
import distributed
import jax
import numpy as np
import pytest

import ketfit as kf
from ketfit import limits


def datasets(count):
    return [kf.simulate("haar", 1, seed=seed) for seed in range(count)]


@pytest.mark.parametrize("error", [OSError("the disk is gone"), kf.DataError("a bad file")])
def test_a_generator_that_raises_loses_nothing(tmp_path, error):
    def source():
        yield from datasets(3)
        raise error

    with pytest.warns(RuntimeWarning, match=str(error)):
        sweep = kf.fit_many(source(), resume=tmp_path)
    assert list(sweep.errors) == [3] and sweep[2].converged
    assert len(list(tmp_path.glob("*.npz"))) == 3


def test_an_interrupted_generator_leaves_its_fits_saved(tmp_path):
    def source():
        yield from datasets(2)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kf.fit_many(source(), resume=tmp_path)
    assert len(list(tmp_path.glob("*.npz"))) == 2


@dataclass(frozen=True)
class Fatal(kf.Projected):
    """It ends its process on data of two qubits."""

    def solve(self, data, seed, progress):
        if data.qubits == 2:
            os._exit(1)
        return super().solve(data, seed, progress)


def process_pool():
    return ProcessPoolExecutor(1, get_context("spawn"))


def dask_client():
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        return distributed.Client(n_workers=1, threads_per_worker=1, dashboard_address=None, silence_logs=50)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("executor", [process_pool, dask_client])
def test_an_input_that_kills_its_worker_spoils_no_other(executor):
    with executor() as pool:
        sweep = kf.fit_many([*datasets(2), kf.simulate("bell"), *datasets(2)], Fatal(), executor=pool)
    assert "worker was lost" in str(sweep.errors[2])
    assert isinstance(sweep[0], kf.StateFit) and len(sweep.errors) < 5
    assert executor is dask_client or list(sweep.errors) == [2]


@pytest.mark.parametrize(
    ("keys", "numbers"),
    [(["1e5", "2e5"], [1e5, 2e5]), ([0.5], [0.5]), (["run_2.5e-3s", "run_1e-2s"], [2.5e-3, 1e-2]), (["-3"], [-3])],
)
def test_the_parameter_of_a_sweep(keys, numbers):
    assert kf.fit_many(dict(zip(keys, datasets(2), strict=False))).table()["parameter"].tolist() == numbers


@pytest.mark.parametrize(
    ("count", "row"), [(58, "projector,counts,note\nH,8,a\nV,2,a\nD,6,a\nR,7,a"), (3, "basis,0,1\nZ,8,2")]
)
def test_a_warning_of_a_whole_sweep_is_given_once(command, write, count, row):
    errors = command("state", *(write(row, f"run{k}.csv") for k in range(count))).stderr
    (warning,) = (line for line in errors.splitlines() if line.startswith("warning"))
    assert str(count) in warning


@pytest.mark.skipif(sys.platform != "linux", reason="the limit on address space is read on Linux")
def test_a_limit_on_the_process_is_seen():
    script = (
        "import resource, psutil, ketfit as kf\n"
        "data = kf.simulate('ghz', 11, bases=3, shots=5)\n"
        "resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2 * 10**8, -1))\n"
        "kf.fit_state(data, 'mle')"
    )
    assert (
        "TooLarge: a dense fit of 11 qubits"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/job/step", {"job/memory.max": 3e8, "job/memory.current": 1e8, "job/step/memory.max": "max"}),
        ("4:cpu,memory:/job", {"memory/job/memory.limit_in_bytes": 3e8, "memory/job/memory.usage_in_bytes": 1e8}),
    ],
)
def test_the_limit_of_a_container_is_seen(tmp_path, write, monkeypatch, line, files):
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(value if value == "max" else str(int(value)), name)
    monkeypatch.setattr(limits, "OWN_GROUPS", write(line, "cgroup"))
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    with pytest.raises(kf.DataError, match=r"0\.2 GB is available"):
        kf.fit_state(kf.simulate("ghz", 11, bases=3, shots=5), "mle")


@pytest.mark.parametrize("form", ["shots", "counts"])
def test_large_json_is_refused_within_the_allowance(write, monkeypatch, form):
    shots = {"Z" * 10: np.zeros((600_000, 10), int).tolist()}
    counts = {"Z" * 20: {f"{k:020b}": 1 for k in range(700_000)}}
    monkeypatch.setenv("KETFIT_MEMORY_GB", "0.1")
    with pytest.raises(kf.DataError, match="memory"):
        kf.read(write(json.dumps(shots if form == "shots" else counts)))


@pytest.mark.parametrize(
    "setting", [lambda: jax.numpy_dtype_promotion("strict"), lambda: jax.numpy_rank_promotion("raise")]
)
def test_strict_jax_settings_have_no_effect(setting):
    with setting():
        assert kf.fit_state(kf.simulate("bell"), device="jax").fidelity("bell").fitted > 0.99
        assert kf.fit_state(kf.simulate("ghz", 3), kf.RBMComplex()).fidelity("ghz").fitted > 0.99
        pairs = kf.simulate_pairs("h", pairs=10)
        assert kf.fit_unitary(pairs.inputs, pairs.outputs, parametrisation="givens").fidelity("h").fitted > 0.999
        assert kf.givens_unitary(*kf.givens_angles(kf.random_unitary(3))).shape == (3, 3)
