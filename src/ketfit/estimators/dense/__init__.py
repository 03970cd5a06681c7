"""Estimators of a whole density matrix."""
