"""`Design`."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from ketfit.apparatus.mixing import Readout
from ketfit.arrays import Array, checked_subsystems
from ketfit.data.counts import Counts
from ketfit.data.projectors import projector_letters
from ketfit.data.sequences import Sequences
from ketfit.data.simulation import chosen_bases, generator, turned_bases
from ketfit.errors import DataError, expected, one_of, whole_number
from ketfit.files.outputs import DESIGN
from ketfit.files.reading import FilePath
from ketfit.formats.options import ReadOptions
from ketfit.limits import MAX_QUBITS, require_memory, require_qubits
from ketfit.quantum.conventions import Conventions, words
from ketfit.results.storage import write_archive
from ketfit.targets.gates import Gate
from ketfit.targets.states import Target, state_on_wires
from ketfit.toolkits.circuits import Program, builder_for
from ketfit.toolkits.samples import Samples, samples_in
from ketfit.verbs.designs.reading import calibration_counts, in_order, mirrored, whichever_fits
from ketfit.verbs.designs.settings import Axes, Bases, GateSequences, Settings, preparation, restored_settings
from ketfit.verbs.designs.targets import USUAL_FIDELITY, fidelity_bases, pure_target
from ketfit.verbs.gate_sets import plan_gate_set

type Qubits = int | Sequence[int]

_SETTING_BYTES = 200
_CIRCUIT_BYTES = 5000
_LISTS_QUBIT_0_LAST = {"Qiskit": True, "Cirq": False}
_CALIBRATION = ("calibration 0", "calibration 1")


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The settings of an experiment. It makes their circuits, and reads what came back.

    Make one with `state`, `process`, `random`, `fidelity`, `parity` or `gate_set`. Each takes `qubits`: how many the
    circuit has, or which of them to measure. Qubit k of the result is the k-th of those. With `readout`, two more
    circuits measure each qubit's readout error, and `read` allows for it.

    >>> import ketfit as kf
    >>> design = kf.Design.state(1)
    >>> design.labels, design.read([{"0": 60, "1": 40}, {"0": 70, "1": 30}, {"0": 80, "1": 20}]).total
    (('X', 'Y', 'Z'), 300.0)
    """

    kind: ClassVar[str] = "design"

    settings: Settings
    qubits: int | tuple[int, ...]
    readout: bool = False
    planned: Sequence[int] | None = None
    """The shots of each setting."""
    toolkits: set[str] = field(default_factory=set)
    """Those in which it has made circuits. That tells the order of plain strings."""

    @classmethod
    def state(cls, qubits: Qubits, *, bases: Sequence[str] | None = None, readout: bool = False) -> Design:
        """Every Pauli basis, or only some `bases`."""
        chosen, size = _checked(qubits)
        if bases is None:
            return cls(Bases(_every("XYZ", size)), chosen, bool(readout))
        if isinstance(bases, Integral):
            raise DataError("expected a list of bases; for some at random, use Design.random")
        codes, _ = chosen_bases(["XYZ"] * size, bases, generator(0))
        if codes.max() > 2:
            raise DataError("expected bases of X, Y and Z")
        return cls(Bases(_labels(codes)), chosen, bool(readout))

    @classmethod
    def process(cls, qubits: Qubits, *, inputs: str = "HVDR", readout: bool = False) -> Design:
        """Every Pauli basis after every product of the `inputs`, letters of HVDARL. Other qubits start in 0."""
        chosen, size = _checked(qubits)
        letters = "".join(dict.fromkeys(projector_letters(str(inputs))))
        require_memory(_SETTING_BYTES * (3 * len(letters)) ** size, "these settings")
        return cls(Bases(_every("XYZ", size), _every(letters, size)), chosen, bool(readout))

    @classmethod
    def random(
        cls,
        qubits: Qubits,
        settings: int = 500,
        *,
        axes: str = "haar",
        turned: int | None = None,
        readout: bool = False,
        seed: int = 0,
    ) -> Design:
        """Each qubit along a random axis: "haar" for anywhere on the sphere, or "pauli" for X, Y or Z.

        With `turned`, so many random qubits are in X or Y and the rest in Z, as a wave function needs.
        """
        chosen, size = _checked(qubits)
        shape = (whole_number("settings", settings, 1), size)
        require_memory(_SETTING_BYTES * shape[0] * size, "these settings")
        rng = generator(seed)
        if one_of("axes", axes, ("haar", "pauli")) == "haar" and turned is None:
            angles = np.stack([np.arccos(rng.uniform(-1, 1, shape)), rng.uniform(0, 2 * np.pi, shape)], axis=2)
            return cls(Axes(angles.tolist()), chosen, bool(readout))
        bases = _labels(rng.integers(3, size=shape)) if turned is None else turned_bases(size, settings, turned, rng)
        return cls(Bases(bases), chosen, bool(readout))

    @classmethod
    def fidelity(
        cls,
        target: Target,
        qubits: Qubits | None = None,
        *,
        precision: float | None = None,
        expected: Any = USUAL_FIDELITY,
        settings: int | None = None,
        readout: bool = False,
        seed: int = 0,
    ) -> Design:
        """The bases that the fidelity to a pure `target` needs. A large stabiliser state gets `settings` random ones.

        With a `precision`, the half-width of the 95% interval, it also has `shots`. They depend on what is
        `expected`: a fidelity, a state, or the fit of a first round.
        """
        target = target if qubits is None else state_on_wires(target, _wires(_checked(qubits)[0]))
        chain = pure_target(target, None if qubits is None else _checked(qubits)[1])
        bases, shots = fidelity_bases(chain, precision, expected, settings, whole_number("seed", seed))
        return cls(Bases(bases), _checked(len(chain) if qubits is None else qubits)[0], bool(readout), shots)

    @classmethod
    def parity(cls, qubits: Qubits, *, phase: float = 0.0, readout: bool = False) -> Design:
        """Z and n parities, which give the fidelity to |0...0⟩ + e^(i phase)|1...1⟩ at any size."""
        chosen, size = _checked(qubits)
        equator = [[np.pi / 2, (step * np.pi + float(phase)) / size] for step in range(1, size + 1)]
        return cls(Axes([[angles] * size for angles in ([0.0, 0.0], *equator)]), chosen, bool(readout))

    @classmethod
    def gate_set(
        cls, gates: str | Sequence[str] | Mapping[str, Gate], longest: int, *, qubits: Qubits | None = None
    ) -> Design:
        """The sequences of `plan_gate_set`. Its `circuits` takes a dict, with the circuit of each gate."""
        plan = plan_gate_set(gates, longest)
        size = plan.blank.space.require_qubits("a design of circuits")
        chosen, count = _checked(size if qubits is None else qubits)
        if count != size:
            raise expected(f"{size} qubits for these gates", count)
        return cls(GateSequences(plan.sequences, size), chosen)

    @property
    def labels(self) -> tuple[str, ...]:
        """One for each circuit, in order."""
        return (*self.settings.labels, *_CALIBRATION * self.readout)

    @property
    def shots(self) -> list[int] | None:
        """For each circuit, if a precision was asked for. Each calibration gets half as many as all settings."""
        if self.planned is None:
            return None
        return [*self.planned, *[-(-sum(self.planned) // 2)] * 2 * self.readout]

    def circuits(self, circuit: Any, *, qasm: bool = False) -> list[Any]:
        """A list in the toolkit of `circuit`, which is Qiskit, Cirq or OpenQASM 3 text. With `qasm`, it is text."""
        require_memory(_CIRCUIT_BYTES * len(self), "these circuits")
        builder = builder_for(self.settings.parts(circuit), self.qubits)
        calibration = [Program(preparation(letter * self._size), [], ()) for letter in "HV" * self.readout]
        built = map(builder.built, [*self.settings.programs(), *calibration], self._marks, strict=True)
        self.toolkits.add("OpenQASM" if qasm else builder.toolkit)
        return list(map(builder.as_qasm, built) if qasm else built)

    def read(self, result: Any, *, reverse: str | None = None) -> Any:
        """`Counts`, or for a gate set `Sequences`, from what a sampler returned for the `circuits`.

        It may be a job or a result of Qiskit, Cirq or Braket, a list of them, or a list with each circuit's counts or
        shots. Plain strings are taken in the order of the toolkit that the circuits were made in. Failing that, the
        counts decide; or `reverse`, which is "outcomes" if the first qubit is last, and "none" if it is first.
        """
        found = in_order(list(samples_in(result, self._size)), self._marks)
        is_known = self._size == 1 or all(each.is_ordered for each in found)
        if reverse is not None:
            is_last: bool | None = one_of("reverse", reverse, ("outcomes", "none")) == "outcomes"
            if all(each.is_ordered for each in found):
                raise DataError("reverse has no effect on this result, which says its own order")
        else:
            is_last = _LISTS_QUBIT_0_LAST.get(" ".join(self.toolkits))
        if is_last is None and not is_known:
            has_all = isinstance(self.settings, Bases) and len(set(self.settings.bases)) == 3**self._size
            return whichever_fits(self._data(found), self._data(mirrored(found)), has_all)
        return self._data(mirrored(found) if is_last else found)

    def table(self) -> str:
        """CSV text with its counts left empty, which `ketfit.read` takes once they are filled in."""
        return self.settings.table(self.planned)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write an .npz file that `ketfit.load` opens. Only with `overwrite` does it replace another design."""
        header = self._description | {"toolkits": sorted(self.toolkits)}
        write_archive(path, self.kind, header, {"shots": np.array(self.planned or [], int)}, overwrite, DESIGN)

    @classmethod
    def restored(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Design:
        settings = restored_settings(header["name"], header["settings"])
        planned = arrays["shots"].tolist() or None
        return cls(settings, _checked(header["qubits"])[0], header["readout"], planned, set(header["toolkits"]))

    def __len__(self) -> int:
        return len(self.labels)

    def __str__(self) -> str:
        shots = "" if self.shots is None else f", {sum(self.shots):,} shots in all"
        return f"{len(self):,} circuit{'s' * (len(self) > 1)} on {self._size} qubit{'s' * (self._size > 1)}{shots}"

    def __repr__(self) -> str:
        return f"<Design: {self}>"

    @property
    def _size(self) -> int:
        return _checked(self.qubits)[1]

    @property
    def _description(self) -> dict[str, Any]:
        settings = {"name": self.settings.name, "settings": vars(self.settings)}
        return settings | {"qubits": self.qubits, "readout": self.readout}

    @property
    def _marks(self) -> list[str]:
        """A name for each circuit that no other design has."""
        own = hashlib.sha256(json.dumps(self._description).encode()).hexdigest()[:8]
        return [f"{own}-{number}" for number in range(len(self))]

    def _data(self, found: Sequence[Samples]) -> Counts | Sequences:
        own = found[: len(self.settings.labels)]
        circuit = np.repeat(np.arange(len(own)), [len(each.counts) for each in own])
        bits = np.concatenate([each.bits for each in own])
        counts = np.concatenate([each.counts for each in own]).astype(float)
        # A basis that was drawn twice is one setting, and single shots repeat by their nature.
        data = self.settings.data(circuit, bits, counts, ReadOptions(Conventions("none"), {"pool": True}))
        if isinstance(data, Sequences):
            return data
        data = data.with_provenance(wires=_wires(self.qubits))
        return Readout.added_to(data, calibration_counts(found[len(own) :])) if self.readout else data


def _checked(qubits: Qubits) -> tuple[int | tuple[int, ...], int]:
    """As a design keeps them, and how many they are."""
    if np.iterable(qubits) and not isinstance(qubits, str):
        chosen = tuple(checked_subsystems(list(qubits), 10 * MAX_QUBITS))
        return chosen, len(chosen)
    size = whole_number("qubits", qubits, 1)
    require_qubits(size)
    return size, size


def _wires(qubits: int | tuple[int, ...]) -> tuple[int, ...]:
    return qubits if isinstance(qubits, tuple) else ()


def _every(letters: str, size: int) -> list[str]:
    require_memory(_SETTING_BYTES * len(letters) ** size, "all these settings", "Use Design.random or Design.fidelity")
    return words(letters, size)


def _labels(codes: Array) -> list[str]:
    return ["".join(row) for row in np.array(list("XYZ"))[codes].tolist()]
