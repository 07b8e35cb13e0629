"""Say what a diagnostic saw, and what to try."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lsqfit.core.kept_rows import FILE_ORDER, Regressors
from lsqfit.core.solution import Batch
from lsqfit.design.forms import Linear
from lsqfit.design.problem import FITTED, Problem
from lsqfit.errors import counted, listing
from lsqfit.expressions.tree import ONE, Node, constant, over, power, times
from lsqfit.expressions.write import write
from lsqfit.inference.diagnostics import drivers_of, trial_terms
from lsqfit.inference.residuals import Residuals, dot
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.model.predictor import Driver
from lsqfit.options.values import MAX_DEGREE
from lsqfit.read.dataset import Dataset, Tally
from lsqfit.results.base import Notice

if TYPE_CHECKING:
    from lsqfit.inference.heteroscedasticity import NoiseTable
    from lsqfit.inference.screening import Fits

_ANOTHER_MODEL = "look at them with --plot, and try another model"
_BETTER_WEIGHTS = "--weights or --sigma that follow the noise would narrow them"
_FIRST_TO_MEND = ("missed-curve", "unequal", "correlated", "scatter")  # a wrong model spoils any weights
_NOTABLE_GROWTH = 1.05  # of an error
_NOTABLE_UNEVENNESS = 1.5  # the factor between the noise of two rows
_ROWS_FOR_A_FOURTH_POWER = 50  # fewer cannot tell it from a square, and it leaves the fit to a few rows


class Cause(NamedTuple):
    """A reason for errors other than the textbook's."""

    kind: str  # for the result's `errors`
    seen: str
    advice: str
    changes_predictions: bool = False  # and so needs a word, even where no coefficient's error has grown


class Wording:
    """For the fits of one batch."""

    misfit = Cause("missed-curve", "the model does not fit everywhere", "a better model would narrow them")

    def __init__(self, problem: Problem, batch: Batch, regressors: Regressors) -> None:
        self._problem, self._model, self._names = problem, batch.model, batch.parameters.names
        self._inputs, self._numeric = regressors.nodes, len(regressors.numeric)
        self.drivers: list[Driver] = [*(self._inputs or [ONE]), "fit", "weight"]

    def missed_curve(self, term: int) -> Notice:
        """`term` is the place of the trial term that would mend it."""
        along, advice = self._place_of_bend(term)
        return Notice("poor-fit", f"The residuals bend along {along}, so the model misses a curve: {advice}.")

    def _place_of_bend(self, term: int) -> tuple[str, str]:
        if len(self._inputs) == 1:
            return _name(self._inputs[0]), self._higher_degree(term) or _ANOTHER_MODEL
        factors = trial_terms(self._numeric, len(self._inputs))[term]
        if not factors or not isinstance(self._model, Linear):
            return _name("fit"), _ANOTHER_MODEL
        inputs = [self._inputs[each] for each in dict.fromkeys(factors)]
        powers = [power(inputs[0], constant(order)) for order in range(2, len(factors) + 1)]
        missing = [times(*inputs)] if len(inputs) > 1 else powers  # a cube is no use without the square
        missing = [each for each in missing[:-1] if each not in self._model.design.terms] + missing[-1:]
        advice = f"try a model with the {'terms' if len(missing) > 1 else 'term'} {listing(list(map(write, missing)))}"
        return " and ".join(map(write, inputs)), _ANOTHER_MODEL if self._model.degree else advice

    def _higher_degree(self, term: int) -> str | None:
        """None after --degree auto, which has tried that."""
        model, spec = self._model, self._problem.spec
        if model.degree is None or spec.degree == "auto" or spec.fix or model.degree + 1 + term > MAX_DEGREE:
            return None
        if model.kind == "origin" or spec.through_origin:
            return "try a fit with an intercept, or a higher --degree"
        advice = f"try --degree {model.degree + 1 + term}"
        return advice if spec.model in (None, "poly") else f"{advice} in place of --model"

    def waves(self, axis: Node) -> Notice:
        text = f"The residuals run in waves along {_name(axis)}, so the model misses a curve: {_ANOTHER_MODEL}."
        return Notice("poor-fit", text)

    def lack_of_fit(self, f: float) -> Notice:
        text = f"Replicates agree with each other better than with the curve (lack of fit, F = {f:.3g})"
        return Notice("poor-fit", f"{text}: try another model, unless each set of them was prepared together.")

    def rows_alike(self, rows: str, factor: float, has_axis: bool) -> Notice:
        """An axis comes before the file's order, so --errors correlated is no help to a fit that has one."""
        errors = self._problem.spec.errors
        instead = "" if errors == "auto" else f" in place of --errors {errors}"
        in_time = "number the rows in a column named time" if has_axis else "give --errors correlated"
        return Notice(
            "rows-alike",
            f"{rows} have similar residuals, which the errors do not allow for. If that comes from the model or from "
            f"sorting, they hold. If the rows share noise, some errors are about {_factor(factor)} times too small: "
            f"give --cluster COLUMN{instead} for batches or subjects, "
            f"or {in_time} if they are in order of time.",
        )

    def correlated(self, axis: Node, correlation: float) -> Cause:
        along = "in file order" if axis is FILE_ORDER else f"along {_name(axis)}"
        seen = f"neighbouring residuals {along} are correlated ({min(correlation, 0.99):.2f})"
        seen = seen if correlation > 0.1 else f"the residuals drift {along}"
        advice = "--plot shows whether the model lacks a trend or a cycle"
        return Cause("correlated", seen, advice, changes_predictions=True)

    def noisy_rows(self, parameter: int) -> Cause:
        seen = f"the rows that count most for {self._names[parameter]} scatter more than the others"
        return Cause("unequal", seen, _BETTER_WEIGHTS)

    def outliers(self, dataset: Dataset, places: Integers, moves: Floats) -> Notice:
        """`moves` are the most that one of them moves each parameter, in the textbook's errors."""
        effect = f"{'make' if len(places) > 1 else 'makes'} up most of the scatter"
        if moves.max() > 1:
            effect = (
                f"{'move' if len(places) > 1 else 'moves'} {self._names[int(moves.argmax())]} by more than its error"
            )
        subject = "these rows lie" if len(places) > 1 else "this row lies"
        text = f"{Tally.of(places).where(dataset)}: {subject} far from the others, and {effect}"
        return Notice("influential-row", f"{text}. Check for a typo{self._or_robust()}.")

    def scatter(self, excess: float) -> Cause:
        if not (family := self._problem.family):
            seen = f"the scatter is {_factor(excess)} times what --sigma allows"
            return Cause("scatter", seen, "check the σ values", changes_predictions=True)
        seen = f"the scatter is {_factor(excess)} times that of {family.description} (overdispersion)"
        return Cause("scatter", seen, "a missing term, or events that come in clumps, would explain it", True)

    def outlier_cause(self) -> Cause:
        return Cause("unequal", "an outlier makes the fit less sure", f"correct it{self._or_robust()}")

    def _or_robust(self) -> str:
        spec = self._problem.spec
        if spec.robust or spec.family or self._problem.sigma_x:
            return ""
        lacks_knots = spec.model == "spline" and spec.knots is None
        return ", or give --robust with --knots" if lacks_knots else ", or give --robust"

    def unequal(self, table: NoiseTable, fits: Fits, is_positive: Mask) -> list[Cause]:
        """For each fit. `is_positive` is by fit and driver, since weights can come only from such a one."""
        drivers, each = np.stack(drivers_of(fits.covariates), axis=1), np.arange(len(fits.groups))
        sd = np.array(list(map(np.interp, drivers[each, table.driver], table.at, table.sd)))
        is_of_the_only_input = (table.driver == self.drivers.index("fit")) & (len(self._inputs) == 1)
        places = np.where(is_of_the_only_input, 0, table.driver)
        values, ratios = drivers[each, places], sd.max(axis=1) / sd.min(axis=1)
        ends = sd[each, values.argmax(axis=1)] / sd[each, values.argmin(axis=1)]
        advice = self._better_weights(fits, sd, places, values, is_positive)
        return list(map(self._unequal, places.tolist(), ratios.tolist(), ends.tolist(), advice))

    def _unequal(self, place: int, ratio: float, ends: float, advice: str) -> Cause:
        """The SD changes by `ratio` in all, and by `ends` from the driver's lowest value to its highest."""
        driver = self.drivers[place]
        trend = "grows" if ends > ratio**0.7 else "falls" if ends < ratio**-0.7 else "varies"
        subject = "the weighted noise" if self._problem.weighting else "the noise"
        change = f"{trend} with {_name(driver)}"
        if self._numeric <= place < len(self._inputs):
            change = f"is {'larger' if ends > 1 else 'smaller'} where {_name(driver)}"
        seen = f"{subject} {change} (by a factor of {_factor(ratio)})"
        return Cause("unequal", seen, advice, ratio >= _NOTABLE_UNEVENNESS)

    def _better_weights(self, fits: Fits, sd: Floats, places: Integers, values: Floats, is_positive: Mask) -> list[str]:
        """`places` and `values` are those of each fit's driver."""
        fitted, response = fits.covariates.fitted, self._model.response
        if self._problem.family:
            return ["a missing term may explain it"] * len(sd)
        if self._problem.weighting:
            return [f"check --{self._problem.weighting.kind}"] * len(sd)
        if response.is_transformed:
            in_y, in_log = (np.ptp(np.log(each), axis=1) for each in (sd * np.abs(response.slope(fitted)), sd))
            advice = "try --direct, which fits y and not its logarithm"
            return [advice if is_steadier else _BETTER_WEIGHTS for is_steadier in in_y < in_log]
        can_be_written = np.array([isinstance(each, Node) and "'" not in _name(each) for each in self.drivers])
        is_usable = can_be_written[places] & is_positive[np.arange(len(sd)), places]
        left, exponents = _power_weights(values, sd, fits.residuals, is_usable)
        left_by_fit, exponents_of_fit = _power_weights(fitted, sd, fits.residuals, is_positive[:, -2])
        takes_fit = left_by_fit < left / 2  # an input's are simpler, and are kept unless these are clearly better
        bases = (FITTED if is_fit else self.drivers[place] for place, is_fit in zip(places, takes_fit, strict=True))
        return list(map(_try_weights, bases, np.where(takes_fit, exponents_of_fit, exponents).tolist()))


@lru_cache(maxsize=256)  # thousands of groups may name the same one
def _name(driver: Driver) -> str:
    return {"fit": "the fitted value", "weight": "the weight"}[driver] if isinstance(driver, str) else write(driver)


def _power_weights(values: Floats, sd: Floats, residuals: Residuals, is_usable: Mask) -> tuple[Floats, Integers]:
    """The unevenness that weights of valuesᵏ would leave, and the whole k. Unless they help much, infinity and 0."""
    is_real, sizes = residuals.is_real, residuals.sizes
    logs, log_variances = (
        (each - (dot(each, is_real) / sizes)[:, None]) * is_real for each in (np.log(values), 2 * np.log(sd))
    )
    slope = dot(logs, log_variances) / dot(logs, logs)
    # Averaging over the models flattens the slope, and proportional noise, with k = -2, is the commonest kind.
    steepest = np.where(sizes >= _ROWS_FOR_A_FOURTH_POWER, 4, 2)
    exponents = -np.sign(slope) * np.choose(np.digitize(np.abs(slope), [0.5, 1.2, 3, 5]), [0, 1, 2, steepest, 0])
    rest = log_variances + exponents[:, None] * logs
    left = np.sqrt(dot(rest, rest) / dot(log_variances, log_variances))
    helps = is_usable & (np.ptp(values, axis=1) > 0) & (left < 0.75)
    return np.where(helps, np.maximum(left, 0.2), np.inf), np.where(helps, exponents, 0).astype(int)


@lru_cache(maxsize=256)
def _try_weights(base: Driver, exponent: int) -> str:
    if isinstance(base, str) or not exponent:
        return _BETTER_WEIGHTS
    raised = power(base, constant(abs(exponent)))
    return f"try --weights '{write(raised if exponent > 0 else over(ONE, raised))}'"


def noisy_groups() -> Cause:
    return Cause("unequal", "some groups are noisier than others", "weights for the groups would narrow them", True)


def in_groups(cause: Cause, label: str, others: int) -> Cause:
    groups = f"{label}, and {others:,} more" if others else label
    return cause._replace(seen=f"{cause.seen} [{groups}]")


def errors_notice(causes: Sequence[Cause], growth: float, *, is_applied: bool) -> list[Notice]:
    """What was seen, how far the errors grow for it, and what to try."""
    has_grown = growth >= _NOTABLE_GROWTH
    if not causes or not (has_grown or any(each.changes_predictions for each in causes)):
        return []
    seen = listing(list(dict.fromkeys(each.seen for each in causes)))
    seen = seen[0].upper() + seen[1:]
    times_larger = f"up to {_factor(growth)} times"
    if not is_applied:
        effect = f" Without --errors profile, they are {times_larger} as large." if has_grown else ""
        return [Notice("errors-classical", f"{seen}, which the textbook's errors do not allow for.{effect}")]
    effect = f"so the errors are {times_larger} the textbook's" if has_grown else "which the intervals allow for"
    chief = min(causes, key=lambda each: _FIRST_TO_MEND.index(each.kind))
    return [Notice("errors-widened", f"{seen}, {effect}; {chief.advice}.")]


def one_cluster(names: Sequence[str]) -> Notice:
    return Notice(
        "errors-classical",
        f"A single cluster settles {listing(names, most=3)}, wholly or in part, and cannot show how clusters differ. "
        "That part of the error takes its rows as independent, and may be far too small. More clusters would mend it.",
    )


def unmet_request(option: str, dof: int, fewest_dof: int) -> Notice:
    lack = f"{counted(fewest_dof, 'more row')} than coefficients, and this fit has {dof or 'none'} to spare"
    if dof >= fewest_dof:
        lack = "residuals that float64 can tell from rounding, and this fit has none"
    return Notice("errors-classical", f"{option} needs {lack}. The errors shown are the textbook's.")


def _factor(factor: float) -> str:
    return f"{factor:.1f}" if factor < 9.95 else f"{factor:,.0f}" if factor < 1e6 else f"{factor:.1e}"
