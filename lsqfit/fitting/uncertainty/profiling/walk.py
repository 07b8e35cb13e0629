"""The sure way to the end of a profile interval: hold the quantity ever further out, and refit the rest each time.

A point's height is √(rise of the SSE over the rise allowed), which is about linear in the quantity and 1 at the end.
Positions are multiplied by the side, so that every walk goes up.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lsqfit.expressions.tree import ONE, column, minus, plus, times
from lsqfit.fitting.search.descent import descend
from lsqfit.fitting.search.objective import Objective, Shape, squares
from lsqfit.fitting.uncertainty.profiling.newton import linear_steps, tangent_plane
from lsqfit.fitting.uncertainty.profiling.region import Ends, Region
from lsqfit.numerics.arrays import Floats, Integers

_STRIDES = 80
_DESCENT_STEPS = 25
_DESCENT_TOLERANCE = 1e-7
_CLOSE = 2e-3  # a height this near 1 is corrected by interpolation
_NARROW = 1e-6  # a bracket this narrow, beside the distance walked, holds a jump or the edge of the formula's domain
_FAR = 100  # times the estimate and the first stride; a walk that is level this far out has no end
_ENDLESS = 1e9
_NEAR_ZERO = 1e-3  # of the estimate
_STIFFNESS = 30
_EXTRA_ROW = column("")  # 1 in the row that holds a function of the parameters, and 0 in the data


def by_walking(region: Region, ends: Ends) -> Ends:
    """All of `ends` are for parameters, or all for the same function of them."""
    walk = _Walk.starting(region, ends)
    active = np.arange(len(ends.side))
    for _ in range(_STRIDES):
        if not len(active):
            break
        walk.advance(active)
        active = active[np.isnan(walk.end[active])]
    walk.end[active] = np.fmax(walk.inside[active], walk.outside[active])
    sse = region.least[ends.group] + walk.inside_height**2 * ends.rise
    return ends._replace(parameters=walk.points, sse=sse, value=ends.side * walk.end + 0.0)


@dataclass
class _Walk:
    region: Region
    ends: Ends
    origin: Floats  # the estimate
    first_stride: Floats
    limit: Floats  # a bound
    points: Floats  # the parameters at `inside`
    earlier_points: Floats
    inside: Floats  # the furthest position that fits well enough
    inside_height: Floats
    earlier: Floats  # the one before it
    outside: Floats  # the nearest position that does not, or NaN
    last: Floats  # the last two positions tried, and their heights: for the secant
    last_heights: Floats
    run: Integers  # how many tries in a row have been inside
    end: Floats

    @staticmethod
    def starting(region: Region, ends: Ends) -> _Walk:
        optimum, count = region.optimum[ends.group], len(ends.side)
        origin, inside = (ends.side * region.values(ends.quantity, each) for each in (optimum, ends.parameters))
        height = np.sqrt(np.maximum(ends.sse - region.least[ends.group], 0) / ends.rise)
        return _Walk(
            region,
            ends,
            origin,
            _first_strides(region, ends._replace(parameters=optimum), origin),
            _limits(region, ends),
            points=ends.parameters.copy(),
            earlier_points=optimum,
            inside=inside,
            inside_height=height,
            earlier=origin.copy(),
            outside=np.full(count, np.nan),
            last=np.stack([origin, inside], axis=1),
            last_heights=np.stack([np.zeros(count), height], axis=1),
            run=np.zeros(count, np.int64),
            end=np.full(count, np.nan),
        )

    def advance(self, at: Integers) -> None:
        """Try one more position for each of these walks."""
        target, before = self._targets(at), self.inside[at]
        points, position, height = self._refitted(at, target)
        is_inside = height < 1
        gained = is_inside & (position > before)
        moved = at[gained]
        self.earlier[moved], self.earlier_points[moved] = self.inside[moved], self.points[moved]
        self.inside[moved], self.points[moved] = position[gained], points[gained]
        self.inside_height[moved] = height[gained]
        outside = np.where(is_inside, self.outside[at], np.where(position > before, position, target))
        self.outside[at] = np.where(is_inside & (target >= outside), np.nan, outside)
        self.run[at] = np.where(is_inside, self.run[at] + 1, 0)
        self.last[at] = np.stack([self.last[at, 1], position], axis=1)
        self.last_heights[at] = np.stack([self.last_heights[at, 1], height], axis=1)

        inside, outside, distance = self.inside[at], self.outside[at], self.inside[at] - self.origin[at]
        secant = self._secant(at)
        is_close = (np.abs(height - 1) < _CLOSE) & (np.abs(secant - position) < 5 * _CLOSE * distance)
        is_stuck = is_inside & np.isnan(outside) & (position - before < 0.05 * (target - before))
        scales = distance / np.maximum(np.abs(self.origin[at]), self.first_stride[at])
        is_level = np.abs(height - self.last_heights[at, 0]) < 0.02 * (1 - height)
        is_open = np.isnan(outside) & (scales > np.where(is_level, _FAR, _ENDLESS))
        self.end[at] = np.select(
            [is_close, is_open | (inside >= self.limit[at]), is_stuck],
            [np.minimum(secant, self.limit[at]), self.limit[at], np.where(abs(inside) < _NARROW * distance, 0, inside)],
            np.nan,
        )
        is_narrow = outside - inside <= _NARROW * np.maximum(distance, 1e-3 * self.first_stride[at])
        for each in at[is_narrow & ~is_close]:
            self.end[each] = _roundest(float(self.inside[each]), float(self.outside[each]))

    def _secant(self, at: Integers) -> Floats:
        (before, last), (height_before, height) = self.last[at].T, self.last_heights[at].T
        return np.asarray(last + (1 - height) * (last - before) / (height - height_before))

    def _targets(self, at: Integers) -> Floats:
        origin, inside, outside, secant = self.origin[at], self.inside[at], self.outside[at], self._secant(at)
        distance = inside - origin
        most = distance * np.where(self.run[at] < 5, 3, 15)
        stride = np.where(secant > inside, np.clip(1.05 * (secant - inside), 0.02 * distance, most), most)
        onward = inside + np.where(distance > 0, stride, self.first_stride[at])
        # Many parameters have a pole or an edge at 0, which a long stride would pass unseen.
        onward = np.where(inside < _NEAR_ZERO * np.minimum(origin, 0), np.minimum(onward, inside / 4), onward)

        misses = np.abs(self.last_heights[at] - 1)
        is_trusted = (inside < secant) & (secant < outside) & (misses[:, 1] < 0.7 * misses[:, 0])
        between = np.where(is_trusted, secant, inside / 2 + outside / 2)
        # A position may have seemed outside only because its refit began too far away. Try it again from near by.
        between = np.where(self.run[at] == 3, outside, between)
        return np.asarray(np.minimum(np.where(np.isnan(outside), onward, between), self.limit[at]))

    def _refitted(self, at: Integers, target: Floats) -> tuple[Floats, Floats, Floats]:
        """The best parameters with the quantity at its target, the position that they reach, and its height."""
        ends, starts = self.ends.take(at), self._starts(at, target)
        places = self.region.places(ends.quantity)
        held = np.arange(starts.shape[2]) == places[:, None]
        if is_parameter := held.any():
            objective, groups = self.region.objective, ends.group
            starts[:, held] = ends.side * target
        else:
            reach = np.maximum(target - self.inside[at], (target - self.origin[at]) / 10)
            objective = _with_extra_row(self.region, ends, ends.side * target, _STIFFNESS * np.sqrt(ends.rise) / reach)
            groups = np.arange(len(at))
        tried = objective.screened(
            np.concatenate(starts), np.tile(groups, len(starts)), np.tile(held, (len(starts), 1))
        )
        best = starts[tried.sse.reshape(len(starts), -1).argmin(axis=0), np.arange(len(at))]
        found = descend(objective, best, _DESCENT_STEPS, groups=groups, held=held, tolerance=_DESCENT_TOLERANCE)
        sse = (
            found.sse
            if is_parameter
            else squares(self.region.objective.of_groups(ends.group).residuals(found.parameters))
        )
        height = np.sqrt(np.maximum(sse - self.region.least[ends.group], 0) / ends.rise)
        position = ends.side * self.region.values(ends.quantity, found.parameters)
        return found.parameters, position, np.where(np.isfinite(height + found.sse), height, np.inf)

    def _starts(self, at: Integers, target: Floats) -> Floats:
        """The last point, and its path carried on as a line, as an exponential, and as a power of the position."""
        point, earlier_point, inside, earlier = (
            self.points[at],
            self.earlier_points[at],
            self.inside[at],
            self.earlier[at],
        )
        share = ((target - inside) / (inside - earlier))[:, None]
        log_share = (np.log(target / inside) / np.log(inside / earlier))[:, None]
        change, ratio = point - earlier_point, point / earlier_point
        starts = np.array([point, point + share * change, point + log_share * change, point * ratio**log_share])
        return np.where(np.isfinite(starts), starts, point)


def _first_strides(region: Region, ends: Ends, origin: Floats) -> Floats:
    """Half the linearised half-width, unless that is missing or dwarfs the estimate."""
    steps = linear_steps(region, ends, tangent_plane(region, ends.group, ends.parameters))
    half = np.abs(np.vecdot(steps, region.gradients(ends.quantity, ends.parameters))) / 2
    size = np.where(origin != 0, np.abs(origin), np.inf)
    x = region.objective.of_groups(ends.group).x
    spacing = np.ptp(x, axis=-1) / x.shape[-1]  # for the place of a step
    return np.asarray(np.where(half > 0, np.minimum(half, size), np.minimum(spacing, size) / 2))


def _limits(region: Region, ends: Ends) -> Floats:
    shape, places = region.objective.shape, region.places(ends.quantity)
    return np.where(places < 0, np.inf, np.where(ends.side > 0, shape.high[places], -shape.low[places]))


def _with_extra_row(region: Region, ends: Ends, targets: Floats, roots: Floats) -> Objective:
    """For each end, its group's rows and one more, which pulls a function of the parameters to a target.

    However near the target it gets, the best fit to these rows is a point on the function's profile.
    """
    objective, shape, count = region.objective.of_groups(ends.group), region.objective.shape, len(targets)

    def extended(values: Floats, extra: Floats | float) -> Floats:
        return np.column_stack([np.broadcast_to(values, (count, objective.length)), np.broadcast_to(extra, count)])

    function = region.quantities[ends.quantity[0]]
    formula = plus(times(shape.formula, minus(ONE, _EXTRA_ROW)), times(function, _EXTRA_ROW))
    bounds = {each.text: (low, high) for each, low, high in zip(shape.parameters, shape.low, shape.high, strict=True)}
    columns = {name: extended(values, values[..., 0]) for name, values in objective.columns.items()}
    columns[_EXTRA_ROW] = extended(np.zeros(1), 1)
    return Objective(
        Shape.of(formula, bounds), columns, extended(objective.y, targets), extended(objective.roots, roots)
    )


def _roundest(low: float, high: float) -> float:
    """A jump or an edge is likely to be at a round number, such as 0 or an x in the data."""
    middle = low / 2 + high / 2
    return (
        0.0
        if low <= 0 <= high
        else next((short for digits in range(17) if low <= (short := float(f"{middle:.{digits}e}")) <= high), middle)
    )
