"""--calibration: the limits of decision, detection and quantitation, and each standard read back off the curve.

The limits follow from the prediction band, as in ISO 11843-2 and DIN 32645, so they serve any curve and any weights.
The detection limit is solved for, where DIN 32645 rounds it to twice the decision limit.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, Solved
from lsqfit.design.faults import BadRowsError
from lsqfit.design.problem import Problem
from lsqfit.errors import DataError, UsageError, listing, quoted
from lsqfit.expressions.evaluate import Points
from lsqfit.expressions.tree import column, leaves
from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.roots import bracketed_roots
from lsqfit.model.predictor import Predictor
from lsqfit.predicting.inverse import Inverter, Reaches
from lsqfit.results.base import Key, Notice
from lsqfit.results.calibration import LIMITS, Calibration, Standard

MAX_STANDARDS = 1000
_QUANTIFIABLE = 3  # an amount over the half-width of its interval; k in DIN 32645
_SEARCHED = 2 ** np.arange(-60, 10, 1 / 8)  # amounts, over the highest standard
_NUDGE = 1e-5  # relative, for the slope
_WEIGHT = "\0weight"  # no column has this name


class _ReadBack(NamedTuple):
    """Sums over the replicates of a standard. A miss is the amount found, less the true one."""

    rows: int
    misses: float
    squared_misses: float
    variances: float  # 1/w


def with_calibration(passes: Passes, solved: Solved) -> Solved:
    problem, predictors = passes.problem, solved.predictors()
    if not predictors:
        return solved
    _check(problem, next(iter(predictors.values())))
    standards = passes.without(solved.outliers).fold(partial(_read_back, predictors))

    def calibrated(batch: Batch) -> Batch:
        results, notices = [], {}
        for place, key in enumerate(batch.keys):
            if key in standards.failures:
                raise standards.failures[key]
            sums = dict(sorted(standards.values[key].items()))
            _refuse_too_many(problem.inputs[0], len(sums))
            limits, notices[place] = _limits(_AmountBand.of(problem, predictors[key], sums), problem.spec.level)
            results.append(Calibration(**limits, standards=tuple(_standard(*each) for each in sums.items())))
        limits_of_each = [{name: getattr(each, name) for name in LIMITS} for each in results]
        return batch._replace(limits=limits_of_each).with_figures(calibration=results).with_notices(notices)

    return solved.each(calibrated)


def _check(problem: Problem, predictor: Predictor) -> None:
    inputs, clock = [*predictor.inputs, *predictor.text_inputs], problem.request.clock
    if len(inputs) > 1 or predictor.levels or not predictor.inputs:
        read = listing(inputs) if len(inputs) > 1 else f"{listing(inputs)} as a category"
        raise UsageError(
            f"--calibration needs a curve of one amount, and this model reads {read}. "
            "For a curve for each plate or day, give --by."
        )
    if clock and inputs[0] in clock.columns:
        raise UsageError(f"--calibration needs amounts, and {quoted(inputs[0])} holds dates. Choose another -x.")
    if problem.model.kind == "dose-response" and problem.xs[0].is_column:
        raise UsageError(
            f"--calibration needs plain amounts, and dose-response takes {quoted(inputs[0])} for their logarithm. "
            "Give a column of plain amounts, with --model 4pl."
        )
    if problem.spec.family:
        raise UsageError(
            "--calibration is for measured readings, and does not go with --family. For large counts, give "
            "--sigma 'sqrt(fit)' instead."
        )
    if problem.spec.level <= 0.5:
        raise UsageError("--calibration needs a --level above 0.5, since its limits are one-sided.")


def _refuse_too_many(name: str, count: int) -> None:
    if count > MAX_STANDARDS:
        raise DataError(
            f"--calibration lists each standard, and {quoted(name)} has more than the limit of {MAX_STANDARDS:,} "
            "values. Choose the standards with --where."
        )


def _read_back(predictors: Mapping[Key, Predictor], key: Key, rows: Observations) -> dict[float, _ReadBack] | None:
    if key not in predictors:
        return None
    (name,) = predictors[key].inputs
    x = rows.block.numbers[name]
    if (x < 0).any():
        complaint = f"{quoted(name)} is negative, and --calibration needs plain amounts, with a blank at 0."
        raise BadRowsError(rows.block.places[x < 0], complaint)
    amounts, codes = np.unique(x + 0.0, return_inverse=True)  # -0 + 0 is 0
    _refuse_too_many(name, len(amounts))
    which, found = Inverter(predictors[key], name).roots(rows.y)
    # Where the curve turns, a reading has several solutions, and the standard's own is the nearest.
    order = np.lexsort((np.abs(found - x[which]), which))
    misses = found[order[np.unique(which[order], return_index=True)[1]]] - x
    sums = [np.bincount(codes, each).tolist() for each in (None, misses, misses**2, rows.sqrt_weights_or_ones**-2)]
    return dict(zip(amounts.tolist(), map(_ReadBack, *sums), strict=True))


def _standard(x: float, sums: _ReadBack) -> Standard:
    """The mean of only those replicates that the curve reaches would be biased, so there is none then."""
    rows, found = sums.rows, x + sums.misses / sums.rows
    if not math.isfinite(found):
        return Standard(x, rows, None, None, None)
    squares = max(sums.squared_misses - sums.misses**2 / rows, 0)
    cv = 100 * math.sqrt(squares / (rows - 1)) / abs(found) if x and found and rows > 1 else None
    return Standard(x, rows, found, 100 * found / x if x else None, cv)


class _AmountBand(NamedTuple):
    """The prediction band at any amount, on the scale that was fitted."""

    predictor: Predictor
    name: str
    known: Callable[[Floats], Mapping[str, Floats]]  # from amounts, the other columns that the weights read

    @staticmethod
    def of(problem: Problem, predictor: Predictor, standards: Mapping[float, _ReadBack]) -> "_AmountBand":
        """Weights in y are taken at the curve. Those from another column are interpolated between the standards."""
        (name,) = predictor.inputs
        weighting, y = predictor.weighting, problem.y.label
        if weighting is None or set(leaves("column", weighting.node) + leaves("label", weighting.node)) <= {name, y}:
            return _AmountBand(predictor, name, lambda x: {y: predictor.predict(Points({name: x}), 0.5)["fit"]})
        sigmas = [math.sqrt(each.variances / each.rows) for each in standards.values()]
        power = 1 if weighting.kind == "sigma" else -2
        weighted = predictor._replace(weighting=weighting._replace(node=column(_WEIGHT)))
        return _AmountBand(weighted, name, lambda x: {_WEIGHT: np.interp(x, list(standards), sigmas) ** power})

    def value(self, x: Floats) -> Floats:
        return self.predictor.estimate(Points({self.name: x})).value

    def reach(self, x: Floats, level: float) -> Floats:
        """Weights such as 1/x² make a blank noiseless. So below the standards, the noise is at least the lowest's."""
        lowest = self.predictor.inputs[self.name][0]
        x = np.append(x, lowest)
        _, of_curve, of_reading = Reaches.of(self.predictor, Points({**self.known(x), self.name: x}), level)
        return np.asarray(
            np.hypot(of_curve, np.where(x < lowest, np.fmax(of_reading, of_reading[-1]), of_reading))[:-1]
        )


def _limits(band: _AmountBand, level: float) -> tuple[dict[str, float | None], list[Notice]]:
    highest = band.predictor.inputs[band.name][1]
    one_sided = 2 * level - 1  # the level of an interval that leaves 1 - level on each side
    blank, top = band.value(np.array([0, highest]))
    if not np.isfinite(blank):
        text = (
            f"There are no limits, since the model as it is fitted has no value for a blank ({band.name} = 0). "
            "Fit a line or 4pl to the plain values, with --weights if the noise grows."
        )
        return dict.fromkeys(LIMITS), [Notice("no-limit", text)]
    critical = band.reach(np.zeros(1), one_sided)

    def past_critical(x: Floats) -> Floats:
        return np.asarray(np.sign(top - blank) * (band.value(x) - blank) - critical)

    def past_noise(x: Floats) -> Floats:
        x_times_slope = np.abs(band.value(x * (1 + _NUDGE)) - band.value(x * (1 - _NUDGE))) / (2 * _NUDGE)
        return np.asarray(x_times_slope - _QUANTIFIABLE * band.reach(x, level))

    def past_detection(x: Floats) -> Floats:
        return np.asarray(past_critical(x) - band.reach(x, one_sided))

    # A curve that starts flat and then steepens may be precise by its slope where it cannot yet be told from a blank.
    tests = (past_critical, past_detection, lambda x: np.minimum(past_noise(x), past_detection(x)))
    limits = {limit: _lowest_root(test, highest * _SEARCHED) for limit, test in zip(LIMITS, tests, strict=True)}
    if band.predictor.sd is None:  # there is a warning of that
        return limits, []
    unmet = [limit.removesuffix("_limit") for limit, x in limits.items() if x is None or x > highest]
    text = f"The noise is so large beside the curve that no standard reaches the limit of {listing(unmet)}."
    return limits, [Notice("no-limit", text)] if unmet else []


def _lowest_root(function: Callable[[Floats], Floats], grid: Floats) -> float | None:
    """Where it first reaches 0 from below."""
    is_reached = function(grid) >= 0
    if not is_reached.any():
        return None
    first = int(is_reached.argmax())
    if first == 0:  # as for a perfect fit
        return 0.0
    return float(bracketed_roots(lambda x, _: function(x), grid[[first - 1]], grid[[first]])[0])
