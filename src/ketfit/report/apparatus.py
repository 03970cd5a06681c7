"""A calibration and a detector's fit, ready to show."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from ketfit.arrays import trace
from ketfit.data.provenance import Source
from ketfit.errors import listed
from ketfit.quantum.pauli_basis import to_pauli
from ketfit.report import text
from ketfit.report.budget import digits_for
from ketfit.report.shown import Shown
from ketfit.report.text import Fields
from ketfit.report.verdict import Verdict, of_apparatus
from ketfit.results.calibration import Calibration
from ketfit.results.detector_fit import DetectorFit
from ketfit.results.estimate import Estimate
from ketfit.results.records import Record, source_record
from ketfit.statistics.goodness import GoodnessOfFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LISTED_EFFECTS = 64
_NO_WEIGHT = 5e-5  # an effect that prints as zero has no direction


@dataclass(frozen=True)
class CalibrationView(Shown):
    calibration: Calibration
    title = "Calibration"

    @property
    def tested(self) -> GoodnessOfFit:
        return self.calibration.goodness

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.calibration.runs.sources

    def provenance(self) -> Fields:
        runs = self.calibration.runs
        if self.sources:
            yield "File", listed([source.name for source in self.sources])
        amount = f"{runs.total:,.0f} counts" if runs.shot_noise else "intensities"
        sizes = f"{text.counted(runs.count, 'data set')} of {text.counted(runs.qubits, 'qubit')}"
        yield "Data", f"{sizes}, {amount}" + ", simulated" * runs.simulated
        yield "Probes", runs.probes
        yield "Conventions", f"qubit 0 leftmost; handedness {runs.handedness}"
        yield "Method", "joint maximum likelihood" if runs.shot_noise else "joint least squares"

    def verdict(self) -> Verdict:
        doubts = "These parameters are not the whole fault, or the probes are not as stated."
        found = of_apparatus(self.tested, self.calibration.converged, doubts)
        if not self.calibration.held or found.level == "bad":
            return found
        return Verdict("caution", f"The data leave some parameters open. {found.text}")

    def figures(self) -> Fields:
        for name, estimate in [*self.calibration.items(), *self.calibration.combinations.items()]:
            yield name, _to_its_precision(estimate, self.calibration.unit_of(name))

    def remarks(self) -> list[str]:
        return list(self.calibration.warnings)

    def record(self) -> Record:
        calibration = self.calibration
        runs = calibration.runs
        return {
            "files": [source_record(source) for source in self.sources],
            **{name: value for name, value in asdict(runs).items() if name not in ("sources", "notes")},
            "converged": calibration.converged,
            "goodness_of_fit": self.tested.as_dict(),
            "parameters": {name: estimate.as_dict() for name, estimate in calibration.items()},
            "held": calibration.held,
            "combinations": {name: estimate.as_dict() for name, estimate in calibration.combinations.items()},
            "warnings": self.remarks(),
        }

    def plots(self) -> list[Axes]:
        from ketfit.report.apparatus_plots import calibration_plots

        return calibration_plots(self.calibration)


@dataclass(frozen=True)
class DetectorView(Shown):
    fit: DetectorFit
    title = "Detector tomography"

    @property
    def tested(self) -> GoodnessOfFit:
        return self.fit.goodness_of_fit()

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple(filter(None, [self.fit.provenance.source]))

    def provenance(self) -> Fields:
        fit = self.fit
        settings, probes, outcomes = fit.probing.counts.shape
        yield from (("File", source.name) for source in self.sources)
        sizes = f"{text.counted(settings, 'setting')} of {outcomes} outcomes in dimension {fit.dimension}"
        yield (
            "Data",
            f"{sizes}, {fit.probing.counts.sum():,.0f} counts from {probes} probes"
            + ", simulated" * fit.provenance.simulated,
        )
        yield "Method", f"maximum likelihood, certified within {fit.gap:.2g} nats of the optimum"

    def verdict(self) -> Verdict:
        return of_apparatus(self.tested, self.fit.converged, "The probes are not as stated, or the detector changed.")

    def figures(self) -> Fields:
        meant = "their own leading states" if self.fit.probing.nominal is None else "their nominal states"
        yield "Fidelity", self.fit.fidelity().text(remark=f"of the effects to {meant}")

    def matrix(self) -> str:
        """For a qubit, E = weight × (I + r·σ) / 2."""
        by_setting = self.fit.by_setting
        effects = by_setting.reshape(-1, *by_setting.shape[2:])[:_LISTED_EFFECTS]
        weights = trace(effects)
        if self.fit.dimension == 2:
            headings = ["x", "y", "z"]
            shapes = to_pauli(effects)[:, 1:]
        else:
            headings = ["Largest eigenvalue / weight"]
            shapes = np.linalg.eigvalsh(effects)[:, -1:]
        rows = [["Outcome", "Weight", *headings]]
        for (setting, outcome), weight, shape in zip(np.ndindex(by_setting.shape[:2]), weights, shapes, strict=False):
            label = f"setting {setting}: " * (len(by_setting) > 1) + self.fit.outcomes[outcome]
            cells = [f"{number / weight:z.4f}" if weight > _NO_WEIGHT else "-" for number in shape]
            rows.append([label, f"{weight:z.4f}", *cells])
        return text.table(rows)

    def remarks(self) -> list[str]:
        return list(self.fit.warnings)

    def record(self) -> Record:
        fit = self.fit
        return {
            **source_record(fit.provenance.source),
            "simulated": fit.provenance.simulated,
            **{name: getattr(fit, name) for name in ("dimension", "outcomes", "seed", "converged", "gap")},
            "counts": float(fit.probing.counts.sum()),
            "goodness_of_fit": self.tested.as_dict(),
            "effects": {"real": fit.effects.real.tolist(), "imag": fit.effects.imag.tolist()},
            "fidelity": fit.fidelity().as_dict(),
            "warnings": self.remarks(),
        }

    def plots(self) -> list[Axes]:
        from ketfit.report.apparatus_plots import detector_plot

        return [detector_plot(self.fit)]


def _to_its_precision(estimate: Estimate, unit: str) -> str:
    """With two digits of the interval's width."""
    if not estimate.determined:
        return f"not measured: {estimate.reason}"
    if estimate.low is None or estimate.high is None:
        return f"{estimate.fitted:.6g}{unit}, with no interval: {estimate.reason}"
    return format(estimate, digits_for(estimate, least=0)).replace(" [", f"{unit} [")
