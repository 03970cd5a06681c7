"""A sweep as text."""

from collections.abc import Sequence

from ketfit.report import text
from ketfit.results.estimate import with_interval
from ketfit.results.records import Record
from ketfit.results.sweep_table import QUANTITIES, quantities_in


def sweep_summary(records: Sequence[Record]) -> str:
    shown = quantities_in(records)
    rows = [[each["label"], *(_cell(each.get(name)) for name in shown), _verdict(each)] for each in records]
    return text.table([["Data", *(QUANTITIES[name] for name in shown), "Verdict"], *rows])


def _cell(estimate: Record | None) -> str:
    if not estimate or not estimate["determined"]:
        return "not determined" if estimate else "-"
    return with_interval(estimate["value"], estimate["low"], estimate["high"], ".4f")


def _verdict(record: Record) -> str:
    if "error" in record or not record["converged"]:
        return "ERROR" if "error" in record else "NOT CONVERGED"
    p_value, flagged = (record["goodness_of_fit"][name] for name in ("p_value", "flagged"))
    return "FLAGGED" if flagged else "not tested" if p_value is None else f"p = {p_value:.2g}"
