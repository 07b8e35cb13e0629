"""--share: fits of many groups that have some parameters in common."""
