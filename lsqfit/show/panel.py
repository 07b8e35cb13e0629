"""One panel of a figure: its axes, and the points, curves, bands and marks in it.

Import figure.py first, which loads matplotlib safely.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib import dates, ticker, transforms
from matplotlib.axes import Axes

from lsqfit.results.picture import Dots, Marks, Trace
from lsqfit.show.layout import beside_error, date_beside
from lsqfit.show.scales import Scale, as_dates

# The first six are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#6A3D9A", "#8C564B", "#7F7F7F", "#999933", "#000000"),
)
INK, _PALE = "#1A1A1A", "#8A8A8A"

_MOST_MARKS, _MOST_NAMED_MARKS = 60, 4  # of a longer range some stand for all; the band shows the rest
_SPARSE = 40  # up to this many points are drawn large, and over the curve
DENSE = 250  # more points than this on one panel are drawn small, and without error bars
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# What ticks of years, months, days and so on leave unsaid, and is written once beside them.
_DATE_OFFSETS = ["", "%Y", "%Y", "%Y-%m-%d", "%Y-%m-%d", "%Y-%m-%d %H:%M"]


class Panel(NamedTuple):
    axes: Axes
    x: Scale
    y: Scale

    def draw_dots(self, dots: Dots, colour: str, shape: str, *, is_dense: bool, has_caps: bool = False) -> list[Any]:
        """The result is what a legend shows for them, and for outliers if there are any."""
        x, kept = _positions(self.x, dots.x), ~dots.is_outlier
        # Drawn whole or not at all, since the edge of the plot would cut a point that lies on it in half.
        y = np.where(self.y.shows(dots.y), self.y.placed(dots.y), np.nan)
        whole: dict[str, Any] = {"clip_on": False, "in_layout": False}
        size, layer = (5.5, 4) if len(x) <= _SPARSE else (4, 2.8)  # many points would hide the curve
        size *= 1.2 if shape in "^v<>" else 1  # a triangle looks smaller
        style: dict[str, Any] = {
            "markersize": size,
            "markeredgecolor": "white",
            "markeredgewidth": 0.4,
            "zorder": layer,
        }
        if is_dense:  # small and pale, under the curve
            style = {"markersize": 2.5, "markeredgewidth": 0, "alpha": 0.5, "zorder": 1}
            style["rasterized"] = len(x) > DENSE  # a bitmap, to keep SVG and PDF small
        elif np.isfinite(dots.sigma).any():
            low, high = (self.y.clipped(dots.y + side * dots.sigma) for side in (-1, 1))
            self.axes.vlines(x, low, high, color=colour, linewidth=0.9, zorder=3)
            if has_caps:
                self.axes.plot([*x, *x], [*low, *high], "_", color=colour, markersize=6, markeredgewidth=0.9, zorder=3)
            if np.isfinite(dots.sigma_x).all():
                ends = (_positions(self.x, np.maximum(dots.x + side * dots.sigma_x, self.x.floor)) for side in (-1, 1))
                self.axes.hlines(y, *ends, color=colour, linewidth=0.9, zorder=3)
        drawn = self.axes.plot(x[kept], y[kept], shape, color=colour, **style, **whole)
        if dots.is_outlier.any():
            drawn += self.axes.plot(x[~kept], y[~kept], "x", color=_PALE, markersize=6, zorder=4, **whole)
        return drawn

    def draw_curve(self, line: Trace, colour: str, width: float = 1.8, *, has_edge: bool = True) -> Any:
        """Dashed beyond the data."""
        x, y, is_inside = self._along(line, self.y.traced(line.y), line.is_inside)
        style: dict[str, Any] = {"color": colour, "linewidth": width, "zorder": 3}
        if not is_inside.all():
            is_outer = np.convolve(~is_inside, [1, 1, 1], "same") > 0
            self.axes.plot(x, np.where(is_outer, y, np.nan), linestyle=(0, (4, 2)), **style)
        if has_edge and width > 1:  # a white edge lifts it off dense points
            self.axes.plot(
                x, np.where(is_inside, y, np.nan), color="white", linewidth=width + 1.4, alpha=0.6, zorder=1.5
            )
        return self.axes.plot(x, np.where(is_inside, y, np.nan), **style)[0]

    def draw_band(self, line: Trace, ends: tuple[Any, Any], colour: str, alpha: float) -> Any:
        if not np.isfinite(ends[0]).any():
            return None
        x, low, high = self._along(line, *map(self.y.clipped, ends))
        return self.axes.fill_between(x, low, high, color=colour, alpha=alpha, linewidth=0, zorder=2)

    def draw_peaks(self, line: Trace, colour: str | None) -> None:
        """Each in a colour of its own, unless one is given."""
        if line.parts:
            x, baseline, *peaks = self._along(line, *map(self.y.traced, line.parts))
            self.axes.plot(x, baseline, color=colour or _PALE, linewidth=0.9, linestyle=":", zorder=2.5)
            for number, peak in enumerate(peaks):
                own = colour or COLOURS[(number + 2) % len(COLOURS)]
                self.axes.fill_between(x, baseline, peak, color=own, alpha=0.25, linewidth=0, zorder=0.5)
                is_visible = np.abs(peak - baseline) > 0.005 * np.nanmax(np.abs(peak - baseline))
                self.axes.plot(x, np.where(is_visible, peak, np.nan), color=own, linewidth=1, zorder=2.5)

    def draw_marks(self, marks: Marks, colour: str, *, is_named: bool) -> Any:
        """Each with its interval. A few also get lines to the axes and, if `is_named`, their values."""
        found = np.flatnonzero(np.isfinite(marks.x) & np.isfinite(marks.y))
        if not len(found):
            return None
        found = found[np.unique(np.linspace(0, len(found) - 1, _MOST_MARKS).round().astype(int))]
        across, up, low, high = (each[found] for each in marks[:4])
        x, y = _positions(self.x, across), self.y.placed(up)
        if marks.is_reading:  # an open end runs out of the plot
            has_ends = np.isfinite(low) | np.isfinite(high)
            ends = (np.fmax(low, max(self.x.low, self.x.floor)), np.fmin(high, self.x.high))
            self.axes.hlines(y[has_ends], *(_positions(self.x, end[has_ends]) for end in ends), color=colour, zorder=5)
        else:
            self.axes.vlines(x, self.y.clipped(low), self.y.clipped(high), color=colour, linewidth=1.2, zorder=5)
        if len(x) <= _MOST_NAMED_MARKS:
            guide: dict[str, Any] = {"color": colour, "linewidth": 0.8, "linestyle": ":", "zorder": 2}
            self.axes.hlines(y, self.axes.get_xlim()[0], x, **guide)
            self.axes.vlines(x, self.y.low, y, **guide)
            if is_named and self._are_apart(x, y, is_reading=marks.is_reading):
                for place, *values in zip(zip(x, y, strict=True), across, up, low, high, strict=True):
                    self._name(place, self._answer(*values, is_reading=marks.is_reading), is_reading=marks.is_reading)
        size, layer = (6, 6) if len(x) <= _MOST_NAMED_MARKS else (3.5, 3.5)
        style: dict[str, Any] = {
            "markersize": size,
            "markerfacecolor": "white",
            "markeredgewidth": 1.2,
            "zorder": layer,
        }
        return self.axes.plot(x, y, "D" if marks.is_reading else "o", color=colour, **style)[0]

    def _are_apart(self, x: Any, y: Any, *, is_reading: bool) -> bool:
        """Whether the marks' values can be written along an axis without one covering another."""
        shares = (self.axes.transScale + self.axes.transLimits).transform(np.column_stack([x, y]))
        return bool((np.diff(np.sort(shares[:, 0 if is_reading else 1])) > (0.08 if is_reading else 0.04)).all())

    def _answer(self, x: float, y: float, low: float, high: float, *, is_reading: bool) -> str:
        error, clock = float(high - low) / 4, self.x.axis.clock
        if is_reading and clock:
            return (date_beside(clock, x, error) or "").rsplit(":", 1)[0]  # to the minute at most
        return beside_error(float(x if is_reading else y), 10 * error if error > 0 else None, 3)

    def _name(self, place: tuple[float, float], text: str, *, is_reading: bool) -> None:
        """Where its guide meets the axis on which it is read."""
        axes, (x, y) = self.axes, place
        is_right = axes.transAxes.inverted().transform(axes.transData.transform(place))[0] > 0.5
        if is_reading:
            where = {"xy": (x, self.y.low), "xytext": (-4 if is_right else 4, 4), "ha": "right" if is_right else "left"}
        else:
            where = {"xy": (axes.get_xlim()[0], y), "xytext": (4, 3)}
        axes.annotate(text, textcoords="offset points", fontsize=9, color=INK, in_layout=False, zorder=7, **where)  # type: ignore[arg-type]

    def _along(self, line: Trace, *values: Any) -> list[Any]:
        """Only the points that have a place on the x axis."""
        x = _positions(self.x, line.x)
        return [each[np.isfinite(x)] for each in (x, *values)]


def _positions(scale: Scale, values: Any) -> Any:
    """In matplotlib's coordinates."""
    clock = scale.axis.clock
    return dates.date2num(as_dates(clock, values)) if clock else scale.placed(values)  # type: ignore[no-untyped-call]


def set_axis(axes: Axes, side: Literal["x", "y"], scale: Scale, *, most_ticks: int = 8) -> None:
    axis, limits = axes.xaxis if side == "x" else axes.yaxis, np.array([scale.low, scale.high])
    if scale.axis.is_log:
        axes.set(**{f"{side}scale": "log"})
        major, minor = _log_ticks(scale, most_ticks)
        labels = _log_labels(major)
        if scale.zero:
            major, labels = [scale.zero, *major], ["0", *labels]
        axis.set_ticks(major, labels)
        axis.set_ticks(minor, [""] * len(minor), minor=True)
    elif scale.axis.clock:
        limits = _positions(scale, limits)
        locator = dates.AutoDateLocator(minticks=max(2, most_ticks // 2 - 1), maxticks=most_ticks + 1)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        has_days = "-" in scale.axis.clock.origin
        formatter = dates.ConciseDateFormatter(locator, show_offset=has_days, offset_formats=_DATE_OFFSETS)  # type: ignore[no-untyped-call]
        axis.set_major_formatter(formatter)
    else:
        axis.set_major_locator(ticker.MaxNLocator(most_ticks, steps=[1, 2, 5, 10]))
    axes.set(**{f"{side}lim": limits})
    if scale.gap:
        _draw_break(axes, side, scale.gap)


def _log_ticks(scale: Scale, most: int) -> tuple[list[float], list[float]]:
    low, high = scale.floor, scale.high
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)

    def multiples(factors: Any, stride: int = 1) -> list[float]:
        values = (float(f"{factor}e{decade}") for decade in decades if decade % stride == 0 for factor in factors)
        return [value for value in values if low <= value <= high]

    stride = math.ceil(len(multiples([1])) / most) or 1
    even = [each for each in ticker.MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high) if low <= each <= high]
    major = next((each for each in (multiples([1], stride), multiples([1, 2, 5])) if len(each) >= 3), even)
    return major, multiples(range(1, 10) if len(decades) <= 12 else [1])


def _log_labels(ticks: list[float]) -> list[str]:
    exponents = [math.log10(each) for each in ticks]
    if all(abs(each - round(each)) < 1e-9 for each in exponents) and not all(-4 < each < 5 for each in exponents):
        return ["10" + str(round(each)).translate(_SUPERSCRIPTS) for each in exponents]
    return [f"{each:g}" for each in ticks]


def _draw_break(axes: Axes, side: Literal["x", "y"], place: float) -> None:
    """Two slashes across the axis, with a gap between them."""
    point, along = ((place, 0), axes.get_xaxis_transform()) if side == "x" else ((0, place), axes.get_yaxis_transform())
    style: dict[str, Any] = {"clip_on": False, "zorder": 10, "scalex": False, "scaley": False}
    axes.plot(*point, marker="s", markersize=3.5, color="white", transform=along, **style)
    for points in (-2.2, 2.2):
        shift = {side: points}
        moved = transforms.offset_copy(along, axes.get_figure(), units="points", **shift)  # type: ignore[arg-type]
        slash = [(-0.4, -1), (0.4, 1)] if side == "x" else [(-1, -0.4), (1, 0.4)]
        axes.plot(*point, marker=slash, markersize=9, color=INK, markeredgewidth=1.1, transform=moved, **style)
