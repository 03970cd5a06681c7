"""A fitted channel, and the quantities that follow from it."""

from dataclasses import dataclass
from functools import cached_property
from math import isqrt

from ketfit.arrays import Array, frozen
from ketfit.errors import DataError
from ketfit.estimators.gates.channel import ChannelMLE
from ketfit.quantum import channels, metrics
from ketfit.quantum.states import density_matrix
from ketfit.results import cautions
from ketfit.results.estimate import Estimate
from ketfit.results.fit import Fit
from ketfit.targets.gates import Gate, resolve_gate
from ketfit.targets.states import Target, resolve_state


@dataclass(frozen=True, eq=False, repr=False)
class ProcessFit(Fit):
    """The result of `fit_process`."""

    kind = "process"
    method: ChannelMLE

    @property
    def dimension(self) -> int:
        return isqrt(self.data.measurement.dimension)

    @cached_property
    def choi(self) -> Array:
        """Σ |i⟩⟨j| ⊗ E(|i⟩⟨j|), input first, with trace d. A lossy channel is scaled to pass its best input whole."""
        state = self.solution.state.matrix
        scale = 1 / channels.transmissions(state)[0] if self.method.lossy else self.dimension
        return frozen(state * scale)

    @cached_property
    def kraus(self) -> Array:
        """Orthogonal Kraus operators, largest first, shape (rank, d, d)."""
        return frozen(channels.kraus_of_choi(self.choi))

    @property
    def chi(self) -> Array:
        """χ with E(ρ) = Σ χ_mn P_m ρ P_n, for the Pauli strings in the order II, IX, IY, IZ, XI, ..."""
        return channels.chi_matrix(self._qubit_choi("the χ matrix"))

    @property
    def pauli_transfer(self) -> Array:
        """The real matrix R_ij = Tr(P_i E(P_j)) / d, in the same order."""
        return channels.pauli_transfer(self._qubit_choi("the Pauli transfer matrix"))

    @property
    def transmissions(self) -> Array:
        """The chances of getting through, from the best input to the worst and relative to the best."""
        return channels.transmissions(self.choi)

    @cached_property
    def nearest_unitary(self) -> Array:
        """The unitary of greatest process fidelity, up to a global phase."""
        return frozen(channels.nearest_unitary(self.choi))

    @cached_property
    def log_likelihood(self) -> float:
        """As for a state, with the probabilities Tr[(ρᵀ ⊗ E) J]."""
        return float(self.method.as_fitted(self.data).likelihood.log_likelihood(self.solution.state.matrix[None])[0])

    def apply(self, state: Target) -> Array:
        """The density matrix E(ρ)."""
        given = resolve_state(state, self.data.dims[self.data.inputs :], self.data.conventions)
        return channels.apply_channel(self.choi, density_matrix(given))

    def z_phases(self, gate: Gate) -> Array:
        """φ for each qubit, in radians, such that the channel is closest to `gate` followed by ⊗ diag(1, e^(iφ))."""
        return self._z_rotated(resolve_gate(gate, self.dimension))[0]

    def fidelity(self, gate: Gate, *, up_to_z: bool = False) -> Estimate:
        """The process fidelity: the squared fidelity of the two Choi matrices, each over its trace."""
        target = resolve_gate(gate, self.dimension)
        target = self._z_rotated(target)[1] if up_to_z else target
        found = self.solution.state.fidelity(target)
        return (
            self._nonlinear(found, 0, 1)
            if target.ndim == 2
            else self._linear(found, 0, 1, lambda: density_matrix(target))
        )

    def average_fidelity(self, gate: Gate, *, up_to_z: bool = False) -> Estimate:
        """(d F + 1) / (d + 1), for the process fidelity F. To a unitary, it is the mean fidelity over all inputs."""
        return self.fidelity(gate, up_to_z=up_to_z).mapped(
            lambda fidelity: channels.average_fidelity(fidelity, self.dimension)
        )

    def unitarity(self) -> Estimate:
        """How well the channel keeps states pure: 1 for a unitary, and (1 - p)² for depolarising noise p."""
        return self._nonlinear(channels.unitarity(self.solution.state.matrix * self.dimension), 0, 1)

    def purity(self) -> Estimate:
        """The purity of the Choi matrix over its trace."""
        return self._nonlinear(metrics.purity(self.solution.state.matrix), 1 / self.dimension**2, 1)

    def convention_hint(self, gate: Gate) -> str | None:
        """A remark if the channel is far closer to `gate` with its qubits reversed or its phases conjugated."""
        return cautions.convention_hint(self.solution.state.matrix, self.data, None, resolve_gate(gate, self.dimension))

    @property
    def _matrix(self) -> Array:
        return self.choi

    def _own_caution(self) -> str | None:
        if not self.method.lossy:
            return None
        return "Loss is relative to the best input, since the source rate is unknown. That rate is taken as constant."

    def _qubit_choi(self, purpose: str) -> Array:
        if self.data.qubits is None:
            raise DataError(f"{purpose} needs qubits")
        return self.choi
