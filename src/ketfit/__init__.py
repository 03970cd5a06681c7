"""Learn quantum states and gates from measurement data."""

from importlib import import_module
from types import ModuleType

from ketfit.startup import without_collections

with without_collections():
    from ketfit.data.bell import measured_chsh
    from ketfit.data.counts import Counts
    from ketfit.data.pairs import KetPairs
    from ketfit.data.photons import photon_source
    from ketfit.data.sequences import Sequences
    from ketfit.errors import ConvergenceWarning, DataError
    from ketfit.estimators.chain.methods import PureMPS, PurifiedMPS
    from ketfit.estimators.dense.linear import Linear, Projected
    from ketfit.estimators.dense.mle import MLE
    from ketfit.estimators.gates.parametrisations import Alternating, Givens, Parametrised
    from ketfit.estimators.low_rank.method import LowRank
    from ketfit.estimators.neural.methods import Autoregressive, Network, RBMComplex, RBMPositive, RBMPovm, RBMPurified
    from ketfit.estimators.wavefunction.method import Wavefunction
    from ketfit.formats.writing import write
    from ketfit.quantum.chain_states import ising_state, shallow_state
    from ketfit.quantum.channel_forms import Channel
    from ketfit.quantum.differentiable import expectation, fidelity
    from ketfit.quantum.gates import random_unitary
    from ketfit.quantum.mps import MPS
    from ketfit.quantum.stabilisers import GraphState
    from ketfit.quantum.states import random_state
    from ketfit.quantum.unitaries import alternating_unitary, givens_angles, givens_unitary
    from ketfit.report.page import write_report
    from ketfit.report.paper import paper, write_paper
    from ketfit.results.calibration import Calibration
    from ketfit.results.comparison import Comparison
    from ketfit.results.detector_fit import DetectorFit
    from ketfit.results.difference import Difference
    from ketfit.results.direct import DirectEstimates
    from ketfit.results.error_budget import ErrorBudget
    from ketfit.results.estimate import Estimate
    from ketfit.results.gate_fit import GateFit
    from ketfit.results.gate_set_fit import GateSetFit
    from ketfit.results.gate_set_plan import GateSetPlan
    from ketfit.results.mode_fit import ModeFit
    from ketfit.results.process_fit import ProcessFit
    from ketfit.results.state_fit import StateFit
    from ketfit.results.study import Study
    from ketfit.results.sweep import Sweep
    from ketfit.results.unitary_fit import UnitaryFit
    from ketfit.statistics.goodness import GoodnessOfFit
    from ketfit.verbs.calibrate import calibrate
    from ketfit.verbs.compare import compare
    from ketfit.verbs.designs.design import Design
    from ketfit.verbs.designs.plan import plan
    from ketfit.verbs.detector import fit_detector
    from ketfit.verbs.difference import difference
    from ketfit.verbs.estimate import estimate
    from ketfit.verbs.fitting import fit_state
    from ketfit.verbs.gate_sets import fit_gate_set, plan_gate_set, simulate_gate_set
    from ketfit.verbs.gates import diamond_distance, fit_process, fit_unitary
    from ketfit.verbs.loading import load
    from ketfit.verbs.many import fit_many
    from ketfit.verbs.reading import read, read_groups, read_iq, read_pairs, with_apparatus
    from ketfit.verbs.simulate import noisy_state, simulate, simulate_photons
    from ketfit.verbs.simulate_gates import noisy_channel, simulate_pairs, simulate_process
    from ketfit.verbs.simulate_like import simulate_like
    from ketfit.verbs.simulate_modes import simulate_mode
    from ketfit.verbs.study import study
    from ketfit.version import __version__

__all__ = [
    "MLE",
    "MPS",
    "Alternating",
    "Autoregressive",
    "Calibration",
    "Channel",
    "Comparison",
    "ConvergenceWarning",
    "Counts",
    "DataError",
    "Design",
    "DetectorFit",
    "Difference",
    "DirectEstimates",
    "ErrorBudget",
    "Estimate",
    "GateFit",
    "GateSetFit",
    "GateSetPlan",
    "Givens",
    "GoodnessOfFit",
    "GraphState",
    "KetPairs",
    "Linear",
    "LowRank",
    "ModeFit",
    "Network",
    "Parametrised",
    "ProcessFit",
    "Projected",
    "PureMPS",
    "PurifiedMPS",
    "RBMComplex",
    "RBMPositive",
    "RBMPovm",
    "RBMPurified",
    "Sequences",
    "StateFit",
    "Study",
    "Sweep",
    "UnitaryFit",
    "Wavefunction",
    "__version__",
    "alternating_unitary",
    "calibrate",
    "compare",
    "diamond_distance",
    "difference",
    "estimate",
    "expectation",
    "fidelity",
    "fit_detector",
    "fit_gate_set",
    "fit_many",
    "fit_process",
    "fit_state",
    "fit_unitary",
    "givens_angles",
    "givens_unitary",
    "ising_state",
    "load",
    "measured_chsh",
    "noisy_channel",
    "noisy_state",
    "paper",
    "photon_source",
    "plan",
    "plan_gate_set",
    "random_state",
    "random_unitary",
    "read",
    "read_groups",
    "read_iq",
    "read_pairs",
    "shallow_state",
    "simulate",
    "simulate_gate_set",
    "simulate_like",
    "simulate_mode",
    "simulate_pairs",
    "simulate_photons",
    "simulate_process",
    "study",
    "with_apparatus",
    "write",
    "write_paper",
    "write_report",
]


def __getattr__(name: str) -> ModuleType:
    """`ketfit.plots` is imported on first use, since Matplotlib takes longer to import than a small fit."""
    if name != "plots":
        raise AttributeError(f"module 'ketfit' has no attribute {name!r}")
    return import_module("ketfit.plots")
