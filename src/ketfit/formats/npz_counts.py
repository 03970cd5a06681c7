"""Counts in NumPy's files: a Pauli table, single shots, classical shadows, general effects, or a process."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ketfit.arrays import Array, numeric, require_all
from ketfit.data.counts import Counts
from ketfit.data.outcomes import checked_digits, checked_shots
from ketfit.data.projectors import refuse_conventions
from ketfit.data.rotations import Rotations, checked_turns
from ketfit.data.tally import checked_column
from ketfit.errors import DataError, expected, for_user, listed, option, quoted, verb
from ketfit.files.numpy_files import Archive, is_npy, is_npz, load_npy
from ketfit.formats.assembly import Amounts, assemble, from_outcomes
from ketfit.formats.base import Content, Format
from ketfit.formats.iq import read_points
from ketfit.formats.npz_modes import read_mode_arrays
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.headings import heading
from ketfit.formats.tables.units import unit_of
from ketfit.measurement.qubit import BASIS_LETTERS


def read_npy(array: Array, options: ReadOptions) -> Counts:
    """A Pauli table, or PennyLane's shadow of shape (2, shots, n): bits, then recipes."""
    is_shadow = array.ndim == 3 and len(array) == 2
    return _read_arrays({"bits": array[0], "recipes": array[1]} if is_shadow else {"counts": array}, options)


def read_npz(arrays: Mapping[str, Array], options: ReadOptions) -> Counts:
    archive = _Tracked(arrays, options.use("ignore") or ())
    data = read_mode_arrays(archive, options) or _read_arrays(archive, options)
    data = data.with_shot_noise(False) if "shot_noise" in archive and not archive["shot_noise"].any() else data
    unused = [name for name in archive if name not in archive.used and name != "simulated"]
    if unused and "counts" in archive:
        shape = archive["counts"].shape
        for name in unused:
            _refuse_if_it_matters(name, archive, shape, data)
    return data.with_notes(f"Arrays that were not used: {listed(unused)}.") if unused else data


class _Tracked(Mapping[str, Array]):
    """Arrays by name, without the `ignored`. It remembers which were `used`."""

    def __init__(self, arrays: Mapping[str, Array], ignored: Any) -> None:
        left_out = {str(name).lower() for name in np.ravel(ignored)}
        if left_out - set(arrays):
            raise expected(f"arrays to ignore among {listed(list(arrays))}", listed(sorted(left_out - set(arrays))))
        self._arrays = arrays
        self._names = [name for name in arrays if name not in left_out]
        self.used = set[str]()

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise KeyError(name)
        self.used.add(name)
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _refuse_if_it_matters(name: str, archive: Mapping[str, Array], shape: tuple[int, ...], data: Counts) -> None:
    """Labels in another order than a table's own, a background, or an exposure that differs within a setting."""
    try:
        array = archive[name]
    except DataError:  # such as a pickled dict of remarks
        return
    role = heading(name).role
    kind = "time" if name == "t" else role and role.name
    if array.dtype.kind in "US":
        labels = np.char.upper(array.astype(str)).ravel().tolist()
        is_of_axis = len(shape) > 1 and len(labels) in shape[-2:] and not "".join(labels).strip("XYZ01")
        cause = (
            "lists another order than XX, XY, ... and 00, 01, ..." if is_of_axis and labels != sorted(labels) else ""
        )
    elif kind == "accidentals":
        cause = "would change the result" if array.any() else ""
    else:
        is_exposure = kind in ("time", "drift") or (kind == "shots" and not data.noise.fixes_totals)
        differs = is_exposure and array.shape == shape and bool((array != array[..., :1]).any())
        cause = "would change the result" if differs else ""
    if cause:
        raise DataError(
            f"the array {quoted(name)} is not read here, and {cause}. Write the data as a table, with a column for "
            f"it; or if it does not matter, use {option('ignore', name)}"
        )


def _read_arrays(archive: Mapping[str, Array], options: ReadOptions) -> Counts:
    reverse = options.conventions.reverse
    handedness = options.conventions.handedness
    if "ketfit" in archive:
        raise DataError(f"expected counts, got a saved fit; open it with {verb('load')}")
    if "inputs" in archive and "counts" in archive:
        inputs = archive["inputs"]
        states = inputs.astype(str).tolist() if inputs.dtype.kind in "US" else inputs
        return Counts.from_process(states, archive["counts"], reverse=reverse, handedness=handedness)
    if "inputs" in archive and "outputs" in archive:
        raise DataError(f"expected counts, got ket pairs; use {for_user('`ketfit unitary`', 'ketfit.read_pairs')}")
    if "effects" in archive and "counts" in archive:
        refuse_conventions(options.conventions)
        effects = archive["effects"]
        counts = archive["counts"]
        groups = archive.get("groups")
        return Counts.from_effects(effects, counts, groups, time=_time_of_effects(archive), dims=archive.get("dims"))
    if "kets" in archive and "counts" in archive:
        refuse_conventions(options.conventions)
        time = _time_of_effects(archive)
        return Counts.from_projectors(
            archive["kets"], archive["counts"], time, dims=archive.get("dims"), pool=bool(options.use("pool"))
        )
    if "iq" in archive:
        if not {"bases", "iq_0", "iq_1"} <= archive.keys():
            raise DataError("expected bases, and the calibration shots iq_0 and iq_1, beside iq")
        return read_points(archive["bases"], archive["iq"], archive["iq_0"], archive["iq_1"], options)
    if "turns" in archive and "outcomes" in archive:
        return _read_rotations(archive, options)
    if "measurement_results" in archive:
        return _read_random_meas(archive, options)
    for bases, outcomes in (("bases", "outcomes"), ("recipes", "bits")):
        if bases in archive and outcomes in archive:
            codes, digits = checked_shots(archive[bases], archive[outcomes])
            counts = (
                checked_column(archive["counts"], len(codes), "outcome") if "counts" in archive else np.ones(len(codes))
            )
            return from_outcomes(codes, digits, Amounts(counts), options)
    if "counts" in archive and "bases" in archive:
        raise DataError(
            "expected outcomes beside bases and counts. A table of counts stands alone, with its rows in the "
            "order XX, XY, XZ, YX, ..."
        )
    if "counts" in archive:
        return Counts.from_pauli(archive["counts"], reverse=reverse, handedness=handedness)
    if archive and not "".join(archive).upper().strip(BASIS_LETTERS):
        return read_shot_arrays(archive, options)
    if len(archive) == 1:
        return read_npy(next(iter(archive.values())), options)
    raise DataError(
        "expected the arrays counts; bases and outcomes; turns and outcomes; bits and recipes; "
        "effects or kets, and counts; "
        f"or one of shots for each basis. Got {listed(list(archive)) or 'no arrays'}"
    )


def _read_rotations(archive: Mapping[str, Array], options: ReadOptions) -> Counts:
    """Outcomes of shape (settings, shots, n); or (rows, n), beside each row's `setting` and perhaps its `counts`."""
    if "setting" in archive:
        turns = checked_turns(archive["turns"])
        outcomes = checked_digits(archive["outcomes"], largest=1)
        setting = numeric("setting", archive["setting"], real=True)
        if outcomes.shape != (*setting.shape, turns.shape[1]):
            raise expected(f"outcomes with {turns.shape[1]} bits for each entry of setting", outcomes.shape)
        require_all(np.isin(setting, np.arange(len(turns))), "setting", setting, f"from 0 to {len(turns) - 1}")
        shots = Rotations(turns, setting.astype(int), outcomes)
    else:
        shots = Rotations.checked(archive["turns"], archive["outcomes"])
    rows = len(shots.setting)
    counts = checked_column(archive["counts"].ravel(), rows, "outcome") if "counts" in archive else np.ones(rows)
    return assemble(shots.columns(options.conventions), Amounts(counts), options)


def _read_random_meas(archive: Mapping[str, Array], options: ReadOptions) -> Counts:
    """RandomMeas.jl writes 1 for the first basis state, and 0 for the second. In memory it has 2 for that."""
    if "measurement_settings" not in archive:
        raise DataError("expected measurement_settings beside measurement_results; export the settings too")
    results = numeric("measurement_results", archive["measurement_results"], real=True)
    turns = archive["measurement_settings"]
    if turns.ndim == 3:  # a single setting
        turns = turns[None]
        results = results[None]
    second = 2 if 2 in results else 0
    require_all(np.isin(results, (1, second)), "measurement_results", results, f"1 or {second}")
    return _read_rotations({"turns": turns, "outcomes": results == second}, options)


def _time_of_effects(archive: Mapping[str, Array]) -> Array | None:
    """Arrays are named as a table's columns are."""
    times = [name for name in archive if getattr(heading(name).role, "name", None) == "time"]
    if not times:
        return None
    unit = unit_of(heading(times[0]).unit)
    return numeric(times[0], archive[times[0]]) * (1 if unit is None else unit.size)


def read_shot_arrays(arrays: Mapping[str, object], options: ReadOptions) -> Counts:
    """For each basis its shots, (shots, n) as Cirq's measurements have them or (shots, 1, n) as its records do."""
    parts = []
    for basis, shots in arrays.items():
        single = isinstance(shots, np.ndarray) and shots.ndim == 3 and shots.shape[1] == 1
        try:
            parts.append(checked_shots(basis, shots[:, 0] if single else shots))  # type: ignore[index]
        except DataError as error:
            raise DataError(f"in the basis {basis[:40]}: {error.reason}") from None
    if len({codes.shape[1] for codes, _ in parts}) > 1:
        raise DataError("expected every basis to have the same number of qubits")
    codes, digits = (np.concatenate(each) for each in zip(*parts, strict=True))
    return from_outcomes(codes, digits, Amounts(np.ones(len(codes))), options)


def _read(content: Content, options: ReadOptions) -> Counts:
    return read_npy(load_npy(content.raw), options) if is_npy(content.raw) else read_npz(Archive(content.raw), options)


FORMAT = Format("npz", lambda content, _: is_npz(content.raw) or is_npy(content.raw), _read)
