"""A measurement from what its `packed` gave."""

from collections.abc import Mapping, Sequence, Sized
from math import prod
from typing import Any

import numpy as np

from ketfit.arrays import Array, dagger, shaped
from ketfit.measurement.base import Measurement
from ketfit.measurement.factored import Factored, JointParity, Qudit, Site
from ketfit.measurement.kets import Kets
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.mode import MODE_KINDS
from ketfit.measurement.optics import PlateAngles
from ketfit.measurement.product import Grid, Rows
from ketfit.measurement.qubit import QubitEffects

_ROUNDING = 1e-6  # relative to an effect's largest entry


def unpack_measurement(
    description: Mapping[str, Any], arrays: Mapping[str, Array], dims: tuple[int, ...]
) -> Measurement:
    """Raises KeyError or ValueError if the parts do not belong together."""
    if "kets" in arrays:
        setting = _setting(arrays) if "settings" in arrays else None
        rows = len(arrays["kets"] if setting is None else setting)
        return Kets(shaped(arrays, "kets", (rows, prod(dims))), dims, setting)
    if "sites" in description:
        return _factored(description, arrays, dims)
    if "qubits" not in description:
        setting = _setting(arrays)
        return Matrices(_effects(arrays, len(setting), prod(dims)), dims, setting)
    ends = np.cumsum([sum(qubit["sizes"]) for qubit in description["qubits"]])
    pieces = np.split(_effects(arrays, ends[-1], 2), ends[:-1])
    qubits = [_qubit(number, description, arrays, effects) for number, effects in enumerate(pieces)]
    if dims != (2,) * len(qubits):
        raise ValueError("in the number of qubits")
    if "rows" not in arrays:
        return Grid(qubits)
    return Rows(qubits, _table(arrays, qubits))


def _table(arrays: Mapping[str, Array], subsystems: Sequence[Sized]) -> Array:
    table = arrays["rows"]
    if table.dtype.kind not in "iu" or table.ndim != 2 or ((table < 0) | (table >= list(map(len, subsystems)))).any():
        raise ValueError("in the rows")
    return table


def _factored(description: Mapping[str, Any], arrays: Mapping[str, Array], dims: tuple[int, ...]) -> Factored:
    sites: list[Site] = []
    for number, (values, size) in enumerate(zip(description["sites"], dims, strict=True)):
        prefix = f"site{number}_"
        own = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
        if "kind" in values:
            fields: dict[str, Any] = (
                {name: value for name, value in values.items() if name != "kind"} | own | {"size": size}
            )
            sites.append(MODE_KINDS[values["kind"]](**fields))
        else:
            effects = _effects(own, int(own["sizes"].sum()), size)
            sites.append(Qudit(effects, tuple(map(str, values["names"])), own["sizes"]))
    kind = JointParity if description.get("joint") else Factored
    return kind(sites, _table(arrays, sites))


def _qubit(number: int, description: Mapping[str, Any], arrays: Mapping[str, Array], effects: Array) -> QubitEffects:
    own = description["qubits"][number]
    names = tuple(map(str, own["names"]))
    sizes = tuple(map(int, own["sizes"]))
    if len(names) != len(sizes) or min(sizes) < 1:
        raise ValueError("in the qubits' settings")
    if "plates" not in own:
        return QubitEffects(effects, names, sizes)
    angles = shaped(arrays, f"angles_{number}", (len(effects), len(own["plates"]) + 1))
    return QubitEffects(effects, names, sizes, PlateAngles(tuple(own["plates"]), angles, bool(own["mirrored"])))


def _effects(arrays: Mapping[str, Array], count: int, size: int) -> Array:
    effects = shaped(arrays, "effects", (count, size, size))
    slack = _ROUNDING * np.abs(effects).max()
    if np.abs(effects - dagger(effects)).max() > slack or np.linalg.eigvalsh(effects).min() < -slack:
        raise ValueError("in the effects, which are not positive")
    return effects


def _setting(arrays: Mapping[str, Array]) -> Array:
    setting = arrays["settings"]
    if setting.dtype.kind not in "iu" or setting.min() < 0 or setting.max() >= len(setting):
        raise ValueError("in the settings")
    return setting.astype(np.intp)
