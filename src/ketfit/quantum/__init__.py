"""Conventions, named states and metrics. Pure functions."""
