"""Fit a non-linear formula. At the optimum its Jacobian is a design matrix, and the linear solver gives the errors."""

from decimal import Decimal

import numpy as np
from flint import arb, arb_mat

from lsqfit.data.table import Block
from lsqfit.expressions.evaluate import exact_columns
from lsqfit.expressions.tree import ONE, Node, column, constant, minus, parameter, substituted
from lsqfit.fitting import diagnosis
from lsqfit.fitting.forms import Formula
from lsqfit.fitting.methods.robust import nonlinear_outliers
from lsqfit.fitting.passes import Observations, Rows
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.search.finish import SINGULAR
from lsqfit.fitting.search.notices import optimum_notices
from lsqfit.fitting.search.objective import Objective, Shape
from lsqfit.fitting.search.optimum import Found, find_optimum
from lsqfit.fitting.search.origin import Moved, moved
from lsqfit.fitting.solved import Solved, equation_tolerance, predictor_for
from lsqfit.fitting.statistics import Estimates, Likelihood, Sums
from lsqfit.models.curves import FormulaCurve
from lsqfit.models.equation import formula_equation, round_middle
from lsqfit.numerics import spectrum
from lsqfit.numerics.arrays import Floats, Integers, Mask
from lsqfit.numerics.gram import Gram
from lsqfit.numerics.reduce import float_gram
from lsqfit.numerics.solve import LeastSquares, solve
from lsqfit.numerics.wide import Precision, floats

_FAR = 3  # data this many ranges from zero gets an origin of its own
_BLOCK_ROWS = 1 << 16
_CLOSE = 1e-7  # residuals this small beside y keep about nine digits in float64
_EXACT_ROWS = 2000


def solve_nonlinear(rows: Rows, model: Formula, observations: Observations) -> tuple[Solved, Integers]:
    """The fit, and the places of the rows that --robust set aside."""
    problem, progress = rows.problem, rows.dataset.reading.progress
    block, y, roots = observations
    columns = {column(name): block.numbers[name] for name in problem.inputs}
    move = _moved(problem, model, next(iter(columns.values())))
    shape = Shape.of(move.formula, problem.spec.bounds)
    roots = np.ones(len(y)) if roots is None else roots
    unit = 2.0 ** min(int(np.frexp(np.abs(y * roots).max())[1]), 1000)
    objective = Objective(shape, columns, y, roots / unit)
    # A start for a moved amplitude or phase is about the old origin, and is easily found anew.
    given = {name: value for name, value in problem.spec.start.items() if name not in move.back}
    start = {place: given[each.text] for place, each in enumerate(shape.parameters) if each.text in given}

    outliers = np.zeros(len(y), bool)
    if problem.spec.robust:
        outliers = nonlinear_outliers(objective, start, progress)
        objective = objective.take(~outliers)
    found = find_optimum(objective, start, progress)
    exact = _exact_residuals(objective, found.parameters, problem.y.node, block, ~outliers)
    solved = _solved(problem, model, move, objective._replace(roots=objective.roots * unit), found, exact)
    return solved, block.places[outliers]


def _exact_residuals(objective: Objective, parameters: Floats, y: Node, block: Block, kept: Mask) -> Floats | None:
    """Residuals from the decimal text, for a small fit so close that float64 would leave them few digits."""
    shape = objective.shape
    if len(objective.y) > _EXACT_ROWS or shape.at_bounds(parameters).any():
        return None
    if np.linalg.norm(objective.residuals(parameters)) > _CLOSE * np.linalg.norm(objective.y * objective.roots):
        return None
    values = dict(zip(shape.parameters, map(constant, map(Decimal, parameters.tolist())), strict=True))
    (exact,) = exact_columns([minus(y, substituted(shape.formula, values))], block.take(kept))
    return np.array([value / exact.denominator for value in exact.integers])


def _moved(problem: Problem, model: Formula, x: Floats) -> Moved:
    low, high = float(x.min()), float(x.max())
    if len(problem.inputs) > 1 or not 0 < _FAR * (high - low) < min(abs(low), abs(high)):
        return Moved(model.formula, {})
    # Near the first row, where a decay is largest.
    origin = round_middle(low - (high - low) / 50, low + (high - low) / 50)
    return moved(model.formula, column(problem.inputs[0]), origin, problem.spec.bounds)


def _solved(
    problem: Problem, model: Formula, move: Moved, objective: Objective, found: Found, exact: Floats | None
) -> Solved:
    shape, count = objective.shape, len(found.parameters)
    names = [each.text for each in shape.parameters]
    gram, reaches = _jacobian_gram(objective, found.parameters, exact)
    solution = solve(gram.restricted(range(1, count + 1), {}))
    dof = gram.rows - solution.rank
    with Precision(solution.bits):
        # Exact residuals show the rounding of the parameters, which one more linear step takes out.
        sse = arb(gram.products[count + 2, count + 2]) / gram.denominator if exact is None else solution.sse
        sums = Sums.of(gram, count + 1, sse)
        sd = sums.residual_sd(dof)
        curve = _curve(shape, found.parameters, solution)
        tolerance = equation_tolerance(sd, float(objective.roots.max()), float(np.abs(objective.y).max()))
        equation = formula_equation(
            curve, dict(zip(names, np.abs(found.parameters * reaches).tolist(), strict=True)), tolerance
        )
        ranges = [(float(values.min()), float(values.max())) for values in objective.columns.values()]
        if solution.relations:
            scaled, notices = None, [diagnosis.dependent_parameters(names, solution)]
        else:
            offset = shape.slopes.index(ONE) if ONE in shape.slopes else None
            conditioning = spectrum.unit_conditioning(solution.products, solution.inverse, offset)
            scaled, notices = conditioning.number, diagnosis.ill_conditioned(names, conditioning, is_polynomial=False)
        estimates = _moved_back(Estimates.of(names, list(map(arb, found.parameters.tolist())), solution), move, model)
        return Solved(
            model,
            solution._replace(sse=sse),
            estimates.with_fixed(model.names, problem.spec.fix),
            sums,
            Likelihood.of(sse, gram, solution.rank, absolute=problem.has_absolute_errors),
            scaled,
            predictor_for(problem, curve, equation, ranges, sd, dof),
            [*notices, *optimum_notices(objective, found, curve, move, 0.0 if sd is None else float(sd))],
        )


def _jacobian_gram(objective: Objective, parameters: Floats, exact: Floats | None) -> tuple[Gram, Floats]:
    """The Gram of 1, the derivatives, y and the residual; and the largest size of each derivative."""
    total, reaches = None, np.zeros(len(parameters))
    for start in range(0, len(objective.y), _BLOCK_ROWS):
        part = objective.take(slice(start, start + _BLOCK_ROWS))
        residuals, jacobian = part._replace(roots=np.ones(len(part.y))).linearised(parameters)
        if exact is not None:
            residuals = exact[start : start + _BLOCK_ROWS]
        gram = float_gram([*jacobian, part.y, residuals], None if (part.roots == 1).all() else part.roots, None)
        total, reaches = total.merged(gram) if total else gram, np.maximum(reaches, np.abs(jacobian).max(axis=1))
    assert total is not None
    rounding = total.rounding._replace(relative=np.full(len(parameters) + 3, SINGULAR))
    return total._replace(rounding=rounding), reaches


def _curve(shape: Shape, parameters: Floats, solution: LeastSquares) -> FormulaCurve:
    factor = spectrum.cholesky(solution.inverse, solution.rank).astype(float)
    null_vectors = floats(arb_mat(list(solution.relations.values()))).reshape(-1, len(parameters))
    values = {each.text: value for each, value in zip(shape.parameters, parameters.tolist(), strict=True)}
    return FormulaCurve(shape.formula, values, factor, null_vectors)


def _moved_back(estimates: Estimates, move: Moved, model: Formula) -> Estimates:
    known = [name for name in model.names if name in estimates.names]
    estimates = estimates.transformed(known, [move.back.get(name, parameter(name)) for name in known])
    values = [move.wrapped(name, value) for name, value in zip(known, estimates.values, strict=True)]
    return estimates._replace(values=values)
