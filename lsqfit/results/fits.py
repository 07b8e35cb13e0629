"""The results of fitting."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from lsqfit.results.base import Input, Notice, Number, Result, methods, plain

if TYPE_CHECKING:
    from lsqfit.models.predictor import Fitted
    from lsqfit.options import PredictKeywords
    from lsqfit.results.picture import Picture
    from lsqfit.results.predictions import Predictions


class Coefficient(NamedTuple):
    name: str
    estimate: Number | None
    std_error: Number | None = None
    t: Number | None = None
    p: float | None = None
    low: Number | None = None
    high: Number | None = None


class Description(NamedTuple):
    """What was fitted."""

    kind: str
    x: tuple[str, ...]
    y: str
    degree: int | None
    formula: str | None
    weighting: str | None
    fixed: tuple[str, ...]
    linearised: bool  # whether errors and intervals come from the tangent plane at the optimum


class LogScale(NamedTuple):
    sse: Number
    r2: Number | None
    residual_sd: Number | None


class Prediction(NamedTuple):
    at: dict[str, float | None]
    fit: float | None
    std_error: float | None
    confidence_low: float | None
    confidence_high: float | None
    prediction_low: float | None
    prediction_high: float | None
    extrapolated: bool


class Inverse(NamedTuple):
    y: float | None
    x: float | None
    low: float | None
    high: float | None
    extrapolated: bool
    date: str | None = None  # x as a date, if it is one


class Discounted(NamedTuple):
    """A row that a robust fit left out."""

    file: str
    line: int


class Predicting:
    """What can be done with a fitted or a loaded model."""

    fitted: Fitted

    def predict(self, data: Any = None, **keywords: Unpack[PredictKeywords]) -> Predictions:
        """As `lsqfit predict`. `data` is a path, a DataFrame, a mapping of columns, or the values of a single input."""
        predictions: Predictions = methods().predict(self.fitted, data, **keywords)
        return predictions

    def save(self, path: str | os.PathLike[str]) -> None:
        methods().save(self.fitted, path, getattr(self, "input", Input(())).files)

    def emit(self, language: str) -> str:
        """The fitted function in 'python', 'c', 'excel', 'latex' or 'gnuplot'."""
        return str(methods().emit(self.fitted, language))


@dataclass(frozen=True, repr=False)
class Fit(Result, Predicting):
    """docs/statistics.md defines each figure."""

    model: Description
    equation: str
    coefficients: tuple[Coefficient, ...]
    covariance: tuple[tuple[Number | None, ...], ...]
    level: float
    n: int
    dropped: int
    rank: int
    dof: int
    sse: Number
    residual_sd: Number | None
    r2: Number | None
    adjusted_r2: Number | None
    log_likelihood: Number | None
    sigma_ml: Number | None
    aic: Number | None
    bic: Number | None
    condition_number: Number | None
    scaled_condition_number: Number | None
    arithmetic: str
    input: Input
    warnings: tuple[Notice, ...]
    fitted: Fitted = field(repr=False, compare=False)
    extras: frozenset[str] = field(repr=False)  # which of the fields below the options called for
    r2_uncentered: Number | None = None
    log_scale: LogScale | None = None
    chi2: Number | None = None
    reduced_chi2: Number | None = None
    chi2_p: float | None = None
    derived: tuple[Coefficient, ...] = ()
    predictions: tuple[Prediction, ...] = ()
    inverse: tuple[Inverse, ...] = ()
    discounted: tuple[Discounted, ...] = ()
    picture: Picture | None = field(default=None, repr=False, compare=False)  # for the terminal plot

    def _keys(self) -> list[str]:
        keys = super()._keys()
        optional = keys.index("r2_uncentered")
        return [*keys[: optional - 2], *(key for key in keys[optional:] if key in self.extras), "input", "warnings"]


class Group(NamedTuple):
    group: dict[str, str]
    fit: Fit | None
    error: str | None = None


@dataclass(frozen=True, repr=False)
class Groups(Result, Predicting):
    groups: tuple[Group, ...]
    input: Input
    warnings: tuple[Notice, ...]
    fitted: Fitted = field(repr=False, compare=False)
    picture: Picture | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        entries = [
            {"group": each.group, **(each.fit.to_dict() if each.fit else {"error": each.error})} for each in self.groups
        ]
        return {"groups": entries, "input": plain(self.input), "warnings": plain(self.warnings)}
