"""`read`: hand a file to its reader, apply the apparatus, and let the counts judge any other way to read it."""

import hashlib
import os
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketfit.apparatus.levels import GradedReadout, ThirdLevel
from ketfit.apparatus.parts import OPTIONAL_PARTS
from ketfit.data.counts import Counts
from ketfit.data.pairs import KetPairs
from ketfit.data.provenance import Source
from ketfit.data.qudits import checked_dims
from ketfit.data.sequences import Sequences
from ketfit.errors import DataError, expected, for_user, listed, located, option, option_name, verb
from ketfit.files.numpy_files import Archive, is_npz
from ketfit.files.outputs import says_simulated
from ketfit.files.reading import FilePath, read_bytes
from ketfit.formats.base import Content, Found
from ketfit.formats.in_memory import read_object
from ketfit.formats.iq import read_points
from ketfit.formats.options import FILE_OPTIONS, ReadOptions, Rival
from ketfit.formats.part_values import loaded_value
from ketfit.formats.readers import read_content
from ketfit.quantum.conventions import Conventions
from ketfit.statistics.rivals import Finding, is_circular, misfit, weighed
from ketfit.verbs.fitting import checked_data
from ketfit.verbs.loading import load

_SAME_FREQUENCY = 1e-3  # what the rounding of a table leaves


class Groups(dict[Hashable, Counts | DataError]):
    """The data sets of one file, by their value of `by`."""

    by: str


def read(source: Any, *, reverse: str | None = None, handedness: str = "plus", **options: Any) -> Any:
    """Read counts. The format follows from the content, and what is ambiguous stops the reading with a question.

    Args:
        source: The path of a file; a dict {basis: {outcome: count}}; an array; a frame of pandas or Polars; a
            classical shadow of PennyLane; or Qiskit's `ExperimentData`, or its `data()`.
        reverse: The labels to read from right to left: "outcomes" (as Qiskit prints them), "bases", "both", or
            "none" to insist on them as written.
        handedness: "minus" takes R, the outcome 0 of Y, as (H - iV)/√2.
        options: Those of `with_apparatus`, and these. One that has no effect on the file is refused.
            format: "table", "xlsx", "json", "npz", "array", "kwiat", "qiskit", "qucumber" or "pygsti".
            columns: Headings by role, as {"counts": "C4", "hwp": ["A", "B"]}.
            ignore: The headings of columns to leave out.
            time: For how many seconds each row was counted, in a table with no column for it.
            pool: True adds rows that repeat even if they contradict each other.
            decimal: "point" or "comma", where 1,234 could mean either.
            order: For a bare array, the labels along its axes, as "HVDARL"; for a process, as "HVDR>HVDARL".
            inside: Where the counts lie in an HDF5, MATLAB, .npz or JSON file, as "run/counts".
            sheet: The name of a workbook's sheet.
            companion: The path of Kwiat's configuration, or of QuCumber's bases.
            shots: The shots behind each basis, for frequencies.
            child: Which of a Qiskit batch or parallel experiment, or of an array's sweep, from 0.
            condition: The bits to select in Qiskit's conditional tomography.
            exclude_leakage: True leaves out shots with an outcome 2.
            plates: The wave plates in the order that the light meets them, as "qwp,hwp".
            window: The coincidence window in ns, to allow for accidentals from the singles.
            dims: For qudits, how many levels each has, as (3, 3).
            levels, vacuum, added_noise, contrast: For modes, as in `Counts.from_homodyne` and `Counts.from_parity`.

    Returns:
        `Counts`; or `Sequences`, for the data of gate set tomography.

    >>> import ketfit as kf
    >>> kf.read({"Z": {"0": 80, "1": 20}, "X": {"0": 60, "1": 40}})
    <Counts: 1 qubit, 200 counts in 2 bases (multinomial)>
    """
    _refuse_unknown(options, {**FILE_OPTIONS, **OPTIONAL_PARTS})
    found = read_all(source, reverse=reverse, handedness=handedness, **options)
    if not isinstance(found, Groups):
        return found
    each = for_user("", " ketfit.read_groups gives them all, and ketfit.fit_many fits them all.")
    raise DataError(
        f"this holds {len(found)} experiments. Choose one with {option('child', 0)}, up to {len(found) - 1}.{each}",
        os.fspath(source) if isinstance(source, str | os.PathLike) else None,
    )


def read_groups(
    path: Any, by: str | None = None, *, reverse: str | None = None, handedness: str = "plus", **options: Any
) -> dict[Hashable, Counts | DataError]:
    """Several data sets from one source, ready for `fit_many`. One that is faulty has its `DataError` in its place.

    Args:
        path: A table, an array with a leading axis, or a Qiskit batch or parallel experiment. The last two are
            numbered from 0.
        by: For a table, the heading of the column to split it by. If that holds numbers, so do the keys.
        reverse, handedness, options: As in `read`.

    >>> import ketfit as kf
    >>> with open("runs.csv", "w") as file:
    ...     print("delay,basis,0,1", "5,Z,90,10", "20,Z,60,40", sep="\\n", file=file)
    >>> list(kf.read_groups("runs.csv", "delay"))
    [5, 20]
    """
    _refuse_unknown(options, {**FILE_OPTIONS, **OPTIONAL_PARTS})
    found = read_all(path, by=by, reverse=reverse, handedness=handedness, **options)
    return dict(found) if isinstance(found, Groups) else {0: checked_data(found, process=None)}


def read_all(
    source: Any, *, reverse: str | None = None, handedness: str = "plus", **options: Any
) -> Counts | Sequences | Groups:
    """Whatever `source` holds: one data set, or several."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    reading = ReadOptions(Conventions(reverse, handedness), given, loaded_value("readout", given.get("readout")))
    if "calibration" in given:  # once, and not for each data set of the file
        given["calibration"] = _calibration(given["calibration"])
    if not isinstance(source, str | os.PathLike) and (found := read_object(source, reading)) is not None:
        return _all_finished(found, reading, None)
    content = read_bytes(source)
    reading.path = Path(source)
    with located(source):
        found = read_content(Content(content), reading)
        origin = {"source": _source(source, content, *reading.companions), "simulated": says_simulated(content)}
        return _all_finished(found, reading, origin)


def with_apparatus(data: Counts, **options: Any) -> Counts:
    """`data` with the apparatus inside its likelihood. The counts stay as they are.

    Light meets the plates, then the crosstalk, then the detectors. Readout error and efficiencies act in the order in
    which they were added, and in that order if they come together. Backgrounds are added last.

    Args:
        data: Any counts. They may have some apparatus already.
        options: Any of these. An array may be given as the path of a file.
            readout: C[seen, true] for every qubit (2, 2), for each (n, 2, 2) or for all (2ⁿ, 2ⁿ); or calibration
                counts, {prepared: {outcome: count}}, whose shot noise then goes into the intervals.
            calibration: The result of `calibrate` or `fit_detector`, whose errors go into the intervals; or stated
                values of the parameters, as {"q0 qwp": 88}.
            inputs: For a process, what each input label really is: a Bloch vector, a ket or a density matrix, in a
                dict by label. Give a list of dicts for qubits that differ.
            analysers: The same for the outcome 0 of each basis, or for each projector.
            crosstalk: Such a matrix for the splitters. It may lose light.
            efficiency: Relative: one for each outcome, or (n, 2) for each detector.
            dark: The counts that each row gets in a second with no source; in all, if the rows have no time.
            retardance: Degrees by plate, as {"qwp": 88}, for a table of angles.
            rate_per_basis: True gives each basis of a projector table its own source rate.

    >>> import ketfit as kf
    >>> kf.with_apparatus(kf.simulate("bell"), readout=[[0.98, 0.05], [0.02, 0.95]]).apparatus
    ('readout error (per qubit)',)
    """
    _refuse_unknown(options, OPTIONAL_PARTS)
    if not isinstance(data, Counts):
        raise expected("Counts", type(data).__name__)
    if data.space.modes and any(value is not None for value in options.values()):
        raise DataError("modes take their efficiency, noise and contrast as they are read, and no other apparatus")
    for name, part in OPTIONAL_PARTS.items():
        value = options.get(name)
        if value is None or value is False:
            continue
        value = _calibration(value) if name == "calibration" else value
        is_file = part.usage.kind is str and isinstance(value, str | os.PathLike)
        with located(value if is_file else None):
            data = part.added_to(data, loaded_value(name, value) if is_file else value)
    return data


def read_iq(
    bases: ArrayLike,
    points: ArrayLike,
    zeros: ArrayLike,
    ones: ArrayLike,
    *,
    reverse: str | None = None,
    handedness: str = "plus",
) -> Counts:
    """IQ points as soft outcomes: a doubtful point counts for less than a clear one.

    Args:
        bases: Each shot's basis, as in `Counts.from_shots`.
        points: I + iQ, of shape (shots, n); or real, of shape (shots, n, 2).
        zeros, ones: Such points with every qubit prepared in 0, and in 1. Their shot noise goes into the intervals.
        reverse, handedness: As in `read`. The points count as the outcomes.

    >>> import ketfit as kf
    >>> import numpy as np
    >>> noise = np.random.default_rng(0).normal(size=(3, 500, 1, 2))
    >>> kf.read_iq("Z", noise[0], noise[1], noise[2] + [3, 0]).apparatus
    ('readout error (4 graded outcomes, from 1,000 calibration shots)',)
    """
    return read_points(bases, points, zeros, ones, ReadOptions(Conventions(reverse, handedness)))


def read_pairs(path: FilePath) -> KetPairs:
    """Read kets before and after a gate, for `fit_unitary`.

    Args:
        path: An .npz file with the arrays `inputs` and `outputs`, which have kets as rows.

    >>> import ketfit as kf
    >>> kf.write(kf.simulate_pairs("h", pairs=5), "pairs.npz")
    >>> len(kf.read_pairs("pairs.npz"))
    5
    """
    content = read_bytes(path)
    with located(path):
        archive = Archive(content) if is_npz(content) else {}
        if "inputs" not in archive or "outputs" not in archive:
            raise DataError(
                f"expected an .npz file with the arrays inputs and outputs; for counts, use {verb('fit_process')}"
            )
        pairs = KetPairs.checked(archive["inputs"], archive["outputs"], _source(path, content))
    return replace(pairs, simulated=says_simulated(content))


def _calibration(value: Any) -> Any:
    """A saved one, or stated values in a JSON file."""
    if not isinstance(value, str | os.PathLike):
        return value
    return load(value) if is_npz(read_bytes(value)) else loaded_value("calibration", value)


def _refuse_unknown(options: Mapping[str, object], known: Mapping[str, object]) -> None:
    unknown = options.keys() - known.keys()
    if unknown:
        raise expected(f"options among {', '.join(known)}", listed(sorted(unknown)))


def _source(path: FilePath, *contents: bytes) -> Source:
    """The name alone: a saved fit gets passed around, and the folders are nobody else's business."""
    return Source(Path(path).name, hashlib.sha256(b"".join(contents)).hexdigest())


def _all_finished(found: Found, options: ReadOptions, origin: dict[str, Any] | None) -> Counts | Sequences | Groups:
    if isinstance(found, Counts):
        return _finished(found, options).with_provenance(**origin or {})
    if isinstance(found, Sequences):
        _refuse_unused(options)
        return found.with_provenance(conventions=options.conventions, **origin or {})
    groups = Groups()
    groups.by = found.by
    for key, read_piece in found.readers.items():
        options.rivals.clear()
        own = {} if origin is None else origin | {"source": replace(origin["source"], rows=f"{found.by} = {key}")}
        try:
            with located(options.path):
                groups[key] = _finished(read_piece(), options).with_provenance(**own)
        except DataError as error:
            groups[key] = error
    return groups


def _finished(data: Counts, options: ReadOptions) -> Counts:
    if data.space.modes:  # their reader has taken the shots and the efficiency
        _refuse_unused(options)
        return data
    dims = options.given.get("dims")
    if dims is not None and checked_dims(dims) not in (data.space.outputs, tuple(set(data.space.outputs))):
        raise DataError(f"these data are of {data.space}, which {option('dims', dims)} contradicts")
    shots = options.use("shots")
    apparatus = {name: options.use(name) for name in OPTIONAL_PARTS}
    _refuse_unused(options)

    def completed(counts: Counts) -> Counts:
        has_readout = any(isinstance(part, GradedReadout | ThirdLevel) for part in counts.setup.parts)
        rest = apparatus | {"readout": None} if has_readout else apparatus
        return with_apparatus(counts if shots is None else counts.with_shots(shots), **rest)

    return _judged(completed(data), list(options.rivals), completed)


def _refuse_unused(options: ReadOptions) -> None:
    if "by" in options.given.keys() - options.used:
        raise DataError("only a table has columns to split by")
    unused = sorted(options.given.keys() - options.used)
    if unused:
        raise DataError(f"{listed([option_name(name) for name in unused])} has no effect on this kind of file")


def _judged(data: Counts, rivals: list[Rival], completed: Callable[[Counts], Counts]) -> Counts:
    """`data`, unless a rival reading has the better claim. Of several, the one that fits best is named."""
    readings = []
    for rival in rivals:
        with suppress(DataError):
            other = completed(rival.read())
            if not _same_likelihood(data, other):
                readings.append((rival, other))
    own = misfit(data) if readings else None
    if own is None:
        return data
    tested = [(misfit(other) or 0.0, rival, other) for rival, other in readings]
    undecided = None
    for theirs, rival, other in sorted(tested, key=lambda each: each[0]):
        if rival.question is not None and is_circular(other) and not is_circular(data):
            continue
        finding = weighed(own, theirs)
        if finding is Finding.RIVAL_WINS and rival.question is None:
            return other
        if finding is Finding.RIVAL_WINS:
            raise DataError(
                f"the counts fit far better (deviance {theirs:,.0f} against {own:,.0f}) if {rival.question}"
            )
        if finding is Finding.UNDECIDED and rival.if_undecided:
            undecided = undecided or rival.question
    if undecided:
        raise DataError(f"the counts fit as well, and give another state, if {undecided}")
    return data


def _same_likelihood(data: Counts, other: Counts) -> bool:
    """Whole settings with no background take their totals as they came, however long they were counted."""
    if not (data.noise.fixes_totals and other.noise.fixes_totals) or data.counts.shape != other.counts.shape:
        return False
    return np.allclose(data.frequencies(), other.frequencies(), rtol=0, atol=_SAME_FREQUENCY)
