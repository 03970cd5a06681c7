"""`ketfit difference`."""

from typing import Annotated

import typer

from ketfit.cli import common
from ketfit.cli.reading import DEFAULT_READER, Reader, with_reader_options
from ketfit.data.counts import Counts
from ketfit.errors import located
from ketfit.files.text import json_line
from ketfit.report.difference import difference_record, difference_summary
from ketfit.results.fit import Fit
from ketfit.verbs.difference import difference as test_difference
from ketfit.verbs.gates import fit_process


@with_reader_options
def difference(
    first: Annotated[str, typer.Argument(metavar="FILE", help="Counts of a state or a process.")],
    second: Annotated[str, typer.Argument(metavar="OTHER", help="Other counts, with any settings.")],
    lossy: common.LossyOption = False,
    reader: Reader = DEFAULT_READER,
    seed: common.SeedOption = 0,
    as_json: common.JsonOption = False,
) -> None:
    """Test whether two files come from the same state or channel."""
    with common.clean_errors():
        sets: list[Counts | Fit] = []
        notes: list[str] = []
        for path in (first, second):
            with located(path):
                data = reader(path)
                sets.append(fit_process(data, lossy=True, seed=seed) if lossy else data)
                notes += data.notes
        found = test_difference(*sets, seed=seed)
        typer.echo(json_line(difference_record(found)) if as_json else difference_summary(found, with_warnings=False))
        raise typer.Exit(common.finish([*found.warnings, *notes], converged=True))
