"""Any fit, ready to show: the same parts feed the terminal, JSON and the HTML page."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from ketfit.errors import DataError
from ketfit.quantum.conventions import PAULI_LETTERS, qubit_dims
from ketfit.report import common, text
from ketfit.report.common import Record, available, estimate_record, matrix_record, target_name
from ketfit.report.text import Fields
from ketfit.report.verdict import Verdict, of_counts, of_pairs
from ketfit.results.estimate import Estimate
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.results.unitary_fit import UnitaryFit


@dataclass(frozen=True)
class View(ABC):
    fit: Any
    target: Any = None
    up_to_z: bool = False
    title: ClassVar[str]

    @property
    def _rotation(self) -> dict[str, bool]:
        return {"up_to_z": True} if self.up_to_z else {}

    def _fidelity(self, fit: Any = None) -> Estimate | None:
        return None if self.target is None else (fit or self.fit).fidelity(self.target, **self._rotation)

    def _beside_fidelity(self) -> Fields:
        """The phases that were allowed for, and the fidelity with no apparatus applied."""
        extras = self._extras()
        if extras["z_phases"] is not None:
            yield "Z phases", ", ".join(f"{phase:z.4f}" for phase in extras["z_phases"]) + " rad, allowed for above"
        if extras["raw_fidelity"] is not None:
            yield "Raw fidelity", f"{extras['raw_fidelity']:.4f} as fitted with no apparatus applied"

    def _extras(self) -> Record:
        corrected = not isinstance(self.fit, UnitaryFit) and self.fit.data.raw and self.fit.method.name != "network"
        raw = self._fidelity(self.fit.uncorrected) if corrected and self.target is not None else None
        phases = self.fit.z_phases(self.target).tolist() if self.up_to_z else None
        return {"z_phases": phases, "raw_fidelity": raw and raw.fitted}

    def verdict(self) -> Verdict:
        return of_counts(self.fit)

    def provenance(self) -> Fields:
        return common.fit_fields(self.fit)

    @abstractmethod
    def figures(self) -> Fields: ...

    @abstractmethod
    def matrix(self) -> str: ...

    @abstractmethod
    def record(self) -> Record:
        """The fields that docs/command.md lists. Whatever does not apply, or is not finite, is None."""

    def remarks(self) -> list[str]:
        """The fit's own warnings, and any that the target adds."""
        hint = None if self.target is None or self.up_to_z else self.fit.convention_hint(self.target)
        return [*self.fit.warnings, *filter(None, [hint])]

    def summary(self, with_warnings: bool = True) -> str:
        blocks = [
            text.fields([*self.provenance(), ("Verdict", self.verdict().text), *self._worst()]),
            text.fields(self.figures()),
            self.matrix(),
        ]
        blocks += [text.fields(("Warning", remark) for remark in self.remarks())] if with_warnings else []
        return "\n\n".join(filter(None, blocks))

    def _worst(self) -> Fields:
        if not isinstance(self.fit, UnitaryFit) and (goodness := self.fit.goodness_of_fit()).flagged:
            yield "Worst settings", ", ".join(f"{row.label} ({row.sigma:+.1f}σ)" for row in goodness.worst)


class StateView(View):
    fit: StateFit
    title = "State tomography"

    def figures(self) -> Fields:
        fit = self.fit
        fidelity = self._fidelity()
        if fidelity:
            yield "Fidelity", fidelity.text(remark=f"to {target_name(self.target)}")
            yield from self._beside_fidelity()
        purity = available(fit.purity)
        if purity:
            yield "Purity", purity.text()
        if not fit.is_small:
            return
        yield "Entropy", fit.entropy().text(remark="bits")
        if fit.data.qubits == 1:
            yield from ((f"⟨{letter}⟩", fit.expect(letter).text()) for letter in "XYZ")
        if fit.data.qubits == 2:
            yield "Concurrence", fit.concurrence().text()
        if len(fit.data.dims) == 2:
            yield "Negativity", fit.negativity().text()
        if fit.data.qubits == 2:
            yield "CHSH", fit.chsh().text(remark="at θ = 45°; the classical bound is 2")
            yield "", fit.chsh_max().text(remark="at the best settings")
        if fit.is_determined:
            yield "Eigenvalues", text.leading(fit.eigenvalues)

    def matrix(self) -> str:
        return text.complex_matrix("ρ", self.fit.rho, self.fit.data.dims) if self.fit.is_small else ""

    def record(self) -> Record:
        fit = self.fit
        small = self.fit.is_small
        pair = self.fit.data.qubits == 2
        return {
            **common.fit_record(fit),
            "rho": matrix_record(fit.rho) if small else None,
            "eigenvalues": fit.eigenvalues.tolist() if small else None,
            "fidelity": estimate_record(self._fidelity()),
            **self._extras(),
            "purity": estimate_record(available(fit.purity)),
            "entropy": estimate_record(fit.entropy() if small else None),
            **{f"bloch_{x.lower()}": estimate_record(fit.expect(x) if fit.data.qubits == 1 else None) for x in "XYZ"},
            "concurrence": estimate_record(fit.concurrence() if pair else None),
            "chsh": estimate_record(fit.chsh() if pair else None),
            "chsh_max": estimate_record(fit.chsh_max() if pair else None),
            "warnings": self.remarks(),
        }


class _GateView(View):
    def _average(self) -> Estimate | None:
        return None if self.target is None else self.fit.average_fidelity(self.target, **self._rotation)

    def _fidelities(self, spec: str) -> Fields:
        fidelity = self._fidelity()
        if fidelity and (average := self._average()):
            yield "Fidelity", fidelity.text(spec, f"process, to {target_name(self.target)}")
            yield "", average.text(spec, "average gate")
            yield from self._beside_fidelity()

    def _fidelity_records(self) -> Record:
        found = {"fidelity": self._fidelity(), "average_fidelity": self._average()}
        return {name: estimate_record(estimate) for name, estimate in found.items()} | self._extras()


class ProcessView(_GateView):
    fit: ProcessFit
    title = "Process tomography"

    def figures(self) -> Fields:
        fit = self.fit
        yield from self._fidelities(".4f")
        yield "Unitarity", fit.unitarity().text()
        if fit.is_determined:
            yield "Kraus weights", text.leading(fit.solution.state.spectrum)
            if fit.method.lossy:
                yield "Transmissions", text.leading(fit.transmissions)

    def matrix(self) -> str:
        fit = self.fit
        nearest = text.complex_matrix("U", fit.nearest_unitary, fit.data.dims[fit.data.inputs :])
        nearest = f"Nearest unitary, at process fidelity {fit.fidelity(fit.nearest_unitary).fitted:.4f}\n{nearest}"
        if fit.data.qubits != 1:
            return nearest
        return "\n".join(
            ["Pauli transfer matrix", *text.real_matrix("", fit.pauli_transfer, PAULI_LETTERS), "", nearest]
        )

    def record(self) -> Record:
        fit = self.fit
        return {
            **common.fit_record(fit),
            "choi": matrix_record(fit.choi),
            "pauli_transfer": fit.pauli_transfer.tolist() if fit.data.qubits in (1, 2, 3) else None,
            "nearest_unitary": matrix_record(fit.nearest_unitary),
            "transmissions": fit.transmissions.tolist() if fit.method.lossy else None,
            **self._fidelity_records(),
            "unitarity": estimate_record(fit.unitarity()),
            "purity": estimate_record(fit.purity()),
            "warnings": self.remarks(),
        }


class UnitaryView(_GateView):
    fit: UnitaryFit
    title = "Unitary learning"

    def verdict(self) -> Verdict:
        return of_pairs(self.fit)

    def provenance(self) -> Fields:
        fit = self.fit
        if fit.pairs.source:
            yield "File", fit.pairs.source.name
        yield "Data", f"{len(fit.pairs):,} pairs of kets, dimension {len(fit.unitary):,}"
        yield (
            "Conventions",
            "kets as rows; "
            + ("their phases as given" if fit.options["cost"] == "real" else "each pair's global phase ignored"),
        )
        how = "direct solution" if fit.method == "direct" else f"gradient descent on the {fit.method} parametrisation"
        yield "Method", how + ", NOT CONVERGED" * (not fit.converged)

    def figures(self) -> Fields:
        fit = self.fit
        yield from self._fidelities(".10f")
        yield "On the pairs", f"{fit.training_fidelity:.10f} mean fidelity"
        if fit.held_out_fidelity is not None:
            yield (
                "Held out",
                f"{fit.held_out_fidelity:.10f} on {fit.held_out_pairs:,} pairs that a first fit did not see",
            )

    def matrix(self) -> str:
        return text.complex_matrix("U", self.fit.unitary, qubit_dims(len(self.fit.unitary)))

    def remarks(self) -> list[str]:
        return list(self.fit.warnings)

    def record(self) -> Record:
        fit = self.fit
        size = len(self.fit.unitary)
        matrix = matrix_record(fit.unitary)
        return {
            "file": fit.pairs.source and fit.pairs.source.name,
            "sha256": fit.pairs.source and fit.pairs.source.sha256,
            "qubits": size.bit_length() - 1 if size.bit_count() == 1 else None,
            "dims": (size,),
            "pairs": len(fit.pairs),
            **{name: getattr(fit, name) for name in ("method", "options", "seed", "converged", "determined")},
            **{name: getattr(fit, name) for name in ("training_fidelity", "held_out_fidelity", "held_out_pairs")},
            "unitary": matrix,
            "angles": matrix and {name: values.tolist() for name, values in fit.angles._asdict().items()},
            **self._fidelity_records(),
            "warnings": self.remarks(),
        }


def view(fit: object, target: Any = None, up_to_z: bool = False) -> View:
    if up_to_z and (target is None or isinstance(fit, UnitaryFit)):
        raise DataError("--up-to-z needs a target, and a fit to counts")
    if isinstance(fit, UnitaryFit):
        return UnitaryView(fit, target)
    return (ProcessView if isinstance(fit, ProcessFit) else StateView)(fit, target, up_to_z)
