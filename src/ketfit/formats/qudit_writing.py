"""Qudits as a table or as JSON, by their labels."""

import json
from contextlib import suppress
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.qudits import WINDOWS, Labels
from ketfit.errors import DataError
from ketfit.files.text import csv_text
from ketfit.measurement.factored import Factored, Site

_LARGEST_DIGIT = 9


def qudit_table(data: Counts, values: Array | None) -> str:
    """As CSV. Without `values`, the counts are left empty."""
    columns, rows = _columns(data)
    name = "counts" if data.shot_noise else "intensity"
    columns[name] = [""] * len(rows) if values is None else values[rows].tolist()
    time = data.noise.stated_times
    if time is not None and (time[rows] != 1).any():
        columns["exposure"] = time[rows].tolist()
    return f"# dims: {' '.join(map(str, data.space.outputs))}\n{csv_text(columns)}"


def qudit_json(data: Counts, values: Array, mark: str | None) -> str:
    if not data.noise.fixes_totals:
        raise DataError("JSON holds whole bases; write rows that were counted one at a time as .csv")
    columns, rows = _columns(data)
    document: dict[str, Any] = {"about": mark} if mark else {}
    document |= {"dims": data.dims} | ({} if data.shot_noise else {"shot_noise": False})
    for basis, outcome, count in zip(columns["basis"], columns["outcome"], values[rows].tolist(), strict=True):
        document.setdefault(basis, {})[outcome] = count
    return json.dumps(document) + "\n"


def _columns(data: Counts) -> tuple[dict[str, list[Any]], Array]:
    """The labels of the rows that were measured, setting by setting; and those rows."""
    measurement = data.measurement
    assert isinstance(measurement, Factored)
    rows = np.flatnonzero(data.noise.exposures(data.counts))
    rows = rows[np.argsort(measurement.setting[rows], kind="stable")]
    settings = []
    outcomes = []
    for place, (site, effects) in enumerate(zip(measurement.sites, measurement.table[rows].T, strict=True)):
        settings.append(np.array(_standard_names(site, place < data.inputs))[site.setting[effects]])
        names = WINDOWS if site.sizes[0] > site.size else list(map(str, range(site.size)))
        outcomes.append(np.array(names)[site.outcome[effects]])
    split = data.inputs
    last = measurement.sites[-1]
    columns: dict[str, list[Any]] = {"input": _joined(settings[:split], " ")} if split else {}
    if last.sizes[0] == 1:
        return columns | {"projector": _joined(settings[split:], " ")}, rows
    are_digits = last.sizes[0] == last.size and max(data.factors) <= _LARGEST_DIGIT + 1
    between = "" if are_digits else " "
    return columns | {"basis": _joined(settings[split:], " "), "outcome": _joined(outcomes[split:], between)}, rows


def _joined(parts: list[Array], between: str) -> list[str]:
    return list(map(between.join, zip(*(part.tolist() for part in parts), strict=True)))


def _standard_names(site: Site, is_input: bool) -> list[str]:
    labels = Labels()
    meaning = labels.of_input if is_input else labels.of_ket if site.sizes[0] == 1 else labels.of_basis
    names = list(map(site.name, range(len(site.sizes))))
    with suppress(DataError):
        effects = np.concatenate([meaning(name, site.size) for name in names])
        if effects.shape == site.effects.shape and np.allclose(effects, site.effects):
            return names
    raise DataError("only .npz can hold effects that have no standard labels")
