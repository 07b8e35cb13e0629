"""Kinks, jumps and the edges of a formula's domain, where Gauss–Newton steps cannot converge.

Each has a switch: an expression such as x - k that is 0 where the formula changes its course. The SSE is smooth as
long as no row's switch changes sign. So a minimum lies either on such a crossing, which is an equality constraint, or
in a gap between two (Hudson, 1966). Each gap has a minimum of its own, which no slope leads to.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from lsqfit.expressions.calculus import derivative, step_parameters
from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.tree import ONE, ZERO, Node, call, constant, in_order, minus, plus, substituted
from lsqfit.linalg.arrays import Floats, Integers, spread_rows
from lsqfit.linalg.small import symmetric_power
from lsqfit.model.curves import usable_slopes
from lsqfit.optimize.constraints import Equalities
from lsqfit.optimize.problem import (
    CHOICES,
    Objective,
    SeparableModel,
    Trials,
    has_data,
    normalise,
    parameters_in,
    squares,
)
from lsqfit.optimize.varpro import descend, project

_MOST_KINKS = 4
_JUMP_TEST = 7.35  # the 95% limit for the rise in SSE, in residual variances (Siegmund, 1988); a slope's is 3.84
_ROWS_NEAR_A_JUMP, _ROWS_NEAR_JOINT_JUMPS = 60_000, 10_000
_MOVES, _BEST = 160, 6  # a round's moves start from the best few places, and from the outermost that fit
_PATIENCE, _MOST_ROUNDS = 5, 40


class Switch(NamedTuple):
    node: Node
    is_edge: bool  # below 0 the formula is undefined, or has no meaning


@lru_cache(maxsize=64)
def switches(formula: Node) -> tuple[Switch, ...]:
    found = (_switch(node) for node in in_order(formula) if node.args)
    return tuple(dict.fromkeys(each for each in found if each and parameters_in(each.node)))


def _switch(node: Node) -> Switch | None:
    first = node.args[0]
    if node.op in CHOICES:
        return Switch(minus(*node.args), is_edge=False)
    if node.op in ("abs", "sign"):
        return Switch(first, is_edge=False)
    if node.op == "floor":
        return Switch(minus(first, call("floor", plus(first, constant(0.5)))), is_edge=False)
    if node.op == "sqrt" or (node.op == "^" and not node.args[1].text.isdecimal()):
        return Switch(first, is_edge=True)
    return Switch(minus(ONE, call("abs", first)), is_edge=True) if node.op in ("asin", "acos") else None


def breakpoints(model: SeparableModel) -> list[tuple[Node, int]]:
    """The switch of each kink or jump within the data, and the place of a parameter that shifts it.

    One parameter is enough for a switch, as descents move the others. Those that have no slope all need a turn.
    """
    found: list[tuple[Node, int]] = []
    for switch, is_edge in switches(model.formula):
        if has_data(switch) and not is_edge:
            places = [place for place in model.nonlinear if model.parameters[place] in parameters_in(switch)]
            # Of t and w in x - (t + w), the later is the one that no other break has.
            places.sort(key=lambda place: (has_data(derivative(switch, model.parameters[place])), -place))
            taken = {place for _, place in found}
            others = [place for place in places[1:] if model.slopes[place] is ZERO and place not in taken]
            found += [(switch, place) for place in places[:1] + others]
    return found


def nearest_rows(objective: Objective, switch: Node, parameters: Floats, count: int) -> Objective:
    """Out of all rows, those in which a switch is nearest to 0."""
    nearest = partial(_nearest, switch, parameters, count)
    return objective.fold(nearest, lambda one, other: nearest(Objective.joined([one, other])))


def _nearest(switch: Node, parameters: Floats, count: int, part: Objective) -> Objective:
    if part.length <= count:
        return part
    levels = part.unweighted().values([switch], parameters[None])[0, 0]
    return part.take(np.argpartition(np.abs(levels), count)[:count])


class Kinks(NamedTuple):
    """Switches that are held at 0, each in one row."""

    switches: Sequence[Switch]
    rows: Objective  # unweighted, one row for each switch
    equalities: Equalities


def nearby_kinks(objective: Objective, parameters: Floats, drifting: int) -> Iterator[Kinks]:
    """Where a descent that stalled may be resting: on the nearest crossing, on the two nearest, and so on."""
    model, found = objective.model, []
    lengths = np.linalg.norm(objective.condensed(parameters)[1], axis=1)
    for switch in switches(model.formula):
        rows = nearest_rows(objective, switch.node, parameters, 64).unweighted()
        ((levels, *slopes),) = rows.values(model.with_gradient(switch.node), parameters[None])
        # How far the fitted values must move for the switch to reach 0.
        distances = np.abs(levels) / np.linalg.norm(usable_slopes(np.array(slopes) / lengths[:, None]), axis=0)
        for distance, row in list(zip(*np.unique(distances, return_index=True), strict=True))[:2]:
            if np.isfinite(distance):
                inputs = {name: constant(float(values[row])) for name, values in rows.columns.items()}
                node, side = substituted(switch.node, inputs), 1.0 if levels[row] >= 0 else -1.0
                found.append((distance, switch, rows.take(slice(row, row + 1)), node, side))
    found.sort(key=lambda each: each[0])
    for count in range(1, min(len(found), _MOST_KINKS) + 1):
        _, chosen, parts, nodes, sides = zip(*found[:count], strict=True)
        for margins in (0.0, np.array(sides)):  # on the crossing itself, the formula or its slope may be undefined
            yield Kinks(chosen, Objective.joined(parts), Equalities(nodes, np.zeros((1, count)), margins))
    if drifting in model.nonlinear:  # one that enters as its square has no slope at 0
        node = model.parameters[drifting]
        yield Kinks([Switch(node, is_edge=False)], objective.take(slice(1)).unweighted(), Equalities.zero(node))


def in_best_gaps(objective: Objective, best: Trials) -> Trials:
    """Move one break at a time to other gaps and refit, for as long as that helps. `best` is a single trial."""
    for _ in range(12):
        before = best.sse[0]
        for switch in joint_switches(objective.model):
            moved = project(objective, jointly_placed(objective, switch, best.parameters[0]).parameters[:1])
            best = Trials.joined([best, moved]).ranked().best()
        for switch, place in breakpoints(objective.model):
            parameters = best.parameters[0]
            middles, here = _gaps(_ends(objective, switch, place, parameters), parameters[place])
            screened = project(objective, _shifted(parameters, place, middles[_near_and_far(here, 40, middles)]))
            near = _shifted(parameters, place, middles[_around(here, 3, middles)])
            starts = np.vstack([screened.ranked().parameters[:6], near])
            # The others adapt first, or the break would slide straight back.
            adapted = descend(objective, starts, 4, held=np.arange(len(parameters)) == place)
            best = Trials.joined([best, descend(objective, adapted.parameters, 24, survivors=4)]).ranked().best()
        if best.sse[0] >= before * (1 - 1e-7):
            break
    return best


def places_to_try(objective: Objective, switch: Node, place: int, parameters: Floats) -> Floats:
    """Other values for a break: in the gaps near it, in some further off and, for a kink, on the rows beside it."""
    model, ends = objective.model, _ends(objective, switch, place, parameters)
    middles, here = _gaps(ends, parameters[place])
    in_gaps = middles[np.union1d(spread_rows(len(middles), 30), _around(here, 8, middles))]
    is_jump = model.parameters[place] in step_parameters(model.formula)
    return in_gaps if is_jump else np.append(in_gaps, ends[_around(here, 2, ends)])


class Jump(NamedTuple):
    """What the data says of the parameter that places a jump."""

    switch: Node
    place: int
    middle: float  # of the gap that fits best
    gap: float  # its width
    low: float  # between this and `high`, the fit is about as good
    high: float

    @property
    def std_error(self) -> float:
        """So that the estimate ± 2 errors covers all the places that fit."""
        return max(self.middle - self.low, self.high - self.middle) / 2

    def widened(self, likely: Floats) -> Jump:
        """To take in other sets of parameters that fit about as well."""
        values = likely[:, self.place]
        return self._replace(low=values.min(initial=self.low), high=values.max(initial=self.high))


def jumps(objective: Objective, parameters: Floats, variance: float) -> list[Jump]:
    """Try each jump in every gap near it, and in some further off. Only the rows there can tell those apart."""
    model, found = objective.model, []
    for switch, place in breakpoints(model):
        if model.parameters[place] not in step_parameters(model.formula):
            continue
        rows = nearest_rows(objective, switch, parameters, _ROWS_NEAR_A_JUMP)
        ends = _ends(rows, switch, place, parameters)
        middles, here = _gaps(ends, parameters[place])
        # A jump that several parameters place has been tried all around already, and may recur at every turn.
        tried = _around(here, 0, middles) if switch in joint_switches(model) else _near_and_far(here, 200, middles)
        if not len(tried) or not _is_discontinuous(
            rows, parameters, place, ends[np.clip(here, 0, len(middles) - 1) :][:2]
        ):
            continue
        # Where there are further rows, they hold the other parameters in place.
        held = rows.length == _ROWS_NEAR_A_JUMP
        sse = project(rows, _shifted(parameters, place, middles[tried]), held=held).sse
        best, likely = tried[sse.argmin()], tried[sse <= sse.min() + _JUMP_TEST * variance]
        found.append(
            Jump(switch, place, middles[best], ends[best + 1] - ends[best], ends[likely[0]], ends[likely[-1] + 1])
        )
    return found


def information(objective: Objective, parameters: Floats, found: Sequence[Jump]) -> Floats:
    """The inverse covariance that the jumps add, which no derivative shows.

    Parameters of one switch, as in u > a + b·v, can make up for each other as far as they move its rows alike.
    """
    matrix = np.zeros((len(parameters), len(parameters)))
    for switch in dict.fromkeys(jump.switch for jump in found):
        places, errors = zip(*((jump.place, jump.std_error) for jump in found if jump.switch is switch), strict=True)
        rows = nearest_rows(objective.in_memory(), switch, parameters, max(8, objective.length // 10))
        slopes = [derivative(switch, objective.model.parameters[place]) for place in places]
        normalise(shifts := rows.unweighted().values(slopes, parameters[None])[0])
        overlaps, alone = shifts @ shifts.T, np.array(errors)
        if switch in joint_switches(objective.model):  # these errors already allow for the others
            alone /= np.sqrt(symmetric_power(overlaps, -1).diagonal())
        matrix[np.ix_(places, places)] += overlaps / np.outer(alone, alone)
    return matrix


def _is_discontinuous(rows: Objective, parameters: Floats, place: int, gap: Floats) -> bool:
    """Whether the curve jumps at an end of the gap. (x > k)·(x - k) does not."""
    low, high = gap
    nudge = 1e-4 * (high - low)
    values = np.array([low - nudge, low + nudge, high - nudge, high + nudge])
    at_low, within, at_high = squares(np.diff(rows.residuals(_shifted(parameters, place, values)), axis=0))
    return bool(at_low + at_high > 1e-4 * within)


def _ends(objective: Objective, switch: Node, place: int, parameters: Floats) -> Floats:
    """The ends of the gaps, in order and within bounds: the values of a parameter at which a row's switch is 0."""
    model = objective.model
    moved, values = model.parameters[place], {**model.named(parameters), **objective.columns}
    for _ in range(6):  # Newton's method
        level, slope = evaluate([switch, derivative(switch, moved)], values)
        values[moved] = values[moved] - level / slope
    return np.unique(np.clip(values[moved][np.isfinite(values[moved])], model.low[place], model.high[place]))


def _gaps(ends: Floats, value: float) -> tuple[Floats, int]:
    """The middle of each gap, and the number of the one that holds the value."""
    return ends[:-1] + np.diff(ends) / 2, int(np.searchsorted(ends, value)) - 1


def _near_and_far(here: int, reach: int, middles: Floats) -> Integers:
    far = np.linspace(0, len(middles) - 1, min(len(middles), 200)).astype(np.int64)
    return np.union1d(far, _around(here, reach, middles))


def _around(here: int, reach: int, middles: Floats) -> Integers:
    return np.arange(max(0, here - reach), min(len(middles), here + reach + 1))


def _shifted(parameters: Floats, place: int, values: Floats) -> Floats:
    trials = np.tile(parameters, (len(values), 1))
    trials[:, place] = values
    return trials


def joint_switches(model: SeparableModel) -> list[Node]:
    """The switches of jumps whose parameters do not all shift them alike, as in sign(sin(w·x + p))."""
    in_steps = step_parameters(model.formula)
    return [
        switch
        for switch in dict.fromkeys(switch for switch, _ in breakpoints(model))
        if len(own := parameters_in(switch) & in_steps) > 1 and any(has_data(derivative(switch, each)) for each in own)
    ]


def jointly_placed(objective: Objective, switch: Node, parameters: Floats) -> Trials:
    """The best place near these parameters, and after it others that fit about as well.

    No slope leads to it, and moving one parameter at a time stalls in a narrow valley. So they move together, at
    random, by anything from less than one row to half of all rows.
    """
    rows = nearest_rows(objective, switch, parameters, _ROWS_NEAR_JOINT_JUMPS)
    # Where there are further rows, they hold the linear parameters in place.
    held = rows.length == _ROWS_NEAR_JOINT_JUMPS
    sizes = np.geomspace(0.2 / rows.length, 1, _MOVES)[:, None]
    rng, idle = np.random.default_rng(0), 0
    found = likely = project(rows, parameters[None], held=held)
    for _ in range(_MOST_ROUNDS):
        outermost = np.union1d(likely.parameters.argmin(axis=0), likely.parameters.argmax(axis=0))
        before, parents = likely, rng.choice(found.parameters[[*range(len(found.sse[:_BEST])), *outermost]], _MOVES)
        moves = sizes * rng.normal(size=parents.shape) @ _unit_moves(rows, switch, likely.parameters[0])
        # The places that fit may form a thin sliver. Their differences point along it.
        moves[::3] = (rng.normal(size=(_MOVES, 1)) * (parents - rng.permutation(parents)))[::3]
        found = Trials.joined([found, project(rows, parents + moves, held=held)]).ranked()
        likely = found.take(found.sse <= found.sse[0] * (1 + _JUMP_TEST / rows.dof) + rows.rounding())
        idle = 0 if _has_gained(likely, before) else idle + 1
        if idle == _PATIENCE:
            break
    return likely


def _has_gained(likely: Trials, before: Trials) -> bool:
    """Whether they fit better, or reach further."""
    reach, old_reach = (np.ptp(each.parameters, axis=0) for each in (likely, before))
    return bool(likely.sse[0] < before.sse[0] * (1 - 1e-9) or (reach > 1.1 * old_reach).any())


def _unit_moves(rows: Objective, switch: Node, parameters: Floats) -> Floats:
    """As rows, independent moves of the parameters. Each takes the jumps past about half of the rows."""
    found = usable_slopes(rows.unweighted().values(rows.model.with_gradient(switch), parameters[None])[0])
    reach, shifts = np.median(np.abs(found[0])) * np.sqrt(rows.length), found[1:]
    lengths = normalise(shifts)
    return usable_slopes(symmetric_power(shifts @ shifts.T, -0.5) * reach / lengths)
