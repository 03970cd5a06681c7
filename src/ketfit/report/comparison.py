"""A comparison as text and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from ketfit.report import common, text
from ketfit.results.comparison import Comparison, Row
from ketfit.results.records import data_record

_COLUMNS = {
    "kl": ("Mean KL", ".2e"),
    "held_out": ("Held-out", ".5f"),
    "fidelity": ("Fidelity", "z.4f"),
    "purity": ("Purity", ".4f"),
    "min_eigenvalue": ("Min eigenvalue", "z.4f"),
    "chsh": ("CHSH", ".4f"),
    "local_check": ("Local check p", ".2g"),
    "seconds": ("Seconds", ".3f"),
}


def comparison_cells(rows: Sequence[Row]) -> list[list[str]]:
    """The table, headings first, without the columns that are empty."""
    shown = {name: form for name, form in _COLUMNS.items() if any(getattr(row, name) is not None for row in rows)}
    cells = [["Method", *(heading for heading, _ in shown.values())]]
    for row in rows:
        entries = [(getattr(row, name), spec) for name, (_, spec) in shown.items()]
        values = ["-" if entry is None else format(entry, spec) for entry, spec in entries]
        cells.append([row.method + " (not converged)" * (not row.converged), *values])
    return cells


def comparison_notes(comparison: Comparison) -> list[tuple[str, str]]:
    negative = ", ".join(f"{row.negative:,} by {row.method}" for row in comparison if row.negative) or "none"
    notes = [("Floor", f"Probabilities are floored at {comparison.floor:.2g}. Predicted below zero: {negative}.")]
    return notes + [("Skipped", f"{name}: {why.rstrip('.')}.") for name, why in comparison.skipped.items()]


def comparison_summary(comparison: Comparison) -> str:
    key = "KL and held-out log-likelihood are in nats per count"
    key += "." if comparison.data.inputs else "; CHSH is at the best settings."
    blocks = [
        text.fields(common.data_fields(comparison.data)),
        f"{text.table(comparison_cells(comparison.rows))}\n{key}",
        text.fields(
            [*((title, each.text) for title, each in comparison.assumptions.items()), *comparison_notes(comparison)]
        ),
    ]
    return "\n\n".join(blocks)


def row_record(row: Row) -> dict[str, Any]:
    return {each.name: getattr(row, each.name) for each in fields(row) if each.name != "fit"}


def comparison_record(comparison: Comparison) -> dict[str, Any]:
    return {
        **data_record(comparison.data),
        "rows": [row_record(row) for row in comparison],
        "skipped": comparison.skipped,
        "pure": comparison.pure and asdict(comparison.pure),
        "positive_real": comparison.positive_real and asdict(comparison.positive_real),
        "floor": comparison.floor,
        "warnings": comparison.warnings,
    }
