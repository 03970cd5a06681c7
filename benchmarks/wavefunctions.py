"""Wave functions with phases, on lattices.

    python benchmarks/wavefunctions.py accuracy [--seeds 5] [--only TEXT]
    python benchmarks/wavefunctions.py verdict [--seeds 5]
    python benchmarks/wavefunctions.py peer PYTHON [--budget 150]
    python benchmarks/wavefunctions.py methods

PYTHON is the interpreter of an environment with NetKet. Each fit of `accuracy` and `peer` has a process of its own.
"""

import argparse
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import lattice_states as states
import numpy as np
from harness import SHARED, header, median, ratio, row, run, seconds

import ketfit as kf

sys.path.append(str(SHARED / "reference"))
import lattice

GOAL = 0.97
LONGEST = 100  # seconds for one method


def on_lattice(side: int, settings: int, shots: int, rng: Any, shuffled: bool = False) -> SimpleNamespace:
    state = lattice.random_state(side, side, rng)
    if shuffled:
        order = rng.permutation(side**2)
        state = lattice.State(state.field[order], state.coupling[np.ix_(order, order)])
    return SimpleNamespace(
        shots=lattice.sample(state, settings, shots, rng),
        layout=None if shuffled else (side, side),
        logs=state.log_amplitudes,
        fidelity=lambda logs: lattice.fidelity(state, logs, rng),
    )


def of_state(state: Any, bases: np.ndarray, shots: int, layout: Any, rng: Any, noise: float = 0) -> SimpleNamespace:
    return SimpleNamespace(
        shots=states.measured(state, bases, shots, rng, noise),
        layout=layout,
        logs=state.logs,
        fidelity=lambda logs: states.fidelity(state, logs, rng),
    )


def on_square(state: Any, side: int, rng: Any, noise: float = 0) -> SimpleNamespace:
    return of_state(state, states.random_bases(side**2, 1000, rng), 200, (side, side), rng, noise)


def three_body(rng: Any) -> states.Products:
    triples = states.corners(6, 6)
    return states.phased(36, triples[::4] + triples[3::4], rng, pairs=states.edges(6, 6))


CASES: dict[str, Callable[[Any], SimpleNamespace]] = {
    "10 × 10, 2,000 bases × 250": lambda rng: on_lattice(10, 2000, 250, rng),
    "6 × 6, shuffled and with no layout": lambda rng: on_lattice(6, 1000, 200, rng, shuffled=True),
    "6 × 6 with three-body phases": lambda rng: on_square(three_body(rng), 6, rng),
    "4 × 4 Ising ground state after a quench": lambda rng: on_square(states.quenched(4, 4, 3, 1, 0.3), 4, rng),
    "W with phases, 40 qubits, 79 bases × 20,000": lambda rng: of_state(
        states.w_state(40, rng), states.pair_bases(40), 20_000, None, rng
    ),
}


def time_fit(path: str, layout: str) -> None:
    """From the shots in memory to the fit, which is saved beside them."""
    arrays = np.load(path)
    bases, outcomes = arrays["bases"], arrays["outcomes"]
    start = time.perf_counter()
    chosen = kf.Wavefunction(layout=json.loads(layout))
    fit = kf.fit_state(kf.Counts.from_shots(bases, outcomes), chosen)
    taken = time.perf_counter() - start
    fit.save(path + ".fit.npz")
    print(json.dumps({"seconds": taken}))


def fitted(case: SimpleNamespace, folder: str) -> tuple[dict[str, Any], kf.StateFit]:
    path = Path(folder, "shots.npz")
    np.savez(path, bases=case.shots[0], outcomes=case.shots[1])
    timed = run([sys.executable, __file__, "time", path, json.dumps(case.layout)])
    return timed, kf.load(f"{path}.fit.npz")


def accuracy(seeds: int, only: str) -> None:
    header("State", "Fidelity, for each seed", "Parameters", "Median time", "Memory", "Flagged")
    for name in (name for name in CASES if only in name):
        runs = []
        for seed in range(seeds):
            case = CASES[name](np.random.default_rng(100 + seed))
            with tempfile.TemporaryDirectory() as folder:
                timed, fit = fitted(case, folder)
            found = {"fidelity": case.fidelity(fit.log_amplitudes), "flagged": fit.goodness_of_fit().flagged}
            runs.append(timed | found | fit.solution.sizes)
        row(
            name,
            ", ".join(f"{each['fidelity']:.3f}" for each in runs),
            f"{median(runs, 'parameters'):.0f}",
            seconds(median(runs, "seconds")),
            f"{max(each['peak_gb'] for each in runs):.2f} GB",
            sum(each["flagged"] for each in runs),
        )


def verdict(seeds: int) -> None:
    header("6 × 6 with three-body phases", "Shadow overlap, for each seed", "Excludes 1", "Flagged")
    found: dict[str, list[tuple[kf.Estimate, bool]]] = {}
    for seed in range(seeds):
        rng = np.random.default_rng(200 + seed)
        state = three_body(rng)
        clean, noisy, other = (
            kf.Counts.from_shots(*on_square(each, 6, rng, noise).shots)
            for each, noise in ((state, 0), (state, 0.02), (three_body(rng), 0))
        )
        fit, of_noisy = (kf.fit_state(data, kf.Wavefunction(layout=(6, 6))) for data in (clean, noisy))
        for name, own, data in (("No noise", fit, None), ("2% noise", of_noisy, None), ("Another state", fit, other)):
            found.setdefault(name, []).append((own.shadow_overlap(data), own.goodness_of_fit(data=data).flagged))
    for name, runs in found.items():
        overlaps = ", ".join(f"{overlap:.3f}" for overlap, _ in runs)
        row(name, overlaps, sum(overlap.high < 1 for overlap, _ in runs), sum(flagged for _, flagged in runs))


def peer(python: str, budget: float) -> None:
    header("4 × 4, 300 bases × 100", "ketfit", "Its fidelity", f"NetKet to {GOAL}", "Its best", "Ratio")
    # NetKet takes over a quarter of an hour merely to take in 200,000 shots.
    case = on_lattice(4, 300, 100, np.random.default_rng(100))
    target = np.exp(case.logs(states.strings(16)))
    with tempfile.TemporaryDirectory() as folder:
        ours, fit = fitted(case, folder)
        order = np.random.default_rng(0).permutation(len(case.shots[0]))
        path = Path(folder, "peer.npz")
        np.savez(path, bases=case.shots[0][order], outcomes=case.shots[1][order], target=target)
        theirs = run([python, SHARED / "peers/neural.py", "netket", "complex-tuned", path, budget])
    reached = next((at for at, fidelity in theirs["trace"] if fidelity and fidelity >= GOAL), None)
    took = reached or theirs["seconds"]
    over = "" if reached else "over "
    best = max(fidelity or 0 for _, fidelity in theirs["trace"])
    fidelity = fit.fidelity(target).fitted
    row(
        "",
        seconds(ours["seconds"]),
        f"{fidelity:.4f}",
        over + seconds(took),
        f"{best:.4f}",
        over + ratio(took, ours["seconds"]),
    )


def methods() -> None:
    """Each method gets the same number of shots, in the bases that suit it."""
    rng = np.random.default_rng(0)
    line = kf.shallow_state(12).ket()
    square = states.phased(12, [], rng, pairs=states.edges(3, 4))
    square_ket = np.exp(square.logs(states.strings(12)))
    kets = {"Line": line, "Lattice": square_ket / np.linalg.norm(square_ket), "Deep circuit": states.deep(12, 10, rng)}
    designs = {
        "random Pauli": {"bases": 500, "shots": 200},
        "mostly Z": {"bases": 500, "turned": 3, "shots": 200},
        "Pauli-4": {"povm": "pauli-4", "shots": 100_000},
        "Z": {"bases": ["Z" * 12], "shots": 100_000},
    }
    uses = {
        "wavefunction": "mostly Z",
        **dict.fromkeys(("mps", "purified-mps", "low-rank", "rbm-complex", "rbm-purified"), "random Pauli"),
        **dict.fromkeys(("autoregressive", "rbm-povm"), "Pauli-4"),
        "rbm-positive": "Z",
    }
    header("Method", "Bases", *kets)
    for method, design in uses.items():
        row(f"`{method}`", design, *(cell(kf.simulate(ket, **designs[design]), method, ket) for ket in kets.values()))


def cell(data: kf.Counts, method: str, ket: np.ndarray) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shots.npz")
        kf.write(data, path)
        command = [sys.executable, __file__, "read", path, method]
        timed = run(["sh", "-c", f'timeout {LONGEST} "$@" || true', "sh", *command])
        if "seconds" not in timed:
            return f"over {LONGEST} s"
        fit = kf.load(f"{path}.fit.npz")
    flagged = ", flagged" * fit.goodness_of_fit().flagged
    fidelity = "no fidelity" if fit.solution.state.kind == "povm" else f"{fit.fidelity(ket).fitted:.3f}"
    return f"{fidelity} in {timed['seconds']:.0f} s{flagged}"


def time_file(path: str, method: str) -> None:
    data = kf.read(path)
    start = time.perf_counter()
    fit = kf.fit_state(data, method)
    print(json.dumps({"seconds": time.perf_counter() - start}))
    fit.save(path + ".fit.npz")


def main() -> None:
    warnings.simplefilter("ignore", kf.ConvergenceWarning)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("accuracy", "verdict", "peer", "methods", "time", "read"))
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", default="")
    parser.add_argument("--budget", type=float, default=150)
    options = parser.parse_args()
    parts: dict[str, Callable[..., None]] = {
        "accuracy": lambda: accuracy(options.seeds, options.only),
        "verdict": lambda: verdict(options.seeds),
        "peer": lambda python: peer(python, options.budget),
        "methods": methods,
        "time": time_fit,
        "read": time_file,
    }
    parts[options.part](*options.arguments)


if __name__ == "__main__":
    main()
