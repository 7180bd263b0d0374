"""Turns users' checkpoints into a task."""
