"""At a formula's optimum its Jacobian is a design matrix, and the linear solver gives the errors."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat, fmpz, fmpz_mat

from lsqfit.data.table import Block
from lsqfit.expressions.evaluate import evaluate_wide, exact_columns
from lsqfit.expressions.tree import ONE, Node, constant, minus, substituted, times
from lsqfit.fitting import diagnosis
from lsqfit.fitting.alone import FoundCurve, batch_alone, equation_tolerance
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.search.finish import SINGULAR
from lsqfit.fitting.search.gaps import Step
from lsqfit.fitting.search.notices import optimum_notices
from lsqfit.fitting.search.objective import Objective, Shape
from lsqfit.fitting.search.optimum import BestFit
from lsqfit.fitting.search.origin import Moved
from lsqfit.fitting.search.setting import Setting
from lsqfit.fitting.solved import Batch
from lsqfit.fitting.statistics import Sums
from lsqfit.models.curves import FormulaCurve
from lsqfit.models.equation import formula_equation
from lsqfit.numerics import spectrum
from lsqfit.numerics.arrays import Floats, Objects
from lsqfit.numerics.gram import Gram
from lsqfit.numerics.reduce import float_gram
from lsqfit.numerics.solve import LeastSquares, solve
from lsqfit.numerics.wide import Precision, floats
from lsqfit.results.base import Key

_CLOSE = 1e-7  # residuals this small beside y keep about nine digits in float64
_EXACT_ROWS = 2000
_GRAM_ROWS = 1 << 16


def _exact_residuals(objective: Objective, parameters: Floats, y: Node, block: Block) -> Floats | None:
    """Residuals from the decimal text, for a small fit so close that float64 would leave them few digits."""
    shape = objective.shape
    if len(objective.y) > _EXACT_ROWS or shape.at_bounds(parameters).any():
        return None
    if np.linalg.norm(objective.residuals(parameters)) > _CLOSE * np.linalg.norm(objective.y * objective.roots):
        return None
    values = dict(zip(shape.parameters, map(constant, map(Decimal, parameters.tolist())), strict=True))
    (exact,) = exact_columns([minus(y, substituted(shape.formula, values))], block)
    return np.array([value / exact.denominator for value in exact.integers])


def tangent_batch(problem: Problem, key: Key, setting: Setting, found: BestFit, block: Block) -> Batch:
    """`block` holds the rows of the setting's objective."""
    objective, unit, move, _ = setting
    shape, count = objective.shape, len(found.parameters)
    names = [each.text for each in shape.parameters]
    exact = None if found.pins or found.steps else _exact_residuals(objective, found.parameters, problem.y.node, block)
    tangent_of = partial(_Tangent.of, found.parameters, unit)
    gram, reaches = (
        objective.fold(tangent_of, _Tangent.merged, _GRAM_ROWS) if exact is None else tangent_of(objective, exact)
    )
    gram = _with_steps(gram, found.steps, 1.0 if problem.has_absolute_errors else found.variance * unit**2)
    solution = solve(gram.restricted(range(1, count + 1), {}))
    objective = objective._replace(roots=objective.roots * unit, source=None)
    with Precision(solution.bits):
        # Exact residuals show the rounding of the parameters, which one more linear step takes out.
        sse = arb(gram.products[count + 2, count + 2]) / gram.denominator if exact is None else solution.sse
        sd = float((sse / (gram.rows - solution.rank)).sqrt())
        curve = _curve(shape, found.parameters, solution)
        tolerance = equation_tolerance(sd, float(objective.roots.max()), float(np.abs(objective.y).max()))
        sizes = np.abs(found.parameters * reaches)
        for step in found.steps:  # rounding must leave it in its gap
            sizes[step.place] += abs(found.parameters[step.place]) * 100 * tolerance / step.gap
        equation = formula_equation(curve, dict(zip(names, sizes.tolist(), strict=True)), tolerance)
        ranges = [(float(values.min()), float(values.max())) for values in objective.columns.values()]
        offset = shape.slopes.index(ONE) if ONE in shape.slopes else None
        if solution.relations:
            scaled, notices = None, [diagnosis.dependent_parameters(names, solution)]
        else:
            conditioning = spectrum.unit_conditioning(solution.products, solution.inverse, offset)
            scaled, notices = conditioning.number, diagnosis.ill_conditioned(names, conditioning, is_polynomial=False)
        notices += optimum_notices(objective, found, curve, move, sd if sd > 0 else 0.0)

        def factor() -> Objects:
            return spectrum.cholesky(solution.inverse, solution.rank)

        at_optimum = solution._replace(estimates=list(map(arb, found.parameters.tolist())))
        batch = batch_alone(
            problem,
            key,
            gram,
            at_optimum,
            Sums.of(gram, count + 1, sse),
            FoundCurve(problem.model, names, curve, equation, ranges, factor, offset, scaled),
        )
        coefficients = {
            **batch.coefficients,
            **_moved_back(move, dict(zip(shape.parameters, at_optimum.estimates, strict=True))),
        }
        return batch._replace(coefficients=coefficients, notices={0: notices})


class _Tangent(NamedTuple):
    gram: Gram  # of 1, the derivatives, y and the residual
    reaches: Floats  # the largest size of each derivative

    @staticmethod
    def of(parameters: Floats, unit: float, part: Objective, exact: Floats | None = None) -> "_Tangent":
        (residuals, jacobian), roots = part.unweighted().linearised(parameters), part.roots * unit
        columns = [*jacobian, part.y, residuals if exact is None else exact]
        gram = float_gram(columns, None if (roots == 1).all() else roots, None)
        rounding = gram.rounding._replace(relative=np.full(len(parameters) + 3, SINGULAR))
        return _Tangent(gram._replace(rounding=rounding), np.abs(jacobian).max(axis=1))

    def merged(self, other: "_Tangent") -> "_Tangent":
        return _Tangent(self.gram.merged(other.gram), np.maximum(self.reaches, other.reaches))


def _with_steps(gram: Gram, steps: Sequence[Step], variance: float) -> Gram:
    """No derivative shows what the data says of a step's place. Add as much as gives it its standard error."""
    for step in steps:
        numerator, denominator = float(variance / step.std_error**2).as_integer_ratio()
        products = fmpz_mat(gram.width + 1, gram.width + 1)
        products[1 + step.place, 1 + step.place] = numerator
        gram = gram.merged(Gram(products, fmpz(denominator), 0, 0.0, gram.rounding))
    return gram


def _curve(shape: Shape, parameters: Floats, solution: LeastSquares) -> FormulaCurve:
    factor = spectrum.cholesky(solution.inverse, solution.rank).astype(float)
    null_vectors = floats(arb_mat(list(solution.relations.values()))).reshape(-1, len(parameters))
    values = {each.text: value for each, value in zip(shape.parameters, parameters.tolist(), strict=True)}
    return FormulaCurve(shape.formula, values, factor, null_vectors)


def _moved_back(move: Moved, values: Mapping[Node, arb]) -> dict[str, Node]:
    """The user's parameters in terms of the moved ones, less the whole turns that bring a phase within ±π."""
    found = dict(move.back)
    for name in move.phases:
        (phase,) = evaluate_wide([found[name]], values)
        turns = (phase / (2 * arb.pi()) + 0.5).mid().floor().unique_fmpz()
        found[name] = minus(found[name], times(constant(2 * int(turns)), Node("pi")))
    return found
