"""`fit_state` and `load`."""

import warnings
from dataclasses import replace

from ketfit.data.counts import Counts
from ketfit.errors import ConvergenceWarning, DataError, whole_number
from ketfit.estimators.base import Method
from ketfit.estimators.methods import method_named
from ketfit.estimators.networks import Network
from ketfit.formats.files import FilePath
from ketfit.results import cautions
from ketfit.results.state_fit import StateFit
from ketfit.results.storage import load_state
from ketfit.training.trainer import Progress


def fit_state(
    data: Counts, method: str | Method | None = None, *, seed: int = 0, progress: Progress | None = None
) -> StateFit:
    """Estimate the state behind `data`.

    `method` is a name, such as "mle" (the default), "linear" or "rbm-purified", or an object with options,
    such as `MLE(tolerance=0.01)`. `progress(share_done, text)` is called now and then during a long fit.
    """
    data, chosen = checked_data(data), checked_method("mle" if method is None else method)
    seed = whole_number("seed", seed)
    solution = chosen.solve(data, seed, progress)
    if caution := cautions.unconverged(solution):
        warnings.warn(caution, ConvergenceWarning, stacklevel=2)
    return StateFit(data, replace(chosen, build=None) if isinstance(chosen, Network) else chosen, seed, solution)


def checked_data(data: object) -> Counts:
    if not isinstance(data, Counts):
        raise DataError(
            f"expected Counts, got {type(data).__name__}; use ketfit.read for a file, or a ketfit.Counts.from_ method"
        )
    return data


def checked_method(method: str | Method) -> Method:
    return method if isinstance(method, Method) else method_named(method, {})


def load(path: FilePath) -> StateFit:
    """Open a fit that `save` or `--out` wrote. Nothing in the file is executed or unpickled."""
    return StateFit(*load_state(path))
