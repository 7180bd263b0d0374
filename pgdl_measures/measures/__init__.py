"""The built-in measures. Each has a `complexity(model, dataset, ...)`."""
