"""Detector tomography, readouts with more than two outcomes, and IQ points."""

from itertools import product

import numpy as np
import oracle
import pytest
from test_calibration import covers

import ketfit as kf


def random_povm(size, outcomes, rng):
    return np.array([oracle.outer(row) for row in oracle.random_unitary(outcomes, rng)[:, :size]])


def projectors(basis):
    return np.array(list(oracle.effects(basis).values()))


def clicks(povm, rho, shots, rng):
    return rng.multinomial(shots, oracle.born(povm, rho).clip(min=0))


@pytest.mark.parametrize(("size", "outcomes", "shots"), [(2, 6, 50), (2, 6, 10**6), (3, 4, 1000), (6, 36, 10**5)])
def test_the_fit_is_certified_positive_and_complete(size, outcomes, shots):
    rng = np.random.default_rng(size)
    povm = random_povm(size, outcomes, rng)
    probes = np.array([oracle.random_rho(size, rng) for _ in range(2 * size**2)])
    counts = np.array([clicks(povm, rho, shots, rng) for rho in probes])
    fit = kf.fit_detector(counts, probes)
    effects = fit.effects
    assert np.abs(effects.sum(axis=0) - np.eye(size)).max() < 1e-12
    assert np.linalg.eigvalsh(effects).min() > -1e-12
    assert np.abs(effects - povm).max() < 6 / shots**0.5

    chances = np.array([oracle.born(effects, rho) for rho in probes])
    pulls = np.einsum("ik,iab->kab", counts / chances, probes)
    multiplier = (pulls @ effects).sum(axis=0)
    gap = size * np.linalg.eigvalsh(pulls - (multiplier + multiplier.conj().T) / 2).max()
    assert fit.converged and gap <= 1.01 * oracle.tolerance(counts.sum())


def test_from_a_table_to_a_state_by_command(write, command, tmp_path):
    rng = np.random.default_rng(0)
    povm = random_povm(2, 12, rng)
    rows = [
        (label, k, n)
        for label in "HVDARL"
        for k, n in enumerate(clicks(povm, oracle.outer(oracle.ket(label)), 10**5, rng))
    ]
    saved = tmp_path / "detector.npz"
    table = write(oracle.csv("input,outcome,counts", rows[::-1]))
    command("detector", table, "--out", saved, "--report", tmp_path / "page.html")
    assert np.abs(kf.load(saved).effects - povm).max() < 0.01
    assert "ketfit detector" in command("process", table, status=2).stderr

    rho = 0.9 * oracle.outer(oracle.ket("R")) + 0.05 * np.eye(2)
    run = write(oracle.csv("outcome,counts", enumerate(clicks(povm, rho, 10**8, rng))), "run.csv")
    (record,) = command("state", run, "--calibration", saved, "--target", "R", "--json").records
    assert record["fidelity"]["low"] < 0.95 < record["fidelity"]["high"]
    assert record["fidelity"]["high"] - record["fidelity"]["low"] > 1e-3  # the detector's error, and not the run's


@pytest.mark.parametrize("bases", [["XX", "XY", "XZ", "YX", "YY", "YZ", "ZX", "ZY", "ZZ"], ["ZZ"]])
def test_a_detector_corrects_bases(bases):
    rng = np.random.default_rng(1)
    mixing = 0.85 * np.eye(4) + 0.15 * rng.dirichlet(np.ones(4), 4).T

    def data(rho, bases):
        counts = [clicks(np.tensordot(mixing, projectors(basis), 1), rho, 10**5, rng) for basis in bases]
        return kf.read(
            {
                basis: dict(zip(oracle.words("01", 2), row, strict=True))
                for basis, row in zip(bases, counts, strict=True)
            }
        )

    labels = oracle.words("HVDR", 2)
    detector = kf.fit_detector(
        kf.Counts.from_process(labels, [data(oracle.outer(oracle.ket(each)), bases) for each in labels])
    )
    ket = oracle.random_unitary(4, rng)[0]
    run = data(0.8 * oracle.outer(ket) + 0.05 * np.eye(4), oracle.words("XYZ", 2))
    assert covers(kf.fit_state(kf.with_apparatus(run, calibration=detector)).fidelity(ket), 0.85)


def test_too_few_probes_are_refused():
    with pytest.raises(kf.DataError, match="4 independent states"):
        kf.fit_detector([[9, 1], [1, 9], [5, 5]], ["H", "V", "D"])


def shots_through(matrix, rho, leaked, rng, shots=200_000):
    """Each of two qubits is in its third level with the chance `leaked`."""
    found = {}
    for basis in oracle.words("XYZ", 2):
        own = oracle.born(projectors(basis), rho).reshape(2, 2)
        keep = np.array([[1 - leaked, 0], [0, 1 - leaked], [leaked, leaked]])[: matrix.shape[1]]
        seen = matrix @ keep @ own @ (matrix @ keep).T
        outcomes = map("".join, product("012", repeat=2))
        found[basis] = dict(zip(outcomes, rng.multinomial(shots, seen.ravel()), strict=True))
    return found


@pytest.mark.parametrize(
    ("matrix", "leaked"),
    [
        ([[0.85, 0.05], [0.03, 0.75], [0.12, 0.2]], 0),
        ([[0.97, 0.06, 0.05], [0.02, 0.9, 0.25], [0.01, 0.04, 0.7]], 0.08),
    ],
)
def test_readouts_with_three_outcomes(matrix, leaked, tmp_path):
    rng = np.random.default_rng(2)
    ket = oracle.random_unitary(4, rng)[0]
    counts = shots_through(np.array(matrix), 0.9 * oracle.outer(ket) + 0.025 * np.eye(4), leaked, rng)
    fit = kf.fit_state(kf.read(counts, readout=matrix))
    assert covers(fit.fidelity(ket), 0.925) and not fit.goodness_of_fit().flagged
    fit.save(tmp_path / "fit.npz")
    assert kf.load(tmp_path / "fit.npz").fidelity(ket) == fit.fidelity(ket)


def test_leakage_of_a_gate_behind_a_readout_of_three_levels(write):
    rng = np.random.default_rng(3)
    matrix = np.array([[0.97, 0.06, 0.05], [0.02, 0.9, 0.25], [0.01, 0.04, 0.7]])
    rows = []
    for label, basis in product("HVDR", "XYZ"):
        levels = [*0.95 * oracle.born(projectors(basis), oracle.outer(oracle.ket(label))), 0.05]
        rows += [(label, basis, k, n) for k, n in enumerate(rng.multinomial(10**5, matrix @ levels))]
    fit = kf.fit_process(kf.read(write(oracle.csv("input,basis,outcome,counts", rows)), readout=matrix), lossy=True)
    assert covers(fit.error_budget("i").leakage, 0.05)
    assert fit.fidelity("i").value == pytest.approx(0.95, abs=0.004)


@pytest.mark.parametrize("reverse", ["none", "outcomes"])
def test_iq_points(reverse, tmp_path):
    rng = np.random.default_rng(4)
    ket = oracle.random_unitary(4, rng)[0]
    table = oracle.pauli_table(0.9 * oracle.outer(ket) + 0.025 * np.eye(4), 5000, rng).astype(int)
    bits = np.repeat(np.tile(list(product((0, 1), repeat=2)), (9, 1)), table.ravel(), axis=0)
    bases = np.repeat(oracle.words("XYZ", 2), 5000)

    def points(bits):
        found = bits * np.array([2.2, 4j]) + 7 + rng.normal(size=(len(bits), 4)).view(complex)
        return found[:, ::-1] if reverse == "outcomes" else found

    np.savez(
        tmp_path / "iq.npz",
        bases=bases,
        iq=points(bits),
        iq_0=points(np.zeros((9000, 2))),
        iq_1=points(np.ones((9000, 2))),
    )
    fit = kf.fit_state(kf.read(tmp_path / "iq.npz", reverse=reverse))
    assert covers(fit.fidelity(ket), 0.925) and not fit.goodness_of_fit().flagged
    assert fit.uncorrected.fidelity(ket).fitted < 0.8


@pytest.mark.parametrize("seed", range(4))
def test_noise_in_the_effects_measures_nothing(seed):
    rng = np.random.default_rng(seed)
    povm = np.array([np.diag([0.7, 0.02]), np.diag([0.03, 0.6]), np.diag([0.27, 0.38])])
    detector = kf.fit_detector(
        [clicks(povm, oracle.outer(oracle.ket(label)), 5000, rng) for label in "HVDARL"], list("HVDARL")
    )
    rho = (np.eye(2) - 0.7 * oracle.pauli("X") + 0.4 * oracle.pauli("Z")) / 2
    across = kf.fit_state(detector.counts(clicks(povm, rho, 10**5, rng))).expect("X")
    assert across.value is None and across.low < -0.8 and across.high > 0.8


def test_outcomes_are_matched_by_name(write):
    rows = [
        (label, name, n)
        for label, own in zip("HVDR", [(9, 1), (1, 9), (5, 5), (5, 5)], strict=True)
        for name, n in zip(("up", "Down"), own, strict=True)
    ]
    detector = kf.fit_detector(kf.read(write(oracle.csv("input,outcome,counts", rows))))
    assert detector.outcomes == ("down", "up")
    assert kf.read(write("outcome,counts\nUP,7\n"), calibration=detector).counts.tolist() == [0, 7]
    with pytest.raises(kf.DataError, match="among down, up"):
        kf.read(write("outcome,counts\nup,7\nleft,2\n"), calibration=detector)
