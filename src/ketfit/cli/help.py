"""`--help`, with the commands and their options in groups, and an example of each command."""

from collections.abc import Iterable, Mapping
from typing import Any

from typer.core import TyperCommand, TyperGroup

from ketfit.apparatus.parts import OPTIONAL_PARTS
from ketfit.formats.options import FILE_OPTIONS

COMMANDS = {
    "Before the experiment": {
        "demo": "--report demo.html",
        "plan": "--target bell --precision 0.01 --out blank.csv",
        "simulate": "bell --noise 0.05 --out counts.csv",
    },
    "States": {
        "state": "counts.csv --target bell --figure bars=rho.pdf --out fit.npz",
        "estimate": "counts.csv --target bell --pauli ZZ",
    },
    "Gates": {
        "process": "gate.csv --target cnot --paper results.tex",
        "unitary": "pairs.npz --target cnot",
        "gate-set": "dataset.txt --plot lengths.png",
    },
    "The apparatus": {
        "calibrate": "zeros.csv ones.csv --probe 00 --probe 11 --fit readout --out calibration.npz",
        "detector": "probes.csv --out detector.npz",
    },
    "Results": {
        "show": "fit.npz --target bell --figure paulis=paulis.svg",
        "compare": "counts.csv --target bell",
        "difference": "counts.csv other.csv",
        "study": "--out figures",
    },
}
"""By group: each command, with the rest of its example."""

_OPTIONS = {
    "Reading the file": ("reverse", "handedness", *FILE_OPTIONS),
    "The apparatus": (*OPTIONAL_PARTS, "angle_error"),
    "Many data sets": ("by", "table", "resume", "workers", "scheduler"),
    "Output": ("as_json", "out", "report", "figure", "paper", "plot", "truth", "wide", "overwrite"),
}


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Arguments", "Options", *_OPTIONS)}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            title = next((title for title, names in _OPTIONS.items() if parameter.name in names), usual)
            groups[title] += filter(None, [parameter.get_help_record(ctx)])
        _write(groups, formatter)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        example = next(own[str(self.name)] for own in COMMANDS.values() if self.name in own)
        formatter.write(f"\nExample:\n  ketfit {self.name} {example}\n")


class Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        def lines(names: Iterable[str]) -> list[tuple[str, str]]:
            return [(f"{name:<10}", self.commands[name].get_short_help_str(limit=100)) for name in names]

        _write({title: lines(names) for title, names in COMMANDS.items()}, formatter)


def _write(groups: Mapping[str, list[tuple[str, str]]], formatter: Any) -> None:
    for title, rows in groups.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)
