"""The largest dense fits, with their intervals and verdict.

    python benchmarks/largest.py pauli 11 | tetrahedral 12

The state is a Haar-random ket with 10% white noise, and there are 1,000 × 3ⁿ shots. Peak memory is that of the whole
process so far, the simulation included.
"""

import resource
import sys
import time

from harness import header, row, seconds

import ketfit as kf


def stage(name: str, start: float, result: object) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    row(name, seconds(time.perf_counter() - start), f"{peak / 1e9:.1f} GB", result)


def main(povm: str, qubits: int) -> None:
    header("Stage", "Time", "Peak memory", "Result")
    ket = kf.random_state(qubits, seed=7)
    start = time.perf_counter()
    shots = 1000 if povm == "pauli" else 1000 * 3**qubits
    data = kf.simulate(kf.noisy_state(ket, noise=0.1), povm=povm, shots=shots, seed=7)
    stage("Simulation", start, data)

    start = time.perf_counter()
    fit = kf.fit_state(
        data, "mle", progress=lambda _, text: print(seconds(time.perf_counter() - start), text, file=sys.stderr)
    )
    stage("Fit", start, f"{fit.solution.iterations} steps, gap {fit.gap:.2f} of {fit.solution.tolerance:.2f}")

    start = time.perf_counter()
    found = (
        f"fidelity {fit.fidelity(ket):.5f}, true {0.9 + 0.1 / 2**qubits:.5f}; p = {fit.goodness_of_fit().p_value:.2f}"
    )
    stage("Interval and verdict", start, found)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
