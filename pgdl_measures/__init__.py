"""All that a measure may use. A submission's zip gets the modules that it imports."""
