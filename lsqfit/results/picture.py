"""What a plot shows, already thinned and computed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from lsqfit.results.base import Clock

    Floats = NDArray[Any]


class Dots(NamedTuple):
    label: str
    x: Floats
    y: Floats
    residuals: Floats
    sigma: Floats | None


class Line(NamedTuple):
    label: str
    x: Floats
    y: Floats
    confidence: tuple[Floats, Floats]
    prediction: tuple[Floats, Floats]


class Picture(NamedTuple):
    """With several inputs, x is the fitted value and there are no lines."""

    x_label: str
    y_label: str
    dots: list[Dots]
    lines: list[Line]
    level: float
    rows: int  # before thinning
    clock: Clock | None  # if x is a date
