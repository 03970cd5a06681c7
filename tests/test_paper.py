"""The figures, tables and methods of a paper."""

import re
import shlex

import numpy as np
import oracle
import pytest
from matplotlib.figure import Figure

import ketfit as kf
from ketfit.cli import app
from ketfit.cli.help import COMMANDS

KET = oracle.random_unitary(4, np.random.default_rng(0))[:, 0]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def fit():
    return kf.fit_state(kf.simulate(KET, noise=0.1, povm="projectors"))


def test_bars_have_the_datas_own_labels_and_the_targets_frame(fit):
    ax = kf.plots.plot_bars(fit, target=KET, part="imag")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["HH", "HV", "VH", "VV"]
    corners = np.reshape(ax.collections[1]._segments3d, (-1, 3))
    tops = {(round(x), round(y)): z for x, y, z in corners if z}
    assert tops[0, 2] == pytest.approx((KET[0] * KET[2].conj()).imag)
    assert kf.plots.plot_bars(kf.fit_state(kf.simulate(KET))).get_xticklabels()[1].get_text() == "01"
    with pytest.raises(kf.DataError, match="3d"):
        kf.plots.plot_bars(fit, Figure().add_subplot())


def test_pauli_bars_are_the_estimates(fit):
    ax = kf.plots.plot_paulis(fit, target=KET, strings=["XY", "Z1"])
    wanted = [np.vdot(KET, oracle.kron([oracle.PAULI[a], oracle.PAULI[b]]) @ KET).real for a, b in ("XY", "IZ")]
    assert [bar.get_height() for bar in ax.patches] == pytest.approx(
        [fit.expect("XY").value, fit.expect("IZ").value, *wanted]
    )


def test_the_bloch_region_covers():
    true = np.array([0.5, -0.3, 0.6])
    rho = (np.eye(2) + np.tensordot(true, [oracle.PAULI[letter] for letter in "XYZ"], 1)) / 2
    distances = []
    for seed in range(60):
        centre, spread = kf.fit_state(kf.simulate(rho, povm="tetrahedral", seed=seed)).bloch_region()
        distances.append(np.linalg.norm(np.linalg.solve(spread, true - centre)))
    assert np.mean(np.array(distances) < 2.7955) > 0.9 and np.median(distances) > 1


def test_a_channel_takes_the_poles_where_it_should():
    fit = kf.fit_process(kf.simulate_process("rx(pi/2)", noise=0.2, shots=10**5))
    tips = [
        np.array(line.get_data_3d())[:, 1] for line in kf.plots.plot_channel(fit).lines if "from" in line.get_label()
    ]
    assert np.allclose(tips, 0.8 * np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]), atol=0.02)


def test_figures_are_rounded_to_their_intervals():
    for shots, decimals in ((100, 2), (10**6, 4)):
        fit = kf.fit_state(kf.simulate(KET, noise=0.2, shots=shots))
        value, low, high = re.findall(r"\d\.\d+", kf.paper(fit, KET, form="md").splitlines()[4])
        found = fit.fidelity(KET)
        assert len(value) - 2 in (decimals, decimals + 1) and float(low) <= found.low < found.high <= float(high)
        assert float(value) == pytest.approx(found.value, abs=(found.high - found.low) / 6)


def test_a_files_name_stays_text():
    name = r"50%_\input{x}$&[a](b)<i>.csv"
    kf.write(kf.simulate("bell", noise=0.1), name)
    fit = kf.fit_state(kf.read(name))
    assert r"50\%\_\textbackslash{}input\{x\}\$\&" in kf.paper(fit) and kf.paper(fit, "bell").isascii()
    assert r"\[a\](b)\<i\>" in kf.paper(fit, form="md")


def test_the_methods_say_what_was_done():
    readout = [[0.98, 0.05], [0.02, 0.95]]
    text = kf.paper(kf.fit_state(kf.with_apparatus(kf.simulate("bell", noise=0.2), readout=readout)), form="md")
    assert "9,000 simulated counts in 9 settings" in text and "readout error" in text and "agree with" in text
    assert "by more than shot noise" in kf.paper(kf.fit_state(kf.simulate_photons(counts=10**6)))
    partial = kf.paper(kf.fit_state(kf.simulate("bell", noise=0.2, bases=["ZZ", "XX"])), "bell")
    assert "not determined" in partial and "density matrix" not in partial


def test_the_command_writes_figures_and_text(command):
    command("simulate", "h", "--inputs", "HVDR", "--noise", 0.1, "--out", "gate.csv")
    words = (
        "process",
        "gate.csv",
        "-t",
        "h",
        "--figure",
        "bars=chi.pdf",
        "--figure",
        "channel=a.svg",
        "--paper",
        "a.tex",
    )
    command(*words)
    command(*words)  # its own outputs may be replaced
    with open("a.tex", "a") as file:
        file.write("An edit.")
    assert "overwrite" in command(*words, status=2).stderr
    assert "KIND=FILE" in command("process", "gate.csv", "--figure", "chi.pdf", status=2).stderr


@pytest.mark.parametrize(
    "name", [each.name or each.callback.__name__.replace("_", "-") for each in app.registered_commands]
)
def test_help_lists_each_command_with_an_example_that_parses(command, name):
    example = next(own[name] for own in COMMANDS.values() if name in own)
    text = command(name, "--help").stdout
    assert f"ketfit {name} {example}" in text and f"  {name} " in command("--help").stdout
    assert all(
        re.search(rf"{word}\b", text.partition("Example")[0]) for word in shlex.split(example) if word[:2] == "--"
    )
