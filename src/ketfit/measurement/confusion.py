"""Readout error and crosstalk: a matrix C[seen, true] that mixes the effects of a setting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ketfit.arrays import Array, numeric, require_all
from ketfit.errors import DataError
from ketfit.limits import require_memory
from ketfit.measurement.base import Measurement
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import QubitEffects
from ketfit.quantum.kronecker import Kronecker

_JOINT_DRAWS = 100  # random directions stand for a joint matrix's 4ⁿ, and give its variance to 14%
_SINGULAR = 1e6  # a condition number at which outcomes can no longer be told apart
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Confusion:
    """`matrices` has shape (n, 2, 2), one for each qubit, or (1, 2ⁿ, 2ⁿ) for all together.

    `shots`, of the same shape less the middle axis, are those behind each column, if it was calibrated.
    """

    matrices: Array
    shots: Array | None = None

    @classmethod
    def checked(cls, name: str, values: object, qubits: int) -> Confusion:
        array = numeric(name, values, real=True).astype(float)
        if array.shape == (2, 2):
            array = np.tile(array, (qubits, 1, 1))
        elif array.shape == (2**qubits,) * 2:
            array = array[None]
        elif array.shape != (qubits, 2, 2):
            raise DataError(f"expected {name} of shape (2, 2), ({qubits}, 2, 2) or (2ⁿ, 2ⁿ), got {array.shape}")
        require_all(array >= 0, name, array, "zero or more")
        if np.linalg.cond(array).max() > _SINGULAR:
            raise DataError(f"expected {name} to keep the outcomes apart, got a matrix with no inverse")
        return cls(array)

    @property
    def is_joint(self) -> bool:
        return self.matrices.shape[1] > 2

    @property
    def loses_nothing(self) -> bool:
        return bool(np.abs(self.matrices.sum(axis=1) - 1).max() < _ROUNDING)

    @property
    def is_diagonal(self) -> bool:
        return not (self.matrices * (1 - np.eye(self.matrices.shape[1]))).any()

    @property
    def joint(self) -> Array:
        """Shape (2ⁿ, 2ⁿ)."""
        return reduce(np.kron, self.matrices)

    def after(self, earlier: Confusion) -> Confusion:
        if self.matrices.shape == earlier.matrices.shape:
            return Confusion(self.matrices @ earlier.matrices)
        return Confusion((self.joint @ earlier.joint)[None])

    def inverse(self) -> Confusion:
        return Confusion(np.linalg.inv(self.matrices))

    def on_table(self, table: Array) -> Array:
        """The seen probabilities for true ones of shape (settings, 2ⁿ)."""
        return Kronecker(list(self.matrices)).apply(table)

    def of_qubits(self, qubits: Sequence[int]) -> Confusion:
        if self.is_joint:
            raise DataError(
                "a joint readout matrix ties the qubits together. Give one for each qubit, or calibrate fewer states"
            )
        return Confusion(self.matrices[qubits], None if self.shots is None else self.shots[qubits])

    def applied_to(self, product: Product, inputs: int) -> Measurement:
        """The same rows as the detectors see them. A projector counted alone is outcome 0 beside its complement."""
        outputs = product.qubits[inputs:]
        if not self.is_joint:
            mixed = [_mixed(qubit, matrix) for qubit, matrix in zip(outputs, self.matrices, strict=True)]
            return product.with_qubits([*product.qubits[:inputs], *mixed])
        require_memory(64 * product.rows * product.dimension**2, "a joint confusion matrix", "Give one for each qubit")
        seen = product.outcome_numbers(inputs)
        effects = np.zeros((product.rows, product.dimension, product.dimension), complex)
        for true, bits in enumerate(np.ndindex((2,) * len(outputs))):
            ideal = [_mixed(qubit, np.eye(2)[[bit, bit]]) for qubit, bit in zip(outputs, bits, strict=True)]
            weights = self.matrices[0, seen, true, None, None]
            effects += weights * product.with_qubits([*product.qubits[:inputs], *ideal]).matrices()
        return Matrices(effects, product.dims, product.setting)

    def column_errors(self) -> Array:
        """For one matrix a qubit: the standard error of each column's entries, shape (n, 2)."""
        assert self.shots is not None
        return np.sqrt(self._shares.prod(axis=1) / self.shots)

    @property
    def _shares(self) -> Array:
        """With one more shot spread over each column, so that an entry that was never seen has an error too."""
        assert self.shots is not None
        return (self.matrices * self.shots[:, None] + 1 / self.matrices.shape[1]) / (self.shots[:, None] + 1)

    def errors(self, table: Array, rng: np.random.Generator) -> Iterator[Array]:
        """Changes to the seen probabilities, (settings, 2ⁿ), whose squares sum to the calibration's covariance."""
        assert self.shots is not None
        size = self.matrices.shape[1]
        shares = self._shares
        inverses = np.linalg.inv(self.matrices)
        if self.is_joint:
            for _ in range(_JOINT_DRAWS):
                noise = rng.normal(size=(size, size)) * np.sqrt(shares[0] / self.shots[0] / _JOINT_DRAWS)
                yield table @ ((noise - shares[0] * noise.sum(axis=0)) @ inverses[0]).T
            return
        for (qubit, true), error in np.ndenumerate(self.column_errors()):
            change = np.outer([1, -1], inverses[qubit, true]) * error
            yield Kronecker([change if q == qubit else np.eye(2) for q in range(len(inverses))]).apply(table)


def _mixed(qubit: QubitEffects, matrix: Array) -> QubitEffects:
    own = matrix[qubit.outcome, qubit.outcome, None, None]
    other = matrix[qubit.outcome, 1 - qubit.outcome, None, None]
    return replace(qubit, effects=own * qubit.effects + other * (np.eye(2) - qubit.effects))
