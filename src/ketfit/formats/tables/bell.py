"""Which angles a Bell table holds: the polarisers', or twice those, on the Bloch sphere."""

import numpy as np

from ketfit.arrays import Array, unique_rows
from ketfit.errors import DataError


def are_bloch_angles(degrees: Array, rates: Array) -> bool:
    """A half turn leaves a polariser as it was, and makes a Bloch vector orthogonal. The counts show which."""
    turns = np.round(degrees * 2).astype(np.int64)  # to half a degree
    distinct, _ = unique_rows(turns % 720)
    folded, group = unique_rows(turns % 360)
    if len(folded) == len(distinct):
        return False  # as Bloch angles, no setting would have its orthogonal partner
    sizes = np.bincount(group)
    means = (np.bincount(group, rates) / sizes)[group]
    paired = sizes[group] > 1
    within = np.sqrt(((rates - means)[paired] ** 2).mean())
    between = means.std()
    if within > 2 * between or between > 2 * within:
        return bool(within > between)
    raise DataError(
        "cannot tell whether these are polariser angles or angles on the Bloch sphere. Say which in the headings, "
        "as angle_a (polariser) or angle_a (bloch)"
    )
