"""What Kwiat's text and JSON files both say of the apparatus."""

from dataclasses import replace

import numpy as np

from ketfit.apparatus.mixing import Crosstalk
from ketfit.arrays import Array, numeric, require_all
from ketfit.data.analysers import Analysers, accidentals, analyser_columns
from ketfit.data.counts import Counts
from ketfit.errors import DataError, number_between, option
from ketfit.formats.assembly import Amounts, assemble
from ketfit.formats.options import ReadOptions, Rival
from ketfit.limits import MAX_COUNT
from ketfit.measurement.confusion import Confusion

_NEGLIGIBLE = 0.1  # of a count's standard deviation: accidentals below this change no result
_HOLDS_THE_TIMES = "The file's intensities hold its counting times, which are counted once."


def positive(name: str, values: Array) -> Array:
    require_all(values > 1 / MAX_COUNT, name, values, "above zero")
    return values.astype(float)


def with_accidentals(
    amounts: Amounts,
    singles: Array,
    window: Array | None,
    switch: bool | None,
    options: ReadOptions,
    how_to_switch: str,
) -> Amounts:
    """`window`, in ns, is the file's. `switch` is None where the file does not say whether to use it."""
    stated = options.use("window")
    if stated is not None:
        window = np.array(number_between("window", stated, 0, MAX_COUNT))
        switch = True
    if switch and window is None:
        raise DataError(f"expected a window for the accidental correction; give one with {option('window', ...)}")
    if switch is False or window is None or not window.any() or (switch is None and not singles.any()):
        return amounts
    if amounts.time is None or not singles.any():
        if stated is None and (switch is None or not singles.any()):
            return amounts
        raise DataError("the accidental correction needs singles and counting times, and the file has only zeros")
    chance = numeric("accidentals", accidentals(singles, window, amounts.time))
    require_all(chance >= 0, "accidentals", chance, "zero or more")
    if switch:
        return replace(amounts, accidentals=chance)
    if (chance < _NEGLIGIBLE * np.sqrt(amounts.counts + 1)).all():
        return amounts
    windows = np.unique(window)
    to_apply = f"use {option('window', float(windows[0]))}" if len(windows) == 1 else f"add {how_to_switch}"
    raise DataError(
        f"the file has a coincidence window, and does not say whether to allow for its accidentals, which would be "
        f"{chance.sum() / max(1, amounts.counts.sum()):.2%} of the counts. To allow for them, {to_apply}. "
        f"If not, use {option('window', 0)}"
    )


def assembled(
    analysers: Analysers,
    ports: Array | None,
    amounts: Amounts,
    *,
    intensity: Array | None,
    efficiency: Array | None,
    crosstalk: Array | None,
    options: ReadOptions,
) -> Counts:
    """Their library takes each row's exposure from its intensity alone, so that may or may not hold the time too."""

    def read(drift: Array | None, *notes: str) -> Counts:
        named = {"source drift": drift, "detector efficiencies": efficiency}
        gains = tuple((name, positive(name, x)) for name, x in named.items() if x is not None and not _is_constant(x))
        data = assemble(analyser_columns(analysers, ports, options.conventions), replace(amounts, gains=gains), options)
        return _with_crosstalk(data.with_notes(*notes), crosstalk, options)

    time = amounts.time
    if intensity is None or time is None or _is_constant(intensity) or _is_constant(time):
        return read(intensity)
    drift = positive("intensity", intensity) / time
    if _is_constant(drift):
        return read(None, _HOLDS_THE_TIMES)
    readings = [
        lambda: read(intensity, "The file's intensities are multiplied by its counting times."),
        lambda: read(drift, _HOLDS_THE_TIMES),
    ]
    if np.log(drift).std() < np.log(intensity).std():  # the steadier source is the likelier, unless the counts object
        readings.reverse()
    options.rivals.append(Rival(readings[1], question=None))
    return readings[0]()


def _is_constant(values: Array) -> bool:
    return bool(np.allclose(values, values.flat[0], rtol=1e-9, atol=0))


def _with_crosstalk(data: Counts, crosstalk: Array | None, options: ReadOptions) -> Counts:
    if crosstalk is None or crosstalk.ndim < 2 or np.allclose(crosstalk, np.eye(*crosstalk.shape[-2:])):
        return data
    if options.conventions.reverse not in (None, "none"):
        raise DataError("a file with crosstalk cannot be reversed")
    matrices = Confusion.checked("crosstalk", crosstalk.real, len(data.factors)).matrices
    # Their library scales each mixed effect to unit trace, and leaves the rest to the efficiencies.
    return Crosstalk.mixed_into(data, Confusion(matrices / matrices.sum(axis=2, keepdims=True)))
