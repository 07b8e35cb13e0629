"""The quick tests of a fit's residuals, their limits and their figures.

Many fits, of any lengths, take them at once. Most pass, and need nothing more. The others are suspects, which
assessment.py looks into. It would have cleared the same fits, with the same figures.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsqfit.core.linearisation import StackedLinearisation
from lsqfit.core.solution import Batch
from lsqfit.design.problem import Problem
from lsqfit.expressions.write import write
from lsqfit.inference import diagnostics
from lsqfit.inference.diagnostics import Autocorrelation, Curvature, LackOfFit
from lsqfit.inference.residuals import Covariates, Residuals, dot, leverages, padded, taken
from lsqfit.inference.rows import FitRows, RowArranger, rows_of
from lsqfit.inference.series import NO_AXIS, Alignment, AxisTests, HeldRows, SeveralAlignments
from lsqfit.linalg.arrays import Floats, Integers, Mask, Objects
from lsqfit.linalg.distributions import f_ps

# The significance level of each test. With the test of unequal noise, they fail 2 or 3 clean fits in 100.
CURVE, LACK_OF_FIT, NEIGHBOURS, SCATTER = 0.003, 0.005, 0.01, 0.008
WITH_DRIFT = 0.006  # for neighbours and for drift alike, where there are enough rows to test both
OTHER = 0.002  # for an outlier, White's test, a trend or shared noise in time, and likeness in file order
IN_A_LONG_FIT = 4  # divides them all: a real pattern is plain there, and a false one would be multiplied

FEWEST_DOF = 3
_FEW_ROWS, _WORTH_A_LOOK = 24, 0.05  # below either, a fit's noise is modelled, to see whether it is unequal
_FEWEST_SCREENED, _CELLS = 8, 1 << 17  # single fits, and how many of their numbers are taken at once
_FILE = -2  # in place of an axis
_FIGURES = (
    *("sse", "dof"),  # without the blanks
    *("variance", "tested_dof"),  # about a fit to just the rows that were tested
    *("curve_f", "curve_p", "replicates_f", "between_dof", "within_dof"),
    *("axis", "durbin_watson", "neighbours_p", "drift_p", "unequal_p"),
)


class RowTests(NamedTuple):
    """Those that look at every row. The squares are in units of each fit's own scatter."""

    counts: Floats  # as in FitRows, but 0 for a row that is no evidence
    sse: Floats
    dof: Floats
    is_checked: Mask  # whether the fit has noise, and enough rows to show it
    squares: Floats  # e²/(1 - h)
    is_outlier: Mask
    outliers_share: Floats  # of the SSE
    loads: Floats  # the squared influence of each row on each estimate

    @staticmethod
    def of(problem: Problem, arranger: RowArranger, rows: FitRows, strictness: float) -> RowTests:
        response, (y, fitted, sqrt_weights, *_) = arranger.model.response, rows.covariates
        leverage = leverages(rows.influence)
        # A blank, where the curve is 0 whatever its parameters, is no evidence; nor is a bin that expects no count.
        is_informative = leverage > 1e-24 * leverage.max(axis=1, keepdims=True)
        if problem.weighs_by_fit and problem.spec.sigma:
            is_informative &= np.abs(response.inverse(fitted) * sqrt_weights / response.slope(fitted)) >= 1
        counts = rows.counts * is_informative
        sse, dof = dot(rows.values**2, counts), dot(1 - leverage, counts)
        observed = response.inverse(y)
        has_noise = ~diagnostics.is_rounding(observed, response.miss(observed, y - fitted)) & (sse > 0)
        values = rows.values * np.sqrt(dof / sse)[:, None]
        squares = diagnostics.own_variances(leverage, values) * (counts > 0)
        outliers = diagnostics.outliers(rows.influence, leverage, values, squares, counts, dof, OTHER / strictness)
        loads = (arranger.contrasts[rows.groups] @ rows.influence) ** 2
        return RowTests(counts, sse, dof, has_noise & (dof > FEWEST_DOF - 1e-6), squares, *outliers, loads)

    def white_p(self) -> Floats:
        return diagnostics.white_test(self.loads, self.squares, self.counts)


class Fits(NamedTuple):
    """Some fits of a batch, on the rows that are evidence of a pattern."""

    groups: Integers
    residuals: Residuals
    covariates: Covariates
    settings: Integers
    trial_columns: Floats

    @staticmethod
    def of(arranger: RowArranger, groups: Integers, residuals: Residuals, covariates: Covariates) -> Fits:
        """With one input, a polynomial is tried with two more degrees. For another curve, those are in the ranks."""
        settings, regressors = diagnostics.settings_of(covariates.inputs), arranger.regressors
        if len(regressors.nodes) > 1:
            columns = diagnostics.trial_products(covariates, len(regressors.numeric))
        else:
            x = covariates.inputs[:, 0] if arranger.model.degree is not None else settings.astype(float)
            columns = diagnostics.chebyshev_columns(x, range(residuals.rank, residuals.rank + 2))
        return Fits(groups, residuals, covariates, settings, columns)

    def aligned(self, arranger: RowArranger, may_use_x: Mask | bool = True) -> HeldRows:
        ranks_of_x = self.settings if len(arranger.regressors.nodes) == 1 else None
        return HeldRows.of(arranger.axes, self.covariates.positions, self.residuals.sizes, may_use_x, ranks_of_x)

    def may_be_unequal(self, glejser_p: Floats) -> Mask:
        """Whether the noise is worth modelling."""
        found: Mask = np.fmin.reduce(glejser_p, axis=1) < _WORTH_A_LOOK / self.covariates.inputs.shape[1]
        sizes = self.residuals.sizes
        if (is_short := (self.residuals.rank < sizes) & (sizes < _FEW_ROWS)).any():
            from lsqfit.inference.heteroscedasticity import has_a_hint

            short = taken(self, is_short)
            found[is_short] |= has_a_hint(short.residuals, short.covariates, glejser_p[is_short])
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


def screens(problem: Problem) -> bool:
    """Otherwise every fit is to get other errors, or has checks of its own."""
    return problem.spec.errors in ("auto", "profile") and not problem.family


def screened_stack(problem: Problem, batch: Batch, stacked: StackedLinearisation) -> tuple[Objects, Mask]:
    """The `CheckFigures` of the groups that pass, and which groups are suspects."""
    groups = np.arange(len(batch.keys))
    if not screens(problem):
        return CheckFigures.blank(len(groups)).values, np.ones(len(groups), bool)
    arranger = RowArranger.of(problem, batch)
    return _screened(problem, arranger, arranger.arrays(groups, stacked), [])


def with_singles_screened(problem: Problem, batches: Sequence[Batch]) -> list[Batch]:
    """Of the fits that were solved singly, those that pass get their figures, and let their rows go."""
    found, suspects, screened = list(batches), 0, 0
    singles = [place for place, batch in enumerate(batches) if batch.kept_rows and batch.rank[0]]
    if len(singles) < _FEWEST_SCREENED or not screens(problem):
        return found
    for places, arrangers, fits in _alike(problem, batches, singles):
        sd, contrasts = (np.concatenate(each) for each in zip(*((a.sd, a.contrasts) for a in arrangers), strict=True))
        arranger = arrangers[0]._replace(sd=sd, contrasts=contrasts)
        figures, is_suspect = _screened(problem, arranger, _stacked(fits), fits if fits[0].long else [])
        for each in np.flatnonzero(~is_suspect).tolist():
            found[places[each]] = batches[places[each]]._replace(check_figures=figures[each, None], kept_rows=None)
        suspects, screened = suspects + int(is_suspect.sum()), screened + len(places)
        if suspects > max(screened / 2, _FEWEST_SCREENED):  # they would take each test twice
            break
    return found


def _alike(
    problem: Problem, batches: Sequence[Batch], singles: Sequence[int]
) -> Iterator[tuple[list[int], list[RowArranger], list[FitRows]]]:
    """Some at a time, that have the same inputs and rank, and about as many rows."""
    waiting: dict[Any, tuple[list[int], list[RowArranger], list[FitRows]]] = defaultdict(lambda: ([], [], []))
    for place in singles:
        arranger = RowArranger.of(problem, batches[place])
        (rows,) = rows_of(batches[place], arranger)
        shape = arranger.contrasts.shape, rows.values.size.bit_length(), rows.long is None
        places, arrangers, fits = waiting[kind := (*shape, *arranger.regressors.nodes)]
        places.append(place)
        arrangers.append(arranger)
        fits.append(rows)
        if len(fits) * rows.influence.size >= _CELLS:
            yield waiting.pop(kind)
    yield from waiting.values()


def _stacked(fits: Sequence[FitRows]) -> FitRows:
    _, influence, values, covariates, counts, is_random, _ = zip(*fits, strict=True)
    stacked = Covariates(*(padded(each, repeats=True) for each in zip(*covariates, strict=True)))
    return FitRows(np.arange(len(fits)), padded(influence), padded(values), stacked, padded(counts), padded(is_random))


@np.errstate(all="ignore")
def _screened(problem: Problem, arranger: RowArranger, rows: FitRows, long: Sequence[FitRows]) -> tuple[Objects, Mask]:
    """`long` has the same fits one by one, if their rows are samples."""
    figures, groups, strictness = CheckFigures.blank(len(rows.groups)), rows.groups, IN_A_LONG_FIT if long else 1
    by_row = RowTests.of(problem, arranger, rows, strictness)
    is_suspect = (
        ~(arranger.is_resolved(rows) & by_row.is_checked)
        | (by_row.is_outlier | (by_row.counts < rows.counts)).any(axis=1)
        | (diagnostics.bonferroni(by_row.white_p()) * strictness < OTHER)
        | is_scattered(problem, arranger.sd, by_row.sse / by_row.dof, by_row.dof)
    )
    if long:
        rows = _stacked([each.on_rows(each.is_random) for each in long])
    fits = Fits.of(arranger, groups, residuals := rows.residuals(), rows.covariates)
    alignment: Alignment = (held := fits.aligned(arranger))
    if long:
        each_own = (
            own.aligned(arranger, held.take(at), by_row.sse[at], by_row.dof[at])
            for at, own in zip(groups[:, None], long, strict=True)
        )
        alignment = SeveralAlignments(list(each_own))
    tests, glejser_p = Tests.of(arranger, fits, alignment), diagnostics.glejser_p(residuals, fits.covariates)
    is_suspect |= tests.is_curved(strictness) | tests.lacks_fit(strictness) | tests.follows(strictness)
    is_suspect |= fits.may_be_unequal(glejser_p) | (residuals.sizes <= residuals.rank + 1)
    figures.put(groups, sse=by_row.sse, dof=by_row.dof)
    figures.record(fits, tests, glejser_p, alignment)
    if not problem.cluster and (is_new := ~is_in_file_order(fits, alignment)).any():
        found = diagnostics.autocorrelation(residuals)
        is_suspect |= is_new & are_alike(found, strictness)
        if long:
            first_rows = _stacked([each.long.first_rows for each in long if each.long])
            of_first = diagnostics.autocorrelation(first_rows.residuals())
            is_suspect |= is_new & are_alike(of_first, strictness)
            found = of_first._replace(drift_p=found.drift_p)
        if (has_no_axis := alignment.axis == NO_AXIS).any():
            is_fair = ~diagnostics.is_sorted_by_y(fits.covariates, residuals.sizes)
            figures.record_along_file(groups, found, is_fair & has_no_axis)
    figures.values[is_suspect] = np.nan
    return figures.values, is_suspect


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


class CheckFigures(NamedTuple):
    """The `checks` section and the scatter, with a record in `values` for each fit. NaN stands for no check."""

    values: Objects

    @staticmethod
    def blank(fits: int) -> CheckFigures:
        return CheckFigures(np.full(fits, np.nan, [(name, float) for name in _FIGURES]))

    def put(self, groups: Integers, **figures: Any) -> None:
        for name, values in figures.items():
            self.values[name][groups] = values

    def get(self, *names: str) -> Floats:
        return np.array([self.values[name] for name in names])

    def record(self, fits: Fits, tests: Tests, glejser_p: Floats, alignment: Alignment) -> None:
        groups, residuals, (curve, replicates, along) = fits.groups, fits.residuals, tests
        self.put(groups, variance=dot(residuals.values, residuals.values) / residuals.dof, tested_dof=residuals.dof)
        self.put(groups, curve_f=curve.f, curve_p=curve.p)
        self.put(
            groups, replicates_f=replicates.f, between_dof=replicates.between_dof, within_dof=replicates.within_dof
        )
        self._record_along(groups, alignment.of_neighbours(along.autocorrelation), alignment.axis)
        # The fitted value follows the inputs, and does not count as another test.
        count = np.maximum(np.isfinite(glejser_p).sum(axis=1) - 1, 1)
        self.put(groups, unequal_p=np.minimum(np.fmin.reduce(glejser_p, axis=1) * count, 1))

    def record_along_file(self, groups: Integers, found: Autocorrelation, is_wanted: Mask) -> None:
        self._record_along(groups[is_wanted], taken(found, is_wanted), _FILE)

    def _record_along(self, groups: Integers, found: Autocorrelation, axis: Integers | int) -> None:
        self.put(groups, durbin_watson=found.durbin_watson, neighbours_p=found.p, drift_p=found.drift_p, axis=axis)

    def columns(self, arranger: RowArranger) -> dict[str, Any]:
        durbin_watson, p, drift_p = along = self.get("durbin_watson", "neighbours_p", "drift_p")
        replicates = self.get("replicates_f", "between_dof", "within_dof")
        axis = np.where(np.isfinite(along).any(axis=0), self.values["axis"], NO_AXIS).astype(int)
        orders = np.array([*map(write, arranger.axes.nodes), "file", None], object)[axis]
        return {
            "curve": {"f": self.values["curve_f"], "p": self.values["curve_p"]},
            "lack_of_fit": {"f": replicates[0], "p": partial(f_ps, *replicates)},
            "correlation": {"durbin_watson": durbin_watson, "p": p, "order": orders},
            "drift": {"p": drift_p},
            "unequal_noise": {"p": self.values["unequal_p"]},
        }
