"""Profile intervals: how far a quantity can go, with the parameters refitted, before the SSE rises too much.

A quantity is a parameter or a function of them. Newton's method finds the ends where the model bends gently. The rest
are found by walking: the quantity is held ever further out, and the bracket that this gives is refined. All the ends
of all the groups go at once, as arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lsqfit.expressions.calculus import rounding_error, step_parameters
from lsqfit.expressions.tree import ONE, Node, minus, over
from lsqfit.linalg.arrays import EPSILON, Floats, Integers, Mask, lengths
from lsqfit.linalg.roots import Brackets
from lsqfit.linalg.small import solve_normal
from lsqfit.optimize.breakpoints import breakpoints
from lsqfit.optimize.constraints import Equalities
from lsqfit.optimize.problem import Objective, SeparableModel, Trials, parameters_in, squares
from lsqfit.optimize.symmetry import mirrored_parameters, ordered_pairs
from lsqfit.optimize.varpro import descend, project
from lsqfit.read.threads import in_order

_CLEAR_OF_ROUNDING = 1e12  # an SSE nearer to its rounding error than this is too ragged to profile, and needs none
_MANY_ROWS, _SAMPLE_ROWS = 10_000, 2000
_VALUES_AT_ONCE = 1 << 20
_VALUES_IN_A_PART = 80_000  # of the Jacobians of the groups that one thread takes at a time
_FLAT = 0.01  # how far a model that counts as linear may leave its tangent plane, in half-widths
_CONVERGED = 1e-3  # a Newton step this short, in half-widths, leaves an error near its square
_NEARLY_LINEAR = 0.3  # all Newton steps but the first, added up, in half-widths
_REFIT_STEPS, _REFIT_TOLERANCE = 25, 1e-5  # the tolerance is a share of the rise
_MEETING = 1e-3  # like terms have met at this share of their gap. Any closer, their difference loses its digits
_MOST_TRIES = 80  # of a walk
_STEEP = 3  # a height above this says no more about where the end is
_CLOSE = 2e-3  # a height this near 1 is corrected by interpolation
_NARROW = 1e-6  # a bracket this narrow, beside the distance walked, holds a jump or the edge of the formula's domain
_FAR = 100  # times the estimate and its linearised half-width; a walk that is level this far out has no end
_ENDLESS = 1e7  # nor has any that gets this many times as far
# Places to try for a break, where its interval so far runs from 0 to 1.
_SCAN = np.concatenate([np.linspace(-4, -0.1, 24), np.linspace(0, 1, 32), np.linspace(1.1, 5, 24)])


def profile_intervals(
    objective: Objective,
    optimum: Floats,
    quantities: Sequence[Node],
    rises: Floats,
    may_split: Mask,
    jobs: int | None = 1,
) -> Floats:
    """By group and quantity: the lowest and highest values at which the SSE has risen by `rises`, and a third value.

    An open end is infinite. Values may then go on fitting on the far side of infinity, as they do when 1/quantity can
    be 0. The third value is where those stop, for the groups that `may_split`. What is not found is NaN.
    """

    @np.errstate(all="ignore")
    def of_part(part: slice) -> Floats:
        region = _Region.of(objective.of_groups(part), optimum[part], quantities)
        return _intervals(region, rises[part], may_split[part])

    parts = -(-len(rises) // max(1, _VALUES_IN_A_PART // (objective.length * optimum.shape[1])))
    edges = np.arange(parts + 1) * len(rises) // parts
    return np.concatenate(list(in_order((partial(of_part, slice(*each)) for each in pairwise(edges)), jobs)))


class _Ends(NamedTuple):
    """Ends of intervals, each with the furthest point that is known to fit well enough."""

    group: Integers
    quantity: Integers
    side: Floats  # -1 for a lower end, 1 for an upper one
    rise: Floats  # how far the SSE may go above its least
    parameters: Floats  # the point
    sse: Floats  # at that point
    value: Floats  # NaN until the end is found; infinite if it is open

    def take(self, chosen: Integers | Mask) -> _Ends:
        return _Ends._make(values[chosen] for values in self)

    def put(self, chosen: Integers | Mask, found: _Ends) -> None:
        self.parameters[chosen], self.sse[chosen], self.value[chosen] = found.parameters, found.sse, found.value


class _NormalEquations(NamedTuple):
    """For each trial, the SSE as a quadratic in a step d: sse - 2·gradient·d + d·products·d."""

    sse: Floats
    gradient: Floats
    products: Floats

    @staticmethod
    def of(objective: Objective, groups: Integers, parameters: Floats, held: int | None = None) -> _NormalEquations:
        residuals, jacobian = objective.of_groups(groups).condensed(parameters)
        if held is not None:
            jacobian[:, held] = 0
        gradient = (jacobian @ residuals[:, :, None])[:, :, 0]
        return _NormalEquations(squares(residuals), gradient, jacobian @ jacobian.mT)


class _Order(NamedTuple):
    """In some groups, one parameter stays above its like in another term, or the terms would switch labels."""

    upper: int
    lower: int
    gaps: Floats  # between the two at each group's optimum; 0 in a group that has another order

    def is_broken(self, groups: Integers, parameters: Floats) -> Mask:
        return np.asarray((parameters[:, self.upper] < parameters[:, self.lower]) & (self.gaps[groups] > 0))


class _Region(NamedTuple):
    """The parameters that fit nearly as well as the best ones, and mean the same."""

    objective: Objective
    optimum: Floats  # a row of parameters for each group
    least: Floats  # each group's SSE there
    quantities: Sequence[Node]
    mirrored: Sequence[int]  # the parameters whose sign does not change the curves that can be fitted
    orders: Sequence[_Order]

    @staticmethod
    def of(objective: Objective, optimum: Floats, quantities: Sequence[Node]) -> _Region:
        model, sample = objective.model, objective.of_groups(0).thinned(_SAMPLE_ROWS)
        mirrored, low = mirrored_parameters(sample, optimum[0]), model.low.copy()
        positive = [place for place in mirrored if (optimum[:, place] >= 0).all()]
        low[positive] = np.maximum(low[positive], 0)
        orders = [each for pairs in ordered_pairs(sample, optimum[0]) for each in _orders(objective, optimum, pairs)]
        least = squares(objective.residuals(optimum))
        return _Region(objective._replace(model=model._replace(low=low)), optimum, least, quantities, mirrored, orders)

    @property
    def model(self) -> SeparableModel:
        return self.objective.model

    def values(self, quantity: Integers, parameters: Floats) -> Floats:
        """For each row of parameters, the value of its own quantity."""
        return self._each(lambda node: [node], quantity, parameters)[:, 0]

    def gradients(self, quantity: Integers, parameters: Floats) -> Floats:
        return self._each(self.model.with_gradient, quantity, parameters)[:, 1:]

    def _each(self, nodes_of: Callable[[Node], list[Node]], quantity: Integers, parameters: Floats) -> Floats:
        found = np.empty((len(parameters), len(nodes_of(ONE))))
        for number in np.flatnonzero(np.bincount(quantity)).tolist():
            rows = quantity == number
            found[rows] = self.model.values(nodes_of(self.quantities[number]), parameters[rows])
        return found

    def places(self, quantity: Integers) -> Integers:
        """Which parameter each quantity is, or -1 for a function of them."""
        leaves = self.model.parameters
        return np.array([leaves.index(node) if node in leaves else -1 for node in self.quantities])[quantity]

    def is_smooth(self, quantity: Integers) -> Mask:
        """Whether each quantity has no part in placing a jump."""
        in_steps = step_parameters(self.model.formula)
        return np.asarray(np.array([in_steps.isdisjoint(parameters_in(node)) for node in self.quantities])[quantity])

    def is_ordered(self, groups: Integers, parameters: Floats) -> Mask:
        is_broken = [np.zeros(len(groups), bool), *(order.is_broken(groups, parameters) for order in self.orders)]
        return np.asarray(~np.any(is_broken, axis=0))


def _orders(objective: Objective, optimum: Floats, pairs: Sequence[tuple[int, int]]) -> list[_Order]:
    """Two like terms are told apart by the parameter in which they differ most surely: a rate, a place or a width."""
    both_ways = [*pairs, *((other, one) for one, other in pairs)]
    upper, lower = np.array(both_ways).T
    scales, products = _unit_products(_NormalEquations.of(objective, np.arange(len(optimum)), optimum).products)
    variances = solve_normal(products, np.eye(optimum.shape[1])).diagonal(axis1=1, axis2=2) * scales**2
    gaps = optimum[:, upper] - optimum[:, lower]
    surest = np.nan_to_num(gaps / np.sqrt(variances[:, upper] + variances[:, lower])).argmax(axis=1)
    return [
        _Order(*pair, np.where(surest == number, gaps[:, number], 0))
        for number, pair in enumerate(both_ways)
        if number in surest
    ]


def _intervals(region: _Region, rises: Floats, may_split: Mask) -> Floats:
    objective = region.objective
    rises = np.where((region.least > _CLEAR_OF_ROUNDING * objective.rounding())[:, None], rises, np.nan)
    group, quantity, is_upper = np.indices((*rises.shape, 2)).reshape(3, -1)
    side, unknown = 2.0 * is_upper - 1, np.full(len(group), np.nan)
    ends = _Ends(group, quantity, side, rises[group, quantity], region.optimum[group], region.least[group], unknown)
    is_wanted = ends.rise > 0
    is_smooth = is_wanted & region.is_smooth(quantity)
    if objective.length > _MANY_ROWS:
        at_optimum = _NormalEquations.of(objective, np.arange(len(rises)), region.optimum)
        _improve(region, ends, is_smooth, partial(_if_linear, products=at_optimum.products))
    _improve(region, ends, is_smooth & np.isnan(ends.value), _by_newton)
    _walk(region, ends, is_wanted & np.isnan(ends.value))
    for _, place in breakpoints(region.model) if objective.length <= _MANY_ROWS else ():
        _scan(region, ends, place)
    _walk(region, ends, _overtaken(region, ends))

    found = ends.value.reshape(*rises.shape, 2).copy()
    is_half_open = np.isinf(ends.value) & np.isfinite(found[:, :, ::-1].ravel()) & may_split[group]
    ends.value[:] = np.nan
    is_half_open &= ~np.isin(region.places(quantity), region.mirrored)
    for each in sorted(set(quantity[is_half_open].tolist())):
        _improve(region, ends, is_half_open & (quantity == each), _beyond_infinity)
    beyond = np.fmax.reduce(ends.value.reshape(found.shape), axis=2)
    # Where the far part reaches the near one, or runs on through 0, no value is ruled out.
    is_whole = ((found[..., 0] <= beyond) & (beyond <= found[..., 1])) | (beyond == 0)
    found[is_whole], beyond[is_whole] = (-np.inf, np.inf), np.nan
    return np.dstack([found, beyond])


def _improve(region: _Region, ends: _Ends, chosen: Mask, method: Callable[[_Region, _Ends], _Ends]) -> None:
    """Apply a method to as many of the chosen ends at a time as memory allows."""
    places = np.flatnonzero(chosen)
    step = max(16, _VALUES_AT_ONCE // (region.objective.length * region.optimum.shape[1]))
    for start in range(0, len(places), step):
        part = places[start : start + step]
        ends.put(part, method(region, ends.take(part)))


def _walk(region: _Region, ends: _Ends, chosen: Mask) -> None:
    is_parameter = region.places(ends.quantity) >= 0
    _improve(region, ends, chosen & is_parameter, _by_walking)
    for quantity in sorted(set(ends.quantity[chosen & ~is_parameter].tolist())):
        leaf, *others = parameters_in(region.quantities[quantity])
        at = np.flatnonzero(chosen & (ends.quantity == quantity))
        if leaf in region.quantities and not others:
            at = at[~_follow(region, ends, at, leaf)]
        _improve(region, ends, np.isin(np.arange(len(chosen)), at), _by_walking)


def _follow(region: _Region, ends: _Ends, at: Integers, leaf: Node) -> Mask:
    """A function of one parameter ends where that does, if it is monotonic. Returns which of these ends are set so."""
    own, place = ends.take(at), region.model.parameters.index(leaf)
    optimum = region.optimum[own.group]
    is_upper = own.side * region.gradients(own.quantity, optimum)[:, place] > 0
    leader = ends.take(2 * (own.group * len(region.quantities) + region.quantities.index(leaf)) + is_upper)
    path = np.linspace(optimum, leader.parameters, 33)
    path[-1, :, place] = leader.value
    values = region.values(np.tile(own.quantity, len(path)), np.concatenate(path)).reshape(len(path), -1)
    is_set = (own.side * np.diff(values, axis=0) >= 0).all(axis=0) & ~(own.side * (own.value - values[-1]) > 0)
    is_set &= np.isinf(values[-1]) == np.isinf(leader.value)  # 1/k goes on through 0 where k has no end
    ends.put(at[is_set], leader._replace(value=values[-1]).take(is_set))
    return np.asarray(is_set)


def _by_newton(
    region: _Region, ends: _Ends, linearise: Callable[[Integers, Floats], _NormalEquations] | None = None
) -> _Ends:
    """The ends that are found from their present points (Venzon and Moolgavkar, 1988). The others stay as they are.

    On the tangent plane, the points that fit well enough form an ellipsoid, and the one that takes a quantity furthest
    has a closed form. Go there, take a new tangent plane, and repeat.
    """
    model, linearise = region.model, linearise or partial(_NormalEquations.of, region.objective)
    points, is_found = ends.parameters.copy(), np.zeros(len(ends.side), bool)
    moving, detour = np.arange(len(points)), np.zeros(len(points))
    for count in range(16):
        here = ends.take(moving)._replace(parameters=points[moving])
        # Neighbours at one point, as all of a group's ends are at first, have one tangent plane.
        is_new = np.append(True, (here.parameters[1:] != here.parameters[:-1]).any(axis=1) | (np.diff(here.group) != 0))
        planes, owners = linearise(here.group[is_new], here.parameters[is_new]), np.cumsum(is_new) - 1
        step, length, has_room = _newton_step(region, here, _NormalEquations(*(each[owners] for each in planes)))
        points[moving] += step
        detour[moving] += length if count else 0
        is_allowed = np.isfinite(length) & ~model.at_bounds(points[moving]).any(axis=1)
        has_converged = is_allowed & has_room & (length < _CONVERGED)
        is_found[moving[has_converged]] = True
        if not len(moving := moving[is_allowed & ~has_converged]):
            break

    # A parameter that changed sign may have jumped a pole, and so may a quantity that came out on the wrong side.
    values = region.values(ends.quantity, points)
    has_flipped = (points * ends.parameters)[:, model.nonlinear].min(axis=1, initial=0) < 0
    is_beyond = ends.side * (values - region.values(ends.quantity, ends.parameters)) >= 0
    is_found &= is_beyond & (~has_flipped | (detour < _NEARLY_LINEAR)) & region.is_ordered(ends.group, points)
    return ends._replace(
        parameters=np.where(is_found[:, None], points, ends.parameters),
        sse=np.where(is_found, region.least[ends.group] + ends.rise, ends.sse),
        value=np.where(is_found, values, ends.value),
    )


def _newton_step(region: _Region, ends: _Ends, plane: _NormalEquations) -> tuple[Floats, Floats, Mask]:
    """The step to the plane's own end, its length in half-widths, and whether the plane has such an end."""
    scales, products = _unit_products(plane.products)
    normal = region.gradients(ends.quantity, ends.parameters) * scales
    normal /= np.abs(normal).max(axis=1, keepdims=True)
    gradient = plane.gradient * scales
    downhill, outward = solve_normal(products, np.stack([gradient, normal], axis=2)).transpose(2, 0, 1)
    room = region.least[ends.group] + ends.rise - plane.sse + np.vecdot(gradient, downhill)
    step = downhill + (ends.side * np.sqrt(np.maximum(room, 0) / np.vecdot(normal, outward)))[:, None] * outward
    length = np.sqrt(np.vecdot(step, (products @ step[:, :, None])[:, :, 0]) / ends.rise)
    return step * scales, length, room > 0


def _unit_products(products: Floats) -> tuple[Floats, Floats]:
    """The scales that give the columns unit length, or 0 for one with no effect, and their products then."""
    sizes = np.sqrt(np.einsum("tii->ti", products))
    scales = np.where(sizes > 0, 1 / sizes, 0)
    scaled = products * scales[:, :, None] * scales[:, None, :]
    return scales, np.where(np.isfinite(scaled), scaled, 0)


def _if_linear(region: _Region, ends: _Ends, products: Floats) -> _Ends:
    """The ends up to which a sample of the rows shows the model to be linear in its parameters."""

    def on_the_first_plane(groups: Integers, parameters: Floats) -> _NormalEquations:
        step = parameters - region.optimum[groups]
        gradient = -(products[groups] @ step[:, :, None])[:, :, 0]
        return _NormalEquations(region.least[groups] - np.vecdot(gradient, step), gradient, products[groups])

    found = _by_newton(region, ends, on_the_first_plane)
    sample = region.objective.thinned(_SAMPLE_ROWS).of_groups(ends.group)
    residuals, jacobian = sample.linearised(ends.parameters)
    change = ((found.parameters - ends.parameters)[:, None] @ jacobian)[:, 0]
    bend = residuals - change - sample.residuals(found.parameters)
    is_bent = ~(lengths(bend, 1, of_zeros=0) < _FLAT * lengths(change, 1, of_zeros=0))
    found.put(is_bent, ends.take(is_bent))
    return found


def _refit(region: _Region, ends: _Ends, values: Floats, starts: Floats) -> Trials:
    """Points on the profiles, with each quantity held at a value or as near to it as it can get.

    `starts` has several points for each end, of which the best is taken.
    """
    count, points = len(values), np.concatenate(starts)
    held = np.arange(points.shape[1]) == region.places(ends.quantity)[:, None]
    each = np.tile(np.arange(count), len(starts))
    if held.any():
        points[held[each]], nodes, kept = values[each], [], held[each]
    else:
        nodes = [region.quantities[ends.quantity[0]]]
        points, is_met = Equalities(nodes, values[each, None]).restored(region.model, region.model.clipped(points))
        kept = np.array([leaf in parameters_in(nodes[0]) for leaf in region.model.parameters])
    tried = project(region.objective, points, ends.group[each], kept)
    sse = np.where(region.is_ordered(tried.groups, points) & (is_met if nodes else True), tried.sse, np.inf)
    best = tried.take(sse.reshape(-1, count).argmin(axis=0) * count + np.arange(count))
    targets = region.model.values(nodes, best.parameters)

    def refitted(at: Integers, points: Floats, held: Mask, order: _Order | None = None) -> Trials:
        equalities = Equalities(nodes, targets[at])
        if order:
            gap = minus(region.model.parameters[order.upper], region.model.parameters[order.lower])
            equalities = Equalities(
                [*nodes, gap], np.column_stack([targets[at], _MEETING * order.gaps[ends.group[at]]])
            )
        return descend(
            region.objective,
            points,
            _REFIT_STEPS,
            groups=ends.group[at],
            held=held,
            equalities=equalities if equalities.nodes else None,
            tolerance=_REFIT_TOLERANCE * ends.rise[at] / region.least[ends.group[at]],
        )

    found = refitted(np.arange(count), best.parameters, held)
    _pull_back(region, ends, found, held, refitted)
    for order in region.orders:  # where the terms have crossed, the best fit in order is at their meeting point
        if len(at := np.flatnonzero(order.is_broken(ends.group, found.parameters))):
            found.parameters[at], found.sse[at], _ = refitted(at, best.parameters[at], held[at], order)
    found.sse[~region.is_ordered(ends.group, found.parameters)] = np.inf
    return found


def _pull_back(
    region: _Region, ends: _Ends, found: Trials, held: Mask, refitted: Callable[[Integers, Floats, Mask], Trials]
) -> None:
    """Mend, in place, the refits that ran so far along a valley that rounding errors stall them, or pass for a fit.

    The parameter that ran furthest is held half as many decades out, where the SSE is already at its limit.
    """
    model, is_own, held = region.model, held, held.copy()
    for _ in range(5):
        decades = np.log10(np.abs(found.parameters / region.optimum[ends.group]))
        decades[is_own | ~np.isfinite(decades)] = decades[:, model.linear] = 0
        if not len(at := np.flatnonzero(np.abs(decades).max(axis=1) > 2)):
            return
        errors = region.objective.of_groups(ends.group[at]).values(
            [rounding_error(model.formula)], found.parameters[at]
        )
        noise = EPSILON**2 * np.nansum(errors[:, 0] ** 2, axis=1) / ends.rise[at]
        is_noisy = noise > 1e-17  # slopes are lost to rounding long before the SSE is
        if not len(at := at[is_noisy]):
            return
        furthest, starts = np.abs(decades[at]).argmax(axis=1), found.parameters[at]
        starts[np.arange(len(at)), furthest] /= 10 ** (decades[at, furthest] / 2)
        held[at, furthest] = True
        again = refitted(at, starts, held[at])
        is_better = (again.sse < found.sse[at]) | (noise[is_noisy] > 1e-7)
        found.parameters[at[is_better]], found.sse[at[is_better]], _ = again.take(is_better)
        if not is_better.any():
            return


def _by_walking(region: _Region, ends: _Ends) -> _Ends:
    """All of `ends` are for parameters, or all for the same function of them."""
    at_optimum = ends._replace(parameters=region.optimum[ends.group])
    plane = _NormalEquations.of(region.objective, ends.group, at_optimum.parameters)
    steps, gradients = (
        _newton_step(region, at_optimum, plane)[0],
        region.gradients(ends.quantity, at_optimum.parameters),
    )
    widths, x = np.abs(np.vecdot(steps, gradients)), region.objective.of_groups(ends.group).x
    # The place of a jump has no linearised interval, and takes the spacing of the rows.
    widths = np.where(np.isfinite(widths) & (widths > 0), widths, np.ptp(x, axis=-1) / x.shape[-1])
    return _Walks(region, ends, at_optimum.parameters, widths).finished()


class _Walks:
    """A position is the quantity times the side, so that every walk goes up from its origin.

    A point's height is √(rise of the SSE over the rise allowed), which is about linear in the position and 1 at the
    end. Methods take `at`, the numbers of some walks.
    """

    def __init__(self, region: _Region, ends: _Ends, origins: Floats, widths: Floats) -> None:
        self.region, self.ends, self.width, self.is_smooth = region, ends, widths, region.is_smooth(ends.quantity)
        count, places = len(ends.side), region.places(ends.quantity)
        self.origin = ends.side * region.values(ends.quantity, origins)
        self.far = _FAR * np.maximum(np.abs(self.origin), widths)
        bounds = np.where(ends.side > 0, region.model.high[places], -region.model.low[places])
        self.limit = np.where(places < 0, np.inf, bounds)
        # The furthest position that fits well enough and the one before it, with their parameters.
        self.inside, self.earlier = ends.side * region.values(ends.quantity, ends.parameters), self.origin.copy()
        self.points, self.earlier_points, self.sse = ends.parameters.copy(), origins.copy(), ends.sse.copy()
        self.outside = np.full(count, np.nan)  # the nearest position that does not
        heights = self._heights(np.arange(count), ends.sse)
        self.brackets = Brackets(
            self.origin.copy(), np.full(count, -1.0), self.inside.copy(), np.minimum(heights - 1, -EPSILON)
        )
        self.last_two = np.column_stack([self.origin, self.inside])  # positions tried, for the secant
        self.last_heights = np.column_stack([np.zeros(count), heights])
        self.streak = np.zeros(count, np.int64)  # how many tries in a row have been inside
        self.end = np.full(count, np.nan)

    def finished(self) -> _Ends:
        at: Integers = np.arange(len(self.end))
        for _ in range(_MOST_TRIES):
            targets = np.where(np.isnan(self.outside[at]), self._onward(at), self._between(at))
            self._try(at, np.minimum(targets, self.limit[at]))
            if not len(at := at[np.isnan(self.end[at])]):
                break
        self.end[at] = np.fmax(self.inside[at], self.outside[at])
        value = self.ends.side * self.end + 0.0  # no -0.0
        return self.ends._replace(parameters=self.points, sse=self.sse, value=value)

    def _onward(self, at: Integers) -> Floats:
        """Just past where the end seems to be, in strides that grow."""
        origin, inside, width = self.origin[at], self.inside[at], self.width[at]
        distance, (height_before, height) = inside - origin, self.last_heights[at].T
        # No further than it takes to call an end open: out there, rounding may spoil a refit.
        longest = distance * np.select([self.streak[at] == 0, self.streak[at] < 5], [1, 3], 15)
        longest = np.where(distance < self.far[at], np.minimum(longest, 1.5 * self.far[at] - distance), longest)
        aimed = np.clip(1.05 * (self._secant(at) - inside), 0.02 * distance, longest)
        first = np.clip(np.abs(origin), width / 50, width / 2)
        onward = inside + np.select([distance <= 0, height > height_before], [first, aimed], longest)
        # Many parameters have a pole or an edge at 0, which a long stride would pass unseen.
        is_nearing_zero = inside < 1e-3 * np.minimum(origin, 0)
        return np.asarray(np.where(is_nearing_zero, np.minimum(onward, inside / 4), onward))

    def _between(self, at: Integers) -> Floats:
        """The root finder's guess while it closes in, and else the middle of the bracket, which may hold a jump."""
        inside, outside, (miss_before, miss) = self.inside[at], self.outside[at], np.abs(self.last_heights[at] - 1).T
        is_closing_in = self.is_smooth[at] & (miss < 0.7 * miss_before)
        guesses = np.where(is_closing_in, self.brackets.guesses(at), inside / 2 + outside / 2)
        # A position may have seemed outside only because its refit began too far away. Try it again from near by.
        return np.where(self.streak[at] == 3, outside, guesses)

    def _try(self, at: Integers, targets: Floats) -> None:
        ends, before = self.ends.take(at), self.inside[at]
        points, sse, _ = _refit(self.region, ends, ends.side * targets, self._starts(at, targets))
        position, height = ends.side * self.region.values(ends.quantity, points), self._heights(at, sse)

        is_inside = height < 1
        has_gained = is_inside & (position > before)
        moved, missed = at[has_gained], at[~is_inside]
        self.earlier[moved], self.earlier_points[moved] = self.inside[moved], self.points[moved]
        self.inside[moved], self.points[moved] = position[has_gained], points[has_gained]
        self.sse[moved] = sse[has_gained]
        reached = np.where(position > before, position, targets)
        self.outside[missed] = reached[~is_inside]
        self.brackets.narrow(at, reached, np.minimum(height, _STEEP) - 1)
        self.outside[at[is_inside & (targets >= self.outside[at])]] = np.nan
        self.streak[at] = np.where(is_inside, self.streak[at] + 1, 0)
        self.last_two[at] = np.column_stack([self.last_two[at, 1], position])
        self.last_heights[at] = np.column_stack([self.last_heights[at, 1], height])
        self._set_known_ends(at, progress=(position - before) / (targets - before))

    def _set_known_ends(self, at: Integers, progress: Floats) -> None:
        """`progress` is the share of the last stride that the quantity could go."""
        inside, outside, limit, secant = self.inside[at], self.outside[at], self.limit[at], self._secant(at)
        distance, (height_before, height) = inside - self.origin[at], self.last_heights[at].T
        is_close = (np.abs(height - 1) < _CLOSE) & (np.abs(secant - self.last_two[at, 1]) < 5 * _CLOSE * distance)
        is_close &= self.is_smooth[at]
        is_level = np.abs(height - height_before) < 0.02 * (1 - height)
        far = self.far[at] * np.where(is_level, 1, _ENDLESS)
        is_at_limit = (inside >= limit) | (np.isnan(outside) & (distance > far))
        is_stuck = np.isnan(outside) & ~(progress > 0.05)  # as a square is at 0
        self.end[at] = np.select(
            [is_close, is_at_limit, is_stuck],
            [np.minimum(secant, limit), limit, np.where(np.abs(inside) < _NARROW * distance, 0, inside)],
            np.nan,
        )
        is_narrow = outside - inside <= _NARROW * np.maximum(distance, 1e-3 * self.width[at])
        for each in at[is_narrow & ~is_close]:
            self.end[each] = _roundest(float(self.inside[each]), float(self.outside[each]))

    def _heights(self, at: Integers, sse: Floats) -> Floats:
        return np.sqrt(np.maximum(sse - self.region.least[self.ends.group[at]], 0) / self.ends.rise[at])

    def _secant(self, at: Integers) -> Floats:
        """Where the line through the last two tries reaches a height of 1."""
        (before, last), (height_before, height) = self.last_two[at].T, self.last_heights[at].T
        return np.asarray(last + (1 - height) * (last - before) / (height - height_before))

    def _starts(self, at: Integers, targets: Floats) -> Floats:
        """The last point, and its path carried on as a line, as a logarithm, and as a power of the position."""
        inside, earlier, point = self.inside[at], self.earlier[at], self.points[at]
        share = ((targets - inside) / (inside - earlier))[:, None]
        log_share = (np.log(targets / inside) / np.log(inside / earlier))[:, None]
        change, ratio = point - self.earlier_points[at], point / self.earlier_points[at]
        starts = np.array([point, point + share * change, point + log_share * change, point * ratio**log_share])
        return np.where(np.isfinite(starts), starts, point)


def _roundest(low: float, high: float) -> float:
    """A jump or an edge is likely to be at a round number, such as 0 or an x in the data."""
    middle = low / 2 + high / 2
    rounded = (float(f"{middle:.{digits}e}") for digits in range(17))
    return next((value for value in (0.0, *rounded) if low <= value <= high), middle)


def _beyond_infinity(region: _Region, ends: _Ends) -> _Ends:
    """For open ends of one quantity, where the values that fit on the far side of infinity stop. NaN if none fit there.

    The parameters that ran off with the quantity change their signs with it. From there its reciprocal is walked.
    """
    far, ratios = region.values(ends.quantity, ends.parameters), np.abs(ends.parameters / region.optimum[ends.group])
    has_grown, has_shrunk = ratios > 10, ratios < 0.1
    flips = np.array([has_grown | has_shrunk, has_grown, has_shrunk])
    found = _refit(region, ends, -far, np.where(flips, -ends.parameters, ends.parameters))
    is_across = region.values(ends.quantity, found.parameters) / far < -0.5
    fits = is_across & (found.sse < region.least[ends.group] + ends.rise)
    further_out = found.parameters * np.where(has_grown, 2, np.where(has_shrunk, 0.5, 1))
    widths = 1 / np.abs(region.values(ends.quantity, region.optimum[ends.group]))
    reciprocals = region._replace(quantities=[over(ONE, node) for node in region.quantities])
    across = ends._replace(side=-ends.side, parameters=found.parameters, sse=found.sse)
    if fits.any():
        walks = _Walks(reciprocals, across.take(fits), further_out[fits], widths[fits])
        ends.value[fits] = 1 / walks.finished().value
    return ends


def _scan(region: _Region, ends: _Ends, place: int) -> None:
    """Try a break in and around its interval, since the SSE has a dip for each row that it passes.

    Every interval is widened to take in the fits that are good enough.
    """
    own = np.flatnonzero(region.places(ends.quantity) == place)
    lower, upper = ends.take(own[::2]), ends.take(own[1::2])
    low, high = lower.parameters[:, place], upper.parameters[:, place]
    groups = np.repeat(lower.group, len(_SCAN))
    starts = region.optimum[groups]
    starts[:, place] = (low[:, None] + _SCAN * (high - low)[:, None]).ravel()
    tried = descend(
        region.objective, starts, 20, groups=groups, held=np.arange(starts.shape[1]) == place, tolerance=1e-6
    )
    tried = tried.take(region.is_ordered(groups, tried.parameters))

    per_group = len(ends.group) // len(region.optimum)
    owners = (tried.groups[:, None] * per_group + np.arange(per_group)).ravel()
    trials = np.repeat(np.arange(len(tried.sse)), per_group)
    is_inside = tried.sse[trials] < (region.least[ends.group] + ends.rise)[owners]
    owners, trials = owners[is_inside], trials[is_inside]
    found = ends.take(owners)._replace(parameters=tried.parameters[trials], sse=tried.sse[trials])
    linearise = partial(_NormalEquations.of, region.objective, held=place)
    _improve(region, found, region.places(found.quantity) != place, partial(_by_newton, linearise=linearise))

    found = found._replace(value=region.values(found.quantity, found.parameters))
    order = np.argsort(found.side * found.value)  # of several for one end, the last is kept
    order = order[(found.side * (found.value - ends.value[owners]) > 0)[order]]
    ends.put(owners[order], found.take(order))
    _walk(region, ends, np.isin(np.arange(len(ends.group)), owners[order]))


def _overtaken(region: _Region, ends: _Ends) -> Mask:
    """Move each end to the furthest point that was found for any other end, if that is further still."""
    groups, count = region.optimum.shape
    points, sse = ends.parameters.reshape(groups, -1, count), ends.sse.reshape(groups, -1)
    per_group = points.shape[1]
    rivals = points[ends.group].reshape(-1, count)
    reached = ends.side[:, None] * region.values(np.repeat(ends.quantity, per_group), rivals).reshape(-1, per_group)
    is_inside = sse[ends.group] <= (region.least[ends.group] + ends.rise * (1 + 1e-6))[:, None]
    best = np.where(is_inside & ~np.isnan(reached), reached, -np.inf).argmax(axis=1)
    furthest = reached[np.arange(len(best)), best]
    origin = ends.side * region.values(ends.quantity, region.optimum[ends.group])
    is_overtaken = (ends.rise > 0) & ~(furthest - origin <= 1.001 * (ends.side * ends.value - origin))
    rival = ends._replace(parameters=points[ends.group, best], sse=sse[ends.group, best], value=ends.side * furthest)
    ends.put(is_overtaken, rival.take(is_overtaken))
    return np.asarray(is_overtaken)
