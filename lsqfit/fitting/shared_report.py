"""What a fit with shared parameters reports: the test against separate fits, and each group's own figures.

Every batch keeps the joint rows, rank and SSE, from which errors, predictions and studentized residuals follow as for
any fit. Only its reported figures are about the group's own rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from flint import arb

from lsqfit.core.linearisation import linearise
from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, Method, Solved
from lsqfit.core.statistics import Likelihood, Sums
from lsqfit.design.forms import Formula
from lsqfit.design.problem import Problem
from lsqfit.errors import listing
from lsqfit.fitting.result import figures_of_sums
from lsqfit.fitting.shared import shared_names
from lsqfit.inference.delta import coefficient_table
from lsqfit.inference.errors import with_checked_errors
from lsqfit.inference.joint import with_joint_errors
from lsqfit.inference.significance import with_chi2
from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.distributions import chi2_p, f_p
from lsqfit.linalg.generic import only_values
from lsqfit.linalg.gram import Gram, log_weights
from lsqfit.linalg.precision import Precision
from lsqfit.linalg.reduce import float_gram
from lsqfit.read.columns import as_typed
from lsqfit.read.dataset import Tally
from lsqfit.results.base import Key, Notice
from lsqfit.results.figures import each_group, made
from lsqfit.results.fits import LogScale, ShareTest

if TYPE_CHECKING:
    from lsqfit.model.families import Deviances

_PLAINLY = 0.01  # the p below which the groups are said to differ
_NO_TEST = ShareTest(None, None)


class _OwnRows(NamedTuple):
    """How one group's rows stand to the joint fit."""

    fitted: Gram  # of 1, y and the residual, on the scale that was fitted
    reported: Gram  # the same in y's units
    log_weights: float  # for the likelihood of y
    information: Floats  # the products of their influence, which add up to the identity in the shared directions
    deviances: Deviances | None  # of counts

    @property
    def dof(self) -> float:
        """The rows less their leverages. Over all groups these add up to the joint degrees of freedom."""
        return max(0.0, round(self.fitted.rows - float(np.trace(self.information)), 9))


def with_joint_figures(passes: Passes, solved: Solved, least_squares: Method) -> Solved:
    if not solved.batches:
        return solved
    problem, passes = passes.problem, passes.without(solved.outliers)
    shared = shared_names(problem, solved.batches[0].model)
    own = _own_rows(passes, solved)
    batches = _with_joint_totals(problem, solved.batches, own)
    test = _share_test(passes, least_squares, batches, own)
    notices: list[Notice] = []
    if problem.spec.errors != "classical":
        if problem.shares_all:
            batches, notices = _pooled_errors(passes, batches)
        else:
            batches, notices = _joint_errors(passes, batches, shared, own)
    first = batches[0]
    with Precision(first.bits):
        table = coefficient_table(first, {name: first.coefficients[name] for name in shared}, problem.spec.level)
        joint = next(each_group(made({"shared": table}), slice(None)))
        joint |= {"sse": only_values(first.reported_sums.residual)[0], "dof": int(first.dof[0]), "share_test": test}
        if problem.family:
            joint["deviance"] = float(first.misfit[0])
        if problem.spec.sigma:
            notices += with_chi2(problem, first._replace(notices={})).notices.get(0, ())
    joint["warnings"] = (*solved.joint.get("warnings", ()), *_groups_differ(problem, shared, test), *notices)
    return solved._replace(batches=list(map(partial(_with_own_figures, problem), batches, own)), joint=joint)


def _own_rows(passes: Passes, solved: Solved) -> list[_OwnRows]:
    """One pass. In the order of the batches."""
    problem, predictors = passes.problem, dict(solved.predictors(textbook=True))
    is_logged = solved.batches[0].in_y_units is not None  # a batch cannot be sent to Dask's workers

    def summed(key: Key, measured: Observations) -> _OwnRows | None:
        if key not in predictors:
            return None
        response = predictors[key].response
        rows = linearise(problem, predictors[key], measured, precise=problem.request.exact)
        influence, sqrt_weights = np.nan_to_num(rows.influence), measured.sqrt_weights
        if problem.sigma_x and sqrt_weights is not None:
            # As for a single fit, R² compares the distances with the scatter of y as measured.
            fitted = reported = float_gram([measured.y, rows.residuals / sqrt_weights], sqrt_weights)
        else:
            is_weighted = (rows.sqrt_weights != 1).any()
            fitted = reported = float_gram([rows.y, rows.y - rows.fitted], rows.sqrt_weights if is_weighted else None)
        if is_logged:
            reported = float_gram([measured.y, np.nan_to_num(measured.y - response.inverse(rows.fitted))], sqrt_weights)
        # The density of y is that on the fitted scale, over the slope of the way back.
        log_density = log_weights(rows.sqrt_weights) - 2 * float(np.sum(np.log(np.abs(response.slope(rows.y)))))
        deviances = problem.family.deviances(measured.y, measured.sizes, rows.fitted) if problem.family else None
        return _OwnRows(fitted, reported, log_density, influence @ influence.T, deviances)

    found = passes.fold(summed).values
    return [found[batch.keys[0]] for batch in solved.batches]


def _with_joint_totals(problem: Problem, batches: Sequence[Batch], own: Sequence[_OwnRows]) -> list[Batch]:
    first, rows = batches[0], np.array([sum(each.fitted.rows for each in own)])
    rank, log_weights = rows - first.dof, np.array([sum(each.log_weights for each in own)])
    with Precision(first.bits):
        sse, in_y_units = first.sums.residual, first.in_y_units
        likelihood = Likelihood.of(sse, rows, rank, log_weights, absolute=problem.has_absolute_errors)
        if problem.family:
            log, deviance = np.sum([[[each.log_likelihood], [each.fitted]] for *_, each in own if each], axis=0)
            likelihood = Likelihood(log, rank, rows, deviance)
        if in_y_units:
            in_y_units = in_y_units._replace(
                residual=sum((Sums.of_residuals(each.reported, first.sums).residual for each in own), 0 * sse)
            )
    return [batch._replace(rank=rank, likelihood=likelihood, in_y_units=in_y_units) for batch in batches]


def _pooled_errors(passes: Passes, batches: Sequence[Batch]) -> tuple[list[Batch], list[Notice]]:
    """One curve for all groups has the errors of any fit."""
    one = Solved([batches[0]._replace(keys=[()], notices={})], {}, {(): Tally()}, passes.outliers)
    one = with_checked_errors(passes.pooled(), one)
    if () in one.failures:
        raise one.failures[()]
    if batches[0].has_profiles:
        from lsqfit.inference.profile import with_profiles

        one = with_profiles(passes, one)
    (checked,) = one.batches
    return [batch._replace(errors=checked.errors) for batch in batches], [*checked.notices.get(0, ())]


def _joint_errors(
    passes: Passes, batches: Sequence[Batch], shared: Sequence[str], own: Sequence[_OwnRows]
) -> tuple[list[Batch], list[Notice]]:
    found, notices = with_joint_errors(passes, batches, shared, [each.information for each in own])
    if not isinstance(passes.problem.model, Formula):
        return found, notices
    from lsqfit.inference.profile import with_joint_profiles

    found, about_profiles = with_joint_profiles(passes.problem, found)
    return found, [*notices, *about_profiles]


def _share_test(passes: Passes, least_squares: Method, batches: Sequence[Batch], own: Sequence[_OwnRows]) -> ShareTest:
    """The F test against separate fits to the same rows, with the same weights."""
    problem, joint = passes.problem, batches[0]
    if getattr(joint.model, "knots", ()):  # on knots of their own, separate splines do not contain the joint one
        return _NO_TEST
    spec = problem.spec._replace(share=(), errors="classical")
    separate = least_squares(passes.for_problem(problem._replace(spec=spec, complements={}))).located()
    # An SSE that each group is known to reach serves where its separate fit has no optimum, or a worse one.
    lowest = joint.joint_fit.sse_apart().tolist() if joint.joint_fit else None
    with Precision(joint.bits):
        sse, dof, pearson = arb(0), 0, 0.0
        for number, (key,) in enumerate(batch.keys for batch in batches):
            if key in separate:
                batch, place = separate[key]
                found = arb(batch.misfit[place])
                dof += int(batch.dof[place])
                pearson += float(batch.sums.residual[place])
                sse += arb(lowest[number]) if lowest and lowest[number] < found * (1 - 1e-9) else found
            elif lowest:
                sse += lowest[number]
                dof += max(0, own[number].fitted.rows - len(joint.parameters.names))
            else:
                return _NO_TEST
        spent = int(joint.dof[0]) - dof
        if spent > 0 and problem.family:  # the likelihood-ratio test, allowing for any overdispersion
            from lsqfit.inference.likelihood_ratio import dispersion_of

            dispersion = dispersion_of(joint, pearson, dof)
            f = max(0.0, float((arb(joint.misfit[0]) - sse) / spent / dispersion))
            return ShareTest(f, f_p(f, spent, dof) if dispersion > 1 else chi2_p(f * spent, spent))
        if spent <= 0 or dof <= 0:
            return _NO_TEST
        if sse.is_zero():
            return _NO_TEST if joint.sums.residual[0].is_zero() else ShareTest(None, 0.0)
        f = max(0.0, float((joint.sums.residual[0] - sse) / spent / (sse / dof)))
    return ShareTest(f, f_p(f, spent, dof)) if np.isfinite(f) else _NO_TEST


def _groups_differ(problem: Problem, shared: Sequence[str], test: ShareTest) -> list[Notice]:
    if test.p is None or test.p >= _PLAINLY:
        return []
    names = f"some of {listing(shared)}" if len(shared) > 1 else listing(shared)
    text = (
        f"Separate fits are better than chance would make them (p = {test.p:.2g}), so the groups seem to differ in "
        f"{names}. A shared value is then only an average: share less"
    )
    if len(problem.by) == len(problem.group_columns) == 1 and problem.spec.errors == "auto" and not problem.cluster:
        text += f", or give --cluster {as_typed(problem.by[0])} for errors that allow for that"
    return [Notice("groups-differ", f"{text}.")]


def _with_own_figures(problem: Problem, batch: Batch, own: _OwnRows) -> Batch:
    rows, dof = np.array([own.fitted.rows]), np.array([own.dof])
    rank = np.array([len(batch.parameters.names) - len(batch.parameters.null_vectors)])
    with Precision(batch.bits):
        fitted = Sums.of_residuals(own.fitted, batch.sums)
        figures: dict[str, Any] = {
            "n": rows,
            "rank": rank,
            **figures_of_sums(batch, Sums.of_residuals(own.reported, batch.sums), rows, dof),
        }
        if own.deviances:
            figures |= own.deviances.figures(own.fitted.rows, own.dof)
        if batch.in_y_units:
            figures["log_scale"] = [LogScale(*only_values(fitted.residual, fitted.r2(), fitted.residual_sd(dof)))]
        if problem.spec.sigma:
            alone = batch._replace(sums=fitted, rank=rows - dof, likelihood=batch.likelihood._replace(rows=rows))
            figures |= with_chi2(problem, alone._replace(figures={})).figures
    return batch.with_figures(**figures)
