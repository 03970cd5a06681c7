"""The table of methods."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ketfit.data.counts import Counts
from ketfit.data.shots import Shots
from ketfit.errors import DataError, TooLarge, one_of
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.chain.methods import PureMPS, PurifiedMPS
from ketfit.estimators.dense.linear import Linear, Projected
from ketfit.estimators.dense.mle import MLE
from ketfit.estimators.gates.channel import ChannelMethod, ChannelMLE
from ketfit.estimators.gates.inversion import ChannelLinear, ChannelProjected
from ketfit.estimators.low_rank.method import USUAL_QUBITS, LowRank
from ketfit.estimators.neural.methods import Autoregressive, RBMComplex, RBMPositive, RBMPovm, RBMPurified
from ketfit.estimators.wavefunction.method import Wavefunction
from ketfit.limits import DENSE_QUBITS
from ketfit.measurement.product import Rows
from ketfit.training.trainer import Progress

_LOW_RANK_SHOTS = 4  # for each amplitude; with fewer, a low-rank fit finds nothing
_NARROW_BOND = 4  # the search starts there, so such a chain had no need to grow
_NEARLY_PURE = 0.7
_TINY = np.finfo(float).tiny

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        Linear,
        Projected,
        MLE,
        LowRank,
        RBMPositive,
        RBMComplex,
        RBMPurified,
        RBMPovm,
        Autoregressive,
        PureMPS,
        PurifiedMPS,
        Wavefunction,
    )
}


CHANNEL_METHODS: dict[str, type[ChannelMethod]] = {
    method.name: method for method in (ChannelLinear, ChannelProjected, ChannelMLE)
}


@dataclass(frozen=True)
class BestOf(Method):
    """The one of `methods` that best predicts the shots that they all hold out. The first is a chain."""

    name = "best-of"
    methods: tuple[Method, ...]

    @property
    def options(self) -> dict[str, Any]:
        return {method.name: method.options for method in self.methods}

    def solve(self, data: Counts, seed: int, progress: Progress | None) -> Solution:
        first, *others = self.methods
        solutions = [replace(first.solve(data, seed, progress), method=first)]
        for method in () if _leaves_no_doubt(solutions[0]) else others:
            with suppress(TooLarge):
                solutions.append(replace(method.solve(data, seed, progress), method=method))
        held = Shots.of(data, solutions[0].held_out)
        rows = Rows(held.product.qubits, held.table)
        return max(solutions, key=lambda each: held.counts @ np.log(each.state.probabilities(rows).clip(min=_TINY)))


def _leaves_no_doubt(solution: Solution) -> bool:
    """A narrow, nearly pure chain that the data support. A model with 2ⁿ parameters would take long, and lose."""
    is_narrow = int(solution.sizes["bond"]) <= _NARROW_BOND and "white noise" not in solution.sizes
    return bool(solution.determined) and is_narrow and solution.state.purity().value > _NEARLY_PURE


def default_method(data: Counts, options: Mapping[str, object] | None = None) -> Method:
    """The certified fit while a matrix is affordable. Beyond, a chain or a low-rank state, as the shots decide.

    `options` that only one of those two has choose it.
    """
    options = options or {}
    is_of_model = (data.qubits or 0) > DENSE_QUBITS or not data.suits_dense_fit
    if not is_of_model:
        return method_named(MLE.name, options)
    if "rank" in options:
        return method_named(LowRank.name, options)
    chain = method_named(PurifiedMPS.name, options)
    qubits = len(data.factors)
    has_shots = qubits <= USUAL_QUBITS and data.total >= _LOW_RANK_SHOTS * 2**qubits
    if not has_shots or options.keys() - {field.name for field in fields(LowRank)}:
        return chain
    low_rank = method_named(LowRank.name, options)
    return chain if chain.refusal(data) or low_rank.refusal(data) else BestOf((chain, low_rank))


def method_for(data: Counts, method: str | Method | None) -> Method:
    """What a user's choice means for these data. For a process, a method for states stands for its namesake."""
    if not data.inputs:
        return method if isinstance(method, Method) else method_named(method, {}) if method else default_method(data)
    if isinstance(method, Method):
        return method_named(method.name, method.options, CHANNEL_METHODS)
    return method_named(method or MLE.name, {}, CHANNEL_METHODS)


def method_named(name: str, options: Mapping[str, object], among: Mapping[str, type[Method]] = METHODS) -> Method:
    """The method `name` with `options`, of which it must know every one."""
    method = among[one_of("method", name, tuple(among))]
    known = [field.name for field in fields(method)]
    for option in options:
        if option not in known:
            instead = f"its options are {', '.join(known)}" if known else "it has no options"
            raise DataError(f"{option} has no effect on the method {method.name}; {instead}")
    return method(**options)
