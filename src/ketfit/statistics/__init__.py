"""Scores, tests and intervals, from data and something that predicts them."""
