"""Packing and checking a zip, uploading it to Codabench, and hosting a competition there."""
