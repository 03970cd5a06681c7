"""Many data sets, and executors."""

import csv
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import oracle
import psutil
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
    assert sweep[3, 4].rho == pytest.approx(ideal.reduced([3, 4]), abs=0.02)
    table = sweep.without_statistics().table(ideal)
    assert table["fidelity"].min() > 0.98
    drawn = kf.plots.plot_pairs(sweep.without_statistics(), quantity="purity").images[0].get_array()
    assert drawn[4, 3] == drawn[3, 4] == pytest.approx(sweep[3, 4].purity().fitted)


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
    assert "Concurrence" in (tmp_path / "p.svg").read_text("utf-8")
    command("state", names[0], "--qubits", "singles", "--table", "t.jsonl", "--workers", 2)
    assert [json.loads(line)["qubits"] for line in (tmp_path / "t.jsonl").read_text().splitlines()] == [1, 1]


def test_keys_find_their_own_fits():
    a, b, c = (kf.simulate(label) for label in "HDR")
    sweep = kf.fit_many({1: a, 2: b, np.int64(0): c})
    assert [sweep[key].data for key in (0, 1, 2)] == [c, a, b]
    assert dict(sweep).keys() == {0, 1, 2}
    assert sweep.table({1: "H", 2: "D", 0: "R"})["fidelity"].min() > 0.99
    with pytest.raises(KeyError):
        kf.fit_many({1: a, 2: b})[0]
    assert kf.fit_many({"x": a, "y": b})[-1].data is b
    assert repr(kf.fit_many(["absent", "absent", a])) == "<Sweep: 1 fitted, 2 failed>"


@pytest.mark.parametrize("groups", [[(2, 0)], (2, 0), "2,0", np.array([[2, 0]]), pairwise([2, 0]), {(2, 0)}], ids=type)
def test_ways_to_name_a_group(groups):
    sweep = kf.fit_many(kf.simulate("RHD"), qubits=groups)
    assert sweep[2, 0].fidelity("DR").fitted > 0.99
    assert sweep[2, 0].fidelity("RHD").fitted == pytest.approx(sweep[2, 0].fidelity("DR").fitted, abs=1e-6)


def test_a_bad_group_spoils_no_other():
    sweep = kf.fit_many({"a": kf.simulate("RHD")}, qubits=[(0, 1), (2, 3)])
    assert sweep["a", (0, 1)].converged
    assert list(sweep.errors) == [("a", (2, 3))]
    for nonsense in ("pair", [], [(0, "x")], 1.5, [(-1, 0)]):
        with pytest.raises(kf.DataError, match="qubits to be"):
            kf.fit_many(datasets(1), qubits=nonsense)


def test_a_part_remembers_its_qubits(tmp_path, command):
    rho = oracle.random_rho(8, np.random.default_rng(2), rank=2)
    np.save(tmp_path / "rho.npy", rho)
    kf.write(kf.Counts.from_pauli(oracle.pauli_table(rho, 10**6).round()), tmp_path / "a.csv")
    command("state", tmp_path / "a.csv", "--qubits", "2,0", "--out", tmp_path / "fit.npz")
    assert "2, 0 of the 3" in command("show", tmp_path / "fit.npz").stdout
    (record,) = command("show", tmp_path / "fit.npz", "-t", tmp_path / "rho.npy", "--json").records
    assert record["subset"] == [2, 0]
    assert record["fidelity"]["fitted"] > 1 - 1e-6


def test_projectors_in_whole_bases_can_be_reduced():
    data = kf.simulate("RHD", povm="projectors")
    with pytest.raises(kf.DataError, match="rate_per_basis"):
        data.reduced([0])
    assert kf.fit_state(kf.with_apparatus(data, rate_per_basis=True).reduced([0])).fidelity("R").fitted > 0.99


def test_a_wrong_target_is_one_error_and_loses_no_result(tmp_path, command):
    sweep = kf.fit_many([*datasets(1), *datasets(1, 3)])
    for target in ("bel", "HHHH", {0: "bell"}):
        with pytest.raises(kf.DataError):
            sweep.write(tmp_path / "t.csv", target)
    assert not (tmp_path / "t.csv").exists()
    good, other = sweep.records("bell")
    assert ("error" in good, other["fidelity"], other["purity"]["fitted"]) == (False, None, sweep[1].purity().fitted)
    assert "3 qubits" in other["error"]
    kf.write(sweep[0].data, path := tmp_path / "a.csv")
    assert command("state", path, path, "-t", "HHH", status=2).stderr.count("error") == 1


def test_a_model_of_your_own_never_resumes_from_another(tmp_path):
    with pytest.raises(kf.DataError, match="cannot resume"):
        kf.fit_many(datasets(1), kf.Network(print), resume=tmp_path)


def test_a_damaged_fit_is_done_again(tmp_path):
    (entry,) = kf.fit_many(datasets(1), resume=tmp_path).entries
    with open(entry.saved, "wb") as file:
        file.write(b"PK" + bytes(99))
    assert [kf.fit_many(datasets(1), resume=tmp_path).entries[0].reused for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (["d2/run_0ns.csv", "d2/run_100ns.csv", "d2/run_2.5ns.csv"], [0, 100, 2.5]),
        ([-0.5, 1e-05, 2], [-0.5, 1e-5, 2]),
        (["v=-3", "v=4"], [-3, 4]),
        (["a_0p25.csv", "a_0p5.csv", "a_1.csv"], [0.25, 0.5, 1]),
        ([".5", "0,75"], [0.5, 0.75]),
        (["a.csv (t = 1)", "b2.csv (t = -3)"], [1, -3]),
        (["run-1", "run-2"], [1, 2]),
        (["a1_b1", "a2_b2"], [np.nan] * 2),
        (["a1", "b2"], [np.nan] * 2),
    ],
)
def test_the_swept_parameter(labels, values, tmp_path):
    sweep = kf.fit_many(dict.fromkeys(labels, kf.simulate("D"))).without_statistics()
    assert sweep.table()["parameter"] == pytest.approx(values, nan_ok=True)
    drawn = kf.plots.plot_sweep(sweep).lines[0].get_xdata()
    assert list(drawn) == (values if np.isfinite(values).all() else [0, 1])
    sweep.write(tmp_path / "t.csv")
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert [row["label"] for row in rows] == list(map(str, labels))


@pytest.mark.parametrize(("separator", "names"), [(",", ["0", "2.5", "-10"]), (";", ["0", "2,5", "-10"])])
def test_one_table_holds_a_sweep(write, command, separator, names):
    rng = np.random.default_rng(5)
    states = [oracle.random_rho(2, rng, noise=0.1) for _ in names]
    rows = [
        (name, *row) for name, rho in zip(names, states, strict=True) for row in oracle.measure(rho, "XYZ", 10**6, rng)
    ]
    lines = [("Delay (ns)", "basis", "outcome", "counts"), *rows[::2], *rows[1::2], (7, "Q", 0, 1)]
    path = write("\n".join(separator.join(map(str, line)) for line in lines))
    groups = kf.read_groups(path, "delay")
    assert list(groups) == [0, 2.5, -10, 7]
    assert groups[7].line == 20
    with pytest.raises(kf.DataError, match=r"line 20.*a number"):
        kf.read_groups(write(path.read_text().replace("\n7", "\nn/a"), "other.csv"), "delay")
    records = command("state", path, "--by", "delay", "--json", status=2).records
    assert [record["parameter"] for record in records] == [0, 2.5, -10, 7]
    for record, rho in zip(records, states, strict=False):
        assert [record[f"bloch_{axis}"]["value"] for axis in "xyz"] == pytest.approx(oracle.bloch(rho), abs=4e-3)
    assert "--by 'Delay (ns)'" in command("state", write(path.read_text().rpartition("\n")[0]), status=2).stderr


def test_no_output_replaces_counts(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "b.csv", "c.npz"):
        kf.write(datasets(1)[0], name)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for option, victim in [("--table", "a.csv"), ("--out", "a.csv"), ("--out", "c.npz"), ("--report", "a.csv")]:
        assert "would destroy" in command("state", option, victim, "b.csv", status=2).stderr
    assert "would destroy" in command("simulate", "bell", "-o", "d.csv", "--truth", "c.npz", status=2).stderr
    os.mkdir("study")
    os.link("a.csv", "study/table.csv")
    assert "would destroy" in command("study", "-o", "study", status=2).stderr
    sweep = kf.fit_many(["a.csv"])
    for write in (sweep.write, sweep[0].save, lambda path: kf.write_report(sweep[0], path)):
        with pytest.raises(kf.DataError, match="would destroy"):
            write("a.csv")
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_a_table_replaces_only_an_earlier_table(tmp_path, monkeypatch, command, name):
    monkeypatch.chdir(tmp_path)
    kf.write(datasets(1)[0], "a.csv")
    command("state", "a.csv", "--table", name)
    first = (tmp_path / name).read_bytes()
    command("state", "a.csv", name, "--table", name)
    command("state", "absent.csv", "--table", name, status=2)
    assert (tmp_path / name).read_bytes() == first


@pytest.mark.parametrize("victim", ["worker", "parent"])
def test_a_killed_worker_is_replaced_and_a_killed_parent_ends_the_others(tmp_path, victim):
    kf.write(kf.simulate("haar", 4), path := tmp_path / "a.npz")
    words = [
        sys.executable,
        "-m",
        "ketfit",
        "state",
        *[path] * (6 if victim == "worker" else 200),
        "-m",
        "rbm-purified",
        "--workers",
        "2",
    ]
    with psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as parent:
        assert "fitting" in parent.stderr.readline()
        workers = [child for child in parent.children() if "spawn_main" in " ".join(child.cmdline())]
        (workers[0] if victim == "worker" else parent).kill()
        errors = parent.stderr.read()  # it ends once no process holds the pipe
    assert len(workers) == 2
    assert "Traceback" not in errors
    assert victim == "parent" or parent.returncode == 0


@pytest.mark.parametrize(
    ("names", "outcome"),
    [
        (["20240105120000001", "20240105120000002"], [20240105120000001, 20240105120000002]),
        (["cold", "2026-01-02"], ["cold", "2026-01-02"]),
        (["1.1", "1.10"], "the same number"),
        (["#1", "b"], "comment or a total"),
        (["total", "b"], "comment or a total"),
    ],
)
def test_groups_are_neither_pooled_nor_lost(write, tmp_path, names, outcome):
    path = write(oracle.csv("run,basis,0,1", [(name, basis, 7, k) for k, name in enumerate(names) for basis in "XYZ"]))
    if isinstance(outcome, str):
        with pytest.raises(kf.DataError, match=outcome):
            kf.read_groups(path, "run")
        return
    groups = kf.read_groups(path, "run")
    assert {key: data.total for key, data in groups.items()} == dict(zip(outcome, (21, 24), strict=True))
    kf.fit_state(groups[outcome[1]]).save(tmp_path / "fit.npz")
    assert f"rows with run = {names[1]}" in str(kf.load(tmp_path / "fit.npz"))


def test_a_target_that_may_mean_the_whole_gets_a_hint():
    sweep = kf.fit_many(kf.simulate("w", 3), qubits="pairs")
    assert all("all 3 as measured" in record["warnings"][0] for record in sweep.records("w"))
    assert (
        kf.fit_state(kf.simulate("HDR").reduced([2, 0, 1])).convention_hint("HDR").endswith("fit the data as measured.")
    )
    assert kf.fit_state(kf.simulate("HDR").reduced([2, 0, 1])).convention_hint("RHD") is None
