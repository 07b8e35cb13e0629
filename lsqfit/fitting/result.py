"""From the solution to the record that users see, whose fields are the JSON keys."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lsqfit.core.passes import MissingValuesError, Passes
from lsqfit.core.solution import Batch, Notices, Solved
from lsqfit.core.statistics import FTest, Sums
from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import counted, listing, quoted
from lsqfit.expressions.calculus import movable_features
from lsqfit.expressions.write import write
from lsqfit.inference.delta import DeltaMethod, coefficient_table, covariance_of
from lsqfit.linalg.arrays import Integers
from lsqfit.linalg.generic import rounded
from lsqfit.linalg.precision import Precision
from lsqfit.model.named import labels
from lsqfit.model.predictor import pooled
from lsqfit.model.response import IDENTITY
from lsqfit.read.labels import spelling_notices
from lsqfit.results.base import Input, Key, Notice, group_label
from lsqfit.results.figures import Entries, Figures, each_group, made
from lsqfit.results.fits import Description
from lsqfit.show.fits import Fit

if TYPE_CHECKING:
    from lsqfit.show.groups import Groups

_GROUPS_NAMED = 3


def fit_record(passes: Passes, solved: Solved) -> Fit:
    problem = passes.problem
    source, about_input = _input_of(passes, solved)
    (figures,) = each_group(made(_figures_of(passes, solved, solved.batches[0], source)), slice(None))
    figures["warnings"] = (*about_input, *figures["warnings"])
    return Fit.of(figures, problem.inputs, problem.request.clock)


def groups_record(passes: Passes, solved: Solved) -> "Groups":
    from lsqfit.results.figures import GroupFigures, GroupTable
    from lsqfit.show.groups import Groups

    problem = passes.problem
    solved, left_out = _without_blank_group(passes, solved)
    source, about_input = _input_of(passes, solved)
    batches = [_figures_of(passes, solved, batch, source) for batch in solved.batches]
    keys = list(solved.dropped)
    places = {key: place for place, key in enumerate(keys)}
    notices = {key: (Notice("group-failed", str(error)),) for key, error in solved.failures.items()}
    for batch, each in zip(solved.batches, batches, strict=True):
        notices |= {key: found for key, found in zip(batch.keys, each["warnings"], strict=True) if found}
    labelled = _about_groups(problem.by, {key: notices[key] for key in sorted(notices, key=places.__getitem__)})
    placed = [
        GroupFigures(np.array([places[key] for key in batch.keys]), each)
        for batch, each in zip(solved.batches, batches, strict=True)
    ]
    return Groups(
        by=problem.by,
        _table=GroupTable(keys, placed, {places[key]: str(error) for key, error in solved.failures.items()}),
        inputs=problem.inputs,
        clock=problem.request.clock,
        input=source,
        warnings=(*about_input, *left_out, *solved.joint.get("warnings", ()), *labelled),
        **{name: value for name, value in solved.joint.items() if name != "warnings"},
    )


def _without_blank_group(passes: Passes, solved: Solved) -> tuple[Solved, list[Notice]]:
    """Rows with no label and nothing to fit, such as formulas filled down past the data, are no group that failed."""
    labels = len(passes.problem.group_columns)
    lacking = (key for key, error in solved.failures.items() if isinstance(error, MissingValuesError))
    blank = [key for key in lacking if labels and not any(key[:labels])]
    if not blank or not solved.batches:
        return solved, []
    notices = list(dict.fromkeys(solved.dropped[key].as_dropped(passes.dataset) for key in blank))
    failures = {key: error for key, error in solved.failures.items() if key not in blank}
    dropped = {key: tally for key, tally in solved.dropped.items() if key not in blank}
    return solved._replace(failures=failures, dropped=dropped), notices


def _about_groups(by: Sequence[str], notices: Mapping[Key, Sequence[Notice]]) -> list[Notice]:
    """Each group's warnings under its name or, if many groups have some, one of each kind. A failure is always told."""
    is_many = sum(found[0].code != "group-failed" for found in notices.values()) > _GROUPS_NAMED
    by_kind: dict[object, tuple[Notice, dict[str, None]]] = {}
    for key, found in notices.items():
        for notice in found:
            kind = notice.code if is_many and notice.code != "group-failed" else (key, notice)
            by_kind.setdefault(kind, (notice, {}))[1][group_label(by, key)] = None
    summaries = []
    for (code, message), (first, *others) in by_kind.values():
        text = f"{first}: {message}"
        if others:
            text += f" The same holds for {counted(len(others), 'more group')}: {listing(others, most=_GROUPS_NAMED)}."
        summaries.append(Notice(code, text))
    return summaries


def _input_of(passes: Passes, solved: Solved) -> tuple[Input, list[Notice]]:
    """How the data was read, and the warnings that concern no single group."""
    problem = passes.problem
    notices = [*problem.notices, *passes.notices]
    for place, name in enumerate(problem.group_columns):
        notices += spelling_notices(name, {key[place] for key in solved.dropped if key})
    for name, levels in pooled(batch.model.levels for batch in solved.batches).items():
        notices += spelling_notices(name, levels, are_levels=True)
    if problem.spec.weights and problem.weighting:
        notices += _mistaken_weights(problem.weighting.node.text)
    if problem.spec.derive:
        from lsqfit.inference.derived import units_notices

        notices += units_notices(problem)
    return passes.dataset.describe(problem.request), notices


@np.errstate(all="ignore")
def _figures_of(passes: Passes, solved: Solved, batch: Batch, source: Input) -> Figures:
    """In the order of the JSON keys."""
    problem, count = passes.problem, len(batch.keys)
    dropped = [solved.dropped[key] for key in batch.keys]
    rows, dof, conditioning = batch.rows, batch.dof, batch.conditioning
    gaps = {place: [tally.as_dropped(passes.dataset)] for place, tally in enumerate(dropped) if tally.rows}
    with Precision(batch.bits):
        sigma_ml = np.full(count, np.nan) if problem.has_absolute_errors else np.sqrt(batch.sums.residual / rows)
        coefficients = coefficient_table(batch, batch.coefficients, problem.spec.level)
        return {
            "model": [_description(problem, batch)] * count,
            "equation": batch.equations,
            "coefficients": coefficients,
            "covariance": covariance_of(batch),
            "level": [problem.spec.level] * count,
            "errors": batch.errors.kind,
            "errors_method": batch.errors.method,
            "errors_dof": np.fmin(np.fmin.reduce(coefficients.figures["dof"], axis=1), batch.errors.dof),
            "checks": batch.errors.checks or [{}] * count,
            "n": rows,
            "dropped": np.array([tally.rows for tally in dropped]),
            "rank": batch.rank,
            **figures_of_sums(batch, batch.reported_sums, rows, dof),
            **({} if problem.spec.share else _overall_test(batch, coefficients)),
            "log_likelihood": batch.likelihood.log,
            "sigma_ml": rounded(sigma_ml),
            "aic": batch.likelihood.aic(),
            "bic": batch.likelihood.bic(),
            "condition_number": _rounded_on_need(conditioning.number),
            "scaled_condition_number": _rounded_on_need(conditioning.scaled),
            "arithmetic": ["exact" if problem.request.exact else "float64"] * count,
            **batch.figures,
            "input": [source] * count,
            "warnings": _warnings(count, gaps, batch.notices, _too_few_rows(batch)),
        }


def figures_of_sums(batch: Batch, sums: Sums, rows: Integers, dof: Integers) -> Figures:
    about_zero = {"r2_uncentered": rounded(sums.r2_uncentered())} if _lacks_intercept(batch.model) else {}
    return {
        "dof": dof,
        "sse": rounded(sums.residual),
        "residual_sd": rounded(sums.residual_sd(dof)),
        "r2": rounded(sums.r2()),
        "adjusted_r2": rounded(sums.adjusted_r2(rows, dof)),
        **about_zero,
    }


def _overall_test(batch: Batch, coefficients: Entries) -> Figures:
    """F against a constant or, as in R, against 0 for a linear model without an intercept."""
    model, sums = batch.model, batch.sums
    constant = model.slots.index(0) if isinstance(model, Linear) and 0 in model.slots else None
    if isinstance(model, Linear) and constant is None:
        flat, count = sums.about_zero, batch.rank
    else:
        flat, count = sums.about_mean, batch.rank - 1
    if isinstance(model, Linear) and any(model.fixed.values()):  # the flat curve is not among those that it can fit
        count = np.zeros_like(count)
    test = FTest.of(flat, sums, count, batch.textbook.dof)
    if batch.errors.widenings and count.any():
        test = _widened_test(batch, coefficients, test, constant)
    has_p = not (isinstance(model, Formula) and movable_features(model.formula))
    dofs = np.where(np.isnan(test.f)[:, None], np.nan, np.column_stack([test.constraints, test.dof]))
    return {"f": test.f, "f_dof": dofs, "f_p": test.p if has_p else np.full(len(count), np.nan)}


def _widened_test(batch: Batch, coefficients: Entries, textbook: FTest, constant: int | None) -> FTest:
    """The test of a single slope is its t test."""
    slopes = [name for place, name in enumerate(batch.parameters.names) if place != constant]
    if isinstance(batch.model, Linear) and len(slopes) == 1 and slopes[0] in coefficients.names:
        t, dof = (coefficients.figures[name][:, coefficients.names.index(slopes[0])] for name in ("t", "dof"))
        if np.isfinite(t.astype(float)).any():
            return FTest(t.astype(float) ** 2, textbook.constraints, np.where(np.isnan(dof), np.inf, dof))
    from lsqfit.inference.significance import widened_overall_test

    return widened_overall_test(batch, textbook, constant)


def _rounded_on_need(column: Any) -> Any:
    return column if callable(column) else rounded(column)


def _warnings(count: int, *parts: Notices) -> list[tuple[Notice, ...]]:
    found: list[tuple[Notice, ...]] = [()] * count
    for notices in parts:
        for place, more in notices.items():
            found[place] += tuple(more)
    return found


def _lacks_intercept(model: Linear | Formula) -> bool:
    return isinstance(model, Linear) and model.response is IDENTITY and 0 not in model.slots


def _description(problem: Problem, batch: Batch) -> Description:
    model, family = batch.model, problem.family
    if isinstance(model, Linear) and not family:
        intervals = "linear"
    else:
        has_rows = batch.objective or batch.joint_fit or batch.deviance_profiles  # as long input has not
        intervals = "profile" if batch.errors.intervals and has_rows else "linearised"
    return Description(
        kind=model.kind,
        x=problem.x_labels,
        y=problem.y_label,
        degree=model.degree,
        formula=model.text,
        weighting=_weighting(problem),
        fixed=tuple(problem.spec.fix),
        linearised=intervals == "linearised",
        intervals=intervals,
        slope=model.names[-1] if model.degree == 1 else None,
        meanings=_labels(batch) if model.meanings else {},
        family=family.name if family else None,
        link=(family.link_name if family.is_transformed else "identity") if family else None,
    )


def _weighting(problem: Problem) -> str | None:
    """In words. The trials or exposures of counts are part of y's label instead."""
    if problem.family and problem.spec.sigma:
        parts = ["sigma sqrt(fit)"]
    elif problem.weighting and not problem.family:
        parts = [f"{problem.weighting.kind} {write(problem.weighting.node)}"]
    else:
        return None
    if problem.sigma_x:
        parts.append(f"sigma of x {write(problem.sigma_x)}")
    if problem.spec.scale_errors:
        parts.append("scaled")
    return ", ".join(parts)


def _labels(batch: Batch) -> dict[str, str]:
    values = DeltaMethod.of(batch.parameters, list(batch.coefficients.values())).values.astype(float)
    return labels(batch.model.meanings, dict(zip(batch.coefficients, values.T, strict=True)))


def with_answers(problem: Problem, batch: Batch) -> Batch:
    """--at and --at-y: predictions, and readings off the curve."""
    from lsqfit.predicting.points import questions

    spec = problem.spec
    models = [problem.model_of({(): batch.predictor(place)}, by=()) for place in range(len(batch.keys))]
    for question in questions(models[0], spec.at, spec.at_y, len(models), batch.model.pooled_levels):
        section = "inverse" if question.inverse else "predictions"
        results = [question.put_to(model) for model in models]
        batch = batch.with_figures(**{section: [getattr(result, section) for result in results]})
        batch = batch.with_notices({place: result.warnings for place, result in enumerate(results)})
    return batch


def _mistaken_weights(column: str) -> list[Notice]:
    if not re.match(r"(?i)(?:sd|sem?|sigma|σ|std|stdev|stderr|err|error|yerr|unc|uncertainty)(?![a-z])", column):
        return []
    text = f"--weights gives the most weight to the rows where {quoted(column)} is largest"
    return [Notice("weights-or-sigma", f"{text}. If it holds standard deviations, use --sigma.")]


def _too_few_rows(batch: Batch) -> Notices:
    if batch.model.response.family:  # a row of counts stands for many trials or events
        return {}
    is_overfit = (batch.rank >= 3) & (batch.dof <= batch.rank / 2) & (batch.sums.residual > 0)
    places = np.flatnonzero((batch.dof == 0) | is_overfit).tolist()
    return {place: [_too_few(int(batch.rows[place]), int(batch.rank[place]))] for place in places}


def _too_few(rows: int, rank: int) -> Notice:
    if rows == rank:
        text = f"With {counted(rows, 'row')} for {counted(rank, 'coefficient')}, the curve passes through every point"
        return Notice("no-dof", f"{text}, and nothing is left to judge it by. Add rows, or fit a simpler model.")
    text = f"{rank} coefficients for {rows} rows will follow the noise (overfitting)"
    return Notice("overfit", f"{text}. `lsqfit compare` shows how many the data supports.")
