"""`compare`, the photon experiment, direct Bell measurements and the study."""

import csv

import numpy as np
import oracle
import pytest

import ketfit as kf
from ketfit.measurement import optics


def test_pure_models_flatter_a_mixed_state_and_are_rejected():
    found = kf.compare(kf.simulate("bell", noise=0.3, shots=10**5), target="bell")
    assert len(found) >= 7 and not found.skipped
    for method in ("linear", "mle", "rbm-purified", "rbm-povm"):
        assert (found[method].fidelity, found[method].purity) == pytest.approx((0.775, 0.6175), abs=0.01)
        assert found[method].chsh == pytest.approx(0.7 * 8**0.5, abs=0.03)
    for method in ("rbm-positive", "rbm-complex"):
        assert found[method].purity == pytest.approx(1) and found[method].held_out < found["mle"].held_out - 0.01
    assert found.pure.supported is False and found.positive_real.supported is False and "Rejected" in str(found)


@pytest.mark.parametrize(
    ("state", "options", "verdicts"),
    [
        ("bell", {}, (True, True)),
        ("HR", {}, (True, False)),
        ("w", {"qubits": 3, "shots": 10**6}, (True, True)),
        ("haar", {"qubits": 5, "shots": 100}, (True, False)),
        ("haar", {"qubits": 5, "shots": 100, "noise": 0.05}, (False, False)),
        ("bell", {"bases": ["ZZ"]}, (None, None)),
    ],
)
def test_verdicts(state, options, verdicts):
    found = kf.compare(kf.simulate(state, **options), methods=["mle"])
    assert (found.pure.supported, found.positive_real.supported) == verdicts


def test_kl_and_the_floor_by_hand():
    data = kf.Counts.from_pauli([[90, 10], [50, 50], [100, 0]])
    row = kf.compare(data, methods=["projected"])["projected"]
    x, z = np.array([0.8, 1]) / np.hypot(0.8, 1)
    wanted = (0.9 * np.log(1.8 / (1 + x)) + 0.1 * np.log(0.2 / (1 - x)) + np.log(2 / (1 + z))) / 3
    assert row.kl == pytest.approx(wanted) and row.negative == 0
    found = kf.compare(kf.simulate("haar", 3, shots=20), methods=["linear"])
    effects = oracle.row_effects(oracle.measure(np.eye(8) / 8, oracle.words("XYZ", 3), 1))
    negative = (oracle.born(effects, found["linear"].fit.rho) < -1e-12).sum()
    assert found["linear"].negative == negative > 0 and f"{negative} by linear" in str(found)


def test_the_command_says_what_it_skipped(command, james):
    (record,) = command("compare", james, "--target", "bell", "--methods", "linear,mle,rbm-povm", "--json").records
    assert [row["fidelity"] for row in record["rows"]] == pytest.approx([1.0138, 0.9597], abs=1e-4)
    assert "four-outcome" in record["skipped"]["rbm-povm"] and record["pure"]["supported"] is None


def test_the_analyser_selects_the_ket_that_was_asked_for():
    for seed in range(20):
        ket = kf.random_state(1, seed=seed)
        plate, polariser = np.radians(optics.analyser_angles(np.array(oracle.bloch(oracle.outer(ket)))))
        rotation = np.array([[np.cos(plate), -np.sin(plate)], [np.sin(plate), np.cos(plate)]])
        jones = rotation @ np.diag([1, -1j]) @ rotation.T
        assert abs([np.cos(polariser), np.sin(polariser)] @ jones @ ket) == pytest.approx(1)


@pytest.mark.parametrize("measurement", ["pauli", "tetrahedral"])
def test_a_perfect_photon_experiment_gives_the_state(measurement):
    rho = oracle.random_rho(4, np.random.default_rng(0), 2, 0.1)
    data = kf.simulate_photons(rho, measurement=measurement, counts=1e10, angle_error=0)
    assert data.total == pytest.approx(1e10, rel=1e-4) and np.abs(kf.fit_state(data).rho - rho).max() < 1e-3


def test_angle_errors_leak_as_malus_says():
    leaks = [kf.simulate_photons("H", counts=3e9, seed=seed).counts[1] / 1e9 for seed in range(400)]
    assert np.mean(leaks) == pytest.approx(np.radians(2) ** 2, rel=0.2)


def test_the_source_has_the_purity_asked_for():
    for purity in (0.87, 0.91, 1):
        oracle.assert_state(rho := kf.photon_source(purity))
        assert np.trace(rho @ rho) == pytest.approx(purity)


def test_measured_chsh_and_its_error(tmp_path):
    kf.write(kf.simulate_photons("bell", measurement="bell", counts=1e10, angle_error=0), tmp_path / "bell.csv")
    theta, s, _ = kf.measured_chsh(kf.read(tmp_path / "bell.csv"))
    assert len(theta) >= 11 and s == pytest.approx(3 * np.cos(theta) - np.cos(3 * theta), abs=1e-3)
    runs = [kf.measured_chsh(kf.simulate_photons(measurement="bell", angle_error=0, seed=k)) for k in range(100)]
    assert np.std([run.s[2] for run in runs]) == pytest.approx(runs[0].error[2], rel=0.2)


@pytest.mark.parametrize("scale", [1, 2])
def test_a_bell_table_in_polariser_or_bloch_angles(write, scale):
    angles = [(a, b) for a in (0, 45, 90, 135) for b in (22.5, 67.5, 112.5, 157.5)]
    rows = [(scale * a, scale * b, round(1e6 * np.cos(np.radians(a - b)) ** 2)) for a, b in angles]
    theta, s, _ = kf.measured_chsh(kf.read(write(oracle.csv("angle_a,angle_b,counts", rows))))
    assert (theta[0], s[0]) == pytest.approx((np.pi / 4, 8**0.5), abs=1e-5)


def test_a_bell_table_that_could_be_either_asks(write):
    rows = [(a, b, 100) for a in (0, 90, 180, 270) for b in (45, 135, 225, 315)]
    with pytest.raises(kf.DataError, match=r"angle_a \(bloch\)"):
        kf.read(write(oracle.csv("angle_a,angle_b,counts", rows)))
    assert kf.measured_chsh(kf.read(write(oracle.csv("angle_a (bloch),angle_b,counts", rows)))).s[0] == 0


def test_the_study_writes_its_figures_and_labels_them(command, tmp_path):
    result = command("study", "--out", tmp_path, "--resamples", 2, "--figures", "svg")
    for name in ("2a", "2b", "3", "4"):
        assert "simulated data" in (tmp_path / f"figure-{name}.svg").read_text()
    table = {
        (row["data"], row["method"]): row for row in csv.DictReader((tmp_path / "table.csv").read_text().split("\n"))
    }
    assert float(table["pauli", "mle"]["purity"]) == pytest.approx(0.91, abs=0.04) and "simulated" in result.stdout


def test_the_study_of_ones_own_files(command, tmp_path):
    pauli, bell = tmp_path / "pauli.csv", tmp_path / "bell.csv"
    command("simulate", "bell", "--noise", 0.1, "--shots", 10**5, "--out", pauli)
    command("simulate", "bell", "--noise", 0.1, "--shots", 10**6, "--povm", "bell", "--out", bell)
    (record,) = command("study", "--pauli", pauli, "--bell", bell, "-o", tmp_path, "--resamples", 3, "--json").records
    predicted = np.interp(record["bell"]["theta"], record["thetas"], record["panels"]["pauli"]["curves"]["mle"])
    assert not record["simulated"] and predicted == pytest.approx(record["bell"]["s"], abs=0.02)
    assert 0 < record["panels"]["pauli"]["bands"]["mle"][45] < 0.02
