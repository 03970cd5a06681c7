"""A sweep as one table: records, text, arrays, CSV or JSON lines."""

import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, one_of
from ketfit.executors import Executor, in_order
from ketfit.files.outputs import TABLE, replacing
from ketfit.files.reading import FilePath
from ketfit.report import text
from ketfit.report.common import Record, csv_text, json_line
from ketfit.report.views import view
from ketfit.results.estimate import with_interval
from ketfit.results.state_fit import StateFit
from ketfit.results.sweep import Sweep
from ketfit.targets.states import loaded_target

QUANTITIES = {
    "fidelity": "Fidelity",
    "purity": "Purity",
    "concurrence": "Concurrence",
    "chsh_max": "Best CHSH",
    **{f"bloch_{letter.lower()}": f"⟨{letter}⟩" for letter in "XYZ"},
}
_TEXT_COLUMNS = ("label", "subset", "method", "saved", "warnings", "error")
_JOB_FITS = 16
_NUMBER = re.compile(r"((?:(?<![^\W_])-)?(?:\d+(?:[.,p]\d+)?|(?<![^\W_])\.\d+)(?:e[-+]\d+)?)")
_GROUP = re.compile(r" ?\[[\d ]+\]$")
_BY = re.compile(r".*\((?=.+ = -?\d[^=]*\)$)")


def sweep_records(sweep: Sweep, target: Any, up_to_z: bool, executor: Executor) -> list[Record]:
    """A target that suits no fit is an error. Where it fails only some, those have an `error` beside the rest."""
    pairs = list(zip(sweep.fits, _targets(sweep.keys(), target), strict=True))
    jobs = [(pairs[start : start + _JOB_FITS], up_to_z) for start in range(0, len(pairs), _JOB_FITS)]
    records = [record for part in in_order(_records, jobs, executor) for record in part]
    fitted = list(filter(has_fit, records))
    if fitted and all(record.get("error") for record in fitted):
        raise DataError(fitted[0]["error"])
    return [
        {"label": entry.label, "parameter": value, **record, "saved": entry.saved}
        for entry, value, record in zip(sweep.entries, swept_parameter(sweep.labels)[1], records, strict=True)
    ]


def has_fit(record: Mapping[str, Any]) -> bool:
    return "method" in record


def swept_parameter(labels: Sequence[str]) -> tuple[str, list[float] | list[None]]:
    """What is swept, and its values: the number of `--by`, or the one in which the labels differ, as in a_0p5.csv."""
    pieces = [_NUMBER.split(_BY.sub("(", _GROUP.sub("", label))) for label in labels]
    if len(set(map(len, pieces))) == 1:
        varying = [place for place, column in enumerate(zip(*pieces, strict=True)) if len(set(column)) > 1]
        if len(varying) == 1 and (place := varying[0]) % 2:
            values = [float(re.sub("[,p]", ".", each[place])) for each in pieces]
            pattern = "".join([*pieces[0][:place], "*", *pieces[0][place + 1 :]])
            if np.isfinite(values).all():
                return re.sub(r"^\((.*) = \*\)$", r"\1", pattern), values
    return "", [None] * len(labels)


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


def sweep_summary(records: Sequence[Record]) -> str:
    shown = _quantities(records)
    rows = [[each["label"], *(_cell(each.get(name)) for name in shown), _verdict(each)] for each in records]
    return text.table([["Data", *(QUANTITIES[name] for name in shown), "Verdict"], *rows])


def _targets(keys: Sequence[Hashable], target: Any) -> list[Any]:
    if not isinstance(target, Mapping):
        return [loaded_target(target)] * len(keys)
    missing = [key for key in keys if key not in target]
    if missing:
        raise DataError(f"expected a target for every key of the sweep, and {missing[0]!r} has none")
    return [loaded_target(target[key]) for key in keys]


def _records(pairs: Sequence[tuple[StateFit | DataError, Any]], up_to_z: bool) -> list[Record]:
    def record(fit: StateFit | DataError, target: Any) -> Record:
        if isinstance(fit, DataError):
            return {"error": str(fit)}
        try:
            return view(fit, target, up_to_z).record()
        except DataError as error:
            return ({} if target is None else view(fit).record()) | {"error": str(error)}

    return [record(*pair) for pair in pairs]


def _quantities(records: Sequence[Record]) -> list[str]:
    return [name for name in QUANTITIES if any(record.get(name) for record in records)]


def _columns(records: Sequence[Record]) -> dict[str, list[Any]]:
    """A quantity has its columns if some row has it."""

    def column(name: str, within: str | None = None) -> list[Any]:
        return [(record.get(within) or {} if within else record).get(name) for record in records]

    columns = {name: column(name) for name in ("label", "parameter")}
    columns["subset"] = [subset and " ".join(map(str, subset)) for subset in column("subset")]
    for name in _quantities(records):
        for field, heading in (("value", name), ("low", ""), ("high", ""), ("fitted", "")):
            cells = zip(column(field, name), column("determined", name), strict=True)
            columns[heading or f"{name}_{field}"] = [
                x if known or field in ("low", "high") else None for x, known in cells
            ]
    if any(cell is not None for cell in column("raw_fidelity")):
        columns["raw_fidelity"] = column("raw_fidelity")
    columns |= {name: column(name, "goodness_of_fit") for name in ("p_value", "flagged")}
    columns |= {name: column(name) for name in ("qubits", "counts", "method", "converged", "gap", "saved")}
    return columns | {"warnings": [" ".join(each or ()) for each in column("warnings")], "error": column("error")}


def _cell(estimate: Record | None) -> str:
    if not estimate or not estimate["determined"]:
        return "not determined" if estimate else "-"
    return with_interval(estimate["value"], estimate["low"], estimate["high"], ".4f")


def _verdict(record: Record) -> str:
    if "error" in record or not record["converged"]:
        return "ERROR" if "error" in record else "NOT CONVERGED"
    p_value, flagged = (record["goodness_of_fit"][name] for name in ("p_value", "flagged"))
    return "FLAGGED" if flagged else "not tested" if p_value is None else f"p = {p_value:.2g}"
