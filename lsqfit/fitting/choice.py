"""Which of several solved models is best."""

from collections.abc import Iterable, Sequence

from lsqfit.errors import DataError, counted
from lsqfit.fitting.forms import Linear
from lsqfit.fitting.methods.linear import solve_linear
from lsqfit.fitting.passes import Rows
from lsqfit.fitting.solved import Solved
from lsqfit.fitting.summary import Summary
from lsqfit.numerics.wide import Precision

_PERFECT = 1e-29  # residuals of 3e-15 of y, squared: the rounding of values that a program wrote


def is_perfect(solved: Solved) -> bool:
    """Passing through every point counts only if some were left over."""
    with Precision(solved.solution.bits):
        sums = solved.reported_sums
        return solved.dof > 0 and not sums.residual > _PERFECT * sums.about_zero


def best_of(candidates: Sequence[Solved]) -> Solved:
    """The simplest that fits perfectly, or else the one with the lowest corrected BIC."""
    if perfect := list(filter(is_perfect, candidates)):
        return min(perfect, key=lambda each: each.solution.rank)
    scored = [
        (score, place)
        for place, each in enumerate(candidates)
        if (score := each.likelihood.bic_corrected()) is not None
    ]
    if not scored:
        rows = counted(candidates[0].likelihood.rows, "row")
        raise DataError(f"Cannot choose a model from {rows}: a candidate needs three more rows than coefficients.")
    return candidates[min(scored)[1]]


def polynomials(rows: Rows, model: Linear, summary: Summary, degrees: Iterable[int] | None = None) -> list[Solved]:
    """Each degree is a corner of the same Gram. Unasked, degrees go up as long as the data can judge them."""
    if degrees is not None:
        return [solve_linear(rows, model.of_degree(degree), summary) for degree in degrees]
    found: list[Solved] = []
    for _, degree in model.free:
        solved = solve_linear(rows, model.of_degree(degree), summary)
        if found and (solved.solution.relations or solved.dof < 1 or (solved.dof < 3 and not is_perfect(solved))):
            continue
        found.append(solved)
        if is_perfect(solved):
            break
    return found


def best_degree(rows: Rows, model: Linear, summary: Summary) -> Solved:
    return best_of(polynomials(rows, model, summary))
