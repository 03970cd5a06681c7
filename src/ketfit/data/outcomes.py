"""From bases and outcomes to a tally: data in which all outcomes of a basis are counted together."""

from typing import Any

import numpy as np

from ketfit.arrays import Array, numeric, require_all
from ketfit.data.repeats import Pooling
from ketfit.data.tally import Columns, Tally, checked_counts, letter_codes, letters_in_use, tally_rows
from ketfit.errors import DataError, expected, option
from ketfit.limits import require_qubits
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.product import Grid
from ketfit.measurement.qubit import BASIS_LETTERS, OUTCOMES_OF_BASIS, QubitEffects, basis_effects
from ketfit.quantum.conventions import Conventions

DIGITS = "0123"
_OUTCOME_ALIASES = str.maketrans("+-−", "011", " |<>⟨⟩_'\"=")


def basis_letters(label: str, qubits: int | None = None) -> str:
    """A basis label such as "XZ", checked and in upper case."""
    letters = label.upper().replace(" ", "")
    if not letters or letters.strip(BASIS_LETTERS):
        raise expected("a basis, with one of X, Y, Z, T (tetrahedral), F (Pauli-4) per qubit", label)
    if qubits is not None and len(letters) != qubits:
        raise expected(f"a basis of {qubits} letters, like the first", label)
    require_qubits(len(letters))
    return letters


def outcome_digits(label: str, qubits: int | None = None) -> str:
    """An outcome such as "01" or "|0 1>", checked and as bare digits."""
    digits = label.translate(_OUTCOME_ALIASES)
    if not digits or digits.strip(DIGITS):
        raise expected("an outcome, with one digit per qubit: 0 or 1 (0 to 3 for T and F)", label)
    if qubits is not None and len(digits) != qubits:
        raise expected(f"an outcome of {qubits} digit{'s' * (qubits > 1)}, one per basis letter", label)
    return digits


def impossible_outcome(bases: Array, outcomes: Array, conventions: Conventions) -> tuple[int, str] | None:
    """The first row whose basis has no such outcome, and what to say about it."""
    if outcomes.max() < 2:
        return None
    sizes = _sizes(bases, conventions)
    impossible = (outcomes >= sizes).any(axis=1)
    if not impossible.any():
        return None
    row = int(impossible.argmax())
    basis = "".join(BASIS_LETTERS[b] for b in bases[row])
    outcome = "".join(map(str, outcomes[row]))
    reason = f"expected 0 or 1 for each X, Y and Z of the basis {basis}, got the outcome '{outcome}'"
    if conventions.reverse is None and (outcomes[:, ::-1] < sizes).all():
        reason += f". If the outcomes are written from right to left, use {option('reverse', 'outcomes')}"
    elif outcomes.min() > 0:
        reason += ". Number the outcomes from 0"
    elif "2" in outcome:
        reason += f". If 2 is leakage, read the file with {option('exclude_leakage')} to leave such shots out"
        reason += f"; for qutrits, with {option('dims', 3)}"
    return row, reason


def pauli_tally(counts: object, conventions: Conventions, leading: int = 0) -> Tally:
    """With `leading` axes before the table, the tally's counts keep them."""
    table = checked_counts(counts)
    qubits = table.shape[-1].bit_length() - 1 if table.ndim == 2 + leading else 0
    if not qubits or table.shape[leading:] != (3**qubits, 2**qubits):
        shape = "(inputs, 3ⁿ, 2ⁿ)" if leading else "(3ⁿ, 2ⁿ)"
        raise DataError(f"expected counts of shape {shape}, one row per Pauli basis, got {table.shape}")
    if conventions.reverses_bases:
        table = table[..., np.arange(3**qubits).reshape((3,) * qubits).T.ravel(), :]
    if conventions.reverses_outcomes:
        table = table[..., np.arange(2**qubits).reshape((2,) * qubits).T.ravel()]
    grid = Grid([_effects("XYZ", conventions)] * qubits)
    return Tally(Multinomial(grid), grid.from_table(table))


def leaked(bases: Array, outcomes: Array, conventions: Conventions) -> Array:
    """Which rows have a 2 on a qubit that was measured in X, Y or Z."""
    return ((outcomes == 2) & (_sizes(bases, conventions) == 2)).any(axis=1)


def outcome_tally(
    bases: Array, outcomes: Array, counts: Array, conventions: Conventions, pooling: Pooling | None = None
) -> Tally:
    impossible = impossible_outcome(bases, outcomes, conventions)
    if impossible:
        raise DataError(f"row {impossible[0]}: {impossible[1]}")
    return tally_rows(*outcome_columns(bases, outcomes, conventions), counts, None, pooling)


def outcome_columns(bases: Array, outcomes: Array, conventions: Conventions) -> Columns:
    """`bases` (indices into BASIS_LETTERS) and `outcomes` are uint8 arrays of shape (rows, n), as written."""
    bases = bases[:, ::-1] if conventions.reverses_bases else bases
    outcomes = outcomes[:, ::-1] if conventions.reverses_outcomes else outcomes
    qubits = []
    table = np.array(outcomes.T, np.uint8, order="C")
    for codes, column in zip(np.ascontiguousarray(bases.T), table, strict=True):
        letters, place = letters_in_use(codes, BASIS_LETTERS)
        qubits.append(_effects(letters, conventions))
        column += 2 * codes if letters == "XYZ" else qubits[-1].first[place][codes]
    return qubits, table.T


def _sizes(bases: Array, conventions: Conventions) -> Array:
    """How many outcomes each written digit could have."""
    return OUTCOMES_OF_BASIS[bases][:, :: -1 if conventions.reverses_bases != conventions.reverses_outcomes else 1]


def checked_shots(bases: object, outcomes: object) -> tuple[Array, Array]:
    """A user's bases and outcomes as uint8 arrays of shape (shots, n)."""
    if _is_text(outcomes):
        labels = [outcome_digits(label) for label in _joined(outcomes)]
        digits = letter_codes([outcome_digits(label, len(labels[0])) for label in labels], DIGITS)
    else:
        digits = checked_digits(outcomes, largest=3)
    codes = checked_bases(bases)
    if codes.shape not in (digits.shape, (1, digits.shape[1])):
        raise DataError(
            f"expected bases and outcomes of one shape, (shots, qubits), got {codes.shape} and {digits.shape}"
        )
    require_qubits(digits.shape[1])
    return np.broadcast_to(codes, digits.shape), digits


def checked_digits(outcomes: object, largest: int) -> Array:
    return _small_integers("outcomes", outcomes, largest, "0 or 1" + " (0 to 3 for T and F)" * (largest > 1))


def checked_bases(bases: object) -> Array:
    if _is_text(bases):
        return letter_codes([basis_letters(label) for label in _joined(bases)], BASIS_LETTERS)
    return _small_integers("bases", bases, 2, "0, 1 or 2, for X, Y or Z")


def _effects(letters: str, conventions: Conventions) -> QubitEffects:
    return basis_effects(letters).conjugated() if conventions.conjugates else basis_effects(letters)


def _is_text(values: object) -> bool:
    while isinstance(values, list | tuple) and values:
        values = values[0]
    return isinstance(values, str) or (isinstance(values, np.ndarray) and values.dtype.kind in "US")


def _joined(values: Any) -> list[str]:
    """One label per shot, from a label, a list of labels or a table of single characters."""
    rows = values.astype(str).tolist() if isinstance(values, np.ndarray) else values
    labels = ["".join(map(str, row)) for row in ([rows] if isinstance(rows, str) else rows)]
    if len({len(label.replace(" ", "")) for label in labels}) != 1:
        raise DataError("expected labels of one length, with a character for each qubit")
    return labels


def _small_integers(name: str, values: object, largest: int, what: str) -> Array:
    array = numeric(name, values, real=True)
    if array.ndim != 2 or not array.size:
        raise DataError(f"expected {name} of shape (shots, qubits), got {array.shape}")
    if name == "outcomes" and array.min() < 0 and (np.abs(array) == 1).all():
        raise DataError("expected outcomes 0 and 1, got +1 and -1. If those are eigenvalues, pass (1 - outcomes) // 2")
    if array.dtype.kind == "f" or array.min() < 0 or array.max() > largest:
        require_all(np.isin(array, range(largest + 1)), name, array, what)
    return array.astype(np.uint8)
