"""With --sigma: χ², which tests the scatter against the σ that were given."""

import numpy as np

from lsqfit.fitting.problem import Problem
from lsqfit.fitting.solved import Batch
from lsqfit.numerics.distributions import chi2_p
from lsqfit.numerics.either import rounded
from lsqfit.results.base import Notice


def with_chi2(problem: Problem, batch: Batch) -> Batch:
    chi2, reduced = batch.sums.residual, batch.sums.variance(batch.dof)
    pairs = zip(chi2.astype(float).tolist(), batch.dof.tolist(), strict=True)
    p = np.array([chi2_p(each, dof) if dof else np.nan for each, dof in pairs])
    # Only where chance is out of the question, and the errors are off by a good margin.
    is_poor = (p <= 1e-6) & (reduced.astype(float) > 2) & problem.has_absolute_errors
    notices = {
        place: [_poor_fit(float(reduced[place]) ** 0.5, is_allowed_for=batch.errors.kind[place] != "classical")]
        for place in np.flatnonzero(is_poor).tolist()
    }
    return batch.with_figures(chi2=rounded(chi2), reduced_chi2=rounded(reduced), chi2_p=p).with_notices(notices)


def _poor_fit(excess: float, *, is_allowed_for: bool) -> Notice:
    if is_allowed_for:
        return Notice("poor-fit", "χ² is far larger than chance allows: the model is wrong, or the σ are too small.")
    text = f"The scatter is {excess:.3g} times what --sigma allows, so the errors given are too small"
    return Notice("poor-fit", f"{text}. Check the model and the σ values, or give --scale-errors.")
