"""`ketfit estimate`."""

import re
from typing import Annotated

import typer

from ketfit.cli import common
from ketfit.cli.reading import DEFAULT_READER, Reader, with_reader_options
from ketfit.errors import expected, located
from ketfit.files.text import json_line
from ketfit.limits import MAX_QUBITS
from ketfit.report.direct import Finding, direct_record, direct_summary, of_qubits, qubit_names
from ketfit.verbs.estimate import estimate as from_shots

_PAULI = "A Pauli string (XZI, or 'X0 Z1') or a sum ('ZZI - 0.5*XIX'); may be repeated."
_QUBITS = "The purity and Rényi-2 entropy of these qubits; may be repeated."
_OVERLAP = "The overlap with the state behind these counts, on each --qubits or on all."
_RANGE = re.compile(r"\s*(\d{1,4})\s*(?:-\s*(\d{1,4})\s*)?")


@with_reader_options
def estimate(
    path: Annotated[str, typer.Argument(metavar="FILE", help="Shots in bases of single qubits, along any axes.")],
    target: common.TargetOption = None,
    pauli: Annotated[list[str] | None, typer.Option(metavar="STRING", help=_PAULI)] = None,
    qubits: Annotated[list[str] | None, typer.Option(metavar="0,1|0-4", help=_QUBITS)] = None,
    overlap: Annotated[str | None, typer.Option(metavar="OTHER", help=_OVERLAP)] = None,
    reader: Reader = DEFAULT_READER,
    seed: common.SeedOption = 0,
    as_json: common.JsonOption = False,
) -> None:
    """Estimate fidelity, purity and Pauli strings with no model.

    It takes any number of qubits. With no option, it gives the purity of all.
    """
    with common.clean_errors():
        groups: list[list[int] | None] = [_qubits(text) for text in qubits or ()]
        with located(path):
            direct = from_shots(reader(path), seed=seed)
        notes = list(direct.data.notes)
        findings = [] if target is None else [Finding("fidelity", target, direct.fidelity(target))]
        findings += [Finding("expectation", text, direct.expect(text)) for text in pauli or ()]
        if not groups and (overlap is not None or not findings):
            groups = [None]
        findings += [finding for group in groups for finding in of_qubits(direct, group)]
        if overlap is not None:
            with located(overlap):
                other = from_shots(reader(overlap), seed=seed + 1)
                findings += [Finding("overlap", qubit_names(group), direct.overlap(other, group)) for group in groups]
            notes += other.data.notes
        typer.echo(json_line(direct_record(direct, findings)) if as_json else direct_summary(direct, findings))
        raise typer.Exit(common.finish(notes, converged=True))


def _qubits(text: str) -> list[int]:
    qubits: list[int] = []
    for part in text.split(",", MAX_QUBITS):
        ends = _RANGE.fullmatch(part)
        if ends is None or int(ends[2] or ends[1]) < int(ends[1]):
            raise expected("qubits such as 0,1 or 0-4", text)
        qubits += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    return qubits
