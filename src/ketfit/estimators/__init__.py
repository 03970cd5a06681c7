"""Estimators: from counts to a state."""
