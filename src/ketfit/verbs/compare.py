"""`compare`: every estimator that applies, side by side."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from ketfit.data.counts import Counts
from ketfit.data.views import split
from ketfit.errors import DataError, TooLarge
from ketfit.estimators.base import Method
from ketfit.estimators.methods import CHANNEL_METHODS, METHODS, method_for
from ketfit.models.state import FactorState
from ketfit.results.comparison import Comparison, Row
from ketfit.results.estimate import Estimate
from ketfit.results.fit import Fit
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.statistics.assumptions import Verdict, judge
from ketfit.statistics.scores import floor_of, mean_kl, mean_log_likelihood
from ketfit.targets.states import Target, target_for
from ketfit.training.trainer import Progress, checked_progress
from ketfit.verbs.fitting import checked_data, fit_state, fitted

HELD_OUT_SHARE = 0.2


def compare(
    data: Counts,
    target: Target = None,
    *,
    methods: Sequence[str | Method] | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """Fit `data` by several methods, and for a state test the assumptions "pure" and "positive real".

    Each method is fitted twice: to all counts, and to four fifths of them, to be scored on the rest.

    Args:
        data: The counts of one state or process.
        target: A state or gate to give each method's fidelity to.
        methods: Names or method objects; by default all that suit the data.
        seed, progress: As in `fit_state`.

    >>> import ketfit as kf
    >>> kf.compare(kf.simulate("bell", noise=0.3), methods=["linear", "mle"]).pure.supported
    False
    """
    progress = checked_progress(progress)
    data = checked_data(data, process=None)
    chosen = [
        method_for(data, method) for method in ([methods] if isinstance(methods, str) else methods or _usual(data))
    ]
    if isinstance(target, list | tuple) and any(isinstance(each, str | Method) for each in target):
        raise DataError("the second argument is the target; name the methods with methods=[...]")
    if target is not None and not data.inputs:
        target_for(data, target)
    parts = _attempt(lambda: split(data, HELD_OUT_SHARE, np.random.default_rng(seed))) if data.shot_noise else None
    rows = []
    skipped = {}
    for number, method in enumerate(chosen):
        if progress:
            progress(number / len(chosen), method.name)
        start = time.perf_counter()
        try:
            refusal = method.refusal(data)
            fit = None if refusal else fitted(data, method, seed)
        except TooLarge as error:
            refusal = error.reason
            fit = None
        if fit is None:
            skipped[method.name] = str(refusal)
        else:
            rows.append(_row(fit, time.perf_counter() - start, target, parts))
    if not rows:
        raise DataError("; ".join(f"{name}: {reason}" for name, reason in skipped.items()))
    fits = [row.fit for row in rows]
    leader = next((fit for fit in fits if fit.gap is not None), fits[0])
    hint = None if target is None else leader.convention_hint(target)
    warnings = [text for text in (*leader.warnings, hint) if text and (leader.gap is not None or text in data.notes)]
    pure, positive_real = _verdicts(data, fits, seed)
    return Comparison(data, tuple(rows), skipped, pure, positive_real, floor_of(data), tuple(warnings))


def _usual(data: Counts) -> list[str]:
    if data.inputs:
        return list(CHANNEL_METHODS)
    return [name for name, method in METHODS.items() if (data.qubits or 0) in method.usual_qubits]


def _attempt[T](work: Callable[[], T]) -> T | None:
    with suppress(DataError):
        return work()
    return None


def _row(fit: StateFit | ProcessFit, seconds: float, target: Target, parts: tuple[Counts, Counts] | None) -> Row:
    def plain(quantity: Callable[[], Estimate]) -> float | None:
        estimate = _attempt(quantity)
        return estimate.fitted if estimate and estimate.determined else None

    def held_out(kept: Counts, held: Counts) -> float:
        return mean_log_likelihood(fit.refit(kept, fit.method).state, held)

    kl, negative = _attempt(lambda: mean_kl(fit.solution.state, fit.data)) or (None, None)
    return Row(
        fit.method.name,
        kl,
        None if parts is None else _attempt(lambda: held_out(*parts)),
        None if target is None else plain(lambda: fit.fidelity(target)),
        plain(fit.purity),
        float(fit.solution.state.spectrum[-1]) if fit.has_matrix else None,
        plain(fit.chsh_max) if isinstance(fit, StateFit) and fit.data.qubits == 2 else None,
        None if fit.is_dense else fit.goodness_of_fit().p_value,
        negative,
        seconds,
        fit.converged,
        fit,
    )


def _verdicts(data: Counts, every: Sequence[Fit], seed: int) -> tuple[Verdict, Verdict] | tuple[None, None]:
    fits = [fit for fit in every if isinstance(fit, StateFit)]
    if not fits:
        return None, None
    if not fits[0].is_dense:
        return (Verdict(None, "Cannot tell: the test needs a dense maximum-likelihood fit."),) * 2
    certified = next((fit for fit in fits if fit.gap is not None and fit.converged), None) or fit_state(data, "mle")
    states = [fit.solution.state for fit in fits]
    kets = [state.factor[:, 0] for state in states if isinstance(state, FactorState) and state.factor.shape[1] == 1]
    return judge(data, certified.rho, kets, seed)
