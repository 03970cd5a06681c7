"""The saved form of a fit: an .npz file of plain arrays, one of which, `ketfit`, is a JSON header.

docs/formats.md lists the fields. Any change to them needs a new FORMAT_VERSION and a migration.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from ketfit.arrays import Array, numeric
from ketfit.data.counts import Counts, Source
from ketfit.errors import DataError, located
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.channel import ChannelMLE
from ketfit.estimators.methods import METHODS
from ketfit.estimators.networks import Network
from ketfit.formats.files import FilePath, read_bytes, replacing
from ketfit.formats.numpy_files import Archive, is_npz
from ketfit.measurement.base import Measurement
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.product import Grid, Product, Rows
from ketfit.measurement.qubit import QubitEffects
from ketfit.models.restoring import restore_state
from ketfit.quantum.conventions import Conventions
from ketfit.version import __version__

FORMAT_VERSION = 1
_SOLUTION_FIELDS = ("converged", "iterations", "gap", "tolerance", "sizes", "determined", "notes")


def save_fit(path: FilePath, kind: str, data: Counts, method: Method, seed: int, solution: Solution) -> None:
    description, arrays = _pack_counts(data)
    header = {
        "method": method.name,
        "options": method.options,
        "seed": seed,
        "solution": {name: getattr(solution, name) for name in _SOLUTION_FIELDS},
        "state": solution.state.kind,
        "weights": list(solution.weights),
        "data": description,
    }
    arrays |= {f"weights_{number}": array for number, array in enumerate(solution.weights.values())}
    arrays |= {} if solution.history is None else {"history": solution.history}
    write_archive(path, kind, header, arrays | solution.state.arrays())


def write_archive(path: FilePath, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    text = json.dumps({"format": FORMAT_VERSION, "written_by": __version__, "kind": kind, **header})
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, ketfit=text, **arrays)


@contextmanager
def opened(path: FilePath) -> Iterator[tuple[dict[str, Any], Archive]]:
    """The header and arrays of a saved fit. What goes wrong while they are unpacked is reported as damage."""
    content = read_bytes(path)
    with located(path):
        if not is_npz(content) or "ketfit" not in (archive := Archive(content)):
            raise DataError("expected a fit saved by ketfit; to fit counts, use `ketfit state` or ketfit.read")
        try:
            header = json.loads(archive["ketfit"].item())
            if header["format"] > FORMAT_VERSION:
                raise DataError(
                    f"the fit has format {header['format']}, and this ketfit reads up to {FORMAT_VERSION}; "
                    "upgrade ketfit"
                )
            yield header, archive
        except DataError:
            raise
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise DataError(f"the saved fit is damaged: {type(error).__name__} {error}") from None


def unpack_fit(header: Mapping[str, Any], archive: Archive) -> tuple[Counts, Any, int, Solution]:
    data = _unpack_counts(header["data"], archive)
    method: Any = ChannelMLE if header["kind"] == "process" else {**METHODS, Network.name: Network}[header["method"]]
    return data, method(**header["options"]), int(header["seed"]), _unpack_solution(header, archive, data.dims)


def _unpack_solution(header: Mapping[str, Any], archive: Archive, dims: tuple[int, ...]) -> Solution:
    fields = header["solution"]
    gap, tolerance = (None if fields[name] is None else float(fields[name]) for name in ("gap", "tolerance"))
    weights = {str(name): numeric(name, archive[f"weights_{k}"]) for k, name in enumerate(header["weights"])}
    return Solution(
        restore_state(header["state"], dims, archive, weights),
        bool(fields["converged"]),
        int(fields["iterations"]),
        gap,
        tolerance,
        archive.get("history"),
        weights,
        dict(fields["sizes"]),
        fields["determined"],
        tuple(map(str, fields["notes"])),
    )


def _pack_counts(data: Counts) -> tuple[dict[str, Any], dict[str, Array]]:
    measurement = data.measurement
    description = {
        "dims": data.dims,
        "shot_noise": data.shot_noise,
        "conventions": asdict(data.conventions),
        "source": data.source and asdict(data.source),
        "notes": data.notes,
        "inputs": data.inputs,
        "angle_error": data.angle_error,
    }
    arrays = {"data_counts": data.counts, "data_exposure": data.exposure, "data_coverage": data.coverage}
    if isinstance(measurement, Product):
        description["qubits"] = [{"names": qubit.names, "sizes": qubit.sizes} for qubit in measurement.qubits]
        arrays["data_effects"] = np.concatenate([qubit.effects for qubit in measurement.qubits])
        arrays["data_rows"] = measurement.table if isinstance(measurement, Rows) else None
    else:
        arrays |= {"data_effects": measurement.matrices(), "data_settings": measurement.setting}
    return description, {name: array for name, array in arrays.items() if array is not None}


def _unpack_counts(description: Mapping[str, Any], archive: Archive) -> Counts:
    measurement = _unpack_measurement(description, archive)
    rows, square = (measurement.rows,), (measurement.dimension,) * 2
    source = description["source"]
    return Counts(
        measurement,
        _shaped(archive, "data_counts", rows),
        _shaped(archive, "data_exposure", rows) if "data_exposure" in archive else None,
        _shaped(archive, "data_coverage", square) if "data_coverage" in archive else None,
        bool(description["shot_noise"]),
        Conventions(**description["conventions"]),
        source and Source(str(source["name"]), str(source["sha256"])),
        tuple(map(str, description["notes"])),
        int(description["inputs"]),
        float(description["angle_error"]),
    )


def _unpack_measurement(description: Mapping[str, Any], archive: Archive) -> Measurement:
    if "qubits" not in description:
        dims, setting = tuple(map(int, description["dims"])), archive["data_settings"].astype(np.intp)
        if setting.min() < 0 or setting.max() >= len(setting):
            raise ValueError("in the settings")
        size = int(np.prod(dims))
        return Matrices(_shaped(archive, "data_effects", (len(setting), size, size)), dims, setting)
    layouts = [(tuple(map(str, q["names"])), tuple(map(int, q["sizes"]))) for q in description["qubits"]]
    ends = np.cumsum([sum(sizes) for _, sizes in layouts])
    pieces = np.split(_shaped(archive, "data_effects", (ends[-1], 2, 2)), ends[:-1])
    qubits = [QubitEffects(effects, *layout) for effects, layout in zip(pieces, layouts, strict=True)]
    if any(len(qubit.names) != len(qubit.sizes) or min(qubit.sizes) < 1 for qubit in qubits):
        raise ValueError("in the qubits' settings")
    if "data_rows" not in archive:
        return Grid(qubits)
    table = archive["data_rows"]
    if table.dtype.kind not in "iu" or table.ndim != 2 or ((table < 0) | (table >= list(map(len, qubits)))).any():
        raise ValueError("in the rows")
    return Rows(qubits, table)


def _shaped(archive: Archive, name: str, shape: tuple[int, ...]) -> Array:
    array = numeric(name, archive[name])
    if array.shape != shape:
        raise ValueError(f"in the shape of {name}")
    return array
