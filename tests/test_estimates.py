"""The number to quote, on awkward experiments. The full studies are benchmarks/audit.py and awkward_designs.py."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import oracle
import pytest
from scipy.linalg import expm

import ketfit as kf
from ketfit.statistics.newton import damped_steps

BELL = (oracle.ket("HH") + oracle.ket("VV")) / 2**0.5


def covers(estimate, truth):
    return estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def rms(values, truth):
    return np.sqrt(np.mean((np.array(values) - truth) ** 2))


def noisy(ket, noise):
    return (1 - noise) * oracle.outer(ket) + noise * np.eye(len(ket)) / len(ket)


def in_bases(rho, kets, shots, rng, **options):
    """`kets` has shape (bases, d, d), with a ket in each row."""
    chances = np.vecdot(kets, kets @ rho.T).real.clip(0)
    counts = rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))
    effects = [oracle.outer(ket) for basis in kets for ket in basis]
    return kf.Counts.from_effects(effects, counts.ravel(), np.repeat(range(len(kets)), len(rho)), **options)


def projectors(letters):
    def draw(rng):
        labels = oracle.words(letters, 2)
        means = 2000 * oracle.born([oracle.outer(oracle.ket(label)) for label in labels], noisy(BELL, 0.013))
        return BELL, 0.013, kf.Counts.from_projectors(labels, rng.poisson(means))

    return draw


def pauli(qubits, noise, shots, bases=None):
    def draw(rng):
        ket = oracle.random_unitary(2**qubits, rng)[0]
        table = oracle.pauli_table(noisy(ket, noise), 1)
        counts = rng.multinomial(shots, table / table.sum(axis=1, keepdims=True))
        counts[rng.permutation(len(counts))[bases or len(counts) :]] = 0
        return ket, noise, kf.Counts.from_pauli(counts, reverse="none")

    return draw


def two_qutrits(rng):
    ket = oracle.random_unitary(9, rng)[0]
    kets = np.array([oracle.random_unitary(9, rng) for _ in range(10)])
    return ket, 0.05, in_bases(noisy(ket, 0.05), kets, 1000, rng, dims=(3, 3))


# With the RMS error and half-width of a baseline that forms the whole Fisher matrix.
DESIGNS = {
    "16 projectors": (projectors("HVDR"), 0.0073, 0.0262),
    "36 projectors": (projectors("HVDARL"), 0.0016, 0.0035),
    "a third of the bases": (pauli(4, 0.02, 1000, 27), 0.0071, 0.0207),
    "a third of the bases, mixed": (pauli(4, 0.4, 1000, 27), 0.0259, 0.0826),
    "barely complete": (two_qutrits, 0.0123, 0.0341),
    "few shots": (pauli(4, 0.1, 30), 0.0233, 0.0564),
    "one basis missing": (pauli(3, 0.05, 1000, 26), 0.0059, 0.0129),
    "one weak basis": (pauli(2, 0.01, [10] + [10_000] * 8), 0.0028, 0.0062),
    "very pure": (pauli(3, 0.0005, 5000), 0.0017, 0.0049),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_the_fidelity_is_as_good_as_the_baseline(name):
    draw, error, half_width = DESIGNS[name]
    rng = np.random.default_rng(0)
    runs = [draw(rng) for _ in range(40)]
    truth = 1 - runs[0][1] * (1 - 1 / len(runs[0][0]))
    found = [kf.fit_state(data).fidelity(ket) for ket, _, data in runs]
    assert rms([each.value for each in found], truth) < 1.4 * error  # forty runs give an RMS to 11%
    assert np.median([each.high - each.low for each in found]) / 2 < 1.25 * half_width
    assert sum(covers(each, truth) for each in found) >= 35


@pytest.mark.parametrize("povm", ["pauli", "projectors"])
def test_the_damped_step_is_that_of_the_whole_fisher_matrix(povm):
    fit = kf.fit_state(kf.simulate("haar", 2, shots=300, povm=povm, seed=3))
    data = fit.data.tabulated
    basis = np.array([oracle.pauli(word) / 2 for word in oracle.words("IXYZ", 2)[1:]])
    jacobian = np.array([data.means(fit.rho + 1e-7 * each) - data.means(fit.rho) for each in basis]).T / 1e-7
    floor = 4 / data.total**0.5
    weighted = jacobian.T / data.means((1 - floor) * fit.rho + floor * np.eye(4) / 4)
    path = damped_steps(data, data.counts[None], fit.rho[None])[0]
    for found, damping in zip(path[:-1], np.geomspace(1, 10 * data.total, len(path) - 1), strict=True):
        step = np.linalg.solve(
            weighted @ jacobian + damping * np.eye(15), weighted @ (data.counts - data.means(fit.rho))
        )
        assert found == pytest.approx(fit.rho + np.tensordot(step, basis, 1), abs=1e-5)
    assert np.linalg.eigvalsh(path[0])[0] < -1e-3 and path[-1] == pytest.approx(fit.rho)


def test_the_purity_from_ten_shots_a_basis():
    found = [kf.fit_state(kf.simulate("ghz", 7, noise=0.3, shots=10, seed=seed)).purity() for seed in range(8)]
    assert np.mean([each.value for each in found]) == pytest.approx(0.494, abs=0.04)
    assert all(covers(each, 0.494) for each in found)


def test_the_purity_of_two_qutrits_is_no_worse_than_the_fitted_one():
    rng = np.random.default_rng(1)
    found = [kf.fit_state(two_qutrits(rng)[2]).purity() for _ in range(20)]
    truth = 0.95**2 + (1 - 0.95**2) / 9
    assert rms([each.value for each in found], truth) < rms([each.fitted for each in found], truth)
    assert sum(covers(each, truth) for each in found) >= 18


def test_displaced_parity_of_a_cat_that_may_have_lost_a_photon():
    lower = np.diag(np.sqrt(np.arange(1, 60)), 1)
    position, axes = np.linalg.eigh(1j * (lower.T - lower))
    levels = np.arange(60)

    def displacement(alpha):
        phases = np.exp(1j * np.angle(alpha) * levels)
        return phases[:, None] * ((axes * np.exp(-1j * abs(alpha) * position)) @ axes.conj().T) * phases.conj()

    even, odd = ((displacement(1.5) + sign * displacement(-1.5))[:16, 0] for sign in (1, -1))
    rho = 0.875 * oracle.outer(even / np.linalg.norm(even)) + 0.125 * oracle.outer(odd / np.linalg.norm(odd))
    grid = np.linspace(-2.5, 2.5, 21)
    shifts = [displacement(x + 1j * y)[:16] for x in grid for y in grid]
    effects = [(np.eye(16) + sign * (each * (-1) ** levels) @ each.conj().T) / 2 for each in shifts for sign in (1, -1)]
    counts = np.random.default_rng(0).multinomial(1000, oracle.born(effects, rho).reshape(-1, 2))
    purity = kf.fit_state(kf.Counts.from_effects(effects, counts.ravel(), np.repeat(range(len(shifts)), 2))).purity()
    assert covers(purity, 0.78125) and purity.value == pytest.approx(0.78125, abs=0.03) and purity.high < 0.85


@pytest.mark.parametrize("state", ["ghz", "haar"])
@pytest.mark.parametrize("design", [{"bases": oracle.words("XYZ", 7)[1:], "shots": 100}, {"bases": 10_000, "shots": 1}])
def test_seven_qubits_with_a_few_bases_missing(state, design):
    target = kf.random_state(7) if state == "haar" else state
    fit = kf.fit_state(kf.simulate(target, 7, noise=0.05, **design))
    fidelity = fit.fidelity(target)
    assert not fit.is_determined and fidelity.determined and covers(fidelity, 0.9504)
    assert fidelity.high - fidelity.low < (0.03 if design["shots"] > 1 else 0.12)


def test_the_share_of_shots_that_found_a_pattern_of_eleven_atoms():
    outcomes = np.tile([1, 0] * 5 + [1], (371, 1))
    outcomes[np.arange(218, 371), np.random.default_rng(0).integers(11, size=153)] ^= 1
    fit = kf.fit_state(kf.Counts.from_shots("Z" * 11, outcomes))
    fidelity = fit.fidelity("10101010101")
    assert (fidelity.value, fidelity.low, fidelity.high) == pytest.approx((218 / 371, 0.537, 0.637), abs=1e-3)
    assert not fit.fidelity("D" * 11).determined


def test_one_qubit_of_an_open_state_is_as_from_its_own_counts():
    data = kf.simulate("haar", 4, bases=60, noise=0.05)
    whole, part = kf.fit_state(data), kf.fit_state(data.reduced([0]))
    for found, alone in ((whole.renyi2([0]), part.renyi2()), (whole.entropy([0]), part.entropy())):
        assert (found.value, found.low, found.high) == pytest.approx((alone.value, alone.low, alone.high))


def test_the_entropy_of_a_noisy_ghz_state_is_the_same_by_every_method():
    data = kf.simulate("ghz", 4, noise=0.1)
    found = [kf.fit_state(data, method).entropy() for method in ("mle", "linear", "projected")]
    assert found[0].fitted < 0.76 and found[0].value == pytest.approx(0.815, abs=0.04) and covers(found[0], 0.815)
    assert [each.value for each in found] == pytest.approx([found[0].value] * 3)


def test_each_quantity_is_judged_by_itself():
    fit = kf.fit_state(kf.simulate("bell", noise=0.1, bases=["ZZ"]))
    assert covers(fit.fidelity("00"), 0.475) and fit.fidelity("00").leans_on == ()
    assert not any(each.determined for each in (fit.element(0, 3)[0], fit.concurrence(), fit.purity(), fit.entropy()))
    # With no 01 or 10 in ZZ or in XX, no state but the Bell state is positive.
    pinned = kf.fit_state(kf.simulate("bell", bases=["ZZ", "XX"]))
    for estimate in (pinned.fidelity("bell"), pinned.concurrence()):
        assert estimate.low > 0.95 and estimate.leans_on == ("positivity",) and "leans on positivity" in str(estimate)


def test_a_random_third_of_the_bases_is_a_fair_sample():
    ket, _, data = pauli(4, 0.4, 1000, 27)(np.random.default_rng(5))
    assert "the bases being a fair sample" in kf.fit_state(data).fidelity(ket).leans_on


@pytest.mark.parametrize("qubits", [3, 4, 6])
def test_a_ghz_state_without_its_xy_bases_is_left_open(qubits):
    bases = [basis for basis in oracle.words("XYZ", qubits) if "Z" in basis]
    fidelity = kf.fit_state(kf.simulate("ghz", qubits, noise=0.05, bases=bases)).fidelity("ghz")
    assert fidelity.value is None and fidelity.low < 0.05 and fidelity.high > 0.94


def test_without_y_a_state_cannot_be_told_from_its_conjugate():
    ket = kf.random_state(4, seed=2)
    fidelity = kf.fit_state(kf.simulate(ket.conj(), bases=oracle.words("XZ", 4))).fidelity(ket)
    assert fidelity.value is None and covers(fidelity, abs(ket @ ket) ** 2)


def test_bases_without_y_are_no_fair_sample():
    w = sum(oracle.ket("H" * k + "V" + "H" * (3 - k)) for k in range(4)) / 2
    turned = oracle.kron([expm(-0.15j * oracle.pauli("X"))] * 4) @ w
    fidelity = kf.fit_state(kf.simulate(turned, noise=0.1, bases=oracle.words("XZ", 4))).fidelity(w)
    assert fidelity.leans_on == ("positivity",) and covers(fidelity, 0.9 * abs(np.vdot(w, turned)) ** 2 + 0.1 / 16)


def test_a_perfect_large_state_may_have_fidelity_one():
    assert kf.fit_state(kf.simulate("HHHHH", shots=50)).fidelity("HHHHH").high == 1


def test_faint_errors_on_single_qubits_are_covered():
    found = [
        kf.fit_state(kf.simulate("HHHH", noise=0.0067, noise_model="depolarising", shots=200, seed=seed)).fidelity(
            "HHHH"
        )
        for seed in range(50)
    ]
    assert sum(covers(each, (1 - 0.0067 / 2) ** 4) for each in found) >= 44


@pytest.mark.parametrize("qubits", [5, 8])
def test_the_entropy_of_a_large_state(qubits):
    assert covers(kf.fit_state(kf.simulate("ghz", qubits, noise=1, shots=100)).entropy(), qubits)
    entropy = kf.fit_state(kf.simulate("D" * qubits, noise=0.04, noise_model="dephasing")).entropy()
    truth = -qubits * (0.02 * np.log2(0.02) + 0.98 * np.log2(0.98))
    assert covers(entropy, truth) and entropy.value == pytest.approx(truth, abs=0.12)


def test_frequencies_give_a_value_as_good_as_the_fitted_one():
    rng = np.random.default_rng(2)
    ket = oracle.random_unitary(8, rng)[0]
    fits = [
        kf.fit_state(kf.Counts.from_pauli(oracle.pauli_table(noisy(ket, 0.01), 1000, rng) / 1000)) for _ in range(30)
    ]
    found = [fit.fidelity(ket) for fit in fits]
    truth = 1 - 0.01 * 7 / 8
    assert rms([each.value for each in found], truth) < 1.25 * rms([each.fitted for each in found], truth)
    assert kf.fit_state(fits[0].data, "linear").entropy().value == pytest.approx(fits[0].entropy().value)


def test_the_published_measures_of_two_qubits():
    rng = np.random.default_rng(4)
    rho, sigma = oracle.random_rho(4, rng, 2, 0.05), oracle.random_rho(4, rng, 3)
    values = np.linalg.eigvalsh(rho)
    flip = oracle.pauli("YY")
    roots = np.sort(np.sqrt(np.linalg.eigvals(rho @ flip @ rho.conj() @ flip).real))
    truths = {
        lambda fit: fit.entropy(): -values @ np.log2(values),
        lambda fit: fit.linear_entropy(): (1 - values @ values) * 4 / 3,
        lambda fit: fit.renyi2(): -np.log2(values @ values),
        lambda fit: fit.tangle(): (roots[-1] - roots[:-1].sum()) ** 2,
        lambda fit: fit.negativity(): -np.linalg.eigvalsh(rho.reshape(2, 2, 2, 2).swapaxes(0, 2).reshape(4, 4))[0],
        lambda fit: fit.trace_distance(sigma): np.linalg.norm(rho - sigma, "nuc") / 2,
        lambda fit: fit.trace_distance(rho): 0,
        lambda fit: fit.fidelity(sigma): np.sqrt(np.linalg.eigvals(rho @ sigma).real.clip(0)).sum() ** 2,
    }
    fits = [kf.fit_state(kf.Counts.from_pauli(oracle.pauli_table(rho, 2000, rng))) for _ in range(30)]
    for quantity, truth in truths.items():
        found = [quantity(fit) for fit in fits]
        assert sum(covers(each, truth) for each in found) >= 26
        assert np.median([each.high - each.low for each in found]) < 8 * rms([each.value for each in found], truth)


@pytest.mark.parametrize("lossy", [False, True])
def test_the_elements_of_a_channel(lossy):
    turn = expm(-1j * (0.3 * oracle.pauli("X") + 0.5 * oracle.pauli("Y") + 0.2 * oracle.pauli("Z")))
    kraus = [np.diag([1, 0.8]) @ turn, np.array([[0, 0.3 if lossy else 0.6], [0, 0]]) @ turn]
    rng = np.random.default_rng(0)
    outputs = [sum(oracle.outer(each @ oracle.ket(label)) for each in kraus) for label in "HVDARL"]
    tables = [
        rng.poisson(20_000 * oracle.born([oracle.outer(oracle.ket(x)) for x in "DARLHV"], rho)) for rho in outputs
    ]
    fit = kf.fit_process(kf.Counts.from_process(list("HVDARL"), np.reshape(tables, (6, 3, 2))), lossy=lossy)
    paulis = [oracle.pauli(letter) for letter in "IXYZ"]
    parts = np.array([[np.trace(pauli @ each) / 2 for pauli in paulis] for each in kraus])
    chi = parts.T @ parts.conj()
    covered = 0
    for m, n in np.ndindex(4, 4):
        real, imaginary = fit.chi_element("IXYZ"[m], n)
        transfer = fit.pauli_transfer_element(m, "IXYZ"[n])
        assert (real.fitted + 1j * imaginary.fitted, transfer.fitted) == pytest.approx(
            (fit.chi[m, n], fit.pauli_transfer[m, n])
        )
        truth = sum(np.trace(paulis[m] @ each @ paulis[n] @ each.conj().T).real for each in kraus) / 2
        covered += sum([covers(real, chi[m, n].real), covers(imaginary, chi[m, n].imag), covers(transfer, truth)])
        assert max(each.high - each.low for each in (real, imaginary, transfer)) < 0.05
    assert covered >= 42
    with pytest.raises(kf.DataError, match="from 0 to 3"):
        fit.chi_element(4, 0)


def test_the_command_gives_every_element(command, tmp_path):
    command("simulate", "rx(0.7)", "--inputs", "HVDR", "--noise", 0.1, "--out", tmp_path / "gate.csv")
    (record,) = command("process", tmp_path / "gate.csv", "--json").records
    value, low, high = record["elements"]["pauli_transfer"][3][2]
    assert low < 0.9 * np.sin(0.7) < high and value == pytest.approx(record["pauli_transfer"][3][2], abs=0.02)
    assert record["unitarity"]["low"] < 0.81 < record["unitarity"]["high"]


def test_a_slice_of_the_audit():
    audit = Path(__file__).resolve().parents[1] / "benchmarks" / "audit.py"
    done = subprocess.run([sys.executable, audit, "--fits", "240", "--seed", "1"], capture_output=True, text=True)
    assert done.returncode == 0 and "| all: all | 240 |" in done.stdout, done.stdout + done.stderr
