"""Faulty apparatus and gates drawn at random, for audit.py. They are simulated here, with none of ketfit's code.

Each function yields the description of its experiment, then a fit, and then (name, estimate, truth) for each quantity.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from random_experiments import PAULIS, kron, outer, random_matrix
from scipy.linalg import expm

import ketfit as kf

KETS = dict(
    zip("HVDARL", np.array([[2**0.5, 0], [0, 2**0.5], [1, 1], [1, -1], [1, 1j], [1, -1j]]) / 2**0.5, strict=True)
)
PLATE_ANGLES = ((0, 0), (45, 0), (22.5, 0), (-22.5, 0), (22.5, 45), (-22.5, -45))
PULSES = {"X": (90, 0), "Y": (90, 90), "Z": (0, 0), "H": (0, 0), "V": (180, 0), "D": (90, 0), "R": (90, 90)}
NOMINAL = {"hwp": 180, "qwp": 90, "efficiency": 1}
FAULTS = {
    "retardance": {"hwp": (170, 190), "qwp": (82, 98)},
    "zero": {"hwp zero": (-2, 2), "qwp zero": (-2, 2)},
    "efficiency": {"efficiency": (0.7, 1.3)},
    "readout": {"P(1|0)": (0, 0.04), "P(0|1)": (0.01, 0.12)},
    "axes": {f"{basis} {error}": (-4, 4) for basis in "XY" for error in ("over-rotation", "phase")},
    "input-axes": {f"input {label} {error}": (-4, 4) for label in "DR" for error in ("over-rotation", "phase")},
    "preparation": {"preparation": (0, 0.05)},
}
OF_PLATES = ("retardance", "zero")
OF_INPUTS = ("input-axes", "preparation")

type Faults = list[dict[str, float]]


def plate(angle: float, retardance: float) -> np.ndarray:
    c, s = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    turn = np.array([[c, -s], [s, c]])
    return turn @ np.diag([1, np.exp(-1j * np.radians(retardance))]) @ turn.T


def pulsed(name: str, prefix: str, own: dict[str, float]) -> np.ndarray:
    polar, azimuth = np.radians(
        np.add(PULSES[name], [own.get(f"{prefix}{name} {w}", 0) for w in ("over-rotation", "phase")])
    )
    return outer(np.array([np.cos(polar / 2), np.exp(1j * azimuth) * np.sin(polar / 2)]))


def effects(setting: str | tuple[float, float], own: dict[str, float]) -> np.ndarray:
    if isinstance(setting, str):
        zero = pulsed(setting, "", own)
    else:
        half = plate(setting[0] + own.get("hwp zero", 0), own.get("hwp", 180))
        zero = outer((plate(setting[1] + own.get("qwp zero", 0), own.get("qwp", 90)) @ half).conj()[0])
    up, down = own.get("P(1|0)", 0), own.get("P(0|1)", 0)
    mixing = np.diag([1, own.get("efficiency", 1)]) @ [[1 - up, down], [up, 1 - down]]
    return np.tensordot(mixing, [zero, np.eye(2) - zero], 1)


def table(rho: np.ndarray, faults: Faults, settings: object, shots: int, rng: np.random.Generator) -> np.ndarray:
    rows = []
    for each in product(settings, repeat=len(faults)):
        chances = np.einsum("kab,ba->k", kron_all(list(map(effects, each, faults, strict=True))), rho).real.clip(min=0)
        rows.append(rng.multinomial(shots, chances / chances.sum()))
    return np.array(rows)


def kron_all(povms: list[np.ndarray]) -> np.ndarray:
    return np.array([kron(each) for each in product(*povms)])


def state_data(rho: np.ndarray, faults: Faults, has_plates: bool, shots: int, rng: np.random.Generator) -> kf.Counts:
    if not has_plates:
        return kf.Counts.from_pauli(table(rho, faults, "XYZ", shots, rng), reverse="none")
    arms = [""] if len(faults) == 1 else ["_a", "_b"]
    lines = [
        [*(f"{name}{arm}" for arm in arms for name in ("hwp", "qwp")), *map("".join, product("TR", repeat=len(arms)))]
    ]
    for angles, counts in zip(
        product(PLATE_ANGLES, repeat=len(arms)), table(rho, faults, PLATE_ANGLES, shots, rng), strict=True
    ):
        lines.append([*np.ravel(angles), *counts])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "plates.csv")
        path.write_text("\n".join(",".join(map(str, line)) for line in lines))
        return kf.read(path, plates="hwp,qwp", reverse="none")


def process_data(channel: Callable, faults: Faults, shots: int, rng: np.random.Generator) -> kf.Counts:
    def sent(label: str, own: dict[str, float]) -> np.ndarray:
        wrong = own.get("preparation", 0)
        return (1 - 2 * wrong) * pulsed(label, "input ", own) + wrong * np.eye(2)

    labels = list(map("".join, product("HVDR", repeat=len(faults))))
    outputs = (channel(kron(list(map(sent, label, faults, strict=True)))) for label in labels)
    return kf.Counts.from_process(labels, [table(rho, faults, "XYZ", shots, rng) for rho in outputs], reverse="none")


def unitary(size: int, rng: np.random.Generator) -> np.ndarray:
    return np.linalg.qr(rng.normal(size=(size, 2 * size)).view(complex)).Q


def new_state(size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
    ket = unitary(size, rng)[0]
    noise = rng.choice([0.005, 0.05, 0.2])
    rho = (1 - noise) * outer(ket) + noise * random_matrix(size, size, rng)
    return ket, rho, (ket.conj() @ rho @ ket).real


def calibrated(kind: str, rng: np.random.Generator) -> Iterator:
    qubits = int(rng.integers(1, 3))
    size = 2**qubits
    shots = int(rng.choice([100, 1000, 30_000]))
    faults = [{name: rng.uniform(*span) for name, span in FAULTS[kind].items()} for _ in range(qubits)]
    can_be_unknown = kind == "retardance" or (kind == "efficiency" and qubits == 2)
    probes = rng.choice(
        ["known", "pure", "unknown"] if can_be_unknown else ["known", "pure"] if kind == "readout" else ["known"]
    )
    yield {"apparatus": kind, "probes": str(probes), "qubits": str(qubits), "shots": str(shots)}
    if kind in OF_INPUTS:
        calibration = kf.calibrate(process_data(lambda rho: rho, faults, shots, rng), kind)
        gate = unitary(size, rng)
        data = process_data(
            lambda rho: 0.95 * gate @ rho @ gate.conj().T + 0.05 * np.eye(size) / size, faults, shots, rng
        )
        fidelity = kf.fit_process(kf.with_apparatus(data, calibration=calibration)).fidelity(gate)
        truth = 0.95 + 0.05 / size**2
    else:
        states = [outer(unitary(size, rng)[0]) for _ in range(rng.integers(6, 13))]
        states = [0.9 * each + 0.1 * np.eye(size) / size if probes == "unknown" else each for each in states]
        runs = [state_data(each, faults, kind in OF_PLATES, shots, rng) for each in states]
        names = list(FAULTS[kind])
        calibration = kf.calibrate(
            runs, names, probes=states if probes == "known" else None, pure=bool(probes == "pure")
        )
        ket, rho, truth = new_state(size, rng)
        data = state_data(rho, faults, kind in OF_PLATES, shots * int(rng.choice([1, 30])), rng)
        fidelity = kf.fit_state(kf.with_apparatus(data, calibration=calibration)).fidelity(ket)
    yield calibration
    yield "fidelity, calibrated", fidelity, truth
    for qubit, own in enumerate(faults):
        estimates = ((name, calibration[f"q{qubit} {name}"], value) for name, value in own.items())
        yield from (each for each in estimates if each[1].determined)


def sound(rng: np.random.Generator) -> Iterator:
    """Nothing is wrong, so the verdict should name nothing."""
    qubits = int(rng.integers(1, 3))
    shots = int(rng.choice([100, 1000, 30_000]))
    yield {"apparatus": "sound", "qubits": str(qubits), "shots": str(shots)}
    ket, rho, truth = new_state(2**qubits, rng)
    fit = kf.fit_state(state_data(rho, [{}] * qubits, rng.random() < 0.5, shots, rng))
    yield fit
    yield "fidelity", fit.fidelity(ket), truth


def detector(rng: np.random.Generator) -> Iterator:
    size = int(rng.integers(2, 4))
    shots = int(rng.choice([100, 1000, 30_000]))
    yield {"apparatus": "detector", "shots": str(shots)}
    blur = rng.choice([0, 0.1])
    povm = np.array(
        [
            (1 - blur) * outer(row) + blur * (row.conj() @ row) * np.eye(size) / size
            for row in unitary(2 * size**2, rng)[:, :size]
        ]
    )

    def counts(rho: np.ndarray, number: int) -> np.ndarray:
        return rng.multinomial(number, np.einsum("kab,ba->k", povm, rho).real.clip(min=0))

    probes = [unitary(size, rng)[0] for _ in range(3 * size**2)]
    fit = kf.fit_detector([counts(outer(each), shots) for each in probes], probes)
    yield fit
    ket, rho, truth = new_state(size, rng)
    yield "chance of an outcome", fit.probability(0, rho), np.trace(povm[0] @ rho).real
    yield (
        "fidelity, calibrated",
        kf.fit_state(fit.counts(counts(rho, shots * int(rng.choice([3, 100]))))).fidelity(ket),
        truth,
    )


def iq_points(rng: np.random.Generator) -> Iterator:
    qubits = int(rng.integers(1, 3))
    shots = int(rng.choice([200, 3000]))
    yield {"apparatus": "IQ points", "qubits": str(qubits), "shots": str(shots)}
    apart = rng.uniform(2, 5, qubits) * np.exp(2j * np.pi * rng.random(qubits))

    def points(bits: np.ndarray) -> np.ndarray:
        still_up = bits * np.minimum(1, rng.exponential(15, bits.shape))  # some decay during the readout
        return still_up * apart + rng.normal(size=(len(bits), 2 * qubits)).view(complex)

    ket, rho, truth = new_state(2**qubits, rng)
    counts = table(rho, [{}] * qubits, "XYZ", shots, rng)
    bits = np.repeat(np.tile(list(product((0, 1), repeat=qubits)), (len(counts), 1)), counts.ravel(), axis=0)
    bases = np.repeat(list(product(range(3), repeat=qubits)), shots, axis=0)
    fit = kf.fit_state(
        kf.read_iq(bases, points(bits), *(points(np.full((2000, qubits), bit)) for bit in (0, 1)), reverse="none")
    )
    yield fit
    yield "fidelity, calibrated", fit.fidelity(ket), truth


def budget(rng: np.random.Generator) -> Iterator:
    """A gate with a rotation, dephasing and damping, each of which is absent in a third of the draws."""
    qubits = int(rng.integers(1, 3))
    size = 2**qubits
    shots = int(rng.choice([300, 10_000]))
    yield {"apparatus": "error budget", "qubits": str(qubits), "shots": str(shots)}
    angle, dephasing, damping = rng.uniform([-0.3, 0, 0], [0.3, 0.08, 0.08]) * (rng.random(3) > 1 / 3)
    codes = [*rng.integers(4, size=qubits - 1), rng.integers(1, 4)]
    axis = kron(PAULIS[codes])
    one = np.eye(size)
    generator = -0.5j * angle * (np.kron(axis, one) - np.kron(one, axis.T))
    for jump, rate in ((PAULIS[3], -np.log1p(-dephasing) / 2), (np.eye(2, k=1), -np.log1p(-damping))):
        jump = np.kron(jump, np.eye(size // 2))
        square = jump.conj().T @ jump
        generator += rate * (np.kron(jump, jump.conj()) - (np.kron(square, one) + np.kron(one, square.T)) / 2)
    gate = unitary(size, rng)
    channel = expm(generator) @ np.kron(gate, gate.conj())
    fit = kf.fit_process(
        process_data(lambda rho: (channel @ rho.ravel()).reshape(size, size), [{}] * qubits, shots, rng)
    )
    yield fit
    found = fit.error_budget(gate)
    best = expm(-0.5j * angle * axis) @ gate  # the nearest unitary, to second order in the small errors
    own, nearest = (np.vdot(np.kron(each, each.conj()), channel).real / size**2 for each in (gate, best))
    yield "coherent" if angle else "coherent, if none", found.coherent, nearest - own
    yield "incoherent", found.incoherent, 1 - nearest
    yield (
        "diamond distance",
        found.diamond_distance,
        kf.diamond_distance(gate, kf.Channel(channel, "superoperator-rows")),
    )
    yield "rotation", found.term(f"rotation about {''.join('IXYZ'[code] for code in codes)}"), angle
    yield "dephasing", found.term("dephasing of qubit 0"), dephasing
    yield "damping", found.term("damping of qubit 0"), damping


KINDS = (*(partial(calibrated, kind) for kind in FAULTS), sound, detector, iq_points, budget, budget)
