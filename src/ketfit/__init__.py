"""Learn quantum states and gates from measurement data."""

from ketfit.data.bell import measured_chsh
from ketfit.data.counts import Counts
from ketfit.data.photons import photon_source
from ketfit.errors import ConvergenceWarning, DataError
from ketfit.estimators.linear import Linear, Projected
from ketfit.estimators.mle import MLE
from ketfit.estimators.networks import Network, RBMComplex, RBMPositive, RBMPovm, RBMPurified
from ketfit.formats.reading import read
from ketfit.formats.writing import write
from ketfit.quantum.mps import MPS
from ketfit.quantum.states import random_state
from ketfit.results.comparison import Comparison
from ketfit.results.estimate import Estimate
from ketfit.results.state_fit import StateFit
from ketfit.results.study import Study
from ketfit.verbs.compare import compare
from ketfit.verbs.fitting import fit_state, load
from ketfit.verbs.simulate import noisy_state, simulate, simulate_photons
from ketfit.verbs.study import study
from ketfit.version import __version__

__all__ = [
    "MLE",
    "MPS",
    "Comparison",
    "ConvergenceWarning",
    "Counts",
    "DataError",
    "Estimate",
    "Linear",
    "Network",
    "Projected",
    "RBMComplex",
    "RBMPositive",
    "RBMPovm",
    "RBMPurified",
    "StateFit",
    "Study",
    "__version__",
    "compare",
    "fit_state",
    "load",
    "measured_chsh",
    "noisy_state",
    "photon_source",
    "random_state",
    "read",
    "simulate",
    "simulate_photons",
    "study",
    "write",
]
