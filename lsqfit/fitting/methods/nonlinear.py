"""Fit a non-linear formula. At the optimum its Jacobian is a design matrix, and the linear solver gives the errors."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat

from lsqfit.data.table import Block
from lsqfit.errors import UsageError
from lsqfit.expressions.evaluate import evaluate_wide, exact_columns
from lsqfit.expressions.tree import ONE, Node, column, constant, minus, substituted, times
from lsqfit.fitting import diagnosis
from lsqfit.fitting.alone import FoundCurve, batch_alone, equation_tolerance
from lsqfit.fitting.forms import Formula
from lsqfit.fitting.held import Held
from lsqfit.fitting.observations import Observations
from lsqfit.fitting.passes import Passes
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.search.finish import SINGULAR
from lsqfit.fitting.search.notices import optimum_notices
from lsqfit.fitting.search.objective import Objective, Shape
from lsqfit.fitting.search.optimum import Found, find_optimum
from lsqfit.fitting.search.origin import Moved, moved
from lsqfit.fitting.solved import Batch, Solved
from lsqfit.fitting.statistics import Sums
from lsqfit.models.curves import FormulaCurve
from lsqfit.models.equation import formula_equation, round_middle
from lsqfit.numerics import spectrum
from lsqfit.numerics.arrays import Floats, Objects
from lsqfit.numerics.gram import Gram
from lsqfit.numerics.reduce import float_gram
from lsqfit.numerics.solve import LeastSquares, solve
from lsqfit.numerics.wide import Precision, floats
from lsqfit.results.base import Key

_FAR = 3  # data this many ranges from zero gets an origin of its own
_BLOCK_ROWS = 1 << 16
_CLOSE = 1e-7  # residuals this small beside y keep about nine digits in float64
_EXACT_ROWS = 2000


class Setting(NamedTuple):
    """A group's rows, as the search takes them."""

    objective: Objective  # with its weights over `unit`
    unit: float
    move: Moved
    start: dict[int, float]


def fit_nonlinear(passes: Passes) -> Solved:
    if passes.dataset.reading.scheduler:
        raise UsageError("--scheduler runs linear fits only: non-linear fits need their rows in one place.")
    return Solved.of(passes.each_group(passes.fold(Held.of), lambda key, held: _fitted(passes, key, held.whole())))


def setting_of(problem: Problem, observations: Observations) -> Setting:
    block, y, roots = observations
    assert isinstance(problem.model, Formula)
    columns = {column(name): block.numbers[name] for name in problem.inputs}
    move = _moved(problem, problem.model, next(iter(columns.values())))
    shape = Shape.of(move.formula, problem.spec.bounds)
    roots = np.ones(len(y)) if roots is None else roots
    unit = 2.0 ** min(int(np.frexp(np.abs(y * roots).max())[1]), 1000)
    # A start for a moved amplitude or phase is about the old origin, and is easily found anew.
    given = {name: value for name, value in problem.spec.start.items() if name not in move.back}
    start = {place: given[each.text] for place, each in enumerate(shape.parameters) if each.text in given}
    return Setting(Objective(shape, columns, y, roots / unit), unit, move, start)


def _fitted(passes: Passes, key: Key, observations: Observations) -> Batch:
    problem = passes.problem
    objective, unit, move, start = setting_of(problem, observations)
    found = find_optimum(objective, start, passes.dataset.reading.progress)
    exact = _exact_residuals(objective, found.parameters, problem.y.node, observations.block)
    batch = _solved(problem, key, move, objective._replace(roots=objective.roots * unit), found, exact)
    return batch._replace(evidence=observations)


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


def _moved(problem: Problem, model: Formula, x: Floats) -> Moved:
    low, high = float(x.min()), float(x.max())
    if len(problem.inputs) > 1 or not 0 < _FAR * (high - low) < min(abs(low), abs(high)):
        return Moved(model.formula, {})
    # Near the first row, where a decay is largest.
    origin = round_middle(low - (high - low) / 50, low + (high - low) / 50)
    return moved(model.formula, column(problem.inputs[0]), origin, problem.spec.bounds)


def _solved(problem: Problem, key: Key, move: Moved, objective: Objective, found: Found, exact: Floats | None) -> Batch:
    shape, count = objective.shape, len(found.parameters)
    names = [each.text for each in shape.parameters]
    gram, reaches = _jacobian_gram(objective, found.parameters, exact)
    solution = solve(gram.restricted(range(1, count + 1), {}))
    with Precision(solution.bits):
        # Exact residuals show the rounding of the parameters, which one more linear step takes out.
        sse = arb(gram.products[count + 2, count + 2]) / gram.denominator if exact is None else solution.sse
        sd = float((sse / (gram.rows - solution.rank)).sqrt())
        curve = _curve(shape, found.parameters, solution)
        tolerance = equation_tolerance(sd, float(objective.roots.max()), float(np.abs(objective.y).max()))
        equation = formula_equation(
            curve, dict(zip(names, np.abs(found.parameters * reaches).tolist(), strict=True)), tolerance
        )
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


def _moved_back(move: Moved, values: Mapping[Node, arb]) -> dict[str, Node]:
    """The user's parameters in terms of the moved ones, less the whole turns that bring a phase within ±π."""
    found = dict(move.back)
    for name in move.phases:
        (phase,) = evaluate_wide([found[name]], values)
        turns = (phase / (2 * arb.pi()) + 0.5).mid().floor().unique_fmpz()
        found[name] = minus(found[name], times(constant(2 * int(turns)), Node("pi")))
    return found
