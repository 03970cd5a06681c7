"""A fitted state, and the quantities that follow from it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import log2, prod, sqrt
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketfit.arrays import Array, checked_subsystems, dagger, numeric
from ketfit.data.outcomes import checked_bases
from ketfit.errors import DataError, expected, number_between, one_of, whole_number
from ketfit.limits import require_memory
from ketfit.models.chain import ChainState
from ketfit.models.state import MatrixState, Reading, Unavailable, as_array
from ketfit.quantum import metrics
from ketfit.quantum.conventions import pauli_letters, pauli_matrix
from ketfit.quantum.mps import MPS, Chain
from ketfit.quantum.states import density_matrix
from ketfit.results import cautions
from ketfit.results.estimate import Estimate
from ketfit.results.fit import Fit
from ketfit.results.inference import UNCONVERGED, checked_locally
from ketfit.statistics.intervals import Interval, Intervals, Quantity
from ketfit.statistics.shadows import LocalCheck
from ketfit.targets.states import Target, target_for
from ketfit.toolkits.incoming import pauli_string

_PURE = 1e-12  # a purity this near to 1 is that of a ket
_HERMITIAN = 1e-8  # relative to the largest entry
_CHSH_MARGIN = 1.5  # deviations: where two correlations are equal, the best S is biased up by about so much more


class StateFit(Fit):
    """The result of `fit_state`. Print it for a summary; each quantity is an `Estimate`, with its interval.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell", noise=0.2, shots=10**6))
    >>> fit.rho.shape, round(fit.fidelity("bell").value, 2)
    ((4, 4), 0.85)
    """

    kind = "state"

    @property
    def rho(self) -> Array:
        """The density matrix, complex128 of shape (d, d), with qubit 0 the leftmost factor. Read-only."""
        return self.solution.state.matrix

    @property
    def chain(self) -> Chain | None:
        """For the methods mps and purified-mps, the fitted chain. Its `sites` have shape (left, 2, kraus, right)."""
        state = self.solution.state
        return Chain.from_arrays(state.arrays()) if isinstance(state, ChainState) else None

    @property
    def weights(self) -> Mapping[str, Array]:
        """A trained model's parameters, by name."""
        return MappingProxyType(self.solution.weights)

    @cached_property
    def log_likelihood(self) -> float:
        """Σ n ln p for whole bases, and Σ n ln(t p / Σ t p) for rows counted one at a time.

        It is -inf if the estimate gives no positive probability to an outcome that was seen, and NaN if
        a sampled model cannot predict all of the data.
        """
        try:
            probabilities = self.solution.state.probabilities(self.data.measurement)
        except Unavailable:
            return np.nan
        return float(self.data.noise.log_likelihood(probabilities, self.data.counts))

    @property
    def eigenvalues(self) -> Array:
        """The eigenvalues of `rho`, largest first."""
        return self.solution.state.spectrum

    @property
    def physical(self) -> bool:
        """Whether `rho` is known to have no negative eigenvalue, beyond rounding."""
        state = self.solution.state
        return (
            bool(self.eigenvalues[-1] >= -cautions.NEGATIVE) if isinstance(state, MatrixState) else state.kind != "povm"
        )

    def convention_hint(self, target: Target) -> str | None:
        """A remark if the state is far closer to `target` when that is reversed, conjugated or taken as the whole."""
        if not self.has_matrix:
            return None
        state = as_array(self._target(target))
        return cautions.part_hint(self.rho, self.data, target, state) or cautions.convention_hint(
            self.rho, self.data, target, state
        )

    def sample(self, basis: str | Sequence[int] | None = None, shots: int = 1000, *, seed: int = 0) -> Array:
        """Outcomes drawn from the fitted state, shape (shots, n), in a basis such as "XZT"; all Z by default."""
        qubits = self.data.space.require_qubits("sampling")
        shots = whole_number("shots", shots, 1)
        given = "Z" * qubits if basis is None else basis
        codes = checked_bases(given if isinstance(given, str) else [given])
        if codes.shape != (1, qubits):
            raise expected(f"a basis of {qubits} letters", basis)
        require_memory(shots * (32 + 16 * qubits), f"{shots:,} shots")
        bases = np.repeat(codes, shots, axis=0)
        return self.solution.state.sample(bases, np.random.default_rng(whole_number("seed", seed)))

    def z_phases(self, target: Target) -> Array:
        """φ for each qubit, in radians, such that the state is closest to ⊗ diag(1, e^(iφ)) |target⟩."""
        return self._z_rotated(as_array(self._target(target)))[0]

    def fidelity(self, target: Target, *, up_to_z: bool = False) -> Estimate:
        """The squared fidelity: ⟨ψ|ρ|ψ⟩ for a pure target, and (Tr √(√σ ρ √σ))² for a mixed one.

        Its `value` and interval describe the true state, from the data alone. `fitted` is that of `rho`, and so the one
        to compare methods by. With `up_to_z` the target first gets the `z_phases`.
        """
        state = self._z_rotated(as_array(self._target(target)))[1] if up_to_z else self._target(target)
        found = self.solution.state.fidelity(state)
        if self.solution.state.kind == "povm":
            unknown = Interval(
                None, 0, 1, "sampling a POVM model for a fidelity has an error exponential in the qubits"
            )
            return Estimate(found.value, (0, 1), lambda: unknown, lambda: False, found.error)
        if isinstance(state, MPS) or state.ndim == 1 or metrics.purity(state) > 1 - _PURE:
            return self._linear(found, 0, 1, lambda: density_matrix(as_array(state)))
        return self._nonlinear(found, 0, 1)

    def trace_distance(self, target: Target) -> Estimate:
        """½ Tr|ρ - σ|."""
        return self._nonlinear(metrics.trace_distance(self.rho, as_array(self._target(target))), 0, 1)

    def purity(self) -> Estimate:
        """Tr ρ²."""
        return self._nonlinear(self.solution.state.purity(), 1 / self.data.measurement.dimension, 1, Intervals.purity)

    def entropy(self, qubits: Sequence[int] | int | None = None) -> Estimate:
        """The von Neumann entropy in bits, of the whole state or of some `qubits`."""
        values = self.eigenvalues if qubits is None else np.linalg.eigvalsh(self.reduced(qubits))
        return self._nonlinear(metrics.shannon_entropy(values), 0, log2(len(values)))

    def renyi2(self, qubits: Sequence[int] | int) -> Estimate:
        """-log₂ Tr ρ_A², in bits, for the `qubits` A."""
        chosen = self._subsystems(qubits)
        most = sum(log2(self.data.factors[qubit]) for qubit in chosen)
        return self._nonlinear(Reading(-log2(self.solution.state.purity_of(chosen).value)), 0, most)

    def correlations(self, pauli: str = "Z") -> Array:
        """The fitted ⟨P_i P_j⟩ - ⟨P_i⟩⟨P_j⟩, shape (n, n), for P one of X, Y and Z."""
        self.data.space.require_qubits("a correlation map")
        pairs = self.solution.state.pair_expectations(one_of("pauli", str(pauli).lower(), tuple("xyz")).upper())
        means = pairs.diagonal()
        return pairs + np.diag(1 - means) - np.outer(means, means)

    def local_check(self, *, held_out: bool = True) -> LocalCheck:
        """The model beside Pauli expectations straight from the shots: those that training held out, if any, or all."""
        return checked_locally(self.data, self.solution, held_out)

    def expect(self, observable: Any) -> Estimate:
        """Tr(Oρ), for a Pauli string such as "ZXI", a Hermitian matrix (d, d), or another toolkit's operator."""
        observable = pauli_string(observable) or observable
        if isinstance(observable, str):
            letters = pauli_letters(observable, self.data.space.require_qubits("a Pauli string"))
            found = self.solution.state.expect(letters)
            direct = None if self.has_matrix else self.inference.of_pauli(letters)
            if direct is not None:
                return Estimate(found.value, (-1, 1), lambda: direct, lambda: True, found.error)
            return self._linear(found, -1, 1, lambda: pauli_matrix(letters))
        self.data.space.require_like(observable)
        matrix = numeric("the observable", observable).astype(complex)
        if matrix.shape != self.rho.shape:
            raise expected(f"an observable of shape {self.rho.shape}", matrix.shape)
        if np.abs(matrix - dagger(matrix)).max() > _HERMITIAN * np.abs(matrix).max():
            raise DataError("expected an observable, got a matrix that is not Hermitian")
        low, high = np.linalg.eigvalsh(matrix)[[0, -1]]
        return self._linear(metrics.expectation(self.rho, matrix), low, high, lambda: matrix)

    def element(self, row: int, column: int) -> tuple[Estimate, Estimate]:
        """The real and imaginary parts of ρ[row, column]."""
        i = whole_number("row", row)
        j = whole_number("column", column)
        size = len(self.rho)
        if max(i, j) >= size:
            raise expected(f"a row and column from 0 to {size - 1}", (i, j))

        def part(phase: complex, low: float, high: float) -> Estimate:
            unit = np.zeros((size, size), complex)
            unit[i, j] = phase
            observable = metrics.hermitian_part(unit)
            return self._linear(metrics.expectation(self.rho, observable), low, high, lambda: observable)

        return (part(1, 0, 1), part(1j, 0, 0)) if i == j else (part(1, -0.5, 0.5), part(1j, -0.5, 0.5))

    def reduced(self, qubits: Sequence[int] | int) -> Array:
        """The density matrix of some qubits (or qudits), in the order given."""
        return self.solution.state.reduced(self._subsystems(qubits))

    def concurrence(self, qubits: Sequence[int] | None = None) -> Estimate:
        """Wootters' concurrence. In a larger state, `qubits` names the pair."""
        return self._of_pair(metrics.concurrence, qubits, "concurrence", 1, 0)

    def negativity(self, qubits: Sequence[int] | int = 0) -> Estimate:
        """(‖ρ^Γ‖₁ - 1)/2 between `qubits` and the rest, with Γ the partial transpose; ½ for a Bell state."""
        side = self._subsystems(qubits)
        dims = self.data.factors
        if len(side) == len(dims):
            raise DataError("negativity needs qubits on both sides of the cut")
        size = prod(dims[part] for part in side)
        return self._nonlinear(metrics.negativity(self.rho, dims, side), 0, (min(size, len(self.rho) // size) - 1) / 2)

    def chsh(self, theta: float = np.pi / 4, qubits: Sequence[int] | None = None) -> Estimate:
        """S(θ) = E(0, θ) + E(0, -θ) + E(2θ, θ) - E(2θ, -θ). Φ+ gives 3 cos θ - cos 3θ.

        θ is in radians on the Bloch sphere, from z towards x: twice the polariser's angle.
        """
        operator = metrics.chsh_operator(number_between("theta", theta, -1e6, 1e6))
        fitted = metrics.expectation(self._pair(qubits, "CHSH"), operator)
        bound = float(np.linalg.eigvalsh(operator)[-1])
        pair = self._subsystems((0, 1) if qubits is None else qubits)
        return self._linear(fitted, -bound, bound, lambda: metrics.embedded(operator, self.data.factors, pair))

    def chsh_curve(self, thetas: ArrayLike, qubits: Sequence[int] | None = None) -> Array:
        """The fitted S(θ) at each of `thetas`."""
        angles = numeric("thetas", thetas, real=True)
        pair = self._pair(qubits, "CHSH")
        values = [metrics.expectation(pair, metrics.chsh_operator(theta)) for theta in angles.ravel()]
        return np.reshape(values, angles.shape)

    def chsh_max(self, qubits: Sequence[int] | None = None) -> Estimate:
        """The largest S over all four measurement directions. Above 2, no local model explains it."""
        return self._of_pair(metrics.chsh_max, qubits, "CHSH", sqrt(8), _CHSH_MARGIN).at_least(
            lambda: self.chsh(qubits=qubits)
        )

    def _of_pair(
        self, quantity: Quantity, qubits: Sequence[int] | None, name: str, high: float, margin: float
    ) -> Estimate:
        """A pair in a larger state gets its interval from that pair's own counts."""
        fitted = quantity(self._pair(qubits, name))
        if len(self.data.factors) == 2:
            return self._nonlinear(fitted, 0, high, lambda intervals: intervals.refitted(quantity, 0, high, margin))
        of_pair = self.inference.of_qubits(self._subsystems(qubits))
        if of_pair is None:
            return self._nonlinear(fitted, 0, high)

        def interval() -> Interval:
            intervals = of_pair()
            return Interval(reason=UNCONVERGED) if intervals is None else intervals.refitted(quantity, 0, high, margin)

        return Estimate(float(fitted), (0, high), interval, lambda: True)

    def _own_caution(self) -> str | None:
        return None if self.physical else cautions.unphysical(self.eigenvalues if self.has_matrix else None)

    def _target(self, target: Target) -> Array | MPS:
        return target_for(self.data, target)

    def _subsystems(self, qubits: Sequence[int] | int | None) -> list[int]:
        return checked_subsystems(qubits, len(self.data.factors))

    def _pair(self, qubits: Sequence[int] | None, purpose: str) -> Array:
        chosen = list(range(len(self.data.factors))) if qubits is None else self._subsystems(qubits)
        if [self.data.factors[part] for part in chosen] != [2, 2]:
            raise DataError(f"{purpose} needs two qubits; in a larger state, name them, as in qubits=(0, 1)")
        return self.reduced(chosen)
