"""Lines up the contenders, runs them here or on a cluster, and records the attempts."""
