"""Estimators of a channel or a unitary."""
