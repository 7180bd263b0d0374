"""Runs a submission over the models of PGDL tasks."""

__version__ = "0.3.0"
