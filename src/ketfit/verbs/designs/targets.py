"""The settings that give the fidelity to a target."""

from numbers import Real
from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, expected, number_between, option, whole_number
from ketfit.quantum.conventions import projector, words
from ketfit.quantum.mps import MPS
from ketfit.quantum.stabilisers import StabiliserState
from ketfit.quantum.states import density_matrix, implied_qubits, is_state_text, named_chain
from ketfit.statistics.direct.intervals import as_stabiliser
from ketfit.statistics.direct.tables import MOST_QUBITS
from ketfit.targets.states import Target, as_pure, chain_in, resolve_state
from ketfit.verbs.designs.sharing import STABILISER_SHOTS, shares_for, shots_for, stabilisers_for

USUAL_FIDELITY = 0.95
_USUAL_STABILISERS = 300
_LEAST_NOISE = 0.002  # a first round cannot show that an outcome never comes
_SHARED_QUBITS = 6  # above, a stabiliser state is measured in random stabilisers


def pure_target(target: Target, qubits: int | None) -> MPS:
    chain = chain_in(target)
    if chain is None and isinstance(target, str) and is_state_text(target):
        qubits = qubits or implied_qubits(target)
        if qubits is None:
            raise DataError(f"the state {target} comes in every size, so say how many qubits it has")
        chain = named_chain(target, qubits) if qubits > MOST_QUBITS else None
    if chain is None:
        state = resolve_state(target, None if qubits is None else (2,) * qubits)
        chain = as_pure(state) if len(state).bit_count() == 1 else None
    if chain is None:
        raise DataError("expected a pure target of qubits. The fidelity to any other needs all bases")
    if qubits not in (None, len(chain)):
        raise expected(f"a target of {qubits} qubits", f"one of {len(chain)}")
    return chain


def fidelity_bases(
    target: MPS, precision: float | None, guess: Any, settings: int | None, seed: int
) -> tuple[list[str], list[int] | None]:
    """The bases, and with a `precision` the shots of each. `guess` is the fidelity or the state that is expected."""
    if precision is not None:
        precision = number_between("precision", precision, 1e-6, 0.25)
    if isinstance(guess, Real):
        guess = number_between("the expected fidelity", guess, 0.5 ** len(target), 1)
    stabiliser = as_stabiliser(target) if len(target) > _SHARED_QUBITS or settings is not None else None
    if stabiliser is not None:
        return _random_stabilisers(stabiliser, precision, guess, settings, seed)
    if settings is not None:
        raise DataError("a number of settings has an effect only for a stabiliser state")
    if len(target) > MOST_QUBITS:
        raise DataError(
            f"above {MOST_QUBITS} qubits only a stabiliser state has settings of its own. For any other, measure "
            "random bases, and fit a model"
        )
    ket = target.ket()
    rho = _expected_state(ket, guess)
    if precision is None:
        return np.array(words("XYZ", len(target)))[shares_for(ket, rho)[0] > 0].tolist(), None
    shots = shots_for(ket, rho, precision, seed)
    return list(shots), list(shots.values())


def _expected_state(ket: Array, guess: Any) -> Array:
    white = np.eye(len(ket)) / len(ket)
    if isinstance(guess, float):
        noise = max(_LEAST_NOISE, (1 - guess) / (1 - 1 / len(ket)))
        return (1 - noise) * projector(ket) + noise * white
    state = density_matrix(resolve_state(guess, (2,) * (len(ket).bit_length() - 1)))
    return (1 - _LEAST_NOISE) * state + _LEAST_NOISE * white


def _random_stabilisers(
    target: StabiliserState, precision: float | None, guess: Any, settings: int | None, seed: int
) -> tuple[list[str], list[int] | None]:
    """One that is drawn twice is listed twice."""
    if precision is None:
        return target.random_bases(whole_number("settings", settings or _USUAL_STABILISERS, 1), seed=seed), None
    if settings is not None:
        raise DataError(f"{option('precision', precision)} decides the number of settings, so give only one of them")
    if not isinstance(guess, float):
        guess = guess.fidelity(target).fitted if hasattr(guess, "solution") else None
    if guess is None or not 0 < guess <= 1:
        raise DataError("at this size, give what you expect as a fidelity, or as a fit")
    bases = target.random_bases(stabilisers_for(target, min(guess, 1 - _LEAST_NOISE), precision, seed), seed=seed)
    return bases, [STABILISER_SHOTS] * len(bases)
