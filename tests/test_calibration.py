"""Calibrations, against apparatus that the tests simulate themselves."""

import json
from itertools import product

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ketfit as kf

ANGLES = [(0, 0), (0, 45), (45, 22.5), (45, -22.5), (0, 22.5), (0, -22.5), (20, 10)]
AXES = {"X": (90, 0), "Y": (90, 90), "Z": (0, 0), "H": (0, 0), "V": (180, 0), "D": (90, 0), "R": (90, 90)}


def covers(estimate, truth):
    """With a margin, so that a seeded test is not one of the 5% that miss."""
    return abs(estimate.value - truth) <= 0.85 * (estimate.high - estimate.low)


def pulsed(name, over=0.0, phase=0.0):
    polar, azimuth = np.radians([AXES[name][0] * (1 + over), AXES[name][1] + phase])
    return oracle.outer(np.array([np.cos(polar / 2), np.exp(1j * azimuth) * np.sin(polar / 2)]))


def measured(rho, readouts, rng, over=0.0, y_phase=0.0, shots=20_000):
    def povm(basis, readout):
        zero = pulsed(basis, over, y_phase * (basis == "Y"))
        return np.tensordot(readout, [zero, np.eye(2) - zero], 1)

    rows = []
    for bases in product("XYZ", repeat=len(readouts)):
        effects = [oracle.kron(each) for each in product(*map(povm, bases, readouts, strict=True))]
        chances = oracle.born(np.array(effects), rho).clip(min=0)
        rows.append(rng.multinomial(shots, chances / chances.sum()))
    return np.array(rows)


def confusion(up, down):
    return np.array([[1 - up, down], [up, 1 - down]])


def plate_table(states, retardance, rng, shots=50_000):
    rows = []
    for number, rho in enumerate(states):
        for qwp, hwp in ANGLES:
            passed = rng.binomial(
                shots, oracle.born(oracle.outer(oracle.behind_plates(qwp, hwp, retardance))[None], rho)[0]
            )
            rows.append((number, qwp, hwp, passed, shots - passed))
    return "# plates: qwp, hwp\n" + oracle.csv("state,qwp,hwp,T,R", rows)


def test_the_published_retardances(lab_data, command):
    path = lab_data / "waveplates" / "probes.csv"
    (record,) = command("calibrate", path, "--by", "state", "--fit", "retardance", "--pure", "--json").records
    assert [record["parameters"][name]["value"] for name in ("hwp", "qwp")] == pytest.approx([184.7, 88.6], abs=0.1)


@pytest.mark.parametrize("kind", ["known", "pure", "unknown"])
def test_retardances_from_each_kind_of_probe(kind, write):
    rng = np.random.default_rng(1)
    states = [oracle.random_rho(2, rng, noise=0.1 * (kind != "pure")) for _ in range(12)]
    runs = kf.read_groups(write(plate_table(states, {"hwp": 173, "qwp": 94}, rng)), "state")
    found = kf.calibrate(runs, "retardance", probes=states if kind == "known" else None, pure=kind == "pure")
    assert covers(found["hwp"], 173) and covers(found["QWP"], 94)
    assert found["hwp"].high - found["hwp"].low < 1
    assert found.converged and not found.goodness_of_fit().flagged


def test_the_verdict_names_the_plate_and_its_command_works(write, command, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(2)
    ket = oracle.random_unitary(2, rng)[0]
    table = plate_table([0.9 * oracle.outer(ket) + 0.05 * np.eye(2)], {"hwp": 170, "qwp": 90}, rng, 10**6)
    path = write(table)
    np.save("ket.npy", ket)
    text = " ".join(command("state", path).stdout.split())
    assert float(text.split("hwp near ")[1].split("°")[0]) == pytest.approx(170, abs=1.5)
    command(*text.split("`")[1].split()[1:])
    (record,) = command("state", path, "--calibration", "calibration.npz", "-t", "ket.npy", "--json").records
    assert not record["goodness_of_fit"]["flagged"]
    assert record["fidelity"]["value"] == pytest.approx(0.95, abs=0.005)


def test_the_verdict_names_a_detector_and_a_pulse():
    rng = np.random.default_rng(3)
    rho = oracle.random_rho(4, rng, noise=0.1)
    weak = kf.Counts.from_pauli(measured(rho, [np.eye(2), np.diag([1, 0.8])], rng))
    (suspect,) = kf.fit_state(weak).goodness_of_fit().suspects
    assert (suspect.name, suspect.value) == ("q1 efficiency", pytest.approx(0.8, abs=0.03))
    pure = oracle.random_rho(4, rng)
    turned = kf.simulate_like(kf.with_apparatus(weak, calibration={"q0 X over-rotation": 10}), pure)
    assert "q0 X over-rotation" in [each.name for each in kf.fit_state(turned).goodness_of_fit().suspects]


def test_a_turn_of_the_frame_is_held_and_named():
    rng = np.random.default_rng(4)
    runs = [kf.Counts.from_pauli(measured(oracle.random_rho(2, rng), [np.eye(2)], rng, 0.03, 4)) for _ in range(20)]
    found = kf.calibrate(runs, "axes", pure=True)
    assert found.held == ("X phase",)
    assert found["X phase"].value is None and found["Y phase"].value is None
    assert covers(found.combinations["Y phase - X phase"], 4)
    assert covers(found["X over-rotation"], 2.7)
    assert "X phase" in " ".join(kf.with_apparatus(runs[0], calibration=found).notes)


def test_what_unknown_states_can_absorb_is_never_measured():
    rng = np.random.default_rng(5)
    runs = [kf.Counts.from_pauli(measured(oracle.random_rho(2, rng), [confusion(0.02, 0.1)], rng)) for _ in range(5)]
    found = kf.calibrate(runs, "readout,axes")
    assert len(found.held) == len(found) == 6
    assert all(estimate.value is None for _, estimate in found.items())


@settings(max_examples=6)
@given(st.integers(0, 2**32))
def test_readout_and_pulses_from_known_probes(seed):
    rng = np.random.default_rng(seed)
    errors = rng.uniform(0, 0.1, (2, 2))
    states = [oracle.random_rho(4, rng, rank=2) for _ in range(6)]
    runs = [
        kf.Counts.from_pauli(measured(rho, [confusion(*each) for each in errors], rng, 0.02, -3, 10**8))
        for rho in states
    ]
    found = kf.calibrate(runs, ["readout", "axes"], probes=states)
    readout = [[found[f"q{qubit} {name}"].value for name in ("P(1|0)", "P(0|1)")] for qubit in (0, 1)]
    assert readout == pytest.approx(errors, abs=1e-3)
    assert [found[name].value for name in ("X over-rotation", "q1 Y phase", "X phase")] == pytest.approx(
        [1.8, -3, 0], abs=0.1
    )


def test_a_rough_calibration_widens_the_interval(tmp_path):
    rng = np.random.default_rng(6)
    readouts = [confusion(0.03, 0.08)]
    runs = {label: kf.Counts.from_pauli(measured(pulsed(label), readouts, rng, shots=200)) for label in "HV"}
    kf.calibrate(runs, "readout", probes="keys").save(tmp_path / "c.npz")
    data = kf.Counts.from_pauli(measured(0.8 * pulsed("V") + 0.1 * np.eye(2), readouts, rng, shots=10**6))
    fit = kf.fit_state(kf.with_apparatus(data, calibration=tmp_path / "c.npz"))
    fidelity = fit.fidelity("V")
    assert covers(fidelity, 0.9) and fidelity.high - fidelity.low > 0.02
    fit.save(tmp_path / "fit.npz")
    assert kf.load(tmp_path / "fit.npz").fidelity("V") == fidelity


@pytest.fixture(scope="module")
def gate_runs():
    """2% preparation error, unequal readout error and 2% over-rotated pulses, around a gate of fidelity 0.98125."""
    rng = np.random.default_rng(7)
    gate = oracle.random_unitary(4, rng)
    labels = oracle.words("HVDR", 2)

    def run(unitary, noise):
        inputs = [oracle.kron([0.96 * pulsed(each, 0.02) + 0.02 * np.eye(2) for each in label]) for label in labels]
        outputs = [(1 - noise) * unitary @ rho @ unitary.conj().T + noise * np.eye(4) / 4 for rho in inputs]
        readouts = [confusion(0.03, 0.06), confusion(0.04, 0.1)]
        return kf.Counts.from_process(labels, [measured(rho, readouts, rng, 0.02) for rho in outputs])

    return gate, run(np.eye(4), 0), run(gate, 0.02)


@pytest.mark.parametrize("known", [None, {"preparation": 0.02}])
def test_a_gate_behind_faulty_preparation_and_measurement(gate_runs, known):
    gate, idle, data = gate_runs
    found = kf.calibrate(idle, "readout,axes,input-axes,preparation", known=known)
    assert not found.goodness_of_fit().flagged
    assert ("q0 preparation" in found.held) == (known is None)
    assert covers(found["q1 P(0|1)"], 0.1) if known else found["q1 P(0|1)"].value is None
    fit = kf.fit_process(kf.with_apparatus(data, calibration=found))
    assert covers(fit.fidelity(gate), 0.98125)
    assert fit.uncorrected.fidelity(gate).fitted < 0.85


def test_stated_inputs_and_analysers(gate_runs, tmp_path):
    gate, _, data = gate_runs
    inputs = {label: (0.96 * np.array(oracle.bloch(pulsed(label, 0.02)))).tolist() for label in "HVDR"}
    (tmp_path / "inputs.json").write_text(json.dumps(inputs))
    analysers = [
        {basis: np.tensordot(each[0], [pulsed(basis, 0.02), np.eye(2) - pulsed(basis, 0.02)], 1) for basis in "XYZ"}
        for each in (confusion(0.03, 0.06), confusion(0.04, 0.1))
    ]
    fit = kf.fit_process(kf.with_apparatus(data, inputs=tmp_path / "inputs.json", analysers=analysers))
    assert covers(fit.fidelity(gate), 0.98125) and not fit.goodness_of_fit().flagged


def test_a_saved_calibration_opens_whole(gate_runs, tmp_path, command):
    found = kf.calibrate(gate_runs[1], "readout,preparation")
    found.save(tmp_path / "c.npz")
    assert str(kf.load(tmp_path / "c.npz")) == str(found)
    command("show", tmp_path / "c.npz", "--report", tmp_path / "c.html")
    assert "not measured" in (tmp_path / "c.html").read_text()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: kf.calibrate(data, "retardance"), "no angles of wave plates"),
        (lambda data: kf.calibrate(data, "wobble"), "no kind of parameter"),
        (lambda data: kf.calibrate(data, "preparation"), "inputs of a process"),
        (lambda data: kf.calibrate([data, kf.simulate("bell")], "readout"), "same qubits"),
        (lambda data: kf.calibrate([data], "readout", probes=["H", "V"]), "a probe for each"),
        (lambda data: kf.with_apparatus(data, calibration={"P(1|0)": 0.7}), "from 0 to 0.49"),
        (lambda data: kf.with_apparatus(data, readout=np.eye(2), calibration={"P(1|0)": 0.1}), "twice"),
        (lambda data: kf.with_apparatus(kf.simulate("bell"), calibration=kf.calibrate(data, "axes")), "is of 1 qubit"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(kf.DataError, match=message):
        call(kf.simulate("H", noise=0.1))


def test_what_shows_only_in_second_order_is_held():
    """With no gate, inputs and bases can be sheared against each other."""
    for seed in range(4):
        lab = kf.with_apparatus(
            kf.simulate_process("i", shots=10**6), calibration={"Y phase": 2, "input R phase": -2, "readout": 0.03}
        )
        found = kf.calibrate(kf.simulate_like(lab, "i", seed=seed), "readout,axes,input-axes")
        assert found.held == ("input D phase", "input R phase")
        assert covers(next(each for name, each in found.combinations.items() if name.startswith("Y phase - ")), 2)


def test_the_verdict_names_a_pulse_behind_a_unitary():
    lab = kf.with_apparatus(kf.simulate_process("i", inputs="HVDARL", shots=20_000), calibration={"X over-rotation": 5})
    goodness = kf.fit_process(
        kf.simulate_like(lab, oracle.random_unitary(2, np.random.default_rng(8)))
    ).goodness_of_fit()
    assert goodness.suspects[0][:2] == ("X over-rotation", pytest.approx(5, abs=1))
