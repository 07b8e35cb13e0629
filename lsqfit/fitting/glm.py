"""Counts, fitted by linear terms: Newton's method on the deviance, in which each step is one weighted Gram.

That is R's `glm`, with steps that are halved until the deviance falls. Long input is first fitted on a sample, from
where two or three passes suffice. A last round, with the weights of the optimum, gives the errors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np
from flint import arb_mat

from lsqfit.core.observations import Observations
from lsqfit.core.passes import ByGroup, Passes, merged
from lsqfit.core.sample import ALL_ROWS, Sample, most_searched
from lsqfit.core.solution import Batch, Solved
from lsqfit.design.faults import finite_values
from lsqfit.design.forms import Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import FitError
from lsqfit.fitting.counts import edge_notices, refuse_impossible, with_likelihood
from lsqfit.fitting.glm_profile import profiler_of, wants_profiles
from lsqfit.fitting.linear import Summary, curve_of, solve_linear, summarise
from lsqfit.fitting.separation import is_separated, separation_error
from lsqfit.inference.likelihood_ratio import best_by_likelihood, has_peaked
from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.gram import Gram
from lsqfit.linalg.precision import Precision
from lsqfit.linalg.solve import solve
from lsqfit.model.curves import LinearCurve
from lsqfit.model.families import SOFTNESS, Deviances, Family
from lsqfit.results.base import Key

_HELD_ROWS = 2 * ALL_ROWS
_T = TypeVar("_T")
_ARRAYS_IN_A_ROUND = 8
_MOST_ROUNDS = 400
# The fall in deviance that a further step may still promise, which is its length in standard errors, squared.
_CONVERGED, _CONVERGED_IF_LONG = 1e-18, 1e-6
_NEAR = 1e-5  # from here, steps that stay long are running off, and steps that fail are lost in rounding
_SHORT_STEP = 0.03  # on the scale of the link


class _Round(NamedTuple):
    """Of one group's rows, at a trial curve."""

    summary: Summary
    deviance: float
    beyond: int  # the rows in which the curve is past the edge of what a mean can be


def fit_glm(passes: Passes) -> Solved:
    problem, plan = passes.problem, passes.problem.linear.plan
    has_choice = problem.spec.degree == "auto" or bool(plan and plan.offers_a_choice)

    def surveyed(_key: Key, rows: Observations) -> tuple[Sample, object]:
        if not plan:  # a bad row that is found in this pass costs only its own group
            for term in problem.linear.design.terms:
                finite_values(term, rows.block)
        size = most_searched(rows) if has_choice else _HELD_ROWS
        return Sample.of(rows, size, problem.categories), plan and plan.survey(rows.block)

    surveys = passes.fold(surveyed)
    models = passes.each_group(surveys, lambda key, survey: _model_for(problem, key, *survey))
    samples = {key: surveys.values[key][0] for key in models.values}
    teams = [list(samples)] if problem.shares_some else [[key] for key in samples]
    descents = [
        _Descent(problem, {key: models.values[key] for key in team}, {key: samples[key].observations() for key in team})
        for team in teams
    ]
    long = [each for each in descents if not all(samples[key].is_whole for key in each.models)]
    for each in descents:
        each.run_in_memory(_NEAR if each in long else _CONVERGED)
    for each in long:
        each.restart(passes)
    while running := {key: each for each in long if not each.is_done for key in each.trial}:
        work = {key: each.work_for(key) for key, each in running.items()}
        rounds = passes.fold(lambda key, rows: _by_slices(work[key], rows) if key in work else None).values  # noqa: B023
        for each in dict.fromkeys(running.values()):
            each.advance({key: rounds[key] for key in each.trial}, _CONVERGED_IF_LONG)
    failures = {key: error for each in descents for key, error in each.failures.items()}
    if failures and not problem.by:
        raise failures[()]
    ends = ByGroup({key: each for each in descents for key in each.trial}, models.failures | failures, models.dropped)
    return _reported(passes, ends, samples)


def _model_for(problem: Problem, key: Key, sample: Sample, seen: object) -> Linear:
    """Its terms settled and, if there is a choice, the best by the likelihood of the rows that are held."""
    model = problem.linear
    if model.plan:
        from lsqfit.fitting.terms import candidates_of

        models = candidates_of(model.plan, seen, sample.rows)
    else:
        models = list(map(model.of_degree, model.slots)) if problem.spec.degree == "auto" else [model]
    models = [each._replace(response=model.response) for each in models]
    if len(models) == 1:
        return models[0]
    rows = sample.observations()
    fits: list[Batch] = []
    quick = problem._replace(spec=problem.spec._replace(errors="classical", share=()))
    for each in models:
        descent = _Descent(quick, {key: each}, {key: rows})
        descent.run_in_memory(_NEAR)
        if descent.failures and each.degree == 1:  # a constant would hide that x tells all
            return each
        if descent.failures:
            break
        optimum = _Optimum.of(descent, key)
        fits.append(optimum.batch(key, *optimum.summed(rows)))
        if has_peaked(fits):
            break
    return models[best_by_likelihood(fits) if fits else 0]


class _Descent:
    """Of one group, or of all the groups that share parameters."""

    def __init__(self, problem: Problem, models: Mapping[Key, Linear], held: Mapping[Key, Observations]) -> None:
        assert problem.family
        self.problem, self.family, self.models, self.held = problem, problem.family, models, held
        self.trial: dict[Key, LinearCurve | None] = dict.fromkeys(models)  # None until there is a first curve
        self.failures: dict[Key, FitError] = {}
        self._unchecked = problem._replace(spec=problem.spec._replace(errors="classical"))
        self._begin()

    def restart(self, passes: Passes) -> None:
        """On all the rows. A sample may be separated where they are not, or lack every row that some term is for."""
        if loose := {key: curve for key, curve in self._accepted.items() if curve and curve.null_vectors}:
            unseen = passes.fold(lambda key, rows: _undetermined(loose[key], rows) if key in loose else None).values
            self.held = {
                **self.held,
                **{key: Observations.joined([self.held[key], *unseen[key].parts]) for key in loose},
            }
        if self.failures:
            self.trial, self.failures = dict.fromkeys(self.models), {}
        self._begin()

    def _begin(self) -> None:
        self.is_done, self._stage, self._rounds = False, 0, 0
        self._accepted, self._least, self._promise = self.trial, math.inf, math.inf

    def work_for(self, key: Key) -> Callable[[Observations], _Round]:
        """It holds no rows, and so can be sent to Dask's workers."""
        return partial(_round, self._unchecked, self.models[key], self.trial[key], self._stage)

    def run_in_memory(self, tolerance: float) -> None:
        while not self.is_done:
            self.advance({key: self.work_for(key)(self.held[key]) for key in self.trial}, tolerance)

    def advance(self, rounds: Mapping[Key, _Round], tolerance: float) -> None:
        """Take a step from the trial curves, or take back half of the step that led to them."""
        self._rounds += 1
        if self._rounds > _MOST_ROUNDS:
            self._fail(dict.fromkeys(self.trial, FitError("The fit does not converge. Try a simpler model.")))
            return
        deviance = sum(each.deviance for each in rounds.values())
        if self._least < math.inf and not deviance <= self._least + 1e-11 * (1 + self._least):
            self.trial = {key: _midway(self._accepted[key], curve) for key, curve in self.trial.items()}
            return
        before, self._accepted, self._least = self._promise, self.trial, deviance
        self.trial, self._promise = self._stepped({key: each.summary for key, each in rounds.items()})
        left, longest = self._promise, 0.0
        if self.family.is_transformed and math.isfinite(left):
            moves = {key: self._moves(key) for key in self.trial}
            if left < _NEAR and (separated := self._separated(moves)):
                self._fail(separated)
                return
            # No weight has changed by a larger share than the longest move, which bounds the next step.
            longest = max(float(np.abs(each).max()) for each in moves.values())
            left *= longest**2
        is_beyond = any(each.beyond for each in rounds.values()) and self._stage + 1 < len(SOFTNESS)
        if is_beyond and left < _NEAR:
            self._stage, self._least, self._promise = self._stage + 1, math.inf, math.inf
        elif longest < _SHORT_STEP:  # rare events, or one row of a far x, can promise little and yet have far to go
            self.is_done = left <= tolerance or before <= self._promise < _NEAR**2

    def _fail(self, failures: Mapping[Key, FitError]) -> None:
        """The other groups go on."""
        self.failures |= failures
        self.trial = {key: curve for key, curve in self.trial.items() if key not in failures}
        self.is_done, self._least = not self.trial, math.inf

    def _stepped(self, summaries: Mapping[Key, Summary]) -> tuple[dict[Key, LinearCurve | None], float]:
        """The next curves, and the fall in deviance that they promise."""
        problem = _with_complements(self.problem, self.models, {key: each.gram for key, each in summaries.items()})
        curves, promise = dict[Key, LinearCurve | None](), 0.0
        for key, summary in summaries.items():
            model, old = self.models[key], self._accepted[key]
            found = solve(problem.with_complement(key, summary.gram).restricted(model.slots, model.fixed))
            with Precision(found.bits):
                curves[key] = new = curve_of(model, found, [summary.ranges[term] for term in model.design.terms])
                step = arb_mat([[new.coefficients[slot] - (old or new).coefficients[slot] for slot in model.slots]])
                promise += float((step * found.products * step.transpose())[0, 0]) if old else math.inf
        return curves, promise

    def _moves(self, key: Key) -> Floats:
        """How far the last step has moved the curve, at the rows that are held."""
        rows = self.held[key]
        return _values(self.family, self.trial[key], rows) - _values(self.family, self._accepted[key], rows)

    def _separated(self, moves: Mapping[Key, Floats]) -> dict[Key, FitError]:
        found = {}
        for key, own in moves.items():
            model, rows, before, after = self.models[key], self.held[key], self._accepted[key], self.trial[key]
            if before and after and is_separated(self._unchecked, model, rows, own, after.rank):
                found[key] = separation_error(self.family, model, before, after, rows)
        return found


def _undetermined(curve: LinearCurve, rows: Observations) -> Sample:
    return Sample.of(rows.take(np.isnan(curve.evaluate(rows.block).directions[0])))


def _values(family: Family, curve: LinearCurve | None, rows: Observations) -> Floats:
    if not curve:
        return family.link(family.first_guess(rows.y, rows.sizes))
    values = curve.values_at(rows.block)
    is_dwarfed = (
        family.is_transformed and max(values.max(), -values.min()) > 1e6
    )  # one far x costs the others their digits
    return curve.evaluate(rows.block).value if is_dwarfed else values


@np.errstate(all="ignore")  # each thread has its own setting
def _round(problem: Problem, model: Linear, curve: LinearCurve | None, stage: int, rows: Observations) -> _Round:
    assert problem.family
    values = np.nan_to_num(_values(problem.family, curve, rows))
    deviance, score, weight, is_beyond = problem.family.contributions(rows.y, rows.sizes, values, stage)
    summary = summarise(problem, model, Observations(rows.block, values + score / weight, np.sqrt(weight)))
    return _Round(summary, float(deviance.sum()) if curve else math.inf, int(np.count_nonzero(is_beyond)))


def _by_slices(work: Callable[[Observations], _T], rows: Observations) -> _T:
    """A round holds many arrays as long as its rows."""
    total: _T = reduce(merged, map(work, rows.slices(_ARRAYS_IN_A_ROUND)))
    return total


def _midway(one: LinearCurve | None, other: LinearCurve | None) -> LinearCurve:
    assert one
    assert other
    with Precision(one.bits):
        halves = [(a + b) / 2 for a, b in zip(one.coefficients, other.coefficients, strict=True)]
    return replace(one, coefficients=halves)


def _with_complements(problem: Problem, models: Mapping[Key, Linear], grams: Mapping[Key, Gram]) -> Problem:
    if not problem.shares_some or not grams:
        return problem
    from lsqfit.fitting.shared import complements_of

    return problem._replace(complements=complements_of(problem, next(iter(models.values())), grams))


class _Optimum(NamedTuple):
    """Of one group. It holds no rows, and so can be sent to Dask's workers."""

    problem: Problem
    model: Linear
    curve: LinearCurve

    @staticmethod
    def of(descent: _Descent, key: Key) -> _Optimum:
        family, model, curve, rows = descent.family, descent.models[key], descent.trial[key], descent.held[key]
        assert curve
        values = curve.values_at(rows.block)
        if np.min(family.means(values)) < 0:
            model = model._replace(response=family.at_the_edge(rows.y, rows.sizes, values))
        return _Optimum(descent.problem, model, curve)

    @property
    def family(self) -> Family:
        assert self.model.response.family
        return self.model.response.family

    @np.errstate(all="ignore")
    def summed(self, rows: Observations) -> tuple[Summary, Deviances]:
        """The last round, with the weights of the optimum."""
        family, values = self.family, _values(self.family, self.curve, rows)
        refuse_impossible(family, self.problem.y.label, rows, values)
        summary = summarise(self.problem, self.model, rows.working(family, values))
        return summary, family.deviances(rows.y, rows.sizes, values)

    def batch(self, key: Key, summary: Summary, deviances: Deviances) -> Batch:
        """With a link, this is one more of Newton's steps. Without one, it might cross the edge, and is not taken."""
        estimates = None if self.family.is_transformed else [self.curve.coefficients[at] for at in self.model.slots]
        if estimates and self.family is not self.problem.family:  # at the edge, which gives a little: -1e-8 means 0
            *lengths, of_y = summary.gram.restricted(self.model.slots).lengths().astype(float)
            estimates = [
                each * int(abs(each) * length > 1e-6 * of_y > 0)
                for each, length in zip(estimates, lengths, strict=True)
            ]
        batch = solve_linear(self.problem, self.model, key, summary, estimates=estimates)
        if self.problem.linear.plan:
            from lsqfit.fitting.terms import in_users_terms

            batch = in_users_terms(self.problem, batch, summary)
        return with_likelihood(batch, deviances)


def _reported(passes: Passes, ends: ByGroup[_Descent], samples: Mapping[Key, Sample]) -> Solved:
    optima = {key: _Optimum.of(descent, key) for key, descent in ends.values.items()}
    long = {key: each for key, each in optima.items() if not samples[key].is_whole}
    streamed = (
        passes.fold(lambda key, rows: _by_slices(long[key].summed, rows) if key in long else None) if long else None
    )

    def summed(key: Key, descent: _Descent) -> tuple[Summary, Deviances]:
        return streamed.of(key) if streamed and key in long else optima[key].summed(descent.held[key])

    sums, models = passes.each_group(ends, summed), {key: each.model for key, each in optima.items()}
    problem = _with_complements(passes.problem, models, {key: each.gram for key, (each, _) in sums.values.items()})

    def reported(key: Key, own: tuple[Summary, Deviances]) -> Batch:
        optimum, rows = optima[key]._replace(problem=problem), ends.values[key].held[key]
        batch = optimum.batch(key, *own)
        if wants_profiles(problem, models[key], len(rows.y)):
            batch = batch._replace(deviance_profiles=profiler_of(optimum.family, batch, samples[key]))
        return batch.with_notices({0: edge_notices(passes, optimum.family, rows, optimum.curve.values_at(rows.block))})

    return _finished(problem, Solved.of(passes.each_group(sums, reported)))


def _finished(problem: Problem, solved: Solved) -> Solved:
    if problem.complements:
        from lsqfit.fitting.shared import require_determined, shared_names

        return require_determined(solved, shared_names(problem, problem.linear))
    if problem.linear.plan:
        from lsqfit.fitting.terms import among_other_groups

        return among_other_groups(solved)
    return solved
