"""Large tables, a piece at a time. Sums over the rows then need no second table. A small table is its only piece."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from ketfit.arrays import Array
from ketfit.data.counts import Counts


def is_in_pieces(data: Counts) -> bool:
    """Only plain counts of whole settings can be, since all others share one source rate."""
    noise = data.noise
    return bool(noise.measurement.pieces) and noise.fixes_totals and noise.is_plain and noise.stated_times is None


def pieces(data: Counts) -> Iterator[Counts]:
    if not is_in_pieces(data):
        yield data
        return
    for piece in data.measurement.pieces:
        yield data.with_noise(replace(data.noise, measurement=piece), piece.share_of(data.counts))


def drawn_in_pieces(data: Counts, draw: Callable[[Counts], Array], batch: tuple[int, ...] = ()) -> Array:
    """New counts with the totals of `data`, shape (*batch, rows), from those that `draw` gives for each piece."""
    if not is_in_pieces(data):
        return draw(data)
    most = int(np.ceil(data.measurement.per_setting(data.counts).max()))
    counts = np.empty((*batch, data.measurement.rows), np.min_scalar_type(most))
    for piece in pieces(data):
        piece.measurement.put_share(counts, draw(piece))
    return counts


def linear_estimates(data: Counts, counts: Array) -> Array:
    """Least squares with all rows alike, for other `counts` (..., rows) of the settings of tabulated `data`."""
    parts = pieces(data) if data.frame.weights is None else [data]
    frequencies = ((part, part.noise.frequencies(part.measurement.share_of(counts))) for part in parts)
    return reduce(np.add, (part.frame.dual.adjoint(values) for part, values in frequencies))
