"""The tables that labs keep, in every layout, saved in every way."""

import io
import json

import numpy as np
import oracle
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from test_reading import RESAVED

import ketfit as kf

COUNTS = 10**9
GATES = {"I": oracle.I2, "X90": (oracle.I2 - 1j * oracle.X) / 2**0.5, "-Y90": (oracle.I2 + 1j * oracle.Y) / 2**0.5}
PLATES = [(0, 0), (22.5, 0), (359.998, 45), (13.25, 71)]


def jones(angle, retardance):
    c, s = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    return np.array([[c, -s], [s, c]]) @ np.diag([1, np.exp(-1j * np.radians(retardance))]) @ [[c, s], [-s, c]]


def seen(rho, label):
    return round(COUNTS * oracle.born([oracle.outer(oracle.ket(label))], rho)[0])


def after(rho, gates):
    gate = oracle.kron(gates)
    return (COUNTS * np.diag(gate @ rho @ gate.conj().T).real).round().astype(int)


def every(options, count):
    return [[options[int(k)] for k in word] for word in oracle.words("0123456789"[: len(options)], count)]


def layout(name, rho, quarter=90):
    """A header, its rows, and the options that it needs."""
    n = len(rho).bit_length() - 1
    labels, arms, ports = oracle.words("HVDARL", n), "abcd"[:n], oracle.words("TR", n)
    measured = [(b, o, round(x)) for b, o, x in oracle.measure(rho, oracle.words("XYZ", n), COUNTS)]
    if name == "label among other columns":
        rows = [(k, "Ann", 21.5, x, 17 + k, seen(rho, x) / 2, 2) for k, x in enumerate(labels)]
        return (
            ",operator name,temp (C),config,C1 rate (#/s),C4 rate (#/s),duration (s)",
            rows,
            {"columns": {"rate": "C4 rate"}},
        )
    if name == "no header":
        return "", [(x, seen(rho, x)) for x in labels], {}
    if name == "a label for each qubit":
        return ",".join([*(f"photon {arm}" for arm in arms[::-1]), "N"]), [(*x[::-1], seen(rho, x)) for x in labels], {}
    if name == "a basis and bit for each qubit":
        header = [*(f"basis_{q}" for q in range(n)), *(f"bit_{q}" for q in range(n)), "counts"]
        return ",".join(header), [(*b, *o, x) for b, o, x in measured], {}
    if name == "matrix":
        return ",H,V,D,A,R,L", [(x, *(seen(rho, x + y) for y in "HVDARL")) for x in oracle.words("HVDARL", n - 1)], {}
    if name == "detector pairs":
        turn = str.maketrans("HDR", "VAL")
        rows = [
            (
                x,
                *(
                    seen(rho, "".join(k if p == "T" else k.translate(turn) for k, p in zip(x, port, strict=True)))
                    for port in ports
                ),
            )
            for x in oracle.words("HDR", n)
        ]
        return ",".join(["setting", *ports]), rows, {}
    if name == "pre-rotations":
        rows = [(*names, *after(rho, [GATES[g] for g in names])) for names in every(list(GATES), n)]
        return ",".join([*(f"q{q}" for q in range(n)), *(f"N_{o}" for o in oracle.words("01", n))]), rows, {}
    if name == "plates":
        rows = [
            (*np.ravel(angles), *after(rho, [jones(q, quarter) @ jones(h, 180) for h, q in angles]))
            for angles in every(PLATES, n)
        ]
        return (
            ",".join([*(f"{plate}_{arm}" for arm in arms for plate in ("HWP", "QWP")), *ports]),
            rows,
            {"plates": "hwp,qwp"},
        )
    if name == "plate and polariser":
        choices = [(0, 0), (0, 90), (45, 45), (0, 45), (20, 100)]
        rows = [
            (*np.ravel(x), after(rho, [jones(p / 2, 180) @ jones(q, 90) for q, p in x])[0]) for x in every(choices, n)
        ]
        return (
            ",".join([*(f"{part}{q + 1} (deg)" for q in range(n) for part in ("qwp", "pol")), "coincidences"]),
            rows,
            {},
        )
    assert name == "expectations"
    return (
        "pauli,expectation,shots",
        [(x, f"{oracle.born([oracle.pauli(x)], rho)[0]:.9f}", COUNTS) for x in oracle.words("IXYZ", n)],
        {},
    )


LAYOUTS = [
    *("label among other columns", "no header", "a label for each qubit", "a basis and bit for each qubit", "matrix"),
    *("detector pairs", "pre-rotations", "plates", "plate and polariser", "expectations"),
]
RHO = oracle.random_rho(4, np.random.default_rng(0), 2, 0.1)


def error(path, rho=RHO, **options):
    return np.abs(kf.fit_state(kf.read(path, **options), "linear").rho - rho).max()


def workbook(sheets):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 2, 1, [float(x) if str(x).replace(".", "").isdigit() else x for x in row])
    return content.getvalue()


@pytest.mark.parametrize("qubits", [1, 2, 3, 4])
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_state(write, name, qubits):
    qubits = max(qubits, 2 * (name == "matrix"))
    rho = oracle.random_rho(2**qubits, np.random.default_rng(qubits), 2, 0.1)
    header, rows, options = layout(name, rho)
    assert error(write(oracle.csv(header, rows)), rho, **options) < 1e-6


@pytest.mark.parametrize(
    "change",
    [
        c
        for c in RESAVED
        if c not in ("index column", "no leading zeros", "aligned", "a row of units", "comments and a total")
    ],
)
@pytest.mark.parametrize("name", LAYOUTS)
def test_resaving_changes_nothing(write, name, change):
    header, rows, options = layout(name, RHO)
    assert error(write(RESAVED[change](oracle.csv(header, rows).lstrip("\n"))), **options) < 1e-6


@pytest.mark.parametrize("name", LAYOUTS)
def test_workbooks(write, name):
    header, rows, options = layout(name, RHO)
    path = write(workbook({"notes": [["Tuesday"]], "run": [["Run 7"], [], header.split(","), *rows]}), "a.xlsx")
    assert error(path, **options) < 1e-6


def test_a_workbook_names_its_sheets_and_rows(write):
    table = [["basis", "outcome", "counts"], *oracle.measure(RHO, oracle.words("XYZ", 2), COUNTS)]
    path = write(workbook({"one": table, "two": [*table[:3], ["XX", "10", "many"]]}), "a.xlsx")
    with pytest.raises(kf.DataError, match="one, two with sheet="):
        kf.read(path)
    assert error(path, sheet="one") < 1e-9
    with pytest.raises(kf.DataError, match=r"line 6.*'many'"):
        kf.read(path, sheet="two")


def test_two_far_apart_cells_do_not_fill_the_memory(write):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with pytest.raises(kf.DataError, match="would need about"):
        kf.read(write(content.getvalue(), "a.xlsx"))


def test_the_order_of_plates_is_asked_for(lab_data, command):
    path = lab_data / "waveplates/state.csv"
    assert "--plates hwp,qwp" in command("state", path, status=2).stderr
    (record,) = command("state", path, "--plates", "hwp,qwp", "--json").records
    rho = np.array(record["rho"]["real"]) + 1j * np.array(record["rho"]["imag"])
    assert oracle.bloch(rho) == pytest.approx([0.524, -0.484, 0.701], abs=1e-3) and not record["shot_noise"]


def test_a_plate_of_the_wrong_retardance(write, command):
    path = write("# plates: HWP, QWP\n" + oracle.csv(*layout("plates", RHO, quarter=84)[:2]))
    assert error(path, retardance={"qwp": 84}) < 1e-6 < 1e-3 < error(path)
    assert "plate retardance" in command("state", path, "--retardance", "qwp=84").stdout


def test_an_unclear_column_is_asked_for_and_the_advice_works(write, command):
    header, rows, _ = layout("label among other columns", RHO)
    path = write(oracle.csv(header, rows))
    assert "--column counts=HEADING" in command("state", path, status=2).stderr
    (record,) = command("state", path, "--column", "counts=C4 rate (#/s)", "--json").records
    assert np.array(record["rho"]["real"]) == pytest.approx(RHO.real, abs=1e-5) and record["shot_noise"]


@pytest.mark.parametrize("options", [{"plates": "hwp,qwp"}, {"sheet": "a"}, {"condition": "0"}, {"companion": "a"}])
def test_an_option_with_no_effect_is_refused(james, options):
    with pytest.raises(kf.DataError, match="no effect"):
        kf.read(james, **options)


@pytest.mark.parametrize("process", [False, True])
@pytest.mark.parametrize(
    "options", [[], ["--projectors", "--minimal"], ["--plates", "qwp,hwp"], ["--plates", "hwp,qwp"]]
)
def test_a_plan_is_read_once_it_is_filled_in(command, write, tmp_path, options, process):
    gate, lines = oracle.random_unitary(4, np.random.default_rng(1)), []
    command("plan", 2, *options, *["--process"] * process, "--out", tmp_path / "plan.csv")
    for line in (tmp_path / "plan.csv").read_text().splitlines():
        if line.endswith(","):
            cells = line.split(",")
            rho = oracle.outer(gate @ oracle.ket(cells.pop(0))) if process else RHO
            if "--plates" in options:
                first, second = (90, 180) if options[1] == "qwp,hwp" else (180, 90)
                line += str(
                    after(
                        rho, [jones(b, second) @ jones(a, first) for a, b in np.array(cells[1:5], float).reshape(2, 2)]
                    )[0]
                )
            else:
                line += str(
                    seen(rho, cells[0])
                    if options
                    else round(COUNTS * oracle.born([oracle.effects(cells[0])[cells[1]]], rho)[0])
                )
        lines.append(line)
    path = write("\n".join(lines))
    assert kf.fit_process(kf.read(path)).fidelity(gate).fitted > 0.9999 if process else error(path) < 1e-6
    assert not kf.read(path).notes and "exists" in command("plan", 2, "--out", path, status=2).stderr


def sample_files():
    texts = [oracle.csv(*layout(name, RHO)[:2]) for name in LAYOUTS]
    texts += [
        "tomo_input=[[1,0,55,1,0],[1,0,22,0,1],[1,0,7,0.7,i0.7]];\nconf.ndetectors=1;conf.crosstalk=[[.9,.1],[.1,.9]]"
    ]
    texts += ["1,0,55,1,0\n1,0,22,0,1\n1,0,7,0.7,0.7j\n", "0 1\n1 1\n0 0\n"]
    texts += [json.dumps([{"counts": {"0x1": 5, "0": 2}, "metadata": {"m_idx": [1], "clbits": [0], "p_idx": [2]}}])]
    entry = {"basis": ["H", "D"], "counts": [5, 6, 7], "detectors_used": [0, 1]}
    texts += [json.dumps({"n_detectors_per_qubit": 2, "crosstalk": [[[1, 0.1], [0, 1]]] * 2, "data": [entry]})]
    return [*(text.encode() for text in texts), workbook({"a": [["projector", "counts"], ["H", 1], ["V", 2]]})]


@settings(max_examples=1200)
@given(st.sampled_from(sample_files()), st.data())
def test_a_damaged_file_of_any_format_gives_only_a_data_error(write, content, draws):
    for _ in range(draws.draw(st.integers(1, 3))):
        start = draws.draw(st.integers(0, min(len(content), draws.draw(st.sampled_from([200, 10**6])))))
        patch = draws.draw(st.binary(max_size=2) | st.text(',;"\n-.e019XHTi{}[]:= ', max_size=3).map(str.encode))
        content = content[:start] + patch + content[start + draws.draw(st.sampled_from([0, 1, len(patch), 9, 10**6])) :]
    try:
        data = kf.read(write(content))
    except kf.DataError as refusal:
        assert "counts.csv" in str(refusal)
    else:
        assert data.total > 0 and np.isfinite(data.counts).all()


@pytest.mark.parametrize("lost", ["#DIV/0!", "#N/A", "#REF!"])
@pytest.mark.parametrize(
    "text",
    [
        "projector,counts\nH,800\nV,200\nD,600\n{},400\nR,700\n",
        "# plates: qwp hwp\nqwp,hwp,counts\n{},0,800\n0,45,200\n45,22.5,600\n45,0,700\n",
        "{},0,800,1,0\n1,0,200,0,1\n1,0,600,0.7,0.7\n1,0,700,0.7,0.7j\n",
        "1 0 1\n{} 0 1\n1 1 0\n",
    ],
    ids=["labels", "angles", "kwiat", "shots"],
)
def test_a_spreadsheet_error_is_not_a_comment(text, lost, write):
    with pytest.raises(kf.DataError, match="line"):
        kf.read(write(text.format(lost)))


def test_bare_rows_may_end_in_remarks(write):
    rows = "1,0,800,1,0,warm\n1,0,200,0,1,\n1,0,600,0.7,0.7,ok\n1,0,700,0.7,0.7j,\n"
    assert kf.fit_state(kf.read(write(rows))).expect("Y").fitted == pytest.approx(0.4, abs=2e-3)


def filled_plan(rho):
    *titles, rows = kf.plan(2, plates="qwp,hwp").split("\n", 3)
    counts = [round(1e6 * oracle.born([oracle.outer(oracle.ket(row[:2]))], rho)[0]) for row in rows.split()]
    return "\n".join([*titles, *(f"{row}{count}" for row, count in zip(rows.split(), counts, strict=True))])


def test_labels_beside_angles_must_agree(write):
    text = filled_plan(rho := oracle.random_rho(4, np.random.default_rng(8), rank=2))
    assert kf.fit_state(kf.read(write(text.replace(",-", ",−"))), "linear").rho == pytest.approx(rho, abs=1e-5)
    assert "RV" in kf.fit_state(kf.read(write(text), retardance={"qwp": 85})).row_labels()
    assert not kf.read(write(text), retardance={"qwp": 40}).notes
    with pytest.raises(kf.DataError, match="the file says qwp,hwp"):
        kf.read(write(text), plates="hwp,qwp")
    with pytest.raises(kf.DataError, match="order of the plates"):
        kf.read(write(text.replace("plates: qwp hwp", "")), plates="hwp,qwp")
    with pytest.raises(kf.DataError, match=r"line 5.*angles select"):
        kf.read(write(text.replace("HV,0,0,0,45", "HV,0,0,0,22.5")))
    titles, rows = text.split("counts\n")
    flipped = kf.read(write(f"{titles}counts\n{rows.translate(str.maketrans('RL', 'LR'))}"))
    assert "follows the angles" in flipped.notes[0]
    assert kf.fit_state(flipped, "linear").rho == pytest.approx(rho, abs=1e-5)


def test_a_plan_has_the_format_of_its_name(tmp_path, command):
    command("plan", 1, "--out", tmp_path / "p.tsv")
    assert "basis\toutcome\tcounts" in (tmp_path / "p.tsv").read_text("utf-8")
    command("plan", 1, "--out", tmp_path / "p.xlsx", status=2)
