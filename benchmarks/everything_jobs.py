"""The jobs of everything.py. Their multiplications are rough counts, for a usual number of steps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

import ketfit as kf

NOISY = "--noise 0.03 --noise-model damping"
SHOTS = "--noise 0.01 --noise-model dephasing --shots 20000"
DENSE = f"shallow -n {{n}} {NOISY}"
SWEEPS = 200  # of a dense fit and its statistics
TRAINED_SHOTS = 3_000_000  # that a model sees in all its batches


class Job(NamedTuple):
    """Each of `sources` makes a file: from the words of `ketfit simulate`, or from a size and a seed."""

    sizes: Sequence[int]
    sources: Sequence[str | Callable[[int, int], kf.Counts]]
    command: str
    call: Callable[..., object]
    multiplications: Callable[[int], float]
    suffix: str = ".npz"
    unit: str = "qubits"


def dense(rows: float, dimension: int, sweeps: int = SWEEPS) -> float:
    """A sweep takes some ten for each row, and a step four complex matrix products of half the width."""
    return sweeps * (10 * rows + 8 * dimension**3)


def pauli(qubits: int) -> float:
    return dense(6**qubits, 2**qubits)


def state(method: str, sizes: Sequence[int], source: str, multiplications: Callable[[int], float]) -> Job:
    command = f"state {{0}} -m {method}"
    return Job(sizes, [source], command, lambda _, path: kf.fit_state(kf.read(path), method), multiplications)


def by_default(sizes: Sequence[int], source: object, cost: Callable[[int], float], suffix: str, unit: str) -> Job:
    return Job(sizes, [source], "state {0}", lambda _, path: kf.fit_state(kf.read(path)), cost, suffix, unit)


def kets(shape: Callable[[int], tuple[int, ...]]) -> Callable[[int, int], kf.Counts]:
    def counted(qubits: int, seed: int) -> kf.Counts:
        rng = np.random.default_rng(seed)
        given = rng.normal(size=(*shape(qubits), 2)) @ [1, 1j]
        design = kf.Counts.from_projectors(given, np.full(len(given), 100))
        return kf.simulate_like(design, kf.random_state(qubits, seed=seed), noise=0.1, seed=seed)

    return counted


def efficiencies(qubits: int) -> list[float]:
    """One for each outcome, so nearly equal that the simulated counts suit them."""
    return np.linspace(1, 0.999, 2**qubits).round(6).tolist()


JOBS = {
    "linear": state("linear", (2, 7), DENSE, pauli),
    "projected": state("projected", (2, 7), DENSE, pauli),
    "mle": state("mle", (2, 9), DENSE, pauli),
    "low-rank": state(
        "low-rank", (4, 12), f"shallow -n {{n}} --bases 200 {NOISY}", lambda n: 2e5 * 300 * 16 * 2**n / 32
    ),
    "rbm-complex": state("rbm-complex", (4, 6), DENSE, pauli),
    "rbm-purified": state("rbm-purified", (4, 5), DENSE, lambda n: 2000 * 100 * 3 * n * 4**n),
    "rbm-povm": state("rbm-povm", (4, 6), DENSE, lambda n: 1000 * 40 * 40 * 4**n),
    "rbm-positive": state("rbm-positive", (4, 24), "ising -n {n} --bases {z} --shots 10000", lambda n: 1e7 * n**2),
    "autoregressive": state(
        "autoregressive", (4, 24), f"shallow -n {{n}} --povm tetrahedral {SHOTS}", lambda n: TRAINED_SHOTS * n * 3000
    ),
    "mps": state("mps", (4, 24), "ising -n {n} --shots 20000", lambda n: TRAINED_SHOTS * n * 3 * 16**2),
    "purified-mps": state(
        "purified-mps", (4, 24), f"shallow -n {{n}} {SHOTS}", lambda n: TRAINED_SHOTS * n * 3 * 16**2
    ),
    "wavefunction": state(
        "wavefunction", (4, 36), "cluster -n {n} --bases 300 --turned 3 --shots 100", lambda n: 3e4 * 8 * 200 * n * 20
    ),
    "table": by_default((2, 7), DENSE, pauli, ".csv", "qubits"),
    "projectors": by_default((2, 6), f"{DENSE} --povm projectors", pauli, ".csv", "qubits"),
    "tetrahedral": by_default(
        (2, 9), f"{DENSE} --povm tetrahedral --shots 10000000", lambda n: dense(4**n, 2**n), ".npz", "qubits"
    ),
    "few bases": by_default((3, 7), f"{DENSE} --bases 100", pauli, ".npz", "qubits"),
    "random axes": by_default(
        (2, 6), f"{DENSE} --povm haar --bases 200 --shots 100", lambda n: SWEEPS * 200 * 8**n, ".npz", "qubits"
    ),
    "kets": by_default((3, 6), kets(lambda n: (2 * 4**n, 2**n)), lambda n: SWEEPS * 16 * 16**n, ".npz", "qubits"),
    "product kets": by_default(
        (3, 6), kets(lambda n: (5 * 4**n, n, 2)), lambda n: SWEEPS * 10 * 16**n, ".npz", "qubits"
    ),
    "qudits": by_default((3, 7), "bell --dims {n},{n} --noise 0.05", lambda d: dense(d**4, d**2), ".csv", "levels"),
    "homodyne": by_default((1, 3), "cat({n}) --povm homodyne", lambda _: 2000 * 5000 * 60, ".csv", "as α"),
    "parity": by_default((1, 3), "cat({n}) --povm parity", lambda _: 2000 * 1681 * 300, ".csv", "as α"),
    "efficiencies": Job(
        (2, 6),
        [DENSE],
        "state {0} --efficiency {efficiencies}",
        lambda n, path: kf.fit_state(kf.read(path, efficiency=efficiencies(n))),
        pauli,
    ),
    "dark counts": Job(
        (2, 6),
        [f"{DENSE} --povm projectors"],
        "state {0} --dark 0.01",
        lambda _, path: kf.fit_state(kf.read(path, dark=0.01)),
        pauli,
        ".csv",
    ),
    "all pairs": Job(
        (4, 20),
        [f"shallow -n {{n}} {SHOTS}"],
        "state {0} --qubits pairs",
        lambda _, path: kf.fit_many(path, qubits="pairs").records(),
        lambda n: n**2 / 2 * 200 * pauli(2),
    ),
    "estimate": Job(
        (4, 50),
        [f"cluster -n {{n}} {SHOTS}"],
        "estimate {0} --target cluster --qubits 0-3",
        lambda _, path: [(found := kf.estimate(kf.read(path))).fidelity("cluster"), found.purity(range(4))],
        lambda n: 2e4 * n * 200,
    ),
    "compare": Job(
        (2, 4), [DENSE], "compare {0}", lambda _, path: kf.compare(kf.read(path)), lambda n: 3000 * 1200 * 4**n
    ),
    "difference": Job(
        (2, 7),
        [f"ghz -n {{n}} {NOISY}"] * 2,
        "difference {0} {1}",
        lambda _, *paths: kf.difference(*map(kf.read, paths)),
        lambda n: 3 * pauli(n),
    ),
    "process": Job(
        (1, 3),
        [f"haar -n {{n}} --inputs HVDR {NOISY}"],
        "process {0}",
        lambda _, path: kf.fit_process(kf.read(path)),
        lambda n: dense(24**n, 4**n),
        ".csv",
    ),
    "error budget": Job(
        (1, 3),
        [f"qft -n {{n}} --inputs HVDR {NOISY}"],
        "process {0} --target qft",
        lambda _, path: kf.fit_process(kf.read(path)).error_budget("qft"),
        lambda n: dense(24**n, 4**n, 10 * SWEEPS),
        ".csv",
    ),
    "unitary": Job(
        (2, 7),
        ["qft -n {n} --pairs 500"],
        "unitary {0}",
        lambda _, path: kf.fit_unitary(kf.read_pairs(path)),
        lambda n: 20 * 4 * 500 * 4**n,
    ),
    "gate-set": Job(
        (16, 1024),
        ["Gx,Gy,Gi --longest {n} --noise 0.0005"],
        "gate-set {0}",
        lambda _, path: kf.fit_gate_set(kf.read(path)),
        lambda _: 60 * 4000 * 60**2,
        ".txt",
        "gates long",
    ),
    "calibrate": Job(
        (1, 3),
        [f"identity -n {{n}} --inputs HVDR {NOISY}"],
        "calibrate {0} --fit readout,axes",
        lambda _, path: kf.calibrate([kf.read(path)], "readout,axes"),
        lambda n: 30 * 24**n * (8 * n) ** 2,
        ".csv",
    ),
    "detector": Job(
        (1, 2),
        [f"identity -n {{n}} --inputs HVDARL --povm tetrahedral {NOISY}"],
        "detector {0}",
        lambda _, path: kf.fit_detector(kf.read(path)),
        lambda n: dense(24**n, 8**n, 10 * SWEEPS),
        ".csv",
    ),
    "plan": Job(
        (2, 5),
        [],
        "plan {n} --target ghz --precision 0.01 --expected 0.95",
        lambda n: kf.Design.fidelity("ghz", n, precision=0.01, expected=0.95).table(),
        lambda n: 20 * pauli(n),
    ),
    "simulate": Job(
        (2, 8),
        [],
        "simulate haar -n {n} --noise 0.1 -o {folder}/simulated.npz",
        lambda n: kf.simulate("haar", n, noise=0.1),
        lambda n: 100 * 6**n,
    ),
    "study": Job((2,), [], "study -o {folder}/study", lambda _: kf.study(), lambda _: 1000 * pauli(2)),
}
