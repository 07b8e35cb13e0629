"""A non-linear formula on a stack of many short groups, which are searched as one array."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from lsqfit.core.solution import Batch, Notices
from lsqfit.design.problem import Problem
from lsqfit.expressions.tree import Node, column
from lsqfit.fitting.batched import FoundCurves, Stack, StackedRows, StackFit
from lsqfit.fitting.nonlinear import (
    CLOSE,
    bound_notices,
    equivalent_notice,
    main_input_first,
    move_for,
    rounded_equation,
    start_of,
)
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.linalg.batched import BatchedQR
from lsqfit.model.curves import FormulaCurve
from lsqfit.model.equation import ALL_DIGITS, digits_needed, equation_tolerance, formula_equations
from lsqfit.optimize.diagnose import may_have_a_pole
from lsqfit.optimize.minimum import Minima, attempts, find_minima
from lsqfit.optimize.multistart import suits_one_multistart
from lsqfit.optimize.problem import Objective, SeparableModel, squares
from lsqfit.optimize.reparameterize import Moved, is_far
from lsqfit.read import threads

_DRAWS_AT_ONCE = 14_000  # at least. On smaller parts, threads only wait for each other


def solve_nonlinear_stack(problem: Problem, stack: Stack, rows: StackedRows, jobs: int | None) -> StackFit | None:
    """Groups whose answer is in any doubt are left for the full search, one at a time."""
    move, inputs = move_for(problem, np.zeros(1), np.zeros(1)), {name: rows.numbers[name] for name in problem.inputs}
    model = SeparableModel.of(move.formula, problem.spec.bounds)
    columns = {column(name): inputs[name] for name in main_input_first(inputs)}
    plain = Objective(model, columns, rows.y, rows.sqrt_weights)
    if not suits_one_multistart(plain) or (needs_an_origin := _needs_an_origin(problem, plain)).all():
        return None
    units = np.abs(rows.y * rows.sqrt_weights).max(axis=1, keepdims=True)
    scaled = plain._replace(sqrt_weights=rows.sqrt_weights / units).sorted()
    found = _searched(scaled, start_of(problem, model, move), jobs)
    is_certain = found.is_certain & ~needs_an_origin & ~may_have_a_pole(plain, found.parameters)

    def completed(batch: Batch, kept: Integers) -> Batch:
        if problem.spec.errors != "classical":
            arrays = np.stack([scaled.y, scaled.sqrt_weights, *scaled.columns.values()], axis=1)[kept]
            batch = batch._replace(objective=partial(_unspilled, model, [*scaled.columns], stack.spill.put(arrays)))
        return batch.with_notices(_notices(model, move, found.parameters[kept], found.equivalents[kept]))

    return StackFit(problem, rows, *_at_the_minima(plain, found.parameters), completed).only(is_certain)


def _searched(objective: Objective, start: Mapping[int, float], jobs: int | None) -> Minima:
    """A part of the groups on each thread. What a little effort leaves in doubt gets more."""
    size = (len(objective.y), len(objective.model.parameters))
    found = Minima(np.full(size, np.nan), np.full(size, np.nan), np.zeros(size[0], bool))
    for attempt in attempts(objective.model):
        if not len(groups := np.flatnonzero(~found.is_certain)):
            break
        parts = np.array_split(groups, max(1, len(groups) * attempt.effort.draws // _DRAWS_AT_ONCE))
        tasks = (partial(find_minima, objective.of_groups(part), start, attempt) for part in parts)
        for part, minima in zip(parts, threads.in_order(tasks, jobs), strict=True):
            found.parameters[part], found.equivalents[part], found.is_certain[part] = minima
    return found


def _needs_an_origin(problem: Problem, objective: Objective) -> Mask:
    """Such a group gets a formula of its own."""
    low, high = objective.x.min(axis=1), objective.x.max(axis=1)
    far: Mask = is_far(low, high)
    return far & bool(move_for(problem, low[far], high[far]).back)


def _unspilled(model: SeparableModel, inputs: Sequence[Node], spilled: Any) -> Objective:
    """`spilled` is indexed by group, and then holds y, the weights and the inputs."""
    y, sqrt_weights, *columns = spilled[:].swapaxes(0, 1)
    return Objective(model, dict(zip(inputs, columns, strict=True)), y, sqrt_weights)


def _at_the_minima(plain: Objective, parameters: Floats) -> tuple[BatchedQR, FoundCurves]:
    """The Jacobian there is a design matrix, whose constant column, if any, goes first."""
    model = plain.model
    order = sorted(range(len(model.parameters)), key=lambda place: place != model.offset)
    names, values = [model.parameters[place].text for place in order], parameters[:, order]
    residuals, jacobian = plain.unweighted().linearised(parameters)
    sse, reaches = squares(residuals * plain.sqrt_weights), np.abs(jacobian).max(axis=2)[:, order]
    solution = BatchedQR.of(
        [jacobian[:, place] * plain.sqrt_weights for place in order], residuals * plain.sqrt_weights
    )
    tolerance = equation_tolerance(
        np.sqrt(sse / plain.dof), plain.sqrt_weights.max(axis=1), np.abs(plain.y).max(axis=1)
    )
    digits = digits_needed(np.abs(values) * reaches, tolerance[:, None] / 2 / len(names))
    # A closer fit needs the residuals of its decimal text.
    is_plain = (sse > CLOSE**2 * plain.size()) & (digits < ALL_DIGITS).all(axis=1)
    curve = partial(_curve, model.formula, names, values, solution.inverse, reaches, tolerance)
    found = FoundCurves(
        names,
        values,
        sse,
        plain.y - residuals,
        None,
        False,
        model.offset is not None,
        is_plain,
        lambda kept: formula_equations(model.formula, names, values[kept], digits[kept]),
        curve,
    )
    return solution, found


def _notices(model: SeparableModel, move: Moved, parameters: Floats, equivalents: Floats) -> Notices:
    found = {
        place: bound_notices(model, parameters[place])
        for place in np.flatnonzero(model.at_bounds(parameters).any(axis=1)).tolist()
    }
    for place in np.flatnonzero(np.isfinite(equivalents.sum(axis=1))).tolist():
        found.setdefault(place, []).append(equivalent_notice(model, equivalents[place], move))
    return found


def _curve(
    formula: Node, names: Sequence[str], values: Floats, factors: Floats, reaches: Floats, tolerance: Floats, group: int
) -> tuple[FormulaCurve, Node]:
    own = dict(zip(names, values[group].tolist(), strict=True))
    curve = FormulaCurve(formula, own, factors[group], np.zeros((0, len(names))))
    return curve, rounded_equation(curve, reaches[group], float(tolerance[group]))
