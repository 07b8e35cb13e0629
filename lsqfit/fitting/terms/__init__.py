"""Linear models whose terms depend on the rows: the levels of a category, knots, and the centre of a surface."""
