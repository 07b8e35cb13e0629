"""A fit from start to end: check the options, estimate, find honest errors, and add what the options ask for.

`_run` is the list of steps, and the rest of the file has each in that order. To estimate, `_method_for` picks one
method, and `_steps_for` wraps it in those that call it again and again, as --robust does.

A rare step is imported where it is taken, which keeps the start of a plain fit quick.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from lsqfit.core.kept_rows import Regressors, binning_before_the_fit
from lsqfit.core.passes import Passes, arithmetic_failure
from lsqfit.core.solution import Method, Solved
from lsqfit.core.validation import YES_OR_NO, LostDigitsError
from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import FitError
from lsqfit.fitting.linear import fit_linear
from lsqfit.model.response import LogResponse
from lsqfit.read.dataset import Dataset

_MOST_STACKED_COLUMNS = 24


class _ChosenMethod(NamedTuple):
    method: Method
    takes_one_pass: bool = False
    can_be_stacked: bool = False  # whether fitting/grouped.py has a solver that does the same for many groups at once


def run(dataset: Dataset, problem: Problem, *, rereads: bool) -> tuple[Passes, Solved]:
    """`rereads` says whether the caller will go over the rows again, for residuals or a plot."""
    try:
        return _run(dataset, problem, rereads=rereads)
    except LostDigitsError:
        if not _can_start_over_exactly(dataset, problem):
            raise
        return _run(dataset, problem.with_arithmetic(exact=True), rereads=rereads)
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        raise arithmetic_failure(error) from error


@np.errstate(all="ignore")  # what is undefined comes out as NaN, and is reported as that
def _run(dataset: Dataset, problem: Problem, *, rereads: bool) -> tuple[Passes, Solved]:
    _check_options(problem)
    passes = _planned_passes(dataset, problem, rereads=rereads)
    solved = _estimate_or_explain(passes)
    passes = passes.for_problem(solved.problem or problem)
    solved = _with_constants(passes, solved)
    solved = _with_final_errors(passes, solved)
    solved = _with_requests(passes, solved)
    return passes, solved


def _can_start_over_exactly(dataset: Dataset, problem: Problem) -> bool:
    is_linear = isinstance(problem.model, Linear) and not problem.family
    return is_linear and all(source.can_reopen for source in dataset.sources)


def _check_options(problem: Problem) -> None:
    """Before any row is read, so that a slip does not cost a pass."""
    if problem.spec.share:
        from lsqfit.fitting.shared import check_shared

        check_shared(problem)
    if problem.sigma_x:
        from lsqfit.fitting.odr import check_x_errors

        check_x_errors(problem)
    if problem.spec.derive and problem.spec.degree != "auto":
        from lsqfit.inference.derived import check_derived

        check_derived(problem)
    if problem.spec.reference:
        from lsqfit.fitting.reference import check_reference

        check_reference(problem)


def _planned_passes(dataset: Dataset, problem: Problem, *, rereads: bool) -> Passes:
    """A fit of several passes keeps the parsed blocks. Whatever goes over the rows again keeps a pipe."""
    takes_several = not _takes_one_pass(problem)
    if takes_several:
        dataset.keep_blocks()
    return Passes(dataset, problem, rereads=rereads or takes_several or bool(problem.derive_columns))


def _takes_one_pass(problem: Problem) -> bool:
    if _steps_for(problem) or not _method_for(problem).takes_one_pass:
        return False
    spec, model = problem.spec, problem.linear
    if spec.cluster or spec.errors == "hc3" or spec.calibration:  # these need every row once the curve is known
        return False
    if spec.errors == "classical":
        return True
    # The checks need no pass of their own if the rows can be binned while they are first read.
    return binning_before_the_fit(problem, model, Regressors.of(problem, model)) is not None


def _estimate_or_explain(passes: Passes) -> Solved:
    """Where least squares fails on a y of 0 and 1, that y is the likelier cause."""
    try:
        return estimate(passes)
    except FitError as error:
        if YES_OR_NO in passes.notices:
            raise FitError(f"{error} {YES_OR_NO.message}") from None
        raise


def estimate(passes: Passes) -> Solved:
    """The estimates, with the textbook's errors."""
    method: Method = least_squares
    for step in _steps_for(passes.problem):
        method = partial(step, method=method)
    return method(passes)


def _steps_for(problem: Problem) -> list[Callable[..., Solved]]:
    """Each calls the one before it, as often as it needs, with other rows, weights or terms."""
    steps: list[Callable[..., Solved]] = []
    if problem.shares_all:
        from lsqfit.fitting.shared import fit_pooled

        steps.append(fit_pooled)
    elif _shares_some(problem, Linear) and not problem.family:  # glm.py does its own sharing
        from lsqfit.fitting.shared import fit_shared_linear

        steps.append(fit_shared_linear)
    if problem.weighs_by_fit:
        from lsqfit.fitting.irls import fit_reweighted

        steps += [fit_reweighted, _in_stacks_if_possible]
    if problem.spec.robust:
        from lsqfit.fitting.robust import fit_robustly

        steps.append(fit_robustly)
    if problem.model.plan and _shares_some(problem, Linear):
        from lsqfit.fitting.terms import fit_with_common_terms

        steps.append(fit_with_common_terms)
    return steps


def least_squares(passes: Passes) -> Solved:
    """On the rows and with the weights that the passes give."""
    return _in_stacks_if_possible(passes, _method_for(passes.problem).method)


def _in_stacks_if_possible(passes: Passes, method: Method) -> Solved:
    if _method_for(passes.problem).can_be_stacked and _suits_stacks(passes):
        from lsqfit.fitting.grouped import fit_grouped

        return fit_grouped(passes, method)
    return method(passes)


def _method_for(problem: Problem) -> _ChosenMethod:
    model = problem.model
    if problem.family:
        return _ChosenMethod(_method_for_counts(problem))
    if _shares_some(problem, Formula):
        from lsqfit.fitting.shared_nonlinear import fit_shared_nonlinear

        return _ChosenMethod(fit_shared_nonlinear)
    if problem.sigma_x:
        from lsqfit.fitting.odr import fit_with_x_errors

        return _ChosenMethod(fit_with_x_errors)
    if isinstance(model, Formula):
        from lsqfit.fitting.nonlinear import fit_nonlinear

        return _ChosenMethod(fit_nonlinear, can_be_stacked=True)
    if isinstance(model.response, LogResponse):
        from lsqfit.fitting.logarithmic import fit_logarithmic

        return _ChosenMethod(fit_logarithmic, can_be_stacked=not model.fixed)
    if model.plan:
        from lsqfit.fitting.terms import fit_planned

        return _ChosenMethod(fit_planned)
    if problem.spec.degree == "auto":
        from lsqfit.fitting.degree import fit_best_degree

        return _ChosenMethod(fit_best_degree, takes_one_pass=True)
    can_be_stacked = not model.fixed and model.design.width <= _MOST_STACKED_COLUMNS
    return _ChosenMethod(fit_linear, takes_one_pass=True, can_be_stacked=can_be_stacked)


def _method_for_counts(problem: Problem) -> Method:
    if isinstance(problem.model, Linear):
        from lsqfit.fitting.glm import fit_glm

        return fit_glm
    if problem.shares_some:
        from lsqfit.fitting.glm_shared import fit_glm_shared

        return fit_glm_shared
    from lsqfit.fitting.glm_nonlinear import fit_glm_nonlinear

    return fit_glm_nonlinear


def _shares_some(problem: Problem, form: type) -> bool:
    return problem.shares_some and isinstance(problem.model, form)


def _suits_stacks(passes: Passes) -> bool:
    """A stack is solved on this machine and in float64. It holds no text, for a category or --cluster."""
    problem = passes.problem
    if passes.dataset.reading.scheduler or problem.spec.exact:
        return False
    if passes.is_replaying:  # these groups have been tried in stacks already
        return False
    return bool(problem.group_columns) and not (problem.spec.share or problem.weightings or problem.row_labels)


def _with_constants(passes: Passes, solved: Solved) -> Solved:
    """The columns that --derive uses. They come before the errors, since derived values are profiled with those."""
    if not passes.problem.derive_columns:
        return solved
    from lsqfit.fitting.constants import with_constants

    return with_constants(passes, solved)


def _with_final_errors(passes: Passes, solved: Solved) -> Solved:
    """Check the residuals, and replace the textbook's errors and intervals where those do not hold."""
    problem = passes.problem
    if problem.spec.share:
        from lsqfit.fitting.shared_report import with_joint_figures

        solved = with_joint_figures(passes, solved, least_squares)
    elif problem.spec.errors != "classical":
        from lsqfit.inference.errors import with_checked_errors

        solved = with_checked_errors(passes, solved)
        if any(batch.has_profiles for batch in solved.batches):
            from lsqfit.inference.profile import with_profiles

            solved = with_profiles(passes, solved)
    return solved


def _with_requests(passes: Passes, solved: Solved) -> Solved:
    """The sections of the result that only some fits have."""
    problem, spec = passes.problem, passes.problem.spec
    if spec.sigma and not spec.share:
        from lsqfit.inference.significance import with_chi2

        solved = solved.each(partial(with_chi2, problem))
    if spec.family:
        from lsqfit.inference.likelihood_ratio import with_ratios

        solved = solved.each(partial(with_ratios, problem))
    if any(batch.model.effects for batch in solved.batches):
        from lsqfit.inference.significance import with_factor_tests

        solved = solved.each(with_factor_tests)
    if spec.derive or problem.model.figures:
        from lsqfit.inference.derived import with_derived

        solved = solved.each(partial(with_derived, problem))
    if spec.calibration:
        from lsqfit.inference.calibration import with_calibration

        solved = with_calibration(passes, solved)
    if spec.at or spec.at_y:
        from lsqfit.fitting.result import with_answers

        solved = solved.each(partial(with_answers, problem))
    if spec.reference:
        from lsqfit.fitting.reference import with_reference

        solved = with_reference(passes, solved)
    return solved
