"""Say what a check saw, and what to try."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from lsqfit.expressions.tree import ONE, Node, constant, over, power
from lsqfit.expressions.write import write
from lsqfit.fitting.forms import Formula, Linear
from lsqfit.fitting.problem import FITTED, Problem
from lsqfit.fitting.uncertainty.checks import trial_terms
from lsqfit.fitting.uncertainty.residuals import Order
from lsqfit.fitting.uncertainty.rows import inputs_of
from lsqfit.fitting.uncertainty.unequal import NoiseTable
from lsqfit.models.noise import Driver
from lsqfit.numerics.arrays import Floats
from lsqfit.options import MAX_DEGREE


class Cause(NamedTuple):
    kind: str  # for the result's `errors`
    seen: str
    advice: str
    poor_fit: str | None = None  # a warning of its own, if the model is at fault


_LOOK_FOR_A_TREND = "--plot shows whether the model lacks a trend or a cycle"
DRIFT = Cause("correlated", "the residuals drift in file order", _LOOK_FOR_A_TREND)


class Wording:
    """For the fits of one model."""

    def __init__(self, problem: Problem, model: Linear | Formula) -> None:
        self._problem, self._model, self._inputs = problem, model, inputs_of(model)
        self.drivers: list[Driver] = [*self._inputs, "fit", "weight"]
        self.missed_curve = cache(self._missed_curve)

    def _missed_curve(self, term: int) -> Cause:
        model, spec = self._model, self._problem.spec
        along, advice = f" along {write(self._inputs[0])}", "look at them with --plot, and try another --model"
        if isinstance(model, Linear) and model.degree is not None and len(model.design.terms) == 1:
            if model.kind == "origin" or spec.through_origin:
                advice = "try a fit with an intercept, or a higher --degree"
            elif not spec.fix and (degree := model.degree + 1 + term) <= MAX_DEGREE:
                advice = f"try --degree {degree}{' in place of --model' * (spec.model not in (None, 'poly'))}"
        elif len(self._inputs) > 1:
            factors = (
                trial_terms(len(self._inputs))[term]
                if isinstance(model, Linear) and len(model.design.terms) > 1
                else ()
            )
            names = [write(self._inputs[each]) for each in dict.fromkeys(factors)]
            along = f" along {' and '.join(names) or 'the fitted value'}"
            if names:
                advice = f"try a model with the term {'*'.join(names) if names[1:] else f'{names[0]}^{len(factors)}'}"
        poor_fit = f"The residuals bend{along}, so the model misses a curve: {advice}."
        return Cause("missed-curve", "the model misses a curve", "a better model would narrow them", poor_fit)

    def lack_of_fit(self, f: float) -> Cause:
        poor_fit = (
            f"Replicates agree with each other better than with the curve (lack of fit, F = {f:.3g}): "
            "try another model, unless each set of them was prepared or measured together."
        )
        return Cause(
            "correlated", "replicates share their errors", "more distinct settings would narrow them", poor_fit
        )

    def correlated(self, order: Order, excess: float) -> Cause:
        along = f"along {_name('fit' if isinstance(order.along, str) else self._inputs[order.along])}"
        along = "in file order" if order.along == "file" else along
        seen = (
            f"neighbouring residuals {along} are correlated ({min(excess, 0.99):.2f})"
            if excess > 0.1
            else f"the residuals drift {along}"
        )
        return Cause("correlated", seen, _LOOK_FOR_A_TREND)

    def unequal(self, table: NoiseTable, inputs: Floats, fitted: Floats, roots: Floats) -> Cause:
        driver, values = self.drivers[table.driver], [*inputs, fitted, roots][table.driver]
        sd = np.interp(values, table.at, table.sd)
        if len(inputs) == 1 and driver == "fit":
            driver, values = self._inputs[0], inputs[0]
        ratio, ends = sd.max() / sd.min(), sd[values.argmax()] / sd[values.argmin()]
        trend = "grows" if ends > ratio**0.7 else "falls" if ends < ratio**-0.7 else "varies"
        left = "that the weights leave " * bool(self._problem.weighting)
        seen = f"the noise {left}{trend} with {_name(driver)} (by a factor of {factor_text(ratio)})"
        return Cause("unequal", seen, self._better_weights(driver, values, sd, fitted))

    def _better_weights(self, driver: Driver, values: Floats, sd: Floats, fitted: Floats) -> str:
        if self._problem.weighting:
            return f"check --{self._problem.weighting.kind}"
        if self._model.logged:
            is_steady_in_y = np.ptp(np.log(sd) + fitted) < np.ptp(np.log(sd))
            if is_steady_in_y:
                return "try --direct, which fits y and not its logarithm"
        else:
            drivers = [(FITTED, fitted)] if isinstance(driver, str) else [(driver, values), (FITTED, fitted)]
            if options := list(filter(None, (_power_weights(*each, sd) for each in drivers))):
                # The input's are simpler, and are kept unless the others are clearly better.
                _, weights = options[-1] if options[-1][0] < options[0][0] / 2 else options[0]
                return f"try --weights '{write(weights)}'"
        return "--weights or --sigma that follow the noise would narrow them"


def _name(driver: Driver) -> str:
    return {"fit": "the fitted value", "weight": "the weight"}[driver] if isinstance(driver, str) else write(driver)


def _power_weights(driver: Node, values: Floats, sd: Floats) -> tuple[float, Node] | None:
    """1/driver^k for a whole k, with the unevenness that it leaves; if all rows get a weight, and it helps much."""
    if values.min() <= 0 or "'" in write(driver):
        return None
    logs, log_variances = np.log(values) - np.log(values).mean(), 2 * np.log(sd)
    exponent = np.round(1.15 * (logs @ log_variances) / (logs @ logs))  # averaging over shapes flattens the slope
    left = float(np.std(log_variances - exponent * logs) / np.std(log_variances))
    if not (0 < abs(exponent) <= 4 and left < 0.7):
        return None
    raised = power(driver, constant(int(abs(exponent))))
    return max(left, 0.2), over(ONE, raised) if exponent > 0 else raised


def scatter(excess: float) -> Cause:
    return Cause("scatter", f"the scatter is {factor_text(excess)} times what --sigma allows", "check the σ values")


def factor_text(factor: float) -> str:
    return f"{factor:.1f}" if factor < 9.95 else f"{factor:,.0f}" if factor < 1e6 else f"{factor:.1e}"
