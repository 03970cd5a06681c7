"""What fits of states and of channels share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError, whole_number
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.dense.mle import batch_size
from ketfit.executors import Executor, in_order
from ketfit.files.reading import FilePath
from ketfit.limits import require_memory
from ketfit.models.state import Reading
from ketfit.quantum.metrics import expectation, fidelity, hermitian_part
from ketfit.quantum.z_rotations import best_z_phases
from ketfit.results import cautions
from ketfit.results.display import Displayed
from ketfit.results.estimate import Estimate
from ketfit.results.inference import Inference, Refit, has_dense_inference, inference_for
from ketfit.results.storage import save_fit
from ketfit.statistics.experiment import Experiment
from ketfit.statistics.goodness import GoodnessOfFit, deviance_terms
from ketfit.statistics.interval import UNDETERMINED, Interval, IntervalSource, Quantity
from ketfit.toolkits import outgoing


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
    refit: Refit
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
    def has_matrix(self) -> bool:
        return self.solution.state.has_matrix

    @property
    def is_dense(self) -> bool:
        """Whether its intervals and verdict rest on a whole matrix, and not on the shots."""
        return has_dense_inference(self.data, self.solution)

    @cached_property
    def inference(self) -> Inference:
        if not self.statistics:
            return Inference("statistics were turned off")
        return inference_for(self.data, self.method, self.solution, self.seed, self.refit)

    @cached_property
    def is_determined(self) -> bool:
        """Whether the settings, with the model's assumptions, fix the result."""
        if self.solution.determined is None:
            return self.is_dense and self.data.frame.is_complete
        return self._model_stands

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What a reader of this fit should know before quoting it."""
        found = [
            cautions.unconverged(self.solution),
            self.inference.caution,
            self._own_caution(),
            None
            if self.is_determined or self._says_why_open
            else cautions.unmeasured(self.data, self.is_dense and not self.data.has_many_axes),
            cautions.uncounted(self.data),
            cautions.flagged(self.goodness_of_fit()),
        ]
        return (*filter(None, found), *self.solution.notes, *self.data.notes)

    @cached_property
    def uncorrected(self) -> Self:
        """The fit by the same method with no apparatus applied."""
        raw = self.data.raw
        return self if raw is None else replace(self, data=raw, solution=self.refit(raw, self.method))

    def to_qiskit(self) -> Any:
        """A `DensityMatrix` or `Choi`, in Qiskit's order: qubit 0 rightmost."""
        return outgoing.to_qiskit(
            self.kind, self._matrix, self.data.space.outputs, self.data.factors[: self.data.inputs]
        )

    def to_qutip(self) -> Any:
        """A `Qobj`: the density matrix, or the superoperator."""
        space = self.data.space
        return outgoing.to_qutip(self.kind, self._matrix, space.outputs, space.factors[: space.inputs])

    def goodness_of_fit(self) -> GoodnessOfFit:
        """Do the counts scatter about the fit as shot noise would? A good p-value does not vouch for calibration."""
        return self.inference.goodness

    def refits(self, count: int = 100, *, executor: Executor = None) -> Array:
        """Maximum-likelihood fits to `count` simulated repeats of the experiment, shape (count, d, d)."""
        if not self.data.shot_noise:
            raise DataError("refits need counts of events")
        experiment = self.inference.experiment("refits")
        count = whole_number("count", count, 1)
        require_memory(32 * count * experiment.rho.size, f"{count:,} refits")
        size = batch_size(experiment.data)
        jobs = [(experiment, min(size, count - start), part) for part, start in enumerate(range(0, count, size))]
        return np.concatenate(in_order(_refitted, jobs, executor))

    def residuals(self) -> Array:
        """For each measured row, the signed root of its deviance from this fit: about ±1 under shot noise."""
        experiment = self.inference.experiment("residuals")
        counts = experiment.data.counts
        means = experiment.data.means(self.solution.state.matrix)
        return np.copysign(np.sqrt(deviance_terms(counts, means)), counts - means)[experiment.exposure > 0]

    def row_labels(self) -> list[str]:
        """The setting and outcome of each of `residuals`."""
        data = self.data.tabulated
        measured = np.flatnonzero(data.noise.exposures(data.counts))
        return [" ".join(data.row_label(int(row))).strip() for row in measured]

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the fit, with its data and options, as an .npz file that `ketfit.load` reads.

        Only with `overwrite` does that replace a file other than an earlier fit.
        """
        save_fit(path, self.kind, self.data, self.method, self.seed, self.solution, overwrite)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.method.name}, {self.data.space}, converged={self.converged}>"

    @property
    def _model_stands(self) -> bool:
        """Whether the model's assumptions fix what the settings leave open, and the shots let them."""
        return bool(self.solution.determined) and (self.is_dense or not self.inference.refutes_model)

    @property
    def _matrix(self) -> Array:
        return self.solution.state.matrix

    @property
    def _intervals(self) -> IntervalSource | None:
        return self.inference.intervals

    def _z_rotated(self, ket: Array) -> tuple[Array, Array]:
        """The phases on the output qubits that suit the fit best, and `ket` with them."""
        self.data.space.require_qubits("fidelity up to Z rotations")
        if ket.ndim != 1:
            raise DataError("fidelity up to Z rotations needs a pure or unitary target")
        return best_z_phases(self.solution.state.matrix, ket, range(self.data.inputs, len(self.data.factors)))

    @property
    def _says_why_open(self) -> bool:
        """A model of many qubits has its own note on that, and the settings may not be to blame."""
        return not self.is_dense and self.solution.state.kind in ("chain", "low-rank", "wavefunction")

    def _own_caution(self) -> str | None:
        return None

    def _linear(
        self, found: Array | float | Reading, low: float, high: float, observable: Callable[[], Array]
    ) -> Estimate:
        """The estimate of an expectation value."""
        return self._estimate(
            found,
            (low, high),
            lambda intervals: intervals.linear(observable(), low, high),
            lambda: self.is_dense and self.data.determines(observable()),
        )

    def _parts(self, observable: Array, limits: tuple[float, float]) -> tuple[Estimate, Estimate]:
        """The real and imaginary parts of Tr(Oρ), for any matrix O. Each lies within `limits`, or is zero."""

        def part(operator: Array) -> Estimate:
            hermitian = hermitian_part(operator)
            low, high = limits if hermitian.any() else (0, 0)
            return self._linear(expectation(self.solution.state.matrix, hermitian), low, high, lambda: hermitian)

        return part(observable), part(-1j * observable)

    @cached_property
    def _purity(self) -> Estimate:
        limits = (1 / self.data.measurement.dimension, 1)
        return self._estimate(self.solution.state.purity(), limits, lambda intervals: intervals.purity())

    def _nonlinear(self, quantity: Quantity, found: Reading | None = None) -> Estimate:
        """The estimate of a quantity that needs the whole matrix. `found` is its fitted value, if that is at hand."""
        fitted = found or quantity.of(self.solution.state.matrix)
        return self._estimate(fitted, (quantity.low, quantity.high), lambda intervals: intervals.nonlinear(quantity))

    def _estimate(
        self,
        found: Array | float | Reading,
        limits: tuple[float, float],
        work: Callable[[IntervalSource], Interval],
        is_measured: Callable[[], bool] = lambda: False,
    ) -> Estimate:
        """`work` finds the interval from the data. Where those leave it open, a model may still fix the value."""

        def interval() -> Interval:
            intervals = self._intervals
            if intervals is None:
                return Interval(reason=self.inference.reason) if is_measured() else self._no_interval(*limits)
            own = work(intervals)
            return self._no_interval(*limits) if own.reason == UNDETERMINED and self._model_stands else own

        def determined() -> bool | None:
            is_fixed = (self.is_determined or is_measured()) and not self.inference.leaves_settings_out
            return self._model_stands or is_fixed or None

        fitted, error = found if isinstance(found, Reading) else (float(found), None)
        low, high = map(float, limits)
        return Estimate(fitted, (low, high), interval, determined, error)

    def _mixed_fidelity(self, found: Reading, target: Array) -> Estimate:
        return self._nonlinear(Quantity(partial(fidelity, target=target), 0, 1, kinks=(1,), target=target), found)

    def _no_interval(self, low: float, high: float) -> Interval:
        return Interval(reason=self.inference.reason) if self.is_determined else Interval(None, low, high, UNDETERMINED)


def _refitted(experiment: Experiment, count: int, part: int) -> Array:
    return experiment.refit(count, part).states
