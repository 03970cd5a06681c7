"""The models for many qubits: accuracy over seeds, a race with the baseline, scaling, and what positivity buys.

python benchmarks/many_qubits.py accuracy [TEXT] | intervals [SEED COUNT] | low_rank | race | scaling | positivity
"""

import resource
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from harness import SHARED, header, ratio, row, seconds

import ketfit as kf
from ketfit.measurement.qubit import basis_effects
from ketfit.quantum.mps import Chain
from ketfit.quantum.stabilisers import grid_edges
from ketfit.quantum.states import named_chain, noise_operators

sys.path.insert(0, str(SHARED / "reference"))
import chain as baseline
import vectors

SEEDS = range(100, 105)


def timed(data: kf.Counts, method: object) -> tuple[kf.StateFit, float]:
    start = time.perf_counter()
    return kf.fit_state(data, method), time.perf_counter() - start


def reference_shots(name: str, qubits: int, shots: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    ideal = getattr(baseline, name)(qubits, rng)
    return *baseline.sample(baseline.depolarise(ideal, 0.005), shots, rng), ideal


def noisy_chain(name: str, qubits: int, shots: int) -> Callable[[int], tuple[kf.StateFit, float]]:
    def job(seed: int) -> tuple[kf.StateFit, float]:
        bases, outcomes, ideal = reference_shots(name, qubits, shots, seed)
        fit = kf.fit_state(kf.Counts.from_shots(bases, outcomes), "purified-mps", seed=seed)
        return fit, fit.fidelity(kf.MPS(list(ideal))).fitted

    return job


def random_chain(seed: int) -> tuple[kf.StateFit, float]:
    ideal = kf.MPS(list(np.random.default_rng(seed).normal(size=(20, 4, 2, 8)).view(complex)))
    bases = [("".join("XYZ"[k] for k in three) * 7)[:20] for three in np.ndindex(3, 3, 3)]
    fit = kf.fit_state(kf.simulate(ideal, bases=bases, seed=seed), "mps", seed=seed)
    return fit, fit.fidelity(ideal).fitted


def ghz_outcomes(seed: int) -> tuple[kf.StateFit, float]:
    fit = kf.fit_state(kf.simulate("ghz", 40, povm="pauli-4", shots=20_000, seed=seed), "autoregressive", seed=seed)
    drawn = fit.sample("F" * 40, 100_000)
    true = named_chain("ghz", 40).log_probabilities([basis_effects("F").effects] * 40, drawn).real
    return fit, np.exp((true - fit.solution.state.distribution.log_probability(drawn)) / 2).mean()


def positive_w(seed: int) -> tuple[kf.StateFit, float]:
    fit = kf.fit_state(kf.simulate("w", 40, bases=["Z" * 40], shots=20_000, seed=seed), "rbm-positive", seed=seed)
    return fit, fit.fidelity("w").fitted


def accuracy() -> None:
    jobs = {
        "Cluster, 100 qubits, 200,000 shots; true 0.687": noisy_chain("cluster", 100, 200_000),
        "W, 50 qubits, 100,000 shots; true 0.878": noisy_chain("w", 50, 100_000),
        "Random bond 4, 20 qubits, 27 bases × 1,000": random_chain,
        "GHZ, 40 qubits, 20,000 Pauli-4 shots; Σ √(PQ)": ghz_outcomes,
        "W, 40 qubits, 20,000 Z shots": positive_w,
    }
    header("Data", "Method", "Fidelity, for five seeds", "Flagged")
    for name, job in jobs.items():
        if " ".join(sys.argv[2:]) not in name:
            continue
        results = [(fit.method.name, fit.goodness_of_fit().flagged, value) for fit, value in map(job, SEEDS)]
        methods, flags, values = zip(*results, strict=True)
        row(name, f"`{methods[0]}`", ", ".join(f"{x:.3f}" for x in values), sum(flags))
    print(f"\nPeak memory, simulation included: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


class Hard(NamedTuple):
    """The state is `kets` mixed by `weights`, white noise for the rest, and then depolarising `noise`."""

    target: np.ndarray
    kets: tuple[np.ndarray, ...]
    weights: tuple[float, ...] = (1.0,)
    noise: float = 0.0
    settings: int = 20_000
    shots: int = 1

    def data(self, rng: np.random.Generator) -> kf.Counts:
        qubits = len(self.target).bit_length() - 1
        turns = vectors.PAULI_TURNS[rng.integers(3, size=(self.settings, qubits))]
        outcomes = rng.integers(2, size=(self.settings, self.shots, qubits))
        which = np.searchsorted(np.cumsum(self.weights), rng.random(self.settings))
        for number, ket in enumerate(self.kets):
            outcomes[which == number] = vectors.sample(ket, turns[which == number], self.shots, rng, self.noise)
        return kf.Counts.from_rotations(turns, outcomes)

    def truth(self) -> tuple[float, float]:
        """The fidelity and the purity. Only a cluster has `noise`, and it takes every small error to another state."""
        qubits = len(self.target).bit_length() - 1
        overlaps = np.abs(np.conj([self.target, *self.kets]) @ np.transpose(self.kets)) ** 2 @ self.weights
        no_error = 1 - 0.75 * self.noise
        same_error = no_error**2 + 3 * (self.noise / 4) ** 2
        return overlaps[0] * no_error**qubits, overlaps[1:] @ self.weights * same_error**qubits


def hard_states(rng: np.random.Generator) -> dict[str, Hard]:
    zeros = np.eye(2**12, 1)[:, 0] + 0j
    line, grid, large = (vectors.graph_state(a * b, grid_edges(a, b)) for a, b in ((1, 12), (3, 4), (4, 5)))
    pairs = vectors.graph_state(12, [(q, 11 - q) for q in range(6)])
    shallow, other, deep = (vectors.brickwork(zeros, depth, rng) for depth in (2, 2, 6))
    return {
        "3 × 4 cluster": Hard(grid, (grid,)),
        "4 × 5 cluster, noisy, 500 bases × 100": Hard(large, (large,), noise=0.00667, settings=500, shots=100),
        "Pairs of distant qubits": Hard(pairs, (pairs,)),
        "Six layers of gates": Hard(deep, (deep,)),
        "Two layers, 1,000 shots": Hard(shallow, (shallow,), settings=1000),
        "Two layers, 85:15 with another": Hard(shallow, (shallow, other), (0.85, 0.15)),
        "Line cluster, 20% white noise": Hard(line, (line,), (0.8,)),
        "Two layers, 10% coherent error": Hard(shallow, (vectors.brickwork(shallow, 2, rng, 0.115),)),
        "Ion quench, stopped 5% late": Hard(vectors.ion_quench(12, 2), (vectors.ion_quench(12, 2.1),)),
    }


def intervals() -> None:
    """Default fits of 12 qubits and 20,000 random Pauli shots, unless stated. It takes a seed and a count."""
    first, count = map(int, sys.argv[2:] or (100, 10))
    found = defaultdict(list)
    for seed in range(first, first + count):
        rng = np.random.default_rng(seed)
        for name, hard in hard_states(rng).items():
            fit, took = timed(hard.data(rng), None)
            fidelity, purity = hard.truth()
            own = fit.fidelity(hard.target)
            covers = own.low - 1e-9 <= fidelity <= own.high + 1e-9
            found[name].append((covers, (own.high - own.low) / 2, abs(float(fit.purity()) - purity), took))
            print(seed, name, fit.method.name, f"{fidelity:.3f}", f"{own:.3f}", *found[name][-1], file=sys.stderr)
    header("State", "Fidelity covered", "Widest half-width", "Purities claimed", "Their worst error", "Longest fit")
    for name, results in found.items():
        covers, halves, errors, times = np.transpose(results)
        claimed = errors[~np.isnan(errors)]
        worst = f"{claimed.max():.3f}" if len(claimed) else ""
        row(name, f"{covers.sum():.0f} of {count}", f"{halves.max():.3f}", len(claimed), worst, seconds(times.max()))


def low_rank() -> None:
    """Ten layers of random gates, with 100 shots in each Haar setting, beside the baseline's L-BFGS."""
    header("Qubits", "Shots", "Fidelity", "The baseline's", "Time", "The baseline's", "Ratio")
    for qubits, settings in ((12, 2000), (14, 4000)):
        rng = np.random.default_rng(SEEDS[0])
        ket = vectors.brickwork(np.eye(2**qubits, 1)[:, 0] + 0j, 10, rng)
        turns = vectors.haar_turns(settings, qubits, rng)
        outcomes = vectors.sample(ket, turns, 100, rng)
        fit, took = timed(kf.Counts.from_rotations(turns, outcomes), kf.LowRank(rank=1))
        start = time.perf_counter()
        other = vectors.fit_ket(turns, outcomes)
        slow = time.perf_counter() - start
        fidelities = f"{fit.fidelity(ket).fitted:.5f}", f"{abs(np.vdot(ket, other)) ** 2:.5f}"
        row(qubits, f"{100 * settings:,}", *fidelities, seconds(took), seconds(slow), ratio(slow, took))


def race() -> None:
    bases, outcomes, _ = reference_shots("cluster", 100, 220_000, 100)
    unseen = (2 * bases + outcomes)[200_000:]
    bases = bases[:200_000]
    outcomes = outcomes[:200_000]

    def score(chain: Chain) -> str:
        return f"{chain.log_probabilities([basis_effects('XYZ').effects] * 100, unseen).real.mean():.4f}"

    header("Fit", "Held-out log-likelihood", "Time", "Ratio")
    start = time.perf_counter()
    sites = baseline.fit(bases, outcomes, 8000)
    slow = time.perf_counter() - start
    row("Baseline, bond 4 and Kraus 4", score(Chain([sites[0][:1], *sites[1:]])), seconds(slow), "")
    for name, method in (("ketfit, the same sizes", kf.PurifiedMPS(bond=4, kraus=4)), ("ketfit, defaults", None)):
        fit, took = timed(kf.Counts.from_shots(bases, outcomes), method)
        row(name, score(fit.chain), seconds(took), ratio(slow, took))


def scaling() -> None:
    warnings.simplefilter("ignore", kf.ConvergenceWarning)  # the run that times a step is cut short
    header("Qubits", "Sizes chosen", "Fidelity", "True", "Time", "A step at bond 4")
    for qubits in (12, 25, 50):
        ideal = kf.shallow_state(qubits, depth=2, seed=qubits)
        data = kf.simulate(ideal, shots=100_000, noise=0.005, noise_model="depolarising")
        (fit, took) = timed(data, None)
        times = []
        kf.fit_state(
            data,
            kf.PurifiedMPS(bond=4, kraus=4, max_iterations=600),
            progress=lambda *_, t=times: t.append(time.perf_counter()),
        )
        true = ideal.with_noise(noise_operators("depolarising", 0.005)).overlap(ideal)
        sizes = ", ".join(f"{name} {size}" for name, size in fit.solution.sizes.items())
        step = seconds(np.median(np.diff(times[:7])) / 100)
        row(qubits, sizes, f"{fit.fidelity(ideal).fitted:.3f}", f"{true:.3f}", seconds(took), step)


def positivity() -> None:
    """The same tetrahedral shots of a noisy six-qubit circuit, through models with and without positivity."""
    methods = {"linear": "linear", "autoregressive": "autoregressive", "mle": "mle"}
    methods["purified-mps"] = kf.PurifiedMPS(bond=4, kraus=2)
    truth = kf.noisy_state("shallow", 6, noise=0.02, noise_model="depolarising")
    header("Shots", *(f"`{name}`" for name in methods))
    for shots in (300, 3_000, 30_000):
        sets = [kf.simulate(truth, povm="tetrahedral", shots=shots, seed=seed) for seed in range(3)]
        errors = [[kf.fit_state(data, m).trace_distance(truth).fitted for data in sets] for m in methods.values()]
        row(f"{shots:,}", *(f"{np.median(each):.2f}" for each in errors))


if __name__ == "__main__":
    {part.__name__: part for part in (accuracy, intervals, low_rank, race, scaling, positivity)}[sys.argv[1]]()
