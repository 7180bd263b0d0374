"""Training examples: how they are read, laid out, held and perturbed."""
