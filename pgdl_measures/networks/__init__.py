"""One interface to a model, and its implementation for each framework."""
