"""Immutable fits, saving and loading."""
