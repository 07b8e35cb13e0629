"""--sigma-x: fits in which each row may move along x as well as along y."""
