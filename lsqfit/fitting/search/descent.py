"""Levenberg–Marquardt on the non-linear parameters of many trials at once (variable projection, Kaufman's step)."""

import numpy as np

from lsqfit.fitting.search.objective import Objective, Trials, least_squares, normalise
from lsqfit.models.curves import usable_slopes
from lsqfit.numerics.arrays import Floats

_SETTLED = 1e-9  # the share of the SSE that a full step must still promise
_HALVED_EVERY = 8


def descend(objective: Objective, starts: Floats, steps: int, survivors: int = 6) -> Trials:
    """Every few steps, the worse half of the trials that are still moving is given up, down to `survivors`."""
    trials, residuals, columns = objective.projected(starts)
    nonlinear, floor = objective.shape.nonlinear, objective.rounding()
    damping, streak = np.full(len(starts), 1e-2), np.ones(len(starts))
    moving = np.flatnonzero(np.isfinite(trials.sse)) if nonlinear else np.zeros(0, np.int64)
    for step in range(1, steps + 1):
        if step % _HALVED_EVERY == 0:
            moving = moving[np.argsort(trials.sse[moving])[: max(survivors, len(moving) // 2)]]
        if not len(moving):
            break
        moves, promise, least = _steps(
            objective, trials.parameters[moving], residuals[moving], columns[moving], damping[moving]
        )
        tried = trials.parameters[moving]
        tried[:, nonlinear] += moves
        new, new_residuals, new_columns = objective.projected(tried)
        better = new.sse < trials.sse[moving]
        won = moving[better]
        trials.parameters[won], trials.sse[won] = new.take(better)
        residuals[won], columns[won] = new_residuals[better], new_columns[better]
        # A run of successes lowers the damping ever faster, to cross the gaps in a wide spectrum.
        streak[moving] = np.where(better, streak[moving] * 3, 1)
        damping[moving] = np.where(
            better, np.maximum(damping[moving] / streak[moving], 1e-16), np.maximum(damping[moving] * 6, least)
        )
        moving = moving[(promise > _SETTLED * trials.sse[moving] + floor) & (damping[moving] < 1e7)]
    return trials.ranked()


def _steps(
    objective: Objective, parameters: Floats, residuals: Floats, columns: Floats, damping: Floats
) -> tuple[Floats, Floats, Floats]:
    """The damped steps, the fall in SSE that undamped ones promise, and the least damping that would matter."""
    shape = objective.shape
    slopes = usable_slopes(objective.values([shape.slopes[place] for place in shape.nonlinear], parameters))
    if shape.linear:
        slopes -= least_squares(columns, slopes).transpose(0, 2, 1) @ columns
    if np.isfinite([shape.low, shape.high]).any():
        pull, here = (slopes @ residuals[:, :, None])[:, :, 0], parameters[:, shape.nonlinear]
        slopes[
            ((here <= shape.low[shape.nonlinear]) & (pull < 0)) | ((here >= shape.high[shape.nonlinear]) & (pull > 0))
        ] = 0
    slopes = usable_slopes(slopes)
    lengths = normalise(slopes)
    curvatures, axes = np.linalg.eigh(np.nan_to_num(slopes @ slopes.transpose(0, 2, 1)))
    curvatures = np.maximum(curvatures, 1e-15)
    pulls = (axes.transpose(0, 2, 1) @ (slopes @ residuals[:, :, None]))[:, :, 0]
    moves = (axes @ (pulls / (curvatures + damping[:, None]))[:, :, None])[:, :, 0] / lengths
    return moves, (pulls**2 / curvatures).sum(axis=1), np.maximum(curvatures[:, 0] / 3, 1e-12)
