"""What tables and JSON of qudits share: the file's own definitions, labels, and the way from rows to `Counts`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.qudits import WINDOWS, Labels, are_whole_bases, checked_dims, qudit_of
from ketfit.data.repeats import Pooling
from ketfit.data.tally import are_whole, checked_counts, tally_at
from ketfit.errors import DataError, expected, option, quoted
from ketfit.formats.assembly import Amounts, times_of_settings, with_row_parts
from ketfit.formats.options import ReadOptions
from ketfit.measurement.factored import Factored, Qudit
from ketfit.measurement.noise.multinomial import Multinomial

DEFINITION = re.compile(r'(?im)^"?#\s*(?:(dims)\s*[:=]|(ket|basis)\s+([^\s=]+)\s*=)(.*)$')
"""A comment such as `# dims: 3 3`, `# ket a = 1 0 i` or `# basis A = a b c`."""
_NUMBERS = re.compile(r'(?=\D*\d)[-+\d\s.,;"eijx×]+', re.IGNORECASE)
_BETWEEN = re.compile(r"[\s,;⊗]+")
_GLUED = re.compile(r"[a-z]\d*|\d", re.IGNORECASE)
_BRACKETS = re.compile(r"[|⟩>]")
_LEVELS = {letter: level for level, letter in enumerate("gefh")}
_WINDOWS = {name: place for place, window in enumerate(WINDOWS) for name in (window, window[0])} | {"mid": 1}


class Definitions(NamedTuple):
    """`dims` is None unless the user or the file has stated them. A single one stands for every qudit."""

    dims: tuple[int, ...] | None
    labels: Labels

    @classmethod
    def of(cls, dims: object, kets: Mapping[str, Any], bases: Mapping[str, Any], options: ReadOptions) -> Definitions:
        stated = [checked_dims(each) for each in (options.use("dims"), dims) if each is not None]
        if len(stated) > 1 and stated[0] not in (stated[1], tuple(set(stated[1]))):
            raise DataError(f"the file says that its dims are {stated[1]}, and the option says {stated[0]}")
        own_kets = {name.lower(): _ket(name, entries) for name, entries in kets.items()}
        own_bases = {name.lower(): list(map(str, _entries(labels))) for name, labels in bases.items()}
        if len(own_kets) < len(kets) or len(own_bases) < len(bases):
            raise DataError("expected the file's own labels to differ by more than their letter case")
        sizes = {len(ket) for ket in own_kets.values()}
        implied = checked_dims(list(sizes)) if len(sizes) == 1 else None
        return cls(stated[-1] if stated else implied, Labels(own_kets, own_bases))

    @classmethod
    def in_comments(cls, text: str, options: ReadOptions) -> Definitions:
        """A comment that has words in place of the numbers is only a remark. So is a basis of no known kets."""
        found = DEFINITION.findall(text)
        numeric = [each for each in found if _NUMBERS.fullmatch(each[-1])]
        dims = next((" ".join(_entries(rest)) for is_dims, *_, rest in numeric if is_dims), None)
        kets = {name: rest for _, kind, name, rest in numeric if kind.lower() == "ket"}
        is_of_qudits = kets or dims or "dims" in options.given
        bases = {name: rest for _, kind, name, rest in found if kind.lower() == "basis" and is_of_qudits}
        return cls.of(dims, kets, bases, options)

    @property
    def are_of_qudits(self) -> bool:
        """Qubits with the usual labels have a reader of their own."""
        return bool(self.labels.kets or self.labels.bases) or (self.dims is not None and set(self.dims) != {2})

    def sizes(self, first_label: str, columns: int = 1) -> tuple[int, ...]:
        """Of each qudit. Their number follows from the dims, or else from the columns or the first label."""
        if self.dims is None:
            raise DataError(f"say how many levels each qudit has, as with {option('dims', '3,3')}")
        if len(self.dims) > 1:
            return self.dims
        return checked_dims(self.dims * (columns if columns > 1 else len(_BETWEEN.split(first_label.strip()))))


def label_parts(cell: str, count: int) -> list[str]:
    """One label for each qudit. Short ones may be written together, as ZX, M1M2 or 02."""
    parts = _BETWEEN.split(cell.strip())
    if len(parts) == 1 < count:
        glued = _BRACKETS.sub("", parts[0])
        glued = glued.zfill(count) if glued.isdecimal() else glued  # a spreadsheet drops leading zeros
        parts = [] if _GLUED.sub("", glued) else _GLUED.findall(glued)
    if len(parts) != count or "" in parts:
        raise expected("a label" if count == 1 else f"a label for each of {count} qudits, with spaces between", cell)
    return parts


def outcome_number(label: str, outcomes: int, is_time_bin: bool) -> int:
    text = _BRACKETS.sub("", label).lower()
    number = int(text) if re.fullmatch(r"\d{1,4}", text) else (_WINDOWS if is_time_bin else _LEVELS).get(text, outcomes)
    if number >= outcomes:
        raise expected(", ".join(WINDOWS) if is_time_bin else f"an outcome from 0 to {outcomes - 1}", label)
    return number


def site_of(labels: Sequence[str], size: int, meaning: Callable[[str, int], Array]) -> tuple[Qudit, Array]:
    """A qudit with each distinct label as a setting, and the first effect of each of `labels`."""
    names = list({label.lower(): label for label in labels}.values())
    qudit = qudit_of(names, [meaning(name, size) for name in names])
    first = dict(zip(map(str.lower, names), qudit.first, strict=True))
    return qudit, np.array([first[label.lower()] for label in labels])


def assemble_qudits(
    sites: Sequence[Qudit], table: Array, inputs: int, amounts: Amounts, options: ReadOptions
) -> Counts:
    """`table`, shape (entries, sites), has each entry's effects. The first `inputs` sites are those of a process."""
    if options.conventions.conjugates:
        raise DataError("handedness has no effect on qudits")
    measurement, place = Factored.of_settings(sites, table)
    counts = checked_counts(amounts.counts)
    time = np.ones(len(counts)) if amounts.time is None else amounts.time
    pooling = Pooling(amounts.shot_noise and are_whole(counts), bool(options.use("pool")), inputs)
    of_settings = None if amounts.time is None else times_of_settings(measurement, place, time)
    is_together = all(map(are_whole_bases, sites[inputs:])) and (amounts.time is None or of_settings is not None)
    tally = tally_at(measurement, place, counts, None if is_together else time, pooling)
    if is_together:
        tally = tally._replace(noise=Multinomial(measurement, time=of_settings))
    data = Counts.from_tally(tally, options.conventions, amounts.shot_noise, inputs).with_notes(*amounts.notes)
    return with_row_parts(data, place, amounts, time)


def read_qudit_bases(
    bases: Sequence[tuple[str, str, float]], own: Definitions, shot_noise: bool, options: ReadOptions
) -> Counts:
    """From entries of a basis, an outcome and a count."""
    sizes = own.sizes(bases[0][0])
    settings = in_order([label_parts(basis, len(sizes)) for basis, *_ in bases], options.conventions.reverses_bases)
    outcomes = in_order([label_parts(seen, len(sizes)) for _, seen, _ in bases], options.conventions.reverses_outcomes)
    sites = []
    columns = []
    for size, labels, seen in zip(sizes, settings, outcomes, strict=True):
        site, first = site_of(labels, size, own.labels.of_basis)
        sites.append(site)
        columns.append(first + outcome_numbers(seen, site))
    amounts = Amounts(np.array([count for *_, count in bases]), shot_noise=shot_noise)
    return assemble_qudits(sites, np.stack(columns, axis=1), 0, amounts, options)


def outcome_numbers(labels: Iterable[str], site: Qudit) -> Array:
    if len(set(site.sizes)) > 1:
        raise DataError("expected all settings of a qudit to be of time bins, or none")
    is_time_bin = not are_whole_bases(site)
    return np.array([outcome_number(label, site.sizes[0], is_time_bin) for label in labels])


def in_order(rows: Sequence[Sequence[str]], reverse: bool) -> list[Sequence[str]]:
    """From the labels of each row to those of each qudit."""
    columns: list[Sequence[str]] = list(zip(*rows, strict=True))
    return columns[::-1] if reverse else columns


def _entries(values: object) -> list[Any]:
    return values if isinstance(values, list) else [each for each in re.split(r'[\s,;"]+', str(values)) if each]


def _ket(name: str, values: object) -> Array:
    try:
        ket = np.array([complex(str(each).lower().replace("i", "j")) for each in _entries(values)])
    except ValueError:
        raise DataError(f"expected the ket {quoted(name)} as numbers, such as 1 0 0.5-0.5i") from None
    if not 0 < np.linalg.norm(ket) < np.inf:
        raise DataError(f"expected the ket {quoted(name)} to be finite, and not zero")
    return ket / np.linalg.norm(ket)
