"""`plan`."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from ketfit.data.simulation import design_of_qudits
from ketfit.errors import DataError, option, whole_number
from ketfit.formats.qudit_writing import qudit_table
from ketfit.formats.tables.plans import projector_table
from ketfit.limits import require_qubits
from ketfit.quantum.conventions import KET_LETTERS
from ketfit.verbs.designs.design import Design

_FEWEST = "HVDR"


def plan(
    qubits: int | None = None,
    *,
    dims: ArrayLike | None = None,
    povm: str | None = None,
    process: bool = False,
    projectors: bool = False,
    plates: str | Sequence[str] | None = None,
    minimal: bool = False,
) -> str:
    """A CSV table with its counts left empty, which `read` takes once they are filled in.

    By default it has every outcome of every Pauli basis. For only those that a fidelity needs, see `Design.fidelity`.

    Args:
        qubits: How many are measured.
        dims, povm: For qudits in place of qubits, as in `simulate`.
        process: Repeat the table for each input state.
        projectors: List projectors one at a time.
        plates: "qwp,hwp" or "hwp,qwp", in the order that the light meets them before a polariser at H. It adds each
            arm's angles to the projectors.
        minimal: Keep only H, V, D and R, as projectors and as inputs, which leaves nothing to test the fit with.

    >>> import ketfit as kf
    >>> kf.plan(1, projectors=True, minimal=True).splitlines()[1:]
    ['projector,counts', 'H,', 'V,', 'D,', 'R,']
    """
    if dims is not None:
        if qubits is not None or projectors or plates or minimal:
            raise DataError("with dims, only povm and process have an effect")
        return qudit_table(design_of_qudits(dims, povm, 1, process), None)
    if povm is not None:
        raise DataError("povm has an effect on a plan only with dims")
    qubits = whole_number("qubits", qubits, 1)
    require_qubits(qubits)
    letters = _FEWEST if minimal else KET_LETTERS
    if projectors or plates:
        return projector_table(letters, qubits, process, plates)
    return design_of(qubits, process, minimal).table()


def design_of(qubits: int, process: bool, minimal: bool) -> Design:
    if minimal and not process:
        raise DataError(
            f"a minimal plan counts one projector at a time, so add {option('projectors')}; whole bases are all needed"
        )
    return Design.process(qubits, inputs=_FEWEST if minimal else KET_LETTERS) if process else Design.state(qubits)
