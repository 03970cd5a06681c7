"""Data in the formats of Kwiat's Quantum-Tomography, with one or two detectors on each qubit."""

import tomllib
from dataclasses import replace
from typing import Any

import numpy as np

from ketfit.arrays import Array, numeric, require_all
from ketfit.data import apparatus
from ketfit.data.analysers import accidentals, analyser_columns, every_port
from ketfit.data.counts import Counts
from ketfit.errors import DataError, expected, located, whole_number
from ketfit.formats.assembly import Amounts, assemble
from ketfit.formats.companions import companion
from ketfit.formats.kwiat.grammar import Assignments, bare_rows, complex_number, has_assignments
from ketfit.formats.options import ReadOptions
from ketfit.limits import require_qubits
from ketfit.measurement.confusion import Confusion
from ketfit.quantum.conventions import KET_LETTERS, KETS

_ARRAYS = ("tomo_input", "intensity", "nqubits", "ndetectors", "efficiency", "window", "crosstalk")


def read_kwiat_text(text: str, options: ReadOptions) -> Counts:
    """A row is time, singles, coincidences, α₁, β₁, ..., with (α, β) the ket that each analyser transmits."""
    own = Assignments(text)
    name = options.path.name if options.path else ""
    has_data = "tomo_input" in own or not has_assignments(text)
    other = companion(options, [name.replace("data", "conf") if has_data else name.replace("conf", "data")])
    with located(other and other[0]):
        others = Assignments(other[1] if other else "")
        if not has_data and "tomo_input" not in others:
            raise DataError("expected tomo_input, got only a configuration; name the file of data with --with")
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
    amounts = Amounts(counts.real.ravel(), _positive("times", time.real[rows, 0]))
    gains = [("source drift", _sized("intensity", found["intensity"], len(table))[rows])] * (detectors == 1)
    gains += (
        [("detector efficiencies", _sized("Efficiency", found["efficiency"], outcomes)[cell])] if detectors == 2 else []
    )
    if any(conf.is_on("doaccidentalcorrection") for conf in (own, others)) and qubits > 1:
        if found["window"] is None:
            raise DataError("expected a Window for the accidental correction")
        pairs = singles.real if ports is None else singles.real[rows[:, None], 2 * np.arange(qubits) + ports]
        amounts = _with_accidentals(amounts, pairs, _sized("Window", found["window"], outcomes)[cell])
    notes = (f"{other[0].name} was read too.",) if other and "companion" not in options.given else ()
    analysers = kets.reshape(len(table), qubits, 2)[rows]
    return _assembled(analysers, ports, replace(amounts, notes=notes), gains, found["crosstalk"], options)


def read_kwiat_json(document: dict[str, Any], options: ReadOptions) -> Counts:
    """`measurement_states` names the kets, and each entry's `counts` end with its coincidences."""
    other = companion(options, [options.path.with_suffix(".toml").name, "conf.toml"] if options.path else [])
    try:
        correct = other is not None and tomllib.loads(other[1]).get("do_accidental_correction")
        return _from_json(document, bool(correct), other and other[0].name, options)
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"not valid TOML: {error}", other and str(other[0])) from None
    except DataError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
        what = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(f"expected entries with a basis of named states, and counts, but {what}") from None


def _from_json(document: dict[str, Any], correct: bool, config: str | None, options: ReadOptions) -> Counts:
    states = document.get("measurement_states") or dict(zip(KET_LETTERS, KETS, strict=True))
    named = {name: [complex_number(str(entry)) for entry in ket] for name, ket in states.items()}
    entries = document["data"]
    kets = numeric("the bases", [[named[name] for name in entry["basis"]] for entry in entries])
    if kets.ndim != 3 or kets.shape[1:] != (document.get("n_qubits", kets.shape[1]), 2):
        raise DataError("expected n_qubits states of two entries each in every basis")
    qubits = kets.shape[1]
    counts = numeric("counts", [entry["counts"] for entry in entries], real=True)
    if counts.ndim != 2 or counts.shape[1] not in (1, qubits + 1, 2**qubits - 1):
        raise DataError("expected the counts of each entry to be its singles, if any, and then its coincidences")
    time = _positive("integration_time", numeric("times", [e.get("integration_time", 1) for e in entries], real=True))
    amounts = Amounts(counts[:, -1], time, notes=(f"{config} was read too.",) * bool(config and correct))
    gains = [("source drift", numeric("intensities", [e.get("relative_intensity", 1) for e in entries], real=True))]
    ports = None
    pairs = None
    if whole_number("n_detectors_per_qubit", document.get("n_detectors_per_qubit", 1), 1) > 1:
        detectors = numeric("detectors_used", [entry["detectors_used"] for entry in entries], real=True).astype(int)
        ports = (detectors > detectors.min(axis=0)).astype(int)
        pairs = tuple(detectors.T)
        kets = np.where(ports[..., None], (kets[..., ::-1] * [1, -1]).conj(), kets)
        efficiency = document.get("relative_efficiency")
        gains = [("detector efficiencies", numeric("relative_efficiency", efficiency)[pairs])] if efficiency else []
    if correct and qubits > 1:
        window = numeric("coincidence_window", document["coincidence_window"], real=True)
        if counts.shape[1] == 1:
            raise DataError("expected singles before the coincidences, for the accidental correction")
        amounts = _with_accidentals(amounts, counts[:, :qubits], window.flat[0] if window.size == 1 else window[pairs])
    crosstalk = None if document.get("crosstalk") is None else numeric("crosstalk", document["crosstalk"])
    return _assembled(kets, ports, amounts, gains, crosstalk, options)


def _layout(table: Array, qubits: Array | None, detectors: Array | None) -> tuple[int, int]:
    """The numbers of qubits and of detectors on each that give the table's width."""
    width = table.shape[1] if table.ndim == 2 else 0
    layouts = [(n, 2) for n in range(1, 20) if width == 1 + 4 * n + 2**n]
    layouts += [((width - 2) // 3, 1)] * (width > 2 and width % 3 == 2)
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


def _positive(name: str, values: Array) -> Array:
    require_all(values > 1e-100, name, values, "above zero")
    return values.astype(float)


def _with_accidentals(amounts: Amounts, singles: Array, window: Array) -> Amounts:
    assert amounts.time is not None
    chance = numeric("accidentals", accidentals(singles, window, amounts.time))
    require_all(chance >= 0, "accidentals", chance, "zero or more")
    return replace(amounts, backgrounds=(("accidentals", chance),) * bool(chance.any()))


def _assembled(
    kets: Array,
    ports: Array | None,
    amounts: Amounts,
    gains: list[tuple[str, Array]],
    crosstalk: Array | None,
    options: ReadOptions,
) -> Counts:
    varying = tuple((name, _positive(name, values)) for name, values in gains if np.ptp(values))
    data = assemble(analyser_columns(kets, ports, options.conventions), replace(amounts, gains=varying), options)
    if (
        crosstalk is None
        or crosstalk.ndim < 2
        or np.allclose(crosstalk, np.eye(crosstalk.shape[-1])[: crosstalk.shape[-2]])
    ):
        return data
    if options.conventions.reverse not in (None, "none"):
        raise DataError("a file with crosstalk cannot be reversed")
    matrices = Confusion.checked("crosstalk", crosstalk.real, kets.shape[1]).matrices
    # Their library scales each mixed effect to unit trace, and leaves the rest to the efficiencies.
    return apparatus.with_confusion(data, "crosstalk", Confusion(matrices / matrices.sum(axis=2, keepdims=True)))
