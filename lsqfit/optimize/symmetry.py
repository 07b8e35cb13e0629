"""Equivalent parameterisations, which give the very same curve. One is chosen, in the same way for every group.

Equivalents are proposed by changing signs, turning phases by π, and letting like terms switch labels. A proposal counts
if it can be fitted exactly to the curve's own values.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache, reduce
from itertools import combinations, compress, permutations
from typing import NamedTuple

import numpy as np

from lsqfit.expressions.calculus import derivative, step_parameters
from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.tree import (
    ONE,
    Node,
    call,
    constant,
    factors,
    in_order,
    leaves,
    negative,
    over,
    parameter,
    substituted,
    summands,
    times,
)
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.model.curves import usable_slopes
from lsqfit.optimize.problem import (
    CHOICES,
    PERIODIC,
    Objective,
    SeparableModel,
    Trials,
    has_data,
    parameters_in,
    squares,
)
from lsqfit.optimize.reparameterize import is_far
from lsqfit.optimize.varpro import descend, project

_UPPER_AND_LOWER = (("top", "bottom"), ("upper", "lower"), ("high", "low"), ("hi", "lo"), ("max", "min"))
_NEAR_BOUND = 0.25  # a share of the way from a set of parameters to its mirror image


class Term(NamedTuple):
    """A part of a sum or of a product."""

    whole: Node  # with its sign, or as a reciprocal if it divides
    core: Node  # its factors that vary with the data
    own: tuple[Node, ...]  # the non-linear parameters of the core that its partner lacks


class Exchange(NamedTuple):
    """A way in which like terms, such as two peaks or two decays, might switch labels."""

    terms: list[tuple[Term, Term]]  # the pairs that it exchanges, each with the one that should come first
    places: list[int]
    others: list[int]  # the parameters that `places` are exchanged with
    adapting: list[int]  # those that may change to make up for it


class Phase(NamedTuple):
    """A parameter that matters only up to whole turns: p in sin(w·x + p), or the delay t in cos(w·(x - t))."""

    place: int
    angle: Node  # by which the wave turns when the parameter grows by 1

    def turn(self, model: SeparableModel, parameters: Floats) -> Floats:
        """The change that gives a whole turn, for each set of parameters along the last axis."""
        (angle,) = evaluate([self.angle], model.named(parameters))
        return np.asarray(2 * np.pi / np.abs(angle))


def conventional(objective: Objective, parameters: Floats, start: Mapping[int, float]) -> Floats:
    """For each group, the equivalent that is best by the rules of `_penalties`."""
    curves, chosen, groups = _curves(objective, parameters), parameters.copy(), np.arange(len(parameters))
    for _ in range(2 * parameters.shape[1]):
        own, here = curves.of_groups(groups), chosen[groups]
        exchanged = [_exchanged(own, here, exchange) for exchange in exchanges(own.model)]
        proposed = _wrapped(own, np.stack([here, *exchanged, *_signs_changed(own, here, start)]), start)
        best = _least(_penalties(own, proposed, start), np.isfinite(proposed.sum(axis=2)))
        chosen[groups] = proposed[best, np.arange(len(groups))]
        if not len(groups := groups[best > 0]):
            break
    return chosen


def usual_beyond_bounds(objective: Objective, parameters: Floats, start: Mapping[int, float]) -> Floats:
    """For each group that meets its bounds only by turning the curve's ends round, the usual form. Otherwise NaN.

    With d ≥ 0 in d + (a - d)/(1 + (x/c)^b), a negative b would hand the low plateau to a, which has no bound.
    Bounds that are far from the usual form are another matter: they ask for the mirror image.
    """
    model = objective.model
    is_linear = np.isin(np.arange(len(model.parameters)), model.linear)
    if not np.isfinite([model.low[is_linear], model.high[is_linear]]).any():
        return np.full(parameters.shape, np.nan)
    free = model._replace(low=np.where(is_linear, -np.inf, model.low), high=np.where(is_linear, np.inf, model.high))
    usual = conventional(objective._replace(model=free), parameters, start)
    excess = np.abs(usual - np.clip(usual, model.low, model.high))
    is_near = excess.any(axis=1) & (excess <= _NEAR_BOUND * np.abs(usual - parameters)).all(axis=1)
    is_mirrored = (usual * parameters < 0)[:, _signed(model)].any(axis=1)
    usual[~(is_near & is_mirrored)] = np.nan
    return usual


def unmirrored(objective: Objective, plain: Objective, ends: Trials, start: Mapping[int, float]) -> Trials:
    """The ranked ends of one group's search or, if the best only gets round a bound, where its usual form leads.

    `plain` is the same problem by least squares, whose linear parameters show the symmetry.
    """
    usual = usual_beyond_bounds(plain, ends.parameters[:1], start) if len(ends.sse) else np.array(np.nan)
    return descend(objective, usual, 60) if np.isfinite(usual).all() else ends


def rival_equivalents(objective: Objective, parameters: Floats) -> Floats:
    """For each group, an equivalent that means something else and is as plausible. NaN where there is none."""
    curves, rivals = _curves(objective, parameters), np.full(parameters.shape, np.nan)
    for exchange in exchanges(objective.model):
        proposed = _exchanged(curves, parameters, exchange)
        is_rival = _means_something_else(curves, parameters, proposed, exchange)
        rivals[is_rival] = proposed[is_rival]
    return rivals


def ordered_pairs(objective: Objective, parameters: Floats) -> list[list[tuple[int, int]]]:
    """For any two terms that can exchange their labels, the places of their like non-linear parameters."""
    if not (possible := exchanges(objective.model)):
        return []
    curves = _curves(objective, parameters[None])
    return [
        list(zip(each.places, each.others, strict=True))[: len(each.terms[0][0].own)]
        for each in possible
        if np.isfinite(_exchanged(curves, parameters[None], each)).all()
    ]


def mirrored_parameters(objective: Objective, parameters: Floats) -> list[int]:
    """The places of those whose sign does not change the curves that can be fitted, such as a width."""
    model, in_steps = objective.model, step_parameters(objective.model.formula)
    places = [place for place in model.nonlinear if model.parameters[place] not in in_steps]
    residuals, jacobian = objective.linearised(parameters)
    # Any value will do, if it is clear of 0.
    sizes = np.abs(parameters) + np.nan_to_num(np.sqrt(np.mean(residuals**2) / squares(jacobian)), posinf=1)
    is_changed = np.eye(len(parameters), dtype=bool)[places]
    trials = (np.where(is_changed, factor * sizes, parameters) for factor in (1, -1, 2))
    plain, mirrored, doubled = (objective.residuals(project(objective, each).parameters) for each in trials)
    is_mirrored = squares(mirrored - plain) < 1e-12 * squares(doubled - plain)
    return list(compress(places, is_mirrored))


def _curves(objective: Objective, parameters: Floats) -> Objective:
    """Each group with its fitted values for data, so that the test for "the same curve" is sharp."""
    curves = objective.thinned(400).mapped(np.atleast_2d)
    return curves._replace(y=curves.fitted(parameters))


def _same_curve(curves: Objective) -> Floats:
    """The SSE of curves that agree to nine digits, or to as many as a location far from zero leaves them."""
    spans = np.ptp(curves.x, axis=1)
    distances = np.abs(curves.x[:, 0]) / np.where(spans > 0, spans, np.inf)
    return np.asarray(curves.rounding() * (1e5 + 100 * distances) ** 2)


def _penalties(curves: Objective, proposed: Floats, start: Mapping[int, float]) -> Iterator[Floats]:
    """What counts against an equivalent, weightiest first. `proposed` is by proposal, group and parameter."""
    model = curves.model
    pairs = list(dict.fromkeys(pair for exchange in exchanges(model) for pair in exchange.terms[:1]))
    terms = list(dict.fromkeys(term for pair in pairs for term in pair))
    rows = curves.of_groups(np.tile(np.arange(proposed.shape[1]), len(proposed))) if terms else curves

    def positions(trials: Floats) -> Floats:
        found = [_position(rows, term, trials.reshape(-1, trials.shape[2])) for term in terms]
        return np.reshape(found, (len(terms), *trials.shape[:2]))

    where = positions(proposed)
    if start:
        started = proposed.copy()
        started[..., list(start)] = list(start.values())
        yield ((where - positions(started)) ** 2).sum(axis=0)
        # A change of sign outweighs any change of size.
        log_ratios = np.nan_to_num(np.log(np.abs(proposed / started)), posinf=0, neginf=0)
        distances = 1e6 * (proposed * started < 0) + log_ratios**2
        yield distances[..., _signed(model)].sum(axis=2)
        yield distances[..., model.linear].sum(axis=2)
    yield _upside_down(model, proposed)
    yield (proposed[..., _signed(model)] < 0).sum(axis=2)
    yield (proposed[..., model.linear] < 0).sum(axis=2)
    at = dict(zip(terms, where, strict=True))
    yield np.sum([at[first] - at[second] > 1e-9 * np.abs(at[first]) for first, second in pairs], axis=0)
    # What is left is a tie, to be broken alike in every group.
    yield np.sum([proposed[..., each.places[0]] > proposed[..., each.others[0]] for each in exchanges(model)], axis=0)
    yield np.sum([np.abs(proposed[..., each.place] - start.get(each.place, 0)) for each in _phases(model)], axis=0)


def _least(penalties: Iterator[Floats], is_running: Mask) -> Integers:
    """For each group, the first proposal that has the least of each penalty in turn."""
    for penalty in penalties if is_running[1:].any() else ():
        penalty = np.where(is_running, np.nan_to_num(penalty), np.inf)
        is_running = is_running & (penalty <= penalty.min(axis=0) * (1 + 1e-6))
    return np.asarray(is_running.argmax(axis=0))


def _signs_changed(curves: Objective, parameters: Floats, start: Mapping[int, float]) -> Floats:
    """With one or two signs changed, or a phase turned by π. NaN where that is another curve, or of no use."""
    model, unit = curves.model, np.eye(parameters.shape[1])
    changed = [*combinations(model.nonlinear, 1), *combinations(model.nonlinear, 2)]
    proposals = [parameters * (1 - 2 * unit[list(places)].sum(axis=0)) for places in changed]
    for phase in _phases(model):  # sin(u + π) is -sin(u), and sin(π - u) is sin(u)
        mirrored = [each for each, places in zip(proposals, changed, strict=False) if phase.place in places]
        half_turn = phase.turn(model, parameters)[..., None] / 2 * unit[phase.place]
        proposals += [each + half_turn for each in (parameters, *mirrored)]
    proposed = np.array(proposals).reshape(-1, *parameters.shape)
    is_wanted = (parameters < 0).any(axis=1) | (_upside_down(model, parameters) > 0) | bool(start or _phases(model))
    groups = np.flatnonzero(is_wanted)
    found = project(curves, proposed[:, groups].reshape(-1, len(unit)), np.tile(groups, len(proposed)))
    found.parameters[found.sse > _same_curve(curves)[found.groups]] = np.nan
    proposed[:, ~is_wanted], proposed[:, groups] = (
        np.nan,
        found.parameters.reshape(len(proposed), len(groups), len(unit)),
    )
    return proposed


def _exchanged(curves: Objective, parameters: Floats, exchange: Exchange) -> Floats:
    """The equivalents in which two terms have switched labels. NaN where that is another curve."""
    proposals = parameters.copy()
    proposals[:, exchange.places + exchange.others] = parameters[:, exchange.others + exchange.places]
    held = ~np.isin(np.arange(parameters.shape[1]), exchange.adapting)
    found = descend(curves, proposals, 40, groups=np.arange(len(proposals)), held=held, tolerance=1e-3)
    return np.where((found.sse <= _same_curve(curves))[:, None], found.parameters, np.nan)


def _means_something_else(curves: Objective, parameters: Floats, proposed: Floats, exchange: Exchange) -> Mask:
    """Whether an equivalent is more than the same terms in another order, and has no more negative values."""
    signed = _signed(curves.model) + curves.model.linear
    is_other: Mask = (proposed[:, signed] < 0).sum(axis=1) <= (parameters[:, signed] < 0).sum(axis=1)
    is_other &= np.isfinite(proposed).all(axis=1)
    is_other &= ~np.isclose(proposed, parameters, rtol=1e-3, atol=0).all(axis=1)
    for first, second in exchange.terms if is_other.any() else ():
        before, after = curves.values([first.whole], parameters)[:, 0], curves.values([second.whole], proposed)[:, 0]
        is_other &= squares(before - after) > 1e-10 * squares(before) + _same_curve(curves)
    return is_other


def _upside_down(model: SeparableModel, parameters: Floats) -> Floats:
    """How many parameters with a name like `top` lie below the matching `bottom`."""
    places = {each.text.lower(): place for place, each in enumerate(model.parameters)}
    count = np.zeros(parameters.shape[:-1])
    for name, place in places.items():
        for upper, lower in _UPPER_AND_LOWER:
            if upper in name and (other := places.get(name.replace(upper, lower))) is not None:
                count += parameters[..., place] < parameters[..., other]
    return count


def _signed(model: SeparableModel) -> list[int]:
    """The non-linear parameters whose sign has a meaning. That of a phase or of a logarithm has none."""
    exponentials = [node for node in in_order(model.formula) if node.op == "exp" and not has_data(node)]
    logarithms, turning = set(in_order(*exponentials)), {phase.place for phase in _phases(model)}
    return [place for place in model.nonlinear if place not in turning and model.parameters[place] not in logarithms]


def exchanges(model: SeparableModel) -> list[Exchange]:
    return _exchanges(model.formula, tuple(model.parameters), tuple(model.linear))


def merged_exchanges(model: SeparableModel, parameters: Floats) -> list[Exchange]:
    """Those whose terms have come to have nearly the same parameters, amplitudes apart."""

    def is_merged(exchange: Exchange) -> bool:
        count = len(exchange.terms[0][0].own)
        return np.allclose(parameters[exchange.places[:count]], parameters[exchange.others[:count]], rtol=1e-3, atol=0)

    return list(filter(is_merged, exchanges(model)))


@lru_cache(maxsize=64)
def _exchanges(formula: Node, parameters: tuple[Node, ...], linear: tuple[int, ...]) -> list[Exchange]:
    nonlinear = {each for place, each in enumerate(parameters) if place not in linear}
    pairs = list(_pairs(formula, nonlinear))
    in_cores = frozenset().union(*(parameters_in(term.core) for pair in pairs for term in pair))
    found: dict[frozenset[frozenset[Node]], Exchange] = {}
    for first, second in pairs:
        # Amplitudes that the search treats as non-linear go with their terms, if each has as many.
        amplitudes = [
            _own(one.whole, other.whole, nonlinear - in_cores) for one, other in permutations((first, second))
        ]
        ours, theirs = amplitudes if len(amplitudes[0]) == len(amplitudes[1]) else ((), ())
        is_written_alike = _outline(first.core) == _outline(second.core)
        for order in [second.own] if is_written_alike or len(second.own) > 3 else permutations(second.own):
            places, others = ([*map(parameters.index, side)] for side in ((*first.own, *ours), (*order, *theirs)))
            adapting = [place for place, each in enumerate(parameters) if each not in in_cores or place in linear]
            key = frozenset(map(frozenset, zip(first.own, order, strict=True)))
            found.setdefault(key, Exchange([], places, others, adapting)).terms.append((first, second))
    return list(found.values())


def _pairs(formula: Node, nonlinear: set[Node]) -> Iterator[tuple[Term, Term]]:
    """Any two parts of a sum or a product that have equally many parameters of their own.

    A subtracted term counts as the earlier, so that exp(-ke·t) - exp(-ka·t) comes out positive, as it is written.
    """
    nodes = in_order(formula)
    for ops, split in ((("+", "-"), summands), (("*", "/"), factors)):
        inner = {argument for node in nodes if node.op in ops for argument in node.args}
        for node in nodes:
            if node.op not in ops or node in inner:
                continue
            parts = sorted((part for part in split(node) if has_data(part[1])), key=lambda part: part[0])
            wholes = [times(constant(sign), part) if split is summands else _to(part, sign) for sign, part in parts]
            for one, other in combinations([(whole, _core(whole)) for whole in wholes], 2):
                first, second = (Term(*a, _own(a[1], b[1], nonlinear)) for a, b in ((one, other), (other, one)))
                if len(first.own) == len(second.own) > 0:
                    yield first, second


def _to(node: Node, order: int) -> Node:
    return node if order == 1 else over(ONE, node)


def _core(term: Node) -> Node:
    return reduce(times, (_to(factor, order) for order, factor in factors(term) if has_data(factor)), ONE)


def _own(node: Node, partner: Node, among: set[Node]) -> tuple[Node, ...]:
    return tuple(each for each in map(parameter, leaves("parameter", node)) if each in among - parameters_in(partner))


def _outline(node: Node) -> list[str]:
    return [each.op for each in in_order(node)]


def _position(objective: Objective, term: Term, parameters: Floats) -> Floats:
    """For each trial: a wave's frequency, or the place that a term has subtracted from x, or else where it changes."""
    x = next(node for node in in_order(term.core) if node in objective.columns)
    for node in in_order(term.core):
        if node.op in PERIODIC and has_data(node) and parameters_in(node) & set(term.own):
            return np.asarray(objective.values([call("abs", derivative(node.args[0], x))], parameters).sum(axis=(1, 2)))
    if location := _location(term):
        return objective.take(slice(1)).unweighted().values([location], parameters)[:, 0, 0]
    slopes = usable_slopes(np.abs(objective.unweighted().values([derivative(term.core, x)], parameters)[:, 0]))
    slopes *= objective.sqrt_weights > 0
    return np.asarray((slopes * objective.columns[x]).sum(axis=1) / slopes.sum(axis=1))


def _location(term: Term) -> Node | None:
    """m, in a term that holds x - m, m - x or x > m."""
    for node in in_order(term.core):
        if node.op in ("-", *CHOICES):
            data, rest = sorted(node.args, key=has_data, reverse=True)
            if (
                has_data(data)
                and not parameters_in(data)
                and not has_data(rest)
                and parameters_in(rest) & set(term.own)
            ):
                return rest
    return None


def _phases(model: SeparableModel) -> list[Phase]:
    return [Phase(model.parameters.index(each), angle) for each, angle in _angles(model.formula).items()]


@lru_cache(maxsize=64)
def _angles(formula: Node) -> dict[Node, Node]:
    waves = [node for node in in_order(formula) if node.op in PERIODIC and has_data(node)]
    elsewhere = parameters_in(substituted(formula, dict.fromkeys(waves, parameter(""))))
    found = {}
    for each in in_order(*waves):
        if each.op == "parameter" and each not in elsewhere:
            angle, *others = {derivative(wave.args[0], each): 0 for wave in waves if each in parameters_in(wave)}
            if not others and not has_data(angle) and each not in parameters_in(angle):
                found[each] = angle
    return found


def _wrapped(objective: Objective, parameters: Floats, start: Mapping[int, float]) -> Floats:
    """Phases within ±π, and delays within the first period. One with a start value stays near that."""
    model, found = objective.model, parameters.copy()
    for phase in _phases(model):
        values, turn = parameters[..., phase.place], phase.turn(model, found)
        if phase.place in start or phase.angle in (ONE, negative(ONE)):
            first = start.get(phase.place, 0) - turn / 2
        else:
            low, high = objective.x.min(axis=-1), objective.x.max(axis=-1)
            first = np.where(is_far(low, high), low, 0)
        turned = values - turn * np.floor((values - first) / turn)
        is_allowed = (model.low[phase.place] <= turned) & (turned <= model.high[phase.place])
        found[..., phase.place] = np.where(is_allowed, turned, values)
    return found
