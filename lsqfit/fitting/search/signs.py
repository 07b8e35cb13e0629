"""Of the sets of parameters that give the same curve, choose the conventional one."""

from collections.abc import Collection
from itertools import combinations

import numpy as np

from lsqfit.expressions.tree import in_order, summands
from lsqfit.fitting.search.draws import PERIODIC
from lsqfit.fitting.search.objective import Objective, Shape
from lsqfit.numerics.arrays import Floats, spread_rows


def conventional(objective: Objective, parameters: Floats, given: Collection[int]) -> Floats:
    """Positive widths, frequencies and amplitudes, and phases within ±π. Parameters in `given` keep their sign."""
    shape, phases = objective.shape, _phases(objective.shape)
    # FittedModel to its own values, so that the test for "the same curve" is sharp.
    sample = objective.take(spread_rows(len(objective.y), 400))
    sample = sample._replace(y=sample.y - sample.residuals(parameters) / sample.roots)
    movable = [place for place in shape.nonlinear if place not in given]

    def negatives(trial: Floats) -> tuple[int, int]:
        return sum(trial[place] < 0 for place in shape.nonlinear if place not in phases), int(
            (trial[shape.linear] < 0).sum()
        )

    for _ in parameters:
        trials = []
        for places in [*combinations(movable, 1), *combinations(movable, 2)]:
            trials.append(parameters.copy())
            trials[-1][list(places)] *= -1
        for place in phases.intersection(movable):
            trials.append(parameters + np.pi * (np.arange(len(parameters)) == place))
        if not trials or negatives(parameters) == (0, 0):
            break
        found = sample.screened(np.array(trials))
        best = min(found.parameters[found.sse <= 1e6 * sample.rounding()], key=negatives, default=parameters)
        if negatives(best) >= negatives(parameters):
            break
        parameters = best
    wrapped = parameters.copy()
    for place in phases.intersection(movable):
        turned = np.pi - (np.pi - parameters[place]) % (2 * np.pi)
        wrapped[place] = turned if shape.low[place] <= turned <= shape.high[place] else parameters[place]
    return wrapped


def _phases(shape: Shape) -> set[int]:
    """Parameters that are only ever added to the argument of a periodic function."""
    nodes = in_order(shape.formula)
    added = [term for node in nodes if node.op in PERIODIC for _, term in summands(node.args[0])]
    return {
        place
        for place, each in enumerate(shape.parameters)
        if each in added and sum(node.args.count(each) for node in nodes) <= added.count(each)
    }
