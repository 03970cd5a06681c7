"""The command: its output, its streams and its exit status."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import ketfit as kf
from ketfit.cli import common


def test_the_demo_states_its_result_and_conventions(command):
    output = command("demo").stdout
    for text in ("0.9597", "0.9321", "certified within", "qubit 0 leftmost", "R = (H - iV)/√2", "Phys. Rev. A 64"):
        assert text in output


def test_json_holds_the_fit(command, james):
    (record,) = command("state", james, "--json").records
    fit = kf.fit_state(kf.read(james))
    assert np.array_equal(np.array(record["rho"]["real"]) + 1j * np.array(record["rho"]["imag"]), fit.rho)
    assert (record["qubits"], record["method"], record["converged"]) == (2, "mle", True)
    assert (record["gap"], record["log_likelihood"], record["fidelity"]) == (fit.gap, fit.log_likelihood, None)
    assert {"value", "low", "high", "fitted"} <= record["purity"].keys()


def test_simulate_then_fit_then_show(command, tmp_path):
    counts, truth, saved = (tmp_path / name for name in ("a.csv", "truth.npy", "fit.npz"))
    command("simulate", "haar", "-n", 4, "--noise", 0.1, "--shots", 10**6, "--out", counts, "--truth", truth)
    first = command("state", counts, "--target", truth, "--out", saved, "--json").records
    assert first[0]["fidelity"]["fitted"] > 0.999
    assert command("show", saved, "--target", truth, "--json").records == first
    assert "Largest elements" in command("show", saved).stdout


def test_warnings_go_to_standard_error(command, james):
    result = command("state", james, "--method", "linear")
    assert "negative eigenvalues" in result.stderr and "warning" not in result.stdout and "-0.0653" in result.stdout


def test_too_few_settings_show_no_figure(command, write):
    result = command("state", write('{"ZZ": {"00": 50, "11": 50}}'), "--target", "bell")
    assert "XX, XY" in result.stderr and "Fidelity       not determined" in result.stdout


def test_not_converging_is_status_1_and_the_advice_works(command, james):
    result = command("state", james, "--max-iterations", 3, status=1)
    assert "NOT CONVERGED" in result.stdout and "--max-iterations" in result.stderr
    command("state", james, "--max-iterations", 1000)


def test_one_bad_file_spoils_no_other(command, james, write):
    result = command("state", james, write("nonsense"), james, "--json", status=2)
    assert ["error" in record for record in result.records] == [False, True, False]
    assert "counts.csv, line 1" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--method", "best"], "one of linear"),
        (["--method", "linear", "--tolerance", "1"], "no effect"),
        (["--target", "HHH"], "2 qubits"),
        (["--target", "absent.npy"], "a state's name"),
        (["--handedness", "left"], "plus, minus"),
        (["--seed", "-1"], "seed"),
        (["--out", "absent/fit.npz"], "folder does not exist"),
        (["--bogus"], "No such option"),
    ],
)
def test_bad_usage_is_status_2(command, james, words, message):
    result = command("state", james, *words, status=2)
    assert message in result.stderr and not result.stdout


def test_an_output_never_replaces_an_input(command, james, tmp_path):
    path = shutil.copy(james, tmp_path)
    assert "destroy" in command("state", path, "--out", path, status=2).stderr
    assert kf.read(path).total == 298_488


def test_the_memory_limit_can_be_stated(command, tmp_path, monkeypatch):
    kf.write(kf.simulate("ghz", 9, bases=["Z" * 9]), tmp_path / "a.json")
    monkeypatch.setenv("KETFIT_MEMORY_GB", "0.05")
    assert "0.05 GB is available" in command("state", tmp_path / "a.json", "-m", "mle", status=2).stderr


def test_a_long_fit_shows_progress(command, james, monkeypatch):
    monkeypatch.setattr(common, "_QUIET_SECONDS", 0)
    assert "fitting: " in command("state", james, "--json").stderr


def test_a_small_fit_imports_nothing_heavy(james):
    words = [sys.executable, "-X", "importtime", "-m", "ketfit", "state", james, "--target", "bell"]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"jax", "matplotlib", "qiskit", "scipy", "llvmlite"}
