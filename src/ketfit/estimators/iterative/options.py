"""The options that all trained models share."""

import os
from dataclasses import dataclass, field

from ketfit.data.counts import Counts
from ketfit.errors import expected
from ketfit.estimators.base import Method
from ketfit.files.reading import FilePath
from ketfit.limits import MAX_QUBITS
from ketfit.training.checkpoint import Checkpoint

MANY_QUBITS = range(7, MAX_QUBITS + 1)
"""Where a model made for many qubits is worth its training time."""

_LEAST_SHOTS = 100
"""Fewer would leave under ten shots to judge by."""

PURE_NOTE = "The model assumes a pure state, which overstates the fidelity of a mixed one; `compare` tests that."

_MOST_STEPS = 20_000
"""The tolerance is what should end a training. This bounds the time of one that never comes to rest."""

_NOMINAL_COUNTS = 1e6
"""What values that are not counts stand for. They are then fitted as if good to about 1e-3."""

_LEAST_TOLERANCE = 1e-9
"""In nats for each count. It keeps the goal clear of rounding, however many counts there are."""


@dataclass(frozen=True, kw_only=True)
class Iterative(Method):
    """Training ends once the log-likelihood gains less than `tolerance` nats in a stretch of steps.

    By default that is a small share of what shot noise is worth.
    """

    tolerance: float | None = None
    max_iterations: int = _MOST_STEPS

    def __post_init__(self) -> None:
        self._check_whole(1, "max_iterations")
        self._check_positive("tolerance")

    def why_none_to_hold_out(self, data: Counts) -> str | None:
        if data.shot_noise and data.total >= _LEAST_SHOTS:
            return None
        return f"{self.name} needs counts of at least {_LEAST_SHOTS} shots, to hold some out"


@dataclass(frozen=True, kw_only=True)
class Trained(Iterative):
    """The best of `restarts` random starts is kept."""

    restarts: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole(1, "restarts")


@dataclass(frozen=True, kw_only=True)
class Resumable(Iterative):
    """Training keeps its state in the file `checkpoint`. Run again, it goes on from there to the same result."""

    checkpoint: FilePath | None = field(default=None, metadata={"saved": False})

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise expected("checkpoint to be the path of a file", self.checkpoint)

    def checkpoint_for(self, data: Counts, seed: int) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        return Checkpoint(self.checkpoint, self.fingerprint(data.with_provenance(source=None, notes=()), seed))


def tolerance_in_nats(data: Counts, method: Iterative, usual: float) -> float:
    """The method's own tolerance, or else the `usual` one, within what rounding allows."""
    counts = data.total if data.shot_noise else _NOMINAL_COUNTS
    return method.tolerance or max(usual / counts, _LEAST_TOLERANCE) * data.total
