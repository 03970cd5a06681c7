"""Many data sets, and executors."""

import csv
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import oracle
import pytest

import ketfit as kf


def datasets(count, qubits=2):
    return [kf.simulate("haar", qubits, noise=0.1 * (k % 3), shots=50 + 400 * (k % 4), seed=k) for k in range(count)]


def matrices(sweep):
    return np.array([fit.rho for fit in sweep])


def test_every_fit_of_a_batch_is_certified():
    rng, labels = np.random.default_rng(0), oracle.words("HVDR", 2)
    effects = np.array([oracle.outer(oracle.ket(label)) for label in labels])
    tables = [rng.poisson(900 * oracle.born(effects, oracle.random_rho(4, rng, noise=0.1 * k))) for k in range(5)]
    mixed = [*(kf.Counts.from_projectors(labels, table) for table in tables), *datasets(20), *datasets(3, 3)]
    sweep = kf.fit_many(mixed)
    for table, fit in zip(tables, sweep, strict=False):
        assert oracle.gap(effects, table, fit.rho, np.ones(16)) <= oracle.tolerance(table.sum())
    for data, fit in zip(mixed, sweep, strict=True):
        assert fit.converged
        assert fit.log_likelihood == pytest.approx(kf.fit_state(data).log_likelihood, abs=oracle.tolerance(data.total))


def test_a_bad_data_set_spoils_no_other(write):
    sweep = kf.fit_many({"good": datasets(1)[0], "typo": write("basis,outcome,counts\nZZ,00,x\n"), "odd": 3})
    assert sweep[0].converged
    assert list(sweep.errors) == ["typo", "odd"]
    assert ["error" in record for record in sweep.records("bell")] == [False, True, True]


def test_all_pairs_of_many_qubits():
    ideal = kf.shallow_state(12)
    sweep = kf.fit_many(kf.simulate(ideal, shots=30_000), qubits="pairs")
    assert len(sweep) == 66
    assert sweep[sweep.labels.index("0 [3 4]")].rho == pytest.approx(ideal.reduced([3, 4]), abs=0.02)


def test_a_killed_sweep_redoes_nothing(tmp_path):
    sets, done = [*datasets(3, 1), *datasets(3), *datasets(2, 3)], []

    def killer(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kf.fit_many(sets, resume=tmp_path / "fits", progress=killer)
    saved = {path: path.stat().st_ino for path in (tmp_path / "fits").iterdir()}
    resumed = kf.fit_many(sets, resume=tmp_path / "fits", progress=lambda share, _: done.append(share))
    assert (len(saved), done) == (3, [0.75, 1])
    assert all(path.stat().st_ino == inode for path, inode in saved.items())
    assert all(np.array_equal(a.rho, b.rho) for a, b in zip(resumed, kf.fit_many(sets), strict=True))
    assert kf.fit_many(sets, "linear", resume=tmp_path / "fits")[0].gap is None


@pytest.mark.parametrize("workers", [1, 3])
def test_results_do_not_depend_on_the_workers(workers):
    sets = datasets(300)
    alone, few = kf.fit_many(sets), kf.fit_many(sets[:18])
    with ThreadPoolExecutor(workers) as pool:
        assert np.array_equal(matrices(kf.fit_many(sets, executor=pool)), matrices(alone))
        assert np.array_equal(alone[0].refits(300, executor=pool), alone[0].refits(300))
        assert kf.fit_many(sets[:18]).records("bell", executor=pool) == few.records("bell")


@pytest.mark.filterwarnings("ignore")
def test_a_dask_worker_dies_midway(tmp_path, command):
    from distributed import Client, LocalCluster

    sets, grave = datasets(12), tmp_path / "grave"

    @dataclass(frozen=True)
    class Fatal(kf.Projected):
        def solve(self, data, seed, progress):
            if np.array_equal(data.counts, sets[6].counts) and not grave.exists():
                grave.touch()
                os._exit(1)
            return super().solve(data, seed, progress)

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, local_directory=str(tmp_path)) as cluster, Client(cluster) as client:
        assert np.array_equal(
            matrices(kf.fit_many(sets, Fatal(), executor=client)), matrices(kf.fit_many(sets, "projected"))
        )
        assert grave.exists()
        assert np.array_equal(matrices(kf.fit_many(sets, executor=client)), matrices(kf.fit_many(sets)))
        kf.write(sets[0], path := tmp_path / "a.csv")
        remote = command("state", path, path, "--json", "--scheduler", cluster.scheduler_address)
        assert remote.records == command("state", path, path, "--json").records


def test_the_command_writes_one_table(tmp_path, monkeypatch, command, write):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.csv", "$x^.csv", "bad.csv"]
    for name, data in zip(names, datasets(2), strict=False):
        kf.write(data, name)
    write("nonsense", "bad.csv")
    result = command("state", *names, "-t", "bell", "--table", "t.csv", "--plot", "p.svg", status=2)
    assert "bad.csv" in result.stderr
    first, second, third = csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines())
    assert (first["label"], third["fidelity"], bool(third["error"])) == ("'=1+1.csv", "", True)
    assert float(second["fidelity"]) == pytest.approx(kf.fit_state(datasets(2)[1]).fidelity("bell").value, abs=1e-3)
    assert "concurrence" in (tmp_path / "p.svg").read_text("utf-8")
    command("state", names[0], "--qubits", "singles", "--table", "t.jsonl", "--workers", 2)
    assert [json.loads(line)["qubits"] for line in (tmp_path / "t.jsonl").read_text().splitlines()] == [1, 1]
