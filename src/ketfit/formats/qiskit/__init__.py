"""The results of Qiskit Experiments."""
