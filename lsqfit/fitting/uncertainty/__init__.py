"""Checks of the residuals, and the errors that hold when a check fails. Start at adjust.py.

The rows (evidence, rows) become arrays of residuals, which a battery of quick checks tests (assess). Suspects are
modelled (modelling) by weighing patterns of unequal or correlated noise, and long fits also by their segments. The
findings are then worded, and put into the batch (widening). Last, non-linear fits get profile intervals.
"""
