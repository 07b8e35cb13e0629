"""Formulas as trees: parse, write, differentiate and evaluate them."""
