"""Which of several solved models is best. Each is a batch of one."""

from collections.abc import Iterable, Sequence

import numpy as np

from lsqfit.errors import DataError, counted
from lsqfit.fitting.methods.linear import solve_linear
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.solved import Batch
from lsqfit.fitting.summary import Summary
from lsqfit.numerics.wide import Precision
from lsqfit.results.base import Key

_PERFECT = 1e-29  # residuals of 3e-15 of y, squared: the rounding of values that a program wrote


def is_perfect(batch: Batch) -> bool:
    """Passing through every point counts only if some were left over."""
    with Precision(batch.bits):
        sums = batch.reported_sums
        return bool(batch.dof[0] > 0 and not sums.residual[0] > _PERFECT * sums.about_zero[0])


def best_of(candidates: Sequence[Batch]) -> Batch:
    """The simplest that fits perfectly, or else the one with the lowest corrected BIC."""
    if perfect := list(filter(is_perfect, candidates)):
        return min(perfect, key=lambda each: each.rank[0])
    scores = np.concatenate([each.likelihood.bic_corrected() for each in candidates])
    if np.isnan(scores).all():
        rows = counted(candidates[0].rows[0], "row")
        raise DataError(f"Cannot choose a model from {rows}: a candidate needs three more rows than coefficients.")
    return candidates[int(np.nanargmin(scores))]


def polynomials(problem: Problem, key: Key, summary: Summary, degrees: Iterable[int] | None = None) -> list[Batch]:
    """Each degree is a corner of the same Gram. Unasked, degrees go up as long as the data can judge them."""
    model = problem.linear
    if degrees is not None:
        return [solve_linear(problem, model.of_degree(degree), key, summary) for degree in degrees]
    found: list[Batch] = []
    for _, degree in model.free:
        batch = solve_linear(problem, model.of_degree(degree), key, summary)
        if found and (batch.parameters.null_vectors or (batch.dof[0] < 3 and not is_perfect(batch))):
            continue
        found.append(batch)
        if is_perfect(batch):
            break
    return found
