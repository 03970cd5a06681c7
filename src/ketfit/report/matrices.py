"""A fit's matrix as papers show it: ρ or χ, with the data's own labels."""

from typing import Any, NamedTuple

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError
from ketfit.measurement.product import Product
from ketfit.models.state import as_array
from ketfit.quantum.channels import chi_matrix
from ketfit.quantum.conventions import pauli_name
from ketfit.quantum.states import density_matrix
from ketfit.report.text import basis_label
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.targets.states import target_for


class Labelled(NamedTuple):
    name: str
    matrix: Array
    labels: list[str]


def is_optical(data: Counts) -> bool:
    """Whether the settings were polarisations: wave plates, or projectors such as H and D."""
    measurement = data.setup.nominal.measurement
    if not isinstance(measurement, Product):
        return False
    last = measurement.qubits[-1]
    return last.plates is not None or (not measurement.bases and not data.has_many_axes)


def labelled_matrix(fit: StateFit | ProcessFit) -> Labelled:
    if isinstance(fit, ProcessFit):
        if not fit.is_square or not fit.data.qubits:
            raise DataError("χ needs a process on qubits, with an output of the size of the input")
        return Labelled("χ", fit.chi, [pauli_name(index, fit.data.qubits) for index in range(len(fit.chi))])
    labels = [basis_label(index, fit.data.dims) for index in range(len(fit.rho))]
    letters = str.maketrans("01", "HV" if is_optical(fit.data) else "01")
    return Labelled("ρ", fit.rho, [label.translate(letters) for label in labels])


def target_matrix(fit: StateFit | ProcessFit, target: Any) -> Array:
    """In the same form."""
    if isinstance(fit, ProcessFit):
        return chi_matrix(fit.choi_of(target))
    return density_matrix(as_array(target_for(fit.data, target)))
