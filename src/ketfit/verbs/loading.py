"""`load`."""

from collections.abc import Callable
from typing import Any

from ketfit.files.reading import FilePath
from ketfit.results.calibration import Calibration
from ketfit.results.detector_fit import DetectorFit
from ketfit.results.gate_set_fit import GateSetFit
from ketfit.results.process_fit import ProcessFit
from ketfit.results.state_fit import StateFit
from ketfit.results.storage import opened, unpack_fit
from ketfit.results.unitary_fit import UnitaryFit
from ketfit.verbs.designs.design import Design
from ketfit.verbs.fitting import fit_of

type Saved = StateFit | ProcessFit | UnitaryFit | Calibration | DetectorFit | GateSetFit

_RESTORERS: dict[str, Callable[..., Saved | Design]] = {
    Design.kind: Design.restored,
    "unitary": UnitaryFit.restored,
    Calibration.kind: Calibration.restored,
    DetectorFit.kind: DetectorFit.restored,
    GateSetFit.kind: GateSetFit.restored,
}


def load(path: FilePath) -> Any:
    """Open a saved fit or design of any released format. Nothing in the file is executed or unpickled.

    Args:
        path: A file that a fit's `save`, or the command's --out, wrote.

    >>> import ketfit as kf
    >>> kf.fit_state(kf.simulate("bell")).save("fit.npz")
    >>> kf.load("fit.npz")
    <StateFit: mle, 2 qubits, converged=True>
    """
    with opened(path) as (header, archive):
        if header["kind"] in _RESTORERS:
            return _RESTORERS[header["kind"]](header, archive)
        data, method, seed, solution = unpack_fit(header, archive)
        return fit_of(data, method, seed, solution, "cpu")
