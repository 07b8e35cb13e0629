"""The deviance of counts as an objective, and its minimum.

Its residuals are the signed roots of the rows' deviances. Their own Gauss–Newton curvature can be half the true one, so
steps and profiles take the likelihood's score and information instead.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lsqfit.errors import FitError
from lsqfit.expressions.tree import Node
from lsqfit.linalg.arrays import Floats, Integers, Mask, spread_rows, triangle
from lsqfit.model.curves import usable_slopes
from lsqfit.model.families import SOFTNESS, Contributions, Family, one_count
from lsqfit.optimize.breakpoints import jumps
from lsqfit.optimize.diagnose import not_converging, runaway, undefined
from lsqfit.optimize.minimum import Minimum, at_rest, equivalent_of, near_the_start
from lsqfit.optimize.multistart import Effort, global_search, multistart
from lsqfit.optimize.problem import AS_GOOD, IS_LINEAR_ROW, TILE, Objective, Trials, has_wave, squares
from lsqfit.optimize.profile import profile_intervals
from lsqfit.optimize.symmetry import conventional, unmirrored
from lsqfit.optimize.varpro import descend
from lsqfit.options import Progress

_TRIAL_ROWS = 20_000  # on which the starts are tried
_STARTS = 4
_SPARSE, _DRAWS = 200, Effort(draws=600, descents=24, steps=0, tolerance=1e-3)  # the first is the counts in all
PROFILED_STAGE = 2  # under a steeper edge, refits stall, and intervals come out too narrow
_RARE = 0.01  # a share of the rows. The means of rarer events come so near 0 that a soft edge would widen intervals
_SOFT_REACH = 0.025  # of an interval's width
_NEGLIGIBLE = 0.01  # a rise in the deviance that moves no estimate by a digit that matters


class Counting(NamedTuple):
    family: Family
    stage: int = -1  # in SOFTNESS
    pedestal: float = 0.0  # added to each row's deviance. Tolerances are shares of the total, which may be 0


class Deviance(Objective):
    """The weights are the rows' sizes, and no parameter is linear."""

    @staticmethod
    def of(plain: Objective, counting: Counting, unit: float = 1.0) -> Deviance:
        """`plain` has weights that were divided by `unit`."""
        return Deviance(plain.model.with_linear([]), plain.columns, plain.y, plain.sqrt_weights * unit, None, counting)

    @property
    def one_count(self) -> float:
        return one_count(self.y * self.sqrt_weights**2)

    def at_stage(self, stage: int) -> Deviance:
        return self._replace(loss=self.loss._replace(stage=stage))

    def is_unusual(self) -> Mask:
        """By row: whether its y is other than the middle one. Where events are rare, these are the events."""
        return np.asarray(self.y != np.median(self.y))

    def for_trials(self) -> Deviance:
        """Fewer rows. Rare events hold all the information, so they stay, and each other row stands for several."""
        is_unusual = self.is_unusual()
        if self.length <= _TRIAL_ROWS or is_unusual.sum() > _TRIAL_ROWS // 10:
            return self.thinned(_TRIAL_ROWS)
        common = np.flatnonzero(~is_unusual)
        kept, stands_for = common[spread_rows(len(common), _TRIAL_ROWS)], is_unusual.astype(float)
        stands_for[kept] = len(common) / len(kept)
        return self._replace(sqrt_weights=self.sqrt_weights * np.sqrt(stands_for)).take(stands_for > 0)

    def contributions(self, values: Floats) -> Contributions:
        family, stage, pedestal = self.loss
        found: Contributions = family.contributions(self.y, self.sqrt_weights**2, values, stage, is_linear=False)
        if (is_linear := self.columns.get(IS_LINEAR_ROW)) is not None:
            plain = Contributions((self.y - values) ** 2, self.y - values, np.ones(1), np.zeros(1, bool))
            found = Contributions(*(np.where(is_linear, *pair) for pair in zip(plain, found, strict=True)))
        return found._replace(deviance=np.maximum(found.deviance + pedestal, 0) * (self.sqrt_weights > 0))

    def is_beyond(self, parameters: Floats) -> Mask:
        """By row: whether the curve is past the edge of what a mean can be."""
        return self.contributions(self.fitted(np.atleast_2d(parameters))).is_beyond

    def residuals_and_slopes(self, curve: Node, slopes: Sequence[Node], parameters: Floats) -> Floats:
        found = self.unweighted().values([curve, *slopes], parameters)
        deviance, score, _, _ = self.contributions(found[:, 0])
        found[:, 0] = np.copysign(np.sqrt(deviance), score)
        found[:, 1:] *= (score / found[:, 0])[:, None]
        return found

    def condensed(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Columns whose inner products are the deviance, the score and the information."""
        scored, deviance = self.fold(partial(_scored, np.atleast_2d(parameters), self.loss), _joined, TILE)
        count = scored.shape[2] - 1
        scored = np.pad(scored[:, :count], [(0, 0), (0, max(1, count + 1 - scored.shape[1])), (0, 0)])
        residuals, jacobian = scored[:, :, -1], scored[:, :, :-1].mT
        # Far from the minimum, a step may promise more than the whole deviance. It is shortened to promise just that.
        scale = np.sqrt(np.fmax(squares(residuals) / deviance, 1))[:, None]
        residuals, jacobian = residuals / scale, jacobian * scale[:, None]
        residuals[:, -1] = np.sqrt(np.maximum(deviance - squares(residuals), 0))
        return (residuals, jacobian) if parameters.ndim > 1 else (residuals[0], jacobian[0])

    def size(self) -> Floats:
        """The counts, with one for each empty row: the rounding of the curve moves the deviance in that proportion."""
        rows = self.stream.rows / self.length if self.stream else 1
        return np.asarray(
            rows * (np.vecdot(np.abs(self.y), self.sqrt_weights**2) + self.one_count * (self.y == 0).sum(axis=-1))
        )

    def weighted_at(self, means: Floats, plain: Objective) -> Objective:
        """The model of `plain` by least squares, with about the weights that these means give, and none extreme."""
        family, sizes = self.loss.family, self.sqrt_weights**2
        sqrt_weights = family.working_rows(self.y, sizes, family.first_guess(family.inverse(means), sizes))[1]
        return Objective(plain.model, self.columns, self.y, sqrt_weights / (np.abs(self.y * sqrt_weights).max() or 1))


def _scored(parameters: Floats, counting: Counting, rows: Deviance) -> tuple[Floats, Floats]:
    """The triangle of the weighted slopes and the working residuals; and the deviance."""
    found = rows.unweighted().values([*rows.model.slopes, rows.model.formula], parameters)
    deviance, score, weight, _ = rows._replace(loss=counting).contributions(found[:, -1])
    found[:, -1] = score / weight
    found *= np.sqrt(weight)[:, None]
    return triangle(usable_slopes(found).mT), deviance.sum(axis=-1)


def _joined(one: tuple[Floats, Floats], other: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    return triangle(np.concatenate([one[0], other[0]], axis=1)), one[1] + other[1]


def least_deviance(
    deviance: Deviance, plain: Objective, start: Mapping[int, float], progress: Progress | None
) -> tuple[Deviance, Minimum]:
    """`plain` is the same problem by least squares. The objective comes back with any bounds that were added."""
    in_memory = deviance.in_memory()
    sample, one = in_memory.for_trials(), in_memory.one_count
    as_good, negligible = AS_GOOD * one, _NEGLIGIBLE * one
    ends, is_overruled = near_the_start(
        lambda known: unmirrored(sample, plain, _searched(sample, plain, known, progress), start),
        start,
        lambda least: least + as_good,
    )
    if sample.length < in_memory.length:  # minima that a sample could not tell from the best get their chance
        is_distinct = np.diff(ends.sse, prepend=-np.inf) > negligible
        ends = _hardened(in_memory, ends.parameters[is_distinct & (ends.sse <= ends.sse[0] + as_good)]).ranked()
    best = _hardened(in_memory, ends.parameters[:1]).parameters[0]
    if in_memory.is_beyond(best).any():
        in_memory, best = _with_natural_bounds(in_memory, plain, best)
    deviance = deviance._replace(model=in_memory.model)
    plain = plain._replace(model=plain.model._replace(low=deviance.model.low, high=deviance.model.high))

    placed = jumps(in_memory, best, 1.0)
    for jump in placed:
        best[jump.place] = jump.middle
    best = conventional(plain, best[None], start)[0]
    if deviance.stream:
        best = descend(deviance, best[None], 30, tolerance=1e-3 / deviance.stream.rows).parameters[0]
    best, least, stalled, active = at_rest(deviance, best)
    if not np.isfinite(least):
        raise undefined()
    at_best = in_memory.weighted_at(in_memory.fitted(best[None])[0], plain)
    drifting = runaway(at_best, best, float(squares(at_best.residuals(best))))
    if drifting is None and stalled is not None and not _can_go_no_lower(in_memory, best):
        drifting = stalled
    if drifting is not None and least < negligible and np.isin(deviance.y, [0, deviance.loss.family.top]).any():
        raise FitError(
            "The data is separated: the curve can tell each row's outcome without fail, so the likelihood rises for "
            f"ever as {plain.model.parameters[drifting].text} runs off. Add rows where the outcomes mix."
        )
    if drifting is not None:
        raise not_converging(at_best, best, drifting)
    rivals = list(ends.parameters[1:][ends.sse[1:] <= ends.sse[0] + as_good])
    return deviance, Minimum(best, rivals, equivalent_of(plain, best), is_overruled, active, placed)


def _can_go_no_lower(deviance: Deviance, parameters: Floats) -> bool:
    """At the edge, or through every row, steps never settle, and yet no damped step gains anything."""
    before = squares(deviance.residuals(parameters))
    if not deviance.is_beyond(parameters).any() and before > _NEGLIGIBLE * deviance.one_count:
        return False
    return bool(descend(deviance, parameters[None], 50, tolerance=0).sse[0] > before - 1e-9 * (1 + before))


def _searched(deviance: Deviance, plain: Objective, start: Mapping[int, float], progress: Progress | None) -> Trials:
    """Least squares finds the basins: with equal weights, and then with those of the best curve so far."""
    sizes, model = deviance.sqrt_weights**2, plain.model
    found, means = list[Trials](), np.full(deviance.length, np.average(deviance.y, weights=sizes))
    for _ in range(2):
        weighted = deviance.weighted_at(means, plain)
        minima = global_search(weighted, start, progress).parameters[:_STARTS]
        ends = Trials.joined([*found, _hardened(deviance, minima, roughly=True)]).ranked()
        if not len(ends.sse):
            return ends
        found, means = [ends], deviance.fitted(ends.parameters[:1])[0]
    # In sparse counts its only minima may be spikes at the fullest rows, so the deviance descends from draws too.
    is_sparse = deviance.y @ sizes < _SPARSE * deviance.one_count
    if is_sparse and model.nonlinear and not has_wave(model.formula):  # a wave's draws would be aliases
        draws = multistart(weighted, _DRAWS, np.random.default_rng(0), start).parameters
        lowest = _hardened(deviance, draws, roughly=True).ranked().take(slice(1))
        return Trials.joined([lowest.take(lowest.sse < ends.sse[0] - _NEGLIGIBLE * deviance.one_count), ends])
    return ends


def _hardened(deviance: Deviance, starts: Floats, *, roughly: bool = False) -> Trials:
    """Descents under an ever steeper edge, for as long as any of them is past it."""
    steps, tolerance = (40, 1e-8) if roughly else (200, 1e-14)
    eased = starts
    for stage in range(len(SOFTNESS)):
        soft = deviance.at_stage(stage)
        eased = descend(soft, eased, steps, tolerance=tolerance).parameters
        if not soft.is_beyond(eased).any():
            break
    ends = descend(deviance, eased, steps, tolerance=tolerance)
    # The means of rare events all lie within a soft edge, which may then lead a good start astray.
    is_astray = ends.sse > squares(deviance.residuals(starts)) + AS_GOOD * deviance.one_count
    if not is_astray.any():
        return ends
    return descend(deviance, np.where(is_astray[:, None], starts, ends.parameters), steps, tolerance=tolerance)


def _with_natural_bounds(deviance: Deviance, plain: Objective, parameters: Floats) -> tuple[Deviance, Floats]:
    """A background of -0.00007 under a peak's last tail means a background of 0, and a plateau of 1.0002 means 1."""
    for place in plain.model.linear:
        least = squares(deviance.residuals(parameters))
        low, high = deviance.model.low.copy(), deviance.model.high.copy()
        if parameters[place] < 0 < high[place]:
            low[place] = 0
        elif parameters[place] > deviance.loss.family.top > low[place]:
            high[place] = deviance.loss.family.top
        else:
            continue
        bounded = deviance._replace(model=deviance.model._replace(low=low, high=high))
        found = descend(bounded, parameters[None], 100, tolerance=1e-14)
        if found.sse[0] < least + _NEGLIGIBLE * deviance.one_count:
            deviance, parameters = bounded, found.parameters[0]
    return deviance, parameters


def deviance_profiles(
    deviance: Deviance, optimum: Floats, _groups: Integers, quantities: Sequence[Node], rises: Floats
) -> Floats:
    """As `profile_intervals`, for one group. A mean has no far side of infinity."""
    stage = -1 if deviance.is_unusual().mean() < _RARE else PROFILED_STAGE
    softer = deviance._replace(loss=Counting(deviance.loss.family, stage, deviance.one_count / deviance.length))
    found = profile_intervals(softer, optimum[None], quantities, rises, np.zeros(1, bool))
    if deviance.loss.family.is_transformed:
        return found
    # An end that the soft edge has let just past 0, as a background's, is at 0.
    for quantity, ends in zip(quantities, found[0], strict=True):
        if -_SOFT_REACH * (ends[1] - ends[0]) < ends[0] < 0:
            value, *slopes = deviance.model.values(deviance.model.with_gradient(quantity), optimum[None])[0]
            at_end = optimum + np.multiply(slopes, (ends[0] - value) / np.dot(slopes, slopes))
            ends[0] *= not (value == 0 or (deviance.is_beyond(at_end) & ~deviance.is_beyond(optimum)).any())
    return found + 0.0
