"""From the options and the table's columns to a Problem, with no guess at what was meant. Start at bind.py."""
