"""One gate of a fitted set."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn, Self

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError
from ketfit.estimators.base import Solution
from ketfit.estimators.gates.channel import ChannelMLE
from ketfit.files.reading import FilePath
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.setup import Setup
from ketfit.models.state import MatrixState
from ketfit.quantum.space import Space
from ketfit.quantum.transfer import to_choi
from ketfit.results.inference import Inference
from ketfit.results.process_fit import ProcessFit
from ketfit.statistics.gate_set import GateSetErrors
from ketfit.statistics.gaussian import GaussianIntervals
from ketfit.statistics.goodness import GoodnessOfFit
from ketfit.targets.gates import Gate

_OF_THE_SET = "they belong to the whole gate set"
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class GateFit(ProcessFit):
    """A `ProcessFit` whose counts, errors and verdict are those of its set. Its target is the ideal gate by default.

    >>> import ketfit as kf
    >>> data = kf.simulate_gate_set(kf.plan_gate_set("Gx,Gy", 16), {"Gx": "rx(1.6)"}, noise=0.001)
    >>> round(kf.fit_gate_set(data)["Gx"].rotation_angle().value, 2)
    1.6
    """

    of_set: GateSetErrors = field(kw_only=True)
    number: int = field(kw_only=True)

    @classmethod
    def of(cls, of_set: GateSetErrors, number: int) -> Self:
        sequences = of_set.data
        found = of_set.found
        space = Space(sequences.space.factors * 2, len(sequences.space.factors))
        # The gate has no rows of its own. One that says nothing holds the total.
        nothing = Matrices(np.eye(sequences.dimension**2)[None], space.factors)
        data = Counts(Setup(space, Multinomial(nothing)), np.array([sequences.total]), sequences.provenance)
        state = MatrixState(space.factors, to_choi(found.model.gates[number]) / sequences.dimension)
        solution = Solution(state, found.converged, found.steps)
        return cls(data, ChannelMLE(), of_set.seed, solution, _no_refit, of_set=of_set, number=number)

    @property
    def name(self) -> str:
        return self.of_set.data.gates[self.number]

    @cached_property
    def ideal(self) -> Array:
        """The ideal gate's Choi matrix."""
        return to_choi(self.of_set.ideal.gates[self.number])

    @cached_property
    def inference(self) -> Inference:
        return Inference(_OF_THE_SET)

    @cached_property
    def is_determined(self) -> bool:
        return self._intervals is not None and self._intervals.is_determined

    @cached_property
    def log_likelihood(self) -> float:
        return np.nan

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        return () if self.is_determined else ("The fit does not determine this gate; see the summary of its set.",)

    def goodness_of_fit(self) -> GoodnessOfFit:
        return self.of_set.goodness

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        raise DataError("a gate is saved with its set; save that")

    def __repr__(self) -> str:
        return f"<GateFit: {self.name}, converged={self.converged}>"

    @cached_property
    def _intervals(self) -> GaussianIntervals | None:
        if not self.converged:
            return None
        errors = self.of_set

        def states(steps: Array) -> Array:
            return to_choi(errors.ideal.changes(steps)[1][:, self.number]) / self.dimension

        centre = to_choi(errors.centre.gates[self.number]) / self.dimension
        fitted = self.solution.state.matrix
        return GaussianIntervals(fitted, centre, states(errors.errors), states(errors.open_directions), self.seed)

    def _target(self, gate: Gate) -> Array:
        if gate is not None:
            return super()._target(gate)
        values, vectors = np.linalg.eigh(self.ideal / self.dimension)
        return vectors[:, -1] if values[-1] > 1 - _ROUNDING else self.ideal / self.dimension


def _no_refit(data: Counts, method: object) -> NoReturn:
    raise DataError(f"refits are not available: {_OF_THE_SET}")
