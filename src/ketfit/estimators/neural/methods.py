"""The neural methods. JAX is imported only when one is trained."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ketfit.data.counts import Counts
from ketfit.data.turned import are_all_usable, is_misread
from ketfit.data.views import four_outcomes, reference_basis, why_no_four_outcomes, why_no_reference_basis
from ketfit.errors import DataError, expected
from ketfit.estimators.base import Solution
from ketfit.estimators.iterative.options import MANY_QUBITS, Resumable, Trained
from ketfit.estimators.neural.options import Machine, OutcomeMachine
from ketfit.estimators.wavefunction.claims import POSITIVE
from ketfit.limits import LISTED_QUBITS, MAX_QUBITS
from ketfit.training.trainer import Progress

_QUICKLY_LISTED = 12
"""Qubits. Listing the amplitudes of more takes minutes."""

_UNLISTED = "There are too many amplitudes to list, so the network is that of the method wavefunction."
_MISREAD = "To allow for readout error, the network is that of the method wavefunction."

_RECURRENT_UNITS = 32
"""More remember more of the earlier outcomes, at a cost that grows as their square."""


def _noted(solution: Solution, note: str) -> Solution:
    return replace(solution, notes=(note, *solution.notes))


@dataclass(frozen=True, kw_only=True)
class RBMComplex(Machine):
    """A pure state: one machine for the amplitudes and one for the phases, each with `hidden` units.

    Above 12 qubits, mostly in Z, it is fitted as a `Wavefunction`, unless `hidden` or `restarts` is given.

    Args:
        hidden: The hidden units of each machine. By default there are two for each qubit.
        restarts: Random starts, of which the best is kept. By default 8 up to four qubits, and then 4.
        tolerance: Training ends when a stretch of steps gains fewer nats. By default it is small beside shot noise.
        max_iterations: The most steps.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell"), kf.RBMComplex(hidden=2, restarts=2))
    >>> bool(fit.fidelity("bell").fitted > 0.99)
    True
    """

    name = "rbm-complex"

    def refusal(self, data: Counts) -> str | None:
        return None if self._is_unlisted(data) else self.why_too_many_spins(data, ancillas=0)

    def _is_unlisted(self, data: Counts) -> bool:
        if len(data.factors) <= _QUICKLY_LISTED or self.stand_in is None or self.stand_in.refusal(data):
            return False
        return are_all_usable(data) or self.why_too_many_spins(data, ancillas=0) is not None

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        if self.stand_in and self._is_unlisted(data):
            return _noted(self.stand_in.solve(data, seed, progress), _UNLISTED)
        from ketfit.estimators.neural.amplitude_training import train_purification

        return train_purification(data, self, self.hidden, ancillas=0, coupled=False, seed=seed, progress=progress)


@dataclass(frozen=True, kw_only=True)
class RBMPurified(Machine):
    """A mixed state: a pure one of the system and `ancillas` spins, which are traced out.

    With `coupled`, the hidden units see the ancillas too; that is the default while it is affordable.
    `coupled=False` is the form of Torlai and Melko.

    Args:
        hidden: The hidden units of each machine. By default there are two for each qubit and one for each ancilla.
        ancillas: They allow a rank of 2^ancillas. By default there is one for each qubit, up to 6.
        coupled: Whether the hidden units see the ancillas. By default they do, up to 14 qubits and ancillas in all.
        restarts: Random starts, of which the best is kept. By default 8 up to four qubits, and then 4.
        tolerance: Training ends when a stretch of steps gains fewer nats. By default it is small beside shot noise.
        max_iterations: The most steps.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell", noise=0.2), kf.RBMPurified(restarts=1))
    >>> bool(0.8 < fit.fidelity("bell").fitted < 0.9)
    True
    """

    name = "rbm-purified"
    ancillas: int | None = None
    coupled: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "ancillas")
        if not isinstance(self.coupled, bool | None):
            raise expected("coupled to be true or false", self.coupled)

    def refusal(self, data: Counts) -> str | None:
        return self.why_too_many_spins(data, self.ancillas_for(data, self.ancillas))

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        from ketfit.estimators.neural.amplitude_training import train_purification

        ancillas = self.ancillas_for(data, self.ancillas)
        return train_purification(data, self, self.hidden, ancillas, self.coupled, seed, progress)


@dataclass(frozen=True, kw_only=True)
class RBMPositive(OutcomeMachine):
    """A pure state with amplitudes √Q(v), where the machine Q is fitted to the Z-basis shots alone.

    Above 20 qubits, or with readout error, it is fitted as a `Wavefunction`, unless an option of the machine is given.

    Args:
        hidden: The hidden units. By default there is one for each qubit.
        training: "exact", or "cd" for contrastive divergence. By default it is exact up to 2¹⁶ outcomes.
        sweeps: For "cd", the Gibbs sweeps in each step; 10 by default.
        batch: For "cd", the shots in each step; 256 by default.
        checkpoint: For "cd", a file that keeps the training's state, from which a killed run goes on.
        restarts: For "exact", random starts, of which the best is kept. By default 4 up to 256 outcomes, and then 1.
        tolerance: Training ends when a stretch of steps gains fewer nats. By default it is small beside shot noise.
        max_iterations: The most steps.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell"), kf.RBMPositive(hidden=2))
    >>> bool(fit.fidelity("bell").fitted > 0.99)
    True
    """

    name = "rbm-positive"
    usual_qubits = range(MAX_QUBITS + 1)

    def refusal(self, data: Counts) -> str | None:
        return None if self._is_misread(data) else why_no_reference_basis(data)

    def _is_misread(self, data: Counts) -> bool:
        return self.stand_in is not None and not self.stand_in.refusal(data) and is_misread(data)

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        if self.stand_in and self._is_misread(data):
            return _noted(self.stand_in.solve(data, seed, progress), _MISREAD)
        shots = reference_basis(data)
        note = "The model assumes a pure state with positive amplitudes"
        if data.settings > (1 if data.noise.fixes_totals else data.measurement.dimension):
            note += f", and uses only the Z basis: {shots.total / data.total:.1%} of the counts."
        else:
            note += ". The Z basis cannot test that, so whatever involves X or Y rests on it."
        if len(data.factors) > LISTED_QUBITS and self.stand_in and not self.stand_in.refusal(shots):
            solution = self.stand_in.solve(shots, seed, progress)
            others = tuple(each for each in solution.notes if each != POSITIVE)
            return replace(solution, notes=(note, _UNLISTED, *others), held_out=None)
        from ketfit.estimators.neural.outcome_training import train_machine

        return _noted(train_machine(shots, self, seed, progress), note)


@dataclass(frozen=True, kw_only=True)
class RBMPovm(OutcomeMachine):
    """A machine Q over the outcomes of a four-outcome POVM, and ρ = Σ Q(a) T⁻¹(a, b) E_b, with T the overlaps.

    The matrix may have negative eigenvalues.

    Args:
        hidden: The hidden units. By default there are 2n + 2 for n qubits, or 4ⁿ/2n up to 40 if that is more.
        training: "exact", or "cd" for contrastive divergence. By default it is exact up to 2¹⁶ outcomes.
        sweeps: For "cd", the Gibbs sweeps in each step; 10 by default.
        batch: For "cd", the shots in each step; 256 by default.
        checkpoint: For "cd", a file that keeps the training's state, from which a killed run goes on.
        restarts: For "exact", random starts, of which the best is kept. By default 4 up to 256 outcomes, and then 1.
        tolerance: Training ends when a stretch of steps gains fewer nats. By default it is small beside shot noise.
        max_iterations: The most steps.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("bell", povm="tetrahedral", shots=10_000), kf.RBMPovm())
    >>> bool(fit.fidelity("bell").fitted > 0.9)
    True
    """

    name = "rbm-povm"
    usual_qubits = range(MAX_QUBITS + 1)

    def refusal(self, data: Counts) -> str | None:
        return why_no_four_outcomes(data)

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        shots = four_outcomes(data)
        from ketfit.estimators.neural.outcome_training import train_machine

        return train_machine(shots, self, seed, progress)


@dataclass(frozen=True, kw_only=True)
class Autoregressive(Resumable):
    """A recurrent network with `hidden` units in place of the machine of `RBMPovm`. It is sampled exactly.

    Args:
        hidden: The units of the network's memory.
        tolerance: Training ends when a stretch of steps gains fewer nats. By default it is small beside shot noise.
        max_iterations: The most steps in each stage of training.
        checkpoint: A file that keeps the training's state. Run again, a fit goes on from there to the same result.

    >>> import ketfit as kf
    >>> method = kf.Autoregressive(hidden=16)  # for kf.fit_state(data, method)
    >>> method.name, method.hidden
    ('autoregressive', 16)
    """

    name = "autoregressive"
    usual_qubits = MANY_QUBITS
    hidden: int = _RECURRENT_UNITS

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "hidden")

    def refusal(self, data: Counts) -> str | None:
        return why_no_four_outcomes(data) or self.why_none_to_hold_out(data)

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        shots = four_outcomes(data)
        from ketfit.estimators.neural.recurrent_training import train_recurrent

        solution = train_recurrent(shots, self, self.hidden, seed, progress)
        # Where outcomes were merged, the held-out shots are no longer rows of the data.
        return solution if np.array_equal(shots.counts, data.counts) else replace(solution, held_out=None)


@dataclass(frozen=True)
class Network(Trained):
    """A model of your own. `build(rng)` gives fresh parameters from a NumPy generator.

    They are a JAX pytree, such as an Equinox module or a NamedTuple, whose method `amplitudes()` gives a ket
    of shape (d,) or a factor A of ρ ∝ A A†, of shape (d, rank). Neither needs to be normalised. The fit keeps
    the trained weights and the state, and not your code.

    Args:
        build: From a NumPy generator to the parameters of one random start.
        restarts: Random starts, of which the best is kept. By default 8 up to dimension 16, and then 4.
        tolerance: Training ends when a stretch of steps gains fewer nats. By default it is small beside shot noise.
        max_iterations: The most steps.

    >>> import ketfit as kf
    >>> from typing import NamedTuple
    >>> class Ket(NamedTuple):
    ...     real: object
    ...     imag: object
    ...     def amplitudes(self):
    ...         return self.real + 1j * self.imag
    >>> method = kf.Network(lambda rng: Ket(*rng.normal(size=(2, 4))))
    >>> fit = kf.fit_state(kf.simulate("bell"), method)
    >>> bool(fit.fidelity("bell").fitted > 0.99)
    True
    """

    name = "network"
    build: Callable[[np.random.Generator], Any] | None = field(default=None, metadata={"saved": False})

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        if self.build is None:
            raise DataError("a model of your own needs its code: in Python, pass ketfit.Network(build)")
        from ketfit.estimators.neural.amplitude_training import train_amplitudes

        return train_amplitudes(data, self, self.build, seed, progress)
