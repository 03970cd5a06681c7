"""`Counts` as plain arrays and a description that JSON can hold. Saved fits hold them in this form."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ketfit.arrays import Array, numeric
from ketfit.data.counts import Counts, Part, Source
from ketfit.files.numpy_files import Archive
from ketfit.measurement.base import Measurement
from ketfit.measurement.confusion import Confusion
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.product import Grid, Product, Rows
from ketfit.measurement.qubit import QubitEffects
from ketfit.quantum.conventions import Conventions

_PLAIN_DATA_FIELDS = {"shot_noise": bool, "inputs": int, "angle_error": float, "own_rates": bool}


def pack_counts(data: Counts, prefix: str = "data") -> tuple[dict[str, Any], dict[str, Array]]:
    measurement = data.measurement
    confusion = data.confusion
    description = {name: getattr(data, name) for name in ("dims", *_PLAIN_DATA_FIELDS, "notes", "apparatus", "part")}
    description |= {"conventions": asdict(data.conventions), "source": data.source and asdict(data.source)}
    arrays = {name: getattr(data, name) for name in ("counts", "exposure", "coverage", "background")}
    arrays |= {"confusion": confusion.matrices, "calibration": confusion.shots} if confusion else {}
    if isinstance(measurement, Product):
        description["qubits"] = [{"names": qubit.names, "sizes": qubit.sizes} for qubit in measurement.qubits]
        arrays["effects"] = np.concatenate([qubit.effects for qubit in measurement.qubits])
        arrays["rows"] = measurement.table if isinstance(measurement, Rows) else None
    else:
        arrays |= {"effects": measurement.matrices(), "settings": measurement.setting}
    description["raw"], raw_arrays = pack_counts(replace(data.raw, raw=None), "raw") if data.raw else (None, {})
    return description, raw_arrays | {f"{prefix}_{name}": array for name, array in arrays.items() if array is not None}


def unpack_counts(description: Mapping[str, Any], whole: Archive, prefix: str = "data") -> Counts:
    arrays = {name.removeprefix(f"{prefix}_"): whole[name] for name in whole if name.startswith(f"{prefix}_")}
    measurement = _unpack_measurement(description, arrays)
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("counts", "exposure", "background"), (measurement.rows,))
    shapes["coverage"] = (measurement.dimension,) * 2
    fields: dict[str, Any] = {name: shaped(arrays, name, shape) for name, shape in shapes.items() if name in arrays}
    fields |= {name: kind(description[name]) for name, kind in _PLAIN_DATA_FIELDS.items()}
    fields |= {name: tuple(map(str, description[name])) for name in ("notes", "apparatus")}
    source = description["source"]
    part = description.get("part")
    return Counts(
        measurement,
        conventions=Conventions(**description["conventions"]),
        source=source
        and Source(str(source["name"]), str(source["sha256"]), (rows := source.get("rows")) and str(rows)),
        part=part and Part(tuple(map(int, part[0])), int(part[1])),
        confusion=Confusion(arrays["confusion"], arrays.get("calibration")) if "confusion" in arrays else None,
        raw=description["raw"] and unpack_counts(description["raw"], whole, "raw"),
        **fields,
    )


def _unpack_measurement(description: Mapping[str, Any], archive: Mapping[str, Array]) -> Measurement:
    if "qubits" not in description:
        dims = tuple(map(int, description["dims"]))
        setting = archive["settings"].astype(np.intp)
        if setting.min() < 0 or setting.max() >= len(setting):
            raise ValueError("in the settings")
        size = int(np.prod(dims))
        return Matrices(shaped(archive, "effects", (len(setting), size, size)), dims, setting)
    layouts = [(tuple(map(str, q["names"])), tuple(map(int, q["sizes"]))) for q in description["qubits"]]
    ends = np.cumsum([sum(sizes) for _, sizes in layouts])
    pieces = np.split(shaped(archive, "effects", (ends[-1], 2, 2)), ends[:-1])
    qubits = [QubitEffects(effects, *layout) for effects, layout in zip(pieces, layouts, strict=True)]
    if any(len(qubit.names) != len(qubit.sizes) or min(qubit.sizes) < 1 for qubit in qubits):
        raise ValueError("in the qubits' settings")
    if "rows" not in archive:
        return Grid(qubits)
    table = archive["rows"]
    if table.dtype.kind not in "iu" or table.ndim != 2 or ((table < 0) | (table >= list(map(len, qubits)))).any():
        raise ValueError("in the rows")
    return Rows(qubits, table)


def shaped(archive: Mapping[str, Array], name: str, shape: tuple[int, ...]) -> Array:
    array = numeric(name, archive[name])
    if array.shape != shape:
        raise ValueError(f"in the shape of {name}")
    return array
