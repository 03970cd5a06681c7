"""The data of modes as named arrays."""

from collections.abc import Mapping

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.formats.options import ReadOptions


def read_mode_arrays(arrays: Mapping[str, Array], options: ReadOptions) -> Counts | None:
    """None for any other arrays. A name may be singular or plural."""

    def named(*names: str) -> Array | None:
        return next((arrays[name] for name in names if name in arrays), None)

    if not {"quadratures", "quadrature", "parities", "parity", "samples"} & set(arrays):
        return None
    from ketfit.formats.tables.modes import detector_options  # Polars is slow to import

    phases = named("phases", "phase")
    quadratures = named("quadratures", "quadrature")
    if phases is not None and quadratures is not None:
        stated = detector_options(options, "added_noise", "vacuum")
        return Counts.from_homodyne(phases, quadratures, counts=named("counts"), **stated)
    points = named("displacements", "displacement")
    parities = named("parities", "parity")
    if points is not None and parities is not None:
        shots = arrays["shots"] if "shots" in arrays else options.use("shots")
        return Counts.from_parity(points, parities, shots, **detector_options(options, "contrast"))
    if "samples" in arrays and np.iscomplexobj(arrays["samples"]):
        return Counts.from_heterodyne(arrays["samples"], **detector_options(options, "added_noise", "vacuum"))
    return None
