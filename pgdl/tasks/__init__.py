"""Tasks: choose, fetch, validate and write them."""
