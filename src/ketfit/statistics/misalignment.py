"""What a stated uncertainty in the analysers' angles does to a quantity."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ketfit.arrays import Array, dagger, trace
from ketfit.measurement.product import Product
from ketfit.quantum.conventions import PAULIS
from ketfit.statistics.experiment import Experiment

_SIGMAS = 2


def systematic_part(experiment: Experiment, quantity: Callable[[Array], Array], degrees: float) -> float:
    """A 95% half-width, if each setting of each qubit is off by its own fixed error, of `degrees` on a polariser.

    That is twice the angle on the Bloch sphere, about every axis. Each is tried at two standard deviations
    either way. The odd parts of the shifts add in quadrature; the even parts do too, and their means add up.
    """
    data = experiment.data
    assert isinstance(data.measurement, Product)
    rho = experiment.rho
    plain = data.measurement.forward(rho)
    here = quantity(rho)
    shifts = []
    for turned in _turned(data.measurement, np.radians(2 * degrees) * _SIGMAS):
        shifted = rho + data.frame.dual.adjoint(data.frame.masked(turned.forward(rho) - plain))
        shifts.append(quantity(shifted / trace(shifted)) - here)
    forth, back = np.reshape(shifts, (-1, 2)).T
    odd = (forth - back) / 2
    even = (forth + back) / 2
    return float(np.sqrt(odd @ odd + even @ even) + abs(even.sum()) / _SIGMAS**2)


def _turned(product: Product, angle: float) -> Iterator[Product]:
    for q, qubit in enumerate(product.qubits):
        for setting in range(len(qubit.sizes)):
            for axis in PAULIS[1:]:
                for sign in (1, -1):
                    turn = np.cos(angle / 2) * PAULIS[0] - 1j * sign * np.sin(angle / 2) * axis
                    effects = np.where(
                        (qubit.setting == setting)[:, None, None], turn @ qubit.effects @ dagger(turn), qubit.effects
                    )
                    yield product.with_qubits(
                        [*product.qubits[:q], replace(qubit, effects=effects), *product.qubits[q + 1 :]]
                    )
