"""A wave function that is learned from a few turned qubits at a time, with no normalisation."""
