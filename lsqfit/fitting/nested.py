"""`compare`'s F tests: each candidate against a simpler one that is nested in it.

One model is nested in another if that can draw its fitted curve exactly. This is tried on the rows, not read off the
formulas, so it holds however they are written: a*exp(b*x) is in a*exp(-x/tau) + c.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from lsqfit.core.linearisation import Linearisation
from lsqfit.core.observations import Observations
from lsqfit.core.solution import Batch
from lsqfit.core.statistics import FTest
from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import Problem
from lsqfit.expressions.calculus import movable_features
from lsqfit.inference.likelihood_ratio import dispersion
from lsqfit.linalg.arrays import Floats, spread_rows
from lsqfit.linalg.precision import Precision
from lsqfit.linalg.small import orthonormal_basis

_MOST_SEARCHED_ROWS = 60
_EXACT = 1e-9  # the miss that rounding may leave, as a share of the curve's rise and fall
_ROUNDING = 1e-13  # and as a share of its size
_RUN_OFF = 1e3  # an amplitude has run off once it is so many times both y and the one that was fitted


class NestedTest(NamedTuple):
    f: float | None = None
    f_dof: tuple[int, int | None] | None = None
    f_p: float | None = None
    f_against: str | None = None


def nested_tests(
    fits: Mapping[str, Batch], problem_of: Callable[[str], Problem], rows: Observations
) -> dict[str, NestedTest]:
    """Each against the last one before it that is nested in it or, failing that, the largest after it."""
    names = [name for name, fit in fits.items() if not fit.in_y_units]  # a fit of ln|y| has another SSE
    found = {}
    for place, name in enumerate(names):
        later = sorted(names[place + 1 :], key=lambda each: -fits[each].rank[0])
        for other in [*reversed(names[:place]), *later]:
            fit, simpler = fits[name], fits[other]
            if _may_be_nested(simpler, fit) and _is_nested(simpler, fit, problem_of(name), rows):
                found[name] = _tested(fit, simpler, other)
                break
    return found


def _may_be_nested(simpler: Batch, fit: Batch) -> bool:
    is_smaller = simpler.rank[0] < fit.rank[0] and not simpler.misfit[0] * (1 + _EXACT) < fit.misfit[0]
    return bool(is_smaller and simpler.model.response.is_transformed == fit.model.response.is_transformed)


def _tested(fit: Batch, simpler: Batch, name: str) -> NestedTest:
    with Precision(max(fit.bits, simpler.bits)):
        # For counts this is the likelihood-ratio test, over the dispersion if that is plain.
        simpler_sse = fit.sums.residual + (simpler.misfit - fit.misfit)
        dof = fit.textbook.dof
        if fit.model.response.family and dispersion([fit]) > 1:
            dof = fit.dof * 1.0
        test = FTest.of(simpler_sse, fit.sums, fit.rank - simpler.rank, dof)
    f, constraints, within = (each.item() for each in test)
    if np.isnan(f):
        return NestedTest()
    p = test.p().item() if _features(fit) <= _features(simpler) else None
    return NestedTest(f, (int(constraints), None if np.isinf(within) else int(within)), p, name)


def _features(fit: Batch) -> int:
    return movable_features(fit.model.formula) if isinstance(fit.model, Formula) else 0


def _is_nested(simpler: Batch, fit: Batch, problem: Problem, rows: Observations) -> bool:
    if _are_nested_polynomials(simpler.model, fit.model):
        return True
    if is_formula := isinstance(fit.model, Formula):
        order = np.lexsort([rows.block.numbers[name] for name in problem.inputs] or [rows.y])
        rows = rows.take(order[spread_rows(len(order), max(_MOST_SEARCHED_ROWS, 8 * int(fit.rank[0])))])
    target = rows._replace(y=simpler.curves(0).curve.evaluate(rows.block).value, sqrt_weights=None)
    misses = _misses_of_formula(problem, fit, target) if is_formula else _misses_of_linear(fit, target)
    return bool(np.abs(misses).max() <= _EXACT * np.ptp(target.y) + _ROUNDING * np.abs(target.y).max())


def _are_nested_polynomials(simpler: Linear | Formula, larger: Linear | Formula) -> bool:
    """Whether both are polynomials in one thing, and the larger has every power of the other."""
    if not (isinstance(simpler, Linear) and isinstance(larger, Linear)) or simpler.fixed or larger.fixed:
        return False
    if simpler.design.degree is None or larger.design.degree is None:
        return False
    return simpler.design.terms == larger.design.terms and set(simpler.slots) <= set(larger.slots)


def _misses_of_linear(fit: Batch, target: Observations) -> Floats:
    rows = Linearisation.at(fit.curves(0).curve, target)
    basis = orthonormal_basis(rows.directions)
    return np.asarray(rows.residuals - basis @ rows.residuals @ basis)


def _misses_of_formula(problem: Problem, fit: Batch, target: Observations) -> Floats:
    """A curve that it only tends to does not count, as a decay tends to a line while its amplitude runs off."""
    from lsqfit.fitting.nonlinear import Setting
    from lsqfit.optimize.multistart import Effort, multistart

    setting = Setting.of(problem, target._replace(block=target.block._replace(literals={})))
    model = setting.objective.model
    effort = Effort(draws=300, descents=12, steps=30, tolerance=1e-6, survivors=3)
    found = multistart(setting.objective, effort, np.random.default_rng(0), {}).parameters
    fitted = dict(zip(fit.parameters.names, fit.parameters.values[0].astype(float), strict=True))
    usual = np.maximum([abs(fitted[each.text]) for each in model.parameters], np.abs(target.y).max())
    found = found[(np.abs(found) <= _RUN_OFF * usual)[:, model.linear].all(axis=1)]
    return setting.objective.residuals(found[:1]) * setting.unit if len(found) else np.full(1, np.inf)
