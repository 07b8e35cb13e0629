"""Many short groups, solved together as arrays. Start at together.py."""
