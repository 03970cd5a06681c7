"""Error budgets, the diamond distance, and the other estimators and views of a process."""

import cirq
import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit.circuit import library
from qiskit.quantum_info import Operator
from scipy.linalg import expm
from scipy.optimize import minimize
from test_calibration import covers

import ketfit as kf


def random_kraus(size, rank, rng):
    return oracle.random_unitary(size * rank, rng)[:, :size].reshape(rank, size, size)


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.sampled_from([2, 3, 4]), st.sampled_from([1e-3, 0.1, 2]))
def test_the_diamond_distance_of_unitaries(seed, size, strength):
    """It is the sine of half the smallest arc that holds the eigenvalues of U†V."""
    rng = np.random.default_rng(seed)
    phases = strength * rng.uniform(-1.5, 1.5, size)
    first, basis = (oracle.random_unitary(size, rng) for _ in range(2))
    second = first @ (basis * np.exp(1j * phases)) @ basis.conj().T
    arc = 2 * np.pi - np.diff([*np.sort(phases), phases.min() + 2 * np.pi]).max()
    assert kf.diamond_distance(first, second) == pytest.approx(np.sin(min(arc, np.pi) / 2), rel=2e-5)


def test_the_diamond_distance_of_channels():
    assert kf.diamond_distance("i,i", kf.Channel(kf.noisy_channel("i,i", noise=0.16), "choi")) == pytest.approx(0.15)
    assert kf.diamond_distance("i", [np.diag([1, 0.7**0.5]), 0.3**0.5 * np.eye(2, k=1)]) == pytest.approx(0.3, abs=1e-6)
    rng = np.random.default_rng(0)
    first, second = (np.kron(random_kraus(2, rank, rng), np.eye(2)) for rank in (2, 3))

    def distance(point):
        rho = oracle.outer(point.view(complex)) / (point @ point)
        return (
            -np.linalg.norm(sum(k @ rho @ k.conj().T for k in first) - sum(k @ rho @ k.conj().T for k in second), "nuc")
            / 2
        )

    assert kf.diamond_distance(first[:, ::2, ::2], second[:, ::2, ::2]) == pytest.approx(
        -minimize(distance, rng.normal(size=8)).fun, abs=1e-5
    )


def test_injected_errors_are_recovered_and_named(command, tmp_path):
    gate = oracle.random_unitary(4, np.random.default_rng(1))
    turned = expm(-0.1j * oracle.pauli("ZX")) @ gate
    dephasing = [0.98**0.5 * np.eye(2), 0.02**0.5 * oracle.pauli("Z")]
    damping = [np.diag([1, 0.97**0.5]), 0.03**0.5 * np.eye(2, k=1)]
    kraus = [np.kron(first, second) @ turned for first in damping for second in dephasing]
    data = kf.simulate_process(np.array(kraus), shots=20_000)
    budget = kf.fit_process(data).error_budget(gate)
    truth = {"dephasing of qubit 1": 0.04, "damping of qubit 0": 0.03, "rotation about ZX": 0.2}
    assert list(budget.terms) == list(truth)
    assert all(covers(budget.terms[name], value) for name, value in truth.items())
    kept = sum(abs(np.vdot(turned, each)) ** 2 for each in kraus) / 16
    assert covers(budget.incoherent, 1 - kept) and covers(budget.coherent, kept * np.sin(0.1) ** 2)
    assert budget.coherent.fitted + budget.incoherent.fitted == pytest.approx(budget.infidelity.fitted)
    assert covers(budget.diamond_distance, kf.diamond_distance(gate, np.array(kraus)))
    assert budget.leakage.value is None

    kf.write(data, tmp_path / "gate.csv")
    np.save(tmp_path / "gate.npy", gate)
    assert "rad about ZX" in command("process", tmp_path / "gate.csv", "-t", tmp_path / "gate.npy").stdout


def test_shot_noise_gives_no_coherent_error():
    budgets = [
        kf.fit_process(kf.simulate_process("t", noise=0.02, shots=200, seed=seed)).error_budget("t")
        for seed in range(12)
    ]
    assert all(budget.coherent.fitted > 0 and budget.coherent.value == budget.coherent.low == 0 for budget in budgets)


def test_leakage_and_seepage_of_a_qutrit():
    rng = np.random.default_rng(2)
    leak = 0.04**0.5 * np.outer([0, 0, 1], [0, 1, 0])
    seep = 0.1**0.5 * np.outer([1, 0, 0], [0, 0, 1])
    gate = np.eye(3, dtype=complex)
    gate[:2, :2] = oracle.random_unitary(2, rng)
    kraus = np.array([np.diag([1, 0.96**0.5, 0.9**0.5]), leak, seep]) @ gate
    povm = [[oracle.outer(ket) for ket in oracle.random_unitary(3, rng)] for _ in range(8)]
    inputs = [oracle.random_unitary(3, rng)[0] for _ in range(18)]
    fit = kf.fit_process(kf.simulate_process(kraus, inputs=inputs, povm=povm, shots=20_000))
    budget = fit.error_budget(gate[:2, :2])
    assert covers(fit.average_fidelity(gate[:2, :2]), ((1 + 0.96**0.5) ** 2 / 2 + 0.98) / 3)
    assert kf.fit_many([fit.data]).records(gate[:2, :2])[0]["error_budget"]["seepage"]["value"] == budget.seepage.value
    assert covers(budget.leakage, 0.02) and covers(budget.seepage, 0.1)
    assert covers(budget.infidelity, 1 - (1 + 0.96**0.5) ** 2 / 4)
    assert budget.coherent.value == 0
    assert covers(budget.diamond_distance, 0.04)


@pytest.mark.parametrize(
    ("name", "gate"),
    [
        ("ecr", library.ECRGate()),
        ("rxx(0.3)", library.RXXGate(0.3)),
        ("rzx(-pi/4)", library.RZXGate(-np.pi / 4)),
        ("RZZ(3π/4)", library.RZZGate(3 * np.pi / 4)),
        ("cphase(1e-1)", library.CPhaseGate(0.1)),
        ("fsim(0.4, 0.9)", None),
    ],
)
def test_gate_names(name, gate):
    unitary = cirq.unitary(cirq.FSimGate(0.4, 0.9)) if gate is None else Operator(gate).reverse_qargs().data
    assert kf.diamond_distance(f"s,{name}", np.kron(np.diag([1, 1j]), unitary)) < 1e-7


@pytest.mark.parametrize("handedness", ["plus", "minus"])
def test_the_mueller_matrix_takes_the_labs_stokes_vectors(handedness):
    """Whichever ket the lab calls R, its plate takes D to R."""
    tables = [oracle.pauli_table(oracle.outer(oracle.ket(label)), 10**6) for label in "HVRA"]
    fit = kf.fit_process(kf.Counts.from_process(list("HVDR"), tables, handedness=handedness))
    assert fit.mueller == pytest.approx(np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, -1], [0, 0, 1, 0]]), abs=1e-3)


def test_linear_and_projected_processes(tmp_path):
    rng = np.random.default_rng(3)
    kraus = random_kraus(4, 2, rng)
    exact = kf.fit_process(kf.simulate_process(kraus, shots=10**12), "linear")
    assert exact.choi == pytest.approx(kf.noisy_channel(kraus), abs=1e-4)

    comparison = kf.compare(kf.simulate_process(kraus, shots=50), kraus)
    linear, projected, likeliest = (comparison[name].fit for name in ("linear", "projected", "mle"))
    assert comparison["linear"].min_eigenvalue < -0.01 and "not completely positive" in linear.warnings[0]
    assert np.linalg.eigvalsh(projected.choi)[0] > -1e-9
    assert np.einsum("iaja->ij", projected.choi.reshape(4, 4, 4, 4)) == pytest.approx(np.eye(4), abs=1e-9)
    for other in (likeliest.choi, exact.choi):  # no channel lies beyond the projection
        assert np.vdot(linear.choi - projected.choi, other - projected.choi).real < 1e-3
    projected.save(tmp_path / "fit.npz")
    assert kf.load(tmp_path / "fit.npz").method == projected.method


@pytest.mark.parametrize("inputs", ["HVDR", "HVDARL"])
def test_a_reduced_process_has_mixed_spectators(inputs):
    kraus = random_kraus(4, 2, np.random.default_rng(4))
    part = np.einsum("ijabikac->jbkc", kf.noisy_channel(kraus).reshape((2,) * 8)).reshape(4, 4) / 2
    fit = kf.fit_process(kf.simulate_process(kraus, inputs=inputs, shots=10**6).reduced([1]))
    assert fit.choi == pytest.approx(part, abs=3e-3)
    assert not fit.goodness_of_fit().flagged


def test_a_sweep_of_processes(tmp_path, command):
    runs = {angle: kf.simulate_process(f"rx({angle})", noise=0.01, shots=10**5) for angle in (0.1, 0.2, 0.3)}
    expected = np.sin(np.array(list(runs)) / 2) ** 2
    assert kf.fit_many(runs, resume=tmp_path / "fits").table("i")["coherent_error"] == pytest.approx(expected, rel=0.1)
    assert all(entry.reused for entry in kf.fit_many(runs, resume=tmp_path / "fits").entries)
    for angle, data in runs.items():
        kf.write(data, tmp_path / f"run_{angle}.csv")
    records = command("process", *sorted(tmp_path.glob("*.csv")), "-t", "i", "-m", "projected", "--json").records
    assert [each["error_budget"]["coherent"]["value"] for each in records] == pytest.approx(expected, rel=0.1)
