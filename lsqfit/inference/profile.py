"""Profile intervals for the coefficients and derived values of a non-linear fit.

The SSE may rise by t² residual variances. Where the checks have widened a value's error, t is widened alike. A value
that has no profile keeps its linearised interval.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from flint import arb

from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, Solved
from lsqfit.design.problem import Problem, terms_of
from lsqfit.errors import listing
from lsqfit.expressions.calculus import step_parameters
from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.tree import (
    ONE,
    ZERO,
    Node,
    column,
    constant,
    factors,
    leaves,
    minus,
    over,
    parameter,
    substituted,
    times,
)
from lsqfit.inference.delta import DeltaMethod, linearised_intervals, standard_errors
from lsqfit.inference.derived import derived_expressions
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.linalg.distributions import critical_value, critical_values
from lsqfit.linalg.generic import Numbers
from lsqfit.linalg.precision import Precision
from lsqfit.optimize.breakpoints import joint_switches
from lsqfit.optimize.problem import SeparableModel, parameters_in, squares
from lsqfit.optimize.profile import profile_intervals
from lsqfit.optimize.reparameterize import logarithm
from lsqfit.results.base import Notice

if TYPE_CHECKING:
    from lsqfit.inference.pairs import Pairs
    from lsqfit.optimize.shared_profile import JointProfiles

_HUGE = 1e100

# From some groups, quantities, and the rise that each may cause as a share of the SSE, to `profile_intervals`.
_Profiler = Callable[[Integers, Sequence[Node], Floats], Floats]


class _Interval(NamedTuple):
    """Of one value, by group."""

    low: Numbers
    high: Numbers
    beyond: Floats  # where the values that fit on the far side of infinity stop, or NaN


def with_profiles(passes: Passes, solved: Solved) -> Solved:
    return solved.each(partial(_with_profiles, passes.problem, passes.dataset.reading.jobs))


def _with_profiles(problem: Problem, jobs: int | None, batch: Batch) -> Batch:
    if not batch.has_profiles:
        return batch

    def profiler(groups: Integers, quantities: Sequence[Node], rises: Floats) -> Floats:
        # A fit that is too long for memory is linear enough. Jumps that several parameters place cannot be walked,
        # and their errors already span the places that fit.
        if batch.objective is None or joint_switches((objective := batch.objective()).model):
            return np.full((*rises.shape, 3), np.nan)
        order = [list(batch.parameters.names).index(each.text) for each in objective.model.parameters]
        objective, optimum = objective.of_groups(groups), batch.parameters.values[groups][:, order].astype(float)
        rises = rises * squares(objective.residuals(optimum))[:, None]
        may_split = _may_split(problem, objective.model, optimum)
        return profile_intervals(objective, optimum, quantities, rises, may_split, jobs)

    values = _reported(problem, batch)
    nodes = list(dict.fromkeys([*map(parameter, batch.parameters.names), *values.values()]))
    return _with_intervals(batch, values, *_intervals(problem, [batch], nodes, batch.deviance_profiles or profiler))


def with_joint_profiles(problem: Problem, batches: Sequence[Batch]) -> tuple[list[Batch], list[Notice]]:
    """For --share. The warnings about the shared parameters are given once, beside the batches."""
    common, (profiles, sse) = batches[0], _joint_profiles(problem, batches[0])
    values = {name: node for name, node in _reported(problem, common).items() if profiles.is_common(node)}
    nodes = list(dict.fromkeys(values.values()))
    (of_all,) = _intervals(problem, [common], nodes, lambda _, nodes, rises: profiles.of_common(nodes, rises * sse))

    # Groups with one origin report the same expressions, and are profiled together.
    alike: dict[tuple[Node, ...], list[int]] = {}
    for group, batch in enumerate(batches):
        alike.setdefault(tuple(batch.coefficients.values()), []).append(group)
    found = list(batches)
    for groups in alike.values():
        own = {name: node for name, node in _reported(problem, batches[groups[0]]).items() if name not in values}

        def profiler(some: Integers, quantities: Sequence[Node], rises: Floats, groups: list[int] = groups) -> Floats:
            return profiles.of_groups(np.array(groups)[some], quantities, rises * sse)

        each = _intervals(problem, [batches[group] for group in groups], list(dict.fromkeys(own.values())), profiler)
        for group, intervals in zip(groups, each, strict=True):
            found[group] = _with_intervals(batches[group], own, of_all | intervals)
    return found, [*_with_intervals(common._replace(notices={}), values, of_all).notices.get(0, ())]


def contrast_profiles(problem: Problem, pairs: "Pairs", limits: Floats) -> Floats:
    """For --share. `limits` are the t at the ends, by difference or ratio, pair and name. The result has both ends."""
    batches, first = pairs.batches, pairs.batches[0]
    assert first.joint_fit
    (profiles, sse), found = _joint_profiles(problem, first), np.full((2, *limits.shape), np.nan)
    rises = limits**2 * sse / _sse_over_variance(problem, first)

    @cache
    def nodes_of(group: int) -> tuple[Node, ...]:
        known = {leaf: own[0] for leaf, own in _constants_of([batches[group]]).items()}
        return tuple(_filled(node, known) if _has_profile(first, node) else ZERO for node in pairs.nodes[group])

    alike: dict[tuple[tuple[Node, ...], ...], list[int]] = {}
    for pair in np.flatnonzero(~first.joint_fit.is_loose[pairs.groups].any(axis=1)).tolist():
        alike.setdefault(tuple(map(nodes_of, pairs.groups[pair].tolist())), []).append(pair)
    for sides, chosen in alike.items():
        own, other = map(profiles.of_member, (0, 1), sides)
        # Once for values that are the same, as c and ec50 are.
        places = {
            both: place for place, both in enumerate(zip(own, other, strict=True)) if all(map(parameters_in, both))
        }
        if places:
            quantities = [combined(*both) for combined in (minus, over) for both in places]
            wanted = np.hstack(list(rises[:, chosen][..., list(places.values())]))
            ends = profiles.of_pairs(pairs.groups[chosen], quantities, wanted).reshape(len(chosen), 2, len(places), 3)
            ends[~np.isnan(ends[..., 2])] = -np.inf, np.inf, np.nan  # values on both sides of infinity fit
            for name, both in enumerate(zip(own, other, strict=True)):
                if both in places:
                    found[:, :, chosen, name] = ends[:, :, list(places).index(both), :2].transpose(1, 2, 0)
    return found


def _joint_profiles(problem: Problem, batch: Batch) -> "tuple[JointProfiles, float]":
    """With the joint SSE, in their units."""
    from lsqfit.optimize.shared_profile import JointProfiles

    fit = batch.joint_fit
    assert fit
    may_split = bool(_may_split(problem, fit.problem.model, fit.minimum.parameters).any())
    return JointProfiles(fit, may_split=may_split), 1.0 if problem.family else float(fit.minimum.sse.sum())


def _has_profile(batch: Batch, node: Node) -> bool:
    """What uses the residual SD has none."""
    return set(batch.parameters.names).issuperset(leaves("parameter", node))


def _reported(problem: Problem, batch: Batch) -> dict[str, Node]:
    values = {**batch.coefficients, **derived_expressions(problem, batch)}
    return {name: node for name, node in values.items() if _has_profile(batch, node)}


def _may_split(problem: Problem, model: SeparableModel, optimum: Floats) -> Mask:
    """Whether to look beyond infinity. In a named model, that would turn a time or a dose negative for no purpose."""
    return np.asarray((optimum[:, model.nonlinear] < 0).any(axis=1) | (problem.model.kind == "formula"))


def _intervals(
    problem: Problem, batches: Sequence[Batch], nodes: Sequence[Node], profiler: _Profiler
) -> list[dict[Node, _Interval]]:
    """For each batch. The profiler sees the groups of them all."""
    linearised, values, rises = [], [], []
    for batch in batches:
        with Precision(batch.bits):
            delta = DeltaMethod.of(batch.parameters, nodes)
            linearised.append(np.dstack(linearised_intervals(batch, nodes, problem.spec.level)))
            values.append(delta.values)
            rises.append(_rises(problem, batch, delta, nodes))
    # An amplitude that is carried back from a far origin may be beyond float64, and its logarithm is not.
    sizes = np.abs(np.concatenate(values).astype(float))
    is_exponential = [any(factor.op in ("exp", "^") for _, factor in factors(node)) for node in nodes]
    is_logged = ((sizes > _HUGE) | (sizes < 1 / _HUGE)).any(axis=0) & is_exponential
    quantities = [logarithm(node) if logged else node for node, logged in zip(nodes, is_logged, strict=True)]
    of_all = _profiled(profiler, quantities, np.concatenate(rises), _constants_of(batches))
    profiled = np.split(of_all, np.cumsum([len(each) for each in rises])[:-1])

    found = []
    for batch, ends, value, profile in zip(batches, linearised, values, profiled, strict=True):
        with Precision(batch.bits):
            exact = _like(ends, profile[..., :2])
            for place in np.flatnonzero(is_logged):
                magnitudes, profile[:, place, 2] = np.exp(exact[:, place]), np.nan
                exact[:, place] = np.where(value[:, place, None] < 0, -magnitudes[:, ::-1], magnitudes)
            kept = np.where(np.isnan(profile[..., :2]), _within_bounds(problem, nodes, ends), exact)
        found.append(dict(zip(nodes, map(_Interval, kept[..., 0].T, kept[..., 1].T, profile[..., 2].T), strict=True)))
    return found


def _constants_of(batches: Sequence[Batch]) -> dict[Node, Floats]:
    of_each = [batch.parameters.constants for batch in batches]
    return {leaf: np.concatenate([each[leaf] for each in of_each]).astype(float) for leaf in of_each[0]}


def _filled(node: Node, constants: Mapping[Node, float]) -> Node:
    """A constant that is missing leaves the value without an error, so any number will do for it."""
    return substituted(
        node, {leaf: constant(1.0 if np.isnan(each) else float(each)) for leaf, each in constants.items()}
    )


def _profiled(
    profiler: _Profiler, quantities: Sequence[Node], rises: Floats, constants: Mapping[Node, Floats]
) -> Floats:
    """Groups are profiled together if their quantities are the same but for a factor, as dose/clearance is."""
    if not leaves("column", *quantities):
        return profiler(np.arange(len(rises)), quantities, rises)
    scales, rests = zip(*map(_with_constant_factor_apart, quantities), strict=True)
    used = [column(name) for name in leaves("column", *rests)]
    keys = np.nan_to_num(np.reshape([constants[leaf] for leaf in used], (len(used), len(rises))).T, nan=1)
    distinct, classes = np.unique(keys, axis=0, return_inverse=True)
    found = np.empty((*rises.shape, 3))
    for number, values in enumerate(distinct):
        groups, known = np.flatnonzero(classes == number), dict(zip(used, values, strict=True))
        found[groups] = profiler(groups, [_filled(node, known) for node in rests], rises[groups])
    for own, scale in zip(found.transpose(1, 2, 0), evaluate(scales, constants), strict=True):
        own[:] = scale * np.where(scale < 0, own[[1, 0, 2]], own)
    return found


def _with_constant_factor_apart(node: Node) -> tuple[Node, Node]:
    scale = rest = ONE
    for exponent, factor in factors(node):
        combined = times if exponent > 0 else over
        scale, rest = (scale, combined(rest, factor)) if parameters_in(factor) else (combined(scale, factor), rest)
    return (scale, rest) if leaves("column", scale) else (ONE, node)


def _rises(problem: Problem, batch: Batch, delta: DeltaMethod, nodes: Sequence[Node]) -> Floats:
    """As shares of the SSE, by group and node. NaN for a value that is fixed, or that the data says nothing of."""
    level, (std_errors, dof) = problem.spec.level, standard_errors(batch, delta)
    widening = (std_errors / delta.std_errors(batch.textbook.covariance)).astype(float)
    rises = (critical_values(level, dof) * widening) ** 2
    # By chance alone, some other place for a step fits nearly as well, so its limit is higher (Siegmund, 1988).
    step_rise = -2 * np.log(1 - np.sqrt(level)) / critical_value(level, None) ** 2
    in_steps = frozenset[Node]().union(*map(step_parameters, terms_of(problem.model)))
    rises *= [1 if in_steps.isdisjoint(parameters_in(node)) else step_rise for node in nodes]
    return np.asarray(rises / _sse_over_variance(problem, batch)[:, None])


def _sse_over_variance(problem: Problem, batch: Batch) -> Floats:
    if problem.family:  # a deviance may be 0, so its rises are shares of 1
        return np.ones(1) if problem.has_absolute_errors else 1 / batch.residual_sd() ** 2
    return (batch.sums.residual if problem.has_absolute_errors else batch.dof).astype(float)


def _within_bounds(problem: Problem, nodes: Sequence[Node], ends: Numbers) -> Numbers:
    for name, (low, high) in problem.spec.bounds.items():
        if parameter(name) in nodes:
            own = ends[:, nodes.index(parameter(name))]
            own[own < low], own[own > high] = _like(ends, np.array([low, high]))
    return ends


def _like(numbers: Numbers, values: Floats) -> Numbers:
    """Wide, if those are."""
    return np.asarray(np.frompyfunc(arb, 1, 1)(values)) if numbers.dtype == object else values.copy()


def _with_intervals(batch: Batch, values: Mapping[str, Node], intervals: Mapping[Node, _Interval]) -> Batch:
    def looked_up(nodes: Sequence[Node]) -> tuple[Numbers, Numbers]:
        low, high = np.array([intervals[node][:2] for node in nodes]).transpose(1, 2, 0)
        return low, high

    far_parts: dict[int, dict[str, str]] = {}
    for name, node in values.items():
        _, high, beyond = intervals[node]
        for group in np.flatnonzero(~np.isnan(beyond)).tolist():
            side = "less" if float(high[group]) == np.inf else "more"
            far_parts.setdefault(group, {})[name] = f"{name} of {beyond[group]:.4g} or {side}"
    notices = {group: [_split_notice(parts)] for group, parts in far_parts.items()}
    return batch._replace(errors=batch.errors._replace(intervals=looked_up)).with_notices(notices)


def _split_notice(parts: Mapping[str, str]) -> Notice:
    subject = f"intervals of {listing([*parts])} pass" if len(parts) > 1 else f"interval of {listing([*parts])} passes"
    return Notice(
        "split-interval",
        f"The {subject} through infinity, and other values fit as well: {listing([*parts.values()])}. "
        "If only one sign makes sense, give --bounds.",
    )
