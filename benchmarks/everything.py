"""Every verb and method, on a small and a large input, through Python and the command; batches; tenfold growth.

    python benchmarks/everything.py verbs [JOB ...] | batch | growth

Each job has a fresh process. "Python" is the call alone, with any compiling; "command" is the whole process.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import KETFIT, SHARED, header, ratio, row, run, seconds

import ketfit as kf

NOISY = "--noise 0.03 --noise-model damping --seed 11"
SHOTS = "--noise 0.01 --noise-model dephasing --seed 11 --shots 20000"
DENSE = (f"shallow -n 2 {NOISY}", f"shallow -n 7 {NOISY}")
FEW = (DENSE[0], f"shallow -n 5 {NOISY}")
JOBS = {
    "state -m linear": DENSE,
    "state -m projected": DENSE,
    "state -m mle": DENSE,
    "state -m rbm-complex": FEW,
    "state -m rbm-purified": FEW,
    "state -m rbm-povm": FEW,
    "state -m rbm-positive": (DENSE[0], f"ising -n 24 --bases {'Z' * 24} --shots 10000"),
    "state -m autoregressive": tuple(f"shallow -n {n} --povm tetrahedral {SHOTS}" for n in (4, 24)),
    "state -m mps": ("shallow -n 4 --seed 11", "ising -n 24 --shots 20000"),
    "state -m purified-mps": (f"shallow -n 4 {NOISY}", f"shallow -n 24 {SHOTS}"),
    "compare": (DENSE[0], f"shallow -n 4 {NOISY}"),
    "process": (f"t --inputs HVDR {NOISY}", f"toffoli --inputs HVDR {NOISY}"),
    "unitary": ("qft -n 2 --pairs 20", "qft -n 7 --pairs 500"),
}


def in_python(words: list[str], path: str) -> None:
    start = time.perf_counter()
    if words[0] == "unitary":
        kf.fit_unitary(kf.read_pairs(path))
    else:
        verb = {"state": kf.fit_state, "compare": kf.compare, "process": kf.fit_process}[words[0]]
        verb(kf.read(path), *words[2:])
    print(json.dumps({"seconds": time.perf_counter() - start}))


def verbs(folder: Path) -> None:
    header("Job", "Qubits", "Python", "Command", "Peak memory")
    for job in sys.argv[2:] or JOBS:
        sizes = []
        python = []
        command = []
        for source in JOBS[job]:
            path = folder / ("data.csv" if job == "process" else "data.npz")
            run(
                [
                    *KETFIT,
                    "simulate",
                    *source.split(),
                    "-o",
                    path,
                ]
            )
            python.append(run([sys.executable, __file__, "one", job, path]))
            command.append(run([*KETFIT, *job.split(), path, "--json"]))
            sizes.append(str(command[-1]["qubits"]))
        times = (" / ".join(seconds(x[key]) for x in runs) for runs, key in ((python, "seconds"), (command, "wall_s")))
        row(f"`{job}`", " / ".join(sizes), *times, f"{command[-1]['peak_gb']:.2f} GB")
    study = run([*KETFIT, "study", "-o", folder / "study"])
    row("`study`", 2, "", seconds(study["wall_s"]), f"{study['peak_gb']:.2f} GB")


def batch(_: Path) -> None:
    sys.path.insert(0, str(SHARED / "reference"))
    import dense

    rng = np.random.default_rng(0)
    tables = [dense.pauli_counts(kf.noisy_state("haar", 2, noise=0.1, seed=k), 1000, rng) for k in range(1000)]
    times = [time.perf_counter()]
    sweep = kf.fit_many([kf.Counts.from_pauli(table) for table in tables])
    times.append(time.perf_counter())
    for table in tables:
        dense.pauli_mle(table)
    fast, slow = np.diff([*times, time.perf_counter()])
    certified = sum(dense.pauli_gap(table, fit.rho) <= 0.009 for table, fit in zip(tables, sweep, strict=True))
    header("1,000 two-qubit tables", "Certified by the baseline's bound", "A loop over the baseline", "Ratio")
    row(seconds(fast), f"{certified:,}", seconds(slow), ratio(slow, fast))


def growth(folder: Path) -> None:
    def shots(count: int, qubits: int, name: str) -> Path:
        path = folder / f"{count}{name}"
        kf.write(kf.simulate("shallow", qubits, bases=count, shots=1, noise=0.01), path)
        return path

    def files(count: int) -> list[Path]:
        for seed in range(count):
            kf.write(kf.simulate("haar", 2, noise=0.1, seed=seed), folder / f"sweep{seed}.csv")
        return [folder / f"sweep{seed}.csv" for seed in range(count)]

    jobs = {
        "100 files, with intervals": lambda k: files(100 * k),
        "A CSV table of 6 qubits, 100,000 shots": lambda k: [shots(100_000 * k, 6, ".csv")],
        "All pairs of 20 qubits, 50,000 shots": lambda k: [shots(50_000 * k, 20, ".npz"), "--qubits", "pairs"],
        "A chain of 20 qubits, 50,000 shots": lambda k: [folder / f"{50_000 * k}.npz"],
    }
    header("`ketfit state` on", "Time", "With ten times as many", "Memory", "With ten times as many")
    for name, arguments in jobs.items():
        both = [run([*KETFIT, "state", *arguments(factor), "--json"]) for factor in (1, 10)]
        row(name, *(seconds(each["wall_s"]) for each in both), *(f"{each['peak_gb']:.2f} GB" for each in both))


if __name__ == "__main__":
    if sys.argv[1] == "one":
        in_python(sys.argv[2].split(), sys.argv[3])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            {"verbs": verbs, "batch": batch, "growth": growth}[sys.argv[1]](Path(scratch))
