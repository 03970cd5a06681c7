"""What a sampler returned, as the shots of each circuit. What comes out has qubit 0 leftmost."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ketfit.errors import DataError, expected
from ketfit.toolkits.circuits import KEY
from ketfit.toolkits.incoming import toolkit_of


class Samples(NamedTuple):
    """`bits` has shape (rows, n). Plain strings do not say their order, and are left as written.

    `mark` is that of the circuit, if the toolkit handed it back.
    """

    bits: NDArray[Any]
    counts: NDArray[Any]
    is_ordered: bool = True
    mark: str | None = None


def samples_in(result: Any, qubits: int) -> Iterator[Samples]:
    """One for each circuit, through any jobs and lists that hold them."""
    kind = type(result).__name__
    if callable(getattr(result, "result", None)):  # a job
        yield from samples_in(result.result(), qubits)
    elif callable(getattr(result, "results", None)):  # Braket's batch
        yield from samples_in(result.results(), qubits)
    elif hasattr(result, "join_data"):
        mark = result.metadata.get("circuit_metadata", {}).get(KEY)
        yield _of_bit_array(_own(result.data, "register"), qubits)._replace(mark=mark)
    elif kind == "BitArray":
        yield _of_bit_array(result, qubits)
    elif toolkit_of(result) == "Qiskit" and hasattr(result, "get_counts"):
        yield from _of_backend(result, qubits)
    elif hasattr(result, "measurement_counts"):  # Braket's, whose order depends on the device
        yield _of_counts(result.measurement_counts, qubits)
    elif toolkit_of(result) == "Cirq" and hasattr(result, "records"):
        yield _of_shots(_own(result.records, "measurement")[:, -1], qubits)
    elif isinstance(result, Mapping) and KEY in result:
        yield _of_shots(result[KEY], qubits)
    elif isinstance(result, Mapping):
        yield _of_counts(result, qubits, is_qiskit=toolkit_of(result) == "Qiskit")
    elif isinstance(result, Iterable) and not isinstance(result, str | bytes):
        yield from _of_sequence(result if isinstance(result, np.ndarray) else list(result), qubits)
    else:
        raise expected("what a sampler returned, or a list with the counts of each circuit", kind)


def _of_sequence(entries: Any, qubits: int) -> Iterator[Samples]:
    first = entries[0] if len(entries) else None
    if isinstance(first, str):
        strings, counts = np.unique(entries, return_counts=True)
        yield _of_counts(dict(zip(strings.tolist(), counts, strict=True)), qubits)
    elif isinstance(first, list | tuple | np.ndarray) and len(first) and isinstance(first[0], Integral | np.bool):
        yield _of_shots(entries, qubits)
    else:
        for entry in entries:
            yield from samples_in(entry, qubits)


def _own(named: Any, what: str) -> Any:
    if KEY not in named:
        raise DataError(f"a result has no {what} named {KEY}, so it is not of this design's circuits")
    return named[KEY]


def _of_bit_array(array: Any, qubits: int) -> Samples:
    if array.size != 1:
        raise DataError("a result holds several values of its parameters; give the bit arrays of one value")
    _require_width(array.num_bits, qubits)
    packed = array.array.reshape(array.num_shots, -1)[:, ::-1]
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel() if qubits > 8 else packed[:, 0]
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    return Samples(np.unpackbits(packed[first], axis=1, count=qubits, bitorder="little"), counts)


def _of_backend(result: Any, qubits: int) -> Iterator[Samples]:
    for number, each in enumerate(result.results):
        if not each.success:
            raise DataError(f"circuit {number} failed on the backend")
        header = each.header or {}
        found = _of_counts(result.get_counts(number), qubits, is_qiskit=True)
        yield found._replace(mark=(header.get("metadata") or {}).get(KEY))


def _of_shots(shots: Any, qubits: int) -> Samples:
    try:
        bits = np.array(shots, float).reshape(len(shots), -1)
    except TypeError, ValueError:
        raise DataError(f"expected a circuit's shots as bits of shape (shots, {qubits})") from None
    _require_width(bits.shape[1], qubits)
    if ((bits != 0) & (bits != 1)).any():
        raise DataError("expected every outcome to be 0 or 1")
    return Samples(bits.astype(np.uint8), np.ones(len(bits)))


def _of_counts(counts: Mapping[Any, Any], qubits: int, is_qiskit: bool = False) -> Samples:
    """Only Qiskit writes hexadecimal, or a space between registers. It prints the last register first."""
    if not counts:
        raise DataError("a circuit has no shots")
    try:
        values = np.array(list(counts.values()), float).reshape(len(counts))
    except TypeError, ValueError:
        raise DataError('expected a list with the counts of each circuit, as {"01": 123}, in their order') from None
    if all(isinstance(key, tuple) for key in counts):
        return _of_shots(list(counts), qubits)._replace(counts=values)
    strings = [_as_string(key, qubits) for key in counts]
    is_qiskit = is_qiskit or any(isinstance(key, str) and ("x" in key or " " in key.strip()) for key in counts)
    bits = np.frombuffer("".join(strings).encode(), np.uint8).reshape(len(strings), qubits) - ord("0")
    return Samples(bits[:, ::-1] if is_qiskit else bits, values, is_qiskit)


def _as_string(key: Any, qubits: int) -> str:
    text = str(key).strip()
    if isinstance(key, Integral) or (text.startswith("0x") and text[2:] and not text[2:].strip("0123456789abcdef")):
        text = format(int(text, 0), f"0{qubits}b")
    text = text.partition(" ")[0]
    if text.strip("01"):
        raise expected("an outcome of 0s and 1s", key)
    _require_width(len(text), qubits)
    return text


def _require_width(bits: int, qubits: int) -> None:
    if bits != qubits:
        raise DataError(f"the design measures {qubits} qubits, and a result has outcomes of {bits} bits")
