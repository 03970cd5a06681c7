"""Saved fits open whole, and a failed save harms nothing."""

import hashlib
import json
from pathlib import Path

import numpy as np
import oracle
import pytest

import ketfit as kf
from ketfit.report.views import view

SAVED = Path(__file__).parent / "saved"
DATA = {
    "grid": lambda: kf.simulate("haar", 2, povm="pauli,tetrahedral"),
    "rows": lambda: kf.simulate("ghz", 6, bases=2, shots=20),
    "poisson": lambda: kf.Counts.from_projectors(list("HVDR"), [9, 2, 7, 4.5], [1, 2, 1, 3], handedness="minus"),
    "groups": lambda: kf.Counts.from_effects([np.diag([1, 0, 0]), np.diag([0, 0.5, 1])], [3, 9], [0, 0]),
}


@pytest.mark.parametrize("method", ["linear", kf.MLE(tolerance=1e-7, max_iterations=999)])
@pytest.mark.parametrize("kind", DATA)
def test_a_loaded_fit_is_the_same_fit(tmp_path, kind, method):
    fit = kf.fit_state(DATA[kind](), method, seed=7)
    fit.save(tmp_path / "fit.npz")
    loaded = kf.load(tmp_path / "fit.npz")
    assert view(loaded, "zero").record() == view(fit, "zero").record() and str(loaded) == str(fit)
    assert (loaded.method, loaded.seed, loaded.data.conventions) == (fit.method, 7, fit.data.conventions)
    assert np.abs(kf.fit_state(loaded.data, loaded.method).rho - fit.rho).max() < 1e-12


def test_the_file_names_its_input_by_hash_and_not_by_folder(james, tmp_path):
    kf.fit_state(kf.read(james)).save(tmp_path / "fit.npz")
    header = np.load(tmp_path / "fit.npz", allow_pickle=False)["ketfit"].item()
    assert hashlib.sha256(james.read_bytes()).hexdigest() in header and "examples" not in header


def test_format_1_still_opens():
    fit = kf.load(SAVED / "state-format-1.npz")
    assert fit.fidelity("bell").fitted == pytest.approx(0.9597, abs=1e-4)
    assert fit.log_likelihood == pytest.approx(-771325.76, abs=0.01)
    assert fit.data.conventions.handedness == "minus" and fit.data.source.name == "james2001.csv"
    oracle.assert_state(fit.rho)


def test_a_newer_format_and_a_file_of_counts_are_refused(tmp_path, james):
    np.savez(tmp_path / "new.npz", ketfit=json.dumps({"format": 99}))
    with pytest.raises(kf.DataError, match="upgrade ketfit"):
        kf.load(tmp_path / "new.npz")
    with pytest.raises(kf.DataError, match=r"ketfit\.read"):
        kf.load(james)
    with pytest.raises(kf.DataError, match=r"ketfit\.load"):
        kf.read(SAVED / "state-format-1.npz")


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(28, "No space left"), kf.DataError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, failure, raised):
    def write_half(file, **arrays):
        file.write(b"PK half")
        raise failure

    (tmp_path / "fit.npz").write_bytes(b"precious")
    monkeypatch.setattr(np, "savez", write_half)
    with pytest.raises(raised):
        kf.fit_state(DATA["grid"]()).save(tmp_path / "fit.npz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"precious"]


def test_a_fit_cannot_be_changed():
    counts = np.array([[5.0, 3], [4, 4], [8, 0]])
    fit = kf.fit_state(kf.Counts.from_pauli(counts))
    counts[:] = 0
    assert fit.data.counts.sum() == 24
    for array in (fit.rho, fit.data.counts):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
