"""Figures of merit against closed forms, QuTiP and Qiskit."""

import numpy as np
import oracle
import pytest
import qutip
from qiskit import QuantumCircuit, quantum_info

import ketfit as kf


def exact_fit(rho):
    return kf.fit_state(kf.Counts.from_pauli(oracle.pauli_table(rho, 1)), "linear")


def qobj(rho):
    return qutip.Qobj(rho, dims=[[2] * (len(rho).bit_length() - 1)] * 2)


@pytest.mark.parametrize("seed", range(4))
def test_three_qubits_against_qutip(seed):
    rng = np.random.default_rng(seed)
    rho, sigma = oracle.random_rho(8, rng, 2, 0.05), oracle.random_rho(8, rng, 3, 0.1)
    fit, state = exact_fit(rho), qobj(rho)
    observable = oracle.random_rho(8, rng, 4) - sigma
    assert fit.fidelity(sigma).fitted == pytest.approx(qutip.fidelity(state, qobj(sigma)) ** 2)
    assert fit.trace_distance(sigma).fitted == pytest.approx(qutip.tracedist(state, qobj(sigma)))
    assert fit.purity().fitted == pytest.approx(state.purity())
    assert fit.entropy().fitted == pytest.approx(qutip.entropy_vn(state, 2))
    assert fit.entropy([0, 1]).fitted == pytest.approx(qutip.entropy_vn(state.ptrace([0, 1]), 2))
    assert fit.expect("zyi").fitted == pytest.approx(qutip.expect(qobj(oracle.pauli("ZYI")), state))
    assert fit.expect(observable).fitted == pytest.approx(qutip.expect(qobj(observable), state))
    assert fit.reduced([2, 0]) == pytest.approx(state.ptrace([0, 2]).permute([1, 0]).full())
    assert fit.negativity(1).fitted == pytest.approx(qutip.negativity(state, 1))
    assert fit.concurrence((1, 2)).fitted == pytest.approx(qutip.concurrence(state.ptrace([1, 2])), abs=1e-9)


@pytest.mark.parametrize("rank", [1, 2])
def test_concurrence_against_qiskit(rank):
    rho = oracle.random_rho(4, np.random.default_rng(rank), rank)
    assert exact_fit(rho).concurrence().fitted == pytest.approx(quantum_info.concurrence(rho), abs=1e-7)


def test_the_werner_state():
    fit = exact_fit(0.7 * oracle.outer([1, 0, 0, 1]) / 2 + 0.3 * np.eye(4) / 4)
    found = [fit.fidelity("bell"), fit.purity(), fit.concurrence(), fit.negativity(), fit.chsh_max()]
    assert [each.fitted for each in found] == pytest.approx([0.775, 0.6175, 0.55, 0.275, 0.7 * 8**0.5])


def test_the_chsh_curve_of_a_bell_state():
    fit, angles = exact_fit(oracle.outer([1, 0, 0, 1]) / 2), np.linspace(-3, 3, 13)
    assert fit.chsh_curve(angles) == pytest.approx(3 * np.cos(angles) - np.cos(3 * angles))
    assert fit.chsh(np.pi / 4).fitted == pytest.approx(8**0.5)


def test_chsh_keeps_the_two_sides_apart():
    rho, t = oracle.random_rho(4, np.random.default_rng(0)), 0.4

    def e(a, b):
        return np.trace(rho @ oracle.kron([np.cos(x) * oracle.Z + np.sin(x) * oracle.X for x in (a, b)])).real

    assert exact_fit(rho).chsh(t).fitted == pytest.approx(e(0, t) + e(0, -t) + e(2 * t, t) - e(2 * t, -t))


def test_the_best_chsh_of_a_pure_state_follows_from_its_concurrence():
    fit = exact_fit(oracle.random_rho(4, np.random.default_rng(1)))
    assert fit.chsh_max().fitted == pytest.approx(2 * np.sqrt(1 + fit.concurrence().fitted ** 2))


def test_orthogonal_states_in_matrix_form_have_no_fidelity():
    assert exact_fit(oracle.outer(oracle.KET["D"])).fidelity(oracle.outer(oracle.KET["A"])).fitted < 1e-14


@pytest.mark.parametrize(
    ("name", "vector"),
    [
        ("Psi-", [0, 1, -1, 0]),
        ("psi_plus", [0, 1, 1, 0]),
        ("phi-minus", [1, 0, 0, -1]),
        ("GHZ", [1, 0, 0, 0, 0, 0, 0, 1]),
        ("w", [0, 1, 1, 0, 1, 0, 0, 0]),
        ("cluster", [1, 1, 1, -1, 1, 1, -1, 1]),
        ("|0+r>", oracle.ket("HDR")),
        ("1-L", oracle.ket("VAL")),
    ],
)
def test_named_targets(name, vector):
    rho = oracle.outer(vector) / np.vdot(vector, vector)
    assert exact_fit(rho).fidelity(name).fitted == pytest.approx(1)


def test_targets_as_objects_and_files(tmp_path, write):
    ket = oracle.ket("HR")
    fit, circuit = exact_fit(oracle.outer(ket)), QuantumCircuit(2)
    circuit.h(1)
    circuit.s(1)
    np.save(tmp_path / "ket.npy", ket)
    fit.save(tmp_path / "fit.npz")
    for target in (
        3 * ket[:, None],
        ket.tolist(),
        fit,
        quantum_info.Statevector(circuit),
        quantum_info.DensityMatrix(circuit),
        qutip.Qobj(ket),
        tmp_path / "ket.npy",
        str(tmp_path / "fit.npz"),
        write("1 0\n0 1\n0 0\n0 0\n", "parts.txt"),
        write("(1+0j), 1i, 0, 0\n", "row.csv"),
    ):
        assert fit.fidelity(target).fitted == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.fidelity("bell"), "a state of 3 qubits, got 'bell'"),
        (lambda fit: fit.fidelity("HH"), "a state of 3 qubits"),
        (lambda fit: fit.fidelity("gzh"), "a state's name"),
        (lambda fit: fit.fidelity(np.zeros(8)), "only zeros"),
        (lambda fit: fit.fidelity(np.eye(8)), "trace 8"),
        (lambda fit: fit.fidelity(np.ones(4)), "length 8"),
        (lambda fit: fit.fidelity(np.diag([2, -1, 0, 0, 0, 0, 0, 0])), "eigenvalue -1"),
        (lambda fit: fit.expect("ZZ"), "each of 3 qubits"),
        (lambda fit: fit.expect(np.triu(np.ones((8, 8)))), "not Hermitian"),
        (lambda fit: fit.concurrence(), r"qubits=\(0, 1\)"),
        (lambda fit: fit.reduced([0, 0]), "distinct qubits"),
        (lambda fit: fit.reduced([3]), "from 0 to 2"),
        (lambda fit: fit.negativity([0, 1, 2]), "both sides"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(kf.DataError, match=message):
        call(exact_fit(np.eye(8) / 8))
