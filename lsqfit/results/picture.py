"""What a plot shows, already thinned and computed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from lsqfit.options import Spec
    from lsqfit.results.base import Clock

    Floats = NDArray[Any]

MOST_IN_A_FAMILY = 8  # curves that can be told apart in one panel, when they lie in order


class Axis(NamedTuple):
    label: str
    is_log: bool = False
    clock: Clock | None = None  # if its values are dates
    limits: tuple[float, float] = (-math.inf, math.inf)  # as asked for

    def holds(self, values: Any) -> Any:
        return (values >= self.limits[0]) & (values <= self.limits[1])


class Dots(NamedTuple):
    label: str
    x: Floats
    y: Floats
    residuals: Floats
    sigma: Floats  # NaN where none was given
    sigma_x: Floats
    is_outlier: NDArray[Any]


class Marks(NamedTuple):
    """Points on a curve that were asked for, each with its interval: of y, or for a reading of x."""

    x: Floats
    y: Floats
    low: Floats
    high: Floats
    is_reading: bool


class Trace(NamedTuple):
    label: str
    x: Floats
    y: Floats
    confidence: tuple[Floats, Floats]
    prediction: tuple[Floats, Floats]
    is_inside: NDArray[Any]  # the range of the data
    marks: Sequence[Marks] = ()
    parts: Sequence[Floats] = ()  # of a sum of peaks: the baseline, and then each peak upon it


class Picture(NamedTuple):
    """Each set of dots has its line, or one set has several to compare.

    Where no single x can be drawn, x is the fitted value and there are no lines.
    """

    x: Axis
    y: Axis
    residual_label: str
    told_apart_by: str  # what the labels of the dots are values of
    is_family: bool  # whether that is an input of the model, such as a dose
    dots: list[Dots]
    data: list[Dots]  # as drawn beside the curves: the same, or under --means their means
    lines: list[Trace]
    notes: tuple[str, ...]  # on whatever is not drawn
    spec: Spec  # for the title, the level and the options of plots

    @property
    def has_means(self) -> bool:
        """Whether any replicates are drawn as their mean and SD."""
        return self.spec.means and any((each.sigma >= 0).any() for each in self.data)

    @property
    def is_comparison(self) -> bool:
        return len(self.lines) > len(self.dots)
