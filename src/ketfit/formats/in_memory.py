"""Counts that come as Python objects, and not in a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ketfit.formats.bare_arrays import read_array
from ketfit.formats.base import Content, Found
from ketfit.formats.json_counts import read_dict
from ketfit.formats.npz_counts import read_npy, read_npz
from ketfit.formats.options import ReadOptions
from ketfit.formats.qiskit.experiments import is_experiment, run_of_object
from ketfit.formats.qiskit.reader import read_run
from ketfit.formats.tables import reader as tables


def read_object(source: Any, options: ReadOptions) -> Found | None:
    """None for an object of no known kind."""
    if hasattr(source, "write_csv") or hasattr(source, "to_csv"):
        return tables.FORMAT.read(Content(_as_text(source).encode()), options)
    if isinstance(source, Mapping):
        return read_dict(source, options)
    if "order" in options.given:
        return read_array(source, options)
    if hasattr(source, "recipes"):
        source = source.bits, source.recipes
    if isinstance(source, list | tuple) and len(source) == 2 and all(hasattr(each, "shape") for each in source):
        return read_npz({"bits": np.asarray(source[0]), "recipes": np.asarray(source[1])}, options)
    if isinstance(source, list) or is_experiment(source):
        return read_run(run_of_object(source), options)
    return read_npy(np.asarray(source), options) if hasattr(source, "shape") else None


def _as_text(frame: Any) -> str:
    """An index of pandas may hold the labels. One that only numbers the rows is left out."""
    if hasattr(frame, "write_csv"):
        return frame.write_csv()
    return frame.to_csv(index=any(frame.index.names) or frame.index.dtype.kind not in "iu")
