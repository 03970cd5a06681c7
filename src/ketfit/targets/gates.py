"""A gate as users give it: a name, an array, a `Channel`, a fit, another toolkit's object, or a file."""

import os
from contextlib import suppress
from typing import Any

from ketfit.arrays import Array
from ketfit.errors import DataError, expected, located
from ketfit.quantum.channel_forms import Channel, bare_gate, form_named
from ketfit.quantum.gates import GATE_NAMES, is_gate_text, named_gate
from ketfit.quantum.space import Space
from ketfit.targets.arrays import named_array
from ketfit.toolkits.incoming import choi_matrix

Gate = Any
"""A gate's name, a unitary, Kraus operators, a `Channel`, a fit, or the path of a file that holds one."""

_ARRAY_NAMES = ("target", "unitary", "choi", "kraus", "chi", "pauli_transfer", "ptm", "rho")


def resolve_gate(gate: Gate, sizes: tuple[int, int] | None, fitted: Array | None = None) -> Array:
    """The gate's Choi matrix over its trace; for a unitary, the unit ket of that.

    `sizes` are the dimensions of its input and output, if known. For `fitted`, see `bare_gate`.
    """
    if isinstance(gate, str) and is_gate_text(gate):
        return Channel(named_gate(gate, sizes[0] if sizes else None), "unitary").as_state(sizes)
    if isinstance(gate, str | os.PathLike):
        return _from_file(os.fspath(gate), sizes, fitted)
    foreign = choi_matrix(gate)
    if foreign is not None:
        own = (foreign.input_size, len(foreign.matrix) // foreign.input_size)
        if own != (sizes or (own[0], own[0])):
            raise expected(f"a gate whose input and output have the dimensions {sizes or 'of each other'}", own)
        return Channel(foreign.matrix, "choi").as_state(own)
    for form in ("choi", "unitary"):
        if hasattr(gate, "converged") and hasattr(gate, form):  # a fit
            return Channel(getattr(gate, form), form).as_state(sizes)
    return gate.as_state(sizes) if isinstance(gate, Channel) else bare_gate(gate, sizes, fitted)


def is_on_lowest_levels(gate: Gate, space: Space) -> bool:
    """Whether `gate` has a qubit for each subsystem of a process in which some have more levels."""
    if gate is None or set(space.factors) == {2} or space.inputs != len(space.outputs):
        return False
    for sizes, is_lowest in (((space.input_size, space.output_size), False), ((2**space.inputs,) * 2, True)):
        with suppress(DataError):
            resolve_gate(gate, sizes)
            return is_lowest
    return False


def gate_file(text: str) -> tuple[str | None, str]:
    """The form and the path in a text such as chi:gate.npy."""
    prefix, _, rest = text.partition(":")
    form = None if os.path.exists(text) else form_named(prefix)
    return (form, rest) if form else (None, text)


def _from_file(text: str, sizes: tuple[int, int] | None, fitted: Array | None) -> Array:
    form, path = gate_file(text)
    if not os.path.exists(path):
        raise expected(f"a gate's name ({', '.join(GATE_NAMES)}) or a file", path)
    with located(path):
        name, array = named_array(path, _ARRAY_NAMES, as_ket=False)
        form = form or form_named(name)
        return bare_gate(array, sizes, fitted) if form is None else Channel(array, form).as_state(sizes)
