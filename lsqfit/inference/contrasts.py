"""The differences and ratios between each group's values and its reference's.

Both rest on the error of `value - weight·reference`, with a weight of 1 or of the ratio. That gives Welch's interval
for a difference, and Fieller's for a ratio. Where a value's own interval is lopsided, as a profile's is, each side has
an error of its own (the MOVER of Zou and Donner, 2008). A formula with shared parameters is profiled instead.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, Solved
from lsqfit.design.problem import Problem
from lsqfit.expressions.tree import ZERO, Node, leaves
from lsqfit.inference.delta import DeltaMethod, coefficient_table
from lsqfit.inference.derived import RESIDUAL_SD, able_to_evaluate, derived_expressions
from lsqfit.inference.pairs import Pairs, combined_errors
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.linalg.distributions import critical_values, two_sided_ps
from lsqfit.linalg.generic import Numbers, rounded, without_noise
from lsqfit.linalg.precision import Precision
from lsqfit.results.base import Key
from lsqfit.results.figures import Entries
from lsqfit.results.fits import Contrast

_MOST_REFINED = 40  # a larger t leaves no doubt, and is far out for a profile to walk to


class _Values(NamedTuple):
    """By group and name. NaN where a group lacks the name."""

    estimate: Numbers
    error: Floats
    dof: Floats
    below: Floats  # the error that would give the lower end of its interval; infinite if that is open
    above: Floats

    def take(self, groups: Integers) -> "_Values":
        return _Values._make(each[groups] for each in self)


class _Contrasts(NamedTuple):
    """By pair and name: the figures of a Contrast, and what gives its p."""

    difference: Floats
    difference_low: Floats
    difference_high: Floats
    ratio: Floats
    ratio_low: Floats
    ratio_high: Floats
    t: Floats
    dof: Floats


def with_contrasts(passes: Passes, solved: Solved, references: Mapping[Key, Key], shared: Sequence[str]) -> Solved:
    problem, batches = passes.problem, solved.batches
    expressions = [_own_expressions(problem, batch, shared) for batch in batches]
    names = list(dict.fromkeys(name for each in expressions for name in each))
    numbers = {key: number for number, key in enumerate(key for batch in batches for key in batch.keys)}
    groups = np.array([(numbers[key], numbers[reference]) for key, reference in references.items()])
    pairs = Pairs(batches, [[each.get(name, ZERO) for name in names] for each in expressions], groups, shared)
    with Precision(max(batch.bits for batch in batches)):
        parts = [_values(problem, batch, own, names) for batch, own in zip(batches, expressions, strict=True)]
        contrasts = _contrasts(passes.without(solved.outliers), pairs, _joined(parts), names)
    by_group = np.full((len(contrasts), len(numbers), len(names)), np.nan)
    by_group[:, groups[:, 0]] = contrasts
    is_compared = np.zeros(len(numbers), bool)
    is_compared[groups[:, 0]] = True
    starts = np.cumsum([len(batch.keys) for batch in batches])[:-1]
    by_batch = zip(batches, expressions, np.split(by_group, starts, axis=1), np.split(is_compared, starts), strict=True)
    compared = [batch.with_figures(contrasts=_entries(names, own, found, mask)) for batch, own, found, mask in by_batch]
    return solved._replace(batches=compared)


def _entries(names: Sequence[str], own: Mapping[str, Node], contrasts: Floats, is_compared: Mask) -> Entries:
    found = _Contrasts._make(contrasts[..., [names.index(name) for name in own]])
    figures: dict[str, Any] = {name: rounded(getattr(found, name)) for name in Contrast._fields[1:-1]}
    return Entries(Contrast, tuple(own), {**figures, "p": partial(two_sided_ps, found.t, found.dof)}, is_compared)


def _own_expressions(problem: Problem, batch: Batch, shared: Sequence[str]) -> dict[str, Node]:
    """The coefficients and derived values that may differ from group to group."""
    reported = batch.figures["derived"].names if "derived" in batch.figures else ()
    derived = {name: node for name, node in derived_expressions(problem, batch).items() if name in reported}
    common = {*shared, RESIDUAL_SD.text} if shared else set()
    return {
        name: node
        for name, node in {**batch.coefficients, **derived}.items()
        if leaves("column", node) or not common.issuperset(leaves("parameter", node))
    }


def _values(problem: Problem, batch: Batch, expressions: Mapping[str, Node], names: Sequence[str]) -> _Values:
    level, nodes = problem.spec.level, list(expressions.values())
    tables = [coefficient_table(batch, batch.coefficients, level), *filter(None, [batch.figures.get("derived")])]
    places = {name: place for place, name in enumerate(name for table in tables for name in table.names)}
    rounded_estimate, error, dof, low, high = (
        np.hstack([table.figures[field] for table in tables])[:, [places[name] for name in expressions]].astype(float)
        for field in ("estimate", "std_error", "dof", "low", "high")
    )
    dof = np.where(np.isnan(dof), np.inf, dof)  # the noise is known
    sides = np.array([error, error])
    if batch.errors.intervals or batch.model.response.exponentiated:
        sides = np.array([rounded_estimate - low, high - rounded_estimate]) / critical_values(level, dof)
        sides[np.isnan(sides) & ~np.isnan(error)] = np.inf
    estimate, _, is_determined = DeltaMethod.of(able_to_evaluate(batch, nodes).parameters, nodes)
    if batch.parameters.null_vectors:  # a value of least norm is one of many that fit
        estimate = estimate * np.where(is_determined, 1, np.nan)
    found = _Values._make(np.full((len(estimate), len(names)), np.nan, each) for each in (estimate.dtype, *[float] * 4))
    for whole, part in zip(found, (estimate, error, dof, *sides), strict=True):
        whole[:, [names.index(name) for name in expressions]] = part
    return found


def _joined(parts: Sequence[_Values]) -> _Values:
    """Estimates stay wide if all are, so that their differences keep every digit."""
    if any(each.estimate.dtype != object for each in parts):
        parts = [each._replace(estimate=each.estimate.astype(float)) for each in parts]
    found = _Values._make(map(np.concatenate, zip(*parts, strict=True)))
    return found._replace(estimate=found.estimate + arb(0)) if found.estimate.dtype == object else found


def _contrasts(passes: Passes, pairs: Pairs, values: _Values, names: Sequence[str]) -> _Contrasts:
    problem, first = passes.problem, pairs.batches[0]
    own, other = map(values.take, pairs.groups.T)
    difference = rounded(without_noise(own.estimate - other.estimate)).astype(float)
    ratio = rounded(own.estimate / other.estimate).astype(float)
    # From here on, a first axis of two is for the difference and the ratio, or for the lower and upper end.
    weights = np.array([np.ones_like(ratio), ratio])
    errors, dof, textbook_errors = combined_errors(passes, pairs, values.error, values.dof, weights)
    t = critical_values(problem.spec.level, dof)
    gaps = _uncorrelated_shares(own.error, np.abs(weights) * other.error, errors)
    margins = t[0] * np.array([_added(own.below, other.above, gaps[0]), _added(own.above, other.below, gaps[0])])
    ends = _ratio_ends(own, other, gaps[1], t[1])
    statistic = _t_at_zero(difference, errors[0], margins, t[0])
    low, high = difference - margins[0], difference + margins[1]
    found = _Contrasts(difference, low, high, ratio, ends[0], ends[1], statistic, dof[0])
    if first.joint_fit and first.errors.intervals:
        assert textbook_errors is not None
        return _profiled(problem, pairs, found, errors[0], errors / textbook_errors, t)
    if (is_logged := np.isin(names, first.model.response.exponentiated) & (ratio > 0) & (errors[1] > 0)).any():
        # These are fitted as their logarithms, whose difference is that of the ratio.
        error = errors[1] / np.abs(own.estimate.astype(float))
        on_logs = ratio / np.exp(t[1] * error), ratio * np.exp(t[1] * error), np.log(ratio) / error, dof[1]
        for whole, part in zip((found.ratio_low, found.ratio_high, found.t, found.dof), on_logs, strict=True):
            whole[is_logged] = part[is_logged]
    return found


def _profiled(
    problem: Problem, pairs: Pairs, found: _Contrasts, error: Floats, growths: Floats, t: Floats
) -> _Contrasts:
    """From the joint profile, with t widened by the `growths` of the errors. What has no profile stays as it was."""
    from lsqfit.inference.profile import contrast_profiles

    limits = t * growths
    limits[1][np.isinf(found.ratio_low) & np.isinf(found.ratio_high)] = np.nan
    profiles = contrast_profiles(problem, pairs, limits)
    before = [[found.difference_low, found.difference_high], [found.ratio_low, found.ratio_high]]
    (low, high), (ratio_low, ratio_high) = np.where(np.isnan(profiles), before, profiles)
    statistic = _t_at_zero(found.difference, error, np.abs([low, high] - found.difference), t[0])
    for _ in range(2):  # the interval of that t should end at 0, and what it misses by corrects t
        limits[0], limits[1] = np.where(statistic < _MOST_REFINED, statistic * growths[0], np.nan), np.nan
        margins = np.abs(contrast_profiles(problem, pairs, limits)[0] - found.difference)
        better = _t_at_zero(found.difference, error, margins, statistic)
        statistic = np.where(np.isnan(better), statistic, better)
    return _Contrasts(found.difference, low, high, found.ratio, ratio_low, ratio_high, statistic, found.dof)


def _t_at_zero(difference: Floats, error: Floats, margins: Floats, critical: Floats) -> Floats:
    """The t of no difference, such that p agrees with an interval of these `margins` below and above.

    t starts out as distance/error, and bends along a hyperbola to be `critical` at the margin. That is exact for a
    straight profile and for a reciprocal's. Beyond the margin it is never taken to steepen.
    """
    distance, margin = np.abs(difference), np.where(difference > 0, *margins)
    bend = 1 / critical - error / margin
    t = np.where((bend < 0) & (distance > margin), critical * distance / margin, distance / (error + bend * distance))
    return np.asarray(np.where(error > 0, t, np.nan))


def _uncorrelated_shares(one: Floats, other: Floats, of_difference: Floats) -> Floats:
    """1 - ρ, from two errors and that of their difference. ρ itself would round to 1 far from the origin."""
    gap = (of_difference - (one - other)) / one * ((of_difference + (one - other)) / other) / 2
    return np.asarray(np.where(np.minimum(one, other) > 1e-9 * np.maximum(one, other), np.clip(gap, 0, 2), 1))


def _added(one: Floats, other: Floats, gap: Floats) -> Floats:
    """The error of a difference, where `gap` is 1 - ρ."""
    added = np.hypot(one - other, np.sqrt(2 * gap * one) * np.sqrt(other))
    return np.asarray(np.where(np.isinf(one + other), np.inf, added))


def _ratio_ends(own: _Values, other: _Values, gap: Floats, t: Floats) -> Floats:
    """Fieller's: the R at which `own - R·other` is t errors from 0. There are none if `other` may be 0."""

    def about_zero(values: _Values, size: Floats) -> tuple[Floats, Floats]:
        """The margins towards 0 and away from it."""
        is_negative, below, above = values.estimate.astype(float) < 0, values.below, values.above
        return np.where(is_negative, above, below) * t / size, np.where(is_negative, below, above) * t / size

    # Each is turned positive, and scaled so that the reference is 1, and the other value at most that.
    top, bottom = own.estimate.astype(float), other.estimate.astype(float)
    size = np.fmax(np.fmax(np.abs(top), own.error), np.finfo(float).tiny)
    value = np.abs(top) / size
    inward, outward = about_zero(own, size)
    falls, rises = about_zero(other, abs(bottom))

    def larger_term(a: Floats, b: Floats) -> Floats:
        """B + √(B² - AC) for A·R² - 2B·R + C = (value - R)² - a² - R²b² + 2ρRab, in a form where nothing cancels."""
        discriminant = (value * b - a) ** 2 + gap * a * b * (2 * value - (2 - gap) * a * b)
        return np.asarray(value - (1 - gap) * a * b + np.sqrt(np.maximum(discriminant, 0)))

    high = np.where((falls < 1) & np.isfinite(outward), larger_term(outward, falls) / (1 - falls**2), np.inf)
    across = np.where(inward < value, rises, falls)
    low = np.nan_to_num((value - inward) * (value + inward) / larger_term(inward, across))
    low = np.where((falls > 1) | np.isinf(inward), -np.inf, low)
    ends = np.array([low, high]) * size / np.abs(bottom)
    return np.where(np.isnan(inward + falls), np.nan, np.where((top < 0) == (bottom < 0), ends, -ends[::-1]))
