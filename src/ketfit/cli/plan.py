"""`ketfit plan`."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from ketfit.cli.common import DimsOption, OverwriteOption, SeedOption, TargetOption, clean_errors
from ketfit.cli.gate_sets import GatesOption, planned
from ketfit.data.qudits import QUDIT_POVMS
from ketfit.errors import DataError, expected, one_of
from ketfit.files.outputs import PLAN, replacing
from ketfit.report import text
from ketfit.targets.states import Target
from ketfit.verbs.designs.design import Design
from ketfit.verbs.designs.plan import plan as blank_table
from ketfit.verbs.designs.targets import USUAL_FIDELITY
from ketfit.verbs.loading import load

_QUBITS = "How many qubits; or with --longest the gates of a set, as Gx,Gy,Gi."
_EXPECTED = f"The fidelity that you expect, by default {USUAL_FIDELITY}; or the saved fit of a first round."
_MOST_LISTED = 30  # bases


def plan(
    qubits: Annotated[str | None, typer.Argument(help=_QUBITS)] = None,
    dims: DimsOption = None,
    povm: Annotated[str | None, typer.Option(help=f"With --dims: {', '.join(QUDIT_POVMS)}.")] = None,
    process: Annotated[bool, typer.Option("--process", help="Repeat it for each input state.")] = False,
    projectors: Annotated[bool, typer.Option("--projectors", help="One projector at a time.")] = False,
    plates: Annotated[str | None, typer.Option(metavar="qwp,hwp|hwp,qwp", help="Add angles for these plates.")] = None,
    minimal: Annotated[bool, typer.Option("--minimal", help="Only H, V, D and R; the fit cannot be tested.")] = False,
    target: TargetOption = None,
    precision: Annotated[float | None, typer.Option(help="The half-width of the fidelity's 95% interval.")] = None,
    expect: Annotated[str | None, typer.Option("--expected", metavar="F|FIT.npz", help=_EXPECTED)] = None,
    longest: Annotated[int | None, typer.Option(help="Plan gate sequences of up to so many gates.")] = None,
    gates: GatesOption = None,
    seed: SeedOption = 0,
    out: Annotated[str | None, typer.Option("--out", "-o", metavar="FILE.csv", help="A new file to write.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write the blank table of an experiment.

    With --target and --precision, it says how many shots the fidelity needs, and in which bases.
    """
    with clean_errors():
        suffix = None if out is None else one_of("a plan's suffix", Path(out).suffix[1:] or out, ("csv", "tsv"))
        is_plain = not (process or projectors or plates or minimal)
        is_counted = qubits is not None and qubits.isdecimal()
        if target is None and (precision is not None or expect is not None):
            raise DataError("--precision and --expected need a --target")
        if dims is not None or povm is not None:
            if qubits is not None or target is not None or longest is not None or gates:
                raise DataError("with --dims, only --povm and --process have an effect")
            table = blank_table(
                dims=dims, povm=povm, process=process, projectors=projectors, plates=plates, minimal=minimal
            )
        elif target is not None:
            if not is_plain or longest is not None or gates:
                raise DataError(
                    "a plan for a --target is of a state, in whole bases, and takes no other kind's options"
                )
            if qubits is not None and not is_counted:
                raise expected("a number of qubits", qubits)
            size = None if qubits is None else int(qubits)
            design = Design.fidelity(target, size, precision=precision, expected=_guess(expect), seed=seed)
            typer.echo(_summary(design, precision), err=out is None)
            table = design.table()
        elif qubits is not None and longest is not None and is_plain:
            sequences = planned(qubits, gates, longest)
            typer.echo(str(sequences), err=True)
            table = sequences.table()
        elif qubits is not None and is_counted and longest is None and not gates:
            table = blank_table(int(qubits), process=process, projectors=projectors, plates=plates, minimal=minimal)
        else:
            raise DataError("expected a number of qubits; or the gates of a set, with --longest and perhaps --gate")
        if out is None:
            typer.echo(table, nl=False)
            return
        with replacing(out, PLAN, overwrite) as file:
            file.write((table if suffix == "csv" else re.sub(r"(?m)^(#.*)|,", lambda m: m[1] or "\t", table)).encode())


def _guess(given: str | None) -> Target:
    if given is None or os.path.exists(given):
        return USUAL_FIDELITY if given is None else load(given)
    try:
        return float(given)
    except ValueError:
        raise expected("a fidelity or a saved fit after --expected", given) from None


def _summary(design: Design, precision: float | None) -> str:
    bases = f"{len(design):,} bas{'es' if len(design) > 1 else 'is'}"
    if design.shots is None:
        return f"The fidelity needs {bases}. With --precision, the plan also says how many shots."
    rows = [
        ["Basis", "Shots"],
        *([basis, f"{shots:,}"] for basis, shots in zip(design.labels, design.shots, strict=True)),
    ]
    listing = text.table(rows) if len(design) <= _MOST_LISTED else "The last lines of the table have the shots of each."
    return f"A fidelity to ± {precision:g} needs {sum(design.shots):,} shots, in {bases}.\n{listing}"
