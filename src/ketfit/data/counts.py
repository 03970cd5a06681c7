"""`Counts`: what was measured, what was seen, and where it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ketfit.arrays import Array, checked_subsystems, frozen
from ketfit.data.bit_order import reversed_reading_wins
from ketfit.data.inputs import process_tally
from ketfit.data.outcomes import checked_shots, outcome_tally, pauli_tally
from ketfit.data.projectors import effects_tally, projector_tally
from ketfit.data.tally import Tally, checked_column, tally_rows
from ketfit.errors import DataError, expected, whole_number
from ketfit.limits import require_memory
from ketfit.measurement.base import Measurement
from ketfit.measurement.channel_likelihood import ChannelLikelihood
from ketfit.measurement.confusion import Confusion
from ketfit.measurement.counting import Counting
from ketfit.measurement.inversion import Frame
from ketfit.measurement.likelihood import Likelihood
from ketfit.measurement.product import Grid, Product, Rows
from ketfit.quantum.conventions import Conventions

_LARGEST_SPARSE_GRID = 6**10


@dataclass(frozen=True)
class Source:
    """The file that data were read from: its name, the SHA-256 of its bytes, and which `rows` if not all."""

    name: str
    sha256: str
    rows: str | None = None


class Part(NamedTuple):
    """Data that were reduced to `qubits`, in that order, out of so many."""

    qubits: tuple[int, ...]
    out_of: int


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """Measurement data. Build it with `ketfit.read`, `ketfit.simulate` or a `from_` method.

    `counts` has one entry for each row of `measurement`. With `exposure`, of the same shape, the rows
    were counted one at a time from a source of unknown rate (Poisson), and a row with no exposure was
    not measured. Without it, each setting's outcomes were counted together (multinomial); `coverage` is
    then the sum of a setting's effects, where that is not the identity. `shot_noise` is False for
    intensities, frequencies and other values that are not numbers of events. For a process, the first
    `inputs` subsystems of the measurement hold the transposed input state. `angle_error` is the stated
    uncertainty of the analysers, in degrees.

    The apparatus may add a `background` of mean counts to each row, give Poisson settings `own_rates`, or mix the
    effects by a `confusion`. `apparatus` then names what was applied, and `raw` is the data without it.

    In every `from_` method, `reverse` names the labels to read from right to left ("outcomes", "bases",
    "both", or "none" to insist on them as written), and `handedness="minus"` takes R, the outcome 0
    of Y, as (H - iV)/√2. `shot_noise=False` marks whole numbers as intensities.
    """

    measurement: Measurement
    counts: Array
    exposure: Array | None = None
    coverage: Array | None = None
    shot_noise: bool = True
    conventions: Conventions = field(default_factory=Conventions)
    source: Source | None = None
    notes: tuple[str, ...] = ()
    inputs: int = 0
    angle_error: float = 0.0
    background: Array | None = None
    own_rates: bool = False
    confusion: Confusion | None = None
    apparatus: tuple[str, ...] = ()
    raw: "Counts | None" = None
    part: Part | None = None
    simulated: bool = False

    def __post_init__(self) -> None:
        for array in (self.counts, self.exposure, self.coverage, self.background):
            if array is not None:
                frozen(array)

    @classmethod
    def from_pauli(
        cls, counts: ArrayLike, *, reverse: str | None = None, handedness: str = "plus", shot_noise: bool = True
    ) -> Self:
        """Counts of shape (3ⁿ, 2ⁿ): rows XX, XY, XZ, YX, ..., and columns 00, 01, 10, ...

        A row of zeros is a basis that was not measured.
        """
        conventions = Conventions(reverse, handedness)
        return cls.from_tally(pauli_tally(counts, conventions), conventions, shot_noise)

    @classmethod
    def from_shots(
        cls,
        bases: ArrayLike,
        outcomes: ArrayLike,
        counts: ArrayLike | None = None,
        *,
        reverse: str | None = None,
        handedness: str = "plus",
        shot_noise: bool = True,
    ) -> Self:
        """One shot a row, or `counts` shots a row.

        `bases` has shape (shots, n), with 0, 1, 2 for X, Y, Z; or it is a list of labels such as "XZT",
        which may use T (tetrahedral) and F (Pauli-4); or one label for all rows. `outcomes` has shape
        (shots, n), with 0 for the +1 eigenvector, or is a list of strings such as "013".
        """
        conventions = Conventions(reverse, handedness)
        codes, digits = checked_shots(bases, outcomes)
        weights = np.ones(len(codes)) if counts is None else checked_column(counts, len(codes), "outcome")
        return cls.from_tally(outcome_tally(codes, digits, weights, conventions), conventions, shot_noise)

    @classmethod
    def from_projectors(
        cls,
        kets_or_labels: ArrayLike,
        counts: ArrayLike,
        time: ArrayLike | None = None,
        *,
        dims: ArrayLike | None = None,
        reverse: str | None = None,
        handedness: str = "plus",
        shot_noise: bool = True,
    ) -> Self:
        """Projectors counted one at a time, each for its `time`.

        They are labels such as "HV", kets of shape (rows, d), or each qubit's ket, (rows, n, 2). Kets
        are normalised here. `dims` gives the subsystems' dimensions where they are not qubits.
        """
        conventions = Conventions(reverse, handedness)
        tally = projector_tally(kets_or_labels, counts, time, dims, conventions)
        return cls.from_tally(tally, conventions, shot_noise)

    @classmethod
    def from_effects(
        cls,
        effects: ArrayLike,
        counts: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
        dims: ArrayLike | None = None,
        shot_noise: bool = True,
    ) -> Self:
        """Any positive matrices, shape (rows, d, d).

        Rows with the same entry in `groups` are all the outcomes of one setting (multinomial). Without
        `groups` each row was counted alone, for its `time` (Poisson).
        """
        return cls.from_tally(effects_tally(effects, counts, groups, time, dims), Conventions(), shot_noise)

    @classmethod
    def from_process(
        cls,
        inputs: Sequence[Any] | Array,
        counts: Sequence[Any] | Array,
        *,
        reverse: str | None = None,
        handedness: str = "plus",
        shot_noise: bool = True,
    ) -> Self:
        """Process tomography. `inputs` lists the states sent in: ket labels, kets or density matrices.

        `counts` has a Pauli table for each, shape (inputs, 3ⁿ, 2ⁿ), or is a list with any `Counts` for each.
        """
        conventions = Conventions(reverse, handedness)
        if isinstance(inputs, str):
            raise expected('a list of input states, such as ["H", "V", "D", "R"]', inputs)
        if not hasattr(inputs, "__len__") or not hasattr(counts, "__len__"):
            raise DataError("expected a list of input states, and counts for each")
        if not 0 < len(inputs) == len(counts):
            raise DataError(f"expected counts for each of {len(inputs)} inputs, got {len(counts)}")
        if isinstance(counts, list | tuple) and all(isinstance(part, Counts) and not part.inputs for part in counts):
            if any(each.counting for each in counts):
                raise DataError("apply backgrounds and efficiencies to the whole process, with with_apparatus")
            parts = [Tally(each.measurement, each.counts, each.exposure, each.coverage) for each in counts]
            shot_noise = shot_noise and all(each.shot_noise for each in counts)
        else:
            grid, tables, _, _ = pauli_tally(counts, conventions, leading=1)
            parts = [Tally(grid, table) for table in tables]
        tally = process_tally(list(inputs), parts, conventions)
        return cls.from_tally(tally, conventions, shot_noise, len(tally.measurement.dims) // 2)

    @classmethod
    def from_tally(cls, tally: Tally, conventions: Conventions, shot_noise: bool, inputs: int = 0) -> Self:
        """What every constructor and reader ends in. It refuses outcomes that are plainly reversed."""
        counts = tally.counts
        shot_noise = shot_noise and (counts.dtype == np.float32 or bool((counts == counts.round()).all()))
        notes: tuple[str, ...] = ()
        evidence = reversed_reading_wins(tally, shot_noise, inputs)
        if evidence:
            finding = (
                "the bases contradict each other, and agree far better with each outcome read the other way "
                "round (χ² {:,.4g} against {:,.4g}, on {:,} degrees of freedom)".format(*evidence)
            )
            if conventions.reverse is None:
                raise DataError(
                    f"{finding}. Qiskit prints qubit 0 last. If the outcomes came from there, use "
                    '--reverse outcomes (in Python, reverse="outcomes"); if it is the bases that list qubit 0 '
                    "last, --reverse bases. To insist on the order as written, use --reverse none"
                )
            notes = (f"With --reverse {conventions.reverse}, {finding}.",)
        return cls(*tally, shot_noise=shot_noise, conventions=conventions, notes=notes, inputs=inputs)

    @property
    def dims(self) -> tuple[int, ...]:
        """The dimension of each subsystem."""
        return self.measurement.dims

    @property
    def qubits(self) -> int | None:
        """The number of qubits (that a process acts on), or None if some subsystem is not one."""
        return len(self.dims) - self.inputs if set(self.dims) == {2} else None

    @cached_property
    def total(self) -> float:
        """The sum of all counts."""
        return float(self.counts.sum(dtype=float))

    @cached_property
    def setting_totals(self) -> Array:
        """The sum of the counts in each setting of `measurement`."""
        return self.measurement.per_setting(self.counts)

    @property
    def settings(self) -> int:
        """How many bases, groups or projectors were measured."""
        return int(np.count_nonzero(self.setting_totals if self.exposure is None or self.own_rates else self.exposure))

    def __repr__(self) -> str:
        statistics = "multinomial" if self.exposure is None else "Poisson"
        return f"<Counts: dims {self.dims}, {self.total:,.10g} in {self.settings:,} settings, {statistics}>"

    @cached_property
    def likelihood(self) -> Likelihood:
        """The likelihood of a density matrix, or of a Choi matrix over its trace, as a batch of one."""
        data = self._on_grid() if self._grid_is_faster(self.measurement.rows) else self
        return (ChannelLikelihood if self.inputs else Likelihood)(
            data.measurement, data.counts[None], data.exposure, data.coverage, data.counting
        )

    @cached_property
    def counting(self) -> Counting | None:
        """The model of the means, where they are not simply proportional to t_k p_k."""
        if self.exposure is None or (self.background is None and not self.own_rates):
            return None
        background = np.zeros(len(self.counts)) if self.background is None else self.background
        return Counting(self.measurement, self.exposure, background, self.own_rates)

    def at_rates_of(self, rho: Array) -> "Counts":
        """With each setting's own source rate fixed at its likeliest value for `rho`."""
        if self.counting is None or not self.own_rates:
            return self
        return replace(self, exposure=self.counting.gains(self.measurement.forward(rho), self.counts), own_rates=False)

    @property
    def tabulated(self) -> "Counts":
        """The same data with a row for every outcome of every setting, seen or not."""
        return self._with_unseen_outcomes or self

    @cached_property
    def frame(self) -> Frame:
        """The linear algebra of the rows of `tabulated`."""
        data = self.tabulated
        if data.exposure is not None:
            return Frame(data.measurement, None if data.exposure.all() else data.exposure > 0)
        totals = data.setting_totals
        return Frame(data.measurement, None if totals.all() else data.measurement.per_row(totals) > 0)

    def determines(self, observable: Array) -> bool:
        """Whether the measured settings fix Tr(Oρ). An unknown source rate must be fixed too."""
        return self.frame.determines(observable) and self.frame.determines(np.eye(len(observable)))

    def row_label(self, row: int) -> tuple[str, str]:
        """A row's setting and outcome, as a table would have them."""
        product = self.measurement if isinstance(self.measurement, Product) else (self.raw or self).measurement
        if not isinstance(product, Product) or product.rows != self.measurement.rows:
            product = self.measurement
            return (f"row {row}", "") if self.exposure is not None else (f"group {product.setting[row]}", f"row {row}")
        settings, outcomes = (part[0] for part in product.settings_and_outcomes(np.array([row])))
        names = [qubit.names[setting] for qubit, setting in zip(product.qubits, settings, strict=True)]
        setting = "".join(names[: self.inputs]) + " → " * bool(self.inputs) + "".join(names[self.inputs :])
        return setting, "".join(map(str, outcomes[self.inputs :])) if product.bases else ""

    def reduced(self, qubits: Sequence[int]) -> "Counts":
        """The data of some qubits alone, in the order given. It needs whole bases of a state."""
        product = self.measurement
        chosen = checked_subsystems(qubits, len(self.dims))
        if self.inputs or self.exposure is not None or not isinstance(product, Product):
            raise DataError(f"cannot reduce these counts to some of the qubits: {self._why_irreducible()}")
        kept = [product.qubits[qubit] for qubit in chosen]
        confusion = self.confusion
        if confusion is not None:
            confusion = Confusion(
                confusion.matrices[chosen], None if confusion.shots is None else confusion.shots[chosen]
            )
        numbers, out_of = self.part or (range(len(self.dims)), len(self.dims))
        raw = self.raw.reduced(chosen) if self.raw and self.raw.exposure is None else None
        part = replace(self, confusion=confusion, raw=raw, part=Part(tuple(numbers[q] for q in chosen), out_of))
        if isinstance(product, Grid):
            tensor = np.moveaxis(self.counts.reshape(product.shape), chosen, range(len(chosen)))
            return part._with(Tally(Grid(kept), tensor.sum(tuple(range(len(chosen), tensor.ndim)), float).ravel()))
        assert isinstance(product, Rows)
        return part._with(tally_rows(kept, product.table[:, chosen], self.counts, None))

    def _why_irreducible(self) -> str:
        if self.inputs:
            return "they describe a process"
        if self.confusion is not None and self.confusion.is_joint:
            return "a joint readout matrix ties the qubits together. Give one for each qubit, or calibrate fewer states"
        if not isinstance(self.measurement, Product):
            return "their effects are not products of one-qubit effects"
        if self.counting is not None:
            return "with backgrounds, efficiencies or unequal times, an outcome's rate depends on all the qubits"
        return "they were counted one at a time. If the projectors make up whole bases, add --rate-per-basis"

    def with_shots(self, shots: object) -> "Counts":
        """Frequencies or probabilities as the counts of `shots` shots in each basis."""
        if self.exposure is not None or self.shot_noise:
            raise DataError("shots has an effect only on frequencies or probabilities of whole bases")
        return replace(self, counts=self.frequencies() * whole_number("shots", shots, 1), shot_noise=True)

    def frequencies(self) -> Array:
        """Each row's count over its setting's total, or its signal over its exposure; 0 where not measured."""
        if self.exposure is not None:
            signal = self.counts if self.background is None else self.counts - self.background
            return signal / np.where(self.exposure > 0, self.exposure, 1)
        shares = self.measurement.per_row(1 / np.where(self.setting_totals > 0, self.setting_totals, 1))
        shares *= self.counts
        return shares

    @cached_property
    def _with_unseen_outcomes(self) -> "Counts | None":
        seen = self.measurement
        if not isinstance(seen, Rows):
            return None
        outcomes = 1 if self.exposure is not None else prod(max(qubit.sizes) for qubit in seen.qubits)
        rows = min(prod(seen.shape), self.settings * outcomes)
        if self._grid_is_faster(rows):
            return self._on_grid()
        if self.exposure is not None:
            return None
        require_memory(rows * (64 + 4 * len(self.dims)), f"listing all {rows:,} outcomes")
        unseen = seen.with_unseen_outcomes().table
        counts = np.concatenate([self.counts, np.zeros(len(unseen))])
        return self._with(tally_rows(seen.qubits, np.concatenate([seen.table, unseen]), counts, None))

    def _grid_is_faster(self, rows: int) -> bool:
        """A listed row costs about 2ⁿ operations, and a row of the grid a few."""
        if not isinstance(self.measurement, Rows):
            return False
        return prod(self.measurement.shape) <= min(_LARGEST_SPARSE_GRID, rows * self.measurement.dimension)

    def _on_grid(self) -> "Counts":
        rows = self.measurement
        assert isinstance(rows, Rows)
        require_memory(4 * Grid(rows.qubits).workspace, "a table of all outcomes")
        grid = Grid(rows.qubits)
        return self.moved(grid, slice(None), grid.find(rows.table))

    def moved(self, measurement: Measurement, rows: Array | slice, places: Array) -> "Counts":
        """Some `rows`, with all that they hold, at `places` in another measurement."""
        columns = {"counts": self.counts, "exposure": self.exposure, "background": self.background}
        placed: dict[str, Any] = {
            k: v if v is None else np.bincount(places, v[rows], measurement.rows) for k, v in columns.items()
        }
        return replace(self, measurement=measurement, **placed)

    def _with(self, tally: Tally) -> "Counts":
        return replace(self, measurement=tally.measurement, counts=tally.counts, exposure=tally.exposure)
