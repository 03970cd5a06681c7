"""Whole experiments drawn at random, for the audit. The truth comes from NumPy and SciPy alone.

ketfit is used only to hand the counts over, through its public constructors. To audit a new kind of experiment,
add it to one of the tables below.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from math import prod

import numpy as np
from scipy.linalg import expm
from scipy.stats import unitary_group

import ketfit as kf

ROOT_2 = 2**0.5
KETS = dict(
    zip("HVDARL", np.array([[ROOT_2, 0], [0, ROOT_2], [1, 1], [1, -1], [1, 1j], [1, -1j]]) / ROOT_2, strict=True)
)
BASES = {"X": "DA", "Y": "RL", "Z": "HV"}
PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])

# Each table gives the relative frequency of its kinds.
SYSTEMS = {
    "1 qubit": 10,
    "2 qubits": 30,
    "3 qubits": 16,
    "4 qubits": 6,
    "5 qubits": 2,
    "6 qubits": 2,
    "one qudit": 10,
    "two qudits": 6,
    "process, 1 qubit": 12,
    "process, 2 qubits": 3,
    "process, qutrit": 3,
}
NOISES = {"none": 2, "white": 3, "rank 2": 2, "full rank": 2, "dephasing": 1, "damping": 1, "depolarising": 2}
LOCAL_NOISES = ("dephasing", "damping", "depolarising")
QUBIT_SETTINGS = {
    "Pauli bases": 6,
    "some Pauli bases": 3,
    "single random shots": 1,
    "6 projectors a qubit": 3,
    "4 projectors a qubit": 2,
    "random bases": 2,
}
QUDIT_SETTINGS = {"random bases": 4, "too few random bases": 1, "random projectors": 2}
APPARATUS = {"ideal": 8, "known readout": 1, "calibrated readout": 2, "efficiencies and dark counts": 1}
FAULTS = {"misaligned": 2, "drifting source": 1}


@dataclass
class Experiment:
    """`truth` is a state, or a Choi matrix over its trace. `ideal` is the ket, or the unitary, that was meant."""

    data: kf.Counts
    truth: np.ndarray
    ideal: np.ndarray
    dims: tuple[int, ...]
    kinds: dict[str, str] = field(default_factory=dict)

    @property
    def is_process(self) -> bool:
        return self.ideal.ndim == 2

    @property
    def is_sound(self) -> bool:
        return self.kinds["apparatus"] not in FAULTS


def pick(table: dict[str, int], rng: np.random.Generator) -> str:
    weights = np.array(list(table.values()))
    return str(rng.choice(list(table), p=weights / weights.sum()))


def log_uniform(low: float, high: float, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def kron(factors: Iterable[np.ndarray]) -> np.ndarray:
    return reduce(np.kron, factors)


def product_kets(labels: np.ndarray) -> np.ndarray:
    """For labels such as "HD", of shape (settings, outcomes), the kets (settings, outcomes, d)."""
    letters = np.array([list(map("HVDARL".index, label)) for label in labels.ravel()])
    kets = np.ones((*labels.shape, 1))
    for column in letters.T:
        own = np.array(list(KETS.values()))[column].reshape(*labels.shape, 1, 2)
        kets = (kets[..., None] * own).reshape(*labels.shape, -1)
    return kets


def outer(ket: np.ndarray) -> np.ndarray:
    return np.outer(ket, ket.conj())


def haar(size: int, rng: np.random.Generator) -> np.ndarray:
    return unitary_group.rvs(size, random_state=rng)


def random_matrix(size: int, rank: int, rng: np.random.Generator) -> np.ndarray:
    factor = rng.normal(size=(size, rank)) + 1j * rng.normal(size=(size, rank))
    return factor @ factor.conj().T / np.linalg.norm(factor) ** 2


def ideal_ket(dims: tuple[int, ...], rng: np.random.Generator) -> tuple[str, np.ndarray]:
    kind = pick({"Haar": 3, "GHZ": 2, "W": 1, "product": 1, "zeros": 1}, rng)
    if kind == "Haar":
        return kind, haar(prod(dims), rng)[0]
    if kind in ("product", "zeros"):
        return kind, kron(
            [haar(size, rng)[0] if kind == "product" else np.eye(size, dtype=complex)[0] for size in dims]
        )
    if kind == "W":
        ket = sum(kron([np.eye(size)[int(k == one)] for k, size in enumerate(dims)]) for one in range(len(dims)))
        return kind, ket / np.linalg.norm(ket) + 0j
    ket = sum(kron([np.eye(size, dtype=complex)[level] for size in dims]) for level in range(min(dims)))
    return kind, ket / np.linalg.norm(ket)


def noise_operators(kind: str, strength: float, dims: tuple[int, ...], rng: np.random.Generator) -> list[np.ndarray]:
    """The Kraus operators of the noise."""
    size = prod(dims)
    if kind in LOCAL_NOISES:
        return [kron(each) for each in product(*(local_noise(kind, strength / len(dims), part) for part in dims))]
    if kind == "white":
        others = [np.outer(a, b) / size**0.5 for a in np.eye(size) for b in np.eye(size)]
    else:
        count = 1 if kind == "rank 2" else size**2
        isometry = np.linalg.qr(rng.normal(size=(count * size, size)) + 1j * rng.normal(size=(count * size, size)))[0]
        others = list(isometry.reshape(count, size, size))
    return [np.sqrt(1 - strength) * np.eye(size), *(np.sqrt(strength) * each for each in others)]


def local_noise(kind: str, strength: float, size: int) -> list[np.ndarray]:
    levels = np.eye(size)
    if kind == "dephasing":
        return [np.sqrt(1 - strength) * levels, *(np.sqrt(strength) * outer(level) for level in levels)]
    if kind == "depolarising":
        return [
            np.sqrt(1 - strength) * levels,
            *(np.sqrt(strength / size) * np.outer(a, b) for a in levels for b in levels),
        ]
    stay = np.diag([1, *[np.sqrt(1 - strength)] * (size - 1)])
    return [stay, *(np.sqrt(strength) * np.outer(levels[k - 1], levels[k]) for k in range(1, size))]


def noisy_state(
    ket: np.ndarray, kind: str, strength: float, dims: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    if kind in LOCAL_NOISES:
        rho = outer(ket)
        for part, size in enumerate(dims):
            before, after = np.eye(prod(dims[:part])), np.eye(prod(dims[part + 1 :]))
            operators = [kron([before, each, after]) for each in local_noise(kind, strength / len(dims), size)]
            rho = sum(each @ rho @ each.conj().T for each in operators)
        return rho
    size = len(ket)
    other = np.eye(size) / size if kind == "white" else random_matrix(size, 1 if kind == "rank 2" else size, rng)
    return (1 - strength) * outer(ket) + strength * other


@dataclass
class Design:
    """`kets` has shape (settings, outcomes, d). Qubit settings have `labels`, a ket label for each of those."""

    kets: np.ndarray
    shots: np.ndarray
    labels: np.ndarray | None = None

    @property
    def has_whole_bases(self) -> bool:
        return self.kets.shape[1] > 1


def design(kind: str, dims: tuple[int, ...], shots: float, spread: float, rng: np.random.Generator) -> Design:
    """Each setting has `shots`, less a random factor of up to `spread`."""
    size = prod(dims)
    labels = None
    if kind in ("random bases", "too few random bases"):
        count = size + 1 + rng.integers(size) if kind == "random bases" else rng.integers(size // 2 + 1, size + 1)
        kets = np.array([haar(size, rng) for _ in range(count)])
    elif kind == "random projectors":
        kets = np.array([haar(size, rng)[:1] for _ in range(int(size**2 * rng.uniform(1.3, 3)))])
    else:
        if kind.endswith("projectors a qubit"):
            words = product("HVDARL" if kind[0] == "6" else "HVDR", repeat=len(dims))
            labels = np.array([["".join(word)] for word in words])
        else:
            bases = product(BASES.values(), repeat=len(dims))
            labels = np.array([list(map("".join, product(*basis))) for basis in bases])
        if kind == "some Pauli bases":
            kept = np.clip(round(len(labels) * rng.uniform(0.25, 1)), 2, len(labels) - 1)
            labels = labels[np.sort(rng.permutation(len(labels))[:kept])]
        kets = product_kets(labels)
    each = np.ceil(shots / log_uniform(1, spread, rng, len(kets))).astype(int)
    if kind == "single random shots":
        each = rng.multinomial(int(shots * len(kets)), np.full(len(kets), 1 / len(kets)))
    return Design(kets, each, labels)


def turned(plan: Design, qubits: int, degrees: float, rng: np.random.Generator) -> np.ndarray:
    """The kets, with each qubit of each setting turned by its own error of `degrees` about each axis."""
    angles = np.radians(degrees) * rng.normal(size=(len(plan.kets), qubits, 3))
    turns = expm(-0.5j * np.tensordot(angles, PAULIS[1:], 1))
    return np.array([kets @ kron(each).T for kets, each in zip(plan.kets, turns, strict=True)])


def measuring(plan: Design, apparatus: str, dims: tuple[int, ...], rng: np.random.Generator) -> tuple[Callable, dict]:
    """A function from a state to its counts, and what the user states of the apparatus."""
    qubits = len(dims)
    flips = rng.uniform(0.005, 0.08, (qubits, 2))
    confusion = np.array([[[1 - up, down], [up, 1 - down]] for up, down in flips])
    efficiency = rng.uniform(0.6, 1, (qubits, 2))
    dark = 0.02 * plan.shots.min() / 2**qubits
    fault_size = log_uniform(1, 5, rng)  # degrees, or per cent
    stated: dict = {}
    if apparatus == "known readout":
        stated = {"readout": confusion}
    elif apparatus == "calibrated readout":
        words = list(map("".join, product("01", repeat=qubits)))
        prepared = range(len(words)) if qubits == 2 and rng.random() < 0.5 else (0, -1)
        shots = int(log_uniform(300, 30_000, rng))
        seen = {words[k]: rng.multinomial(shots, kron(confusion)[:, k]).tolist() for k in prepared}
        stated = {"readout": {word: dict(zip(words, counts, strict=True)) for word, counts in seen.items()}}
    elif apparatus == "efficiencies and dark counts":
        stated = {"efficiency": efficiency, "dark": dark}

    def counts_of(rho: np.ndarray) -> np.ndarray:
        kets = turned(plan, qubits, fault_size, rng) if apparatus == "misaligned" else plan.kets
        chances = np.vecdot(kets, kets @ rho.T).real.clip(0)
        if "readout" in stated:
            chances = chances @ kron(confusion).T
        if "dark" in stated:
            return rng.poisson(plan.shots[:, None] * chances * kron(efficiency) + dark)
        if plan.has_whole_bases:
            return rng.multinomial(plan.shots, chances / chances.sum(axis=1, keepdims=True))
        rates = 1 + fault_size / 100 * rng.normal(size=chances.shape) * (apparatus == "drifting source")
        return rng.poisson(plan.shots[:, None] * chances * rates)

    def measure(rho: np.ndarray) -> kf.Counts:
        return as_counts(plan, counts_of(rho), dims)

    return measure, stated


def as_counts(plan: Design, counts: np.ndarray, dims: tuple[int, ...]) -> kf.Counts:
    if not plan.has_whole_bases:
        names = plan.kets[:, 0] if plan.labels is None else plan.labels[:, 0].tolist()
        whole = {"dims": dims} if plan.labels is None else {}
        return kf.Counts.from_projectors(names, counts[:, 0], plan.shots / plan.shots.max(), **whole)
    if plan.labels is None:
        kets = plan.kets.reshape(-1, prod(dims))
        groups = np.repeat(np.arange(len(counts)), counts.shape[1])
        return kf.Counts.from_effects(np.einsum("ki,kj->kij", kets, kets.conj()), counts.ravel(), groups, dims=dims)
    rows = [int("".join(str("DRH".index(letter)) for letter in setting[0]), 3) for setting in plan.labels]
    table = np.zeros((3 ** len(dims), counts.shape[1]))
    table[rows] = counts
    return kf.Counts.from_pauli(table, reverse="none")


def dimensions(system: str, rng: np.random.Generator) -> tuple[int, ...]:
    if "qubit" in system:
        return (2,) * int(system.split()[-2])
    if system == "two qudits":
        return (int(rng.integers(2, 4)), 3)
    return (int(rng.integers(3, 8)),) if system == "one qudit" else (3,)


def settings_for(system: str, dims: tuple[int, ...], rng: np.random.Generator) -> str:
    if "qubit" not in system:
        return "random bases" if "process" in system else pick(QUDIT_SETTINGS, rng)
    kinds = dict(QUBIT_SETTINGS)
    if len(dims) > 3 or "process" in system:
        del kinds["random bases"]
    if len(dims) > 4 or "process" in system:
        del kinds["4 projectors a qubit"]
    if "process" in system:
        del kinds["single random shots"]
    return pick(kinds, rng)


def apparatus_for(plan: Design, settings: str, rng: np.random.Generator) -> str:
    """Faults that nobody states are drawn only for designs with rows to spare. Others cannot show them."""
    if plan.labels is None:
        return "ideal"
    if not plan.has_whole_bases:
        return pick({"ideal": APPARATUS["ideal"]} | (FAULTS if settings[0] == "6" else {}), rng)
    kinds = APPARATUS | (
        {"misaligned": FAULTS["misaligned"]} if settings == "Pauli bases" and len(plan.kets) > 3 else {}
    )
    if settings == "single random shots":
        del kinds["efficiencies and dark counts"]
    return pick(kinds, rng)


def draw(seed: tuple[int, int]) -> Experiment:
    rng = np.random.default_rng(seed)
    system = pick(SYSTEMS, rng)
    dims = dimensions(system, rng)
    size = prod(dims)
    noise = pick(NOISES, rng)
    strength = 0 if noise == "none" else log_uniform(0.002, 0.8, rng)
    settings = settings_for(system, dims, rng)
    shots = log_uniform(1, 100 if settings == "single random shots" else 1e7, rng)
    if "projectors" in settings:
        shots = max(shots, 8.0)  # so that some event is seen
    spread = 1 if rng.random() < 0.6 else min(log_uniform(2, 1000, rng), max(1, shots / 8))
    plan = design(settings, dims, shots, spread, rng)
    apparatus = apparatus_for(plan, settings, rng)
    measure, stated = measuring(plan, apparatus, dims, rng)
    if system.startswith("process"):
        shape, ideal = ("Haar", haar(size, rng)) if rng.random() < 0.6 else ("identity", np.eye(size, dtype=complex))
        kraus = [each @ ideal for each in noise_operators(noise, strength, dims, rng)]
        truth = sum(outer(each.T.ravel()) for each in kraus) / size
        if dims[0] == 2:
            letters = "HVDR" if len(dims) > 1 or rng.random() < 0.5 else "HVDARL"
            inputs = [kron([KETS[letter] for letter in word]) for word in product(letters, repeat=len(dims))]
        else:
            inputs = [haar(size, rng)[0] for _ in range(2 * size**2)]
        outputs = [measure(sum(outer(each @ ket) for each in kraus)) for ket in inputs]
        data = kf.Counts.from_process(np.array(inputs), outputs, reverse="none")
    else:
        shape, ideal = ideal_ket(dims, rng)
        truth = noisy_state(ideal, noise, strength, dims, rng)
        data = measure(truth)
    decade = 2 * int(np.log10(shots) // 2)
    kinds = {
        "system": system,
        "ideal": shape,
        "noise": noise,
        "settings": settings,
        "shots": f"1e{decade} to 1e{min(decade + 2, 7)}",
        "spread": "equal shots" if spread == 1 else "unequal shots",
        "apparatus": apparatus,
    }
    return Experiment(kf.with_apparatus(data, **stated) if stated else data, truth, ideal, dims, kinds)
