"""Iteratively reweighted least squares: weigh the rows by a fit, fit again, and repeat.

The loop serves the robust fits of m_estimation.py, and weights from the fitted curve, as in --weights '1/fit^2'.
Weights from the observed values favour the rows that happen to be low, which biases the fit. Those from the curve do
not. Counts have a likelihood, and so a surer way to the optimum: see glm.py.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from lsqfit.core.linearisation import curve_expression
from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, Method, Solved
from lsqfit.design.problem import FITTED, Problem
from lsqfit.errors import FitError
from lsqfit.expressions.tree import TWO, Node, call, over, plus, substituted
from lsqfit.linalg.generic import diagonals
from lsqfit.results.base import Key

_MOST_ROUNDS = 60
UNDAMPED_ROUNDS = 12  # after so many, weights come from the mean of two curves, which stops a seesaw
CONVERGED = 1e-6  # the largest move of a parameter in a round, in standard errors

_Fit = TypeVar("_Fit")
_Weights = TypeVar("_Weights")


def irls(
    fit: _Fit,
    weigh: Callable[[_Fit], _Weights],
    refit: Callable[[_Weights, _Fit], _Fit],
    *,
    rounds: int,
    has_converged: Callable[[_Fit], bool] = lambda _: False,
) -> _Fit:
    """`refit` is given the last fit too, as a place to start from."""
    for _ in range(rounds):
        fit = refit(weigh(fit), fit)
        if has_converged(fit):
            break
    return fit


class _Reweighting(NamedTuple):
    number: int
    solved: Solved
    curves: dict[Key, Node]  # the latest of each group that has had one
    earlier: dict[Key, Node]  # the same, a round before
    moving: list[Key]  # the groups that have not converged

    def following(self, solved: Solved) -> "_Reweighting":
        before, now = self.solved.located(), solved.located()
        moving = [key for key, (batch, _) in now.items() if key not in before or _has_moved(before[key][0], batch)]
        return _Reweighting(self.number + 1, solved, self.curves | _curves(solved), self.curves, moving)

    def damped(self) -> dict[Key, Node]:
        """What stands for `fit` in the next round."""
        if self.number <= UNDAMPED_ROUNDS:
            return self.curves
        return {key: over(plus(curve, self.earlier.get(key, curve)), TWO) for key, curve in self.curves.items()}

    def sizes(self) -> dict[Key, Node]:
        """An early curve may dip below zero."""
        return {key: call("abs", curve) for key, curve in self.damped().items()}


def fit_reweighted(passes: Passes, method: Method) -> Solved:
    problem = passes.problem

    def refit(curves: Mapping[Key, Node], last: _Reweighting) -> _Reweighting:
        weighted = _weighted(problem, last.solved, curves)
        solved = method(passes.for_problem(weighted))
        return last.following(solved._replace(problem=solved.problem or weighted))

    settle = partial(irls, refit=refit, rounds=_MOST_ROUNDS, has_converged=lambda each: not each.moving)
    first = method(passes.for_problem(problem.before_fit()))
    by_size = settle(_Reweighting(0, first, _curves(first), {}, []), _Reweighting.sizes)
    # Now with the curves as they are. One that is still below zero is refused or, as under exp(fit), moves on.
    last = refit(by_size.curves, by_size)
    if last.moving:
        last = settle(last, _Reweighting.damped)
    error = FitError("The weights from the fitted curve do not settle. Check the model, or give --sigma as a column.")
    if last.moving and not problem.by:
        raise error
    return last.solved._replace(
        batches=[batch for batch in last.solved.batches if batch.keys[0] not in last.moving],
        failures={**last.solved.failures, **dict.fromkeys(last.moving, error)},
    )


def _curves(solved: Solved) -> dict[Key, Node]:
    return {key: curve_expression(predictor) for key, predictor in solved.predictors().items()}


def _weighted(problem: Problem, solved: Solved, curves: Mapping[Key, Node]) -> Problem:
    """A group without a curve has failed unweighted, and will again."""
    stated = problem.weighting
    assert stated is not None
    weightings = {
        key: stated._replace(node=substituted(stated.node, {FITTED: curves[key]})) if key in curves else None
        for key in solved.dropped
    }
    return problem._replace(weightings=weightings)


def _has_moved(before: Batch, after: Batch) -> bool:
    if before.parameters.names != after.parameters.names:
        return True
    old, new = (batch.parameters.values.astype(float) for batch in (before, after))
    errors = np.sqrt(np.abs(diagonals(after.textbook.covariance).astype(float)))
    return bool((np.abs(new - old) > CONVERGED * errors + 1e-13 * np.abs(new)).any())
