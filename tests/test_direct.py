"""Estimates without a model. Their coverage is measured in benchmarks/direct_estimates.py and audit.py."""

import numpy as np
import oracle
import pytest
import stim
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp, Statevector, random_clifford

import ketfit as kf
from ketfit.targets.states import chain_in

GRID = [(q, q + 1) for q in range(36) if q % 6 < 5] + [(q, q + 6) for q in range(30)]
NOISY = {"noise": 0.01, "noise_model": "depolarising"}


def holds(estimate, truth, half_width):
    """Within three standard errors, since every case has one fixed seed."""
    half = (estimate.high - estimate.low) / 2
    return abs(estimate.value - truth) < 1.6 * half and half < half_width


def part(ket, qubits):
    wide = np.moveaxis(ket.reshape((2,) * (len(ket).bit_length() - 1)), qubits, range(len(qubits)))
    wide = wide.reshape(2 ** len(qubits), -1)
    return wide @ wide.conj().T


def uneven_turns(settings, qubits, rng):
    """Uniform in the polar angle, which crowds the poles."""
    theta, phi = rng.uniform(0, np.pi, (2, settings, qubits))
    cos, sin = np.cos(theta / 2), np.sin(theta / 2) * np.exp(2j * phi)
    return np.stack([np.stack([cos, sin], -1), np.stack([-sin.conj(), cos], -1)], -2)


@pytest.mark.parametrize("draw", [oracle.haar_turns, uneven_turns])
def test_random_axes_behind_readout_error(draw):
    rng = np.random.default_rng(1)
    ket, other = kf.shallow_state(5, seed=1).ket(), kf.shallow_state(5, seed=1, depth=1).ket()
    turns = draw(600, 5, rng)
    bits = oracle.ket_shots(ket, turns, 60, rng)
    bits ^= rng.random(bits.shape) < np.array([0.02, 0.1])[bits]
    direct = kf.estimate(kf.with_apparatus(kf.Counts.from_rotations(turns, bits), readout=[[0.98, 0.1], [0.02, 0.9]]))
    second = kf.Counts.from_rotations(turns, oracle.ket_shots(other, turns, 30, rng))
    operator = 2 * oracle.pauli("XYIII") - oracle.pauli("IIZIY") + 0.5 * np.eye(32)
    assert holds(direct.expect({"XYIII": 2, "Z2 Y4": -1, "IIIII": 0.5}), np.vdot(ket, operator @ ket).real, 0.3)
    assert holds(direct.purity([3, 0]), np.linalg.norm(part(ket, [0, 3])) ** 2, 0.04)
    assert holds(direct.overlap(second, [0, 1]), np.trace(part(ket, [0, 1]) @ part(other, [0, 1])).real, 0.05)
    assert holds(direct.fidelity(other), abs(np.vdot(ket, other)) ** 2, 0.08)
    assert direct.purity().low < 1 <= direct.purity().high + 0.03 and "fair sample" in str(direct.purity())


@pytest.mark.parametrize("povm", ["pauli", "tetrahedral"])
def test_complete_settings_need_no_assumption(povm):
    rho = kf.random_state(3, rank=2, seed=1)
    ket = kf.random_state(3, seed=2)
    direct = kf.estimate(kf.simulate(rho, povm=povm, shots=10**6))
    assert holds(direct.purity(), np.linalg.norm(rho) ** 2, 0.005) and not direct.purity().leans_on
    assert holds(direct.fidelity(ket), np.vdot(ket, rho @ ket).real, 0.005)
    assert holds(direct.overlap(kf.simulate(ket, shots=10**6)), np.vdot(ket, rho @ ket).real, 0.005)
    assert holds(direct.expect(SparsePauliOp(["IYX"], [2])), 2 * np.trace(rho @ oracle.pauli("XYI")).real, 0.03)


def test_terms_that_share_shots_share_their_errors():
    direct = kf.estimate(kf.simulate("ghz", 20, bases=["Z" * 20], shots=10_000))
    total, difference = (direct.expect({"Z0": 1, "Z7": sign}) for sign in (1, -1))
    assert (total.high - total.low) / 2 == pytest.approx(2 * 0.0196, rel=0.02) and difference.high < 1e-3


def test_the_error_of_a_calibration_widens_the_interval():
    data = kf.simulate("0", noise=0.2, shots=10**7)
    found = kf.estimate(kf.with_apparatus(data, readout={"0": {"0": 800, "1": 200}, "1": {"0": 100, "1": 900}}))
    # ⟨X⟩ = (e₀ - e₁) / (1 - e₀ - e₁), for the two error rates.
    error = np.hypot(0.8 * (0.16 / 1000) ** 0.5, 0.6 * (0.09 / 1000) ** 0.5) / 0.7**2
    assert (found.expect("X").high - found.expect("X").low) / 2 == pytest.approx(1.96 * error, rel=0.05)


def test_axes_that_move_together_are_not_taken_for_random():
    turns = np.repeat(oracle.haar_turns(200, 1, np.random.default_rng(0)), 3, axis=1)
    direct = kf.estimate(kf.Counts.from_rotations(turns, np.zeros((200, 5, 3))))
    assert direct.purity().value is None and "each Pauli basis" in str(direct.purity())
    assert direct.expect("XYI").value is None and "XYZ" in direct.expect("XYI").reason


@pytest.mark.parametrize("seed", range(4))
def test_stabiliser_states_are_those_of_qiskit(seed):
    circuit = random_clifford(5, seed=seed).to_circuit()
    ket = Statevector(circuit).reverse_qargs().data
    state = chain_in(circuit)
    assert abs(np.vdot(state.ket(), ket)) == pytest.approx(1, abs=1e-12)
    rng = np.random.default_rng(seed)
    for sign, letters in state.random_stabilisers(5, rng):
        assert np.vdot(ket, oracle.pauli(letters) @ ket) == pytest.approx(sign)
    order = rng.permutation(5)
    assert abs(np.vdot(state.reordered(order).ket(), ket.reshape((2,) * 5).transpose(order))) == pytest.approx(1)
    basis = rng.integers(3, size=5)
    bits = state.sample_paulis(np.tile(basis, (4000, 1)), np.eye(2)[None], rng)
    expected = oracle.born(oracle.effects("".join("XYZ"[k] for k in basis)).values(), oracle.outer(ket))
    assert np.bincount(bits @ 2 ** np.arange(5)[::-1], minlength=32) / 4000 == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("identities", ["Z", "X", "XYZ"])
def test_random_stabilisers_however_identities_were_read(identities):
    target = kf.GraphState(36, GRID)
    rng = np.random.default_rng(0)
    drawn = [letters for _, letters in target.random_stabilisers(150, rng)]
    bases = ["".join(rng.choice(list(identities)) if x == "I" else x for x in letters) for letters in drawn]
    found = kf.estimate(kf.simulate(target, bases=bases, shots=100, **NOISY)).fidelity("cluster-6x6")
    assert holds(found, 0.9925**36, 0.02) and "drawn at random" in str(found)


def test_chosen_stabilisers_give_only_bounds():
    target = kf.GraphState(36, GRID)
    colours = ["".join("XZ"[(q // 6 + q + k) % 2] for q in range(36)) for k in (0, 1)]
    for bases, least in ((colours, 0.6), ([letters.replace("I", "Z") for letters in target.generators()], 0.1)):
        found = kf.estimate(kf.simulate(target, bases=bases, shots=2000, **NOISY)).fidelity(target)
        assert found.value is None and least < found.low < 0.9925**36 < found.high and "random_bases" in found.reason


def test_a_ghz_state_from_its_xy_stabilisers():
    circuit = QuantumCircuit(20)
    circuit.h(0)
    circuit.cx(0, range(1, 20))
    bases = [basis for basis in chain_in(circuit).random_bases(100) if "Z" not in basis][:40] + ["Z" * 20] * 10
    data = kf.simulate("ghz", 20, bases=bases, shots=200, **NOISY)
    truth = (0.995**20 + 0.99**20) / 2
    assert holds(kf.estimate(data).fidelity(circuit), truth, 0.02)
    assert holds(kf.fit_state(data, kf.PureMPS(bond=1)).fidelity("ghz"), truth, 0.02)


@pytest.mark.parametrize(("span", "half_width"), [(2 * np.pi, 0.05), (np.pi / 5, 0.2)])
def test_parity_oscillations_allow_for_other_coherences(span, half_width):
    target = np.zeros(2**10, complex)
    target[[0, -1]] = 0.6, 0.8 * np.exp(0.7j)
    ket = 0.9 * target
    ket[[1, -2]] = (0.19 / 2) ** 0.5  # a coherence at the frequency 8
    phases = np.exp(-1j * np.arange(24) * span / 24)
    turns = np.array([[np.eye(2)] * 10, *([np.array([[1, x], [1, -x]]) / 2**0.5] * 10 for x in phases)])
    data = kf.Counts.from_rotations(turns, oracle.ket_shots(ket, turns, 2000, np.random.default_rng(0)))
    assert holds(kf.estimate(data).fidelity(target), 0.81, half_width)


def test_the_command(command, tmp_path, write):
    circuit = stim.Circuit("H 0 1 2\nCZ 0 1\nS 2\nCX 2 1")
    target = write(str(circuit), "state.stim")
    kf.write(kf.simulate(circuit, noise=0.2, shots=10**5), tmp_path / "a.csv")
    kf.write(kf.simulate(circuit, shots=10**5), tmp_path / "b.csv")
    words = ("estimate", tmp_path / "a.csv", "-t", target, "--pauli", "2*III - 0.5 Z0", "--overlap", tmp_path / "b.csv")
    (record,) = command(*words, "--json").records
    values = {each["quantity"]: each["value"] for each in record["estimates"]}
    expected = {"fidelity": 0.825, "expectation": 2, "purity": 0.685, "renyi2": 0.546, "overlap": 0.825}
    assert values == pytest.approx(expected, abs=0.005)
    assert "of qubits 0,1" in command(*words, "--qubits", "0-1").stdout
    assert "qubits such as" in command(*words, "--qubits", "a", status=2).stderr


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kf.GraphState(3, [(0, 3)]), "qubits 0 to 2"),
        (lambda: kf.estimate(kf.simulate_photons()), "one at a time"),
        (lambda: kf.estimate(kf.simulate("bell")).fidelity("mixed"), "pure target"),
        (lambda: kf.estimate(kf.simulate("bell")).expect({"XX": 1j}), "coefficient of XX"),
        (lambda: kf.estimate(kf.simulate("bell")).overlap(kf.simulate("H")), "one size"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(kf.DataError, match=message):
        call()


def test_chosen_settings_do_not_count_as_random_stabilisers():
    target = chain_in("cluster-1x12")
    bases = target.random_bases(100) + ["XZ" * 6, "ZX" * 6] * 100
    data = kf.simulate(target, bases=bases, shots=50, noise=0.044, noise_model="depolarising")
    assert holds(kf.estimate(data).fidelity(target), 0.967**12, 0.035)


def test_few_settings_may_miss_the_purity_of_a_product_state():
    found = [kf.estimate(kf.simulate("zero", 6, bases=50, shots=200, noise=0.1, seed=k)).purity() for k in range(40)]
    assert np.mean([each.low < 0.813 < each.high for each in found]) >= 0.9


def test_a_sum_as_text():
    direct = kf.estimate(kf.simulate("VD", shots=10**9))
    assert direct.expect("-Z0 X1 + 1e-1*IX + 2").value == pytest.approx(3.1)


def test_pauli_bases_that_repeat_do_not_lower_the_purity():
    found = [kf.estimate(kf.simulate("ghz", 5, bases=200, shots=100, noise=0.3, seed=k)).purity() for k in range(30)]
    assert np.mean([each.value for each in found]) == pytest.approx(0.506, abs=0.04)
