"""The shots that are held out to judge models by. Every method holds out the same ones, so they can be compared."""

import numpy as np

from ketfit.data.counts import Counts
from ketfit.data.views import split

MARGIN_NATS = 2.0
"""What a larger model must gain on the held-out shots: a likelihood ratio of e², as for two standard deviations."""

_HELD_SHARE = 0.1
"""More is a better judge of the models, and leaves fewer shots to learn from."""

_MOST_HELD = 10_000
"""Every window evaluates each distinct held-out row, so this bounds the time that judging takes."""

_SPLIT_STREAM = 5
"""Joined to the seed, so that the split does not reuse the random numbers of a simulation or of the start."""


def kept_and_held(data: Counts, seed: int) -> tuple[Counts, Counts]:
    few_rows = data.measurement.rows < _MOST_HELD  # they are cheap to judge by, however many shots they hold
    share = _HELD_SHARE if few_rows else min(_HELD_SHARE, _MOST_HELD / data.total)
    return split(data, share, np.random.default_rng([seed, _SPLIT_STREAM]))
