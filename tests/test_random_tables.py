"""A random experiment, written down in a random way, reads back as the same state or stops with the cause."""

import numpy as np
import oracle
import pytest
from test_columns import sheet
from test_lab_tables import after, every, jones

import ketfit as kf

RATE = 10**6
TIMES = {
    **dict.fromkeys(
        ["time", "time s", "t (s)", "exposure s", "integration time", "dwell", "acq time [s]", "seconds"], 1
    ),
    **dict.fromkeys(["duration (ms)", "int time ms", "gate time / ms", "exposure in ms"], 1e-3),
    "dwell time (µs)": 1e-6,
    "measurement time (min)": 60,
    "live time sec": 1,
}
UNKNOWN_TIMES = ["t", "dt", "tau", "Messzeit", "window", "n bins", "x"]
COUNTS = ["counts", "count", "coincidences", "coinc", "cc", "raw counts", "coincidence counts", "cts"]
RATES = {"rate": 1, "count rate (Hz)": 1, "rate khz": 1e3, "coincidences (1/s)": 1, "counts per second": 1, "cps": 1}
ANGLES = {"": 1, " (deg)": 1, " deg": 1, " angle [°]": 1, " (rad)": 180 / np.pi, " rad": 180 / np.pi}
LAYOUTS = [
    "projectors",
    "arms",
    "matrix",
    "outcomes",
    "bits",
    "wide",
    "rotations",
    "plates",
    "ports",
    "expectations",
    "process",
]
STYLES = [str, str.upper, str.title, lambda text: text.replace(" ", "_"), lambda text: text.replace(" ", "-")]
GATES = {"I": oracle.I2, "X90": (oracle.I2 - 1j * oracle.X) / 2**0.5, "Y90": (oracle.I2 - 1j * oracle.Y) / 2**0.5}
PLATES = [(0, 0), (45, 0), (22.5, 0), (0, 45), (13.25, 71)]


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def chance(rho, label):
    return oracle.born([oracle.outer(oracle.ket(label))], rho)[0]


def counted_alone(rng, chances):
    """The columns of amounts and times, and whether all of their headings are ordinary."""
    times = rng.choice([1, 2, 2.5, 10], len(chances)) if rng.random() < 0.8 else None
    counts = rng.poisson(RATE * np.array(chances) * (1 if times is None else times))
    if times is None:
        return {pick(rng, COUNTS): counts}, True
    if rng.random() < 0.25:
        return {pick(rng, COUNTS): counts, pick(rng, UNKNOWN_TIMES): times}, False
    time = pick(rng, TIMES)
    rate = pick(rng, RATES)
    amounts = {rate: counts / times / RATES[rate]} if rng.random() < 0.3 else {pick(rng, COUNTS): counts}
    return amounts | {time: times / TIMES[time]}, True


def of_arms(name, values, rng):
    arms = pick(rng, ["ab", "12", "01", ("alice", "bob")])
    return {f"{name} {arm}": column for arm, column in zip(arms, np.transpose(values), strict=False)}


def whole_bases(rng, chances):
    return np.array(
        [rng.multinomial(RATE * rng.integers(1, 4), each / each.sum()) for each in np.array(chances, float)]
    )


def experiment(layout, rho, rng):
    """Columns by heading, and whether the reader has no excuse to stop."""
    n = len(rho).bit_length() - 1
    labels = oracle.words(pick(rng, ["HVDR", "HVDARL"]), n)
    outcomes = oracle.words("01", n)
    bases = oracle.words("XYZ", n)
    table = whole_bases(rng, oracle.pauli_table(rho, 1))
    if layout in ("projectors", "arms"):
        amounts, is_plain = counted_alone(rng, [chance(rho, x) for x in labels])
        whole = {pick(rng, ["projector", "projection", "proj", "measured projector"]): labels}
        return (
            whole if layout == "projectors" else of_arms("projector", [list(x) for x in labels], rng)
        ) | amounts, is_plain
    if layout == "matrix":
        return {"": list("HVDARL")} | {
            y: [rng.poisson(RATE * chance(rho, x + y)) for x in "HVDARL"] for y in "HVDARL"
        }, True
    if layout in ("outcomes", "bits"):
        rows = [(basis, outcome) for basis in bases for outcome in outcomes]
        settings = dict(
            zip(["basis", pick(rng, ["outcome", "bitstring", "result"])], zip(*rows, strict=True), strict=True)
        )
        if layout == "bits":
            settings = {
                f"{name} {q}": [row[k][q] for row in rows] for k, name in enumerate(["basis", "bit"]) for q in range(n)
            }
        return settings | {pick(rng, COUNTS): table.ravel()}, True
    if layout == "wide":
        prefix = pick(rng, ["", "n ", "counts "])
        return {"basis": bases} | {prefix + x: column for x, column in zip(outcomes, table.T, strict=True)}, True
    if layout == "rotations":
        names = every(list(GATES), n)
        table = whole_bases(rng, [after(rho, [GATES[name] for name in each]) for each in names])
        return of_arms("rotation", names, rng) | dict(zip(outcomes, table.T, strict=True)), True
    if layout == "expectations":
        words = oracle.words("IXYZ", n)[1:]
        means = [2 * rng.binomial(RATE, (1 + oracle.born([oracle.pauli(x)], rho)[0]) / 2) / RATE - 1 for x in words]
        return {
            "observable": words,
            pick(rng, ["mean", "expectation value"]): means,
            "shots": [RATE] * len(words),
        }, True
    if layout == "process":  # `rho` is the Choi state
        pairs = [(x, y) for x in "HVDR" for y in "HVDARL"]
        effects = [np.kron(oracle.outer(oracle.ket(x)).T, oracle.outer(oracle.ket(y))) for x, y in pairs]
        amounts, is_plain = counted_alone(rng, oracle.born(effects, rho))
        return dict(zip(["input", "projector"], zip(*pairs, strict=True), strict=True)) | amounts, is_plain
    angles = np.array(every(PLATES, n))
    chances = np.array([after(rho, [jones(q, 90) @ jones(h, 180) for h, q in each]) for each in angles]) / 1e9
    unit = pick(rng, ANGLES)
    settings = {
        f"{plate} {q + 1}{unit}": angles[:, q, k] / ANGLES[unit]
        for q in range(n)
        for k, plate in enumerate(["hwp", "qwp"])
    }
    if layout == "ports":
        return settings | dict(zip(oracle.words("TR", n), whole_bases(rng, chances).T, strict=True)), True
    amounts, is_plain = counted_alone(rng, chances[:, 0])
    return settings | amounts, is_plain


def extras(rng, rows):
    every_one = {
        "temperature (C)": rng.normal(21, 1, rows).round(2),
        "timestamp": 1.7e9 + np.cumsum(rng.integers(5, 30, rows)),
        "index": np.arange(rows),
        "note": rng.choice(["", "ok", "lamp on"], rows),
        "wavelength (nm)": [810] * rows,
        "date": ["2026-03-01"] * rows,
        "stage position mm": rng.uniform(1, 9, rows).round(3),
    }
    return {name: column for name, column in every_one.items() if rng.random() < 0.25}


def random_table(layout, rng):
    """A file's content, the true matrix, and whether the file must be read."""
    rho = oracle.random_rho(4 if layout == "matrix" else 2 ** rng.integers(1, 3), rng, 2, 0.1)
    if layout == "process":
        rho = 0.9 * oracle.outer(oracle.random_unitary(2, rng).T.ravel()) / 2 + 0.1 * np.eye(4) / 4
    columns, is_plain = experiment(layout, rho, rng)
    rows = len(next(iter(columns.values())))
    names = list(columns)
    if layout != "matrix":
        columns |= extras(rng, rows)
        names = rng.permutation(list(columns)).tolist()
    style = pick(rng, STYLES)
    # "1/s" and "µs" do not survive a change of case as units.
    header = [name if "µ" in name else style(name) for name in names]
    lines = [header, *([np.array(columns[name])[row].item() for name in names] for row in rng.permutation(rows))]
    titles = [["# plates: hwp qwp"]] if layout in ("plates", "ports") else [["Run 12"], []] * rng.integers(2)
    if rng.random() < 0.25:
        return sheet(titles + lines), rho, is_plain
    separator = pick(rng, ",;\t")
    text = "\n".join(separator.join(map(str, line)) for line in titles + lines)
    return text.replace(".", ",") if separator == ";" else text, rho, is_plain


def outcome_of(path, rho):
    """ "read", or the error. Another state fails."""
    try:
        data = kf.read(path)
    except kf.DataError as error:
        return str(error)
    found = kf.fit_process(data).choi / 2 if data.inputs else kf.fit_state(data).rho
    assert found.shape == rho.shape and np.abs(found - rho).max() < 0.01, path.read_bytes()[:600]
    return "read"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_random_table_gives_its_state_or_the_cause(write, layout):
    rng = np.random.default_rng(LAYOUTS.index(layout))
    for _ in range(40):
        content, rho, is_plain = random_table(layout, rng)
        outcome = outcome_of(write(content), rho)
        assert (
            outcome == "read"
            or "like a clock" in outcome
            or "is a clock" in outcome
            or (not is_plain and "exposure" in outcome)
        ), content[:600]
