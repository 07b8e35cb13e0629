"""The parts of a fit's result."""

from typing import Any, NamedTuple

from lsqfit.results.base import Number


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
    dof: float | None = None  # of the t distribution behind its p and interval; None where the noise is known


class Contrast(NamedTuple):
    """One of a group's values against the reference group's. The end of an interval is None where it is open."""

    name: str
    difference: float | None
    difference_low: float | None
    difference_high: float | None
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None
    p: float | None  # of no difference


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
    family: str | None  # of counts
    link: str | None  # the scale that the curve is then on: "logit", "log" or "identity"


class Ratio(NamedTuple):
    """The factor on the odds or the rate, for one more unit of a term."""

    name: str
    estimate: float | None
    low: float | None
    high: float | None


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
    at: dict[str, float | str | None] | None = None  # the other inputs, if there are any
    n: int | None = None  # with --pool: y is the mean of so many readings
    cv: float | None = None  # of those, in percent
    below_decision_limit: bool | None = None  # with --calibration
    below_quantitation_limit: bool | None = None

    def to_dict(self) -> dict[str, Any]:
        """Without what no option asked for, which --get could take for a parameter of the same name."""
        unused = {name for name in self._fields[6:] if getattr(self, "n" if name == "cv" else name) is None}
        return {name: value for name, value in self._asdict().items() if name not in unused}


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


class ShareTest(NamedTuple):
    """The F test of shared parameters against separate fits."""

    f: float | None
    p: float | None
