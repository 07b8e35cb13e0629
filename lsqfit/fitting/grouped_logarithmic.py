"""--model exp and power, for a stack of many short groups."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lsqfit.core.solution import Batch
from lsqfit.core.statistics import Sums
from lsqfit.design.problem import Problem
from lsqfit.expressions.tree import Node
from lsqfit.fitting.batched import Stack, StackedRows, StackFit, solve_linear_stack
from lsqfit.fitting.logarithmic import as_fit_of_y, log_tolerance, with_sums_of_y
from lsqfit.linalg.arrays import Floats, Integers
from lsqfit.model.curves import Curve, LinearCurve
from lsqfit.model.equation import log_equation, log_equations, needs_a_centre
from lsqfit.model.response import LogResponse

_LARGEST = 1e100  # of a weighted y, and of its inverse: their squares stay within float64


def solve_logarithmic_stack(problem: Problem, stack: Stack, rows: StackedRows) -> StackFit:
    """A group with a y of 0 or below is left for the ordinary method."""
    response, weighting = LogResponse(1), problem.weighting
    roots = weighting.on_fitted_scale(response, rows.sqrt_weights, rows.y) if weighting else rows.sqrt_weights
    logs = rows._replace(y=response.link(rows.y), sqrt_weights=roots)
    fit = solve_linear_stack(problem._replace(model=problem.linear._replace(response=response)), stack, logs)

    (term,), line, is_real = problem.linear.design.terms, fit.found.values, rows.sqrt_weights > 0
    reaches = np.abs(line[:, 1]) * np.abs(rows.values_of([term])[0]).max(axis=1)
    sd = np.sqrt(fit.found.sse / (stack.sizes - 2))
    tolerance = log_tolerance(sd, rows.y.min(axis=1), rows.y.max(axis=1), roots.max(axis=1))
    misses = response.miss(rows.y, logs.y - stack.padded(fit.found.fitted)) * rows.sqrt_weights
    sums = rows.sums(np.vecdot(misses, misses))

    def completed(batch: Batch, kept: Integers) -> Batch:
        batch = as_fit_of_y(problem, batch, np.vecdot(logs.y, is_real)[kept])
        return with_sums_of_y(batch, Sums._make(each[kept] for each in sums))

    found = fit.found._replace(
        equations=lambda kept: log_equations(term, line[kept], reaches[kept], tolerance[kept]),
        curve=partial(_curve, fit.found.curve, tolerance),
    )
    is_in_range = (sums.residual > _LARGEST**-2) & (sums.about_zero < _LARGEST**2)
    is_plain = ~needs_a_centre(line[:, 0], reaches, tolerance)
    return fit._replace(found=found, completed=completed).only(is_in_range & is_plain)


def _curve(line_of: Callable[[int], tuple[Curve, Node]], tolerance: Floats, group: int) -> tuple[Curve, Node]:
    line, _ = line_of(group)
    assert isinstance(line, LinearCurve)
    return line, log_equation(line, 1, float(tolerance[group]))
