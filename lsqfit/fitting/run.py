"""`fit`: one pass for linear models, a second for log fits, and the rows in memory for the rest."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from lsqfit.data.dataset import Dataset
from lsqfit.data.groups import group_label
from lsqfit.data.places import Tally
from lsqfit.errors import DataError, FitError, LsqfitError, UsageError, counted
from lsqfit.fitting.diagnosis import mistaken_weights
from lsqfit.fitting.forms import Formula, Linear
from lsqfit.fitting.methods.linear import solve_linear, with_y_units
from lsqfit.fitting.passes import Additive, Outcome, Rows
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.result import derived_expressions, report
from lsqfit.fitting.solved import Solved
from lsqfit.fitting.summary import Summary, summarise
from lsqfit.models.predictor import FittedModel
from lsqfit.numerics.arrays import Integers
from lsqfit.results.base import Key, Notice
from lsqfit.results.fits import Discounted, FitRecord, Group, GroupsRecord

_A = TypeVar("_A", bound=Additive)
_T = TypeVar("_T")


class Solutions(NamedTuple):
    """Every group of a problem, solved or failed."""

    rows: Rows
    solved: Mapping[Key, Solved]
    errors: Mapping[Key, LsqfitError]
    dropped: Mapping[Key, Tally]  # has every group, in order
    discounted: Mapping[Key, Integers] = {}


def solve_groups(dataset: Dataset, problem: Problem) -> Solutions:
    derived_expressions(problem)  # a mistake there should not cost a whole pass
    model, rows = problem.model, Rows(dataset, problem)
    if isinstance(model, Formula) or problem.spec.robust:
        if dataset.reading.scheduler:
            raise UsageError(
                "--scheduler runs linear fits only: non-linear and robust fits need their rows in one place."
            )
        return _solve_in_memory(rows)
    return _solve_streaming(rows, model)


def _solve_streaming(rows: Rows, model: Linear) -> Solutions:
    problem = rows.problem
    if model.log:
        rows.dataset.expect_another_pass()

    def solved(summary: Summary) -> Solved:
        if problem.spec.degree != "auto":
            return solve_linear(rows, model, summary)
        from lsqfit.fitting.choice import best_degree

        return best_degree(rows, model, summary)

    totals = rows.fold(lambda _, observations: summarise(problem, model, observations))
    found, errors = _each_group(rows, totals, solved)
    return Solutions(rows, with_y_units(rows, found) if model.log else found, errors, _dropped(totals))


def _solve_in_memory(rows: Rows) -> Solutions:
    from lsqfit.fitting.held import Held
    from lsqfit.fitting.methods.nonlinear import solve_nonlinear
    from lsqfit.fitting.methods.robust import linear_outliers

    model = rows.problem.model
    if isinstance(model, Linear):
        rows.dataset.expect_another_pass()
    totals = rows.fold(lambda _, observations: Held.of(observations))
    if isinstance(model, Linear):
        outliers, errors = _each_group(rows, totals, lambda held: linear_outliers(rows, model, held.whole()))
        found = _solve_streaming(_without(rows, outliers), model)
        return found._replace(errors={**found.errors, **errors}, discounted=outliers)
    fits, errors = _each_group(rows, totals, lambda held: solve_nonlinear(rows, model, held.whole()))
    outliers = {key: places for key, (_, places) in fits.items()}
    solved = {key: each for key, (each, _) in fits.items()}
    return Solutions(_without(rows, outliers), solved, errors, _dropped(totals), outliers)


def _without(rows: Rows, outliers: Mapping[Key, Integers]) -> Rows:
    places = np.concatenate([np.zeros(0, np.int64), *outliers.values()])
    rest = Rows(rows.dataset, rows.problem, places if len(places) else None)
    rest.notices = rows.notices
    return rest


def _dropped(totals: Mapping[Key, Outcome[_A]]) -> dict[Key, Tally]:
    return {key: outcome.dropped for key, outcome in totals.items()}


def _each_group(
    rows: Rows, totals: Mapping[Key, Outcome[_A]], work: Callable[[_A], _T]
) -> tuple[dict[Key, _T], dict[Key, LsqfitError]]:
    """A group that fails does not stop the others."""
    results: dict[Key, _T] = {}
    errors: dict[Key, LsqfitError] = {}
    progress = rows.dataset.reading.progress if len(totals) > 1 else None
    for number, (key, outcome) in enumerate(totals.items()):
        if progress:
            progress("Fitting the groups", number / len(totals))
        try:
            with np.errstate(all="ignore"):
                results[key] = work(rows.value(outcome))
        except (DataError, FitError) as error:
            if not rows.problem.by:
                raise
            errors[key] = error
    return results, errors


def result_of(solutions: Solutions) -> FitRecord | GroupsRecord:
    rows = solutions.rows
    problem, dataset = rows.problem, rows.dataset
    source, shared = dataset.describe(problem.request), list(rows.notices)
    if problem.spec.weights and problem.weighting:
        shared += mistaken_weights(problem.weighting.node.text)

    def fit_of(key: Key, notices: list[Notice]) -> FitRecord:
        dropped, extras = solutions.dropped[key], {}
        notices = notices + rows.dropped_notices(dropped)
        if problem.spec.robust:
            places = solutions.discounted[key]
            extras["discounted"] = tuple(Discounted(*dataset.file_and_line(place)) for place in places.tolist())
            if len(places):
                notices.append(
                    Notice(
                        "outliers", f"Discounted {counted(len(places), 'outlier')}: {Tally.of(places).where(dataset)}."
                    )
                )
        return report(problem, solutions.solved[key], source, dropped.rows, notices, **extras)

    if not problem.by:
        return fit_of((), shared)
    groups, warnings = [], shared
    for key in solutions.dropped:
        cells = dict(zip(problem.by, key, strict=True))
        if key in solutions.errors:
            groups.append(Group(cells, None, str(solutions.errors[key])))
            found = [Notice("group-failed", str(solutions.errors[key]))]
        else:
            fit = fit_of(key, [])
            groups.append(Group(cells, fit))
            found = list(fit.warnings)
        warnings += [Notice(code, f"{group_label(problem.by, key)}: {message}") for code, message in found]
    return GroupsRecord(tuple(groups), source, tuple(warnings))


def model_of(solutions: Solutions) -> FittedModel:
    problem, predictors = solutions.rows.problem, {key: each.predictor for key, each in solutions.solved.items()}
    return FittedModel(problem.y.label, problem.spec.level, problem.request.clock, problem.by, predictors)
