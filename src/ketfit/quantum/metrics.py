"""Functions of a density matrix.

Matrices have shape (..., d, d) and may carry batch axes. They are Hermitian with unit trace but need
not be positive, since linear inversion gives such matrices. Where a formula needs a square root or a
logarithm, it leaves out the eigenvalues that are negative.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from ketfit.arrays import Array, dagger, from_spectrum, namespace
from ketfit.quantum.conventions import PAULIS, pauli_matrix, projector

_ROUNDING_ERRORS = 45
"""An eigenvalue under this many machine epsilons counts as zero: 1e-14 in double precision, whose root is 1e-7."""

_YY = pauli_matrix("YY")
_TWO_AXES = np.array([pauli_matrix(first + second).conj().ravel() for first in "XYZ" for second in "XYZ"])


def _root(values: Array) -> Array:
    """Zero, with zero slope, for what is only rounding: its square root would be visible."""
    xp = namespace(values)
    real = values > _ROUNDING_ERRORS * np.finfo(values.dtype).eps
    return xp.where(real, xp.sqrt(xp.where(real, values, 1)), 0)


def square_root_factor(matrix: Array) -> Array:
    """B with B B† equal to the positive part of `matrix`."""
    values, vectors = namespace(matrix).linalg.eigh(matrix)
    return vectors * _root(values)[..., None, :]


def expectation(rho: Array, observable: Array) -> Array:
    """Tr(O ρ) for a Hermitian O."""
    return (observable.conj() * rho).real.sum(axis=(-2, -1))


def fidelity(rho: Array, target: Array) -> Array:
    """Squared fidelity: ⟨ψ|ρ|ψ⟩ for a ket of shape (d,), and (Tr √(√σ ρ √σ))² for a matrix σ."""
    if target.ndim == 1:
        return (rho @ target @ target.conj()).real
    factor = square_root_factor(target)
    values = namespace(rho, target).linalg.eigvalsh(dagger(factor) @ rho @ factor)
    return _root(values).sum(axis=-1) ** 2


def trace_distance(rho: Array, target: Array) -> Array:
    """½ Tr|ρ - σ|, for a target given as a ket or a matrix."""
    difference = rho - (projector(target) if target.ndim == 1 else target)
    return np.abs(np.linalg.eigvalsh(difference)).sum(axis=-1) / 2


def purity(rho: Array) -> Array:
    """Tr ρ²."""
    return expectation(rho, rho)


def shannon_entropy(values: Array) -> Array:
    """-Σ λ log₂ λ over the last axis: of eigenvalues, the von Neumann entropy in bits."""
    logs = np.log2(np.where(values > 0, values, 1))
    return 0.0 - (values * logs).sum(axis=-1)  # a bare minus would give -0.0 for a pure state


def entropy(rho: Array) -> Array:
    """-Tr ρ log₂ ρ."""
    return shannon_entropy(np.linalg.eigvalsh(rho))


def reduced(rho: Array, dims: Sequence[int], keep: Sequence[int]) -> Array:
    """The partial trace over all but the subsystems `keep`, which come out in the order given."""
    count = len(dims)
    size = prod(dims[part] for part in keep)
    columns = [count + part if part in keep else part for part in range(count)]
    tensor = rho.reshape(*rho.shape[:-2], *dims, *dims)
    kept = [*keep, *(count + part for part in keep)]
    traced = np.einsum(tensor, [..., *range(count), *columns], [..., *kept])
    return traced.reshape(*rho.shape[:-2], size, size)


def embedded(operator: Array, dims: Sequence[int], on: Sequence[int]) -> Array:
    """`operator` on the subsystems `on`, in that order, and the identity on the rest."""
    order = [*on, *(part for part in range(len(dims)) if part not in on)]
    whole = np.kron(operator, np.eye(prod(dims) // len(operator)))
    return reduced(whole, [dims[part] for part in order], np.argsort(order).tolist())


def depolarised(rho: Array, dims: Sequence[int], shares: Sequence[float]) -> Array:
    """With each subsystem replaced by white noise, with the chance in `shares`. The map is its own adjoint."""
    for part, share in enumerate(shares):
        size = dims[part]
        tensor = rho.reshape(-1, *(prod(dims[:part]), size, prod(dims[part + 1 :])) * 2)
        white = np.einsum("zaibcid,jk->zajbckd", tensor, np.eye(size) / size)
        rho = (1 - share) * rho + share * white.reshape(rho.shape)
    return rho


def negativity(rho: Array, dims: Sequence[int], side: Sequence[int]) -> Array:
    """The summed size of the negative eigenvalues of ρ transposed on `side`; ½ for a Bell state."""
    return signed_negativity(rho, dims, side).clip(min=0)


def signed_negativity(rho: Array, dims: Sequence[int], side: Sequence[int]) -> Array:
    """The same, or minus the least eigenvalue where none is negative."""
    tensor = rho.reshape(*rho.shape[:-2], *dims, *dims)
    for part in side:
        # Counted from the end, past any batch axes.
        row_axis = part - 2 * len(dims)
        column_axis = part - len(dims)
        tensor = tensor.swapaxes(row_axis, column_axis)
    values = np.linalg.eigvalsh(tensor.reshape(rho.shape))
    return 0.0 - values[..., 0] - values[..., 1:].clip(max=0).sum(axis=-1)


def concurrence(rho: Array) -> Array:
    """Wootters' max(0, λ₁ - λ₂ - λ₃ - λ₄) for two qubits, with λ² the spectrum of ρ (Y⊗Y) ρ* (Y⊗Y)."""
    return signed_concurrence(rho).clip(min=0)


def signed_concurrence(rho: Array) -> Array:
    """λ₁ - λ₂ - λ₃ - λ₄, which also shows how far a separable state is from being entangled."""
    factor = square_root_factor(rho)
    values = np.linalg.svd(factor.mT @ _YY @ factor, compute_uv=False)
    return 2 * values[..., 0] - values.sum(axis=-1)


def chsh_operator(theta: float) -> Array:
    """The observable S(θ) = E(0, θ) + E(0, -θ) + E(2θ, θ) - E(2θ, -θ), shape (4, 4).

    Angles are in radians on the Bloch sphere, from z towards x. Φ+ gives 3 cos θ - cos 3θ.
    """
    _, x, _, z = PAULIS

    def along(angle: float) -> Array:
        return np.cos(angle) * z + np.sin(angle) * x

    a = along(0)
    a2 = along(2 * theta)
    b = along(theta)
    b2 = along(-theta)
    return np.kron(a, b + b2) + np.kron(a2, b - b2)


def chsh_max(rho: Array) -> Array:
    """The largest S over all settings: 2 √(s₁² + s₂²), from the singular values of Tr(ρ σᵢ ⊗ σⱼ)."""
    correlations = (rho.reshape(-1, 16) @ _TWO_AXES.T).real.reshape(*rho.shape[:-2], 3, 3)
    squares = np.linalg.eigvalsh(correlations @ correlations.mT)
    return 2 * np.sqrt(squares[..., 1] + squares[..., 2])


def nearest_spectrum(values: Array) -> Array:
    """The probability vector nearest to ascending `values`: one shift for all, then a cut at zero."""
    # For each k, the shift that makes the k largest values sum to 1.
    sums = np.cumsum(values[..., ::-1], axis=-1)
    shifts = (sums - 1) / np.arange(1, values.shape[-1] + 1)
    return (values - shifts.max(axis=-1, keepdims=True)).clip(min=0)


def nearest_state(matrix: Array) -> Array:
    """The density matrix nearest to a Hermitian matrix in the Frobenius norm."""
    values, vectors = np.linalg.eigh(matrix)
    return hermitian_part(from_spectrum(nearest_spectrum(values), vectors))


def hermitian_part(matrix: Array) -> Array:
    return (matrix + dagger(matrix)) / 2
