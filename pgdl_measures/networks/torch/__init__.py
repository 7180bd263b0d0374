"""The `Network` of a PyTorch module."""
