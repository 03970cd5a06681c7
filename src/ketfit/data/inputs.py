"""The input states of a process. With them in front, a row's effect on the Choi matrix is ρᵀ ⊗ E."""

from collections.abc import Sequence
from functools import reduce
from typing import cast

import numpy as np

from ketfit.arrays import Array
from ketfit.data.projectors import distinct_effects, label_columns, projector_letters
from ketfit.data.tally import Tally, letter_codes, tally_rows
from ketfit.errors import DataError, expected
from ketfit.limits import require_memory
from ketfit.measurement.detection import Part
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.noise.base import Noise
from ketfit.measurement.noise.multinomial import Multinomial
from ketfit.measurement.noise.poisson import Poisson
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import QubitEffects
from ketfit.measurement.setup import Setup
from ketfit.quantum import metrics
from ketfit.quantum.conventions import KET_LETTERS, Conventions
from ketfit.quantum.states import checked_state, density_matrix, is_state_text, named_state


def input_columns(codes: Array, conventions: Conventions) -> tuple[list[QubitEffects], Array]:
    """Each qubit's transposed states for labels as `codes` (rows, n) into KET_LETTERS, and which each row has."""
    qubits, table = label_columns(codes, conventions)
    return [qubit.conjugated() for qubit in qubits], table


def process_tally(inputs: Sequence[object], parts: Sequence[Tally], conventions: Conventions) -> Tally:
    """One tally from that of each input. Rows stay products of one-qubit effects where they can."""
    first = parts[0]
    dims = first.measurement.dims
    together = first.noise.fixes_totals
    for part in parts:
        if part.measurement.dims != dims or part.noise.fixes_totals != together or not part.noise.is_plain:
            raise DataError("expected the same kind of measurement, of the same size, after every input")
    counts = np.concatenate([part.counts for part in parts])
    time = None if together else np.concatenate([part.noise.exposures(part.counts) for part in parts])
    owner = np.repeat(np.arange(len(parts)), [part.measurement.rows for part in parts])
    divided = all(part.divided for part in parts)
    factored = factored_inputs(inputs, dims, conventions)
    shared = first.measurement
    if factored and isinstance(shared, Product) and all(_alike(part, shared) for part in parts):
        qubits, table = factored
        table = table.astype(np.min_scalar_type(table.max()))
        products = [cast(Product, part.measurement) for part in parts]
        tables = {product: product.index(np.arange(product.rows)) for product in dict.fromkeys(products)}
        rows = np.concatenate([tables[product] for product in products])
        tally = tally_rows([*qubits, *shared.qubits], np.hstack([table[owner], rows]), counts, time)
        return tally._replace(divided=divided)
    size = first.measurement.dimension
    require_memory(48 * len(counts) * size**4, f"{len(counts):,} rows as whole matrices")
    states = np.array([input_state(each, dims, conventions) for each in inputs])[owner]
    effects = np.einsum("kji,kab->kiajb", states, np.concatenate([part.measurement.matrices() for part in parts]))
    settings = np.concatenate([part.measurement.setting for part in parts])
    setting = np.unique(owner * len(counts) + settings, return_inverse=True)[1]
    measurement = Matrices(effects.reshape(len(counts), size**2, -1), dims * 2, setting)
    return Tally(Multinomial(measurement) if time is None else Poisson(measurement, time), counts, divided)


def shared_apparatus(setups: Sequence[Setup]) -> tuple[list[Noise], tuple[Part, ...]]:
    """For the data of each input: the noise model to take, and the parts to apply to the whole process."""
    first = setups[0]
    if all(setup.parts == first.parts for setup in setups) and all(part.suits_any_rows for part in first.parts):
        return [setup.nominal for setup in setups], first.parts
    if any(setup.detection.is_calibrated or setup.error_count or not setup.noise.is_plain for setup in setups):
        raise DataError(
            "these inputs have backgrounds or calibrations of their own. Give the counts without them, and apply one "
            "apparatus to the whole process, with ketfit.with_apparatus"
        )
    return [setup.noise for setup in setups], ()


def factored_inputs(
    inputs: Sequence[object], dims: tuple[int, ...], conventions: Conventions
) -> tuple[list[QubitEffects], Array] | None:
    """As `input_columns`, if every input is a product of qubit states."""
    if set(dims) != {2}:
        return None
    if all(isinstance(each, str) and not each.lower().strip("hvdarlpm01+-") for each in inputs):
        labels = [projector_letters(str(each)) for each in inputs]
        wrong = [label for label in labels if len(label) != len(dims)]
        if wrong:
            raise expected(f"an input of {len(dims)} qubits", wrong[0])
        return input_columns(letter_codes(labels, KET_LETTERS), conventions)
    states = np.array([input_state(each, dims, conventions) for each in inputs])
    marginals = [metrics.reduced(states, dims, [qubit]) for qubit in range(len(dims))]
    if any(
        np.abs(reduce(np.kron, parts) - state).max() > 1e-12 for state, *parts in zip(states, *marginals, strict=True)
    ):
        return None
    return distinct_effects([marginal.conj() for marginal in marginals])


def input_state(state: object, dims: tuple[int, ...], conventions: Conventions) -> Array:
    if isinstance(state, str) and is_state_text(state):
        rho = density_matrix(named_state(state, dims))
        return rho.conj() if conventions.conjugates else rho
    return density_matrix(checked_state(state, int(np.prod(dims))))


def _alike(part: Tally, shared: Product) -> bool:
    product = part.measurement
    return isinstance(product, Product) and all(
        np.array_equal(a.effects, b.effects) for a, b in zip(product.qubits, shared.qubits, strict=True)
    )
