"""Counts whose likelihood has no maximum, since some terms tell the outcome without fail."""

from collections.abc import Mapping

import numpy as np
from flint import arb_mat

from lsqfit.core.observations import Observations
from lsqfit.core.sample import levels_in
from lsqfit.design.forms import Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import FitError, listing
from lsqfit.expressions.evaluate import float_columns
from lsqfit.fitting.linear import summarise
from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.precision import Precision, floats
from lsqfit.linalg.solve import solve
from lsqfit.model.curves import LinearCurve
from lsqfit.model.families import Family

_LONG_STEP = 0.3  # on the scale of the link
_STILL = 1e-3  # a share of the longest move that is no move at all


def is_separated(problem: Problem, model: Linear, rows: Observations, moves: Floats, rank: int) -> bool:
    """A long step that suits every row which it moves can be taken for ever (Albert and Anderson, 1984).

    `moves` says how far the last step has moved the curve at each row, and `rank` is that of all the rows.
    """
    assert problem.family
    longest = np.abs(moves).max()
    is_still = np.abs(moves) <= _STILL * longest
    is_against = np.where(moves > 0, rows.y < problem.family.top, rows.y > 0) & ~is_still
    if longest < _LONG_STEP or is_against.any():
        return False
    # Beside one row of a far x, all others seem still, but they would stop the step in the end.
    return not is_still.any() or _rank(problem, model, rows.take(is_still)) < rank


def _rank(problem: Problem, model: Linear, rows: Observations) -> int:
    return solve(summarise(problem, model, rows).gram.restricted(model.slots)).rank


def separation_error(
    family: Family, model: Linear, before: LinearCurve, after: LinearCurve, rows: Observations
) -> FitError:
    if np.ptp(rows.y) == 0:
        return FitError(
            f"Every y is {rows.y[0]:g}, so the {family.link_name} of the mean is endless, and no coefficient has an "
            "estimate (complete separation)."
        )
    with Precision(after.bits):
        steps = floats(arb_mat([after.coefficients]) - arb_mat([before.coefficients]))[0]
        shares = np.abs(steps) / np.sqrt([float(after.inverse[slot, slot]) for slot in range(len(steps))])
    running = {name: slot for name, slot in model.free if shares[slot] > 0.05 * np.nanmax(shares[model.slots]) and slot}
    names = _telling_alone(family, model, running, rows) or list(running)
    return FitError(
        f"The data is separated: {listing(names, most=4) or 'the intercept'} can tell some rows' outcome without fail, "
        "so the likelihood rises for ever as the estimates run off. Drop such a term, merge a level that has one "
        "outcome only into another, or add rows where the outcomes mix."
    )


def _telling_alone(family: Family, model: Linear, running: Mapping[str, int], rows: Observations) -> list[str]:
    """The levels of one outcome, or else the terms that part the outcomes. Other estimates run off along with these."""
    some, others, found = rows.y > 0, rows.y < family.top, []
    for name in model.levels:
        codes, levels = levels_in(rows.block, name)
        for code in np.setxor1d(codes[some], codes[others]).tolist():
            found.append(f"{name}={levels[code]}".removesuffix("" if name in rows.block.labels else ".0"))
    if found:
        return found
    terms = float_columns([model.design.columns()[slot] for slot in running.values()], rows.block)
    return [
        name
        for name, x in zip(running, terms, strict=True)
        if x[some].max() <= x[others].min() or x[others].max() <= x[some].min()
    ]
