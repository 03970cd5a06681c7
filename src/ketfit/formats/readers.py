"""The table of readers."""

from ketfit.errors import one_of
from ketfit.formats import bare_arrays, json_counts, npz_counts, pygsti_text, qucumber
from ketfit.formats.base import Content, Format, Found
from ketfit.formats.kwiat import reader as kwiat
from ketfit.formats.options import ReadOptions
from ketfit.formats.qiskit import reader as qiskit
from ketfit.formats.tables import excel
from ketfit.formats.tables import reader as tables


def _read_workbook(content: Content, options: ReadOptions) -> Found:
    """A sheet may hold whatever a text file may."""
    return _by_content(Content(tables.chosen_sheet(content.raw, options).encode()), options)


FORMATS = {
    each.name: each
    for each in (
        Format("xlsx", lambda content, _: excel.is_xlsx(content.raw), _read_workbook),
        bare_arrays.FORMAT,
        npz_counts.FORMAT,
        pygsti_text.FORMAT,
        qiskit.FORMAT,
        kwiat.FORMAT,
        json_counts.FORMAT,
        qucumber.FORMAT,
        tables.FORMAT,
    )
}
"""The first that recognises a file reads it."""


def read_content(content: Content, options: ReadOptions) -> Found:
    stated = options.use("format")
    if stated is None:
        return _by_content(content, options)
    return FORMATS[one_of("format", stated, tuple(FORMATS))].read(content, options)


def _by_content(content: Content, options: ReadOptions) -> Found:
    return next(each for each in FORMATS.values() if each.recognises(content, options)).read(content, options)
