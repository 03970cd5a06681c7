"""A gate as a bare array: which form it has, and its Choi matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt

import numpy as np

from ketfit.arrays import Array, dagger, numeric
from ketfit.errors import DataError, for_user, one_of
from ketfit.limits import require_memory
from ketfit.quantum import channels, metrics
from ketfit.quantum.states import TYPED, checked_state

_SAME_FIDELITY = 1e-3  # readings whose fidelities to a fit differ by less give the same answer
_CONFIRMING_FIDELITY = 0.5  # a fit further than this from every reading cannot tell them apart


class UnstatedForm(DataError):
    """A bare matrix that may be a channel in another form than ketfit's Choi matrix."""


def _swapped(choi: Array, size: int) -> Array:
    return choi.reshape((len(choi) // size, size) * 2).transpose(1, 0, 3, 2).reshape(choi.shape)


def _of_superoperator(matrix: Array, size: int, axes: tuple[int, ...]) -> Array:
    output = isqrt(len(matrix))
    return matrix.reshape(output, output, size, size).transpose(axes).reshape(size * output, -1)


_CHOI_OF: dict[str, Callable[[Array, int], Array]] = {
    "choi": lambda matrix, size: matrix,
    "choi-output-first": _swapped,
    "chi": lambda matrix, size: channels.choi_of_chi(matrix),
    "pauli-transfer": lambda matrix, size: channels.choi_of_pauli_transfer(matrix.real),
    "superoperator-columns": lambda matrix, size: _of_superoperator(matrix, size, (3, 1, 2, 0)),
    "superoperator-rows": lambda matrix, size: _of_superoperator(matrix, size, (2, 0, 3, 1)),
}
FORMS = ("unitary", "kraus", *_CHOI_OF)
_OTHER_NAMES = {"ptm": "pauli-transfer", "χ": "chi"}


def form_named(text: str) -> str | None:
    name = text.strip().lower().replace("_", "-").replace(" ", "-")
    name = _OTHER_NAMES.get(name, name)
    return name if name in FORMS else None


@dataclass(frozen=True, eq=False)
class Channel:
    """An array together with the form in which it describes a gate. It serves wherever a gate does.

    Args:
        matrix: The array, with qubit 0 leftmost. Its scale does not matter.
        form: "unitary"; "kraus", of shape (k, d, d); "choi", with the input first; "choi-output-first", as Cirq has
            it; "chi" or "pauli-transfer", over the Pauli strings II, IX, ...; or "superoperator-columns" or
            "superoperator-rows", which act on ρ stacked that way.

    >>> import ketfit as kf
    >>> fit = kf.fit_process(kf.simulate_process("s"))
    >>> round(fit.fidelity(kf.Channel(fit.chi, "chi")).fitted, 3)
    1.0
    """

    matrix: Array
    form: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "matrix", numeric("the gate", self.matrix).astype(complex))
        object.__setattr__(self, "form", one_of("form", form_named(str(self.form)) or self.form, FORMS))

    def as_state(self, sizes: tuple[int, int] | None) -> Array:
        """The Choi matrix over its trace; for a unitary, the unit ket of that. `sizes` are the input's and output's."""
        size, output = sizes or (self._own_size,) * 2
        shape = self._shape(size, output)
        if min(size, output) < 2 or self.matrix.shape != shape:
            raise DataError(f"expected a gate of shape {shape} in the form {self.form}, got {self.matrix.shape}")
        if self.form == "unitary":
            if not channels.is_unitary(self.matrix, TYPED * size):
                raise DataError(f"expected a {size} × {size} matrix to be unitary, and it is not")
            return channels.choi_ket(channels.polar(self.matrix)) / np.sqrt(size)
        require_memory(64 * (size * output) ** 2, "the gate's Choi matrix")
        if self.form in ("chi", "pauli-transfer") and (size * output).bit_count() != 1:
            raise DataError(f"the form {self.form} needs qubits")
        if self.form == "pauli-transfer" and np.abs(self.matrix.imag).max() > TYPED:
            raise DataError("expected a Pauli transfer matrix to be real")
        choi = channels.choi_of_kraus(self.matrix) if self.form == "kraus" else _CHOI_OF[self.form](self.matrix, size)
        scale = choi.trace().real
        skew = np.abs(choi - dagger(choi)).max()
        if not scale > 0 or skew > TYPED * scale or np.linalg.eigvalsh(choi)[0] < -TYPED * scale:
            raise DataError(f"in the form {self.form}, this matrix is no completely positive map")
        return checked_state(choi / scale)

    @property
    def _own_size(self) -> int:
        last = self.matrix.shape[-1] if self.matrix.ndim else 0
        return last if self.form in ("unitary", "kraus") else isqrt(last)

    def _shape(self, size: int, output: int) -> tuple[int, ...]:
        if self.form == "unitary":
            return (size, size) if size == output else ()
        if self.form == "kraus":
            return (*self.matrix.shape[:1], output, size)
        if self.form == "chi":
            return (size**2, size**2) if size == output else ()
        return (size * output,) * 2 if self.form.startswith("choi") else (output**2, size**2)


def bare_gate(values: object, sizes: tuple[int, int] | None, fitted: Array | None) -> Array:
    """`Channel.as_state` for an array whose form was not stated.

    A unitary and Kraus operators show their form by their shape. Any other matrix is taken as a Choi matrix only if
    it can be no other channel, or if the `fitted` Choi matrix over its trace bears that reading out.
    """
    array = numeric("the gate", values).astype(complex)
    if array.ndim == 3 and len(array) > 1 and all(_is_unitary(each) for each in array):
        raise UnstatedForm(
            "each of these matrices is unitary. For gates in a row, give their product or a circuit; for an equal "
            f"mixture of them, {_stating('kraus')}"
        )
    if array.ndim == 3:
        return Channel(array, "kraus").as_state(sizes)
    is_square = array.ndim == 2 and len(array) == array.shape[1]
    is_unitary = _is_unitary(array)
    if is_square and (array.shape == sizes or (sizes is None and is_unitary)):
        return Channel(array, "unitary").as_state(sizes)
    readings = _readings(array, sizes)
    if "choi" in readings and _is_plainly_choi(readings, fitted):
        return readings["choi"]
    if readings:
        how = _stating(next(iter(readings)))
        raise UnstatedForm(f"this matrix is a channel in the form {' or '.join(readings)}. State which, as in {how}")
    if sizes is None:
        raise DataError(f"expected a unitary, Kraus operators (k, d, d) or a Choi matrix, got shape {array.shape}")
    if is_unitary:
        raise DataError(f"expected a gate of dimension {sizes[0]}, got a unitary of dimension {len(array)}")
    raise DataError(
        f"expected a unitary, Kraus operators (k, {sizes[1]}, {sizes[0]}) or a positive Choi matrix of "
        f"{sizes[0] * sizes[1]} rows, got an array of shape {array.shape} that is none of those"
    )


def _is_unitary(array: Array) -> bool:
    return array.ndim == 2 and len(array) == array.shape[1] and channels.is_unitary(array, TYPED * len(array))


def _stating(form: str) -> str:
    return for_user(f"{form}:FILE", f"ketfit.Channel(matrix, {form!r})")


def _readings(array: Array, sizes: tuple[int, int] | None) -> dict[str, Array]:
    """By form, the channels that `array` could be: those that preserve the trace, or failing that the lossy ones."""
    positive = {}
    for form in _CHOI_OF:
        try:
            positive[form] = Channel(array, form).as_state(sizes)
        except DataError:
            continue
    preserving = {}
    for form, choi in positive.items():
        size = sizes[0] if sizes else isqrt(len(choi))
        if np.abs(size * channels.trace_output(choi, size) - np.eye(size)).max() < TYPED * size:
            preserving[form] = choi
    return preserving or positive


def _is_plainly_choi(readings: dict[str, Array], fitted: Array | None) -> bool:
    own = readings["choi"]
    rivals = [choi for choi in readings.values() if np.abs(choi - own).max() > TYPED / len(own)]
    if not rivals or fitted is None:
        return not rivals
    best_rival = max(metrics.fidelity(fitted, rival) for rival in rivals)
    return bool(metrics.fidelity(fitted, own) > max(best_rival - _SAME_FIDELITY, _CONFIRMING_FIDELITY))
