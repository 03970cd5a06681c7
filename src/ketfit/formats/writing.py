"""`write`: counts as a file that `read` reads back."""

import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ketfit.arrays import Array
from ketfit.data.bell import bloch_angles
from ketfit.data.counts import Counts
from ketfit.data.pairs import KetPairs
from ketfit.data.projectors import MANY_ENTRIES
from ketfit.data.rotations import Rotations
from ketfit.data.sequences import OUTCOMES, Sequences
from ketfit.errors import DataError, expected, located, one_of
from ketfit.files.outputs import BLANK_CHECKSUM, COUNTS, SIMULATED_MARK, SIMULATION, TRUTH, TRUTH_MARK, replacing
from ketfit.files.reading import FilePath
from ketfit.files.text import csv_text
from ketfit.formats.qudit_writing import qudit_json, qudit_table
from ketfit.limits import require_memory
from ketfit.measurement.base import Measurement
from ketfit.measurement.factored import Factored
from ketfit.measurement.kets import Kets
from ketfit.measurement.product import Grid, Product
from ketfit.measurement.qubit import BASIS_LETTERS, QubitEffects, basis_effects, label_effects
from ketfit.quantum.conventions import KET_LETTERS

_SUFFIXES = (".csv", ".tsv", ".json", ".npz")


def write(data: Counts | KetPairs | Sequences, path: FilePath, *, wide: bool = False, overwrite: bool = False) -> None:
    """Write `data` in the format of the path's suffix: .csv, .tsv, .json or .npz. Labels have qubit 0 first.

    Args:
        data: Counts with no apparatus, ket pairs, or gate sequences. Simulated ones say so in the file. Sequences go
            in a .csv table, or in a .txt data set that pyGSTi reads too.
        path: The file. An earlier simulation gives way to a new one; any other file with other content is kept.
        wide: Give a table one column for each outcome.
        overwrite: Replace the file whatever it holds.

    >>> import ketfit as kf
    >>> kf.write(kf.simulate("bell"), "bell.csv")
    >>> kf.read("bell.csv").simulated
    True
    """
    if not isinstance(data, Counts | KetPairs | Sequences):
        raise expected("Counts, Sequences or KetPairs to write", type(data).__name__)
    suffix = sequence_suffix(path) if isinstance(data, Sequences) else checked_suffix(path, wide)
    mark = f"{SIMULATED_MARK}, {BLANK_CHECKSUM}" if data.simulated else None
    with located(path), replacing(path, SIMULATION if mark else COUNTS, overwrite) as file:
        if isinstance(data, Sequences):
            file.write((f"# {mark}\n" * bool(mark) + _sequence_text(data, suffix)).encode())
        elif isinstance(data, KetPairs):
            if suffix != ".npz":
                raise DataError("only .npz can hold ket pairs")
            _npz(file, {"inputs": data.inputs, "outputs": data.outputs}, mark)
        elif data.leaked is not None:
            raise DataError("a file of counts cannot hold the shots that leaked; save a fit")
        elif data.apparatus:
            raise DataError("a file of counts cannot hold the apparatus; write data.raw, or save a fit")
        elif data.space.modes:
            raise DataError("a file of counts cannot hold the bins of a mode; keep its samples, or save a fit")
        elif isinstance(data.measurement, Factored) and suffix != ".npz" and not (data.inputs and suffix == ".json"):
            file.write(_qudit_text(data, suffix, mark, wide).encode())
        elif data.inputs and (suffix in (".npz", ".json") or not _has_labels(data)):
            raise DataError("a process is written as a .csv or .tsv table, so its inputs and bases need labels")
        elif suffix == ".npz":
            _npz(file, _arrays(data) | ({} if data.shot_noise else {"shot_noise": np.array(False)}), mark)
        elif not _has_labels(data) and (suffix == ".json" or not _is_bell_test(data)):
            raise DataError("only .npz can hold effects that have no standard labels")
        elif suffix == ".json":
            file.write(_json(data, mark).encode())
        else:
            separator = "," if suffix == ".csv" else "\t"
            file.write(f"# {mark}\n".encode() if mark else b"")
            if _has_labels(data):
                _table(data, file, separator, wide)
            else:
                file.write(_bell_table(data, separator).encode())


def write_simulated_table(columns: Mapping[str, Array], path: FilePath, overwrite: bool) -> None:
    import polars as pl

    suffix = one_of("the suffix of a mode's table", Path(path).suffix or str(path), (".csv", ".tsv"))
    table = pl.DataFrame(dict(columns)).write_csv(separator="," if suffix == ".csv" else "\t")
    with replacing(path, SIMULATION, overwrite) as file:
        file.write(f"# {SIMULATED_MARK}, {BLANK_CHECKSUM}\n{table}".encode())


def _qudit_text(data: Counts, suffix: str, mark: str | None, wide: bool) -> str:
    if wide:
        raise DataError("a wide table is written only for qubits")
    if suffix == ".json":
        return qudit_json(data, _numbers(data.counts), mark)
    table = qudit_table(data, _numbers(data.counts))
    return f"# {mark}\n" * bool(mark) + (table if suffix == ".csv" else table.replace(",", "\t"))


def sequence_suffix(path: FilePath) -> str:
    return one_of("the suffix of a file of sequences", Path(path).suffix or str(path), (".csv", ".txt"))


def _sequence_text(data: Sequences, suffix: str) -> str:
    columns = dict(zip(OUTCOMES[data.dimension], data.counts.astype(np.int64).T.tolist(), strict=True))
    texts = [text.strip() for text in data.texts]
    if suffix == ".csv":
        return csv_text({"sequence": texts, **columns})
    header = "## Columns = " + ", ".join(f"{outcome} count" for outcome in columns)
    rows = zip((re.sub(r"\s+", "*", text) for text in texts), *columns.values(), strict=True)
    return "\n".join([header, *("  ".join(map(str, row)) for row in rows), ""])


def write_truth(arrays: dict[str, Array], path: FilePath, overwrite: bool) -> None:
    """What a simulation measured: as .npz, or as .npy if that is one array and the name does not ask for .npz."""
    mark = f"{TRUTH_MARK}, {BLANK_CHECKSUM}"
    with replacing(path, TRUTH, overwrite) as file:
        if len(arrays) > 1 or Path(path).suffix.lower() == ".npz":
            np.savez(file, allow_pickle=False, **arrays)
            _comment(file, mark)
            return
        ((name, array),) = arrays.items()
        np.save(file, array)
        file.write(f"\n{mark}. It is named {name}".encode())  # NumPy reads no further than the array


def _npz(file: BinaryIO, arrays: dict[str, Array], mark: str | None) -> None:
    np.savez_compressed(file, allow_pickle=False, **arrays, **({"simulated": np.array(True)} if mark else {}))
    if mark:
        _comment(file, mark)


def _comment(file: BinaryIO, text: str) -> None:
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = text.encode()


def checked_suffix(path: FilePath, wide: bool) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise expected(f"a file name that ends in {', '.join(_SUFFIXES)}", str(path))
    if wide and suffix in (".json", ".npz"):
        raise DataError("wide has an effect only on .csv and .tsv tables")
    return suffix


def _has_labels(data: Counts) -> bool:
    if not isinstance(data.measurement, Product):
        return False
    return all(_is_standard(q.conjugated() if k < data.inputs else q) for k, q in enumerate(data.measurement.qubits))


def _is_standard(qubit: QubitEffects) -> bool:
    letters = "".join(qubit.names)
    alphabet, build = (BASIS_LETTERS, basis_effects) if qubit.sizes[0] > 1 else (KET_LETTERS, label_effects)
    return (
        not letters.strip(alphabet)
        and qubit.sizes == build(letters).sizes
        and np.abs(build(letters).effects - qubit.effects).max() < 1e-9
    )


def _rows(data: Counts) -> tuple[Array, Array, Array]:
    """The rows worth writing, and their settings and outcomes as single bytes, shape (rows, n)."""
    product = data.measurement
    assert isinstance(product, Product)
    rows = np.flatnonzero(data.counts if data.noise.fixes_totals else data.noise.exposures(data.counts))
    require_memory(len(rows) * (100 + 16 * len(data.factors)), f"writing {len(rows):,} rows")
    settings, outcomes = product.settings_and_outcomes(rows)
    letters = np.stack([np.array(q.names, "S1")[c] for q, c in zip(product.qubits, settings.T, strict=True)], 1)
    order = np.argsort(_joined(letters), kind="stable") if product.bases else slice(None)
    return rows[order], letters[order], (outcomes[order] + ord("0")).astype(np.uint8).view("S1")


def _joined(characters: Array) -> Array:
    return np.ascontiguousarray(characters).view(f"S{characters.shape[1]}").ravel()


def _numbers(values: Array) -> Array:
    whole = values.max() < 2**53 and (values == values.round()).all()
    return values.astype(np.int64 if whole else float)


def _arrays(data: Counts) -> dict[str, Array]:
    measurement = data.measurement
    if _has_labels(data) and data.noise.fixes_totals:
        is_pauli_grid = isinstance(measurement, Grid) and all(q.names == tuple("XYZ") for q in measurement.qubits)
        if is_pauli_grid and data.noise.measured(data.counts) is None:
            return {"counts": _numbers(measurement.to_table(data.counts))}
        rows, letters, digits = _rows(data)
        outcomes = digits.view(np.uint8) - np.uint8(ord("0"))
        is_pauli = np.isin(letters, (b"X", b"Y", b"Z")).all()
        bases = letters.view(np.uint8) - np.uint8(ord("X")) if is_pauli else _joined(letters)
        repeats = {} if (data.counts[rows] == 1).all() else {"counts": _numbers(data.counts[rows])}
        return {"bases": bases, "outcomes": outcomes, **repeats}
    seen = np.flatnonzero(data.counts)
    shots = Rotations.of_rows(measurement, seen) if data.noise.fixes_totals else None
    if shots is not None:
        return shots._asdict() | {"counts": _numbers(data.counts[seen])}
    data = data.tabulated
    measurement = data.measurement
    exposure = data.noise.exposures(data.counts)
    name, column = ("groups", measurement.setting) if data.noise.fixes_totals else ("time", exposure)
    rows = np.flatnonzero(exposure)
    dims = {"dims": np.array(data.dims)} if data.space.divided else {}
    others = {"counts": _numbers(data.counts[rows]), name: column[rows], **dims}
    entries = measurement.rows * measurement.dimension**2
    kets = None if data.noise.fixes_totals or entries <= MANY_ENTRIES else _unit_kets(measurement, rows)
    if kets is not None:
        return {"kets": kets, **others}
    require_memory(40 * entries, "writing every effect as a matrix")
    return {"effects": measurement.matrices()[rows], **others}


def _unit_kets(measurement: Measurement, rows: Array) -> Array | None:
    """If the effects are projectors: shape (rows, d), or for products (rows, qubits, 2)."""
    if isinstance(measurement, Kets):
        kets = measurement.kets[rows]
    elif isinstance(measurement, Product) and measurement.bras is not None:
        columns = zip(measurement.bras, measurement.index(rows).T, strict=True)
        kets = np.stack([bras[column].conj() for bras, column in columns], axis=1)
    else:
        return None
    return kets if np.allclose(np.linalg.norm(kets, axis=-1), 1, rtol=1e-12, atol=0) else None


def _is_bell_test(data: Counts) -> bool:
    found = bloch_angles(data)
    return found is not None and len(found[0]) == data.settings and data.shot_noise


def _bell_table(data: Counts, separator: str) -> str:
    found = bloch_angles(data)
    assert found is not None
    rows, angles = found
    table = np.column_stack(
        [(np.degrees(angles) / 2).round(9) % 180, data.counts[rows], data.noise.exposures(data.counts)[rows]]
    )
    lines = [("angle_a (polariser)", "angle_b (polariser)", "counts", "exposure")]
    return "".join(separator.join(line) + "\n" for line in [*lines, *(map("{:.15g}".format, row) for row in table)])


def _json(data: Counts, mark: str | None) -> str:
    if not data.noise.fixes_totals:
        raise DataError("JSON holds whole bases; write rows that were counted one at a time as .csv")
    rows, letters, digits = _rows(data)
    columns = (_joined(letters).astype(str), _joined(digits).astype(str), _numbers(data.counts[rows]))
    bases: dict[str, Any] = {"about": mark} if mark else {}
    if not data.shot_noise:
        bases["shot_noise"] = False
    for basis, outcome, count in zip(*(column.tolist() for column in columns), strict=True):
        bases.setdefault(basis, {})[outcome] = count
    return "{\n" + ",\n".join(f'"{basis}": {json.dumps(seen)}' for basis, seen in bases.items()) + "\n}\n"


def _table(data: Counts, file: BinaryIO, separator: str, wide: bool) -> None:
    import polars as pl

    assert isinstance(data.measurement, Product)
    if wide and not data.noise.fixes_totals:
        raise DataError("a wide table holds whole bases, not rows that were counted one at a time")
    rows, letters, digits = _rows(data)
    split = data.inputs
    labels, outcomes = (pl.Series(_joined(part[:, split:])).cast(pl.String) for part in (letters, digits))
    columns = {"input": pl.Series(_joined(letters[:, :split])).cast(pl.String)} if split else {}
    columns |= {"basis": labels, "outcome": outcomes} if data.measurement.bases else {"projector": labels}
    name = "counts" if data.shot_noise else "intensity"
    amounts = data.counts if data.shot_noise or data.noise.fixes_totals else data.frequencies()
    table = pl.DataFrame({**columns, name: _numbers(amounts[rows])})
    time = data.noise.stated_times
    if data.shot_noise and time is not None and (time[rows] != 1).any():
        table = table.with_columns(exposure=time[rows])
    if wide:
        require_memory(16 * data.settings * outcomes.n_unique(), "a wide table")
        table = table.pivot(
            "outcome", index=[c for c in table.columns if c not in ("outcome", name)], sort_columns=True
        ).fill_null(0)
        if not data.shot_noise:
            table = table.rename(lambda heading: heading if heading in (*columns, "exposure") else f"p_{heading}")
    file.flush()  # Polars writes past Python's buffer
    table.write_csv(file, separator=separator)
