"""A gate set, ready to show."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ketfit.data.provenance import Source
from ketfit.report import text
from ketfit.report.budget import budget_fields, digits_for
from ketfit.report.shown import Shown
from ketfit.report.text import Fields
from ketfit.report.verdict import Verdict, evidence, of_apparatus
from ketfit.results.error_budget import ErrorBudget, is_absent
from ketfit.results.estimate import Estimate
from ketfit.results.gate_fit import GateFit
from ketfit.results.gate_set_fit import GateSetFit
from ketfit.results.records import Record, matrix_record, source_record
from ketfit.statistics.gate_set import LengthTest
from ketfit.statistics.goodness import FLAG_BELOW, GoodnessOfFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GAUGE = (
    "nearest to the ideal gates. The SPAM error does not depend on it, and angles and incoherent errors hardly do. "
    "The matrices, the coherent part of each infidelity, diamond distances and largest errors do"
)
_GROWS = 1.2  # times the dispersion of the shorter half, which the longer half must have


@dataclass(frozen=True)
class GateSetView(Shown):
    fit: GateSetFit
    title = "Gate set tomography"

    @property
    def tested(self) -> GoodnessOfFit:
        return self.fit.goodness_of_fit()

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple(filter(None, [self.fit.data.source]))

    def provenance(self) -> Fields:
        fit = self.fit
        yield from (("File", source.name) for source in self.sources)
        yield "Data", str(fit.data) + ", simulated" * fit.data.simulated
        order = f"; an outcome lists the qubits {', '.join(fit.data.lines)}" * (len(fit.data.lines) > 1)
        yield "Conventions", f"the leftmost gate acts first{order}"
        kind = "completely positive" if fit.positive else "trace-preserving"
        yield "Method", f"maximum likelihood over {kind} sets" + ", NOT CONVERGED" * (not fit.converged)
        yield "Gauge", GAUGE
        without = self.tested.deviance if fit.positive and fit.converged else None
        yield (
            "Deviance",
            f"{fit.deviance:,.2f}" + (f"; {without:,.2f} without positivity, which is tested" if without else ""),
        )

    def verdict(self) -> Verdict:
        fit = self.fit
        if not fit.converged:
            return Verdict("bad", fit.failure, (fit.failure,))
        found = set_verdict(self.tested, fit.by_length())
        if not fit.open_parts or found.level == "bad":
            return found
        return Verdict("caution", f"The sequences leave part of the set open. {found.text}")

    def figures(self) -> Fields:
        if not self.fit.converged:
            return
        spam = self.fit.spam_error()
        yield "SPAM error", spam.text(digits_for(spam), "with no gate at all")
        for name, gate in self.fit.items():
            yield "Gate", name
            yield from ((f"  {title}", value) for title, value in gate_fields(gate))

    def matrix(self) -> str:
        rows = [["Gates", "Sequences", "Deviance", "Expected", "Chance"]]
        for test in self.fit.by_length():
            chance = "-" if test.p_value is None else evidence(test.p_value, None, None)
            span = f"{test.shortest:,} to {test.longest:,}"
            rows.append([span, f"{test.sequences:,}", f"{test.deviance:,.1f}", f"{test.expected:,.1f}", chance])
        return text.table(rows)

    def remarks(self) -> list[str]:
        return list(self.fit.warnings)

    def record(self) -> Record:
        fit = self.fit
        results = {
            "open": fit.open_parts,
            "spam_error": fit.spam_error().as_dict(),
            "state": matrix_record(fit.state),
            "effects": matrix_record(fit.effects),
            "gates": {name: _gate_record(gate) for name, gate in fit.items()},
        }
        return {
            **source_record(fit.data.source),
            "simulated": fit.data.simulated,
            "dims": fit.data.space.dims,
            "sequences": len(fit.data),
            "counts": fit.data.total,
            **{name: getattr(fit, name) for name in ("positive", "seed", "converged", "deviance")},
            "goodness_of_fit": self.tested.as_dict(),
            "by_length": [test._asdict() for test in fit.by_length()],
            **(results if fit.converged else dict.fromkeys(results)),
            "warnings": self.remarks(),
        }

    def plots(self) -> list[Axes]:
        from ketfit.report.gate_set_plots import error_plot, plot_lengths

        gates = [gate for _, gate in self.fit.items() if gate.is_determined and gate.data.qubits]
        return [plot_lengths(self.fit), *map(error_plot, gates)]


def set_verdict(goodness: GoodnessOfFit, tests: tuple[LengthTest, ...]) -> Verdict:
    if "positivity" in goodness.causes:
        finding = "FLAGGED: only gates that are not completely positive explain the counts."
        return Verdict("bad", f"{finding} Drift or memory can do that. Intervals are widened.")
    failing = [test for test in tests if test.p_value is not None and test.p_value * len(tests) < FLAG_BELOW]
    shorter, longer = (
        sum(t.deviance for t in half) / max(1, sum(t.expected for t in half))
        for half in (tests[: len(tests) // 2], tests[len(tests) // 2 :])
    )
    doubts = "No fixed set of gates explains them."
    if failing and len(tests) > 1 and longer > _GROWS * shorter:
        doubts = (
            f"The misfit shows from {failing[0].shortest:,} gates on and grows with length, as drift or memory would."
        )
    return of_apparatus(goodness, True, doubts)


def gate_fields(gate: GateFit) -> Fields:
    budget = gate.error_budget()
    for title, estimate, remark in (
        ("Infidelity", budget.infidelity, "process"),
        ("Angle", _angle(gate, budget), "rad"),
    ):
        if estimate is not None and not is_absent(estimate):
            yield title, estimate.text(digits_for(estimate), remark * estimate.determined)
    yield from budget_fields(budget) if gate.is_determined else ()


def _angle(gate: GateFit, budget: ErrorBudget) -> Estimate | None:
    return gate.rotation_angle() if budget.target.ndim == 1 else None


def _gate_record(gate: GateFit) -> Record:
    budget = gate.error_budget()
    angle = _angle(gate, budget)
    return {
        "choi": matrix_record(gate.choi),
        "pauli_transfer": gate.pauli_transfer.tolist() if gate.data.qubits else None,
        "fidelity": gate.fidelity().as_dict(),
        "average_fidelity": gate.average_fidelity().as_dict(),
        "rotation_angle": angle and angle.as_dict(),
        "error_budget": budget.as_dict(),
    }


@dataclass(frozen=True)
class GateView(Shown):
    """One gate of a set."""

    gate: GateFit
    title = "Gate set tomography, one gate"

    @property
    def tested(self) -> GoodnessOfFit:
        return self.gate.goodness_of_fit()

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple(filter(None, [self.gate.data.source]))

    def provenance(self) -> Fields:
        return [("Gate", self.gate.name), ("Data", str(self.gate.of_set.data)), ("Gauge", GAUGE)]

    def verdict(self) -> Verdict:
        if not self.gate.converged:
            return of_apparatus(self.tested, False, "")
        return set_verdict(self.tested, self.gate.of_set.lengths)

    def figures(self) -> Fields:
        return gate_fields(self.gate)

    def remarks(self) -> list[str]:
        return list(self.gate.warnings)

    def record(self) -> Record:
        return _gate_record(self.gate)

    def plots(self) -> list[Axes]:
        from ketfit.report.gate_set_plots import error_plot

        return [error_plot(self.gate)] if self.gate.is_determined and self.gate.data.qubits else []
