"""No column, unit or repeat that would change the answer is dropped, pooled or guessed."""

import io
import re

import numpy as np
import oracle
import pytest
import xlsxwriter
from test_lab_tables import jones

import ketfit as kf

BLOCH = pytest.approx([0.2, 0.4, 0.6], abs=2e-3)
RHO = oracle.random_rho(4, np.random.default_rng(11), 2, 0.1)
PHI_PLUS, PHI_MINUS = (oracle.outer(np.array([1, 0, 0, sign]) / 2**0.5) for sign in (1, -1))


def bloch(path, **options):
    return oracle.bloch(kf.fit_state(kf.read(path, **options)).rho)


def error(path, rho=RHO, **options):
    return np.abs(kf.fit_state(kf.read(path, **options)).rho - rho).max()


def timed_rows(letters="HVDARL", rho=RHO, rate=1e6, seed=0):
    """Projector, counts and seconds."""
    rng = np.random.default_rng(seed)
    labels = oracle.words(letters, len(rho).bit_length() - 1)
    times = rng.choice([1, 2, 5], len(labels))
    counts = rng.poisson(rate * times * oracle.born([oracle.outer(oracle.ket(x)) for x in labels], rho).clip(0))
    return list(zip(labels, counts.tolist(), times.tolist(), strict=True))


def sheet(rows, then=lambda sheet, book: None):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        own = book.add_worksheet()
        for number, row in enumerate(rows):
            own.write_row(number, 0, row)
        then(own, book)
    return content.getvalue()


@pytest.mark.parametrize(
    "heading",
    [
        *("time_s", "t (s)", "exposure_s", "integration_time_s", "acquisition time", "dwell"),
        *(
            "IntTime",
            "Acq. Time [ms]",
            "t/s",
            "gate-time",
            "MEAS_TIME_SEC",
            "Duration in seconds",
            "t_int",
            "gate (ms)",
            "Exp. (s)",
            "counting period",
        ),
    ],
)
def test_a_time_under_any_ordinary_heading(write, heading):
    rows = timed_rows("HVDR")
    wanted = kf.fit_state(kf.read(write(oracle.csv("projector,counts,time", rows)))).rho
    assert error(write(oracle.csv(f"projector,counts,{heading}", rows)), wanted) < 1e-4
    assert np.abs(wanted - RHO).max() < 0.005


@pytest.mark.parametrize(("letters", "heading"), [("HVDR", "xyzzy"), ("HVDARL", "temperature"), ("HVDARL", "")])
def test_an_unused_column_that_explains_the_counts_stops_the_run(write, command, letters, heading):
    path = write(oracle.csv(f"projector,counts,{heading}", timed_rows(letters)))
    name = heading or "column 3"
    with pytest.raises(kf.DataError, match=re.escape(f"columns={{'time': '{name}'}}; if not, ignore='{name}'")):
        kf.read(path)
    assert error(path, columns={"time": name}) < 0.005 < 0.05 < error(path, ignore=name)
    assert "--column" in command("state", path, status=2).stderr
    assert not command("state", path, "--column", f"time={name}", "--json").records[0]["warnings"]


def test_an_unused_column_that_explains_rates_is_offered_as_the_source(write):
    path = write(oracle.csv("projector,rate,pump (mW)", timed_rows()))
    with pytest.raises(kf.DataError, match=re.escape("columns={'drift': 'pump (mW)'}")):
        kf.read(path)
    assert error(path, columns={"drift": "pump (mW)"}) < 0.005


def test_an_unused_column_that_explains_nothing_is_only_named(write):
    rng = np.random.default_rng(0)
    rows = [(*row, rng.uniform(1, 9)) for row in timed_rows()]
    assert kf.read(write(oracle.csv("projector,counts,time,xyzzy", rows))).notes == (
        "Columns that were not used: xyzzy.",
    )


def test_runs_of_different_states_are_not_added(write, command):
    rng = np.random.default_rng(0)
    rows = [row for rho in (PHI_PLUS, PHI_MINUS) for row in oracle.measure(rho, oracle.words("XYZ", 2), 1000, rng)]
    path = write(oracle.csv("basis,outcome,counts", rows))
    assert re.search("contradict each other.*--by.*--pool", command("state", path, status=2).stderr)
    assert kf.fit_state(kf.read(path, pool=True)).fidelity("bell").fitted == pytest.approx(0.5, abs=0.02)
    with pytest.raises(kf.DataError, match="pool=True"):
        kf.Counts.from_shots(*zip(*rows, strict=True))


def test_runs_of_projectors_name_the_column_that_splits_them(write):
    states = {"a": RHO, "b": RHO.conj()}
    rows = [(run, *row) for run, rho in states.items() for row in timed_rows(rho=rho)]
    path = write(oracle.csv("sample,projector,counts,time", rows))
    with pytest.raises(kf.DataError, match=r"read_groups\(path, 'sample'\)"):
        kf.read(path)
    for run, data in kf.read_groups(path, "sample").items():
        assert np.abs(kf.fit_state(data).rho - states[run]).max() < 0.005


def test_mild_scatter_between_repeats_goes_into_the_verdict(write):
    """One qubit in three bases leaves the fit itself nothing to test with."""
    rng = np.random.default_rng(1)
    states = [(oracle.I2 + z * oracle.Z + 0.2 * oracle.X) / 2 for z in (0.56, 0.64)]
    rows = [row for rho in states for row in oracle.measure(rho, "XYZ", 20_000, rng)]
    fit = kf.fit_state(kf.read(write(oracle.csv("basis,outcome,counts", rows))))
    assert fit.goodness_of_fit().flagged and "repeat" in str(fit)
    assert fit.expect("Z").low < 0.57 and fit.expect("Z").high > 0.63


@pytest.mark.parametrize("shots", [5, 2000])
def test_honest_repeats_are_seldom_flagged(shots):
    rng = np.random.default_rng(shots)
    flagged = 0
    for _ in range(100):
        rho = oracle.random_rho(2, rng, noise=0.1)
        rows = [row for scale in (1, 3, 2) for row in oracle.measure(rho, "XYZ", scale * shots, rng)]
        flagged += kf.fit_state(kf.Counts.from_shots(*zip(*rows, strict=True))).goodness_of_fit().flagged
    assert flagged <= 4


@pytest.mark.parametrize("scale", [3e-9, 1e-15])
def test_small_numbers_in_a_workbook_keep_their_digits(write, scale):
    rows = [(label, scale * share) for label, share in zip("HVDR", (0.8, 0.2, 0.6, 0.7), strict=True)]
    assert bloch(write(sheet([("projector", "power"), *rows]), "a.xlsx")) == BLOCH


@pytest.mark.parametrize(("mark", "decimal"), [(".", "comma"), (",", "point")])
def test_text_in_a_workbook_follows_the_rules_for_text(write, mark, decimal):
    rows = [("projector", "counts"), ("H", f"3{mark}200"), ("V", 800), ("D", f"2{mark}400"), ("R", f"2{mark}800")]
    path = write(sheet(rows), "a.xlsx")
    with pytest.raises(kf.DataError, match="thousands separator"):
        kf.read(path)
    assert bloch(path, decimal=decimal) == BLOCH


def test_a_number_in_a_workbook_is_never_taken_for_thousands(write):
    rows = [("projector", "intensity"), ("H", 3.208), ("V", 0.802), ("D", 2.406), ("R", 2.807)]
    assert bloch(write(sheet(rows), "a.xlsx")) == BLOCH


TIMED = [("projector", "counts", "time"), ("H", 1600, 2), ("V", 200, 1), ("D", 600, 1), ("R", 700, 1)]
BY_BASIS = [
    ("basis", "outcome", "counts"),
    ("", 0, 600),
    ("", 1, 400),
    ("", 0, 700),
    ("", 1, 300),
    ("", 0, 800),
    ("", 1, 200),
]


def merge_bases(own, book):
    for number, basis in enumerate("XYZ"):
        own.merge_range(2 * number + 1, 0, 2 * number + 2, 0, basis)


@pytest.mark.parametrize(
    "content",
    [
        sheet(TIMED, lambda own, book: own.write_blank("XFD1000000", None, book.add_format({"bold": True}))),
        sheet(BY_BASIS, merge_bases),
        sheet(TIMED, lambda own, book: own.merge_range("C3:C5", 1)),
        sheet([("projector", "counts", "time\n(s)"), *TIMED[1:]]),
        sheet([("Projector", "Coincidence\r\ncounts", "Integration\ntime"), *TIMED[1:]]),
        'projector,counts,time,note\nH,1600,2,1" iris\nV,200,1,\nD,600,1,1" iris\nR,700,1,\n',
        'note;projector;counts;time\n2" lens, 5\' fibre;H;1600;2\n;V;200;1\n"a; b";D;600;1\n;R;700;1\n',
    ],
    ids=[
        "far blank cell",
        "merged bases",
        "merged times",
        "two lines",
        "two lines twice",
        "inch mark",
        "marks and quotes",
    ],
)
def test_ordinary_sheets(write, content):
    assert bloch(write(content)) == BLOCH


def test_two_arms_named_one_by_one(write, command):
    choices = [(0, 0), (45, 0), (22.5, 0), (0, 45), (10, 30)]
    rows = []
    for first in choices:
        for second in choices:
            gate = oracle.kron([jones(q, 90) @ jones(h, 180) for h, q in (first, second)])
            rows.append((*first, *second, round(1e8 * (gate @ RHO @ gate.conj().T)[0, 0].real)))
    path = write("# plates: hwp, qwp\n" + oracle.csv("A,P,B,Q,counts", rows))
    named = [word for role in ("hwp=A", "hwp=B", "qwp=P", "qwp=Q") for word in ("--column", role)]
    (record,) = command("state", path, *named, "--json").records
    assert np.array(record["rho"]["imag"]) == pytest.approx(RHO.imag, abs=1e-3)
    assert error(path, columns={"hwp": ["A", "B"], "qwp": "P,Q"}) < 1e-3


def test_a_second_arm_is_not_dropped(write):
    rows = [(a, b, 100 + a + 2 * b) for a in (0, 22.5, 45) for b in (0, 22.5, 45)]
    with pytest.raises(kf.DataError, match="'other plate' looks like a part of the setting"):
        kf.read(write(oracle.csv("hwp,other plate,counts", rows)))


@pytest.mark.parametrize(("unit", "period"), [("", 1), (" (ms)", 1000)])
def test_a_time_that_is_a_product(write, command, unit, period):
    rows = [(label, counts / time, 2 * time, period / 2) for label, counts, time in timed_rows()]
    path = write(oracle.csv(f"projector,rate,samples,period{unit}", rows))
    (record,) = command("state", path, "--column", "time=samples,period", "--json").records
    assert record["counts"] == sum(row[1] for row in timed_rows()) and record["shot_noise"]


def test_rates_counted_for_a_stated_time(write, command):
    path = write("projector,rate\nH,160\nV,40\nD,120\nR,140")
    assert command("state", path, "--time", 5, "--json").records[0]["counts"] == 2300
    assert kf.read(write("basis,0 (kHz),1 (kHz)\nX,6,4\nY,7,3\nZ,8,2"), time=0.1).total == 3000


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("projector,rate (kHz),time (ms)\nH,8,100\nV,2,100\nD,6,100\nR,7,100", 2300),
        ("projector,counts,time (min),dark rate (Hz)\nH,1720,2,1\nV,260,1,1\nD,660,1,1\nR,760,1,1", 3400),
        ("pauli,expectation (%),shots\nX,20,100\nY,40,100\nZ,60,100", 300),
        ("projector,power (dBm)\nH,9.031\nV,3.010\nD,7.782\nR,8.451", 0.023),
    ],
)
def test_units_are_applied(write, text, total):
    assert kf.read(write(text)).total == pytest.approx(total, rel=1e-3)
    assert bloch(write(text)) == BLOCH


@pytest.mark.parametrize("name", ["C4", "c4 rate"])
def test_a_column_is_named_by_some_of_its_words(write, name):
    header = ",".join(["projector", *(f"other {k}" for k in range(30)), "C1 rate (#/s)", "C4 rate (#/s)"])
    path = write(oracle.csv(header, [(x, *[1] * 31, n) for x, n in zip("HVDR", (800, 200, 600, 700), strict=True)]))
    assert bloch(path, columns={"rate": name}) == BLOCH
    with pytest.raises(kf.DataError, match=r"not among the headings.*C4 rate"):
        kf.read(path, columns={"rate": "C5 rate"})


@pytest.mark.parametrize(("name", "wide"), [("a.json", False), ("a.npz", False), ("a.csv", True), ("a.tsv", False)])
def test_whole_number_intensities_stay_intensities(tmp_path, name, wide):
    data = kf.Counts.from_pauli([[60, 40], [70, 30], [80, 20]], shot_noise=False)
    kf.write(data, tmp_path / name, wide=wide)
    again = kf.read(tmp_path / name)
    assert not again.shot_noise and np.array_equal(again.counts, data.counts)


@pytest.mark.parametrize("leak", [(0.1, 0), (0.03, 0.3)])
def test_leaked_shots_count_against_a_lossy_gate(write, command, leak):
    kraus = oracle.X @ np.diag(np.sqrt(1 - np.array(leak)))
    rows = []
    for label in "HVDR":
        after = oracle.outer(kraus @ oracle.ket(label))
        rows += [(label, b, o, round(n)) for b, o, n in oracle.measure(after, "XYZ", 10**6)]
        rows += [(label, basis, 2, round(10**6 * (1 - after.trace().real))) for basis in "XYZ"]
    words = [
        "process",
        write(oracle.csv("input,basis,outcome,counts", rows)),
        "--exclude-leakage",
        "--lossy",
        "--target",
        "x",
    ]
    (record,) = command(*words, "--json").records
    fidelity = abs(np.trace(oracle.X @ kraus)) ** 2 / 4
    assert record["fidelity"]["value"] == pytest.approx(fidelity, abs=1e-4)
    assert record["conditional_fidelity"]["value"] == pytest.approx(fidelity / (1 - np.mean(leak)), abs=1e-4)
    assert re.search(rf"Fidelity +{fidelity:.4f}(?s:.*)conditional", command(*words).stdout)


@pytest.mark.parametrize("text", ["ZZ,00,500\nZZ,11,500", "XZ,00,300\nXZ,10,200\nYY,01,500"])
def test_what_is_not_determined_has_no_value(write, command, text):
    path = write("basis,outcome,counts\n" + text)
    (record,) = command("state", path, "--target", "bell", "--json").records
    assert record["fidelity"]["value"] is record["concurrence"]["value"] is None
    assert kf.fit_state(kf.read(path)).fidelity("bell").value is None


def with_background(header, extra):
    """Rows of 10 s that each hold 60,000 accidentals, with the columns `extra` after the counts."""
    rows = [
        (x, round(1e7 * oracle.born([oracle.outer(oracle.ket(x))], RHO)[0]) + 60_000, 10, *extra)
        for x in oracle.words("HVDR", 2)
    ]
    return oracle.csv(header, rows)


@pytest.mark.parametrize("singles", ["S1,S2", "N_s,N_i", "Counts S1,Counts S2"])
def test_a_detectors_name_is_not_a_unit(write, singles):
    path = write(with_background(f"projector,coincidences,time,{singles}", [10**7, 2 * 10**7]))
    assert error(path, window=3, columns={"singles": singles}) < 1e-3


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("projector,coincidences (background subtracted),time,background", "taken off already"),
        ("projector,counts w/o accidentals,time,accidentals", "taken off already"),
        ("projector,coincidences,time,dark counts detector 1 (Hz)", "one detector"),
        ("projector,coincidences,time,dark", "one detector"),
        ("projector,counts,time,accidentals (%)", "expected a background as counts"),
    ],
)
def test_a_doubtful_background_is_asked_about(write, header, cause):
    with pytest.raises(kf.DataError, match=cause):
        kf.read(write(with_background(header, [60_000])))


@pytest.mark.parametrize(("corner", "order"), [("Bob\\Alice", -1), ("q1/q0", -1), ("Alice\\Bob", 1), ("q1", 1)])
def test_the_corner_of_a_matrix(write, corner, order):
    chance = {x: round(1e7 * oracle.born([oracle.outer(oracle.ket(x))], RHO)[0]) for x in oracle.words("HVDR", 2)}
    rows = [(x, *(chance[(x + y)[::order]] for y in "HVDR")) for x in "HVDR"]
    assert error(write(oracle.csv(f"{corner},H,V,D,R", rows))) < 1e-3


@pytest.mark.parametrize(
    ("heading", "adds_up"), [("monitor counts", True), ("monitor", True), ("monitor", False), ("monitor (Hz)", False)]
)
def test_a_monitor_beside_a_time(write, heading, adds_up):
    gains = np.random.default_rng(0).uniform(0.8, 1.2, 36)
    rows = [(x, round(n * g), t, round(1e6 * g * t**adds_up)) for (x, n, t), g in zip(timed_rows(), gains, strict=True)]
    assert error(write(oracle.csv(f"projector,counts,time,{heading}", rows))) < 0.005


@pytest.mark.parametrize(
    ("heading", "entry", "options"),
    [
        ("pump (mW)", lambda g, t: g, {"dark": 1}),
        ("pump (dBm)", lambda g, t: 10 * np.log10(g), {}),
        ("heralds", lambda g, t: g * t, {}),
    ],
)
def test_the_advice_on_a_column_of_the_source_works(write, heading, entry, options):
    gains = np.random.default_rng(0).uniform(0.7, 1.3, 16)
    rows = [(x, round(n * g), t, entry(g, t)) for (x, n, t), g in zip(timed_rows("HVDR"), gains, strict=True)]
    path = write(oracle.csv(f"projector,counts,duration,{heading}", rows))
    with pytest.raises(kf.DataError, match=re.escape(f"columns={{'drift': '{heading}'}}")):
        kf.read(path, **options)
    assert error(path, columns={"drift": heading}, **options) < 0.005


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("projector,counts,Messzeit\nH,1600,2\nV,200,1\nD,600,\nR,700,", "'Messzeit' is each row's exposure"),
        ("projector,taux,time\nH,800,2\nV,200,1\nD,600,1\nR,700,1", "'taux' holds rates"),
        ("projector,counts,gate\nH,1600,2 s\nV,200,1 s\nD,600,1 s\nR,700,1 s", "each unit in a heading"),
        ("projector,power,unit\nH,0.8,mW\nV,200,uW\nD,0.6,mW\nR,0.7,mW", "each unit in a heading"),
        ("projector,counts,start (s),stop (s)\nH,1600,0,2\nV,200,5,6\nD,600,9,10\nR,700,12,13", "unequally far apart"),
        ("hwp (steps),counts\n0,800\n900,600\n1800,200", "degrees or radians"),
        ("basis,1,2\nX,600,400\nZ,800,200", "Number the outcomes from 0"),
        ("pauli,value\nX,0.2\nY,0.4\nZ,0.6", "'expectation'"),
        ("# plates: qwp hwp\nQWP,HWP,QWP,HWP,counts\n0,0,0,45,9", "one for each qubit.*'column 2,column 4'"),
    ],
)
def test_a_doubtful_table_names_the_cause(write, text, cause):
    with pytest.raises(kf.DataError, match=cause):
        kf.read(write(text))


def test_outcomes_headed_by_their_eigenvalues(write):
    assert bloch(write("basis,+1,-1\nX,600,400\nY,700,300\nZ,800,200")) == BLOCH


def long_rows():
    """Basis, outcome, counts, and a time that differs within a basis."""
    rng = np.random.default_rng(0)
    exact = oracle.measure(RHO, oracle.words("XYZ", 2), 10**6)
    return [(b, o, rng.poisson(n * t), t) for (b, o, n), t in zip(exact, rng.choice([1, 2, 5], 36), strict=True)]


@pytest.mark.parametrize(("heading", "scale"), [("rate", 1), ("normalised", 1e-6)])
def test_a_column_worked_out_from_the_counts_is_no_exposure(write, heading, scale):
    rows = [(*row, scale * row[2] / row[3]) for row in long_rows()]
    assert error(write(oracle.csv(f"basis,outcome,counts,time,{heading}", rows))) < 0.005


@pytest.mark.parametrize(("header", "rows"), [("projector", timed_rows("HVDR")), ("basis,outcome", long_rows())])
def test_rates_beside_counts_show_unequal_times(write, header, rows):
    path = write(oracle.csv(f"{header},counts,rate", [(*row[:-1], row[-2] / row[-1]) for row in rows]))
    with pytest.raises(kf.DataError, match="unequal times that 'rate' implies"):
        kf.read(path)
    assert error(path, columns={"rate": "rate"}) < 0.005


@pytest.mark.parametrize("first", ["", "run,", "job,", "shot,", "n,"])
def test_a_table_of_single_shots(write, first):
    rows = oracle.measure(RHO, oracle.words("XYZ", 2), 50, np.random.default_rng(0))
    shots = [(basis, outcome) for basis, outcome, count in rows for _ in range(count)]
    data = kf.read(
        write(oracle.csv(f"{first}basis,outcome", [(1 + k, *row)[not first :] for k, row in enumerate(shots)]))
    )
    assert np.array_equal(data.counts, kf.Counts.from_shots(*zip(*rows, strict=True)).counts)
    with pytest.raises(kf.DataError, match="expected a column of counts"):
        kf.read(write(oracle.csv("basis,outcome", [row[:2] for row in rows])))


@pytest.mark.parametrize("headings", ["bg_11,bg_10,bg_01,bg_00", "11 acc,10 acc,01 acc,00 acc"])
def test_a_background_for_each_outcome(write, headings):
    backgrounds = np.array([9, 2, 15, 1]) * 10**4
    table = oracle.pauli_table(RHO, 10**6).round() + backgrounds
    rows = [(basis, *counts, *backgrounds[::-1]) for basis, counts in zip(oracle.words("XYZ", 2), table, strict=True)]
    assert error(write(oracle.csv(f"basis,00,01,10,11,{headings}", rows))) < 1e-3


def test_a_background_with_a_time_of_its_own(write):
    with pytest.raises(kf.DataError, match="Give them as rates"):
        kf.read(write(with_background("projector,counts,time,background,background time", [180_000, 30])))


@pytest.mark.parametrize(
    ("extra", "matters"),
    [
        ({"labels": list("ZXY")}, True),
        ({"duration": [[1, 2], [1, 1], [1, 1]]}, True),
        ({"background": 5}, True),
        ({"labels": list("XYZ")}, False),
        ({"time": [1, 2, 3]}, False),
        ({"rho": np.eye(2)}, False),
    ],
)
def test_no_array_is_dropped_unsaid(tmp_path, extra, matters):
    np.savez(path := tmp_path / "a.npz", counts=[[600, 400], [700, 300], [800, 200]], **extra)
    (name,) = extra
    if matters:
        with pytest.raises(kf.DataError, match=f"ignore='{name}'"):
            kf.read(path)
    else:
        assert kf.read(path).notes == (f"Arrays that were not used: {name}.",)
    assert bloch(path, ignore=name) == BLOCH


@pytest.mark.parametrize("extra", ["S_A,S_B", "Ch1,Ch2", "Alice,Bob", "expected counts,counts/s"])
def test_singles_and_the_like_do_not_stop_a_minimal_table(write, extra):
    rng = np.random.default_rng(0)
    rows = [(x, round(n / t), rng.uniform(9e5, 11e5), round(n / t)) for x, n, t in timed_rows("HVDR")]
    assert error(write(oracle.csv(f"projector,coincidences,{extra}", rows))) < 0.005
