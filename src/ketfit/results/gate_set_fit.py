"""A fitted gate set."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ketfit.apparatus.adjustable import Parameter
from ketfit.apparatus.calibrated import Applicable, parts_of, with_parts
from ketfit.apparatus.detector import Detector
from ketfit.apparatus.pulses import Preparation
from ketfit.arrays import Array, frozen, shaped
from ketfit.data.counts import Counts
from ketfit.data.sequences import OUTCOMES, Sequences
from ketfit.errors import DataError, listed, option
from ketfit.estimators.gate_sets.fit import Found
from ketfit.files.reading import FilePath
from ketfit.formats.saved_counts import unpack_provenance
from ketfit.quantum.gate_set import GateSet
from ketfit.quantum.transfer import to_matrix
from ketfit.results import cautions
from ketfit.results.display import Displayed
from ketfit.results.estimate import Estimate
from ketfit.results.gate_fit import GateFit
from ketfit.results.storage import write_archive
from ketfit.statistics.gate_set import GateSetErrors, LengthTest
from ketfit.statistics.goodness import GoodnessOfFit
from ketfit.statistics.interval import UNDETERMINED, Interval, Z
from ketfit.targets.gate_labels import labels_named

_OPEN = 0.05  # a part with so much of an open direction is named
_MOST_NEGATIVE = 0.1  # an eigenvalue of an effect: more than shot noise gives
_FIRST_LENGTH = 8  # gates: a fit that is lost by then never found the data


@dataclass(frozen=True, eq=False, repr=False)
class GateSetFit(Displayed, Applicable):
    """The result of `fit_gate_set`. Index it by a gate's name for a `GateFit`, or print it for a summary.

    >>> import ketfit as kf
    >>> fit = kf.fit_gate_set(kf.simulate_gate_set(kf.plan_gate_set("Gx,Gy", 16), noise=0.04))
    >>> list(fit), round(fit["Gy"].fidelity().value, 2)
    (['Gx', 'Gy'], 0.97)
    """

    kind: ClassVar[str] = "gate set"

    data: Sequences
    ideal: GateSet
    found: Found
    positive: bool
    seed: int

    def __getitem__(self, name: str) -> GateFit:
        labels = labels_named(str(name), self.data.gates)
        if len(labels) != 1:
            raise KeyError(f"expected one of {listed(labels or self.data.gates)}, got {name!r}")
        return self._gates[labels[0]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.data.gates)

    def __len__(self) -> int:
        return len(self.data.gates)

    def items(self) -> list[tuple[str, GateFit]]:
        return list(self._gates.items())

    @property
    def converged(self) -> bool:
        """False also where the fit settled on gates that do not describe the counts. Nothing then has a value."""
        return self.found.converged

    @property
    def deviance(self) -> float:
        """2 Σ n ln(n / mean), over every outcome of every sequence."""
        return self._errors.deviance

    @property
    def state(self) -> Array:
        """The density matrix in which each sequence starts."""
        return frozen(to_matrix(self.found.model.state))

    @property
    def effects(self) -> Array:
        """Those of the measurement, shape (outcomes, d, d)."""
        return frozen(to_matrix(self.found.model.effects))

    @property
    def probabilities(self) -> Array:
        """Those that the fit predicts, shape (sequences, outcomes)."""
        return self._errors.likelihood.circuits.probabilities(self.found.model)

    def spam_error(self) -> Estimate:
        """The chance of any outcome but 0 after no gate at all. Unlike its two causes, it depends on no gauge."""
        model = self.found.model

        def interval() -> Interval:
            centre = self._errors.centre

            def spread(steps: Array) -> float:
                state, _, effects = centre.changes(steps)
                return float(np.linalg.norm(state @ centre.effects[0] + effects[:, 0] @ centre.state))

            if not self.converged or spread(self._errors.open_directions) > _OPEN:
                return Interval(None, 0, 1, UNDETERMINED)
            value = float(np.clip(1 - centre.effects[0] @ centre.state, 0, 1))
            return Interval(None, value - Z * spread(self._errors.errors), value + Z * spread(self._errors.errors))

        return Estimate(1 - model.effects[0] @ model.state, (0, 1), interval, lambda: None)

    def goodness_of_fit(self) -> GoodnessOfFit:
        """Can one fixed set of gates explain all the counts?"""
        return self._errors.goodness

    def by_length(self) -> tuple[LengthTest, ...]:
        """The same test for each length alone. Drift and memory show as a misfit that grows with length."""
        return self._errors.lengths

    @cached_property
    def open_parts(self) -> tuple[str, ...]:
        """The gates, and "the state" or "the measurement", that the sequences do not determine."""
        state, gates, effects = self.ideal.changes(self._errors.open_directions)
        parts = {
            **dict(zip(self.data.gates, gates.swapaxes(0, 1), strict=True)),
            "the state": state,
            "the measurement": effects,
        }
        return tuple(name for name, changes in parts.items() if np.linalg.norm(changes) > _OPEN)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        if not self.converged:
            return (self.failure, *self.data.notes)
        count = len(self._errors.open_directions)
        left_open = (
            f"The sequences leave {count:,} parameters open, in {listed(self.open_parts)}." if self.open_parts else None
        )
        return (*filter(None, [left_open, cautions.flagged(self.goodness_of_fit())]), *self.data.notes)

    @property
    def failure(self) -> str:
        """Why a fit that has not `converged` gives no result."""
        lost_at = self.found.lost_at
        if lost_at is None:
            return f"The fit did not converge in {self.found.steps:,} steps, so it gives no result."
        if lost_at == 0:
            return (
                "The fit failed: no set near the ideal gates explains the outcomes after no gate at all, so it gives "
                "no result. They must mostly be 0. Check that the outcomes are not swapped, and that none is missing."
            )
        if lost_at <= _FIRST_LENGTH:
            return (
                "The fit failed: no set near the ideal gates explains even the short sequences, so it gives no result. "
                f"Check the gates' names, what {option('gates', ...)} says of them, and the order of the outcomes."
            )
        return (
            f"The fit failed: it found no set that explains the sequences from {lost_at:,} gates on, so it gives no "
            f"result. The gates may drift, or the lengths may be too far apart. Try {option('longest', lost_at - 1)}."
        )

    def applied_to(self, data: Counts) -> Counts:
        """The measurement serves as a detector. For a process on qubits, the state gives the preparation error too."""
        if not self.converged or {"the state", "the measurement"} & set(self.open_parts):
            raise DataError("this gate set does not determine its state and measurement, so it cannot be applied")
        state, _, effects = self.ideal.changes(self._errors_of_ends)
        if data.inputs and data.qubits == len(self.data.lines):
            bits = np.array([list(map(int, outcome)) for outcome in OUTCOMES[self.data.dimension]])
            excited = bits.T @ self.ideal.effects
            parameters = [Parameter(Preparation.keyword, qubit, "preparation") for qubit in range(len(excited))]
            data = with_parts(
                data, parts_of(parameters, (excited @ self._errors.centre.state).clip(min=0), state @ excited.T)
            )
        notes = ["How the gate set shares its error between the state and the measurement is a choice of gauge."]
        notes += ["The gate set's own fit was flagged. Its errors are widened."] * self.goodness_of_fit().flagged
        nominal = to_matrix(self.ideal.effects)[None]
        return Detector.added_to(data, self._physical_effects[None], to_matrix(effects), nominal).with_notes(*notes)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write an .npz file, with the data, that `ketfit.load` opens and that `calibration=` takes."""
        model, *outcome = self.found
        header = {
            "sequences": self.data.texts,
            "provenance": asdict(self.data.provenance),
            "positive": self.positive,
            "seed": self.seed,
            **dict(zip(Found._fields[1:], outcome, strict=True)),
        }
        write_archive(
            path, self.kind, header, {"counts": self.data.counts, "ideal": self.ideal.gates, **vars(model)}, overwrite
        )

    @classmethod
    def restored(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> GateSetFit:
        data = Sequences.from_table(header["sequences"], OUTCOMES[arrays["counts"].shape[1]], arrays["counts"])
        data = data.with_provenance(**vars(unpack_provenance(header["provenance"])))
        ideal = GateSet.ideal(shaped(arrays, "ideal", (len(data.gates), data.dimension**2, data.dimension**2)))
        model = GateSet(**{name: shaped(arrays, name, like.shape) for name, like in vars(ideal).items()})
        found = Found(model, *(header[name] for name in Found._fields[1:]))
        return cls(data, ideal, found, bool(header["positive"]), int(header["seed"]))

    def __repr__(self) -> str:
        return f"<GateSetFit: {listed(self.data.gates, most=5)}, converged={self.converged}>"

    @cached_property
    def _errors(self) -> GateSetErrors:
        return GateSetErrors(self.data, self.ideal, self.found, self.positive, self.seed)

    @cached_property
    def _gates(self) -> dict[str, GateFit]:
        return {name: GateFit.of(self._errors, number) for number, name in enumerate(self.data.gates)}

    @property
    def _physical_effects(self) -> Array:
        """Positive gates can hold a fit in any gauge, so these are of the set that need only preserve the trace.

        They get as much white noise as makes them positive.
        """
        effects = to_matrix(self._errors.centre.effects)
        deficit = max(0.0, -float(np.linalg.eigvalsh(effects).min()))
        if deficit > _MOST_NEGATIVE:
            raise DataError("this gate set's effects are far from positive, so it cannot be applied")
        return (effects + deficit * np.eye(len(effects))) / (1 + deficit * len(effects))

    @property
    def _errors_of_ends(self) -> Array:
        """As few directions as the state and the effects need."""
        state, _, effects = self.ideal.places
        own = np.concatenate([state, effects])
        factor = np.linalg.qr(self._errors.errors[:, own], mode="r")
        errors = np.zeros((len(factor), len(self.ideal.parameters)))
        errors[:, own] = factor
        return errors
