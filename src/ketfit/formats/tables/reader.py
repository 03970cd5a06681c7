"""The way into the tables. Their modules are imported on first use, since Polars is slow to import."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ketfit.data.counts import Counts
from ketfit.errors import DataError, listed, option
from ketfit.formats.base import Content, Format, Found
from ketfit.formats.options import Pieces, ReadOptions
from ketfit.formats.qudits import Definitions
from ketfit.formats.tables.excel import sheets_as_text

if TYPE_CHECKING:
    from ketfit.formats.tables.sheet import Sheet

_MAY_BE_SEQUENCES = re.compile("sequence|circuit", re.IGNORECASE)
_MAY_BE_TIME_BINS = re.compile("middle", re.IGNORECASE)
_MAY_BE_MODES = re.compile(r"quad|parity|wigner|phase|theta|phi|angle|[θφ]|(?<![a-z])(?:im|q(?![a-z]))", re.IGNORECASE)
_OF_QUDITS = re.compile(r"(?ims)^bas[ie]s\b.*?^(?:M\d+|[XY]01)(?: ?M\d+| [XYZ]\d*)*[,;\t]")
_HEADER_WITHIN = 10_000  # characters
_DEFINITIONS_WITHIN = 1_000_000


def has_table(text: str, options: ReadOptions) -> bool:
    from ketfit.formats.tables.finding import locate_table
    from ketfit.formats.tables.sequences import sequence_sheet

    if locate_table(text, options) is not None or sequence_sheet(text) is not None:
        return True
    return bool(_beyond_qubits(text, options))


def chosen_sheet(workbook: bytes, options: ReadOptions) -> str:
    sheets = sheets_as_text(workbook)
    wanted = options.use("sheet")
    if wanted is None:
        names = [name for name, text in sheets.items() if len(sheets) == 1 or has_table(text, options)]
    else:
        names = [name for name in sheets if name.lower() == str(wanted).lower()]
    if len(names) != 1:
        raise DataError(
            f"expected one sheet of counts; choose among {listed(names or list(sheets))} with {option('sheet', ...)}"
        )
    return sheets[names[0]]


def _read(content: Content, options: ReadOptions) -> Found:
    from ketfit.formats.tables.finding import require_table, split_table
    from ketfit.formats.tables.leftovers import read_sheet
    from ketfit.formats.tables.sequences import read_sequences

    if _MAY_BE_SEQUENCES.search(content.text, 0, _HEADER_WITHIN) and (found := read_sequences(content.text, options)):
        return found
    sheet, read = _beyond_qubits(content.text, options) or (require_table(content.text, options), read_sheet)
    by = options.use("by")
    if by is None:
        return read(sheet, options)
    return Pieces(by, {key: partial(read, part, options) for key, part in split_table(sheet, by, options).items()})


def _beyond_qubits(text: str, options: ReadOptions) -> tuple[Sheet, Callable[[Sheet, ReadOptions], Counts]] | None:
    """A table of qudits or of modes, and what reads it."""
    from ketfit.formats.tables import modes, qudits
    from ketfit.formats.tables.columns import apply_names, mentions

    named = options.use("columns") or {}
    own = Definitions.in_comments(text[:_DEFINITIONS_WITHIN], options)
    if own.are_of_qudits or _MAY_BE_TIME_BINS.search(text, 0, _HEADER_WITHIN):
        sheet = qudits.qudit_sheet(text, partial(mentions, named))
        if sheet is None and own.are_of_qudits:
            raise DataError("expected a header such as basis,outcome,counts or projector,counts")
        if sheet is not None:
            apply_names(sheet, named, options.use("ignore"))
            if own.are_of_qudits or qudits.has_time_bins(sheet):
                return sheet, partial(qudits.read_qudits, own)
    elif own.dims is None and _OF_QUDITS.search(text, 0, _HEADER_WITHIN):
        raise DataError(f"these bases are of qudits. Say how many levels each has, as with {option('dims', '3,3')}")
    is_named = modes.names_mode_roles(named)
    if is_named or _MAY_BE_MODES.search(text, 0, _HEADER_WITHIN):
        sheet = modes.mode_sheet(text, partial(mentions, named if is_named else None))
        if sheet is not None:
            apply_names(sheet, named, options.use("ignore"))
            return sheet, modes.read_modes
    return None


FORMAT = Format("table", lambda content, options: True, _read)
