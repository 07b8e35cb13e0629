"""The step behind --errors and --cluster: check each fit, and give it the errors that its rows call for.

Rows are independent unless they form a series, or --cluster says otherwise. Independent rows that pass every check
keep the textbook's errors. If one fails, each value takes the larger of HC2's error and the textbook's.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, Solved
from lsqfit.design.forms import Formula
from lsqfit.inference.assessment import Assessment
from lsqfit.inference.rows import with_kept_rows
from lsqfit.inference.screening import with_singles_screened
from lsqfit.linalg.distributions import f_p
from lsqfit.results.base import Notice

_WORSE = "The model fits worse than a constant (R² = {:.3g}): "
_HARDLY_BETTER = (
    "The curve fits hardly better than a constant (R² = {:.2g}), so its parameters may describe only noise."
)


@np.errstate(all="ignore")
def with_checked_errors(passes: Passes, solved: Solved) -> Solved:
    problem, passes = passes.problem, passes.without(solved.outliers)
    assessments = assessments_of(passes, solved.batches)
    is_unasked = problem.spec.errors in ("auto", "profile") and not problem.cluster
    if is_unasked and not any(each.diagnoses or each.is_scattered().any() for each in assessments):
        return solved._replace(batches=[each.checked_batch() for each in assessments]).each(with_constant_compared)
    from lsqfit.inference.covariance import with_robust_errors

    return with_robust_errors(passes, solved, assessments).each(with_constant_compared)


def assessments_of(passes: Passes, batches: Sequence[Batch]) -> list[Assessment]:
    screened = with_singles_screened(passes.problem, with_kept_rows(passes, batches))
    return [assessment_of(passes, batch) for batch in screened]


def assessment_of(passes: Passes, batch: Batch, strictness: float = 1) -> Assessment:
    if not passes.problem.family:
        return Assessment(passes, batch, strictness)
    from lsqfit.inference.dispersion import CountAssessment

    return CountAssessment(passes, batch, strictness)


def with_constant_compared(batch: Batch) -> Batch:
    """Warn of a model that does no better than a constant would."""
    r2, dof, rank = batch.reported_sums.r2().astype(float), batch.dof, batch.rank
    # By more than chance would make it, if y were a constant that the model can just reach.
    advice = "fit y itself with --direct" if batch.in_y_units else "give it an intercept"
    texts = dict.fromkeys(np.flatnonzero(-r2 * (batch.rows - 1) > 10).tolist(), f"{_WORSE}{advice}, or try another.")
    # A flat line shows in its slope's p. A flat dose-response curve still reports an EC50, and needs saying.
    if isinstance(batch.model, Formula):
        f = r2 / (rank - 1) / ((1 - r2) / dof)
        for place in np.flatnonzero((r2 < 0.5) & (rank > 1) & (dof > 0)).tolist():
            if f_p(float(f[place]), int(rank[place]) - 1, int(dof[place])) > 0.01:
                texts.setdefault(place, _HARDLY_BETTER)
    return batch.with_notices({place: [Notice("poor-fit", text.format(r2[place]))] for place, text in texts.items()})
