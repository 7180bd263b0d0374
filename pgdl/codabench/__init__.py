"""Uploading to Codabench, and hosting a competition there."""
