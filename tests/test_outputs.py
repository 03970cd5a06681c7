"""An output replaces only what ketfit wrote as the same kind of output."""

from pathlib import Path

import matplotlib.figure
import numpy as np
import pytest

import ketfit as kf

MEASURED = "basis,outcome,counts\nX,0,600\nX,1,400\nY,0,700\nY,1,300\nZ,0,800\nZ,1,200\n"
WRITERS = {
    "simulate bell --seed {seed} --out": ["a.csv", "a.json", "a.npz"],
    "simulate h --pairs 5 --seed {seed} --out": ["a.npz"],
    "simulate haar --qubits 1 --seed {seed} --out other.csv --truth": ["a.npy"],
    "state run{seed}.csv --out": ["a.npz"],
    "state run{seed}.csv --report": ["a.html"],
    "state run0.csv run{seed}.csv --table": ["a.csv", "a.jsonl"],
    "state run0.csv run{seed}.csv --plot": ["a.pdf", "a.png", "a.svg"],
}
CASES = [(words, name) for words, names in WRITERS.items() for name in names]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        kf.write(kf.simulate("haar", 1, seed=seed), f"run{seed}.csv")


def users_own(name):
    if name.endswith((".pdf", ".png", ".svg")):
        matplotlib.figure.Figure().savefig(name)
    elif name.endswith(".npy"):
        np.save(name, np.eye(2) / 2)
    elif name.endswith(".npz"):
        np.savez(name, counts=[[6, 4], [7, 3], [8, 2]])
    else:
        Path(name).write_text("<!doctype html><title>ketfit notes</title>" if name.endswith(".html") else MEASURED)
    return Path(name).read_bytes()


@pytest.mark.parametrize(("words", "name"), CASES)
def test_a_users_file_survives_and_a_rerun_works(command, words, name):
    before = users_own(name)
    assert "--overwrite" in command(*words.format(seed=1).split(), name, status=2).stderr
    assert Path(name).read_bytes() == before
    command(*words.format(seed=1).split(), name, "--overwrite")
    first = Path(name).read_bytes()
    command(*words.format(seed=2).split(), name)
    assert before != first != Path(name).read_bytes()


def test_no_kind_of_output_replaces_another(command):
    command("state", "run0.csv", "--out", "fit.npz")
    command("simulate", "bell", "--out", "counts.npz")
    command("plan", 1, "--out", "plan.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for words in (
        "simulate bell --out fit.npz",
        "state run0.csv --out counts.npz",
        "simulate bell --out plan.csv",
        "plan 1 --out run1.csv",
    ):
        assert "would destroy" in command(*words.split(), status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.npz"])
def test_measured_counts_that_ketfit_wrote_are_kept(name):
    measured = kf.Counts.from_pauli([[6, 4], [7, 3], [8, 2]])
    kf.write(measured, name)
    kf.write(measured, name)
    for other in (kf.simulate("bell"), kf.Counts.from_pauli([[1, 4], [7, 3], [8, 2]])):
        with pytest.raises(kf.DataError, match="overwrite=True"):
            kf.write(other, name)
    assert kf.read(name).total == 30 and not kf.read(name).simulated
    kf.write(kf.simulate("bell"), name, overwrite=True)
    assert kf.read(name).simulated and "simulated" in str(kf.fit_state(kf.read(name))).lower()


def test_a_simulation_with_measured_counts_typed_in_is_the_users(command):
    path = Path("run0.csv")
    assert path.read_text().startswith("# Simulated")
    path.write_text(path.read_text() + "Z,0,17\n")
    command("simulate", "bell", "--out", path, status=2)
    assert path.read_text().endswith("Z,0,17\n")


def test_python_writers_take_overwrite():
    fit = kf.fit_state(kf.read("run0.csv"))
    writers = {
        "a.npz": fit.save,
        "a.html": lambda path, **options: kf.write_report(fit, path, **options),
        "a.pdf": lambda path, **options: kf.plots.plot_matrix(fit, path=path, **options),
        "a.csv": kf.fit_many(["run0.csv"]).write,
    }
    for name, writer in writers.items():
        before = users_own(name)
        with pytest.raises(kf.DataError, match="overwrite=True"):
            writer(name)
        assert Path(name).read_bytes() == before
        writer(name, overwrite=True)
        assert Path(name).read_bytes() != before
