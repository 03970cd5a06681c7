"""Learn quantum states and gates from measurement data."""

from ketfit.data.counts import Counts
from ketfit.errors import ConvergenceWarning, DataError
from ketfit.estimators.linear import Linear, Projected
from ketfit.estimators.mle import MLE
from ketfit.formats.reading import read
from ketfit.formats.writing import write
from ketfit.quantum.states import random_state
from ketfit.results.estimate import Estimate
from ketfit.results.state_fit import StateFit
from ketfit.verbs.fitting import fit_state, load
from ketfit.verbs.simulate import noisy_state, simulate
from ketfit.version import __version__

__all__ = [
    "MLE",
    "ConvergenceWarning",
    "Counts",
    "DataError",
    "Estimate",
    "Linear",
    "Projected",
    "StateFit",
    "__version__",
    "fit_state",
    "load",
    "noisy_state",
    "random_state",
    "read",
    "simulate",
    "write",
]
