"""What the system is."""

from dataclasses import dataclass
from enum import StrEnum
from math import prod

from ketfit.errors import DataError
from ketfit.quantum.conventions import qubit_dims
from ketfit.toolkits.incoming import require_subsystems


class CutOff(StrEnum):
    """Where the number of a mode's levels came from. While it is open, it is only a first guess."""

    OPEN = "open"
    STATED = "stated"
    CHOSEN = "chosen"


@dataclass(frozen=True)
class Space:
    """The Kronecker `factors` of a state, or of a Choi matrix, whose first `inputs` factors are then the input.

    Where only a dimension is known, the space is not `divided`, and nothing is claimed about subsystems: four levels
    may be one oscillator. Its factors then serve only the calls that themselves ask for qubits.
    A channel preserves the trace unless it is `lossy`. With a `cut_off`, each factor is the lowest levels of a mode.
    """

    factors: tuple[int, ...]
    inputs: int = 0
    divided: bool = True
    lossy: bool = False
    cut_off: CutOff | None = None

    @classmethod
    def whole(cls, dimension: int) -> Space:
        factors = qubit_dims(dimension)
        return cls(factors, divided=len(factors) == 1)

    @property
    def outputs(self) -> tuple[int, ...]:
        """The factors of what was measured."""
        return self.factors[self.inputs :]

    @property
    def input_size(self) -> int:
        return prod(self.factors[: self.inputs])

    @property
    def output_size(self) -> int:
        return prod(self.outputs)

    @property
    def dims(self) -> tuple[int, ...]:
        """The subsystems that are known to exist."""
        if self.divided:
            return self.factors
        return (self.input_size, self.output_size) if self.inputs else (self.output_size,)

    @property
    def output_dims(self) -> tuple[int, ...]:
        return self.outputs if self.divided else (self.output_size,)

    @property
    def input_dims(self) -> tuple[int, ...]:
        return self.dims[: -len(self.output_dims)]

    @property
    def qubits(self) -> int | None:
        """How many qubits were measured; None unless the system is known to be made of qubits."""
        return len(self.outputs) if self.divided and not self.modes and set(self.factors) == {2} else None

    @property
    def modes(self) -> int:
        return 0 if self.cut_off is None else len(self.factors)

    @property
    def preserves_trace(self) -> bool:
        return bool(self.inputs) and not self.lossy

    @property
    def constraints(self) -> int:
        """How many real numbers are fixed in advance: those of Tr_out J = I, or else the trace."""
        return self.input_size**2 if self.preserves_trace else 1

    def require_like(self, value: object, of_inputs: bool = False) -> None:
        """Refuse another toolkit's object that divides the output, or the input, into other subsystems."""
        if self.divided and not self.modes:
            require_subsystems(value, self.factors[: self.inputs] if of_inputs else self.outputs)

    def require_qubits(self, purpose: str) -> int:
        """The number of measured qubits, for a call that takes the system to be made of them."""
        if set(self.factors) != {2}:
            raise DataError(f"{purpose} needs qubits, and these data have the dimensions {self.output_dims}")
        return len(self.outputs)

    def __str__(self) -> str:
        if self.modes:
            levels = "" if self.cut_off is CutOff.OPEN else f" of {self.factors[0]} levels"
            return f"{self.modes} mode{'s' * (self.modes > 1)}{levels}"
        if not self.inputs:
            return _described(self.dims)
        if self.input_dims == self.output_dims:
            return f"a process on {_described(self.output_dims)}"
        return f"a process from {_described(self.input_dims)} to {_described(self.output_dims)}"


def _described(dims: tuple[int, ...]) -> str:
    if set(dims) == {2}:
        return "1 qubit" if len(dims) == 1 else f"{len(dims)} qubits"
    return f"dimension {dims[0]:,}" if len(dims) == 1 else f"dimensions {dims}"


def spin_count(dims: tuple[int, ...]) -> int:
    """How many two-level spins can hold the subsystems `dims`."""
    return sum((size - 1).bit_length() for size in dims)
