"""What a plot shows: which input runs along its x axis, and the rows that belong to each curve.

Many rows are thinned to one for each small cell of the plot, so that no outlier is lost.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lsqfit.core.linearisation import linearise
from lsqfit.core.observations import Observations
from lsqfit.core.passes import Outliers, Passes
from lsqfit.design.problem import Problem
from lsqfit.errors import FitError, UsageError, counted, quoted
from lsqfit.expressions.evaluate import Points, float_columns, some_rows
from lsqfit.expressions.tree import leaves
from lsqfit.fitting.plot_curves import Abscissa, Span, trace_of
from lsqfit.linalg.arrays import Floats, Integers
from lsqfit.model.predictor import Predictor
from lsqfit.read.columns import Choice, named, time_on
from lsqfit.read.dates import is_date
from lsqfit.read.groups import groups_in
from lsqfit.read.table import Block, Labels
from lsqfit.results.base import Clock, Key
from lsqfit.results.picture import MOST_IN_A_FAMILY, Axis, Dots, Picture

_MOST_GROUPS = 1000
_UNTHINNED = 5000
_CELLS_ACROSS, _CELLS_UP = 500, 150
_FEWEST_X, _MOST_COUNTED = 5, 100  # distinct values of an input


class _CurveRows(NamedTuple):
    """The rows that belong to one curve."""

    points: Floats  # a row for each array of `Dots`
    rows: int
    span: Span
    is_logx: bool
    replicates: Floats | None  # for --means

    def merged(self, other: _CurveRows) -> _CurveRows:
        points = _thinned(np.hstack([self.points, other.points]), is_logx=self.is_logx)
        parts = [each for each in (self.replicates, other.replicates) if each is not None]
        replicates = _pooled(*np.hstack(parts)) if parts else None
        return _CurveRows(points, self.rows + other.rows, self.span.merged(other.span), self.is_logx, replicates)


def picture_of(
    passes: Passes,
    keys: Sequence[Key],
    groups: Mapping[Key, Predictor],
    curves: Mapping[str, Predictor] | None = None,
    outliers: Outliers | None = None,
) -> Picture:
    """The data of each group with its fit or, if `curves` are given, with those. One that failed is in `keys` alone."""
    if not groups:
        raise FitError("No group could be fitted, so there is nothing to plot.")
    problem, spec = passes.problem, passes.problem.spec
    first = next(iter(groups.values()))
    drawn = {key: groups.get(key) for key in keys[:_MOST_GROUPS]}
    notes = [f"The first {len(drawn):,} of {len(keys):,} groups."] if len(drawn) < len(keys) else []
    varying, stepped = _roles_of_inputs(passes, first)
    x = _x_of(problem, varying)
    across, up = _axes(problem, x)
    # A category that is computed, such as the month, moves along the curve with its column.
    columns = [*first.text_inputs, *(name for name in first.levels if name in first.inputs), *stepped]
    categories = [name for name in columns if name not in problem.by]
    gathered = _gathered(passes, drawn, x, across, categories, outliers)
    # Candidates share a plot only if they read the same numbers, and no category.
    rivals: dict[str, Predictor | None] = {
        name: each
        for name, each in (curves or {}).items()
        if each.inputs.keys() == first.inputs.keys() and not (categories or each.text_inputs)
    }
    dots, means, lines, rows = [], [], [], 0
    for key, predictor in drawn.items():
        for level, series in sorted(gathered.get(key, {}).items(), key=lambda each: _in_order(each[0])):
            label = ", ".join((*key, *level)) + ("" if predictor else " (no fit)")
            rows += series.rows
            dots.append(_dots(label, series.points))
            if series.replicates is not None:
                means.append(_means(label, series.replicates, series.points))
            if x:
                along = Abscissa(x.node, varying, across)
                for name, each in (rivals or {label: predictor}).items():
                    lines.append(trace_of(name, problem, each, along, series.span, among=len(rivals or drawn)))
    if missing := len(drawn.keys() - gathered.keys()):
        notes.append(f"Not drawn: {counted(missing, 'group')} that could not be fitted.")
    if (kept := sum(len(each.x) for each in dots)) < rows and not (means and "residuals" in spec.hide):
        notes.append(f"{kept:,} of {rows:,} {'residuals' if means else 'points'} drawn, outliers included.")
    notes += _left_off(across, "x", [each.x for each in dots]) + _left_off(up, "y", [each.y for each in dots])
    apart = (*problem.by, *categories)
    is_family = bool(apart) and set(apart) <= set(first.inputs) - set(first.levels)
    return Picture(
        across, up, _residual_label(first), ", ".join(apart), is_family, dots, means or dots, lines, tuple(notes), spec
    )


class _Distinct(NamedTuple):
    values: Floats  # the lowest of them, if there are many

    def merged(self, other: _Distinct) -> _Distinct:
        return _Distinct(np.union1d(self.values, other.values)[:_MOST_COUNTED])


def _roles_of_inputs(passes: Passes, model: Predictor) -> tuple[list[str], list[str]]:
    """The numbers that vary along a curve, and those that step from one curve to the next, as an inhibitor's dose does.

    One that is constant in each group is neither. Only the rows can tell: under --share all, the groups have one range.
    """
    problem = passes.problem
    names = [name for name in model.inputs if name not in model.levels]
    if len(names) < 2:
        return names, []

    def distinct(_: Key, observations: Observations) -> dict[str, _Distinct]:
        return {name: _Distinct(np.unique(observations.block.numbers[name])[:_MOST_COUNTED]) for name in names}

    groups = passes.without(None).fold(distinct).values.values()
    counts = {name: max(len(each[name].values) for each in groups) for name in names}
    varying = [name for name in names if counts[name] > 1] or names
    finest, *others = sorted(varying, key=counts.__getitem__, reverse=True)
    is_family = counts[finest] >= _FEWEST_X and math.prod(counts[name] for name in others) <= MOST_IN_A_FAMILY
    if is_family and not (problem.by or model.text_inputs or model.levels or _x_of(problem, varying)):
        return [finest], others
    return varying, []


def _x_of(problem: Problem, varying: Sequence[str]) -> Choice | None:
    """The one x that varies, as it was fitted."""
    xs = [x for x in problem.xs if set(varying) & set(leaves("column", x.node))]
    is_only_through_x = len(varying) == 1 or problem.model.kind not in ("formula", "basis")
    if len(xs) == 1 and is_only_through_x:
        return xs[0]
    return named(*varying) if len(varying) == 1 else None


def _gathered(
    passes: Passes,
    groups: Mapping[Key, Predictor | None],
    x: Choice | None,
    axis: Axis,
    categories: list[str],
    outliers: Outliers | None,
) -> dict[Key, dict[Key, _CurveRows]]:
    """For each group, the rows at each level of the categories, or all under the key ()."""
    problem = passes.problem

    def levels(key: Key, observations: Observations) -> dict[Key, _CurveRows] | None:
        if key not in groups or not (x or groups[key]):
            return None
        predictor, block = groups[key], observations.block
        points = _points(problem, predictor, observations, x, outliers.get(key) if outliers else None)
        numbers = {name: block.numbers[name] for name in predictor.inputs} if predictor else {}
        inputs = Points(numbers, {}, block.labels)
        found = {}
        for level, rows in groups_in(_with_levels_as_text(block, categories), categories):
            own = points[:, rows]
            span = Span.of(own[0], some_rows(inputs, rows))
            own = own[:, axis.holds(own[0])]
            across, up = own[:2, own[-1] == 0]  # without outliers
            replicates = _pooled(across, np.ones_like(up), up, np.zeros_like(up)) if problem.spec.means else None
            found[level] = _CurveRows(_thinned(own, is_logx=axis.is_log), own.shape[1], span, axis.is_log, replicates)
        return found

    return passes.without(None).fold(levels).values


def _with_levels_as_text(block: Block, categories: Sequence[str]) -> Block:
    """The levels of factor(cyl) are numbers."""
    of_numbers = {name: Labels.of_numbers(block.numbers[name]) for name in categories if name not in block.labels}
    return block._replace(labels={**block.labels, **of_numbers})


def _in_order(level: Key) -> list[tuple[float, str]]:
    """So that 10 follows 9."""
    return [(float(text) if re.fullmatch(r"-?\d*\.?\d+(e[-+]\d+)?", text) else math.inf, text) for text in level]


def _points(
    problem: Problem,
    predictor: Predictor | None,
    observations: Observations,
    x: Choice | None,
    outliers: Integers | None,
) -> Floats:
    """A row for each array of `Dots`. Without an x, the fitted values run across."""
    block, y = observations.block, observations.y
    across = float_columns([x.node], block)[0] if x else y
    residuals = sigma = np.nan * y
    if predictor:
        rows = linearise(problem, predictor, observations)
        residuals = np.nan_to_num(rows.residuals)  # with errors in x, the distances from the curve
        across = across if x else rows.at_measured_inputs(predictor, observations)
        if problem.family and problem.spec.sigma:
            sigma = 1 / rows.sqrt_weights
        elif predictor.weighting and predictor.weighting.kind == "sigma":
            (sigma,) = float_columns([predictor.weighting.node], block)
    sigma_x = float_columns([problem.sigma_x], block)[0] if problem.sigma_x else np.nan
    is_outlier = outliers is not None and np.isin(block.places, outliers)
    return np.array(np.broadcast_arrays(np.nan_to_num(across), y, residuals, sigma, sigma_x, is_outlier))


def _dots(label: str, points: Floats) -> Dots:
    across, up, residuals, sigma, sigma_x, is_outlier = points
    return Dots(label, across, up, residuals, sigma, sigma_x, is_outlier > 0)


def _pooled(x: Floats, counts: Floats, means: Floats, squares: Floats) -> Floats:
    """Sets of rows, each with its count, mean and sum of squares about that, as one set for each distinct x."""
    distinct, places = np.unique(x, return_inverse=True)
    if len(distinct) > _UNTHINNED:
        raise UsageError(f"--means is for replicates, and x has over {_UNTHINNED:,} distinct values. Leave it out.")
    total = np.bincount(places, counts)
    mean = np.bincount(places, means * (counts / total[places]))
    return np.array([distinct, total, mean, np.bincount(places, squares + counts * (means - mean[places]) ** 2)])


@np.errstate(all="ignore")
def _means(label: str, replicates: Floats, points: Floats) -> Dots:
    """A lone row has no SD. Outliers stay as they are."""
    x, counts, means, squares = replicates
    sd = np.where(counts > 1, np.sqrt(squares / (counts - 1)), np.nan)
    outliers = points[:, points[-1] > 0]
    outliers[3:5] = np.nan
    return _dots(label, np.hstack([np.broadcast_arrays(x, means, np.nan, sd, np.nan, 0), outliers]))


def _thinned(points: Floats, *, is_logx: bool) -> Floats:
    if points.shape[1] <= _UNTHINNED:
        return points
    x, residuals = points[0], points[1 if np.isnan(points[2, 0]) else 2]  # without a fit, y itself
    if is_logx and x.max() > 0:
        x = np.log(np.maximum(x, x[x > 0].min() / 2))
    cells = np.zeros(len(x), np.int64)
    for values, count in ((x, _CELLS_ACROSS), (residuals, _CELLS_UP)):
        low, high = values.min() / 2, values.max() / 2  # halved, so that their difference cannot overflow
        cells = cells * count + ((values / 2 - low) / (high - low or 1) * (count - 1)).astype(np.int64)
    kept = np.full(_CELLS_ACROSS * _CELLS_UP, -1)
    kept[cells] = np.arange(len(cells))
    return points[:, np.union1d(kept[kept >= 0], [residuals.argmin(), residuals.argmax()])]


def _axes(problem: Problem, x: Choice | None) -> tuple[Axis, Axis]:
    spec, clock = problem.spec, problem.request.clock
    if not (x and clock and x.node.op == "column" and x.node.text in clock.columns):
        clock = None
    if clock and spec.logx:
        raise UsageError("--logx does not apply to dates.")
    y_label = problem.y_label.replace("`", "")
    x_label = x.label.replace("`", "") if x else f"fitted {y_label}"
    is_logx = spec.logx or (spec.logy and x is None)  # observed against fitted needs one scale for both
    return (
        Axis(spec.xlabel or x_label, is_logx, clock, _limits(spec.xlim, "--xlim", clock, is_log=is_logx)),
        Axis(spec.ylabel or y_label, spec.logy, None, _limits(spec.ylim, "--ylim", None, is_log=spec.logy)),
    )


def _limits(ends: Sequence[float | str], flag: str, clock: Clock | None, *, is_log: bool) -> tuple[float, float]:
    def number(end: float | str) -> float:
        if clock and isinstance(end, str) and is_date(end):
            return time_on(end, clock, flag)[0]
        if isinstance(end, str) or (clock and math.isfinite(end)):  # 2020 could be a year, or a count of days
            wanted = "dates or times here, as in 2025-01-01:2025-07-01" if clock else "numbers here"
            raise UsageError(f"{flag} takes {wanted}, not {quoted(end if isinstance(end, str) else f'{end:g}')}.")
        if is_log and -math.inf < end <= 0:
            raise UsageError(f"{flag} must stay above 0 on a logarithmic axis. An end that is left empty is automatic.")
        return end

    low, high = map(number, ends)
    if low >= high:
        raise UsageError(f"{flag} takes the earlier date first.")
    return low, high


def _left_off(axis: Axis, side: str, values: list[Floats]) -> list[str]:
    """Zero is drawn beside a log axis; a negative value has no place."""
    if not any(axis.holds(each).any() for each in values):
        raise UsageError(f"--{side}lim leaves out every point of {axis.label}.")
    if not axis.is_log:
        return []
    if not any((each > 0).any() for each in values):
        raise UsageError(f"--log{side} needs values above 0, and {axis.label} has none.")
    count = sum(int((each < 0).sum()) for each in values)
    return [f"Not drawn: {counted(count, 'point')} with {axis.label} below 0."] if count else []


def _residual_label(predictor: Predictor) -> str:
    if predictor.weighting and not predictor.response.family:
        return "residual / σ" if predictor.weighting.kind == "sigma" else "weighted residual"
    return predictor.response.residual_label
