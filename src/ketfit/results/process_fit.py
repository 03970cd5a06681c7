"""A fitted channel, and the quantities that follow from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketfit.apparatus.levels import ThirdLevel
from ketfit.arrays import Array, frozen
from ketfit.errors import DataError, expected, option, whole_number
from ketfit.estimators.gates.channel import ChannelMethod
from ketfit.quantum import channels, metrics
from ketfit.quantum.conventions import pauli_letters, pauli_matrix, pauli_name
from ketfit.quantum.rotation_angle import RotationAngle
from ketfit.quantum.states import density_matrix
from ketfit.results import cautions
from ketfit.results.error_budget import ErrorBudget
from ketfit.results.estimate import Estimate
from ketfit.results.fit import Fit
from ketfit.statistics.interval import Quantity
from ketfit.statistics.survival import survival
from ketfit.targets.gates import Gate, is_on_lowest_levels, resolve_gate
from ketfit.targets.states import Target, resolve_state
from ketfit.toolkits.wires import rewired


@dataclass(frozen=True, eq=False, repr=False)
class ProcessFit(Fit):
    """The result of `fit_process`. Print it for a summary.

    >>> import ketfit as kf
    >>> fit = kf.fit_process(kf.simulate_process("h", noise=0.2, shots=10**6))
    >>> fit.choi.shape, round(fit.average_fidelity("h").value, 2)
    ((4, 4), 0.9)
    """

    kind = "process"
    method: ChannelMethod

    @property
    def dimension(self) -> int:
        """That of the input."""
        return self.data.space.input_size

    @property
    def is_square(self) -> bool:
        """Whether the output has the size of the input."""
        return self.dimension == self.data.space.output_size

    @property
    def counts_leakage(self) -> bool:
        """Whether the shots that leaked are known, and so the absolute loss."""
        data = self.data
        has_third_level = any(isinstance(part, ThirdLevel) for part in data.setup.parts)
        return data.leaked is not None and (data.noise.fixes_totals or has_third_level)

    @property
    def is_conditional(self) -> bool:
        """Whether `fidelity` describes only the shots that arrived."""
        return not self._has_absolute_loss and (self.method.lossy or self.data.leaked is not None)

    @cached_property
    def choi(self) -> Array:
        """Σ |i⟩⟨j| ⊗ E(|i⟩⟨j|), input first, with trace d. A lossy channel is scaled to pass its best input whole."""
        state = self.solution.state.matrix
        scale = 1 / channels.transmissions(state, self.dimension)[0] if self.method.lossy else self.dimension
        return frozen(state * scale)

    @cached_property
    def kraus(self) -> Array:
        """Orthogonal Kraus operators, largest first, shape (rank, output, input)."""
        return frozen(channels.kraus_of_choi(self.choi, self.dimension))

    @property
    def chi(self) -> Array:
        """χ with E(ρ) = Σ χ_mn P_m ρ P_n, for the Pauli strings in the order II, IX, IY, IZ, XI, ..."""
        self.data.space.require_qubits("the χ matrix")
        self._require_square("the χ matrix")
        return channels.chi_matrix(self.choi)

    @property
    def pauli_transfer(self) -> Array:
        """The real matrix R_ij = Tr(P_i E(P_j)) / d, in the same order."""
        self.data.space.require_qubits("the Pauli transfer matrix")
        return channels.pauli_transfer(self.choi, self.dimension)

    @property
    def mueller(self) -> Array:
        """For one qubit: the matrix that acts on the Stokes vector (H + V, H - V, D - A, R - L), with the data's R."""
        if self.data.factors != (2, 2):
            raise DataError(f"a Mueller matrix needs a process on one qubit, and this is {self.data.space}")
        stokes = np.eye(4)[[0, 3, 1, 2]] * [1, 1, -1 if self.data.conventions.conjugates else 1, 1]
        return stokes @ self.pauli_transfer @ stokes.T

    @property
    def transmissions(self) -> Array:
        """The chances of getting through, from the best input to the worst and relative to the best."""
        return channels.transmissions(self.choi, self.dimension)

    @cached_property
    def nearest_unitary(self) -> Array:
        """The unitary of greatest process fidelity, up to a global phase."""
        self._require_square("a unitary")
        return frozen(channels.nearest_unitary(self.choi))

    @cached_property
    def log_likelihood(self) -> float:
        """As for a state, with the probabilities Tr[(ρᵀ ⊗ E) J]."""
        return float(self.method.as_fitted(self.data).log_likelihood(self.solution.state.matrix))

    def apply(self, state: Target) -> Array:
        """The density matrix E(ρ)."""
        self.data.space.require_like(state, of_inputs=True)
        given = resolve_state(state, self.data.factors[: self.data.inputs], self.data.conventions)
        return channels.apply_channel(self.choi, density_matrix(given))

    def choi_of(self, gate: Gate) -> Array:
        """The Choi matrix of a target, as this fit takes it."""
        return density_matrix(self._target(gate)) * self.dimension

    def z_phases(self, gate: Gate) -> Array:
        """φ for each qubit, in radians, such that the channel is closest to `gate` followed by ⊗ diag(1, e^(iφ))."""
        return self._z_rotated(self._target(gate))[0]

    def fidelity(self, gate: Gate = None, *, up_to_z: bool = False) -> Estimate:
        """The process fidelity. For a lossy fit whose leaked shots were counted, those count as failures."""
        if self.acts_on_lowest_levels(gate):
            return self.error_budget(gate, up_to_z=up_to_z).infidelity.mapped(lambda infidelity: 1 - infidelity)
        conditional = self.conditional_fidelity(gate, up_to_z=up_to_z)
        if not self._has_absolute_loss:
            return conditional
        return conditional.combined(self.survival(), lambda fidelity, share: fidelity * share)

    def conditional_fidelity(self, gate: Gate, *, up_to_z: bool = False) -> Estimate:
        """That of the shots that arrived: the squared fidelity of the two Choi matrices, each over its trace."""
        target = self._target(gate)
        target = self._z_rotated(target)[1] if up_to_z else target
        found = self.solution.state.fidelity(target)
        if target.ndim == 2:
            return self._mixed_fidelity(found, target)
        return self._linear(found, 0, 1, lambda: density_matrix(target))

    def average_fidelity(self, gate: Gate = None, *, up_to_z: bool = False) -> Estimate:
        """(d F + s) / (d + 1), for the process fidelity F and the share s of the shots that it counts as arrived.

        To a unitary, it is the mean fidelity over all inputs.
        """
        if self.acts_on_lowest_levels(gate):
            return self.error_budget(gate, up_to_z=up_to_z).average_fidelity()
        self._require_square("the average fidelity")
        conditional = self.conditional_fidelity(gate, up_to_z=up_to_z)
        average = conditional.mapped(lambda fidelity: channels.average_fidelity(fidelity, self.dimension))
        if not self._has_absolute_loss:
            return average
        return average.combined(self.survival(), lambda fidelity, share: fidelity * share)

    def error_budget(self, gate: Gate = None, *, up_to_z: bool = False) -> ErrorBudget:
        """Where the error against `gate` comes from. On qutrits, a gate of qubits acts on their lowest two levels."""
        survival = self.survival() if self.counts_leakage else None
        if self.acts_on_lowest_levels(gate):
            if up_to_z:
                self.data.space.require_qubits("fidelity up to Z rotations")
            return ErrorBudget(self, resolve_gate(gate, (2 ** len(self.data.space.outputs),) * 2), survival)
        self._require_square("an error budget")
        target = self._target(gate)
        return ErrorBudget(self, self._z_rotated(target)[1] if up_to_z else target, survival)

    def rotation_angle(self, gate: Gate = None) -> Estimate:
        """In radians, for a channel near the unitary `gate`: the arc that its nearest unitary's eigenvalues span.

        That is θ for exp(-iθP/2). Eigenvalues that are equal in `gate` count by their mean.
        """
        self._require_square("a rotation angle")
        target = self._target(gate)
        if target.ndim != 1:
            raise DataError("a rotation angle needs a unitary target")
        angle = RotationAngle(channels.unitary_of_ket(target))
        kinks = (1,) if angle.is_idle else (-1,) if angle.is_half_turn else ()
        return self._nonlinear(Quantity(angle, 0, np.pi if angle.is_half_turn else 2 * np.pi, kinks))

    def survival(self) -> Estimate:
        """The chance that a shot does not leak, averaged over all inputs."""
        if not self.counts_leakage:
            raise DataError(
                f"the survival needs whole bases whose leaked shots were read with {option('exclude_leakage')}"
            )
        found = survival(self.data.tabulated)
        assert found.value is not None
        interval = found if self.statistics and self.is_determined else self._no_interval(0, 1)
        return Estimate(found.value, (0, 1), lambda: interval, lambda: self.is_determined)

    def chi_element(self, row: int | str, column: int | str) -> tuple[Estimate, Estimate]:
        """The real and imaginary parts of an element of `chi`, by index or by Pauli string, as in ("XI", "ZZ")."""
        self.data.space.require_qubits("the χ matrix")
        self._require_square("the χ matrix")
        left, right = (channels.choi_ket(self._pauli(each, self.dimension)) for each in (row, column))
        limits = (0, 1) if np.array_equal(left, right) else (-0.5, 0.5)
        return self._of_choi(np.outer(right, left.conj()) / self.dimension, limits)

    def pauli_transfer_element(self, row: int | str, column: int | str) -> Estimate:
        """An element of `pauli_transfer`, by index or by Pauli string. The row is the output."""
        self.data.space.require_qubits("the Pauli transfer matrix")
        seen = self._pauli(row, self.data.space.output_size)
        sent = self._pauli(column, self.dimension)
        return self._of_choi(np.kron(sent.T, seen), (-1, 1))[0]

    def unitarity(self) -> Estimate:
        """How well the channel keeps states pure: 1 for a unitary, and (1 - p)² for depolarising noise p."""
        self._require_square("the unitarity")
        return self._nonlinear(Quantity(lambda state: channels.unitarity(state * self.dimension), 0, 1))

    def purity(self) -> Estimate:
        """The purity of the Choi matrix over its trace."""
        return self._purity

    def acts_on_lowest_levels(self, gate: Gate) -> bool:
        """Whether `gate` is one of qubits, where the process has qutrits or more."""
        return is_on_lowest_levels(gate, self.data.space)

    def convention_hint(self, gate: Gate) -> str | None:
        """A remark if the channel is far closer to `gate` with its qubits reversed or its phases conjugated."""
        if self.acts_on_lowest_levels(gate):
            return None
        return cautions.convention_hint(self.solution.state.matrix, self.data, None, self._target(gate))

    @property
    def _matrix(self) -> Array:
        return self.choi

    @property
    def _has_absolute_loss(self) -> bool:
        return self.method.lossy and self.counts_leakage

    def _of_choi(self, observable: Array, limits: tuple[float, float]) -> tuple[Estimate, Estimate]:
        """The parts of Tr(O choi) / d. The scale of a lossy channel is itself fitted, so they are then not linear."""
        if not self.method.lossy:
            return self._parts(observable, limits)

        def part(operator: Array) -> Estimate:
            def of(state: Array) -> Array:
                best = np.linalg.eigvalsh(channels.trace_output(state, self.dimension))[..., -1]
                return metrics.expectation(state, operator) / (best * self.dimension)

            low, high = limits if operator.any() else (0, 0)
            return self._nonlinear(Quantity(of, low, high, kinks=(1, -1), target=operator))

        return part(metrics.hermitian_part(observable)), part(metrics.hermitian_part(-1j * observable))

    @staticmethod
    def _pauli(string: int | str, size: int) -> Array:
        qubits = size.bit_length() - 1
        if isinstance(string, str):
            return pauli_matrix(pauli_letters(string, qubits))
        if whole_number("an index", string) >= size**2:
            raise expected(f"an index from 0 to {size**2 - 1}", string)
        return pauli_matrix(pauli_name(string, qubits))

    def _target(self, gate: Gate) -> Array:
        if gate is None:
            raise DataError("expected the gate to compare with")
        gate, others = rewired(gate, self.data.provenance.wires)
        if others:
            raise DataError(
                "this circuit acts on qubits that were not measured too; give the gate on the measured ones"
            )
        self.data.space.require_like(gate)
        return resolve_gate(gate, (self.dimension, self.data.space.output_size), self.solution.state.matrix)

    def _own_caution(self) -> str | None:
        if self.gap is None and self.solution.state.spectrum[-1] < -cautions.NEGATIVE:
            least = self.solution.state.spectrum[-1]
            return f"The estimate is not completely positive: a Kraus weight is {least:.3g}. The method mle always is."
        if not self.method.lossy or self.counts_leakage:
            return None
        return "Loss is relative to the best input, since the source rate is unknown. That rate is taken as constant."

    def _require_square(self, purpose: str) -> None:
        if not self.is_square:
            raise DataError(f"{purpose} needs an output of the size of the input, and this is {self.data.space}")
