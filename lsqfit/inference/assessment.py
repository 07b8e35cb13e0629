"""Run the diagnostics on linearised fits, and reach a diagnosis for each that fails one.

Every fit gets the quick tests of screening.py, and only the suspects are modelled. Unequal noise is taken out before
the verdict, because a few rows of large noise can pass for any other pattern.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch
from lsqfit.inference import diagnostics
from lsqfit.inference.diagnostics import Autocorrelation
from lsqfit.inference.residuals import Residuals, dot, leverages, taken
from lsqfit.inference.rows import FitRows, RowArranger, rows_of
from lsqfit.inference.screening import (
    CURVE,
    IN_A_LONG_FIT,
    LACK_OF_FIT,
    OTHER,
    CheckFigures,
    Fits,
    RowTests,
    Tests,
    are_alike,
    is_in_file_order,
    is_scattered,
)
from lsqfit.inference.series import NO_AXIS, Correlated, FullAlignment, Series
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.model.predictor import Noise
from lsqfit.read.threads import in_order
from lsqfit.results.base import Notice

if TYPE_CHECKING:
    from lsqfit.inference.heteroscedasticity import NoiseTable, VarianceFit
    from lsqfit.inference.messages import Cause, Wording

_ROWS_TO_SPARE_ONE = 100  # from here, unequal noise is plain without its largest residual
_CURVE_DESPITE_NOISE = 1e-4  # strict, because the noise has been fitted to the same residuals
_PLAIN_CURVE = 0.8  # a term that removes this share of the SSE is no accident of correlated noise
_MATERIAL_ERROR = 1.3  # a factor below which a sure finding is not worth a word
_DOMINANT = 0.75  # a few rows that hold this share of the SSE are named for that alone


class Diagnosis:
    """Of one fit. Any cause calls for the sandwich, unless the fit is a series."""

    def __init__(self) -> None:
        self.causes: list[Cause] = []
        self.notices: list[Notice] = []  # that change no figure
        self.series: Correlated | None = None  # as a batch of one
        self.noise: Noise | None = None  # of a new reading, over the residual SD

    def has(self, kind: str) -> bool:
        return any(cause.kind == kind for cause in self.causes)


class Assessment:
    """Of the fits of one batch. `strictness` divides every limit, where many fits must pass as one."""

    def __init__(self, passes: Passes, batch: Batch, strictness: float = 1) -> None:
        self.batch, self._problem, self._dataset = batch, passes.problem, passes.dataset
        self.diagnoses: dict[int, Diagnosis] = defaultdict(Diagnosis)  # by place in the batch
        self._arranger, figures = RowArranger.of(passes.problem, batch), batch.check_figures
        self.figures = CheckFigures.blank(len(batch.keys)) if figures is None else CheckFigures(figures.copy())
        self.excess = self._arranger.sd.copy()  # the scatter, as a multiple of what given σ or a family allow
        self._strictness = self._least_strictness = strictness
        self.contrasts = self._arranger.contrasts
        check = np.errstate(all="ignore")(self._check)  # each thread has its own setting
        list(in_order((partial(check, rows) for rows in self.each_rows()), passes.dataset.reading.jobs))

    def each_rows(self) -> Iterator[FitRows]:
        """Of the fits that have residuals, unless the quick tests have cleared them already."""
        for rows in rows_of(self.batch, self._arranger) if self.batch.rank[0] else ():
            if (is_resolved := self._arranger.is_resolved(rows)).any():
                yield taken(rows, is_resolved)

    def checked_batch(self) -> Batch:
        """With the checks' figures, and the warnings that change no other figure."""
        batch = self.batch._replace(errors=self.batch.errors._replace(checks=self.figures.columns(self._arranger)))
        return batch.with_notices({place: each.notices for place, each in self.diagnoses.items()})

    def _check(self, rows: FitRows) -> None:
        self._set_strictness(rows)
        by_row = RowTests.of(self._problem, self._arranger, rows, self._strictness)
        self.figures.put(rows.groups, sse=by_row.sse, dof=by_row.dof)
        if not by_row.is_checked.any():
            return
        rows, by_row = taken(rows, by_row.is_checked), taken(by_row, by_row.is_checked)
        counts, sse, dof, _, squares, is_outlier, share, loads = by_row
        # A typo can pass for a curve or for unequal noise, so the patterns are sought without it.
        is_apart = is_outlier & self._stands_apart(rows, is_outlier, share)[:, None]
        is_used = (counts > 0) & rows.is_random & ~is_apart & (1 - share > diagnostics.NO_NOISE)[:, None]
        if (has_rows := is_used.sum(axis=1) > rows.influence.shape[1] + 1).any():
            self._find_patterns(taken(rows, has_rows), is_used[has_rows], sse[has_rows], dof[has_rows])
        for fit in np.flatnonzero(is_outlier.any(axis=1)).tolist():
            known = self.diagnoses.get(int(rows.groups[fit]))
            if is_apart[fit].any() or (known and known.has("unequal")):
                own = taken(rows, np.array([fit]))
                self._name_outliers(own, loads[fit], squares[fit], dof[fit], is_apart[fit], share[fit])
        p = by_row.white_p()
        for fit in np.flatnonzero(self._fails(diagnostics.bonferroni(p), OTHER)).tolist():
            diagnosis = self.diagnoses[int(rows.groups[fit])]
            if not diagnosis.causes:
                diagnosis.causes.append(self.wording.noisy_rows(int(np.nanargmin(p[:, fit]))))

    def is_scattered(self) -> Mask:
        """Whether each fit's residuals are larger than its σ allow."""
        sse, dof = self.figures.get("sse", "dof")
        return is_scattered(self._problem, self._arranger.sd, sse / dof, dof)

    @cached_property
    def wording(self) -> Wording:
        """Loaded on need, since most fits pass."""
        from lsqfit.inference.messages import Wording

        return Wording(self._problem, self.batch, self._arranger.regressors)

    def _set_strictness(self, rows: FitRows) -> None:
        self._strictness = self._least_strictness * (IN_A_LONG_FIT if rows.long else 1)

    def _fails(self, p: Floats, limit: Floats | float) -> Mask:
        return np.asarray(p * self._strictness < limit)

    @staticmethod
    def _stands_apart(rows: FitRows, is_outlier: Mask, share: Floats) -> Mask:
        """Whether each fit has outliers that unequal noise does not explain."""
        found = np.asarray(is_outlier.any(axis=1))
        if not (is_doubtful := found & (rows.counts.sum(axis=1) < _ROWS_TO_SPARE_ONE)).any():
            return found
        from lsqfit.inference.heteroscedasticity import explains_outliers

        rows, is_outlier, share = taken(rows, is_doubtful), is_outlier[is_doubtful], share[is_doubtful]
        count = is_outlier.sum(axis=1)
        # Among a y that is otherwise constant, a few other values are what was measured, such as rare events.
        rest = np.where(is_outlier | (rows.counts == 0), np.nan, rows.covariates.y)
        is_rare = (count > 1) & (np.nanmin(rest, axis=1) == np.nanmax(rest, axis=1))
        found[is_doubtful] = ~(is_rare | explains_outliers(rows.residuals(), rows.covariates, count, share))
        return found

    def _find_patterns(self, rows: FitRows, is_used: Mask, sse: Floats, dof: Floats) -> None:
        used, rows_per_sampled = rows.on_rows(is_used), float(rows.counts.sum() / is_used.sum()) if rows.long else 1.0
        residuals, covariates = used.residuals(rows_per_sampled), used.covariates
        fits = Fits.of(self._arranger, rows.groups, residuals, covariates)
        alignment = self._aligned(rows, fits, sse, dof)
        tests, glejser_p = Tests.of(self._arranger, fits, alignment), diagnostics.glejser_p(residuals, covariates)
        self.figures.record(fits, tests, glejser_p, alignment)
        is_left = ~self._judged_as_unequal(rows, fits, alignment, tests, glejser_p)
        if is_left.any():
            self._judge(taken(fits, is_left), alignment.take(is_left), taken(tests, is_left))
        if not self._problem.cluster:
            self._look_along_the_file(rows, fits, alignment, rows_per_sampled)

    def _aligned(self, rows: FitRows, fits: Fits, sse: Floats, dof: Floats) -> FullAlignment:
        arranger = self._arranger
        found = rows.aligned(arranger, fits.aligned(arranger), sse, dof)
        if arranger.axes.file and arranger.axes.x:  # which takes the place of an x that is no axis
            may_use_x = (found.axis != NO_AXIS) & (~found.is_uneven | found.shows_memory(fits.residuals))
            return rows.aligned(arranger, fits.aligned(arranger, may_use_x), sse, dof)
        return found

    def _judged_as_unequal(
        self, rows: FitRows, fits: Fits, alignment: FullAlignment, tests: Tests, glejser_p: Floats
    ) -> Mask:
        """Find the fits whose noise is unequal, and judge those on their whitened residuals."""
        inputs, is_unequal = fits.covariates.inputs.shape[1], np.zeros(len(fits.groups), bool)
        if (is_curved := tests.is_curved(self._strictness)).any():  # a bend makes the residuals large at its ends
            curved = _about_the_bend(taken(fits, is_curved), tests.curve.term[is_curved])
            glejser_p = glejser_p.copy()
            glejser_p[is_curved] = diagnostics.glejser_p(curved, taken(fits.covariates, is_curved))
        if not len(chosen := np.flatnonzero(fits.may_be_unequal(glejser_p))):
            return is_unequal
        from lsqfit.inference.heteroscedasticity import tempering_of

        model = self._variance_fit(taken(fits, chosen), taken(tests, chosen), glejser_p[chosen])
        is_likely = model.is_convincing(1.0, inputs * self._strictness)
        if not is_likely.any():
            return is_unequal
        chosen, model = chosen[is_likely], taken(model, is_likely)
        fits, alignment, variances = taken(fits, chosen), alignment.take(chosen), model.variances()
        whitened = fits._replace(residuals=fits.residuals.whitened(variances))
        tests = Tests.of(self._arranger, whitened, alignment)
        memory = np.where(tests.is_autocorrelated(self._strictness), tests.along.autocorrelation.excess, 0)
        memory = np.fmax(memory, tests.is_curved(self._strictness) * tests.curve.share)
        tempering = tempering_of(whitened.residuals, memory, glejser_p[chosen])
        if (is_real := model.is_convincing(tempering, inputs * self._strictness)).any():
            table = taken(model, is_real).table(taken(fits.residuals, is_real), variances[is_real], tempering[is_real])
            self._note_unequal(taken(rows, chosen[is_real]), taken(fits, is_real), table)
            self._judge(taken(whitened, is_real), alignment.take(is_real), taken(tests, is_real))
        is_unequal[chosen[is_real]] = True
        return is_unequal

    def _variance_fit(self, fits: Fits, tests: Tests, glejser_p: Floats) -> VarianceFit:
        """A missed curve and unequal noise can each pass for the other. Where both show, both are fitted."""
        from lsqfit.inference.heteroscedasticity import VarianceFit

        found = VarianceFit.of(fits.residuals, fits.covariates, glejser_p)
        if len(places := np.flatnonzero(tests.is_curved(self._strictness))):
            curved = taken(fits, places)
            beside = VarianceFit.of(
                _about_the_bend(curved, tests.curve.term[places]), curved.covariates, glejser_p[places]
            )
            whitened = curved.residuals.whitened(beside.variances())
            is_real = diagnostics.curvature(whitened, curved.trial_columns).p < _CURVE_DESPITE_NOISE
            found.put(places[is_real], taken(beside, is_real))
        return found

    def _note_unequal(self, rows: FitRows, fits: Fits, table: NoiseTable) -> None:
        is_positive = np.column_stack([each.min(axis=1) > 0 for each in diagnostics.drivers_of(rows.covariates)])
        causes = self.wording.unequal(table, fits, is_positive)
        for group, cause, driver, at, sd, dof in zip(fits.groups.tolist(), causes, *table, strict=True):
            self.diagnoses[group].noise = Noise(self.wording.drivers[driver], at, sd, max(round(dof), 1))
            self.diagnoses[group].causes.append(cause)

    def _judge(self, fits: Fits, alignment: FullAlignment, tests: Tests) -> None:
        """The rule: rows are a series if they have an axis, and their residuals follow each other or bend along it."""
        axes, along = self._arranger.axes, tests.along
        is_curved, lacks_fit = tests.is_curved(self._strictness), tests.lacks_fit(self._strictness)
        follows = tests.follows(self._strictness) | (is_curved & self._arranger.is_along_x(alignment.axis))
        is_series = (follows | bool(axes.file)) & np.isfinite(along.autocorrelation.durbin_watson)
        if len(doubtful := np.flatnonzero(is_series & alignment.is_uneven)):
            is_series[doubtful] = alignment.take(doubtful).shows_memory(taken(fits.residuals, doubtful))
        if len(chosen := np.flatnonzero(is_series)):
            for alike, found in alignment.take(chosen).correlated(taken(fits.residuals, chosen)):
                for place, group in enumerate(fits.groups[chosen[alike]].tolist()):
                    self._note_series(self.diagnoses[group], Correlated(*(each[place, None] for each in found)))
            is_curved &= ~is_series | _stands_out(tests, lacks_fit)
        for fit in np.flatnonzero(is_curved | lacks_fit | follows).tolist():
            diagnosis, wording = self.diagnoses[int(fits.groups[fit])], self.wording
            if is_curved[fit]:
                diagnosis.notices.append(wording.missed_curve(int(tests.curve.term[fit])))
            elif follows[fit] and not is_series[fit]:
                diagnosis.notices.append(wording.waves(axes.nodes[alignment.axis[fit]]))
            if is_curved[fit] or (follows[fit] and not is_series[fit]):
                diagnosis.causes.append(wording.misfit)
            if is_series[fit] and follows[fit]:
                excess = float(alignment.of_neighbours(along.autocorrelation).excess[fit])
                diagnosis.causes.append(wording.correlated(axes.nodes[alignment.axis[fit]], excess))
            elif lacks_fit[fit]:
                self._note_replicates(diagnosis, taken(tests, np.array([fit])), is_curved=bool(is_curved[fit]))

    @staticmethod
    def _note_series(diagnosis: Diagnosis, found: Correlated) -> None:
        """A new reading has the variance that the fit took for signal, too."""
        factor, dof = max(float(found.variance[0]), 1) ** 0.5, max(round(found.variance_dof[0]), 1)
        noise = diagnosis.noise or Noise.constant(1.0, dof)
        diagnosis.series = found
        diagnosis.noise = noise._replace(factors=noise.factors * factor, dof=min(dof, noise.dof or dof))

    def _note_replicates(self, diagnosis: Diagnosis, tests: Tests, *, is_curved: bool) -> None:
        f, _, between_dof, within_dof, share = (float(each[0]) for each in tests.lack_of_fit)
        if not is_curved:
            diagnosis.notices.append(self.wording.lack_of_fit(f))
        # If replicates share their noise, their means are the rows. A curve that has been named may be all there is.
        left = share - float(tests.curve.share[0]) * is_curved
        left_dof = between_dof - is_curved
        if left_dof < 1 or self._problem.cluster or self._arranger.axes.file:
            return
        p = diagnostics.beta_tail(np.array([left / (left + 1 - share)]), left_dof / 2, within_dof / 2)
        factor = (left / left_dof * (between_dof + within_dof)) ** 0.5
        if self._fails(p, LACK_OF_FIT)[0] and factor >= _MATERIAL_ERROR:
            diagnosis.notices.append(self.wording.rows_alike("Replicates", factor, has_axis=False))

    def _look_along_the_file(
        self, rows: FitRows, fits: Fits, alignment: FullAlignment, rows_per_sampled: float
    ) -> None:
        """Likeness here changes no figure, since the file may merely have been sorted."""
        if not (is_new := ~is_in_file_order(fits, alignment)).any():
            return
        fits = taken(fits, is_new)
        has_axis = ((alignment.axis != NO_AXIS) & ~alignment.is_uneven)[is_new].tolist()
        is_fair = ~diagnostics.is_sorted_by_y(fits.covariates, fits.residuals.sizes)
        found = diagnostics.autocorrelation(fits.residuals)
        factors = self._factors_if_correlated(fits.groups, fits.residuals, found, is_fair, rows_per_sampled)
        if rows.long and is_fair[0]:
            _, influence, values, covariates, *_ = rows.long.first_rows
            scale = np.sqrt(rows.counts.sum() / values.size)
            first = Residuals.of(influence * scale, values / np.std(values), covariates.sqrt_weights)
            of_first = diagnostics.autocorrelation(first)
            factors = np.fmax(factors, self._factors_if_correlated(fits.groups, first, of_first, is_fair, 1))
            found = of_first._replace(drift_p=found.drift_p)  # a sample shows a drift, but has no neighbours
        self.figures.record_along_file(fits.groups, found, is_fair & (alignment.axis[is_new] == NO_AXIS))
        for fit in np.flatnonzero(factors >= _MATERIAL_ERROR).tolist():
            diagnosis, steps = self.diagnoses[int(fits.groups[fit])], np.diff(fits.covariates.inputs[fit])
            # In a file that is sorted by an input, neighbours are alike through any misfit that has been named.
            is_explained = bool(diagnosis.notices) and ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)).any()
            is_said = diagnosis.has("correlated") or any(each.code == "rows-alike" for each in diagnosis.notices)
            if not (is_said or is_explained):
                notice = self.wording.rows_alike("Neighbours in the file", float(factors[fit]), has_axis[fit])
                diagnosis.notices.append(notice)

    def _factors_if_correlated(
        self, groups: Integers, residuals: Residuals, found: Autocorrelation, is_fair: Mask, rows_per_sampled: float
    ) -> Floats:
        """By how much an error would grow, at most. A sample's rows share their noise with those left out of it."""
        factors = np.ones(len(groups))
        is_alike = is_fair & are_alike(found, self._strictness)
        if is_alike.any():
            residuals = taken(residuals, is_alike)
            contrasts, influence = self.contrasts[groups[is_alike]], residuals.influence
            covariance = Correlated.of(Series.of_rows(residuals)).covariance
            ratios = dot(contrasts @ covariance, contrasts) / dot(contrasts @ influence, contrasts @ influence)
            factors[is_alike] = np.sqrt(1 + rows_per_sampled * np.maximum(np.fmax.reduce(ratios, axis=1) - 1, 0))
        return factors

    def _name_outliers(
        self, rows: FitRows, loads: Floats, squares: Floats, dof: Floats, is_apart: Mask, share: float
    ) -> None:
        """Those that move an estimate by more than its error, or that hold most of the SSE. `rows` is one fit."""
        group, (counts,), (leverage,) = int(rows.groups[0]), rows.counts, leverages(rows.influence)
        known = self.diagnoses.get(group) or Diagnosis()
        variances = np.ones(len(squares))
        if known.noise and known.has("unequal"):
            driver = diagnostics.drivers_of(rows.covariates)[self.wording.drivers.index(known.noise.driver)][0]
            variances = np.maximum(np.interp(driver, known.noise.at, known.noise.factors) ** 2, 1)
        found = np.flatnonzero(squares / variances > np.minimum(9, dof / 2))
        found = found[self._fails(diagnostics.outlier_p(squares[found] / variances[found], dof, counts.sum()), OTHER)]
        share_found = squares[found].sum() / dof
        if is_apart.sum() > 1:
            found, share_found = np.flatnonzero(is_apart), share
        # Where many rows scatter as widely, as those of a noisy level do, the sandwich's error is the one to beat.
        errors = np.maximum(loads @ (squares * counts) / 3, 1)
        moves = loads[:, found] * squares[found] / (1 - leverage[found]) / errors[:, None]
        is_dominant = len(found) <= diagnostics.MOST_OUTLIERS and share_found > _DOMINANT
        has_misfit = any(each.code == "poor-fit" for each in known.notices)  # whose ends are no typos
        named = found if is_dominant else found[(moves > 1).any(axis=0) & (not has_misfit)]
        if len(named):
            wording, places = self.wording, rows.covariates.places[0, named]
            moves = loads[:, named] * squares[named] / (1 - leverage[named])
            known.notices.append(wording.outliers(self._dataset, places, np.sqrt(moves.max(axis=1))))
            if not known.has("unequal"):
                known.causes.append(wording.outlier_cause())
            self.diagnoses[group] = known


def _about_the_bend(fits: Fits, terms: Integers) -> Residuals:
    return fits.residuals.with_column(fits.trial_columns[np.arange(len(terms)), terms])


def _stands_out(tests: Tests, lacks_fit: Mask) -> Mask:
    """Correlated noise bends too. In a series, a curve is named only if it stands out from what it leaves."""
    share, dof = np.minimum(tests.curve.share / tests.along.share, 0.999), tests.along.dof
    left = np.clip((tests.along.autocorrelation.excess - share) / (1 - share), 0, 0.999)
    f = (dof - 1) * share / (1 - share) * (1 - left) / (1 + left)
    # Neighbours understate a slow drift under white noise, so with any correlation left the limit is far stricter.
    is_clear = diagnostics.beta_tail(f / (f + dof), 0.5, dof / 2) < np.where(left > 2 / dof**0.5, 1e-6, CURVE)
    return np.asarray(
        is_clear | (lacks_fit & (tests.curve.share > tests.lack_of_fit.share / 2)) | (share > _PLAIN_CURVE)
    )
