"""`Counts` as plain arrays and a description that JSON can hold. Saved fits hold them in this form."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from ketfit.apparatus.parts import PARTS
from ketfit.arrays import Array, numeric, shaped
from ketfit.data.counts import Counts
from ketfit.data.provenance import Provenance, Source, Subset
from ketfit.data.repeats import Repeats
from ketfit.measurement.base import Measurement
from ketfit.measurement.detection import Part
from ketfit.measurement.noise.base import Noise
from ketfit.measurement.noise.counting import Counting
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.noise.poisson import Poisson
from ketfit.measurement.setup import Setup
from ketfit.measurement.unpacking import unpack_measurement
from ketfit.quantum.conventions import Conventions
from ketfit.quantum.space import CutOff, Space

Description = dict[str, Any]
Arrays = Mapping[str, Array]

_NOISE_MODELS: dict[str, Any] = {noise.name: noise for noise in (Multinomial, Poisson, Counting)}


def pack_counts(data: Counts) -> tuple[Description, dict[str, Array]]:
    setup = data.setup
    description, arrays = setup.nominal.measurement.packed()
    own = {"counts": data.counts, "leaked": data.leaked, **setup.nominal.arrays()}
    arrays |= {name: array for name, array in own.items() if array is not None}
    parts = []
    for number, part in enumerate(setup.parts):
        values, part_arrays = _pack_part(part)
        parts.append(values)
        arrays |= prefixed(f"part{number}", part_arrays)
    description |= {
        "space": asdict(setup.space),
        "noise": setup.nominal.name,
        "shot_noise": data.shot_noise,
        "angle_error": setup.angle_error,
        "parts": parts,
        "repeats": data.repeats,
        **asdict(data.provenance),
    }
    return description, arrays


def unpack_counts(description: Description, arrays: Arrays) -> Counts:
    """Raises KeyError or ValueError if the parts do not belong together."""
    own = description["space"]
    cut_off = CutOff(own["cut_off"]) if own.get("cut_off") else None
    space = Space(tuple(map(int, own["factors"])), int(own["inputs"]), bool(own["divided"]), cut_off=cut_off)
    measurement = unpack_measurement(description, arrays, space.factors)
    parts = tuple(_unpack_part(each, within(f"part{k}", arrays)) for k, each in enumerate(description["parts"]))
    setup = Setup(space, _unpack_noise(description, arrays, measurement), parts, float(description["angle_error"]))
    counts = _amounts(arrays, "counts", measurement)
    if not counts.any() or setup.noise.measurement.rows != len(counts):
        raise ValueError("in the counts")
    repeats = None if description["repeats"] is None else Repeats(*map(float, description["repeats"]))
    leaked = _amounts(arrays, "leaked", measurement) if "leaked" in arrays else None
    return Counts(setup, counts, unpack_provenance(description), repeats, leaked)


def prefixed(prefix: str, arrays: Arrays) -> dict[str, Array]:
    return {f"{prefix}_{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Arrays) -> dict[str, Array]:
    """The inverse of `prefixed`."""
    return {name.removeprefix(f"{prefix}_"): arrays[name] for name in arrays if name.startswith(f"{prefix}_")}


def _pack_part(part: Part) -> tuple[Description, dict[str, Array]]:
    description: Description = {"name": part.name, "values": {}, "counts": {}}
    arrays = {}
    for field in fields(part):
        value = getattr(part, field.name)
        if isinstance(value, np.ndarray):
            arrays[field.name] = value
        elif isinstance(value, Counts):
            description["counts"][field.name], inner = pack_counts(value)
            arrays |= prefixed(field.name, inner)
        else:
            description["values"][field.name] = value
    return description, arrays


def _unpack_part(description: Description, arrays: Arrays) -> Part:
    kind = PARTS[description["name"]]
    values = dict(description["values"])
    values |= {name: unpack_counts(inner, within(name, arrays)) for name, inner in description["counts"].items()}
    values |= {field.name: numeric(field.name, arrays[field.name]) for field in fields(kind) if field.name in arrays}
    return kind(**values)


def _unpack_noise(description: Description, arrays: Arrays, measurement: Measurement) -> Noise:
    values: Description = {
        name: _amounts(arrays, name, measurement) for name in ("exposure", "time", "background") if name in arrays
    }
    if "coverage" in arrays:
        values["coverage"] = shaped(arrays, "coverage", (measurement.dimension,) * 2)
    if "own_rates" in arrays:
        values["own_rates"] = bool(arrays["own_rates"])
    return _NOISE_MODELS[description["noise"]](measurement, **values, shot_noise=bool(description["shot_noise"]))


def _amounts(arrays: Arrays, name: str, measurement: Measurement) -> Array:
    amounts = shaped(arrays, name, (measurement.rows,))
    if amounts.dtype.kind == "c" or amounts.min() < 0:
        raise ValueError(f"in the {name}, which must be zero or more")
    return amounts


def unpack_provenance(description: Description) -> Provenance:
    source = description["source"]
    if source is not None:
        rows = source.get("rows")
        source = Source(str(source["name"]), str(source["sha256"]), None if rows is None else str(rows))
    subset = description["subset"]
    return Provenance(
        Conventions(**description["conventions"]),
        source,
        tuple(map(str, description["notes"])),
        None if subset is None else Subset(tuple(map(int, subset[0])), int(subset[1])),
        bool(description["simulated"]),
        tuple(map(str, description.get("outcomes", ()))),
        tuple(map(int, description.get("wires", ()))),
    )
