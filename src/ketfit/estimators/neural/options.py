"""The options that the Boltzmann machines share."""

from dataclasses import dataclass

from ketfit.data.counts import Counts
from ketfit.errors import one_of
from ketfit.estimators.iterative.options import Resumable, Trained
from ketfit.estimators.wavefunction.method import Wavefunction
from ketfit.quantum.space import spin_count

_MOST_ANCILLAS = 6
"""By default, which allows a rank of 64. One ancilla for each spin allows any rank, but each doubles the work."""

_MOST_SPINS = 22
"""Every amplitude is listed, and 2²² of them ask for 1 GiB in each restart."""


@dataclass(frozen=True, kw_only=True)
class Machine(Trained):
    hidden: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "hidden")

    @property
    def stand_in(self) -> Wavefunction | None:
        """For data that a machine cannot take, if no option asks for a machine."""
        shared = {name: getattr(self, name) for name in ("tolerance", "max_iterations")}
        return Wavefunction(**shared) if self == type(self)(**shared) else None

    def ancillas_for(self, data: Counts, stated: int | None) -> int:
        return min(spin_count(data.factors), _MOST_ANCILLAS) if stated is None else stated

    def why_too_many_spins(self, data: Counts, ancillas: int) -> str | None:
        spins = spin_count(data.factors) + ancillas
        if spins <= _MOST_SPINS:
            return None
        return (
            f"{self.name} lists every state of its {spins} spins, and takes at most {_MOST_SPINS}. "
            "The methods mps, purified-mps and wavefunction take any number of qubits"
        )


@dataclass(frozen=True, kw_only=True)
class OutcomeMachine(Machine, Resumable):
    """`training` is "exact", or "cd" for contrastive divergence with `sweeps` Gibbs sweeps on `batch` shots.

    The default is exact while the outcomes can be listed.
    """

    training: str | None = None
    sweeps: int | None = None
    batch: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "sweeps", "batch")
        if self.training is not None:
            object.__setattr__(self, "training", one_of("training", self.training, ("exact", "cd")))
