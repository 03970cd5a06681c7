"""Saved fits of earlier formats, as the present format would hold them."""

from typing import Any

import numpy as np

from ketfit.arrays import Array, gram, numeric, require_all, shaped
from ketfit.data.counts import Counts
from ketfit.errors import DataError
from ketfit.estimators.base import Solution
from ketfit.formats.saved_counts import Arrays, Description, prefixed, within
from ketfit.quantum.metrics import square_root_factor

_ROUNDING = 1e-6
# A certificate is worked out again where that is cheap, and where rounding cannot be mistaken for damage.
_LARGEST_RECHECKED = 64  # the dimension
_WORST_WHITENING = 1e3  # its condition number, whose square multiplies the rounding error of ρ
_GAP_FACTOR = 10  # the solver may have worked in single precision
_GAP_NATS = 1.0  # less would change no conclusion


def from_format_1(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], dict[str, Array]]:
    """Format 1 held the effects with the apparatus inside them, and beside those the data without it."""
    if "data" not in header:
        _check_pairs(arrays)
        return header, dict(arrays)
    description, data = _counts_of_format_1(header["data"], within("data", arrays))
    if header["data"]["apparatus"]:
        part: Description = {"name": "recorded", "counts": {}}
        part["values"] = {"titles": header["data"]["apparatus"], "raw": None, "matrices": None, "shots": None}
        own = {new: data.pop(old) for old, new in (("confusion", "matrices"), ("calibration", "shots")) if old in data}
        _check_confusion(own, outputs=len(header["data"]["dims"]) - header["data"]["inputs"])
        if header["data"]["raw"]:
            part["counts"]["raw"], raw = _counts_of_format_1(header["data"]["raw"], within("raw", arrays))
            own |= prefixed("raw", raw)
        description["parts"] = [part]
        data |= prefixed("part0", own)
    others = {name: arrays[name] for name in arrays if not name.startswith(("data_", "raw_"))}
    return header | {"data": description}, others | prefixed("data", data)


def require_certified(data: Counts, solution: Solution) -> None:
    """Refuse a matrix that is far from what its certificate says of it, for a format that has no checksum."""
    if solution.gap is None or data.measurement.dimension > _LARGEST_RECHECKED:
        return
    whitening = data.state_likelihood.whitening
    if whitening is not None and np.linalg.cond(whitening) > _WORST_WHITENING:
        return
    likelihood = data.likelihood
    sigma = gram(likelihood.normalised(likelihood.factor_of(square_root_factor(solution.state.matrix)[None])))
    least_slope = np.linalg.eigvalsh(likelihood.gradient(sigma))[:, 0]
    claimed = max(solution.gap, solution.tolerance or 0)
    if likelihood.gap(sigma, least_slope)[0] > _GAP_FACTOR * claimed + _GAP_NATS:
        raise DataError("its matrix is not the one that was certified for its counts")


def _check_pairs(arrays: Arrays) -> None:
    for name in ("inputs", "outputs"):
        lengths = np.linalg.norm(shaped(arrays, name, arrays["inputs"].shape), axis=1)
        require_all(np.abs(lengths - 1) < _ROUNDING, f"the length of {name}", lengths, "1")


def _check_confusion(own: Arrays, outputs: int) -> None:
    if "matrices" not in own:
        return
    matrices = numeric("the confusion matrices", own["matrices"], real=True)
    require_all(matrices >= 0, "the confusion matrices", matrices, "zero or more")
    if matrices.shape not in ((outputs, 2, 2), (1, 2**outputs, 2**outputs)):
        raise ValueError("in the shape of the confusion matrices")
    if "shots" in own:
        shots = numeric("the calibration's shots", shaped(own, "shots", matrices.shape[:2]), real=True)
        require_all(shots > 0, "the calibration's shots", shots, "above zero")


def _counts_of_format_1(old: Description, arrays: dict[str, Array]) -> tuple[Description, dict[str, Array]]:
    noise = "poisson" if "exposure" in arrays else "multinomial"
    if noise == "poisson" and (old["own_rates"] or "background" in arrays):
        noise = "counting"
        arrays = {"background": np.zeros(len(arrays["exposure"])), "own_rates": np.array(old["own_rates"]), **arrays}
    space = {"factors": old["dims"], "inputs": old["inputs"], "divided": True}
    new: dict[str, Any] = {
        "space": space,
        "noise": noise,
        "parts": [],
        "repeats": None,
        "subset": old.get("part"),
        "simulated": False,
    }
    return old | new, arrays
