"""Scores predictions against reference gaps, and says how much of a score is luck."""
