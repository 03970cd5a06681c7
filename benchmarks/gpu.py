"""Fits on a GPU beside the same fits on that machine's processor.

    python benchmarks/gpu.py [JOB ...] [--not-on-cpu JOB ...]

Each device has a fresh process, and the counts are in memory. "First" includes importing JAX and compiling;
"again" is a second fit of the same counts, which the CPU makes only of models, since it compiles nothing else.
A certificate is recomputed from the returned matrix, with NumPy. A fidelity is with the state before its noise.
"""

import argparse
import json
import pickle
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import header, ratio, row, run, seconds

import ketfit as kf


class Job(NamedTuple):
    """A model has a `target` to be judged by. The other fits have a certificate."""

    simulate: Callable[[], kf.Counts]
    fit: Callable[..., Any]
    target: str | None = None


def tetrahedral(state: str, qubits: int) -> kf.Counts:
    rho = kf.noisy_state(state, qubits, noise=0.1, seed=7)
    return kf.simulate(rho, povm="tetrahedral", shots=1000 * 3**qubits, seed=7)


def model(method: object, state: str, qubits: int, shots: int, **options: object) -> Job:
    simulate = partial(kf.simulate, state, qubits, shots=shots, noise=0.005, noise_model="depolarising", seed=7)
    return Job(partial(simulate, **options), partial(kf.fit_state, method=method), state)


MLE = partial(kf.fit_state, method="mle")
JOBS = {
    **{f"tetrahedral {n}": Job(partial(tetrahedral, "haar", n), MLE) for n in range(8, 13)},
    "tetrahedral 11, GHZ": Job(partial(tetrahedral, "ghz", 11), MLE),
    "Pauli 10": Job(partial(kf.simulate, "haar", 10, noise=0.1, seed=7), MLE),
    **{
        f"process {n}": Job(partial(kf.simulate_process, "haar", n, noise=0.1, seed=7), kf.fit_process)
        for n in (3, 4, 5)
    },
    "mps 50": model("mps", "w", 50, 100_000),
    "purified-mps 50": model(kf.PurifiedMPS(bond=4, kraus=4), "w", 50, 100_000),
    "autoregressive 24": model("autoregressive", "ghz", 24, 20_000, povm="pauli-4"),
    "rbm-positive 24": model("rbm-positive", "w", 24, 20_000, bases="Z" * 24),
    "rbm-purified 5": model("rbm-purified", "ghz", 5, 1000),
}


def time_fit(name: str, device: str, path: str) -> None:
    job = JOBS[name]
    data = pickle.loads(Path(path).read_bytes())  # written by main, below
    times = []
    for _ in range(2 if device != "cpu" or job.target else 1):
        start = time.perf_counter()
        fit = job.fit(replace(data), device=device)
        times.append(time.perf_counter() - start)
    found = {"times": times, "result": f"{fit.solution.iterations} steps, "}
    if job.target is None:
        sigma = fit.solution.state.matrix[None]
        gap = data.likelihood.gap(sigma, np.linalg.eigvalsh(data.likelihood.gradient(sigma))[:, 0])[0]
        found["result"] += f"gap {gap:.2f} of {fit.solution.tolerance:.2f}"
        found["log_likelihood"] = fit.log_likelihood
    else:
        found["result"] += f"loss {fit.history[-1, 1]:.4f}"
        if fit.method.name != "autoregressive":  # it models outcomes, and a fidelity from those is mostly noise
            found["result"] += f", fidelity {fit.fidelity(job.target).fitted:.4f}"
    if not fit.converged:
        found["result"] += ", NOT CONVERGED"
    if device == "gpu":
        import jax

        found["gpu_gb"] = jax.devices()[0].memory_stats()["peak_bytes_in_use"] / 1e9
    print(json.dumps(found))


def cells(found: dict[str, Any]) -> list[str]:
    return [" / ".join(map(seconds, found["times"])), found["result"]]


def comparison(gpu: dict[str, Any], cpu: dict[str, Any]) -> list[str]:
    ahead = f"{gpu['log_likelihood'] - cpu['log_likelihood']:+.3f}" if "log_likelihood" in gpu else ""
    on_cpu, on_gpu = cpu["times"][0], gpu["times"][0]
    return [*cells(cpu), ahead, ratio(on_cpu, on_gpu) if on_cpu > on_gpu else f"{on_cpu / on_gpu:.2g}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--not-on-cpu", nargs="*", default=["tetrahedral 12", "tetrahedral 11, GHZ"], metavar="JOB")
    options = parser.parse_args()
    header("Job", "First / again", "Result", "GPU memory", "CPU", "Its result", "GPU ahead, nats", "Ratio, first")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.jobs:
            path = Path(folder, "data")
            path.write_bytes(pickle.dumps(replace(JOBS[name].simulate())))
            timer = [sys.executable, __file__, "time", name]
            gpu = run([*timer, options.device, path])
            beside = [""] * 4 if name in options.not_on_cpu else comparison(gpu, run([*timer, "cpu", path]))
            row(name, *cells(gpu), f"{gpu.get('gpu_gb', 0):.2f} GB", *beside)


if __name__ == "__main__":
    time_fit(*sys.argv[2:]) if sys.argv[1:2] == ["time"] else main()
