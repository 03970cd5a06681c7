"""Gradient optimisers. They know no physics."""
