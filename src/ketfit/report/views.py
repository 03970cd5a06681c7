"""Any fit, ready to show: the same parts feed the terminal and the HTML page."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ketfit.data.provenance import Source
from ketfit.errors import DataError
from ketfit.quantum.conventions import PAULI_LETTERS, qubit_dims
from ketfit.report import common, text
from ketfit.report.apparatus import CalibrationView, DetectorView
from ketfit.report.budget import budget_fields
from ketfit.report.common import target_name
from ketfit.report.gate_set import GateSetView, GateView
from ketfit.report.matrices import is_optical
from ketfit.report.modes import mode_fields, mode_pictures
from ketfit.report.shown import Shown
from ketfit.report.text import Fields
from ketfit.report.verdict import Verdict, of_counts, of_pairs
from ketfit.results.calibration import Calibration
from ketfit.results.detector_fit import DetectorFit
from ketfit.results.gate_fit import GateFit
from ketfit.results.gate_set_fit import GateSetFit
from ketfit.results.mode_fit import ModeFit
from ketfit.results.process_fit import ProcessFit
from ketfit.results.records import Assessment, available
from ketfit.results.state_fit import StateFit
from ketfit.results.unitary_fit import UnitaryFit
from ketfit.statistics.goodness import GoodnessOfFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class View(Assessment, Shown):
    """A fit beside its target."""

    def _beside_fidelity(self) -> Fields:
        """The phases that were allowed for, and the fidelity with no apparatus applied."""
        phases = self.z_phases()
        if phases is not None:
            yield "Z phases", ", ".join(f"{phase:z.4f}" for phase in phases) + " rad, allowed for above"
        raw = self.raw_fidelity()
        if raw is not None:
            yield "Raw fidelity", f"{raw:.4f} as fitted with no apparatus applied"

    def verdict(self) -> Verdict:
        return of_counts(self.fit, self.goodness)

    def provenance(self) -> Fields:
        return common.fit_fields(self.fit)

    @property
    def tested(self) -> GoodnessOfFit | None:
        return self.goodness

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple(filter(None, [self.fit.data.source]))

    def plots(self) -> list[Axes]:
        from ketfit.report import plots

        return plots.plots_of(self.fit)


class StateView(View):
    fit: StateFit
    title = "State tomography"

    def figures(self) -> Fields:
        fit = self.fit
        overlap = available(fit.shadow_overlap)
        if overlap and overlap.determined:
            yield (
                "Shadow overlap",
                f"{overlap:.4f} on held-out shots; the true state's fidelity to the model is no higher",
            )
        fidelity = self.of_target(fit.fidelity)
        if fidelity:
            yield "Fidelity", fidelity.text(remark=f"to {target_name(self.target)}")
            yield from self._beside_fidelity()
        purity = self.of_model(fit.purity)
        if purity:
            yield "Purity", purity.text()
        if not fit.is_dense:
            return
        yield "Entropy", fit.entropy().text(remark="bits")
        if fit.data.qubits == 1:
            yield from ((f"⟨{letter}⟩", fit.expect(letter).text()) for letter in "XYZ")
        if fit.data.qubits == 2:
            yield "Concurrence", fit.concurrence().text()
        if len(fit.data.dims) == 2:
            yield "Negativity", fit.negativity().text()
        schmidt_number = None if fit.data.qubits else self.schmidt_number()
        if schmidt_number:
            yield "Schmidt number", f"at least {schmidt_number}, by the fidelity"
        if fit.data.qubits == 2:
            yield "CHSH", fit.chsh().text(remark="at θ = 45°; the classical bound is 2")
            yield "", fit.chsh_max().text(remark="at the best settings")
        if fit.is_determined:
            yield "Eigenvalues", text.leading(fit.eigenvalues)

    def matrix(self) -> str:
        return text.complex_matrix("ρ", self.fit.rho, self.fit.data.dims) if self.fit.has_matrix else ""


class ModeView(StateView):
    fit: ModeFit

    def figures(self) -> Fields:
        yield from super().figures()
        yield from mode_fields(self.fit)

    def matrix(self) -> str:
        return mode_pictures(self.fit)

    def plots(self) -> list[Axes]:
        from ketfit.report.mode_plots import plot_photons, plot_wigner

        modes = range(self.fit.data.space.modes)
        return [
            *(plot(self.fit, mode=mode) for mode in modes for plot in (plot_wigner, plot_photons)),
            *super().plots(),
        ]


class ProcessView(View):
    fit: ProcessFit
    title = "Process tomography"

    def figures(self) -> Fields:
        fit = self.fit
        yield from self._fidelities()
        yield from budget_fields(self.budget) if self.budget and fit.is_determined else ()
        if fit.counts_leakage:
            yield "Survival", fit.survival().text(remark="of the shots do not leak")
        if fit.is_square:
            yield "Unitarity", fit.unitarity().text()
        if fit.is_determined:
            yield "Kraus weights", text.leading(fit.solution.state.spectrum)
            if fit.method.lossy:
                yield "Transmissions", text.leading(fit.transmissions)

    def _fidelities(self) -> Fields:
        fit = self.fit
        fidelity = self.of_target(fit.fidelity)
        if fidelity is None:
            return
        condition = ", conditional on no loss"
        yield (
            "Fidelity",
            fidelity.text(remark=f"process, to {target_name(self.target)}" + condition * fit.is_conditional),
        )
        average = self.of_target(fit.average_fidelity) if fit.is_square else None
        if average is not None:
            yield "", average.text(remark="average gate" + condition * fit.is_conditional)
        conditional = self.of_target(fit.conditional_fidelity) if fit.method.lossy and not fit.is_conditional else None
        if conditional is not None:
            yield "", conditional.text(remark=f"process{condition}")
        yield from self._beside_fidelity()

    def matrix(self) -> str:
        fit = self.fit
        if not fit.is_square:
            return ""
        nearest = text.complex_matrix("U", fit.nearest_unitary, fit.data.space.output_dims)
        fidelity = fit.conditional_fidelity(fit.nearest_unitary).fitted
        nearest = f"Nearest unitary, at process fidelity {fidelity:.4f}\n{nearest}"
        if fit.data.qubits != 1:
            return nearest
        blocks = ["Pauli transfer matrix", *text.real_matrix("", fit.pauli_transfer, PAULI_LETTERS), ""]
        if is_optical(fit.data):
            blocks += ["Mueller matrix", *text.real_matrix("", fit.mueller, ["S0", "S1", "S2", "S3"]), ""]
        return "\n".join([*blocks, nearest])


class UnitaryView(View):
    fit: UnitaryFit
    title = "Unitary learning"

    @property
    def tested(self) -> None:
        return None

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple(filter(None, [self.fit.pairs.source]))

    def verdict(self) -> Verdict:
        return of_pairs(self.fit)

    def provenance(self) -> Fields:
        fit = self.fit
        if fit.pairs.source:
            yield "File", fit.pairs.source.name
        yield (
            "Data",
            f"{len(fit.pairs):,} pairs of kets, dimension {len(fit.unitary):,}" + ", simulated" * fit.pairs.simulated,
        )
        yield (
            "Conventions",
            "kets as rows; "
            + ("their phases as given" if fit.options["cost"] == "real" else "each pair's global phase ignored"),
        )
        how = "direct solution" if fit.method == "direct" else f"gradient descent on the {fit.method} parametrisation"
        yield "Method", how + ", NOT CONVERGED" * (not fit.converged)

    def figures(self) -> Fields:
        fit = self.fit
        fidelity = self.of_target(fit.fidelity)
        average = self.of_target(fit.average_fidelity)
        if fidelity is not None and average is not None:
            yield "Fidelity", fidelity.text(".10f", f"process, to {target_name(self.target)}")
            yield "", average.text(".10f", "average gate")
        yield "On the pairs", f"{fit.training_fidelity:.10f} mean fidelity"
        if fit.held_out_fidelity is not None:
            yield (
                "Held out",
                f"{fit.held_out_fidelity:.10f} on {fit.held_out_pairs:,} pairs that a first fit did not see",
            )

    def matrix(self) -> str:
        return text.complex_matrix("U", self.fit.unitary, qubit_dims(len(self.fit.unitary)))


_OF_FITS: dict[type, type[View]] = {
    StateFit: StateView,
    ModeFit: ModeView,
    ProcessFit: ProcessView,
    UnitaryFit: UnitaryView,
}
_WITHOUT_TARGET: dict[type, Callable[[Any], Shown]] = {
    Calibration: CalibrationView,
    DetectorFit: DetectorView,
    GateSetFit: GateSetView,
    GateFit: GateView,
}
VIEWED = (*_OF_FITS, *_WITHOUT_TARGET)


def view(result: object, target: Any = None, up_to_z: bool = False) -> Shown:
    if type(result) in _OF_FITS:
        return _OF_FITS[type(result)](result, target, up_to_z)
    if target is not None or up_to_z:
        raise DataError(f"a target has no effect on a {type(result).__name__}")
    return _WITHOUT_TARGET[type(result)](result)
