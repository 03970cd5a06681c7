"""The value of a part of the apparatus, from a file: numbers, or calibration counts."""

import os

from ketfit.errors import DataError, located
from ketfit.files.numpy_files import is_npy, is_npz
from ketfit.files.reading import decode, read_bytes
from ketfit.formats.json_counts import is_json, parse_json
from ketfit.formats.tables.excel import is_xlsx, sheets_as_text
from ketfit.targets.arrays import load_array


def loaded_value(name: str, value: object) -> object:
    """What the file holds, if `value` is a path."""
    if not isinstance(value, str | os.PathLike):
        return value
    content = read_bytes(value)
    with located(value):
        if is_xlsx(content):
            tables = _calibrations(list(sheets_as_text(content).values()))
            if len(tables) != 1:
                raise DataError(f"expected one sheet with the columns prepared, outcome and counts, got {len(tables)}")
            return tables[0]
        if not is_npy(content) and not is_npz(content):
            text = decode(content)
            found = [parse_json(text, dict)] if is_json(text) else _calibrations([text])
            if found:
                return found[0]
        array = load_array(value, (name,), as_ket=False)
    return array if array.imag.any() else array.real.squeeze()


def _calibrations(texts: list[str]) -> list[object]:
    from ketfit.formats.tables.calibration import read_calibration  # Polars is slow to import

    return [table for table in map(read_calibration, texts) if table]
