"""The apparatus inside the likelihood."""

import json

import numpy as np
import oracle
import pytest
from scipy.optimize import minimize

import ketfit as kf
from ketfit.report.views import view

RHO = oracle.random_rho(4, np.random.default_rng(0), 2, 0.1)
EACH = np.array([[[0.97, 0.1], [0.03, 0.9]], [[0.99, 0.2], [0.01, 0.8]]])
JOINT = np.kron(*EACH) @ (0.9 * np.eye(4) + 0.1 * np.eye(4)[[3, 1, 2, 0]])
LABELS = oracle.words("HVDARL", 2)
RATES = oracle.born([oracle.outer(oracle.ket(label)) for label in LABELS], RHO)


def calibration(confusion, prepared, shots=10**12):
    outcomes = oracle.words("01", 2)
    return {outcomes[k]: dict(zip(outcomes, (shots * confusion[:, k]).round().tolist(), strict=True)) for k in prepared}


def error(data, method="mle"):
    return np.abs(kf.fit_state(data, method).rho - RHO).max()


def test_real_readout_calibration(lab_data, command, tmp_path):
    words = ("state", lab_data / "readout/bell.json", "--readout", lab_data / "readout/calibration.json", "-t", "bell")
    (record,) = command(*words, "--json", "--out", tmp_path / "fit.npz").records
    found = (record["fidelity"]["fitted"], record["purity"]["fitted"], record["raw_fidelity"])
    assert found == pytest.approx((0.9900, 0.9806, 0.8889), abs=1e-4)
    loaded = kf.load(tmp_path / "fit.npz")
    assert view(loaded, "bell").record()["fidelity"] == record["fidelity"]
    assert "Raw fidelity   0.8889" in command(*words).stdout and "2,048 calibration shots" in str(loaded)
    known = kf.fit_state(kf.with_apparatus(loaded.data.raw, readout=loaded.data.setup.parts[0].matrices)).fidelity(
        "bell"
    )
    assert known.value - record["fidelity"]["low"] > 1.3 * (known.value - known.low)


@pytest.mark.parametrize("method", ["mle", "linear", "rbm-purified"])
@pytest.mark.parametrize("form", ["each", "joint", "calibrated each", "calibrated joint"])
def test_readout_error_is_undone(form, method):
    confusion = JOINT if "joint" in form else np.kron(*EACH)
    given = {"each": EACH, "joint": JOINT}.get(form, calibration(confusion, range(4) if "joint" in form else (0, 3)))
    raw = kf.Counts.from_pauli((oracle.pauli_table(RHO, 1e8) @ confusion.T).round())
    assert error(kf.with_apparatus(raw, readout=given), method) < 1e-3 < 0.02 < error(raw)


def test_a_calibration_in_qiskits_order_is_reversed_with_the_data(write):
    table, swap = (oracle.pauli_table(RHO, 1e8) @ np.kron(*EACH).T).round(), [0, 2, 1, 3]
    readout = write(json.dumps(calibration(np.kron(*EACH[::-1]), (0, 3))), "calibration.json")
    assert error(kf.with_apparatus(kf.Counts.from_pauli(table[:, swap], reverse="outcomes"), readout=readout)) < 1e-4


def test_readout_error_in_a_process():
    table = np.array([oracle.pauli_table(oracle.outer(oracle.ket(x) * [1, 1j]), 1e8) @ EACH[0].T for x in "HVDR"])
    assert (
        kf.fit_process(kf.with_apparatus(kf.Counts.from_process(list("HVDR"), table), readout=EACH[0]))
        .fidelity("s")
        .fitted
        > 0.9999
    )


def test_a_model_that_cannot_use_the_apparatus_refuses():
    data = kf.with_apparatus(kf.simulate("bell"), readout=EACH)
    for method in ("rbm-positive", "rbm-povm"):
        with pytest.raises(kf.DataError, match=r"apparatus.*rbm-purified"):
            kf.fit_state(data, method)


@pytest.mark.parametrize("method", ["mle", "linear", "rbm-purified"])
def test_efficiencies_and_lossy_crosstalk_with_a_drifting_source(method):
    efficiency, crosstalk = np.array([[1, 0.7], [0.8, 1]]), np.array([[0.9, 0.02], [0.07, 0.8]])
    means = (
        oracle.pauli_table(RHO, 1e9)
        @ np.kron(crosstalk, crosstalk).T
        * np.kron(*efficiency)
        * np.arange(1, 10)[:, None]
    )
    data = kf.Counts.from_pauli((means + 3e7).round(), reverse="none")
    assert error(kf.with_apparatus(data, efficiency=efficiency, crosstalk=crosstalk, dark=3e7), method) < 1e-3


def test_columns_of_singles_accidentals_and_drift(write):
    time, drift, singles = 1.0 + np.arange(36) % 3, np.linspace(1, 0.5, 36), 1e8 * (1 + np.arange(36) % 2)
    chance = singles * 2e8 * 5e-9 / time
    counts = (1e9 * RATES * time * drift + chance + 1e6 * time).round()
    columns = zip(LABELS, counts, time, drift, singles, [2e8] * 36, chance, strict=True)
    path = write(oracle.csv("projector,counts,time (s),drift,singles_a,singles_b,accidentals", columns))
    for options in ({"window": 5}, {}):
        data = kf.read(path, dark=1e6, **options)
        assert error(data) < 1e-4 and np.array_equal(data.counts, counts) and len(data.apparatus) == 3


def test_the_fit_on_a_background_is_the_optimum_and_its_gap_is_a_bound():
    """Several counts are below their background, where subtracting it would fail."""
    counts, effects = np.array([31, 3, 24, 9, 12, 16]), [oracle.outer(oracle.KET[x]) for x in "HVDARL"]
    data = kf.with_apparatus(kf.Counts.from_projectors(list("HVDARL"), counts), dark=10)

    def loss(x):
        factor = x.view(complex).reshape(2, 2)
        means = oracle.born(effects, factor @ factor.conj().T) + 10
        return means.sum() - counts.sum() - counts @ np.log(means / counts.sum())

    best = -minimize(loss, np.arange(8.0) / 4, tol=1e-10).fun
    assert kf.fit_state(data).log_likelihood == pytest.approx(best, abs=1e-4)
    with pytest.warns(kf.ConvergenceWarning):
        rough = kf.fit_state(data, kf.MLE(max_iterations=1))
    assert 0.01 < best - rough.log_likelihood <= rough.gap


def test_a_rate_for_each_basis_of_a_projector_table():
    drift = np.array([1 + ("HVDARL".index(a) // 2 + 3 * ("HVDARL".index(b) // 2)) / 9 for a, b in LABELS])
    data = kf.Counts.from_projectors(LABELS, (1e9 * RATES * drift).round())
    allowed = kf.with_apparatus(data, rate_per_basis=True)
    assert error(allowed, "linear") < 1e-6 < 1e-3 < error(data, "linear")
    assert kf.fit_state(data).goodness_of_fit().p_value < 1e-6 and kf.fit_state(allowed).goodness_of_fit().too_low
    with pytest.raises(kf.DataError, match="whole bases"):
        kf.with_apparatus(kf.Counts.from_projectors(list("HVDR"), [1, 2, 3, 4]), rate_per_basis=True)


def test_leakage_is_excluded_only_on_request(write, command):
    path = write("basis,outcome,counts\nZ,0,70\nZ,1,20\nZ,2,10\nX,0,50\nX,1,50\nY,0,45\nY,1,45\nY,2,10")
    assert "line 4" in (refusal := command("state", path, status=2).stderr) and "--exclude-leakage" in refusal
    (record,) = command("state", path, "--exclude-leakage", "--json").records
    assert record["rho"]["real"][0][0] == pytest.approx(7 / 9, abs=1e-4) and "6.67%" in record["warnings"][0]


def test_fidelity_up_to_z_rotations(command, tmp_path):
    phases, target = np.array([0.4, -2.5, 1.0]), kf.random_state(3)
    turn = oracle.kron([np.diag([1, np.exp(1j * phase)]) for phase in phases])
    fit = kf.fit_state(kf.simulate(turn @ target, shots=10**6))
    assert fit.z_phases(target) == pytest.approx(phases, abs=0.005)
    assert fit.fidelity(target).fitted < 0.5 < 0.999 < fit.fidelity(target, up_to_z=True).fitted
    kf.write(
        kf.simulate_process(np.diag(np.exp([0, 0.3j, 1.2j, 1.5j]) * [1, 1, 1, -1]), shots=10**6), tmp_path / "cz.csv"
    )
    (record,) = command("process", tmp_path / "cz.csv", "-t", "cz", "--up-to-z", "--json").records
    assert record["z_phases"] == pytest.approx([1.2, 0.3], abs=0.005) and record["fidelity"]["fitted"] > 0.999


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"readout": EACH[0].T}, "transpose"),
        ({"readout": np.ones((2, 2)) / 2}, "no inverse"),
        ({"readout": {"00": {"00": 5}}}, "both 0 and 1"),
        ({"readout": np.eye(3)}, "of shape"),
        ({"efficiency": [1, 1, 0, 1]}, "above zero"),
        ({"dark": 1e6}, "leaves none"),
    ],
)
def test_bad_apparatus(options, message):
    with pytest.raises(kf.DataError, match=message):
        kf.with_apparatus(kf.simulate("bell"), **options)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("as_numbers", [False, True])
def test_calibration_counts_as_a_table(write, separator, as_numbers):
    calibration = {"00": {"00": 980, "01": 9, "10": 11}, "11": {"11": 940, "01": 31, "10": 19}}
    cell = int if as_numbers else str
    rows = [(cell(true), cell(seen), count) for true, each in calibration.items() for seen, count in each.items()]
    path = write("Monday\n" + oracle.csv("Prepared,Outcome,Counts", rows).replace(",", separator))
    found, wanted = (
        kf.with_apparatus(kf.simulate("bell"), readout=each).setup.parts[0] for each in (path, calibration)
    )
    assert np.array_equal(found.matrices, wanted.matrices)


def test_options_of_the_apparatus_as_people_type_them(tmp_path, command):
    kf.write(kf.simulate("bell"), path := tmp_path / "a.csv")
    short, full = (command("state", path, "--efficiency", each, "--json") for each in ("1,.9,.9,.8", "1,0.9,0.9,0.8"))
    assert short.records == full.records
    with pytest.raises(kf.DataError, match="options among"):
        kf.with_apparatus(kf.read(path), efficency=[1, 1, 1, 1])
