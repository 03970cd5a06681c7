"""The same counts seen another way: as whole bases, as one basis, as one four-outcome POVM, or split in two."""

from dataclasses import replace

import numpy as np

from ketfit.arrays import Array, trace
from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.data.tally import tally_rows
from ketfit.errors import DataError
from ketfit.measurement.base import Relaid
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.product import Product, row_places
from ketfit.measurement.qubit import POVM_TABLE, QubitEffects, basis_effects

_MOST_BASES = 0.9  # of the distinct bases that random draws would give: fewer mean that shots share them
_EVEN_WITHIN = 8  # times √shots, which is over five deviations of a letter's tripled count
_OTHERS = "The methods mle, rbm-purified and rbm-complex take any data, and purified-mps any bases of many qubits"


def whole_bases(data: Counts) -> Counts | None:
    """Rows that were counted one at a time, gathered into bases; None if they hold no whole basis.

    Rows outside a whole basis are dropped. Within one, counts are scaled to its shortest exposure.
    """
    if data.noise.fixes_totals:
        return data
    grouped = (
        None if data.noise.background_counts is not None else grouped_in_bases(data.with_noise(data.noise, data.counts))
    )
    if grouped is None:
        return None
    measurement = grouped.measurement
    exposure = grouped.noise.exposures(grouped.counts)
    shortest = measurement.per_row(measurement.to_table(exposure).min(axis=1))
    scaled = grouped.counts * shortest / np.where(shortest > 0, exposure, 1)
    return data.with_noise(Multinomial(measurement, shot_noise=data.shot_noise), scaled) if scaled.any() else None


def grouped_in_bases(data: Counts) -> Counts | None:
    """Poisson data with their nominal projectors gathered into settings, less the rows that are in no whole one."""
    nominal = data.setup.nominal
    product = nominal.measurement
    if not isinstance(product, Product):
        return None
    regrouped = [(q, np.arange(len(q))) if k < data.inputs else _regroup(q) for k, q in enumerate(product.qubits)]
    qubits = [qubit for qubit, _ in regrouped]
    rows = np.flatnonzero(nominal.exposures(data.counts))
    table = np.stack([place[column] for (_, place), column in zip(regrouped, product.index(rows).T, strict=True)], 1)
    paired = (table >= 0).all(axis=1)
    if not paired.any():
        return None
    grouped, place = row_places(qubits, table[paired])
    settings, _ = grouped.settings_and_outcomes(place)
    sizes = np.prod([np.array(q.sizes, float)[column] for q, column in zip(qubits, settings.T, strict=True)], axis=0)
    whole = np.bincount(grouped.setting[place])[grouped.setting[place]] == sizes
    return data.moved(rows[paired][whole], Relaid(grouped, place[whole])) if whole.any() else None


def reference_basis(data: Counts) -> Counts:
    """The part of `data` in which every qubit was measured in Z."""
    return _required(_reference_basis(data))


def why_no_reference_basis(data: Counts) -> str | None:
    found = _reference_basis(data)
    return found if isinstance(found, str) else None


def _reference_basis(data: Counts) -> Counts | str:
    """The view, or why there is none."""
    wanted = "shots with every qubit in the Z basis"
    grouped = _as_seen(data, wanted)
    if isinstance(grouped, str):
        return grouped
    seen = Shots.of(grouped)
    columns = zip(seen.product.qubits, seen.table.T, strict=True)
    bits = np.stack([_match(qubit.effects, POVM_TABLE[2, :2])[column] for qubit, column in columns], axis=1)
    in_z = (bits >= 0).all(axis=1)
    if not in_z.any():
        return f"this model needs {wanted}, and there are none. {_OTHERS}"
    return _with_rows(data, [basis_effects("Z")] * len(data.factors), bits[in_z], seen.counts[in_z])


def four_outcomes(data: Counts) -> Counts:
    """`data` as shots of one four-outcome POVM per qubit.

    Pauli bases become the Pauli-4 POVM: every basis gets the same weight, and the -1 outcomes are merged.
    """
    return _required(_four_outcomes(data))


def why_no_four_outcomes(data: Counts) -> str | None:
    found = _four_outcomes(data)
    return found if isinstance(found, str) else None


def _four_outcomes(data: Counts) -> Counts | str:
    wanted = "a four-outcome POVM on each qubit, or every Pauli basis, or a fresh random one for each shot"
    grouped = _as_seen(data, wanted)
    if isinstance(grouped, str):
        return grouped
    seen = Shots.of(grouped)
    qubits = []
    columns = []
    bases = 1
    counts = seen.counts
    for qubit, column in zip(seen.product.qubits, seen.table.T, strict=True):
        six = _match(qubit.effects, POVM_TABLE[:3, :2].reshape(6, 2, 2))
        if qubit.sizes == (4,) and np.linalg.matrix_rank(qubit.born) == 4:
            qubits.append(qubit)
            columns.append(column)
        elif sorted(six) == list(range(6)):
            qubits.append(basis_effects("F"))
            columns.append(np.array([0, 3, 1, 3, 2, 3], np.uint8)[six][column])
            bases *= 3
        else:
            return f"this model needs {wanted}. {_OTHERS}"
    if grouped.settings == bases:
        counts = grouped.frequencies()[np.flatnonzero(grouped.counts)] * (grouped.total / bases)
    elif not _look_random(seen, -bases * np.expm1(-grouped.total / bases), grouped.settings):
        return f"this model needs {wanted}; these data have {grouped.settings:,} of the bases. {_OTHERS}"
    return _with_rows(data, qubits, np.stack(columns, axis=1), counts)


def split(data: Counts, held_share: float, rng: np.random.Generator) -> tuple[Counts, Counts]:
    """Each event goes to the second part with probability `held_share`, and to the first otherwise."""
    whole = np.floor(data.counts).astype(np.int64)
    held = rng.binomial(whole, held_share) + (data.counts - whole) * held_share
    if not 0 < held.sum() < data.total:
        raise DataError("there are too few counts to hold some out")
    kept = data.with_noise(data.noise.thinned(1 - held_share), data.counts - held)
    return kept, data.with_noise(data.noise.thinned(held_share), held)


def _as_seen(data: Counts, wanted: str) -> Counts | str:
    """Whole bases of single qubits, for a model of the outcomes themselves; or why there are none."""
    if data.setup.detection.mixes_outcomes or data.noise.background_counts is not None:
        return f"this model learns the outcomes as seen, so it cannot allow for the apparatus. {_OTHERS}"
    grouped = whole_bases(data)
    if grouped is None or not isinstance(grouped.measurement, Product):
        return f"this model needs {wanted}. {_OTHERS}"
    return grouped


def _required(view: Counts | str) -> Counts:
    if isinstance(view, str):
        raise DataError(view)
    return view


def _with_rows(data: Counts, qubits: list[QubitEffects], table: Array, counts: Array) -> Counts:
    tally = tally_rows(qubits, table, counts, None)
    return data.with_noise(replace(tally.noise, shot_noise=data.shot_noise), tally.counts)


def _match(effects: Array, known: Array) -> Array:
    """For each of `effects`, its place among `known`, or -1."""
    same = np.abs(effects[:, None] - known).max(axis=(2, 3)) < 1e-9
    return np.where(same.any(axis=1), same.argmax(axis=1), -1).astype(np.int16)


def _look_random(seen: Shots, expected_bases: float, bases: int) -> bool:
    """Whether each shot could have had a basis of its own, drawn uniformly."""
    total = seen.total
    shares = [qubit.per_setting(seen.histogram([q])) * len(qubit.sizes) for q, qubit in enumerate(seen.product.qubits)]
    are_even = np.abs(np.concatenate(shares) - total).max() < _EVEN_WITHIN * np.sqrt(total)
    return bool(bases > _MOST_BASES * expected_bases and are_even)


def _regroup(qubit: QubitEffects) -> tuple[QubitEffects, Array]:
    """The qubit's effects that form POVMs, and for each old effect its new place, or -1."""
    if max(qubit.sizes) > 1:
        return qubit, np.arange(len(qubit))
    total = qubit.effects.sum(axis=0)
    partner = _match(np.eye(2) - qubit.effects, qubit.effects)
    if len(qubit) == 4 and (partner < 0).all() and np.allclose(total, trace(total) / 2 * np.eye(2), atol=1e-6):
        return QubitEffects(qubit.effects * 2 / trace(total), ("[POVM]",), (4,)), np.arange(4)
    axis = np.abs(qubit.born[:, 1:]).argmax(axis=1)
    plus = np.flatnonzero((partner >= 0) & (qubit.born[np.arange(len(qubit)), 1 + axis] > 0))
    plus = plus[np.sort(np.unique(partner[plus], return_index=True)[1])]  # of equal effects, the first is paired
    order = np.stack([plus, partner[plus]], axis=1).ravel()
    place = np.full(len(qubit), -1)
    place[order] = np.arange(len(order))
    pauli = _match(qubit.effects[plus], POVM_TABLE[:3, 0])
    names = tuple("XYZ"[p] if p >= 0 else f"[{k}]" for k, p in enumerate(pauli))
    plates = None if qubit.plates is None else qubit.plates[order]
    return QubitEffects(qubit.effects[order], names, (2,) * len(plus), plates), place
