"""Files as people save them, and files that are wrong."""

import io
import zipfile

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ketfit as kf

RHO = oracle.random_rho(4, np.random.default_rng(0), 1, 0.02)
ROWS = oracle.measure(RHO, oracle.words("XYZ", 2), 3000, np.random.default_rng(0))
COUNTS = np.reshape([row[2] for row in ROWS], (9, 4))
SEEN = [(p, 1000 + 37 * k, 1.5 + k % 2) for k, p in enumerate(oracle.words("HVDR", 2))]
TABLES = {
    "long": oracle.csv("basis,outcome,counts", ROWS),
    "wide": oracle.csv("basis,00,01,10,11", [(b, *n) for b, n in zip(oracle.words("XYZ", 2), COUNTS, strict=True)]),
    "projectors": oracle.csv("projector,counts,time", SEEN),
}


def each_line(change):
    return lambda text: "\n".join(map(change, text.splitlines()))


RESAVED = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned": each_line(lambda line: "".join(f"{cell:>12}" for cell in line.split(","))),
    "markdown": each_line(lambda line: f"| {line.replace(',', ' | ')} |"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "quoted": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "upper case": str.upper,
    "lower case": str.lower,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.encode("utf-16"),
    "western title": lambda text: f"Messung für Zustand 3, 20 °C\n\n{text}".encode("cp1252"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "trailing commas": each_line(lambda line: line + ",,,"),
    "index column": lambda text: "\n".join(f"{k - 1 if k else ''},{x}" for k, x in enumerate(text.splitlines())),
    "comments and a total": lambda text: f"# run 7\n# {text}# end\nTotal,12345\n",
    "a row of units": lambda text: text.replace("\n", "\n,(counts),s\n", 1) if "time" in text else text,
    "no leading zeros": lambda text: text.replace(",00,", ",0,").replace(",01,", ",1,"),
}


def exposure(data):
    return data.noise.exposures(data.counts)


def assert_same(a, b):
    assert np.array_equal(a.counts, b.counts) and np.array_equal(exposure(a), exposure(b))
    assert np.array_equal(a.measurement.matrices(), b.measurement.matrices()) and a.shot_noise == b.shot_noise


@pytest.mark.parametrize("layout", TABLES)
@pytest.mark.parametrize("change", RESAVED)
def test_a_resaved_table_reads_the_same(write, layout, change):
    assert_same(kf.read(write(RESAVED[change](TABLES[layout]))), kf.read(write(TABLES[layout])))


def test_unseen_outcomes_may_be_left_out_but_a_missing_projector_is_unmeasured(write):
    rows = [(b, o, round(n)) for b, o, n in oracle.measure(oracle.outer(oracle.ket("HR")), oracle.words("XYZ", 2), 40)]
    whole = kf.read(write(oracle.csv("basis,outcome,counts", rows)))
    assert_same(kf.read(write(oracle.csv("basis,outcome,counts", [row for row in rows if row[2]]))), whole)
    missing = kf.fit_state(kf.read(write("projector,counts\nH,50\nV,50\nD,100\nR,50\nL,50")))
    assert oracle.bloch(missing.rho) == pytest.approx([1, 0, 0], abs=1e-3)
    zero = kf.fit_state(kf.read(write("projector,counts\nH,50\nV,50\nA,50\nD,0\nR,50\nL,50")))
    assert oracle.bloch(zero.rho)[0] < -0.99


def test_repeated_rows_and_keys_add_up(write):
    doubled = kf.read(write(TABLES["long"] * 2))
    assert np.array_equal(doubled.counts, 2 * kf.Counts.from_pauli(COUNTS).counts)
    assert kf.read(write('{"Z": {"0": 1, "0": 2}, "z": {"1": 4}}')).counts.tolist() == [3, 4]


@pytest.mark.parametrize(
    "text",
    [
        "projector,counts,time\nH,600,2\nV,100,1\nD,100,0.5\nR,900,3",
        "projector,rate (kHz),time (ms)\nH,0.3,2000\nV,0.1,1000\nD,0.2,500\nR,0.3,3000",
        "basis,outcome,counts,time\nZ,0,600,2\nZ,1,100,1\nX,0,100,0.5\nY,0,900,3",
    ],
)
def test_unequal_exposure(write, text):
    fit = kf.fit_state(kf.read(write(text)))
    assert oracle.bloch(fit.rho) == pytest.approx([0, 0.5, 0.5], abs=1e-4)
    assert fit.data.shot_noise and fit.data.total == 1700


@pytest.mark.parametrize(
    ("column", "values"),
    [*((name, (3, 1, 2, 3)) for name in ("intensity", "Frequency", "probability", "rate", "counts (1/s)")),
     ("counts", (1.5, 0.5, 1, 1.5))],
)  # fmt: skip
def test_values_that_are_not_counts_make_no_claim_about_shot_noise(write, column, values):
    fit = kf.fit_state(kf.read(write(oracle.csv(f"projector,{column}", zip("HVDR", values, strict=True)))))
    assert oracle.bloch(fit.rho) == pytest.approx([0, 0.5, 0.5], abs=1e-4)
    assert not fit.data.shot_noise and "shot noise" in fit.warnings[0]


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        ("34 749", "324", [34749, 324]),
        ("1,234,567", "1,500", [1234567, 1500]),
        ("1.234.567", "1.500", [1234567, 1500]),
        ("1.234,5", "12", [1234.5, 12]),
        ("0,750", "1,250", [0.75, 1.25]),
        ("3.4749E+04", "324.0", [34749, 324]),
    ],
)
def test_ways_to_write_numbers(write, first, second, values):
    assert kf.read(write(f"projector;counts\nH;{first}\nV;{second}")).counts.tolist() == values


@pytest.mark.parametrize(("cell", "point", "comma"), [("34.749", 34.749, 34749), ("34,749", 34749, 34.749)])
def test_an_ambiguous_mark_is_refused_and_the_advice_works(write, cell, point, comma):
    path = write(f"projector;counts\nH;324\nV;{cell}")
    with pytest.raises(kf.DataError, match=r"line 3, column 2.*decimal='point' or decimal='comma'"):
        kf.read(path)
    assert [kf.read(path, decimal=mark).counts[1] for mark in ("point", "comma")] == [point, comma]


def test_a_clock_is_not_taken_for_exposure(write):
    rows = [(label, 100, 10 * k + 10) for k, label in enumerate("HVDARL")]
    with pytest.raises(kf.DataError, match="like a clock"):
        kf.read(write(oracle.csv("projector,counts,time", rows)))
    assert exposure(kf.read(write(oracle.csv("projector,counts,exposure", rows))))[-1] == 60
    stamped = kf.read(write(oracle.csv("projector,counts,timestamp", rows)))
    assert exposure(stamped)[-1] == 1 and "timestamp" in stamped.notes[0]


LONG = "Run 4\nbasis,outcome,counts\nXZ,00,5\n\n"


@pytest.mark.parametrize(
    ("text", "line", "column", "message"),
    [
        (LONG + "XZ,01,-3", 5, 3, "expected a count of zero or more, got '-3'"),
        (LONG + "XZ,01,", 5, 3, "expected a number, got an empty cell"),
        (LONG + "XZ,01", 5, 3, "expected a number, got an empty cell"),
        (LONG + "XZ,01,NaN", 5, 3, "expected a number, got 'NaN'"),
        (LONG + "XZ,01,inf", 5, 3, "expected a number, got 'inf'"),
        (LONG + "XZ,01,1,234", 5, 4, "expected 3 cells"),
        (LONG + "XZ,01,1,,,,7", 5, 7, "expected 3 cells"),
        (LONG + "XQ,01,3", 5, 1, "one of X, Y, Z.*got 'XQ'"),
        (LONG + "XZZ,01,3", 5, 1, "a basis of 2 letters"),
        (LONG + ",01,3", 5, 1, "got an empty cell"),
        (LONG + "XZ,011,3", 5, 2, "an outcome of 2 digits.*got '011'"),
        (LONG + "XZ,1,3", 5, 2, "an outcome of 2 digits.*got '1'"),
        (LONG + "XZ,21,3", 5, 2, "0 or 1 for each X, Y and Z"),
        ("projector,counts\nHV,1\nHQ,2", 3, 1, "a ket label.*got 'HQ'"),
        ("projector,counts\nHV,1\nH,2", 3, 1, "a label of 2 letters"),
        ("projector,counts,time\nH,1,1\nV,2,0", 3, 3, "a counting time above zero"),
        ("projector,counts,count\nH,1,1", 1, 3, "one column of counts"),
        ("basis,00,01,10,11\nZZ,1,2,,4", 2, 4, "an empty cell"),
        ("basis,00,01,10,10\nZZ,1,2,3,4", 1, 5, "each outcome once"),
        ("basis,00,01,10,111\nZZ,1,2,3,4", 1, 5, "an outcome of 2 digits"),
        ('{"Z": {"0": 5},\n "X": {"0": 1, "1": -2}}', 2, 16, "a count of zero or more, got '-2'"),
        ('{"Z": {"0": NaN}}', 1, 8, "a count of zero or more"),
        ('{"Z": {"0": true}}', 1, 8, "a count of zero or more, got 'true'"),
        ('{"Z": {"00": 1}}', 1, 8, "an outcome of 1 digit"),
        ('{"Z": [1, 2]}', 1, 2, "as an object"),
        ('{"Z": {"0": 1,\n}}', 1, 14, "not valid JSON"),
    ],
)
def test_a_bad_cell_is_named_with_its_place(write, text, line, column, message):
    with pytest.raises(kf.DataError, match=rf"counts\.csv, line {line}, column {column}\b.*{message}"):
        kf.read(write(text))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "an empty file"),
        ("name,age\nAnn,2", "expected a header"),
        ("HQ,1" + "\nHV,2\nVV,3" * 4, "line 1, column 1"),
        ("projector,counts\n", "got none"),
        ("projector,counts\nH,0\nV,0", "all are zero"),
        ("basis,00,O1,10,11\nZZ,1,2,3,4", "O1"),
        ("basis,00,,10,11\nZZ,1,2,3,4", "also column 3"),
        ('projector,counts\nH,"1\nV,2', "quotation marks"),
        ("[" * 100_000, "nested too deeply"),
        (b"\x00\x01\x02\xff\xfe\x81", "not UTF-8"),
        (b"PK\x03\x04broken", "damaged"),
        ("projector,counts\n" + "H" * 2000 + ",1", "1,000 qubits"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_file_is_refused_with_the_cause(write, content, message):
    with pytest.raises(kf.DataError, match=message):
        kf.read(write(content))


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(kf.DataError, match="cannot read the file"):
            kf.read(path)


def test_control_characters_do_not_reach_the_terminal(write):
    with pytest.raises(kf.DataError) as caught:
        kf.read(write("projector,counts\n\x1b[2J,1", "\x1b]0;x.csv"))
    assert "\x1b" not in str(caught.value)


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", counts=np.array([{"a": 1}], object))
    with pytest.raises(kf.DataError, match="never unpickled"):
        kf.read(tmp_path / "a.npz")


def test_a_lying_array_header_allocates_nothing(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (3**20, 2**20)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("counts.npy", header.getvalue())
    with pytest.raises(kf.DataError, match="claims"):
        kf.read(tmp_path / "a.npz")


@pytest.mark.parametrize("dtype", [np.uint8, bool, np.int64, np.float32])
def test_the_type_of_shots_does_not_matter(dtype):
    rng = np.random.default_rng(1)
    bases, outcomes = rng.integers(3, size=(500, 9)), rng.integers(2, size=(500, 9))
    plain, typed = (
        kf.Counts.from_shots(bases, outcomes),
        kf.Counts.from_shots(bases.astype("u1"), outcomes.astype(dtype)),
    )
    assert np.array_equal(plain.measurement.table, typed.measurement.table)


def test_eigenvalues_as_outcomes_are_refused_and_the_advice_works():
    outcomes = np.array([[1], [1], [1], [-1]])
    with pytest.raises(kf.DataError, match=r"\(1 - outcomes\) // 2"):
        kf.Counts.from_shots("Z", outcomes)
    assert kf.fit_state(kf.Counts.from_shots("Z", (1 - outcomes) // 2)).expect("Z").fitted == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kf.Counts.from_pauli(np.ones((9, 3))), r"\(3ⁿ, 2ⁿ\)"),
        (lambda: kf.Counts.from_pauli([[1, 2], [3], [4, 5]]), "unequal length"),
        (lambda: kf.Counts.from_pauli([[1, 2], [3, -1], [4, 5]]), r"counts\[1, 1\] to be zero or more, got -1"),
        (lambda: kf.Counts.from_pauli([[1, 2], [3, np.nan], [4, 5]]), r"counts\[1, 1\] to be a finite number"),
        (lambda: kf.Counts.from_pauli(COUNTS, reverse="bits"), "one of none, outcomes"),
        (lambda: kf.Counts.from_shots([[3]], [[0]]), r"bases\[0, 0\] to be 0, 1 or 2"),
        (lambda: kf.Counts.from_shots([[0]], [[2]]), "0 or 1 for each"),
        (lambda: kf.Counts.from_shots([[0]], [[0.5]]), r"outcomes\[0, 0\]"),
        (lambda: kf.Counts.from_shots([[0, 1]], [[0]]), "of one shape"),
        (lambda: kf.Counts.from_projectors(["H", "V"], [1]), "2 counts"),
        (lambda: kf.Counts.from_projectors([[0, 0], [1, 0]], [1, 1]), "length of kets"),
        (lambda: kf.Counts.from_projectors(["H", "V"], [1, 1], [1, 0]), r"time\[1\]"),
        (lambda: kf.Counts.from_effects([oracle.Z], [1]), "least eigenvalue"),
        (lambda: kf.Counts.from_effects([[[1, 1], [0, 1]]], [1]), "not Hermitian"),
        (lambda: kf.Counts.from_effects([np.eye(6)], [1], dims=(2, 2)), "product is 6"),
        (lambda: kf.Counts.from_effects([*oracle.POVM["Z"], oracle.POVM["X"][0]], [1] * 3, [0, 0, 1]), "same matrix"),
        (lambda: kf.fit_state(COUNTS), "expected Counts"),
        (lambda: kf.fit_state(kf.Counts.from_pauli(COUNTS), "best"), "one of linear, projected, mle"),
        (lambda: kf.MLE(tolerance=-1), "tolerance"),
    ],
)
def test_bad_arrays(build, message):
    with pytest.raises(kf.DataError, match=message):
        build()


@settings(max_examples=80)
@given(
    st.integers(1, 4),
    st.sampled_from(["pauli", "tetrahedral", "pauli-4", "projectors", "mixed"]),
    st.sampled_from([".csv", ".tsv", ".json", ".npz", "wide"]),
    st.integers(0, 2**32),
)
def test_what_is_written_reads_back(tmp_path, qubits, povm, suffix, seed):
    suffix = ".csv" if povm == "projectors" and suffix in (".json", "wide") else suffix
    povm = ["tetrahedral", "pauli", "pauli-4", "pauli"][:qubits] if povm == "mixed" else povm
    data, path = (
        kf.simulate("haar", qubits, povm=povm, shots=30, seed=seed),
        tmp_path / f"a{suffix}".replace("wide", ".csv"),
    )
    kf.write(data, path, wide=suffix == "wide")
    before, after = kf.fit_state(data, "linear"), kf.fit_state(kf.read(path), "linear")
    assert np.abs(before.rho - after.rho).max() < 1e-9 and after.data.total == data.total


@settings(max_examples=400)
@given(st.sampled_from([".csv", ".json", ".npz", "wide", "projectors", "fit"]), st.data())
def test_a_damaged_file_gives_only_a_data_error(tmp_path, kind, draws):
    data = kf.simulate("bell", shots=9, povm="projectors" if kind == "projectors" else "pauli")
    path = tmp_path / ("a" + {"wide": ".csv", "projectors": ".csv", "fit": ".npz"}.get(kind, kind))
    path.unlink(missing_ok=True)
    kf.fit_state(data, "linear").save(path) if kind == "fit" else kf.write(data, path, wide=kind == "wide")
    content = path.read_bytes()
    for _ in range(draws.draw(st.integers(1, 3))):
        start = draws.draw(st.integers(0, len(content)))
        patch = draws.draw(st.binary(max_size=3) | st.text(',;"\n-.e019XH{}[]: ', max_size=4).map(str.encode))
        content = content[:start] + patch + content[start + draws.draw(st.sampled_from([0, len(patch), 9, 10**6])) :]
    path.write_bytes(content)
    try:
        fit = kf.load(path) if kind == "fit" else kf.fit_state(kf.read(path))
    except kf.DataError as error:
        assert path.name in str(error)
    else:
        assert abs(np.trace(fit.rho) - 1) < 1e-9


def test_a_dict_of_counts():
    data = kf.read({"X": {"0": np.int64(600), "1": 400}, "Y": {0: 700, 1: 300}, "Z": {"0": 800, "1": 200}})
    assert oracle.bloch(kf.fit_state(data, "linear").rho) == pytest.approx([0.2, 0.4, 0.6])
    for wrong in ({("X",): {"0": 1}}, {"X": {"0": print}}, {"X": {"0": -1}}):
        with pytest.raises(kf.DataError) as caught:
            kf.read(wrong)
        assert caught.value.line is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_few_signs_in_a_short_file_are_not_misread(write, encoding):
    text = "# plates: qwp hwp\nqwp,hwp,counts\n0,0,800\n0,45,200\n45,22.5,600\n45,−22.5,400\n0,−22.5,700\n0,22.5,300\n"
    found, wanted = (kf.fit_state(kf.read(write(each))).rho for each in (text.encode(encoding), text.replace("−", "-")))
    assert found == pytest.approx(wanted)
