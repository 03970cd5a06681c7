"""Known probes sent to a detector whose effects are to be found."""

from typing import NamedTuple

import numpy as np

from ketfit.arrays import Array, numeric, trace
from ketfit.data.counts import Counts
from ketfit.data.inputs import input_state
from ketfit.data.tally import are_whole, checked_counts
from ketfit.errors import DataError, expected
from ketfit.limits import require_memory
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.noise.base import TINY
from ketfit.quantum.channels import trace_output
from ketfit.quantum.conventions import Conventions, ket_letters
from ketfit.quantum.states import checked_state

_DIGITS = 8  # to which two matrices must agree to be the same
_SAME = 1e-7


class Probing(NamedTuple):
    """The `probes`, (inputs, d, d), gave `counts` of shape (settings, inputs, outcomes).

    `nominal` are the effects as they were meant, (settings, outcomes, d, d), if the data say.
    """

    probes: Array
    counts: Array
    nominal: Array | None = None

    @classmethod
    def of_arrays(cls, counts: object, probes: object) -> Probing:
        table = numeric("counts", counts, real=True)
        if table.ndim not in (2, 3):
            raise expected("counts of shape (probes, outcomes) or (settings, probes, outcomes)", table.shape)
        table = checked_counts(table.ravel()).reshape(-1, *table.shape[-2:]).astype(float)
        if not isinstance(probes, str | list | tuple | np.ndarray) or len(probes) != table.shape[1]:
            raise DataError(f"expected a list of {table.shape[1]} probes, one for each row of the counts")
        first = probes[0]
        dims = (2,) * len(ket_letters(first)) if isinstance(first, str) else (len(checked_state(first)),)
        return cls(np.array([input_state(probe, dims, Conventions()) for probe in probes]), table)

    @classmethod
    def of_counts(cls, data: Counts) -> Probing:
        """From the counts of a process that does nothing. What is known of its inputs is allowed for."""
        if not data.inputs or not data.noise.fixes_totals or data.space.input_size != data.space.output_size:
            raise DataError("expected known input states, each with the counts of all the detector's outcomes")
        if any(not part.of_inputs for part in data.setup.parts) or data.leaked is not None:
            raise DataError("a detector's effects hold every error of the measurement; give the counts as they came")
        data = data.tabulated
        measurement = data.measurement
        require_memory(64 * measurement.rows * measurement.dimension**2, "detector tomography of these counts")
        sent, meant = (
            _by_setting(data, each) for each in input_and_effect(measurement.matrices(), data.space.input_size)
        )
        probes, probe_of = _distinct(sent[:, 0])
        nominal, setting_of = _distinct(meant)
        counts = np.zeros((len(nominal), len(probes), nominal.shape[1]))
        np.add.at(counts, (setting_of, probe_of), measurement.to_table(data.counts))
        was_sent = counts.any(axis=(0, 2))
        was_used = counts.any(axis=(1, 2))
        return cls(probes[was_sent], counts[was_used][:, was_sent], None if is_unnamed(data) else nominal[was_used])

    @property
    def shot_noise(self) -> bool:
        return are_whole(self.counts)


def input_and_effect(rows: Array, input_size: int) -> tuple[Array, Array]:
    """From the effects ρᵀ ⊗ E of a process's rows to ρ and E. For a state, `input_size` is 1."""
    sides = (input_size, rows.shape[-1] // input_size)
    effects = rows.reshape(len(rows), *sides, *sides).trace(axis1=1, axis2=3)
    return trace_output(rows, input_size).mT / trace(effects)[:, None, None].clip(min=TINY), effects


def unnamed_outcomes(counts: Array, dims: tuple[int, ...]) -> Counts:
    """The counts of a detector whose effects are not known. Each stands as a multiple of the identity."""
    size = int(np.prod(dims))
    effects = np.tile(np.eye(size) / len(counts), (len(counts), 1, 1))
    return Counts.from_effects(effects, counts, np.zeros(len(counts), int), dims=dims)


def is_unnamed(data: Counts) -> bool:
    """Whether no outcome says anything of the state, as in `unnamed_outcomes`."""
    measurement = data.measurement
    if not isinstance(measurement, Matrices) or not data.noise.fixes_totals:
        return False
    effects = input_and_effect(measurement.effects, data.space.input_size)[1]
    white = trace(effects)[:, None, None] * np.eye(effects.shape[-1]) / effects.shape[-1]
    return bool(np.abs(effects - white).max() < _SAME)


def _by_setting(data: Counts, matrices: Array) -> Array:
    """Shape (rows, d, d) to (settings, outcomes, d, d)."""
    return np.moveaxis(data.measurement.to_table(np.moveaxis(matrices, 0, -1)), (0, 1), (2, 3))


def _distinct(arrays: Array) -> tuple[Array, Array]:
    """The distinct entries along the first axis, in the order in which they come, and each one's place among them."""
    places: dict[bytes, int] = {}
    place = np.array([places.setdefault((each.round(_DIGITS) + 0.0).tobytes(), len(places)) for each in arrays])
    return arrays[np.unique(place, return_index=True)[1]], place
