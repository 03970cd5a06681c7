"""How often the 95% intervals cover the truth, how wide they are, and how often a correct fit is flagged.

    python benchmarks/interval_coverage.py [--runs 250] [--only TEXT] [--cells]

Every cell has its own random states.
"""

import argparse
import os
import zlib
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context

import numpy as np
from harness import header, row

import ketfit as kf
from ketfit.quantum import channels, metrics
from ketfit.quantum.conventions import ket, pauli_matrix
from ketfit.quantum.states import named_state

NOISES = (0, 0.02, 0.1, 0.5)
SHOTS = (50, 1000)
THETA = np.pi / 4
Record = dict[str, list[tuple[float, ...]]]


def note(record: Record, name: str, estimate: kf.Estimate, truth: float, low: float, high: float) -> None:
    covered = estimate.low - 1e-9 <= truth <= estimate.high + 1e-9
    at_edge = min(truth - low, high - truth) < 1e-9
    record[name].append((covered, estimate.high - estimate.low, float(estimate) - truth, at_edge))


def score_state(record: Record, fit: kf.StateFit, ideal: np.ndarray, rho: np.ndarray) -> None:
    qubits = fit.data.qubits
    note(record, "fidelity", fit.fidelity(ideal), metrics.fidelity(rho, ideal), 0, 1)
    note(record, "purity", fit.purity(), metrics.purity(rho), 1 / len(rho), 1)
    note(record, "Pauli", fit.expect("Z" * qubits), metrics.expectation(rho, pauli_matrix("Z" * qubits)), -1, 1)
    note(record, "element", fit.element(0, len(rho) - 1)[0], rho[0, -1].real, -0.5, 0.5)
    if qubits == 2:
        note(record, "CHSH", fit.chsh(THETA), metrics.expectation(rho, metrics.chsh_operator(THETA)), -(8**0.5), 8**0.5)
        if fit.data.shot_noise:
            note(record, "concurrence", fit.concurrence(), metrics.concurrence(rho), 0, 1)
            note(record, "fidelity up to Z", fit.fidelity(ideal, up_to_z=True), metrics.fidelity(rho, ideal), 0, 1)
            note(record, "best CHSH", fit.chsh_max(), metrics.chsh_max(rho), 0, 8**0.5)


def projector_counts(rho: np.ndarray, letters: str, shots: int, rng: np.random.Generator) -> kf.Counts:
    labels = list(map("".join, product(letters, repeat=2)))
    return kf.Counts.from_projectors(
        labels, rng.poisson([shots * metrics.fidelity(rho, ket(x)).clip(0) for x in labels])
    )


def misaligned(rho: np.ndarray, shots: int, rng: np.random.Generator) -> kf.Counts:
    """Each qubit's X, Y and Z analysers are off by a fixed error of 1° on a polariser."""
    axes = np.eye(3) + np.radians(2) * rng.normal(size=(2, 3, 3))
    spins = np.tensordot(axes / np.linalg.norm(axes, axis=2, keepdims=True), [pauli_matrix(p) for p in "XYZ"], 1)
    a, b = (np.eye(2) + np.array([1, -1])[:, None, None] * spins[:, :, None]) / 2
    table = np.einsum("xoij,ypkl,jlik->xyop", a, b, rho.reshape(2, 2, 2, 2)).real.reshape(9, 4).clip(0)
    return kf.Counts.from_pauli(rng.multinomial(shots, table / table.sum(axis=1, keepdims=True)), reverse="none")


def seen_through(rho: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    exact = kf.simulate(rho, shots=10**14)
    return exact.measurement.to_table(exact.counts) / 1e14 @ confusion.T


def misread(rho: np.ndarray, shots: int, prepared: list[int], rng: np.random.Generator) -> kf.Counts:
    """Readout errors of 2 to 8%, calibrated with 1,024 shots on each of the `prepared` states."""
    confusion = np.kron([[0.97, 0.06], [0.03, 0.94]], [[0.98, 0.08], [0.02, 0.92]])
    labels = ["00", "01", "10", "11"]
    calibration = {labels[k]: dict(zip(labels, rng.multinomial(1024, confusion[:, k]), strict=True)) for k in prepared}
    return kf.with_apparatus(
        kf.Counts.from_pauli(rng.multinomial(shots, seen_through(rho, confusion))), readout=calibration
    )


def lossy(rho: np.ndarray, shots: int, rng: np.random.Generator) -> kf.Counts:
    """Unequal detectors, 8% dark counts, and a source whose rate differs from basis to basis."""
    efficiency = np.array([1, 0.8, 0.7, 0.56])
    means = shots * (seen_through(rho, np.eye(4)) * efficiency * rng.uniform(0.7, 1.3, (9, 1)) + 0.015)
    data = kf.Counts.from_pauli(rng.poisson(means), reverse="none")
    return kf.with_apparatus(data, efficiency=efficiency, dark=0.015 * shots)


def state_cell(kind: str, state: str, qubits: int, noise: float, shots: int, runs: int, seed: int) -> Record:
    rng = np.random.default_rng(seed)
    record = defaultdict(list)
    ideal = kf.random_state(qubits, seed=seed) if state == "haar" else named_state(state, (2,) * qubits)
    rho = kf.noisy_state(ideal, noise=noise)
    simulate = partial(kf.simulate, rho, shots=shots)
    draw: Callable[..., kf.Counts] = {
        "Pauli bases": simulate,
        "tetrahedral": partial(simulate, povm="tetrahedral", shots=shots * 3**qubits),
        "single random shots": partial(simulate, bases=shots * 3**qubits, shots=1),
        "16 projectors": lambda seed: projector_counts(rho, "HVDR", shots, rng),
        "2° errors": lambda seed: kf.simulate_photons(rho, seed=seed),
        "stated 1° misalignment": lambda seed: misaligned(rho, shots, rng),
        "frequencies": lambda seed: kf.Counts.from_pauli(
            (d := simulate(seed=seed)).measurement.to_table(d.counts) / shots
        ),
        "calibrated readout, per qubit": lambda seed: misread(rho, shots, [0, 3], rng),
        "calibrated readout, joint": lambda seed: misread(rho, shots, [0, 1, 2, 3], rng),
        "efficiencies and dark counts": lambda seed: lossy(rho, shots, rng),
        "ZZ and XX alone": partial(simulate, bases=["ZZ", "XX"]),
    }[kind]
    for run in range(runs):
        fit = kf.fit_state(draw(seed=seed + run), angle_error=1.0 if "stated" in kind else 0.0)
        score_state(record, fit, ideal, rho)
        record["flagged"].append((fit.goodness_of_fit().flagged,))
        if kind in ("Pauli bases", "16 projectors"):
            record["linear"].append((kf.fit_state(fit.data, "linear").fidelity(ideal).fitted,))
    return record


def process_cell(kind: str, gate: str, qubits: int, noise: float, shots: int, runs: int, seed: int) -> Record:
    record = defaultdict(list)
    ideal = kf.random_unitary(2, seed=seed) if gate == "haar" else gate
    truth = 1 - noise * 3 / 4
    vector = channels.choi_ket(channels.nearest_unitary(kf.noisy_channel(ideal))) / 2**0.5
    for run in range(runs):
        data = kf.simulate_process(ideal, noise=noise, shots=shots, seed=seed + run)
        fit = kf.fit_process(data)
        note(record, "fidelity", fit.fidelity(ideal), truth, 0, 1)
        record["linear"].append((metrics.fidelity(data.frame.dual.adjoint(data.frequencies()) / 2, vector),))
        record["flagged"].append((fit.goodness_of_fit().flagged,))
    return record


def cells(runs: int) -> list[tuple]:
    found = []
    for noise, shots in product(NOISES, SHOTS):
        for state in ("haar", "ghz", "zero"):
            found += [("Pauli bases", state, qubits, noise, shots, runs) for qubits in (1, 2, 4)]
            found.append(("16 projectors", state, 2, noise, shots, runs))
        found += [("process", gate, 1, noise, shots, runs) for gate in ("haar", "h")]
    for state, noise in product(("haar", "ghz"), (0.02, 0.1)):
        found += [(kind, state, 2, noise, 1000, runs) for kind in ("frequencies", "stated 1° misalignment")]
        found += [
            ("tetrahedral", state, 2, noise, 200, runs),
            ("single random shots", state, 3, noise, 20, runs),
        ]
        found += [("2° errors", state, 2, noise, 0, runs), ("ZZ and XX alone", state, 2, noise, 1000, runs // 10)]
        kinds = ("calibrated readout, per qubit", "calibrated readout, joint", "efficiencies and dark counts")
        found += [(kind, state, 2, noise, 1024, runs) for kind in kinds]
        found += [("calibrated readout, per qubit", state, 2, noise, 10**5, runs)]
    return found


def summarise(cell: tuple) -> dict[str, tuple[float, float]]:
    """For each quantity, its coverage and its median width over the width allowed; NaN at the edge of its range."""
    record = (process_cell if cell[0] == "process" else state_cell)(*cell, zlib.crc32(repr(cell[:5]).encode()))
    linear = record.pop("linear", None)
    found = {"flagged": (float(np.mean(record.pop("flagged"))), np.nan)}
    for name, results in record.items():
        covered, widths, errors, at_edge = np.array(results, float).T
        allowed = 2 * 3.92 * np.sqrt(np.mean(errors**2))
        if name == "fidelity":
            allowed = max(1.3 * 3.92 * np.std(linear), 2 / cell[4]) if linear else np.nan
        found[name] = (covered.mean(), np.nan if at_edge[0] else np.median(widths) / max(allowed, 1e-12))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=250)
    parser.add_argument("--only", default="", help="the cells whose description holds this text")
    parser.add_argument("--cells", action="store_true", help="print every cell")
    options = parser.parse_args()
    chosen = [cell for cell in cells(options.runs) if options.only in repr(cell)]
    groups = defaultdict(list)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for cell, found in zip(chosen, pool.map(summarise, chosen), strict=True):
            if options.cells:
                print(cell[:5], *(f"{name} {a:.3f}/{b:.2f}" for name, (a, b) in found.items()), flush=True)
            for name, figures in found.items():
                groups[f"{cell[0]}, {cell[2]} qubit{'s' * (cell[2] > 1)}", name].append(figures)
    names = [name for name in dict.fromkeys(name for _, name in groups) if name != "flagged"]
    kinds = list(dict.fromkeys(data for data, _ in groups))
    header("Least coverage", "Cells", *names, "p < 0.01")
    for data in kinds:
        flagged = np.array(groups[data, "flagged"])[:, 0]
        least = [f"{min(each)[0]:.1%}" if (each := groups[data, name]) else "" for name in names]
        row(data, len(flagged), *least, f"{flagged.min():.1%} to {flagged.max():.1%}")
    header("Greatest width over its limit", *names)
    for data in (data for data in kinds if data.startswith(("Pauli bases", "16", "process"))):
        row(data, *(f"{np.nanmax(np.array(each)[:, 1]):.2f}" if (each := groups[data, name]) else "" for name in names))


if __name__ == "__main__":
    main()
