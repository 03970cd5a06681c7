"""What an `ExperimentData` knows beyond its records: the qubits and the bases of each child.

Its JSON is walked as plain values. Qiskit's own decoder would import and run whatever the file names.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError

Path = tuple[int, ...]
"""The number of the child at each level of a composite experiment."""

_ROUNDING = 1e-9


class Bases(NamedTuple):
    """For each qubit, shape (settings, 2, 2): the effects of outcome 0, and the prepared states.

    None stands for the Pauli bases, and `six_inputs` says which of the two Pauli preparations, if that is known.
    """

    measured: list[Array] | None = None
    prepared: list[Array] | None = None
    six_inputs: bool | None = None


class Run(NamedTuple):
    """`bases(path, is_calibrated)` gives those of a child. `metadata` is empty for bare records."""

    records: Sequence[Any]
    metadata: Mapping[str, Any]
    bases: Callable[[Path, bool], Bases]
    notes: tuple[str, ...] = ()

    def metadata_of(self, path: Path) -> Mapping[str, Any]:
        metadata = self.metadata
        for index in path:
            children = metadata.get("component_metadata") or ()
            metadata = children[index] if index < len(children) else {}
        return metadata


def is_experiment(source: object) -> bool:
    return callable(getattr(source, "data", None)) and hasattr(source, "metadata")


def run_of_object(source: Any) -> Run:
    """Of an `ExperimentData`, or of a list of records."""
    if isinstance(source, list):
        return Run(source, {}, _pauli)
    if getattr(source, "experiment", None) is None:
        note = "These data no longer hold their experiment, so the bases are taken to be the Pauli ones."
        return Run(source.data(), source.metadata, _pauli, (note,))

    def bases(path: Path, is_calibrated: bool) -> Bases:
        experiment = source.experiment
        for index in path:
            experiment = experiment.component_experiment(index)
        return _bases_of_experiment(experiment, is_calibrated)

    return Run(source.data(), source.metadata, bases)


def run_of_json(document: Any) -> Run:
    """Of a list of records, a dict with their `data` and `metadata`, or what `ExperimentEncoder` wrote."""
    if isinstance(document, list):
        return Run(document, {}, _pauli)
    if "__type__" not in document:
        return (
            Run(document["data"], document.get("metadata", {}), _pauli)
            if "data" in document
            else Run([document], {}, _pauli)
        )
    settings = _settings(document)
    records = _settings(settings["_result_data"])["_container"]
    metadata = _settings(settings["_db_data"])["metadata"]
    return Run(records, metadata, lambda path, _: _bases_of_json(settings.get("_experiment"), path))


def _pauli(path: Path, is_calibrated: bool) -> Bases:
    return Bases()


def _bases_of_experiment(experiment: Any, is_calibrated: bool) -> Bases:
    """The analysis may know more than the circuits, such as a readout error. A calibration takes the place of that."""
    options = getattr(getattr(experiment, "analysis", None), "options", None)
    measured = None if is_calibrated else getattr(options, "measurement_basis", None)
    measured = measured or experiment._meas_circ_basis
    prepared = getattr(options, "preparation_basis", None) or experiment._prep_circ_basis
    if any(
        len(qubits) > 1
        for name, basis in (("_qubit_povms", measured), ("_qubit_states", prepared))
        for qubits in getattr(basis, name, ())
    ):
        raise DataError(
            "the experiment's basis has joint matrices for several qubits. Take them out of its analysis options, and "
            "give a joint readout error as readout="
        )
    effects = None
    if type(measured).__name__ != "PauliMeasurementBasis" or measured._qubit_povms:
        effects = [_effects(measured, qubit) for qubit in experiment._meas_physical_qubits]
    name = type(prepared).__name__
    if prepared is None or name in ("PauliPreparationBasis", "Pauli6PreparationBasis"):
        return Bases(effects, None, name == "Pauli6PreparationBasis")
    states = [
        _of_one_qubit([prepared.matrix([index], [qubit]) for index in range(prepared.index_shape([qubit])[0])])
        for qubit in experiment._prep_physical_qubits
    ]
    return Bases(effects, states)


def _effects(basis: Any, qubit: int) -> Array:
    settings = range(basis.index_shape([qubit])[0])
    zero = _of_one_qubit([basis.matrix([index], 0, [qubit]) for index in settings])
    one = _of_one_qubit([basis.matrix([index], 1, [qubit]) for index in settings])
    if np.abs(zero + one - np.eye(2)).max() > _ROUNDING:
        raise DataError("expected each setting of the experiment's basis to have two outcomes that sum to the identity")
    return zero


def _of_one_qubit(matrices: list[Any]) -> Array:
    array = np.array([np.asarray(matrix) for matrix in matrices], complex)
    if array.shape[1:] != (2, 2):
        raise DataError("expected the experiment's bases to act on qubits")
    return array


def _settings(encoded: Mapping[str, Any]) -> Any:
    return encoded["__value__"]["settings"]


def _bases_of_json(experiment: Any, path: Path) -> Bases:
    if experiment is None:
        return Bases()
    config = _settings(_settings(experiment))
    for index in path:
        if not _class_name(config["cls"]).startswith("Mitigated"):  # which makes its own children
            children = config["args"][0] if config["args"] else config["kwargs"]["experiments"]
            config = _settings(_settings(children[index]))
    named = dict(_encoded_bases(config))
    for name, settings in named.items():
        if not name.startswith("Pauli") or (isinstance(settings, Mapping) and settings.get("mitigator")):
            raise DataError(
                f"the experiment has a {name} of its own, which this file holds as encoded circuits. Those are never "
                "decoded here: load the file in Python with Qiskit's ExperimentDecoder, and pass that to ketfit.read"
            )
    return Bases(six_inputs="Pauli6PreparationBasis" in named)


def _class_name(encoded: Mapping[str, Any]) -> str:
    return str(encoded["__value__"]["name"])


def _encoded_bases(value: Any) -> Iterator[tuple[str, Any]]:
    """The class and settings of every basis anywhere in a configuration."""
    if isinstance(value, Mapping) and "class" in value and _class_name(value["class"]).endswith("Basis"):
        yield _class_name(value["class"]), value.get("settings")
    elif isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _encoded_bases(inner)
