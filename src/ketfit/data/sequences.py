"""`Sequences`: the counts of gate set tomography."""

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ketfit.arrays import Array, frozen, numeric
from ketfit.data.provenance import Provenance, Source
from ketfit.data.tally import are_whole, checked_counts
from ketfit.errors import DataError, Locate, expected, listed
from ketfit.limits import MAX_EVENTS
from ketfit.measurement.circuits import Circuit
from ketfit.quantum.sequence_text import Word, length, parsed
from ketfit.quantum.space import Space

OUTCOMES = {2: ("0", "1"), 3: ("0", "1", "2"), 4: ("00", "01", "10", "11")}
_MOST_PARAMETERS = 8000  # thirty gates on two qubits. A Hessian then takes half a gigabyte


@dataclass(frozen=True, eq=False, repr=False)
class Sequences:
    """Gate sequences as `texts`, and their `counts` of shape (sequences, outcomes). `ketfit.read` gives them.

    The outcomes are 0 and 1 for a qubit; 00, 01, 10 and 11 for two; and 0, 1 and 2 for a qutrit.

    >>> import ketfit as kf
    >>> kf.Sequences.from_counts({"{}": {"0": 99, "1": 1}, "(Gx)^2": {"0": 2, "1": 98}})
    <Sequences: 2 sequences of up to 2 gates on 1 qubit, 200 counts>
    """

    texts: tuple[str, ...]
    words: tuple[Word, ...]
    lines: tuple[str, ...]
    """The labels of the qubits, in the order of an outcome's digits."""
    counts: Array
    provenance: Provenance = field(default_factory=Provenance)

    def __post_init__(self) -> None:
        frozen(self.counts)

    @classmethod
    def from_counts(cls, counts: Mapping[str, Mapping[Any, float] | Sequence[float]]) -> Sequences:
        """From {sequence: {outcome: count}}, or with a list of counts for each sequence."""
        if not isinstance(counts, Mapping) or not counts:
            raise expected('counts by sequence, as {"GxGy": {"0": 60, "1": 40}}', type(counts).__name__)
        rows = list(counts.values())
        if all(isinstance(row, Mapping) for row in rows):
            seen = list(dict.fromkeys(outcome for row in rows for outcome in row))
            table = numeric("counts", [[dict(row).get(outcome, 0) for outcome in seen] for row in rows], real=True)  # type: ignore[arg-type]
            return cls.from_table(list(map(str, counts)), list(map(str, seen)), table)
        table = numeric("counts", rows, real=True)
        if table.ndim != 2 or table.shape[1] not in OUTCOMES:
            raise expected("2, 3 or 4 counts for each sequence", table.shape)
        return cls.from_table(list(map(str, counts)), OUTCOMES[table.shape[1]], table)

    @classmethod
    def from_table(
        cls, texts: Sequence[str], outcomes: Sequence[str], table: Array, locate: Locate = lambda row: nullcontext()
    ) -> Sequences:
        """What every reader ends in. `table` has a column for each of `outcomes`. Empty rows are left out."""
        checked_counts(table.ravel())
        if not are_whole(table) or table.sum() > MAX_EVENTS:
            raise DataError("gate set tomography needs whole numbers of shots, and not frequencies")
        rows: list[int] = np.flatnonzero(table.any(axis=1)).tolist()
        words = []
        stated = set()
        for row in rows:
            with locate(row):
                word, lines = parsed(texts[row])
                stated |= {lines} - {()}
                if len(stated) > 1:
                    raise DataError("expected every sequence to list the same qubits after its @, in the same order")
            words.append(word)
        counts, notes = _in_order(outcomes, table[rows].astype(float), words)
        notes += [f"{len(table) - len(rows):,} sequences have no counts, and are left out."] * (len(rows) < len(table))
        lines = _lines(stated.pop() if stated else (), words, 2 if counts.shape[1] == 4 else 1)
        found = cls(tuple(texts[row] for row in rows), tuple(words), lines, counts, Provenance(notes=tuple(notes)))
        if len(found.gates) * found.dimension**4 > _MOST_PARAMETERS or not found.gates:
            raise expected(f"1 to {_MOST_PARAMETERS // found.dimension**4} different gates", len(found.gates))
        return found

    @property
    def dimension(self) -> int:
        return self.counts.shape[1]

    @property
    def space(self) -> Space:
        return Space((2, 2) if self.dimension == 4 else (self.dimension,))

    @cached_property
    def gates(self) -> tuple[str, ...]:
        """Their labels, sorted."""
        return _labels(self.words)

    @cached_property
    def circuits(self) -> list[Circuit]:
        """The `words`, with each gate's number in place of its label."""
        numbers = {label: number for number, label in enumerate(self.gates)}
        runs = {run: (tuple(map(numbers.__getitem__, run.germ)), run.power) for run in set().union(*self.words)}
        return [tuple(map(runs.__getitem__, word)) for word in self.words]

    @cached_property
    def lengths(self) -> Array:
        return np.array(list(map(length, self.words)))

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    @property
    def source(self) -> Source | None:
        return self.provenance.source

    @property
    def simulated(self) -> bool:
        return self.provenance.simulated

    @property
    def notes(self) -> tuple[str, ...]:
        return self.provenance.notes

    def up_to(self, longest: int) -> Sequences:
        """Those of at most so many gates."""
        rows = np.flatnonzero(self.lengths <= longest).tolist()
        texts = tuple(self.texts[row] for row in rows)
        shorter = replace(self, texts=texts, words=tuple(self.words[row] for row in rows), counts=self.counts[rows])
        if not shorter.gates:
            raise DataError(f"no sequence has from 1 to {longest} gates")
        return shorter

    def with_provenance(self, **changes: Any) -> Self:
        return replace(self, provenance=replace(self.provenance, **changes))

    def __len__(self) -> int:
        return len(self.texts)

    def __str__(self) -> str:
        return (
            f"{len(self):,} sequences of up to {self.lengths.max():,} gates on {self.space}, {self.total:,.0f} counts"
        )

    def __repr__(self) -> str:
        return f"<Sequences: {self}>"


def _labels(words: Sequence[Word]) -> tuple[str, ...]:
    return tuple(sorted({gate for run in set().union(*words) for gate in run.germ}))


def _in_order(outcomes: Sequence[str], table: Array, words: Sequence[Word]) -> tuple[Array, list[str]]:
    """With a column for each outcome of the system. Of two names, 0 is the usual one after no gate at all."""
    labels = [outcome.strip() for outcome in outcomes]
    if len(labels) == 2 and not all(map(str.isdecimal, labels)):
        empty = [row for row, word in enumerate(words) if not word]
        if not empty:
            raise DataError(
                f"expected the outcomes 0 and 1, or else the empty sequence, to tell {listed(labels)} apart"
            )
        first = int(table[empty].sum(axis=0).argmax())
        return table[:, [first, 1 - first]], [f"{labels[first]} is taken as the outcome 0, in which the qubit starts."]
    width = max(map(len, labels))
    labels = [label.zfill(width) for label in labels]
    known = next((each for each in OUTCOMES.values() if set(labels) <= set(each)), None)
    if known is None or len(set(labels)) < len(labels):
        raise expected("the outcomes of one or two qubits, or of one qutrit, each once", listed(outcomes))
    counts = np.zeros((len(table), len(known)))
    counts[:, list(map(known.index, labels))] = table
    return counts, []


def _lines(stated: tuple[str, ...], words: Sequence[Word], qubits: int) -> tuple[str, ...]:
    """Where the sequences do not list their qubits, those on which gates act are taken in sorted order."""
    used = {line for label in _labels(words) for line in re.findall(r":([QTLAD]?[a-z0-9_]+)", label)}
    usual = tuple(map(str, range(qubits)))
    lines = stated or (usual if used <= set(usual) else tuple(sorted(used, key=lambda line: (len(line), line))))
    if len(lines) != qubits or not used <= set(lines):
        raise DataError(
            f"the outcomes have {qubits} digits, and the sequences name the qubits {listed(sorted({*lines, *used}))}"
        )
    return lines
