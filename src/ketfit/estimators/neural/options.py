"""The options that the Boltzmann machines share."""

from dataclasses import dataclass

from ketfit.errors import one_of
from ketfit.estimators.iterative.options import Resumable, Trained


@dataclass(frozen=True, kw_only=True)
class Machine(Trained):
    hidden: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "hidden")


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
