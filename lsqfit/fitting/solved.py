"""A solved problem, linear or not, before it is reported."""

from collections.abc import Sequence
from typing import NamedTuple

from flint import arb

from lsqfit.expressions.tree import Node
from lsqfit.fitting.forms import Formula, Linear
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.statistics import Estimates, Likelihood, Sums
from lsqfit.models.curves import Curve
from lsqfit.models.predictor import Predictor
from lsqfit.numerics.solve import LeastSquares
from lsqfit.numerics.wide import Precision
from lsqfit.results.base import Notice


class Solved(NamedTuple):
    model: Linear | Formula
    solution: LeastSquares
    estimates: Estimates  # in the user's terms
    sums: Sums  # on the scale that was fitted
    likelihood: Likelihood
    scaled_condition: arb | None
    predictor: Predictor
    notices: Sequence[Notice]
    in_y_units: Sums | None = None  # for a log fit

    @property
    def dof(self) -> int:
        return self.likelihood.rows - self.solution.rank

    @property
    def reported_sums(self) -> Sums:
        return self.in_y_units or self.sums

    @property
    def residual_sd(self) -> float:
        """On the scale that was fitted; NaN without degrees of freedom."""
        with Precision(self.solution.bits):
            return float((self.sums.residual / self.dof).sqrt())


def predictor_for(
    problem: Problem,
    curve: Curve,
    equation: Node,
    ranges: Sequence[tuple[float, float]],
    sd: arb | None,
    dof: int,
    log_sign: int = 0,
) -> Predictor:
    inputs = dict(zip(problem.inputs, ranges, strict=True))
    if problem.has_absolute_errors:
        return Predictor(curve, equation, inputs, 1.0, None, problem.weighting, log_sign)
    return Predictor(curve, equation, inputs, None if sd is None else float(sd), dof, problem.weighting, log_sign)


def equation_tolerance(sd: arb | None, heaviest: float, largest_y: float) -> float:
    """A hundredth of the noise on the most precise row, or 12 digits of y for a perfect fit."""
    if sd is None or sd.is_zero():
        return 1e-12 * largest_y
    return max(float(sd) / 100 / max(1, heaviest), 2e-15 * largest_y)
