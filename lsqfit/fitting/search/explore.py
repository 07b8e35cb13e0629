"""The global search: screen many draws on a sample of rows, descend from the best, then redraw one term at a time."""

from collections.abc import Mapping

import numpy as np

from lsqfit.expressions.calculus import derivative
from lsqfit.expressions.tree import Node, in_order, summands
from lsqfit.fitting.search.descent import descend
from lsqfit.fitting.search.draws import PERIODIC, Draws, parameters_in
from lsqfit.fitting.search.objective import Objective, Shape, Trials
from lsqfit.fitting.search.periodogram import Periodogram
from lsqfit.numerics.arrays import Floats, Integers, spread_rows
from lsqfit.options import Progress

_SEARCH_ROWS, _REFINING_ROWS, _STANDING_OUT = 400, 10_000, 60
_DRAWS_PER_PARAMETER, _REDRAWS = 300, 120
_DESCENTS, _FINALISTS = 32, 8
_INDISTINCT = 16  # a summed squared difference between two curves, in residual variances
_MOST_ROUNDS = 16


def explore(objective: Objective, known: Mapping[int, float], progress: Progress | None = None) -> Trials:
    """The best distinct minima, ranked on all rows. Draws begin at the `known` values. The seed is fixed."""
    shape, rng = objective.shape, np.random.default_rng(0)
    if not shape.nonlinear:
        return objective.screened(np.zeros((1, len(shape.parameters)))).ranked()
    misfit = (objective.y - np.median(objective.y)) * objective.roots
    standing_out = np.argpartition(-np.abs(misfit), min(_STANDING_OUT, len(misfit) - 1))[:_STANDING_OUT].copy()
    rows = _sample(objective, standing_out, _SEARCH_ROWS)
    sample = objective.take(rows)
    periodogram = Periodogram(objective.x) if _has_wave(shape.formula) else None
    are_multiplied = any(node.op == "*" and all(map(_has_wave, node.args)) for node in in_order(shape.formula))

    def draws(count: int, misfit: Floats, given: list[Mapping[int, float]]) -> list[Trials]:
        frequencies = periodogram.frequencies(misfit, are_multiplied=are_multiplied) if periodogram else np.ones(1)
        source = Draws(sample, rng, count, misfit[rows], frequencies)
        return [sample.screened(source.draw(each)).ranked() for each in given]

    (first,) = draws(min(2400, _DRAWS_PER_PARAMETER * (1 + len(shape.nonlinear))), misfit, [known])
    found = (
        _distinct(descend(sample, _promising(first, _DESCENTS), 40, survivors=6).ranked(), sample)
        if len(first.sse)
        else first
    )
    groups = [group for group in _groups(shape) if not group & known.keys()]
    patience = idle = min(5, len(shape.nonlinear)) if groups and shape.nonlinear[1:] and len(found.sse) else 0
    for number in range(_MOST_ROUNDS):
        if not idle or found.sse[0] <= sample.rounding():
            break
        if progress:
            progress("Searching for the best fit", number / _MOST_ROUNDS)
        # After a round without gain, the next starts from a runner-up.
        parent = found.parameters[min(patience - idle, len(found.sse) - 1)]
        kept: list[Mapping[int, float]] = [
            {place: parent[place] for place in shape.nonlinear if place not in group} for group in groups
        ]
        redrawn = draws(_REDRAWS, objective.residuals(parent), kept) + draws(2 * _REDRAWS, misfit, [known])
        starts = [_promising(each, max(3, _DESCENTS // len(redrawn))) for each in redrawn]
        before = found.sse[0]
        found = _distinct(
            Trials.joined([found, descend(sample, np.vstack([parent, *starts]), 30, survivors=6)]).ranked(), sample
        )
        idle = patience if found.sse[0] < before * (1 - 1e-3) else idle - 1
    if not len(found.sse):
        return found
    larger = objective.take(_sample(objective, standing_out, _REFINING_ROWS))
    found = _distinct(
        descend(larger, found.parameters, 60 if len(larger.y) < 2000 else 16, survivors=3).ranked(), larger
    )
    found = _without_aliases(found, larger) if periodogram and len(found.sse) > 1 else found
    if len(larger.y) == len(objective.y) or not len(found.sse):
        return found
    return objective.screened(found.parameters[found.sse < 1.2 * found.sse[0] + larger.rounding()][:3]).ranked()


def _has_wave(formula: Node) -> bool:
    return any(node.op in PERIODIC and parameters_in(node) for node in in_order(formula))


def _sample(objective: Objective, standing_out: Integers, count: int) -> Integers:
    """Rows from all over, and those that stand out most, which may be all there is of a narrow peak. Sorted by x."""
    rows = np.union1d(spread_rows(len(objective.y), count), standing_out)
    return rows[np.argsort(objective.x[rows], kind="stable")]


def _promising(ranked: Trials, count: int) -> Floats:
    """The very best, which often share a basin, and others from further down."""
    if len(ranked.sse) <= count:
        return ranked.parameters
    further = np.geomspace(count // 2 + 1, max(count, len(ranked.sse) // 4), count - count // 2).astype(np.int64)
    return ranked.parameters[np.union1d(np.arange(count // 2), further)]


def _distinct(ranked: Trials, objective: Objective) -> Trials:
    """One trial for each minimum. Of those that fit alike, as aliased frequencies do, the smoothest."""
    levels = np.cumsum(np.diff(ranked.sse, prepend=-1) > 1e-6 * ranked.sse + objective.rounding()) - 1
    chosen = []
    for level in range(min(_FINALISTS, levels.max(initial=-1) + 1)):
        alike = np.flatnonzero(levels == level)
        roughness = _roughness(objective, ranked.parameters[alike]) if len(alike) > 1 else np.zeros(1)
        chosen.append(alike[np.argmax(roughness <= 1.01 * roughness.min())])
    return ranked.take(np.array(chosen, np.int64))


def _without_aliases(ranked: Trials, objective: Objective) -> Trials:
    """On x that is nearly even, an alias may win by chance. Of curves too alike to tell, keep the slowest."""
    residuals = objective.projected(ranked.parameters).residuals
    apart = ((residuals[:, None] - residuals) ** 2).sum(axis=2)
    roughness = _roughness(objective, ranked.parameters)
    is_alias = (apart < _INDISTINCT * ranked.sse[0] / len(objective.y)) & (roughness[:, None] > 1.05 * roughness)
    return ranked.take(~is_alias.any(axis=1))


def _roughness(objective: Objective, parameters: Floats) -> Floats:
    slope = derivative(objective.shape.formula, next(iter(objective.columns)))
    return np.asarray(np.nan_to_num(np.abs(objective.values([slope], parameters)), posinf=0).sum(axis=(1, 2)))


def _groups(shape: Shape) -> list[frozenset[int]]:
    """Parameters to redraw together: those of each term and of each function, or else each one alone."""
    nodes = [term for _, term in summands(shape.formula)]
    nodes += [node for node in in_order(shape.formula) if len(node.args) == 1 and node.op != "neg"]
    groups = [
        frozenset(place for place in shape.nonlinear if shape.parameters[place] in parameters_in(node))
        for node in nodes
    ]
    groups = [group for group in groups if 0 < len(group) < len(shape.nonlinear)]
    return list(dict.fromkeys(groups or [frozenset([place]) for place in shape.nonlinear]))
