"""The checks of a fit to counts. Residuals of low counts are skewed, and those of 0 and 1 have two values.

Tests for a bend or for correlation hold all the same. Those of the residuals' sizes do not, so a test of the dispersion
takes their place, and one for rows that the curve rules out.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lsqfit.inference import diagnostics
from lsqfit.inference.assessment import Assessment
from lsqfit.inference.residuals import dot, leverages
from lsqfit.inference.rows import FitRows
from lsqfit.inference.screening import FEWEST_DOF, Fits, Tests
from lsqfit.inference.series import FullAlignment
from lsqfit.linalg.arrays import Floats, Mask
from lsqfit.model.families import Family
from lsqfit.model.predictor import Noise

_NEARLY_NORMAL = 10  # expected counts, from which a residual is as good as Gaussian
_TELLING = 0.02  # a row that expects fewer is no evidence of a pattern, and one count there would pass for one
_DISPERSED, _RULED_OUT = 0.008, 0.002  # significance levels
_FEWEST_REPLICATES = 30
_DOF_FOR_A_SANDWICH = 20  # with fewer, one factor on all errors is surer


class CountAssessment(Assessment):
    """Of a batch of one."""

    _is_low = _is_scattered = False

    def is_scattered(self) -> Mask:
        return np.array([self._is_scattered])

    def _check(self, rows: FitRows) -> None:
        family, sd = self.batch.model.response, float(self._arranger.sd[0])
        assert isinstance(family, Family)
        expected, skew, freedom = family.moments(rows.covariates.fitted, rows.covariates.sqrt_weights)
        leverage, pearson = leverages(rows.influence), rows.values * sd
        self._is_low = bool(expected.min() < _NEARLY_NORMAL)
        if self._is_low:
            y, sizes = family.as_counted(*rows.covariates[:3])
            # With y as it was counted, a file that is sorted by its outcome is seen to be so.
            self._check_low_counts(rows._replace(covariates=rows.covariates._replace(y=y)), expected, leverage)
            deviances = family.contributions(y, sizes, rows.covariates.fitted).deviance
            self._name_rows_ruled_out(rows, np.nan_to_num(deviances[0]), leverage, pearson)
        else:
            super()._check(rows)
        weights = np.minimum(expected, 1) * rows.counts
        dispersion = float((dot(pearson**2, weights) / dot(1 - leverage, weights))[0])
        p = _dispersion_p(pearson, leverage, expected, skew, freedom, rows.counts * rows.is_random)
        if self._problem.has_absolute_errors and dispersion > 1 and self._fails(p, _DISPERSED)[0]:
            self.excess[0] = dispersion**0.5
            diagnosis, dof = self.diagnoses[0], int(self.batch.dof[0])
            diagnosis.noise = diagnosis.noise or Noise.constant(max(dispersion**0.5 / sd, 1), dof)
            self._is_scattered = dof < _DOF_FOR_A_SANDWICH and sd > 1
            if not self._is_scattered:
                diagnosis.causes.append(self.wording.scatter(self.excess[0]))

    def _check_low_counts(self, rows: FitRows, expected: Floats, leverage: Floats) -> None:
        def scatter(is_used: Mask) -> tuple[Floats, Floats]:
            return dot(rows.values**2, rows.counts * is_used), dot(1 - leverage, rows.counts * is_used)

        self._set_strictness(rows)
        sse, dof = scatter(expected >= _NEARLY_NORMAL)
        self.figures.put(rows.groups, sse=sse, dof=dof)
        is_used, (sse, dof) = (expected >= _TELLING) & rows.is_random, scatter(expected >= _TELLING)
        if dof[0] > FEWEST_DOF and sse[0] > 0 and is_used.sum() > rows.influence.shape[1] + 1:
            self._find_patterns(rows, is_used, sse, dof)
        self.figures.put(rows.groups, variance=np.nan, tested_dof=np.nan)

    def _judged_as_unequal(self, *fits: Any, **others: Any) -> Mask:
        return np.zeros(1, bool) if self._is_low else super()._judged_as_unequal(*fits, **others)

    def _judge(self, fits: Fits, alignment: FullAlignment, tests: Tests) -> None:
        """A few replicates of a low count often agree exactly, which would pass for noise that they share."""
        if self._is_low and fits.residuals.dof[0] - tests.along.dof[0] < _FEWEST_REPLICATES:
            tests.along.shared_p[:] = np.nan
        if self._is_low and tests.lack_of_fit.within_dof[0] < _FEWEST_REPLICATES:
            tests.lack_of_fit.p[:] = np.nan
        super()._judge(fits, alignment, tests)

    def _name_rows_ruled_out(self, rows: FitRows, deviances: Floats, leverage: Floats, pearson: Floats) -> None:
        """The chance of a deviance d is at most exp(-d/2), however low the counts (Chernoff's bound).

        Overdispersed rows have larger ones, so each is taken as a multiple of the others' mean, if that is above 1.
        """
        (counts,) = rows.counts
        others = np.maximum((deviances @ counts - deviances) / max(self.batch.dof[0] - 1, 1), 1)
        found = np.flatnonzero(self._fails(np.exp(-deviances / others / 2) * counts.sum(), _RULED_OUT))
        moves = np.abs(self.contrasts[0] @ rows.influence[0] * (pearson / (1 - leverage))[0] / others**0.5)[:, found]
        if 0 < len(named := found[(moves > 1).any(axis=0)]) <= diagnostics.MOST_OUTLIERS:
            places = rows.covariates.places[0, named]
            self.diagnoses[0].notices.append(self.wording.outliers(self._dataset, places, moves.max(axis=1)))


def _dispersion_p(
    pearson: Floats, leverage: Floats, expected: Floats, skew: Floats, freedom: Floats, counts: Floats
) -> Floats:
    """The score test of Farrington (1996), with less weight on rows that expect under one count.

    Each term has mean 0 and variance 2, however few are expected. A χ² with the same skew gives the sum's tail.
    """
    weights = np.minimum(expected, 1) * (counts > 0)
    total = dot(pearson**2 - skew * pearson - 1 + leverage * freedom, weights)
    variance = 2 * dot(freedom * (1 - leverage), weights**2)
    third = dot(freedom * (1 - leverage), weights**2 * (8 * weights + 4 * weights / np.maximum(expected, 1e-300)))
    dof = 8 * variance**3 / np.where(variance > 1e-6, third, np.nan) ** 2
    return diagnostics.chi2_tail(np.maximum(1 + total * np.sqrt(2 / variance / dof), 0), dof)
