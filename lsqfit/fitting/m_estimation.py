"""The fit that most rows agree with, for linear and non-linear models alike.

Least absolute deviations, from several starts, give the scale of the noise. Tukey's bisquare then finds the rows that
are near the curve on that scale, much as in Yohai's MM-estimator.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lsqfit.core.observations import Observations
from lsqfit.design.problem import Problem
from lsqfit.errors import BEYOND_FLOAT64, FitError
from lsqfit.expressions.evaluate import float_columns
from lsqfit.expressions.tree import total
from lsqfit.fitting.irls import irls
from lsqfit.fitting.linear import solve_linear, summarise
from lsqfit.fitting.terms import settled
from lsqfit.linalg.arrays import Floats, Mask, order_along, running_median
from lsqfit.linalg.distributions import critical_value
from lsqfit.linalg.small import least_squares
from lsqfit.model.predictor import unknown_rows
from lsqfit.options import Progress

_BISQUARE = 4.685  # in standard deviations: where the weight reaches zero, for 95% efficiency
_FALSE_ALARMS = 0.01  # the chance that clean data loses a row
_CELLS = 1 << 16  # in a stack of refits, so that its arrays stay in the cache


class Fitter(NamedTuple):
    """Some model on some rows. All values are weighted."""

    refit: Callable[[Floats, Floats], Floats]  # (more weights, parameters to start from) → parameters, by fit
    residuals: Callable[[Floats], Floats]
    slopes: Callable[[Floats], Floats]  # of the fitted values, a row for each parameter
    y: Floats
    sqrt_weights: Floats

    def refit_each(self, weights: Floats, starts: Floats) -> Floats:
        """On few rows, one call for many fits costs little more than a call for one."""
        step = max(1, _CELLS // (len(self.y) * max(1, starts.shape[1])))
        some = (slice(first, first + step) for first in range(0, len(starts), step))
        return np.concatenate([self.refit(weights[each], starts[each]) for each in some])


class Start(NamedTuple):
    trusted: Mask
    parameters: Floats


class Majority(NamedTuple):
    """The rows that agree with each other, and their least-squares fit."""

    kept: Mask
    parameters: Floats
    sd: float
    dof: int

    def limit(self, rows: int) -> float:
        """The residual that clean data of this many rows seldom exceeds."""
        return critical_value(1 - _FALSE_ALARMS / rows, self.dof) * self.sd


def _close_to_neighbours(x: Floats, y: Floats) -> Iterator[Mask]:
    """All rows; and then those that are close to the median of their neighbours."""
    yield np.ones(len(y), bool)
    order = order_along(x)
    # A wide window sees through runs of outliers, and a narrow one spares a sharp peak.
    for width, share in ((7, 0.75), (3, 0.8), (5, 0.9)):
        jumps = np.empty(len(y))
        jumps[order] = np.abs(y[order] - running_median(y[order], width))
        yield jumps <= np.quantile(jumps, share)


def majority_of(few: Fitter, whole: Fitter, starts: Sequence[Start], least_sd: float) -> Majority | None:
    """The starts are tried on `few` rows, and the best on the `whole`. None if the rows are too few to tell."""
    rows, rank = len(whole.y), len(starts[0].parameters) if starts else 0
    if not starts or rows < rank + 3:
        return None
    least_scale = max(least_sd, 1e-12 * (float(np.median(np.abs(few.y))) or 1))
    best, scale = _best_start(few, starts, least_scale)
    (best,) = _bisquare(whole, best[None], scale, rounds=2 * (rows > len(few.y)))
    kept = _closeness(whole, best, scale) > 0
    # A median of few residuals is a rough scale, so a suspect must also fail a test against the kept rows' fit.
    for _ in range(3):
        dof = int(kept.sum()) - rank
        if dof < 1:
            return None
        (best,) = whole.refit(kept[None].astype(float), best[None])
        residuals = whole.residuals(best)
        found = Majority(kept, best, max(least_scale, float(np.linalg.norm(residuals[kept])) / np.sqrt(dof)), dof)
        cleared = ~kept & (np.abs(residuals) <= found.limit(rows) * np.sqrt(1 + 2 * rank / kept.sum()))
        if not cleared.any():
            break
        kept = kept | cleared
    return found._replace(kept=kept)


def _best_start(fitter: Fitter, starts: Sequence[Start], least_scale: float) -> tuple[Floats, float]:
    """The bisquare fit that the most rows are close to, and the scale of the noise."""

    def least_absolute(trusted: Mask | bool, fits: Floats) -> Floats:
        def weigh(parameters: Floats) -> Floats:
            sizes = np.abs(fitter.residuals(parameters))
            floors = np.fmax(least_scale, np.median(sizes, axis=1, keepdims=True) / 10)
            return np.asarray(trusted / np.maximum(sizes, floors))

        return irls(fits, weigh, fitter.refit_each, rounds=12)

    fits = least_absolute(*map(np.array, zip(*starts, strict=True)))
    # Rows that a start left out unjustly, such as the top of a peak, get their say.
    fits = np.vstack([fits, least_absolute(True, fits)])
    # The median absolute residual, as a standard deviation, without those that the fit itself made small.
    sizes = np.sort(np.abs(fitter.residuals(fits)))[:, max(0, fits.shape[1] - 1) :]
    scale = max(least_scale, 1.4826 * float(np.fmin.reduce(np.median(sizes, axis=1))))
    fits = _bisquare(fitter, fits, scale, rounds=10)
    return fits[(_closeness(fitter, fits, scale) ** 3).sum(axis=1).argmax()], scale


def _closeness(fitter: Fitter, parameters: Floats, scale: float) -> Floats:
    """1 for a row on the curve, down to 0 for one that the bisquare gives no weight."""
    return np.asarray(np.fmax(1 - (fitter.residuals(parameters) / (_BISQUARE * scale)) ** 2, 0))


def _bisquare(fitter: Fitter, fits: Floats, scale: float, *, rounds: int) -> Floats:
    """No weight is quite 0, so that a curve which is far from every row can still be refitted."""
    return irls(fits, lambda each: _closeness(fitter, each, scale) ** 2 + 1e-200, fitter.refit_each, rounds=rounds)


class Refittable(NamedTuple):
    """A model as the search takes it: a way to fit any rows, and some starts."""

    on: Callable[[Observations], Fitter]
    starts: Callable[[Observations], list[Start]]
    unit: float  # by which its fitters divide the weighted values


def linear_model(problem: Problem, rows: Observations) -> Refittable:
    """The plain fit serves only for its directions, which are an orthonormal basis of the model's columns."""
    model = settled(problem, rows)
    curve = solve_linear(problem, model, (), summarise(problem, model, rows)).curves(0).curve
    fixed = total(model.fixed_terms())
    # In these units, squares stay within float64 whatever the units of y and of the weights.
    unit = float(np.median(np.abs(rows.y - float_columns([fixed], rows.block)[0]))) or 1
    usual_weight = float(np.median(rows.sqrt_weights_or_ones))

    def on(observations: Observations) -> Fitter:
        block, y, sqrt_weights = observations.block, observations.y, observations.sqrt_weights_or_ones
        estimate = curve.evaluate(block)
        basis, sqrt_weights = estimate.directions * sqrt_weights, sqrt_weights / usual_weight
        target = (y - float_columns([fixed], block)[0]) / unit * sqrt_weights
        # Where the data leaves the curve open, it says nothing against a row.
        is_open = np.isnan(basis[0]) & np.isfinite(estimate.value) | unknown_rows(model.levels, block)
        basis[:, is_open], target[is_open] = 0, 0

        def refit(weights: Floats, _starts: Floats) -> Floats:
            scales = np.sqrt(weights)
            found = least_squares(basis * scales[..., None, :], target * scales)
            if np.isnan(found).any():
                raise FitError(BEYOND_FLOAT64)
            return found

        return Fitter(refit, lambda parameters: target - parameters @ basis, lambda _: basis, target, sqrt_weights)

    def starts(observations: Observations) -> list[Start]:
        fitter, block = on(observations), observations.block
        leverage = ((directions := fitter.slopes(np.zeros(0))) ** 2).sum(axis=0)
        x = block.numbers[problem.inputs[0]] if problem.inputs else curve.evaluate(block).value
        masks = [
            *_close_to_neighbours(x, fitter.y),
            leverage <= np.quantile(leverage, 0.7),
            x <= np.quantile(x, 0.7),
            x >= np.quantile(x, 0.3),
        ]
        anywhere = np.zeros((len(masks), len(directions)))
        return list(map(Start, masks, fitter.refit_each(np.array(masks, float), anywhere)))

    return Refittable(on, starts, unit * usual_weight)


def nonlinear_model(problem: Problem, rows: Observations, progress: Progress | None) -> Refittable:
    from lsqfit.fitting.nonlinear import Setting
    from lsqfit.optimize.multistart import global_search
    from lsqfit.optimize.varpro import descend

    _, objective_of, unit, _, known = Setting.of(problem, rows)

    def on(observations: Observations) -> Fitter:
        own = objective_of(observations)

        def refit(weights: Floats, starts: Floats) -> Floats:
            """Each fit is a group, with the same rows as the others."""
            sqrt_weights = own.sqrt_weights * np.sqrt(weights / weights.max(axis=1, keepdims=True))
            groups = own.mapped(lambda values: np.broadcast_to(values, weights.shape))
            found = descend(groups._replace(sqrt_weights=sqrt_weights), starts, 6, groups=np.arange(len(starts)))
            return np.where(np.isfinite(found.sse)[:, None], found.parameters, starts)

        return Fitter(
            refit, own.residuals, lambda each: own.linearised(each)[1], own.y * own.sqrt_weights, own.sqrt_weights
        )

    def starts(observations: Observations) -> list[Start]:
        own = objective_of(observations)
        return [
            Start(mask, parameters)
            for mask in _close_to_neighbours(own.x, own.y)
            for parameters in global_search(own.take(mask).sorted(), known, progress).parameters[:2]
        ]

    return Refittable(on, starts, unit)
