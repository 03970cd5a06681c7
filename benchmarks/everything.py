"""Every verb, method and kind of data, on a small and a large input, through Python and the command; batches; growth.

    python benchmarks/everything.py verbs [JOB ...] | batch | growth | workers

Each job has a fresh process, and `verbs` draws new inputs in every run. "Python" is reading, the call and its summary,
with any compiling; "command" is the whole process. "Arithmetic" is the time that the large input's multiplications
would take at the speed of a large matrix product. It shows where a job is slow for no good reason.
"""

import json
import secrets
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from everything_jobs import JOBS, Job, efficiencies
from harness import KETFIT, SHARED, header, ratio, row, run, seconds

import ketfit as kf

_PRODUCT_SIZE = 1024


def in_python(name: str, size: str, *paths: str) -> None:
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    str(JOBS[name].call(int(size), *paths))
    print(json.dumps({"seconds": time.perf_counter() - start}))


def multiplications_a_second() -> float:
    matrix = np.random.default_rng(0).random((_PRODUCT_SIZE, _PRODUCT_SIZE))
    times = []
    for _ in range(5):
        start = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - start)
    return _PRODUCT_SIZE**3 / min(times)


def inputs(job: Job, size: int, seed: int, folder: Path) -> list[Path]:
    paths = [folder / f"{number}{job.suffix}" for number in range(len(job.sources))]
    for number, (source, path) in enumerate(zip(job.sources, paths, strict=True)):
        if isinstance(source, str):
            words = source.format(n=size, z="Z" * min(size, 100)).split()
            run([*KETFIT, "simulate", *words, "--seed", seed + number, "-o", path, "--overwrite"])
        else:
            kf.write(source(size, seed + number), path, overwrite=True)
    return paths


def verbs(folder: Path) -> None:
    seed = secrets.randbelow(10**6)
    speed = multiplications_a_second()
    print(f"Seed {seed}; {speed / 1e9:.0f} billion multiplications a second")
    header("Job", "Sizes", "Python", "Command", "Peak memory", "Arithmetic", "Ratio")
    for name in sys.argv[2:] or JOBS:
        job = JOBS[name]
        python = []
        command = []
        for size in job.sizes:
            paths = inputs(job, size, seed, folder)
            python.append(run([sys.executable, __file__, "one", name, size, *paths]))
            listed = ",".join(map(str, efficiencies(size))) if "{efficiencies}" in job.command else ""
            words = job.command.format(*paths, n=size, folder=folder, efficiencies=listed).split()
            command.append(run([*KETFIT, *words]))
        times = (" / ".join(seconds(x[key]) for x in runs) for runs, key in ((python, "seconds"), (command, "wall_s")))
        least = job.multiplications(job.sizes[-1]) / speed
        sizes = " / ".join(f"{size:,}" for size in job.sizes)
        memory = f"{command[-1]['peak_gb']:.2f} GB"
        row(name, f"{sizes} {job.unit}", *times, memory, seconds(least), ratio(python[-1]["seconds"], least))


def sweep_files(folder: Path, count: int) -> list[Path]:
    paths = [folder / f"sweep{seed}.csv" for seed in range(count)]
    for seed, path in enumerate(paths):
        kf.write(kf.simulate("haar", 2, noise=0.1, seed=seed), path)
    return paths


def workers(folder: Path) -> None:
    command = [*KETFIT, "state", *sweep_files(folder, 1000), "--target", "bell", "--json"]
    alone, one, two = (run([*command, *more])["wall_s"] for more in ([], ["--workers", 1], ["--workers", 2]))
    header("1,000 files with intervals", "One worker", "Two workers", "Ratio")
    row(seconds(alone), seconds(one), seconds(two), ratio(one, two))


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

    jobs = {
        "100 files, with intervals": lambda k: sweep_files(folder, 100 * k),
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
        in_python(*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            {"verbs": verbs, "batch": batch, "growth": growth, "workers": workers}[sys.argv[1]](Path(scratch))
