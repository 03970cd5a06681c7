"""The blank table of an experiment that is still to be done."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from ketfit.errors import DataError, one_of, option, whole_number
from ketfit.limits import require_memory, require_qubits
from ketfit.measurement.optics import RETARDANCES, analysed_ket
from ketfit.quantum.conventions import KET_LETTERS, ket, words

_FEWEST = "HVDR"


def plan(
    qubits: int,
    *,
    process: bool = False,
    projectors: bool = False,
    plates: str | Sequence[str] | None = None,
    minimal: bool = False,
) -> str:
    """A CSV table with its counts left empty, which `read` takes once they are filled in.

    By default it has every outcome of every Pauli basis.

    Args:
        qubits: How many are measured.
        process: Repeat the table for each input state.
        projectors: List projectors one at a time.
        plates: "qwp,hwp" or "hwp,qwp", in the order that the light meets them before a polariser at H. It adds each
            arm's angles to the projectors.
        minimal: Keep only H, V, D and R, as projectors and as inputs, which leaves nothing to test the fit with.

    >>> import ketfit as kf
    >>> kf.plan(1, projectors=True, minimal=True).splitlines()[1:]
    ['projector,counts', 'H,', 'V,', 'D,', 'R,']
    """
    qubits = whole_number("qubits", qubits, 1)
    require_qubits(qubits)
    require_memory((100 + 40 * qubits) * 6 ** (qubits * (1 + process)), "this table")
    order = tuple(
        one_of("each of plates", p.strip(), tuple(RETARDANCES))
        for p in (plates.split(",") if isinstance(plates, str) else plates or ())
    )
    if order and sorted(order) != sorted(RETARDANCES):
        raise DataError("expected plates to be hwp,qwp or qwp,hwp")
    if minimal and not (projectors or order or process):
        raise DataError(
            f"a minimal plan counts one projector at a time, so add {option('projectors')}; whole bases are all needed"
        )
    letters = _FEWEST if minimal else KET_LETTERS
    if projectors or order:
        angles = [f"{plate}_{arm + 1}" for arm in range(qubits) for plate in order]
        header = ["projector", *angles, "counts"]
        rows = [[x, *(angle for letter in x for angle in _angles(letter, order)), ""] for x in words(letters, qubits)]
    else:
        header = ["basis", "outcome", "counts"]
        rows = [[basis, outcome, ""] for basis in words("XYZ", qubits) for outcome in words("01", qubits)]
    if process:
        header = ["input", *header]
        rows = [[state, *row] for state in words(letters, qubits) for row in rows]
    lines = ["# Qubit 0 is the first letter. Outcome 0 is +1. R is (H + iV)/sqrt(2)."]
    lines += [f"# plates: {' '.join(order)} (as the light meets them; fast axes in degrees from H)"] * bool(order)
    return "\n".join([*lines, *map(",".join, [header, *rows])]) + "\n"


@cache
def _angles(letter: str, order: tuple[str, ...]) -> list[str]:
    """The smallest multiples of 22.5° that select the ket."""
    choices = np.array(sorted(product((0, 22.5, -22.5, 45, -45), repeat=len(order)), key=lambda x: np.abs(x).sum()))
    kets = analysed_ket(np.zeros(len(choices)), [(a, RETARDANCES[p]) for a, p in zip(choices.T, order, strict=True)])
    return [f"{angle:g}" for angle in choices[(np.abs(kets @ ket(letter).conj()) > 1 - 1e-9).argmax()]]
