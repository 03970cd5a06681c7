"""The records of a run, sorted into the experiments that made them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ketfit.errors import DataError, expected, whole_number
from ketfit.formats.qiskit.experiments import Path
from ketfit.limits import MAX_COUNT

_LARGEST_INDEX = 10**6

Seen = Mapping[int, float]
"""Counts by their classical bits, with bit 0 the least significant."""


@dataclass
class Child:
    """The circuits of one plain experiment, each with its metadata. `parent` is the type of what holds it, if any."""

    parent: str | None
    circuits: list[tuple[Mapping[str, Any], Seen]] = field(default_factory=list)


def children(records: Sequence[Any], having: str) -> dict[Path, Child]:
    """The experiments whose circuits have this key in their metadata, in their order."""
    found: dict[Path, Child] = {}
    for number, record in enumerate(records):
        with as_data_error(f"record {number}: expected counts, and metadata with m_idx and clbits"):
            for path, parent, metadata, clbits in _leaves(record["metadata"], (), None, None):
                if having in metadata:
                    found.setdefault(path, Child(parent)).circuits.append((metadata, _seen(record["counts"], clbits)))
    return dict(sorted(found.items()))


def picked(bits: int, positions: Sequence[int]) -> str:
    return "".join(str(bits >> position & 1) for position in positions)


def indices(name: str, values: Sequence[Any] | None, largest: int = _LARGEST_INDEX) -> list[int]:
    numbers = [whole_number(f"each of {name}", value) for value in values or ()]
    if numbers and max(numbers) > largest:
        raise expected(f"{name} from 0 to {largest}", max(numbers))
    return numbers


@contextmanager
def as_data_error(wanted: str) -> Iterator[None]:
    """Records are nested dicts and lists, which may lack anything."""
    try:
        yield
    except DataError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError, OverflowError) as error:
        raise DataError(f"{wanted}; got {f'no {error}' if isinstance(error, KeyError) else error}") from None


def _leaves(
    metadata: Mapping[str, Any], path: Path, parent: str | None, clbits: list[int] | None
) -> Iterator[tuple[Path, str | None, Mapping[str, Any], list[int] | None]]:
    """Each plain circuit in a record, and which of the record's bits are its own; None for all."""
    if "composite_metadata" not in metadata:
        yield path, parent, metadata, clbits
        return
    inner = metadata["composite_metadata"]
    numbers = indices("composite_index", metadata.get("composite_index", range(len(inner))))
    for place, (number, own) in enumerate(zip(numbers, inner, strict=True)):
        own_bits = clbits
        if "composite_clbits" in metadata or len(inner) > 1:
            own_bits = indices("composite_clbits", metadata["composite_clbits"][place])
            own_bits = own_bits if clbits is None else [clbits[bit] for bit in own_bits]
        yield from _leaves(own, (*path, number), metadata.get("experiment_type"), own_bits)


def _seen(counts: Mapping[Any, Any], clbits: list[int] | None) -> Seen:
    seen: Counter[int] = Counter()
    for key, count in counts.items():
        if isinstance(count, bool) or not 0 <= float(count) <= MAX_COUNT:
            raise expected("a count of zero or more", count)
        bits = _bits(key)
        own = bits if clbits is None else sum((bits >> bit & 1) << place for place, bit in enumerate(clbits))
        seen[own] += float(count)  # type: ignore[assignment]
    return seen


def _bits(key: object) -> int:
    """A bit string, with or without spaces between registers, or a hexadecimal key."""
    if isinstance(key, int | np.integer):
        return int(key)
    text = str(key).replace(" ", "").lower()
    return int(text, 16 if text.startswith("0x") else 2)
