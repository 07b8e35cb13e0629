"""The results of fitting."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from lsqfit.results.base import Clock, Input, Notice, Number, Record
from lsqfit.results.figures import NOTHING, ByName

if TYPE_CHECKING:
    from lsqfit.results.picture import Picture


class Coefficient(NamedTuple):
    name: str
    estimate: Number | None
    std_error: Number | None = None
    t: Number | None = None
    p: float | None = None
    low: Number | None = None
    high: Number | None = None
    classical_std_error: Number | None = None  # the textbook's, whatever errors are in use
    vif: Number | None = None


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
    intervals: str  # "linear" for a linear model, else "linearised" or "profile"
    slope: str | None  # the coefficient that `slope` stands for, in a polynomial of degree 1
    meanings: dict[str, str]  # of a named model's parameters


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
    date: str | None = None  # the input as a date, if it is one


class Inverse(NamedTuple):
    y: float | None
    x: float | None
    low: float | None
    high: float | None
    extrapolated: bool
    date: str | None = None  # x as a date, if it is one


class Factor(NamedTuple):
    """A category, and the F test of all its differences at once."""

    name: str
    levels: tuple[str, ...]
    reference: str | None
    f: float | None
    dof: int
    p: float | None


class Discounted(NamedTuple):
    """A row that a robust fit left out."""

    file: str
    line: int


@dataclass(frozen=True, repr=False)
class FitRecord(Record):
    """docs/statistics.md defines each figure."""

    model: Description
    equation: str
    coefficients: ByName[Coefficient]
    covariance: tuple[tuple[Number | None, ...], ...]
    level: float
    errors: str  # the kind in use
    errors_dof: float | None  # of the t distribution behind p and the intervals; None where the noise is known
    checks: dict[str, dict[str, float | str | None] | None]
    n: int
    dropped: int
    rank: int
    dof: float  # whole, but for a group with shared parameters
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
    inputs: tuple[str, ...] = field(repr=False)  # the columns that the model reads
    clock: Clock | None = field(repr=False)
    _json_keys: tuple[str, ...] = field(repr=False)  # the fields above, and those below that were asked for
    r2_uncentered: Number | None = None
    log_scale: LogScale | None = None
    chi2: Number | None = None
    reduced_chi2: Number | None = None
    chi2_p: float | None = None
    factors: ByName[Factor] = NOTHING
    knots: tuple[float, ...] = ()
    derived: ByName[Coefficient] = NOTHING
    predictions: tuple[Prediction, ...] = ()
    inverse: tuple[Inverse, ...] = ()
    discounted: tuple[Discounted, ...] = ()
    picture: "Picture | None" = field(default=None, repr=False, compare=False)  # for the terminal plot

    @classmethod
    def of(cls, figures: Mapping[str, Any], inputs: tuple[str, ...], clock: Clock | None, **more: Any) -> Self:
        return cls(**figures, inputs=inputs, clock=clock, _json_keys=tuple(figures), **more)

    def _keys(self) -> list[str]:
        return list(self._json_keys)
