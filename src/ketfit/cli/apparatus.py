"""`ketfit calibrate` and `ketfit detector`."""

from functools import partial
from typing import Annotated

import typer

from ketfit.apparatus.calibrated import ADJUSTABLE
from ketfit.cli import common
from ketfit.cli.outputs import Outputs
from ketfit.cli.reading import DEFAULT_READER, Reader, with_reader_options
from ketfit.cli.sweep import ByOption
from ketfit.errors import located
from ketfit.verbs.calibrate import calibrate_gathered
from ketfit.verbs.detector import fit_detector
from ketfit.verbs.gathering import gathered
from ketfit.verbs.reading import read_all

_FIT = f"What to fit, with commas: {', '.join(ADJUSTABLE)}; or single parameters, as qwp."
_PROBE = (
    "The state or gate that was measured: once for all, or once for each data set. It may be unknown; keys takes each "
    "value of --by as its name. By default a state is unknown, and a process does nothing."
)


@with_reader_options
def calibrate(
    paths: Annotated[list[str], typer.Argument(metavar="FILE...", help="Counts from one apparatus.")],
    fit: Annotated[list[str], typer.Option(metavar="PARAMETERS", help=_FIT)],
    by: ByOption = None,
    probe: Annotated[list[str] | None, typer.Option(metavar="STATE", help=_PROBE)] = None,
    pure: Annotated[bool, typer.Option("--pure", help="Unknown states are pure, and unknown gates unitary.")] = False,
    known: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Hold a parameter at a value.")] = None,
    reader: Reader = DEFAULT_READER,
    as_json: common.JsonOption = False,
    out: common.OutOption = None,
    report: common.ReportOption = None,
    overwrite: common.OverwriteOption = False,
) -> None:
    """Fit parameters of the apparatus, for --calibration."""
    with common.clean_errors():
        outputs = Outputs(fit=out, report=report, overwrite=overwrite)
        outputs.check([*paths, *(probe or ()), *reader.files])
        datasets = list(gathered(paths, partial(read_all, by=by, **reader.options), None, 0.0, process=None))
        probes = probe[0] if probe and len(probe) == 1 else probe or None
        calibration = calibrate_gathered(datasets, fit, probes, pure, common.named_values(known or []))
        raise typer.Exit(common.deliver(calibration, None, as_json, outputs))


@with_reader_options
def detector(
    path: Annotated[str, typer.Argument(metavar="FILE", help="A table such as input,outcome,counts.")],
    reader: Reader = DEFAULT_READER,
    tolerance: common.GapOption = None,
    seed: common.SeedOption = 0,
    as_json: common.JsonOption = False,
    out: common.OutOption = None,
    report: common.ReportOption = None,
    overwrite: common.OverwriteOption = False,
) -> None:
    """Fit a detector's effects to the counts of known states."""
    with common.clean_errors():
        outputs = Outputs(fit=out, report=report, overwrite=overwrite)
        outputs.check([path, *reader.files])
        with located(path):
            fit = fit_detector(reader(path), tolerance=tolerance, seed=seed)
        raise typer.Exit(common.deliver(fit, None, as_json, outputs))
