"""The files that a command is asked to write."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from ketfit.errors import DataError
from ketfit.files import outputs as kinds
from ketfit.report.paper import paper_form


@dataclass(frozen=True, kw_only=True)
class Outputs:
    overwrite: bool
    fit: str | None = None
    report: str | None = None
    table: str | None = None
    plot: str | None = None
    checkpoint: str | None = None
    simulation: str | None = None
    truth: str | None = None
    paper: str | None = None
    figures: tuple[tuple[str, str], ...] = ()
    """Each one's kind and file."""

    def check(self, inputs: Iterable[str | None]) -> None:
        """Refuse, before any work, an output that cannot be written or would destroy a file. No input is replaced."""
        wanted = [
            (self.fit, kinds.FIT),
            (self.report, kinds.PAGE),
            (self.table, kinds.TABLE),
            (self.plot, kinds.PLOT),
            (self.checkpoint, kinds.CHECKPOINT),
            (self.simulation, kinds.SIMULATION),
            (self.truth, kinds.TRUTH),
            (self.paper, kinds.PAPER),
            *((path, kinds.PLOT) for _, path in self.figures),
        ]
        written = [(path, kind) for path, kind in wanted if path is not None]
        if len({os.path.realpath(path) for path, _ in written}) < len(written):
            raise DataError("two outputs have the same name")
        read = [path for path in inputs if path and os.path.exists(path)]
        for path, kind in written:
            if os.path.exists(path) and any(os.path.samefile(path, source) for source in read):
                raise DataError("this is an input, and writing to it would destroy it; choose another name", path)
            # A checkpoint is read as well as written, and makes its own checks.
            kinds.require_writable(path, kind, self.overwrite or kind is kinds.CHECKPOINT)
        if self.paper is not None:
            paper_form(self.paper)
        for path in (path for path, kind in written if kind is kinds.PLOT):
            from ketfit.report.canvas import figure_format

            figure_format(path)
