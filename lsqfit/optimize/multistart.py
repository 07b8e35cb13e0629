"""Multistart: draw many start values, screen them by their SSE, and descend from the best.

`multistart` does that for any number of groups, with the effort that its caller can afford. `global_search` is the
thorough search of one group, which repeats it for one term at a time.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lsqfit.expressions.calculus import derivative
from lsqfit.expressions.tree import in_order, summands
from lsqfit.linalg.arrays import Floats, Integers, Mask, spread_rows
from lsqfit.optimize.breakpoints import breakpoints, in_best_gaps
from lsqfit.optimize.problem import Objective, SeparableModel, Trials, has_wave, parameters_in, ranks, squares
from lsqfit.optimize.reparameterize import in_logarithms, unwrapped
from lsqfit.optimize.starts import Hints, Periodogram, draw
from lsqfit.optimize.varpro import descend, project
from lsqfit.options import Progress

SCREENING_ROWS = 400
_REFINING_ROWS, _OUTSTANDING_ROWS = 10_000, 60
_REDRAWS, _MOST_ROUNDS, _FINALISTS = 120, 16, 8
_SAME_SSE = 1e-5  # trials whose SSEs differ by a smaller share are taken for one minimum
_INDISTINCT = 16  # a summed squared difference between two curves, in residual variances
_FEW_NONLINEAR, _FEW_ROWS = 4, 800  # in a longer group, numpy's overhead no longer matters


class Effort(NamedTuple):
    """What a multistart spends on each group. The last three are as for `descend`."""

    draws: int
    descents: int
    steps: int
    tolerance: float = 1e-9
    survivors: int | None = None


def multistart(
    objective: Objective,
    effort: Effort,
    rng: np.random.Generator,
    known: Mapping[int, float],
    *,
    held: Mask | bool = False,
    hints: Hints | None = None,
    given: Sequence[Trials] = (),
) -> Trials:
    """The ranked ends of descents from the best draws, and from the `given` trials.

    Each group's rows are sorted by x. Draws begin at the `known` values, and `held` says which of those stay.
    """
    starts = Trials.joined([*given, _best_draws(objective, effort, rng, known, held, hints)])
    return descend(
        objective,
        starts.parameters,
        effort.steps,
        groups=starts.groups,
        held=held,
        survivors=effort.survivors,
        tolerance=effort.tolerance,
    ).ranked()


def _best_draws(
    objective: Objective,
    effort: Effort,
    rng: np.random.Generator,
    known: Mapping[int, float],
    held: Mask | bool,
    hints: Hints | None,
) -> Trials:
    """For each group, the very best draws, which often share a basin, and others from further down."""
    parameters, groups = draw(objective, rng, effort.draws, known, hints)
    ranked, count = project(objective, parameters, groups, held).ranked(), effort.descents
    last = max(count, np.bincount(ranked.groups).max(initial=0) // 4)
    is_chosen = np.arange(max(last, effort.draws) + 1) < count // 2
    is_chosen[np.geomspace(count // 2 + 1, last, count - count // 2).astype(np.int64)] = True
    return ranked.take(is_chosen[ranks(ranked.groups)])


def suits_one_multistart(objective: Objective) -> bool:
    """Waves, breaks and many terms have so many minima that only `global_search` will do."""
    model = objective.model
    is_simple = 0 < len(model.nonlinear) <= _FEW_NONLINEAR and not has_wave(model.formula) and not breakpoints(model)
    return is_simple and objective.length <= _FEW_ROWS


def global_search(objective: Objective, known: Mapping[int, float], progress: Progress | None = None) -> Trials:
    """The best distinct minima of one group, ranked. Its rows are sorted by x, and the seed is fixed."""
    if not objective.model.nonlinear:
        return project(objective, np.zeros((1, len(objective.model.parameters)))).ranked()
    search = _Search(objective, known)
    found = search.with_inner_sum(search.improved(search.first_minima(), progress))
    if not len(found.sse):
        return found
    larger = objective.take(search.rows(_REFINING_ROWS))
    found = descend(larger, found.parameters, 60 if larger.length < 2000 else 16, survivors=3).ranked()
    if breakpoints(objective.model):
        moved = (in_best_gaps(larger, found.take(slice(place, place + 1))) for place in range(len(found.sse[:2])))
        found = Trials.joined([found, *moved])
    found = _distinct(larger, found)
    if has_wave(objective.model.formula) and len(found.sse) > 1:
        found = _without_aliases(larger, found)
    if larger.length == objective.length or not len(found.sse):
        return found
    return project(objective, found.parameters[found.sse < 1.2 * found.sse[0] + larger.rounding()][:3]).ranked()


class _Search:
    """The steps of a global search that run on a few hundred rows."""

    def __init__(self, objective: Objective, known: Mapping[int, float]) -> None:
        self._objective, self._known, self._rng = objective, known, np.random.default_rng(0)
        scatter = (objective.y - np.median(objective.y)) * objective.sqrt_weights
        count = min(_OUTSTANDING_ROWS, objective.length - 1)
        self._outstanding = np.argpartition(-np.abs(scatter), count)[:_OUTSTANDING_ROWS].copy()
        self._rows = self.rows(SCREENING_ROWS)
        self._sample = objective.take(self._rows)
        self._periodogram = Periodogram(objective) if has_wave(objective.model.formula) else None
        self._hints = self._hints_from(scatter)
        draws = min(2400, 300 * (1 + len(objective.model.nonlinear)))
        self._effort = Effort(draws, descents=32, steps=40, tolerance=_SAME_SSE / 10, survivors=6)

    def rows(self, count: int) -> Integers:
        """Rows from all over, and those that stand out most, which may be all there is of a narrow peak."""
        return np.union1d(spread_rows(self._objective.length, count), self._outstanding)

    def first_minima(self) -> Trials:
        sample = self._sample
        return _distinct(sample, multistart(sample, self._effort, self._rng, self._known, hints=self._hints))

    def improved(self, found: Trials, progress: Progress | None) -> Trials:
        """Redraw one term at a time where the residuals are largest, until that stops helping."""
        sample, nonlinear = self._sample, self._sample.model.nonlinear
        terms = [term for term in _redrawn_together(sample.model) if not term & self._known.keys()]
        for_a_term = self._effort._replace(
            draws=_REDRAWS, descents=max(3, self._effort.descents // (len(terms) + 1)), steps=30
        )
        afresh = for_a_term._replace(draws=2 * _REDRAWS)
        patience = idle = min(5, len(nonlinear)) if terms and len(nonlinear) > 1 and len(found.sse) else 0
        for number in range(_MOST_ROUNDS):
            if not idle or found.sse[0] <= sample.rounding():
                break
            if progress:
                progress("Searching for the best fit", number / _MOST_ROUNDS)
            # After a round without gain, the next starts from a runner-up.
            before, given = found.sse[0], [found.take(np.array([min(patience - idle, len(found.sse) - 1)]))]
            (parent,) = given[0].parameters
            hints = self._hints_from(self._objective.residuals(parent))
            for term in terms:
                kept = {place: parent[place] for place in nonlinear if place not in term}
                given.append(_best_draws(sample, for_a_term, self._rng, kept, False, hints))
            ends = multistart(sample, afresh, self._rng, self._known, hints=self._hints, given=given)
            found = _distinct(sample, found, ends)
            idle = patience if found.sse[0] < before * (1 - 1e-3) else idle - 1
        return found

    def with_inner_sum(self, found: Trials) -> Trials:
        """Also search a sum inside the formula, or its logarithm, by itself, where its amplitudes are linear."""
        names, effort = self._sample.model.parameters, self._effort
        outer = found.parameters[0] if len(found.sse) else np.ones(len(names))
        if (inner := unwrapped(self._objective, outer) or in_logarithms(self._objective)) is None:
            return found
        places = [names.index(each) for each in inner.model.parameters]
        known = {own: self._known[place] for own, place in enumerate(places) if place in self._known}
        minima = global_search(inner, known).parameters
        starts = np.tile(outer, (len(minima), 1))
        starts[:, places] = minima
        ends = descend(self._sample, starts, effort.steps, survivors=effort.survivors, tolerance=effort.tolerance)
        return _distinct(self._sample, found, ends)

    def _hints_from(self, misfit: Floats) -> Hints:
        """`misfit` is for all the rows."""
        return Hints(misfit[self._rows], self._periodogram.frequencies(misfit) if self._periodogram else np.ones(1))


def _distinct(objective: Objective, *found: Trials) -> Trials:
    """One trial for each minimum, ranked.

    Of those that fit alike, as aliased frequencies do, it is the smoothest, and then the one with fewest minus signs.
    """
    ranked = Trials.joined(found).ranked()
    levels = np.cumsum(np.diff(ranked.sse, prepend=-1) > _SAME_SSE * ranked.sse + objective.rounding()) - 1
    chosen = []
    for level in range(min(_FINALISTS, levels.max(initial=-1) + 1)):
        alike = np.flatnonzero(levels == level)
        roughness = _roughness(objective, ranked.parameters[alike]) if len(alike) > 1 else np.zeros(1)
        alike = alike[roughness <= 1.01 * roughness.min()]
        chosen.append(alike[np.count_nonzero(ranked.parameters[alike] < 0, axis=1).argmin()])
    return ranked.take(np.array(chosen, np.int64))


def _without_aliases(objective: Objective, ranked: Trials) -> Trials:
    """On x that is nearly even, an alias may win by chance. Of curves too alike to tell, keep the slowest."""
    residuals, roughness = objective.residuals(ranked.parameters), _roughness(objective, ranked.parameters)
    is_alike = squares(residuals[:, None] - residuals) < _INDISTINCT * ranked.sse[0] / objective.length
    return ranked.take(~(is_alike & (roughness[:, None] > 1.05 * roughness)).any(axis=1))


def _roughness(objective: Objective, parameters: Floats) -> Floats:
    slope = derivative(objective.model.formula, next(iter(objective.columns)))
    return np.asarray(np.nan_to_num(np.abs(objective.values([slope], parameters)), posinf=0).sum(axis=(1, 2)))


def _redrawn_together(model: SeparableModel) -> list[frozenset[int]]:
    """Parameters to redraw together: those of each term and of each function, or else each one alone."""
    nodes = [term for _, term in summands(model.formula)]
    nodes += [node for node in in_order(model.formula) if len(node.args) == 1 and node.op != "neg"]
    groups = [
        frozenset(place for place in model.nonlinear if model.parameters[place] in parameters_in(node))
        for node in nodes
    ]
    groups = [group for group in groups if 0 < len(group) < len(model.nonlinear)]
    return list(dict.fromkeys(groups or [frozenset([place]) for place in model.nonlinear]))
