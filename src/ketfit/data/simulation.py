"""Counts drawn from a known state."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import TypeGuard

import numpy as np

from ketfit.arrays import Array, numeric, unique_rows
from ketfit.data.counts import Counts
from ketfit.data.outcomes import basis_letters, outcome_tally
from ketfit.data.provenance import Provenance
from ketfit.data.tally import Tally, letter_codes
from ketfit.errors import DataError, expected, one_of, whole_number
from ketfit.limits import require_memory
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.noise.poisson import Poisson
from ketfit.measurement.product import Grid
from ketfit.measurement.qubit import BASIS_LETTERS, POVM_TABLE, basis_effects, label_effects
from ketfit.measurement.setup import Setup
from ketfit.quantum.conventions import KET_LETTERS, Conventions, qubit_dims
from ketfit.quantum.mps import Chain
from ketfit.quantum.space import Space
from ketfit.toolkits.incoming import subsystems

_BASES_OF_POVM = {"pauli": "XYZ", "pauli-6": "XYZ", "pauli-4": "F", "tetrahedral": "T"}
MOST_SHOTS = 10**15  # a double holds every count up to there
POVM_NAMES = (*_BASES_OF_POVM, "projectors")


def checked_shots(shots: object) -> int:
    whole = whole_number("shots", shots, 1)
    if whole > MOST_SHOTS:
        raise expected(f"at most {MOST_SHOTS:.0e} shots", whole)
    return whole


def is_named(povm: object) -> TypeGuard[str | Sequence[str]]:
    """Whether a user gave a POVM by name, or one for each qubit, and not as effects."""
    return isinstance(povm, str) or (isinstance(povm, Iterable) and all(isinstance(name, str) for name in povm))


def named_design(
    povm: str | Sequence[str], bases: int | Sequence[str] | None, qubits: int, shots: int, rng: np.random.Generator
) -> Counts:
    """Placeholder counts that say what to measure, and hold the shots of each setting."""
    names = _povm_names(povm, qubits)
    if "projectors" in names:
        if set(names) != {"projectors"} or bases is not None:
            raise DataError("projectors are counted one at a time, so they go with no other POVM or bases")
        grid = Grid([label_effects(KET_LETTERS)] * qubits)
        require_memory(6 * grid.workspace, f"simulating {qubits} qubits")
        return simulated(Tally(Poisson(grid, np.ones(grid.rows)), np.zeros(grid.rows)))
    letters = [_BASES_OF_POVM[name] for name in names]
    if bases is None:
        grid = Grid([basis_effects(each) for each in letters])
        require_memory(5 * grid.workspace, f"simulating every basis of {qubits} qubits", "Ask for fewer bases")
        table = np.zeros((prod(map(len, letters)), grid.rows // prod(map(len, letters))))
        table[:, 0] = shots
        return simulated(Tally(Multinomial(grid), grid.from_table(table)))
    codes, repeats = chosen_bases(letters, bases, rng)
    return simulated(outcome_tally(codes, np.zeros_like(codes), repeats * float(shots), Conventions())).tabulated


def chain_shots(
    chain: Chain,
    white: float,
    povm: str | Sequence[str],
    bases: int | Sequence[str] | None,
    shots: int,
    rng: np.random.Generator,
) -> Counts:
    """Shots of a chain mixed with the share `white` of I/d. With no `bases`, each shot has a random one of its own."""
    names = _povm_names(povm, len(chain))
    if "projectors" in names:
        raise DataError(f"the 6ⁿ projectors of {len(chain)} qubits are too many to count one at a time")
    codes, repeats = chosen_bases([_BASES_OF_POVM[name] for name in names], shots if bases is None else bases, rng)
    repeats = repeats * (1 if bases is None else shots)
    require_memory(int(repeats.sum(dtype=float)) * (64 + 8 * len(chain)), f"{repeats.sum(dtype=float):,.0f} shots")
    codes = np.repeat(codes, repeats, axis=0)
    outcomes = chain.sample(POVM_TABLE, codes, rng)
    lost = rng.random(len(codes)) < white
    outcomes[lost] = Chain([np.eye(2)[None, :, :, None]] * len(chain)).sample(POVM_TABLE, codes[lost], rng)
    return simulated(outcome_tally(codes, outcomes, np.ones(len(codes)), Conventions()))


def _povm_names(povm: str | Sequence[str], qubits: int) -> list[str]:
    names = [one_of("povm", name, POVM_NAMES) for name in (povm.split(",") if isinstance(povm, str) else povm)]
    if len(names) not in (1, qubits):
        raise expected(f"one POVM, or one for each of {qubits} qubits", len(names))
    return names * (qubits // len(names))


def effects_design(povm: object, shots: int, of_qubits: bool) -> Counts:
    """The same for one POVM of shape (outcomes, d, d), or several, (settings, outcomes, d, d)."""
    effects = numeric("povm", povm)
    if effects.ndim not in (3, 4) or not effects.size:
        raise expected("a POVM of shape (outcomes, d, d) or (settings, outcomes, d, d)", effects.shape)
    flat = effects.reshape(-1, *effects.shape[-2:])
    groups, outcomes = np.divmod(np.arange(len(flat)), effects.shape[-3])
    dims = subsystems(povm) or (qubit_dims(flat.shape[-1]) if of_qubits else None)
    return Counts.from_effects(flat, np.where(outcomes == 0, shots, 0), groups, dims=dims)


def chosen_bases(letters: Sequence[str], bases: int | Sequence[str], rng: np.random.Generator) -> tuple[Array, Array]:
    """The distinct bases among those listed, or drawn from each qubit's `letters`, and how often each comes."""
    if isinstance(bases, str) or not np.isscalar(bases):
        labels = bases.split(",") if isinstance(bases, str) else bases
        listed = [basis_letters(str(label)) for label in labels]
        if {len(label) for label in listed} != {len(letters)}:
            raise expected(f"bases of {len(letters)} letters each", ",".join(listed))
        codes = letter_codes(listed, BASIS_LETTERS)
    else:
        count = whole_number("bases", bases, 1)
        require_memory(count * (32 + 4 * len(letters)), f"{count:,} bases")
        codes = np.stack([rng.choice(letter_codes([each], BASIS_LETTERS)[0], count) for each in letters], axis=1)
    distinct, place = unique_rows(codes)
    return distinct, np.bincount(place)


def simulated(tally: Tally) -> Counts:
    return Counts(Setup(Space(tally.measurement.dims), tally.noise), tally.counts, Provenance(simulated=True))


def draw(design: Counts, rho: Array, rng: np.random.Generator, rate: float | None = None) -> Counts:
    """Counts from ρ for tabulated `design`, with about its totals.

    A `rate` gives rows that are counted one at a time the means rate × time × probability instead.
    """
    noise = design.noise
    probabilities = design.measurement.forward(rho)
    totals = (
        design.counts if rate is None or noise.fixes_totals else rate * noise.exposures(design.counts) * probabilities
    )
    counts = noise.draw(probabilities, totals, rng)
    if not counts.any():
        raise DataError("no event was drawn; ask for more shots")
    return design.with_counts(counts).with_provenance(simulated=True, source=None, notes=())


def resample(data: Counts, rng: np.random.Generator) -> Counts:
    """Counts drawn from the measured frequencies."""
    return data.with_counts(data.noise.resample(data.counts, rng))


def generator(seed: int) -> np.random.Generator:
    """The random numbers of a simulated experiment: a stream apart from the one that draws a random state."""
    return np.random.default_rng([whole_number("seed", seed), 1])
