"""Data from a known gate: counts for process tomography, or ket pairs."""

from collections.abc import Sequence
from dataclasses import replace
from math import isqrt

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.pairs import KetPairs
from ketfit.data.simulation import draw, effects_design, generator, is_named, named_design
from ketfit.errors import DataError, number_between, whole_number
from ketfit.limits import require_memory, require_qubits
from ketfit.quantum.channels import choi_ket, trace_output, transmissions
from ketfit.quantum.conventions import ket_letters, words
from ketfit.quantum.gates import random_unitary
from ketfit.quantum.states import add_noise, checked_noise, density_matrix, is_haar
from ketfit.targets.gates import Gate, resolve_gate


def simulate_process(
    gate: Gate,
    qubits: int | None = None,
    *,
    inputs: str | Sequence[object] = "HVDR",
    povm: str | Sequence[str] | Array = "pauli",
    shots: int = 1000,
    noise: float = 0.0,
    noise_model: str = "white",
    seed: int = 0,
) -> Counts:
    """Draw counts from `gate`, or "haar" for `random_unitary(2ⁿ, seed=seed)`, followed by noise.

    `inputs` is a string of ket letters, each prepared on each qubit, or a list of states. The other arguments
    are those of `simulate`. A lossy channel needs `povm="projectors"`.
    """
    choi = noisy_channel(gate, qubits, noise=noise, noise_model=noise_model, seed=seed)
    size = isqrt(len(choi))
    shots = whole_number("shots", shots, 1)
    rng = generator(seed)
    count = size.bit_length() - 1
    if not is_named(povm):
        each = effects_design(povm, shots)
    elif size == 2**count:
        each = named_design(povm, None, count, shots, rng)
    else:
        raise DataError(f"a gate of dimension {size} does not act on qubits; give inputs and povm as arrays")
    if each.exposure is None and np.abs(trace_output(choi) - np.eye(size)).max() > 1e-6:
        raise DataError('this channel does not preserve the trace; count its loss with povm="projectors"')
    states = words(ket_letters(inputs), count) if isinstance(inputs, str) else inputs
    require_memory(100 * len(states) * each.measurement.rows, "simulating this process")
    design = Counts.from_process(states, [each] * len(states), reverse="none")
    return replace(draw(design.tabulated, choi, rng, shots), notes=(), simulated=True, conventions=each.conventions)


def noisy_channel(
    gate: Gate, qubits: int | None = None, *, noise: float = 0.0, noise_model: str = "white", seed: int = 0
) -> Array:
    """The Choi matrix that `simulate_process` measures. A lossy one is scaled to pass its best input whole."""
    state = _ideal(gate, qubits, seed)
    require_memory(100 * len(state) ** 2, "the gate's Choi matrix")
    size = isqrt(len(state))
    state = density_matrix(state)
    model, strength = checked_noise(noise, noise_model)
    if model == "white":
        state = (1 - strength) * state + strength * np.kron(trace_output(state), np.eye(size) / size)
    else:
        state = add_noise(state, model, strength, skip=size.bit_length() - 1)
    return state / transmissions(state)[0]


def simulate_pairs(
    gate: Gate, qubits: int | None = None, *, pairs: int = 100, noise: float = 0.0, seed: int = 0
) -> KetPairs:
    """Haar-random kets and their images under a unitary, each with a random global phase.

    `noise` is the mean infidelity of an output, from a random error added to it.
    """
    unitary = ideal_unitary(gate, qubits, seed)
    count = whole_number("pairs", pairs, 1)
    size = len(unitary)
    rng = generator(seed)
    noise = number_between("noise", noise, 0, 1)
    require_memory(128 * count * size, f"{count:,} pairs")
    kets, errors = rng.normal(size=(2, count, 2 * size)).view(complex)
    kets /= np.linalg.norm(kets, axis=1, keepdims=True)
    images = kets @ unitary.T
    errors -= np.vecdot(images, errors)[:, None] * images
    images = np.sqrt(1 - noise) * images + np.sqrt(noise) * errors / np.linalg.norm(errors, axis=1, keepdims=True)
    phases = np.exp(2j * np.pi * rng.random((count, 1)))
    return replace(KetPairs.checked(kets, images * phases), simulated=True)


def ideal_unitary(gate: Gate, qubits: int | None, seed: int) -> Array:
    state = _ideal(gate, qubits, seed)
    if state.ndim != 1:
        raise DataError("ket pairs need a unitary gate")
    return state.reshape(isqrt(len(state)), -1).T * len(state) ** 0.25


def _ideal(gate: Gate, qubits: int | None, seed: int) -> Array:
    if qubits is not None:
        qubits = whole_number("qubits", qubits, 1)
        require_qubits(qubits)
    if not is_haar(gate):
        return resolve_gate(gate, qubits and 2**qubits)
    if qubits is None:
        raise DataError("a random gate comes in every size; say how many qubits, with --qubits")
    return choi_ket(random_unitary(2**qubits, seed=seed)) / 2 ** (qubits / 2)
