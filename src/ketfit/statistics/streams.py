"""Each use of random numbers has a stream of its own, so that one seed makes none of them depend on another."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    REFITS = 2
    MODEL_REPEATS = 3
    SPREAD = 4
    PROBES = 5
    CALIBRATION = 6
    RIVAL_REFITS = 7
    TILTS = 8
    CONTRASTS = 9
    SAMENESS = 10
    REFITS_AS_FITTED = 11
    SETTINGS = 12
    GROUPS = 13
    STABILISERS = 14

    def of(self, seed: int, *part: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.value, *part])
