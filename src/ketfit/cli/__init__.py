"""The `ketfit` command. No physics."""

import gc
import io
import os
import sys
from collections.abc import Callable, Iterable
from typing import Annotated

import typer

from ketfit.cli import apparatus, compare, difference, estimate, gate_sets, gates, plan, simulate, state
from ketfit.cli.help import Command, Commands
from ketfit.version import __version__

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

_COMMANDS: dict[str, Callable[..., None]] = {
    "state": state.state,
    "estimate": estimate.estimate,
    "compare": compare.compare,
    "difference": difference.difference,
    "process": gates.process,
    "unitary": gates.unitary,
    "gate-set": gate_sets.gate_set,
    "calibrate": apparatus.calibrate,
    "detector": apparatus.detector,
    "show": state.show,
    "simulate": simulate.simulate,
    "plan": plan.plan,
    "study": compare.study,
    "demo": state.demo,
}


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"ketfit {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def _with_commands(names: Iterable[str]) -> typer.Typer:
    built = typer.Typer(
        cls=Commands,
        help="Learn quantum states and gates from measurement data.\n\n"
        "Exit status: 0 done, 1 did not converge, 2 bad input or usage.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    built.callback()(_options)
    for name in names:
        built.command(name, cls=Command)(_COMMANDS[name])
    return built


app = _with_commands(_COMMANDS)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a terminal with no ρ or √ still gets the numbers
    # JAX would take three quarters of a GPU's memory at once, from other programs and from this one's workers.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # SciPy brings a second OpenBLAS, whose idle threads would spin for 2²⁸ cycles and slow the rest of a small run.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # For the libraries that are imported on first use, and for the exit; see `startup`.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        # Typer builds the options of every command before it runs one, which takes as long as a small fit.
        _with_commands(_COMMANDS.keys() & sys.argv[1:2] or _COMMANDS)(prog_name="ketfit")
    finally:
        gc.freeze()
