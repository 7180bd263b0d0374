"""PyTorch models, translated into the tasks' layers. Only these modules of pgdl import PyTorch."""
