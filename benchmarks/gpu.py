"""Fits on a GPU beside the same fits on that machine's processor.

    python benchmarks/gpu.py [JOB ...] [--not-on-cpu JOB ...]

Each device has a fresh process, and the counts are in memory. "First" includes importing JAX and compiling;
"again" is a second fit of the same size. A certificate is recomputed from the returned matrix, with NumPy.
"""

import argparse
import json
import pickle
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from harness import header, ratio, row, run, seconds

import ketfit as kf


def tetrahedral(state: str, qubits: int) -> kf.Counts:
    rho = kf.noisy_state(state, qubits, noise=0.1, seed=7)
    return kf.simulate(rho, povm="tetrahedral", shots=1000 * 3**qubits, seed=7)


def shots(state: str, qubits: int, count: int, **options: object) -> kf.Counts:
    return kf.simulate(state, qubits, shots=count, noise=0.005, noise_model="depolarising", seed=7, **options)


MLE = partial(kf.fit_state, method="mle")
JOBS = {
    **{f"tetrahedral {n}": (partial(tetrahedral, "haar", n), MLE) for n in (8, 10, 11, 12)},
    "tetrahedral 11, GHZ": (partial(tetrahedral, "ghz", 11), MLE),
    "Pauli 10": (partial(kf.simulate, "haar", 10, noise=0.1, seed=7), MLE),
    "process 5": (partial(kf.simulate_process, "haar", 5, noise=0.1, seed=7), kf.fit_process),
    "purified-mps 50": (
        partial(shots, "w", 50, 100_000),
        partial(kf.fit_state, method=kf.PurifiedMPS(bond=4, kraus=4)),
    ),
    "autoregressive 24": (
        partial(shots, "ghz", 24, 20_000, povm="pauli-4"),
        partial(kf.fit_state, method="autoregressive"),
    ),
    "rbm-positive 24": (partial(shots, "w", 24, 20_000, bases="Z" * 24), partial(kf.fit_state, method="rbm-positive")),
    "rbm-purified 5": (partial(shots, "ghz", 5, 1000), partial(kf.fit_state, method="rbm-purified")),
}


def time_fit(job: str, device: str, path: str) -> None:
    data = pickle.loads(Path(path).read_bytes())  # written by main, below
    times = []
    for _ in range(1 + (device != "cpu" and job.split()[0] in ("tetrahedral", "Pauli", "process"))):
        start = time.perf_counter()
        fit = JOBS[job][1](replace(data), device=device)
        times.append(time.perf_counter() - start)
    if not fit.converged:
        sys.exit("not converged")
    found = {"times": times, "steps": fit.solution.iterations}
    if fit.gap is None:
        found["check"] = f"loss {fit.history[-1, 1]:.4f}"
    elif device != "cpu":
        sigma = fit.solution.state.matrix[None]
        gap = data.likelihood.gap(sigma, np.linalg.eigvalsh(data.likelihood.gradient(sigma))[:, 0])[0]
        found["check"] = f"gap {gap:.2f} of {fit.solution.tolerance:.2f}"
    if device == "gpu":
        import jax

        found["gpu_gb"] = jax.devices()[0].memory_stats()["peak_bytes_in_use"] / 1e9
    print(json.dumps(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--not-on-cpu", nargs="*", default=["tetrahedral 12", "tetrahedral 11, GHZ"], metavar="JOB")
    options = parser.parse_args()
    header("Job and qubits", "First", "Again", "Steps", "Result", "GPU memory", "CPU", "Its result", "Ratio, first")
    with tempfile.TemporaryDirectory() as folder:
        for job in options.jobs:
            path = Path(folder, "data")
            path.write_bytes(pickle.dumps(replace(JOBS[job][0]())))
            gpu = run([sys.executable, __file__, "time", job, options.device, path])
            cells = [
                *[*map(seconds, gpu["times"]), ""][:2],
                gpu["steps"],
                gpu["check"],
                f"{gpu.get('gpu_gb', 0):.1f} GB",
            ]
            if job not in options.not_on_cpu:
                cpu = run([sys.executable, __file__, "time", job, "cpu", path])
                cells += [seconds(cpu["times"][0]), cpu.get("check", ""), ratio(cpu["times"][0], gpu["times"][0])]
            row(job, *cells)


if __name__ == "__main__":
    time_fit(*sys.argv[2:]) if sys.argv[1:2] == ["time"] else main()
