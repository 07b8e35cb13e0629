"""A fitted model that predicts: a curve, the noise about it, and the range and levels on which it was seen."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from lsqfit.errors import FitError, listing, quoted
from lsqfit.expressions.evaluate import Columns, category_node, float_columns, row_count
from lsqfit.expressions.tree import Node, leaves
from lsqfit.linalg.arrays import Floats, Mask
from lsqfit.linalg.distributions import critical_value
from lsqfit.model.curves import Curve, Estimate, LinearCurve
from lsqfit.model.response import Band, Response
from lsqfit.results.base import Clock, Key, MadeBy

Levels: TypeAlias = Mapping[str, Sequence[str]]  # by column, or by a Computed name. Numbers are given as text
Driver = Node | Literal["fit", "weight"]  # an expression in the inputs, the curve's value, or the root of the weight
_NO_LEVELS: Levels = {}


class UnknownLevel(NamedTuple):
    row: int
    column: str
    complaint: str


def pooled(each_group: Iterable[Levels]) -> Levels:
    """The levels that any group has."""
    found: dict[str, dict[str, None]] = {}
    for levels in each_group:
        for name, texts in levels.items():
            found.setdefault(name, {}).update(dict.fromkeys(texts))
    return {name: tuple(texts) for name, texts in found.items()}


def unknown_rows(levels: Levels, points: Columns) -> Mask:
    """All terms of a category are 0 in these rows, so they would pass for its reference level."""
    unknown = np.zeros(row_count(points), bool)
    for name, known in levels.items():
        unknown |= _is_unknown(name, known, points)
    return unknown


def first_unknown(levels: Levels, points: Columns) -> UnknownLevel | None:
    found = []
    for name, known in levels.items():
        if (is_unknown := _is_unknown(name, known, points)).any():
            row = int(is_unknown.argmax())
            labels = points.labels.get(name)
            text = labels.values[labels.codes[row]] if labels else f"{_numbers(name, points)[row]:.15g}"
            choices = listing(list(map(quoted, known)), most=60)
            found.append(UnknownLevel(row, name, f"{quoted(text)} is not a level of {name}. The levels are {choices}."))
    return min(found, default=None)


def _is_unknown(name: str, known: Sequence[str], points: Columns) -> Mask:
    if labels := points.labels.get(name):
        return np.array([text not in known for text in labels.values], bool)[labels.codes]
    return ~np.isin(_numbers(name, points), list(map(float, known)))


def _numbers(category: str, points: Columns) -> Floats:
    return float_columns([category_node(category)], points)[0]


class Noise(NamedTuple):
    """A table of the SD at weight 1, over the predictor's `sd`. It is flat beyond its ends."""

    driver: Driver
    at: Floats
    factors: Floats
    dof: int | None
    is_shared: bool = False  # whether replicates may share it, as in a cluster, so that their mean has no less

    @staticmethod
    def constant(factor: float, dof: int | None) -> "Noise":
        return Noise("fit", np.zeros(1), np.array([factor]), dof)

    def factor(self, points: Columns, fitted: Floats, sqrt_weights: Floats | float) -> Floats:
        if isinstance(self.driver, str):
            values = fitted if self.driver == "fit" else sqrt_weights
        else:
            (values,) = float_columns([self.driver], points)
        return np.asarray(np.interp(values, self.at, self.factors))


class Weighting(NamedTuple):
    kind: Literal["sigma", "weights"]
    node: Node

    def sqrt_weights(self, values: Floats) -> Floats:
        """√w from the expression's values; NaN where they are not allowed."""
        with np.errstate(all="ignore"):
            return np.sqrt(values) if self.kind == "weights" else np.where(values > 0, 1 / values, np.nan)

    def on_fitted_scale(self, response: Response, sqrt_weights: Floats, y: Floats) -> Floats:
        """A σ is in y's units. Weights apply to whatever is fitted."""
        return response.sqrt_weights(sqrt_weights, y) if self.kind == "sigma" else sqrt_weights


class Predictor(NamedTuple):
    curve: Curve
    equation: Node
    inputs: Mapping[str, tuple[float, float]]  # each column's range in the data
    sd: float | None  # at weight 1, on the scale that was fitted; None without degrees of freedom
    dof: int | None  # of the curve's errors; None for absolute errors, which take normal quantiles
    weighting: Weighting | None
    response: Response
    noise: Noise | None = None  # if a new reading does not scatter by `sd` over the root of its weight
    levels: Levels = _NO_LEVELS  # of each category. Those of factor(cyl) are numbers, and cyl is in `inputs` too
    limits: Mapping[str, float | None] | None = None  # from --calibration, by their names in JSON

    @property
    def terms(self) -> Sequence[Node]:
        """The expressions through which the curve reads its inputs."""
        return self.curve.design.terms if isinstance(self.curve, LinearCurve) else [self.curve.formula]

    @property
    def text_inputs(self) -> tuple[str, ...]:
        """The columns that the curve reads as text. `inputs` has the others, and may be empty."""
        return leaves("label", *self.terms)

    def estimate(self, points: Columns, *, precise: bool = False) -> Estimate:
        """The curve, with NaN at an unknown level, and wherever the data does not determine it."""
        estimate = self.curve.evaluate(points, precise=precise)
        if not (self.levels or len(self.curve.null_vectors)):
            return estimate
        known = np.where(unknown_rows(self.levels, points) | self._is_undetermined(estimate), np.nan, 1)
        return Estimate(estimate.value * known, estimate.directions * known)

    def undetermined(self, points: Columns) -> Mask:
        """Where other coefficients, which fit the data equally well, would give another value."""
        if not len(self.curve.null_vectors):
            return np.zeros(row_count(points), bool)
        return self._is_undetermined(self.curve.evaluate(points))

    def _is_undetermined(self, estimate: Estimate) -> Mask:
        lacks_error = np.isnan(estimate.directions).any(axis=0) & np.isfinite(estimate.value)
        return np.asarray(lacks_error & bool(len(self.curve.null_vectors)))

    def band(self, points: Columns, level: float, *, precise: bool = False) -> Band:
        estimate = self.estimate(points, precise=precise)
        sd = np.nan if self.sd is None else self.sd
        with np.errstate(all="ignore"):
            spread, t = estimate.spread, critical_t(level, self.dof)
            sqrt_weights = self.sqrt_weights(points, self.response.inverse(estimate.value))
            scatter = self.response.scatter(estimate.value, sqrt_weights)
            if self.noise:
                own_t = critical_t(level, self.noise.dof)
                scatter *= self.noise.factor(points, estimate.value, sqrt_weights) * (own_t / t)
            return Band(estimate.value, sd * spread, t * (sd * np.hypot(spread, scatter)))

    def predict(self, points: Columns, level: float, *, precise: bool = False) -> dict[str, Floats]:
        """Columns named as in JSON. What is undefined or unknown is NaN."""
        value, std_error, _ = band = self.band(points, level, precise=precise)
        response = self.response
        with np.errstate(all="ignore"):
            t = critical_t(level, self.dof)
            margin = response.sign * t * std_error
            low, high = response.reading_limits(band, t, self.sqrt_weights(points, response.inverse(value)))
            return {
                "fit": response.inverse(value),
                "std_error": np.abs(response.slope(value)) * std_error,
                "confidence_low": response.inverse(value - margin),
                "confidence_high": response.inverse(value + margin),
                "prediction_low": low,
                "prediction_high": high,
            }

    def sqrt_weights(self, points: Columns, y: Floats) -> Floats | float:
        """On the scale that was fitted; NaN if the points lack a column that the weights need."""
        if self.weighting is None:
            return self.response.usual_sqrt_weight
        if not set(leaves("column", self.weighting.node)) <= points.numbers.keys():
            return np.nan
        sqrt_weights = self.weighting.sqrt_weights(float_columns([self.weighting.node], points)[0])
        return self.weighting.on_fitted_scale(self.response, sqrt_weights, y)

    def extrapolates(self, points: Columns) -> Mask:
        outside = [np.zeros(row_count(points), bool)]
        for name, (low, high) in self.inputs.items():
            slack = 1e-12 * (high / 2 - low / 2)  # for an x that was computed, and lands on the edge
            outside.append((points.numbers[name] < low - slack) | (points.numbers[name] > high + slack))
        return np.asarray(np.logical_or.reduce(outside))


def critical_t(level: float, dof: int | None) -> float:
    """NaN without degrees of freedom."""
    return np.nan if dof == 0 else critical_value(level, dof)


class FittedModel(NamedTuple):
    """All that a saved model holds."""

    y: str
    level: float
    clock: Clock | None
    by: tuple[str, ...]
    predictors: Mapping[Key, Predictor]
    time_unit: str = "day"  # what a column of durations is counted in
    made_by: MadeBy | None = None  # not known for a saved model of format 1 or 2

    @property
    def first(self) -> Predictor:
        """Any group tells the inputs and the weighting, which all share."""
        return next(iter(self.usable().predictors.values()))

    def usable(self) -> "FittedModel":
        if not self.predictors:
            raise FitError("No group could be fitted, so there is no model.")
        return self
