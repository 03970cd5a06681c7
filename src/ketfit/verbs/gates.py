"""`fit_process` and `fit_unitary`."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.pairs import KetPairs
from ketfit.errors import ConvergenceWarning, DataError, expected, number_between, one_of, whole_number
from ketfit.estimators.gates.channel import ChannelMLE
from ketfit.estimators.gates.parametrisations import Givens, Parametrisation
from ketfit.estimators.gates.procrustes import indeterminacy
from ketfit.estimators.gates.unitary import COSTS, learn_by_gradient, learn_directly
from ketfit.limits import require_memory
from ketfit.results.process_fit import ProcessFit
from ketfit.results.unitary_fit import UnitaryFit
from ketfit.training.trainer import Progress, checked_progress
from ketfit.verbs.fitting import checked_data, solved, with_angle_error


def fit_process(
    data: Counts,
    *,
    rank: int | None = None,
    lossy: bool = False,
    angle_error: float = 0.0,
    tolerance: float | None = None,
    max_iterations: int = ChannelMLE.max_iterations,
    device: str = "cpu",
    seed: int = 0,
    progress: Progress | None = None,
) -> ProcessFit:
    """The completely positive, trace-preserving channel of greatest likelihood.

    `rank` limits the number of Kraus operators, and 1 learns a unitary; without it the fit is certified, as for
    a state. `lossy` allows a trace-decreasing channel.
    """
    method = ChannelMLE(tolerance, max_iterations, rank, lossy)
    seed = whole_number("seed", seed)
    data = with_angle_error(checked_data(data, process=True), angle_error)
    return ProcessFit(data, method, seed, solved(data, method, seed, device, progress))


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
    """The unitary that takes each input ket to its output, up to a phase for each pair. Kets are rows, (pairs, d).

    By default it is solved for directly. Given a `parametrisation` ("givens", `Alternating` or `Parametrised`) it is
    trained, on 1 - mean |⟨out|U|in⟩|², or with `cost="real"` on 1 - mean |Re⟨out|U|in⟩|, which needs true phases.
    A first fit leaves out the share `held_out` of the pairs, to be scored on them.
    """
    if outputs is None and not isinstance(inputs, KetPairs):
        raise DataError("expected the output kets as well as the inputs")
    pairs = inputs if isinstance(inputs, KetPairs) and outputs is None else KetPairs.checked(inputs, outputs)
    cost = one_of("cost", cost, COSTS)
    seed = whole_number("seed", seed)
    steps = whole_number("max_iterations", max_iterations, 1)
    progress = checked_progress(progress)
    family = _checked_family(parametrisation)
    if family is None and (cost != "fidelity" or restarts is not None):
        raise DataError("cost and restarts have an effect only with a parametrisation, such as givens")
    size = pairs.inputs.shape[1]
    require_memory(200 * size**2 * (1 if family is None else size) + 64 * len(pairs) * (size + 128), "this unitary fit")
    kept, held = _split(pairs, number_between("held_out", held_out, 0, 0.9), seed)
    history: list[tuple[float, ...]] = []

    def watch(step: int, loss: float, unitary: Array) -> None:
        history.append((step, loss, kept.fidelity(unitary), np.nan if held is None else held.fidelity(unitary)))

    if family is None:
        first = learn_directly(kept, steps, watch)
        final = first if held is None else learn_directly(pairs, steps, None)
    else:
        learn = partial(learn_by_gradient, family=family, cost=cost, max_iterations=steps, seed=seed, progress=progress)
        first = learn(kept, starts=whole_number("restarts", 4 if restarts is None else restarts, 1), watch=watch)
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
        raise expected("givens, or in Python a ketfit.Alternating or ketfit.Parametrised", str(parametrisation))
    return Givens()


def _split(pairs: KetPairs, share: float, seed: int) -> tuple[KetPairs, KetPairs | None]:
    """Pairs to learn from and pairs to test on; none of the latter unless the former determine the unitary."""
    order = np.random.default_rng([seed, 1]).permutation(len(pairs))
    count = int(share * len(pairs) + 1e-9)
    kept = pairs.select(order[count:])
    return (pairs, None) if not count or indeterminacy(kept, 1e-3) else (kept, pairs.select(order[:count]))
