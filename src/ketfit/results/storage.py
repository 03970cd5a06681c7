"""The saved form of a fit: an .npz file of plain arrays, one of which, `ketfit`, is a JSON header.

docs/formats.md lists the fields. Any change to them needs a new FORMAT_VERSION and a migration.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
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
from ketfit.measurement.confusion import Confusion
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.product import Grid, Product, Rows
from ketfit.measurement.qubit import QubitEffects
from ketfit.models.restoring import restore_state
from ketfit.quantum.conventions import Conventions
from ketfit.version import __version__

FORMAT_VERSION = 1
_PLAIN_DATA_FIELDS = {"shot_noise": bool, "inputs": int, "angle_error": float, "own_rates": bool}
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
    arrays |= {name: array for name in ("history", "held_out") if (array := getattr(solution, name)) is not None}
    write_archive(path, kind, header, arrays | solution.state.arrays())


def fingerprint(data: Counts, method: Method, seed: int) -> str:
    """A name for everything that decides a fit."""
    description, arrays = _pack_counts(data)
    digest = hashlib.sha256(json.dumps([__version__, method.name, method.options, seed, description]).encode())
    for name, array in arrays.items():
        digest.update(name.encode() + array.tobytes())
    return digest.hexdigest()[:32]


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
    return data, method(**header["options"]), int(header["seed"]), _unpack_solution(header, archive, data)


def _unpack_solution(header: Mapping[str, Any], archive: Archive, data: Counts) -> Solution:
    fields = header["solution"]
    gap, tolerance = (None if fields[name] is None else float(fields[name]) for name in ("gap", "tolerance"))
    weights = {str(name): numeric(name, archive[f"weights_{k}"]) for k, name in enumerate(header["weights"])}
    return Solution(
        restore_state(header["state"], data.dims, archive, weights),
        bool(fields["converged"]),
        int(fields["iterations"]),
        gap,
        tolerance,
        archive.get("history"),
        weights,
        dict(fields["sizes"]),
        fields["determined"],
        tuple(map(str, fields["notes"])),
        _shaped(archive, "held_out", data.counts.shape) if "held_out" in archive else None,
    )


def _pack_counts(data: Counts, prefix: str = "data") -> tuple[dict[str, Any], dict[str, Array]]:
    measurement, confusion = data.measurement, data.confusion
    description = {name: getattr(data, name) for name in ("dims", *_PLAIN_DATA_FIELDS, "notes", "apparatus")}
    description |= {"conventions": asdict(data.conventions), "source": data.source and asdict(data.source)}
    arrays = {name: getattr(data, name) for name in ("counts", "exposure", "coverage", "background")}
    arrays |= {"confusion": confusion.matrices, "calibration": confusion.shots} if confusion else {}
    if isinstance(measurement, Product):
        description["qubits"] = [{"names": qubit.names, "sizes": qubit.sizes} for qubit in measurement.qubits]
        arrays["effects"] = np.concatenate([qubit.effects for qubit in measurement.qubits])
        arrays["rows"] = measurement.table if isinstance(measurement, Rows) else None
    else:
        arrays |= {"effects": measurement.matrices(), "settings": measurement.setting}
    description["raw"], raw_arrays = _pack_counts(replace(data.raw, raw=None), "raw") if data.raw else (None, {})
    return description, raw_arrays | {f"{prefix}_{name}": array for name, array in arrays.items() if array is not None}


def _unpack_counts(description: Mapping[str, Any], whole: Archive, prefix: str = "data") -> Counts:
    arrays = {name.removeprefix(f"{prefix}_"): whole[name] for name in whole if name.startswith(f"{prefix}_")}
    measurement = _unpack_measurement(description, arrays)
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("counts", "exposure", "background"), (measurement.rows,))
    shapes["coverage"] = (measurement.dimension,) * 2
    fields: dict[str, Any] = {name: _shaped(arrays, name, shape) for name, shape in shapes.items() if name in arrays}
    fields |= {name: kind(description[name]) for name, kind in _PLAIN_DATA_FIELDS.items()}
    fields |= {name: tuple(map(str, description[name])) for name in ("notes", "apparatus")}
    source = description["source"]
    return Counts(
        measurement,
        conventions=Conventions(**description["conventions"]),
        source=source and Source(str(source["name"]), str(source["sha256"])),
        confusion=Confusion(arrays["confusion"], arrays.get("calibration")) if "confusion" in arrays else None,
        raw=description["raw"] and _unpack_counts(description["raw"], whole, "raw"),
        **fields,
    )


def _unpack_measurement(description: Mapping[str, Any], archive: Mapping[str, Array]) -> Measurement:
    if "qubits" not in description:
        dims, setting = tuple(map(int, description["dims"])), archive["settings"].astype(np.intp)
        if setting.min() < 0 or setting.max() >= len(setting):
            raise ValueError("in the settings")
        size = int(np.prod(dims))
        return Matrices(_shaped(archive, "effects", (len(setting), size, size)), dims, setting)
    layouts = [(tuple(map(str, q["names"])), tuple(map(int, q["sizes"]))) for q in description["qubits"]]
    ends = np.cumsum([sum(sizes) for _, sizes in layouts])
    pieces = np.split(_shaped(archive, "effects", (ends[-1], 2, 2)), ends[:-1])
    qubits = [QubitEffects(effects, *layout) for effects, layout in zip(pieces, layouts, strict=True)]
    if any(len(qubit.names) != len(qubit.sizes) or min(qubit.sizes) < 1 for qubit in qubits):
        raise ValueError("in the qubits' settings")
    if "rows" not in archive:
        return Grid(qubits)
    table = archive["rows"]
    if table.dtype.kind not in "iu" or table.ndim != 2 or ((table < 0) | (table >= list(map(len, qubits)))).any():
        raise ValueError("in the rows")
    return Rows(qubits, table)


def _shaped(archive: Mapping[str, Array], name: str, shape: tuple[int, ...]) -> Array:
    array = numeric(name, archive[name])
    if array.shape != shape:
        raise ValueError(f"in the shape of {name}")
    return array
