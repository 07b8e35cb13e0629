"""`compare`: degrees and models on the same rows, judged under one model of the noise, and cross-validated."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat

from lsqfit.core.linearisation import linearise
from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.sample import SampleByValue
from lsqfit.core.solution import Batch
from lsqfit.design.bind import bind
from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import DataError, FitError, UsageError
from lsqfit.expressions.tree import call
from lsqfit.fitting.degree import polynomials, polynomials_for_relative_noise, spans_many_decades
from lsqfit.fitting.linear import Summary, summarise
from lsqfit.fitting.nested import nested_tests
from lsqfit.fitting.pipeline import estimate
from lsqfit.fitting.terms import candidates_of
from lsqfit.inference.influence import freedom
from lsqfit.inference.selection import Selection, is_within_rounding, select
from lsqfit.linalg.arrays import Floats, lengths
from lsqfit.linalg.generic import only_values
from lsqfit.linalg.gram import Gram
from lsqfit.linalg.precision import Precision, number
from lsqfit.linalg.solve import solve
from lsqfit.model.predictor import Weighting
from lsqfit.options import Spec
from lsqfit.read.dataset import Dataset, Tally
from lsqfit.results.base import Key, Notice, Number
from lsqfit.show.comparison import Candidate, Comparison

_FOLDS = 5
_LEAVE_ONE_OUT_ROWS = 50_000
_PRECISE_ROWS = 500  # up to here, residuals are taken from the decimal text


class Compared(NamedTuple):
    result: Comparison
    passes: Passes
    solved: dict[str, Batch]


@np.errstate(all="ignore")
def compare(dataset: Dataset, spec: Spec, degrees: Sequence[int], models: Sequence[str], *, rereads: bool) -> Compared:
    """With neither degrees nor models, the degrees that `--degree auto` tries."""
    spec = spec._replace(errors="classical")  # no errors are reported, so nothing is kept for their checks
    has_degrees = bool(degrees or not models)
    problems = [bind(spec._replace(degree=max(degrees) if degrees else "auto"), dataset)] if has_degrees else []
    of_models = {name: bind(spec_of_model(spec, name), dataset) for name in models}
    problems += of_models.values()
    if problems[0].series or problems[0].weighs_by_fit:
        raise UsageError("compare takes one y, and weights that are the same for all candidates, so none from `fit`.")
    # Only polynomials in one x can be validated from Grams, without a second look at the rows.
    has_polynomials = has_degrees and problems[0].linear.design.degree is not None
    by_folds = has_polynomials and not models and dataset.rows(most=_LEAVE_ONE_OUT_ROWS) is None
    passes = Passes(dataset, on_the_rows_of(problems, problems[0]), rereads=rereads or not by_folds)
    tried = _Rivals(passes, problems)

    if has_polynomials:
        totals = passes.fold(partial(_Folds.of, passes.problem, _FOLDS if by_folds else 1))
        folds, dropped = totals.values[()], totals.dropped[()]
        sample = folds.sample
        tried.add_polynomials(folds, degrees)
    else:
        samples = passes.fold(lambda _, observations: SampleByValue.of(observations))
        sample, dropped = samples.values[()], samples.dropped[()]
        if has_degrees:
            for degree in _surface_degrees(problems[0].linear, sample, degrees):
                tried.add(f"degree {degree}", bind(spec._replace(degree=degree), dataset))
    for name, problem in of_models.items():
        tried.add(name, problem)
    if not tried.fits:
        raise next(iter(tried.failures.values()))

    fits = list(tried.fits.values())
    errors = [_folded_error(each, folds) for each in fits] if by_folds else _leave_one_out(passes, fits)
    selection = select(passes.problem, fits, sample.observations(), tried.for_relative_noise, np.array(errors, float))
    candidates, shown = tried.reported(selection, errors)
    for name, test in nested_tests(shown, tried.problem_of, sample.observations()).items():
        candidates[name] = candidates[name]._replace(**test._asdict())
    method = f"{_FOLDS} folds" if by_folds else "leave-one-out"
    return Compared(_record(tried, candidates, selection, method, dropped), passes, shown)


def spec_of_model(spec: Spec, name: str) -> Spec:
    return spec._replace(model=name, degree="auto" if name == "poly" else None)


def on_the_rows_of(rivals: Sequence[Problem], problem: Problem) -> Problem:
    """Each reads the columns of all, and so drops the same rows."""
    requests = [each.request for each in rivals]
    request = problem.request._replace(
        numbers=tuple(dict.fromkeys(name for each in requests for name in each.numbers)),
        labels=tuple(dict.fromkeys(name for each in requests for name in each.labels)),
    )
    return problem._replace(
        request=request,
        rival_texts=tuple(name for each in rivals for name in each.text_inputs),
        missing_texts=frozenset().union(*(each.missing_texts for each in rivals)),
    )


def _surface_degrees(model: Linear, sample: SampleByValue, asked: Sequence[int]) -> list[int]:
    """With several x, degrees start at 1. Unasked, they are those that `--degree auto` tries."""
    if asked:
        return [degree for degree in asked if degree]
    assert model.plan
    seen = model.plan.survey(sample.observations().block)
    return [each.degree or 1 for each in candidates_of(model.plan, seen, sample.rows)]


class _Rivals:
    """The candidates, by name.

    A fit of ln|y| suits relative noise alone, and would apply weights to the wrong scale. So exp and power are fitted
    to y itself, like all the others, and to its logarithm only when the noise may be relative.
    """

    def __init__(self, passes: Passes, rivals: Sequence[Problem]) -> None:
        self.passes, self._rivals = passes, rivals
        self.names: list[str] = []
        self.fits: dict[str, Batch] = {}
        self.failures: dict[str, DataError | FitError] = {}
        self._problems: dict[str, Problem] = {}  # as `fit` would solve them
        self._direct: dict[str, Problem] = {}
        self._relative: dict[str, Batch | DataError | FitError] = {}

    def add_polynomials(self, folds: _Folds, degrees: Sequence[int]) -> None:
        problem = self.passes.problem
        wanted = [degree for degree in degrees if degree >= problem.linear.slots[0]] or None
        self.fits |= {f"degree {each.model.degree}": each for each in polynomials(problem, (), folds.whole, wanted)}
        self.names += self.fits

    def add(self, name: str, problem: Problem) -> None:
        self.names.append(name)
        self._problems[name] = problem
        is_logged = problem.model.response.is_transformed
        direct = problem.spec._replace(direct=True, exact=False)
        self._direct[name] = bind(direct, self.passes.dataset) if is_logged else problem
        found = self._solved(self._direct[name])
        if is_logged and not problem.weighting:
            # The fit of ln|y| stands in if the search has failed, and alone can prove a fit perfect.
            on_logs = self._relative[name] = self._solved(problem)
            if isinstance(on_logs, Batch) and (is_within_rounding(on_logs) or not isinstance(found, Batch)):
                found = on_logs
        if isinstance(found, Batch):
            self.fits[name] = found
        else:
            self.failures[name] = found

    def for_relative_noise(self, rows: Observations) -> list[Batch]:
        if degrees := {name: fit for name, fit in self.fits.items() if name not in self._problems}:
            refitted = polynomials_for_relative_noise(self.passes.problem, list(degrees.values()), rows)
            self._relative |= zip(degrees, refitted, strict=True)
        for name, problem in self._problems.items():
            is_too_far = isinstance(problem.model, Formula) or (
                spans_many_decades(rows) and not problem.model.response.is_transformed
            )
            if name in self.fits and is_too_far:
                by_size = Weighting("sigma", call("abs", problem.y.node))
                self._relative[name] = self._solved(problem._replace(weighting=by_size))
        nearer = {name: each for name, each in self._relative.items() if isinstance(each, Batch)}
        return [nearer.get(name, fit) for name, fit in self.fits.items()]

    def reported(
        self, selection: Selection, errors: Sequence[Number | None]
    ) -> tuple[dict[str, Candidate], dict[str, Batch]]:
        """Each candidate's figures, and the fit that they describe."""
        candidates = {name: Candidate(name, None) for name in self.names}
        shown = {}
        for place, ((name, fit), error) in enumerate(zip(self.fits.items(), errors, strict=True)):
            has_log_form = name in self._problems and self._problems[name].model.response.is_transformed
            if has_log_form and selection.is_relative:
                on_logs = self._relative[name]
                if isinstance(on_logs, Batch):
                    fit = on_logs
                    (error,) = _leave_one_out(self.passes, [fit])
                elif math.isnan(selection.criteria.scores[place]):
                    self.failures[name] = on_logs
                    continue
            log_fit = fit.model.response.is_transformed if has_log_form else None
            candidates[name] = _candidate(name, fit, error, selection, place)._replace(log_fit=log_fit)
            shown[name] = fit
        return candidates, shown

    def problem_of(self, name: str) -> Problem:
        """As it was fitted to y itself."""
        return self._direct.get(name, self.passes.problem)

    def _solved(self, problem: Problem) -> Batch | DataError | FitError:
        problem = on_the_rows_of(self._rivals, problem)
        try:
            return estimate(self.passes.for_problem(problem)).batches[0]
        except (DataError, FitError) as error:
            return error


def candidate_of(name: str, fit: Batch) -> Candidate:
    """With the figures that need no rival."""
    sums, likelihood = fit.reported_sums, fit.likelihood
    with Precision(fit.bits):
        scatter = only_values(sums.residual, sums.residual_sd(fit.dof), sums.adjusted_r2(fit.rows, fit.dof))
    *information, aicc = only_values(likelihood.aic(), likelihood.bic(), likelihood.bic_corrected(), likelihood.aicc())
    degree = 1 if name == "degree 1" else fit.model.degree  # a plane is not fitted as a polynomial
    figures: list[Any] = [name, degree, *scatter, *information]
    return Candidate(*figures)._replace(equation=fit.equations[0], aicc=aicc)


def _candidate(name: str, fit: Batch, cv_rmse: Number | None, selection: Selection, place: int) -> Candidate:
    score, *errors = only_values(*(each[place, None] for each in selection.criteria))
    sd, cv = errors if selection.is_relative else (None, None)
    judged: dict[str, Any] = {
        "score": score,
        "ruled_out": selection.ruled_out[place],
        "relative_sd": sd,
        "relative_cv": cv,
    }
    return candidate_of(name, fit)._replace(cv_rmse=cv_rmse, **judged)


def _record(
    tried: _Rivals,
    candidates: Mapping[str, Candidate],
    selection: Selection,
    cross_validation: str,
    dropped: Tally,
) -> Comparison:
    dataset, problem = tried.passes.dataset, tried.passes.problem
    name, best = list(tried.fits.items())[selection.best]
    return Comparison(
        candidates=tuple(candidates.values()),
        best=candidates[name],
        chosen_by="perfect fit" if selection.is_perfect else "score",
        noise="given" if problem.weighting else "relative" if selection.is_relative else "constant",
        noise_correlation=selection.correlation,
        dispersion=None,
        scored_rows=selection.scored_rows,
        cross_validation=cross_validation,
        x=problem.x_labels,
        y=problem.y.label,
        n=int(best.rows[0]),
        dropped=dropped.rows,
        input=dataset.describe(problem.request),
        warnings=warnings_of(tried.passes, dropped, tried.failures),
    )


def warnings_of(passes: Passes, dropped: Tally, failures: Mapping[str, Exception]) -> tuple[Notice, ...]:
    return (
        *passes.notices,
        *([dropped.as_dropped(passes.dataset)] if dropped.rows else []),
        *(Notice("candidate-failed", f"{name} was not fitted. {error}") for name, error in failures.items()),
    )


class _Folds(NamedTuple):
    """A summary for each remainder of the row number, and a sample of all the rows."""

    summaries: dict[int, Summary]
    sample: SampleByValue

    @staticmethod
    def of(problem: Problem, count: int, _key: Key, observations: Observations) -> _Folds:
        block, y, _ = observations
        is_unbroken = block.places[-1] - block.places[0] == len(y) - 1
        summaries = {}
        for fold in range(count):
            part = slice((fold - block.places[0]) % count, None, count) if is_unbroken else block.places % count == fold
            if len(y[part]):
                summaries[fold] = summarise(problem, problem.linear, observations.take(part))
        return _Folds(summaries, SampleByValue.of(observations))

    @property
    def whole(self) -> Summary:
        return reduce(Summary.merged, self.summaries.values())


def _folded_error(solved: Batch, folds: _Folds) -> Number | None:
    """Fit to the other folds, and take the SSE of that fit on this one from its Gram."""
    assert isinstance(solved.model, Linear)
    grams = [summary.gram.restricted(solved.model.slots, solved.model.fixed) for summary in folds.summaries.values()]
    if len(grams) < 2:
        return None
    squares = []
    for held_out in grams:
        solution = solve(reduce(Gram.merged, [gram for gram in grams if gram is not held_out]))
        with Precision(solution.bits):
            weights = arb_mat([[*solution.estimates, -1]])
            squares.append(
                abs((weights * arb_mat(held_out.products) * weights.transpose())[0, 0].mid()) / held_out.denominator
            )
    with Precision(64):
        return number((sum(squares, arb(0)) / int(solved.rows[0])).sqrt())


def _leave_one_out(passes: Passes, solved: Sequence[Batch]) -> list[Number | None]:
    """Without its own row, a fit misses it by the residual over 1 - leverage. For a non-linear fit, nearly so."""
    problem, predictors = passes.problem, [each.predictor() for each in solved]

    def missed(_key: Key, observations: Observations) -> list[Floats]:
        y, found = observations.y, []
        for predictor in predictors:
            rows = linearise(
                problem, predictor, observations, precise=problem.request.exact and len(y) <= _PRECISE_ROWS
            )
            misses = predictor.response.miss(y, (rows.y - rows.fitted) / freedom(rows.leverage))
            found.append(misses * observations.sqrt_weights_or_ones)
        return [lengths(np.array(found), 1, of_zeros=0)]

    errors = np.hypot.reduce(passes.fold(missed).values[()]) / np.sqrt(solved[0].rows[0])
    return [error if np.isfinite(error) else None for error in errors.tolist()]
