"""A state as users give it: a name, a ket label, an array, a fit, or a file."""

import os
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ketfit.arrays import Array, gram
from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, located
from ketfit.files.numpy_files import Archive, is_npz
from ketfit.files.reading import read_bytes
from ketfit.limits import LISTED_QUBITS
from ketfit.quantum.amplitudes import LogAmplitudes, checked_function, listed
from ketfit.quantum.conventions import Conventions
from ketfit.quantum.metrics import purity, reduced
from ketfit.quantum.mode_states import MODE_STATES, is_mode_text, mode_state, within_levels
from ketfit.quantum.mps import MPS, Chain
from ketfit.quantum.qudits import is_level_sum, level_sum
from ketfit.quantum.states import STATE_NAMES, checked_state, is_state_text, named_chain, named_state, state_name
from ketfit.targets.arrays import load_array
from ketfit.targets.circuits import stabiliser_in
from ketfit.toolkits.incoming import toolkit_of
from ketfit.toolkits.wires import rewired

PURE = 1e-12  # a purity this near to 1 is that of a ket
_KET_QUBITS = 12

Target = Any
"""A state's name, a ket label, a ket or density matrix, an MPS, a circuit, a fit, a file, or a function of bits."""


def is_label(target: Target) -> bool:
    return isinstance(target, str) and is_state_text(target) and state_name(target) is None


def chain_in(target: Target) -> MPS | None:
    """The chain that `target` is, or holds as a fit or as the arrays site_0, site_1, ... of a file."""
    stabiliser = stabiliser_in(target)
    if stabiliser is not None:
        return stabiliser
    chain = getattr(target, "chain", target)
    if isinstance(target, str | os.PathLike) and not is_state_text(str(target)) and os.path.isfile(target):
        with located(target):
            content = read_bytes(target)
            archive = Archive(content) if is_npz(content) else {}
            if "site_0" in archive:
                chain = Chain.from_arrays(archive)
    return chain if isinstance(chain, MPS) else None


def function_in(target: Target) -> LogAmplitudes | None:
    """The log-amplitudes that `target` is, or has as the fit of a wave function. A toolkit's state is no function."""
    if hasattr(target, "solution") and target.solution.state.kind == "wavefunction":
        return checked_function(target.log_amplitudes)
    is_function = callable(target) and toolkit_of(target) is None and stabiliser_in(target) is None
    return checked_function(target) if is_function else None


def as_pure(state: Array | MPS) -> MPS | None:
    """A state of qubits as a chain; None if it is mixed."""
    if isinstance(state, MPS):
        return state
    if state.ndim == 2 and purity(state) < 1 - PURE:
        return None
    return MPS.from_ket(state if state.ndim == 1 else state[:, state.diagonal().real.argmax()])


def loaded_target(target: Target) -> Target:
    """With a file read, so that many fits, on any machine, need not read it again."""
    is_named = isinstance(target, str) and (is_state_text(target) or is_mode_text(target) or is_level_sum(target))
    is_file = isinstance(target, str | os.PathLike) and not is_named
    return chain_in(target) or resolve_state(target, None) if is_file else target


def target_for(data: Counts, target: Target) -> Array | MPS:
    """`target` for the state behind `data`. Where those are a part, a target of the whole is reduced likewise."""
    if data.space.modes:
        return mode_target(target, data.factors)
    target = state_on_wires(target, data.provenance.wires)
    data.space.require_like(target)
    try:
        return _resolve(target, data.factors, data.conventions)
    except DataError as error:
        state = part_of_target(data, target)
        if state is not None:
            return state
        if data.subset and data.subset.out_of != len(data.factors):
            error.reason += f". The target may describe the chosen qubits, or all {data.subset.out_of}"
        raise


def state_on_wires(target: Target, wires: Sequence[int]) -> Target:
    """For a circuit, what it leaves on the qubits that a design measured."""
    circuit, others = rewired(target, wires)
    if not others:
        return circuit
    whole = resolve_state(circuit, (2,) * (len(wires) + others))
    kept = 2 ** len(wires)
    return gram(whole.reshape(kept, -1)) if whole.ndim == 1 else reduced(whole, (kept, 2**others), [0])


def mode_target(target: Target, dims: tuple[int, ...]) -> Array:
    """Its part within the cut-off, not scaled up. An array may have any number of levels."""
    if is_mode_text(target):
        return mode_state(target, dims)
    if isinstance(target, str) and not os.path.isfile(target):
        raise expected(
            f"a state of a mode ({', '.join(MODE_STATES)}), with a comma between two modes, or a file", target
        )
    state = resolve_state(target, None)
    if state.ndim == 2 and purity(state) > 1 - PURE:
        state = np.linalg.eigh(state)[1][:, -1]
    return within_levels(state, dims)


def part_of_target(data: Counts, target: Target) -> Array | None:
    """The density matrix of the qubits that `data` were reduced to, if `target` can be a state of the whole."""
    if data.subset is None or data.qubits is None:
        return None
    qubits = data.subset.qubits
    dims = (2,) * data.subset.out_of
    try:
        whole = _resolve(target, dims, data.conventions)
    except DataError:
        return None
    if isinstance(whole, np.ndarray) and whole.ndim == 2:
        return reduced(whole, dims, qubits)
    return (whole if isinstance(whole, MPS) else MPS.from_ket(whole)).reduced(qubits)


def _resolve(target: Target, dims: Sequence[int], conventions: Conventions) -> Array | MPS:
    """As `resolve_state`, but a chain where a ket would be large."""
    function = function_in(target)
    if function is not None:
        if len(dims) > LISTED_QUBITS or set(dims) != {2}:
            raise DataError(
                f"a function can be a target for up to {LISTED_QUBITS} qubits, or for a wave function's fit"
            )
        return listed(function, len(dims))
    target = chain_in(target) or target
    if len(dims) <= _KET_QUBITS or set(dims) != {2}:
        return resolve_state(target, dims, conventions)
    if isinstance(target, str) and is_state_text(target):
        chain = named_chain(target, len(dims))
        is_conjugated = conventions.conjugates and is_label(target)  # the named states are real
        return MPS([each.conj() for each in chain.tensors]) if is_conjugated else chain
    if isinstance(target, MPS):
        return _sized(target, dims)
    if isinstance(getattr(target, "chain", None), Chain):
        raise DataError("at this size the target must be pure, and this fit is a mixed chain")
    return resolve_state(target, dims)


def resolve_state(target: Target, dims: Sequence[int] | None, conventions: Conventions | None = None) -> Array:
    """A unit ket, shape (d,), or a density matrix. R and L in a label follow the handedness of `conventions`.

    `dims` may be None for anything but a name or a label.
    """
    if isinstance(target, str) and dims and set(dims) != {2} and is_level_sum(target):
        return level_sum(target, dims)
    if isinstance(target, str) and is_state_text(target):
        assert dims is not None
        state = named_state(target, dims)
        return state.conj() if conventions and conventions.conjugates else state
    chain = chain_in(target)
    if chain:
        return _sized(chain, dims).ket()
    dimension = prod(dims) if dims else None
    if not isinstance(target, str | os.PathLike):
        return checked_state(getattr(target, "rho", target), dimension)
    if not os.path.exists(target):
        raise expected(f"a state's name ({', '.join(STATE_NAMES)}), a ket label such as HDR, or a file", str(target))
    with located(target):
        return checked_state(load_array(target, ("target", "rho", "psi", "ket", "state")), dimension)


def _sized(chain: MPS, dims: Sequence[int] | None) -> MPS:
    if dims and tuple(dims) != (2,) * len(chain):
        raise expected(f"a state of {len(dims)} qubits", f"a chain of {len(chain)}")
    return chain
