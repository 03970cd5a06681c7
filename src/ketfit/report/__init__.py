"""Fits as text and as JSON. No physics."""
