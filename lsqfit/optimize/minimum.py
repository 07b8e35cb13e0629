"""The minimum that is reported: for one group by the full search, and for many small ones together by a cheap one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lsqfit.expressions.tree import constant, minus, times
from lsqfit.linalg.arrays import Floats, Mask
from lsqfit.linalg.small import solve_normal
from lsqfit.optimize import diagnose
from lsqfit.optimize.breakpoints import Jump, Switch, joint_switches, jointly_placed, jumps, nearby_kinks
from lsqfit.optimize.constraints import Equalities
from lsqfit.optimize.levenberg_marquardt import Polished, polish
from lsqfit.optimize.multistart import Effort, global_search, multistart
from lsqfit.optimize.problem import Objective, SeparableModel, Trials, normalise, squares
from lsqfit.optimize.symmetry import conventional, merged_exchanges, rival_equivalents, usual_beyond_bounds
from lsqfit.optimize.varpro import descend, project
from lsqfit.options import Progress

_START_ROWS = 20_000
_MANY_ROWS = 100_000  # with more, a step is dear, and a millionth of a standard error is close enough
_NEARLY_ONE = 1.00001  # rates any closer would leave their difference too few digits
_AGREES = 1e-3  # descents whose SSEs differ by a smaller share have found one minimum
_MOST_INFLATION = 1e5  # of the parameters' variances, by their correlation


class Endpoint(NamedTuple):
    """Where one descent ended, which need not be a minimum."""

    parameters: Floats
    sse: float
    drifting: int | None  # the parameter that is furthest from converged; None once all are
    active: Sequence[Switch] = ()  # the kinks and edges that it rests on


class Minimum(NamedTuple):
    """The best of all the endpoints that a search reached, and what else it saw."""

    parameters: Floats
    rivals: Sequence[Floats] = ()  # other minima that fit as well
    equivalent: Floats | None = None  # other parameters that give the same curve
    start_overruled: bool = False
    active: Sequence[Switch] = ()
    jumps: Sequence[Jump] = ()


def find_minimum(objective: Objective, start: Mapping[int, float], progress: Progress | None) -> Minimum:
    """Search on the rows in memory, which are sorted by x, and finish on all. Raises FitError if there is none."""
    in_memory = objective.in_memory()
    best, trials, overruled = _best_endpoint(in_memory, start, progress)
    (usual,) = usual_beyond_bounds(objective, best.parameters[None], start)
    if np.isfinite(usual).all():
        trials = descend(in_memory, usual[None], 60)
        best = converge(in_memory, trials.parameters[0])
    if objective.stream and np.isfinite(best.sse):
        best, trials = _on_all_rows(objective, best, trials)
    if not np.isfinite(best.sse):
        raise diagnose.undefined()
    if best.drifting is not None:
        raise diagnose.not_converging(objective, best.parameters, best.drifting)
    best, placed = _with_jumps_placed(objective, best)
    rivals = list(trials.parameters[trials.sse <= objective.as_good(best.sse)])
    return Minimum(best.parameters, rivals, equivalent_of(objective, best.parameters), overruled, best.active, placed)


def near_the_start(
    search: Callable[[Mapping[int, float]], Trials], start: Mapping[int, float], as_good: Callable[[float], Any]
) -> tuple[Trials, bool]:
    """Where a search from the start values ends, unless one without them does clearly better. Also says if it did."""
    ends = search({})
    started = search(start) if start else ends
    is_overruled = not started.sse.min(initial=np.inf) <= as_good(ends.sse.min(initial=np.inf))
    if not len((ends := ends if is_overruled else started).sse):
        raise diagnose.undefined()
    return ends, is_overruled


def equivalent_of(objective: Objective, parameters: Floats) -> Floats | None:
    (found,) = rival_equivalents(objective, parameters[None])
    return found if np.isfinite(found).all() else None


def _best_endpoint(
    objective: Objective, start: Mapping[int, float], progress: Progress | None
) -> tuple[Endpoint, Trials, bool]:
    """Also returns the search's minima, and whether they overruled the start values.

    Start values choose among minima that fit alike. They cannot hold the fit at a worse one.
    """
    trials = global_search(objective, {}, progress)
    enough = float(objective.as_good(trials.sse.min(initial=np.inf)))
    reached = _from_start(objective, start, enough, progress) if start else trials.parameters[:0]
    started = converge(objective, conventional(objective, reached[:1], start)[0]) if len(reached) else None
    if started and started.drifting is None and started.sse <= enough:
        return started, trials, False
    if not len(trials.sse):
        raise diagnose.undefined()
    searched = _first_converged(objective, trials, start)
    if started and started.drifting is None and started.sse <= objective.as_good(searched.sse):
        return started, trials, False
    return searched, trials, bool(start)


def _from_start(objective: Objective, start: Mapping[int, float], enough: float, progress: Progress | None) -> Floats:
    """Where the start values lead, ranked. More cautious ways are tried until one reaches an SSE of `enough`.

    From a poor start, a long step can leap into another basin. So can solving for the linear parameters at once.
    """
    model = objective.model
    if not start.keys() >= set(model.nonlinear):
        return global_search(objective, start, progress).parameters
    sample, found = objective.thinned(_START_ROWS), []
    parameters = np.array([[start.get(place, 0.0) for place in range(len(model.parameters))]])
    ways = [(model, None), (model, 0.5), (model.with_linear([]), 0.5)]
    for form, reach in ways if len(start) == len(model.parameters) else ways[:2]:
        found.append(descend(sample._replace(model=form), parameters, 200, reach=reach))
        if found[-1].sse[0] <= enough:
            break
    return Trials.joined(found).ranked().parameters


def _first_converged(objective: Objective, trials: Trials, start: Mapping[int, float]) -> Endpoint:
    """The lowest minimum. A valley that never ends gives way to a true minimum that fits as well."""
    lowest = converge(objective, conventional(objective, trials.parameters[:1], start)[0])
    if lowest.drifting is not None:
        for parameters in trials.parameters[1:][trials.sse[1:] <= objective.as_good(lowest.sse)]:
            other = _polished(objective, conventional(objective, parameters[None], start)[0])
            if other.drifting is None and diagnose.runaway(objective, other.parameters, other.sse) is None:
                return other
    return lowest


def _on_all_rows(objective: Objective, best: Endpoint, trials: Trials) -> tuple[Endpoint, Trials]:
    """Minima that a sample could not tell from the best get their chance."""
    is_other = np.abs(trials.sse - best.sse) > 1e-6 * best.sse
    is_other[:1] &= best.sse > trials.sse[:1]  # the search's best is this same minimum, unfinished
    # A paired test: the rows' losses under each minimum, against those under the best.
    excess = objective.residuals(trials.parameters) ** 2 - objective.residuals(best.parameters) ** 2
    others = trials.take(is_other & (excess.sum(axis=1) < 4 * np.sqrt(squares(excess))))
    if not len(others.sse):
        return converge(objective, best.parameters), others
    contenders = descend(objective, np.vstack([best.parameters, others.parameters]), 2)
    chosen = np.argmax(contenders.sse <= objective.as_good(contenders.sse.min()))
    return converge(objective, contenders.parameters[chosen]), contenders


def converge(objective: Objective, parameters: Floats) -> Endpoint:
    """Bring one descent to rest, or find that it runs away."""
    end = at_rest(objective, parameters)
    if end.drifting is not None:
        return end
    return end._replace(drifting=diagnose.runaway(objective, end.parameters, end.sse))


def at_rest(objective: Objective, parameters: Floats) -> Endpoint:
    """Gauss–Newton steps mostly suffice. Damped ones help where they do not, and a constraint where those stall."""
    end = _polished(objective, parameters)
    if end.drifting is not None and np.isfinite(end.sse):
        affordable = int(np.clip(2e7 // objective.dof, 6, 300))
        end = _polished(objective, descend(objective, end.parameters[None], affordable, tolerance=1e-15).parameters[0])
    if end.drifting is not None and np.isfinite(end.sse):
        end = _on_a_kink(objective, end, end.drifting) or _where_rates_meet(objective, end) or end
    return end


def _polished(objective: Objective, start: Floats, equalities: Equalities | None = None) -> Endpoint:
    tolerance = 1e-6 if objective.dof > _MANY_ROWS else 1e-13
    (parameters,), (sse,), (is_converged,), (steps,), _ = polish(objective, start[None], tolerance, equalities)
    drifting = None if is_converged else int(np.argmax(np.abs(steps) / (np.abs(parameters) + 1e-300)))
    active = [Switch(node, is_edge=False) for node in equalities.nodes] if equalities else []
    return Endpoint(parameters, float(sse), drifting, active)


def _on_a_kink(objective: Objective, stalled: Endpoint, drifting: int) -> Endpoint | None:
    for kinks in nearby_kinks(objective, stalled.parameters, drifting):
        end = _polished(objective, stalled.parameters, kinks.equalities)
        if _is_as_low(objective, end, stalled) and kinks.rows.is_defined(end.parameters):
            return end._replace(active=kinks.switches)
    return None


def _where_rates_meet(objective: Objective, stalled: Endpoint) -> Endpoint | None:
    """(exp(-a·t) - exp(-b·t))/(b - a) has no slope across a = b, which is often where its minimum lies."""
    model = objective.model
    for exchange in merged_exchanges(model, stalled.parameters):
        one, other = model.parameters[exchange.places[0]], model.parameters[exchange.others[0]]
        meeting = Equalities.zero(minus(one, times(constant(_NEARLY_ONE), other)))
        start = project(objective, meeting.restored(model, stalled.parameters[None])[0]).parameters[0]
        end = _polished(objective, start, meeting)
        # Without the divisor, an amplitude runs away, and each rate alone has a huge effect.
        effects = squares(objective.condensed(end.parameters)[1]) * end.parameters**2
        # Where it stalled, rounding may have lowered the SSE a little.
        if end.drifting is None and end.sse <= 1.01 * stalled.sse and effects.max() < 1e3 * objective.size():
            return end
    return None


def _is_as_low(objective: Objective, end: Endpoint, other: Endpoint) -> bool:
    return end.drifting is None and bool(end.sse <= other.sse * (1 + 1e-12) + objective.rounding())


def _with_jumps_placed(objective: Objective, end: Endpoint) -> tuple[Endpoint, list[Jump]]:
    """A jump fits equally well anywhere between two rows. Put it in the middle of the best such gap."""
    for _ in range(8):
        before = end
        likely: list[Floats] = [np.empty((0, len(end.parameters)))]
        for switch in joint_switches(objective.model):
            likely.append(jointly_placed(objective, switch, end.parameters).parameters)
            other = _polished(objective, likely[-1][0])
            end = other if _is_as_low(objective, other, end) else end
        found = jumps(objective, end.parameters, float(end.sse / objective.dof))
        for jump in found:
            if abs(end.parameters[jump.place] - jump.middle) > 1e-6 * jump.gap:
                held = np.arange(len(end.parameters)) == jump.place
                moved = descend(objective, np.where(held, jump.middle, end.parameters)[None], 10, held=held)
                other = _polished(objective, moved.parameters[0])
                end = other if _is_as_low(objective, other, end) else end
        if end.sse >= before.sse * (1 - 1e-12):
            break
    return end, [jump.widened(np.vstack(likely)) for jump in found]


class Attempt(NamedTuple):
    """A cheap search of many groups, and how good a fit must look to be believed.

    The less is tried, the better it must look. A wrong minimum leaves large residuals that run in waves.
    """

    effort: Effort
    most_unexplained: float  # a share of y's scatter
    least_durbin_watson: float
    allows_bounds: bool  # an equivalent of the fit without that bound may lie within them


def attempts(model: SeparableModel) -> list[Attempt]:
    """In order of effort. The second is for the groups that the first leaves in doubt."""
    count = len(model.nonlinear)
    pairs, tolerance = count * max(1, count - 1), _AGREES / 100
    return [
        Attempt(Effort(8 * pairs, 1 + count, 12, tolerance), 0.05, 1.4, allows_bounds=False),
        Attempt(Effort(100 * pairs, 1 + 5 * count, 30, tolerance), 0.6, 0.0, allows_bounds=True),
    ]


class Minima(NamedTuple):
    """One row for each group."""

    parameters: Floats
    equivalents: Floats  # NaN where there is none
    is_certain: Mask


@np.errstate(all="ignore")
def find_minima(objective: Objective, start: Mapping[int, float], attempt: Attempt) -> Minima:
    """Search many small groups as one array. Each one's rows are sorted by x.

    An answer is certain only if the curve explains the data, every parameter is determined, several descents agree,
    and no other comes close. The other groups need more effort, or `find_minimum`.
    """
    rng = np.random.default_rng(0)
    ends = _with_slow_ones_finished(objective, attempt.effort, multistart(objective, attempt.effort, rng, {}))
    parameters, best = np.ones((len(objective.y), len(objective.model.parameters))), ends.best()
    parameters[best.groups] = best.parameters
    found = polish(objective, conventional(objective, parameters, start), 1e-10)
    is_certain = (found.distances <= 1e-9) & _looks_right(objective, found, attempt)
    is_certain &= _is_unrivalled(objective, ends, found.sse, witnesses=2)
    is_certain &= np.isnan(usual_beyond_bounds(objective, found.parameters, start)).all(axis=1)
    if start:  # it must lead there too, or there is something to say of it
        effort = attempt.effort._replace(descents=2)
        ends = _with_slow_ones_finished(objective, effort, multistart(objective, effort, rng, start))
        is_certain &= _is_unrivalled(objective, ends, found.sse, witnesses=1)
    return Minima(found.parameters, rival_equivalents(objective, found.parameters), is_certain)


def _with_slow_ones_finished(objective: Objective, effort: Effort, ends: Trials) -> Trials:
    """A descent that ends close to its group's best may merely be slow, and gets more steps."""
    ratios = ends.sse / ends.sse[np.searchsorted(ends.groups, ends.groups)]
    is_slow = (ratios > 1 + _AGREES) & (ratios < 2)
    slow = ends.take(is_slow)
    further = descend(objective, slow.parameters, effort.steps, groups=slow.groups, tolerance=effort.tolerance)
    return Trials.joined([ends.take(~is_slow), further]).ranked()


def _looks_right(objective: Objective, found: Polished, attempt: Attempt) -> Mask:
    residuals, jacobian = objective.linearised(found.parameters)
    normalise(jacobian)
    inverse = solve_normal(jacobian @ jacobian.mT, np.eye(jacobian.shape[1]))
    is_right: Mask = np.abs(inverse).sum(axis=(1, 2)) < _MOST_INFLATION
    is_right &= found.sse < attempt.most_unexplained * squares(objective.scatter())
    is_right &= attempt.allows_bounds | ~objective.model.at_bounds(found.parameters).any(axis=1)
    return is_right & (squares(np.diff(residuals)) >= attempt.least_durbin_watson * found.sse)


def _is_unrivalled(objective: Objective, ends: Trials, sse: Floats, witnesses: int) -> Mask:
    """Whether so many descents reached each group's SSE, and none ended at another that is as good."""
    agrees = ends.sse <= sse[ends.groups] * (1 + _AGREES)
    is_close = ~agrees & (ends.sse <= objective.as_good(sse)[ends.groups])
    agreeing, close = (np.bincount(ends.groups, each, len(sse)) for each in (agrees, is_close))
    return np.asarray((agreeing >= witnesses) & (close == 0))
