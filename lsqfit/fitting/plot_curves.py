"""A curve as it is drawn: with its bands, its peaks, and the points that --at and --at-y ask for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lsqfit.design.problem import Problem
from lsqfit.expressions.evaluate import Points, float_columns, some_rows
from lsqfit.expressions.tree import Node, negative, summands
from lsqfit.linalg.arrays import Floats
from lsqfit.model.predictor import Predictor
from lsqfit.predicting.points import questions
from lsqfit.results.picture import Axis, Marks, Trace

_POINTS, _FEWEST_POINTS = 2000, 80
_POINTS_IN_ALL = 40_000


class Abscissa(NamedTuple):
    """What runs along the x axis."""

    node: Node
    varying: Sequence[str]  # the inputs that move along a curve; it holds the others
    axis: Axis


class _Stop(NamedTuple):
    x: float
    inputs: Points  # one row


class Span(NamedTuple):
    """The rows with the lowest and the highest x. Going from one to the other covers every x, whatever its formula."""

    low: _Stop
    high: _Stop

    @staticmethod
    def of(x: Floats, inputs: Points) -> Span:
        return Span(*(_Stop(x[row], some_rows(inputs, np.array([row]))) for row in (x.argmin(), x.argmax())))

    def merged(self, other: Span) -> Span:
        return Span(min(self.low, other.low, key=_x_at), max(self.high, other.high, key=_x_at))


def _x_at(end: _Stop) -> float:
    return end.x


@np.errstate(all="ignore")
def trace_of(
    label: str, problem: Problem, predictor: Predictor | None, x: Abscissa, span: Span, *, among: int
) -> Trace:
    """`among` is the number of lines in the plot; many get fewer points each."""
    if predictor is None:
        nothing = np.empty(0)
        return Trace(label, nothing, nothing, (nothing, nothing), (nothing, nothing), nothing > 0)
    answers = list(_answers(problem, predictor, x, span))
    stops = [span.low, span.high]
    for _, reach in answers:
        if reach.low.x < span.low.x:
            stops.append(reach.low)
        if reach.high.x > span.high.x:
            stops.append(reach.high)
    stops.sort(key=_x_at)
    count = int(np.clip(_POINTS_IN_ALL // among, _FEWEST_POINTS, _POINTS))
    points = whole = _path(stops, x.node, count, is_log=x.axis.is_log)
    if visible := _within_limits(stops, x):
        points = _path(visible, x.node, count, is_log=x.axis.is_log)
    (across,) = float_columns([x.node], points)
    found = predictor.predict(points, problem.spec.level)
    confidence, prediction = ((found[f"{band}_low"], found[f"{band}_high"]) for band in ("confidence", "prediction"))
    is_inside = (across >= span.low.x) & (across <= span.high.x)
    parts = _peaks(predictor.equation, whole, points, found["fit"]) if problem.model.text else []
    return Trace(label, across, found["fit"], confidence, prediction, is_inside, [each for each, _ in answers], parts)


def _within_limits(stops: list[_Stop], x: Abscissa) -> list[_Stop]:
    """The part that --xlim enlarges, which needs all the points. Empty if it cuts nothing, or x is computed."""
    limits = [each for each in x.axis.limits if stops[0].x < each < stops[-1].x]
    if not limits or x.node.op != "column":
        return []
    row = stops[0].inputs
    cuts = [_Stop(each, row._replace(numbers={**row.numbers, x.node.text: np.array([each])})) for each in limits]
    return sorted([*cuts, *(stop for stop in stops if x.axis.holds(stop.x))], key=_x_at)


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


def _answers(problem: Problem, predictor: Predictor, abscissa: Abscissa, span: Span) -> Iterator[tuple[Marks, Span]]:
    """The marks on this curve, and how far it must run to reach them."""
    model = problem.model_of({(): predictor}, by=())
    x, varying, _ = abscissa
    own = span.low.inputs  # a row of this curve, for the inputs that it holds
    held = predictor.inputs.keys() - set(varying)

    def on_curve(numbers: dict[str, Floats]) -> Points:
        rows = some_rows(own, np.zeros(len(numbers[varying[0]]), int))
        return rows._replace(numbers={**rows.numbers, **numbers})

    def reach(points: Points) -> Span:
        across = float_columns([x], points)[0]
        return Span.of(np.where(np.isfinite(across), across, span.low.x), points)

    for question in questions(model, problem.spec.at, problem.spec.at_y, 1, {}):
        asked = question.points
        is_ours = np.full(len(asked.places), held <= asked.numbers.keys())
        for name in held & asked.numbers.keys():
            is_ours &= asked.numbers[name] == own.numbers[name]
        for name, texts in asked.labels.items():
            is_ours &= texts.texts() == own.labels[name].values[own.labels[name].codes[0]]
        if not is_ours.any():
            continue
        found = question._replace(points=asked.take(is_ours)).put_to(model)
        if question.inverse:
            points = on_curve({varying[0]: np.concatenate([found["x"], found["low"], found["high"]])})
            across, *ends = float_columns([x], points)[0].reshape(3, -1)
            low, high = np.where(ends[0] > ends[1], ends[::-1], ends)  # an x such as 1/T turns the interval round
            yield Marks(across, found["y"], low, high, is_reading=True), reach(points)
        else:
            points = on_curve({name: found.at[name] for name in varying})
            has_prediction = np.isfinite(found["prediction_low"])
            low, high = (
                np.where(has_prediction, found[f"prediction_{end}"], found[f"confidence_{end}"])
                for end in ("low", "high")
            )
            yield Marks(float_columns([x], points)[0], found["fit"], low, high, is_reading=False), reach(points)


def _peaks(equation: Node, whole: Points, points: Points, total: Floats) -> list[Floats]:
    """At `points`: the baseline, and each peak upon it, if the `whole` curve has several."""
    terms = [term if sign > 0 else negative(term) for sign, term in summands(equation)]
    shapes = zip(float_columns(terms, whole), float_columns(terms, points), strict=True)
    peaks = [drawn for term, drawn in shapes if _is_peak(np.abs(term))]
    baseline = total - sum(peaks)
    return [baseline, *(baseline + peak for peak in peaks)] if len(peaks) > 1 else []


def _is_peak(sizes: Floats) -> bool:
    """It rises and then falls, rounding aside."""
    top, slack = int(sizes.argmax()), 1e-6 * sizes.max()
    has_two_sides = sizes[top] > max(sizes[0], sizes[-1]) + slack
    return bool(has_two_sides and np.diff(sizes[: top + 1]).min() > -slack and np.diff(sizes[top:]).max() < slack)
