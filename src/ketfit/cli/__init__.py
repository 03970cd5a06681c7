"""The `ketfit` command. No physics."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from ketfit.cli import apparatus, compare, difference, estimate, gate_sets, gates, plan, simulate, state
from ketfit.cli.help import Command, Commands
from ketfit.version import __version__

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

app = typer.Typer(
    cls=Commands,
    help="Learn quantum states and gates from measurement data.\n\n"
    "Exit status: 0 done, 1 did not converge, 2 bad input or usage.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    state.state,
    estimate.estimate,
    compare.compare,
    difference.difference,
    gates.process,
    gates.unitary,
    gate_sets.gate_set,
    apparatus.calibrate,
    apparatus.detector,
    state.show,
    simulate.simulate,
    plan.plan,
    compare.study,
    state.demo,
):
    app.command(cls=Command)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"ketfit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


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
        app(prog_name="ketfit")
    finally:
        gc.freeze()
