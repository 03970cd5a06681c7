"""Gate sets drawn at random, for audit.py. They are simulated here, with none of ketfit's code but its plans."""

import re
from collections.abc import Iterator
from functools import cache, reduce
from itertools import product

import numpy as np
from random_experiments import PAULIS, kron
from scipy.linalg import expm

import ketfit as kf

# Each gate is exp(-iθG/2), as (G, θ).
X, Y, Z = PAULIS[1:]
ONE = np.eye(2)
GATES = {
    1: {"Gx": (X, np.pi / 2), "Gy": (Y, np.pi / 2), "Gi": (Z, 0)},
    2: {
        "Gxpi2:0": (np.kron(X, ONE), np.pi / 2),
        "Gypi2:0": (np.kron(Y, ONE), np.pi / 2),
        "Gxpi2:1": (np.kron(ONE, X), np.pi / 2),
        "Gypi2:1": (np.kron(ONE, Y), np.pi / 2),
        "Gcnot:0:1": (np.kron(ONE - Z, ONE - X) / 2, np.pi),
    },
}


@cache
def plan(qubits: int, longest: int) -> kf.GateSetPlan:
    return kf.plan_gate_set(list(GATES[qubits]), longest)


def transfer(kraus: list[np.ndarray]) -> np.ndarray:
    size = len(kraus[0])
    strings = np.array([kron(each) for each in product(PAULIS, repeat=size // 2)])
    return sum(np.einsum("iab,jba->ij", strings, each @ strings @ each.conj().T).real for each in kraus) / size


def noisy_gates(qubits: int, errors: dict[str, float], noise: float, damping: float) -> dict[str, np.ndarray]:
    """Each over-rotated by its error, and then depolarised and damped."""
    decay = transfer([np.diag([1, np.sqrt(1 - damping)]), np.sqrt(damping) * np.eye(2, k=1)])
    after = reduce(np.kron, [decay] * qubits) * np.r_[1, [1 - noise] * (4**qubits - 1)]
    return {
        name: after @ transfer([expm(-0.5j * (angle + errors[name]) * axis)])
        for name, (axis, angle) in GATES[qubits].items()
    }


def chances(text: str, gates: dict[str, np.ndarray], qubits: int, readout: float) -> np.ndarray:
    state = reduce(np.kron, [[1, 0, 0, 0.99]] * qubits)
    for germ, power, single in re.findall(r"\(([^)]*)\)\^(\d+)|(G[^G(]+)", text):
        matrix = reduce(np.matmul, [gates[name] for name in re.findall("G[^G]+", germ or single)[::-1]])
        state = np.linalg.matrix_power(matrix, int(power or 1)) @ state
    effects = np.array([[1 - readout / 2, 1.5 * readout], [readout / 2, 1 - 1.5 * readout]]) @ [
        [0.5, 0, 0, 0.5],
        [0.5, 0, 0, -0.5],
    ]
    return (reduce(np.kron, [effects] * qubits) @ state).clip(min=0)


def data_of(
    texts: tuple[str, ...], gates_at: object, qubits: int, readout: float, shots: int, rng: np.random.Generator
) -> kf.Sequences:
    """`gates_at` gives the gates for each share of the experiment's duration."""
    rows = (chances(text, gates_at(number / len(texts)), qubits, readout) for number, text in enumerate(texts))
    return kf.Sequences.from_counts(
        {text: rng.multinomial(shots, row / row.sum()) for text, row in zip(texts, rows, strict=True)}
    )


def quantities(qubits: int, rng: np.random.Generator) -> Iterator:
    """The description of an experiment, its fit, and then (name, estimate, truth) for each quantity."""
    longest = int(rng.choice([16, 256, 4096] if qubits == 1 else [8, 32]))
    shots = int(rng.choice([20, 200, 2000]))
    most_error = np.radians(rng.choice([0.3, 5]))
    noise = float(rng.choice([1e-4, 3e-3]))
    readout = float(rng.choice([0, 0.01, 0.1]))
    kinds = {
        "longest": longest,
        "shots": shots,
        "over-rotation": f"{np.degrees(most_error):.1f}°",
        "noise": noise,
        "readout": readout,
    }
    yield {name: str(value) for name, value in kinds.items()}
    errors = {name: rng.uniform(-most_error, most_error) for name in GATES[qubits]}
    gates = noisy_gates(qubits, errors, noise, noise * rng.random())
    fit = kf.fit_gate_set(data_of(plan(qubits, longest).sequences, lambda _: gates, qubits, readout, shots, rng))
    yield fit
    ideal = noisy_gates(qubits, dict.fromkeys(errors, 0), 0, 0)
    for name, (_, angle) in GATES[qubits].items():
        turned = abs(angle + errors[name])
        yield "angle" + " of an idle gate" * (not angle), fit[name].rotation_angle(), min(turned, 2 * np.pi - turned)
        yield "infidelity", fit[name].error_budget().infidelity, 1 - np.vdot(ideal[name], gates[name]) / 4**qubits
    yield "SPAM error", fit.spam_error(), 1 - chances("", gates, qubits, readout)[0]
