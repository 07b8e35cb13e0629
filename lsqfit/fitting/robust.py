"""--robust: find the outliers, and fit the other rows as usual.

One pass takes a sample of each group to search on. If that left rows out, a second tests every row. The
sample is drawn and ordered by the rows' values, so their order in the file cannot change what is found.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.sample import SampleByValue, most_searched, row_hashes
from lsqfit.core.solution import Batch, Method, Solved
from lsqfit.design.forms import Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import counted, listing
from lsqfit.expressions.evaluate import float_columns
from lsqfit.fitting.m_estimation import Fitter, Majority, linear_model, majority_of, nonlinear_model
from lsqfit.linalg.arrays import Floats, Integers, Mask, lengths, spread_rows
from lsqfit.linalg.small import least_squares, orthonormal_basis, symmetric_power
from lsqfit.model.predictor import Predictor
from lsqfit.options import Progress
from lsqfit.read.dataset import Dataset, Tally
from lsqfit.read.table import Block
from lsqfit.results.base import Key, Notice
from lsqfit.results.fits import Discounted

_ENOUGH_ROWS = 50_000  # to know the curve and the noise, where every row is tested afterwards
_SEARCHED_ROWS = 4000  # on which all starts are tried
_REMOTE = 1e4  # a jump by this factor sets the values beyond it apart from the rest
_MOST_DOUBT = 100  # in standard deviations: how much the fit's own uncertainty may count in a row's favour
_MOST_IN_A_TIE = 50  # rows; a larger set that is split down the middle is not looked for
_NONE = np.zeros(0, np.int64)


class _OutlierSearch(NamedTuple):
    """What the search found in one group."""

    outliers: Integers  # their places
    ties: list[Observations]  # sets of rows that disagree, with no majority; none of them is an outlier
    is_outlier: Callable[[Observations], Mask] | None = None  # if the search saw only a sample, a test for any row


def fit_robustly(passes: Passes, method: Method) -> Solved:
    """`method` fits the rows that are left."""
    problem, dataset = passes.problem, passes.dataset
    first: Solved | None = None
    if problem.weighs_by_fit or problem.family:  # the weights need a curve, which the outliers must not have bent
        unweighted = _search_groups(passes.for_problem(problem.before_fit()))
        first = method(passes.without({key: search.outliers for key, search in unweighted.items()}))
        problem = first.problem or problem
    searches = _search_groups(passes.for_problem(problem), dict(first.predictors()) if first and problem.family else {})
    outliers = {key: search.outliers for key, search in searches.items()}

    def with_outliers(batch: Batch) -> Batch:
        own = [searches.get(key, _OutlierSearch(_NONE, [])) for key in batch.keys]
        rows = [tuple(Discounted(*dataset.file_and_line(place)) for place in each.outliers.tolist()) for each in own]
        notices = {place: _notices(problem, dataset, each) for place, each in enumerate(own)}
        return batch.with_figures(discounted=rows).with_notices(notices)

    return method(passes.without(outliers)).each(with_outliers)._replace(outliers=outliers)


def _notices(problem: Problem, dataset: Dataset, search: _OutlierSearch) -> list[Notice]:
    outliers = Tally.of(search.outliers)
    found = []
    if outliers.rows:
        found.append(Notice("outliers", f"Discounted {counted(outliers.rows, 'outlier')}: {outliers.where(dataset)}."))
    if search.ties:
        rows = Tally.of(np.unique(Observations.joined(search.ties).block.places))
        parts = listing(list(dict.fromkeys(_common_inputs(problem, each.block) for each in search.ties)), most=5)
        text = (
            f"{rows.where(dataset)}: these rows disagree, and they alone set the fit at {parts}, so --robust cannot "
            "tell which are wrong, and keeps them all. Add rows there, or leave the wrong ones out with --where."
        )
        found.append(Notice("outliers-undecided", text))
    return found


def _common_inputs(problem: Problem, block: Block) -> str:
    """Such as `lot=B`."""
    texts = {name: set(block.labels[name].texts()) for name in problem.text_inputs}
    texts |= {name: {f"{value:.15g}" for value in block.numbers[name]} for name in problem.inputs}
    return " ".join(f"{name}={each.pop()}" for name, each in texts.items() if len(each) == 1) or "their inputs"


def _search_groups(passes: Passes, of_counts: Mapping[Key, Predictor] = {}) -> dict[Key, _OutlierSearch]:
    """Counts are weighted by the curves `of_counts`, once there are some."""
    problem, progress = passes.problem, passes.dataset.reading.progress
    unchecked = problem.unchecked().on_fitted_scale()

    def on_fitted_scale(key: Key, observations: Observations) -> Observations:
        """A y of 0 has no logarithm. It stays in the data, so that the fit itself names it."""
        if problem.family:
            return _weighted_as_counts(observations, of_counts.get(key))
        rows = observations.on_fitted_scale(problem.model.response, problem.weighting)
        return rows if np.isfinite(rows.y).all() else rows.take(np.isfinite(rows.y))

    def sampled(_key: Key, observations: Observations) -> SampleByValue:
        most = most_searched(observations)
        sample = SampleByValue.of(observations)
        return sample._replace(whole_up_to=most, size=min(most, _ENOUGH_ROWS), categories=problem.categories)

    def searched(key: Key, sample: SampleByValue) -> _OutlierSearch:
        rows = on_fitted_scale(key, sample.in_proportion())
        return _search_rows(unchecked, rows, sample, progress) if len(rows.y) else _OutlierSearch(_NONE, [])

    searches = passes.each_group(passes.fold(sampled), searched).values
    tests = {key: search.is_outlier for key, search in searches.items() if search.is_outlier}

    @np.errstate(all="ignore")  # each thread has its own setting
    def tested(key: Key, observations: Observations) -> list[Integers]:
        rows = on_fitted_scale(key, observations)
        return [rows.block.places[tests[key](rows)] if key in tests and len(rows.y) else _NONE]

    if tests:
        places = passes.fold(tested).values
        for key in tests:
            searches[key] = searches[key]._replace(outliers=np.concatenate(places[key]))
    return searches


def _weighted_as_counts(rows: Observations, predictor: Predictor | None) -> Observations:
    """By the curve or, before there is one, by y. One count is added to each variance, since low counts are skewed."""
    from lsqfit.model.families import one_count

    means, one = predictor.curve.evaluate(rows.block).value if predictor else rows.y, one_count(rows.y)
    return rows._replace(sqrt_weights=1 / np.sqrt(one * (np.fmax(means, 0) + one)))


def _search_rows(
    problem: Problem, rows: Observations, sample: SampleByValue, progress: Progress | None
) -> _OutlierSearch:
    """`rows` are from the `sample`."""
    # One x of 1e20 holds any fit to itself and rounds the other rows away, so it has no say in the search.
    is_remote = _remote(problem, rows)
    near = rows.take(~is_remote) if is_remote.any() else rows
    model = (
        linear_model(problem, near) if isinstance(problem.model, Linear) else nonlinear_model(problem, near, progress)
    )
    whole, chosen = model.on(near), spread_rows(len(near.y), _SEARCHED_ROWS)
    if problem.model.plan and len(chosen) < len(near.y):
        chosen = np.union1d(chosen, _rare_rows(whole))
    few = near.take(chosen)
    least_sd = 1 / model.unit if problem.family else 0  # or rows that counted nothing would pass for a lack of noise
    majority = majority_of(model.on(few), whole, model.starts(few), least_sd)
    if majority is None:
        return _OutlierSearch(_NONE, [])
    is_far = _test_against(majority, whole, model.on, sample.rows)
    ties = [near.take(each) for each in _ties(majority, whole, majority.limit(sample.rows))]
    ties.sort(key=lambda each: each.block.places.min())

    def is_in_a_tie(some: Observations) -> Mask:
        """By value, since a sample holds one place for rows that are equal."""
        return np.isin(row_hashes(some), row_hashes(Observations.joined(ties))) if ties else np.zeros(len(some.y), bool)

    if not sample.is_whole:
        return _OutlierSearch(_NONE, ties, lambda some: is_far(some) & ~is_in_a_tie(some))
    is_outlier = np.empty(len(rows.y), bool)
    is_outlier[~is_remote] = ~majority.kept
    if is_remote.any():
        is_outlier[is_remote] = is_far(rows.take(is_remote))
    return _OutlierSearch(np.sort(rows.block.places[is_outlier & ~is_in_a_tie(rows)]), ties)


def _rare_rows(fitter: Fitter) -> Integers:
    """Those of high leverage. A search that met no row of a rare level would take all of that level for outliers."""
    leverage = (fitter.slopes(np.zeros(0)) ** 2).sum(axis=0)
    highest = np.argsort(-leverage)[: _SEARCHED_ROWS // 4]
    return np.asarray(highest[leverage[highest] > 10 * leverage.mean()])


def _ties(majority: Majority, fitter: Fitter, limit: float) -> Iterator[Integers]:
    """The sets of rows among which the majority's choice of outliers is one of several that are as good.

    Such a set alone determines some direction of the fit, as the rows of a level do. The choice is then arbitrary if
    the rows that it keeps cannot check each other, or if as many outliers agree among themselves, to within `limit`.
    """
    if majority.kept.all():
        return
    basis = orthonormal_basis(fitter.slopes(majority.parameters) / fitter.sqrt_weights)
    residuals, is_met = fitter.residuals(majority.parameters), np.zeros(len(fitter.y), bool)
    leverage = np.vecdot(basis.T, basis.T)
    for row in np.flatnonzero(~majority.kept & (leverage > 1 / _MOST_IN_A_TIE)).tolist():
        if is_met[row]:
            continue
        directions = _own_directions(basis, leverage, row)
        rows = np.flatnonzero(directions.any(axis=0))
        if row not in rows or len(rows) == 1:
            continue
        is_met[rows] = True
        kept, outliers = majority.kept[rows].sum(), rows[~majority.kept[rows]]
        moves = directions[:, outliers] * fitter.sqrt_weights[outliers]
        disagreement = residuals[outliers] - least_squares(moves, residuals[outliers]) @ moves
        if kept <= len(directions) or (len(outliers) >= kept and (np.abs(disagreement) <= limit).all()):
            yield rows


def _own_directions(basis: Floats, leverage: Floats, row: int) -> Floats:
    """The ways in which the fitted values can move at a row and a few companions, and nowhere else.

    Its companions are the rows whose residuals are most correlated with its own. The block of the hat matrix that
    they span has an eigenvalue of 1 for each such way.
    """
    correlations = np.abs(basis[:, row] @ basis) / np.sqrt(np.maximum(1 - leverage, 1e-9))
    correlations[row] = 0
    rows = np.union1d(np.flatnonzero(correlations >= correlations.max() / 2), [row])
    if len(rows) > _MOST_IN_A_TIE:
        return basis[:0]
    values, vectors = np.linalg.eigh(basis[:, rows].T @ basis[:, rows])
    directions = (basis[:, rows] @ vectors[:, values > 1 - 1e-6]).T @ basis
    return np.asarray(directions * (np.abs(directions) > 1e-7))  # the rest is rounding


def _test_against(
    majority: Majority, fitter: Fitter, fitter_on: Callable[[Observations], Fitter], rows: int
) -> Callable[[Observations], Mask]:
    """A row is an outlier if it lies outside the prediction interval of the majority's fit."""
    parameters, limit = majority.parameters, majority.limit(rows)
    slopes = fitter.slopes(parameters)[:, majority.kept]
    scales = lengths(slopes, 1)[:, None]
    factor = symmetric_power((slopes / scales) @ (slopes / scales).T, -0.5) / scales.T
    usual_weight, usual_y = np.median(fitter.sqrt_weights), np.median(fitter.y / fitter.sqrt_weights)

    def is_outlier(observations: Observations) -> Mask:
        misfits = np.abs(fitter_on(observations).residuals(parameters))
        suspect = ~(misfits <= limit)
        if suspect.any():
            own = fitter_on(observations.take(suspect))
            margin = limit * np.hypot(1, lengths(factor @ own.slopes(parameters), 0, of_zeros=0))
            # Far enough out, any y is within the interval. It must then be far out too, to show that x was meant.
            most = (
                limit * _MOST_DOUBT * np.maximum(1, own.sqrt_weights / usual_weight)
                + np.abs(own.y - usual_y * own.sqrt_weights) / 2
            )
            suspect[suspect] = ~(misfits[suspect] <= np.minimum(margin, most))
        return suspect

    return is_outlier


def _remote(problem: Problem, rows: Observations) -> Mask:
    """The rows whose weight, or value of some term, is out of all proportion to the others'."""
    if isinstance(problem.model, Linear) and not problem.model.plan:
        columns, power = float_columns(problem.model.design.terms, rows.block), problem.model.design.degree or 1
    else:
        columns, power = [rows.block.numbers[name] for name in problem.inputs], 1
    jump = max(10, _REMOTE ** (1 / power))
    remote = [_beyond_jump(np.abs(column - np.quantile(column, 0.5, method="lower")), jump) for column in columns]
    if rows.sqrt_weights is not None:
        remote.append(_beyond_jump(rows.sqrt_weights, _REMOTE))
    found = np.logical_or.reduce([np.zeros(len(rows.y), bool), *remote])
    return np.asarray(found & (found.mean() < 0.5))


def _beyond_jump(sizes: Floats, jump: float) -> Mask:
    """Only a jump in the upper half counts, and none from zero, as in a column of 0 and 1."""
    ranked = np.sort(sizes[sizes > 0])
    upper = ranked[(len(ranked) - 1) // 2 :]
    before_jumps = upper[:-1][upper[1:] > jump * upper[:-1]]
    return sizes > float(before_jumps.min(initial=np.inf))
