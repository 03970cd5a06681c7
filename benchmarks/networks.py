"""The neural states with their defaults: accuracy over seeds, and time beside the tuned peers.

    python benchmarks/networks.py accuracy
    python benchmarks/networks.py speed --netket PYTHON --qucumber PYTHON

A peer's time is when its trace first reaches the fidelity. ketfit's is its whole fit, stopping rule included.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import KETFIT, SHARED, header, median, ratio, row, run, seconds

import ketfit as kf

SEEDS = range(100, 110)


def ising(seed: int) -> tuple[kf.Counts, np.ndarray]:
    folder = SHARED / "data/qucumber"
    return kf.Counts.from_shots("Z" * 10, np.loadtxt(folder / "tfim1d_data.txt")), np.loadtxt(
        folder / "tfim1d_psi.txt"
    )[:, 0]


def phased_w(seed: int) -> tuple[kf.Counts, np.ndarray]:
    ket = np.zeros(64, complex)
    ket[2 ** np.arange(6)] = np.exp(2j * np.pi * np.random.default_rng(seed).random(6)) / 6**0.5
    return kf.simulate(ket, bases=200, shots=100, seed=seed), ket


def ghz(qubits: int, noise: float, seed: int) -> tuple[kf.Counts, np.ndarray]:
    return kf.simulate("ghz", qubits, noise=noise, seed=seed), kf.noisy_state("ghz", qubits, noise=noise)


def accuracy() -> None:
    header("Data", "Method", "Fidelity: least", "Median")
    for name, make, method in [
        ("Ising, 10 sites, 10,000 Z shots", ising, kf.RBMPositive()),
        ("The same, by contrastive divergence", ising, kf.RBMPositive(training="cd")),
        ("W with random phases, 6 qubits, 200 bases × 100", phased_w, kf.RBMComplex()),
        ("GHZ, 4 qubits, all bases × 1,000", lambda seed: ghz(4, 0, seed), kf.RBMComplex()),
        ("GHZ, 3 qubits, 10% noise, all bases × 1,000", lambda seed: ghz(3, 0.1, seed), kf.RBMPurified()),
    ]:
        found = [kf.fit_state(data, method, seed=s).fidelity(truth).fitted for s in SEEDS for data, truth in [make(s)]]
        row(name, f"`{method.name}`", f"{min(found):.4f}", f"{np.median(found):.4f}")
    header("Data", "`rbm-purified` below the MLE, in nats: most", "Median")
    for name, load in [
        ("James et al.", lambda seed: kf.read(SHARED / "data/james/counts.csv")),
        ("Three ions", lambda seed: kf.read(SHARED / "data/ions/a3.csv")),
        ("Simulated photons", lambda seed: kf.simulate_photons(seed=seed)),
    ]:
        found = [
            kf.fit_state(load(s)).log_likelihood - kf.fit_state(load(s), "rbm-purified", seed=s).log_likelihood
            for s in SEEDS
        ]
        row(name, f"{max(found):z.2f}", f"{np.median(found):z.2f}")


def time_fit(method: str, path: str) -> None:
    import jax  # noqa: F401  (the peers' imports are not timed either)

    arrays = np.load(path)
    times = []
    for seed in (0, 1):
        start = time.perf_counter()
        fit = kf.fit_state(kf.Counts.from_shots(arrays["bases"], arrays["outcomes"]), method, seed=seed)
        times.append(time.perf_counter() - start)
    print(json.dumps({"cold": times[0], "warm": times[1], "fidelity": fit.fidelity(arrays["target"]).fitted}))


def speed(netket: str, qucumber: str) -> None:
    header("Job", "Peer", "Its time", "ketfit, compiling", "Ratio", "Compiled", "Ratio", "Whole process", "Peer's")
    for name, (data, truth), method, goal, python, peer, model, budget in [
        ("W to 0.99", phased_w(100), "rbm-complex", 0.99, netket, "netket", "complex-tuned", 35),
        ("2-qubit noisy GHZ to 0.95", ghz(2, 0.1, 100), "rbm-purified", 0.95, qucumber, "qucumber", "mixed", 20),
        ("Ising to 0.99", ising(100), "rbm-positive", 0.99, qucumber, "qucumber", "positive-tuned", 2),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "in.npz")
            rows = np.repeat(np.arange(len(data.counts)), data.counts.astype(int))
            settings, outcomes = data.measurement.settings_and_outcomes(np.random.default_rng(0).permutation(rows))
            codes = np.array([["XYZ".index(letter) for letter in (q.names * 3)[:3]] for q in data.measurement.qubits])
            np.savez(path, bases=codes[np.arange(len(codes)), settings].astype("u1"), outcomes=outcomes, target=truth)
            theirs = run([python, SHARED / "peers/neural.py", peer, model, path, budget])
            ours = [run([sys.executable, __file__, "time", method, path]) for _ in range(3)]
            whole = [run([*KETFIT, "state", path, "--method", method]) for _ in range(3)]
        if min(each["fidelity"] for each in ours) < goal:
            sys.exit(f"ketfit missed the fidelity of {name}")
        reached = next((t for t, fidelity in theirs["trace"] if fidelity and fidelity >= goal), None)
        took = reached or theirs["seconds"]
        over = "" if reached else "over "
        cells = [(seconds(mine), over + ratio(took, mine)) for mine in (median(ours, "cold"), median(ours, "warm"))]
        process = seconds(median(whole, "wall_s")), over + seconds(theirs["import_s"] + took)
        row(name, f"{peer} `{model}`", over + seconds(took), *cells[0], *cells[1], *process)


if __name__ == "__main__":
    if sys.argv[1:2] == ["time"]:
        time_fit(*sys.argv[2:])
        sys.exit()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["accuracy", "speed"])
    parser.add_argument("--netket", metavar="PYTHON")
    parser.add_argument("--qucumber", metavar="PYTHON")
    options = parser.parse_args()
    accuracy() if options.job == "accuracy" else speed(options.netket, options.qucumber)
