"""Real runs of Qiskit Experiments on Aer, with asymmetric states."""

import json
import warnings

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit import quantum_info as info

import ketfit as kf

with warnings.catch_warnings(action="ignore"):  # Qiskit's own deprecations
    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import NoiseModel, ReadoutError
    from qiskit_experiments import framework, library
    from qiskit_experiments.library.tomography import basis


def circuit(qubits=2, turn=0.9):
    made = QuantumCircuit(qubits)
    for qubit in range(qubits):
        made.ry(turn + 0.6 * qubit, qubit)
        made.p(0.4 + qubit, qubit)
    for qubit in range(1, qubits):
        made.crx(0.8, qubit - 1, qubit)
    return made


def run(experiment, readout=False, shots=8000):
    noise = NoiseModel()
    for qubit, (up, down) in enumerate([(0.02, 0.25), (0.12, 0.03), (0.2, 0.15)] if readout else []):
        noise.add_readout_error(ReadoutError([[1 - up, up], [down, 1 - down]]), [qubit])
    with warnings.catch_warnings(action="ignore"):
        backend = AerSimulator(seed_simulator=1, noise_model=noise, max_parallel_threads=1)
        return experiment.run(backend, analysis=None, shots=shots).block_for_results()


def as_json(data, write):
    with warnings.catch_warnings(action="ignore"):
        return write(json.dumps(data, cls=framework.ExperimentEncoder), "run.json")


def fidelity(data, target):
    return (kf.fit_process(data) if data.inputs else kf.fit_state(data)).fidelity(target).fitted


def state_of(made, qubits):
    """Qubit k is `qubits[k]`, in ketfit's order."""
    n = made.num_qubits
    ket = info.Statevector(made).data.reshape((2,) * n).T
    rows = ket.transpose([*qubits, *(q for q in range(n) if q not in qubits)]).reshape(2 ** len(qubits), -1)
    return rows @ rows.conj().T


def test_a_batch_gives_a_data_set_for_each_child(write, command):
    bell = QuantumCircuit(2)
    bell.h(0)
    bell.cx(0, 1)
    circuits = [bell, QuantumCircuit(2), circuit()]
    data = run(framework.BatchExperiment([library.StateTomography(each) for each in circuits]))
    for source in (data, data.data(), as_json(data, write)):
        with pytest.raises(kf.DataError, match=r"3 experiments.*child=0"):
            kf.read(source)
        assert min(fidelity(kf.read(source, child=k), each) for k, each in enumerate(circuits)) > 0.99
        assert list(kf.read_groups(source)) == [0, 1, 2]
    assert len(kf.fit_many([data])) == len(command("state", as_json(data, write), "--json").records) == 3


def test_parallel_children_inside_a_batch(write):
    circuits = [circuit(2), circuit(1, 2.0), circuit(1, 0.4)]
    side_by_side = [
        library.StateTomography(circuits[0], physical_qubits=[2, 0]),
        library.ProcessTomography(circuits[1], physical_qubits=[1]),
    ]
    data = run(
        framework.BatchExperiment([framework.ParallelExperiment(side_by_side), library.StateTomography(circuits[2])])
    )
    for source in (data, as_json(data, write)):
        assert min(fidelity(each, circuits[k]) for k, each in kf.read_groups(source).items()) > 0.99


@pytest.mark.parametrize(("size", "measured"), [(2, [1, 0]), (3, [2, 0]), (3, [1])])
def test_a_calibration_corrects_the_qubits_that_were_measured(write, size, measured):
    data = run(
        library.MitigatedStateTomography(circuit(size), measurement_indices=measured), readout=True, shots=40_000
    )
    for source in (data, as_json(data, write)):
        fit = kf.fit_state(kf.read(source))
        assert np.abs(fit.rho - state_of(circuit(size), measured)).max() < 0.02
        assert np.abs(fit.uncorrected.rho - state_of(circuit(size), measured)).max() > 0.04


def turned(*angles):
    made = QuantumCircuit(1)
    made.u(*angles, 0)
    return made


OWN = [turned(0, 0, 0), turned(1.9, 0, 0.3), turned(1.2, 2.1, 1.7), turned(1.6, 4.2, -1)]


def test_bases_of_its_own(write):
    prepared = basis.LocalPreparationBasis("own", OWN)
    measured = basis.LocalMeasurementBasis("own", OWN[:3])
    for experiment in (
        library.ProcessTomography(circuit(1), preparation_basis=prepared),
        library.ProcessTomography(
            circuit(1), preparation_basis=basis.Pauli6PreparationBasis(), measurement_basis=measured
        ),
        library.StateTomography(circuit(2), measurement_basis=measured),
    ):
        data = run(experiment, shots=40_000)
        assert fidelity(kf.read(data), circuit(experiment.num_qubits)) > 0.99
        with pytest.raises(kf.DataError, match="of its own"):
            kf.read(as_json(data, write))


@pytest.mark.parametrize("condition", [0, 1, "0", [1]])
def test_a_condition(condition):
    made = QuantumCircuit(2, 1).compose(circuit())
    made.measure(0, 0)
    data = run(library.StateTomography(made, measurement_indices=[1], conditional_circuit_clbits=True), shots=40_000)
    wanted = info.Statevector(circuit()).data.reshape(2, 2)[:, int(np.ravel(condition)[0])]
    assert fidelity(kf.read(data, condition=condition), wanted) > 0.99


@pytest.mark.parametrize(("prepared", "measured"), [([0, 1], [1]), ([1], [1, 0])])
def test_other_qubits_measured_than_prepared(prepared, measured):
    data = run(library.ProcessTomography(circuit(), preparation_indices=prepared, measurement_indices=measured))
    fit = kf.fit_process(kf.read(data))
    sent = QuantumCircuit(2)
    sent.u(1.1, 0.7, 0, 1)
    if len(prepared) == 2:
        sent.u(2.0, -0.4, 0, 0)
    assert np.abs(fit.apply(state_of(sent, prepared)) - state_of(sent.compose(circuit()), measured)).max() < 0.03


def test_a_child_does_not_borrow_anothers_calibration():
    children = [kind(circuit(1)) for kind in (library.StateTomography, library.MitigatedStateTomography)]
    plain, mitigated = kf.read_groups(run(framework.BatchExperiment(children), readout=True, shots=100)).values()
    assert not plain.apparatus and mitigated.apparatus
