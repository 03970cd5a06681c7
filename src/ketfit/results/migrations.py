"""Saved fits of earlier formats, as the present format would hold them."""

from typing import Any

import numpy as np

from ketfit.arrays import Array
from ketfit.formats.saved_counts import Arrays, Description, prefixed, within


def from_format_1(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], dict[str, Array]]:
    """Format 1 held the effects with the apparatus inside them, and beside those the data without it."""
    if "data" not in header:
        return header, dict(arrays)
    description, data = _counts_of_format_1(header["data"], within("data", arrays))
    if header["data"]["apparatus"]:
        part: Description = {"name": "recorded", "counts": {}}
        part["values"] = {"titles": header["data"]["apparatus"], "raw": None, "matrices": None, "shots": None}
        own = {new: data.pop(old) for old, new in (("confusion", "matrices"), ("calibration", "shots")) if old in data}
        if header["data"]["raw"]:
            part["counts"]["raw"], raw = _counts_of_format_1(header["data"]["raw"], within("raw", arrays))
            own |= prefixed("raw", raw)
        description["parts"] = [part]
        data |= prefixed("part0", own)
    others = {name: arrays[name] for name in arrays if not name.startswith(("data_", "raw_"))}
    return header | {"data": description}, others | prefixed("data", data)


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
