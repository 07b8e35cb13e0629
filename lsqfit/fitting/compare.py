"""`compare`: degrees and model families on the same rows, scored in y's units."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat

from lsqfit.data.dataset import Dataset
from lsqfit.data.places import Tally
from lsqfit.errors import DataError, FitError, UsageError
from lsqfit.fitting.binding import bind
from lsqfit.fitting.choice import best_of, is_perfect, polynomials
from lsqfit.fitting.diagnosis import dropped_notice
from lsqfit.fitting.extras.residuals import freedom, standing
from lsqfit.fitting.forms import Linear
from lsqfit.fitting.methods.linear import restricted
from lsqfit.fitting.observations import Observations
from lsqfit.fitting.passes import Passes
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.run import solved_by
from lsqfit.fitting.solved import Batch
from lsqfit.fitting.steps import Steps
from lsqfit.fitting.summary import Summary, summarise
from lsqfit.numerics.arrays import Floats
from lsqfit.numerics.either import only_values
from lsqfit.numerics.gram import Gram
from lsqfit.numerics.norms import lengths
from lsqfit.numerics.solve import solve
from lsqfit.numerics.wide import Precision, number
from lsqfit.options import Spec
from lsqfit.results.base import Key, Notice, Number
from lsqfit.results.comparison import Candidate, ComparisonRecord

_FOLDS = 5
_LEAVE_ONE_OUT_ROWS = 50_000


class Compared(NamedTuple):
    result: ComparisonRecord
    passes: Passes
    solved: dict[str, Batch]


class _Folds(NamedTuple):
    """A summary for each remainder of the row number."""

    summaries: dict[int, Summary]

    def merged(self, other: _Folds) -> _Folds:
        shared = {
            fold: self.summaries[fold].merged(other.summaries[fold]) for fold in self.summaries.keys() & other.summaries
        }
        return _Folds(self.summaries | other.summaries | shared)


class _Lengths(NamedTuple):
    values: Floats

    def merged(self, other: _Lengths) -> _Lengths:
        return _Lengths(np.hypot(self.values, other.values))


@np.errstate(all="ignore")
def compare(dataset: Dataset, spec: Spec, degrees: Sequence[int], models: Sequence[str], *, rereads: bool) -> Compared:
    """With neither degrees nor models, the degrees that `--degree auto` tries."""
    specs = [spec._replace(model=name, degree="auto" if name == "poly" else None) for name in models]
    has_degrees = bool(degrees or not models)
    specs = [spec._replace(degree=max(degrees) if degrees else "auto")] * has_degrees + specs
    problems = _on_the_same_rows([bind(each, dataset) for each in specs])
    # Only polynomials can be validated from Grams, without a second look at the rows.
    by_folds = not models and dataset.rows(most=_LEAVE_ONE_OUT_ROWS) is None
    if problems[0].series or problems[0].weighs_by_fit:
        raise UsageError("compare takes one y, and weights that are the same for all candidates, so none from `fit`.")
    passes = Passes(dataset, problems[0], rereads=rereads or not by_folds)

    solved: dict[str, Batch] = {}
    failures: list[tuple[str, DataError | FitError]] = []
    folds, dropped = _Folds({}), Tally()
    if has_degrees:
        found, folds, dropped = _degrees(passes, degrees, _FOLDS if by_folds else 1)
        solved = {f"degree {each.model.degree}": each for each in found}
    for name, problem in zip(models, problems[has_degrees:], strict=True):
        try:
            one = solved_by(Steps.of(problem), passes.for_problem(problem))
            solved[name], dropped = one.batches[0], one.dropped[()]
        except (DataError, FitError) as error:
            failures.append((name, error))
    if not solved:
        raise failures[0][1]

    errors = (
        [_folded_error(each, folds) for each in solved.values()]
        if by_folds
        else _leave_one_out(passes, list(solved.values()))
    )
    candidates = {
        name: _candidate(name, each, error) for (name, each), error in zip(solved.items(), errors, strict=True)
    }
    best = best_of(list(solved.values()))
    result = ComparisonRecord(
        (
            *(each for name, each in candidates.items() if name not in models),
            *(candidates.get(name, Candidate(name, None)) for name in models),
        ),
        next(candidates[name] for name, each in solved.items() if each is best),
        "perfect fit" if is_perfect(best) else "bic_corrected",
        f"{_FOLDS} folds" if by_folds else "leave-one-out",
        problems[0].x_labels,
        problems[0].y.label,
        int(best.rows[0]),
        dropped.rows,
        dataset.describe(problems[0].request),
        (
            *passes.notices,
            *([dropped_notice(dropped, dataset)] if dropped.rows else []),
            *(Notice("candidate-failed", f"{name} was not fitted. {error}") for name, error in failures),
        ),
    )
    return Compared(result, passes, solved)


def _on_the_same_rows(problems: list[Problem]) -> list[Problem]:
    """Each reads the columns of all, and so drops the same rows."""
    numbers = tuple(dict.fromkeys(name for problem in problems for name in problem.request.numbers))
    return [problem._replace(request=problem.request._replace(numbers=numbers)) for problem in problems]


def _degrees(passes: Passes, degrees: Sequence[int], count: int) -> tuple[list[Batch], _Folds, Tally]:
    problem, model = passes.problem, passes.problem.linear

    def folded(_key: Key, observations: Observations) -> _Folds:
        block, y, _ = observations
        is_unbroken = block.places[-1] - block.places[0] == len(y) - 1
        summaries = {}
        for fold in range(count):
            part = slice((fold - block.places[0]) % count, None, count) if is_unbroken else block.places % count == fold
            if len(y[part]):
                summaries[fold] = summarise(problem, model, observations.take(part))
        return _Folds(summaries)

    totals = passes.fold(folded)
    folds = totals.values[()]
    wanted = [degree for degree in degrees if degree >= model.free[0][1]] or None
    return polynomials(problem, (), reduce(Summary.merged, folds.summaries.values()), wanted), folds, totals.dropped[()]


def _folded_error(solved: Batch, folds: _Folds) -> Number | None:
    """Fit to the other folds, and take the SSE of that fit on this one from its Gram."""
    assert isinstance(solved.model, Linear)
    grams = [restricted(summary.gram, solved.model) for summary in folds.summaries.values()]
    squares = []
    for held_out in grams if len(grams) > 1 else ():
        solution = solve(reduce(Gram.merged, [gram for gram in grams if gram is not held_out]))
        with Precision(solution.bits):
            weights = arb_mat([[*solution.estimates, -1]])
            squares.append(
                abs((weights * arb_mat(held_out.products) * weights.transpose())[0, 0].mid()) / held_out.denominator
            )
    with Precision(64):
        return number((sum(squares, arb(0)) / int(solved.rows[0])).sqrt()) if squares else None


def _leave_one_out(passes: Passes, solved: Sequence[Batch]) -> list[Number | None]:
    """Without its own row, a fit misses it by the residual over 1 - leverage. For a non-linear fit, nearly so."""
    predictors, exact = [each.textbook.predictors[0] for each in solved], passes.problem.request.exact

    def missed(_key: Key, observations: Observations) -> _Lengths:
        y, roots, found = observations.y, 1 if observations.roots is None else observations.roots, []
        for predictor in predictors:
            _, misfit, _, leverage = standing(predictor, observations, precise=exact and len(y) <= 500)
            misses: Floats = misfit / freedom(leverage)
            found.append(roots * (-y * np.expm1(-misses) if predictor.log_sign else misses))
        return _Lengths(lengths(np.array(found), 1, of_zeros=0))

    errors = passes.fold(missed).values[()].values / np.sqrt(solved[0].rows[0])
    return [error if np.isfinite(error) else None for error in errors.tolist()]


def _candidate(name: str, solved: Batch, cv_rmse: Number | None) -> Candidate:
    sums, likelihood = solved.reported_sums, solved.likelihood
    with Precision(solved.bits):
        scatter = only_values(sums.residual, sums.residual_sd(solved.dof), sums.adjusted_r2(solved.rows, solved.dof))
    scores = only_values(likelihood.aic(), likelihood.bic(), likelihood.bic_corrected())
    return Candidate._make([name, solved.model.degree, *scatter, *scores, cv_rmse, solved.equations[0]])
