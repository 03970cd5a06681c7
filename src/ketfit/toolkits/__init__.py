"""The objects of Qiskit, QuTiP and Cirq. Only this package knows their qubit orders and forms of a channel."""
