"""Fit a model whose terms depend on the rows: the levels of categories, a spline's knots, or a surface's centre.

One pass surveys each group's rows, and the last fits the terms that suit them. If there are several sets of terms to
choose from, they are tried in between. That choice must not depend on the order of the rows. So rows are drawn here
by a hash of their values.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from lsqfit.core.observations import Observations
from lsqfit.core.passes import ByGroup, Passes, merged
from lsqfit.core.sample import ALL_ROWS, SampleByValue, hashed
from lsqfit.core.solution import Batch, Method, Solved
from lsqfit.design.categories import in_level_order
from lsqfit.design.faults import BadRowsError
from lsqfit.design.forms import Linear, PlainTerm, Plan, Restated
from lsqfit.design.problem import Problem
from lsqfit.errors import quoted
from lsqfit.expressions.evaluate import evaluate_wide
from lsqfit.expressions.tree import Node, parameter, substituted
from lsqfit.fitting.cells import SigmaPoints
from lsqfit.fitting.linear import Summary, conditioning_of, solve_linear, summarise
from lsqfit.inference.delta import DeltaMethod
from lsqfit.inference.selection import select
from lsqfit.linalg.arrays import Integers
from lsqfit.linalg.generic import diagonals
from lsqfit.linalg.precision import Precision, snapped, wide
from lsqfit.model.equation import equation_tolerance, floats_suffice, sum_equation
from lsqfit.model.predictor import pooled
from lsqfit.results.base import Key, Notice

_SPARE_ROWS = 3  # what a candidate must leave over, to be judged by
_JUDGED_ROWS = 250_000  # about the most on which all candidates are tried
_FEWEST_POINTS = 400  # distinct values of the inputs that thinning must leave: ten for each knot


class _Surveyed(NamedTuple):
    seen: Any  # by the plan
    rows: int
    sample: SampleByValue | None  # if there will be a choice to make

    @staticmethod
    def of(plan: Plan, _key: Key, observations: Observations) -> _Surveyed:
        sample = SampleByValue.of(observations) if plan.offers_a_choice else None
        return _Surveyed(plan.survey(observations.block), len(observations.y), sample)


def fit_planned(passes: Passes) -> Solved:
    problem, plan = passes.problem, passes.problem.linear.plan
    assert plan
    surveys = passes.fold(partial(_Surveyed.of, plan))
    candidates = passes.each_group(surveys, lambda _, survey: candidates_of(plan, survey.seen, survey.rows))
    if plan.offers_a_choice:
        models = _chosen(passes, surveys.values, candidates)
    else:
        models = passes.each_group(candidates, lambda _, own: own[0])
    by_key = models.values

    def solved(key: Key, summary: Summary) -> Batch:
        return in_users_terms(problem, solve_linear(problem, by_key[key], key, summary), summary)

    summaries = passes.fold(lambda key, rows: summarise(problem, by_key[key], rows) if key in by_key else None)
    summaries = summaries._replace(failures=summaries.failures | models.failures)
    return among_other_groups(Solved.of(passes.each_group(summaries, solved)))


def fit_with_common_terms(passes: Passes, method: Method) -> Solved:
    """For --share, which needs one model for all groups.

    A group may lack a level. Unless a shared coefficient stands in, the data then determines no prediction there.
    """
    problem, plan = passes.problem, passes.problem.linear.plan
    assert plan
    surveys = passes.for_problem(problem.before_fit()).fold(partial(_Surveyed.of, plan))
    if not surveys.values:
        return Solved([], surveys.failures, surveys.dropped)
    seen, rows, _ = reduce(merged, surveys.values.values())
    try:
        (model,) = candidates_of(plan, seen, rows)
    except BadRowsError as bad:
        raise bad.located(passes.dataset) from None
    common = problem._replace(model=model._replace(pooled_levels=model.levels, response=problem.model.response))
    solved = method(passes.for_problem(common))
    return solved._replace(problem=solved.problem or common)


def settled(problem: Problem, observations: Observations) -> Linear:
    """The model for one group's rows, all of which are at hand."""
    plan = problem.linear.plan
    return plan.models(plan.survey(observations.block), len(observations.y))[0] if plan else problem.linear


def candidates_of(plan: Plan, seen: Any, rows: int) -> list[Linear]:
    """The simplest model, and the others that so many rows can judge."""
    simplest, *others = plan.models(seen, rows)
    return [simplest, *_affordable(others, rows)]


def _affordable(models: Iterable[Linear], rows: int) -> list[Linear]:
    return [model for model in models if len(model.free) + _SPARE_ROWS <= rows]


def _chosen(passes: Passes, surveys: Mapping[Key, _Surveyed], candidates: ByGroup[list[Linear]]) -> ByGroup[Linear]:
    """Each group's best candidate. Exact arithmetic and the checks can wait for the winner."""
    quick = passes.problem.unchecked().with_arithmetic(exact=False)
    long = {key: own for key, own in candidates.values.items() if surveys[key].rows > ALL_ROWS}
    of_long = _summaries_of_long_groups(passes.for_problem(quick), surveys, long) if long else {}

    def best(key: Key, models: list[Linear], rows: Observations, summaries: Sequence[Summary] = ()) -> Linear:
        if len(models) == 1:
            return models[0]
        summaries = summaries or [summarise(quick, model, rows) for model in models]
        batches = [solve_linear(quick, model, key, each) for model, each in zip(models, summaries, strict=True)]
        return models[select(quick, batches, rows, lambda _: batches).best]

    def choose(key: Key, models: list[Linear]) -> Linear:
        sample = surveys[key].sample
        assert sample
        rows = sample.observations()
        model = best(key, models, rows, of_long.get(key, ()))
        finer = _affordable(model.refined(*rows), len(rows.y)) if model.refined else []
        return best(key, [model, *finer], rows)

    return passes.each_group(candidates, choose)


def _summaries_of_long_groups(
    passes: Passes, surveys: Mapping[Key, _Surveyed], candidates: Mapping[Key, list[Linear]]
) -> Mapping[Key, tuple[Summary, ...]]:
    """One pass, for all of each group's candidates. Of very many rows it takes those at one point in so many. If the
    points are too few for that, the rows at each are pooled."""
    problem = passes.problem

    def points(rows: Observations) -> Integers:
        return hashed(rows.block.numbers[name] for name in problem.inputs)

    wanted = {key: -(-surveys[key].rows // _JUDGED_ROWS) for key in candidates}
    distinct = {key: len(np.unique(points(own.observations()))) for key in candidates if (own := surveys[key].sample)}
    one_in = {
        key: wanted[key] if 2 * count > ALL_ROWS else min(wanted[key], max(count // _FEWEST_POINTS, 1))
        for key, count in distinct.items()
    }

    def summaries(key: Key, rows: Observations) -> tuple[Summary, ...] | None:
        if one_in.get(key, 1) > 1:
            rows = rows.take(points(rows) < 2**64 // one_in[key])
        if key not in candidates or not (count := len(rows.y)):
            return None
        rows = _pooled(rows, points(rows)) if one_in[key] < wanted[key] else rows
        found = (summarise(problem, model, rows) for model in candidates[key])
        return tuple(each._replace(gram=each.gram._replace(rows=count)) for each in found)

    return passes.fold(summaries).values


def _pooled(rows: Observations, points: Integers) -> Observations:
    """Two rows for each point, at its mean ± SD and with half its weight each. They have the cross-products of all."""
    _, first, codes = np.unique(points, return_index=True, return_inverse=True)
    (y,), owners, sqrt_weights, *_ = SigmaPoints.of([rows.y], rows.sqrt_weights_or_ones, codes, first)
    return Observations(rows.block.take(first[owners]), y, sqrt_weights)


def in_users_terms(problem: Problem, batch: Batch, summary: Summary) -> Batch:
    model = batch.model
    assert isinstance(model, Linear)
    if model.restated:
        with Precision(batch.bits):
            batch, equation = _restated(problem, batch, model.restated(), summary)
        batch = batch.with_curve(equation=equation) if equation else batch
    return batch.with_figures(knots=[model.knots]) if model.knots else batch


def among_other_groups(solved: Solved) -> Solved:
    """A group that lacks the usual reference level has coefficients of the same names with another meaning."""
    levels = pooled(batch.model.levels for batch in solved.batches)
    usual = {name: in_level_order(texts)[0] for name, texts in levels.items()}

    def compared(batch: Batch) -> Batch:
        notices = [
            Notice(
                "other-reference",
                f"No row has {effect.name} = {quoted(usual[effect.name])}, so the levels are measured from "
                f"{quoted(effect.reference)} here, unlike in other groups.",
            )
            for effect in batch.model.effects
            if effect.reference and effect.reference != usual[effect.name]
        ]
        return batch._replace(model=batch.model._replace(pooled_levels=levels)).with_notices({0: notices})

    return solved.each(compared)


def _restated(problem: Problem, batch: Batch, restated: Restated, summary: Summary) -> tuple[Batch, Node | None]:
    """The batch, and a plainer equation if there is one. Call this under the batch's precision."""
    # Those that --fix holds are no parameters.
    held = {parameter(name): node for name, node in batch.coefficients.items() if node is not parameter(name)}

    def filled(node: Node) -> Node:
        return substituted(node, held) if held else node

    batch = _with_own_rounding(batch, summary.gram.rounding.arithmetic_error)
    batch = batch._replace(coefficients={name: filled(node) for name, node in restated.coefficients.items()})
    # The values at the knots can be well determined where the slopes between them are not, as across a gap in x.
    if isinstance(batch.model, Linear) and batch.model.knots and not batch.parameters.null_vectors:
        batch = _with_conditioning_as_reported(batch)
    largest_y = max(map(abs, summary.ranges[problem.y.node]))
    tolerance = equation_tolerance(float(batch.residual_sd()[0]), summary.heaviest, largest_y)
    terms = [term._replace(coefficient=filled(term.coefficient)) for term in restated.equation]
    return batch, _plain_equation(batch, terms, tolerance)


def _with_own_rounding(batch: Batch, arithmetic_error: float) -> Batch:
    """Give a perfect fit's estimates the error of our arithmetic, so that sums of them which should be 0 show as 0."""
    if not batch.sums.residual[0].is_zero():
        return batch
    errors = arithmetic_error * np.sqrt(batch.sums.about_zero[0] * diagonals(batch.parameters.inverse))
    return batch._replace(parameters=batch.parameters._replace(values=batch.parameters.values + errors * arb(0, 1)))


def _with_conditioning_as_reported(batch: Batch) -> Batch:
    linearised = DeltaMethod.of(batch.parameters, list(batch.coefficients.values()))
    inverse = wide(linearised.covariance(batch.parameters.inverse)[0]).mid()
    products = inverse.solve(inverse**0, algorithm="approx")
    conditioning, notices = conditioning_of(batch.model.names, products, inverse)
    return batch._replace(conditioning=conditioning, notices={0: notices})


def _plain_equation(batch: Batch, terms: Sequence[PlainTerm], tolerance: float) -> Node | None:
    """None if its terms cancel too much for float64 to keep within `tolerance`."""
    estimates = dict(zip(map(parameter, batch.parameters.names), batch.parameters.values[0], strict=True))
    values = [float(snapped(value)) for value in evaluate_wide([term.coefficient for term in terms], estimates)]
    sizes = [abs(value) * term.reach for value, term in zip(values, terms, strict=True)]
    if not floats_suffice(sum(sizes), tolerance):
        return None
    return sum_equation([term.column for term in terms], values, sizes, tolerance)
