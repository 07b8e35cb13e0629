"""Fit a non-linear formula: pose its rows to the optimiser, and report the minimum that comes back.

There the Jacobian is a design matrix, so the linear solver gives the errors.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat, fmpz, fmpz_mat

from lsqfit.core.kept_rows import KeptRows
from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.sample import Sample
from lsqfit.core.solution import Batch, FittedCurve, Solved
from lsqfit.core.statistics import Sums
from lsqfit.design.faults import BadRowsError
from lsqfit.design.problem import Problem, terms_of
from lsqfit.errors import listing
from lsqfit.expressions.evaluate import Points, evaluate_wide, exact_columns, float_columns
from lsqfit.expressions.tree import Node, column, constant, in_order, minus, substituted, times
from lsqfit.expressions.write import write
from lsqfit.fitting.linear import wide_solution
from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.conditioning import cholesky
from lsqfit.linalg.exact import Exact
from lsqfit.linalg.gram import Gram
from lsqfit.linalg.precision import Precision, floats, number
from lsqfit.linalg.reduce import float_gram
from lsqfit.linalg.solve import LeastSquares, solve
from lsqfit.model.curves import FormulaCurve
from lsqfit.model.equation import equation_tolerance, formula_equation
from lsqfit.optimize.breakpoints import Jump, information
from lsqfit.optimize.diagnose import UndefinedError, least_undefined, pole, undefined_rows
from lsqfit.optimize.minimum import Minimum, find_minimum
from lsqfit.optimize.problem import Objective, SeparableModel, Stream, squares
from lsqfit.optimize.reparameterize import ORIGIN, Moved, moved, origin_of, without_cancellation
from lsqfit.read.table import Block
from lsqfit.results.base import Key, Notice

CLOSE = 1e-7  # residuals this small beside y keep about nine digits in float64
_EXACT_ROWS = 2000
_GRAM_ROWS = 1 << 16
_JACOBIAN_ROUNDING = 1e-12  # relative; columns that differ by less count as dependent
_NO_ACCOUNT = "Standard errors take no account of that."


def fit_nonlinear(passes: Passes) -> Solved:
    return Solved.of(passes.each_group(passes.fold(Sample.for_search), partial(_fit_group, passes)))


def _fit_group(passes: Passes, key: Key, sample: Sample) -> Batch:
    rows = sample.observations()
    setting = Setting.of(passes.problem, rows).streamed(passes, key, sample)
    with blaming_rows(passes, key, setting, rows):
        found = find_minimum(setting.objective, setting.start, passes.dataset.reading.progress)
    batch = batch_at_minimum(passes.problem, key, setting, found, rows)
    if not sample.is_whole:
        return batch
    return batch._replace(kept_rows=KeptRows.of(passes.problem, rows), objective=setting.objective.in_memory)


class Setting(NamedTuple):
    """A group's rows as the optimiser takes them: about a good origin, with scaled weights, and sorted."""

    objective: Objective
    objective_of: Callable[[Observations], Objective]  # the same for any rows, in their own order
    unit: float  # by which the weights are divided
    move: Moved
    start: dict[int, float]

    @staticmethod
    def of(problem: Problem, rows: Observations) -> Setting:
        low, high = range_of_x(problem, rows)
        move = move_for(problem, np.array([low]), np.array([high])).at(origin_of(low, high))
        return Setting.about(problem, rows, move, inputs_of(problem, rows), unit_of(rows))

    @staticmethod
    def about(problem: Problem, rows: Observations, move: Moved, inputs: Mapping[Node, Node], unit: float) -> Setting:
        """With the formula, the inputs and the unit given. `inputs` are as from `inputs_of`."""
        tests = {node: name for name, node in inputs.items() if name is not ORIGIN}
        model = SeparableModel.of(substituted(move.formula, tests), problem.spec.bounds)
        objective_of = partial(_objective_of, model, inputs, unit)
        return Setting(objective_of(rows).sorted(), objective_of, unit, move, start_of(problem, model, move))

    def posed_as(self, objective_of: Callable[[Observations], Objective], rows: Observations) -> Setting:
        """With another objective for the same formula, such as the rows' distances or their deviances."""
        return self._replace(objective=objective_of(rows).sorted(), objective_of=objective_of)

    def streamed(self, passes: Passes, key: Key, sample: Sample) -> Setting:
        """With its sums running over all the group's rows, here or on Dask, if it holds only a sample of them."""
        if sample.is_whole:
            return self

        objective_of = self.objective_of  # unlike `self`, this holds no rows to be sent to Dask's workers

        def fold(summary_of: Callable[[Objective], Any], merge: Callable[[Any, Any], Any]) -> Any:
            @np.errstate(all="ignore")  # each thread has its own setting
            def folded(rows: Observations) -> _Folded:
                return _Folded(summary_of(objective_of(rows)), merge)

            return passes.fold_one(key, folded).value

        stream = Stream(sample.rows, float(self.objective.size()) * sample.rows / self.objective.length, fold)
        return self._replace(objective=self.objective._replace(stream=stream))


class _Folded(NamedTuple):
    """Any value, with the function that merges two of its kind."""

    value: Any
    merge: Callable[[Any, Any], Any]

    def merged(self, other: _Folded) -> _Folded:
        return _Folded(self.merge(self.value, other.value), self.merge)


def _objective_of(model: SeparableModel, inputs: Mapping[Node, Node], unit: float, rows: Observations) -> Objective:
    columns = dict(zip(inputs, float_columns(list(inputs.values()), rows.block), strict=True))
    return Objective(model, columns, rows.y, rows.sqrt_weights_or_ones / unit)


def inputs_of(problem: Problem, rows: Observations) -> dict[Node, Node]:
    """The objective's columns, and what each holds. A test of text, such as state == "treated", is one of 0 and 1."""
    tests = [node for node in in_order(*terms_of(problem.model)) if any(each.op == "label" for each in node.args)]
    names = main_input_first({name: rows.block.numbers[name] for name in problem.inputs})
    return {column(name): column(name) for name in names} | {column(write(each)): each for each in tests}


def main_input_first(inputs: Mapping[str, Floats]) -> list[str]:
    """The search looks for features along the first input. That should be the time, say, and not the dose."""
    if len(inputs) == 1:
        return list(inputs)
    return sorted(inputs, key=lambda name: -np.count_nonzero(np.diff(np.sort(inputs[name]))))


def range_of_x(problem: Problem, rows: Observations) -> tuple[float, float]:
    x = rows.block.numbers[problem.inputs[0]] if problem.inputs else np.zeros(1)
    return float(x.min()), float(x.max())


def move_for(problem: Problem, low: Floats, high: Floats) -> Moved:
    """The formula in the form that is best to compute, where its input has these ranges in the groups."""
    formula = without_cancellation(*terms_of(problem.model))
    if len(problem.inputs) != 1:
        return Moved(formula, {})
    shared = () if problem.shares_all else problem.spec.share
    return moved(formula, column(problem.inputs[0]), low, high, held=[*problem.spec.bounds, *shared])


def unit_of(observations: Observations) -> float:
    """A power of two near the largest weighted y."""
    largest = np.abs(observations.y * observations.sqrt_weights_or_ones).max()
    return 2.0 ** min(int(np.frexp(largest)[1]), 1000)


def start_of(problem: Problem, model: SeparableModel, move: Moved) -> dict[int, float]:
    """By place. A start for a moved amplitude or phase is about the old origin, and is easily found anew."""
    given = {name: value for name, value in problem.spec.start.items() if name not in move.back}
    return {place: given[each.text] for place, each in enumerate(model.parameters) if each.text in given}


@contextmanager
def blaming_rows(passes: Passes, key: Key, setting: Setting, rows: Observations) -> Iterator[None]:
    """Around a search. If it finds the formula undefined, the error names the rows at fault, if any are."""
    try:
        yield
    except UndefinedError:
        blame_rows(passes, key, setting, rows)
        raise


def blame_rows(passes: Passes, key: Key, setting: Setting, rows: Observations) -> None:
    """Raise an error that names the rows on which the formula is undefined, if there are any."""
    check = partial(_defined_rows, setting.objective_of, least_undefined(setting.objective))
    check(rows)
    if setting.objective.stream:
        passes.fold_one(key, check)


def _defined_rows(objective_of: Callable[[Observations], Objective], parameters: Floats, rows: Observations) -> int:
    """Their count, since a pass takes a group that adds up to nothing for one without rows."""
    if fault := undefined_rows(objective_of(rows), parameters):
        is_bad, complaint = fault
        raise BadRowsError(rows.block.places[is_bad], complaint)
    return len(rows.y)


def batch_at_minimum(problem: Problem, key: Key, setting: Setting, found: Minimum, rows: Observations) -> Batch:
    """The batch of one group. `rows` are those that the setting holds in memory."""
    objective, unit, move, block = setting.objective, setting.unit, setting.move, rows.block
    model, count = objective.model, len(found.parameters)
    names = [each.text for each in model.parameters]
    exact = _exact_residuals(problem, setting, found, block)
    if exact is None:
        tangent = objective.fold(partial(Tangent.of, found.parameters, unit), Tangent.merged, _GRAM_ROWS)
    else:
        tangent = Tangent.of(found.parameters, unit, setting.objective_of(rows), exact)
    tangent = tangent._replace(gram=problem.with_complement(key, tangent.gram))
    variance = 1.0 if problem.has_absolute_errors else tangent.variance()
    gram = _plus_products(tangent.gram, variance * information(objective, found.parameters, found.jumps))
    solution = solve(gram.restricted(range(1, count + 1)))
    objective = objective._replace(sqrt_weights=objective.sqrt_weights * unit, stream=None)
    with Precision(solution.bits):
        # Exact residuals show the rounding of the parameters, which one more linear step takes out.
        sse = arb(gram.products[count + 2, count + 2]) / gram.denominator if exact is None else solution.sse
        sd = float((sse / (gram.rows - solution.rank)).sqrt())
        curve = _curve(model, found.parameters, solution)
        notices = [_dependent_parameters(names, solution)] if solution.relations else []
        notices += _minimum_notices(objective, found, curve, move, sd if sd > 0 else 0.0)
        curve = curve._replace(formula=move.formula)
        tolerance = equation_tolerance(sd, float(objective.sqrt_weights.max()), float(np.abs(objective.y).max()))
        equation = rounded_equation(curve, tangent.reaches, tolerance, found.jumps)
        ranges = {name: (float(block.numbers[name].min()), float(block.numbers[name].max())) for name in problem.inputs}
        factor = partial(cholesky, solution.inverse, solution.rank)
        at_optimum = solution._replace(estimates=list(map(arb, found.parameters.tolist())))
        wide = wide_solution(names, gram, at_optimum, Sums.of(gram, count + 1, sse), factor, constant=model.offset)
        batch = Batch.single(problem, key, problem.model, wide, FittedCurve(curve, equation, ranges))
        back = _moved_back(move, dict(zip(model.parameters, at_optimum.estimates, strict=True)))
        return batch._replace(coefficients={**batch.coefficients, **back}).with_notices({0: notices})


class Tangent(NamedTuple):
    """The linear problem at a minimum, summed over some rows."""

    gram: Gram  # of 1, the derivatives, y and the residual
    reaches: Floats  # the largest size of each derivative

    @staticmethod
    def of(parameters: Floats, unit: float, part: Objective, exact: Floats | None = None) -> Tangent:
        (residuals, jacobian), sqrt_weights = part.unweighted().linearised(parameters), part.sqrt_weights * unit
        columns = [*jacobian, part.y, residuals if exact is None else exact]
        gram = float_gram(columns, None if (sqrt_weights == 1).all() else sqrt_weights)
        rounding = gram.rounding._replace(relative=np.full(len(parameters) + 3, _JACOBIAN_ROUNDING))
        return Tangent(gram._replace(rounding=rounding), np.abs(jacobian).max(axis=1))

    def variance(self) -> float:
        last, dof = self.gram.width, max(1, self.gram.rows - len(self.reaches))
        return float(arb(self.gram.products[last, last]) / self.gram.denominator / dof)

    def merged(self, other: Tangent) -> Tangent:
        return Tangent(self.gram.merged(other.gram), np.maximum(self.reaches, other.reaches))


def _exact_residuals(problem: Problem, setting: Setting, found: Minimum, block: Block) -> Floats | None:
    """Residuals from the decimal text, for a small fit so close that float64 would leave them few digits."""
    objective, parameters = setting.objective, found.parameters
    if objective.length > _EXACT_ROWS or objective.model.at_bounds(parameters).any() or found.active or found.jumps:
        return None
    if squares(objective.residuals(parameters)) > CLOSE**2 * objective.size():
        return None
    values = dict(zip(objective.model.parameters, map(constant, map(Decimal, parameters.tolist())), strict=True))
    (exact,) = exact_columns([minus(problem.y.node, substituted(setting.move.formula, values))], block)
    return exact.floats()


def _plus_products(gram: Gram, products: Floats) -> Gram:
    """Add to the products of the derivatives."""
    if not products.any():
        return gram
    exact = Exact.of_floats(np.pad(products, (1, 2)).ravel())
    added = fmpz_mat(gram.width + 1, gram.width + 1, list(exact.integers))
    return gram.merged(Gram.of(added, fmpz(exact.denominator), 0, 0.0, gram.rounding))


def _curve(model: SeparableModel, parameters: Floats, solution: LeastSquares) -> FormulaCurve:
    factor = cholesky(solution.inverse, solution.rank).astype(float)
    null_vectors = floats(arb_mat(list(solution.relations.values()))).reshape(-1, len(parameters))
    values = {each.text: value for each, value in zip(model.parameters, parameters.tolist(), strict=True)}
    return FormulaCurve(model.formula, values, factor, null_vectors)


def rounded_equation(curve: FormulaCurve, reaches: Floats, tolerance: float, jumps: Sequence[Jump] = ()) -> Node:
    """`reaches` holds the largest size of each derivative on the data."""
    slopes = reaches.copy()
    for jump in jumps:  # rounding must leave it in its gap
        slopes[jump.place] += 100 * tolerance / jump.gap
    sizes = {
        name: abs(value * slope) for (name, value), slope in zip(curve.values.items(), slopes.tolist(), strict=True)
    }
    return formula_equation(curve, sizes, tolerance)


def _moved_back(move: Moved, values: Mapping[Node, arb]) -> dict[str, Node]:
    """The user's parameters in terms of the moved ones, less the whole turns that bring a phase within ±π."""
    found = dict(move.back)
    for name in move.phases:
        (phase,) = evaluate_wide([found[name]], values)
        turns = (phase / (2 * arb.pi()) + 0.5).mid().floor().unique_fmpz()
        found[name] = minus(found[name], times(constant(2 * int(turns)), Node("pi")))
    return found


def _dependent_parameters(names: Sequence[str], solution: LeastSquares) -> Notice:
    vectors: list[list[arb]] = list(solution.relations.values())
    groups = [[name for name, entry in zip(names, vector, strict=True) if not entry.is_zero()] for vector in vectors]
    causes = [
        f"{listing(group)} {'cannot be told apart' if group[1:] else 'has no effect on the curve'}" for group in groups
    ]
    return Notice(
        "rank-deficient",
        f"In this data, {'; '.join(causes)}. Other values fit equally well, so these get no standard errors. "
        "Hold one with --fix, or simplify the formula.",
    )


def _minimum_notices(
    objective: Objective, found: Minimum, curve: FormulaCurve, move: Moved, sd: float
) -> Iterator[Notice]:
    model = objective.model
    yield from bound_notices(model, found.parameters)
    if edges := [write(each.node) for each in found.active if each.is_edge]:
        where = f"where {listing(list(dict.fromkeys(edges)))} reaches 0"
        yield Notice("bound-active", f"The fit stops at the edge of the formula's domain, {where}. {_NO_ACCOUNT}")
    if found.start_overruled:
        yield Notice(
            "start-overruled",
            "The --start values lead to a worse fit than this one, or to none. To stay near them, give --bounds.",
        )
    if (place := pole(objective, found.parameters)) is not None:
        where = f"{next(iter(objective.columns)).text} = {place:.5g}"
        yield Notice("pole", f"The curve goes to infinity between the data points, at {where}. Check the model.")
    if found.equivalent is not None:
        yield equivalent_notice(model, found.equivalent, move)
    points = _probe_points(objective)
    best = curve.evaluate(points)
    for rival in found.rivals:
        if found.jumps and all(jump.low <= rival[jump.place] <= jump.high for jump in found.jumps):
            continue  # the jumps' errors already allow for it
        values = dict(zip(curve.values, rival.tolist(), strict=True))
        gaps = np.abs(curve._replace(values=values).evaluate(points).value - best.value)
        # Within one basin, a fit that is as good stays within two standard errors.
        if (gaps > 5 * sd * best.spread + sd / objective.sqrt_weights.max() + 1e-9 * np.abs(objective.y).max()).any():
            yield Notice(
                "rival-minimum",
                f"Another minimum fits about as well but predicts differently: {_settings(model, rival, move, 10)}. "
                "The data cannot choose between them; --bounds can.",
            )
            break


def bound_notices(model: SeparableModel, parameters: Floats) -> list[Notice]:
    places = np.flatnonzero(model.at_bounds(parameters))
    held = listing([f"{model.parameters[place].text} = {parameters[place]:g}" for place in places])
    return [Notice("bound-active", f"The fit stops at its bounds, {held}. {_NO_ACCOUNT}")] if held else []


def equivalent_notice(model: SeparableModel, equivalent: Floats, move: Moved) -> Notice:
    return Notice(
        "rival-minimum",
        f"Other parameters give the very same curve: {_settings(model, equivalent, move, 6)}. "
        "No data can choose between them; --start or --bounds can.",
    )


def _settings(model: SeparableModel, parameters: Floats, move: Moved, digits: int) -> str:
    """Names and values, about the user's origin."""
    moved = dict(zip(model.parameters, map(arb, parameters.tolist()), strict=True))
    values = evaluate_wide([move.back.get(each.text, each) for each in moved], moved)
    return ", ".join(
        f"{each.text} = {number(move.wrapped(each.text, value)):.{digits}g}"
        for each, value in zip(moved, values, strict=True)
    )


def _probe_points(objective: Objective) -> Points:
    """Some of the rows and, for a single input, places between them."""
    sample = objective.thinned(1000)
    numbers = {name.text: values for name, values in sample.columns.items()}
    if len(numbers) == 1:
        numbers = {name: np.concatenate([x, np.linspace(x.min(), x.max(), 499)]) for name, x in numbers.items()}
    return Points(numbers)
