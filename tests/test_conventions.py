"""Qubit order and handedness: never switched silently, and every suggested fix works."""

import json
import re

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.primitives import StatevectorSampler

import ketfit as kf


def table(rho, shots=500, bases=str, outcomes=str):
    rows = oracle.measure(rho, oracle.words("XYZ", len(rho).bit_length() - 1), shots, np.random.default_rng(0))
    return oracle.csv("basis,outcome,counts", [(bases(b), outcomes(o), n) for b, o, n in rows])


def backwards(text):
    return text[::-1]


@pytest.mark.parametrize("method", ["linear", "projected", "mle"])
@pytest.mark.parametrize("label", ["HR", "HDR", "VRDH"])
@pytest.mark.parametrize("form", ["long", "wide", "json", "table", "shots", "effects", "projectors"])
def test_qubit_order_in_every_reader(tmp_path, write, method, label, form):
    qubits, rho = len(label), oracle.outer(oracle.ket(label))
    bases, outcomes = oracle.words("XYZ", qubits), oracle.words("01", qubits)
    rows = [(b, o, round(n)) for b, o, n in oracle.measure(rho, bases, 64)]
    counts, path = np.reshape([row[2] for row in rows], (len(bases), -1)), tmp_path / "counts.npz"
    if form == "long":
        path = write(oracle.csv("basis,outcome,counts", rows))
    elif form == "wide":
        path = write(oracle.csv(",".join(["basis", *outcomes]), [(b, *n) for b, n in zip(bases, counts, strict=True)]))
    elif form == "json":
        path = write(
            json.dumps({b: dict(zip(outcomes, n, strict=True)) for b, n in zip(bases, counts.tolist(), strict=True)})
        )
    elif form == "projectors":
        seen = [
            (p, round(64 * abs(np.vdot(oracle.ket(p), oracle.ket(label))) ** 2)) for p in oracle.words("HVDR", qubits)
        ]
        path = write(oracle.csv("projector,counts", seen))
    elif form == "table":
        np.savez(path, counts=counts)
    elif form == "shots":
        shots = [(["XYZ".index(x) for x in b], list(map(int, o))) for b, o, n in rows for _ in range(n)]
        np.savez(path, bases=[shot[0] for shot in shots], outcomes=[shot[1] for shot in shots])
    else:
        np.savez(path, effects=oracle.row_effects(rows), counts=counts.ravel(), groups=[row[0] for row in rows])
    assert np.abs(kf.fit_state(kf.read(path), method).rho - rho).max() < 2e-4


def test_counts_pasted_from_qiskit(write):
    counts, sampler = {}, StatevectorSampler(default_shots=300, seed=1)
    for basis in oracle.words("XYZ", 2):
        circuit = QuantumCircuit(2)
        circuit.h(1)
        circuit.s(1)
        for qubit, letter in enumerate(basis):
            if letter == "Y":
                circuit.sdg(qubit)
            if letter != "Z":
                circuit.h(qubit)
        circuit.measure_all()
        counts[basis] = sampler.run([circuit]).result()[0].data.meas.get_counts()
    path = write(json.dumps(counts))
    with pytest.raises(kf.DataError, match=r"reverse='outcomes'.*reverse='none'"):
        kf.read(path)
    assert kf.fit_state(kf.read(path, reverse="outcomes")).fidelity("HR").fitted > 0.99
    assert kf.fit_state(kf.read(path, reverse="bases")).fidelity("RH").fitted > 0.99


@pytest.mark.parametrize("reverse", ["outcomes", "bases", "both"])
def test_each_reversal_is_undone(write, reverse):
    rho = oracle.random_rho(8, np.random.default_rng(1))
    turned = {part: backwards for part in ("bases", "outcomes") if reverse in (part, "both")}
    wanted = kf.fit_state(kf.read(write(table(rho))), "linear").rho
    text = table(rho, **turned)
    assert kf.fit_state(kf.read(write(text), reverse=reverse), "linear").rho == pytest.approx(wanted)
    as_written = sorted(line.split(",") for line in text.split()[1:])
    data = kf.Counts.from_pauli(np.reshape([int(row[2]) for row in as_written], (27, 8)), reverse=reverse)
    assert kf.fit_state(data, "linear").rho == pytest.approx(wanted)


@pytest.mark.parametrize(("qubits", "bases", "shots"), [(2, None, 200), (5, None, 50), (8, None, 100), (9, 3000, 2)])
def test_reversed_outcomes_of_random_states_are_caught(tmp_path, qubits, bases, shots):
    kf.write(kf.simulate("haar", qubits, noise=0.1, shots=shots, bases=bases), tmp_path / "in.npz")
    arrays = dict(np.load(tmp_path / "in.npz"))
    if bases is None:
        arrays["counts"] = arrays["counts"][:, np.arange(2**qubits).reshape((2,) * qubits).T.ravel()]
    else:
        arrays["outcomes"] = arrays["outcomes"][:, ::-1]
    np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(kf.DataError, match="reverse='outcomes'"):
        kf.read(tmp_path / "in.npz")


@settings(max_examples=300)
@given(
    st.sampled_from(["zero", "plus", "ghz", "w", "mixed", "haar"]),
    st.integers(2, 5),
    st.sampled_from([1, 3, 30, 1000, 10**8]),
    st.sampled_from([0, 0.05]),
    st.integers(0, 2**32),
)
def test_data_in_the_right_order_are_never_refused(state, qubits, shots, scatter, seed):
    data = kf.simulate(state, qubits, shots=shots, seed=seed)
    counts = data.measurement.to_table(data.counts)
    counts = (counts * np.random.default_rng(seed).lognormal(0, scatter, counts.shape)).round()
    assert kf.Counts.from_pauli(counts).notes == ()


@pytest.mark.parametrize(
    ("turn", "conjugate", "label"),
    [(True, False, False), (False, True, False), (True, True, False), (False, True, True), (True, True, True)],
)
def test_the_hint_from_a_target_works_when_followed(tmp_path, write, command, turn, conjugate, label):
    ket = oracle.ket("HDR") if label else kf.random_state(3, seed=2)
    np.save(tmp_path / "target.npy", ket)
    order = backwards if turn else str
    path = write(table(oracle.outer(ket.conj() if conjugate else ket), 10**5, bases=order, outcomes=order))
    words = ("state", path, "--json", "--target", "HDR" if label else tmp_path / "target.npy")
    (first,) = command(*words).records
    assert first["fidelity"]["fitted"] < 0.7 and first["conventions"] == {"reverse": "none", "handedness": "plus"}
    (second,) = command(*words, *re.search(r"use (--.*)", first["warnings"][-1])[1].split()).records
    assert second["fidelity"]["fitted"] > 0.99 and not second["warnings"]


def test_a_label_as_target_has_the_handedness_of_the_data():
    data = kf.Counts.from_projectors(list("HVDARL"), [50, 50, 50, 50, 100, 0], handedness="minus")
    fit = kf.fit_state(data)
    assert oracle.bloch(fit.rho) == pytest.approx([0, -1, 0], abs=1e-5)
    assert fit.fidelity("R").fitted == pytest.approx(1, abs=1e-5)


def test_reversed_outcomes_of_mixed_apparatus_name_the_option(write):
    rows = oracle.measure(oracle.outer(oracle.ket("HR")), ["TX", "TY", "TZ"], 1)
    path = write(oracle.csv("basis,outcome,probability", [(b, o[::-1], p) for b, o, p in rows]))
    with pytest.raises(kf.DataError, match=r"line \d+, column 2.*reverse='outcomes'"):
        kf.read(path)
    assert kf.fit_state(kf.read(path, reverse="outcomes")).fidelity("HR").fitted > 0.999


def test_options_with_no_effect_are_refused(james):
    with pytest.raises(kf.DataError, match="reverse='both'"):
        kf.read(james, reverse="outcomes")
    with pytest.raises(kf.DataError, match="no effect"):
        kf.Counts.from_projectors(np.eye(2), [1, 2], handedness="minus")
