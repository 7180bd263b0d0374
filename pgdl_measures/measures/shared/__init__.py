"""Quantities that several measures use."""
