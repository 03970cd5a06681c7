"""Any fit beside a target, as the plain values that the JSON output and a sweep's table hold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import Any

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.probing import is_unnamed
from ketfit.data.provenance import Source
from ketfit.errors import DataError, option
from ketfit.estimators.neural.methods import Network
from ketfit.models.state import Unavailable, as_array
from ketfit.results import cautions
from ketfit.results.error_budget import ErrorBudget
from ketfit.results.estimate import Estimate
from ketfit.results.mode_fit import ModeFit
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.results.unitary_fit import UnitaryFit
from ketfit.statistics.goodness import GoodnessOfFit
from ketfit.targets.states import target_for

Record = dict[str, Any]

SWEPT_OF_MODES = {
    "mean_photons": "Mean photons",
    "squeezing": "Squeezing (dB)",
    "wigner_negativity": "Wigner negativity",
}
"""What a sweep of one mode has columns for."""

_ELEMENTS_UP_TO = 16  # rows, or two qubits
_MATRIX_UP_TO = 64  # rows; a larger one belongs in a saved fit


@dataclass(frozen=True)
class Assessment:
    """What a fit gives for a `target`, which may be None."""

    fit: Any
    target: Any = None
    up_to_z: bool = False

    def __post_init__(self) -> None:
        if self.up_to_z and (self.target is None or isinstance(self.fit, UnitaryFit)):
            raise DataError(f"{option('up_to_z')} needs a target, and a fit to counts")

    def of_target(self, quantity: Callable[..., Estimate]) -> Estimate | None:
        """One of the fit's fidelities."""
        if self.target is None:
            return None
        return quantity(self.target, up_to_z=True) if self.up_to_z else quantity(self.target)

    @cached_property
    def goodness(self) -> GoodnessOfFit:
        fit = self.fit
        return fit.goodness_of_fit(self.target) if isinstance(fit, StateFit) else fit.goodness_of_fit()

    def of_model(self, quantity: Callable[[], Estimate]) -> Estimate | None:
        """A quantity that rests on the model alone. It has no value if that model is flagged."""
        found = available(quantity)
        return (
            found.withheld()
            if found and not self.fit.is_dense and found.low is None and self.goodness.flagged
            else found
        )

    @cached_property
    def budget(self) -> ErrorBudget | None:
        if self.target is None or not isinstance(self.fit, ProcessFit):
            return None
        if not self.fit.is_square and not self.fit.acts_on_lowest_levels(self.target):
            return None
        return self.fit.error_budget(self.target, up_to_z=self.up_to_z)

    def z_phases(self) -> list[float] | None:
        return self.fit.z_phases(self.target).tolist() if self.up_to_z else None

    def schmidt_number(self) -> int | None:
        """What the fidelity proves of two subsystems, if the target is pure."""
        if self.target is None or self.up_to_z or not isinstance(self.fit, StateFit) or len(self.fit.data.dims) != 2:
            return None
        is_pure = as_array(target_for(self.fit.data, self.target)).ndim == 1
        return self.fit.schmidt_number(self.target) if is_pure else None

    def raw_fidelity(self) -> float | None:
        """With no apparatus applied. A fit does not keep the code of a `Network`, so that cannot be fitted again."""
        fit = self.fit
        if (
            self.target is None
            or isinstance(fit, UnitaryFit)
            or fit.data.raw is None
            or is_unnamed(fit.data.raw)
            or isinstance(fit.method, Network)
        ):
            return None
        raw = self.of_target(fit.uncorrected.fidelity) if fit.uncorrected.converged else None
        return None if raw is None else raw.fitted

    def remarks(self) -> list[str]:
        """Any warning that the target gives, and the fit's own."""
        has_hint = self.target is not None and not self.up_to_z and not isinstance(self.fit, UnitaryFit)
        hint = self.fit.convention_hint(self.target) if has_hint else None
        is_refuted = isinstance(self.fit, StateFit) and "model" in self.goodness.causes
        return [*filter(None, [hint, cautions.REFUTED if is_refuted else None]), *self.fit.warnings]

    def record(self) -> Record:
        """The fields that docs/command.md lists. Whatever does not apply, or is not finite, is None."""
        if isinstance(self.fit, StateFit):
            own = self._state_record(self.fit)
        else:
            own = self._process_record(self.fit) if isinstance(self.fit, ProcessFit) else self._unitary_record(self.fit)
        return own | {
            "fidelity": _estimate(self.of_target(self.fit.fidelity)),
            "z_phases": self.z_phases(),
            "raw_fidelity": self.raw_fidelity(),
            "warnings": self.remarks(),
        }

    def _fit_record(self, fit: StateFit | ProcessFit) -> Record:
        return data_record(fit.data) | {
            "method": fit.method.name,
            "options": fit.method.options,
            "sizes": fit.solution.sizes,
            "seed": fit.seed,
            "converged": fit.converged,
            "gap": fit.gap,
            "log_likelihood": fit.log_likelihood if isfinite(fit.log_likelihood) else None,
            "complete": fit.is_determined,
            "goodness_of_fit": self.goodness.as_dict(),
        }

    def _state_record(self, fit: StateFit) -> Record:
        is_pair = fit.data.qubits == 2
        is_single = fit.data.qubits == 1
        modes = _modes(fit) if isinstance(fit, ModeFit) else []
        return self._fit_record(fit) | {
            "shadow_overlap": _estimate(available(fit.shadow_overlap)),
            "rho": matrix_record(fit.rho) if fit.has_matrix else None,
            "eigenvalues": fit.eigenvalues.tolist() if fit.has_matrix else None,
            "purity": _estimate(self.of_model(fit.purity)),
            "entropy": _estimate(fit.entropy() if fit.is_dense else None),
            "linear_entropy": _estimate(self.of_model(fit.linear_entropy)),
            "renyi2": _estimate(self.of_model(fit.renyi2)),
            "negativity": _estimate(fit.negativity() if len(fit.data.dims) == 2 else None),
            "tangle": _estimate(fit.tangle() if is_pair else None),
            **{f"bloch_{letter.lower()}": _estimate(fit.expect(letter) if is_single else None) for letter in "XYZ"},
            "concurrence": _estimate(fit.concurrence() if is_pair else None),
            "chsh": _estimate(fit.chsh() if is_pair else None),
            "chsh_max": _estimate(fit.chsh_max() if is_pair else None),
            "schmidt_number": self.schmidt_number(),
            "modes": modes or None,
            **{name: modes[0][name] if len(modes) == 1 else None for name in SWEPT_OF_MODES},
        }

    def _process_record(self, fit: ProcessFit) -> Record:
        has_loss = fit.method.lossy or fit.data.leaked is not None
        is_small = fit.data.qubits is not None and len(fit.choi) <= _MATRIX_UP_TO
        budget = self.budget and self.budget.as_dict()
        return self._fit_record(fit) | {
            "error_budget": budget,
            "coherent_error": budget and budget["coherent"],
            "mueller": fit.mueller.tolist() if fit.data.factors == (2, 2) else None,
            "choi": matrix_record(fit.choi),
            "pauli_transfer": fit.pauli_transfer.tolist() if is_small else None,
            "elements": _elements(fit),
            "nearest_unitary": matrix_record(fit.nearest_unitary) if fit.is_square else None,
            "transmissions": fit.transmissions.tolist() if fit.method.lossy else None,
            "average_fidelity": _estimate(self.of_target(fit.average_fidelity) if fit.is_square else None),
            "conditional_fidelity": _estimate(self.of_target(fit.conditional_fidelity) if has_loss else None),
            "survival": _estimate(fit.survival() if fit.counts_leakage else None),
            "unitarity": _estimate(fit.unitarity() if fit.is_square else None),
            "purity": _estimate(fit.purity()),
        }

    def _unitary_record(self, fit: UnitaryFit) -> Record:
        size = len(fit.unitary)
        matrix = matrix_record(fit.unitary)
        return {
            **source_record(fit.pairs.source),
            "simulated": fit.pairs.simulated,
            "qubits": size.bit_length() - 1 if size.bit_count() == 1 else None,
            "dims": (size,),
            "pairs": len(fit.pairs),
            **{name: getattr(fit, name) for name in ("method", "options", "seed", "converged", "determined")},
            **{name: getattr(fit, name) for name in ("training_fidelity", "held_out_fidelity", "held_out_pairs")},
            "unitary": matrix,
            "angles": None if matrix is None else {name: each.tolist() for name, each in fit.angles._asdict().items()},
            "average_fidelity": _estimate(self.of_target(fit.average_fidelity)),
        }


def available(quantity: Callable[[], Estimate]) -> Estimate | None:
    """The quantity, unless this kind of state cannot give it."""
    try:
        return quantity()
    except Unavailable:
        return None


def source_record(source: Source | None) -> Record:
    return {"file": source and source.name, "sha256": source and source.sha256}


def data_record(data: Counts) -> Record:
    return {
        **source_record(data.source),
        "simulated": data.simulated,
        "qubits": data.qubits,
        "subset": None if data.subset is None else data.subset.qubits,
        "dims": data.space.output_dims,
        "counts": data.total,
        "shot_noise": data.shot_noise,
        "apparatus": data.apparatus,
        "conventions": {"reverse": data.conventions.reverse or "none", "handedness": data.conventions.handedness},
    }


def mode_quantities(fit: ModeFit, mode: int) -> dict[str, Estimate]:
    real, imaginary = fit.amplitude(mode)
    return {
        "mean_photons": fit.mean_photons(mode),
        "parity": fit.parity(mode),
        "amplitude_real": real,
        "amplitude_imag": imaginary,
        "squeezing": fit.squeezing(mode),
        "wigner_negativity": fit.wigner_negativity(mode),
    }


def _modes(fit: ModeFit) -> list[Record]:
    return [
        {name: estimate.as_dict() for name, estimate in mode_quantities(fit, mode).items()}
        | {"photon_distribution": fit.photon_distribution(mode).tolist()}
        for mode in range(fit.data.space.modes)
    ]


def _elements(fit: ProcessFit) -> Record | None:
    """Each element of χ and of the Pauli transfer matrix, as [value, low, high]."""
    size = len(fit.choi)
    if fit.data.qubits is None or not fit.is_square or not fit.is_determined or size > _ELEMENTS_UP_TO:
        return None

    def figures(estimate: Estimate) -> list[float | None]:
        return [estimate.value, estimate.low, estimate.high]

    chi = [[fit.chi_element(row, column) for column in range(size)] for row in range(size)]
    transfer = [[fit.pauli_transfer_element(row, column) for column in range(size)] for row in range(size)]
    return {
        "chi_real": [[figures(real) for real, _ in row] for row in chi],
        "chi_imag": [[figures(imaginary) for _, imaginary in row] for row in chi],
        "pauli_transfer": [list(map(figures, row)) for row in transfer],
    }


def _estimate(estimate: Estimate | None) -> Record | None:
    return None if estimate is None else estimate.as_dict()


def matrix_record(matrix: Array) -> Record | None:
    return {"real": matrix.real.tolist(), "imag": matrix.imag.tolist()} if len(matrix) <= _MATRIX_UP_TO else None
