"""The quick tests of a fit's residuals, their limits and their figures.

A stack of groups of any lengths takes them all at once. Most groups pass, and need nothing more. The others are
suspects, which assessment.py takes one length at a time.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsqfit.core.linearisation import StackedLinearisation
from lsqfit.core.solution import Batch
from lsqfit.design.problem import Problem
from lsqfit.expressions.write import write
from lsqfit.inference import diagnostics
from lsqfit.inference.diagnostics import Autocorrelation, Curvature, LackOfFit
from lsqfit.inference.residuals import Covariates, Residuals, dot, leverages, of_like_size, taken
from lsqfit.inference.rows import FitRows, RowArranger
from lsqfit.inference.series import NO_AXIS, Alignment, AxisTests, HeldRows
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.linalg.distributions import f_ps

# The significance level of each test. With the test of unequal noise, they fail 2 or 3 clean fits in 100.
CURVE, LACK_OF_FIT, NEIGHBOURS, SCATTER = 0.003, 0.005, 0.01, 0.008
WITH_DRIFT = 0.006  # for neighbours and for drift alike, where there are enough rows to test both
OTHER = 0.002  # for an outlier, White's test, a trend or shared noise in time, and likeness in file order

FEWEST_DOF = 3
_FEW_ROWS, _WORTH_A_LOOK = 24, 0.05  # below either, a fit's noise is modelled, to see whether it is unequal
_FILE = -2  # in place of an axis


class Fits(NamedTuple):
    """Some fits of a batch, on the rows that are evidence of a pattern."""

    groups: Integers
    residuals: Residuals
    covariates: Covariates
    settings: Integers
    trial_columns: Floats

    @staticmethod
    def of(arranger: RowArranger, batch: Batch, groups: Integers, residuals: Residuals, covariates: Covariates) -> Fits:
        """With one input, a polynomial is tried with two more degrees. For another curve, those are in the ranks."""
        settings, regressors = diagnostics.settings_of(covariates.inputs), arranger.regressors
        if len(regressors.nodes) > 1:
            columns = diagnostics.trial_products(covariates, len(regressors.numeric))
        else:
            x = covariates.inputs[:, 0] if batch.model.degree is not None else settings.astype(float)
            columns = diagnostics.chebyshev_columns(x, range(residuals.rank, residuals.rank + 2))
        return Fits(groups, residuals, covariates, settings, columns)

    def aligned(self, arranger: RowArranger, may_use_x: Mask | bool = True) -> HeldRows:
        ranks_of_x = self.settings if len(arranger.regressors.nodes) == 1 else None
        return HeldRows.of(arranger.axes, self.covariates.positions, self.residuals.sizes, may_use_x, ranks_of_x)

    def may_be_unequal(self, glejser_p: Floats) -> Mask:
        """Whether the noise is worth modelling."""
        found: Mask = np.fmin.reduce(glejser_p, axis=1) < _WORTH_A_LOOK / self.covariates.inputs.shape[1]
        for size, alike in of_like_size(np.minimum(self.residuals.sizes, _FEW_ROWS)):
            if size < _FEW_ROWS:
                from lsqfit.inference.heteroscedasticity import has_a_hint

                residuals, covariates = taken(self.residuals, alike), taken(self.covariates, alike)
                found[alike] |= has_a_hint(residuals.first_rows(size), covariates.first_rows(size), glejser_p[alike])
        return found


class Tests(NamedTuple):
    curve: Curvature
    lack_of_fit: LackOfFit
    along: AxisTests

    @staticmethod
    def of(arranger: RowArranger, fits: Fits, alignment: Alignment) -> Tests:
        """Along x, a bend does the work of the test for a trend."""
        each_series, is_along_x = alignment.each_series(fits.residuals), arranger.is_along_x(alignment.axis)
        return Tests(
            diagnostics.curvature(fits.residuals, fits.trial_columns),
            diagnostics.lack_of_fit(fits.residuals, fits.settings),
            AxisTests.of(each_series, may_trend=~is_along_x),
        )

    def is_curved(self, strictness: float) -> Mask:
        is_tested_twice = np.isfinite(self.along.autocorrelation.drift_p)  # a bend is a drift too
        return np.asarray(self.curve.p * np.where(is_tested_twice, 3, 1) * strictness < CURVE)

    def lacks_fit(self, strictness: float) -> Mask:
        return np.asarray(self.lack_of_fit.p * strictness < LACK_OF_FIT)

    def is_autocorrelated(self, strictness: float) -> Mask:
        _, p, drift_p, _ = self.along.autocorrelation
        limit = np.where(np.isnan(drift_p), NEIGHBOURS, WITH_DRIFT)
        return np.asarray((p * strictness < limit) | (drift_p * strictness < WITH_DRIFT))

    def follows(self, strictness: float) -> Mask:
        """Whether the residuals follow each other along the axis, share noise at its times, or have a trend in it."""
        return self.is_autocorrelated(strictness) | (
            np.fmin(self.along.shared_p, self.along.trend_p) * strictness < OTHER
        )


@np.errstate(all="ignore")
def screened(problem: Problem, batch: Batch, stacked: StackedLinearisation) -> tuple[Floats, Mask]:
    """The `CheckFigures` of the groups that pass, and which groups are suspects."""
    figures, groups = CheckFigures.blank(len(batch.keys)), np.arange(len(batch.keys))
    if problem.spec.errors not in ("auto", "profile"):  # every group is to get other errors
        return figures.values, np.ones(len(groups), bool)
    arranger = RowArranger.of(problem, batch)
    rows = arranger.arrays(groups, stacked)
    is_suspect = _has_odd_rows(arranger, rows, batch) | is_scattered(problem, arranger.sd, 1, batch.dof * 1.0)
    residuals = Residuals.of_whole_fits(rows.influence, rows.values, rows.covariates.sqrt_weights * rows.counts)
    fits = Fits.of(arranger, batch, groups, residuals, rows.covariates)
    alignment = fits.aligned(arranger)
    tests, glejser_p = Tests.of(arranger, fits, alignment), diagnostics.glejser_p(residuals, fits.covariates)
    is_suspect |= tests.is_curved(1) | tests.lacks_fit(1) | tests.follows(1) | fits.may_be_unequal(glejser_p)
    figures.record(groups, tests, glejser_p, alignment)
    if (is_new := ~is_in_file_order(fits, alignment)).any():
        found = diagnostics.autocorrelation(taken(residuals, is_new))
        is_suspect[is_new] |= are_alike(found, 1)
        if (has_no_axis := alignment.axis == NO_AXIS).any():
            is_fair = ~diagnostics.is_sorted_by_y(taken(fits.covariates, is_new), residuals.sizes[is_new])
            figures.record_along_file(groups[is_new], found, is_fair & has_no_axis[is_new])
    figures.values[is_suspect] = np.nan
    return figures.values, is_suspect


def _has_odd_rows(arranger: RowArranger, rows: FitRows, batch: Batch) -> Mask:
    """Blanks, outliers, or rows that carry an estimate and are noisy. So too, for a fit that is not to be checked."""
    leverage, dof, y = leverages(rows.influence), batch.dof * 1.0, rows.covariates.y
    squares = diagnostics.own_variances(leverage, rows.values) * rows.counts
    is_outlier, _ = diagnostics.outliers(rows.influence, leverage, rows.values, rows.counts, dof, OTHER)
    white_p = diagnostics.white_test((arranger.contrasts @ rows.influence) ** 2, squares, rows.counts)
    return np.asarray(
        (dof < FEWEST_DOF)
        | diagnostics.is_rounding(y, y - rows.covariates.fitted)
        | (dot(diagnostics.is_informative(leverage), rows.counts) < batch.rows)
        | is_outlier.any(axis=1)
        | (diagnostics.bonferroni(white_p) < OTHER)
    )


def is_scattered(problem: Problem, sd: Floats, variances: Floats | float, dof: Floats) -> Mask:
    """Whether each fit's residuals are larger than its σ allow. Their `variances` are in units of its residual SD."""
    if not problem.has_absolute_errors:
        return np.zeros(len(sd), bool)
    return np.asarray((diagnostics.chi2_tail(variances * sd**2, np.where(dof > 0.5, dof, np.nan)) < SCATTER) & (sd > 1))


def is_in_file_order(fits: Fits, alignment: Alignment) -> Mask:
    """Whether the file is sorted along the axis, up or down."""
    steps, gaps = np.diff(fits.covariates.positions), fits.residuals.sizes[:, None] - 1
    is_sorted = ((steps > 0).sum(axis=2) == gaps) | ((steps < 0).sum(axis=2) == gaps)
    return np.column_stack([is_sorted, np.zeros(len(steps), bool)])[np.arange(len(steps)), alignment.axis]


def are_alike(in_file_order: Autocorrelation, strictness: float) -> Mask:
    return np.asarray(diagnostics.bonferroni(np.array([in_file_order.p, in_file_order.drift_p])) * strictness < OTHER)


class CheckFigures:
    """The `checks` section, with a row of `values` for each fit. A figure is NaN until its check has been made."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self._curve, self._replicates, self._along, (self._axis, self._unequal_p) = np.split(values.T, [2, 5, 8])

    @staticmethod
    def blank(fits: int) -> CheckFigures:
        return CheckFigures(np.full((fits, 10), np.nan))

    def record(self, groups: Integers, tests: Tests, glejser_p: Floats, alignment: Alignment) -> None:
        self._curve[:, groups] = tests.curve[:2]
        self._replicates[:, groups] = tests.lack_of_fit.f, *tests.lack_of_fit[2:4]
        self._along[:, groups] = alignment.of_neighbours(tests.along.autocorrelation)[:3]
        self._axis[groups] = alignment.axis
        # The fitted value follows the inputs, and does not count as another test.
        count = np.maximum(np.isfinite(glejser_p).sum(axis=1) - 1, 1)
        self._unequal_p[groups] = np.minimum(np.fmin.reduce(glejser_p, axis=1) * count, 1)

    def record_along_file(self, groups: Integers, found: Autocorrelation, is_wanted: Mask) -> None:
        self._along[:, groups[is_wanted]], self._axis[groups[is_wanted]] = taken(found, is_wanted)[:3], _FILE

    def columns(self, arranger: RowArranger) -> dict[str, Any]:
        axis = np.where(np.isfinite(self._along).any(axis=0), self._axis, NO_AXIS).astype(int)
        orders = np.array([*map(write, arranger.axes.nodes), "file", None], object)[axis]
        return {
            "curve": {"f": self._curve[0], "p": self._curve[1]},
            "lack_of_fit": {"f": self._replicates[0], "p": partial(f_ps, *self._replicates)},
            "correlation": {"durbin_watson": self._along[0], "p": self._along[1], "order": orders},
            "drift": {"p": self._along[2]},
            "unequal_noise": {"p": self._unequal_p},
        }
