"""Wave functions, against states whose amplitudes are written out here."""

import itertools
import json

import numpy as np
import oracle
import pytest
from typer.testing import CliRunner

import ketfit as kf
from ketfit.cli import app
from ketfit.data.turned import TurnedShots
from ketfit.models.sampled import DRAWS
from ketfit.models.wavefunction import state as states
from ketfit.models.wavefunction.likelihood import blocks_of
from ketfit.models.wavefunction.network import Polynomial
from ketfit.quantum.layout import Lattice, checked_layout

BRAS = np.array([[[1, 1], [1, -1]], [[1, -1j], [1, 1j]], [[2**0.5, 0], [0, 2**0.5]]]) / 2**0.5
EDGES = [(q, q + 1) for q in range(9) if q % 3 < 2] + [(q, q + 3) for q in range(6)]


def strings(qubits):
    return np.array(list(itertools.product((0, 1), repeat=qubits)))


def phased(qubits, terms, rng, moduli=0.3):
    """ln ψ as a function, with a random complex weight on each product of bits."""
    terms = [*[(q,) for q in range(qubits)], *terms]
    weights = rng.uniform(-moduli, moduli, len(terms)) + 2j * np.pi * rng.random(len(terms))
    return lambda bits: sum(weight * bits[:, term].prod(axis=1) for term, weight in zip(terms, weights, strict=True))


def ket_of(logs, qubits):
    ket = np.exp(logs(strings(qubits)))
    return ket / np.linalg.norm(ket)


def bases_of(qubits, count, rng, turned=3):
    bases = np.full((count, qubits), 2)
    for basis in bases:
        basis[rng.choice(qubits, turned, replace=False)] = rng.integers(2, size=turned)
    return bases


def shots_of(logs, drawn, bases, rng, flips=0.0):
    """`drawn` are Z shots, shape (bases, shots, n). The turned qubits are drawn again, given the rest."""
    drawn = drawn.copy()
    for basis, bits in zip(bases, drawn, strict=True):
        sites = np.flatnonzero(basis != 2)
        patterns = strings(len(sites)).astype(int)
        every = np.repeat(bits[None], len(patterns), axis=0)
        every[:, :, sites] = patterns[:, None]
        kets = np.exp(logs(every.reshape(-1, len(basis)))).reshape(len(patterns), -1)
        sums = (np.abs(BRAS[basis[sites], patterns[:, None], patterns[None]].prod(axis=-1) @ kets) ** 2).cumsum(axis=0)
        bits[:, sites] = patterns[(sums < rng.random(len(bits)) * sums[-1]).sum(axis=0)]
    drawn ^= rng.random(drawn.shape) < flips
    return kf.Counts.from_shots(np.repeat(bases, drawn.shape[1], axis=0), drawn.reshape(-1, bases.shape[1]))


def listed_shots(logs, bases, rng, shots=200, flips=0.0):
    qubits = bases.shape[1]
    drawn = rng.choice(strings(qubits), (len(bases), shots), p=np.abs(ket_of(logs, qubits)) ** 2)
    return shots_of(logs, drawn, bases, rng, flips)


def fidelity(fit, logs):
    qubits = fit.data.qubits
    return abs(np.vdot(ket_of(logs, qubits), ket_of(fit.log_amplitudes, qubits))) ** 2


@pytest.fixture(scope="module")
def square():
    rng = np.random.default_rng(0)
    logs = phased(9, [*EDGES, (0, 1, 4), (5, 7, 8)], rng)
    return logs, kf.fit_state(listed_shots(logs, bases_of(9, 200, rng), rng), kf.Wavefunction(layout=(3, 3)))


@pytest.fixture(scope="module")
def w_state():
    """Too large to list, from Z and the XX and XY of neighbours."""
    rng = np.random.default_rng(1)
    amplitudes = rng.uniform(0.7, 1.3, 22) * np.exp(2j * np.pi * rng.random(22))
    amplitudes /= np.linalg.norm(amplitudes)
    bases = np.full((43, 22), 2)
    for basis, (first, letter) in zip(bases[1:], itertools.product(range(21), range(2)), strict=True):
        basis[first : first + 2] = 0, letter

    def logs(bits):
        return np.where(bits.sum(axis=1) == 1, bits @ np.log(amplitudes), -np.inf)

    drawn = rng.choice(np.eye(22, dtype=int), (43, 8000), p=np.abs(amplitudes) ** 2)
    return amplitudes, logs, kf.fit_state(shots_of(logs, drawn, bases, rng), "wavefunction")


@pytest.mark.parametrize("centre", [None, 2])
def test_the_likelihood_is_borns_rule_given_the_other_qubits(centre):
    rng = np.random.default_rng(2)
    terms = (*[(q,) for q in range(5)], (0, 1), (1, 3), (0, 2, 4))
    weights = 0.3 * (rng.normal(size=9) + 1j * rng.normal(size=9))
    network = Polynomial(5, terms, weights, centre)
    bits = strings(5)
    logs = sum(weight * (1 - 2 * bits[:, term]).prod(axis=1) for term, weight in zip(terms, weights, strict=False))
    ket = np.exp(logs + (0 if centre is None else weights[-1] * (bits.sum(axis=1) - centre) ** 2))
    assert np.allclose(np.exp(network.log_amplitudes(bits)), ket)
    assert abs(np.vdot(network.ket(), ket)) == pytest.approx(np.linalg.norm(ket))

    data = kf.simulate(ket / np.linalg.norm(ket), bases=["XZYZZ", "YXZZX", "ZZZZZ"], shots=30)
    shots = TurnedShots.of(data, 0)
    for block in blocks_of(shots, network, 0):
        chances, slopes = block.scored(weights, 0)
        for row, chance in zip(block.group.rows, chances, strict=True):
            picks = zip(data.measurement.qubits, shots.picks[:, row], strict=True)
            effects = [qubit.effects[pick] for qubit, pick in picks]
            given = [np.eye(2) if q in block.group.qubits else effect for q, effect in enumerate(effects)]
            seen, rest = (np.vdot(ket, oracle.kron(each) @ ket).real for each in (effects, given))
            assert chance == pytest.approx(seen / rest, rel=2e-3)
        step = 1e-3 * (rng.normal(size=9) + 1j * rng.normal(size=9))
        up, down = (block.log_likelihood(block.scored(weights + sign * step, 0)[0]) for sign in (1, -1))
        real, imaginary = block.gradient(slopes, block.terms)
        moved = step[block.terms.slots]
        assert (up - down) / 2 == pytest.approx(real @ moved.real + imaginary @ moved.imag, rel=0.02, abs=1e-4)


def test_a_lattice_with_three_body_phases_is_learned(square):
    logs, fit = square
    assert fit.converged and not fit.warnings and fidelity(fit, logs) > 0.99
    assert {(0, 1, 4), (5, 7, 8)} <= {tuple(term) for term in fit.weights["terms"][:, :3].tolist()}
    assert fit.shadow_overlap().high == 1 and fit.shadow_overlap().low > 0.98
    assert fit.fidelity(logs).value == pytest.approx(fidelity(fit, logs))
    assert fit.purity().value is None and fit.renyi2().value is None


@pytest.mark.parametrize("seed", range(3))
def test_neighbours_are_found_from_the_shots(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(9).tolist()
    logs = phased(9, [(order[a], order[b]) for a, b in EDGES], rng)
    assert fidelity(kf.fit_state(listed_shots(logs, bases_of(9, 150, rng), rng), "wavefunction"), logs) > 0.99


def test_a_graph_state_needs_no_layout():
    data = kf.simulate("cluster-5x5", bases=300, turned=4, shots=60)
    found = kf.fit_state(data, "wavefunction").fidelity("cluster-5x5")
    assert found.value > 0.97 and found.sampling_error < 0.01


def test_noise_lowers_the_overlap_and_withholds_the_fidelity(square):
    logs, clean = square
    rng = np.random.default_rng(3)
    noisy = listed_shots(logs, bases_of(9, 300, rng), rng, flips=0.02)
    fit = kf.fit_state(noisy, kf.Wavefunction(layout=(3, 3)))
    assert fit.goodness_of_fit().flagged and fit.shadow_overlap().high < 0.99
    assert fit.fidelity(logs).value is None and fit.fidelity(logs).fitted > 0.95
    assert "FLAGGED: the shadow overlap" in str(fit)
    assert 0.98**9 < clean.shadow_overlap(noisy).high < 0.99  # above the fidelity, as a bound must be


def test_the_overlap_of_one_qubit_is_its_fidelity():
    rng = np.random.default_rng(4)
    ket = oracle.random_unitary(2, rng)[:, 0]
    rho = 0.7 * oracle.outer(ket) + 0.3 * oracle.outer(oracle.random_unitary(2, rng)[:, 0])
    fit = kf.fit_state(kf.simulate(ket, shots=10**5), "wavefunction")
    found = fit.shadow_overlap(kf.simulate(rho, shots=10**6))
    assert found.value == pytest.approx(np.vdot(ket, rho @ ket).real, abs=0.004)


def test_a_model_of_another_state_is_flagged(square):
    logs, fit = square
    rng = np.random.default_rng(5)
    assert not fit.goodness_of_fit(data=listed_shots(logs, bases_of(9, 50, rng), rng)).flagged
    assert fit.goodness_of_fit(data=listed_shots(phased(9, EDGES, rng), bases_of(9, 50, rng), rng)).flagged
    with pytest.raises(kf.DataError, match="9 qubits"):
        fit.shadow_overlap(kf.simulate("bell"))


def test_settings_that_cannot_fix_the_phases_are_named():
    rng = np.random.default_rng(6)
    logs = phased(6, [(0, 1), (3, 4)], rng)
    bases = bases_of(6, 60, rng, turned=1)
    bases[:, 2] = 2
    bases[bases[:, 5] == 1, 5] = 0
    fit = kf.fit_state(listed_shots(logs, bases, rng, 500), "wavefunction")
    said = " ".join(fit.warnings)
    assert "do not fix the phases of qubit 2." in said and "turn qubit 5 to one axis only" in said
    assert fit.fidelity(logs).value is None


def test_the_phase_of_a_ghz_state_is_not_claimed():
    fit = kf.fit_state(kf.simulate("ghz", 8, bases=20, turned=2, shots=100), "wavefunction")
    assert "only rare strings connect" in " ".join(fit.warnings) and fit.fidelity("ghz").value is None


@pytest.mark.parametrize("phase", [-1, 1j])
def test_the_phase_between_weakly_connected_parts_is_not_claimed(phase):
    ket = oracle.kron([[1, 0.33]] * 12) + phase * oracle.kron([[0.33, 1]] * 12)
    rng = np.random.default_rng(9)

    def logs(bits):
        return np.log(ket[bits @ 2 ** np.arange(12)[::-1]] + 1e-12j)

    found = kf.fit_state(listed_shots(logs, bases_of(12, 100, rng, 2), rng), "wavefunction").fidelity(logs)
    assert found.value is None and found.high > 0.99


def test_a_bell_pair_is_connected_by_two_flips():
    ket = np.kron([1, 0, 0, 1j], np.ones(8)) / 4
    assert kf.fit_state(kf.simulate(ket, bases=100, turned=2, shots=300), "wavefunction").fidelity(ket).value > 0.98


def test_z_shots_that_contradict_the_model_leave_it_no_values():
    even = 1.0 - strings(8).sum(axis=1) % 2
    fit = kf.fit_state(kf.simulate(even, bases=["Z" * 8], shots=3000), "wavefunction")
    assert fit.goodness_of_fit().flagged and fit.expect("IIXIIIII").value is None


def test_a_w_state_has_its_closed_forms(w_state):
    amplitudes, logs, fit = w_state
    assert fit.fidelity(logs).value > 0.98 and fit.weights["centre"] == 1
    coherence = 2 * amplitudes[3].conj() * amplitudes[4]
    hopping = fit.expect({"IIIXX" + "I" * 17: 1, "IIIXY" + "I" * 17: 2})
    assert hopping.fitted == pytest.approx(coherence.real + 2 * coherence.imag, abs=0.03) and hopping.sampling_error
    share = (np.abs(amplitudes[:9]) ** 2).sum()
    entropy = fit.renyi2(range(9))
    assert entropy.fitted == pytest.approx(-np.log2(share**2 + (1 - share) ** 2), abs=0.06)
    assert 0 < entropy.sampling_error < 0.03
    assert (fit.sample(shots=500).sum(axis=1) == 1).mean() > 0.98
    assert fit.fidelity("w").fitted == pytest.approx(abs(amplitudes.sum()) ** 2 / 22, abs=0.02)


def test_draws_give_what_listing_gives(square):
    listed = square[1].solution.state
    rng = np.random.default_rng(7)
    drawn = states._Drawn(listed.network, listed.sample(np.full((DRAWS, 9), 2, np.uint8), rng))
    for paulis in ("XYZIIIIII", "IYIIZIIII", "ZIIYYIIIX", "YZIZIIIII"):
        found = drawn.expect(paulis)
        assert abs(found.value - listed.expect(paulis).value) < 5 * found.error < 0.08
    assert drawn.purity_of([0, 4, 7]).value == pytest.approx(listed.purity_of([0, 4, 7]).value, abs=0.02)
    assert np.abs(drawn.reduced([4, 1]) - listed.reduced([4, 1])).max() < 0.02
    for letter in "YZ":
        assert np.abs(drawn.pair_expectations(letter) - listed.pair_expectations(letter)).max() < 0.05
    spins = 1 - 2.0 * drawn.sample(np.tile([0, 1, 2, 2, 2, 2, 2, 2, 2], (20_000, 1)), rng)
    for paulis in ("XIIZIIIII", "XYIIIIIII", "IYZIZIIII"):
        product = spins[:, [letter != "I" for letter in paulis]].prod(axis=1)
        assert product.mean() == pytest.approx(listed.expect(paulis).value, abs=0.04)

    def other(bits):
        return square[0](bits) + (0.2 + 0.9j) * bits[:, 2]

    wanted = listed.fidelity(ket_of(other, 9)).value
    assert wanted < 0.9 and drawn.fidelity_to_function(other).value == pytest.approx(wanted, abs=0.03)


def test_detection_errors_go_into_the_likelihood():
    rng = np.random.default_rng(8)

    def logs(bits):
        return 0.2 * bits.sum(axis=1) - 1.2 * sum(bits[:, a] * bits[:, b] for a, b in EDGES)

    ket = ket_of(logs, 9)
    true = rng.choice(strings(9), 10_000, p=ket**2)
    read = true ^ (rng.random(true.shape) < np.where(true, 0.12, 0.03))
    raw = kf.Counts.from_shots(np.full(read.shape, 2), read)
    data = kf.with_apparatus(raw, readout=[[[0.97, 0.12], [0.03, 0.88]]] * 9)
    fit = kf.fit_state(data, "rbm-positive")
    assert fidelity(kf.fit_state(raw, "wavefunction"), logs) < 0.98 and fidelity(fit, logs) > 0.99
    assert fit.expect("IIIIXIIII").value == pytest.approx(ket @ ket[np.arange(512) ^ 16], abs=0.03)
    assert fit.shadow_overlap().value is None and "fix no phase" in " ".join(fit.warnings)


def test_the_complex_machine_is_not_listed_where_that_is_slow():
    data = kf.simulate("cluster-4x6", bases=200, turned=3, shots=50)
    assert kf.fit_state(data, "rbm-complex").fidelity("cluster-4x6").value > 0.95
    with pytest.raises(kf.DataError, match="lists every state"):
        kf.fit_state(data, kf.RBMComplex(hidden=4))


def test_saved_fits_open_whole(square, w_state, tmp_path):
    for logs, fit in (square, w_state[1:]):
        fit.save(tmp_path / "fit.npz")
        opened = kf.load(tmp_path / "fit.npz")
        assert str(opened) == str(fit) and opened.fidelity(logs) == fit.fidelity(logs) and opened.method == fit.method
        assert opened.fidelity(fit).fitted == pytest.approx(1, abs=1e-9)


def test_the_command_reports_the_overlap_first(tmp_path):
    path, page = str(tmp_path / "shots.npz"), tmp_path / "page.html"
    run = CliRunner().invoke
    assert not run(app, ["simulate", "cluster-2x3", "--bases", "40", "--turned", "2", "-o", path]).exit_code
    command = ["state", path, "-m", "wavefunction", "-O", "layout=2x3", "--target", "cluster-2x3"]
    text = run(app, [*command, "--report", str(page)]).stdout
    assert 0 < text.index("Shadow overlap") < text.index("Fidelity") and "Shadow overlap" in page.read_text()
    record = json.loads(run(app, [*command, "--json"]).stdout)
    assert record["shadow_overlap"]["high"] == 1 and record["purity"]["value"] is None


def test_a_grid_its_edges_and_its_positions_are_one_layout():
    positions = np.array([(q % 3, q // 3) for q in range(9)])
    links = [Lattice.of(checked_layout(each), 9).links for each in ("3x3", EDGES, positions, positions * 4.7 - 1)]
    assert all(np.array_equal(links[0], each) for each in links) and links[0].sum() == 24
    ring = [(q, (q + 1) % 9) for q in range(9)]
    assert (Lattice.of(checked_layout(ring), 9).links.sum(axis=0) == 2).all()


def misread(data):
    return kf.with_apparatus(data, readout=[np.eye(2) * 0.9 + 0.05] * data.qubits)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda fit: kf.fit_state(fit.data, kf.Wavefunction(layout=(2, 4))), "layout of 9 qubits"),
        (lambda fit: kf.fit_state(kf.simulate("cluster", 40, shots=300), "wavefunction"), "at most 20 qubits turned"),
        (lambda fit: kf.fit_state(kf.simulate("bell", povm="tetrahedral"), "wavefunction"), "two outcomes"),
        (lambda fit: kf.fit_state(misread(fit.data), "wavefunction"), "every shot is in Z"),
        (lambda fit: fit.log_amplitudes([[0, 1]]), r"\(shots, 9\)"),
        (lambda fit: fit.fidelity(lambda bits: bits), "a log-amplitude for each row"),
        (lambda fit: kf.fit_state(kf.simulate("bell")).log_amplitudes([[0, 1]]), "only a pure model"),
        (lambda fit: kf.simulate("bell", turned=1), "their number"),
    ],
)
def test_bad_input_is_refused(square, work, message):
    with pytest.raises(kf.DataError, match=message):
        work(square[1])
