"""Estimates without a model: their coverage, and their speed beside PennyLane's.

python benchmarks/direct_estimates.py stabilisers | purities | strings [RUNS]
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
from harness import SHARED, header, ratio, row, run, seconds

import ketfit as kf

sys.path.insert(0, str(SHARED / "reference"))
import vectors

NOISE = 0.005
FIRST_SEED = 5000
MOST_PEER_SHOTS = 10**5  # PennyLane holds an entry for every shot, qubit and string


def parity_shots(qubits: int, shots: int, rng: np.random.Generator) -> kf.Counts:
    """A depolarised GHZ state, in Z and at the phases jπ/n."""
    phases = np.arange(qubits) * np.pi / qubits
    turns = np.array([[[1, np.exp(-1j * phase)], [1, -np.exp(-1j * phase)]] for phase in phases]) / 2**0.5
    bits = rng.integers(2, size=(qubits, shots, qubits))
    bits[..., 0] ^= (bits.sum(axis=2) + np.arange(qubits)[:, None]) % 2
    bits = np.concatenate([np.repeat(rng.integers(2, size=(1, shots, 1)), qubits, axis=2), bits])
    turns = np.repeat(np.concatenate([[np.eye(2)], turns])[:, None], qubits, axis=1)
    return kf.Counts.from_rotations(turns, bits ^ (rng.random(bits.shape) < NOISE / 2))


def stabilisers(runs: int) -> None:
    edges = [(q, q + 1) for q in range(100) if q % 10 < 9] + [(q, q + 10) for q in range(90)]
    grid = kf.GraphState(100, edges)

    def of_grid(seed: int) -> kf.Counts:
        bases = grid.random_bases(300, seed=seed)
        return kf.simulate(grid, bases=bases, shots=100, noise=NOISE, noise_model="depolarising", seed=seed)

    cases: dict[str, tuple[Callable[[int], kf.Counts], object, float]] = {
        "10 × 10 cluster, 300 random stabilisers × 100": (of_grid, grid, (1 - 0.75 * NOISE) ** 100),
        "GHZ-50, Z and 50 phases × 300": (
            lambda seed: parity_shots(50, 300, np.random.default_rng(seed)),
            "ghz",
            ((1 - NOISE / 2) ** 50 + (1 - NOISE) ** 50) / 2,
        ),
    }
    header("Data", "True fidelity", "RMS error", "Half-width", "Coverage", "Time")
    for name, (draw, target, truth) in cases.items():
        found = []
        for seed in range(FIRST_SEED, FIRST_SEED + runs):
            data = draw(seed)
            start = time.perf_counter()
            fidelity = kf.estimate(data).fidelity(target)
            found.append((fidelity.value, fidelity.low, fidelity.high, time.perf_counter() - start))
        value, low, high, took = np.transpose(found)
        covered = (low <= truth) & (truth <= high)
        figures = f"{rms(value - truth):.4f}", f"{np.median(high - low) / 2:.4f}", f"{covered.mean():.1%}"
        row(name, f"{truth:.3f}", *figures, seconds(np.median(took)))


def purities(runs: int) -> None:
    """The first k of ten ions after a quench, from 500 Haar settings × 150 shots."""
    ket = vectors.ion_quench(10, 2)
    sizes = range(1, 11)
    truth = np.array([(np.linalg.svd(ket.reshape(2**k, -1), compute_uv=False) ** 4).sum() for k in sizes])
    found = []
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        rng = np.random.default_rng(seed)
        turns = vectors.haar_turns(500, 10, rng)
        outcomes = vectors.sample(ket, turns, 150, rng)
        direct = kf.estimate(kf.Counts.from_rotations(turns, outcomes))
        pairs = ((direct.purity(range(k)), vectors.direct_purity(outcomes, list(range(k)))[0]) for k in sizes)
        found.append([(own.value, own.low, own.high, baseline) for own, baseline in pairs])
    value, low, high, baseline = np.transpose(found, (2, 0, 1))
    header("Qubits", *map(str, sizes))
    row("Coverage", *(f"{x:.0%}" for x in ((low - 1e-9 <= truth) & (truth <= high + 1e-9)).mean(axis=0)))
    row("RMS error", *(f"{x:.4f}" for x in rms(value - truth)))
    row("Over that of pairs alone", *(f"{x:.2f}" for x in rms(value - truth) / rms(baseline - truth)))


def strings(_: int) -> None:
    """XX, YY and ZZ on the neighbours of 50 qubits, from random Pauli shots. PennyLane must be installed."""
    header("Shots", "ketfit", "Its peak memory", "PennyLane", "Ratio")
    for shots in (10**5, 10**6):
        own = run([sys.executable, __file__, "one", "ketfit", shots])
        peer = run([sys.executable, __file__, "one", "pennylane", shots]) if shots <= MOST_PEER_SHOTS else None
        times = (seconds(peer["s"]), ratio(peer["s"], own["s"])) if peer else ("", "")
        row(f"{shots:,}", seconds(own["s"]), f"{own['peak_gb']:.2f} GB", *times)


def time_strings(tool: str, shots: int) -> float:
    """From the arrays of bits and bases to the values; for ketfit, with intervals."""
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(shots, 50), dtype=np.uint8)
    bases = rng.integers(3, size=(shots, 50), dtype=np.uint8)
    labels = ["I" * q + 2 * letter + "I" * (48 - q) for q in range(49) for letter in "XYZ"]
    if tool == "ketfit":
        start = time.perf_counter()
        direct = kf.estimate(kf.Counts.from_shots(bases, bits))
        assert all(direct.expect(label).high < 0.1 for label in labels)
        return time.perf_counter() - start
    import pennylane

    words = [pennylane.pauli.string_to_pauli_word(label) for label in labels]
    start = time.perf_counter()
    pennylane.ClassicalShadow(bits.view(np.int8), bases.view(np.int8)).expval(words, k=1)
    return time.perf_counter() - start


def rms(errors: np.ndarray) -> np.ndarray:
    return np.sqrt((errors**2).mean(axis=0))


if __name__ == "__main__":
    if sys.argv[1] == "one":
        print(json.dumps({"s": time_strings(sys.argv[2], int(sys.argv[3]))}))
    else:
        parts = {part.__name__: part for part in (stabilisers, purities, strings)}
        parts[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 200)
