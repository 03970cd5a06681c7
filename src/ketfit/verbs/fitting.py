"""`fit_state`, and what every fit to counts shares."""

import warnings
from dataclasses import replace
from functools import partial
from typing import cast

from ketfit.data.counts import Counts
from ketfit.data.probing import is_unnamed
from ketfit.data.sequences import Sequences
from ketfit.devices import on_device
from ketfit.errors import ConvergenceWarning, DataError, number_between, option, option_name, verb, whole_number
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.gates.channel import ChannelMethod
from ketfit.estimators.methods import method_for, method_named
from ketfit.estimators.neural.methods import Network
from ketfit.measurement.product import Product
from ketfit.results import cautions
from ketfit.results.inference import Refit
from ketfit.results.mode_fit import ModeFit
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.statistics.cut_off import with_chosen_levels
from ketfit.training.trainer import Progress, checked_progress

_LARGEST_ANGLE_ERROR = 20  # degrees; beyond that an analyser could be taken for another


def fit_state(
    data: Counts,
    method: str | Method | None = None,
    *,
    angle_error: float = 0.0,
    device: str = "cpu",
    seed: int = 0,
    progress: Progress | None = None,
) -> StateFit:
    """Estimate the state behind `data`.

    Args:
        data: Counts, from `ketfit.read`, `ketfit.simulate` or a `Counts.from_` method.
        method: A name, such as "linear" or "rbm-purified", or an object with options, such as `MLE(tolerance=0.01)`.
            The default is "mle" up to 10 qubits, and then "purified-mps" or "low-rank", as held-out shots decide.
        angle_error: How far each polariser setting may be off, as a standard deviation in degrees. It widens the
            intervals.
        device: "cpu", or "gpu" with JAX's GPU build.
        seed: Of everything random, the resampling behind the intervals included.
        progress: Called now and then during a long fit, as progress(share_done, text).

    Returns:
        A `StateFit`. Print it for a summary with a verdict, or ask it for `rho` and for any quantity.

    >>> import ketfit as kf
    >>> fit = kf.fit_state(kf.read({"X": {"0": 60, "1": 40}, "Y": {"0": 70, "1": 30}, "Z": {"0": 80, "1": 20}}))
    >>> fit.converged, round(fit.rho[0, 0].real.item(), 2)
    (True, 0.8)
    >>> print(f"{fit.fidelity('H'):.2f}")
    0.80 [0.71, 0.87]
    """
    data = with_angle_error(checked_data(data), angle_error)
    chosen = method_for(data, method)
    seed = whole_number("seed", seed)
    return cast(StateFit, fit_of(data, chosen, seed, solved(data, chosen, seed, device, progress), device))


def fit_of(data: Counts, method: Method, seed: int, solution: Solution, device: str) -> StateFit | ProcessFit:
    """A fit keeps none of the user's code."""
    method = solution.method or method
    if isinstance(method, ChannelMethod):
        return ProcessFit(data, method, seed, solution, refit_with(seed, device))
    kept = replace(method, build=None) if isinstance(method, Network) else method
    kind = ModeFit if data.space.modes else StateFit
    return kind(data, kept, seed, solution, refit_with(seed, device))


def fitted(
    data: Counts, method: Method, seed: int, device: str = "cpu", progress: Progress | None = None
) -> StateFit | ProcessFit:
    """Of a state or a process, by a method that suits it."""
    seed = whole_number("seed", seed)
    return fit_of(data, method, seed, solved(data, method, seed, device, progress), device)


def refit_with(seed: int, device: str) -> Refit:
    return partial(solve, seed=seed, device=device)


def solve(data: Counts, method: Method, *, seed: int, device: str, progress: Progress | None = None) -> Solution:
    require_accepted(method, data)
    with on_device(device):
        return method.solve(data, seed, progress)


def require_accepted(method: Method, data: Counts) -> None:
    refusal = method.refusal(data)
    if refusal is not None:
        raise DataError(refusal)


def solved(data: Counts, method: Method, seed: int, device: str, progress: Progress | None) -> Solution:
    solution = solve(data, method, seed=seed, device=device, progress=checked_progress(progress))
    caution = cautions.unconverged(solution)
    if caution:
        warnings.warn(caution, ConvergenceWarning, stacklevel=3)
    return solution


def checked_data(data: object, process: bool | None = False) -> Counts:
    """`process` says whether they must be of a process, or of a state; None takes both. Modes get their levels."""
    if isinstance(data, Sequences):
        raise DataError(f"these are gate sequences; use {verb('fit_gate_set')}")
    if not isinstance(data, Counts):
        raise DataError(
            f"expected Counts, got {type(data).__name__}; use ketfit.read for a file, or a ketfit.Counts.from_ method"
        )
    if is_unnamed(data):
        raise DataError(
            f"these counts do not say what was measured. Give a column of bases or projectors, as with "
            f"{option('columns', {'basis': 'HEADING'})}; or to find a detector's effects, use {verb('fit_detector')}"
        )
    if data.inputs and process is False:
        raise DataError(f"these counts have input states, so they describe a process; use {verb('fit_process')}")
    if process and not data.inputs:
        raise DataError(
            f"expected a column of input states. Name it, as with {option('columns', {'input': 'HEADING'})}; or for "
            f"the counts of one state, use {verb('fit_state')}"
        )
    return with_chosen_levels(data)


def with_angle_error(data: Counts, degrees: float) -> Counts:
    if not number_between(option_name("angle_error"), degrees, 0, _LARGEST_ANGLE_ERROR):
        return data
    if not isinstance(data.measurement, Product):
        raise DataError(
            f"{option_name('angle_error')} needs analysers on single qubits; it has no effect on whole matrices"
        )
    return replace(data, setup=replace(data.setup, angle_error=float(degrees)))


def checked_method(method: str | Method) -> Method:
    return method if isinstance(method, Method) else method_named(method, {})
