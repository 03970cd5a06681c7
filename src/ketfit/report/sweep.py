"""A sweep as one table: records, text, CSV or JSON lines."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ketfit.errors import DataError, one_of, printable
from ketfit.executors import Executor, in_order
from ketfit.formats.files import FilePath, replacing
from ketfit.report import text
from ketfit.report.common import Record, json_line
from ketfit.report.views import view
from ketfit.results.state_fit import StateFit
from ketfit.results.sweep import Sweep

QUANTITIES = ("fidelity", "purity", "concurrence", "chsh_max")
_PLAIN = ("label", "qubits", "counts", "method", "converged", "gap")
_JOB_FITS = 16


def sweep_records(sweep: Sweep, target: Any, up_to_z: bool, executor: Executor) -> list[Record]:
    jobs = [(sweep.fits[start : start + _JOB_FITS], target, up_to_z) for start in range(0, len(sweep), _JOB_FITS)]
    records = [record for part in in_order(_records, jobs, executor) for record in part]
    return [{"label": label, **record} for label, record in zip(sweep.labels, records, strict=True)]


def table_suffix(path: FilePath) -> str:
    return one_of("a table's suffix", Path(path).suffix[1:], ("csv", "jsonl"))


def write_table(records: Sequence[Record], path: FilePath) -> None:
    buffer = io.StringIO()
    if table_suffix(path) == "jsonl":
        buffer.writelines(f"{json_line(record)}\n" for record in records)
    else:
        writer = csv.DictWriter(buffer, list(_flat({})))
        writer.writeheader()
        writer.writerows({name: _as_text(value) for name, value in _flat(record).items()} for record in records)
    with replacing(path) as file:
        file.write(buffer.getvalue().encode("utf-8" if table_suffix(path) == "jsonl" else "utf-8-sig"))


def sweep_summary(records: Sequence[Record]) -> str:
    shown = [name for name in QUANTITIES if any(record.get(name) for record in records)]
    rows = [["Data", *(name.replace("chsh_max", "best CHSH") for name in shown), "Verdict"]]
    rows += [[printable(each["label"]), *(_cell(each.get(name)) for name in shown), _verdict(each)] for each in records]
    return text.table([[heading[0].upper() + heading[1:] for heading in rows[0]], *rows[1:]])


def _records(fits: Sequence[StateFit | DataError], target: Any, up_to_z: bool) -> list[Record]:
    found: list[Record] = []
    for fit in fits:
        try:
            found.append({"error": str(fit)} if isinstance(fit, DataError) else view(fit, target, up_to_z).record())
        except DataError as error:
            found.append({"error": str(error)})
    return found


def _flat(record: Record) -> Record:
    flat = {name: record.get(name) for name in _PLAIN}
    flat["p_value"] = record.get("goodness_of_fit", {}).get("p_value")
    for name in QUANTITIES:
        estimate = record.get(name) or {}
        flat[name] = estimate["value"] if estimate.get("determined") else None
        flat |= {f"{name}_{end}": estimate.get(end) for end in ("low", "high")}
    return flat | {"warnings": " ".join(record.get("warnings", ())), "error": record.get("error")}


def _as_text(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def _cell(estimate: Record | None) -> str:
    if not estimate or not estimate["determined"]:
        return "-"
    span = "" if estimate["low"] is None else f" [{estimate['low']:z.4f}, {estimate['high']:z.4f}]"
    return f"{estimate['value']:z.4f}{span}"


def _verdict(record: Record) -> str:
    if "error" in record or not record["converged"]:
        return "ERROR" if "error" in record else "NOT CONVERGED"
    p_value, flagged = (record["goodness_of_fit"][name] for name in ("p_value", "flagged"))
    return "FLAGGED" if flagged else "not tested" if p_value is None else f"p = {p_value:.2g}"
