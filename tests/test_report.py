"""The HTML page and the plots."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure

import ketfit as kf
from ketfit import plots


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)
        self.images = [attributes["alt"] for tag, attributes in self.tags if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def report(command, tmp_path, *words):
    command(*words, "--report", tmp_path / "r.html")
    page = Page((tmp_path / "r.html").read_text("utf-8"))
    assert all(
        attributes.get("src", "data:").startswith("data:") and "href" not in attributes for _, attributes in page.tags
    )
    return page


def test_a_state_report_has_the_verdict_first_and_names_stay_text(command, tmp_path, james):
    name = "<img src=x onerror=alert(1)>$\\frac{&{{7*7}}.csv"
    page = report(command, tmp_path, "state", shutil.copy(james, tmp_path / name), "--target", "bell")
    assert page.images == ["Re ρ", "Im ρ", "Eigenvalues", "Residuals", "CHSH"] and name in page.text
    assert page.text.index("FLAGGED") < page.text.index("Fidelity") < page.text.index("SHA-256")


def test_the_other_reports(command, tmp_path, james):
    kf.write(kf.simulate_process("h", noise=0.1), tmp_path / "p.csv")
    kf.write(kf.simulate_pairs("cnot"), tmp_path / "u.npz")
    assert "Pauli transfer matrix" in report(command, tmp_path, "process", tmp_path / "p.csv", "-t", "h").images
    assert report(command, tmp_path, "unitary", tmp_path / "u.npz").images == ["Re U", "Im U", "Training"]
    page = report(command, tmp_path, "compare", james, "--methods", "mle,rbm-complex")
    assert page.images == ["Mean KL divergence", "CHSH", "Training of rbm-complex"] and "Pure state" in page.text


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_a_plot_draws_on_a_given_axis_and_saves(tmp_path, suffix, start):
    fit, ax = kf.fit_state(kf.simulate("HR")), Figure().add_subplot()
    assert plots.plot_matrix(fit, ax, part="imag", path=tmp_path / f"a.{suffix}") is ax
    assert np.array_equal(ax.images[0].get_array(), fit.rho.imag)
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_a_notebook_gets_the_same_view():
    page = Page(kf.fit_state(kf.simulate("w", 4, noise=0.1))._repr_html_())
    assert "Purity" in page.text and len(page.images) == 4 and "html" not in dict(page.tags)


@pytest.mark.parametrize("name", kf.plots.__all__)
def test_a_plot_refuses_the_wrong_thing(name):
    with pytest.raises(kf.DataError, match="got 'ndarray'"):
        getattr(kf.plots, name)(np.eye(2), None)


def test_slips_in_calls_are_data_errors():
    fit = kf.fit_state(data := kf.simulate("RHD"))
    slips = [
        lambda: kf.plots.plot_matrix(fit, "a.png"),
        lambda: fit.save(None),
        lambda: kf.fit_state(data, progress=True),
        lambda: kf.fit_many([data], executor=ThreadPoolExecutor),
        lambda: kf.compare(data, ["mle", "linear"]),
        lambda: kf.fit_unitary(np.eye(2)),
    ]
    for slip in slips:
        with pytest.raises(kf.DataError):
            slip()
    assert fit.sample([1, 2, 0], 50).mean() < 0.05
    assert kf.plots.plot_chsh(fit, qubits=(1, 2)).lines[0].get_ydata()[45] == pytest.approx(
        fit.chsh(qubits=(1, 2)).fitted
    )
