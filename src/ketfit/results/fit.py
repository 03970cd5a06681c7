"""What fits of states and of channels share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError, whole_number
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.dense.mle import MLE, batch_size
from ketfit.estimators.gates.channel import ChannelMLE
from ketfit.executors import Executor, in_order
from ketfit.files.reading import FilePath
from ketfit.limits import DENSE_QUBITS, require_memory
from ketfit.models.state import MatrixState, Reading
from ketfit.quantum.z_rotations import best_z_phases
from ketfit.results import cautions
from ketfit.results.display import Displayed
from ketfit.results.estimate import Estimate
from ketfit.results.storage import save_fit
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import GoodnessOfFit, deviance_terms, goodness_of_model, least_likely
from ketfit.statistics.intervals import UNDETERMINED, Interval, Intervals
from ketfit.toolkits import outgoing as toolkits

_UNMEASURED_COVERAGE = "no method of measured coverage is known for this quantity"
_TOO_LARGE = "it rests on the model, since there are too many qubits for a dense fit"


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Displayed):
    """A solution, with the data, method and seed that made it. Quantities are worked out on demand.

    Without `statistics` there are no intervals and no goodness of fit, which saves their time.
    """

    kind: ClassVar[str]
    data: Counts
    method: Method
    seed: int
    solution: Solution
    statistics: bool = True

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def gap(self) -> float | None:
        """For maximum likelihood, a proved bound on how many nats the log-likelihood is below its maximum."""
        return self.solution.gap

    @property
    def history(self) -> Array | None:
        """For a trained model, rows of (step, least loss so far at that size), with the loss in nats per count."""
        return self.solution.history

    @property
    def is_small(self) -> bool:
        """Whether the whole matrix is at hand, or cheap to form."""
        return isinstance(self.solution.state, MatrixState) or self.data.measurement.dimension <= 2**DENSE_QUBITS

    @cached_property
    def is_determined(self) -> bool:
        """Whether the settings, with the model's assumptions, fix the result."""
        if self.solution.determined is None:
            return self.is_small and self.data.frame.is_complete
        return self.solution.determined

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What a reader of this fit should know before quoting it."""
        found = [
            cautions.unconverged(self.solution),
            self._own_caution(),
            None if self.is_determined else cautions.unmeasured(self.data, self.is_small),
            cautions.uncounted(self.data),
            cautions.flagged(self.goodness_of_fit()),
        ]
        return (*filter(None, found), *self.solution.notes, *self.data.notes)

    @cached_property
    def uncorrected(self) -> Self:
        """The fit by the same method with no apparatus applied."""
        raw = self.data.raw
        if raw is None:
            return self
        return replace(self, data=raw, solution=self.method.solve(raw, self.seed, None))

    def to_qiskit(self) -> Any:
        """A `DensityMatrix` or `Choi`, in Qiskit's order: qubit 0 rightmost."""
        return toolkits.to_qiskit(self.kind, self._matrix, self.data.dims[self.data.inputs :])

    def to_qutip(self) -> Any:
        """A `Qobj`: the density matrix, or the superoperator."""
        return toolkits.to_qutip(self.kind, self._matrix, self.data.dims[self.data.inputs :])

    def goodness_of_fit(self) -> GoodnessOfFit:
        """Do the counts scatter about the fit as shot noise would? A good p-value does not vouch for calibration."""
        return self._goodness

    def refits(self, count: int = 100, *, executor: Executor = None) -> Array:
        """Maximum-likelihood fits to `count` simulated repeats of the experiment, shape (count, d, d)."""
        if self._intervals is None or not self.data.shot_noise:
            raise DataError("refits need counts of events, and few enough qubits for a dense fit")
        count = whole_number("count", count, 1)
        measurement = self._intervals.experiment.data.measurement
        experiment = self._intervals.experiment
        size = batch_size(self._intervals.experiment.data)
        require_memory(32 * count * measurement.dimension**2, f"{count:,} refits")
        jobs = [(experiment, min(size, count - start), part) for part, start in enumerate(range(0, count, size))]
        return np.concatenate(in_order(_refitted, jobs, executor))

    def residuals(self) -> Array:
        """For each measured row, the signed root of its deviance from this fit: about ±1 under shot noise."""
        if self._intervals is None:
            raise DataError(f"residuals are not available: {self._why_no_statistics}")
        experiment = self._intervals.experiment
        counts = experiment.data.counts
        means = experiment.expected_counts(self.solution.state.matrix)
        return np.copysign(np.sqrt(deviance_terms(counts, means)), counts - means)[experiment.exposure > 0]

    def row_labels(self) -> list[str]:
        """The setting and outcome of each of `residuals`."""
        data = self.data.tabulated
        measured = np.flatnonzero(data.frame.masked(np.ones(data.measurement.rows)))
        return [" ".join(data.row_label(int(row))).strip() for row in measured]

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the fit, with its data and options, as an .npz file that `ketfit.load` reads."""
        save_fit(path, self.kind, self.data, self.method, self.seed, self.solution, overwrite)

    def __repr__(self) -> str:
        dims = self.data.dims[self.data.inputs :]
        return f"<{type(self).__name__}: {self.method.name}, dims {dims}, converged={self.converged}>"

    @property
    def _matrix(self) -> Array:
        return self.solution.state.matrix

    def _z_rotated(self, ket: Array) -> tuple[Array, Array]:
        """The phases on the output qubits that suit the fit best, and `ket` with them."""
        if ket.ndim != 1 or self.data.qubits is None:
            raise DataError("fidelity up to Z rotations needs qubits, and a pure or unitary target")
        return best_z_phases(self.solution.state.matrix, ket, range(self.data.inputs, len(self.data.dims)))

    def _own_caution(self) -> str | None:
        return None

    @cached_property
    def _intervals(self) -> Intervals | None:
        """None where there are too many qubits for a dense fit."""
        if not self.is_small or not self.statistics:
            return None
        data = self.method.as_fitted(self.data) if isinstance(self.method, ChannelMLE) else self.data
        own = isinstance(self.method, MLE) and self.converged and not self._is_restricted and not self.method.tolerance
        likeliest = self.solution if own else MLE().solve(data, self.seed, None)
        return Intervals(Experiment(data.tabulated, likeliest.state.matrix, self.seed))

    @property
    def _is_restricted(self) -> bool:
        """Whether the method assumes more than quantum mechanics."""
        return not isinstance(self.solution.state, MatrixState) or getattr(self.method, "rank", None) is not None

    @cached_property
    def _goodness(self) -> GoodnessOfFit:
        if self._intervals is None:
            return self._goodness_with_no_matrix()
        general = replace(self._intervals.goodness, dispersion=self._intervals.dispersion)
        if not self._is_restricted or not self.data.shot_noise:
            return general
        own = goodness_of_model(self._intervals.experiment, self.solution.state.matrix)
        return least_likely(replace(own, dispersion=general.dispersion), general)

    def _goodness_with_no_matrix(self) -> GoodnessOfFit:
        return GoodnessOfFit(None, reason="there are too many qubits" if self.statistics else self._why_no_statistics)

    def _linear(self, found: Array | Reading, low: float, high: float, observable: Callable[[], Array]) -> Estimate:
        """The estimate of an expectation value."""

        def measured() -> bool:
            return self.is_small and self.data.determines(observable())

        def interval() -> Interval:
            if self._intervals is None or (self.is_determined and not measured()):
                return self._no_interval(low, high)
            return self._intervals.linear(observable(), low, high)

        return _estimate(found, low, high, interval, lambda: self.is_determined or measured())

    def _nonlinear(
        self, found: Array | Reading, low: float, high: float, work: Callable[[Intervals], Interval] | None = None
    ) -> Estimate:
        """The estimate of a quantity that needs the whole matrix. `work` finds its interval, if anything can."""

        def interval() -> Interval:
            if self._intervals is None or not self.data.frame.is_complete:
                return self._no_interval(low, high)
            return work(self._intervals) if work else Interval(reason=_UNMEASURED_COVERAGE)

        return _estimate(found, low, high, interval, lambda: self.is_determined)

    def _no_interval(self, low: float, high: float) -> Interval:
        if not self.is_determined:
            return Interval(None, low, high, UNDETERMINED)
        return Interval(reason="it rests on the model's assumptions" if self._intervals else self._why_no_statistics)

    @property
    def _why_no_statistics(self) -> str:
        return _TOO_LARGE if self.statistics else "statistics were turned off"


def _refitted(experiment: Experiment, count: int, part: int) -> Array:
    return experiment.refit(count, part).states


def _estimate(
    found: Array | Reading, low: float, high: float, interval: Callable[[], Interval], determined: Callable[[], bool]
) -> Estimate:
    fitted, error = found if isinstance(found, Reading) else (float(found), None)
    return Estimate(fitted, (float(low), float(high)), interval, determined, error)
