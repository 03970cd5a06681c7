"""The saved form of a fit: an .npz file of plain arrays, one of which, `ketfit`, is a JSON header.

docs/formats.md lists the fields. Any change to them needs a new FORMAT_VERSION and a migration.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ketfit.arrays import Array, numeric
from ketfit.data.counts import Counts
from ketfit.data.packing import pack_counts, shaped, unpack_counts
from ketfit.errors import DataError, located
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.gates.channel import ChannelMLE
from ketfit.estimators.methods import METHODS
from ketfit.estimators.neural.methods import Network
from ketfit.files.numpy_files import Archive, is_npz
from ketfit.files.outputs import FIT, replacing
from ketfit.files.reading import FilePath, read_bytes
from ketfit.models.restoring import restore_state
from ketfit.version import __version__

FORMAT_VERSION = 1
_SOLUTION_FIELDS = ("converged", "iterations", "gap", "tolerance", "sizes", "determined", "notes")


def save_fit(
    path: FilePath, kind: str, data: Counts, method: Method, seed: int, solution: Solution, overwrite: bool
) -> None:
    description, arrays = pack_counts(data)
    header = {
        "method": method.name,
        "options": method.options,
        "seed": seed,
        "solution": {name: getattr(solution, name) for name in _SOLUTION_FIELDS},
        "state": solution.state.kind,
        "weights": list(solution.weights),
        "data": description,
    }
    arrays |= {f"weights_{number}": array for number, array in enumerate(solution.weights.values())}
    arrays |= {name: array for name in ("history", "held_out") if (array := getattr(solution, name)) is not None}
    write_archive(path, kind, header, arrays | solution.state.arrays(), overwrite)


def write_archive(
    path: FilePath, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array], overwrite: bool
) -> None:
    text = json.dumps({"format": FORMAT_VERSION, "written_by": __version__, "kind": kind, **header})
    with replacing(path, FIT, overwrite) as file:
        np.savez(file, allow_pickle=False, ketfit=text, **arrays)


@contextmanager
def opened(path: FilePath) -> Iterator[tuple[dict[str, Any], Archive]]:
    """The header and arrays of a saved fit. What goes wrong while they are unpacked is reported as damage."""
    content = read_bytes(path)
    with located(path):
        if not is_npz(content) or "ketfit" not in (archive := Archive(content)):
            raise DataError("expected a fit saved by ketfit; to fit counts, use `ketfit state` or ketfit.read")
        try:
            header = json.loads(archive["ketfit"].item())
            if header["format"] > FORMAT_VERSION:
                raise DataError(
                    f"the fit has format {header['format']}, and this ketfit reads up to {FORMAT_VERSION}; "
                    "upgrade ketfit"
                )
            yield header, archive
        except DataError:
            raise
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise DataError(f"the saved fit is damaged: {type(error).__name__} {error}") from None


def unpack_fit(header: Mapping[str, Any], archive: Archive) -> tuple[Counts, Any, int, Solution]:
    data = unpack_counts(header["data"], archive)
    method: Any = ChannelMLE if header["kind"] == "process" else {**METHODS, Network.name: Network}[header["method"]]
    return data, method(**header["options"]), int(header["seed"]), _unpack_solution(header, archive, data)


def _unpack_solution(header: Mapping[str, Any], archive: Archive, data: Counts) -> Solution:
    fields = header["solution"]
    gap, tolerance = (None if fields[name] is None else float(fields[name]) for name in ("gap", "tolerance"))
    weights = {str(name): numeric(name, archive[f"weights_{k}"]) for k, name in enumerate(header["weights"])}
    return Solution(
        restore_state(header["state"], data.dims, archive, weights),
        bool(fields["converged"]),
        int(fields["iterations"]),
        gap,
        tolerance,
        archive.get("history"),
        weights,
        dict(fields["sizes"]),
        fields["determined"],
        tuple(map(str, fields["notes"])),
        shaped(archive, "held_out", data.counts.shape) if "held_out" in archive else None,
    )
