"""Tables of one or two modes: quadratures, points of the Q function, parities, or photon counts."""

import os
import re
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.modes import MOST_PHOTONS
from ketfit.errors import DataError, expected, listed, located, option
from ketfit.files.numpy_files import is_npy, is_npz
from ketfit.files.reading import FilePath, decode, read_bytes
from ketfit.formats.options import ReadOptions
from ketfit.formats.tables.columns import (
    VALUES,
    apply_names,
    column_of,
    columns_of,
    has_role,
    mentions,
    outcome_headings,
)
from ketfit.formats.tables.headings import MODE_ROLES, Heading, Role, arms_in
from ketfit.formats.tables.numbers import numbers
from ketfit.formats.tables.phases import phases_in
from ketfit.formats.tables.sheet import Sheet, find_sheet
from ketfit.limits import require_memory
from ketfit.targets.arrays import load_array, numbers_in_text

_WORDS = {
    "phase": "phase phases theta θ phi φ angle",
    "quadrature": "quadrature quadratures quad x q voltage volts",
    "re": "re real i",
    "im": "im imag imaginary q",
    "parity": "parity",
    "even": "even",
    "odd": "odd",
    "photons": "photons photon fock n",
    "wigner": "wigner w",
}
_FILLERS = {
    "alpha",
    "α",
    "beta",
    "β",
    "displacement",
    "part",
    "lo",
    "value",
    "mean",
    "joint",
    "number",
    "mode",
    "counts",
}
_CORNER = re.compile(r"(re|im)[^\\/]*[\\/]\s*(re|im).*")
_ONE_HEADING = re.compile(r"\A\s*[^\W\d][^,;\t\n]*\n")
_OF_QUBITS = ("basis", "projector", "outcome", "input", "pauli", "hwp", "qwp", "polariser")


def mode_sheet(text: str, is_named: Callable[[list[Heading]], bool]) -> Sheet | None:
    """None for any other table."""

    def is_header(headings: list[Heading]) -> bool:
        roles = _roles(headings)
        is_homodyne = has_role(roles, "phase") and has_role(roles, "quadrature")
        has_points = has_role(roles, "re") and has_role(roles, "im")
        is_of_qubits = has_role(roles, *_OF_QUBITS) or bool(outcome_headings(headings))
        is_own = is_homodyne or has_points or has_role(roles, "parity", "wigner")
        return (is_own and not is_of_qubits) or _is_grid(headings[0]) or is_named(headings)

    sheet = find_sheet(text, is_header, lambda _: False)
    if sheet is not None:
        sheet.roles = _roles(sheet.headings)
    return sheet


def names_mode_roles(named: object) -> bool:
    return isinstance(named, dict) and any(str(role).lower() in MODE_ROLES for role in named)


def read_modes(sheet: Sheet, options: ReadOptions) -> Counts:
    if options.conventions.conjugates or options.conventions.reverse:
        raise DataError("reverse and handedness have no effect on modes")
    if _is_grid(sheet.headings[0]):
        return _read_grid(sheet, options)
    if has_role(sheet.roles, "quadrature"):
        data = _read_homodyne(sheet, options)
    elif has_role(sheet.roles, "parity", "even"):
        data = _read_parity(sheet, options)
    elif has_role(sheet.roles, "photons"):
        data = _read_photons(sheet, options)
    elif set(sheet.spare()) - {*columns_of(sheet, "re"), *columns_of(sheet, "im")} - _indices(sheet):
        raise DataError(
            "beside re and im, expected parity, or photons and counts, or for heterodyne samples nothing. A Wigner "
            "function must be given as parities from -1 to 1. Name a column with "
            f"{option('columns', {'parity': 'HEADING'})}, or leave it out with {option('ignore', 'HEADING')}",
            line=sheet.header_line,
        )
    else:
        data = Counts.from_heterodyne(_points(sheet, options), **detector_options(options, "added_noise", "vacuum"))
    return data.with_notes(*[f"Columns that were not used: {listed(sheet.unused())}."] * bool(sheet.unused()))


def _indices(sheet: Sheet) -> set[int]:
    """The columns that only number or time the samples."""
    words = {"", "index", "sample", "shot", "time", "t", "id"}
    return {column for column, each in enumerate(sheet.headings) if each.name in words}


def _roles(headings: Sequence[Heading]) -> list[Role | None]:
    """Q is a quadrature beside a phase, and an imaginary part beside I."""
    has_phase = any(set(_WORDS["phase"].split()) & set(each.words) for each in headings)
    meanings = {word: role for role, words in _WORDS.items() for word in words.split()}
    if not has_phase:
        del meanings["x"]
        meanings["q"] = "im"
    if has_role([each.role for each in headings], *VALUES):  # beside counts, a voltage is only a remark
        del meanings["voltage"], meanings["volts"]
    roles = []
    for each in headings:
        words = [word for word in each.words if word not in _FILLERS]
        own = {meanings[word] for word in words if word in meanings}
        own = {"quadrature"} if own == {"quadrature", "phase"} else own  # x_θ
        arms = arms_in(tuple(word for word in words if word not in meanings))
        is_plain = len(own) == 1 and len(arms) == sum(word not in meanings for word in words) <= 1
        roles.append(Role(own.pop(), "".join(arms)) if is_plain else each.role)
    return roles


def detector_options(options: ReadOptions, *names: str) -> dict[str, Any]:
    """Those of the options that were given, with the ones that every measurement of a mode takes."""
    values = {name: options.use(name) for name in ("levels", "efficiency", *names)}
    if values.get("vacuum") is not None:
        values["vacuum"] = _vacuum(values["vacuum"], options)
    if isinstance(values["efficiency"], list) and len(values["efficiency"]) == 1:
        values["efficiency"] = values["efficiency"][0]
    return {name: value for name, value in values.items() if value is not None}


def _vacuum(given: Any, options: ReadOptions) -> Any:
    """A variance, samples, or a file of them: a bare array, or a table like that of the data."""
    if isinstance(given, str) and re.fullmatch(r"\d*\.?\d+(?:[eE][-+]?\d+)?", given):
        return float(given)
    return _vacuum_in(given, options) if isinstance(given, str | os.PathLike) else given


def _vacuum_in(path: FilePath, options: ReadOptions) -> Any:
    content = read_bytes(path)
    options.companions.append(content)
    with located(path):
        text = "" if is_npy(content) or is_npz(content) else decode(content)
        named = {role: name for role, name in options.given.get("columns", {}).items() if role in MODE_ROLES}
        sheet = mode_sheet(text, lambda headings: has_role(_roles(headings), "quadrature") or mentions(named, headings))
        if sheet is None:
            bare = _ONE_HEADING.sub("", text)
            samples = (numbers_in_text(bare, Path(path), False) if text else load_array(path, ("vacuum",))).squeeze()
            return samples if samples.imag.any() else samples.real
        apply_names(sheet, named, None)
        columns = columns_of(sheet, "quadrature")
        return _squeezed(numbers(sheet, columns, options, small=True)) if columns else _points(sheet, options)


def _squeezed(columns: Array) -> Array:
    """Without the axis of the modes, if there is one mode."""
    return columns[:, 0] if columns.shape[1] == 1 else columns


def _read_homodyne(sheet: Sheet, options: ReadOptions) -> Counts:
    of_phases = columns_of(sheet, "phase")
    columns = columns_of(sheet, "quadrature")
    if len(of_phases) != len(columns):
        raise DataError("expected a column of phases for each column of quadratures", line=sheet.header_line)
    phases, notes = phases_in(sheet, of_phases, options)
    x = numbers(sheet, columns, options, small=True)
    counts = _column(sheet, "counts", options)
    stated = detector_options(options, "added_noise", "vacuum")
    return Counts.from_homodyne(_squeezed(phases), _squeezed(x), counts=counts, **stated).with_notes(*notes)


def _read_parity(sheet: Sheet, options: ReadOptions) -> Counts:
    points = _points(sheet, options)
    even = _column(sheet, "even", options)
    odd = _column(sheet, "odd", options)
    if even is not None and odd is not None:
        seen = even + odd > 0
        shots = (even + odd)[seen]
        return Counts.from_parity(
            points[seen], (even - odd)[seen] / shots, shots, **detector_options(options, "contrast")
        )
    column = column_of(sheet, "parity")
    if column is None:
        raise DataError("expected one column of parity, or the counts of both even and odd", line=sheet.header_line)
    parities = numbers(sheet, [column], options, small=True)[:, 0]
    own = _column(sheet, "shots", options)
    stated: Any = options.use("shots") if own is None else own
    if stated is None and (np.abs(parities) == 1).all():  # each row is one shot, or as many as it says
        stated = _column(sheet, "counts", options) if has_role(sheet.roles, "counts") else 1
    return Counts.from_parity(points, parities, stated, **detector_options(options, "contrast"))


def _read_photons(sheet: Sheet, options: ReadOptions) -> Counts:
    points = _points(sheet, options)
    columns = columns_of(sheet, "photons")
    photons = numbers(sheet, columns, options)
    for column, own in zip(columns, photons.T, strict=True):
        sheet.require(np.isin(own, np.arange(MOST_PHOTONS)), column, f"a whole number of photons below {MOST_PHOTONS}")
    if len(columns) != points[0].size:
        raise DataError("expected a column of photons for each mode", line=sheet.header_line)
    distinct, point = np.unique(points, axis=0, return_inverse=True)
    shape = (len(distinct), *(photons.max(axis=0).astype(int) + 1))
    require_memory(100 * prod(shape), "these photon counts")
    table = np.zeros(shape)
    counts = _column(sheet, "counts", options)
    if counts is None and sheet.unused():
        raise DataError(f"expected a column of counts. Name it, with {option('columns', {'counts': 'HEADING'})}")
    np.add.at(table, (point.ravel(), *photons.T.astype(int)), 1 if counts is None else counts)
    own = _column(sheet, "shots", options)
    shots = options.use("shots") if own is None else own[np.unique(point, return_index=True)[1]]
    return Counts.from_photon_counts(distinct, table, shots, **detector_options(options, "added_noise"))


def _is_grid(corner: Heading) -> bool:
    found = _CORNER.fullmatch(corner.name)
    return found is not None and found[1] != found[2]


def _read_grid(sheet: Sheet, options: ReadOptions) -> Counts:
    """Parities, under a header of numbers. Its corner, im\\re or re\\im, says what runs down and what runs across."""
    across = []
    for column, cell in enumerate(sheet.header[1:], 1):
        try:
            across.append(float(cell.replace(",", ".").replace("−", "-")))
        except ValueError:
            with sheet.at(None, column):
                raise expected("a number", cell) from None
    values = numbers(sheet, range(len(sheet.header)), options, small=True)
    down = values[:, :1]
    points = down + 1j * np.array(across) if sheet.headings[0].name.startswith("re") else across + 1j * down
    return Counts.from_parity(points, values[:, 1:], options.use("shots"), **detector_options(options, "contrast"))


def _points(sheet: Sheet, options: ReadOptions) -> Array:
    real = columns_of(sheet, "re")
    imaginary = columns_of(sheet, "im")
    if not real or len(real) != len(imaginary):
        raise DataError(
            "expected the columns re and im, for the parts of α = (x + ip)/√2. Name them, as with "
            f"{option('columns', {'re': 'HEADING', 'im': 'HEADING'})}",
            line=sheet.header_line,
        )
    values = numbers(sheet, real + imaginary, options, small=True)
    return _squeezed(values[:, : len(real)] + 1j * values[:, len(real) :])


def _column(sheet: Sheet, role: str, options: ReadOptions) -> Array | None:
    column = column_of(sheet, role)
    return None if column is None else numbers(sheet, [column], options)[:, 0]
