"""Estimates straight from the shots, with no model."""
