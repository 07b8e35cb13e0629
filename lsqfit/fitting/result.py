"""From a solved problem, linear or not, to the result that users see."""

from collections.abc import Sequence
from typing import Any

from flint import arb

from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import Node, column, leaves, parameter, substituted
from lsqfit.expressions.write import write
from lsqfit.fitting.diagnosis import poor_fit, too_few_rows
from lsqfit.fitting.forms import Formula, Linear
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.solved import Solved
from lsqfit.fitting.statistics import Estimates
from lsqfit.models.predictor import FittedModel
from lsqfit.numerics import spectrum
from lsqfit.numerics.distributions import chi2_p
from lsqfit.numerics.wide import Precision, defined, number
from lsqfit.results.base import Input, Notice
from lsqfit.results.fits import Coefficient, Description, FitRecord, LogScale


def derived_expressions(problem: Problem) -> dict[str, Node]:
    """--derive, checked against the names of the coefficients."""
    names = problem.model.names
    meanings = {column(name): parameter(name) for name in names}
    if problem.model.kind in ("line", "origin"):
        meanings.setdefault(column("slope"), parameter(names[-1]))
    found = {}
    for name, text in problem.spec.derive.items():
        found[name] = meanings[column(name)] = substituted(parse(text, "--derive"), meanings)
        if unknown := leaves("column", found[name]):
            raise UsageError(f"--derive: there is no coefficient {quoted(unknown[0])}. There are {listing(names)}.")
    return found


def report(
    problem: Problem, solved: Solved, source: Input, dropped: int, notices: Sequence[Notice], **extras: Any
) -> FitRecord:
    solution, likelihood, predictor, dof = solved.solution, solved.likelihood, solved.predictor, solved.dof
    rows, level, sums = likelihood.rows, problem.spec.level, solved.reported_sums
    fitted = FittedModel(problem.y.label, level, problem.request.clock, (), {(): predictor})
    answer_notices: list[Notice] = []
    if problem.spec.at or problem.spec.at_y:
        from lsqfit.predicting.points import answers

        found, answer_notices = answers(fitted, problem.spec.at, problem.spec.at_y)
        extras |= found
    critical = predictor.critical(level)
    with Precision(solution.bits):
        sd = arb(1) if problem.has_absolute_errors else solved.sums.residual_sd(dof)
        coefficients = solved.estimates.coefficients(sd, predictor.dof, critical)
        if solved.in_y_units:
            coefficients[0] = _with_log_interval(coefficients[0], solved.estimates, sd, critical)
            extras["log_scale"] = LogScale(
                number(solved.sums.residual), defined(solved.sums.r2()), defined(solved.sums.residual_sd(dof))
            )
        if problem.spec.derive:
            expressions = derived_expressions(problem)
            derived = solved.estimates.transformed(list(expressions), list(expressions.values()))
            extras["derived"] = tuple(derived.coefficients(sd, predictor.dof, critical))
        if problem.spec.sigma:
            chi2 = solved.sums.residual
            p = chi2_p(float(chi2), dof) if dof else None
            extras |= {"chi2": number(chi2), "reduced_chi2": defined(chi2 / dof), "chi2_p": p}
            notices = [*notices, *poor_fit(chi2 / dof, p)] if problem.has_absolute_errors else notices
        if _lacks_intercept(problem):
            extras["r2_uncentered"] = defined(sums.r2_uncentered())
        condition = None if solution.relations else spectrum.condition_number(solution.products, solution.inverse)
        few = too_few_rows(rows, solution.rank, is_perfect=solution.sse.is_zero())
        return FitRecord(
            model=_description(problem, solved.model),
            equation=write(predictor.equation),
            coefficients=tuple(coefficients),
            covariance=solved.estimates.covariance(sd),
            level=level,
            n=rows,
            dropped=dropped,
            rank=solution.rank,
            dof=dof,
            sse=number(sums.residual),
            residual_sd=defined(sums.residual_sd(dof)),
            r2=defined(sums.r2()),
            adjusted_r2=defined(sums.adjusted_r2(rows, dof)),
            log_likelihood=likelihood.log,
            sigma_ml=None if problem.has_absolute_errors else number((solved.sums.residual / rows).sqrt()),
            aic=likelihood.aic(),
            bic=likelihood.bic(),
            condition_number=defined(condition),
            scaled_condition_number=defined(solved.scaled_condition),
            arithmetic="exact" if problem.request.exact else "float64",
            input=source,
            warnings=(*notices, *solved.notices, *few, *answer_notices),
            inputs=problem.inputs,
            clock=problem.request.clock,
            extras=frozenset(extras),
            **extras,
        )


def _with_log_interval(a: Coefficient, estimates: Estimates, sd: arb | None, critical: float) -> Coefficient:
    """The interval of ln|a|, exponentiated. There is no test against zero, which a cannot be."""
    if a.std_error is None or sd is None:
        return a
    value = estimates.values[0]
    factor = (sd * estimates.inverse[0, 0].sqrt() / value * critical).exp()
    return a._replace(t=None, p=None, low=defined(value / factor), high=defined(value * factor))


def _lacks_intercept(problem: Problem) -> bool:
    model = problem.model
    return isinstance(model, Linear) and not model.log and all(slot for _, slot in model.free)


def _description(problem: Problem, model: Linear | Formula) -> Description:
    weighting = problem.weighting
    return Description(
        model.kind,
        problem.x_labels,
        problem.y.label,
        model.degree,
        model.text,
        weighting and f"{weighting.kind} {write(weighting.node)}{', scaled' * problem.spec.scale_errors}",
        tuple(problem.spec.fix),
        isinstance(model, Formula),
    )
