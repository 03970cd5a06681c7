"""A unitary learned from ket pairs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ketfit.arrays import Array, frozen, numeric, shaped
from ketfit.data.pairs import KetPairs
from ketfit.data.provenance import Source
from ketfit.errors import option
from ketfit.estimators.gates.procrustes import indeterminacy
from ketfit.files.reading import FilePath
from ketfit.quantum import channels
from ketfit.quantum.conventions import projector, qubit_dims
from ketfit.quantum.differentiable import fidelity
from ketfit.quantum.states import TYPED
from ketfit.quantum.unitaries import GivensAngles, givens_angles
from ketfit.results.display import Displayed, showing
from ketfit.results.estimate import Estimate
from ketfit.results.storage import write_archive
from ketfit.statistics.interval import Interval
from ketfit.targets.gates import Gate, resolve_gate
from ketfit.toolkits import outgoing as toolkits

_PLAIN_FIELDS = ("method", "options", "seed", "converged", "held_out_pairs", "held_out_fidelity")
_POOR_FIT = 0.9  # a mean fidelity below which the kets are too noisy, or the gate is not unitary


@dataclass(frozen=True, eq=False, repr=False)
class UnitaryFit(Displayed):
    """The result of `fit_unitary`. `unitary` is fitted to all `pairs`, and has no meaningful global phase.

    `held_out_fidelity` is the mean fidelity on `held_out_pairs` pairs of a fit that did not see them; it is None
    where the others do not determine the unitary. `history` follows that fit, with the columns step, loss,
    mean fidelity on its own pairs, and on those held out (NaN if none). `parameters` are those of a parametrisation.

    >>> import ketfit as kf
    >>> round(kf.fit_unitary(kf.simulate_pairs("cnot")).fidelity("cnot").value, 9)
    1.0
    """

    pairs: KetPairs
    unitary: Array
    method: str
    options: Mapping[str, Any]
    seed: int
    converged: bool
    held_out_pairs: int
    held_out_fidelity: float | None
    history: Array
    parameters: Mapping[str, Array]

    def __post_init__(self) -> None:
        frozen(self.unitary)

    @cached_property
    def angles(self) -> GivensAngles:
        """The settings of a Givens mesh that gives `unitary`."""
        return givens_angles(channels.polar(self.unitary))

    @cached_property
    def training_fidelity(self) -> float:
        """The mean of |⟨out|U|in⟩|² over all pairs."""
        return self.pairs.fidelity(self.unitary)

    @property
    def determined(self) -> bool:
        """Whether the pairs fix the unitary."""
        return self._indeterminacy is None

    @property
    def warnings(self) -> tuple[str, ...]:
        found = []
        if not self.converged:
            found.append(
                f"Not converged: the loss was still falling. Allow more steps with {option('max_iterations', ...)}."
            )
        if self._indeterminacy:
            found.append(
                f"The pairs do not determine the unitary: {self._indeterminacy}. The matrix is one of many that fit, "
                "and nothing is claimed about other kets."
            )
        elif self.held_out_fidelity is None and self.options["held_out"]:
            found.append("No pairs could be spared for testing, since the rest would not determine the unitary.")
        if self.training_fidelity < _POOR_FIT:
            found.append(f"The unitary explains the pairs poorly: their mean fidelity is {self.training_fidelity:.3f}.")
        return tuple(found)

    def fidelity(self, gate: Gate) -> Estimate:
        """The process fidelity, |Tr(V†U)|² / d² for a unitary V."""
        size = len(self.unitary)
        ket = channels.choi_ket(self.unitary) / size**0.5
        fitted = float(fidelity(ket, resolve_gate(gate, (size, size), projector(ket))))
        reason = "kets carry no shot count" if self.determined else "the pairs do not determine it"
        return Estimate(fitted, (0, 1), lambda: Interval(reason=reason), lambda: self.determined)

    def average_fidelity(self, gate: Gate) -> Estimate:
        """The mean fidelity to `gate` over all pure inputs."""
        return self.fidelity(gate).mapped(lambda value: channels.average_fidelity(value, len(self.unitary)))

    def to_qiskit(self) -> Any:
        """An `Operator`, in Qiskit's order: qubit 0 rightmost."""
        return toolkits.to_qiskit("unitary", self.unitary, qubit_dims(len(self.unitary)))

    def to_qutip(self) -> Any:
        return toolkits.to_qutip("unitary", self.unitary, qubit_dims(len(self.unitary)))

    def plot(self, ax: Any = None) -> Any:
        """Draw the history on a Matplotlib axis, and give that axis."""
        return showing().history(self, ax)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the fit, with its pairs, as an .npz file that `ketfit.load` reads."""
        header = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        header |= {
            "source": self.pairs.source and asdict(self.pairs.source),
            "simulated": self.pairs.simulated,
            "parameters": list(self.parameters),
        }
        arrays = {f"parameters_{number}": array for number, array in enumerate(self.parameters.values())}
        arrays |= {"inputs": self.pairs.inputs, "outputs": self.pairs.outputs}
        write_archive(path, "unitary", header, {**arrays, "unitary": self.unitary, "history": self.history}, overwrite)

    @classmethod
    def restored(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> UnitaryFit:
        source = header["source"] and Source(**header["source"])
        pairs = KetPairs(
            numeric("inputs", arrays["inputs"]),
            numeric("outputs", arrays["outputs"]),
            source,
            bool(header.get("simulated")),
        )
        unitary = shaped(arrays, "unitary", (pairs.inputs.shape[1],) * 2)
        if not channels.is_unitary(unitary, TYPED):
            raise ValueError("in the unitary, which is not one")
        return cls(
            pairs,
            unitary,
            history=arrays["history"].reshape(-1, 4),
            parameters={name: arrays[f"parameters_{number}"] for number, name in enumerate(header["parameters"])},
            **{name: header[name] for name in _PLAIN_FIELDS},
        )

    def __repr__(self) -> str:
        return f"<UnitaryFit: {self.method}, dimension {len(self.unitary)}, converged={self.converged}>"

    @cached_property
    def _indeterminacy(self) -> str | None:
        return indeterminacy(self.pairs, float(np.sqrt(max(0.0, 1 - self.training_fidelity))))
