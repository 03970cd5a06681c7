"""A sweep as one table: records, arrays, CSV or JSON lines."""

import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, one_of
from ketfit.executors import Executor, Lost, as_finished
from ketfit.files.outputs import TABLE, replacing
from ketfit.files.reading import FilePath
from ketfit.files.text import csv_text, json_line
from ketfit.results.process_fit import ProcessFit
from ketfit.results.records import SWEPT_OF_MODES, Assessment, Record
from ketfit.results.state_fit import StateFit
from ketfit.targets.states import loaded_target

type Result = StateFit | ProcessFit | DataError

QUANTITIES = {
    "fidelity": "Fidelity",
    "average_fidelity": "Average fidelity",
    "coherent_error": "Coherent error",
    "purity": "Purity",
    "concurrence": "Concurrence",
    "chsh_max": "Best CHSH",
    **{f"bloch_{letter.lower()}": f"⟨{letter}⟩" for letter in "XYZ"},
    **SWEPT_OF_MODES,
}
_TEXT_COLUMNS = ("label", "subset", "method", "saved", "warnings", "error")
_JOB_FITS = 16  # enough work to repay sending them to a worker
_NUMBER = re.compile(r"((?:(?<![^\W_])-)?(?:\d+(?:[.,p]\d+)?|(?<![^\W_])\.\d+)(?:[eE][-+]?\d+)?)")
_GROUP = re.compile(r" ?\[[\d ]+\]$")
_BY = re.compile(r".*\((?=.+ = -?\d[^=]*\)$)")


class Entry(NamedTuple):
    """`label` is `key` as text. `saved` is the fit's file in the folder to resume from, and may have been `reused`."""

    key: Hashable
    label: str
    fit: Result
    saved: str | None = None
    reused: bool = False


def sweep_records(entries: Sequence[Entry], target: Any, up_to_z: bool, executor: Executor) -> list[Record]:
    """A target that suits no fit is an error. Where it fails only some, those have an `error` beside the rest."""
    targets = _targets(entries, target)
    pairs = [(entry.fit, each) for entry, each in zip(entries, targets, strict=True)]
    jobs = [(pairs[start : start + _JOB_FITS], up_to_z) for start in range(0, len(pairs), _JOB_FITS)]
    parts = dict(as_finished(_records, jobs, executor))
    records: list[Record] = []
    for number, (job, _) in enumerate(jobs):
        part = parts[number]
        records += [{"error": str(part)}] * len(job) if isinstance(part, Lost) else part
    fitted = list(filter(has_fit, records))
    if fitted and all(record.get("error") for record in fitted):
        raise DataError(fitted[0]["error"])
    _, parameters = swept_parameter([entry.label for entry in entries])
    return [
        {"label": entry.label, "parameter": value, **record, "saved": entry.saved}
        for entry, value, record in zip(entries, parameters, records, strict=True)
    ]


def has_fit(record: Mapping[str, Any]) -> bool:
    return "method" in record


def swept_parameter(labels: Sequence[str]) -> tuple[str, list[float] | list[None]]:
    """What is swept, and its values.

    That is the number by which a table was split, a key that is a number, or else the one number in which the labels
    differ, as in a_0p5.csv.
    """
    pieces = [_NUMBER.split(_BY.sub("(", _GROUP.sub("", label))) for label in labels]  # numbers at the odd places
    nothing = ("", [None] * len(labels))
    if len(set(map(len, pieces))) != 1:
        return nothing
    varying = [place for place, column in enumerate(zip(*pieces, strict=True)) if len(set(column)) > 1]
    first = pieces[0]
    is_one_number = len(first) == 3 and (first[::2] == ["", ""] or _BY.match(_GROUP.sub("", labels[0])))
    if not varying and is_one_number:
        varying = [1]
    if len(varying) != 1 or varying[0] % 2 == 0:
        return nothing
    place = varying[0]
    values = [float(re.sub("[,p]", ".", each[place])) for each in pieces]
    pattern = "".join([*first[:place], "*", *first[place + 1 :]])
    return (re.sub(r"^\((.*) = \*\)$", r"\1", pattern), values) if np.isfinite(values).all() else nothing


def table_format(path: FilePath) -> str:
    return one_of("a table's suffix", Path(path).suffix[1:] or str(path), ("csv", "jsonl"))


def write_table(records: Sequence[Record], path: FilePath, overwrite: bool) -> None:
    if table_format(path) == "jsonl":
        content = "".join(f"{json_line(record)}\n" for record in records).encode()
    else:
        content = csv_text(_columns(records)).encode("utf-8-sig")
    with replacing(path, TABLE, overwrite) as file:
        file.write(content)


def table_arrays(records: Sequence[Record]) -> dict[str, Array]:
    def array(name: str, cells: list[Any]) -> Array:
        if name in _TEXT_COLUMNS:
            return np.array([cell or "" for cell in cells], str)
        return np.array(cells, bool if name in ("converged", "flagged") else float)

    return {name: array(name, cells) for name, cells in _columns(records).items()}


def _targets(entries: Sequence[Entry], target: Any) -> list[Any]:
    """A state's file is read once. Only a fit can settle the form of a gate's."""
    are_states = not any(isinstance(entry.fit, ProcessFit) for entry in entries)
    if not isinstance(target, Mapping):
        return [loaded_target(target) if are_states else target] * len(entries)
    missing = [entry.key for entry in entries if entry.key not in target]
    if missing:
        raise DataError(f"expected a target for every key of the sweep, and {missing[0]!r} has none")
    return [loaded_target(target[entry.key]) if are_states else target[entry.key] for entry in entries]


def _records(pairs: Sequence[tuple[Result, Any]], up_to_z: bool) -> list[Record]:
    def record(fit: Result, target: Any) -> Record:
        if isinstance(fit, DataError):
            return {"error": str(fit)}
        try:
            return Assessment(fit, target, up_to_z).record()
        except DataError as error:
            return ({} if target is None else Assessment(fit).record()) | {"error": str(error)}

    return [record(*pair) for pair in pairs]


def quantities_in(records: Sequence[Record]) -> list[str]:
    return [name for name in QUANTITIES if any(record.get(name) for record in records)]


def _columns(records: Sequence[Record]) -> dict[str, list[Any]]:
    """A quantity has its columns if some row has it."""

    def column(name: str, within: str | None = None) -> list[Any]:
        return [(record.get(within) or {} if within else record).get(name) for record in records]

    columns = {name: column(name) for name in ("label", "parameter")}
    columns["subset"] = [subset and " ".join(map(str, subset)) for subset in column("subset")]
    for name in quantities_in(records):
        columns[name] = column("value", name)
        columns[f"{name}_low"] = column("low", name)
        columns[f"{name}_high"] = column("high", name)
        fitted = zip(column("fitted", name), column("determined", name), strict=True)
        columns[f"{name}_fitted"] = [value if is_determined else None for value, is_determined in fitted]
    if any(cell is not None for cell in column("raw_fidelity")):
        columns["raw_fidelity"] = column("raw_fidelity")
    columns |= {name: column(name, "goodness_of_fit") for name in ("p_value", "flagged")}
    columns |= {name: column(name) for name in ("qubits", "counts", "method", "converged", "gap", "saved")}
    return columns | {"warnings": [" ".join(each or ()) for each in column("warnings")], "error": column("error")}
