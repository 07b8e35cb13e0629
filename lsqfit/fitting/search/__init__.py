"""Find the least-squares optimum of a non-linear formula, with or without start values."""
