"""Forms of a channel, and its figures of merit.

The Choi matrix is J = Σ |i⟩⟨j| ⊗ E(|i⟩⟨j|), with the input first and trace d.
Where a function takes a `size`, that is the input's, and the output may have another.
"""

from math import isqrt

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.quantum.metrics import expectation
from ketfit.quantum.pauli_basis import from_pauli, to_pauli

_ROUNDING = 1e-13  # relative to the largest eigenvalue
_LARGE_ENTRY = 0.7  # of the largest: below 1, so that noise does not decide between equal entries
_MOST_ASCENT_STEPS = 1000  # only a channel with no leading Kraus operator needs more than a few


def choi_ket(operator: Array) -> Array:
    """Σ |i⟩ ⊗ K|i⟩: shape (..., d, d) to (..., d²)."""
    return operator.mT.reshape(*operator.shape[:-2], -1)


def unitary_of_ket(ket: Array) -> Array:
    """From a unitary's Choi ket of unit length."""
    return ket.reshape(isqrt(len(ket)), -1).T * len(ket) ** 0.25


def choi_of_kraus(kraus: Array) -> Array:
    """From shape (k, d, d) to (d², d²)."""
    vectors = choi_ket(kraus)
    return vectors.T @ vectors.conj()


def kraus_of_choi(choi: Array, size: int) -> Array:
    """Orthogonal Kraus operators, largest first, shape (rank, output, input)."""
    values, vectors = np.linalg.eigh(choi)
    kept = np.flatnonzero(values > _ROUNDING * values[-1])[::-1]
    kets = (vectors[:, kept] * np.sqrt(values[kept])).T
    return np.array([without_phase(ket.reshape(size, -1).T) for ket in kets])


def without_phase(matrix: Array) -> Array:
    """`matrix` times the phase that makes its first large entry positive."""
    entry = matrix.flat[(np.abs(matrix) > _LARGE_ENTRY * np.abs(matrix).max()).argmax()]
    return matrix * abs(entry) / entry


def trace_output(matrix: Array, size: int) -> Array:
    """Tr_out, of shape (..., size, size)."""
    sides = (size, matrix.shape[-1] // size)
    return matrix.reshape(*matrix.shape[:-2], *sides, *sides).trace(axis1=-3, axis2=-1)


def transmissions(choi: Array, size: int) -> Array:
    """The chances of getting through, from the best input to the worst."""
    return np.linalg.eigvalsh(trace_output(choi, size))[::-1]


def keeping_trace(change: Array, size: int) -> Array:
    """The part of a `change` that leaves Tr_out as it is. For a state, `size` is 1."""
    outputs = change.shape[-1] // size
    lost = trace_output(change, size)[..., :, None, :, None] * (np.eye(outputs) / outputs)[:, None]
    return change - lost.reshape(change.shape)


def on_input(operator: Array, matrix: Array) -> Array:
    """(operator ⊗ I) matrix, for shapes (..., d, d) and (..., d², m)."""
    return (operator @ matrix.reshape(*matrix.shape[:-2], operator.shape[-1], -1)).reshape(matrix.shape)


def apply_channel(choi: Array, rho: Array) -> Array:
    """E(ρ) = Tr_in[(ρᵀ ⊗ I) J]."""
    return np.einsum("ij,iajb->ab", rho, choi.reshape((len(rho), len(choi) // len(rho)) * 2))


def chi_matrix(choi: Array) -> Array:
    """χ with E(ρ) = Σ χ_mn P_m ρ P_n, for the Pauli strings in the order II, IX, ...; its trace is 1."""
    basis = pauli_kets(len(choi))
    return basis.conj() @ choi @ basis.T


def pauli_transfer(choi: Array, size: int) -> Array:
    """The real matrix R_ij = Tr(P_i E(P_j)) / d."""
    input_transposed = _input_transposed(choi, size)
    return to_pauli(input_transposed).reshape(size**2, -1).T / size


def choi_of_chi(chi: Array) -> Array:
    """The inverse of `chi_matrix`."""
    basis = pauli_kets(len(chi))
    return basis.T @ chi @ basis.conj() * len(chi)


def choi_of_pauli_transfer(transfer: Array) -> Array:
    """The inverse of `pauli_transfer`."""
    output, size = (isqrt(side) for side in transfer.shape)
    return _input_transposed(from_pauli(transfer.T.ravel()), size) / output


def _input_transposed(choi: Array, size: int) -> Array:
    return choi.reshape((size, len(choi) // size) * 2).swapaxes(0, 2).reshape(choi.shape)


def pauli_kets(count: int) -> Array:
    """The Choi kets of the Pauli strings over d, as rows."""
    return choi_ket(from_pauli(np.eye(count))) / isqrt(count)


def unitarity(choi: Array) -> Array:
    """The squared norm of E between traceless matrices, over d² - 1: 1 for a unitary, and p² for depolarising by p."""
    size = isqrt(choi.shape[-1])
    inputs = trace_output(choi, size)
    outputs = choi.reshape(*choi.shape[:-2], size, size, size, size).trace(axis1=-4, axis2=-2)
    margins = (expectation(inputs, inputs) + expectation(outputs, outputs)) / size
    return (expectation(choi, choi) - margins + (inputs.trace(axis1=-2, axis2=-1).real / size) ** 2) / (size**2 - 1)


def polar(matrix: Array) -> Array:
    """The unitary nearest to `matrix`."""
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def nearest_unitary(choi: Array) -> Array:
    """The unitary of greatest process fidelity, by ascent from the leading Kraus operator."""
    return without_phase(ascended_unitary(choi, polar(kraus_of_choi(choi, isqrt(len(choi)))[0])))


def ascended_unitary(choi: Array, start: Array, within: float = 10 * _ROUNDING) -> Array:
    """The unitaries near `start` that have the greatest process fidelity, for Choi matrices of shape (..., d², d²)."""
    unitary = start
    for _ in range(_MOST_ASCENT_STEPS):
        previous = unitary
        unitary = polar(np.matvec(choi, choi_ket(unitary)).reshape(*choi.shape[:-2], *start.shape).mT)
        if np.abs(unitary - previous).max() < within:
            break
    return unitary


def average_fidelity(process_fidelity: float, dimension: int) -> float:
    """The mean fidelity over all pure inputs: (d F + 1) / (d + 1)."""
    return (dimension * process_fidelity + 1) / (dimension + 1)


def is_unitary(matrix: Array, tolerance: float) -> bool:
    return bool(np.abs(dagger(matrix) @ matrix - np.eye(len(matrix))).max() <= tolerance)
