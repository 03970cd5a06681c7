"""A fit of any released format opens with its contents, and one that was changed afterwards is refused."""

import json
from pathlib import Path

import numpy as np
import pytest

import ketfit as kf
from ketfit.report.views import view

SAVED = Path(__file__).parent / "saved"
RELEASED = Path(__file__).resolve().parents[2] / "shared" / "released" / "format-1"
NEEDS_SHARED = pytest.mark.skipif(not RELEASED.is_dir(), reason="../shared/released is absent")


def listed(folder):
    if not folder.is_dir():
        return [pytest.param(None, None, id=folder.name, marks=NEEDS_SHARED)]
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    return [pytest.param(folder / f"{name}.npz", each, id=name) for name, each in expected.items()]


FITS = [*listed(RELEASED), *listed(SAVED)]


def first_block(fit):
    if isinstance(fit, kf.StateFit):
        return fit.reduced([0])
    return (fit.choi if isinstance(fit, kf.ProcessFit) else fit.unitary)[:2, :2]


def assert_contents(fit, expected):
    for name, value in expected.items():
        if name == "first":
            assert np.abs(first_block(fit) - value["real"] - 1j * np.array(value["imag"])).max() < 1e-10
        elif name == "method":
            assert (fit.method if isinstance(fit, kf.UnitaryFit) else fit.method.name) == value
        elif name == "counts":
            assert fit.data.total == pytest.approx(value, rel=1e-12)
        elif name == "apparatus":
            assert list(fit.data.apparatus) == value
        else:
            assert name == "log_likelihood"
            if value is not None:  # a sampled model has none on record
                assert fit.log_likelihood == pytest.approx(value, rel=1e-11)


def header_of(path):
    with np.load(path) as archive:
        return json.loads(archive["ketfit"].item())


@pytest.mark.parametrize("folder", [pytest.param(RELEASED, marks=NEEDS_SHARED), SAVED], ids=["released", "saved"])
def test_every_file_has_expected_contents(folder):
    names = {path.stem for path in folder.glob("*.npz")} - {"state-format-1"}  # test_saving.py has its numbers
    assert names == {each.id for each in listed(folder)}


@pytest.mark.parametrize(("path", "expected"), FITS)
def test_it_opens_and_shows_itself_and_can_be_saved_again(path, expected, tmp_path):
    assert header_of(path)["format"] == (1 if path.parent == RELEASED else 2)
    fit = kf.load(path)
    assert_contents(fit, expected)
    record = json.dumps(view(fit).record(), allow_nan=False)
    assert "Method" in str(fit)
    kf.write_report(fit, tmp_path / "report.html")
    assert "<img" in (tmp_path / "report.html").read_text("utf-8")

    fit.save(tmp_path / "again.npz")
    again = kf.load(tmp_path / "again.npz")
    assert header_of(tmp_path / "again.npz")["format"] == 2
    assert_contents(again, expected)
    assert str(again) == str(fit)
    assert json.loads(json.dumps(view(again).record()), parse_float=rounded) == json.loads(record, parse_float=rounded)


def rounded(text):
    """A chain is brought to its canonical form anew whenever it is opened, which moves the last digits."""
    return round(float(text), 7)


def tripled(array):
    return 3 * array


def negated(array):
    return -array


def shortened(array):
    return array[:-1]


def not_a_number(array):
    return array * np.nan


def imaginary(array):
    return 1j * array


def backwards(array):
    return array[::-1]


def another_state(array):
    return np.eye(len(array)) / len(array)


def removed(array):
    return None


def rewritten(path, folder, name, change):
    """A copy with one array changed, or with the entry of the header that `name` leads to set to `change`."""
    with np.load(path) as archive:
        arrays = dict(archive)
    if isinstance(name, str):
        arrays[name] = change(arrays[name])
    else:
        header = inner = header_of(path)
        for key in name[:-1]:
            inner = inner[key]
        assert inner[name[-1]] != change
        inner[name[-1]] = change
        arrays["ketfit"] = json.dumps(header)
    np.savez(folder / "changed.npz", **{name: array for name, array in arrays.items() if array is not None})
    return folder / "changed.npz"


def assert_refused(path):
    with pytest.raises(kf.DataError, match=r"changed\.npz: the saved fit is damaged: \w"):
        kf.load(path)


def id_of(value):
    return getattr(value, "__name__", None) or ("-".join(map(str, value)) if isinstance(value, tuple) else None)


CHANGES = [
    *[("rho", change) for change in (tripled, negated, shortened, not_a_number, imaginary, another_state, removed)],
    ("rho", np.conj),
    *[("data_counts", change) for change in (negated, shortened, not_a_number, imaginary, backwards, removed)],
    ("data_counts", np.zeros_like),
    ("data_effects", negated),
    (("solution", "gap"), -1.0),
    (("method",), "unheard-of"),
    (("options", "max_iterations"), -5),
    (("state",), "chain"),
    (("format",), 0),
    (("format",), "two"),
]


@pytest.mark.parametrize("file", ["state-format-1", "apparatus-format-2"])
def test_a_copy_that_changes_nothing_opens(file, tmp_path):
    path = SAVED / f"{file}.npz"
    assert kf.load(rewritten(path, tmp_path, "rho", np.copy)).log_likelihood == kf.load(path).log_likelihood


@pytest.mark.parametrize(("name", "change"), CHANGES, ids=id_of)
@pytest.mark.parametrize("file", ["state-format-1", "state-format-2", "apparatus-format-2", "process-format-2"])
def test_a_changed_fit_is_refused(file, name, change, tmp_path):
    assert_refused(rewritten(SAVED / f"{file}.npz", tmp_path, name, change))


@pytest.mark.parametrize("path", sorted(SAVED.glob("*-format-2.npz")), ids=lambda path: path.stem)
def test_format_2_notices_a_change_to_any_array(path, tmp_path):
    with np.load(path) as archive:
        names = [name for name in archive if name != "ketfit"]
    for name in names:
        for change in (lambda array: array + 1, np.atleast_3d, removed):
            changed = rewritten(path, tmp_path, name, change)
            with np.load(path) as before, np.load(changed) as after:
                if name in after and np.array_equal(before[name], after[name], equal_nan=True):
                    continue
            assert_refused(changed)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (("data", "parts", -1, "values", "rate"), 1.0),
        (("data", "parts", -1, "values", "rate"), -300.0),
        (("data", "parts"), []),
        (("data", "simulated"), True),
        (("solution", "gap"), 1e-12),
        (("checksum",), 0),
    ],
    ids=id_of,
)
def test_format_2_notices_a_change_to_its_header(name, value, tmp_path):
    assert_refused(rewritten(SAVED / "apparatus-format-2.npz", tmp_path, name, value))


@NEEDS_SHARED
@pytest.mark.parametrize(
    ("file", "name", "change"),
    [
        ("readout", "data_confusion", negated),
        ("readout", "data_confusion", shortened),
        ("readout", "data_calibration", negated),
        ("readout", "raw_counts", negated),
        ("efficiency-dark", "data_background", tripled),
        ("efficiency-dark", "data_exposure", negated),
        ("qudits", "data_settings", not_a_number),
        ("rbm-complex", "factor", tripled),
        ("mps", "site_0", shortened),
        ("autoregressive", "held_out", negated),
        ("autoregressive", "effects", tripled),
        ("autoregressive", "weights_0", shortened),
        ("rbm-positive-sampled", "weights_0", shortened),
        ("process", "rho", tripled),
        ("process", "rho", another_state),
        ("unitary", "unitary", tripled),
        ("unitary", "inputs", tripled),
        ("unitary", "outputs", shortened),
    ],
    ids=id_of,
)
def test_a_changed_fit_of_format_1_is_refused(file, name, change, tmp_path):
    assert_refused(rewritten(RELEASED / f"{file}.npz", tmp_path, name, change))


@pytest.mark.parametrize("file", ["state-format-1", "state-format-2"])
def test_the_command_refuses_a_changed_or_cut_file(file, tmp_path, command, write):
    path = SAVED / f"{file}.npz"
    assert "damaged" in command("show", rewritten(path, tmp_path, "rho", tripled), status=2).stderr
    assert "damaged" in command("show", write(path.read_bytes()[:-500], "cut.npz"), status=2).stderr
