"""Users' own models and data: check them, measure them, and describe them in the tasks' format."""
