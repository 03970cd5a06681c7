"""The quantities of modes in words, and their Wigner functions and photon numbers in characters."""

from collections.abc import Iterator

import numpy as np

from ketfit.report.text import Fields
from ketfit.results.estimate import Estimate
from ketfit.results.mode_fit import ModeFit
from ketfit.results.records import SWEPT_OF_MODES, mode_quantities

_TITLES = SWEPT_OF_MODES | {"parity": "Parity", "amplitude_real": "Re ⟨a⟩", "amplitude_imag": "Im ⟨a⟩"}
_SHOWN = 0.93  # of the photon distribution
_MARGIN = 0.6  # in |α|, around that
_ROWS = 21
_COLUMNS = 61
_SHADES = np.array(list("=- .+#"))
_SHADE_EDGES = (-0.3, -0.05, 0.05, 0.25, 0.6)  # as shares of the largest |W|
_BAR = 40  # characters
_LEAST_BAR = 0.005  # a chance below which a photon number is not listed


def titled_quantities(fit: ModeFit) -> Iterator[tuple[str, Estimate]]:
    for mode in range(fit.data.space.modes):
        for name, estimate in mode_quantities(fit, mode).items():
            yield _TITLES[name] + of_mode(fit, mode), estimate


def mode_fields(fit: ModeFit) -> Fields:
    return ((title, estimate.text()) for title, estimate in titled_quantities(fit))


def of_mode(fit: ModeFit, mode: int) -> str:
    return f", mode {mode}" * (fit.data.space.modes > 1)


def reach(fit: ModeFit, mode: int) -> float:
    """The |α| within which the state lies."""
    photons = (fit.photon_distribution(mode).cumsum() < _SHOWN).sum()
    return round(float(np.sqrt(1 + photons)) + _MARGIN, 1)


def mode_pictures(fit: ModeFit) -> str:
    modes = range(fit.data.space.modes)
    return "\n\n".join(picture(fit, mode) for mode in modes for picture in (_photon_bars, _wigner_map))


def _photon_bars(fit: ModeFit, mode: int) -> str:
    chances = fit.photon_distribution(mode)
    first, last = np.flatnonzero(chances > _LEAST_BAR)[[0, -1]]
    bars = [
        f"{photons:>4}  {chances[photons]:z.3f}  {'#' * round(_BAR * chances[photons] / chances.max())}".rstrip()
        for photons in range(first, last + 1)
    ]
    return "\n".join([f"Photon distribution{of_mode(fit, mode)}", *bars])


def _wigner_map(fit: ModeFit, mode: int) -> str:
    side = reach(fit, mode)
    values = fit.wigner(np.linspace(-side, side, _COLUMNS) + 1j * np.linspace(side, -side, _ROWS)[:, None], mode)
    shades = _SHADES[np.digitize(values / np.abs(values).max(), _SHADE_EDGES)]
    title = f"Wigner function{of_mode(fit, mode)}, from {values.min():z.3f} to {values.max():.3f}"
    title += " (. + # above zero, - = below)"
    return "\n".join([title, *(f"  |{''.join(row)}|" for row in shades), f"  Re α across and Im α up, to ±{side:g}"])
