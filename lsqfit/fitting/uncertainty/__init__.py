"""Checks of the residuals, and the errors that hold when a check fails."""
