"""The dual frame of a measurement: least-squares inversion, and what the settings leave open."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.arrays import Array
from ketfit.measurement.base import LinearMap, Measurement
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.product import Grid
from ketfit.quantum.hermitian import packed, unpacked
from ketfit.quantum.metrics import expectation, hermitian_part
from ketfit.quantum.pauli_basis import from_pauli, to_pauli

_DIRECT_OPERATIONS = 2**32  # rows × d⁴ up to which a pseudo-inverse is quick
_MAX_ITERATIONS = 3000  # conjugate gradients need about √(condition number)
_FLAT = 1e-9  # a singular value this far below the largest is rounding
_GRAM_ENTRIES = 64**2  # of a matrix, up to which the Gram matrix is diagonalised in seconds
_GRAM_BATCH = 2**22  # probabilities at a time
_FAINT = 1e-9  # an eigenvalue of the Gram matrix this far below the largest: a billion shots would not see it
_SOLVED = 1e-26  # the squared residual over the first: double precision gives no less
_SOLVED_IN_SINGLE = 1e-12  # the same in single precision. One unseen direction passes that with a chance of 1e-6 d
_QUICK_STEPS = 200  # reach it for a condition number of up to about 700
_ROUGHLY_SOLVED = 2e-6  # then leaves an error bar within a few per cent at worst
_DIVERGED = 1e8  # the squared residual over the least so far
_OPEN = 1e-6  # the share of an operator that may lie outside the measured span by rounding


@dataclass(frozen=True, eq=False)
class Frame:
    """The rows of `measurement` with their `weights` in least squares: 0 if not measured, and None for all alike."""

    measurement: Measurement
    weights: Array | None

    @cached_property
    def dual(self) -> LinearMap:
        """Operators Q_k for which Σ p_k Q_k is a least-squares solution of Tr(E_k ρ) = p_k.

        So `dual.adjoint` is linear inversion, and `dual.forward(O)` gives the weights w with
        Σ w_k p_k = Tr(Oρ). Rows that were not measured must be zero going in, and ignored coming out.
        """
        measurement = self.measurement
        if self.weights is None and measurement.exact_dual is not None:
            return measurement.exact_dual
        rows = measurement.rows
        entries = measurement.dimension**2
        if measurement.has_cheap_gram and entries <= _GRAM_ENTRIES:
            return _GramDual(self)
        if rows * entries * min(rows, entries) > _DIRECT_OPERATIONS or self._has_diagonal_gram:
            return _IterativeDual(self)
        effects = measurement.matrices()
        roots = np.sqrt(self.weighted(np.ones(rows)))
        design = packed(effects) * roots[:, None]
        return Matrices(unpacked((np.linalg.pinv(design, rtol=1e-10) * roots).T), measurement.dims)

    @cached_property
    def rough_dual(self) -> LinearMap:
        """`dual` to two or three digits, which is all that an error bar needs, where that is much faster."""
        return self._rough_dual if self._rough_dual and self.is_well_conditioned else self.dual

    @cached_property
    def is_well_conditioned(self) -> bool:
        """Whether a few steps in single precision have shown that no direction is unseen, or even weak."""
        return self._rough_dual is not None and self._rough_dual.solves(self._random_matrix())

    @cached_property
    def _rough_dual(self) -> _RoughDual | None:
        is_slow = isinstance(self.dual, _IterativeDual) and not self._has_diagonal_gram
        return _RoughDual(self) if is_slow and self.measurement.has_single_precision else None

    @cached_property
    def is_complete(self) -> bool:
        """Whether the settings determine every matrix."""
        if self.weights is None and isinstance(self.measurement, Grid):
            return all(np.linalg.matrix_rank(qubit.born, rtol=_FLAT) == 4 for qubit in self.measurement.qubits)
        return self.is_well_conditioned or bool(np.abs(self._unseen).max() < _OPEN)

    def determines(self, observable: Array) -> bool:
        """Whether `observable` is a combination of the measured effects."""
        if self.is_complete:
            return True
        return bool(abs(expectation(self._unseen, observable)) <= _OPEN * np.linalg.norm(observable))

    def open_paulis(self) -> Array:
        """The indices of the Pauli strings that the settings do not determine. For qubits only."""
        return np.flatnonzero(np.abs(to_pauli(self._unseen)) > 0.01 * _OPEN * np.sqrt(len(self._unseen)))

    def masked(self, values: Array) -> Array:
        return values if self.weights is None else values * (self.weights > 0)

    def weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights.astype(values.dtype, copy=False)

    def unmeasured_part(self, matrix: Array) -> Array:
        """What inversion loses of Hermitian matrices (..., d, d): their part outside the span of the effects."""
        return matrix - self.dual.adjoint(self.masked(self.measurement.forward(matrix)))

    @cached_property
    def _unseen(self) -> Array:
        """What inversion loses of a random matrix: something along every direction that is not measured."""
        return self.unmeasured_part(self._random_matrix())

    def _random_matrix(self) -> Array:
        shape = (self.measurement.dimension, 2 * self.measurement.dimension)
        return hermitian_part(np.random.default_rng(0).normal(size=shape).view(complex))

    @cached_property
    def inverse_diagonal(self) -> Array | None:
        """Of the Gram matrix in the Pauli basis, if that is cheap; with zeros for what is not measured."""
        diagonal = self.measurement.gram_diagonal(self.weighted(np.ones(self.measurement.rows)))
        if diagonal is None:
            return None
        return np.divide(1, diagonal, np.zeros_like(diagonal), where=diagonal > 1e-14 * diagonal[0])

    @property
    def _has_diagonal_gram(self) -> bool:
        bases = self.measurement.bases
        return bases != "" and not bases.strip("XYZT")


class _NormalDual(LinearMap):
    """The dual frame from the normal equations, whose matrix is G = Σ w_k |E_k⟫⟪E_k|."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._measurement = frame.measurement

    def forward(self, rho: Array) -> Array:
        return self._frame.weighted(self._measurement.forward(self._solve(rho)))

    def adjoint(self, weights: Array) -> Array:
        return self._solve(self._measurement.adjoint(self._frame.weighted(weights)))

    def _gram_times(self, matrix: Array) -> Array:
        weights = self._frame.weights

        def weigh(values: Array, rows: slice) -> Array:
            return values if weights is None else values * weights[rows].astype(values.dtype, copy=False)

        return self._measurement.sweep(matrix, weigh)

    @abstractmethod
    def _solve(self, right_side: Array) -> Array: ...


class _GramDual(_NormalDual):
    """By diagonalising G. That suits a mode, some of whose directions are seen far more faintly than others."""

    def __init__(self, frame: Frame) -> None:
        super().__init__(frame)
        entries = frame.measurement.dimension**2
        size = max(1, _GRAM_BATCH // (frame.measurement.rows + 4 * entries))
        batches = (np.eye(min(size, entries - start), entries, start) for start in range(0, entries, size))
        gram = np.concatenate([packed(self._gram_times(unpacked(batch))) for batch in batches])
        values, vectors = np.linalg.eigh(gram)
        is_seen = values > _FAINT * values[-1]
        self._values = values[is_seen]
        self._vectors = vectors[:, is_seen]

    def _solve(self, right_side: Array) -> Array:
        return unpacked((packed(right_side) @ self._vectors / self._values) @ self._vectors.T)


class _IterativeDual(_NormalDual):
    """By conjugate gradients.

    For products the Gram matrix's diagonal in the Pauli basis preconditions them. Whole Pauli and
    tetrahedral bases have no other entries, so one step solves those.
    """

    def _precondition(self, matrix: Array) -> Array:
        inverse = self._frame.inverse_diagonal
        if inverse is None:
            return matrix
        return from_pauli(to_pauli(matrix) * inverse.astype(matrix.real.dtype, copy=False))

    def _solve(self, right_side: Array) -> Array:
        if right_side.ndim > 2:
            return np.array([self._solve(matrix) for matrix in right_side])
        return self._descended(right_side.astype(complex), _SOLVED, _MAX_ITERATIONS)[0]

    def _descended(self, residual: Array, goal: float, steps: int) -> tuple[Array, bool]:
        """In the precision of the first `residual`; and whether its square fell by the factor `goal`."""
        solution = np.zeros_like(residual)
        best = np.zeros_like(residual)
        direction = self._precondition(residual)
        size = least = first = float(expectation(residual, direction))
        for _ in range(steps):
            # The residual grows without bound where the right side lies outside the measured span.
            if not goal * first < size < _DIVERGED * least:
                break
            image = self._gram_times(direction)
            curvature = float(expectation(direction, image))
            if curvature <= 0:
                break
            solution = solution + size / curvature * direction
            residual = residual - size / curvature * image
            preconditioned = self._precondition(residual)
            previous = size
            size = float(expectation(residual, preconditioned))
            direction = preconditioned + size / previous * direction
            if size < least:
                best = solution
                least = size
        return best, least <= goal * first


class _RoughDual(_IterativeDual):
    """In single precision, and only for a frame that `is_well_conditioned`."""

    def solves(self, right_side: Array) -> bool:
        """A random `right_side` has a share of every direction, so one that is weak would hold this up."""
        inverse = self._frame.inverse_diagonal
        sees_every_string = inverse is None or bool(inverse.all())
        return (
            sees_every_string and self._descended(right_side.astype(np.complex64), _SOLVED_IN_SINGLE, _QUICK_STEPS)[1]
        )

    def _solve(self, right_side: Array) -> Array:
        scale = np.abs(right_side).max()
        if right_side.ndim > 2 or not scale:
            return super()._solve(right_side)
        solution = self._descended((right_side / scale).astype(np.complex64), _ROUGHLY_SOLVED, _QUICK_STEPS)[0]
        return scale * solution.astype(complex)
