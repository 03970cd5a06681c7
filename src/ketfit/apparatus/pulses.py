"""Pulses that miss their aim, before the readout or in the preparation of a process's inputs.

A pulse turns the qubit between +z and an axis at the polar angle θ and the azimuth φ. Its over-rotation adds to θ, and
its phase to φ. At -z there is no azimuth, so that axis has a tilt towards x and one towards y. +z needs no pulse.
"""

from math import atan2, cos, hypot, sin
from typing import ClassVar

import numpy as np

from ketfit.apparatus.adjustable import Adjustable, Scale
from ketfit.apparatus.base import analysers_of, with_each_qubit
from ketfit.arrays import Array
from ketfit.data.counts import Counts
from ketfit.errors import DataError
from ketfit.measurement.detection import Detection, Stage
from ketfit.measurement.qubit import QubitEffects

_MOST_AXES = 12  # on a qubit; with more, each is used too little to be measured
_SAME_AXIS = 1e-5
_NAMED_AXES = np.array([[0, 0, 1], [0, 0, -1], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])


class Axes(Adjustable):
    """The errors of the pulse before each basis, which is named by the axis of its outcome 0."""

    name = keyword = "axes"
    title = "measurement axes"
    stage = Stage.ANALYSERS
    scale = Scale("°", 6.0, (-90, 90))
    rivals = ("analysers",)
    prefix: ClassVar[str] = ""
    axis_names: ClassVar[tuple[str, ...]] = ("Z", "-Z", "X", "-X", "Y", "-Y")

    @classmethod
    def prepared(cls, data: Counts) -> Counts:
        qubits = analysers_of(data, cls.title).qubits
        for qubit in qubits[: data.inputs] if cls.of_inputs else qubits[data.inputs :]:
            if qubit.plates is not None:
                raise DataError("the axes of wave plates follow from retardance and zero, so calibrate those")
            if max(qubit.sizes) > 2 or qubit.bras is None or len(qubit.sizes) > _MOST_AXES:
                raise DataError(f"{cls.title} can be calibrated for up to {_MOST_AXES} projectors or bases a qubit")
        return data

    @classmethod
    def names_on(cls, qubit: QubitEffects) -> list[str]:
        axes = _axes(qubit.conjugated() if cls.of_inputs else qubit)
        names = dict.fromkeys(name for axis in axes for name in cls._names_of(axis))
        # If the frame may turn about z, X is the one that defines it.
        return sorted(names, key=lambda name: ("phase" in name, "tilt" in name, name == "X phase"))

    def applied(self, detection: Detection) -> Detection:
        return with_each_qubit(detection, self._turned, self.of_inputs)

    def _turned(self, number: int, qubit: QubitEffects) -> QubitEffects:
        axes = _axes(qubit)
        angles = [[self.value(number, name) for name in self._names_of(axis)] for axis in axes]
        turned = np.array([_missed(axis, np.radians(own)) for axis, own in zip(axes, angles, strict=True)])
        along = np.vecdot(qubit.born[:, 1:], axes[qubit.setting])
        return qubit.with_born(np.column_stack([qubit.born[:, 0], along[:, None] * turned[qubit.setting]]))

    @classmethod
    def _names_of(cls, axis: Array) -> list[str]:
        distances = np.abs(_NAMED_AXES - axis).max(axis=1)
        place = int(distances.argmin())
        is_named = distances[place] < _SAME_AXIS
        label = cls.prefix + (cls.axis_names[place] if is_named else "[{:z.2f} {:z.2f} {:z.2f}]".format(*axis))
        if is_named and place == 0:
            return []
        words = ("tilt x", "tilt y") if is_named and place == 1 else ("over-rotation", "phase")
        return [f"{label} {word}" for word in words]


class InputAxes(Axes):
    """The errors of the pulse that makes each input of a process."""

    name = "input_axes"
    keyword = "input-axes"
    title = "input axes"
    rivals = ("inputs",)
    of_inputs = True
    prefix = "input "
    axis_names = tuple("HVDARL")


class Preparation(Adjustable):
    """Each qubit's chance to start in 1 and not in 0, before any pulse. It shortens every input's Bloch vector."""

    name = keyword = "preparation"
    title = "preparation error"
    stage = Stage.SPLITTERS  # after the pulses, which find their axes from the nominal states
    scale = Scale("", 0.1, (0, 0.49))
    rivals = ("inputs",)
    of_inputs = True

    @classmethod
    def names_on(cls, qubit: QubitEffects) -> list[str]:
        return ["preparation"]

    def applied(self, detection: Detection) -> Detection:
        def shortened(number: int, qubit: QubitEffects) -> QubitEffects:
            length = 1 - 2 * self.value(number, "preparation")
            return qubit.with_born(qubit.born * [1, length, length, length])

        return with_each_qubit(detection, shortened, of_inputs=True)


def _axes(qubit: QubitEffects) -> Array:
    """The unit Bloch vector of each setting's first effect, shape (settings, 3)."""
    vectors = qubit.born[qubit.first, 1:]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _missed(axis: Array, errors: Array) -> Array:
    """Where a pulse with these `errors`, in radians, really leads."""
    if not errors.size:
        return axis
    if np.abs(axis[:2]).max() < _SAME_AXIS:
        tilt = np.hypot(*errors)
        return np.array([*errors * np.sinc(tilt / np.pi), -np.cos(tilt)])
    x, y, z = axis.tolist()
    over_rotation, phase = errors.tolist()
    polar = atan2(hypot(x, y), z) + over_rotation
    azimuth = atan2(y, x) + phase
    return np.array([sin(polar) * cos(azimuth), sin(polar) * sin(azimuth), cos(polar)])
