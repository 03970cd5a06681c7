"""Qudits and time bins, from tables that are made here."""

import json
from itertools import product

import numpy as np
import pytest
from scipy.linalg import expm
from typer.testing import CliRunner

import ketfit as kf
from ketfit.cli import app
from ketfit.quantum.qudits import basis_named, unbiased_bases

SHOTS = 10**6


def random_ket(size, seed=0):
    ket = np.random.default_rng(seed).normal(size=2 * size).view(complex)
    return ket / np.linalg.norm(ket)


def prime_bases(d):
    x = np.arange(d)
    return [np.eye(d), *(np.exp(2j * np.pi * (a * x**2 + x[:, None] * x) / d) / np.sqrt(d) for a in range(d))]


def rows_of_pair(ket, first, second):
    for (a, left), (b, right) in product(enumerate(prime_bases(first)), enumerate(prime_bases(second))):
        chances = np.abs(np.kron(left, right).conj() @ ket).reshape(first, second) ** 2
        yield from ((f"M{a}", f"M{b}", j, k, round(SHOTS * chance)) for (j, k), chance in np.ndenumerate(chances))


def table(tmp_path, header, lines):
    path = tmp_path / "table.csv"
    path.write_text("\n".join([header, *lines]))
    return path


def fidelity(data, target):
    return kf.fit_state(data).fidelity(target).fitted


@pytest.mark.parametrize("size", [2, 3, 4, 5, 7, 8, 9, 16, 25, 27])
def test_unbiased_bases_are_unbiased(size):
    kets = unbiased_bases(size).reshape(-1, size)
    expected = np.kron(1 - np.eye(size + 1), np.full((size, size), 1 / size)) + np.eye(len(kets))
    assert np.allclose(np.abs(kets.conj() @ kets.T) ** 2, expected)


def test_pulses_act_from_left_to_right_before_the_levels_are_read():
    x01 = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    y12 = np.array([[0, 0, 0], [0, 0, -1j], [0, 1j, 0]])
    assert np.allclose(basis_named("X180_01*Y90_12", 3).conj(), expm(-0.25j * np.pi * y12) @ expm(-0.5j * np.pi * x01))
    assert np.allclose(basis_named("G7", 3).conj() @ y12 @ basis_named("G7", 3).T, np.diag([0, 1, -1]))


def test_every_layout_gives_the_same_state(tmp_path):
    ket = random_ket(15)
    rows = list(rows_of_pair(ket, 3, 5))
    long = kf.read(
        table(tmp_path, "basis,outcome,counts", (f"{a} {b},{j}{k},{n}" for a, b, j, k, n in rows)), dims="3,5"
    )
    assert fidelity(long, ket) > 0.9999
    columns = table(
        tmp_path, "# dims: 3 5\nBasis A;Basis B;Outcome A;Outcome B;Counts", (";".join(map(str, r)) for r in rows)
    )
    assert np.array_equal(kf.read(columns).counts, long.counts)
    stripped = table(tmp_path, "basis,outcome,counts", (f"{a}{b},{10 * k + j},{n}".lower() for a, b, j, k, n in rows))
    assert np.array_equal(kf.read(stripped, dims=(3, 5), reverse="outcomes").counts, long.counts)
    header = "basis," + ",".join(f"{j}{k}" for j in range(3) for k in range(5))
    lines = (" ".join(rows[s][:2]) + "".join(f",{row[4]}" for row in rows[s : s + 15]) for s in range(0, len(rows), 15))
    assert np.array_equal(kf.read(table(tmp_path, header, lines), dims=[3, 5]).counts, long.counts)
    nested = {"dims": [3, 5]}
    for a, b, j, k, n in rows:
        nested.setdefault(f"{a} {b}", {})[f"{j}{k}"] = n
    assert np.array_equal(kf.read(nested).counts, long.counts)
    assert np.allclose(kf.fit_state(long.reduced([1])).rho, ket.reshape(3, 5).T @ ket.reshape(3, 5).conj(), atol=1e-3)


def test_a_file_defines_its_own_kets(tmp_path):
    ket = random_ket(3)
    own = {f"k{number}": random_ket(3, number) for number in range(1, 13)}
    comments = [
        f"# ket {name} = " + " ".join(f"{z.real:.9f}{z.imag:+.9f}i" for z in each) for name, each in own.items()
    ]
    own |= {"0+i2": np.array([1, 0, 1j]) / 2**0.5, "1": np.eye(3)[1]}
    lines = [
        f"{name},{round(SHOTS * t * abs(np.vdot(each, ket)) ** 2)},{t}" for t, (name, each) in enumerate(own.items(), 1)
    ]
    assert fidelity(kf.read(table(tmp_path, "\n".join([*comments, "projector,counts,exposure"]), lines)), ket) > 0.999


def test_a_pair_of_time_bins(tmp_path):
    ket = random_ket(4)
    lines = []
    for phases in product((0, 90), repeat=2):
        kets = [{"early": [1, 0], "middle": [1, np.exp(1j * np.radians(phase))], "late": [0, 1]} for phase in phases]
        for (first, left), (second, right) in product(kets[0].items(), kets[1].items()):
            count = round(SHOTS * abs(np.vdot(np.kron(left, right), ket)) ** 2)
            lines.append(f"{phases[0]},{phases[1]},{first},{second},{count}")
    data = kf.read(table(tmp_path, "phase_a,phase_b,bin_a,bin_b,coincidences", lines))
    assert fidelity(data, ket) > 0.9999


@pytest.mark.parametrize(
    ("dims", "povm", "suffix"),
    [
        ((3, 3), "unbiased", "json"),
        (6, "pairs", "csv"),
        (4, "pulses", "tsv"),
        (3, "gell-mann", "npz"),
        ((2, 2), "time-bins", "csv"),
    ],
)
def test_simulations_are_written_read_and_saved(dims, povm, suffix, tmp_path):
    ket = random_ket(np.prod(dims))
    kf.write(kf.simulate(ket, dims=dims, povm=povm, shots=SHOTS), tmp_path / f"counts.{suffix}")
    fit = kf.fit_state(kf.read(tmp_path / f"counts.{suffix}"))
    assert fit.is_determined
    assert fit.fidelity(ket).fitted > 0.995
    fit.save(tmp_path / "fit.npz")
    assert kf.load(tmp_path / "fit.npz").log_likelihood == pytest.approx(fit.log_likelihood)


def test_a_filled_plan_of_a_process_gives_the_gate(tmp_path):
    gate = kf.random_unitary(3, seed=2)
    comment, header, *blank = kf.plan(dims=3, process=True).splitlines()
    lines = []
    for line in blank:
        sent, basis, outcome, _ = line.split(",")
        ket = sum(np.eye(3)[int(term[-1])] * (1j if "i" in term else 1) for term in sent.split("+"))
        chance = abs(np.vdot(prime_bases(3)[int(basis[1])][int(outcome)], gate @ ket)) ** 2 / np.vdot(ket, ket).real
        lines.append(f"{line}{round(SHOTS * chance)}")
    assert kf.fit_process(kf.read(table(tmp_path, f"{comment}\n{header}", lines))).fidelity(gate).fitted > 0.9999
    shifted = kf.fit_process(kf.simulate_process(np.eye(3)[[2, 0, 1]], dims=3, noise=0.09, shots=SHOTS))
    assert shifted.fidelity("shift").value == pytest.approx(0.92, abs=0.002)


def test_readout_error_of_qutrits(tmp_path):
    ket = random_ket(3)
    readout = np.array([[0.95, 0.08, 0.02], [0.04, 0.9, 0.13], [0.01, 0.02, 0.85]])
    seen = {
        f"M{a}": dict(zip("gef", (SHOTS * readout @ np.abs(basis.conj() @ ket) ** 2).round(), strict=True))
        for a, basis in enumerate(prime_bases(3))
    }
    fit = kf.fit_state(kf.read(seen, dims=3, readout=readout))
    assert fit.fidelity(ket).fitted > 0.9999
    assert fit.uncorrected.fidelity(ket).fitted < 0.95
    fit.save(tmp_path / "fit.npz")
    assert kf.load(tmp_path / "fit.npz").data.apparatus == fit.data.apparatus


@pytest.mark.parametrize(("noise", "number"), [(0.1, 5), (0.35, 4), (0.7, 2), (0.9, 1)])
def test_the_schmidt_number_of_isotropic_states(noise, number):
    assert kf.fit_state(kf.simulate("bell", dims=(5, 5), noise=noise, shots=5000)).schmidt_number() == number


def test_the_command_goes_from_a_table_to_a_report(tmp_path):
    ket = np.array([0, 1, 0, 0, 0, 0, 1j, 0, 0]) / 2**0.5
    path = table(tmp_path, "basis,outcome,counts", (f"{a} {b},{j}{k},{n}" for a, b, j, k, n in rows_of_pair(ket, 3, 3)))
    words = ["state", str(path), "--dims", "3", "--target", "01+i20", "--json", "--report", str(tmp_path / "r.html")]
    record = json.loads(CliRunner().invoke(app, words).stdout)
    assert record["fidelity"]["fitted"] > 0.9999
    assert record["schmidt_number"] == 2
    assert "Schmidt number" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("ZZ,22,5\nZZ,00,5", {}, "dims"),
        ("M1 M2,00,5", {}, "dims"),
        ("M4 M0,00,5", {"dims": 3}, "line 2.*M0 to M3"),
        ("M1 M0,03,5", {"dims": 3}, "line 2.*from 0 to 2"),
        ("M1,0,5", {"dims": 6}, "prime powers"),
        ("ZZ,00,5", {"dims": "2,2,2"}, "contradicts"),
    ],
)
def test_faults_are_named(row, options, message, tmp_path):
    with pytest.raises(kf.DataError, match=message):
        kf.read(table(tmp_path, "basis,outcome,counts", [row]), **options)


@pytest.mark.parametrize(
    "text",
    [
        "# basis X = diagonal\n# ket H = horizontal\n# dims: two photons\nbasis,0,1\nX,60,40\nZ,80,20",
        "mirror,basis,0,1\nM1,X,60,40\nM1,Z,80,20",
        "theta (deg),phi (deg),0,1,parity,voltage\n90,0,60,40,0.2,5\n0,0,80,20,0.6,5",
    ],
)
def test_a_table_of_qubits_may_have_the_words_of_qudits_and_modes(text, write):
    assert kf.fit_state(kf.read(write(text))).expect("X").fitted == pytest.approx(0.2, abs=1e-3)
