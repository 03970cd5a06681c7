"""The files of Kwiat's Quantum-Tomography."""
