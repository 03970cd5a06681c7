"""Certified maximum likelihood beside the peers, from counts in memory to the density matrix.

    python benchmarks/state_fits.py --qiskit PYTHON [--qubits 2 3 4] [--baseline-up-to 9]

PYTHON is the interpreter of an environment with shared/peers/classical.txt installed. Every fit is the
first in a fresh process, with imports untimed; a figure is the median over several random states.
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

WORKLOADS = {
    "standard": {"state": "haar", "noise": 0.1},
    "pure": {"state": "haar"},
    "100 shots": {"state": "haar", "noise": 0.1, "shots": 100},
    "tetrahedral": {"state": "haar", "noise": 0.1, "povm": "tetrahedral"},
    "GHZ": {"state": "ghz", "noise": 0.1},
}


def write_input(workload: str, qubits: str, seed: str, path: str) -> None:
    options = WORKLOADS[workload] | ({"shots": 1000 * 3 ** int(qubits)} if workload == "tetrahedral" else {})
    kf.write(kf.simulate(qubits=int(qubits), seed=int(seed), **options), path)


def time_fit(who: str, path: str) -> None:
    arrays = {name: array for name, array in np.load(path).items() if name != "simulated"}
    if who == "baseline":
        import dense

        start = time.perf_counter()
        dense.pauli_mle(arrays["counts"])
    else:
        start = time.perf_counter()
        data = kf.Counts.from_shots(**arrays) if "bases" in arrays else kf.Counts.from_pauli(arrays["counts"])
        fit = kf.fit_state(data)
        if not fit.converged or fit.rho.dtype != complex:
            sys.exit("not certified")
    print(json.dumps({"fit_s": time.perf_counter() - start}))


def measure(workload: str, qubits: int, commands: dict[str, list[object]], folder: Path) -> dict[str, list[dict]]:
    runs: dict[str, list[dict]] = {name: [] for name in commands}
    for seed in range(101, 101 + (5 if qubits <= 7 else 3 if qubits == 8 else 1)):
        run([sys.executable, __file__, "write", workload, qubits, seed, folder / "in.npz"])
        for name, command in commands.items():
            runs[name].append(run(command))
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--qiskit", metavar="PYTHON")
    parser.add_argument("--qubits", type=int, nargs="+", default=range(2, 11))
    parser.add_argument("--baseline-up-to", type=int, default=9)
    parser.add_argument("--others-up-to", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours = [sys.executable, __file__, "time", "ketfit", folder / "in.npz"]
        baseline = [sys.executable, __file__, "time", "baseline", folder / "in.npz"]
        peer = [options.qiskit, SHARED / "peers/classical.py", "qiskit-cvxpy-gaussian", folder / "in.npz", folder / "o"]

        header("Qubits", "ketfit", "Peak memory", "Qiskit", "Ratio", "Baseline", "Ratio")
        for qubits in options.qubits:
            commands = {"ketfit": ours}
            commands |= {"qiskit": peer} if options.qiskit and qubits <= 5 else {}
            commands |= {"baseline": baseline} if qubits <= options.baseline_up_to else {}
            runs = measure("standard", qubits, commands, folder)
            mine = median(runs["ketfit"], "fit_s")
            cells = []
            for other in ("qiskit", "baseline"):
                theirs = other in runs and median(runs[other], "fit_s")
                cells += [seconds(theirs), ratio(theirs, mine)] if theirs else ["", ""]
            row(qubits, seconds(mine), f"{median(runs['ketfit'], 'peak_gb'):.2f} GB", *cells)

        others = list(WORKLOADS)[1:]
        header("Qubits", *others)
        for qubits in (qubits for qubits in options.qubits if qubits <= options.others_up_to):
            timed = [measure(workload, qubits, {"ketfit": ours}, folder)["ketfit"] for workload in others]
            row(qubits, *(seconds(median(runs, "fit_s")) for runs in timed))

        if options.qiskit:
            write_input("standard", "2", "0", str(folder / "in.csv"))
            command = [*KETFIT, "state", folder / "in.csv", "--target", "bell"]
            runs = measure("standard", 2, {"ketfit": command, "qiskit": peer}, folder)
            mine = median(runs["ketfit"], "wall_s")
            theirs = median(runs["qiskit"], "wall_s")
            header("Whole process, 2 qubits", "Qiskit", "Ratio")
            row(seconds(mine), seconds(theirs), ratio(theirs, mine))


if __name__ == "__main__":
    if sys.argv[1:2] in (["write"], ["time"]):
        {"write": write_input, "time": time_fit}[sys.argv[1]](*sys.argv[2:])
    else:
        main()
