"""PyTorch models: measured as they are, or translated for `data import`. Only these modules of pgdl import PyTorch."""
