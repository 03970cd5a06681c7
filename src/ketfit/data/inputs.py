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
from ketfit.measurement.matrices import Matrices
from ketfit.measurement.product import Product
from ketfit.measurement.qubit import QubitEffects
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
    poisson = first.exposure is not None
    if any(p.measurement.dims != dims or (p.exposure is not None) != poisson or p.coverage is not None for p in parts):
        raise DataError("expected the same kind of measurement, of the same size, after every input")
    counts = np.concatenate([part.counts for part in parts])
    exposure = np.concatenate([np.asarray(part.exposure) for part in parts]) if poisson else None
    owner = np.repeat(np.arange(len(parts)), [part.measurement.rows for part in parts])
    factored = factored_inputs(inputs, dims, conventions)
    if factored and isinstance(shared := first.measurement, Product) and all(_alike(p, shared) for p in parts):
        qubits, table = factored
        products = [cast(Product, part.measurement) for part in parts]
        tables = {product: product.index(np.arange(product.rows)) for product in dict.fromkeys(products)}
        rows = np.concatenate([tables[product] for product in products])
        table = table.astype(np.min_scalar_type(table.max()))
        return tally_rows([*qubits, *shared.qubits], np.hstack([table[owner], rows]), counts, exposure)
    size = first.measurement.dimension
    require_memory(48 * len(counts) * size**4, f"{len(counts):,} rows as whole matrices")
    states = np.array([_input_state(each, dims, conventions) for each in inputs])[owner]
    effects = np.einsum("kji,kab->kiajb", states, np.concatenate([part.measurement.matrices() for part in parts]))
    settings = np.concatenate([part.measurement.setting for part in parts])
    setting = np.unique(owner * len(counts) + settings, return_inverse=True)[1]
    return Tally(Matrices(effects.reshape(len(counts), size**2, -1), dims * 2, setting), counts, exposure)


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
    states = np.array([_input_state(each, dims, conventions) for each in inputs])
    marginals = [metrics.reduced(states, dims, [qubit]) for qubit in range(len(dims))]
    if any(
        np.abs(reduce(np.kron, parts) - state).max() > 1e-12 for state, *parts in zip(states, *marginals, strict=True)
    ):
        return None
    return distinct_effects([marginal.conj() for marginal in marginals])


def _input_state(state: object, dims: tuple[int, ...], conventions: Conventions) -> Array:
    if isinstance(state, str) and is_state_text(state):
        rho = density_matrix(named_state(state, dims))
        return rho.conj() if conventions.conjugates else rho
    return density_matrix(checked_state(state, int(np.prod(dims))))


def _alike(part: Tally, shared: Product) -> bool:
    product = part.measurement
    return isinstance(product, Product) and all(
        np.array_equal(a.effects, b.effects) for a, b in zip(product.qubits, shared.qubits, strict=True)
    )
