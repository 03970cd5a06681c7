"""From what a sampler returned to a design's data."""

from collections.abc import Sequence

import numpy as np

from ketfit.data.bit_order import CONTRADICTION
from ketfit.data.counts import Counts
from ketfit.data.sequences import Sequences
from ketfit.errors import DataError, option
from ketfit.toolkits.samples import Samples


def in_order(found: Sequence[Samples], marks: Sequence[str]) -> list[Samples]:
    """One for each circuit. Results that carry their circuit's mark may come in any order."""
    if len(found) != len(marks):
        raise DataError(f"expected a result for each of the design's {len(marks):,} circuits, got {len(found):,}")
    if any(each.mark is None for each in found):
        return list(found)
    by_mark = {each.mark: each for each in found}
    if by_mark.keys() != set(marks):
        raise DataError("these results are of another design's circuits, or of some circuits twice")
    return [by_mark[mark] for mark in marks]


def mirrored(found: Sequence[Samples]) -> list[Samples]:
    """With the plain strings read from right to left."""
    return [each if each.is_ordered else each._replace(bits=each.bits[:, ::-1]) for each in found]


def whichever_fits(
    written: Counts | Sequences, backwards: Counts | Sequences, has_all_bases: bool
) -> Counts | Sequences:
    """For plain strings from an unknown toolkit. Outcomes that are read the wrong way round contradict their bases."""
    is_wrong, is_right = (any(CONTRADICTION in note for note in each.notes) for each in (written, backwards))
    if is_wrong and isinstance(backwards, Counts):
        return backwards.with_notes("The counts show that their strings list the first qubit last.")
    if is_right or has_all_bases:  # in all bases, a wrong order that changed the result would have shown
        return written
    raise DataError(
        f"these strings do not show their order. Use {option('reverse', 'outcomes')} if the first qubit is last, as "
        f"in Qiskit; or {option('reverse', 'none')} if it is first, as in Cirq and Braket"
    )


def calibration_counts(found: Sequence[Samples]) -> dict[str, dict[str, float]]:
    """From the circuits with every qubit in 0, and in 1."""
    calibration: dict[str, dict[str, float]] = {}
    for level, each in zip("01", found, strict=True):
        strings, place = np.unique(each.bits, axis=0, return_inverse=True)
        names = ["".join(map(str, row)) for row in strings.tolist()]
        calibration[level * each.bits.shape[1]] = dict(
            zip(names, np.bincount(place, each.counts).tolist(), strict=True)
        )
    return calibration
