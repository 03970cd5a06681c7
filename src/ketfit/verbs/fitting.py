"""`fit_state` and `load`."""

import warnings
from dataclasses import replace

from ketfit.data.counts import Counts
from ketfit.devices import on_device
from ketfit.errors import ConvergenceWarning, DataError, number_between, whole_number
from ketfit.estimators.base import Method, Solution
from ketfit.estimators.methods import default_method, method_named
from ketfit.estimators.neural.methods import Network
from ketfit.files.reading import FilePath
from ketfit.measurement.product import Product
from ketfit.results import cautions
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.results.storage import opened, unpack_fit
from ketfit.results.unitary_fit import UnitaryFit
from ketfit.training.trainer import Progress, checked_progress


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

    `method` is a name, such as "linear" or "rbm-purified", or an object with options, such as
    `MLE(tolerance=0.01)`. The default is "mle" up to 10 qubits, and then "purified-mps".
    `angle_error` is how far each polariser setting may be off, as a standard deviation in
    degrees; it widens the intervals. `device` may be "gpu".
    `progress(share_done, text)` is called now and then during a long fit.
    """
    data = with_angle_error(checked_data(data), angle_error)
    chosen = checked_method(default_method(data) if method is None else method)
    seed = whole_number("seed", seed)
    return state_fit(data, chosen, seed, solved(data, chosen, seed, device, progress))


def state_fit(data: Counts, method: Method, seed: int, solution: Solution) -> StateFit:
    """A fit keeps none of the user's code."""
    return StateFit(data, replace(method, build=None) if isinstance(method, Network) else method, seed, solution)


def solved(data: Counts, method: Method, seed: int, device: str, progress: Progress | None) -> Solution:
    with on_device(device):
        solution = method.solve(data, seed, checked_progress(progress))
    caution = cautions.unconverged(solution)
    if caution:
        warnings.warn(caution, ConvergenceWarning, stacklevel=3)
    return solution


def checked_data(data: object, process: bool = False) -> Counts:
    if not isinstance(data, Counts):
        raise DataError(
            f"expected Counts, got {type(data).__name__}; use ketfit.read for a file, or a ketfit.Counts.from_ method"
        )
    if data.inputs and not process:
        raise DataError(
            "these counts have input states, so they describe a process; use `ketfit process` or fit_process"
        )
    if process and not data.inputs:
        raise DataError(
            "expected a column of input states; for the counts of one state, use `ketfit state` or fit_state"
        )
    return data


def with_angle_error(data: Counts, degrees: float) -> Counts:
    if not number_between("angle_error", degrees, 0, 20):
        return data
    if not isinstance(data.measurement, Product):
        raise DataError("angle_error needs analysers on single qubits; it has no effect on whole matrices")
    return replace(data, angle_error=float(degrees))


def checked_method(method: str | Method) -> Method:
    return method if isinstance(method, Method) else method_named(method, {})


def load(path: FilePath) -> StateFit | ProcessFit | UnitaryFit:
    """Open a fit that `save` or `--out` wrote. Nothing in the file is executed or unpickled."""
    with opened(path) as (header, archive):
        if header["kind"] == "unitary":
            return UnitaryFit.restored(header, archive)
        parts = unpack_fit(header, archive)
        return ProcessFit(*parts) if header["kind"] == ProcessFit.kind else StateFit(*parts)
