"""Where values go along an axis, in either kind of plot."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lsqfit.options import TIME_UNITS
from lsqfit.results.base import Clock
from lsqfit.results.calendar import instants_at, within_reach
from lsqfit.results.picture import Axis, Dots, Trace

_MARGIN = 0.04  # of the range, at each end
_MOST_DECADES = 30  # that margins grow with
# Beside a log axis, as shares of its length below the least value: where it ends, where it breaks, and where 0 stands.
_FLOOR, _BREAK, _ZERO = 0.05, 0.09, 0.15
_WELL_BELOW = 1000


class Scale(NamedTuple):
    axis: Axis
    low: float
    high: float
    floor: float = -math.inf  # the least value that is drawn in its own place
    gap: float | None = None
    zero: float | None = None

    @staticmethod
    def around(axis: Axis, arrays: Sequence[Any], *, data: Sequence[Any] = ()) -> Scale:
        """With room for all `arrays`. A log axis has a place for 0 if the `data` holds it."""
        values = np.concatenate([*data, *arrays])
        least, most = _drawable(axis)
        values = values[(values >= least) & (values <= most) & axis.holds(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (1.0, 1.0)
        first, last = (float(np.clip(each, least, most)) if math.isfinite(each) else None for each in axis.limits)
        low, high = low if first is None else first, high if last is None else last
        if not axis.is_log:
            margin = _MARGIN * high - _MARGIN * low or _MARGIN * abs(high) or 1.0
            return Scale(axis, max(low - margin * (first is None), least), min(high + margin * (last is None), most))
        decades = min(math.log10(high) - math.log10(low), _MOST_DECADES) or 1.0
        margin = 10 ** (_MARGIN * decades)
        high = last or high * margin
        if first or not any((each == 0).any() for each in data):
            return Scale(axis, first or low / margin, high, first or low / margin)
        floor, gap, zero = (low / 10 ** (share * decades) for share in (_FLOOR, _BREAK, _ZERO))
        return Scale(axis, zero / margin, high, floor, gap, zero)

    def near(self, values: Any) -> Any:
        """Values moved to within a little of this scale, since a wild curve or interval would dwarf the data."""
        spare = 0 if self.axis.is_log else self.high / 4 - self.low / 4
        return np.clip(values, self.low - spare, self.high + spare)

    def placed(self, values: Any) -> Any:
        """NaN for a value that has no place."""
        if not self.axis.is_log:
            return values
        return np.where(values == 0, self.zero or np.nan, np.where(values >= self.floor, values, np.nan))

    def shows(self, values: Any) -> Any:
        placed = self.placed(values)
        return (placed >= self.low) & (placed <= self.high)

    def clipped(self, values: Any) -> Any:
        """For a band or a bar, which may run out of the plot, or down to its 0."""
        return np.maximum(values, self.zero or self.low / _WELL_BELOW) if self.axis.is_log else values

    def traced(self, values: Any) -> Any:
        """For a curve. It leaves the plot, or ends at the break, since along the floor it would look like a plateau."""
        return self.placed(values) if self.zero else self.clipped(values)


def _drawable(axis: Axis) -> tuple[float, float]:
    """Plotting libraries overflow near the ends of float64, and know no year outside 1 to 9999."""
    if axis.clock:
        first, last = ((year - 1970) * TIME_UNITS["year"] - axis.clock.nanoseconds / 1e9 for year in (2, 9999))
        return first / TIME_UNITS[axis.clock.unit], last / TIME_UNITS[axis.clock.unit]
    return (1e-300 if axis.is_log else -1e306), 1e306


def x_scale(axis: Axis, dots: Sequence[Dots], lines: Sequence[Trace]) -> Scale:
    marks = [each for line in lines for each in line.marks]
    data = [each.x for each in dots] + [each.x for each in marks]
    ends = [end for each in marks if each.is_reading for end in (each.low, each.high)]
    return Scale.around(axis, list(map(Scale.around(axis, data).near, ends)), data=data)


def y_scale(axis: Axis, dots: Sequence[Dots], lines: Sequence[Trace]) -> Scale:
    marks = [each for line in lines for each in line.marks]
    data = [each.y for each in dots] + [each.y[np.isfinite(each.x)] for each in marks]
    bars = [end for each in marks if not each.is_reading for end in (each.low, each.high)]
    bars += [each.y + side * each.sigma for each in dots for side in (-1, 1)]
    curves = [values for line in lines for values in (line.y, *line.parts)]
    return Scale.around(axis, list(map(Scale.around(axis, data).near, bars + curves)), data=data)


def as_dates(clock: Clock, values: Any) -> Any:
    """Numbers on a clock as numpy's dates."""
    is_known = within_reach(values, unit := TIME_UNITS[clock.unit])
    instants = instants_at(np.where(is_known, values, 0), clock.nanoseconds // 1000, unit)
    return np.where(is_known, instants.astype("datetime64[us]"), np.datetime64("NaT", "us"))[()]
