"""Real counts with known answers, through Python and through the command."""

import numpy as np
import pytest

import ketfit as kf

ANSWERS = [
    ("james/counts.csv", "bell", 0.9597, 0.9321),
    ("ions/a3.csv", "ions/a3_target.npy", 0.9229, 0.8807),
    ("ions/b3.csv", "ions/b3_target.npy", 0.9282, 0.8855),
    ("ions/c1.json", "HHV", 0.9909, 0.9996),
    ("ibm-ghz3/shots.npz", "ghz", 0.9053, 0.8401),
    ("readout/bell.json", "bell", 0.8889, 0.7953),
]


@pytest.mark.parametrize(("name", "target", "fidelity", "purity"), ANSWERS)
def test_known_answers(lab_data, command, name, target, fidelity, purity):
    target = lab_data / target if "/" in target else target
    fit = kf.fit_state(kf.read(lab_data / name))
    assert fit.converged
    assert (fit.fidelity(target).fitted, fit.purity().fitted) == pytest.approx((fidelity, purity), abs=1e-4)
    (record,) = command("state", lab_data / name, "--target", target, "--json").records
    assert (record["fidelity"]["fitted"], record["purity"]["fitted"]) == pytest.approx((fidelity, purity), abs=1e-4)


def test_james_linear_inversion_keeps_its_negative_eigenvalues(james):
    fit = kf.fit_state(kf.read(james), "linear")
    assert fit.eigenvalues == pytest.approx([1.0215, 0.0681, -0.0244, -0.0653], abs=1e-4)
    assert fit.fidelity("bell").fitted == pytest.approx(1.014, abs=1e-3)
    assert fit.fidelity("bell").value <= 1
    assert "2 negative eigenvalues" in fit.warnings[0]


def test_james_handedness_conjugates_the_matrix(james):
    assert kf.fit_state(kf.read(james)).rho[0, 3] == pytest.approx(0.4659 - 0.0227j, abs=1e-4)
    assert kf.fit_state(kf.read(james, handedness="minus")).rho[0, 3] == pytest.approx(0.4659 + 0.0227j, abs=1e-4)


def test_a_repeated_row_adds_its_exposure(james, write):
    fit = kf.fit_state(kf.read(write(james.read_text() + "HH,34749\n")))
    assert fit.fidelity("bell").fitted == pytest.approx(0.96, abs=0.003)


def test_reversed_bits_in_real_data_are_refused(lab_data, write, command):
    header, *rows = (line.split(",") for line in (lab_data / "ions/a3.csv").read_text().split())
    path = write("\n".join([",".join(header), *(f"{basis},{bits[::-1]},{n}" for basis, bits, n in rows)]))
    target = ("--target", lab_data / "ions/a3_target.npy", "--json")
    refusal = command("state", path, *target, status=2).stderr
    assert "--reverse outcomes" in refusal and "--reverse none" in refusal
    (followed,) = command("state", path, *target, "--reverse", "outcomes").records
    assert followed["fidelity"]["fitted"] == pytest.approx(0.9229, abs=1e-4)
    (insisted,) = command("state", path, *target, "--reverse", "none").records
    assert insisted["fidelity"]["fitted"] == pytest.approx(0.32, abs=0.01)
    assert any("contradict" in warning for warning in insisted["warnings"])


def test_pennylane_style_shots(lab_data):
    shadow = np.load(lab_data / "qiskit/pennylane_shadow_0_plus_plusi.npz")
    assert kf.fit_state(kf.Counts.from_shots(shadow["recipes"], shadow["bits"])).fidelity("HDR").fitted > 0.99


@pytest.mark.parametrize(
    ("name", "target", "fidelity", "purity"),
    [
        ("twin-photons/counts.csv", "bell", 0.9959, 0.9937),
        ("kwiat/pythoneval_video.txt", [1, 0, 0, 1j], 0.9427, 0.9110),
        ("kwiat/bell_psi_data.txt", "psi-plus", 0.7971, 0.7383),
        ("kwiat/bell_psi_conf.txt", "psi-plus", 0.7971, 0.7383),
        ("kwiat/pythoneval.txt", "H", 1, 1),
        ("kwiat/data.txt", "H", 1, 1),
        ("kwiat/1_qubit_example.json", "R", 1, 1),
        ("kwiat/bell_state_example.json", "bell", 1, 1),
        ("kwiat/2n_detector_example.json", "bell", 1, 1),
    ],
)
def test_kwiat_files_with_answers(lab_data, name, target, fidelity, purity):
    fit = kf.fit_state(kf.read(lab_data / name))
    assert (fit.fidelity(target).fitted, fit.purity().fitted) == pytest.approx((fidelity, purity), abs=1e-4)


def test_the_web_form_is_the_same_data_as_the_python_form(lab_data):
    for number in (0, 1):
        web, python = (kf.read(lab_data / f"kwiat/tests/{name}_{number}.txt") for name in ("data", "fixed_eval"))
        assert kf.fit_state(web, "linear").rho == pytest.approx(kf.fit_state(python, "linear").rho)
    for name in ("tests/data_2.txt", "tests/fixed_eval_2.txt", "crosstalk_inefficiency_example.json"):
        data = kf.read(lab_data / "kwiat" / name)
        assert "crosstalk" in " ".join(data.apparatus) and kf.fit_state(data).converged


def test_qiskit_records_with_answers(lab_data):
    paths = sorted((lab_data / "qiskit").glob("*.json"))
    assert len(paths) == 11
    for path in paths:
        truth = np.load(path.with_suffix(".truth.npz"))
        if "conditional" in path.name:
            with pytest.raises(kf.DataError, match="condition='0'"):
                kf.read(path)
            found = [kf.fit_state(kf.read(path, condition=bit)).fidelity(truth[f"rho_given_{bit}"]) for bit in "01"]
        elif "process" in path.name:
            found = [kf.fit_process(kf.read(path)).fidelity(truth["choi_q0_left"])]
        else:
            found = [kf.fit_state(kf.read(path)).fidelity(truth["rho_q0_left"])]
        assert min(each.fitted for each in found) > 0.98, path.name


def test_qucumber_and_pennylane_files(lab_data):
    folder = lab_data / "qucumber"
    pure = kf.fit_state(kf.read(folder / "qubits_train.txt"), "rbm-complex")
    assert pure.fidelity(folder / "qubits_psi.txt").fitted > 0.98
    mixed = kf.fit_state(kf.read(folder / "N2_W_state_1000_samples_data.txt"))
    assert mixed.fidelity(folder / "N2_W_state_target_real.txt").fitted > 0.95
    assert "taken in Z" in kf.read(folder / "tfim1d_data.txt").notes[0]
    assert kf.fit_state(kf.read(lab_data / "qiskit/pennylane_shadow_0_plus_plusi.npz")).fidelity("HDR").fitted > 0.99
