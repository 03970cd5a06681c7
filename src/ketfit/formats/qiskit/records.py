"""The records of a Qiskit Experiments tomography run: `ExperimentData.data()`, or that as JSON."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ketfit.data import apparatus
from ketfit.data.counts import Counts
from ketfit.data.inputs import input_columns
from ketfit.data.tally import checked_counts, letter_codes
from ketfit.errors import DataError, expected, whole_number
from ketfit.formats.assembly import Amounts, from_outcomes
from ketfit.formats.options import ReadOptions
from ketfit.limits import require_qubits
from ketfit.measurement.qubit import BASIS_LETTERS
from ketfit.quantum.conventions import KET_LETTERS

_BASES = "ZXY"
_FOUR_INPUTS = "HVDR"
_SIX_INPUTS = "HVDARL"


def read_records(records: Sequence[Any], options: ReadOptions) -> Counts:
    """Qubit k is the k-th that was measured. Bits that are neither its nor conditioned on are summed over."""
    condition = options.use("condition")
    rows: list[tuple[str, tuple[int, ...], str, Any]] = []
    calibration: dict[str, Counter[str]] = defaultdict(Counter)
    for number, record in enumerate(records):
        try:
            metadata = record["metadata"]
            while "composite_metadata" in metadata:
                if len(metadata["composite_metadata"]) != 1:
                    raise DataError("expected one experiment, got several run in parallel; pass each child's data()")
                metadata = metadata["composite_metadata"][0]
            counts = {_bits(key): count for key, count in record["counts"].items()}
            if "state_label" in metadata:
                label = metadata["state_label"][::-1]
                calibration[label].update({_picked(bits, range(len(label))): count for bits, count in counts.items()})
            else:
                rows += _rows(metadata, counts, condition)
        except DataError as error:
            raise DataError(f"record {number}: {error.reason}") from None
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            what = f"no {error}" if isinstance(error, KeyError) else str(error)
            raise DataError(
                f"record {number}: expected counts, and metadata with m_idx and clbits; got {what}"
            ) from None
    if not rows:
        raise DataError("expected tomography records with counts, got none" + " for that condition" * bool(condition))
    bases, inputs, outcomes, seen = zip(*rows, strict=True)
    if len({len(basis) for basis in bases}) > 1 or len({len(state) for state in inputs}) > 1:
        raise DataError("expected every record to have the same number of qubits")
    require_qubits(len(bases[0]))
    before = None
    if inputs[0]:
        letters = _SIX_INPUTS if max(map(max, inputs)) > 3 else _FOUR_INPUTS
        labels = ["".join(letters[index] for index in state) for state in inputs]
        before = input_columns(letter_codes(labels, KET_LETTERS), options.conventions)
    amounts = Amounts(
        checked_counts(seen), notes=(f"Only shots with the condition {condition} are used.",) * bool(condition)
    )
    data = from_outcomes(letter_codes(bases, BASIS_LETTERS), letter_codes(outcomes, "01"), amounts, options, before)
    if not calibration or "readout" in options.given:
        return data
    confusion = apparatus.readout_confusion(calibration, len(bases[0]), options.conventions.reverses_outcomes)
    return apparatus.with_confusion(data, "readout error", confusion)


def _rows(metadata: Mapping[str, Any], counts: Mapping[int, Any], condition: object) -> list[Any]:
    basis = "".join(_BASES[index] for index in _indices("m_idx", metadata["m_idx"], 2))
    state = tuple(_indices("p_idx", metadata.get("p_idx") or [], 5))
    clbits = _indices("clbits", metadata["clbits"], 10**6)
    conditional = _indices("cond_clbits", metadata.get("cond_clbits") or [], 10**6)
    if len(clbits) != len(basis):
        raise expected(f"{len(basis)} clbits, one for each of m_idx", len(clbits))
    if len(conditional) != len(str(condition or "")):
        raise DataError(
            f"the state is conditioned on {len(conditional)} other bit(s); choose their values, in the order of "
            f"cond_clbits, as --condition {'0' * len(conditional)}"
            if conditional
            else "--condition has no effect, since there are no cond_clbits"
        )
    chosen = {bits: count for bits, count in counts.items() if _picked(bits, conditional) == str(condition or "")}
    return [(basis, state, _picked(bits, clbits), count) for bits, count in chosen.items()]


def _indices(name: str, values: Sequence[Any], largest: int) -> list[int]:
    indices = [whole_number(f"each of {name}", value) for value in values]
    if indices and max(indices) > largest:
        raise expected(f"{name} from 0 to {largest}, as in the Pauli bases", max(indices))
    return indices


def _bits(key: object) -> int:
    """A bit string, with or without spaces between registers, or a hexadecimal key."""
    if isinstance(key, int | np.integer):
        return int(key)
    text = str(key).replace(" ", "").lower()
    return int(text, 16 if text.startswith("0x") else 2)


def _picked(bits: int, positions: Sequence[int]) -> str:
    return "".join(str(bits >> position & 1) for position in positions)
