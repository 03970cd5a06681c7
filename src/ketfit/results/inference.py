"""The one way by which a fit gets its intervals and its verdict: on a dense matrix, from the shots, or not at all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.turned import TurnedShots
from ketfit.errors import DataError, expected
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.dense.mle import MLE
from ketfit.limits import has_memory
from ketfit.models.state import MatrixState, Unavailable
from ketfit.models.wavefunction.overlap import Overlap, shadow_overlap
from ketfit.models.wavefunction.state import WavefunctionState
from ketfit.quantum.mps import MPS
from ketfit.results.estimate import Estimate
from ketfit.statistics.contest import Contest, contest
from ketfit.statistics.direct.intervals import as_stabiliser, fidelity_interval, overlap_interval, pauli_interval
from ketfit.statistics.direct.snapshots import Snapshots, has_snapshots
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.explanation import explained
from ketfit.statistics.goodness import GoodnessOfFit, goodness_of_model, least_likely, least_likely_of_all, with_repeats
from ketfit.statistics.interval import Interval
from ketfit.statistics.intervals import Intervals
from ketfit.statistics.local_check import LocalCheck, local_check, string_check
from ketfit.statistics.overlap import fidelity_bounds, goodness_of_overlap, highest_fidelity
from ketfit.targets.states import as_pure

Refit = Callable[[Counts, Method], Solution]
"""Fits other data, or by another method, with the seed and on the device of the first fit."""

_LARGEST_PART = 6  # qubits: more take seconds, and their own counts seldom determine them
_NARROW = 0.06  # a fidelity's interval that no mixture improves on
_TOO_LARGE = "it rests on the model, since the data are too large for dense intervals"
_TABLES_HELD = 20  # in double precision, by statistics that take a table whole
_NO_ROOM = "the statistics of this table need more memory than is available"
UNCONVERGED = "the maximum-likelihood fit behind the statistics did not converge"


@dataclass(frozen=True, eq=False)
class Inference:
    """None at all, for `reason`. Its subclasses give what they can, and None for the rest."""

    reason: str

    @property
    def goodness(self) -> GoodnessOfFit:
        return GoodnessOfFit(None, reason=self.reason)

    @property
    def caution(self) -> str | None:
        """What the fit should warn of."""
        return None

    @property
    def intervals(self) -> Intervals | None:
        """Those of the whole matrix."""
        return None

    @property
    def refutes_model(self) -> bool:
        """Whether nothing that rests on the model alone may have a value."""
        return False

    @property
    def leaves_settings_out(self) -> bool:
        """Whether the intervals rest on fewer settings than the fit, and so may leave more open."""
        return self.intervals is not None and bool(self.goodness.left_out)

    def of_paulis(self, terms: Mapping[str, float]) -> Interval | None:
        """An interval straight from the shots, if they give one."""
        return None

    def of_purity(self, qubits: Sequence[int]) -> Interval | None:
        return None

    def of_target(self, target: Array | MPS | None, fitted: Estimate) -> Interval | None:
        """The same for a fidelity, beside the model's own. `target` is None if it was given as a function."""
        return None

    def goodness_beside(self, target: Callable[[], Array | MPS]) -> GoodnessOfFit:
        """With what a target adds, which is worked out only where it can add something."""
        return self.goodness

    def of_qubits(self, qubits: Sequence[int]) -> Intervals | None:
        """Those of a few qubits from their own counts, where these serve better than all counts together."""
        return None

    def experiment(self, purpose: str) -> Experiment:
        raise DataError(f"{purpose} are not available: {self.reason}")


@dataclass(frozen=True, eq=False)
class _FromData(Inference):
    data: Counts
    solution: Solution
    seed: int
    refit: Refit

    def of_paulis(self, terms: Mapping[str, float]) -> Interval | None:
        return _if_valued(pauli_interval(self._snapshots, terms)) if has_snapshots(self.data) else None

    def of_purity(self, qubits: Sequence[int]) -> Interval | None:
        if not has_snapshots(self.data) or (
            len(qubits) <= _LARGEST_PART and not self.data.has_many_axes and self.of_qubits(qubits)
        ):
            return None
        return _if_valued(overlap_interval(self._snapshots, self._snapshots, sorted(qubits)))

    def of_target(self, target: Array | MPS | None, fitted: Estimate) -> Interval | None:
        pure = as_pure(target) if target is not None and has_snapshots(self.data) else None
        return None if pure is None else _if_valued(fidelity_interval(self._snapshots, pure))

    @cached_property
    def _snapshots(self) -> Snapshots:
        return Snapshots.of(self.data, self.seed)

    def of_qubits(self, qubits: Sequence[int]) -> Intervals | None:
        if len(qubits) > _LARGEST_PART:
            return None
        key = tuple(qubits)
        if key not in self._of_parts:
            self._of_parts[key] = self._from_own_counts(qubits)
        return self._of_parts[key]

    @cached_property
    def _of_parts(self) -> dict[tuple[int, ...], Intervals | None]:
        return {}

    def _from_own_counts(self, qubits: Sequence[int]) -> Intervals | None:
        try:
            data = self.data.reduced(qubits)
        except DataError:
            return None
        is_possible = data.suits_dense_intervals and data.frame.is_complete
        return _intervals(data, self.refit(data, MLE()), self.seed) if is_possible else None


@dataclass(frozen=True, eq=False)
class DenseInference(_FromData):
    """Around the maximum-likelihood matrix, whichever method made the fit."""

    around_likeliest: Intervals
    is_restricted: bool

    @property
    def intervals(self) -> Intervals:
        return self._explained[1]

    @cached_property
    def _explained(self) -> tuple[GoodnessOfFit, Intervals]:
        return explained(self.around_likeliest)

    def experiment(self, purpose: str) -> Experiment:
        return self.around_likeliest.experiment

    @cached_property
    def goodness(self) -> GoodnessOfFit:
        general = self._explained[0]
        if not self.is_restricted or not self.data.shot_noise:
            return general
        own = goodness_of_model(self.around_likeliest.experiment, self.solution.state.matrix)
        return least_likely(general.with_test_of(own), general)

    def of_qubits(self, qubits: Sequence[int]) -> Intervals | None:
        """A small, complete state is better refitted whole. So is one with a misfit, which a part may not show."""
        is_refitted = self.intervals.experiment.is_small and self.data.frame.is_complete
        return None if is_refitted or self.around_likeliest.goodness.dispersion > 1 else super().of_qubits(qubits)


class ShotInference(_FromData):
    """What the shots give directly, and fidelities from the target with fitted noise."""

    @cached_property
    def goodness(self) -> GoodnessOfFit:
        """Held-out shots show overfitting. All shots together show a smaller misfit, though with p erring upwards."""
        choices = (False,) if self.solution.held_out is None else (False, True)
        checks = [checked_locally(self.data, self.solution, held_out).goodness() for held_out in choices]
        return with_repeats(least_likely_of_all(*checks), self.data)

    def of_target(self, target: Array | MPS | None, fitted: Estimate) -> Interval | None:
        """What assumes least comes first. A mere bound serves where the model has nothing to say."""
        pure = None if target is None else as_pure(target)
        if pure is None:
            return None
        direct = fidelity_interval(self._snapshots, pure, by_shadows=self.solution.state.has_matrix)
        found = None if direct.width < _NARROW else self._contest(pure)
        if found is not None:
            return min(direct, found.fidelity, key=lambda each: each.width)
        direct = direct if direct.value is not None else fidelity_interval(self._snapshots, pure)
        return direct if direct.value is not None or direct.width < 1 else None

    def goodness_beside(self, target: Callable[[], Array | MPS]) -> GoodnessOfFit:
        pure = as_pure(target())
        if pure is None:
            return self.goodness
        found = self._contest(pure)
        beaten = GoodnessOfFit(None if found is None else found.p_value, causes=("model",))
        if beaten.flagged:
            return beaten
        stabiliser = as_stabiliser(pure)
        strings = [] if stabiliser is None else stabiliser.generators()
        own = string_check(self.solution.state, self._snapshots, strings).goodness()
        return own if own.flagged and not self.goodness.flagged else self.goodness

    def _contest(self, target: MPS) -> Contest | None:
        """A summary asks many times."""
        key = target.key
        if key not in self._contests:
            self._contests[key] = contest(self.data, target, self.solution)
        return self._contests[key]

    @cached_property
    def _contests(self) -> dict[bytes, Contest | None]:
        return {}


class OverlapInference(ShotInference):
    """For a wave function. A pure model flatters a noisy state, so held-out shots judge it, and it has no purity."""

    @cached_property
    def overlap(self) -> Overlap | None:
        held = self.solution.held_out
        return None if held is None else overlap_with(self.solution, self.data, self.seed, held)

    @cached_property
    def goodness(self) -> GoodnessOfFit:
        if self.overlap is None:
            return super().goodness
        return with_repeats(goodness_of_overlap(self.overlap), self.data)

    @property
    def refutes_model(self) -> bool:
        return self.goodness.flagged

    def goodness_beside(self, target: Callable[[], Array | MPS]) -> GoodnessOfFit:
        return self.goodness

    def of_purity(self, qubits: Sequence[int]) -> Interval | None:
        if len(qubits) == len(self.data.factors):
            return Interval(None, 0, 1, "the model is pure by assumption")
        own = self.of_qubits(qubits)
        return own.purity() if own else super().of_purity(qubits)

    def of_target(self, target: Array | MPS | None, fitted: Estimate) -> Interval | None:
        if self.overlap is None:
            return None
        model = fitted.fitted, fitted.sampling_error or 0
        if self.refutes_model:
            reason = f"the shots contradict the model, whose own is {fitted.fitted:.3f}"
            return Interval(None, 0, highest_fidelity(*model, self.overlap), reason)
        return fidelity_bounds(*model, self.overlap, len(self.data.factors)) if self.solution.determined else None


def overlap_with(solution: Solution, data: Counts, seed: int, counts: Array | None = None) -> Overlap | None:
    """The shadow overlap of a wave function with `data`, or with those `counts` of them."""
    state = solution.state
    if not isinstance(state, WavefunctionState):
        raise Unavailable("the shadow overlap needs a fit by the method wavefunction")
    if data.factors != state.dims:
        raise expected(f"shots of {len(state.dims)} qubits", str(data.space))
    return shadow_overlap(state.network, TurnedShots.of(data, seed, counts), seed)


class _Unconverged(Inference):
    @property
    def caution(self) -> str:
        return f"There are no intervals and no verdict: {self.reason}."


@dataclass(frozen=True, eq=False)
class _NoRoom(Inference):
    verdict: GoodnessOfFit | None

    @property
    def goodness(self) -> GoodnessOfFit:
        return self.verdict or super().goodness

    @property
    def caution(self) -> str:
        return f"There are no intervals: {self.reason}."


class _TooLarge(_FromData):
    @property
    def goodness(self) -> GoodnessOfFit:
        return GoodnessOfFit(
            None, reason="there are too many levels" if self.data.space.modes else "there are too many qubits"
        )


def has_dense_inference(data: Counts, solution: Solution) -> bool:
    state = solution.state
    return state.has_matrix and data.suits_dense_intervals and not isinstance(state, WavefunctionState)


def inference_for(data: Counts, method: Method, solution: Solution, seed: int, refit: Refit) -> Inference:
    """The best way that the size of the state and the kind of data allow. It may refit the data."""
    if not has_dense_inference(data, solution):
        of_shots = OverlapInference if isinstance(solution.state, WavefunctionState) else ShotInference
        return (of_shots if has_snapshots(data) else _TooLarge)(_TOO_LARGE, data, solution, seed, refit)
    data = method.as_fitted(data)
    likeliest = solution if method.finds_the_likeliest and solution.converged else refit(data, MLE())
    intervals = _intervals(data, likeliest, seed)
    if intervals is None:
        return _Unconverged(UNCONVERGED)
    if not has_memory(_TABLES_HELD * 8 * len(intervals.experiment.data.counts)):
        # Sound data in pieces need no whole table, but the search for the cause of a misfit does.
        if not intervals.experiment.is_in_pieces:
            return _NoRoom(_NO_ROOM, None)
        if intervals.goodness.dispersion > 1:
            return _NoRoom(_NO_ROOM, intervals.goodness)
    is_restricted = method.restricts_the_state or not isinstance(solution.state, MatrixState)
    return DenseInference("it rests on the model's assumptions", data, solution, seed, refit, intervals, is_restricted)


def checked_locally(data: Counts, solution: Solution, held_out: bool) -> LocalCheck:
    if not has_snapshots(data):
        raise DataError("the local check needs counts in whole bases of single qubits")
    counts = solution.held_out if held_out and solution.held_out is not None else data.counts
    return local_check(solution.state, Snapshots.of(data, counts=counts))


def _if_valued(interval: Interval) -> Interval | None:
    return None if interval.value is None else interval


def _intervals(data: Counts, likeliest: Solution, seed: int) -> Intervals | None:
    return Intervals(Experiment(data.tabulated, likeliest.state.matrix, seed)) if likeliest.converged else None
