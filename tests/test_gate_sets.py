"""Gate set tomography, against density matrices that the tests carry through Kraus operators themselves."""

import re

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from test_calibration import covers

import ketfit as kf
from ketfit.measurement.circuits import Circuits
from ketfit.quantum.gate_set import GateSet
from ketfit.quantum.sequence_text import parsed, written
from ketfit.targets.gate_labels import ideal_gates

PLAN = kf.plan_gate_set("Gx,Gy,Gi", 64)
DECAY = [np.diag([1, 0.998**0.5]), 0.002**0.5 * np.eye(2, k=1)]


def turn(letter, angle):
    return expm(-0.5j * angle * oracle.pauli(letter))


def faulty(over=0.03):
    unitaries = {"Gx": turn("X", np.pi / 2 + over), "Gy": turn("Y", np.pi / 2 - over / 2), "Gi": turn("Z", over / 3)}
    return {name: [each @ unitary for each in DECAY] for name, unitary in unitaries.items()}


def flat(text):
    text = re.sub(r"\(([^()]*)\)\^(\d+)", lambda found: found[1] * int(found[2]), text)
    return re.findall("G[^G]+", text)


def counted(texts, kraus_at, rng, shots=1000, readout=0.03):
    """`kraus_at` gives the gates for each share of the experiment."""
    counts = {}
    for number, text in enumerate(texts):
        maps = {name: sum(np.kron(k, k.conj()) for k in own) for name, own in kraus_at(number / len(texts)).items()}
        size = round(len(maps["Gx"]) ** 0.5)
        rho = np.eye(size**2)[0]
        for name in flat(text):
            rho = maps[name] @ rho
        chances = (1 - readout) * rho[:: size + 1].real.clip(min=0) + readout * np.eye(size)[0]
        counts[text] = rng.multinomial(shots, chances / chances.sum())
    return kf.Sequences.from_counts(counts)


@pytest.fixture(scope="module")
def fit():
    gates = faulty()
    return kf.fit_gate_set(counted(PLAN.sequences, lambda _: gates, np.random.default_rng(0)))


def test_the_gates_come_back(fit):
    assert fit.converged and not fit.goodness_of_fit().flagged and not fit.open_parts
    for name, angle in {"Gx": np.pi / 2 + 0.03, "Gy": np.pi / 2 - 0.015, "Gi": 0.01}.items():
        gate = fit[name]
        assert covers(gate.rotation_angle(), angle)
        assert gate.choi == pytest.approx(kf.noisy_channel(np.array(faulty()[name])), abs=0.01)
        assert np.linalg.eigvalsh(gate.choi)[0] > -1e-12
    ideal = turn("X", np.pi / 2)
    assert covers(fit["Gx"].fidelity(), sum(abs(np.vdot(ideal, each)) ** 2 for each in faulty()["Gx"]) / 4)
    assert covers(fit["gx"].error_budget().term("rotation about X"), 0.03)
    assert covers(fit["Gi"].error_budget().term("damping of qubit 0"), 0.002)
    assert fit.effects[0, 1, 1].real == pytest.approx(0.03, abs=0.005)
    assert fit.spam_error().high < 0.002


def test_the_deviance_is_that_of_the_matrices(fit):
    gates = {name: gate.kraus for name, gate in fit.items()}
    deviance = 0
    for text, counts in list(zip(fit.data.texts, fit.data.counts, strict=True)):
        rho = fit.state
        for name in flat(text):
            rho = (gates[name] @ rho @ gates[name].conj().mT).sum(axis=0)
        seen = counts > 0
        deviance += 2 * counts[seen] @ np.log(counts[seen] / (1000 * oracle.born(fit.effects, rho)[seen]))
    assert fit.deviance == pytest.approx(deviance, abs=1e-5)


def test_the_reference_deviance_of_one_qubit(lab_data):
    assert kf.fit_gate_set(kf.read(lab_data / "gate-sets" / "one_qubit.txt"), positive=False).deviance == pytest.approx(
        1223.96, abs=0.02
    )


def test_the_reference_deviance_of_two_qubits(lab_data):
    assert kf.fit_gate_set(
        kf.read(lab_data / "gate-sets" / "two_qubits.txt"), positive=False
    ).deviance == pytest.approx(4095.25, abs=0.1)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from([2, 3]))
def test_derivatives_through_powers(seed, size):
    rng = np.random.default_rng(seed)
    gates = np.linalg.qr(rng.normal(size=(3, size**2, size**2))).Q
    model = GateSet(rng.normal(size=size**2), gates, rng.normal(size=(size, size**2)))
    circuits = [
        tuple(
            (tuple(rng.integers(3, size=rng.integers(1, 4)).tolist()), int(rng.choice([1, 2, 7, 22, 64])))
            for _ in range(rng.integers(4))
        )
        for _ in range(12)
    ]
    plain = [tuple(((gate,), 1) for germ, power in circuit for gate in germ * power) for circuit in circuits]
    step = 1e-7 * rng.normal(size=len(model.parameters))
    change = np.subtract(*(Circuits(plain, model).probabilities(model.moved(sign * step)) for sign in (1, -1))) / 2
    for chunk in Circuits(circuits, model).chunks:
        mixing = rng.normal(size=(len(chunk.rows), 2, size - 1))
        assert chunk.derivatives(chunk.walked(model), mixing) @ step == pytest.approx(
            np.matvec(mixing, change[chunk.rows, :-1]), abs=1e-10
        )


@pytest.mark.parametrize("seed", range(3))
def test_it_converges_from_far_with_few_shots(seed):
    gates = faulty(np.radians(5) * (-1) ** seed)
    fit = kf.fit_gate_set(counted(PLAN.sequences, lambda _: gates, np.random.default_rng(seed), 20, readout=0.1))
    assert fit.converged and covers(fit["Gx"].rotation_angle(), np.pi / 2 + np.radians(5) * (-1) ** seed)


def test_a_start_that_fails_gives_no_result(tmp_path, command):
    rng = np.random.default_rng(1)
    data = kf.Sequences.from_counts(
        {text: rng.multinomial(500, rng.dirichlet([1, 1])) for text in PLAN.sequences[:300]}
    )
    with pytest.warns(kf.ConvergenceWarning, match="The fit failed"):
        fit = kf.fit_gate_set(data)
    assert fit["Gx"].fidelity().value is None and fit["Gx"].error_budget().coherent.value is None
    kf.write(data, tmp_path / "data.txt")
    (record,) = command("gate-set", tmp_path / "data.txt", "--json", status=1).records
    assert record["gates"] is None


def test_drift_shows_as_a_misfit_that_grows_with_length():
    rng = np.random.default_rng(2)
    fit = kf.fit_gate_set(counted(rng.permutation(PLAN.sequences).tolist(), lambda share: faulty(0.015 * share), rng))
    tests = fit.by_length()
    assert fit.goodness_of_fit().flagged and tests[0].p_value > 0.01 and tests[-1].p_value < 1e-6
    assert "grows with length" in " ".join(str(fit).split())


def test_what_the_sequences_leave_open_is_named():
    gates = faulty()
    texts = [text for text in PLAN.sequences if "Gi" not in text] + ["Gi", "(Gi)^4"]
    fit = kf.fit_gate_set(counted(texts, lambda _: gates, np.random.default_rng(3)))
    assert fit.open_parts == ("Gi",)
    assert fit["Gi"].fidelity().value is None and covers(fit["Gx"].rotation_angle(), np.pi / 2 + 0.03)


def test_a_qutrit():
    def pulse(levels, letter, angle):
        gate = np.eye(3, dtype=complex)
        gate[np.ix_(levels, levels)] = turn(letter, angle)
        return gate

    ideal = {
        "Gx": pulse([0, 1], "X", np.pi / 2),
        "Gy": pulse([0, 1], "Y", np.pi / 2),
        "Gm": pulse([1, 2], "X", np.pi / 2),
    }
    plan = kf.plan_gate_set(ideal, 8)
    assert plan.amplified == plan.amplifiable
    true = {name: [gate] for name, gate in ideal.items()} | {"Gm": [pulse([1, 2], "X", np.pi / 2 + 0.04)]}
    fit = kf.fit_gate_set(counted(plan.sequences, lambda _: true, np.random.default_rng(4)), ideal)
    assert covers(fit["Gm"].rotation_angle(), np.pi / 2 + 0.04) and not fit.goodness_of_fit().flagged


@pytest.mark.parametrize(
    ("sequence", "outcome"),
    [
        ("Gxpi:Q1Gcnot:Q1:Q0", "11"),
        ("Gxpi:Q1Gcnot:Q0:Q1", "01"),
        ("[Gxpi2:Q0Gxpi:Q1]Gxpi2:Q0Gswap:Q0:Q1Gypi:Q1", "10"),
        ("Gxi^2Gcnot(Giy)^2[]", "10"),
    ],
)
def test_standard_gates_act_on_their_lines(sequence, outcome):
    data = kf.simulate_gate_set(kf.Sequences.from_counts({f"{sequence}@(Q0,Q1)": [1, 0, 0, 0]}), shots=9)
    assert data.counts[0, int(outcome, 2)] == 9


def test_the_measurement_and_the_state_serve_as_a_calibration(fit, tmp_path):
    fit.save(tmp_path / "set.npz")
    readout = [[1, 0.03], [0, 0.97]]
    ket = oracle.random_unitary(2, np.random.default_rng(5))[0]
    data = kf.simulate_like(kf.with_apparatus(kf.simulate("H", shots=10**5), readout=readout), ket, noise=0.1)
    assert covers(kf.fit_state(kf.with_apparatus(data, calibration=tmp_path / "set.npz")).fidelity(ket), 0.95)
    data = kf.simulate_like(kf.with_apparatus(kf.simulate_process("i", shots=10**5), readout=readout), "h", noise=0.04)
    assert covers(kf.fit_process(kf.with_apparatus(data, calibration=fit)).fidelity("h"), 0.97)


def test_saving_and_showing(fit, tmp_path, command):
    fit.save(tmp_path / "set.npz")
    assert str(kf.load(tmp_path / "set.npz")) == str(fit)
    (record,) = command("show", tmp_path / "set.npz", "--json", "--report", tmp_path / "set.html").records
    assert record["gates"]["Gx"]["rotation_angle"] == fit["Gx"].rotation_angle().as_dict()
    assert "Misfit by length" in (tmp_path / "set.html").read_text()
    assert "Angle" in str(fit["Gx"])


@pytest.mark.parametrize(
    "text",
    [
        "## Columns = 0 count, 1 count\n{} 9 1\nGx(GyGx)^2 4 6  # remark\n\nGy BAD\n",
        "Run 7\n## columns = 1 count, count total\n({})@(0)\t1\t10\nrho0Gx*(GyGx)^2Mdefault@(0)\t6\t10\n",
        "## Columns = plus frequency, count total\n{} 0.1 10\nGxGyGxGyGx 0.6 10\n",
        "## Columns = plus count, minus count\n{} 1 9\nGx((GyGx))^2 6 4\n",
        "{}  0:9  1:1\nGx([Gy]Gx)^2  1:6  0:4\n",
        "Sequence;Outcome;Counts\n{};0;9\n{};1;1\nGx Gy Gx Gy Gx;1;6\nGx Gy Gx Gy Gx;0;4\n",
        "circuit,1,0\n{},1,9\nGx(GyGx)^2,6,4\n",
    ],
)
def test_the_forms_of_a_data_set(text, write):
    data = kf.read(write(text))
    assert data.counts.tolist() == [[9, 1], [4, 6]]
    assert [[gate for germ, power in word for gate in germ * power] for word in data.words] == [
        [],
        ["Gx", "Gy", "Gx", "Gy", "Gx"],
    ]


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(["Gx:0", "x90", "[]", "[Gx:0Gy:1]", "CZ"]), min_size=1, max_size=4),
            st.integers(0, 40),
            st.booleans(),
        ),
        max_size=6,
    )
)
def test_any_sequence_reads_back(runs):
    text = " ".join(
        " ".join(germ * power) if spelt_out else f"({' '.join(germ)})^{power}" for germ, power, spelt_out in runs
    )
    for form in (text, written(parsed(text)[0])):
        assert [gate for germ, power in parsed(form)[0] for gate in germ * power] == [
            gate for germ, power, _ in runs for gate in germ * power
        ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("(((Gx)^9999)^9999Gy)^9999 5 5", "too long"),
        (f"Gx^{'9' * 5000} 5 5", "too long"),
        ("(" * 5000 + "Gx" + ")" * 5000 + " 5 5", "a sequence of gates"),
        ("(GxGy 5 5", "brackets close"),
        ("Gx 5", "2 numbers"),
        ("Gx 5 -1", "zero or more"),
        ("rho1Gx 5 5", "one state"),
        ("Gx@(1) 5 5", "same qubits"),
    ],
)
def test_faulty_rows_name_their_line(row, message, write):
    with pytest.raises(kf.DataError, match=f"line 3.*{message}"):
        kf.read(write(f"## Columns = 0 count, 1 count\nGy@(0) 5 5\n{row}\n"))


def test_an_unknown_gate_must_be_stated(write, command):
    path = write("sequence,0,1\n{},9,1\nwiggle,5,5\n")
    assert "--gate" in command("gate-set", path, status=2).stderr
    assert "ketfit gate-set" in command("state", path, status=2).stderr
    assert command("gate-set", path, "--gate", "wiggle=rx(pi/2)", "--json").records[0]["open"]


def test_a_plan_is_filled_in_and_read_back(write, command):
    lines = command("plan", "x90,y90", "--longest", 8).stdout.splitlines()
    data = kf.simulate_gate_set(kf.plan_gate_set("x90,y90", 8), {"x90": "rx(1.6)"}, noise=0.01, readout=0.02)
    filled = [
        f"{line.removesuffix(',,')},{zeros:.0f},{ones:.0f}"
        for line, (zeros, ones) in zip(lines[1:], data.counts, strict=True)
    ]
    assert covers(kf.fit_gate_set(kf.read(write("\n".join([lines[0], *filled]))))["x90"].rotation_angle(), 1.6)


def test_the_planned_germs_amplify_every_error():
    """The information on all that is not gauge, or of the state and measurement, grows as the length squared."""

    def eigenvalues(longest):
        plan = kf.plan_gate_set("Gx,Gy,Gi", longest)
        rows = [
            chunk.derivatives(chunk.walked(plan.ideal), np.ones((len(chunk.rows), 1, 1)))[:, 0]
            for chunk in Circuits(plan.blank.circuits, plan.ideal).chunks
        ]
        return np.linalg.svd(np.vstack(rows), compute_uv=False)

    assert (eigenvalues(1024)[:31] > 8 * eigenvalues(64)[:31]).sum() == PLAN.amplified == 25


@pytest.mark.parametrize("suffix", [".csv", ".txt"])
def test_two_qubit_files_read_back(tmp_path, suffix):
    counts = {"{}": [90, 4, 5, 1], "Gxpi2:0": [45, 3, 50, 2], "Gxpi2:0Gcnot:0:1": [48, 2, 3, 47]}
    kf.write(kf.Sequences.from_counts(counts), tmp_path / f"data{suffix}")
    assert kf.read(tmp_path / f"data{suffix}").counts.tolist() == list(counts.values())


def test_named_outcomes_and_blank_rows_are_read(tmp_path):
    (tmp_path / "data.csv").write_text("sequence,e,g\n{},2,98\nGx,,\nGxGx,95,5\n")
    data = kf.read(tmp_path / "data.csv")
    assert data.counts.tolist() == [[98, 2], [5, 95]] and "left out: 1." in " ".join(data.notes)


def test_names_whose_meaning_depends_on_their_qubits():
    x, y = oracle.PAULI["X"], oracle.PAULI["Y"]
    turn = (np.eye(2) - 1j * x) / np.sqrt(2)
    wanted = {
        "Gecr:0:1": (np.kron(np.eye(2), x) - np.kron(x, y)) / np.sqrt(2),
        "Gxx": np.kron(turn, turn),
        "Gxx:0:1": (np.eye(4) - 1j * np.kron(x, x)) / np.sqrt(2),
    }
    standard = ideal_gates(list(wanted), None, 4, ("0", "1"))
    assert np.allclose(standard, ideal_gates(list(wanted), wanted, 4, ("0", "1")))


def test_swapped_outcomes_are_no_result():
    data = kf.simulate_gate_set(kf.plan_gate_set("Gx,Gy", 2), noise=0.01, readout=0.01)
    with pytest.warns(kf.ConvergenceWarning, match="swapped"):
        kf.fit_gate_set(kf.Sequences.from_counts(dict(zip(data.texts, data.counts[:, ::-1], strict=True))))


def test_a_set_with_nothing_to_test_has_a_plot(tmp_path):
    fit = kf.fit_gate_set(kf.Sequences.from_counts({"{}": [99, 1], "Gx": [50, 50]}))
    assert "too few" in kf.plots.plot_lengths(fit, path=tmp_path / "lengths.png").texts[0].get_text()


def test_decaying_gates_leave_readout_error_in_the_calibration():
    decay = np.array([np.diag([1, np.sqrt(0.998)]), [[0, np.sqrt(0.002)], [0, 0]]])
    turns = {f"G{axis.lower()}": (np.eye(2) - 1j * oracle.PAULI[axis]) / np.sqrt(2) for axis in "XY"}
    gates = {name: decay @ turn for name, turn in turns.items()}
    fit = kf.fit_gate_set(kf.simulate_gate_set(kf.plan_gate_set("Gx,Gy", 16), gates, readout=0.03, shots=3000))
    data = kf.simulate(np.diag([0.95 * 0.97 + 0.05 * 0.03, 0.05 * 0.97 + 0.95 * 0.03]), shots=10**5)
    assert kf.fit_state(kf.with_apparatus(data, calibration=fit)).fidelity("0").value == pytest.approx(0.95, abs=0.006)
