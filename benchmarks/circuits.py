"""From a circuit to a result.

python benchmarks/circuits.py peer          # beside Qiskit Experiments, which the dev extra installs
python benchmarks/circuits.py precision [--runs 40]
python benchmarks/circuits.py coverage [--runs 20]
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import cirq
import numpy as np
from harness import header, ratio, row, seconds
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import DensityMatrix, Operator, Statevector, SuperOp, partial_trace, process_fidelity
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error
from qiskit_aer.primitives import SamplerV2
from qiskit_experiments.framework import ExperimentData
from qiskit_experiments.library import ProcessTomography, StateTomography

import ketfit as kf

SHOTS = 1000
PRECISION = 0.01
GATE_NOISE = 0.02  # depolarising, after each two-qubit gate


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def ours(circuit: QuantumCircuit, is_process: bool) -> tuple[float, float]:
    """To the fitted fidelity, and to its interval. The sampler's time is left out."""
    make, fit = (kf.Design.process, kf.fit_process) if is_process else (kf.Design.state, kf.fit_state)
    design, planning = timed(lambda: make(circuit.num_qubits))
    circuits, building = timed(lambda: design.circuits(circuit))
    result = SamplerV2().run(circuits, shots=SHOTS).result()
    fidelity, fitting = timed(lambda: fit(design.read(result)).fidelity(circuit))
    return planning + building + fitting, planning + building + fitting + timed(lambda: fidelity.low)[1]


def theirs(circuit: QuantumCircuit, is_process: bool) -> float:
    """With its default linear fit, and no interval. Transpiling is left out too."""
    experiment, planning = timed(lambda: (ProcessTomography if is_process else StateTomography)(circuit))
    circuits, building = timed(experiment.circuits)
    result = AerSimulator().run(transpile(circuits, AerSimulator(), optimization_level=0), shots=SHOTS).result()

    def analyse() -> None:
        data = ExperimentData(experiment)
        data.add_data(result)
        found = experiment.analysis.run(data).block_for_results().analysis_results(dataframe=True)
        assert found["name"].str.contains("fidelity").any()

    return planning + building + timed(analyse)[1]


def peer() -> None:
    header("Job", "ketfit", "With the interval", "Qiskit Experiments", "Ratio", "With the interval")
    for name, qubits, is_process in (("State of 5 qubits", 5, False), ("Process on 3 qubits", 3, True)):
        circuits = [transpile(random_circuit(qubits, 4, seed=seed), basis_gates=["u", "cx"]) for seed in range(3)]
        runs = [(*ours(each, is_process), theirs(each, is_process)) for each in circuits]
        fit, whole, other = map(statistics.median, zip(*runs, strict=True))
        row(name, seconds(fit), seconds(whole), seconds(other), ratio(other, fit), ratio(other, whole))


def drawn(bases: list[str], shots: list[int], rho: np.ndarray, seed: int) -> kf.Counts:
    blank = kf.Counts.from_shots(bases, np.zeros((len(bases), len(bases[0])), int), shots)
    return kf.simulate_like(blank, rho, seed=seed)


def precision(runs: int) -> None:
    header(
        "Target, and its true fidelity",
        "Bases",
        "Shots",
        "Half-width over the asked",
        "Coverage",
        "Even shots over these",
    )
    for name, target, qubits, fidelity in (
        ("Bell", "bell", 2, 0.9),
        ("Random, 3 qubits", kf.random_state(3, seed=1), 3, 0.8),
        ("GHZ, 4 qubits", "ghz", 4, 0.95),
        ("GHZ, 4 qubits", "ghz", 4, 0.99),
        ("W, 5 qubits", "w", 5, 0.95),
    ):
        rho = kf.noisy_state(target, qubits, noise=(1 - fidelity) / (1 - 0.5**qubits))
        design = kf.Design.fidelity(target, qubits, precision=PRECISION, expected=fidelity)
        found = [
            kf.fit_state(drawn(design.labels, design.shots, rho, 100 + seed)).fidelity(target) for seed in range(runs)
        ]
        half = np.mean([each.high - each.low for each in found]) / 2
        even = float(sum(design.shots))
        for _ in range(3):  # until all bases, with equal shots, have that width
            fits = (
                kf.fit_state(kf.simulate(rho, shots=round(even / 3**qubits), seed=seed)) for seed in range(runs // 4)
            )
            even *= (np.mean([fit.fidelity(target).interval.width for fit in fits]) / 2 / half) ** 2
        covered = np.mean([each.low <= fidelity <= each.high for each in found])
        total = sum(design.shots)
        row(
            f"{name}, {fidelity}",
            len(design),
            f"{total:,}",
            f"{half / PRECISION:.2f}",
            f"{covered:.0%}",
            f"{even / total:.1f}",
        )


def noisy_sampler(seed: int) -> SamplerV2:
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(GATE_NOISE, 2), ["cx", "cz"])
    model.add_all_qubit_readout_error(ReadoutError([[0.99, 0.01], [0.03, 0.97]]))
    return SamplerV2(seed=seed, options={"backend_options": {"noise_model": model}})


def with_noise(circuit: QuantumCircuit) -> QuantumCircuit:
    noisy = circuit.copy_empty_like()
    for step in circuit.data:
        noisy.append(step)
        if len(step.qubits) == 2:
            noisy.append(depolarizing_error(GATE_NOISE, 2).to_quantumchannel().to_instruction(), step.qubits)
    return noisy


def on_aer(seed: int) -> Iterator[tuple[str, kf.Estimate, float]]:
    def run(design: kf.Design, circuit: QuantumCircuit, shots: int) -> kf.Counts:
        calibration = [4000] * 2
        each = zip(design.circuits(circuit), [shots] * (len(design) - 2) + calibration, strict=True)
        return design.read(noisy_sampler(seed * 10**6).run([(own, None, count) for own, count in each]).result())

    def drawn_circuit(qubits: int) -> QuantumCircuit:
        return transpile(
            random_circuit(qubits, 3, max_operands=2, seed=seed), basis_gates=["u", "cx"], optimization_level=0
        )

    state = drawn_circuit(3)
    truth = DensityMatrix(with_noise(state)).expectation_value(Statevector(state).to_operator()).real
    yield "3-qubit state", kf.fit_state(run(kf.Design.state(3, readout=True), state, SHOTS)).fidelity(state), truth

    gate = drawn_circuit(2)
    data = run(kf.Design.process([3, 1], readout=True), QuantumCircuit(5).compose(gate, [3, 1]), 300)
    yield (
        "2-qubit gate",
        kf.fit_process(data).fidelity(gate),
        process_fidelity(SuperOp(with_noise(gate)), Operator(gate)),
    )

    wide = drawn_circuit(5)
    purity = partial_trace(DensityMatrix(with_noise(wide)), [1, 2, 4]).purity().real
    data = run(kf.Design.random(5, 200, readout=True, seed=seed), wide, 100)
    yield "Rényi entropy", kf.estimate(data).renyi2([0, 3]), -np.log2(purity)

    graph = QuantumCircuit(20)
    graph.h(range(20))
    edges = [(q, q + 1) for q in range(19)] + [(0, 7), (3, 15)]
    for edge in edges:
        graph.cz(*edge)
    data = run(kf.Design.fidelity(graph, settings=100, readout=True, seed=seed), graph, 50)
    yield "20-qubit graph state", kf.estimate(data).fidelity(graph), graph_fidelity(edges)


def graph_fidelity(edges: list[tuple[int, int]]) -> float:
    """The chance that the errors, carried to the end as Z errors, cancel."""
    import stim

    noisy = "H " + " ".join(map(str, range(20)))
    noisy += "".join(f"\nCZ {a} {b}\nDEPOLARIZE2({GATE_NOISE * 15 / 16}) {a} {b}" for a, b in edges)
    undone = "".join(f"\nCZ {a} {b}" for a, b in edges) + "\nMX " + " ".join(map(str, range(20)))
    return float(1 - stim.Circuit(noisy + undone).compile_sampler(seed=0).sample(10**6).any(axis=1).mean())


def on_cirq(seed: int) -> Iterator[tuple[str, kf.Estimate, float]]:
    def run(design: kf.Design, circuit: cirq.Circuit, shots: int, sampler: Any = None) -> kf.Counts:
        return design.read(
            (sampler or cirq.Simulator(seed=seed)).run_batch(design.circuits(circuit), repetitions=shots)
        )

    def drawn_circuit(qubits: list[cirq.LineQubit]) -> cirq.Circuit:
        unitary = cirq.testing.random_unitary(2 ** len(qubits), random_state=seed)
        return cirq.Circuit(cirq.MatrixGate(unitary).on(*qubits))

    line = cirq.LineQubit.range(20)
    state = drawn_circuit(line[:3])
    yield "3-qubit state", kf.fit_state(run(kf.Design.state(3), state, SHOTS)).fidelity(state), 1
    gate = drawn_circuit([line[1], line[3]])
    yield "2-qubit gate", kf.fit_process(run(kf.Design.process([1, 3]), gate + cirq.H(line[4]), 300)).fidelity(gate), 1
    wide = drawn_circuit(line[:5])
    part = cirq.density_matrix_from_state_vector(cirq.final_state_vector(wide), [0, 3])
    data = run(kf.Design.random(5, 200, seed=seed), wide, 100)
    yield "Rényi entropy", kf.estimate(data).renyi2([0, 3]), -np.log2(np.trace(part @ part).real)
    graph = cirq.Circuit(
        cirq.H.on_each(line), map(cirq.CZ, line, line[1:], strict=False), cirq.CZ(line[0], line[7]), cirq.S(line[2])
    )
    data = run(kf.Design.fidelity(graph, settings=30, seed=seed), graph, 3, cirq.StabilizerSampler(seed=seed))
    yield "20-qubit graph state", kf.estimate(data).fidelity(graph), 1


def coverage(runs: int) -> None:
    header("Job", "Simulator", "Covered", "Median half-width")
    for simulator, jobs in (("Aer, with noise", on_aer), ("Cirq", on_cirq)):
        found: dict[str, list[tuple[bool, float]]] = {}
        for seed in range(runs):
            for name, estimate, truth in jobs(seed):
                covers = estimate.low - 1e-9 <= truth <= estimate.high + 1e-9
                found.setdefault(name, []).append((covers, (estimate.high - estimate.low) / 2))
        for name, own in found.items():
            covered, widths = zip(*own, strict=True)
            row(name, simulator, f"{sum(covered)} of {runs}", f"{statistics.median(widths):.3f}")


def main() -> None:
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("peer", "precision", "coverage"))
    parser.add_argument("--runs", type=int)
    options = parser.parse_args()
    if options.part == "peer":
        peer()
    elif options.part == "precision":
        precision(options.runs or 40)
    else:
        coverage(options.runs or 20)


if __name__ == "__main__":
    main()
