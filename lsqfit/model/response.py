"""The scale on which a curve is fitted: y itself, or a function of it, which a generalised linear model calls its link.

Shared code asks the model's Response for whatever depends on that scale. A new one is a subclass, and is named in
three places: design/choice.py gives it to a model, fitting/pipeline.py picks its method, and saved.py stores it.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lsqfit.expressions.tree import Node, call
from lsqfit.linalg.arrays import Floats
from lsqfit.model.curves import Curve, LinearCurve
from lsqfit.model.equation import full_precision, log_equation

if TYPE_CHECKING:
    from lsqfit.model.families import Family


class Band(NamedTuple):
    """On the scale that was fitted, which for a log fit is ln|y|."""

    value: Floats
    std_error: Floats
    reach: Floats  # of the prediction interval, to either side


class Response:
    """y as it is."""

    is_transformed = False  # whether the scale is any other than y's own
    sign = 1  # -1 if y falls as the fitted value rises
    rounding_floor = 0  # the rounding of y moves a fitted value at least as much as it would move a value of this size
    exponentiated: tuple[str, ...] = ()  # the coefficients that are solved for as their logarithms
    residual_label = "residual"
    usual_sqrt_weight = 1.0  # of a new reading, in a fit without weights

    @property
    def family(self) -> "Family | None":
        """Itself, if y is counted. Otherwise the noise is taken to be Gaussian."""
        return None

    def link(self, y: Floats) -> Floats:
        """On the fitted scale; not finite for a y that has no place there."""
        return y

    def link_expression(self, y: Node) -> Node:
        return y

    def inverse(self, values: Floats) -> Floats:
        """In y's units."""
        return values

    def slope(self, values: Floats) -> Floats | float:
        """The derivative of `inverse`."""
        return 1.0

    def miss(self, y: Floats, residuals: Floats) -> Floats:
        """Residuals on the fitted scale, in y's units."""
        return residuals

    def sqrt_weights(self, from_sigma: Floats, y: Floats) -> Floats:
        """1/σ on the fitted scale, from 1/σ in y's units."""
        return from_sigma

    def scatter(self, values: Floats, sqrt_weights: Floats | float) -> Floats | float:
        """The SD of a reading on the fitted scale, over the residual SD, where the curve has these values."""
        return 1 / sqrt_weights

    def reading_limits(self, band: Band, t: float, sqrt_weights: Floats | float) -> tuple[Floats, Floats]:
        """The prediction interval in y's units. The band reaches t errors to either side."""
        return self.inverse(band.value - self.sign * band.reach), self.inverse(band.value + self.sign * band.reach)

    def function(self, curve: Curve) -> tuple[Node, Node | None]:
        """The curve in y's units, in the form that `full_precision` gives."""
        return full_precision(curve)


class LogResponse(Response):
    """ln|y|, on which a*exp(b*x) and a*x^b are lines."""

    is_transformed = True
    rounding_floor = 1
    exponentiated = ("a",)
    residual_label = "log residual"

    def __init__(self, sign: int = 0) -> None:
        self.sign = sign  # of y; 0 until the rows have shown it

    @np.errstate(all="ignore")
    def link(self, y: Floats) -> Floats:
        return np.log(self.sign * y if self.sign else np.abs(y))

    def link_expression(self, y: Node) -> Node:
        return call("log", call("abs", y))

    @np.errstate(all="ignore")
    def inverse(self, values: Floats) -> Floats:
        return self.sign * np.exp(values)

    def slope(self, values: Floats) -> Floats:
        return self.inverse(values)

    def miss(self, y: Floats, residuals: Floats) -> Floats:
        return -y * np.expm1(-residuals)

    def sqrt_weights(self, from_sigma: Floats, y: Floats) -> Floats:
        return from_sigma * np.abs(y)

    def function(self, curve: Curve) -> tuple[Node, None]:
        assert isinstance(curve, LinearCurve)
        return log_equation(curve, self.sign, 0), None


IDENTITY = Response()
