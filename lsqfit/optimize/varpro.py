"""Variable projection (Golub and Pereyra), with Kaufman's Jacobian.

Every trial solves directly for the parameters that enter linearly, so only the others need start values and steps.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from lsqfit.linalg.arrays import Floats, Integers, Mask, inner_products
from lsqfit.linalg.small import CUTOFF, bounds_reached, solve_normal
from lsqfit.model.curves import usable_slopes
from lsqfit.optimize.constraints import Equalities, active_bounds
from lsqfit.optimize.levenberg_marquardt import Quadratic, minimise
from lsqfit.optimize.problem import TILE, Objective, Trials, normalise, parameters_in, ranks, squares

_TRIALS_IN_A_PASS = 16
_HALVED_EVERY = 6  # steps


def project(
    objective: Objective, parameters: Floats, groups: Integers | None = None, held: Mask | bool = False
) -> Trials:
    """Each trial with its best linear parameters, except those that are `held`. `groups` says whose rows it is on."""
    groups = np.zeros(len(parameters), np.int64) if groups is None else groups
    found = Trials(objective.model.clipped(parameters), np.empty(len(parameters)), groups)
    is_set = (held | np.zeros(parameters.shape, bool))[:, objective.model.linear]
    step = _TRIALS_IN_A_PASS if objective.stream else max(1, TILE // objective.length)
    for start in range(0, len(parameters), step):
        part = slice(start, start + step)
        found.sse[part] = squares(
            _solve_linear(objective.of_groups(groups[part]), found.parameters[part], is_set[part])
        )
    found.sse[~np.isfinite(found.sse + found.parameters.sum(axis=1))] = np.inf
    return found


def _linear_problem(parameters: Floats, rows: Objective) -> Floats:
    model = rows.model
    return rows.residuals_and_slopes(model.rest, [model.slopes[place] for place in model.linear], parameters)


def _solve_linear(objective: Objective, parameters: Floats, is_set: Mask) -> Floats:
    """Put the best values within their bounds into `parameters`, and return the residuals."""
    model, found = objective.model, objective.shortened(partial(_linear_problem, parameters))
    residuals, columns = found[:, 0], found[:, 1:]
    if not model.linear:
        return residuals
    values, low, high = parameters[:, model.linear], model.low[model.linear], model.high[model.linear]
    sizes = normalise(columns)
    if np.isfinite([low, high]).any():
        lowest, highest = np.where(is_set, values, low), np.where(is_set, values, high)
        is_low, is_high = bounds_reached(columns, residuals, lowest * sizes, highest * sizes)
        values, is_set = np.where(is_low, lowest, np.where(is_high, highest, values)), is_set | is_low | is_high
    is_done = is_set
    while True:
        if is_set.any():
            residuals -= (np.where(is_set, values * sizes, 0)[:, None] @ columns)[:, 0]
            columns[is_set], is_done = 0, is_done | is_set
        shares = regress(columns, residuals[:, None])
        best = np.where(is_done, values, shares[:, 0] / sizes)
        # Rounding may still take one past a bound. It is set there, and the others are fitted again.
        if not (is_set := (best < low) | (best > high)).any():
            parameters[:, model.linear] = best
            residuals -= (shares @ columns)[:, 0]
            return residuals
        values = np.clip(best, low, high)


def regress(columns: Floats, targets: Floats) -> Floats:
    """For each trial and each of its targets, the coefficients of the unit columns."""
    return solve_normal(inner_products(columns, columns), inner_products(columns, targets)).mT


def descend(
    objective: Objective,
    starts: Floats,
    steps: int,
    *,
    groups: Integers | None = None,
    held: Mask | bool = False,
    equalities: Equalities | None = None,
    reach: float | None = None,
    survivors: int | None = None,
    tolerance: Floats | float = 1e-9,
) -> Trials:
    """Where Levenberg–Marquardt leads from each start, in the order of the starts.

    `groups` says whose rows each trial is fitted to, and `held` which of its parameters keep their start values.
    No step changes a parameter by more than `reach` times its size, if that is given.
    A trial stops when a full step would gain less than `tolerance` of its SSE. With `survivors`, the worse half of a
    group's moving trials is given up every few steps, down to that number.
    """
    groups = np.zeros(len(starts), np.int64) if groups is None else groups
    held = held | np.zeros(starts.shape, bool)
    if equalities:  # a parameter that they bind is not free to be solved for
        model, bound = objective.model, frozenset().union(*map(parameters_in, equalities.nodes))
        objective = objective._replace(model=model.with_linear({model.parameters[n] for n in model.linear} - bound))
    if held[:, objective.model.nonlinear].all():
        return project(objective, starts, groups, held)
    end = minimise(
        _NonlinearParameters(objective, groups, held, equalities, reach),
        starts,
        steps,
        tolerance=tolerance,
        floor=np.atleast_1d(objective.rounding())[groups],
        damping=1e-2,
        prune=partial(_better_half, groups, survivors) if survivors else None,
    )
    return Trials(end.parameters, end.sse, groups)


def _better_half(groups: Integers, survivors: int, step: int, moving: Integers, here: Quadratic) -> Integers:
    if step % _HALVED_EVERY:
        return moving
    moving = moving[np.lexsort((here.sse[moving], groups[moving]))]
    kept = np.maximum(survivors, np.bincount(groups[moving]) // 2)
    return moving[ranks(groups[moving]) < kept[groups[moving]]]


class _NonlinearParameters(NamedTuple):
    """A dense step in the non-linear parameters, which the linear ones follow."""

    objective: Objective
    groups: Integers
    held: Mask
    equalities: Equalities | None
    reach: float | None

    def moved(self, trials: Integers, parameters: Floats, steps: Floats | None) -> tuple[Floats, Floats]:
        model, held, is_met = self.objective.model, self.held[trials], np.ones(len(trials), bool)
        if steps is not None:
            if self.reach:
                sizes = np.abs(parameters[:, model.nonlinear])
                steps = np.where(sizes > 0, np.clip(steps, -self.reach * sizes, self.reach * sizes), steps)
            parameters = parameters.copy()
            parameters[:, model.nonlinear] += steps
        if self.equalities:
            parameters, is_met = self.equalities.take(trials).restored(model, model.clipped(parameters), held)
        found = project(self.objective, parameters, self.groups[trials], held)
        return found.parameters, np.where(is_met, found.sse, np.inf)

    def linearised(self, trials: Integers, parameters: Floats) -> Quadratic:
        model = self.objective.model
        residuals, jacobian = self.objective.of_groups(self.groups[trials]).condensed(parameters)
        normals = self.equalities.linearised(model, parameters)[1] if self.equalities else None
        is_fixed = self.held[trials] | active_bounds(model, parameters, residuals, jacobian, normals)
        slopes = jacobian[:, model.nonlinear]
        if model.linear:  # they make up for a part of each step, which is taken out of the slopes
            columns = jacobian[:, model.linear]
            columns[is_fixed[:, model.linear]] = 0
            normalise(columns)
            whole, slopes = squares(slopes), usable_slopes(slopes - regress(columns, slopes) @ columns)
            # Of a slope that they make up for wholly, the ridge leaves a trace, which would call for a huge step.
            slopes[squares(slopes) < (10 * CUTOFF) ** 2 * np.where(whole < np.inf, whole, 0)] = 0
        normals = None if normals is None else normals[:, :, model.nonlinear]
        return Quadratic.of(parameters, residuals, slopes, is_fixed[:, model.nonlinear], normals)
