"""Coverage, error and width of every quantity, over whole experiments drawn at random.

    python benchmarks/audit.py [--fits 10000] [--seed 0] [--only TEXT] [--case NUMBER] [--large direct|fitted]
    python benchmarks/audit.py --apparatus [--fits 2400]
    python benchmarks/audit.py --gate-sets QUBITS [--fits 200]
    python benchmarks/audit.py --beyond-qubits cats|modes|qudits [--fits 400]

It exits with status 1 if some kind of experiment misses a target. `--case` prints one experiment in full.
`--large` draws states of 11 or 12 qubits instead. Fitting each takes about half a minute.
`--apparatus` draws calibrations, detectors and error budgets, each kind in turn.
"""

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from math import prod
from multiprocessing import get_context
from typing import NamedTuple

import large_experiments
import numpy as np
import random_apparatus
import random_gate_sets
import random_modes
from harness import header, row
from random_experiments import PAULIS, Experiment, draw, kron, outer, random_matrix

import ketfit as kf

LEAST_COVERAGE = 0.9
MOST_ERROR_RATIO = 1.25
MOST_FLAGGED = 0.03
FEWEST_CASES = 100  # in a cell, for it to be judged
ROUNDING = 1e-7  # of the truth: the root of a rounded eigenvalue
WORST = 10
CLAIM = 0.05  # a purity that rests on a model, and has a value, must be this near


class Result(NamedTuple):
    """One quantity of one experiment. `value` is NaN where it is not determined."""

    case: int
    quantity: str
    truth: float
    value: float
    fitted: float
    low: float
    high: float

    @property
    def miss(self) -> float:
        """How far the truth lies outside the interval, in half-widths."""
        outside = max(self.low - self.truth, self.truth - self.high) - ROUNDING
        return max(0.0, outside) / max((self.high - self.low) / 2, ROUNDING)


class Case(NamedTuple):
    kinds: dict[str, str]
    is_sound: bool
    flagged: bool
    results: list[Result]


def spectrum(matrix: np.ndarray) -> np.ndarray:
    values = np.linalg.eigvalsh(matrix)
    return np.where(values > 1e-14, values, 0)


def entropy(rho: np.ndarray) -> float:
    return -sum(value * np.log2(value) for value in spectrum(rho) if value)


def root(rho: np.ndarray) -> np.ndarray:
    return (vectors := np.linalg.eigh(rho)[1]) * np.sqrt(spectrum(rho)) @ vectors.conj().T


def mixed_fidelity(rho: np.ndarray, sigma: np.ndarray) -> float:
    return np.linalg.norm(root(rho) @ root(sigma), "nuc") ** 2


def mean(rho: np.ndarray, observable: np.ndarray) -> float:
    return np.trace(rho @ observable).real


def state_quantities(experiment: Experiment, rng: np.random.Generator) -> Iterator[tuple]:
    """The fit, and then each quantity's name, estimate and true value."""
    fit = kf.fit_state(experiment.data)
    yield fit
    rho, ket, dims = experiment.truth, experiment.ideal, experiment.dims
    size = len(rho)
    purity = mean(rho, rho)
    mixed = rho if rng.random() < 0.3 and purity < 0.999 else 0.8 * outer(ket) + 0.2 * random_matrix(size, size, rng)
    other = mixed if rng.random() < 0.5 else outer(ket)
    i, j = rng.integers(size, size=2).tolist()
    yield "fidelity", fit.fidelity(ket), mean(rho, outer(ket))
    yield "element", fit.element(i, j)[0], rho[i, j].real
    yield "purity", fit.purity(), purity
    yield "linear entropy", fit.linear_entropy(), size / (size - 1) * (1 - purity)
    yield "entropy", fit.entropy(), entropy(rho)
    yield "trace distance", fit.trace_distance(other), np.linalg.norm(rho - other, "nuc") / 2
    yield "mixed fidelity", fit.fidelity(mixed), mixed_fidelity(rho, mixed)
    if set(dims) == {2}:
        codes = [*rng.integers(4, size=len(dims) - 1), rng.integers(1, 4)]
        yield "Pauli", fit.expect("".join("IXYZ"[code] for code in codes)), mean(rho, kron(PAULIS[codes]))
    if len(dims) == 1:
        yield "Rényi-2", fit.renyi2(), -np.log2(purity)
        return
    halves = rho.reshape((dims[0], size // dims[0]) * 2)
    part = np.einsum("abcb->ac", halves)
    yield "Rényi-2", fit.renyi2([0]), -np.log2(mean(part, part))
    yield "entropy of a part", fit.entropy([0]), entropy(part)
    yield "negativity", fit.negativity(), (np.linalg.norm(halves.swapaxes(0, 2).reshape(size, size), "nuc") - 1) / 2
    if dims[:2] == (2, 2):
        pair = np.einsum("abcb->ac", rho.reshape((4, size // 4) * 2))
        flip = kron(PAULIS[[2, 2]])
        values = np.linalg.svd(root(pair) @ flip @ root(pair).conj(), compute_uv=False)
        concurrence = max(0, values[0] - values[1:].sum())
        correlations = [[mean(pair, np.kron(a, b)) for b in PAULIS[1:]] for a in PAULIS[1:]]
        yield "concurrence", fit.concurrence((0, 1)), concurrence
        yield "tangle", fit.tangle((0, 1)), concurrence**2
        yield "best CHSH", fit.chsh_max((0, 1)), 2 * np.hypot(*np.linalg.svd(correlations, compute_uv=False)[:2])


def process_quantities(experiment: Experiment, rng: np.random.Generator) -> Iterator[tuple]:
    fit = kf.fit_process(experiment.data)
    yield fit
    choi, gate, dims = experiment.truth, experiment.ideal, experiment.dims
    size = prod(dims)
    tensor = size * choi.reshape((size,) * 4)
    superoperator = tensor.transpose(1, 3, 0, 2).reshape(size**2, -1)
    traceless = np.eye(size**2) - outer(np.eye(size).ravel()) / size
    yield "fidelity", fit.fidelity(gate), mean(choi, outer(gate.T.ravel())) / size
    yield "purity", fit.purity(), mean(choi, choi)
    yield "unitarity", fit.unitarity(), np.linalg.norm(traceless @ superoperator @ traceless) ** 2 / (size**2 - 1)
    if dims[0] == 2:
        m, n = rng.integers(size**2, size=2).tolist()
        left, right = (kron(PAULIS[list(np.unravel_index(index, (4,) * len(dims)))]) for index in (m, n))
        chi = left.T.ravel().conj() @ choi @ right.T.ravel() / size
        imaginary = m != n and rng.random() < 0.5
        yield "χ", fit.chi_element(m, n)[imaginary], chi.imag if imaginary else chi.real
        image = np.einsum("ij,iajb->ab", right, tensor)
        yield "Pauli transfer", fit.pauli_transfer_element(m, n), mean(image, left) / size


def audited(seed: int, only: str, number: int) -> Case | None:
    """None for an experiment that was not asked for, or in which nothing was counted."""
    try:
        experiment = draw((seed, number))
    except kf.DataError:
        return None
    if only not in repr(experiment.kinds):
        return None
    quantities = process_quantities if experiment.is_process else state_quantities
    return case_of(
        number, experiment.kinds, experiment.is_sound, quantities(experiment, np.random.default_rng((seed, number, 1)))
    )


def audited_in_turn(draws: Sequence[Callable], seed: int, only: str, number: int) -> Case | None:
    """Each of `draws` yields its experiment's description before its fit."""
    quantities = draws[number % len(draws)](np.random.default_rng((seed, number)))
    kinds = next(quantities)
    return case_of(number, kinds, True, quantities) if only in repr(kinds) else None


def case_of(number: int, kinds: dict[str, str], is_sound: bool, quantities: Iterator) -> Case:
    fit, *found = quantities
    results = [
        Result(number, name, float(truth), float(estimate), estimate.fitted, *limits(estimate))
        for name, estimate, truth in found
    ]
    return Case(kinds, is_sound, fit.goodness_of_fit().flagged, results)


def audited_large(is_fitted: bool, seed: int, only: str, number: int) -> Case | None:
    experiment = large_experiments.draw((seed, number))
    if only not in repr(experiment.kinds):
        return None
    found = large_experiments.direct_quantities(experiment, np.random.default_rng((seed, number, 1)))
    results = [Result(number, name, truth, float(each), each.fitted, *limits(each)) for name, each, truth in found]
    if not is_fitted:
        return Case(experiment.kinds, False, False, results)
    fit = kf.fit_state(experiment.data)
    fidelity = fit.fidelity(experiment.ideal.ravel())
    truth = experiment.overlap([experiment.ideal], np.ones(1))
    results.append(Result(number, "fidelity", truth, float(fidelity), fidelity.fitted, *limits(fidelity)))
    purity = fit.purity()
    ends = limits(purity) if purity.low is not None else (purity.value - CLAIM, purity.value + CLAIM)
    truth = experiment.overlap(experiment.kets, experiment.weights)
    results.append(Result(number, "purity", truth, float(purity), purity.fitted, *ends))
    return Case(experiment.kinds, False, fit.goodness_of_fit().flagged, results)


def limits(estimate: kf.Estimate) -> tuple[float, float]:
    """A quantity with no interval counts as missed."""
    return (np.inf, np.inf) if estimate.low is None else (estimate.low, estimate.high)


class Score(NamedTuple):
    """The errors and widths are of the results that have a value. `width` is a half-width over the error, in RMS."""

    cases: int
    coverage: float
    error_ratio: float
    width: float
    determined: float

    @classmethod
    def of(cls, results: list[Result]) -> Score:
        truth, value, fitted, low, high = np.array([result[2:] for result in results]).T
        covered = (low - ROUNDING <= truth) & (truth <= high + ROUNDING)
        known = ~np.isnan(value) & np.isfinite(low)
        error, plain, half = (np.linalg.norm(x[known]) + ROUNDING for x in (value - truth, fitted - truth, high - low))
        return cls(len(results), covered.mean(), error / plain, half / 2 / error, known.mean())


def by_kind(cases: Iterable[Case]) -> dict[tuple[str, str], list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        for kind in [("all", "all"), *case.kinds.items()]:
            groups[kind].append(case)
    return dict(sorted(groups.items()))


def scores(cases: list[Case]) -> dict[str, Score]:
    results = defaultdict(list)
    for case in cases:
        for result in case.results:
            results[result.quantity].append(result)
    return {quantity: Score.of(each) for quantity, each in results.items()}


def report(cases: list[Case]) -> bool:
    """Print the tables, and say whether every target was met."""
    header("Quantity", "Cases", "Coverage", "Error over fitted's", "Half-width over error", "With a value")
    for quantity, score in scores(cases).items():
        figures = f"{score.coverage:.1%}", f"{score.error_ratio:.2f}", f"{score.width:.1f}", f"{score.determined:.0%}"
        row(quantity, f"{score.cases:,}", *figures)
    misses = []
    header(
        "Kind", "Fits", "Least coverage", "Greatest error over fitted's", "Half-width over error", "Sound and flagged"
    )
    for (facet, kind), group in by_kind(cases).items():
        judged = {quantity: score for quantity, score in scores(group).items() if score.cases >= FEWEST_CASES}
        if not judged:
            continue
        least = min(judged, key=lambda quantity: judged[quantity].coverage)
        most = max(judged, key=lambda quantity: judged[quantity].error_ratio)
        sound = [case.flagged for case in group if case.is_sound]
        row(
            f"{facet}: {kind}",
            f"{len(group):,}",
            f"{judged[least].coverage:.1%} ({least})",
            f"{judged[most].error_ratio:.2f} ({most})",
            f"{np.median([score.width for score in judged.values()]):.1f}",
            f"{np.mean(sound):.1%}" if sound else "",
        )
        misses += [
            f"{kind}: {name} covers {s.coverage:.1%}" for name, s in judged.items() if s.coverage < LEAST_COVERAGE
        ]
        misses += [
            f"{kind}: {name} errs {s.error_ratio:.2f}x"
            for name, s in judged.items()
            if s.error_ratio > MOST_ERROR_RATIO
        ]
        misses += [f"{kind}: too often flagged"] * bool(sound and np.mean(sound) > MOST_FLAGGED)
    header("Worst cases", "Quantity", "Truth", "Interval", "Half-widths outside", "Experiment")
    worst = [(max(case.results, key=lambda result: result.miss), case) for case in cases]
    for result, case in sorted(worst, key=lambda pair: -pair[0].miss)[:WORST]:
        interval = f"[{result.low:.6g}, {result.high:.6g}]"
        row(
            result.case,
            result.quantity,
            f"{result.truth:.6g}",
            interval,
            f"{result.miss:.1f}",
            ", ".join(case.kinds.values()),
        )
    print("\nMissed:\n" + "\n".join(misses) if misses else "\nEvery target is met.")
    return not misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fits", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the experiments whose description holds this text")
    parser.add_argument("--case", type=int, help="one experiment, by its number")
    parser.add_argument("--large", choices=("direct", "fitted"), help="many qubits, with no model or with one too")
    parser.add_argument("--apparatus", action="store_true", help="calibrations, detectors and error budgets")
    parser.add_argument("--gate-sets", type=int, choices=(1, 2), help="gate sets on so many qubits")
    parser.add_argument("--beyond-qubits", choices=tuple(random_modes.KINDS), help="modes or qudits")
    options = parser.parse_args()
    audit = partial(audited_large, options.large == "fitted") if options.large else audited
    if options.apparatus or options.gate_sets:
        draws = (
            random_apparatus.KINDS if options.apparatus else [partial(random_gate_sets.quantities, options.gate_sets)]
        )
        audit = partial(audited_in_turn, draws)
    if options.beyond_qubits:
        audit = partial(audited_in_turn, random_modes.KINDS[options.beyond_qubits])
    if options.case is not None:
        case = audit(options.seed, "", options.case)
        print(case.kinds, f"flagged: {case.flagged}", *case.results, sep="\n")
        return
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        cases = pool.map(
            partial(audit, options.seed, options.only),
            range(options.fits),
            chunksize=1 if options.large or options.gate_sets or options.beyond_qubits else 20,
        )
        sys.exit(not report([case for case in cases if case]))


if __name__ == "__main__":
    main()
