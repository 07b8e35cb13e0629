"""Find outliers with Tukey's bisquare, from several resistant starts. The fit is then least squares on the rest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from lsqfit.data.places import Tally
from lsqfit.errors import UsageError, counted
from lsqfit.expressions.evaluate import float_columns
from lsqfit.expressions.tree import constant, times, total
from lsqfit.fitting.forms import Linear
from lsqfit.fitting.held import Held
from lsqfit.fitting.methods.linear import solve_linear
from lsqfit.fitting.methods.logarithmic import log_problem, on_log_scale
from lsqfit.fitting.methods.nonlinear import setting_of
from lsqfit.fitting.observations import Observations
from lsqfit.fitting.passes import Passes
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.search.descent import descend
from lsqfit.fitting.search.explore import explore
from lsqfit.fitting.search.objective import Objective
from lsqfit.fitting.solved import Batch, Solved
from lsqfit.fitting.summary import summarise
from lsqfit.numerics.arrays import Floats, Integers, Mask, spread_rows
from lsqfit.numerics.distributions import critical_value
from lsqfit.options import Progress
from lsqfit.results.base import Key, Notice
from lsqfit.results.fits import Discounted

_BISQUARE = 4.685  # in standard deviations: where the weight reaches zero, for 95% efficiency
_FALSE_ALARMS = 0.01  # the chance that clean data loses a row
_SAMPLE_ROWS = 4000


class _Fitter(NamedTuple):
    """Some model on some rows."""

    refit: Callable[[Floats, Floats], Floats]  # (weights, parameters to start from) → parameters
    residuals: Callable[[Floats], Floats]
    y: Floats  # weighted


def fit_robustly(passes: Passes, method: Callable[[Passes], Solved]) -> Solved:
    """`method` fits the rows that are left."""
    problem, dataset = passes.problem, passes.dataset
    if dataset.reading.scheduler:
        raise UsageError("--scheduler runs linear fits only: robust fits need their rows in one place.")

    def outliers_of(key: Key, held: Held) -> Integers:
        observations = held.whole()
        if isinstance(problem.model, Linear):
            return _linear_outliers(problem, key, observations)
        objective, _, _, start = setting_of(problem, observations)
        return observations.block.places[_nonlinear_outliers(objective, start, dataset.reading.progress)]

    outliers = passes.each_group(passes.fold(Held.of), outliers_of).values
    places = np.concatenate([np.zeros(0, np.int64), *outliers.values()])
    solved = method(passes.without(places))

    def with_outliers(batch: Batch) -> Batch:
        own = [outliers.get(key, places[:0]) for key in batch.keys]
        rows = [tuple(Discounted(*dataset.file_and_line(place)) for place in each.tolist()) for each in own]
        notices = {
            place: [Notice("outliers", f"Discounted {counted(len(each), 'outlier')}: {Tally.of(each).where(dataset)}.")]
            for place, each in enumerate(own)
            if len(each)
        }
        return batch.with_figures(discounted=rows).with_notices(notices)

    return solved.each(with_outliers)._replace(outliers=places)


def _linear_outliers(problem: Problem, key: Key, observations: Observations) -> Integers:
    model = problem.linear
    if model.logged:
        if not observations.y.all():  # the fit itself will name these rows
            return observations.block.places[:0]
        problem, observations = log_problem(problem), on_log_scale(problem, observations)
    block, y, _ = observations
    predictor = solve_linear(problem, model, key, summarise(problem, model, observations)).errors.predictors[0]
    roots, columns = 1.0 if observations.roots is None else observations.roots, model.design.columns()
    # The plain fit serves only for its directions, which are an orthonormal basis of the model's columns.
    basis = np.nan_to_num(predictor.curve.evaluate(block).directions * roots)
    fixed = total(times(constant(value), columns[slot]) for slot, value in model.fixed.items())
    target = (y - float_columns([fixed], block)[0]) * roots

    def fitter(among: Integers | slice) -> _Fitter:
        a, b = basis[:, among], target[among]

        def refit(weights: Floats, _: Floats) -> Floats:
            roots = np.sqrt(weights)
            return np.asarray(np.linalg.lstsq((a * roots).T, b * roots)[0])

        return _Fitter(refit, lambda parameters: b - parameters @ a, b)

    sample = spread_rows(len(y), _SAMPLE_ROWS)
    small, leverage = fitter(sample), (basis[:, sample] ** 2).sum(axis=0)
    x = block.numbers[problem.inputs[0]][sample]
    masks = [
        *_trusted(x, small.y),
        leverage <= np.quantile(leverage, 0.7),
        x <= np.quantile(x, 0.7),
        x >= np.quantile(x, 0.3),
    ]
    starts = [(mask, small.refit(mask.astype(float), np.zeros(0))) for mask in masks]
    return block.places[_outliers(small, fitter(slice(None)), starts, len(basis))]


def _nonlinear_outliers(objective: Objective, start: Mapping[int, float], progress: Progress | None) -> Mask:
    def fitter(part: Objective) -> _Fitter:
        def refit(weights: Floats, parameters: Floats) -> Floats:
            found = descend(part._replace(roots=part.roots * np.sqrt(weights / weights.max())), parameters[None], 6)
            return found.parameters[0] if len(found.sse) else parameters

        return _Fitter(refit, part.residuals, part.y * part.roots)

    sample = objective.take(spread_rows(len(objective.y), _SAMPLE_ROWS))
    starts = [
        (mask, parameters)
        for mask in _trusted(sample.x, sample.y)
        for parameters in explore(sample.take(mask), start, progress).parameters[:2]
    ]
    if not starts:
        return np.zeros(len(objective.y), bool)
    return _outliers(fitter(sample), fitter(objective), starts, len(objective.shape.parameters))


def _trusted(x: Floats, y: Floats) -> Iterator[Mask]:
    """All rows; and then those that are close to the median of their neighbours."""
    yield np.ones(len(y), bool)
    order = np.argsort(x, kind="stable")
    # A wide window sees through runs of outliers, and a narrow one spares a sharp peak.
    for reach, share in ((3, 0.75), (1, 0.8), (2, 0.9)):
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(y[order], reach, "reflect"), 2 * reach + 1)
        jumps = np.empty(len(y))
        jumps[order] = np.abs(y[order] - np.median(windows, axis=1))
        yield jumps <= np.quantile(jumps, share)


def _outliers(sample: _Fitter, whole: _Fitter, starts: Sequence[tuple[Mask, Floats]], rank: int) -> Mask:
    rows = len(whole.y)
    if rows < rank + 3:
        return np.zeros(rows, bool)
    floor = 1e-12 * (float(np.median(np.abs(sample.y))) or 1)

    def scale_of(parameters: Floats) -> float:
        """The median absolute residual, as a standard deviation, without those that the fit itself made small."""
        return max(floor, 1.4826 * float(np.median(np.sort(np.abs(sample.residuals(parameters)))[rank - 1 :])))

    def least_absolute(mask: Mask, parameters: Floats) -> Floats:
        for _ in range(12):
            sizes = np.abs(sample.residuals(parameters))
            parameters = sample.refit(mask / np.maximum(sizes, max(floor, 0.1 * np.median(sizes))), parameters)
        return parameters

    def closeness(fitter: _Fitter, parameters: Floats) -> Floats:
        return np.asarray(np.fmax(1 - (fitter.residuals(parameters) / (_BISQUARE * scale)) ** 2, 0))

    def bisquare(fitter: _Fitter, parameters: Floats, steps: int) -> Floats:
        return reduce(
            lambda each, _: fitter.refit(closeness(fitter, each) ** 2 + 1e-200, each), range(steps), parameters
        )

    fits = [least_absolute(*start) for start in starts]
    # Rows that a start left out unjustly, such as the top of a peak, get their say.
    fits += [least_absolute(np.ones(len(sample.y), bool), each) for each in fits]
    scale = min(map(scale_of, fits))
    best = max((bisquare(sample, each, 10) for each in fits), key=lambda each: (closeness(sample, each) ** 3).sum())
    kept = closeness(whole, bisquare(whole, best, 2 * (rows > len(sample.y)))) > 0
    # A median of few residuals is a rough scale, so a suspect must also fail a test against the kept rows' fit.
    for _ in range(3):
        dof = int(kept.sum()) - rank
        if dof < 1:
            return np.zeros(rows, bool)
        residuals = whole.residuals(best := whole.refit(kept.astype(float), best))
        sd = max(floor, float(np.linalg.norm(residuals[kept])) / np.sqrt(dof))
        limit = critical_value(1 - _FALSE_ALARMS / rows, dof) * sd * np.sqrt(1 + 2 * rank / kept.sum())
        if not (cleared := ~kept & (np.abs(residuals) <= limit)).any():
            break
        kept |= cleared
    return ~kept
