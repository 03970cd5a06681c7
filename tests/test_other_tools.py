"""The files of Kwiat's library, Qiskit Experiments, QuCumber, PennyLane and Cirq."""

import json
import warnings

import numpy as np
import oracle
import pytest
import qutip
from qiskit import QuantumCircuit, quantum_info

import ketfit as kf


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


def kwiat_rows(rho, detectors, rng, crosstalk=None, efficiency=1, window=0, rate=1e10):
    """Each row has its own time, singles and source intensity."""
    qubits, rows, intensities = len(rho).bit_length() - 1, [], []
    for label in oracle.words("HVDARL" if detectors == 1 else "HDR", qubits):
        time, intensity, singles = rng.uniform(1, 3), rng.uniform(0.5, 2), rng.uniform(1e7, 2e7, (qubits, detectors))
        ports = [[oracle.outer(oracle.KET[x]), np.eye(2) - oracle.outer(oracle.KET[x])] for x in label]
        p = oracle.born(
            [
                oracle.kron([pair[int(b)] for pair, b in zip(ports, bits, strict=True)])
                for bits in oracle.words("01", qubits)
            ],
            rho,
        )
        p = (p if crosstalk is None else crosstalk @ p)[: detectors**qubits]
        counts = rate * time * intensity * efficiency * p + oracle.kron(list(singles)) * (window * 1e-9 / time) ** (
            qubits - 1
        ) * (qubits > 1)
        rows.append([time, *singles.ravel(), *counts.round(), *(entry for x in label for entry in oracle.KET[x])])
        intensities.append(intensity)
    return [[complex(entry) for entry in row] for row in rows], intensities


@pytest.mark.parametrize("method", ["mle", "linear"])
@pytest.mark.parametrize("detectors", [1, 2])
@pytest.mark.parametrize("qubits", [1, 2, 3, 4])
def test_accidentals_efficiencies_crosstalk_and_drift(write, qubits, detectors, method):
    rng = np.random.default_rng(qubits)
    rho, size = oracle.random_rho(2**qubits, rng, 2, 0.1), detectors**qubits
    crosstalk = np.eye(2**qubits) + rng.uniform(0, 0.03, (2**qubits,) * 2)
    crosstalk /= crosstalk.sum(axis=1, keepdims=True)
    efficiency, window = rng.uniform(0.6, 1, size), rng.uniform(100, 200, size)
    rows, intensity = kwiat_rows(rho, detectors, rng, crosstalk, efficiency, window, rate=1e9)
    conf = {
        "NQubits": qubits,
        "NDetectors": detectors,
        "DoAccidentalCorrection": "'yes'",
        "Crosstalk": crosstalk.tolist(),
    }
    conf |= {"Efficiency": efficiency.tolist(), "Window": window.tolist()}
    text = f"tomo_input = np.array({rows})\nintensity = {intensity}\n" + "".join(
        f"conf['{k}'] = {v}\n" for k, v in conf.items()
    )
    fit = kf.fit_state(kf.read(write(text)), method)
    assert np.abs(fit.rho - rho).max() < 1e-4 < 1e-3 < np.abs(fit.uncorrected.rho - rho).max()


@pytest.mark.parametrize("qubits", [1, 2, 3, 4])
@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_bare_rows(write, qubits, separator):
    rho = oracle.random_rho(2**qubits, rng := np.random.default_rng(0), 2, 0.1)
    lines = [separator.join(f"{z.real}{z.imag:+}i" for z in row) for row in kwiat_rows(rho, 2, rng)[0]]
    text = "Run 12\r\n\r\n" + "\r\n".join(lines)
    assert (
        np.abs(kf.fit_state(kf.read(write(text.replace(".", ",") if separator == ";" else text))).rho - rho).max()
        < 1e-4
    )


@pytest.mark.parametrize("qubits", [2, 3])
def test_kwiat_json_with_its_toml(write, qubits):
    rho, entries = oracle.random_rho(2**qubits, np.random.default_rng(1), 2, 0.1), []
    for k, label in enumerate(oracle.words("HVDR", qubits)):
        time, mean = 1 + k % 2, 1e10 * oracle.born([oracle.outer(oracle.ket(label))], rho)[0]
        seen = round(mean * time + 1e8**qubits * (10e-9 / time) ** (qubits - 1))
        entries.append({"basis": list(label), "integration_time": time, "counts": [1e8] * qubits + [seen]})
    states = {"H": [1, 0], "V": [0, 1], "D": [1, 1], "R": [2, "2j"]}
    path = write(
        json.dumps({"n_qubits": qubits, "coincidence_window": [10], "measurement_states": states, "data": entries}),
        "run.json",
    )
    with pytest.raises(kf.DataError, match=r"window=10\.0.*window=0"):
        kf.read(path)
    assert np.abs(kf.fit_state(kf.read(path, window=0)).rho - rho).max() > 1e-3
    assert np.abs(kf.fit_state(kf.read(path, window=10)).rho - rho).max() < 1e-4
    write("do_accidental_correction = true", "run.toml")
    assert np.abs(kf.fit_state(kf.read(path)).rho - rho).max() < 1e-4


def test_kwiat_text_is_never_executed(write, tmp_path):
    with pytest.raises(kf.DataError, match=r"line 2.*expected a number"):
        kf.read(write(f"conf['NQubits'] = 1\ntomo_input = open('{tmp_path}/made', 'w')"))
    assert not (tmp_path / "made").exists()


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


def test_a_real_qiskit_experiment(write):
    circuit = QuantumCircuit(2)
    circuit.ry(0.9, 0)
    circuit.cx(0, 1)
    circuit.rx(0.5, 1)
    circuit.t(0)
    with warnings.catch_warnings(action="ignore"):  # Qiskit's own deprecations
        from qiskit_aer import AerSimulator
        from qiskit_experiments.library import ProcessTomography, StateTomography

        state, process = (
            kind(circuit).run(AerSimulator(seed_simulator=1), analysis=None, shots=30_000).block_for_results()
            for kind in (StateTomography, ProcessTomography)
        )
    fit = kf.fit_state(kf.read(state))
    assert quantum_info.state_fidelity(fit.to_qiskit(), quantum_info.Statevector(circuit)) > 0.99
    assert fit.expect("IZ").fitted == pytest.approx(np.cos(0.9) * np.cos(0.5), abs=0.03)
    hexadecimal = [{**r, "counts": {hex(int(k, 2)): n for k, n in r["counts"].items()}} for r in state.data()]
    assert np.array_equal(kf.read(write(json.dumps(hexadecimal))).counts, fit.data.counts)
    channel = kf.fit_process(kf.read(process.data()))
    assert channel.fidelity(circuit).fitted > 0.99
    assert quantum_info.process_fidelity(channel.to_qiskit(), quantum_info.Operator(circuit)) > 0.99


def test_results_as_qutip_and_qiskit_objects():
    state = kf.fit_state(kf.simulate("HR", shots=10**6)).to_qutip()
    assert qutip.expect(qutip.tensor(qutip.sigmaz(), qutip.sigmay()), state) == pytest.approx(1, abs=1e-3)
    channel = kf.fit_process(kf.simulate_process("s,x", shots=10**6)).to_qutip()
    image = channel(qutip.Qobj(oracle.outer(oracle.ket("DH")), dims=[[2, 2]] * 2))
    assert np.abs(image.full() - oracle.outer(oracle.ket("RV"))).max() < 0.01
    assert kf.fit_unitary(kf.simulate_pairs("x,z")).to_qiskit().equiv(quantum_info.Pauli("ZX"))


def test_qucumber_and_pennylane_files(lab_data):
    folder = lab_data / "qucumber"
    pure = kf.fit_state(kf.read(folder / "qubits_train.txt"), "rbm-complex")
    assert pure.fidelity(folder / "qubits_psi.txt").fitted > 0.98
    mixed = kf.fit_state(kf.read(folder / "N2_W_state_1000_samples_data.txt"))
    assert mixed.fidelity(folder / "N2_W_state_target_real.txt").fitted > 0.95
    assert "taken in Z" in kf.read(folder / "tfim1d_data.txt").notes[0]
    assert kf.fit_state(kf.read(lab_data / "qiskit/pennylane_shadow_0_plus_plusi.npz")).fidelity("HDR").fitted > 0.99


@pytest.mark.parametrize("qubits", [1, 2, 3, 4])
@pytest.mark.parametrize("form", ["qucumber", "pennylane", "cirq", "cirq records", "json shots", "qiskit"])
def test_every_format_of_shots_gives_the_same_counts(tmp_path, write, form, qubits):
    rng = np.random.default_rng(qubits)
    rows = oracle.measure(oracle.random_rho(2**qubits, rng), oracle.words("XYZ", qubits), 12, rng)
    shots = [(basis, outcome) for basis, outcome, count in rows for _ in range(count)]
    arrays = {b: np.array([list(map(int, o)) for basis, o in shots if basis == b], np.int8) for b, _ in shots}
    path = tmp_path / "shots.npz"
    if form == "qucumber":
        path = write("\r\n".join(" ".join(outcome) + " " for _, outcome in shots), "run_data.txt")
        write("\n".join(" ".join(basis.lower()) for basis, _ in shots), "run_bases.txt")
    elif form == "pennylane":
        np.save(
            path := tmp_path / "shadow.npy",
            [[list(map(int, o)) for _, o in shots], [list(map("XYZ".index, b)) for b, _ in shots]],
        )
    elif form == "json shots":
        path = write(json.dumps({basis: array.tolist() for basis, array in arrays.items()}))
    elif form == "qiskit":
        metadata = {
            basis: {"m_idx": list(map("ZXY".index, basis)), "clbits": list(range(1, qubits + 1))} for basis in arrays
        }
        path = write(json.dumps([{"counts": {f"{o[::-1]} 1": n}, "metadata": metadata[b]} for b, o, n in rows]))
    else:
        np.savez(path, **{basis: array[:, None] if "records" in form else array for basis, array in arrays.items()})
    assert np.array_equal(kf.read(path).counts, kf.Counts.from_shots(*zip(*rows, strict=True)).counts)
