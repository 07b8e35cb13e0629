"""Frozen result values. They hold no rows and need only the standard library."""
