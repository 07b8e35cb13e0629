"""What a plot shows: the rows, and each curve with its bands, its peaks and the points that --at and --at-y ask for.

Many rows are thinned to one for each small cell of the plot, so that no outlier is lost.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from lsqfit.core.linearisation import linearise
from lsqfit.core.observations import Observations
from lsqfit.core.passes import Outliers, Passes
from lsqfit.design.problem import Problem
from lsqfit.errors import FitError, UsageError, counted
from lsqfit.expressions.evaluate import Points, float_columns, some_rows
from lsqfit.expressions.tree import Node, leaves, negative, summands
from lsqfit.linalg.arrays import Floats, Integers
from lsqfit.model.predictor import Predictor
from lsqfit.predicting.points import Answerer
from lsqfit.read.columns import Choice, named
from lsqfit.read.groups import groups_in
from lsqfit.read.table import Block, Labels
from lsqfit.results.base import Key
from lsqfit.results.picture import Axis, Dots, Marks, Picture, Trace

_MOST_GROUPS = 1000
_UNTHINNED = 5000
_CELLS_ACROSS, _CELLS_UP = 500, 150
_POINTS, _FEWEST_POINTS = 2000, 80
_POINTS_IN_ALL = 40_000


class _CurveRows(NamedTuple):
    """The rows that belong to one curve."""

    points: Floats  # a row for each array of `Dots`
    rows: int
    span: _Span
    is_logx: bool

    def merged(self, other: _CurveRows) -> _CurveRows:
        points = _thinned(np.hstack([self.points, other.points]), is_logx=self.is_logx)
        return _CurveRows(points, self.rows + other.rows, self.span.merged(other.span), self.is_logx)


def picture_of(
    passes: Passes,
    groups: Mapping[Key, Predictor],
    curves: Mapping[str, Predictor] | None = None,
    outliers: Outliers | None = None,
) -> Picture:
    """The data of each group with its fit or, if `curves` are given, with those."""
    if not groups:
        raise FitError("No group could be fitted, so there is nothing to plot.")
    problem, drawn = passes.problem, dict(islice(groups.items(), _MOST_GROUPS))
    x, first = _x_of(problem, drawn), next(iter(drawn.values()))
    # A category that is computed, such as the month, moves along the curve with its column.
    columns = [*first.text_inputs, *(name for name in first.levels if name in first.inputs)]
    categories = [name for name in columns if name not in problem.by]
    gathered = _gathered(passes, drawn, x, categories, outliers)
    # Candidates share a plot only if they read the same numbers, and no category.
    rivals = {
        name: each
        for name, each in (curves or {}).items()
        if each.inputs.keys() == first.inputs.keys() and not (categories or each.text_inputs)
    }
    dots, lines, rows = [], [], 0
    for key, predictor in drawn.items():
        for level, series in sorted(gathered[key].items(), key=lambda each: _in_order(each[0])):
            label, rows = ", ".join((*key, *level)), rows + series.rows
            across, up, residuals, sigma, sigma_x, is_outlier = series.points
            dots.append(Dots(label, across, up, residuals, sigma, sigma_x, is_outlier > 0))
            if x:
                for name, each in (rivals or {label: predictor}).items():
                    lines.append(_line_of(name, problem, each, x.node, series.span, among=len(rivals or drawn)))
    notes = [f"The first {len(drawn):,} of {len(groups):,} groups."] * (len(drawn) < len(groups))
    if (kept := sum(len(each.x) for each in dots)) < rows:
        notes.append(f"{kept:,} of {rows:,} points drawn, outliers included.")
    across_axis, up_axis = _axes(problem, x)
    notes += _left_off(across_axis, "--logx", [each.x for each in dots])
    notes += _left_off(up_axis, "--logy", [each.y for each in dots])
    spec, by = problem.spec, ", ".join((*problem.by, *categories))
    return Picture(across_axis, up_axis, _residual_label(first), spec.title, by, dots, lines, spec.level, tuple(notes))


def _gathered(
    passes: Passes, groups: Mapping[Key, Predictor], x: Choice | None, categories: list[str], outliers: Outliers | None
) -> dict[Key, dict[Key, _CurveRows]]:
    """For each group, the rows at each level of the categories, or all under the key ()."""
    problem, is_logx = passes.problem, passes.problem.spec.logx

    def levels(key: Key, observations: Observations) -> dict[Key, _CurveRows] | None:
        if key not in groups:
            return None
        set_aside = outliers.get(key) if outliers else None
        block, points = observations.block, _points(problem, groups[key], observations, x, set_aside)
        inputs = Points({name: block.numbers[name] for name in groups[key].inputs}, {}, block.labels)
        found = {}
        for level, rows in groups_in(_with_levels_as_text(block, categories), categories):
            own = points[:, rows]
            span = _Span.of(own[0], some_rows(inputs, rows))
            found[level] = _CurveRows(_thinned(own, is_logx=is_logx), own.shape[1], span, is_logx)
        return found

    return passes.without(None).fold(levels).values


def _with_levels_as_text(block: Block, categories: Sequence[str]) -> Block:
    """The levels of factor(cyl) are numbers."""
    labels = dict(block.labels)
    for name in set(categories) - set(labels):
        values, codes = np.unique(block.numbers[name], return_inverse=True)
        labels[name] = Labels(codes, [f"{value:.15g}" for value in values])
    return block._replace(labels=labels)


def _in_order(level: Key) -> list[tuple[int, str]]:
    """So that 10 follows 9."""
    return [(len(text) * text.isdecimal(), text) for text in level]


def _x_of(problem: Problem, groups: Mapping[Key, Predictor]) -> Choice | None:
    """The one x that varies, as it was fitted. An input that is constant in each group, such as a dose, is held."""
    varying = set(_varying_inputs(groups.values()))
    xs = [x for x in problem.xs if varying & set(leaves("column", x.node))]
    is_only_through_x = len(varying) == 1 or problem.model.kind not in ("formula", "basis")
    if len(xs) == 1 and is_only_through_x:
        return xs[0]
    return named(*varying) if len(varying) == 1 else None


def _points(
    problem: Problem, predictor: Predictor, observations: Observations, x: Choice | None, outliers: Integers | None
) -> Floats:
    block, y, weighting = observations.block, observations.y, predictor.weighting
    rows = linearise(problem, predictor, observations)
    residuals = rows.residuals  # with errors in x, the distances from the curve
    across = float_columns([x.node], block)[0] if x else rows.at_measured_inputs(predictor, observations)
    sigma = float_columns([weighting.node], block)[0] if weighting and weighting.kind == "sigma" else np.nan
    sigma_x = float_columns([problem.sigma_x], block)[0] if problem.sigma_x else np.nan
    is_outlier = outliers is not None and np.isin(block.places, outliers)
    return np.array(np.broadcast_arrays(np.nan_to_num(across), y, np.nan_to_num(residuals), sigma, sigma_x, is_outlier))


def _thinned(points: Floats, *, is_logx: bool) -> Floats:
    if points.shape[1] <= _UNTHINNED:
        return points
    x, residuals = points[0], points[2]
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
    is_dated = x and clock and x.node.op == "column" and x.node.text in clock.columns
    if is_dated and spec.logx:
        raise UsageError("--logx does not apply to dates.")
    y_label = problem.y.label.replace("`", "")
    x_label = x.label.replace("`", "") if x else f"fitted {y_label}"
    is_logx = spec.logx or (spec.logy and x is None)  # observed against fitted needs one scale for both
    return Axis(spec.xlabel or x_label, is_logx, clock if is_dated else None), Axis(spec.ylabel or y_label, spec.logy)


def _left_off(axis: Axis, flag: str, values: list[Floats]) -> list[str]:
    """Zero is drawn beside a log axis; a negative value has no place."""
    if not axis.is_log:
        return []
    if not any((each > 0).any() for each in values):
        raise UsageError(f"{flag} needs values above 0, and {axis.label} has none.")
    count = sum(int((each < 0).sum()) for each in values)
    return [f"Not drawn: {counted(count, 'point')} with {axis.label} below 0."] * bool(count)


def _residual_label(predictor: Predictor) -> str:
    if predictor.weighting:
        return "residual / σ" if predictor.weighting.kind == "sigma" else "weighted residual"
    return predictor.response.residual_label


class _Stop(NamedTuple):
    x: float
    inputs: Points  # one row


class _Span(NamedTuple):
    """The rows with the lowest and the highest x. Going from one to the other covers every x, whatever its formula."""

    low: _Stop
    high: _Stop

    @staticmethod
    def of(x: Floats, inputs: Points) -> _Span:
        return _Span(*(_Stop(x[row], some_rows(inputs, np.array([row]))) for row in (x.argmin(), x.argmax())))

    def merged(self, other: _Span) -> _Span:
        return _Span(min(self.low, other.low, key=_x_at), max(self.high, other.high, key=_x_at))


def _x_at(end: _Stop) -> float:
    return end.x


def _varying_inputs(predictors: Iterable[Predictor]) -> list[str]:
    """The numbers that vary within some group or, if none does, all of them. A category's levels do not count."""
    ranges = [(name, ends) for each in predictors for name, ends in each.inputs.items() if name not in each.levels]
    return list(dict.fromkeys([name for name, (low, high) in ranges if low < high] or [name for name, _ in ranges]))


@np.errstate(all="ignore")
def _line_of(label: str, problem: Problem, predictor: Predictor, x: Node, span: _Span, *, among: int) -> Trace:
    """`among` is the number of lines in the plot; many get fewer points each."""
    answers = list(_answers(problem, predictor, x, span))
    stops = [span.low, span.high]
    for _, reach in answers:
        stops += [reach.low] * bool(reach.low.x < span.low.x) + [reach.high] * bool(reach.high.x > span.high.x)
    count = int(np.clip(_POINTS_IN_ALL // among, _FEWEST_POINTS, _POINTS))
    points = _path(sorted(stops, key=_x_at), x, count, is_log=problem.spec.logx)
    across, found = float_columns([x], points)[0], predictor.predict(points, problem.spec.level)
    confidence, prediction = ((found[f"{band}_low"], found[f"{band}_high"]) for band in ("confidence", "prediction"))
    is_inside = (across >= span.low.x) & (across <= span.high.x)
    parts = _peaks(predictor.equation, points, found["fit"]) if problem.model.text else []
    return Trace(label, across, found["fit"], confidence, prediction, is_inside, [each for each, _ in answers], parts)


def _path(stops: list[_Stop], x: Node, count: int, *, is_log: bool) -> Points:
    """About `count` points from stop to stop, evenly spread on the axis."""
    near_ends = np.geomspace(1e-12, 1, count)  # a logarithm spreads these out
    shares = np.unique([*np.linspace(0, 1, count), *near_ends, *(1 - near_ends)])
    first = stops[0].inputs
    numbers = {}
    for name in first.numbers:
        legs = pairwise(stop.inputs.numbers[name][0] for stop in stops)
        numbers[name] = np.concatenate(
            [np.where(shares < 0.5, a + (b - a) * shares, b - (b - a) * (1 - shares)) for a, b in legs]
        )
    points = some_rows(first, np.zeros(len(shares) * (len(stops) - 1), int))._replace(numbers=numbers)
    across = float_columns([x], points)[0]
    placed = np.log(across) if is_log else across
    rows = np.flatnonzero(np.isfinite(placed) & (across >= stops[0].x) & (across <= stops[-1].x))
    if len(rows):  # keep the first in each of `count` cells
        cells = np.floor((placed[rows] - placed[rows].min()) / (np.ptp(placed[rows]) or 1) * count)
        rows = rows[np.unique(cells, return_index=True)[1]]
    kept = np.union1d(rows, np.flatnonzero(np.isin(across, [stop.x for stop in stops])))
    return some_rows(points, kept[np.argsort(across[kept])])


def _answers(problem: Problem, predictor: Predictor, x: Node, span: _Span) -> Iterator[tuple[Marks, _Span]]:
    """The marks on this curve, and how far it must run to reach them."""
    spec, model, own = problem.spec, problem.model_of({(): predictor}, by=()), span.low.inputs
    varying = _varying_inputs([predictor])

    def on_curve(numbers: dict[str, Floats]) -> Points:
        rows = some_rows(own, np.zeros(len(numbers[varying[0]]), int))
        return rows._replace(numbers={**rows.numbers, **numbers})

    def reach(points: Points) -> _Span:
        across = float_columns([x], points)[0]
        return _Span.of(np.where(np.isfinite(across), across, span.low.x), points)

    if spec.at:
        answerer = Answerer(model, inverse=False)
        asked = answerer.asked(spec.at, (), 1, {})
        is_ours = np.ones(len(asked.places), bool)
        for name in predictor.levels.keys() & asked.numbers.keys():
            is_ours &= asked.numbers[name] == own.numbers[name]
        for name, texts in asked.labels.items():
            is_ours &= texts.texts() == own.labels[name].values[own.labels[name].codes[0]]
        if is_ours.any():
            found = answerer.at(asked := asked.take(is_ours))
            points = on_curve({name: asked.numbers[name] for name in varying})
            has_prediction = np.isfinite(found["prediction_low"])
            low, high = (
                np.where(has_prediction, found[f"prediction_{end}"], found[f"confidence_{end}"])
                for end in ("low", "high")
            )
            yield Marks(float_columns([x], points)[0], found["fit"], low, high, is_reading=False), reach(points)
    if spec.at_y:
        answerer = Answerer(model, inverse=True)
        found = answerer.at(answerer.asked((), spec.at_y, 1, {}))
        points = on_curve({varying[0]: np.concatenate([found["x"], found["low"], found["high"]])})
        across, *ends = float_columns([x], points)[0].reshape(3, -1)
        low, high = np.where(ends[0] > ends[1], ends[::-1], ends)  # an x such as 1/T turns the interval round
        yield Marks(across, found["y"], low, high, is_reading=True), reach(points)


def _peaks(equation: Node, points: Points, total: Floats) -> list[Floats]:
    """The baseline, and each peak upon it, if there are several."""
    terms = [term if sign > 0 else negative(term) for sign, term in summands(equation)]
    peaks = [term for term in float_columns(terms, points) if _is_peak(np.abs(term))]
    baseline = total - sum(peaks)
    return [baseline, *(baseline + peak for peak in peaks)] if len(peaks) > 1 else []


def _is_peak(sizes: Floats) -> bool:
    """It rises and then falls, rounding aside."""
    top, slack = int(sizes.argmax()), 1e-6 * sizes.max()
    has_two_sides = sizes[top] > max(sizes[0], sizes[-1]) + slack
    return bool(has_two_sides and np.diff(sizes[: top + 1]).min() > -slack and np.diff(sizes[top:]).max() < slack)
