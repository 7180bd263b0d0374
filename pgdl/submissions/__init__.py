"""Submissions: the built-in measures, and staging, packing and checking any submission."""
