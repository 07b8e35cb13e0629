"""Read x off a fitted curve. The interval holds every x whose prediction interval holds the given y."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lsqfit.expressions.evaluate import Columns, Points, some_rows
from lsqfit.linalg.arrays import EPSILON, Floats, Integers, Mask
from lsqfit.linalg.roots import Functions, bracketed_roots, first_crossings
from lsqfit.model.predictor import Predictor, critical_t

_GRIDS = (4097, 65_537, 1_048_577)  # points across the data's range, until they resolve the curve's turns
_NOTHING = Points({})


class Readings(NamedTuple):
    """One entry for each solution, or one with x NaN for a y that has none."""

    rows: Integers  # which y
    x: Floats
    low: Floats
    high: Floats
    extrapolated: Mask


class Reaches(NamedTuple):
    """The two parts of a prediction interval's half-width, which add as squares. On the scale that was fitted."""

    value: Floats
    of_curve: Floats
    of_reading: Floats

    @staticmethod
    def of(predictor: Predictor, points: Columns, level: float) -> "Reaches":
        band = predictor.band(points, level)
        own = band.std_error * critical_t(level, predictor.dof)
        return Reaches(band.value, own, np.sqrt(np.maximum(band.reach - own, 0)) * np.sqrt(band.reach + own))


class _Stretch(NamedTuple):
    """Part of the curve on which it only rises, with its points in that order."""

    x: Floats
    values: Floats


class Inverter:
    """Solves for the input that is `free`. `held` is one row, with the others."""

    def __init__(self, predictor: Predictor, free: str, held: Columns = _NOTHING) -> None:
        self._predictor, self._free, self._held = predictor, free, held
        self._low, self._high = predictor.inputs[free]
        self._span = self._high - self._low or abs(self._high) or 1.0
        with np.errstate(all="ignore"):
            steps = self._span * np.concatenate([np.linspace(0, 2, 513), 2 ** np.arange(1.25, 60, 0.25)])
            # Logarithms and powers do their turning near zero.
            near_zero = np.outer([self._low, self._high], 2.0 ** -np.arange(0, 200, 0.25)).ravel()
            grid = np.unique(np.concatenate([self._low - steps, self._high + steps, near_zero, [0]]))
            some_values = self._curve(np.linspace(self._low, self._high, 9))
            self._typical_size = float(np.nan_to_num(np.nanmedian(np.abs([0, *some_values]))))
            self._outside = [*self._stretches(grid[grid <= self._low]), *self._stretches(grid[grid >= self._high])]
            for points in _GRIDS:
                inside = np.union1d(
                    np.linspace(self._low, self._high, points), grid[(grid > self._low) & (grid < self._high)]
                )
                self._inside = list(self._stretches(inside))
                if 16 * len(self._inside) < points:
                    break
            is_open = predictor.undetermined(self._points(np.union1d(grid, inside)))
        # If not, a y that has no solution here may have one on another curve that fits the data as well.
        self.is_determined = not is_open.any()

    @np.errstate(all="ignore")
    def solve(self, y: Floats, known: Mapping[str, Floats], level: float, counts: Floats | None = None) -> Readings:
        """`known` serves the weights. With `counts`, each y is the mean of so many readings."""
        rows, x = self.roots(y)
        noise = self._predictor.noise
        target, others = self._predictor.response.link(y[rows]), {name: values[rows] for name, values in known.items()}

        def excess(trial: Floats, among: Integers) -> Floats:
            """How far the band at each trial x is from reaching its target."""
            points = self._points(trial, {name: values[among] for name, values in others.items()})
            if counts is None or (noise and noise.is_shared):
                band = self._predictor.band(points, level)
                return np.asarray(np.abs(band.value - target[among]) - band.reach)
            value, of_curve, of_reading = Reaches.of(self._predictor, points, level)
            reach = np.hypot(of_curve, of_reading / np.sqrt(counts[rows[among]]))
            return np.asarray(np.abs(value - target[among]) - reach)

        low, high = (self._limit(x, excess, side) for side in (-1, 1))
        return Readings(rows, x, low, high, self._predictor.extrapolates(self._points(x)))

    @np.errstate(all="ignore")
    def roots(self, y: Floats) -> tuple[Integers, Floats]:
        """Which y, and x: every solution within the data's range; failing that, the nearest outside, or NaN."""
        target = self._predictor.response.link(y)
        rows, x = self._roots(self._inside, target, np.arange(len(y)))
        unsolved = np.flatnonzero(np.bincount(rows, minlength=len(y)) == 0)
        far_rows, far = self._roots(self._outside, target, unsolved)
        nearest = np.full(len(y), np.nan)
        by_distance = np.argsort(-np.maximum(self._low - far, far - self._high))
        nearest[far_rows[by_distance]] = far[by_distance]

        rows, x = np.concatenate([rows, unsolved]), np.concatenate([x, nearest[unsolved]])
        order = np.lexsort((x, rows))
        return self._distinct(rows[order], x[order], target)

    def side(self, y: Floats) -> Floats:
        """1 above the curve and -1 below it. For a y that the curve never meets, a few of its points tell which."""
        curve = self._predictor.response.inverse(self._curve(np.linspace(self._low, self._high, 257)))
        return np.select([y > np.fmax.reduce(curve), y < np.fmin.reduce(curve)], [1.0, -1.0])

    def _distinct(self, rows: Integers, x: Floats, target: Floats) -> tuple[Integers, Floats]:
        """Neighbouring roots become their mean if the curve does not leave the target between them."""
        pairs = np.flatnonzero(np.diff(rows) == 0)
        wanted = target[rows[pairs]]
        between = x[pairs] * 0.382 + x[pairs + 1] * 0.618  # off centre, where symmetry puts no third root
        is_new = np.ones(len(rows), bool)
        is_new[pairs + 1] = ~(np.abs(self._curve(between) - wanted) <= 2 * self._rounding(wanted))
        numbers = np.cumsum(is_new) - 1
        return rows[is_new], np.bincount(numbers, x) / np.bincount(numbers)

    def _points(self, x: Floats, others: Mapping[str, Floats] = _NOTHING.numbers) -> Points:
        held = some_rows(self._held, np.zeros(len(x), int))
        return Points({**others, **held.numbers, self._free: x}, labels=held.labels)

    def _curve(self, x: Floats) -> Floats:
        return self._predictor.estimate(self._points(x)).value

    def _rounding(self, values: Floats) -> Floats:
        """How far float64 may be off in such values of the curve."""
        return 16 * EPSILON * np.maximum(np.abs(values), self._typical_size)

    def _stretches(self, grid: Floats) -> Iterator[_Stretch]:
        values = self._curve(grid)
        grid, values = grid[np.isfinite(values)], values[np.isfinite(values)]
        # Counted in steps of the rounding, a flat part does not seem to turn at every point.
        unit = 2.0 ** np.ceil(np.log2(self._rounding(values) + 1e-300))
        steps = np.diff(np.rint(values / unit) * unit)
        moving = np.flatnonzero(steps)
        turns = moving[np.flatnonzero(np.diff(np.sign(steps[moving]))) + 1]
        if len(turns):
            grid[turns] = self._turning_points(grid[turns - 1], grid[turns], grid[turns + 1])
            values[turns] = self._curve(grid[turns])
        for start, end in pairwise([0, *turns, len(grid) - 1]) if len(moving) else ():
            order = 1 if values[end] > values[start] else -1
            yield _Stretch(grid[start : end + 1][::order], np.maximum.accumulate(values[start : end + 1][::order]))

    def _turning_points(self, left: Floats, middle: Floats, right: Floats) -> Floats:
        step = 1e-3 * (right - left)
        found = bracketed_roots(lambda x, at: self._curve(x + step[at]) - self._curve(x - step[at]), left, right)
        is_peak = self._curve(middle) > self._curve(right)
        return np.where((self._curve(found) >= self._curve(middle)) == is_peak, found, middle)

    def _roots(self, stretches: list[_Stretch], target: Floats, among: Integers) -> tuple[Integers, Floats]:
        rows, one, other = [among[:0]], [target[:0]], [target[:0]]
        wanted = target[among]
        slack = self._rounding(wanted)
        for x, values in stretches:
            rows.append(among[(wanted >= values[0] - slack) & (wanted <= values[-1] + slack)])
            after = np.clip(np.searchsorted(values, target[rows[-1]]), 1, len(x) - 1)
            one.append(x[after - 1])
            other.append(x[after])
        found, ends = np.concatenate(rows), (np.concatenate(one), np.concatenate(other))
        roots = bracketed_roots(lambda x, at: self._curve(x) - target[found[at]], *ends)
        # A sign change across a pole, or a gap in the domain, is no solution.
        misses = [np.fmin(np.abs(self._curve(x) - target[found]), np.inf) for x in (roots, *ends)]
        rounding = self._rounding(target[found])
        real = (misses[0] <= 1e-3 * np.maximum(misses[1], misses[2]) + rounding) | (
            np.minimum(misses[1], misses[2]) <= rounding
        )
        # A target that only touches the end of a stretch has no sign change to follow.
        return found[real], np.choose(np.argmin(misses, axis=0), [roots, *ends])[real]

    def _limit(self, x: Floats, excess: Functions, side: int) -> Floats:
        """Walk away from x until the band leaves the target behind. NaN if it never does, or is unknown."""
        at_x, nudge = excess(x, np.arange(len(x))), 1e-6 * self._span
        # The first stride goes a little past where the tangent would leave the band.
        stride = -1.2 * at_x * nudge / np.abs(self._curve(x + side * nudge) - self._curve(x))
        return first_crossings(excess, x, at_x, side * np.fmin(stride, self._span / 8))
