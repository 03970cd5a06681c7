"""The files of Kwiat's library, Qiskit Experiments, QuCumber, PennyLane and Cirq."""

import json
import warnings

import numpy as np
import oracle
import pytest
import qutip
from qiskit import QuantumCircuit, quantum_info

import ketfit as kf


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


def kwiat_text(rows, intensity):
    return f"conf['NQubits'] = 1\ntomo_input = np.array({rows})\nintensity = np.array({intensity})\n"


@pytest.mark.parametrize(
    ("times", "intensity", "exposure"),
    [
        ([1, 4, 1, 1], [1, 4, 1, 1], [1, 4, 1, 1]),
        ([10, 10, 30, 5], [1, 1, 3, 0.5], [1, 1, 3, 0.5]),
        ([0, 0, 0, 0], [1, 1, 1, 1], [1, 1, 1, 1]),
        ([0, 0, 0, 0], [2, 1, 1, 3], [2, 1, 1, 3]),
    ],
)
def test_kwiat_exposure_is_counted_once(write, times, intensity, exposure):
    counts = np.multiply(exposure, [8000, 2000, 6000, 7000]).tolist()
    rows = [[t, 0, n, *map(complex, oracle.KET[x])] for t, n, x in zip(times, counts, "HVDR", strict=True)]
    fit = kf.fit_state(kf.read(write(kwiat_text(rows, intensity))))
    assert oracle.bloch(fit.rho) == pytest.approx([0.2, 0.4, 0.6], abs=1e-3)


@pytest.mark.parametrize(("data", "conf"), [("pythonData.txt", "pythonConf.txt"), ("run3_DATA.txt", "run3_CONF.txt")])
def test_kwiat_configuration_is_found_beside_the_data(write, data, conf):
    rho = oracle.random_rho(4, rng := np.random.default_rng(2), 2, 0.1)
    efficiency = [1, 0.8, 0.7, 0.9]
    rows, intensity = kwiat_rows(rho, 2, rng, efficiency=np.array(efficiency))
    write(f"conf['nqubits'] = 2\nconf['ndetectors'] = 2\nconf['efficiency'] = np.array({efficiency})", conf)
    path = write(f"tomo_input = np.array({rows})\nintensity = np.array({intensity})", data)
    assert np.abs(kf.fit_state(kf.read(path)).rho - rho).max() < 1e-4


@pytest.mark.parametrize("detectors", [1, 2])
def test_a_kwiat_window_without_its_switch_is_asked_about(write, detectors):
    rho = oracle.random_rho(4, rng := np.random.default_rng(3), 2, 0.1)
    rows, intensity = kwiat_rows(rho, detectors, rng, window=200, rate=1e9)
    text = f"conf['nqubits'] = 2\nconf['ndetectors'] = {detectors}\nconf['window'] = {[200] * detectors**2}\n"
    path = write(text + f"tomo_input = np.array({rows})\nintensity = np.array({intensity})")
    with pytest.raises(kf.DataError, match="does not say whether"):
        kf.read(path)
    with_them, without = (np.abs(kf.fit_state(kf.read(path, window=ns)).rho - rho).max() for ns in (200, 0))
    assert with_them < 1e-4 < 1e-3 < without


@pytest.mark.parametrize("second", [5000, 0])
def test_kwiat_json_of_one_qubit_has_its_counts_first(write, second):
    entries = [{"basis": [x], "counts": [n, second]} for x, n in zip("HVDR", (8000, 2000, 6000, 7000), strict=True)]
    fit = kf.fit_state(kf.read(write(json.dumps({"n_qubits": 1, "n_detectors_per_qubit": 1, "data": entries}))))
    assert oracle.bloch(fit.rho) == pytest.approx([0.2, 0.4, 0.6], abs=1e-3)


def test_kwiats_web_form(write):
    """It has semicolons, dotted names, and the i before its number."""
    text = (
        "tomo_input=[[1.0,0,800,1.0,0],[1.0,0,200,0,1.0],[1.0,0,600,0.707,0.707],[1.0,0,300,0.707,-i0.707]];\n"
        "intensity=[1.0,1.0,1.0,1.0];conf.nqubits=1;\nconf.ndetectors=1;\nconf.bellstate=False;\nconf.rhostart=];"
    )
    assert oracle.bloch(kf.fit_state(kf.read(write(text))).rho) == pytest.approx([0.2, 0.4, 0.6], abs=1e-3)


def test_qucumbers_targets_and_shots_without_bases(write, tmp_path):
    ket = oracle.random_unitary(4, np.random.default_rng(0))[:, 0]
    np.savetxt(tmp_path / "psi.txt", np.column_stack([ket.real, ket.imag]))
    np.savetxt(tmp_path / "target_real.txt", oracle.outer(ket).real)
    np.savetxt(tmp_path / "target_imag.txt", oracle.outer(ket).imag)
    fit = kf.fit_state(kf.simulate(ket, shots=10**6))
    assert (
        fit.fidelity(tmp_path / "psi.txt").fitted > 0.999 and fit.fidelity(tmp_path / "target_real.txt").fitted > 0.999
    )
    assert "taken in Z" in kf.read(write("1 0 1\n0 0 1\n1 1 0\n", "ising_data.txt")).notes[0]
