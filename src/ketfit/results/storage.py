"""The saved form of a fit: an .npz file of plain arrays, one of which, `ketfit`, is a JSON header.

docs/formats.md lists the fields. Any change to them needs a new FORMAT_VERSION and a migration.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ketfit.arrays import Array, numeric, shaped
from ketfit.data.counts import Counts
from ketfit.errors import DataError, TooLarge, for_user, located
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.methods import CHANNEL_METHODS, METHODS
from ketfit.estimators.neural.methods import Network
from ketfit.files.numpy_files import Archive, is_npz
from ketfit.files.outputs import FIT, Kind, replacing
from ketfit.files.reading import FilePath, read_bytes
from ketfit.formats.saved_counts import Arrays, pack_counts, prefixed, unpack_counts, within
from ketfit.models.restoring import restore_state
from ketfit.results.migrations import from_format_1, require_certified
from ketfit.version import __version__

FORMAT_VERSION = 2
_MIGRATIONS = {1: from_format_1}
"""Each takes a format to the next."""
_ROUNDING = 1e-9
_SOLUTION_FIELDS = ("converged", "iterations", "gap", "tolerance", "sizes", "determined", "notes")


def save_fit(
    path: FilePath, kind: str, data: Counts, method: Method, seed: int, solution: Solution, overwrite: bool
) -> None:
    description, own = pack_counts(data)
    arrays = prefixed("data", own)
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
    optional = {"history": solution.history, "held_out": solution.held_out}
    arrays |= {name: array for name, array in optional.items() if array is not None}
    write_archive(path, kind, header, arrays | solution.state.arrays(), overwrite)


def write_archive(
    path: FilePath,
    kind: str,
    header: Mapping[str, Any],
    arrays: Mapping[str, Array],
    overwrite: bool,
    output: Kind = FIT,
) -> None:
    whole = {"format": FORMAT_VERSION, "written_by": __version__, "kind": kind, **header}
    text = json.dumps(whole | {"checksum": _checksum(whole, arrays)})
    with replacing(path, output, overwrite) as file:
        # Only a fit begins with its header, which is how a later fit knows that it may replace it.
        members = {"ketfit": text, **arrays} if output is FIT else {**arrays, "ketfit": text}
        np.savez(file, allow_pickle=False, **members)


@contextmanager
def opened(path: FilePath) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """The header and arrays of a saved fit. What goes wrong while they are unpacked is reported as damage."""
    content = read_bytes(path)
    with located(path):
        archive = Archive(content) if is_npz(content) else None
        if archive is None or "ketfit" not in archive:
            raise DataError(
                f"expected a fit saved by ketfit; to fit counts, use {for_user('`ketfit state`', 'ketfit.read')}"
            )
        with _as_damage():
            header = json.loads(archive["ketfit"].item())
            is_newer = header["format"] > FORMAT_VERSION
        if is_newer:
            raise DataError(
                f"the fit has format {header['format']}, and this ketfit reads up to {FORMAT_VERSION}; upgrade ketfit"
            )
        with _as_damage():
            arrays = {name: archive[name] for name in archive if name != "ketfit"}
            if header["format"] > 1 and header.pop("checksum") != _checksum(header, arrays):
                raise DataError("it was changed after it was written")
            for version in range(header["format"], FORMAT_VERSION):
                header, arrays = _MIGRATIONS[version](header, arrays)
            yield header, arrays


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except TooLarge:
        raise
    except DataError as error:
        raise DataError(f"the saved fit is damaged: {error.reason}") from None
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise DataError(f"the saved fit is damaged: {type(error).__name__} {error}") from None


def unpack_fit(header: Mapping[str, Any], archive: Arrays) -> tuple[Counts, Any, int, Solution]:
    data = unpack_counts(header["data"], within("data", archive))
    methods: Any = CHANNEL_METHODS if header["kind"] == "process" else {**METHODS, Network.name: Network}
    chosen = methods[header["method"]](**header["options"])
    solution = _unpack_solution(header, archive, data)
    if header["format"] == 1:  # it has no checksum
        require_certified(chosen.as_fitted(data), solution)
    return data, chosen, int(header["seed"]), solution


def _unpack_solution(header: Mapping[str, Any], archive: Arrays, data: Counts) -> Solution:
    fields = header["solution"]
    gap, tolerance = (None if fields[name] is None else float(fields[name]) for name in ("gap", "tolerance"))
    weights = {str(name): numeric(name, archive[f"weights_{k}"]) for k, name in enumerate(header["weights"])}
    state = restore_state(header["state"], data.factors, archive, weights)
    if gap is not None and state.spectrum[-1] < -_ROUNDING:
        raise ValueError("in rho, which is certified and yet not positive")
    if gap is not None and gap < 0:
        raise ValueError("in the gap, which must be zero or more")
    held_out = shaped(archive, "held_out", data.counts.shape) if "held_out" in archive else None
    if held_out is not None and (np.iscomplexobj(held_out) or (held_out < 0).any() or (held_out > data.counts).any()):
        raise ValueError("in the held-out counts, which must be a part of the counts")
    return Solution(
        state,
        bool(fields["converged"]),
        int(fields["iterations"]),
        gap,
        tolerance,
        archive.get("history"),
        weights,
        dict(fields["sizes"]),
        fields["determined"],
        tuple(map(str, fields["notes"])),
        held_out,
    )


def _checksum(header: Mapping[str, Any], arrays: Arrays) -> int:
    """A certificate holds only for the matrix, the counts and the apparatus that it was made for."""
    layout = [(name, arrays[name].dtype.str, arrays[name].shape) for name in sorted(arrays)]
    total = zlib.crc32(json.dumps([header, layout]).encode())
    for name in sorted(arrays):
        total = zlib.crc32(np.ascontiguousarray(arrays[name]).tobytes(), total)
    return total
