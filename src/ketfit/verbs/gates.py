"""`fit_process` and `fit_unitary`."""

import warnings
from dataclasses import replace
from functools import partial
from math import isqrt
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.pairs import KetPairs
from ketfit.errors import (
    ConvergenceWarning,
    DataError,
    expected,
    for_user,
    number_between,
    one_of,
    option_name,
    whole_number,
)
from ketfit.estimators.base import Method
from ketfit.estimators.gates.channel import ChannelMethod
from ketfit.estimators.gates.parametrisations import Givens, Parametrisation
from ketfit.estimators.gates.procrustes import indeterminacy
from ketfit.estimators.gates.unitary import COSTS, learn_by_gradient, learn_directly
from ketfit.estimators.methods import CHANNEL_METHODS, method_named
from ketfit.limits import require_memory
from ketfit.quantum import diamond
from ketfit.quantum.states import density_matrix
from ketfit.results.process_fit import ProcessFit
from ketfit.results.unitary_fit import UnitaryFit
from ketfit.targets.gates import Gate, resolve_gate
from ketfit.training.trainer import Progress, checked_progress
from ketfit.verbs.fitting import checked_data, refit_with, solved, with_angle_error

_RESTARTS = 4  # one of a few random starts nearly always reaches the optimum of a family that holds the gate
_MOST_HELD_OUT = 0.9
_EXACT_KETS = 1e-3  # the error that kets are given before a fit has shown theirs


def fit_process(
    data: Counts,
    method: str = "mle",
    *,
    rank: int | None = None,
    lossy: bool = False,
    angle_error: float = 0.0,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    device: str = "cpu",
    seed: int = 0,
    progress: Progress | None = None,
) -> ProcessFit:
    """Estimate the channel behind `data`.

    Args:
        data: Counts with input states, from `ketfit.read`, `Counts.from_process` or `simulate_process`.
        method: "mle" is the completely positive, trace-preserving channel of greatest likelihood. "linear" is least
            squares, and need not be positive. "projected" is the channel nearest to that.
        rank: At most so many Kraus operators; 1 learns a unitary. Without it the fit is certified, as for a state.
        lossy: Allow a channel that loses particles. Every setting must then have had the same source.
        tolerance, max_iterations: As in `MLE`.
        angle_error, device, seed, progress: As in `fit_state`.

    >>> import ketfit as kf
    >>> fit = kf.fit_process(kf.simulate_process("cnot", noise=0.1))
    >>> round(fit.fidelity("cnot").value, 1)
    0.9
    """
    chosen = channel_method(method, rank=rank, lossy=lossy, tolerance=tolerance, max_iterations=max_iterations)
    seed = whole_number("seed", seed)
    data = with_angle_error(checked_data(data, process=True), angle_error)
    return ProcessFit(data, chosen, seed, solved(data, chosen, seed, device, progress), refit_with(seed, device))


def channel_method(method: str | Method, **options: object) -> ChannelMethod:
    """An option that is None is not given."""
    given = {name: value for name, value in options.items() if value is not None}
    name, own = (method.name, method.options) if isinstance(method, Method) else (method, {})
    return cast(ChannelMethod, method_named(name, own | given, CHANNEL_METHODS))


def diamond_distance(first: Gate, second: Gate) -> float:
    """Half the diamond norm of the difference of two channels, from 0 to 1.

    Args:
        first, second: Any gates of one size, or fits of them.

    >>> import ketfit as kf
    >>> round(kf.diamond_distance("rz(0.2)", "i"), 4)
    0.0998
    """
    own = density_matrix(resolve_gate(first, None))
    size = isqrt(len(own))
    return float(diamond.diamond_distance(size * (density_matrix(resolve_gate(second, (size, size))) - own), size))


def fit_unitary(
    inputs: ArrayLike | KetPairs,
    outputs: ArrayLike | None = None,
    *,
    parametrisation: Parametrisation | str | None = None,
    cost: str = "fidelity",
    held_out: float = 0.2,
    restarts: int | None = None,
    max_iterations: int = 10_000,
    seed: int = 0,
    progress: Progress | None = None,
) -> UnitaryFit:
    """The unitary that takes each input ket to its output, up to a phase for each pair.

    Args:
        inputs: Kets as rows, shape (pairs, d); or `KetPairs`.
        outputs: The same kets after the gate.
        parametrisation: "givens", `Alternating` or `Parametrised`, to train that family by gradient descent. By
            default the unitary is solved for directly.
        cost: "fidelity" trains on 1 - mean |⟨out|U|in⟩|², and "real" on 1 - mean |Re⟨out|U|in⟩|, which needs true
            phases.
        held_out: The share of the pairs that a first fit leaves out, to be scored on them.
        restarts: Random starts for gradient descent; 4 by default.
        max_iterations: Give up after so many steps.
        seed, progress: As in `fit_state`.

    >>> import ketfit as kf
    >>> pairs = kf.simulate_pairs("iswap")
    >>> kf.fit_unitary(pairs.inputs, pairs.outputs).fidelity("iswap").value > 1 - 1e-9
    True
    """
    if outputs is None and not isinstance(inputs, KetPairs):
        raise DataError("expected the output kets as well as the inputs")
    pairs = inputs if isinstance(inputs, KetPairs) and outputs is None else KetPairs.checked(inputs, outputs)
    cost = one_of("cost", cost, COSTS)
    seed = whole_number("seed", seed)
    steps = whole_number(option_name("max_iterations"), max_iterations, 1)
    progress = checked_progress(progress)
    family = _checked_family(parametrisation)
    if family is None and (cost != "fidelity" or restarts is not None):
        raise DataError("cost and restarts have an effect only with a parametrisation, such as givens")
    size = pairs.inputs.shape[1]
    require_memory(200 * size**2 * (1 if family is None else size) + 64 * len(pairs) * (size + 128), "this unitary fit")
    kept, held = _split(pairs, number_between(option_name("held_out"), held_out, 0, _MOST_HELD_OUT), seed)
    history: list[tuple[float, ...]] = []

    def watch(step: int, loss: float, unitary: Array) -> None:
        history.append((step, loss, kept.fidelity(unitary), np.nan if held is None else held.fidelity(unitary)))

    if family is None:
        first = learn_directly(kept, steps, watch)
        final = first if held is None else learn_directly(pairs, steps, None)
    else:
        learn = partial(learn_by_gradient, family=family, cost=cost, max_iterations=steps, seed=seed, progress=progress)
        first = learn(
            kept, starts=whole_number("restarts", _RESTARTS if restarts is None else restarts, 1), watch=watch
        )
        final = first if held is None else learn(pairs, starts=np.asarray(first.point), watch=None)
    fit = UnitaryFit(
        pairs,
        final.unitary,
        "direct" if family is None else family.name,
        {"cost": cost, "held_out": float(held_out), "restarts": restarts and int(restarts), "max_iterations": steps},
        seed,
        bool(final.converged),
        0 if held is None else len(held),
        None if held is None else held.fidelity(first.unitary),
        np.array(history),
        {**final.parameters, **(family.constants if family else {})},
    )
    if not fit.converged:
        warnings.warn(fit.warnings[0], ConvergenceWarning, stacklevel=2)
    return fit if fit.determined else replace(fit, held_out_fidelity=None)


def _checked_family(parametrisation: Parametrisation | str | None) -> Parametrisation | None:
    if isinstance(parametrisation, Parametrisation | None):
        return parametrisation
    if str(parametrisation).lower() != Givens.name:
        raise expected(
            for_user("givens", "givens, a ketfit.Alternating or a ketfit.Parametrised"), str(parametrisation)
        )
    return Givens()


def _split(pairs: KetPairs, share: float, seed: int) -> tuple[KetPairs, KetPairs | None]:
    """Pairs to learn from and pairs to test on; none of the latter unless the former determine the unitary."""
    order = np.random.default_rng([seed, 1]).permutation(len(pairs))
    count = int(share * len(pairs) + 1e-9)
    kept = pairs.select(order[count:])
    return (pairs, None) if not count or indeterminacy(kept, _EXACT_KETS) else (kept, pairs.select(order[:count]))
