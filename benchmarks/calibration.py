"""Calibrations and error budgets: their times, and the diamond distance beside Qiskit's.

    python benchmarks/calibration.py [PYTHON]

PYTHON is the interpreter of an environment with Qiskit and cvxpy.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import random_apparatus as drawn
from harness import KETFIT, SHARED, header, ratio, row, run, seconds

import ketfit as kf

CHANNELS = 12
QISKIT = """
import json, sys, time
import numpy as np
from qiskit.quantum_info import Choi, diamond_norm
pairs = np.load(sys.argv[1])
diamond_norm(Choi(pairs[0, 0] - pairs[0, 1]))
start = time.perf_counter()
found = [diamond_norm(Choi(first - second)) / 2 for first, second in pairs]
taken = time.perf_counter() - start
exact = [diamond_norm(Choi(first - second), eps=1e-9) / 2 for first, second in pairs]
print(json.dumps({"seconds": taken, "found": found, "exact": exact}))
"""


def plates() -> None:
    command = [
        *KETFIT,
        "calibrate",
        SHARED / "data" / "waveplates" / "probes.csv",
        "--by",
        "state",
        "--fit",
        "retardance",
        "--pure",
        "--json",
    ]
    found = min((run(command) for _ in range(3)), key=lambda each: each["wall_s"])
    header("Published wave plates", "Half", "Quarter")
    row(seconds(found["wall_s"]), *(f"{found['parameters'][name]['value']:.2f}°" for name in ("hwp", "qwp")))


def three_qubit_gate(folder: Path) -> None:
    """Fidelity 0.98, behind 2% preparation error, 3 to 10% readout error and 2% over-rotated pulses."""
    header("Seed", "Preparation stated", "Calibration", "Fit", "Ideal fit", "Ratio", "Fidelity", "Raw", "Flagged")
    noise = 0.02 * 64 / 63
    gate = np.eye(8)[[0, 1, 2, 3, 4, 5, 7, 6]]
    pulses = dict.fromkeys((f"{name} over-rotation" for name in ("X", "Y", "input D", "input R")), 1.8) | {
        "input V over-rotation": 3.6
    }
    for seed in range(3):
        rng = np.random.default_rng(seed)
        faults = [
            pulses | {"preparation": 0.02, "P(1|0)": rng.uniform(0.03, 0.1), "P(0|1)": rng.uniform(0.03, 0.1)}
            for _ in range(3)
        ]
        for name, channel, own in [
            ("idle", lambda rho: rho, faults),
            ("gate", lambda rho: (1 - noise) * gate @ rho @ gate + noise * np.eye(8) / 8, faults),
            ("ideal", lambda rho: (1 - noise) * gate @ rho @ gate + noise * np.eye(8) / 8, [{}] * 3),
        ]:
            kf.write(drawn.process_data(channel, own, 2000, rng), folder / f"{name}.csv", overwrite=True)
        fit = [*KETFIT, "process", "--target", "toffoli", "--json"]
        ideal = run([*fit, folder / "ideal.csv"])
        for known in ([], ["--known", "preparation=0.02"]):
            calibrate = [*KETFIT, "calibrate", folder / "idle.csv", "--fit", "readout,axes,input-axes,preparation"]
            calibration = run([*calibrate, *known, "--out", folder / "spam.npz"])
            found = run([*fit, folder / "gate.csv", "--calibration", folder / "spam.npz"])
            times = (seconds(each["wall_s"]) for each in (calibration, found, ideal))
            interval = "{value:.4f} [{low:.4f}, {high:.4f}]".format(**found["fidelity"])
            row(
                seed,
                bool(known),
                *times,
                ratio(found["wall_s"], ideal["wall_s"]),
                interval,
                f"{found['raw_fidelity']:.3f}",
                found["goodness_of_fit"]["flagged"],
            )


def diamonds(python: str, folder: Path) -> None:
    header("Diamond distance", "ketfit", "Qiskit", "Ratio", "Largest difference", "With Qiskit's tolerance at 1e-9")
    rng = np.random.default_rng(0)
    for size in (2, 4):

        def channel(size: int = size) -> np.ndarray:
            rank = rng.integers(1, size**2 + 1)
            return kf.noisy_channel(
                kf.Channel(drawn.unitary(size * rank, rng)[:, :size].reshape(rank, size, size), "kraus")
            )

        pairs = np.array([[channel(), channel()] for _ in range(CHANNELS)])
        pairs[::2, 1] += 0.95 * (pairs[::2, 0] - pairs[::2, 1])  # half are near each other, as a fit and its target are
        np.save(folder / "pairs.npy", pairs)
        theirs = run([python, "-c", QISKIT, folder / "pairs.npy"])
        start = time.perf_counter()
        found = np.array([kf.diamond_distance(*(kf.Channel(each, "choi") for each in pair)) for pair in pairs])
        taken = time.perf_counter() - start
        differences = (f"{np.abs(found - theirs[name]).max():.1g}" for name in ("found", "exact"))
        row(
            f"dimension {size}",
            seconds(taken / CHANNELS),
            seconds(theirs["seconds"] / CHANNELS),
            ratio(theirs["seconds"], taken),
            *differences,
        )


def detectors() -> None:
    header("Detector", "Fit", "With intervals", "Gap", "Least eigenvalue", "Sum less I")
    rng = np.random.default_rng(0)
    for size, outcomes in ((2, 6), (6, 36)):
        kets = drawn.unitary(outcomes, rng)[:, :size]
        probes = [drawn.unitary(size, rng)[0] for _ in range(2 * size**2)]
        counts = rng.multinomial(10_000, np.abs(probes @ kets.conj().T) ** 2)
        start = time.perf_counter()
        fit = kf.fit_detector(counts, probes)
        fitted = time.perf_counter()
        str(fit)
        times = map(seconds, (fitted - start, time.perf_counter() - start), strict=True)
        figures = fit.gap, np.linalg.eigvalsh(fit.effects).min(), np.abs(fit.effects.sum(axis=0) - np.eye(size)).max()
        row(f"{outcomes} outcomes, dimension {size}", *times, *(f"{each:.1g}" for each in figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        plates()
        detectors()
        if sys.argv[1:]:
            diamonds(sys.argv[1], Path(scratch))
        three_qubit_gate(Path(scratch))
