"""The readout calibration that belongs to a tomography experiment."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ketfit.apparatus.mixing import calibrated
from ketfit.errors import DataError, option
from ketfit.formats.qiskit.experiments import Path, Run
from ketfit.formats.qiskit.records import Child, picked
from ketfit.measurement.confusion import Confusion

_WHOLE_DATA = (
    "Pass the whole ExperimentData, or save that with json.dump(data, file, cls=ExperimentEncoder), since only it says "
    "which qubits were measured"
)
_ASSUMED_ORDER = (
    f"The measured qubits are taken to be the calibrated ones, in their order. If they are not: {_WHOLE_DATA}."
)


def readout_of(
    run: Run, path: Path, qubits: int, calibrations: dict[Path, Child]
) -> tuple[Confusion | None, tuple[str, ...]]:
    """The readout error of the child at `path`, if the run calibrated its qubits, and any notes."""
    nearest_first = sorted(calibrations, key=lambda other: -shared_depth(other, path))
    measured = run.metadata_of(path).get("m_qubits")
    if measured is None:
        return _of_bare_records(path, qubits, {other: calibrations[other] for other in nearest_first})
    covered = {other: list(run.metadata_of(other).get("physical_qubits", ())) for other in nearest_first}
    for other, own in covered.items():
        if set(measured) <= set(own):
            return _confusion(calibrations[other], [own.index(qubit) for qubit in measured]), ()
    sources = [next((other for other, own in covered.items() if qubit in own), None) for qubit in measured]
    each = [
        _confusion(calibrations[other], [covered[other].index(qubit)])
        for qubit, other in zip(measured, sources, strict=True)
        if other is not None
    ]
    if not each:
        return None, ()
    if len(each) < len(measured):
        raise DataError(
            f"the run calibrates only some of the qubits {measured}; give them all with {option('readout', ...)}"
        )
    shots = [one.shots for one in each if one.shots is not None]
    return Confusion(np.concatenate([one.matrices for one in each]), np.concatenate(shots)), ()


def _of_bare_records(
    path: Path, qubits: int, calibrations: dict[Path, Child]
) -> tuple[Confusion | None, tuple[str, ...]]:
    for other, child in calibrations.items():
        is_mitigated = child.parent is None or child.parent.startswith("Mitigated")
        if is_mitigated and other[:-1] == path[:-1]:
            width = len(child.circuits[0][0]["state_label"])
            if width != qubits:
                raise DataError(f"the records calibrate {width} qubits and measure {qubits}. {_WHOLE_DATA}")
            return _confusion(child, range(qubits)), (_ASSUMED_ORDER,) if qubits > 1 else ()
        if not is_mitigated:
            raise DataError(f"the records hold a readout calibration that may be of other qubits. {_WHOLE_DATA}")
    return None, ()


def _confusion(calibration: Child, positions: Sequence[int]) -> Confusion:
    """Of the calibration's qubits at these `positions`. A label has its qubit 0 last."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for metadata, seen in calibration.circuits:
        prepared = picked(int(metadata["state_label"], 2), positions)
        for bits, count in seen.items():
            counts[prepared][picked(bits, positions)] += count  # type: ignore[assignment]
    return calibrated(counts, len(positions), reverse=False)


def shared_depth(first: Path, second: Path) -> int:
    """How many composite experiments hold both children."""
    return max(depth for depth in range(len(first) + 1) if first[:depth] == second[:depth])
