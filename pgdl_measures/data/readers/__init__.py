"""Reads and checks users' own training data, in whatever form it comes."""
