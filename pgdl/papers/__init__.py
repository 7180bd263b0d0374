"""Results from the literature: the fractal paper's table and fits, and the textbook's sums."""
