"""The times of modes and qudits, beside the methods that labs use.

    python benchmarks/modes.py [PYTHON]

PYTHON has cvxpy, which ketfit does not depend on. Without it, that row is left out.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import random_modes as made
from harness import header, ratio, row, run, seconds
from scipy.special import eval_hermite, gammaln

import ketfit as kf

EFFICIENCY = 0.9
MOST_SECONDS = 300  # for RρR

# Least squares on the parities, over positive matrices of unit trace, with cvxpy's own choice of solver.
CVXPY = """
import json, sys, time
import cvxpy as cp, numpy as np
given = np.load(sys.argv[1])
operators, means = given["operators"], given["means"]
start = time.perf_counter()
rho = cp.Variable(operators.shape[1:], hermitian=True)
predicted = cp.real(operators.reshape(len(means), -1).conj() @ cp.vec(rho, order="C"))
cp.Problem(cp.Minimize(cp.sum_squares(predicted - means)), [rho >> 0, cp.real(cp.trace(rho)) == 1]).solve()
print(json.dumps({"seconds": time.perf_counter() - start}))
"""


def best_of[T](repeats: int, work: Callable[[], T]) -> tuple[float, T]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        found = work()
        times.append(time.perf_counter() - start)
    return min(times), found


def rho_r_rho(phases: np.ndarray, x: np.ndarray, goal: np.ndarray) -> tuple[float, int, bool]:
    """Lvovsky's iteration on the samples, until they are as likely as under `goal`. The loss acts on ρ, once a step."""
    start = time.perf_counter()
    levels = len(goal)
    n = np.arange(levels)
    kets = eval_hermite(n, x[:, None]) * np.exp(-(x[:, None] ** 2 + n * np.log(2) + gammaln(n + 1)) / 2)
    kets = kets * np.exp(1j * phases[:, None] * n)
    bras = kets.conj()
    kraus = np.zeros((levels,) * 3)
    for lost in n:
        kept = n[: levels - lost]
        logs = gammaln(kept + lost + 1) - gammaln(kept + 1) - gammaln(lost + 1)
        kraus[lost, kept, kept + lost] = np.sqrt(np.exp(logs) * EFFICIENCY**kept * (1 - EFFICIENCY) ** lost)

    def densities(rho: np.ndarray) -> np.ndarray:
        return np.einsum("ka,ka->k", bras @ (kraus @ rho @ kraus.mT).sum(axis=0), kets).real

    wanted = np.log(densities(goal)).sum()
    rho = np.eye(levels, dtype=complex) / levels
    steps = 0
    while np.log(seen := densities(rho)).sum() < wanted and time.perf_counter() - start < MOST_SECONDS:
        r = (kraus.mT @ (kets.T @ (bras / seen[:, None])) @ kraus).sum(axis=0)
        rho = r @ rho @ r
        rho /= rho.trace()
        steps += 1
    return time.perf_counter() - start, steps, bool(np.log(seen).sum() >= wanted)


def main() -> None:
    rng = np.random.default_rng(0)
    cat = made.after_loss(made.cat(2 * np.exp(0.7j)).proj(), 0.005)
    lossy = made.after_loss(cat, 1 - EFFICIENCY)
    header("Fit", "ketfit", "With the levels stated", "Other", "Its time", "Ratios")

    def homodyne(samples: tuple[np.ndarray, np.ndarray], levels: int | None) -> tuple[float, kf.ModeFit]:
        return best_of(5, lambda: kf.fit_state(kf.Counts.from_homodyne(*samples, EFFICIENCY, levels)))

    def compared(name: str, ours: float, stated: float, other: str, theirs: float) -> None:
        row(
            name,
            seconds(ours),
            seconds(stated),
            other,
            seconds(theirs),
            f"{ratio(theirs, ours)}, {ratio(theirs, stated)}",
        )

    samples = made.homodyne(lossy, 100_000, 500, rng)
    ours, fit = homodyne(samples, None)
    stated, _ = homodyne(samples, fit.levels)
    theirs, steps, reached = rho_r_rho(*samples, fit.rho)
    other = f"RρR, {steps} steps" + ", unfinished" * (not reached)
    compared(f"100,000 homodyne samples, {fit.levels} levels", ours, stated, other, theirs)
    million = made.homodyne(lossy, 1_000_000, 500, rng)
    more, fit = homodyne(million, None)
    row(
        f"1,000,000, {fit.levels} levels",
        seconds(more),
        seconds(homodyne(million, fit.levels)[0]),
        "",
        "",
        ratio(more, ours),
    )

    grid = made.parities(cat, 3.5, 41, 500, 0.9, rng)
    ours, fit = best_of(5, lambda: kf.fit_state(kf.Counts.from_parity(*grid, contrast=0.9)))
    stated, _ = best_of(5, lambda: kf.fit_state(kf.Counts.from_parity(*grid, fit.levels, contrast=0.9)))
    if len(sys.argv) > 1:
        effects = fit.data.measurement.matrices()
        shares = fit.data.frequencies()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "parities.npz")
            np.savez(path, operators=effects[::2] - effects[1::2], means=shares[::2] - shares[1::2])
            theirs = run([sys.argv[1], "-c", CVXPY, path])["seconds"]
        compared(f"41 × 41 parities, {fit.levels} levels", ours, stated, "cvxpy", theirs)

    header("Fit", "Rows", "Time", "Time a row, over that of 6 qubits")
    costs = []
    for name, size in (("6 qubits", {"qubits": 6}), ("4 qutrits", {"dims": (3,) * 4}), ("5 qubits", {"qubits": 5})):
        data = kf.simulate("haar", **size, noise=0.05)
        took, _ = best_of(5, lambda data=data: kf.fit_state(data.with_counts(data.counts)))
        costs.append(took / len(data.counts))
        row(name, f"{len(data.counts):,}", seconds(took), f"{costs[-1] / costs[0]:.1f}")


if __name__ == "__main__":
    main()
