"""`Counts`: what was measured, what was seen, and where it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ketfit.arrays import Array, checked_subsystems, frozen
from ketfit.data.analysers import bloch_tally
from ketfit.data.bit_order import checked_order
from ketfit.data.inputs import process_tally, shared_apparatus
from ketfit.data.mode_constructors import ModeConstructors
from ketfit.data.modes import ModeData, with_levels
from ketfit.data.outcomes import checked_shots, outcome_tally, pauli_tally
from ketfit.data.projectors import effects_tally, projector_tally
from ketfit.data.provenance import Provenance, Source, Subset
from ketfit.data.repeats import Pooling, Repeats
from ketfit.data.rotations import Rotations
from ketfit.data.spectators import with_mixed_spectators
from ketfit.data.tally import Tally, are_whole, checked_column, tally_rows
from ketfit.errors import DataError, expected, for_user, option, whole_number
from ketfit.limits import DENSE_FIT_COST, DENSE_INTERVAL_COST, MAX_EVENTS, MODE_INTERVAL_DIMENSION
from ketfit.measurement.base import Measurement, Relaid
from ketfit.measurement.channel_likelihood import ChannelLikelihood
from ketfit.measurement.detection import Part
from ketfit.measurement.inversion import Frame
from ketfit.measurement.likelihood import Likelihood, StateLikelihood
from ketfit.measurement.noise.base import Noise, placed
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import STANDARD_EFFECTS
from ketfit.measurement.setup import Setup
from ketfit.quantum.conventions import Conventions
from ketfit.quantum.space import CutOff, Space


@dataclass(frozen=True, eq=False, repr=False)
class Counts(ModeConstructors):
    """Measurement data. Build it with `ketfit.read`, `ketfit.simulate` or a `from_` method.

    Args:
        setup: The space, the nominal settings and the apparatus. They give `measurement` and `noise`.
        counts: One entry for each row of `measurement`.
        provenance: Where the data came from, and how they were read.
        repeats: How far rows that came more than once scattered, before they were added.
        leaked: For each row, shots that were left out because they leaked. Only a setting's sum has a meaning.

    >>> import ketfit as kf
    >>> kf.Counts.from_pauli([[60, 40], [70, 30], [80, 20]])
    <Counts: 1 qubit, 300 counts in 3 bases (multinomial)>
    """

    setup: Setup
    counts: Array
    provenance: Provenance = field(default_factory=Provenance)
    repeats: Repeats | None = None
    leaked: Array | None = None

    def __post_init__(self) -> None:
        frozen(self.counts)

    @classmethod
    def from_pauli(
        cls, counts: ArrayLike, *, reverse: str | None = None, handedness: str = "plus", shot_noise: bool = True
    ) -> Self:
        """A table with every Pauli basis.

        Args:
            counts: Shape (3ⁿ, 2ⁿ): rows XX, XY, XZ, YX, ..., and columns 00, 01, 10, ... A row of zeros is a basis
                that was not measured.
            reverse: The labels to read from right to left: "outcomes", "bases", "both", or "none" to insist on them
                as written.
            handedness: "minus" takes R, the outcome 0 of Y, as (H - iV)/√2.
            shot_noise: False marks whole numbers as intensities.

        >>> import ketfit as kf
        >>> kf.Counts.from_pauli([[60, 40], [70, 30], [80, 20]]).total
        300.0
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
        pool: bool = False,
    ) -> Self:
        """One shot a row, or several.

        Args:
            bases: Shape (shots, n), with 0, 1, 2 for X, Y, Z; or a list of labels such as "XZT", which may use T
                (tetrahedral) and F (Pauli-4); or one label for all rows.
            outcomes: Shape (shots, n), with 0 for the +1 eigenvector; or a list of strings such as "013".
            counts: How many shots each row stands for.
            reverse, handedness, shot_noise: As in `from_pauli`.
            pool: Add rows that repeat even if they contradict each other.

        >>> import ketfit as kf
        >>> kf.Counts.from_shots(["ZX", "ZX", "YY"], ["01", "00", "11"]).settings
        2
        """
        conventions = Conventions(reverse, handedness)
        codes, digits = checked_shots(bases, outcomes)
        weights = np.ones(len(codes)) if counts is None else checked_column(counts, len(codes), "outcome")
        pooling = None if counts is None else Pooling(shot_noise and are_whole(weights), pool)
        return cls.from_tally(outcome_tally(codes, digits, weights, conventions, pooling), conventions, shot_noise)

    @classmethod
    def from_rotations(
        cls, turns: ArrayLike, outcomes: ArrayLike, *, reverse: str | None = None, handedness: str = "plus"
    ) -> Self:
        """Shots along any axes. Time and memory are linear in the shots.

        Args:
            turns: Shape (settings, n, 2, 2): the unitary on each qubit before it is read in Z.
            outcomes: Bits of shape (settings, shots, n). For unequal shots, a list with an array (shots, n) for each
                setting.
            reverse, handedness: As in `from_pauli`. The turns count as the bases.

        >>> import ketfit as kf
        >>> turn = [[0.6, 0.8], [-0.8, 0.6]]
        >>> kf.Counts.from_rotations([[turn, turn]], [[[0, 1], [0, 0], [0, 1]]]).total
        3.0
        """
        conventions = Conventions(reverse, handedness)
        qubits, table = Rotations.checked(turns, outcomes).columns(conventions)
        return cls.from_tally(tally_rows(qubits, table, np.ones(len(table)), None), conventions, shot_noise=True)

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
        pool: bool = False,
    ) -> Self:
        """Projectors counted one at a time, from a source of unknown rate.

        Args:
            kets_or_labels: Labels such as "HV", kets of shape (rows, d), or each qubit's ket, (rows, n, 2). Kets are
                normalised here.
            counts: One for each projector.
            time: For how long each was counted; 1 unless given.
            dims: The dimension of each subsystem, for kets of shape (rows, d).
            reverse, handedness, shot_noise: As in `from_pauli`.
            pool: As in `from_shots`.

        >>> import ketfit as kf
        >>> kf.Counts.from_projectors(["H", "V", "D", "R"], [1600, 200, 600, 700], time=[2, 1, 1, 1]).qubits
        1
        """
        conventions = Conventions(reverse, handedness)
        tally = projector_tally(kets_or_labels, counts, time, dims, conventions, Pooling(shot_noise, pool))
        return cls.from_tally(tally, conventions, shot_noise)

    @classmethod
    def from_bloch(cls, vectors: ArrayLike, counts: ArrayLike, time: ArrayLike | None = None) -> Self:
        """Analysers as unit Bloch vectors (x, y, z).

        Args:
            vectors: Shape (rows, n, 3), or for one qubit (rows, 3).
            counts: One for each row, of the outcome along the vectors; or shape (rows, 2ⁿ), with every outcome.
            time: For how long each single count was taken.

        >>> import ketfit as kf
        >>> kf.Counts.from_bloch([[0, 0, 1], [0.6, 0, 0.8]], [[80, 20], [90, 10]]).settings
        2
        """
        return cls.from_tally(bloch_tally(vectors, counts, time), Conventions(), shot_noise=True)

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
        """Any positive matrices.

        Args:
            effects: Shape (rows, d, d).
            counts: One for each effect.
            groups: Rows with the same entry are all the outcomes of one setting (multinomial). Without it each row
                was counted alone (Poisson).
            time: For how long each such row was counted.
            dims: The dimension of each subsystem. Without it, the summary claims nothing about subsystems.
            shot_noise: As in `from_pauli`.

        >>> import ketfit as kf
        >>> kf.Counts.from_effects([[[1, 0], [0, 0]], [[0, 0], [0, 1]]], [80, 20], groups=[0, 0]).settings
        1
        """
        return cls.from_tally(effects_tally(effects, counts, groups, time, dims), Conventions(), shot_noise)

    @classmethod
    def of_modes(cls, found: ModeData) -> Self:
        return cls(found.setup, found.counts, Provenance(notes=found.notes))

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
        """Process tomography.

        Args:
            inputs: The states sent in: ket labels, kets or density matrices.
            counts: A Pauli table for each, shape (inputs, 3ⁿ, 2ⁿ), or a list with any `Counts` for each. An apparatus
                that all of those share carries over, with its errors.
            reverse, handedness, shot_noise: As in `from_pauli`.

        >>> import ketfit as kf
        >>> print(kf.Counts.from_process(list("HVDR"), [kf.simulate(label) for label in "VHDL"]).space)
        a process on 1 qubit
        """
        conventions = Conventions(reverse, handedness)
        if isinstance(inputs, str):
            raise expected('a list of input states, such as ["H", "V", "D", "R"]', inputs)
        if not hasattr(inputs, "__len__") or not hasattr(counts, "__len__"):
            raise DataError("expected a list of input states, and counts for each")
        if not 0 < len(inputs) == len(counts):
            raise DataError(f"expected counts for each of {len(inputs)} inputs, got {len(counts)}")
        if not isinstance(counts, list | tuple) or not all(isinstance(x, Counts) and not x.inputs for x in counts):
            tables = pauli_tally(counts, conventions, leading=1)
            tally = process_tally(list(inputs), [Tally(tables.noise, table) for table in tables.counts], conventions)
            return cls.from_tally(tally, conventions, shot_noise, len(tables.measurement.dims))
        if any(each.leaked is not None for each in counts):
            raise DataError(f"leakage belongs to the whole process; read one table with {option('exclude_leakage')}")
        noises, apparatus = shared_apparatus([each.setup for each in counts])
        parts = [Tally(noise, each.counts, each.space.divided) for noise, each in zip(noises, counts, strict=True)]
        tally = process_tally(list(inputs), parts, conventions)
        scatter = [each.repeats for each in counts if each.repeats is not None]
        tally = tally._replace(repeats=Repeats(*np.sum(scatter, axis=0).tolist()) if scatter else None)
        shot_noise = shot_noise and all(each.shot_noise for each in counts)
        data = cls.from_tally(tally, conventions, shot_noise, len(counts[0].factors))
        for part in apparatus:
            data = data.with_part(part)
        return data.with_provenance(simulated=all(each.simulated for each in counts))

    @classmethod
    def from_tally(cls, tally: Tally, conventions: Conventions, shot_noise: bool, inputs: int = 0) -> Self:
        """What every constructor and reader ends in. It refuses outcomes that are plainly reversed."""
        shot_noise = shot_noise and are_whole(tally.counts)
        if shot_noise and tally.counts.sum(dtype=float) > MAX_EVENTS:
            raise DataError(
                f"expected at most {MAX_EVENTS:g} counts in all. If they are intensities, head their column so"
                f"{for_user('', ', or pass shot_noise=False with arrays')}"
            )
        notes = checked_order(tally, conventions, shot_noise, inputs)
        space = Space(tally.measurement.dims, inputs, tally.divided)
        noise = tally.noise if shot_noise else replace(tally.noise, shot_noise=False)
        return cls(Setup(space, noise), tally.counts, Provenance(conventions, notes=notes), tally.repeats)

    # What the data are.

    @property
    def space(self) -> Space:
        return self.setup.space

    @property
    def dims(self) -> tuple[int, ...]:
        """The dimension of each subsystem that is known to exist."""
        return self.space.dims

    @property
    def factors(self) -> tuple[int, ...]:
        """The Kronecker factors of the fitted matrix; see `Space`."""
        return self.space.factors

    @property
    def inputs(self) -> int:
        """For a process, how many of the `factors` hold the transposed input state."""
        return self.space.inputs

    @property
    def qubits(self) -> int | None:
        """How many qubits were measured; None unless the system is known to be made of qubits."""
        return self.space.qubits

    @property
    def noise(self) -> Noise:
        return self.setup.noise

    @property
    def measurement(self) -> Measurement:
        """The effects as the apparatus makes them."""
        return self.noise.measurement

    @property
    def shot_noise(self) -> bool:
        """False for intensities, frequencies and other values that are not numbers of events."""
        return self.setup.nominal.shot_noise

    @cached_property
    def total(self) -> float:
        """The sum of all counts."""
        return float(self.counts.sum(dtype=float))

    @cached_property
    def settings(self) -> int:
        """How many bases, groups or projectors were measured."""
        return self.noise.settings(self.counts)

    @property
    def apparatus(self) -> tuple[str, ...]:
        """What is allowed for, in words."""
        return tuple(text for part in self.setup.parts for text in part.describe(self.setup.detection, self.total))

    @cached_property
    def raw(self) -> Counts | None:
        """The data without their apparatus; None if they have none."""
        if not self.setup.parts:
            return None
        return self.setup.parts[0].uncorrected or replace(self, setup=replace(self.setup, parts=()))

    @property
    def conventions(self) -> Conventions:
        return self.provenance.conventions

    @property
    def source(self) -> Source | None:
        return self.provenance.source

    @property
    def notes(self) -> tuple[str, ...]:
        return self.provenance.notes

    @property
    def subset(self) -> Subset | None:
        return self.provenance.subset

    @property
    def simulated(self) -> bool:
        return self.provenance.simulated

    def row_label(self, row: int) -> tuple[str, str]:
        """A row's setting and outcome, as a table would have them."""
        nominal = self.setup.nominal
        return nominal.measurement.label(row, self.inputs, nominal.fixes_totals)

    def __str__(self) -> str:
        amount = f"{self.total:,.0f} counts" if self.shot_noise else f"values summing to {self.total:,.6g}"
        if self.space.modes:
            amount = amount if self.shot_noise else "values with no shots"
            settings = f" in {self.settings:,} settings" * (self.settings > 1)
            return f"{self.space}, {amount}{settings} ({self.setup.nominal.measurement.described()})"
        return f"{self.space}, {amount} in {self.noise.describe(self.settings)}"

    def __repr__(self) -> str:
        return f"<Counts: {self}>"

    # What follows from them.

    @cached_property
    def state_likelihood(self) -> StateLikelihood:
        """The likelihood of any positive matrix, as a batch of one."""
        data = self._for_dense_fit
        return data.noise.likelihood(data.counts[None])

    @cached_property
    def likelihood(self) -> Likelihood:
        """What the solver climbs: `state_likelihood`, under the constraint that a channel has."""
        if not self.space.preserves_trace:
            return self.state_likelihood
        data = self._for_dense_fit
        return ChannelLikelihood(self.state_likelihood, self.space.input_size, data.noise.exposures(data.counts))

    def log_likelihood(self, rho: Array) -> Array:
        """Of matrices (..., d, d) with unit trace: states, or Choi matrices over their trace."""
        data = self._for_dense_fit
        probabilities = np.asarray(data.measurement.forward(rho))
        return data.noise.log_likelihood(
            probabilities * self.space.input_size if self.inputs else probabilities, data.counts
        )

    def means(self, rho: Array, counts: Array | None = None) -> Array:
        """The expected counts of `tabulated` data for such matrices, with the totals of `counts` or of the data."""
        return self.noise.means(self.measurement.forward(rho), self.counts if counts is None else counts)

    def frequencies(self) -> Array:
        """Each row's count over its setting's total, or its signal over its exposure; 0 where not measured."""
        return self.noise.frequencies(self.counts)

    @cached_property
    def frame(self) -> Frame:
        """The linear algebra of the rows of `tabulated`."""
        data = self.tabulated
        return Frame(data.measurement, data.noise.measured(data.counts))

    @property
    def has_many_axes(self) -> bool:
        """Whether they are shots of a state along more axes than the named bases have."""
        product = self.measurement
        is_shots = self.shot_noise and self.noise.fixes_totals and not self.inputs
        return is_shots and isinstance(product, Product) and max(product.shape) > STANDARD_EFFECTS

    @property
    def suits_dense_fit(self) -> bool:
        """False for shots along so many axes that a dense fit would take minutes."""
        return not self.has_many_axes or self.measurement.dense_cost <= DENSE_FIT_COST

    @property
    def suits_dense_intervals(self) -> bool:
        """The same for intervals around such a fit, which take many refits."""
        if self.space.modes:
            return self.measurement.dimension <= MODE_INTERVAL_DIMENSION
        return not self.has_many_axes or self.measurement.dense_cost <= DENSE_INTERVAL_COST

    def determines(self, observable: Array) -> bool:
        """Whether the measured settings fix Tr(Oρ). An unknown source rate must be fixed too."""
        return self.frame.determines(observable) and self.frame.determines(np.eye(len(observable)))

    # Other data made from them.

    @property
    def tabulated(self) -> Counts:
        """The same data with a row for every outcome of every setting, seen or not."""
        return self._with_every_outcome or self

    def reduced(self, qubits: Sequence[int]) -> Counts:
        """The data of some qubits alone. It needs whole bases. In a process, the others start maximally mixed.

        Args:
            qubits: Their numbers, in the order that they are to have.

        >>> import ketfit as kf
        >>> kf.simulate("ghz", 3).reduced([2, 0]).qubits
        2
        """
        count = len(self.space.outputs)
        chosen = checked_subsystems(qubits, count)
        inputs = chosen if self.inputs else []
        try:
            parts = tuple(part.of_qubits(chosen) for part in self.setup.parts)
            if not self.noise.fixes_totals:
                raise DataError(
                    "they were counted one at a time. If the projectors make up whole bases and were counted for equal "
                    f"times, use {option('rate_per_basis')}"
                )
            whole = self.setup.nominal.measurement
            counts, note = (
                with_mixed_spectators(whole, self.counts, self.inputs, chosen) if inputs else (self.counts, "")
            )
            measurement, counts = whole.marginal([*inputs, *(self.inputs + q for q in chosen)], counts)
        except DataError as error:
            raise DataError(f"cannot reduce these counts to some of the qubits: {error.reason}") from None
        noise = Multinomial(measurement, shot_noise=self.shot_noise)
        numbers, out_of = self.subset or (range(count), count)
        wires = tuple(self.provenance.wires[q] for q in chosen) if self.provenance.wires else ()
        provenance = replace(self.provenance, subset=Subset(tuple(numbers[q] for q in chosen), out_of), wires=wires)
        space = Space(measurement.dims, len(inputs), cut_off=self.space.cut_off)
        setup = Setup(space, noise, parts, self.setup.angle_error)
        return Counts(setup, counts, provenance, self.repeats).with_notes(*filter(None, [note]))

    def with_shots(self, shots: object) -> Counts:
        """Frequencies or probabilities of whole bases, as counts.

        Args:
            shots: The number of shots behind each basis.

        >>> import ketfit as kf
        >>> kf.Counts.from_pauli([[0.6, 0.4], [0.7, 0.3], [0.8, 0.2]]).with_shots(100).total
        300.0
        """
        if not self.noise.fixes_totals or self.shot_noise:
            raise DataError("shots has an effect only on frequencies or probabilities of whole bases")
        counts = self.frequencies() * whole_number("shots", shots, 1)
        leaked = None if self.leaked is None else self.leaked * counts.sum() / self.total
        return replace(self.with_shot_noise(True), counts=counts, repeats=None, leaked=leaked)

    def with_levels(self, levels: int, cut_off: CutOff = CutOff.CHOSEN) -> Self:
        """For modes: with so many Fock states in each."""
        return replace(self, setup=with_levels(self.setup, levels, cut_off))

    def with_shot_noise(self, shot_noise: bool) -> Self:
        return replace(self, setup=replace(self.setup, nominal=replace(self.setup.nominal, shot_noise=shot_noise)))

    def with_counts(self, counts: Array) -> Counts:
        """Other counts from the same experiment."""
        return Counts(self.setup, counts, self.provenance)

    def with_noise(self, noise: Noise, counts: Array) -> Counts:
        """The same system as `noise` describes it, with no apparatus beside that."""
        return Counts(Setup(self.space, noise, (), self.setup.angle_error), counts, self.provenance)

    def with_part(self, part: Part) -> Self:
        """With one more part in the apparatus. The counts stay as they are."""
        data: Any = self if part.is_local else self.tabulated
        nominal = data.setup.nominal if part.is_local else data.setup.nominal.timed(data.counts)
        data = replace(data, setup=replace(data.setup, nominal=nominal).with_part(part))
        background = data.noise.background_counts
        if background is not None and background.sum() >= self.total:
            raise DataError(
                f"the backgrounds come to {background.sum():,.6g}, which leaves none of the {self.total:,.6g} counts"
            )
        return data

    def with_provenance(self, **changes: Any) -> Self:
        return replace(self, provenance=replace(self.provenance, **changes))

    def with_notes(self, *notes: str) -> Self:
        return self.with_provenance(notes=(*self.notes, *notes)) if notes else self

    def at_rates_of(self, rho: Array) -> Counts:
        """With each setting's own source rate fixed at its likeliest value for `rho`."""
        if not self.noise.has_hidden_rates:
            return self
        return self.with_noise(self.noise.at_rates_of(self.measurement.forward(rho), self.counts), self.counts)

    def moved(self, rows: Array | slice, to: Relaid) -> Counts:
        """Some `rows`, with all that they hold, at their places in another nominal measurement."""
        leaked = None if self.leaked is None else placed(self.leaked, rows, to)
        return replace(self, setup=self.setup.moved(rows, to), counts=placed(self.counts, rows, to), leaked=leaked)

    @cached_property
    def _with_every_outcome(self) -> Counts | None:
        nominal = self.setup.nominal
        whole = nominal.measurement.with_every_outcome() if nominal.fixes_totals else nominal.measurement.faster()
        return None if whole is None else self.moved(slice(None), whole)

    @property
    def _for_dense_fit(self) -> Counts:
        return self._faster or self

    @cached_property
    def _faster(self) -> Counts | None:
        faster = self.setup.nominal.measurement.faster()
        return None if faster is None else self.moved(slice(None), faster)
