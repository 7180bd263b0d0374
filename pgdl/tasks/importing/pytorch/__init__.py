"""Translates PyTorch checkpoints into the tasks' layers."""
