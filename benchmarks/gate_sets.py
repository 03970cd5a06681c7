"""Gate set tomography: times beside pyGSTi's, the error against length, and drift.

    python benchmarks/gate_sets.py peer PYTHON [--seeds 3] [--two-qubits]
    python benchmarks/gate_sets.py lengths
    python benchmarks/gate_sets.py drift

PYTHON is the interpreter of an environment with pyGSTi. Its fit of two qubits takes minutes.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import random_gate_sets as drawn
from harness import KETFIT, SHARED, header, ratio, row, run, seconds

import ketfit as kf

RUNS = 20


def time_fit(path: str) -> None:
    """In a fresh process, with the gauge. pyGSTi's time leaves that out."""
    data = kf.read(path)
    start = time.perf_counter()
    fit = kf.fit_gate_set(data)
    taken = time.perf_counter() - start
    least = min(np.linalg.eigvalsh(gate.choi)[0] for _, gate in fit.items())
    print(json.dumps({"seconds": taken, "deviance": fit.deviance, "least": least}))


def peer(python: str, seeds: int, two_qubits: bool) -> None:
    jobs = [(1, 256, "CPTPLND", seed) for seed in range(2, 2 + seeds)] + [(1, 8192, None, 2)]
    header(
        "Qubits, length, seed",
        "ketfit",
        "Command",
        "Memory",
        "Deviance",
        "Least eigenvalue",
        "pyGSTi",
        "Its deviance",
        "Ratio",
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.txt")
        for qubits, longest, model, seed in jobs + [(2, 16, "full TP", 2)] * two_qubits:
            command = [python, SHARED / "peers" / "gate_sets.py", qubits, longest, path, "--seed", seed]
            theirs = run(command + ["--peer", model] * bool(model))
            own = run([sys.executable, __file__, "time", path])
            whole = run([*KETFIT, "gate-set", path])
            cells = [
                seconds(own["seconds"]),
                seconds(whole["wall_s"]),
                f"{whole['peak_gb']:.2f} GB",
                f"{own['deviance']:.2f}",
                f"{own['least']:.1g}",
            ]
            beside = [
                f"{seconds(theirs['seconds'])} ({model})",
                f"{theirs['deviance']:.2f}",
                ratio(theirs["seconds"], own["seconds"]),
            ]
            row(f"{qubits}, {longest}, {seed}", *cells, *(beside if model else [""] * 3))


def lengths() -> None:
    header("Longest", "RMS error of Gx's angle", "Times the length")
    gates = drawn.noisy_gates(1, {"Gx": 0.01, "Gy": -0.004, "Gi": 0.002}, 1e-3, 0)
    for longest in 4 ** np.arange(1, 8):
        texts = drawn.plan(1, int(longest)).sequences
        runs = (
            drawn.data_of(texts, lambda _: gates, 1, 0.01, 200, np.random.default_rng(seed)) for seed in range(RUNS)
        )
        errors = [kf.fit_gate_set(data)["Gx"].rotation_angle().fitted - np.pi / 2 - 0.01 for data in runs]
        error = np.sqrt(np.mean(np.square(errors)))
        row(longest, f"{error:.2g}", f"{error * longest:.2g}")


def drift() -> None:
    """The angles move steadily while the sequences are run in a random order."""
    header("Drift in radians", "Flagged", "Given as failed")
    for size in (0, 3e-4, 1e-3, 1e-2):
        fits = []
        for seed in range(RUNS // 2):
            rng = np.random.default_rng(seed)

            def gates_at(share: float, size: float = size) -> dict[str, np.ndarray]:
                return drawn.noisy_gates(1, dict.fromkeys(drawn.GATES[1], size * share), 1e-3, 0)

            texts = tuple(rng.permutation(drawn.plan(1, 256).sequences).tolist())
            fits.append(kf.fit_gate_set(drawn.data_of(texts, gates_at, 1, 0.01, 1000, rng)))
        flagged = sum(fit.goodness_of_fit().flagged for fit in fits)
        row(size, f"{flagged} of {len(fits)}", sum(not fit.converged for fit in fits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("peer", "lengths", "drift", "time"))
    parser.add_argument("path", nargs="?")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--two-qubits", action="store_true")
    options = parser.parse_args()
    if options.job == "peer":
        peer(options.path, options.seeds, options.two_qubits)
    elif options.job == "time":
        time_fit(options.path)
    else:
        {"lengths": lengths, "drift": drift}[options.job]()


if __name__ == "__main__":
    main()
