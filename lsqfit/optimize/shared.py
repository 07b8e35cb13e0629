"""Groups that share some parameters, and have others of their own.

Levenberg–Marquardt steps in the shared ones, with the groups' own eliminated (the Schur complement). After each step,
every group's own are refitted. A group whose parameters run off, as an inactive compound's EC50 does, then holds up
nothing but itself.

Fits of a few groups alone propose the shared values. Every group is searched with those held, the descent moves them,
and the groups are searched again until none finds a better minimum.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lsqfit.errors import FitError, listing
from lsqfit.expressions.tree import constant, substituted
from lsqfit.linalg.arrays import Floats, Integers, Mask, spread_rows, triangle
from lsqfit.linalg.small import solve_normal
from lsqfit.optimize.breakpoints import breakpoints, places_to_try
from lsqfit.optimize.constraints import active_bounds
from lsqfit.optimize.diagnose import undefined
from lsqfit.optimize.levenberg_marquardt import Quadratic, minimise
from lsqfit.optimize.multistart import SCREENING_ROWS, Effort, global_search, multistart, suits_one_multistart
from lsqfit.optimize.problem import AS_GOOD, Objective, SeparableModel, Trials, normalise, ranks, squares
from lsqfit.optimize.symmetry import conventional, unmirrored, usual_beyond_bounds
from lsqfit.optimize.varpro import descend, project, regress
from lsqfit.options import Progress

_MOST_CELLS = 1 << 18  # in one padded array
_SHORT = 32  # rows, up to which padding costs less than another array would
_PROPOSERS, _JUDGES, _FINALISTS = 4, 16, 3  # groups that propose shared values, groups that try them, and proposals
_MOST_ROUNDS = 5
_BREAKS_TRIED = 6  # in each round, by a descent
_LEAST_GAIN = 1e-11  # a share of the SSE
# A group's own parameters have converged if a step in them would lower the SSE by less than this many variances.
_CONVERGED = 1e-7
_RUNNING_OFF = 1e-3  # if it would still lower it by more than this at the optimum, they never will
_BENT = 100  # a move of one standard error should raise the SSE by one variance, and not by this many
_CLOSE, _STALLED = 1e-3, 0.1  # in standard errors. Among groups that run off, steps may stall that far out


class PaddedGroups(NamedTuple):
    """The rows of many groups, of any lengths, as a few arrays."""

    parts: Sequence[tuple[Integers, Objective]]  # groups of about one length, and their rows

    @staticmethod
    def of(groups: Sequence[Objective]) -> PaddedGroups:
        lengths = np.array([each.length for each in groups])
        classes, parts = np.ceil(np.log2(np.maximum(lengths, _SHORT))), []
        for each in np.unique(classes):
            alike = np.flatnonzero(classes == each)
            count = min(len(alike), -(-int(lengths[alike].sum()) // _MOST_CELLS))
            parts += [(own, _padded([groups[group] for group in own])) for own in np.array_split(alike, count)]
        return PaddedGroups(parts)

    def each(self, work: Callable[..., Sequence[Floats]], *arrays: Floats) -> list[Floats]:
        """`work` takes an objective and its groups' entries of the arrays. Its results are put in the groups' order."""
        results = [work(objective, *(values[groups] for values in arrays)) for groups, objective in self.parts]
        order = np.argsort(np.concatenate([groups for groups, _ in self.parts]))
        return [np.concatenate(pieces)[order] for pieces in zip(*results, strict=True)]

    def trials(self, work: Callable[..., Trials], *arrays: Floats) -> Trials:
        """The same, for work that gives one trial for each group."""
        parameters, sse = self.each(lambda *arguments: work(*arguments)[:2], *arrays)
        return Trials(parameters, sse, np.arange(len(sse)))


def _padded(groups: Sequence[Objective]) -> Objective:
    lengths = np.array([each.length for each in groups])[:, None]
    steps = np.arange(lengths.max())
    rows = np.cumsum(lengths)[:, None] - lengths + np.minimum(steps, lengths - 1)
    stacked = Objective.joined(groups).take(rows)
    return stacked._replace(sqrt_weights=stacked.sqrt_weights * (steps < lengths))


class SchurComplement(NamedTuple):
    """By group, the linearised problem with the group's own parameters eliminated."""

    triangle: Floats  # short columns with the inner products of the shared slopes and, last, the residuals
    regressions: Floats  # of each of those columns on the group's own slopes, by column and parameter
    reduction: Floats  # the fall in SSE that a step in the own parameters predicts
    sse: Floats


class JointProblem(NamedTuple):
    """For `minimise`, this has one trial: the parameters of all groups, end to end, with the shared alike in each."""

    groups: Sequence[Objective]  # each sorted by x
    padded: PaddedGroups
    is_shared: Mask
    dof: int
    rounding: float  # the SSE that the rounding of y would leave
    held: int | None = None  # the place of a shared parameter that takes no steps

    @staticmethod
    def of(groups: Sequence[Objective], is_shared: Mask) -> JointProblem:
        dof = sum(max(0, each.length - int((~is_shared).sum())) for each in groups) - int(is_shared.sum())
        rounding = sum(float(each.rounding()) for each in groups)
        return JointProblem(groups, PaddedGroups.of(groups), is_shared, max(1, dof), rounding)

    @property
    def model(self) -> SeparableModel:
        return self.groups[0].model

    def variance(self, sse: Floats) -> float:
        return float(sse.sum()) / self.dof + self.rounding

    def evaluated(self, parameters: Floats) -> Trials:
        (sse,) = self.padded.each(lambda rows, own: [squares(rows.residuals(own))], parameters)
        return Trials(parameters, np.where(np.isfinite(sse), sse, np.inf), np.arange(len(sse)))

    def eliminated(self, parameters: Floats, converged: float = _CONVERGED) -> SchurComplement:
        most_reduction = converged * self.variance(self.evaluated(parameters).sse)
        return SchurComplement(*self.padded.each(partial(_eliminated, self.is_shared, most_reduction), parameters))

    def moved(self, trials: Integers, parameters: Floats, steps: Floats | None) -> tuple[Floats, Floats]:
        if steps is None:
            return parameters, np.zeros(1)
        predicted = (parameters + steps).reshape(len(self.groups), -1)
        found = self.padded.trials(partial(_refitted, self.is_shared, 15), predicted)
        return found.parameters.reshape(1, -1), found.sse.sum(keepdims=True)

    def linearised(self, trials: Integers, parameters: Floats) -> Quadratic:
        by_group = parameters.reshape(len(self.groups), -1)
        schur, places = self.eliminated(by_group), np.flatnonzero(self.is_shared)
        columns = np.concatenate(schur.triangle).T[None].copy()
        slopes, residuals = columns[:, :-1], columns[:, -1]
        bounds = self.model._replace(low=self.model.low[places], high=self.model.high[places])
        is_fixed = active_bounds(bounds, by_group[:1, places], residuals, slopes) | (places == self.held)
        shared = Quadratic.of(parameters, residuals, slopes, is_fixed, precise=True)

        # Along each axis of the shared parameters, the groups' own follow. Their own step is one more axis.
        following = np.eye(len(self.is_shared))[:, places] - schur.regressions[:, :-1].mT
        own = schur.reduction[schur.reduction <= _CONVERGED * self.variance(schur.sse)].sum()
        length = np.sqrt(own) or 1e-150
        axes = np.dstack([following @ (shared.axes[0] / shared.lengths.T), schur.regressions[:, -1] / length])
        return Quadratic(
            parameters,
            np.nan_to_num(schur.sse.sum(keepdims=True), nan=np.inf, posinf=np.inf),
            np.sqrt([self.rounding]),
            np.append(shared.gradient, length)[None],
            np.append(shared.curvatures, 1)[None],
            axes.reshape(1, parameters.size, -1),
            np.ones(parameters.shape),
            shared.reduction + own,
        )

    def descended(self, parameters: Floats, steps: int, tolerance: float) -> tuple[Trials, bool]:
        """Until a full step is under `tolerance` standard errors. Also says whether it came to rest."""
        last_sse = last_distance = np.inf

        def distance_of(here: Quadratic) -> float:
            return float(np.sqrt(here.reduction[0] / (self.variance(here.sse) or 1)))

        def unless_stalled(_step: int, moving: Integers, here: Quadratic) -> Integers:
            nonlocal last_sse, last_distance
            distance, gain = distance_of(here), (last_sse - here.sse[0]) / (self.variance(here.sse) or 1)
            is_stalled = _CLOSE > distance > 0.95 * last_distance
            is_stalled |= _CLOSE < last_distance < _STALLED and 0 < gain < 1e-2 * last_distance**2
            last_sse, last_distance = here.sse[0], distance
            return moving[:0] if is_stalled else moving

        end = minimise(
            self,
            parameters.reshape(1, -1).copy(),
            steps,
            tolerance=tolerance**2 / self.dof,
            floor=np.array([tolerance**2 * self.rounding]),
            damping=1e-8,
            prune=unless_stalled,
        )
        return self.evaluated(end.parameters.reshape(parameters.shape)), distance_of(end) < _STALLED

    def searched(self, values: Floats, others: Floats, seed: int) -> Trials:
        """Each group's best own parameters, with the shared ones of `values`. The own of `others` are tried too."""
        known = np.where(self.is_shared, values, np.vstack([values, others]))
        return self.padded.trials(partial(_searched, self.is_shared, known, seed))


def _eliminated(is_shared: Mask, most_reduction: float, objective: Objective, parameters: Floats) -> SchurComplement:
    model = objective.model
    residuals, jacobian = objective.condensed(parameters)
    targets = np.concatenate([jacobian[:, is_shared], residuals[:, None]], axis=1)
    own = np.where((is_shared | active_bounds(model, parameters, residuals, jacobian))[:, :, None], 0, jacobian)
    lengths = normalise(own)
    reduction = squares((regress(own, residuals[:, None]) @ own)[:, 0])
    # Parameters that are running off cannot follow a linear prediction, and are taken as fixed.
    own[np.flatnonzero(reduction > most_reduction)[:, None], model.nonlinear] = 0
    regressions = regress(own, targets)
    left = np.pad(np.nan_to_num(targets - regressions @ own), ((0, 0), (0, 0), (0, targets.shape[1])))
    return SchurComplement(triangle(left.mT), regressions / lengths[:, None], reduction, squares(residuals))


def _refitted(is_shared: Mask, steps: int, objective: Objective, parameters: Floats) -> Trials:
    """A gain within rounding is not taken: parameters that cannot be told apart would wander off on such gains."""
    starts = project(objective, parameters, np.arange(len(parameters)), is_shared)
    found = descend(objective, starts.parameters, steps, groups=starts.groups, held=is_shared, tolerance=_LEAST_GAIN)
    return found.where(found.sse < starts.sse * (1 - _LEAST_GAIN), starts)


def _searched(is_shared: Mask, known: Floats, seed: int, objective: Objective) -> Trials:
    groups, sample = np.arange(len(objective.y)), objective.thinned(SCREENING_ROWS)
    found = project(sample, np.tile(known, (len(groups), 1)), np.repeat(groups, len(known)), is_shared).ranked()
    if free := int((~is_shared[objective.model.nonlinear]).sum()):
        given = [found.take(ranks(found.groups) < 2), *_searched_alone(sample, is_shared, known[0])]
        effort = Effort(draws=60 * free, descents=3 * free, steps=25, survivors=2)
        found = own_multistart(sample, is_shared, known[0], effort, seed, given)
    parameters, best = np.tile(known[0], (len(groups), 1)), found.best()
    parameters[best.groups] = best.parameters
    return _refitted(is_shared, 10, objective, parameters)


def own_multistart(
    objective: Objective, is_shared: Mask, values: Floats, effort: Effort, seed: int, given: Sequence[Trials] = ()
) -> Trials:
    """With the shared parameters held at `values`."""
    known = {int(place): values[place] for place in np.flatnonzero(is_shared)}
    return multistart(objective, effort, np.random.default_rng(seed), known, held=is_shared, given=given)


def _searched_alone(objective: Objective, is_shared: Mask, values: Floats) -> Iterator[Trials]:
    """The full search, a group at a time, for own parameters that a few draws would not find, such as a frequency."""
    own, places = _with_shared_filled_in(objective, is_shared, values)
    if not own.model.nonlinear or suits_one_multistart(own):
        return
    for group in range(len(objective.y)):
        alone = own.of_groups(group)
        minima = global_search(alone.take(alone.sqrt_weights > 0), {}).take(slice(2))
        parameters = np.tile(values, (len(minima.sse), 1))
        parameters[:, places] = minima.parameters
        yield Trials(parameters, minima.sse, minima.groups + group)


def _with_shared_filled_in(objective: Objective, is_shared: Mask, values: Floats) -> tuple[Objective, list[int]]:
    """The formula in the own parameters alone, and their places among all."""
    model = objective.model
    numbers = {model.parameters[place]: constant(float(values[place])) for place in np.flatnonzero(is_shared)}
    own = SeparableModel.of(substituted(model.formula, numbers), model.bounds)
    return objective._replace(model=own), [model.parameters.index(each) for each in own.parameters]


class JointFit(NamedTuple):
    problem: JointProblem
    minimum: Trials  # one for each group
    is_loose: Mask  # whether a group's own parameters run off, or are so vague that their linearised errors mislead
    unit: float  # by which the weights were divided
    start_overruled: bool = False

    @staticmethod
    def of(
        groups: Sequence[Objective], is_shared: Mask, unit: float, start: Mapping[int, float], progress: Progress | None
    ) -> JointFit:
        """Raises FitError if there is no minimum."""
        # The search takes the groups by the strength of their signal, so the order that they came in plays no part.
        order = np.argsort([-float(squares(each.scatter())) for each in groups], kind="stable")
        by_signal = JointProblem.of([groups[place] for place in order], is_shared)
        minimum, is_overruled = _best_minimum(by_signal, start, progress)
        fit = JointFit._at(JointProblem.of(groups, is_shared), minimum._replace(groups=order).ranked(), unit)
        return fit._replace(start_overruled=is_overruled)

    @staticmethod
    def near(groups: Sequence[Objective], is_shared: Mask, parameters: Floats) -> JointFit:
        """With no search, for weights that were not scaled."""
        problem = JointProblem.of(groups, is_shared)
        start = problem.padded.trials(partial(_refitted, is_shared, 40), parameters)
        return JointFit._at(problem, _settled(problem, start.parameters), 1.0)

    @staticmethod
    def _at(problem: JointProblem, minimum: Trials, unit: float) -> JointFit:
        variance = problem.variance(minimum.sse)
        one_error_away = partial(_sse_one_error_away, problem.is_shared, variance**0.5)
        is_bent = ~(problem.padded.each(one_error_away, minimum.parameters)[0] - minimum.sse <= _BENT * variance)
        # A kink that rests on a row has a slope to either side, and yet is going nowhere.
        is_break = np.isin(np.arange(len(problem.is_shared)), [place for _, place in breakpoints(problem.model)])
        smooth = problem._replace(is_shared=problem.is_shared | is_break)
        is_running_off = smooth.eliminated(minimum.parameters).reduction > _RUNNING_OFF * variance
        return JointFit(problem, minimum, is_bent | is_running_off, unit)

    def sse_apart(self) -> Floats:
        """How low each group's SSE gets from the joint minimum, with nothing shared. It need not reach a minimum."""

        def freed(objective: Objective, parameters: Floats) -> Trials:
            return descend(objective, parameters, 100, groups=np.arange(len(parameters)))

        return self.problem.padded.trials(freed, self.minimum.parameters).sse * self.unit**2


def _best_minimum(problem: JointProblem, start: Mapping[int, float], progress: Progress | None) -> tuple[Trials, bool]:
    """Start values choose among minima that fit alike. Also says whether they led to a worse one, or to none."""
    found, errors = dict[bool, Trials](), list[FitError]()
    for is_started in {False, bool(start)}:
        try:
            found[is_started] = _joint_minimum(problem, start if is_started else {}, progress)
        except FitError as error:
            errors.append(error)
    if not found:
        raise errors[-1]
    best = min(found.values(), key=_total)
    if True in found and _total(found[True]) <= _total(best) + AS_GOOD * problem.variance(best.sse):
        return found[True], False
    return best, bool(start)


def _total(found: Trials) -> float:
    return float(found.sse.sum())


def _joint_minimum(problem: JointProblem, start: Mapping[int, float], progress: Progress | None) -> Trials:
    proposal = _best_proposal(problem, start)
    found = problem.searched(proposal[0], proposal[:_PROPOSERS], 0)
    for number in range(1, _MOST_ROUNDS + 1):
        if progress:
            progress("Fitting the groups together", number / _MOST_ROUNDS)
        found, _ = problem.descended(found.parameters, 50, 1e-3)
        again = problem.searched(found.parameters[0], proposal[:0], number)
        is_better = again.sse < found.sse - 1e-3 * problem.variance(found.sse)
        if not is_better.any():
            break
        found = again.where(is_better, found)
    if not np.isfinite(found.sse).all():
        raise undefined()
    (usual,) = problem.padded.each(partial(_conventional, problem.is_shared, start), found.parameters)
    return _with_breaks_placed(problem, _settled(problem, usual))


def _with_breaks_placed(problem: JointProblem, best: Trials) -> Trials:
    """No slope leads a shared break from one gap between the rows to a better one, so it is tried in others."""
    for switch, place in breakpoints(problem.model):
        rounds, is_break = _MOST_ROUNDS * problem.is_shared[place], np.arange(len(problem.is_shared)) == place
        for _ in range(rounds):
            before, refitted = _total(best), partial(_refitted, problem.is_shared, 4)
            values = places_to_try(Objective.joined(problem.groups), switch, place, best.parameters[0])
            tried = [problem.padded.trials(refitted, np.where(is_break, each, best.parameters)) for each in values]
            for each in sorted(tried, key=_total)[:_BREAKS_TRIED]:
                # The others adapt first, or the break would slide straight back.
                adapted, _ = problem._replace(held=place).descended(each.parameters, 20, 1e-10)
                best = min(best, adapted, problem.descended(adapted.parameters, 20, 1e-10)[0], key=_total)
            if _total(best) > before * (1 - 1e-7):
                break
    return best


def _settled(problem: JointProblem, start: Floats) -> Trials:
    found, has_converged = problem.descended(start, 200, 1e-10)
    if not has_converged and not breakpoints(problem.model):  # at a kink, the slopes never vanish
        places = np.flatnonzero(problem.is_shared)
        values = [f"{problem.model.parameters[place].text} = {found.parameters[0, place]:.3g}" for place in places]
        raise FitError(
            f"The shared parameters do not settle (they reached {listing(values)}). "
            "Hold one with --fix or --bounds, or try a simpler model."
        )
    return found


def _best_proposal(problem: JointProblem, start: Mapping[int, float]) -> Floats:
    """The joint fit of a few groups, as their parameters."""
    by_signal, proposals = problem.groups, _proposals(problem.groups, start)
    judges = JointProblem.of([by_signal[place] for place in spread_rows(len(by_signal), _JUDGES)], problem.is_shared)
    tried = sorted((judges.searched(each, proposals, 0) for each in proposals), key=_total)
    finalists = [judges.descended(found.parameters, 15, 0.05)[0] for found in tried[:_FINALISTS]]
    least = min(found.sse.sum() for found in finalists)
    if not np.isfinite(least):
        raise undefined()
    return next(found.parameters for found in finalists if found.sse.sum() <= least * (1 + 1e-4))


def _proposals(by_signal: Sequence[Objective], start: Mapping[int, float]) -> Floats:
    """The fits of some groups alone, their median, and the fit of all rows as one group."""
    able = [each for each in by_signal if each.length >= len(each.model.parameters)]
    able = able[: max(_PROPOSERS, len(able) // 2)]
    found = []
    for objective in [*(able[place] for place in spread_rows(len(able), _PROPOSERS)), Objective.joined(by_signal)]:
        sample = objective.thinned(5 * SCREENING_ROWS).sorted()
        if len(best := unmirrored(sample, sample, global_search(sample, start), start).parameters[:1]):
            found.append(conventional(sample, best, start)[0])
    if not found:
        raise undefined()
    typical = np.median(found, axis=0)
    started = [[start.get(place, value) for place, value in enumerate(typical)]] if start else []
    return np.array([*started, typical, *found])


def _conventional(is_shared: Mask, start: Mapping[int, float], rows: Objective, parameters: Floats) -> list[Floats]:
    """Of own parameters that give the same curve, such as a width of either sign, the usual ones."""
    own, places = _with_shared_filled_in(rows, is_shared, parameters[0])
    if own.model.nonlinear:
        own_start = {new: start[old] for new, old in enumerate(places) if old in start}
        parameters[:, places] = conventional(own, parameters[:, places], own_start)
        usual = usual_beyond_bounds(own, parameters[:, places], own_start)
        if len(groups := np.flatnonzero(np.isfinite(usual).all(axis=1))):
            parameters[groups[:, None], places] = descend(own, usual[groups], 60, groups=groups).parameters
    return [parameters]


def _sse_one_error_away(is_shared: Mask, sd: float, objective: Objective, parameters: Floats) -> list[Floats]:
    """The highest, with each own parameter moved in turn by its standard error, and the others following."""
    groups, highest = np.arange(len(parameters)), np.zeros(len(parameters))
    own = objective.condensed(parameters)[1][:, ~is_shared]
    lengths = normalise(own)
    inverse = solve_normal(own @ own.mT, np.eye(own.shape[1]))
    for place in range(own.shape[1]):
        moves = np.zeros(parameters.shape)
        moves[:, ~is_shared] = sd * inverse[:, place] / np.sqrt(inverse[:, place, place, None]) / lengths
        for side in (-1, 1):
            highest = np.maximum(highest, project(objective, parameters + side * moves, groups, is_shared).sse)
    return [highest]
