"""The built-in measures, and staging and trying any submission."""
