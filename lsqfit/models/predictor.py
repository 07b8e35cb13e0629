"""A fitted model that predicts: a curve, the noise about it, and the range on which it was seen."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from lsqfit.errors import FitError
from lsqfit.expressions.evaluate import Columns, float_columns
from lsqfit.expressions.tree import Node, leaves
from lsqfit.models.curves import Curve
from lsqfit.numerics.arrays import Floats, Mask
from lsqfit.numerics.distributions import critical_value
from lsqfit.results.base import Clock, Key


class Weighting(NamedTuple):
    kind: Literal["sigma", "weights"]
    node: Node

    def roots(self, values: Floats) -> Floats:
        """√w from the expression's values; NaN where they are not allowed."""
        with np.errstate(all="ignore"):
            return np.sqrt(values) if self.kind == "weights" else np.where(values > 0, 1 / values, np.nan)


class Band(NamedTuple):
    """On the scale that was fitted, which for a log fit is ln|y|."""

    value: Floats
    std_error: Floats
    total_error: Floats  # of a new observation


class Predictor(NamedTuple):
    curve: Curve
    equation: Node
    inputs: Mapping[str, tuple[float, float]]  # each column's range in the data
    sd: float | None  # at weight 1, on the scale that was fitted; None without degrees of freedom
    dof: int | None  # None for absolute errors, which take normal quantiles
    weighting: Weighting | None
    log_sign: int  # for a log fit, the sign of y; else 0

    def band(self, points: Columns, *, precise: bool = False) -> Band:
        estimate = self.curve.evaluate(points, precise=precise)
        sd = np.nan if self.sd is None else self.sd
        with np.errstate(all="ignore"):
            spread, noise = estimate.spread, 1 / self.root_weights(points, self.in_y_units(estimate.value))
            return Band(estimate.value, sd * spread, sd * np.hypot(spread, noise))

    def predict(self, points: Columns, level: float, *, precise: bool = False) -> dict[str, Floats]:
        """Columns named as in JSON. What is undefined or unknown is NaN."""
        value, std_error, total_error = self.band(points, precise=precise)
        fit, t = self.in_y_units(value), self.critical(level) * (self.log_sign or 1)
        with np.errstate(all="ignore"):
            return {
                "fit": fit,
                "std_error": np.abs(fit) * std_error if self.log_sign else std_error,
                "confidence_low": self.in_y_units(value - t * std_error),
                "confidence_high": self.in_y_units(value + t * std_error),
                "prediction_low": self.in_y_units(value - t * total_error),
                "prediction_high": self.in_y_units(value + t * total_error),
            }

    def critical(self, level: float) -> float:
        return np.nan if self.dof == 0 else critical_value(level, self.dof)

    def in_y_units(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.log_sign * np.exp(values) if self.log_sign else values

    def on_fitted_scale(self, y: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(self.log_sign * y) if self.log_sign else y

    def root_weights(self, points: Columns, y: Floats) -> Floats | float:
        """On the scale that was fitted; NaN if the points lack a column that the weights need."""
        if self.weighting is None:
            return 1.0
        if not set(leaves("column", self.weighting.node)) <= points.numbers.keys():
            return np.nan
        roots = self.weighting.roots(float_columns([self.weighting.node], points)[0])
        return roots * np.abs(y) if self.log_sign and self.weighting.kind == "sigma" else roots

    def extrapolates(self, points: Columns) -> Mask:
        outside = []
        for name, (low, high) in self.inputs.items():
            slack = 1e-12 * (high / 2 - low / 2)  # for an x that was computed, and lands on the edge
            outside.append((points.numbers[name] < low - slack) | (points.numbers[name] > high + slack))
        return np.asarray(np.logical_or.reduce(outside))


class FittedModel(NamedTuple):
    """All that a saved model holds."""

    y: str
    level: float
    clock: Clock | None
    by: tuple[str, ...]
    predictors: Mapping[Key, Predictor]

    @property
    def first(self) -> Predictor:
        """Any group tells the inputs and the weighting, which all share."""
        return next(iter(self.usable().predictors.values()))

    def usable(self) -> FittedModel:
        if not self.predictors:
            raise FitError("No group could be fitted, so there is no model.")
        return self
