"""`read`: find a file's format from its content, and hand it to that reader."""

import hashlib
from dataclasses import replace
from pathlib import Path

from ketfit.data.counts import Counts, Source
from ketfit.data.pairs import KetPairs
from ketfit.errors import DataError, located
from ketfit.formats.files import FilePath, decode, read_bytes
from ketfit.formats.json_counts import is_json, read_json
from ketfit.formats.npz_counts import read_npz
from ketfit.formats.numpy_files import Archive, is_npy, is_npz, load_npy
from ketfit.formats.options import ReadOptions
from ketfit.quantum.conventions import Conventions


def read(
    path: FilePath,
    *,
    reverse: str | None = None,
    handedness: str = "plus",
    decimal: str | None = None,
    shots: int | None = None,
) -> Counts:
    """Read counts from a table, JSON or .npz file.

    `reverse` names the labels to read from right to left: "outcomes" (as Qiskit prints them), "bases",
    "both", or "none" to insist on them as written. `handedness="minus"` takes R, the outcome 0 of Y, as
    (H - iV)/√2. `decimal`, "point" or "comma", settles a table in which 1,234 could mean either. `shots`
    turns frequencies into the counts of so many shots in each basis.
    """
    options = ReadOptions(Conventions(reverse, handedness), decimal)
    content = read_bytes(path)
    with located(path):
        data = _parse(content, options)
        data = data if shots is None else data.with_shots(shots)
    return replace(data, source=_source(path, content))


def read_pairs(path: FilePath) -> KetPairs:
    """Read the arrays `inputs` and `outputs`, kets as rows, from an .npz file."""
    content = read_bytes(path)
    with located(path):
        if not is_npz(content) or not {"inputs", "outputs"} <= (archive := Archive(content)).keys():
            raise DataError(
                "expected an .npz file with the arrays inputs and outputs; for counts, use `ketfit process`"
            )
        return KetPairs.checked(archive["inputs"], archive["outputs"], _source(path, content))


def _source(path: FilePath, content: bytes) -> Source:
    """The name alone: a saved fit gets passed around, and the folders are nobody else's business."""
    return Source(Path(path).name, hashlib.sha256(content).hexdigest())


def _parse(content: bytes, options: ReadOptions) -> Counts:
    if is_npz(content):
        return read_npz(Archive(content), options)
    if is_npy(content):
        return read_npz({"counts": load_npy(content)}, options)
    text = decode(content)
    if is_json(text):
        return read_json(text, options)
    from ketfit.formats.tables import read_table  # Polars takes longer to import than a small fit

    return read_table(text, options)
