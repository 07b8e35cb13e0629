"""A fit linearised at some rows. Residuals, leverages, checks, plots and scores read nothing else of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lsqfit.core.observations import Observations
from lsqfit.design.faults import BadRowsError
from lsqfit.design.problem import Problem
from lsqfit.expressions.evaluate import float_columns
from lsqfit.expressions.tree import Node, column, parameter, substituted
from lsqfit.expressions.write import write
from lsqfit.linalg.arrays import Floats, Integers, lengths
from lsqfit.model.curves import Curve
from lsqfit.model.predictor import Predictor
from lsqfit.model.response import Response
from lsqfit.read.table import Block


class Linearisation(NamedTuple):
    """The weighted linear problem that has the same solution and errors as the fit, on the scale that was fitted."""

    block: Block
    y: Floats
    fitted: Floats
    sqrt_weights: Floats
    directions: Floats  # (rank, row): the design or Jacobian times a factor of the unscaled covariance

    @staticmethod
    def at(curve: Curve, rows: Observations, *, precise: bool = False) -> "Linearisation":
        """Of rows that are on the fitted scale already."""
        fitted, directions = curve.evaluate(rows.block, precise=precise)
        return Linearisation(rows.block, rows.y, fitted, rows.sqrt_weights_or_ones, directions)

    @property
    def residuals(self) -> Floats:
        """Weighted."""
        return (self.y - self.fitted) * self.sqrt_weights

    @property
    def influence(self) -> Floats:
        """The weighted directions: how far each row's noise moves the fit. They are orthonormal over all its rows."""
        return self.directions * self.sqrt_weights

    @property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix. For a row that was not in the fit it is h/(1 - h), which may pass 1."""
        return (lengths(self.directions, 0, of_zeros=0) * self.sqrt_weights) ** 2

    def in_y_units(self, response: Response, observations: Observations) -> "Linearisation":
        """The same curve and tangent plane, against the y and the weights that this was made from."""
        fitted, directions = response.inverse(self.fitted), self.directions * response.slope(self.fitted)
        return Linearisation(observations.block, observations.y, fitted, observations.sqrt_weights_or_ones, directions)

    def at_measured_inputs(self, predictor: Predictor, observations: Observations) -> Floats:
        """The curve in y's units, at the rows that this was made from. Errors in x will have moved them."""
        is_moved = self.block is not observations.block
        return predictor.response.inverse(
            predictor.curve.evaluate(observations.block).value if is_moved else self.fitted
        )


class StackedLinearisation(NamedTuple):
    """Of many groups, which are the first axis of each array. A short one repeats its last row, without influence."""

    sizes: Integers
    block: Block
    y: Floats
    fitted: Floats
    sqrt_weights: Floats
    influence: Floats  # (group, rank, row)

    @staticmethod
    def of_one(rows: Linearisation) -> "StackedLinearisation":
        alone = StackedLinearisation(np.array([len(rows.y)]), *rows[:4], rows.influence)
        return alone.mapped(lambda values: values[None])

    @staticmethod
    def joined(parts: Sequence["StackedLinearisation"]) -> "StackedLinearisation":
        length = max(part.y.shape[1] for part in parts)
        sizes, blocks, *arrays = zip(*(part._padded(length) for part in parts), strict=True)
        return StackedLinearisation(np.concatenate(sizes), Block.joined(blocks), *map(np.concatenate, arrays))

    def mapped(self, function: Callable[[Any], Any]) -> "StackedLinearisation":
        """With `function` applied to each array of the rows."""
        return StackedLinearisation(self.sizes, self.block.mapped(function), *map(function, self[2:]))

    def of_groups(self, places: Integers) -> "StackedLinearisation":
        """`places` are in order."""
        if len(places) == len(self.sizes):
            return self
        return self.mapped(lambda values: values[places])._replace(sizes=self.sizes[places])

    def _padded(self, length: int) -> "StackedLinearisation":
        if length == self.y.shape[1]:
            return self
        steps = np.arange(length)
        longer = self.mapped(lambda values: values.take(steps, axis=-1, mode="clip"))
        return longer._replace(influence=longer.influence * (steps < self.sizes[:, None, None]))


def linearise(
    problem: Problem, predictor: Predictor, observations: Observations, *, precise: bool = False
) -> Linearisation:
    """`precise` works from the rows' decimal text, at some microseconds a row."""
    rows = working_rows(problem, predictor, observations)
    return Linearisation.at(predictor.curve, rows, precise=precise and not problem.sigma_x)


def working_rows(problem: Problem, predictor: Predictor, observations: Observations) -> Observations:
    """The rows whose least-squares fit is this one: of ln|y|, weighted as counts, or moved to the curve."""
    if family := predictor.response.family:
        return observations.working(family, predictor.curve.evaluate(observations.block).value)
    if problem.sigma_x:
        return on_the_curve(problem, curve_expression(predictor), {}, observations)
    return observations.on_fitted_scale(predictor.response, predictor.weighting)


def curve_expression(predictor: Predictor) -> Node:
    """The fitted curve in y's units, with every digit."""
    function, shifted = predictor.response.function(predictor.curve)
    return substituted(function, {parameter("u"): shifted}) if shifted else function


def on_the_curve(
    problem: Problem, formula: Node, parameters: Mapping[Node, Floats], observations: Observations
) -> Observations:
    """With errors in x, ordinary rows that have the same best fit, χ² and errors, if these parameters are the best."""
    from lsqfit.optimize.orthogonal import OrdinaryRows, moved_to_curve

    (name,), block = problem.inputs, observations.block
    measured = OrdinaryRows(block.numbers[name], observations.y, observations.sqrt_weights_or_ones)
    x, y, sqrt_weights = moved_to_curve(formula, column(name), parameters, measured, sigma_x_of(problem, block))
    return Observations(block._replace(numbers={**block.numbers, name: x}, literals={}), y, sqrt_weights)


def sigma_x_of(problem: Problem, block: Block) -> Floats:
    assert problem.sigma_x
    (values,) = float_columns([problem.sigma_x], block)
    if (is_bad := ~(np.isfinite(values) & (values >= 0))).any():
        complaint = f"--sigma-x {write(problem.sigma_x)} is negative or undefined. Correct it, or use --where."
        raise BadRowsError(block.places[is_bad], complaint)
    return values
