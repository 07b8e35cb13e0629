"""Levenberg–Marquardt, for many trials at once, over any problem that can take a step and linearise itself.

There are three such problems: all parameters at once (`polish`, here), the non-linear ones alone (`varpro`), and those
that groups share (`shared`). Columns are scaled to unit length, which is Marquardt's choice of damping.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from lsqfit.linalg.arrays import EPSILON, Floats, Integers, Mask, inner_products
from lsqfit.linalg.small import CUTOFF, eigensystems
from lsqfit.model.curves import usable_slopes
from lsqfit.optimize.constraints import Equalities, active_bounds, null_space
from lsqfit.optimize.problem import Objective, normalise, squares

_MOST_DAMPING = 1e7
_ILL_CONDITIONED = 1e-9  # with a curvature under this, the normal equations leave a step fewer than seven digits
_POLISHING_STEPS = 300


class Quadratic(NamedTuple):
    """For each trial, its Gauss–Newton model along the eigenvectors of JᵀJ: sse - 2·gradient·d + curvatures·d²."""

    parameters: Floats
    sse: Floats
    noise: Floats  # the length of the rounding error in the residuals
    gradient: Floats
    curvatures: Floats  # the least is first
    axes: Floats  # the eigenvectors, as columns
    lengths: Floats  # of the Jacobian's columns; infinite for a parameter that stays where it is
    reduction: Floats  # the fall in SSE that an undamped step predicts

    @staticmethod
    def of(
        parameters: Floats,
        residuals: Floats,
        jacobian: Floats,
        is_fixed: Mask,
        normals: Floats | None = None,
        *,
        precise: bool = False,
    ) -> Quadratic:
        """Steps keep square to the `normals`. `precise` pays for an SVD where it is needed. The arrays are spoilt."""
        sse = squares(residuals)
        if (is_undefined := ~np.isfinite(sse)).any():
            sse[is_undefined], residuals[is_undefined] = np.inf, 0
        jacobian[is_fixed] = 0
        if normals is not None:
            is_fixed = is_fixed | ~(jacobian.any(axis=2) | normals.any(axis=1))
        lengths = np.where(is_fixed, np.inf, normalise(jacobian))
        basis = None if normals is None else null_space(normals / lengths[:, None])
        columns = jacobian if basis is None else basis @ jacobian
        products = usable_slopes(inner_products(columns, columns))
        diagonal = np.einsum("tii->ti", products)
        # A column of zeros should neither pass for ill conditioning, nor move its parameter by a rounding error.
        lengths[(diagonal == 0) & (basis is None)] = np.inf
        diagonal[diagonal == 0] = 1
        curvatures, axes = eigensystems(products)
        curvatures = np.maximum(curvatures, 4 * EPSILON)
        gradient = (axes.mT @ (columns @ residuals[:, :, None]))[:, :, 0]
        if precise and (is_hard := curvatures[:, 0] < _ILL_CONDITIONED).any():
            gradient[is_hard], curvatures[is_hard], axes[is_hard] = _by_svd(columns[is_hard], residuals[is_hard])
        axes, reduction = axes if basis is None else basis.mT @ axes, np.vecdot(gradient, gradient / curvatures)
        return Quadratic(parameters, sse, np.zeros(len(sse)), gradient, curvatures, axes, lengths, reduction)

    def scaled_steps(self, trials: Integers | slice, damping: Floats | float = 0.0) -> Floats:
        """Each parameter's step times the length of its column."""
        along_axes = self.gradient[trials] / (self.curvatures[trials].T + damping).T
        return np.asarray((self.axes[trials] @ along_axes[:, :, None])[:, :, 0])

    def put(self, trials: Integers, other: Quadratic, chosen: Mask) -> None:
        trials, is_all = trials[chosen], chosen.all()
        for ours, theirs in zip(self, other, strict=True):
            ours[trials] = theirs if is_all else theirs[chosen]


def _by_svd(columns: Floats, residuals: Floats) -> tuple[Floats, Floats, Floats]:
    padding = (0, max(0, columns.shape[1] - columns.shape[2]))
    axes, singular, rows = np.linalg.svd(np.pad(usable_slopes(columns), [(0, 0), (0, 0), padding]), full_matrices=False)
    # Replicates all round the same way, so the error of a long column grows with its rows.
    is_kept = singular > max(CUTOFF, EPSILON * columns.shape[2]) * singular[:, :1]
    gradient = is_kept * singular * np.vecdot(rows, np.pad(residuals, [(0, 0), padding])[:, None])
    return gradient[:, ::-1], np.where(is_kept, singular**2, EPSILON)[:, ::-1], axes[:, :, ::-1]


class LeastSquaresProblem(Protocol):
    """Each method takes the numbers of some trials, and a row of parameters for each of them."""

    def moved(self, trials: Integers, parameters: Floats, steps: Floats | None) -> tuple[Floats, Floats]:
        """Where the steps lead, within the constraints, and a lower bound on the SSE there.

        A close bound spares the Jacobian of a step that fails. A bound of 0 spares a pass over the rows.
        """

    def linearised(self, trials: Integers, parameters: Floats) -> Quadratic: ...


def minimise(
    problem: LeastSquaresProblem,
    starts: Floats,
    most_steps: int,
    *,
    tolerance: Floats | float,
    floor: Floats,
    damping: float,
    prune: Callable[[int, Integers, Quadratic], Integers] | None = None,
) -> Quadratic:
    """Step until the predicted reduction is under `tolerance` times the SSE plus `floor`.

    The SSE sees a minimum to only half the digits that the gradient does. So a step that leaves the SSE level, within
    rounding, is taken if the step after it is shorter. With no `damping` at the start there is none later: that is
    Gauss–Newton, which takes only such steps, and stops when they no longer shrink.

    `prune` is given each step's number and the trials that are still moving, and returns those that should go on.
    """
    moving: Integers = np.arange(len(starts))
    parameters, least = problem.moved(moving, starts, None)
    here = problem.linearised(moving, parameters)
    np.maximum(here.sse, least, out=here.sse)
    dampings, streaks, stretches = np.full(len(starts), damping), np.ones(len(starts)), np.ones(len(starts))
    for number in range(1, most_steps + 1):
        moving = moving[(here.reduction > tolerance * here.sse + floor)[moving]]
        if not len(moving := prune(number, moving, here) if prune else moving):
            break
        steps = here.scaled_steps(moving, dampings[moving]) * stretches[moving, None]
        parameters, least = problem.moved(moving, here.parameters[moving], steps / here.lengths[moving])
        level = (np.sqrt(here.sse[moving]) * (1 + 1e-12) + here.noise[moving]) ** 2
        is_taken = least <= level
        if len(tried := moving[is_taken]):
            there = problem.linearised(tried, parameters[is_taken])
            is_gain = (there.sse <= level[is_taken]) & (there.reduction < here.reduction[tried])
            if damping:
                is_gain |= there.sse < here.sse[tried]
            else:
                series = _aitken(steps[is_taken], there.scaled_steps(slice(None)))
                stretches[tried] = np.where(stretches[tried] == 1, series, 1)
            here.put(tried, there, is_gain)
            is_taken[is_taken] = is_gain
        if damping:
            # A run of successes lowers the damping ever faster, to cross the gaps in a wide spectrum. A failure raises
            # it at least to where it begins to matter.
            streaks[moving] = np.where(is_taken, 3 * streaks[moving], 1)
            raised = np.maximum(6 * dampings[moving], np.maximum(here.curvatures[moving, 0] / 3, 1e-12))
            dampings[moving] = np.where(is_taken, np.maximum(dampings[moving] / streaks[moving], 1e-16), raised)
            moving = moving[dampings[moving] < _MOST_DAMPING]
        else:  # a step that overshot is tried again, shortened, unless it was mere rounding
            moving = moving[is_taken | ((stretches < 1) & (here.reduction > here.noise**2))[moving]]
    return here


def _aitken(steps: Floats, next_steps: Floats) -> Floats:
    """With large residuals each Gauss–Newton step is a fixed share of the last. This factor sums their whole series.

    It also shortens a step that the next would mostly take back. One that overshoots tenfold needs damping instead.
    """
    overlap = np.vecdot(steps, next_steps)
    share = overlap / squares(steps)
    is_series = (overlap * share > 0.99 * squares(next_steps)) & (np.abs(share) > 0.05) & (share < 0.95)
    return np.where((is_series | (share < -0.5)) & (share > -10), 1 / (1 - share), 1)


class _AllParameters(NamedTuple):
    """A dense step in every parameter, which reads the rows once. Each trial has the group of its own number."""

    objective: Objective
    equalities: Equalities | None
    noise: Floats  # for each group, from the rounding of y

    def moved(self, trials: Integers, parameters: Floats, steps: Floats | None) -> tuple[Floats, Floats]:
        model = self.objective.model
        parameters = model.clipped(parameters if steps is None else parameters + steps)
        if self.equalities:
            parameters, _ = self.equalities.take(trials).restored(model, parameters)
        return parameters, np.zeros(len(trials))

    def linearised(self, trials: Integers, parameters: Floats) -> Quadratic:
        model = self.objective.model
        residuals, jacobian = self.objective.of_groups(trials).condensed(parameters)
        normals = self.equalities.linearised(model, parameters)[1] if self.equalities else None
        is_fixed = active_bounds(model, parameters, residuals, jacobian, normals)
        found = Quadratic.of(parameters, residuals, jacobian, is_fixed, normals, precise=True)
        effects = np.vecdot(np.abs(parameters), np.where(np.isinf(found.lengths), 0, found.lengths))
        found.sse[~np.isfinite(effects)] = np.inf
        return found._replace(noise=self.noise[trials] + 8 * EPSILON * effects)


class Polished(NamedTuple):
    """For each group, where Gauss–Newton steps ended."""

    parameters: Floats
    sse: Floats
    is_converged: Mask
    steps: Floats  # the next
    distances: Floats  # its length, in standard errors


def polish(objective: Objective, starts: Floats, tolerance: float, equalities: Equalities | None = None) -> Polished:
    """Take each group to the bottom of its minimum, until steps are under `tolerance` standard errors, or rounding."""
    dof, grain = objective.dof, np.broadcast_to(np.sqrt(objective.rounding()), len(starts))
    share, floor = tolerance**2 / dof, (1e-6 * grain) ** 2
    problem = _AllParameters(objective, equalities, grain)
    end = minimise(problem, starts, _POLISHING_STEPS, tolerance=share, floor=floor, damping=0)
    steps, sizes, sd = end.scaled_steps(slice(None)) / end.lengths, np.sqrt(end.reduction), np.sqrt(end.sse / dof)
    # Rounding excuses a step that does not shrink, but not the rounding of parameters that have run far away.
    is_converged = np.isfinite(sd) & (sizes <= 1e-4 * sd + np.minimum(end.noise, 1e-2 * sd + 1e3 * grain))
    is_safe = (end.reduction <= share * end.sse + floor) & (equalities is None)  # a step so small needs no check
    parameters = objective.model.clipped(end.parameters + np.where(is_safe[:, None], steps, 0))
    return Polished(parameters, end.sse, is_converged, steps, sizes / sd)
