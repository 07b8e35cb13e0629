"""Sections of a result that options ask for, a file each."""
