"""Ways to get from rows to a solved model, a file each."""
