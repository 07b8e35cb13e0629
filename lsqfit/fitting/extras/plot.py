"""Gather what a plot shows. Many points are thinned to one for each small cell of the plot, so no outlier is lost."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lsqfit.data.groups import group_label
from lsqfit.errors import FitError
from lsqfit.expressions.evaluate import Points
from lsqfit.fitting.observations import Observations
from lsqfit.fitting.passes import Passes
from lsqfit.models.predictor import Predictor
from lsqfit.numerics.arrays import Floats
from lsqfit.results.base import Key
from lsqfit.results.picture import Dots, Line, Picture

_UNTHINNED = 5000
_CELLS_ACROSS, _CELLS_UP = 500, 150


class _Cloud(NamedTuple):
    points: Floats  # rows: x, y, residual, σ
    rows: int

    def merged(self, other: _Cloud) -> _Cloud:
        return _Cloud(_thinned(np.hstack([self.points, other.points])), self.rows + other.rows)


def _thinned(points: Floats) -> Floats:
    if points.shape[1] <= _UNTHINNED:
        return points
    cells = np.zeros(points.shape[1], np.int64)
    for values, count in ((points[0], _CELLS_ACROSS), (points[2], _CELLS_UP)):
        low, high = values.min(), values.max()
        cells = cells * count + ((values - low) * ((count - 1) / (high - low or 1))).astype(np.int64)
    kept = np.full(_CELLS_ACROSS * _CELLS_UP, -1)
    kept[cells] = np.arange(len(cells))
    return points[:, np.union1d(kept[kept >= 0], [points[2].argmin(), points[2].argmax()])]


def picture_of(
    passes: Passes, groups: Mapping[Key, Predictor], curves: Mapping[str, Predictor] | None = None
) -> Picture:
    """The data of each group with its fit or, if `curves` are given, with those."""
    if not groups:
        raise FitError("No group could be fitted, so there is nothing to plot.")
    problem = passes.problem
    has_one_input = len(problem.inputs) == 1

    def cloud(key: Key, observations: Observations) -> _Cloud | None:
        if key not in groups:
            return None
        block, y, roots = observations
        predictor = groups[key]
        fitted = np.nan_to_num(predictor.in_y_units(predictor.curve.evaluate(block).value))
        sigma = 1 / roots if roots is not None and problem.spec.sigma else np.zeros(len(y))
        x = block.numbers[problem.inputs[0]] if has_one_input else fitted
        return _Cloud(_thinned(np.array([x, y, y - fitted, sigma])), len(y))

    totals = passes.fold(cloud).values
    clouds = {group_label(problem.by, key): totals[key] for key in groups}
    dots = [
        Dots(label, x, y, residuals, sigma if problem.spec.sigma else None)
        for label, ((x, y, residuals, sigma), _) in clouds.items()
    ]
    shown = curves or dict(zip(clouds, groups.values(), strict=True))
    lines = [_line(label, each, problem.spec.level, len(shown)) for label, each in shown.items() if has_one_input]
    is_dated = has_one_input and any(
        each.name == problem.inputs[0] and each.kind == "date" for each in passes.dataset.table().columns
    )
    return Picture(
        problem.inputs[0] if has_one_input else f"fitted {problem.y.label}",
        problem.y.label,
        dots,
        lines,
        problem.spec.level,
        sum(each.rows for each in clouds.values()),
        problem.request.clock if is_dated else None,
    )


def _line(label: str, predictor: Predictor, level: float, lines: int) -> Line:
    ((name, (low, high)),) = predictor.inputs.items()
    count = 2000 if lines <= 20 else 50
    x = np.linspace(low, high, count)
    if 0 < 100 * low < high:  # a curve over several decades bends most near the low end
        x = np.union1d(x, np.geomspace(low, high, count // 4))
    fit, _, *ends = predictor.predict(Points({name: x}), level).values()
    return Line(label, x, fit, (ends[0], ends[1]), (ends[2], ends[3]))
