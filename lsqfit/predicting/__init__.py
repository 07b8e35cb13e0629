"""Use a fitted model: y from x, or x from y."""
