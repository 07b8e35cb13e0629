"""Weights from the fitted curve, for a stack of many short groups."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lsqfit.core.solution import Solved
from lsqfit.design.problem import FITTED, Problem
from lsqfit.expressions.tree import leaves
from lsqfit.fitting.batched import Stack, StackedRows, StackFit, StackSolver
from lsqfit.fitting.irls import CONVERGED, UNDAMPED_ROUNDS, irls
from lsqfit.linalg.arrays import Floats, Mask
from lsqfit.model.predictor import Weighting
from lsqfit.results.base import Key


class _Round(NamedTuple):
    fit: StackFit  # a group counts as accurate if it has been so in every round
    is_moving: Mask


def solve_reweighted_stack(solve: StackSolver, problem: Problem, stack: Stack, rows: StackedRows) -> StackFit | None:
    """The rounds of `fit_reweighted`. A group that is slow to settle, or gets no usable weights, is left for that."""
    weighting, first = problem.weighting, solve(problem.before_fit(), stack, rows)
    assert weighting
    if first is None:
        return None
    of_weights = stack.arrays(leaves("column", weighting.node))

    def weigh(last: _Round, size_of: Callable[[Floats], Floats] = np.abs) -> tuple[StackedRows, Mask]:
        """An early curve may dip below zero."""
        curve = last.fit.problem.model.response.inverse(stack.padded(last.fit.found.fitted))
        roots = weighting.sqrt_weights(*of_weights.values_of([weighting.node], {FITTED: size_of(curve)}))
        is_usable = last.fit.found.is_accurate & ((roots > 0) & (roots < np.inf)).all(axis=1)
        return rows._replace(sqrt_weights=rows.sqrt_weights * np.where(is_usable[:, None], roots, 1)), is_usable

    def refit(weighted: tuple[StackedRows, Mask], last: _Round) -> _Round:
        fit = solve(problem, stack, weighted[0])
        assert fit  # whether a solver takes a stack does not depend on the weights
        moves = stack.padded(fit.found.fitted - last.fit.found.fitted) * fit.rows.sqrt_weights
        variance = fit.found.sse / (stack.sizes - len(fit.found.names))
        fit = fit.only(weighted[1])
        return _Round(fit, fit.found.is_accurate & ~(np.vecdot(moves, moves) <= CONVERGED**2 * variance))

    start = _Round(first, first.found.is_accurate)
    last = irls(start, weigh, refit, rounds=UNDAMPED_ROUNDS, has_converged=lambda each: not each.is_moving.any())
    final = refit(weigh(last, np.positive), last)  # with the curves as they are
    return final.fit.only(~last.is_moving & ~final.is_moving)


class OwnWeightings(Mapping[Key, Weighting | None]):
    """Each group's, made on need: most runs over thousands of groups never go back to the rows."""

    def __init__(self, solved: Solved) -> None:
        self._keys, self._predictors = solved.dropped, solved.predictors(textbook=True)

    def __getitem__(self, key: Key) -> Weighting | None:
        """A group that has failed has none."""
        return predictor.weighting if (predictor := self._predictors.get(key)) else None

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
