"""`ketfit compare` and `ketfit study`."""

from pathlib import Path
from typing import Annotated

import typer

from ketfit.cli import common
from ketfit.cli.outputs import Outputs
from ketfit.cli.reading import DEFAULT_READER, Reader, with_reader_options
from ketfit.errors import DataError, located, one_of, printable
from ketfit.files.text import json_line
from ketfit.report.comparison import comparison_record, comparison_summary
from ketfit.report.page import write_report
from ketfit.report.study import check_study_folder, save_study, study_record, study_summary
from ketfit.verbs.compare import compare as compare_methods
from ketfit.verbs.reading import read
from ketfit.verbs.study import study as run_study


@with_reader_options
def compare(
    path: Annotated[str, typer.Argument(metavar="FILE", help="Counts: a table, JSON or .npz.")],
    target: common.TargetOption = None,
    methods: Annotated[str | None, typer.Option(help="Only these, with commas.")] = None,
    reader: Reader = DEFAULT_READER,
    seed: common.SeedOption = 0,
    as_json: common.JsonOption = False,
    report: common.ReportOption = None,
    overwrite: common.OverwriteOption = False,
) -> None:
    """Fit a file by every method, side by side.

    It also tests whether the state is pure, and whether its amplitudes are positive.
    """
    with common.clean_errors():
        Outputs(report=report, overwrite=overwrite).check([path, target, *reader.files])
        with located(path), common.progress_on_stderr() as progress:
            data = reader(path)
            found = compare_methods(data, target, methods=methods and methods.split(","), seed=seed, progress=progress)
        typer.echo(json_line(comparison_record(found)) if as_json else comparison_summary(found))
        if report is not None:
            write_report(found, report, overwrite=overwrite)
        raise typer.Exit(common.finish(found.warnings, all(row.converged for row in found)))


@with_reader_options
def study(
    pauli: Annotated[str | None, typer.Option(metavar="FILE", help="Two qubits in the Pauli bases.")] = None,
    tetrahedral: Annotated[str | None, typer.Option(metavar="FILE", help="The same in the basis TT.")] = None,
    bell: Annotated[str | None, typer.Option(metavar="FILE", help="A table of angle_a,angle_b,counts.")] = None,
    out: Annotated[
        str, typer.Option("--out", "-o", metavar="FOLDER", help="For the figures and the table.")
    ] = "ketfit-study",
    figures: Annotated[str, typer.Option(metavar="png|svg|pdf", help="The figures' format.")] = "png",
    angle_error: Annotated[
        float | None, typer.Option(help="Simulated polariser error in degrees; 2 by default.")
    ] = None,
    resamples: Annotated[int, typer.Option(help="Refits behind each error band.")] = 20,
    reader: Reader = DEFAULT_READER,
    seed: common.SeedOption = 0,
    as_json: common.JsonOption = False,
    overwrite: common.OverwriteOption = False,
) -> None:
    """Set each method's CHSH curve beside a Bell test.

    With no files, the data are simulated.
    """
    with common.clean_errors():
        figures = one_of("figures", figures, ("png", "svg", "pdf"))
        sets = [reader(path) if path else None for path in (pauli, tetrahedral)]
        direct = read(bell, decimal=reader.options.get("decimal")) if bell else None
        try:
            Path(out).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DataError(f"cannot make the folder: {error.strerror}", out) from None
        check_study_folder(out, figures, overwrite)
        with common.progress_on_stderr() as progress:
            found = run_study(
                sets[0], sets[1], direct, angle_error=angle_error, resamples=resamples, seed=seed, progress=progress
            )
        written = save_study(found, out, figures, overwrite=overwrite)
        typer.echo(json_line(study_record(found)) if as_json else study_summary(found))
        typer.echo(printable(f"Wrote {', '.join(path.name for path in written)} in {out}"), err=True)
        rows = [row for panel in found.panels.values() for row in panel.comparison]
        notes = [note for data in (*sets, direct) if data for note in data.notes]
        raise typer.Exit(common.finish(notes, all(row.converged for row in rows)))
