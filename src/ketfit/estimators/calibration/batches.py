"""Data sets sorted into batches for a joint fit, each with a start for its probes."""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import TooLarge
from ketfit.estimators.calibration.joint import Batch
from ketfit.estimators.calibration.probes import Known, Probes, Pure, Unitary, Unknown
from ketfit.estimators.dense.mle import MLE
from ketfit.formats.saved_counts import pack_counts
from ketfit.limits import require_memory
from ketfit.quantum.channels import nearest_unitary
from ketfit.quantum.states import add_noise

LARGEST_DIMENSION = 256  # eight qubits, or a gate on four
_MOST_OPERATIONS = 10**11  # rows × coordinates² of one probe: five unknown qubits take a tenth of it
_ROUGH_GAP = 1e-4  # nats a count, which is near enough for Newton's method
_START_NOISE = 0.01  # leaves no outcome impossible
_COPIES = 6  # of the derivatives, while a step is made


def batched(
    datasets: Sequence[Counts], known: Sequence[Array | None], pure: bool, parameters: int
) -> tuple[list[Batch], tuple[Probes, ...]]:
    """`known` has the matrix of each data set's probe, or None. With `pure` the others are kets, or unitaries."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    tables = [data.tabulated for data in datasets]
    for place, data in enumerate(tables):
        groups[_experiment_key(data), known[place] is None].append(place)
    batches = [Batch(tables[own[0]], np.array([tables[k].counts for k in own], float), own) for own in groups.values()]
    coordinates = [0 if known[batch.places[0]] is not None else _coordinates(batch.data, pure) for batch in batches]
    entries = sum(batch.counts.size * (parameters + own) for batch, own in zip(batches, coordinates, strict=True))
    require_memory(8 * _COPIES * entries, "this calibration")

    def start(batch: Batch) -> Probes:
        if known[batch.places[0]] is not None:
            return Known(np.array([known[place] for place in batch.places]))
        states = _rough_fits([tables[place] for place in batch.places])
        if pure and batch.data.inputs:
            return Unitary(np.array(list(map(nearest_unitary, states))))
        if pure:
            return Pure(np.linalg.eigh(states).eigenvectors[..., -1])
        return Unknown(
            np.array([add_noise(each, "white", _START_NOISE) for each in states]), batch.data.space.input_size
        )

    return batches, tuple(map(start, batches))


def _experiment_key(data: Counts) -> Hashable:
    description, arrays = pack_counts(data)
    setup = {name: description.get(name) for name in ("qubits", "space", "noise", "parts")}
    return json.dumps(setup), tuple(
        array.tobytes() for name, array in arrays.items() if name not in ("counts", "leaked")
    )


def _coordinates(data: Counts, pure: bool) -> int:
    size = data.measurement.dimension
    count = 2 * size if pure else size**2
    if data.measurement.rows * count**2 > _MOST_OPERATIONS:
        raise TooLarge(f"an unknown probe is too large for {data.space}. Use known or pure probes, or fewer qubits")
    return count


def _rough_fits(batch: Sequence[Counts]) -> Array:
    method = MLE(_ROUGH_GAP * batch[0].total)
    together = method.batch_key(batch[0]) is not None and not batch[0].inputs
    solutions = method.solve_batch(batch, 0) if together else [method.solve(data, 0, None) for data in batch]
    return np.array([solution.state.matrix for solution in solutions])
