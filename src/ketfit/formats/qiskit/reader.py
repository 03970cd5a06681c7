"""Counts from a tomography run of Qiskit Experiments. Qubit k is the k-th that was measured, or prepared."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ketfit.apparatus.mixing import Readout
from ketfit.arrays import Array
from ketfit.data.analysers import with_both_ports
from ketfit.data.counts import Counts
from ketfit.data.inputs import input_columns
from ketfit.data.projectors import distinct_effects, refuse_conventions
from ketfit.data.tally import Columns, letter_codes
from ketfit.errors import DataError, expected, option, option_name, whole_number
from ketfit.formats.assembly import Amounts, assemble, from_outcomes
from ketfit.formats.base import Content, Format
from ketfit.formats.json_counts import is_json, parse_json
from ketfit.formats.options import Pieces, ReadOptions
from ketfit.formats.qiskit.experiments import Bases, Path, Run, run_of_json
from ketfit.formats.qiskit.readout import readout_of, shared_depth
from ketfit.formats.qiskit.records import Child, Seen, as_data_error, children, indices, picked
from ketfit.limits import require_qubits
from ketfit.measurement.qubit import BASIS_LETTERS
from ketfit.quantum.conventions import KET_LETTERS

# What m_idx and p_idx stand for in the Pauli bases.
_BASES = "ZXY"
_FOUR_INPUTS = "HVDR"
_SIX_INPUTS = "HVDARL"


class _Entry(NamedTuple):
    setting: list[int]
    state: list[int]
    outcome: str
    counts: float


def read_run(run: Run, options: ReadOptions) -> Counts | Pieces:
    """One data set for each tomography experiment in the run. They are numbered from 0."""
    experiments = children(run.records, having="m_idx")
    if not experiments:
        raise DataError("expected tomography records, with m_idx and clbits in their metadata; got none")
    calibrations = {} if "readout" in options.given else children(run.records, having="state_label")
    readers: dict[Any, Any] = {
        number: partial(_read_child, run, path, child, _open_to(path, experiments, calibrations), options)
        for number, (path, child) in enumerate(experiments.items())
    }
    chosen = options.use("child")
    if chosen is None:
        return readers[0]() if len(readers) == 1 else Pieces("child", readers)
    if whole_number("child", chosen) not in readers:
        raise expected(f"child to be from 0 to {len(readers) - 1}", chosen)
    return readers[chosen]()


def _open_to(path: Path, experiments: dict[Path, Child], calibrations: dict[Path, Child]) -> dict[Path, Child]:
    """The calibrations that do not belong to another experiment, by lying nearer to it."""
    return {
        place: calibration
        for place, calibration in calibrations.items()
        if shared_depth(place, path) == max(shared_depth(place, other) for other in experiments)
    }


def _read_child(run: Run, path: Path, child: Child, calibrations: dict[Path, Child], options: ReadOptions) -> Counts:
    condition = _condition(options.use("condition"))
    with as_data_error("expected the metadata of a tomography experiment"):
        entries = [entry for metadata, seen in child.circuits for entry in _entries(metadata, seen, condition)]
        if not entries:
            raise DataError("expected counts, got none" + (" for that condition" if condition else ""))
        if len({(len(entry.setting), len(entry.state)) for entry in entries}) > 1:
            raise DataError("expected every record to have the same number of qubits")
        require_qubits(len(entries[0].setting))
        readout, notes = readout_of(run, path, len(entries[0].setting), calibrations)
        bases = run.bases(path, readout is not None or "readout" in options.given)
    if condition:
        notes += (f"Only shots with the condition {condition} are used.",)
    if readout is not None and options.conventions.reverses_outcomes:
        raise DataError(f"these records say which bit is which qubit, so they need no {option_name('reverse')}")
    data = _assembled(
        entries, bases, Amounts(np.array([each.counts for each in entries]), notes=notes + run.notes), options
    )
    return data if readout is None else Readout.mixed_into(data, readout)


def _condition(given: Any) -> str:
    """From bits as text, as a list, or as one number."""
    if given is None:
        return ""
    bits = "".join(map(str, np.ravel(given).tolist()))
    if not bits or bits.strip("01"):
        raise expected("condition to be bits, such as 01", str(given))
    return bits


def _entries(metadata: Mapping[str, Any], seen: Seen, condition: str) -> list[_Entry]:
    """Bits that are neither the tomography's nor conditioned on are summed over."""
    setting = indices("m_idx", metadata["m_idx"])
    clbits = indices("clbits", metadata["clbits"])
    conditional = indices("cond_clbits", metadata.get("cond_clbits"))
    if len(clbits) != len(setting):
        raise expected(f"{len(setting)} clbits, one for each of m_idx", len(clbits))
    if condition and not conditional:
        raise DataError(f"{option_name('condition')} has no effect, since there are no cond_clbits")
    if len(conditional) != len(condition):
        raise DataError(
            f"the state is conditioned on {len(conditional)} other bit(s); choose their values, in the order of "
            f"cond_clbits, as with {option('condition', '0' * len(conditional))}"
        )
    outcomes: dict[str, float] = {}
    for bits, count in seen.items():
        if picked(bits, conditional) == condition:
            outcome = picked(bits, clbits)
            outcomes[outcome] = outcomes.get(outcome, 0) + count
    state = indices("p_idx", metadata.get("p_idx"))
    return [_Entry(setting, state, outcome, count) for outcome, count in outcomes.items()]


def _assembled(entries: list[_Entry], bases: Bases, amounts: Amounts, options: ReadOptions) -> Counts:
    settings = np.array([entry.setting for entry in entries])
    states = np.array([entry.state for entry in entries])
    outcomes = letter_codes([entry.outcome for entry in entries], "01")
    before = _inputs(states, bases, options) if states.size else None
    if bases.measured is None:
        return from_outcomes(_codes("m_idx", settings, _BASES, BASIS_LETTERS), outcomes, amounts, options, before)
    refuse_conventions(options.conventions)
    qubits, table = _own_columns(bases.measured, settings)
    return assemble((list(map(with_both_ports, qubits)), 2 * table + outcomes), amounts, options, before)


def _inputs(states: Array, bases: Bases, options: ReadOptions) -> Columns:
    if bases.prepared is not None:
        refuse_conventions(options.conventions)
        return _own_columns([each.conj() for each in bases.prepared], states)
    has_six = states.max() >= len(_FOUR_INPUTS) if bases.six_inputs is None else bases.six_inputs
    codes = _codes("p_idx", states, _SIX_INPUTS if has_six else _FOUR_INPUTS, KET_LETTERS)
    return input_columns(codes, options.conventions)


def _codes(name: str, numbers: Array, letters: str, alphabet: str) -> Array:
    if numbers.max() >= len(letters):
        raise DataError(
            f"expected {name} from 0 to {len(letters) - 1}, as in the Pauli bases, got {numbers.max()}. For bases of "
            "your own, pass the whole ExperimentData to ketfit.read"
        )
    return letter_codes([letters], alphabet)[0][numbers]


def _own_columns(matrices: list[Array], numbers: Array) -> Columns:
    return distinct_effects([own[column] for own, column in zip(matrices, numbers.T, strict=True)])


def _recognises(content: Content, options: ReadOptions) -> bool:
    return is_json(content.text) and (content.text.lstrip().startswith("[") or '"m_idx"' in content.text)


def _read(content: Content, options: ReadOptions) -> Counts | Pieces:
    with as_data_error("expected Qiskit's records, or a whole ExperimentData"):
        run = run_of_json(parse_json(content.text, dict))
        return read_run(run, options)


FORMAT = Format("qiskit", _recognises, _read)
