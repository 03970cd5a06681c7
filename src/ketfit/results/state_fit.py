"""A fitted state, and the quantities that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, reduce
from math import hypot, log2, prod, sqrt
from operator import add
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketfit.arrays import Array, checked_subsystems, dagger, numeric
from ketfit.data.counts import Counts
from ketfit.data.outcomes import checked_bases
from ketfit.data.pieces import pieces
from ketfit.data.turned import why_not_turned
from ketfit.errors import DataError, expected, number_between, one_of, whole_number
from ketfit.limits import require_memory
from ketfit.models.chain import ChainState
from ketfit.models.sampled import SampledKet
from ketfit.models.state import MatrixState, Reading, Unavailable, as_array
from ketfit.models.wavefunction.overlap import Overlap
from ketfit.quantum import metrics
from ketfit.quantum.conventions import pauli_matrix
from ketfit.quantum.mps import MPS, Chain
from ketfit.quantum.pauli_basis import to_pauli
from ketfit.quantum.states import density_matrix
from ketfit.results import cautions
from ketfit.results.estimate import Estimate
from ketfit.results.fit import Fit
from ketfit.results.inference import OverlapInference, checked_locally, overlap_with
from ketfit.statistics.goodness import GoodnessOfFit
from ketfit.statistics.interval import Interval, Quantity, Z
from ketfit.statistics.intervals import Intervals
from ketfit.statistics.local_check import LocalCheck
from ketfit.statistics.overlap import goodness_of_overlap, overlap_interval
from ketfit.targets.observables import pauli_terms
from ketfit.targets.states import PURE, Target, function_in, target_for
from ketfit.toolkits.incoming import pauli_sum

_NONE_TURNED = "no qubit is turned away from Z"
_ROUNDING = 1e-9
_HERMITIAN = 1e-8  # relative to the largest entry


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
        """For the methods mps and purified-mps, the fitted chain. Its `sites` have shape (left, 2, kraus, right).

        It is None if the fit has white noise, or has the qubits in another order.
        """
        state = self.solution.state
        return Chain.from_arrays(state.arrays()) if isinstance(state, ChainState) else None

    @property
    def factor(self) -> Array | None:
        """For the method low-rank, A in ρ = A A† before noise, shape (2ⁿ, rank). Its columns are orthogonal."""
        return self.solution.state.arrays().get("factor")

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
        total = 0.0
        for piece in pieces(self.data):
            try:
                probabilities = self.solution.state.probabilities(piece.measurement)
            except Unavailable:
                return np.nan
            total += float(piece.noise.log_likelihood(probabilities, piece.counts))
        return total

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

    def goodness_of_fit(self, target: Target = None, *, data: Counts | None = None) -> GoodnessOfFit:
        """Do the counts scatter about the fit as shot noise would? A good p-value does not vouch for calibration.

        A model of many qubits is also flagged if `target`, with fitted noise, predicts the held-out shots better, or
        if the shots contradict it on a stabiliser of `target`. A wave function is judged by its `shadow_overlap`, with
        other `data` if they are given.
        """
        if data is not None:
            overlap = self._overlap(data)
            return GoodnessOfFit(None, reason=_NONE_TURNED) if overlap is None else goodness_of_overlap(overlap)
        return (
            self.inference.goodness if target is None else self.inference.goodness_beside(lambda: self._target(target))
        )

    def shadow_overlap(self, data: Counts | None = None) -> Estimate:
        """For a wave function: how well each qubit agrees with the state that the model gives it, once the others are
        measured. It is 1 if the model is the true state, and the fidelity between the two is at most this.

        It comes from the held-out shots, or from other `data`.
        """
        overlap = self._overlap(data)
        if overlap is None:
            return Estimate.of(np.nan, (0, 1), Interval(None, 0, 1, _NONE_TURNED), determined=False)
        return Estimate.of(overlap.value, (0, 1), overlap_interval(overlap))

    def log_amplitudes(self, bits: ArrayLike) -> Array:
        """For a pure model, ln ψ up to a constant: from bits of shape (shots, n) to complex numbers, shape (shots,)."""
        qubits = self.data.space.require_qubits("an amplitude")
        table = numeric("bits", bits, real=True)
        if table.ndim != 2 or table.shape[1] != qubits or ((table != 0) & (table != 1)).any():
            raise DataError(f"expected bits, 0 or 1, of shape (shots, {qubits}), got an array of shape {table.shape}")
        return self.solution.state.log_amplitudes(table.astype(np.uint8))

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
        model = self.solution.state
        function = function_in(target)
        if function and isinstance(model, SampledKet) and not up_to_z:
            own = self._estimate(model.fidelity_to_function(function), (0, 1), lambda _: Interval())
            return own.preferring(lambda: self.inference.of_target(None, own))
        state = self._z_rotated(as_array(self._target(target)))[1] if up_to_z else self._target(target)
        own = self._fidelity(state)
        return self._or_from_shots(own, lambda: self.inference.of_target(state, own))

    def trace_distance(self, target: Target) -> Estimate:
        """½ Tr|ρ - σ|."""
        other = density_matrix(as_array(self._target(target)))
        return self._nonlinear(Quantity(partial(metrics.trace_distance, target=other), 0, 1, kinks=(1,), target=other))

    def purity(self, qubits: Sequence[int] | int | None = None) -> Estimate:
        """Tr ρ², of the whole state or of some `qubits`."""
        chosen = self._subsystems(qubits)
        if len(chosen) == len(self.data.factors):
            return self._whole_purity
        quantity = Quantity(metrics.purity, 1 / self._size(chosen), 1)
        own = self._of_part(quantity, chosen, self.solution.state.purity_of(chosen), Intervals.purity)
        return self._beside_shots(own, lambda: self.inference.of_purity(chosen))

    @cached_property
    def _whole_purity(self) -> Estimate:
        """It has no value if it rests on a model that the shots contradict."""
        own = self._purity
        if not self.is_dense:
            own = own.preferring(lambda: self._purity.withheld().interval if self.goodness_of_fit().flagged else None)
        return self._beside_shots(own, lambda: self.inference.of_purity(self._subsystems(None)))

    def linear_entropy(self, qubits: Sequence[int] | int | None = None) -> Estimate:
        """(1 - Tr ρ²) d / (d - 1), which runs from 0 for a pure state to 1 for white noise."""
        size = self._size(self._subsystems(qubits))
        return self.purity(qubits).mapped(lambda purity: (1 - purity) * size / (size - 1))

    def entropy(self, qubits: Sequence[int] | int | None = None) -> Estimate:
        """The von Neumann entropy in bits, of the whole state or of some `qubits`."""
        chosen = self._subsystems(qubits)
        values = self.eigenvalues if qubits is None else np.linalg.eigvalsh(self.reduced(chosen))
        quantity = Quantity(metrics.entropy, 0, log2(len(values)))
        return self._of_part(quantity, sorted(chosen), Reading(float(metrics.shannon_entropy(values))))

    def renyi2(self, qubits: Sequence[int] | int | None = None) -> Estimate:
        """-log₂ Tr ρ², in bits, of the whole state or of some `qubits`."""
        return self.purity(qubits).mapped(lambda purity: 0.0 - log2(max(purity, np.finfo(float).tiny)))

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
        """Tr(Oρ), for a Pauli string such as "ZXI", a dict of them, a Hermitian matrix, or a toolkit's operator."""
        if isinstance(observable, str | Mapping) or (self.data.qubits and not self.is_dense and pauli_sum(observable)):
            return self._of_paulis(pauli_terms(observable, self.data.space.require_qubits("a Pauli string")))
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
        unit = np.zeros((size, size), complex)
        unit[j, i] = 1
        return self._parts(unit, (0, 1) if i == j else (-0.5, 0.5))

    def reduced(self, qubits: Sequence[int] | int) -> Array:
        """The density matrix of some qubits (or qudits), in the order given."""
        return self.solution.state.reduced(self._subsystems(qubits))

    def bloch_region(self, qubit: int = 0) -> tuple[Array, Array]:
        """A qubit's Bloch vector, and a matrix S whose columns are its standard errors: S Sᵀ is the covariance."""
        count = self.data.space.require_qubits("a Bloch vector")
        (chosen,) = self._subsystems(qubit)
        found = [self.expect("I" * chosen + letter + "I" * (count - chosen - 1)) for letter in "XYZ"]
        if any(each.value is None or each.low is None for each in found):
            raise DataError(f"the Bloch vector of qubit {chosen} has no intervals; it needs counts along three axes")
        own = self.inference.of_qubits([chosen])
        intervals = own or self.inference.intervals
        correlation = np.eye(3)
        if intervals is not None:
            draws = intervals.error_draws()[1]
            errors = to_pauli(draws if own else metrics.reduced(draws, self.data.factors, [chosen]))[:, 1:]
            correlation = np.corrcoef(errors.T) if errors.std(axis=0).all() else correlation
        # Each component has the error of its own interval, which allows for positivity and for any misfit.
        low, centre, high = np.array([(each.low, each.value, each.high) for each in found], float).T
        scales = np.maximum(high - centre, centre - low) / Z
        values, vectors = np.linalg.eigh(correlation * np.outer(scales, scales))
        return centre, vectors * np.sqrt(values.clip(min=0))

    def concurrence(self, qubits: Sequence[int] | None = None) -> Estimate:
        """Wootters' concurrence. In a larger state, `qubits` names the pair."""
        return self._whole_concurrence if qubits is None else self._concurrence(qubits)

    @cached_property
    def _whole_concurrence(self) -> Estimate:
        return self._concurrence(None)

    def _concurrence(self, qubits: Sequence[int] | None) -> Estimate:
        return self._of_pair(Quantity(metrics.signed_concurrence, 0, 1, kinks=(1,)), qubits, "concurrence")

    def tangle(self, qubits: Sequence[int] | None = None) -> Estimate:
        """The square of the concurrence."""
        return self.concurrence(qubits).mapped(lambda concurrence: concurrence**2)

    def negativity(self, qubits: Sequence[int] | int = 0) -> Estimate:
        """(‖ρ^Γ‖₁ - 1)/2 between `qubits` and the rest, with Γ the partial transpose; ½ for a Bell state."""
        side = self._subsystems(qubits)
        dims = self.data.factors
        if len(side) == len(dims):
            raise DataError("negativity needs qubits on both sides of the cut")
        most = (min(self._size(side), len(self.rho) // self._size(side)) - 1) / 2
        quantity = Quantity(partial(metrics.signed_negativity, dims=dims, side=side), 0, most, kinks=(1,))
        return self._nonlinear(quantity, Reading(float(metrics.negativity(self.rho, dims, side))))

    def schmidt_number(self, target: Target = "bell") -> int:
        """For two subsystems: in at least how many dimensions the fidelity to a pure `target` proves them entangled.

        A state of Schmidt number k has at most the sum of the target's k largest squared Schmidt coefficients: k/d for
        "bell". The proof uses the lower end of the interval. It gives 1 if that proves nothing.
        """
        ket = as_array(self._target(target))
        if len(self.data.dims) != 2 or ket.ndim != 1:
            raise DataError("the Schmidt number needs two subsystems, and a pure target")
        bounds = (np.linalg.svd(ket.reshape(self.data.dims), compute_uv=False) ** 2).cumsum()
        return 1 + int((bounds[:-1] + _ROUNDING < (self.fidelity(target).low or 0)).sum())

    def chsh(self, theta: float = np.pi / 4, qubits: Sequence[int] | None = None) -> Estimate:
        """S(θ) = E(0, θ) + E(0, -θ) + E(2θ, θ) - E(2θ, -θ). Φ+ gives 3 cos θ - cos 3θ.

        θ is in radians on the Bloch sphere, from z towards x: twice the polariser's angle.
        """
        operator = metrics.chsh_operator(number_between("theta", theta, -1e6, 1e6))
        fitted = metrics.expectation(self._pair(qubits, "CHSH"), operator)
        bound = float(np.linalg.eigvalsh(operator)[-1])
        pair = self._subsystems(qubits)
        return self._linear(fitted, -bound, bound, lambda: metrics.embedded(operator, self.data.factors, pair))

    def chsh_curve(self, thetas: ArrayLike, qubits: Sequence[int] | None = None) -> Array:
        """The fitted S(θ) at each of `thetas`."""
        angles = numeric("thetas", thetas, real=True)
        pair = self._pair(qubits, "CHSH")
        values = [metrics.expectation(pair, metrics.chsh_operator(theta)) for theta in angles.ravel()]
        return np.reshape(values, angles.shape)

    def chsh_max(self, qubits: Sequence[int] | None = None) -> Estimate:
        """The largest S over all four measurement directions. Above 2, no local model explains it."""
        best = self._of_pair(Quantity(metrics.chsh_max, 0, sqrt(8), kinks=(1,)), qubits, "CHSH")
        return best.at_least(lambda: self.chsh(qubits=qubits))

    def _fidelity(self, state: Array | MPS) -> Estimate:
        found = self.solution.state.fidelity(state)
        if self.solution.state.kind == "povm":
            unknown = Interval(
                None, 0, 1, "sampling a POVM model for a fidelity has an error exponential in the qubits"
            )
            return Estimate(found.value, (0, 1), lambda: unknown, lambda: False, found.error)
        if isinstance(state, MPS) or state.ndim == 1 or metrics.purity(state) > 1 - PURE:
            return self._linear(found, 0, 1, lambda: density_matrix(as_array(state)))
        return self._mixed_fidelity(found, state)

    def _or_from_shots(self, own: Estimate, direct: Callable[[], Interval | None]) -> Estimate:
        """Straight from the shots, where a dense matrix is out of reach or random axes leave some of it open."""
        is_open = self.data.has_many_axes and self.is_dense and not self.data.frame.is_complete
        return own.preferring(direct) if is_open or not self.is_dense else own

    def _beside_shots(self, own: Estimate, direct: Callable[[], Interval | None]) -> Estimate:
        """A well-founded model has less noise than the shots, so its value stands unless they contradict it."""

        def interval() -> Interval | None:
            found = direct()
            if found is None or found.value is None or not self._model_stands:
                return found
            return found._replace(value=own.fitted) if found.overlaps(Interval(None, own.fitted, own.fitted)) else found

        return self._or_from_shots(own, interval)

    def _of_paulis(self, terms: Mapping[str, float]) -> Estimate:
        readings = {letters: self.solution.state.expect(letters) for letters in terms}
        errors = [terms[letters] * error for letters, (_, error) in readings.items() if error is not None]
        found = Reading(
            sum(terms[letters] * each.value for letters, each in readings.items()), hypot(*errors) if errors else None
        )
        reach = sum(map(abs, terms.values()))
        own = self._linear(
            found, -reach, reach, lambda: reduce(add, (terms[each] * pauli_matrix(each) for each in terms))
        )
        return self._beside_shots(own, lambda: self.inference.of_paulis(terms))

    def _of_pair(self, quantity: Quantity, qubits: Sequence[int] | None, name: str) -> Estimate:
        fitted = Reading(max(0.0, float(quantity.of(self._pair(qubits, name)))))
        return self._of_part(quantity, sorted(self._subsystems(qubits)), fitted)

    def _of_part(
        self,
        quantity: Quantity,
        chosen: list[int],
        fitted: Reading,
        work: Callable[[Intervals], Interval] | None = None,
    ) -> Estimate:
        """A `quantity` of the reduced state. `work` finds its interval from that part's own counts, if those serve."""
        dims = self.data.factors
        if len(chosen) == len(dims):
            return self._nonlinear(quantity, fitted)
        in_whole = quantity._replace(of=lambda rho: quantity.of(metrics.reduced(rho, dims, chosen)))
        of_whole = self._nonlinear(in_whole, fitted)

        def interval() -> Interval:
            intervals = self.inference.of_qubits(chosen)
            if intervals is None:
                return of_whole.interval
            own = work(intervals) if work else intervals.nonlinear(quantity)
            whole = self.inference.intervals
            return own if whole is None else whole.best_for_part(own, in_whole, len(chosen))

        limits = (quantity.low, quantity.high)
        return Estimate(fitted.value, limits, interval, lambda: None, fitted.error)

    def _overlap(self, data: Counts | None) -> Overlap | None:
        if data is None and isinstance(self.inference, OverlapInference):
            return self.inference.overlap
        if data is None:
            return overlap_with(self.solution, self.data, self.seed, self.solution.held_out)
        refusal = why_not_turned(data) if isinstance(data, Counts) else f"expected Counts, got {type(data).__name__}"
        if refusal:
            raise DataError(refusal)
        return overlap_with(self.solution, data, self.seed)

    def _own_caution(self) -> str | None:
        return None if self.physical else cautions.unphysical(self.eigenvalues if self.has_matrix else None)

    def _target(self, target: Target) -> Array | MPS:
        return target_for(self.data, target)

    def _subsystems(self, qubits: Sequence[int] | int | None) -> list[int]:
        """All of them for None."""
        count = len(self.data.factors)
        return list(range(count)) if qubits is None else checked_subsystems(qubits, count)

    def _size(self, chosen: Sequence[int]) -> int:
        return prod(self.data.factors[part] for part in chosen)

    def _pair(self, qubits: Sequence[int] | None, purpose: str) -> Array:
        chosen = self._subsystems(qubits)
        if [self.data.factors[part] for part in chosen] != [2, 2]:
            raise DataError(f"{purpose} needs two qubits; in a larger state, name them, as in qubits=(0, 1)")
        return self.reduced(chosen)
