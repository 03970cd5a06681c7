"""Process tomography against independent channels, and Qiskit's forms of them."""

import numpy as np
import oracle
import pytest
import qutip
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit, quantum_info

import ketfit as kf
from ketfit.report.views import view

RX = np.cos(0.35) * oracle.I2 - 1j * np.sin(0.35) * oracle.X
DAMPED = [RX @ [[1, 0], [0, 0.7**0.5]], RX @ [[0, 0.3**0.5], [0, 0]]]
CNOT = np.eye(4)[[0, 1, 3, 2]]


def through(kraus, rho):
    return sum(k @ rho @ k.conj().T for k in kraus)


def choi_of(kraus):
    units = np.eye(len(kraus[0]) ** 2).reshape(-1, *kraus[0].shape)
    return sum(np.kron(unit, through(kraus, unit)) for unit in units)


def random_kraus(size, rank, rng):
    return list(oracle.random_unitary(size * rank, rng)[:, :size].reshape(rank, size, size))


def measured(kraus, shots, rng=None, letters="HVDR"):
    labels = oracle.words(letters, len(kraus[0]).bit_length() - 1)
    return labels, np.array(
        [oracle.pauli_table(through(kraus, oracle.outer(oracle.ket(x))), shots, rng) for x in labels]
    )


def trace_output(matrix):
    size = round(len(matrix) ** 0.5)
    return np.einsum("iaja->ij", matrix.reshape((size,) * 4))


def assert_channel(fit):
    assert np.abs(trace_output(fit.choi) - np.eye(fit.dimension)).max() < 1e-12
    assert np.linalg.eigvalsh(fit.choi)[0] > -1e-12


@settings(max_examples=80)
@given(
    st.integers(1, 2),
    st.sampled_from([1, 2, 4, "clifford"]),
    st.sampled_from([1, 10, 1000, 10**6, 10**9]),
    st.sampled_from(["HVDR", "HVDARL", "HD"]),
    st.integers(0, 2**32),
)
def test_every_fit_is_a_certified_channel(qubits, rank, shots, letters, seed):
    rng, size = np.random.default_rng(seed), 2**qubits
    kraus = [CNOT if qubits == 2 else oracle.Y] if rank == "clifford" else random_kraus(size, rank, rng)
    labels, counts = measured(kraus, shots, rng, letters)
    fit = kf.fit_process(kf.Counts.from_process(labels, counts))
    assert_channel(fit)
    outputs = oracle.row_effects(oracle.measure(np.eye(size) / size, oracle.words("XYZ", qubits), 1))
    effects = np.array([np.kron(oracle.outer(oracle.ket(x)).T, e) for x in labels for e in outputs])[counts.ravel() > 0]
    seen, p = counts[counts > 0], oracle.born(effects, fit.choi)
    r = np.tensordot(seen / p, effects, 1)
    multiplier = trace_output(r @ fit.choi + fit.choi @ r) / 2
    assert size * np.linalg.eigvalsh(r - np.kron(multiplier, np.eye(size)))[-1] <= 1.001 * oracle.tolerance(seen.sum())
    assert fit.converged and fit.log_likelihood == pytest.approx(seen @ np.log(p))


def test_both_halves_of_the_trace_constraint_hold():
    assert_channel(kf.fit_process(kf.Counts.from_process(*measured(DAMPED, 200, np.random.default_rng(0)))))


def test_a_nearly_ideal_gate_stays_positive():
    fit = kf.fit_process(kf.simulate_process("cz", noise=0.001, shots=100))
    assert_channel(fit)
    assert 0.97 < fit.fidelity("cz").fitted <= 1


def test_cnot_is_not_its_reverse_and_the_hint_works(command, write):
    labels, counts = measured([CNOT], 64)
    rows = [
        (x, b, *n)
        for x, table in zip(labels, counts.round(), strict=True)
        for b, n in zip(oracle.words("XYZ", 2), table, strict=True)
    ]
    path = write(oracle.csv("input,basis,00,01,10,11", rows))
    (right,) = command("process", path, "-t", "cnot", "--json").records
    (wrong,) = command("process", path, "-t", "cnot-reversed", "--json").records
    assert (right["fidelity"]["fitted"], wrong["fidelity"]["fitted"]) == pytest.approx((1, 1 / 16), abs=1e-4)
    assert "--reverse both" in wrong["warnings"][0]
    assert (
        command("process", path, "-t", "cnot-reversed", "--reverse", "both", "--json").records[0]["fidelity"]["fitted"]
        > 0.999
    )
    with pytest.raises(kf.DataError, match="reverse='outcomes'"):
        kf.read(write(oracle.csv("input,basis,00,10,01,11", rows)))


def test_the_quarter_wave_plate(lab_data, command):
    words = ("process", lab_data / "waveplates/process.csv", "-t", lab_data / "waveplates/process_target.npy", "--json")
    (record,) = command(*words).records
    assert (record["fidelity"]["fitted"], record["average_fidelity"]["fitted"]) == pytest.approx(
        (0.984, 0.989), abs=1e-3
    )


@pytest.mark.parametrize("qubits", [1, 2])
def test_every_form_against_qiskit(qubits):
    rng, size = np.random.default_rng(1), 2**qubits
    kraus, gate = random_kraus(size, 2, rng), oracle.random_unitary(size, rng)
    fit = kf.fit_process(kf.Counts.from_process(*measured(kraus, 1)), tolerance=1e-9)
    channel, transfer = quantum_info.Kraus(kraus), quantum_info.PTM(quantum_info.Kraus(kraus)).data.real

    def close(value):
        return pytest.approx(value, abs=2e-5)

    assert fit.choi == close(choi_of(kraus)) and choi_of(fit.kraus) == pytest.approx(fit.choi)
    assert fit.pauli_transfer == close(transfer) and fit.chi == close(quantum_info.Chi(channel).data / size)
    assert fit.fidelity(gate).fitted == close(quantum_info.process_fidelity(channel, quantum_info.Operator(gate)))
    assert fit.average_fidelity(gate).fitted == close(
        quantum_info.average_gate_fidelity(channel, quantum_info.Operator(gate))
    )
    assert fit.unitarity().fitted == close((transfer[1:, 1:] ** 2).sum() / (size**2 - 1))
    assert fit.apply("R" * qubits) == close(through(kraus, oracle.outer(oracle.ket("R" * qubits))))
    for same in (kraus, choi_of(kraus), fit):
        assert fit.fidelity(same).fitted == close(1)


def test_the_nearest_unitary_of_a_damped_rotation():
    fit = kf.fit_process(kf.Counts.from_process(*measured(DAMPED, 1)))
    assert abs(np.trace(fit.nearest_unitary.conj().T @ RX)) == pytest.approx(2)
    assert fit.fidelity("rx(0.7)").fitted == pytest.approx((1 + 0.7**0.5) ** 2 / 4, abs=1e-4)


def test_gates_from_qiskit_and_qutip_keep_their_qubit_order():
    circuit, gate = QuantumCircuit(2), np.kron(oracle.I2, np.diag([1, 1j])) @ CNOT
    circuit.cx(0, 1)
    circuit.s(1)
    fit, operator = kf.fit_process(kf.Counts.from_process(*measured([gate], 1))), qutip.Qobj(gate, dims=[[2, 2]] * 2)
    for target in (
        circuit,
        quantum_info.Operator(circuit),
        quantum_info.Choi(circuit),
        operator,
        qutip.to_super(operator),
    ):
        assert fit.fidelity(target).fitted > 0.9999


def test_a_bare_matrix_is_settled_by_the_size_of_the_data():
    one, two = (kf.fit_process(kf.Counts.from_process(*measured(kraus, 1))) for kraus in (DAMPED, [CNOT]))
    assert one.fidelity(choi_of(DAMPED)).fitted > 0.9999 and two.fidelity(CNOT).fitted > 0.9999
    with pytest.raises(kf.DataError, match="got a unitary of dimension 4"):
        one.fidelity(CNOT)
    with pytest.raises(kf.DataError, match="to be unitary"):
        two.fidelity(choi_of(DAMPED))
    assert kf.simulate_process(choi_of(DAMPED)).qubits == 1
    assert kf.noisy_channel(choi_of(DAMPED), 1) == pytest.approx(choi_of(DAMPED))


@pytest.mark.parametrize("rank", [1, 2])
def test_a_kraus_rank(rank):
    kraus = random_kraus(4, rank, np.random.default_rng(2))
    data = kf.Counts.from_process(*measured(kraus, 300, np.random.default_rng(2)))
    fit = kf.fit_process(data, rank=rank)
    assert_channel(fit)
    assert len(fit.kraus) == rank and fit.converged and fit.gap is None
    assert fit.fidelity(kraus).fitted > max(0.99, kf.fit_process(data).fidelity(kraus).fitted)


@pytest.mark.parametrize("inputs", ["mixed products", "entangled", "qutrit"])
def test_any_input_states(inputs):
    rng, size = np.random.default_rng(3), 3 if inputs == "qutrit" else 4
    kraus = random_kraus(size, 2, rng)
    states = [oracle.random_rho(size, rng, 2) for _ in range(20)]
    if inputs == "mixed products":
        states = [np.kron(oracle.random_rho(2, rng, 2), oracle.random_rho(2, rng, 1)) for _ in range(24)]
    povm = [[oracle.outer(v) for v in oracle.random_unitary(3, rng)] for _ in range(6)] if size == 3 else "pauli"
    parts = [kf.simulate(through(kraus, rho), povm=povm, shots=10**12) for rho in states]
    assert np.abs(kf.fit_process(kf.Counts.from_process(states, parts)).choi - choi_of(kraus)).max() < 1e-3


def projector_table(kraus, letters):
    pairs = [(a, b) for a in "HVDR" for b in letters]
    rates = [
        oracle.born([oracle.outer(oracle.KET[b])], through(kraus, oracle.outer(oracle.KET[a])))[0] for a, b in pairs
    ]
    return oracle.csv(
        "input,projector,counts,time",
        [(*x, round(1e10 * r * (1 + k % 3)), 1 + k % 3) for k, (x, r) in enumerate(zip(pairs, rates, strict=True))],
    )


def test_projectors_that_are_not_whole_bases(write):
    fit = kf.fit_process(kf.read(write(projector_table(DAMPED, "HVDR"))))
    assert_channel(fit)
    assert fit.converged and np.abs(fit.choi - choi_of(DAMPED)).max() < 1e-4


@pytest.mark.parametrize("rank", [None, 1])
def test_a_partial_polariser_shows_its_relative_loss(write, rank):
    polariser = RX @ np.diag([0.8, 0.4j]) @ oracle.random_unitary(2, np.random.default_rng(4))
    fit = kf.fit_process(kf.read(write(projector_table([polariser], "HVDARL"))), lossy=True, rank=rank)
    assert fit.transmissions == pytest.approx([1, 0.25], abs=1e-4) and "relative" in fit.warnings[0]
    assert np.abs(fit.choi - choi_of([polariser / 0.8])).max() < 1e-4


def test_loss_is_read_from_the_totals_of_whole_bases():
    fit = kf.fit_process(kf.Counts.from_process(*measured([np.diag([1, 0.5])], 1e6)), lossy=True)
    assert fit.transmissions == pytest.approx([1, 0.25], abs=1e-4)


def test_too_few_inputs_claim_nothing():
    fit = kf.fit_process(kf.simulate_process("h", inputs="HV"))
    assert not fit.fidelity("h").determined and "do not determine the channel" in fit.warnings[0]


@pytest.mark.parametrize("options", [[], ["--wide"], ["--povm", "projectors"], ["--povm", "tetrahedral"]])
def test_simulate_fit_save_and_show(command, tmp_path, options):
    counts, truth, saved = (tmp_path / name for name in ("a.csv", "choi.npy", "fit.npz"))
    noise = ("--noise", 0.2, "--noise-model", "damping", "--shots", 10**8)
    command("simulate", "h,ry(0.4)", "--inputs", "HVDR", *noise, *options, "--out", counts, "--truth", truth)
    damping = [np.array([[1, 0], [0, 0.8**0.5]]), np.array([[0, 0.2**0.5], [0, 0]])]
    gate = np.kron((oracle.X + oracle.Z) / 2**0.5, np.cos(0.2) * oracle.I2 - 1j * np.sin(0.2) * oracle.Y)
    assert np.load(truth) == pytest.approx(choi_of([np.kron(a, b) @ gate for a in damping for b in damping]))
    (record,) = command("process", counts, "-t", truth, "-o", saved, "--json").records
    assert record["fidelity"]["fitted"] > 0.998 and command("show", saved, "-t", truth, "--json").records == [record]
    assert "Nearest unitary" in view(kf.load(saved)).summary()


def test_each_command_names_the_other(command, james, tmp_path, write):
    kf.write(kf.simulate_process("x"), tmp_path / "a.csv")
    assert "ketfit process" in command("state", tmp_path / "a.csv", status=2).stderr
    assert "ketfit state" in command("process", james, status=2).stderr
    assert "line 3, column 1" in command("process", write("input,projector,counts\nH,H,1\nQ,H,1"), status=2).stderr
    assert "from 2 qubits to 1 qubit" in command("process", write("input,projector,counts\nHH,H,1")).stdout
