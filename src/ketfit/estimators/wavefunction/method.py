"""The method `wavefunction`."""

from dataclasses import dataclass

import numpy as np

from ketfit.data.counts import Counts
from ketfit.data.turned import TurnedShots, is_misread, why_not_turned
from ketfit.estimators.base import Solution
from ketfit.estimators.iterative.holding import kept_and_held
from ketfit.estimators.iterative.options import Iterative
from ketfit.estimators.wavefunction.claims import POSITIVE, SPLIT, open_phases
from ketfit.estimators.wavefunction.climb import Climber
from ketfit.estimators.wavefunction.misread import corrected
from ketfit.estimators.wavefunction.search import Search
from ketfit.limits import DENSE_QUBITS, MAX_QUBITS
from ketfit.models.sampled import DRAWS
from ketfit.models.wavefunction.sampling import mixed
from ketfit.models.wavefunction.state import wavefunction_state
from ketfit.quantum.layout import Lattice, Layout, checked_layout
from ketfit.training.trainer import Progress

_NATS_FOR_EACH_QUBIT = 0.05  # the usual tolerance. Shot noise is worth half a nat for each of its several weights
_LEAST_NATS = 0.5
_NEARLY_ALL = 0.99  # of the shots


@dataclass(frozen=True, kw_only=True)
class Wavefunction(Iterative):
    """A pure state of up to hundreds of qubits, from shots in which a few of them are turned away from Z.

    ln ψ is a sum over products of spins, each with a complex weight. The shots choose the products.

    Args:
        layout: The neighbours: a grid's (rows, columns), a list of edges, or each qubit's position. By default they
            are found from the shots.
        tolerance: Each climb ends when a few steps gain fewer nats. By default it is small beside shot noise.
        max_iterations: The most steps in all.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.simulate("cluster", qubits=3), kf.Wavefunction(layout=(1, 3)))
    >>> bool(fit.fidelity("cluster").fitted > 0.99), fit.log_amplitudes([[0, 0, 0], [1, 1, 0]]).shape
    (True, (2,))
    """

    name = "wavefunction"
    usual_qubits = range(DENSE_QUBITS + 1, MAX_QUBITS + 1)
    layout: Layout | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layout is not None:
            object.__setattr__(self, "layout", checked_layout(self.layout))

    def refusal(self, data: Counts) -> str | None:
        return why_not_turned(data) or self.why_none_to_hold_out(data)

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        qubits = len(data.factors)
        links = None if self.layout is None else Lattice.of(self.layout, qubits).links
        kept, held = kept_and_held(data, seed)
        tolerance = self.tolerance or max(_LEAST_NATS, _NATS_FOR_EACH_QUBIT * qubits)
        climber = Climber(tolerance, self.max_iterations)
        search = Search(TurnedShots.of(kept, seed), TurnedShots.of(held, seed), links, climber, seed, progress)
        used = search.kept.counts.sum() / kept.total
        trial = corrected(search) if is_misread(data) else search.grown(search.first(search.start()))
        network = trial.network

        rng = np.random.default_rng(seed)
        shots = search.kept
        starts = shots.spins.take(shots.drawn(DRAWS, rng), axis=1)
        draws, is_connected = mixed(network, np.where(starts == 0, np.int8(1), starts), rng)
        has_phases = bool(shots.turned.any())
        doubts = [*(open_phases(trial, shots, search.blocks, draws) if has_phases else ())]
        notes = doubts + [SPLIT] * (not is_connected) + [POSITIVE] * (not has_phases)
        if used < _NEARLY_ALL:
            reason = "have too many qubits turned" if has_phases else "would add little"
            notes.append(f"The model uses {used:.0%} of the shots, since the others {reason}.")
        return Solution(
            wavefunction_state(network, draws),
            climber.converged,
            climber.steps,
            tolerance=tolerance,
            history=np.array(climber.history),
            weights=network.arrays(),
            sizes={"parameters": int(trial.is_free.sum()), "order": network.table.shape[1]},
            determined=not doubts and (is_connected or not has_phases),
            notes=tuple(notes),
            held_out=held.counts,
        )
