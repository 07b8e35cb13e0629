"""Orthogonal distance regression: a residual is a row's distance from the curve, in units of its own σ in x and in y.

At its nearest point on the curve a row is as good as an ordinary one: an exact x, and a y whose σ has grown by the
slope times σx. The search starts from ordinary fits.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lsqfit.errors import FitError
from lsqfit.expressions.calculus import derivative
from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.tree import ZERO, Node, column, in_order
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.model.curves import usable_slopes
from lsqfit.optimize.breakpoints import breakpoints
from lsqfit.optimize.minimum import Minimum, converge, equivalent_of, near_the_start
from lsqfit.optimize.multistart import global_search
from lsqfit.optimize.problem import Objective, Trials, has_wave
from lsqfit.optimize.symmetry import conventional, unmirrored
from lsqfit.optimize.varpro import descend, project
from lsqfit.options import Progress

# These travel with the rows as columns, under names that no table has.
_SIGMA_X, _UNIT = column("\0sigma x"), column("\0unit")
_TRIAL_ROWS = 1000  # on which the starts are tried
_ORDINARY_MINIMA, _NEARLY_AS_LOW = 3, 1.5  # how many are tried, and by what factor their SSE may exceed the least
_STEEPER = (3, 30, -1, -10)  # errors in x flatten an ordinary fit, and uneven ones can even turn its slope round
_VERTICAL = 1e5  # a curve that misses the rows by so many times the range of y
_MOST_STEPS = 40  # towards a nearest point
_CLOSE = 1e-5  # in σ. Newton's method squares the error, so a step this small is the last
_BENT = 0.2  # in σ: a curve that leaves its tangent by more may come nearer to the row elsewhere
_OTHER_STARTS = (-1, 1, -0.4, 0.4)  # as shares of the distance found so far


class Distances(Objective):
    """An objective whose residuals are the rows' distances from the curve. No parameter is linear in those."""

    @staticmethod
    def of(plain: Objective, sigma_x: Floats, unit: float) -> Distances:
        """`plain` has one input, and weights that were divided by `unit`."""
        columns = {**plain.columns, _SIGMA_X: sigma_x, _UNIT: np.full(plain.length, unit)}
        return Distances(plain.model.with_linear([]), columns, plain.y, plain.sqrt_weights)

    def residuals_and_slopes(self, curve: Node, slopes: Sequence[Node], parameters: Floats) -> Floats:
        """The nearest points move with the parameters, but to first order that changes no distance."""
        name, unit, named = next(iter(self.columns)), self.columns[_UNIT], self.model.named(parameters[:, None])
        measured = OrdinaryRows(self.x, self.y, self.sqrt_weights * unit)
        x, y, sqrt_weights = moved_to_curve(curve, name, named, measured, self.columns[_SIGMA_X])
        fitted, *derivatives = evaluate([curve, *slopes], named | {name: x})
        return np.stack([each * (sqrt_weights / unit) for each in (y - fitted, *derivatives)], axis=1)


def least_distances(
    distances: Objective, plain: Objective, start: Mapping[int, float], progress: Progress | None
) -> Minimum:
    """`plain` is the same problem with an exact x. The rows of both are sorted by x."""
    sample = plain.thinned(_TRIAL_ROWS)
    trial_rows = distances.thinned(_TRIAL_ROWS)

    def search(known: Mapping[int, float]) -> Trials:
        if len(starts := _ordinary_fits(plain, known, progress)):
            starts = np.vstack([starts, _steeper(sample, starts[0])])
        return unmirrored(trial_rows, plain, descend(trial_rows, starts, 60, tolerance=1e-7).ranked(), start)

    ends, is_overruled = near_the_start(search, start, trial_rows.as_good)
    if sample.length < plain.length:  # minima that the sample cannot tell apart are judged on more rows
        is_new = np.diff(ends.sse, prepend=-1) > 1e-4 * ends.sse
        close = ends.parameters[is_new & (ends.sse < 1.2 * ends.sse[0] + distances.rounding())]
        ends = descend(distances.in_memory(), close, 5).ranked() if len(close) > 1 else ends.take(slice(1))

    best = converge(distances, conventional(plain, ends.parameters[:1], start)[0])
    is_stuck = best.drifting is not None and not breakpoints(plain.model)  # at a kink, the slopes never vanish
    misses = np.abs(sample.unweighted().residuals(best.parameters))
    if is_stuck or not np.isfinite(best.sse) or np.median(misses) > _VERTICAL * np.ptp(plain.y) > 0:
        raise FitError(
            "With these errors in x the fit does not settle: the curve grows ever steeper, or its parameters drift. "
            "Check that --sigma-x is small beside the range of x, or try a simpler model."
        )
    rivals = list(ends.parameters[1:][ends.sse[1:] <= distances.as_good(ends.sse[0])])
    return Minimum(best.parameters, rivals, equivalent_of(plain, best.parameters), is_overruled)


def _ordinary_fits(plain: Objective, start: Mapping[int, float], progress: Progress | None) -> Floats:
    """One search has equal weights, since a tiny σ in y says little where σx is large.

    Poor minima are left out: a curve that swings fast enough passes near every row, and would win.
    """
    even, found = plain._replace(sqrt_weights=np.full(plain.length, 1 / (np.abs(plain.y).max() or 1))), []
    for objective in (plain, even) if plain.sqrt_weights.max() > 3 * plain.sqrt_weights.min() else (plain,):
        minima = global_search(objective, start, progress)
        is_close = minima.sse <= _NEARLY_AS_LOW * minima.sse.min(initial=np.inf)
        found.append(minima.parameters[is_close][: 1 if has_wave(plain.model.formula) else _ORDINARY_MINIMA])
    return np.concatenate(found)


def _steeper(plain: Objective, ordinary: Floats) -> Floats:
    """Other starts for a curve with a single slope, such as a line. That of an ordinary fit may even be 0."""
    is_slope = np.arange(len(ordinary)) != plain.model.offset
    if plain.model.nonlinear or is_slope.sum() != 1:
        return np.empty((0, len(ordinary)))
    starts = np.vstack([np.outer(_STEEPER, ordinary), np.outer([1, -1], is_slope * np.ptp(plain.y))])
    return project(plain, starts, held=is_slope).parameters


class OrdinaryRows(NamedTuple):
    """Their weighted residuals are the distances of the real rows from the curve."""

    x: Floats
    y: Floats
    sqrt_weights: Floats


class _MeasuredRows(NamedTuple):
    """Flat arrays. A row's shift is in units of its σx."""

    formula: Node
    input: Node
    parameters: Mapping[Node, Floats]  # a value for each row, or one for all
    x: Floats
    y: Floats
    sqrt_weights: Floats
    sigma_x: Floats

    def take(self, rows: Integers | Mask) -> _MeasuredRows:
        parameters = {name: values[rows] if values.ndim else values for name, values in self.parameters.items()}
        return _MeasuredRows(self.formula, self.input, parameters, *(values[rows] for values in self[3:]))

    def at(self, shifts: Floats, order: int) -> list[Floats]:
        """How far y is from the curve, and the curve's derivatives up to `order`, all in units of the σ."""
        nodes = _derivatives(self.formula, self.input)[: order + 1]
        value, *slopes = evaluate(nodes, {**self.parameters, self.input: self.x + shifts * self.sigma_x})
        scaled = (usable_slopes(each * self.sqrt_weights * self.sigma_x**power) for power, each in enumerate(slopes, 1))
        return [(self.y - value) * self.sqrt_weights, *scaled]


@lru_cache(maxsize=64)
def _derivatives(formula: Node, x: Node) -> Sequence[Node]:
    slope = derivative(formula, x)
    return formula, slope, derivative(slope, x)


@np.errstate(all="ignore")
def moved_to_curve(
    formula: Node, name: Node, parameters: Mapping[Node, Floats], measured: OrdinaryRows, sigma_x: Floats
) -> OrdinaryRows:
    """`name` is the formula's input. The arrays may have any shapes that broadcast together."""
    size = np.broadcast_shapes(*map(np.shape, (*parameters.values(), *measured)))

    def flat(values: Floats) -> Floats:
        return np.broadcast_to(values, size).ravel()

    values = {leaf: each.reshape(()) if each.size == 1 else flat(each) for leaf, each in parameters.items()}
    rows = _MeasuredRows(formula, name, values, *map(flat, (*measured, sigma_x)))
    shifts = _nearest(rows)
    x = rows.x + shifts * rows.sigma_x
    shifts = np.where(rows.sigma_x > 0, (x - rows.x) / rows.sigma_x, 0)  # as rounded, which matters far from zero
    miss, slope = rows.at(shifts, 1)
    shrinkage, distance = 1 / np.sqrt(1 + slope**2), np.sqrt(miss**2 + shifts**2)
    across = (miss + slope * shifts) * shrinkage
    # A row that rests on a kink, or where the formula ends, is not square to the tangent.
    is_askew = distance - np.abs(across) > _CLOSE * (1 + distance)
    across = np.where(is_askew, np.copysign(distance, miss), across)
    shrinkage = np.where(is_askew & (miss != 0), np.abs(miss) / distance, shrinkage)
    y = rows.y + (across / shrinkage - miss) / rows.sqrt_weights
    return OrdinaryRows(*(each.reshape(size) for each in (x, y, rows.sqrt_weights * shrinkage)))


def _nearest(rows: _MeasuredRows) -> Floats:
    _, slope_node, bend_node = _derivatives(rows.formula, rows.input)
    if bend_node is ZERO and rows.input not in in_order(slope_node):
        miss, slope = rows.at(np.zeros(1), 1)
        return np.asarray(miss * slope / (1 + slope**2))
    shifts, squared = _descended(rows, np.zeros(len(rows.x)))
    # No nearer point can be further along x than the one that was found is in all.
    reach = np.sqrt(squared)
    miss, slope = rows.at(shifts, 1)
    bends = [np.abs(rows.at(end, 0)[0] - miss + slope * (end - shifts)) for end in (-reach, reach)]
    doubtful = np.flatnonzero(np.fmax(*bends) > _BENT * np.sqrt(1 + slope**2) * np.minimum(reach, 1))
    if len(doubtful):
        starts = np.outer(_OTHER_STARTS, reach[doubtful])
        others, their_squared = _descended(rows.take(np.tile(doubtful, len(starts))), starts.ravel())
        best = np.nan_to_num(their_squared, nan=np.inf).reshape(starts.shape).argmin(axis=0)
        best = best * len(doubtful) + np.arange(len(doubtful))
        is_nearer = their_squared[best] < squared[doubtful] * (1 - 1e-9)
        shifts[doubtful[is_nearer]] = others[best[is_nearer]]
    return shifts


def _descended(rows: _MeasuredRows, starts: Floats) -> tuple[Floats, Floats]:
    """Newton's method on each row's squared distance, which is returned with the shifts. A bad step is halved."""
    shifts, squared = starts.copy(), np.full(len(starts), np.inf)
    moving, here, least, steps = np.arange(len(starts)), starts, squared.copy(), np.zeros(len(starts))
    for _ in range(_MOST_STEPS):
        tried = here + steps
        miss, slope, bend = rows.at(tried, 2)
        square, steepness = miss**2 + tried**2, 1 + slope**2
        is_better = square < least
        newton = (miss * slope - tried) / np.maximum(steepness - miss * bend, steepness / 10)
        here, least = np.where(is_better, tried, here), np.where(is_better, square, least)
        longest = np.maximum(1, np.abs(here))  # or a step from a flat stretch would leap over the nearest point
        steps = np.where(is_better, np.clip(newton, -longest, longest), steps / 2)
        goes_on = steps**2 * steepness > _CLOSE**2
        if not goes_on.all():
            shifts[moving], squared[moving] = here + np.where(is_better & ~goes_on, steps, 0), least
            kept = np.flatnonzero(goes_on)
            rows, moving, here, least, steps = rows.take(kept), moving[kept], here[kept], least[kept], steps[kept]
            if not len(kept):
                break
    shifts[moving], squared[moving] = here, least
    return shifts, squared
