"""Counts in an .npz file: a Pauli table, single shots, or general effects."""

from collections.abc import Mapping

from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.data.projectors import refuse_conventions
from ketfit.errors import DataError, listed
from ketfit.formats.options import ReadOptions


def read_npz(archive: Mapping[str, Array], options: ReadOptions) -> Counts:
    reverse, handedness = options.conventions.reverse, options.conventions.handedness
    if "inputs" in archive and "counts" in archive:
        inputs = archive["inputs"]
        states = inputs.astype(str).tolist() if inputs.dtype.kind in "US" else inputs
        return Counts.from_process(states, archive["counts"], reverse=reverse, handedness=handedness)
    if "inputs" in archive and "outputs" in archive and "ketfit" not in archive:
        raise DataError("expected counts, got ket pairs; fit them with `ketfit unitary`, or ketfit.read_pairs")
    if "effects" in archive and "counts" in archive:
        refuse_conventions(options.conventions)
        effects, counts, groups = archive["effects"], archive["counts"], archive.get("groups")
        return Counts.from_effects(effects, counts, groups, time=archive.get("time"), dims=archive.get("dims"))
    if "bases" in archive and "outcomes" in archive:
        bases, outcomes, repeats = archive["bases"], archive["outcomes"], archive.get("counts")
        return Counts.from_shots(bases, outcomes, repeats, reverse=reverse, handedness=handedness)
    if "counts" in archive and "bases" in archive:
        raise DataError(
            "expected outcomes beside bases and counts. A table of counts stands alone, with its rows in the "
            "order XX, XY, XZ, YX, ..."
        )
    if "counts" in archive:
        return Counts.from_pauli(archive["counts"], reverse=reverse, handedness=handedness)
    if "ketfit" in archive:
        raise DataError("expected counts, got a saved fit; open it with `ketfit show` or ketfit.load")
    raise DataError(
        "expected the arrays counts; or bases and outcomes; or effects and counts. "
        f"Got {listed(list(archive)) or 'no arrays'}"
    )
