"""The reader, the part and the estimator of docs/architecture.md work in a copy of the package, as written."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import ketfit as kf

ROOT = Path(__file__).resolve().parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")
COUNTS = {"H": 800, "V": 200, "D": 600, "A": 400, "R": 700, "L": 300}
SHARE = 0.05
WEIGHT = 0.2
# Extinction shrinks the Bloch vector that is seen, and the estimator shrinks the one that it finds.
BLOCH = np.array([0.2, 0.4, 0.6]) / (1 - 2 * SHARE) * (1 - WEIGHT)

SCRIPT = f"""
import json
import ketfit as kf
from ketfit.estimators.dense.shrunk import Shrunk

data = kf.read("run.txt", extinction={SHARE})
kf.fit_state(data, Shrunk({WEIGHT})).save("python.npz")
fit = kf.load("python.npz")
combined = kf.with_apparatus(kf.read("run.txt", format="tally", dark=20), extinction={SHARE})
found = {{
    "package": kf.__file__,
    "bloch": [fit.expect(letter).fitted for letter in "XYZ"],
    "method": [fit.method.name, fit.method.weight],
    "apparatus": fit.data.apparatus,
    "low": fit.fidelity("H").low,
    "combined": kf.fit_state(combined).log_likelihood,
    "compared": [row.method for row in kf.compare(data, methods=["shrunk", "mle"])],
    "skipped": list(kf.compare(kf.Counts.from_pauli([[0, 0], [6, 4], [8, 2]]), methods=["shrunk", "mle"]).skipped),
}}
print(json.dumps(found))
"""


def blocks(language):
    """By the path in the first line of each."""
    return dict(re.findall(rf"(?ms)^```{language}\n# (\S+)\n(.*?)^```", PAGE))


def bloch_of(record):
    rho = np.array(record["rho"]["real"]) + 1j * np.array(record["rho"]["imag"])
    return [2 * rho[1, 0].real, 2 * rho[1, 0].imag, (rho[0, 0] - rho[1, 1]).real]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    package = shutil.copytree(Path(kf.__file__).parent, folder / "ketfit", ignore=shutil.ignore_patterns("__pycache__"))
    for path, code in blocks("python").items():
        assert not (package / path).exists()
        (package / path).write_text(code, "utf-8")
    for path, diff in blocks("diff").items():
        text = (package / path).read_text("utf-8")
        for added, following in re.findall(r"(?m)^\+(.*\n) (.*\n)", diff):
            assert text.count(f"\n{following}") == 1
            text = text.replace(f"\n{following}", f"\n{added}{following}")
        (package / path).write_text(text, "utf-8")
    (folder / "run.txt").write_text("TALLY\n" + "".join(f"{label} {count}\n" for label, count in COUNTS.items()))
    return folder


def python(folder, *words, status=0):
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONUTF8": "1", "COLUMNS": "200", "NO_COLOR": "1"}
    done = subprocess.run(
        [sys.executable, *map(str, words)], cwd=folder, env=environment, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def test_each_takes_one_file_and_one_line_in_a_table_with_its_import():
    assert len(blocks("python")) == 3
    assert list(blocks("diff")) == ["formats/readers.py", "apparatus/parts.py", "estimators/methods.py"]
    for diff in blocks("diff").values():
        imported, _ = re.findall(r"(?m)^[+-](.*)", diff)
        assert imported.startswith("from ketfit.")


def test_through_python(folder):
    found = json.loads(python(folder, "-W", "error", "-c", SCRIPT))
    assert Path(found["package"]).is_relative_to(folder)
    assert found["bloch"] == pytest.approx(BLOCH, abs=1e-9)
    assert found["method"] == ["shrunk", WEIGHT] and found["apparatus"] == ["extinction of 5.0%"]
    assert 0.7 < found["low"] < 0.5 + 0.3 / (1 - 2 * SHARE)
    assert sorted(found["compared"]) == ["mle", "shrunk"] and found["skipped"] == ["shrunk"]
    plain = kf.Counts.from_projectors(list(COUNTS), list(COUNTS.values()))
    same = kf.with_apparatus(plain, crosstalk=[[1 - SHARE, SHARE], [SHARE, 1 - SHARE]], dark=20)
    assert found["combined"] == pytest.approx(kf.fit_state(same).log_likelihood, rel=1e-12)


def test_through_the_command(folder):
    options = ("--extinction", SHARE, "--method", "shrunk", "--option", f"weight={WEIGHT}")
    fitted = json.loads(python(folder, "-m", "ketfit", "state", "run.txt", *options, "--out", "command.npz", "--json"))
    assert bloch_of(fitted) == pytest.approx(BLOCH, abs=1e-9)
    assert bloch_of(json.loads(python(folder, "-m", "ketfit", "show", "command.npz", "--json"))) == bloch_of(fitted)
    summary = python(folder, "-m", "ketfit", "show", "command.npz")
    assert "shrunk" in summary and "extinction of 5.0%" in summary


def test_the_help_and_the_refusals_follow(folder):
    text = python(folder, "-m", "ketfit", "state", "--help")
    assert all(word in text for word in ("tally", "extinction", "shrunk", "weight"))
    assert "0.4" in python(folder, "-m", "ketfit", "state", "run.txt", "--extinction", 0.9, status=2)


def test_the_page_has_the_layers_of_the_contract():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"][0]
    table = PAGE.partition("## The design")[0]
    cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", table))
    assert re.findall(r"`(\w+)/?`", cells) == contract["layers"]
