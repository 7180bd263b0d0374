"""Lines up the contenders, runs them on tasks and tables, and records the attempts."""
