"""Examines an installation, and compares its GPU with its CPU."""
