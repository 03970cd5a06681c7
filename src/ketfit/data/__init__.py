"""Counts, their validation, and simulation."""
