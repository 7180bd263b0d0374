"""Trains a grid of models and writes it as a PGDL task."""
