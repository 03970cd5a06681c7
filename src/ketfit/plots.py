"""Every plot, as a function of a fit and a Matplotlib axis. Importing this imports Matplotlib."""

from ketfit.report.gate_set_plots import plot_lengths
from ketfit.report.lattice_plots import plot_lattice
from ketfit.report.mode_plots import plot_photons, plot_wigner
from ketfit.report.paper_plots import plot_bars, plot_paulis
from ketfit.report.plots import (
    plot_chsh,
    plot_correlations,
    plot_divergences,
    plot_eigenvalues,
    plot_history,
    plot_local_check,
    plot_matrix,
    plot_pauli_transfer,
    plot_residuals,
)
from ketfit.report.sphere_plots import plot_bloch, plot_channel
from ketfit.report.study import plot_predictions, save_study
from ketfit.report.sweep_plots import plot_pairs, plot_sweep

__all__ = [
    "plot_bars",
    "plot_bloch",
    "plot_channel",
    "plot_chsh",
    "plot_correlations",
    "plot_divergences",
    "plot_eigenvalues",
    "plot_history",
    "plot_lattice",
    "plot_lengths",
    "plot_local_check",
    "plot_matrix",
    "plot_pairs",
    "plot_pauli_transfer",
    "plot_paulis",
    "plot_photons",
    "plot_predictions",
    "plot_residuals",
    "plot_sweep",
    "plot_wigner",
    "save_study",
]
