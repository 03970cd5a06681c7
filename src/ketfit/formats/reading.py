"""`read`: find a file's format from its content, hand it to that reader, and apply the apparatus."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from ketfit.data import apparatus
from ketfit.data.counts import Counts, Source
from ketfit.data.pairs import KetPairs
from ketfit.errors import DataError, expected, listed, located, one_of
from ketfit.files.numpy_files import Archive, is_npy, is_npz, load_npy
from ketfit.files.outputs import SIMULATED_MARK
from ketfit.files.reading import FilePath, decode, read_bytes
from ketfit.formats.json_counts import as_json, is_json, parse_json, read_json
from ketfit.formats.kwiat.grammar import has_assignments, is_bare_row
from ketfit.formats.kwiat.text import read_kwiat_json, read_kwiat_text
from ketfit.formats.npz_counts import read_npy, read_npz
from ketfit.formats.options import FORMATS, ApparatusOptions, FileOptions, ReadOptions
from ketfit.formats.qiskit.records import read_records
from ketfit.formats.qucumber import is_shot_line, read_qucumber
from ketfit.formats.tables.excel import is_xlsx, sheets_as_text
from ketfit.measurement.confusion import Confusion
from ketfit.quantum.conventions import Conventions
from ketfit.targets.states import load_array


def read(
    source: Any, *, reverse: str | None = None, handedness: str = "plus", **options: Unpack[FileOptions]
) -> Counts:
    """Read counts from a file of any supported format, a dict {basis: {outcome: count}}, or Qiskit's `ExperimentData`.

    `reverse` names the labels to read from right to left: "outcomes" (as Qiskit prints them), "bases",
    "both", or "none" to insist on them as written. `handedness="minus"` takes R, the outcome 0 of Y, as
    (H - iV)/√2. docs/formats.md has the options that describe a file, and docs/apparatus.md those of the apparatus.
    An option that has no effect on the file is refused.
    """
    reading = _reading(reverse, handedness, options)
    if isinstance(source, Mapping):
        try:
            return _finished(read_json(as_json(source), reading), reading)
        except DataError as error:
            raise DataError(error.reason, error.file) from None  # a dict has no lines
    if isinstance(source, list) or callable(getattr(source, "data", None)):
        return _finished(read_records(source if isinstance(source, list) else source.data(), reading), reading)
    content = read_bytes(source)
    data = _from_file(source, partial(_parse, content), reading)
    simulated = SIMULATED_MARK.encode() in content[:200] + content[-200:]
    return replace(data, source=_source(source, content, *reading.companions), simulated=simulated)


def read_groups(
    path: FilePath, by: str, *, reverse: str | None = None, handedness: str = "plus", **options: Unpack[FileOptions]
) -> dict[float | str, Counts | DataError]:
    """The counts of a table for each value in its column `by`, ready for `fit_many`. The options are those of `read`.

    In a column of numbers the keys are numbers. Rows that cannot be read give a `DataError` for their own value alone.
    """
    from ketfit.formats.tables.layouts import read_sheet, require_table, split_table

    reading = _reading(reverse, handedness, options)
    content = read_bytes(path)
    with located(path):
        if is_npy(content) or (is_npz(content) and not is_xlsx(content)):
            raise DataError("only a table has columns to split by")
        text = _chosen_sheet(content, reading) if is_xlsx(content) else decode(content)
        parts = split_table(require_table(text, reading), by, reading)
    groups: dict[float | str, Counts | DataError] = {}
    source = _source(path, content)
    for value, part in parts.items():
        try:
            data = _from_file(path, partial(read_sheet, part), reading)
            groups[value] = replace(data, source=replace(source, rows=f"{by} = {value}"))
        except DataError as error:
            groups[value] = error
    return groups


def with_apparatus(data: Counts, **options: Unpack[ApparatusOptions]) -> Counts:
    """`data` with the apparatus inside its likelihood. The counts stay as they are.

    `readout` is C[seen, true] for every qubit (2, 2), for each (n, 2, 2) or for all (2ⁿ, 2ⁿ); or calibration counts,
    {prepared: {outcome: count}}; or a file of either. `crosstalk` is such a matrix, which may lose light.
    `efficiency` is relative: one for each outcome, or (n, 2) for each detector. `dark` is the counts that each row
    gets in a unit of time with no source. `rate_per_basis` gives each basis of a projector table its own source rate.
    """
    _refuse_unknown(options, ApparatusOptions)
    qubits = len(data.dims) - data.inputs
    if options.get("rate_per_basis"):
        data = apparatus.with_rate_per_basis(data)
    dark = options.get("dark")
    if dark is not None:
        data = apparatus.with_dark_counts(data, dark)
    efficiency = options.get("efficiency")
    if efficiency is not None:
        data = apparatus.with_efficiency(data, _loaded(efficiency))
    crosstalk = options.get("crosstalk")
    if crosstalk is not None:
        data = apparatus.with_confusion(data, "crosstalk", Confusion.checked("crosstalk", _loaded(crosstalk), qubits))
    readout = options.get("readout")
    if readout is not None:
        with located(readout if isinstance(readout, str | os.PathLike) else None):
            confusion = apparatus.readout_confusion(_loaded(readout), qubits, data.conventions.reverses_outcomes)
        data = apparatus.with_confusion(data, "readout error", confusion)
    return apparatus.simplified(data)


def read_pairs(path: FilePath) -> KetPairs:
    """Read the arrays `inputs` and `outputs`, kets as rows, from an .npz file."""
    content = read_bytes(path)
    with located(path):
        if not is_npz(content) or not {"inputs", "outputs"} <= (archive := Archive(content)).keys():
            raise DataError(
                "expected an .npz file with the arrays inputs and outputs; for counts, use `ketfit process`"
            )
        return KetPairs.checked(archive["inputs"], archive["outputs"], _source(path, content))


def _refuse_unknown(options: Mapping[str, object], known: type) -> None:
    unknown = options.keys() - known.__annotations__.keys()
    if unknown:
        raise expected(f"options among {', '.join(known.__annotations__)}", listed(sorted(unknown)))


def _reading(reverse: str | None, handedness: str, options: Mapping[str, object]) -> ReadOptions:
    _refuse_unknown(options, FileOptions)
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    return ReadOptions(Conventions(reverse, handedness), given)


def _from_file(path: FilePath, parse: Callable[[ReadOptions], Counts], reading: ReadOptions) -> Counts:
    reading.path = Path(path)
    with located(path):
        data = parse(reading)
        if "retardance" in reading.used and "retardance" in reading.given:
            nominal = parse(replace(reading, given={**reading.given, "retardance": None}, companions=[]))
            data = replace(data, apparatus=(*data.apparatus, "plate retardance"), raw=nominal.raw or nominal)
        return _finished(data, reading)


def _source(path: FilePath, *contents: bytes) -> Source:
    """The name alone: a saved fit gets passed around, and the folders are nobody else's business."""
    return Source(Path(path).name, hashlib.sha256(b"".join(contents)).hexdigest())


def _finished(data: Counts, options: ReadOptions) -> Counts:
    shots = options.use("shots")
    if shots is not None:
        data = data.with_shots(shots)
    chosen: Any = {name: options.use(name) for name in ApparatusOptions.__annotations__}
    unused = sorted(options.given.keys() - options.used)
    if unused:
        raise DataError(f"{listed([name.replace('_', '-') for name in unused])} has no effect on this kind of file")
    return with_apparatus(data, **chosen)


def _loaded(value: object) -> object:
    """The numbers or calibration counts in a file, if `value` is a path."""
    if not isinstance(value, str | os.PathLike):
        return value
    content = read_bytes(value)
    with located(value):
        if is_xlsx(content) or not (is_npy(content) or is_npz(content)):
            texts = list(sheets_as_text(content).values()) if is_xlsx(content) else [decode(content)]
            if texts and is_json(texts[0]):
                return parse_json(texts[0], dict)
            from ketfit.formats.tables.calibration import read_calibration

            tables = list(filter(None, map(read_calibration, texts)))
            if tables:
                if len(tables) > 1:
                    raise DataError("expected one sheet of calibration counts, got several")
                return tables[0]
            if is_xlsx(content):
                raise DataError("expected a sheet with the columns prepared, outcome and counts")
        array = load_array(value, ("readout", "crosstalk", "efficiency"), as_ket=False)
    return array.real.squeeze() if not array.imag.any() else array


def _parse(content: bytes, options: ReadOptions) -> Counts:
    form = None if options.use("format") is None else one_of("format", options.use("format"), FORMATS)
    if form == "xlsx" or (form is None and is_xlsx(content)):
        return _parse_text(_chosen_sheet(content, options), None, options)
    if form == "npz" or (form is None and (is_npz(content) or is_npy(content))):
        return read_npy(load_npy(content), options) if is_npy(content) else read_npz(Archive(content), options)
    return _parse_text(decode(content), form, options)


def _parse_text(text: str, form: str | None, options: ReadOptions) -> Counts:
    if form in ("json", "qiskit") or (form in (None, "kwiat") and is_json(text)):
        document = parse_json(text, dict)
        if form == "qiskit" or (form is None and isinstance(document, list)):
            return read_records(document if isinstance(document, list) else [document], options)
        if isinstance(document, Mapping) and (form == "kwiat" or (form is None and "data" in document)):
            return read_kwiat_json(dict(document), options)
        return read_json(text, options)
    if form == "kwiat" or (form is None and has_assignments(text)):
        return read_kwiat_text(text, options)
    lines = [line for line in text[:100_000].split("\n")[:20] if line.strip(" \t,;") and not line.startswith("#")]
    if form == "qucumber" or (form is None and lines and all(map(is_shot_line, lines[:3]))):
        return read_qucumber(text, options)
    from ketfit.formats.tables.layouts import locate_table, read_sheet, require_table  # Polars is slow to import

    if form is None and any(map(is_bare_row, lines[:5])) and locate_table("\n".join(lines), options) is None:
        return read_kwiat_text(text, options)
    return read_sheet(require_table(text, options), options)


def _chosen_sheet(content: bytes, options: ReadOptions) -> str:
    from ketfit.formats.tables.layouts import locate_table

    sheets = sheets_as_text(content)
    wanted = options.use("sheet")
    if wanted is None:
        names = [name for name, text in sheets.items() if len(sheets) == 1 or locate_table(text, options)]
    else:
        names = [name for name in sheets if name.lower() == str(wanted).lower()]
    if len(names) != 1:
        raise DataError(f"expected one sheet of counts; choose among {listed(names or list(sheets))} with --sheet")
    return sheets[names[0]]
