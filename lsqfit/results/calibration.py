"""What --calibration adds to a fit."""

from typing import NamedTuple

LIMITS = ("decision_limit", "detection_limit", "quantitation_limit")


class Standard(NamedTuple):
    """The replicates of one known amount, each read back off the curve."""

    x: float
    n: int
    found: float | None  # their mean; None if the curve never reaches one of them
    recovery: float | None  # in percent, like `cv`. A blank has neither
    cv: float | None


class Calibration(NamedTuple):
    """The limits are amounts, in the input column's units, and hold for a single reading."""

    decision_limit: float | None
    detection_limit: float | None
    quantitation_limit: float | None
    standards: tuple[Standard, ...]
