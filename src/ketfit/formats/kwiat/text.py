"""The text files of Kwiat's Quantum-Tomography, with one or two detectors on each qubit."""

import numpy as np

from ketfit.arrays import Array, require_all
from ketfit.data.analysers import Analysers, every_port
from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, located, option
from ketfit.formats.assembly import Amounts
from ketfit.formats.companions import companion, renamed
from ketfit.formats.kwiat.apparatus import assembled, positive, with_accidentals
from ketfit.formats.kwiat.grammar import Assignments, bare_rows, has_assignments
from ketfit.formats.options import ReadOptions
from ketfit.limits import require_qubits

_SWITCH = "doaccidentalcorrection"
_ARRAYS = ("tomo_input", "intensity", "nqubits", "ndetectors", "efficiency", "window", "crosstalk")


def read_kwiat_text(text: str, options: ReadOptions) -> Counts:
    """A row is time, singles, coincidences, α₁, β₁, ..., with (α, β) the ket that each analyser transmits."""
    own = Assignments(text)
    name = options.path.name if options.path else ""
    has_data = "tomo_input" in own or not has_assignments(text)
    usual = (
        [renamed(name, "data", "conf"), renamed(name, "data", "config")]
        if has_data
        else [renamed(name, "conf(?:ig)?", "data")]
    )
    if name == "pythonData.txt":
        usual.append("Config_web.txt")
    other = companion(options, usual)
    with located(other[0] if other else None):
        others = Assignments(other[1] if other else "")
        if not has_data and "tomo_input" not in others:
            raise DataError(
                f"expected tomo_input, got only a configuration; name the file of data with {option('companion', ...)}"
            )
        beside = {key: others.array(key) for key in _ARRAYS}
    found = {key: own.array(key) if key in own else beside[key] for key in _ARRAYS}
    table = bare_rows(text) if found["tomo_input"] is None else found["tomo_input"]
    qubits, detectors = _layout(table, found["nqubits"], found["ndetectors"])
    outcomes = detectors**qubits
    time, singles, counts, kets = np.split(table, np.cumsum([1, detectors * qubits, outcomes]), axis=1)
    for what, values in (("times", time), ("singles", singles), ("coincidences", counts)):
        require_all((values.imag == 0) & (values.real >= 0), what, values, "a real number of zero or more")

    rows, ports = every_port(len(table), qubits) if detectors == 2 else (np.arange(len(table)), None)
    cell = np.arange(len(rows)) % outcomes
    notes = (f"{other[0].name} was read too.",) if other and "companion" not in options.given else ()
    # Their library does not need the times, so they may all be 0.
    amounts = Amounts(counts.real.ravel(), positive("times", time.real[rows, 0]) if time.any() else None, notes=notes)
    switch = next((conf.is_on(_SWITCH) for conf in (own, others) if _SWITCH in conf), None)
    if qubits > 1:
        pairs = singles.real if ports is None else singles.real[rows[:, None], 2 * np.arange(qubits) + ports]
        has_window = found["window"] is not None and switch is not False
        window = _sized("Window", found["window"], outcomes)[cell] if has_window else None
        amounts = with_accidentals(amounts, pairs, window, switch, options, "conf['DoAccidentalCorrection'] = 'yes'")
    return assembled(
        Analysers(kets.reshape(len(table), qubits, 2)[rows]),
        ports,
        amounts,
        intensity=_sized("intensity", found["intensity"], len(table)) if detectors == 1 else None,
        efficiency=_sized("Efficiency", found["efficiency"], outcomes)[cell] if detectors == 2 else None,
        crosstalk=found["crosstalk"],
        options=options,
    )


def _layout(table: Array, qubits: Array | None, detectors: Array | None) -> tuple[int, int]:
    """The numbers of qubits and of detectors on each that give the table's width."""
    width = table.shape[1] if table.ndim == 2 else 0
    layouts = [(n, 2) for n in range(1, 20) if width == 1 + 4 * n + 2**n]
    if width > 2 and width % 3 == 2:
        layouts.append(((width - 2) // 3, 1))
    for n, each in layouts:
        if all(stated is None or stated.tolist() == [value] for stated, value in ((qubits, n), (detectors, each))):
            require_qubits(n)
            return n, each
    agreeing = ", that agree with NQubits and NDetectors" if layouts else ""
    raise expected(f"rows of 3n + 2 numbers for one detector a qubit, or 2ⁿ + 4n + 1 for two{agreeing}", width)


def _sized(name: str, values: Array | None, size: int) -> Array:
    """`size` real numbers, from that many or from one value for all."""
    if values is None or not values.size or (values == -1).all():
        return np.ones(size)
    if values.imag.any() or not (values.size == size or (values == values.flat[0]).all()):
        raise expected(f"{name} to have {size} real numbers", values.size)
    return np.resize(values.real, size)
