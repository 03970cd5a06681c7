"""Designs: their circuits on simulators, what comes back, and their shots."""

from collections import Counter
from types import SimpleNamespace

import cirq
import numpy as np
import oracle
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, qasm3, transpile
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError
from qiskit_aer.primitives import SamplerV2

import ketfit as kf


def lopsided(qubits=3):
    circuit = QuantumCircuit(qubits)
    for qubit in range(qubits):
        circuit.u(0.5 + 0.6 * qubit, 0.9 * qubit + 0.4, 0, qubit)
    circuit.cx(0, 1)
    circuit.t(1)
    return circuit


def ket_of(circuit):
    return Statevector(circuit).reverse_qargs().data


def sampled(circuits, shots=500, noise=None):
    return SamplerV2(seed=1, options={"backend_options": {"noise_model": noise}}).run(circuits, shots=shots).result()


def fidelity(data, ket):
    return kf.fit_state(data).fidelity(ket).fitted


def test_every_form_of_qiskits_results_gives_the_same_counts():
    circuit = lopsided()
    circuit.add_register(ClassicalRegister(2, "own"))
    design = kf.Design.state(3)
    circuits = design.circuits(circuit)
    result = sampled(circuits)
    arrays = [each.data.ketfit for each in result]
    data = design.read(result)
    assert fidelity(data, ket_of(lopsided())) > 0.98
    for form in (
        arrays,
        list(result)[::-1],
        [each.get_counts() for each in arrays],
        [each.get_bitstrings() for each in arrays],
    ):
        assert np.array_equal(design.read(form).counts, data.counts)
    job = AerSimulator(seed_simulator=0).run(circuits)
    for form in (job.result().get_counts(), list(map(dict, job.result().get_counts()))):
        assert np.array_equal(design.read(form).counts, design.read(job).counts)
    assert fidelity(design.read(job), ket_of(lopsided())) > 0.98


def test_wide_bit_arrays_keep_their_order():
    circuit = QuantumCircuit(11)
    circuit.x([0, 1, 9])
    design = kf.Design.state(11, bases=["Z" * 11])
    assert kf.estimate(design.read(sampled(design.circuits(circuit)))).fidelity("11000000010").value == 1


def test_a_gate_on_two_qubits_of_five_with_readout_error():
    gate = lopsided(2)
    noise = NoiseModel()
    noise.add_readout_error(ReadoutError([[0.97, 0.03], [0.15, 0.85]]), [3])
    design = kf.Design.process([3, 1], readout=True)
    circuit = QuantumCircuit(5).compose(gate, [3, 1])
    circuit.h(0)
    data = design.read(sampled(design.circuits(circuit), 300, noise))
    found = kf.fit_process(data).fidelity(gate)
    assert found.high == 1 and found.value > 0.96 and kf.fit_process(data.raw).fidelity(gate).high < 0.93


@pytest.mark.parametrize("design", [kf.Design.state(2), kf.Design.random(2, 30), kf.Design.random(2, 40, axes="pauli")])
def test_cirq_and_qasm_measure_what_the_design_says(design):
    unitary = oracle.random_unitary(4, np.random.default_rng(0))
    circuit = cirq.Circuit(cirq.MatrixGate(unitary).on(cirq.GridQubit(0, 1), cirq.GridQubit(2, 0)))
    results = cirq.Simulator(seed=0).run_batch(design.circuits(circuit), repetitions=500)
    data = design.read(results)
    assert fidelity(data, unitary[:, 0]) > 0.98
    assert np.array_equal(design.read([each.histogram(key="ketfit") for (each,) in results]).counts, data.counts)
    for texts in (design.circuits(qasm3.dumps(lopsided(2))), design.circuits(lopsided(2), qasm=True)):
        assert fidelity(design.read(sampled(list(map(qasm3.loads, texts)))), ket_of(lopsided(2))) > 0.98


def test_every_input_is_prepared_as_labelled():
    line = cirq.LineQubit(2)
    design = kf.Design.process([2], inputs="HVDARL")
    circuit = cirq.Circuit(cirq.rx(0.7)(line), cirq.T(line))
    fit = kf.fit_process(design.read(cirq.Simulator(seed=0).run_batch(design.circuits(circuit), repetitions=2000)))
    assert fit.fidelity(circuit).fitted > 0.99 and not fit.goodness_of_fit().flagged


def test_strings_of_unknown_order_are_judged_by_the_counts():
    counts = [each.data.ketfit.get_counts() for each in sampled(kf.Design.state(3).circuits(lopsided()))]
    brakets = [SimpleNamespace(measurement_counts=Counter({k[::-1]: v for k, v in each.items()})) for each in counts]
    for form in (counts, brakets):
        assert fidelity(kf.Design.state(3).read(form), ket_of(lopsided())) > 0.98
    counts = [each.data.ketfit.get_counts() for each in sampled(kf.Design.random(2, 20).circuits(lopsided(2)))]
    with pytest.raises(kf.DataError, match="do not show their order"):
        kf.Design.random(2, 20).read(counts)
    assert fidelity(kf.Design.random(2, 20).read(counts, reverse="outcomes"), ket_of(lopsided(2))) > 0.98


def test_a_saved_design_reads_the_next_days_results(tmp_path):
    design = kf.Design.random([2, 0], 15, readout=True)
    result = sampled(design.circuits(lopsided()))
    design.save(tmp_path / "design.npz")
    opened = kf.load(tmp_path / "design.npz")
    for form in (result, [each.data.ketfit.get_counts() for each in result]):
        assert np.array_equal(opened.read(form).counts, design.read(result).counts)
    with pytest.raises(kf.DataError, match="another design"):
        kf.Design.random([2, 0], 15, readout=True, seed=1).read(result)
    for other in (kf.Design.state(2), kf.fit_state(kf.simulate("H"))):
        with pytest.raises(kf.DataError, match="overwrite"):
            other.save(tmp_path / "design.npz")


def test_a_large_stabiliser_state_and_a_ghz_state():
    line = cirq.LineQubit.range(12)
    graph = cirq.Circuit(
        cirq.H.on_each(line), map(cirq.CZ, line, line[1:], strict=False), cirq.S(line[2]), cirq.Y(line[0])
    )
    design = kf.Design.fidelity(graph, settings=30)
    data = design.read(cirq.StabilizerSampler(seed=0).run_batch(design.circuits(graph), repetitions=3))
    assert kf.estimate(data).fidelity(graph).value == 1
    assert kf.estimate(data).fidelity(cirq.final_state_vector(graph, dtype=complex)).value == 1

    ghz = QuantumCircuit(9)
    ghz.h(0)
    ghz.p(1.1, 0)
    ghz.cx(0, range(1, 9))
    design = kf.Design.parity(9, phase=1.1)
    assert kf.estimate(design.read(sampled(design.circuits(ghz)))).fidelity(ket_of(ghz)).low > 0.98


def test_a_gate_set_runs_each_gate_apart():
    gates = {name: QuantumCircuit(2) for name in ("Gx", "Gy")}
    gates["Gx"].rx(1.6, 1)
    gates["Gy"].ry(np.pi / 2, 1)
    design = kf.Design.gate_set("Gx,Gy", 4, qubits=[1])
    circuits = design.circuits(gates)
    assert transpile(circuits[design.labels.index("(Gx)^4")], optimization_level=3).count_ops()["rx"] == 4
    assert kf.fit_gate_set(design.read(sampled(circuits)))["Gx"].rotation_angle().value == pytest.approx(1.6, abs=0.012)


@pytest.mark.parametrize(("target", "qubits", "true"), [("ghz", 4, 0.98), (kf.random_state(2, seed=3), 2, 0.8)])
def test_the_planned_shots_give_the_precision(target, qubits, true):
    design = kf.Design.fidelity(target, qubits, precision=0.01, expected=true)
    rho = kf.noisy_state(target, qubits, noise=(1 - true) / (1 - 0.5**qubits))
    rng = np.random.default_rng(0)
    chances = dict(zip(oracle.words("XYZ", qubits), oracle.pauli_table(rho, 1), strict=True))
    widths = []
    for _ in range(8):
        drawn = (
            rng.multinomial(shots, chances[basis]) for basis, shots in zip(design.labels, design.shots, strict=True)
        )
        counts = [dict(zip(oracle.words("01", qubits), each, strict=True)) for each in drawn]
        found = kf.fit_state(design.read(counts, reverse="none")).fidelity(target)
        widths.append((found.high - found.low) / 2)
    assert np.mean(widths) == pytest.approx(0.01, rel=0.2)


def test_a_first_round_refines_the_plan():
    first = kf.fit_state(kf.simulate("ghz", 3, noise=0.3, noise_model="dephasing"))
    refined = kf.Design.fidelity("ghz", 3, precision=0.02, expected=first)
    shots = dict(zip(refined.labels, refined.shots, strict=True))
    assert set(shots) == {"ZZZ", "XXX", "XYY", "YXY", "YYX"}
    assert shots["ZZZ"] < shots["XXX"] / 2  # dephasing leaves the Z outcomes certain


def test_the_command_plans_a_table_that_is_read_once_filled(command, tmp_path):
    path = tmp_path / "plan.csv"
    said = command("plan", "--target", "bell", "--precision", 0.01, "--out", path).stdout
    assert "in 3 bases" in said and "# Measure YY " in path.read_text()
    path.write_text(path.read_text().replace(",\n", ",25\n"))
    assert kf.fit_state(kf.read(path)).fidelity("bell").value == pytest.approx(0.25, abs=0.02)


def test_a_table_of_random_axes_is_read_as_the_design_would():
    design = kf.Design.random(2, 12)
    comment, header, *rows = design.table().splitlines()
    seen = np.random.default_rng(0).integers(20, 60, (12, 4))
    words = oracle.words("01", 2)
    lines = [
        f"{row[:-1]}{word},{count}"
        for row, each in zip(rows, seen, strict=True)
        for word, count in zip(words, each, strict=True)
    ]
    with open("axes.csv", "w") as file:
        print(comment, header, *lines, sep="\n", file=file)
    direct = design.read([dict(zip(words, each, strict=True)) for each in seen], reverse="none")
    assert np.allclose(kf.fit_state(kf.read("axes.csv"), "linear").rho, kf.fit_state(direct, "linear").rho, atol=1e-5)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def measured(circuit):
    return circuit.measure_all(inplace=False)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: kf.Design.state(2).circuits(lopsided()), "name the ones to measure"),
        (lambda: kf.Design.state([0, 3]).circuits(lopsided()), "only 3 qubits"),
        (lambda: kf.Design.state(3).circuits(measured(lopsided())), "remove_final_measurements"),
        (lambda: kf.Design.state(1).circuits("OPENQASM 2.0;\nqreg q[1];"), "OpenQASM 3"),
        (lambda: kf.Design.state([1, 1]), "once|distinct|different"),
        (lambda: kf.Design.state(40), "Design.random"),
        (lambda: kf.Design.state(1).read([{"0": 5}]), "each of the design's 3 circuits, got 1"),
        (lambda: kf.Design.state(1).read([{"00": 5}] * 3), "outcomes of 2 bits"),
        (lambda: kf.Design.state(1).read([{"0": -5, "1": 9}] * 3), "count"),
        (lambda: kf.Design.state(1).read("result"), "what a sampler returned"),
        (lambda: kf.Design.gate_set("Gx,Gy", 2).circuits(lopsided()), "a circuit for each of Gx"),
        (lambda: kf.Design.fidelity("ghz"), "how many qubits"),
        (lambda: kf.Design.fidelity("w", 12), "only a stabiliser state"),
        (lambda: kf.Design.fidelity(np.eye(2) / 2), "pure target"),
    ],
)
def test_bad_input_is_refused(work, message):
    with pytest.raises(kf.DataError, match=message):
        work()


@pytest.mark.parametrize("toolkit", ["qiskit", "cirq"])
def test_the_circuit_as_a_target_follows_the_designs_order(toolkit):
    import cirq
    from qiskit import QuantumCircuit
    from qiskit.primitives import StatevectorSampler

    def run(design, circuit):
        circuits = design.circuits(circuit)
        if toolkit == "cirq":
            return design.read(cirq.Simulator(seed=1).run_batch(circuits, repetitions=300))
        return design.read(StatevectorSampler(seed=np.random.default_rng(1)).run(circuits, shots=300))

    if toolkit == "cirq":
        line = cirq.LineQubit.range(4)
        gate = cirq.Circuit(cirq.rx(0.9)(line[3]), cirq.CNOT(line[3], line[1]), cirq.H(line[1]))
        larger = gate + cirq.Circuit(cirq.CNOT(line[3], line[0]))
    else:
        gate = QuantumCircuit(4)
        gate.rx(0.9, 3)
        gate.cx(3, 1)
        gate.h(1)
        larger = gate.copy()
        larger.cx(3, 0)
    process = kf.fit_process(run(kf.Design.process([3, 1]), gate))
    assert process.fidelity(gate).fitted > 0.97
    assert process.error_budget(gate).infidelity.fitted < 0.03
    assert kf.fit_state(run(kf.Design.state([3, 1]), larger)).fidelity(larger).fitted > 0.97
    assert kf.estimate(run(kf.Design.fidelity(gate, [3, 1]), gate)).fidelity(gate).value > 0.95
