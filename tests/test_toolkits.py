"""Objects of Qiskit, QuTiP and Cirq, and channels as bare matrices."""

import cirq
import numpy as np
import oracle
import pytest
import qutip
from qiskit import QuantumCircuit
from qiskit import quantum_info as info
from qiskit.circuit.library import CRYGate, CXGate

import ketfit as kf

RNG = np.random.default_rng(3)
KET = oracle.random_unitary(4, RNG)[:, 0]
GATE = oracle.random_unitary(4, RNG)
KRAUS = oracle.random_unitary(8, RNG)[:, :4].reshape(2, 4, 4)
SWAP = np.eye(4)[[0, 2, 1, 3]]
PAIR = [[2, 2], [2, 2]]
SHOTS = 10**7


def to_qiskit(matrix):
    return SWAP @ matrix @ SWAP


def state_fit(state):
    return kf.fit_state(kf.simulate(state, shots=SHOTS))


def gate_fit(gate):
    return kf.fit_process(kf.simulate_process(gate, shots=SHOTS))


@pytest.fixture(scope="module")
def channel():
    return gate_fit(KRAUS)


def circuit():
    made = QuantumCircuit(2)
    made.ry(0.9, 0)
    made.cx(0, 1)
    made.rx(0.5, 1)
    made.t(0)
    return made


@pytest.mark.parametrize("observable", [info.SparsePauliOp("IZ"), info.Pauli("IZ"), info.Operator.from_label("IZ")])
def test_a_qiskit_observable_on_a_qiskit_state(observable):
    assert state_fit(info.Statevector.from_label("01")).expect(observable).fitted == pytest.approx(-1, abs=1e-4)


@pytest.mark.parametrize(
    "observable",
    [
        info.SparsePauliOp(["YX", "IZ"], [1, 0.3]),
        qutip.tensor(qutip.sigmax(), qutip.sigmay()) + 0.3 * qutip.tensor(qutip.sigmaz(), qutip.qeye(2)),
        cirq.X(cirq.q(0)) * cirq.Y(cirq.q(1)) + 0.3 * cirq.Z(cirq.q(0)),
    ],
    ids=["qiskit", "qutip", "cirq"],
)
def test_an_observable_of_each_toolkit(observable):
    wanted = KET.conj() @ (oracle.pauli("XY") + 0.3 * oracle.pauli("ZI")) @ KET
    assert state_fit(KET).expect(observable).fitted == pytest.approx(wanted.real, abs=2e-3)


@pytest.mark.parametrize(
    "state",
    [
        info.Statevector(SWAP @ KET),
        info.DensityMatrix(SWAP @ KET),
        qutip.Qobj(KET, dims=[[2, 2], [1, 1]]),
        qutip.Qobj(oracle.outer(KET), dims=PAIR),
    ],
    ids=["statevector", "density matrix", "qutip ket", "qutip matrix"],
)
def test_a_state_wherever_one_is_taken(state, channel):
    assert state_fit(KET).fidelity(state).fitted > 0.999 and state_fit(state).fidelity(KET).fitted > 0.999
    assert channel.apply(state) == pytest.approx(sum(oracle.outer(k @ KET) for k in KRAUS), abs=3e-3)


def test_a_circuit_as_a_state_and_as_a_gate():
    unitary = to_qiskit(info.Operator(circuit()).data)
    assert state_fit(unitary[:, 0]).fidelity(circuit()).fitted > 0.999
    assert gate_fit(unitary).fidelity(circuit()).fitted > 0.999
    with pytest.raises(kf.DataError, match="it measures"):
        state_fit(KET).fidelity(circuit().measure_all(inplace=False))


def test_cnot_in_each_form():
    fit = gate_fit("cnot")
    for gate in ([info.Operator(CXGate())], CXGate(), cirq.CNOT, qutip.gates.cnot(), info.Clifford(CXGate())):
        assert fit.fidelity(gate).fitted > 0.999
    controlled = np.kron(np.diag([1, 0]), np.eye(2)) + np.kron(np.diag([0, 1]), cirq.unitary(cirq.ry(0.7)))
    assert gate_fit(controlled).fidelity(CRYGate(0.7)).fitted > 0.999


@pytest.mark.parametrize("form", [info.Kraus, info.Choi, info.Chi, info.PTM, info.SuperOp, info.Stinespring])
def test_a_qiskit_channel_in_each_form(channel, form):
    assert channel.fidelity(form(info.Kraus([to_qiskit(k) for k in KRAUS]))).fitted > 0.995


def test_lists_of_kraus_operators_and_qutip_channels(channel):
    operators = [qutip.Qobj(k, dims=PAIR) for k in KRAUS]
    whole = qutip.kraus_to_super(operators)
    for gate in (operators, whole, qutip.to_choi(whole), [info.Operator(to_qiskit(k)) for k in KRAUS]):
        assert channel.fidelity(gate).fitted > 0.995


def test_a_qutrit_channel():
    rng = np.random.default_rng(0)
    kraus = oracle.random_unitary(6, rng)[:, :3].reshape(2, 3, 3)
    kets = [oracle.random_unitary(3, rng)[:, 0] for _ in range(12)]
    effects = np.array([oracle.outer(row) for _ in range(5) for row in oracle.random_unitary(3, rng)])
    images = [sum(oracle.outer(k @ ket) for k in kraus) for ket in kets]
    counts = [kf.Counts.from_effects(effects, oracle.born(effects, rho), np.repeat(range(5), 3)) for rho in images]
    fit = kf.fit_process(kf.Counts.from_process([info.Statevector(ket) for ket in kets], counts))
    assert fit.fidelity(info.Choi(info.Kraus(list(kraus)))).fitted > 0.995


def test_lists_of_states_and_effects():
    kets = [oracle.random_unitary(4, np.random.default_rng(seed))[:, 0] for seed in range(24)]
    before = [info.Statevector(SWAP @ ket) for ket in kets]
    after = [state.evolve(info.Operator(to_qiskit(GATE))) for state in before]
    assert kf.fit_unitary(before, after).fidelity(GATE).fitted == pytest.approx(1)
    counts = [abs(np.vdot(ket, KET)) ** 2 for ket in kets]
    effects = [state.to_operator() for state in before]
    for data in (kf.Counts.from_projectors(before, counts), kf.Counts.from_effects(effects, counts)):
        assert data.qubits == 2 and kf.fit_state(data).fidelity(KET).fitted > 0.999


def bare_forms():
    own = info.Kraus(list(KRAUS))  # as bare arrays, Qiskit's forms do not depend on the order of the qubits
    return {
        "choi": info.Choi(own).data,
        "chi": info.Chi(own).data,
        "pauli-transfer": info.PTM(own).data,
        "superoperator-columns": info.SuperOp(own).data,
        "superoperator-rows": cirq.kraus_to_superoperator(KRAUS),
        "choi-output-first": cirq.kraus_to_choi(KRAUS),
    }


@pytest.mark.parametrize("form", bare_forms())
def test_a_bare_matrix_with_its_form_stated(channel, command, tmp_path, form):
    assert channel.fidelity(kf.Channel(bare_forms()[form], form)).fitted > 0.995
    np.save(tmp_path / "gate.npy", bare_forms()[form])
    channel.save(tmp_path / "fit.npz")
    shown = command("show", tmp_path / "fit.npz", "--target", f"{form}:{tmp_path / 'gate.npy'}", "--json")
    assert shown.records[0]["fidelity"]["fitted"] > 0.995


@pytest.mark.parametrize("seed", range(6))
def test_the_form_of_a_bare_matrix_is_never_guessed(seed):
    """Unitaries are the hard case: their Choi matrix is a channel either way round."""
    fit = gate_fit(unitary := oracle.random_unitary(2 + 2 * (seed % 2), np.random.default_rng(seed)))
    assert fit.fidelity(info.Choi(info.Kraus(unitary)).data).fitted > 0.999
    for matrix in (cirq.kraus_to_choi([unitary]), fit.chi, fit.pauli_transfer):
        with pytest.raises(kf.DataError, match=r"ketfit\.Channel"):
            fit.fidelity(matrix)


def test_whole_matrices_claim_no_subsystems():
    rng = np.random.default_rng(0)
    effects = np.array([oracle.outer(row) for _ in range(8) for row in oracle.random_unitary(4, rng)])
    counts = (1e6 * oracle.born(effects, oracle.outer(np.array([1, 0, 0, 1]) / 2**0.5))).round()
    fit = kf.fit_state(kf.Counts.from_effects(effects, counts))
    assert "qubit" not in str(fit).lower() and "concurrence" not in str(fit).lower()
    assert fit.concurrence().fitted > 0.99
    assert "Concurrence" in str(kf.fit_state(kf.Counts.from_effects(effects, counts, dims=(2, 2))))


def test_levels_are_not_taken_for_qubits():
    kets = [oracle.random_unitary(4, np.random.default_rng(seed))[:, 0] for seed in range(24)]
    counts = [abs(np.vdot(ket, KET)) ** 2 for ket in kets]
    fit = kf.fit_state(kf.Counts.from_projectors(kets, counts, dims=(4,)))
    assert fit.fidelity(info.Statevector(KET, dims=(4,))).fitted > 0.999
    for call in (
        lambda: fit.fidelity(info.Statevector(KET)),
        lambda: fit.expect(info.Operator(np.diag([0, 1, 2, 3]))),
        lambda: kf.Counts.from_projectors([info.Statevector(ket) for ket in kets], counts, dims=(4,)),
    ):
        with pytest.raises(kf.DataError, match=r"subsystems \(2, 2\)"):
            call()


def test_gates_in_a_row_are_not_taken_for_kraus_operators():
    with pytest.raises(kf.DataError, match="give their product or a circuit"):
        gate_fit("h").fidelity([cirq.H(cirq.q(0)), cirq.S(cirq.q(0))])


def test_states_of_cirq():
    first, second = cirq.LineQubit.range(2)
    made = cirq.Circuit(cirq.H(first), cirq.S(first), cirq.X(second))
    fit = state_fit("RV")
    for state in (
        made,
        cirq.KET_IMAG(first) * cirq.KET_ONE(second),
        cirq.quantum_state(oracle.ket("RV"), qid_shape=(2, 2)),
        cirq.Simulator().simulate(made),
        cirq.DensityMatrixSimulator().simulate(made),
    ):
        assert fit.fidelity(state).fitted > 0.999
    assert fit.fidelity(made + cirq.amplitude_damp(0.3)(second)).fitted == pytest.approx(0.7, abs=0.01)
    assert fit.expect(cirq.ProjectorString({second: 1, first: 0})).fitted == pytest.approx(0.5, abs=0.01)
