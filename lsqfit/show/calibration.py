"""The limits of a calibration and its standards, as tables."""

from collections.abc import Iterator, Sequence
from typing import Any

from lsqfit.results.base import Key
from lsqfit.results.calibration import LIMITS, Calibration
from lsqfit.show.layout import Grid, Paragraph, Section, percent, shown


def calibration_sections(
    x: str, level: float, by: Sequence[str], groups: Sequence[tuple[Key, Calibration]]
) -> Iterator[Section]:
    standards = [
        [*key, shown(each.x, 15), f"{each.n:,}", shown(each.found, 5), in_percent(each.recovery), in_percent(each.cv)]
        for key, calibration in groups
        for each in calibration.standards
    ]
    yield [Grid([*by, x, "n", "found", "recovery", "CV"], standards, keys=len(by) + 1)]
    limits = [[*key, *(shown(getattr(calibration, name), 4) for name in LIMITS)] for key, calibration in groups]
    meaning = (
        f"Limits of {x} for one reading, at {percent(level)}. A result over the decision limit is no blank, and an "
        "amount at the detection limit gives such a result. At the quantitation limit, the interval is ±1/3."
    )
    yield [Grid([*by, *(name.replace("_", " ") for name in LIMITS)], limits, keys=len(by)), Paragraph(meaning, "dim")]


def calibration_rows(calibration: Calibration) -> list[dict[str, Any]]:
    """For CSV: each standard, with the limits."""
    limits = {name: getattr(calibration, name) for name in LIMITS}
    return [each._asdict() | limits for each in calibration.standards]


def in_percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}%"
