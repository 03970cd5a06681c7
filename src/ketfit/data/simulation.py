"""Counts drawn from a known state."""

from collections.abc import Iterable, Sequence
from typing import TypeGuard

import numpy as np

from ketfit.arrays import Array, numeric, unique_rows
from ketfit.data.counts import Counts
from ketfit.data.outcomes import basis_letters, outcome_tally
from ketfit.data.pieces import drawn_in_pieces
from ketfit.data.provenance import Provenance
from ketfit.data.qudits import QUDIT_POVMS, checked_dims, qudit_design
from ketfit.data.rotations import Rotations, haar_turns
from ketfit.data.tally import Tally, checked_counts, letter_codes, tally_rows
from ketfit.errors import DataError, expected, one_of, whole_number
from ketfit.limits import require_memory
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.noise.poisson import Poisson
from ketfit.measurement.product import Grid
from ketfit.measurement.qubit import BASIS_LETTERS, POVM_TABLE, basis_effects, label_effects
from ketfit.measurement.setup import Setup
from ketfit.quantum.conventions import KET_LETTERS, Conventions, projector, qubit_dims
from ketfit.quantum.mps import Chain, white_chain
from ketfit.quantum.space import Space
from ketfit.quantum.stabilisers import StabiliserState
from ketfit.quantum.states import noise_operators
from ketfit.toolkits.incoming import subsystems

_BASES_OF_POVM = {"pauli": "XYZ", "pauli-6": "XYZ", "pauli-4": "F", "tetrahedral": "T"}
_AXIS_BYTES = 1000  # for its turn, its effects and their pieces
MOST_SHOTS = 10**15  # a double holds every count up to there
POVM_NAMES = (*_BASES_OF_POVM, "projectors", "haar")
_SAMPLED_BOND = 16  # beyond it, a stabiliser state is sampled faster a basis at a time than as a chain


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
    if "haar" in names:
        turns, each = _haar_settings(names, bases, shots, rng)
        firsts = Rotations(turns, np.arange(len(turns)), np.zeros(turns.shape[:2], np.uint8))
        return simulated(tally_rows(*firsts.columns(Conventions()), np.full(len(turns), each, float), None)).tabulated
    letters = [_BASES_OF_POVM[name] for name in names]
    if bases is None:
        grid = Grid([basis_effects(each) for each in letters])
        require_memory(5 * grid.workspace, f"simulating every basis of {qubits} qubits", "Ask for fewer bases")
        counts = np.zeros(grid.shape)
        counts[np.ix_(*(qubit.first for qubit in grid.qubits))] = shots
        return simulated(Tally(Multinomial(grid), counts.ravel()))
    codes, repeats = chosen_bases(letters, bases, rng)
    return simulated(outcome_tally(codes, np.zeros_like(codes), repeats * float(shots), Conventions())).tabulated


def design_of_qudits(dims: object, povm: object, shots: int, process: bool = False) -> Counts:
    """The same for qudits. "pauli", which is the default for qubits, stands for their own default."""
    sizes = checked_dims(dims)
    if not isinstance(povm, str | None):
        raise expected(f"povm to be one of {', '.join(QUDIT_POVMS)} with dims", type(povm).__name__)
    return simulated(qudit_design(sizes, None if povm == "pauli" else povm, shots, process), len(sizes) * process)


def chain_shots(
    chain: Chain,
    noise: tuple[str, float],
    povm: str | Sequence[str],
    bases: int | Sequence[str] | None,
    shots: int,
    rng: np.random.Generator,
) -> Counts:
    """Shots of a chain behind `noise`, a model and its strength. With no `bases`, each shot has a random one."""
    names = _povm_names(povm, len(chain))
    if "projectors" in names:
        raise DataError(f"the 6ⁿ projectors of {len(chain)} qubits are too many to count one at a time")
    if "haar" in names:
        turns, each = _haar_settings(names, bases, shots, rng)
        _require_room(len(turns) * each, len(chain))
        setting = np.repeat(np.arange(len(turns)), each)
        effects = projector(turns.conj()).reshape(-1, 2, 2, 2)
        outcomes = _sampled(chain, noise, effects, len(chain) * setting[:, None] + np.arange(len(chain)), rng)
        columns = Rotations(turns, setting, outcomes).columns(Conventions())
        return simulated(tally_rows(*columns, np.ones(len(setting)), None))
    codes, repeats = chosen_bases([_BASES_OF_POVM[name] for name in names], shots if bases is None else bases, rng)
    repeats = repeats * (1 if bases is None else shots)
    _require_room(repeats.sum(dtype=float), len(chain))
    codes = np.repeat(codes, repeats, axis=0)
    outcomes = _sampled(chain, noise, POVM_TABLE, codes, rng)
    return simulated(outcome_tally(codes, outcomes, np.ones(len(codes)), Conventions()))


def _sampled(chain: Chain, noise: tuple[str, float], effects: Array, choices: Array, rng: np.random.Generator) -> Array:
    """As `Chain.sample`, behind the noise."""
    model, strength = noise
    kraus = np.eye(2)[None] if model == "white" else noise_operators(model, strength)
    is_pauli = effects is POVM_TABLE and choices.max() < 3
    if isinstance(chain, StabiliserState) and is_pauli and chain.bond > _SAMPLED_BOND:
        outcomes = chain.sample_paulis(choices, kraus, rng)
    else:
        outcomes = (chain if model == "white" else chain.with_noise(kraus)).sample(effects, choices, rng)
    lost = rng.random(len(choices)) < strength * (model == "white")
    outcomes[lost] = white_chain(len(chain)).sample(effects, choices[lost], rng)
    return outcomes


def _haar_settings(names: list[str], bases: object, shots: int, rng: np.random.Generator) -> tuple[Array, int]:
    """The turns, and the shots in each. With no number of `bases`, each shot has its own."""
    if set(names) != {"haar"}:
        raise DataError("haar turns every qubit, so it goes with no other POVM")
    settings = shots if bases is None else whole_number("bases, with haar axes,", bases, 1)
    require_memory(_AXIS_BYTES * settings * len(names), f"{settings:,} random settings")
    return haar_turns(settings, len(names), rng), 1 if bases is None else shots


def _require_room(shots: float, qubits: int) -> None:
    require_memory(int(shots) * (64 + 16 * qubits), f"{shots:,.0f} shots")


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


def turned_bases(qubits: int, count: object, turned: int, rng: np.random.Generator) -> list[str]:
    """`count` labels, each with X or Y on `turned` random qubits and Z on the rest."""
    count = whole_number("bases", count, 1)
    if whole_number("turned", turned) > qubits:
        raise expected(f"turned to be at most the {qubits} qubits", turned)
    require_memory(count * (100 + 24 * qubits), f"{count:,} bases")
    is_turned = rng.permuted(np.tile(np.arange(qubits) < turned, (count, 1)), axis=1)
    return ["".join(row) for row in np.where(is_turned, rng.choice(list("XY"), is_turned.shape), "Z").tolist()]


def simulated(tally: Tally, inputs: int = 0) -> Counts:
    return Counts(Setup(Space(tally.measurement.dims, inputs), tally.noise), tally.counts, Provenance(simulated=True))


def draw(design: Counts, rho: Array, rng: np.random.Generator, rate: float | None = None) -> Counts:
    """Counts from ρ for tabulated `design`, with about its totals.

    A `rate` gives rows that are counted one at a time the means rate × time × probability instead.
    """

    def counts_of(piece: Counts) -> Array:
        noise = piece.noise
        probabilities = piece.measurement.forward(rho)
        is_free = rate is not None and not noise.fixes_totals
        totals = rate * noise.exposures(piece.counts) * probabilities if is_free else piece.counts
        return noise.draw(probabilities, totals, rng)

    counts = drawn_in_pieces(design, counts_of)
    counts = counts if counts.dtype.kind == "f" else checked_counts(counts)
    if not counts.any():
        raise DataError("no event was drawn; ask for more shots")
    return design.with_counts(counts).with_provenance(simulated=True, source=None, notes=())


def resample(data: Counts, rng: np.random.Generator) -> Counts:
    """Counts drawn from the measured frequencies."""
    return data.with_counts(data.noise.resample(data.counts, rng))


def generator(seed: int) -> np.random.Generator:
    """The random numbers of a simulated experiment: a stream apart from the one that draws a random state."""
    return np.random.default_rng([whole_number("seed", seed), 1])
