"""The fidelity on nine awkward designs, beside the baseline of ../shared/reference; and under misaligned analysers.

    python benchmarks/awkward_designs.py [--runs 400] [--seed 0] [--only TEXT]

Each design is drawn anew, with its own target, every ten runs.
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import numpy as np
import random_experiments as drawn
from harness import SHARED, header, row

import ketfit as kf

sys.path.append(str(SHARED / "reference"))
import debiased
import designs

DEGREES = 2.8  # on the Bloch sphere
RUNS_ON_A_DESIGN = 10


def as_counts(design: designs.Design, counts: np.ndarray) -> kf.Counts:
    if design.groups is None:
        return kf.Counts.from_projectors(design.labels, counts)
    return kf.Counts.from_effects(design.effects, counts, design.groups)


def summary(results: list[tuple[float, float, float]], truth: float | np.ndarray) -> tuple[float, float, float]:
    """The RMS error, the median half-width and the coverage of (value, low, high)."""
    value, low, high = np.transpose(results)
    return np.sqrt(np.mean((value - truth) ** 2)), np.median(high - low) / 2, np.mean((low <= truth) & (truth <= high))


def on_design(name: str, runs: int, seed: int) -> list[str]:
    own, baseline = [], []
    for run in range(runs):
        design = designs.DESIGNS[name](np.random.default_rng([seed, run // RUNS_ON_A_DESIGN]))
        rng = np.random.default_rng([seed, run, 1])
        counts = design.draw(rng)
        data = as_counts(design, counts)
        found = kf.fit_state(data).fidelity(design.target)
        own.append((float(found), found.low, found.high))

        def likeliest(batch: np.ndarray, design: designs.Design = design) -> np.ndarray:
            shared = kf.Counts.from_effects(design.effects, batch[0], design.groups)
            return np.array([fit.rho for fit in kf.fit_many([shared.with_counts(1.0 * each) for each in batch])])

        value, half = debiased.fidelity(design, counts, likeliest, rng)
        baseline.append((value, value - half, value + half))
    truth = np.vdot(design.target, design.rho @ design.target).real
    (error, half, coverage), (their_error, their_half, _) = summary(own, truth), summary(baseline, truth)
    return [
        name,
        f"{error:.4f}",
        f"{error / their_error:.2f}",
        f"{half:.4f}",
        f"{half / their_half:.2f}",
        f"{coverage:.1%}",
    ]


def misaligned(settings: str, state: str, pairs: int, runs: int, seed: int) -> list[str]:
    """Two qubits with 6% white noise."""
    results, angles, flags, fitted = [], [], [], []
    for run in range(runs):
        rng = np.random.default_rng([seed, run])
        ket = drawn.haar(4, rng)[0] if state == "random" else np.array([1, 0, 0, 1]) / 2**0.5
        if (settings, state) == ("6 projectors a qubit", "Bell"):
            data = kf.Counts.from_projectors(*designs.misaligned(DEGREES, pairs, rng)[:2])
        else:
            plan = drawn.design(settings, (2, 2), pairs, 1, rng)
            kets = drawn.turned(plan, 2, DEGREES, rng)
            chances = 0.94 * np.abs(kets @ ket.conj()) ** 2 + 0.015
            counts = rng.multinomial(pairs, chances) if plan.has_whole_bases else rng.poisson(pairs * chances)
            data = drawn.as_counts(plan, counts, (2, 2))
        fit = kf.fit_state(data)
        found = fit.fidelity(ket)
        results.append((found.value, found.low, found.high))
        angles.append(2 * (fit.goodness_of_fit().angle_error or np.nan))
        fitted.append(found.fitted - 0.955)
        flags.append(fit.goodness_of_fit().flagged)
    error, half, coverage = summary(results, 0.955)
    named = np.array(angles)[~np.isnan(angles)]
    angle = f"{np.median(named):.2f}° in {len(named) / runs:.0%}" if len(named) else ""
    figures = (
        f"{np.mean(flags):.0%}",
        angle,
        f"{error:.4f}",
        f"{error / np.sqrt(np.mean(np.square(fitted))):.2f}",
        f"{half:.4f}",
        f"{half / error:.1f}",
        f"{coverage:.1%}",
    )
    return [f"{settings}, {state}", f"{pairs:,}", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help='the designs whose name holds this text; or "misaligned"')
    options = parser.parse_args()
    size = options.runs, options.seed
    kinds = product(
        ("6 projectors a qubit", "Pauli bases", "4 projectors a qubit"), ("Bell", "random"), (6700, 330_000)
    )
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        sound = [pool.submit(on_design, name, *size) for name in designs.DESIGNS if options.only in name]
        faulty = [pool.submit(misaligned, *kind, *size) for kind in kinds if options.only in "misaligned"]
        header("Design", "RMS error", "over the baseline's", "Half-width", "over the baseline's", "Coverage")
        for job in sound:
            row(*job.result())
        header(
            "Misaligned",
            "Pairs",
            "Flagged",
            "Median angle",
            "RMS error",
            "over fitted's",
            "Half-width",
            "over the error",
            "Coverage",
        )
        for job in faulty:
            row(*job.result())


if __name__ == "__main__":
    main()
