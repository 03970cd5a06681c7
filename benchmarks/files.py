"""Reading large files beside fitting them, what the default statistics cost, and agreement with Kwiat's library.

    python benchmarks/files.py [PYTHON]

PYTHON is the interpreter of an environment with shared/peers/classical.txt installed.
"""

import json
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import numpy as np
from harness import header, median, ratio, row, run, seconds

import ketfit as kf
from ketfit.quantum.conventions import ket
from ketfit.report.views import view

KWIAT = """
import json, sys, numpy as np
from QuantumTomography import Tomography
conf, table = json.load(open(sys.argv[1])), np.load(sys.argv[2])
tomo = Tomography(2)
for key, value in conf.items():
    tomo.conf[key] = np.array(value) if isinstance(value, list) else value
rho = tomo.StateTomography_Matrix(table)[0]
print(json.dumps({"real": rho.real.tolist(), "imag": rho.imag.tolist()}))
"""


def time_stages(path: str) -> None:
    for library in ("bs4", "polars", "scipy.special"):  # imports are not timed
        import_module(library)

    marks = [time.perf_counter()]
    data = kf.read(path)
    marks.append(time.perf_counter())
    fit = kf.fit_state(data)
    marks.append(time.perf_counter())
    view(fit, "ghz").summary()
    print(json.dumps(dict(zip(("read", "fit", "summary"), np.diff([*marks, time.perf_counter()]), strict=True))))


def time_refits(path: str) -> None:
    fit = kf.fit_state(kf.Counts.from_pauli(np.load(path)))
    start = time.perf_counter()
    fit.refits(100)
    print(json.dumps({"fit_s": time.perf_counter() - start}))


def kwiat_agreement(python: str, folder: Path) -> None:
    rng = np.random.default_rng(0)
    rho = kf.noisy_state("haar", 2, noise=0.1)
    rows = []
    crosstalk = np.kron([[0.97, 0.03], [0.03, 0.97]], [[0.95, 0.05], [0.05, 0.95]])
    efficiency = np.array([1, 0.8, 0.7, 0.6])
    window = np.full(4, 5.0)
    for a, b in ((a, b) for a in ("HV", "DA", "RL") for b in ("HV", "DA", "RL")):
        singles = rng.uniform(1e6, 2e6, (2, 2))
        p = np.array([np.vdot(ket(x + y), rho @ ket(x + y)).real for x in a for y in b])
        counts = rng.poisson(1e6 * efficiency * (crosstalk @ p) + np.kron(*singles) * window * 1e-9)
        rows.append([1, *singles.ravel(), *counts, *ket(a[0]), *ket(b[0])])
    conf = {"NDetectors": 2, "DoAccidentalCorrection": 1, "Crosstalk": crosstalk.tolist()}
    conf |= {"Efficiency": efficiency.tolist(), "Window": window.tolist()}
    (folder / "conf.json").write_text(json.dumps(conf))
    table = np.array(rows, complex)
    np.save(folder / "table.npy", table)
    (folder / "run.txt").write_text(
        f"tomo_input={table.tolist()}\n" + "".join(f"conf['{k}']={v}\n" for k, v in conf.items())
    )
    found = run([python, "-c", KWIAT, folder / "conf.json", folder / "table.npy"])
    fit = kf.fit_state(kf.read(folder / "run.txt"))
    header("Largest error of an element", "Against Kwiat's library", "With no apparatus applied")
    theirs = np.array(found["real"]) + 1j * np.array(found["imag"])
    row(*(f"{np.abs(a - b).max():.1e}" for a, b in ((fit.rho, rho), (fit.rho, theirs), (fit.uncorrected.rho, rho))))


def main(python: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        header("Qubits", "Rows", "Read", "Fit", "Intervals, verdict and summary")
        for qubits in (2, 6, 7, 8):
            runs = []
            for seed in range(100, 105):
                data = kf.simulate("haar", qubits, noise=0.1, seed=seed)
                kf.write(data, folder / "long.csv")
                runs.append(run([sys.executable, __file__, "time_stages", folder / "long.csv"]))
            row(
                qubits,
                f"{np.count_nonzero(data.counts):,}",
                *(seconds(median(runs, k)) for k in ("read", "fit", "summary")),
            )
        if python:
            data = kf.simulate("haar", 2, noise=0.1)
            path = folder / "counts.npy"
            np.save(path, data.measurement.to_table(data.counts).astype(int))
            commands = (
                [sys.executable, __file__, "time_refits"],
                [python, Path(__file__).with_name("qiskit_timers.py"), "bootstrap"],
            )
            ours, theirs = (median([run([*command, path]) for _ in range(3)], "fit_s") for command in commands)
            header("100 refits of 2 qubits", "Qiskit", "Ratio")
            row(seconds(ours), seconds(theirs), ratio(theirs, ours))
            kwiat_agreement(python, folder)


if __name__ == "__main__":
    timers = {job.__name__: job for job in (time_stages, time_refits)}
    timers[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] and sys.argv[1] in timers else main(*sys.argv[1:])
