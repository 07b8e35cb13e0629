"""Find the rows that --robust sets aside."""
