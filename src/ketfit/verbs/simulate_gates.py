"""Data from a known gate: counts for process tomography, or ket pairs."""

from collections.abc import Sequence
from dataclasses import replace
from math import isqrt, prod

import numpy as np
from numpy.typing import ArrayLike

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.pairs import KetPairs
from ketfit.data.qudits import checked_dims
from ketfit.data.simulation import (
    checked_shots,
    design_of_qudits,
    draw,
    effects_design,
    generator,
    is_named,
    named_design,
)
from ketfit.errors import DataError, number_between, option, whole_number
from ketfit.limits import require_memory, require_qubits
from ketfit.quantum.channels import choi_ket, trace_output, transmissions, unitary_of_ket
from ketfit.quantum.conventions import ket_letters, words
from ketfit.quantum.gates import random_unitary
from ketfit.quantum.states import add_noise, checked_noise, density_matrix, is_haar
from ketfit.targets.gates import Gate, resolve_gate

_USUAL_INPUTS = "HVDR"


def simulate_process(
    gate: Gate,
    qubits: int | None = None,
    *,
    dims: ArrayLike | None = None,
    inputs: str | Sequence[object] = _USUAL_INPUTS,
    povm: str | Sequence[str] | Array = "pauli",
    shots: int = 1000,
    noise: float = 0.0,
    noise_model: str = "white",
    seed: int = 0,
) -> Counts:
    """Draw counts from a known gate, followed by noise.

    Args:
        gate: Any gate, or "haar" for `random_unitary(2ⁿ, seed=seed)`.
        dims: For qudits, as in `simulate`. Each is then sent in as every level j, and as every j + k and j + ik.
        inputs: A string of ket letters, each prepared on each qubit, or a list of states.
        povm: As in `simulate`. A lossy channel needs "projectors".
        qubits, shots, noise, noise_model, seed: As in `simulate`.

    >>> import ketfit as kf
    >>> kf.simulate_process("h", shots=100).total
    1200.0
    """
    choi = noisy_channel(gate, qubits, dims=dims, noise=noise, noise_model=noise_model, seed=seed)
    size = isqrt(len(choi))
    shots = checked_shots(shots)
    rng = generator(seed)
    if dims is not None:
        if qubits is not None or not isinstance(inputs, str) or inputs != _USUAL_INPUTS:
            raise DataError("with dims, qubits and inputs have no effect")
        return draw(design_of_qudits(dims, povm, shots, process=True), choi, rng, shots)
    count = size.bit_length() - 1
    if not is_named(povm):
        each = effects_design(povm, shots, of_qubits=isinstance(inputs, str) or qubits is not None)
    elif size == 2**count:
        each = named_design(povm, None, count, shots, rng)
    else:
        raise DataError(f"a gate of dimension {size} does not act on qubits; give inputs and povm as arrays")
    if each.noise.fixes_totals and np.abs(trace_output(choi, size) - np.eye(size)).max() > 1e-6:
        raise DataError(f"this channel does not preserve the trace; count its loss with {option('povm', 'projectors')}")
    states = words(ket_letters(inputs), count) if isinstance(inputs, str) else inputs
    require_memory(100 * len(states) * each.measurement.rows, "simulating this process")
    design = Counts.from_process(states, [each] * len(states), reverse="none")
    return draw(design.tabulated, choi, rng, shots).with_provenance(conventions=each.conventions)


def noisy_channel(
    gate: Gate,
    qubits: int | None = None,
    *,
    dims: ArrayLike | None = None,
    noise: float = 0.0,
    noise_model: str = "white",
    seed: int = 0,
) -> Array:
    """The Choi matrix that `simulate_process` measures. A lossy one is scaled to pass its best input whole.

    Args:
        gate, qubits, dims, noise, noise_model, seed: As in `simulate_process`.

    >>> import ketfit as kf
    >>> kf.noisy_channel("i", noise=0.2).diagonal().real
    array([0.9, 0.1, 0.1, 0.9])
    """
    state = _ideal(gate, qubits, seed) if dims is None else _of_size(gate, prod(checked_dims(dims)), seed)
    require_memory(100 * len(state) ** 2, "the gate's Choi matrix")
    size = isqrt(len(state))
    state = density_matrix(state)
    model, strength = checked_noise(noise, noise_model)
    if model == "white":
        state = (1 - strength) * state + strength * np.kron(trace_output(state, size), np.eye(size) / size)
    else:
        state = add_noise(state, model, strength, skip=size.bit_length() - 1)
    return state / transmissions(state, size)[0]


def simulate_pairs(
    gate: Gate, qubits: int | None = None, *, pairs: int = 100, noise: float = 0.0, seed: int = 0
) -> KetPairs:
    """Haar-random kets and their images under a unitary, each with a random global phase.

    Args:
        gate, qubits, seed: As in `simulate_process`.
        pairs: How many.
        noise: The mean infidelity of an output, from a random error added to it.

    >>> import ketfit as kf
    >>> kf.simulate_pairs("cnot", pairs=10).outputs.shape
    (10, 4)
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
    return unitary_of_ket(state)


def _ideal(gate: Gate, qubits: int | None, seed: int) -> Array:
    if qubits is not None:
        qubits = whole_number("qubits", qubits, 1)
        require_qubits(qubits)
        return _of_size(gate, 2**qubits, seed)
    if is_haar(gate):
        raise DataError(f"a random gate comes in every size; say how many qubits, as with {option('qubits', 2)}")
    return resolve_gate(gate, None)


def _of_size(gate: Gate, size: int, seed: int) -> Array:
    return choi_ket(random_unitary(size, seed=seed)) / size**0.5 if is_haar(gate) else resolve_gate(gate, (size, size))
