"""`simulate`: data from a known state."""

from collections.abc import Sequence
from math import prod
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.photons import PHOTON_MEASUREMENTS, photon_counts, photon_source
from ketfit.data.qudits import checked_dims
from ketfit.data.simulation import (
    MOST_SHOTS,
    chain_shots,
    checked_shots,
    design_of_qudits,
    draw,
    effects_design,
    generator,
    is_named,
    named_design,
    turned_bases,
)
from ketfit.errors import DataError, expected, for_user, number_between, one_of, option, option_name, whole_number
from ketfit.limits import DENSE_QUBITS, require_memory, require_qubits
from ketfit.quantum.chain_states import shallow_state
from ketfit.quantum.gates import random_unitary
from ketfit.quantum.mode_states import is_mode_text
from ketfit.quantum.mps import MPS
from ketfit.quantum.states import (
    add_noise,
    checked_noise,
    checked_state,
    density_matrix,
    implied_qubits,
    is_haar,
    is_state_text,
    named_chain,
    random_state,
    state_name,
)
from ketfit.targets.states import Target, chain_in, resolve_state


def simulate(
    state: Target,
    qubits: int | None = None,
    *,
    dims: ArrayLike | None = None,
    povm: str | Sequence[str] | Array = "pauli",
    bases: int | Sequence[str] | None = None,
    turned: int | None = None,
    shots: int = 1000,
    noise: float = 0.0,
    noise_model: str = "white",
    seed: int = 0,
) -> Counts:
    """Draw counts from a known state.

    Args:
        state: Anything that can be a target; "haar" for `random_state(qubits, seed=seed)`; or "shallow" for
            `shallow_state(qubits, seed=seed)`.
        qubits: The size, for a state that comes in every size.
        dims: For qudits, the levels of each. `povm` is then "unbiased", "pairs", "gell-mann", "pulses" or "time-bins";
            by default unbiased bases, or pairs of levels where there are none.
        povm: "pauli", "pauli-4" or "tetrahedral", or a list with one of those for each qubit. "projectors" counts the
            6ⁿ projectors one at a time, with Poisson means shots × probability. "haar" measures along axes that are
            uniform on the Bloch sphere, in as many settings as `bases` says. An array of shape (outcomes, d, d)
            is one joint POVM, and one of shape (settings, outcomes, d, d) several.
        bases: Only some: a list of labels, or how many to draw at random. Above 10 qubits there are too many for
            all, so by default each of `shots` then has a random one.
        turned: With a number of `bases`, each has X or Y on so many random qubits, and Z on the rest.
        shots: In each basis.
        noise: The strength p of the noise, from 0 to 1.
        noise_model: "white" gives (1 - p) ρ + p I/d. "depolarising", "dephasing" and "damping" act on each qubit.
        seed: Of the state, if that is random, and of the counts.

    >>> import ketfit as kf
    >>> kf.simulate("ghz", 3, shots=100)
    <Counts: 3 qubits, 2,700 counts in 27 bases (multinomial)>
    """
    shots = checked_shots(shots)
    seed = whole_number("seed", seed)
    rng = generator(seed)
    if turned is not None and not (isinstance(povm, str) and povm == "pauli" and isinstance(bases, Integral)):
        raise DataError(f"{option_name('turned')} needs Pauli bases, and their number, as with {option('bases', 100)}")

    def bases_of(qubits: int) -> int | Sequence[str] | None:
        return bases if turned is None else turned_bases(qubits, bases, turned, rng)

    if dims is not None:
        if qubits is not None or bases is not None:
            raise DataError("with dims, qubits and bases have no effect")
        design = design_of_qudits(dims, povm, shots)
        rho = noisy_state(state, dims=dims, noise=noise, noise_model=noise_model, seed=seed)
    elif is_mode_text(state):
        raise DataError(f"{state} is a state of a mode; use {for_user('--povm homodyne', 'ketfit.simulate_mode')}")
    elif is_named(povm):
        chain = long_chain(state, qubits, seed)
        if chain:
            return chain_shots(chain, checked_noise(noise, noise_model), povm, bases_of(len(chain)), shots, rng)
        rho = noisy_state(state, qubits, noise=noise, noise_model=noise_model, seed=seed)
        if len(rho).bit_count() != 1:
            raise DataError(
                f"a state of dimension {len(rho)} is not made of qubits; give dims, or povm as an array of effects"
            )
        size = len(rho).bit_length() - 1
        design = named_design(povm, bases_of(size), size, shots, rng)
    elif bases is not None:
        raise DataError("bases has no effect where povm is an array of effects")
    else:
        design = effects_design(povm, shots, of_qubits=qubits is not None or _names_qubits(state))
        rho = _noisy(_ideal(state, design.dims, seed), noise, noise_model)
    return draw(design, rho, rng, shots)


def simulate_photons(
    state: Target = None, *, measurement: str = "pauli", counts: float = 60_000, angle_error: float = 2.0, seed: int = 0
) -> Counts:
    """Poisson counts behind a quarter-wave plate and a polariser in each arm, one projector at a time.

    Args:
        state: By default `photon_source(0.91)`. A name stands for two qubits.
        measurement: "pauli" (6ⁿ projectors), "tetrahedral" (4ⁿ), or "bell": the 16 settings of S(θ) at eleven angles.
        counts: About how many in all; for "bell", at each angle.
        angle_error: In degrees. At every setting each polariser has its own Gaussian error of this size.
        seed: Of the errors and the counts.

    >>> import ketfit as kf
    >>> kf.simulate_photons().settings
    36
    """
    named = isinstance(state, str) and (is_haar(state) or state_name(state))
    rho = photon_source(0.91) if state is None else noisy_state(state, 2 if named else None, seed=seed)
    if len(rho) not in (2, 4, 8, 16, 32, 64):
        raise expected("a state of 1 to 6 photons", f"one of dimension {len(rho)}")
    return photon_counts(
        rho,
        one_of("measurement", measurement, PHOTON_MEASUREMENTS),
        number_between("counts", counts, 1, MOST_SHOTS),
        number_between(option_name("angle_error"), angle_error, 0, 90),
        generator(seed),
    )


def noisy_state(
    state: Target,
    qubits: int | None = None,
    *,
    dims: ArrayLike | None = None,
    noise: float = 0.0,
    noise_model: str = "white",
    seed: int = 0,
) -> Array:
    """The density matrix that `simulate` measures.

    Args:
        state, qubits, dims, noise, noise_model, seed: As in `simulate`.

    >>> import ketfit as kf
    >>> kf.noisy_state("H", noise=0.2).real
    array([[0.9, 0. ],
           [0. , 0.1]])
    """
    if dims is not None:
        return _noisy(_ideal(state, checked_dims(dims), seed), noise, noise_model)
    if qubits is None and isinstance(state, str) and (is_haar(state) or _is_shallow(state) or is_state_text(state)):
        qubits = implied_qubits(state) if is_state_text(state) else None
        if qubits is None:
            raise DataError(
                f"the state {state} comes in every size; say how many qubits, as with {option('qubits', 3)}"
            )
    if qubits is not None:
        qubits = whole_number("qubits", qubits, 1)
        require_qubits(qubits)
        require_memory(100 * 4**qubits, f"simulating {qubits} qubits")
    return _noisy(_ideal(state, None if qubits is None else (2,) * qubits, seed), noise, noise_model)


def long_chain(state: Target, qubits: int | None, seed: int) -> MPS | None:
    """The ideal state as a chain, if it has that form and too many qubits for a matrix."""
    is_ket = isinstance(state, np.ndarray) and state.ndim == 1 and len(state).bit_count() == 1
    chain = MPS.from_ket(checked_state(state)) if is_ket and len(state) > 2**DENSE_QUBITS else chain_in(state)
    if chain:
        return chain if len(chain) > DENSE_QUBITS and qubits in (None, len(chain)) else None
    if not isinstance(state, str) or not (_is_shallow(state) or is_state_text(state)):
        return None
    qubits = implied_qubits(state) if qubits is None and not _is_shallow(state) else qubits
    qubits = 0 if qubits is None else whole_number("qubits", qubits, 1)
    if qubits <= DENSE_QUBITS:
        return None
    require_qubits(qubits)
    return shallow_state(qubits, seed=seed) if _is_shallow(state) else named_chain(state, qubits)


def _names_qubits(state: Target) -> bool:
    return isinstance(state, str) and is_state_text(state) and implied_qubits(state) is not None


def _is_shallow(state: Target) -> bool:
    return isinstance(state, str) and state.lower() == "shallow"


def _ideal(state: Target, dims: tuple[int, ...] | None, seed: int) -> Array:
    if is_haar(state) and dims:
        return random_state(len(dims), seed=seed) if set(dims) == {2} else random_unitary(prod(dims), seed=seed)[:, 0]
    return resolve_state(shallow_state(len(dims), seed=seed) if dims and _is_shallow(state) else state, dims)


def _noisy(state: Array, noise: float, noise_model: str) -> Array:
    model, strength = checked_noise(noise, noise_model)
    require_memory(100 * len(state) ** 2, "the state's density matrix")
    return add_noise(density_matrix(state), model, strength)
