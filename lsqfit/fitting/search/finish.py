"""Take one set of parameters to the bottom of its minimum, and say whether there is a bottom."""

from typing import NamedTuple

import numpy as np

from lsqfit.fitting.search.objective import Objective, normalise
from lsqfit.numerics.arrays import EPSILON, Floats

SINGULAR = 1e-12  # the relative rounding that a Jacobian's columns are allowed


class Endpoint(NamedTuple):
    """Where one descent ended, which need not be a minimum."""

    parameters: Floats
    sse: float
    drifting: int | None  # the parameter that is furthest from settled; None once all are


def polished(objective: Objective, start: Floats) -> Endpoint:
    """Gauss–Newton steps until they stop shrinking. They see the optimum to twice the digits that the SSE does."""
    shape, best, previous = objective.shape, Endpoint(start, np.inf, 0), np.inf
    parameters, dof, grain = start, max(1, len(objective.y) - len(start)), np.sqrt(objective.rounding())
    for _ in range(300):
        residuals, jacobian = objective.condensed(parameters)
        sse, lengths = float(residuals @ residuals), normalise(jacobian)
        noise = grain + 8 * EPSILON * np.abs(parameters * lengths).sum()
        if not np.isfinite(sse + noise) or np.sqrt(sse) > np.sqrt(best.sse) * (1 + 1e-12) + noise:
            break
        pull = jacobian @ residuals
        free = ~(((parameters <= shape.low) & (pull < 0)) | ((parameters >= shape.high) & (pull > 0)))
        move = np.zeros(len(start))
        move[free], size = _step(jacobian if free.all() else jacobian[free], residuals)
        if size >= previous:
            break
        sd = np.sqrt(sse / dof)
        is_settled = size <= 1e-4 * sd + min(noise, 1e-2 * sd + 1e3 * grain)
        relative = np.abs(move) / (np.abs(parameters * lengths) + 1e-300)
        best, previous = Endpoint(parameters, sse, None if is_settled else int(relative.argmax())), size
        parameters = np.clip(parameters + move / lengths, shape.low, shape.high)
        if size <= 1e-13 * sd or (len(objective.y) > 100_000 and size <= 1e-6 * sd):
            return best._replace(parameters=parameters)
    return best


def _step(jacobian: Floats, residuals: Floats) -> tuple[Floats, float]:
    """The least-squares step, and how far it moves the fitted values."""
    if not len(jacobian):
        return np.zeros(0), 0.0
    products = jacobian @ jacobian.T
    curvatures = np.linalg.eigvalsh(products)
    if curvatures[0] > 1e-9 * curvatures[-1]:
        move = np.linalg.solve(products, jacobian @ residuals)
    else:
        move = np.linalg.lstsq(jacobian.T, residuals, rcond=SINGULAR)[0]
    return move, float(np.linalg.norm(move @ jacobian))


def by_trust_region(objective: Objective, start: Floats) -> Floats:
    """scipy's `least_squares`, on scaled parameters: unscaled, it takes a small one for converged."""
    from scipy.optimize import least_squares

    shape, start = objective.shape, np.clip(start, objective.shape.low, objective.shape.high)
    residuals, jacobian = objective.linearised(start)
    if not np.isfinite(residuals @ residuals):
        return start
    scales = np.where(start != 0, np.abs(start), 1 / normalise(jacobian))
    try:
        found = least_squares(
            lambda scaled: -objective.residuals(scaled * scales),
            start / scales,
            lambda scaled: objective.linearised(scaled * scales)[1].T * scales,
            (shape.low / scales, shape.high / scales),
            ftol=1e-15,
            xtol=1e-15,
            gtol=None,
            max_nfev=max(100, min(2000, 20_000_000 // len(residuals))),
        )
    except (ValueError, np.linalg.LinAlgError):  # it met values that are not finite
        return start
    parameters: Floats = found.x * scales
    # Its iterates only approach a bound.
    for bound in (shape.low, shape.high):
        parameters = np.where(np.abs(parameters - bound) <= 1e-9 * scales, bound, parameters)
    return parameters
