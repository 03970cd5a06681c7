"""Fits of the apparatus itself."""
