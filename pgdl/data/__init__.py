"""Fetches and validates tasks."""
