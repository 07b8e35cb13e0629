"""--model exp and power: a line fitted to ln|y|, and a second pass for its sums of squares in y's own units."""

from typing import Any, NamedTuple

import numpy as np

from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, Solved
from lsqfit.core.statistics import Sums
from lsqfit.design.problem import Problem
from lsqfit.errors import DataError, quoted
from lsqfit.expressions.tree import Node, call, constant, parameter, times
from lsqfit.fitting.linear import Summary, solve_linear, summarise
from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.exact import Exact, exact_gram
from lsqfit.linalg.generic import rounded
from lsqfit.linalg.gram import Gram
from lsqfit.linalg.reduce import float_gram
from lsqfit.model.curves import LinearCurve
from lsqfit.model.equation import equation_tolerance, log_equation
from lsqfit.model.response import LogResponse
from lsqfit.read.dataset import Dataset, Tally
from lsqfit.results.base import Key
from lsqfit.results.fits import LogScale


class _Logs(NamedTuple):
    """The summary of ln|y|, and where y is of which sign."""

    summary: Summary | None  # None for rows among which is a zero
    negative: Tally
    zero: Tally
    positive: Tally
    total: float  # Σ ln|y|


def fit_logarithmic(passes: Passes) -> Solved:
    problem = passes.problem

    def logs_of(_key: Key, observations: Observations) -> _Logs:
        block, y, _ = observations
        negative, zero, positive = (Tally.of(block.places[rows]) for rows in (y < 0, y == 0, y > 0))
        logs = observations.on_fitted_scale(problem.model.response, problem.weighting)
        summary = None if zero.rows else summarise(problem.on_fitted_scale(), problem.linear, logs)
        return _Logs(summary, negative, zero, positive, float(logs.y.sum()))

    lines = passes.each_group(passes.fold(logs_of), lambda key, logs: _solved(passes.dataset, problem, key, logs))
    return _with_y_units(passes, Solved.of(lines))


def _solved(dataset: Dataset, problem: Problem, key: Key, logs: _Logs) -> Batch:
    sign, summary, on_logs = _sign(dataset, problem, logs), logs.summary, problem.on_fitted_scale()
    assert summary is not None
    smallest_y, largest_y = np.exp(summary.ranges[on_logs.y.node]).tolist()

    def equation_of(curve: LinearCurve, sd: float) -> Node:
        return log_equation(curve, sign, log_tolerance(sd, smallest_y, largest_y, summary.heaviest))

    batch = solve_linear(on_logs, problem.linear._replace(response=LogResponse(sign)), key, summary, equation_of)
    return as_fit_of_y(problem, batch, logs.total)


def log_tolerance(sd: Any, smallest_y: Any, largest_y: Any, heaviest: Any) -> Any:
    """For the equation. The noise in y's units is not known yet, and may all lie on the smallest y."""
    return equation_tolerance(sd * smallest_y / largest_y, heaviest, 1)


def as_fit_of_y(problem: Problem, batch: Batch, sum_of_logs: Floats | float) -> Batch:
    """From the line's intercept to the curve's amplitude."""
    sign = batch.model.response.sign
    amplitude = {} if "a" in problem.spec.fix else {"a": times(constant(sign), call("exp", parameter("a")))}
    return batch._replace(
        coefficients={**batch.coefficients, **amplitude},
        # The density of y is that of ln|y| over |y|, so this likelihood compares with those of other fits of y.
        likelihood=batch.likelihood._replace(log=batch.likelihood.log - sum_of_logs),
    )


def _sign(dataset: Dataset, problem: Problem, logs: _Logs) -> int:
    fixed, y = problem.spec.fix.get("a"), quoted(problem.y.label)
    sign = 1 if logs.positive.rows >= logs.negative.rows else -1
    if fixed is not None and fixed * sign < 0:
        raise DataError(f"--fix a={fixed:g} has the opposite sign to {y}. Give it y's sign.")
    unfit = logs.zero.merged(logs.negative if sign > 0 else logs.positive)
    if unfit.rows:
        model, wrong = problem.model, "negative" if sign > 0 else "positive, unlike the rest"
        raise DataError(
            f"{unfit.where(dataset)}: {y} is 0 or {wrong}, and --model {model.kind} fits its logarithm. "
            f"Try --direct, which fits {model.text} to the values as they are."
        )
    return sign


def _with_y_units(passes: Passes, solved: Solved) -> Solved:
    predictors, exact = dict(solved.predictors()), passes.problem.request.exact

    def misfit(key: Key, observations: Observations) -> Gram | None:
        """The Gram of 1, y and the residual."""
        if key not in predictors:
            return None
        block, y, sqrt_weights = observations
        fitted = predictors[key].response.inverse(predictors[key].curve.evaluate(block, precise=exact).value)
        residuals = np.nan_to_num(y - fitted)
        if exact:
            return exact_gram([Exact.of_text(y, None), Exact.of_floats(residuals)], sqrt_weights, None)
        return float_gram([y, residuals], sqrt_weights)

    grams = passes.fold(misfit).values
    return solved.each(lambda batch: with_sums_of_y(batch, Sums.of_residuals(grams[batch.keys[0]], batch.sums)))


def with_sums_of_y(batch: Batch, in_y_units: Sums) -> Batch:
    """These are the ones that are reported. Those of the line become the `log_scale` section."""
    sums = batch.sums
    columns = (rounded(each).tolist() for each in (sums.residual, sums.r2(), sums.residual_sd(batch.dof)))
    log_scales = [LogScale._make(each if each == each else None for each in own) for own in zip(*columns, strict=True)]
    return batch._replace(in_y_units=in_y_units).with_figures(log_scale=log_scales)
