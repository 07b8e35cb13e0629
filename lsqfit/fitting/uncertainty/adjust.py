"""The adjustment behind --errors: check each fit's residuals, and change its errors where they call for it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from lsqfit.fitting.passes import Passes
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.solved import Batch, Notices, Solved
from lsqfit.fitting.uncertainty import checks
from lsqfit.fitting.uncertainty.assess import assess
from lsqfit.fitting.uncertainty.battery import Layout
from lsqfit.fitting.uncertainty.figures import CheckFigures
from lsqfit.fitting.uncertainty.residuals import Residuals, dot, is_sorted_by_y
from lsqfit.fitting.uncertainty.rows import FitRows, inputs_of, row_source
from lsqfit.numerics.arrays import EPSILON, Floats, Integers, Mask
from lsqfit.results.base import Notice

if TYPE_CHECKING:
    from lsqfit.fitting.uncertainty.findings import Findings

_FEWEST_DOF = 3
# The chances of a false alarm: for a drift between the segments of a long fit, and for too much scatter beyond σ.
_DRIFT, _SCATTER = 0.008, 0.008


def with_checked_errors(passes: Passes, solved: Solved) -> Solved:
    rows_of = row_source(passes, solved)
    return solved.each(lambda batch: _Checking(passes.problem, batch).checked(rows_of(batch)))


class _Checking:
    """Of one batch."""

    def __init__(self, problem: Problem, batch: Batch) -> None:
        self._problem, self._batch, self._demanded = problem, batch, problem.spec.errors
        self._sd, self._dof = batch.residual_sd(), batch.dof
        self._figures = CheckFigures(len(batch.keys), inputs_of(batch.model))
        self._found: Findings | None = None

    def checked(self, sets: Iterable[FitRows]) -> Batch:
        for rows in sets:
            rows = rows.take(self._is_resolved(rows))
            if len(rows.places) and self._batch.rank[rows.places[0]]:
                self._check(rows)
        if self._problem.has_absolute_errors:
            self._check_scatter()
        batch = self._batch._replace(errors=self._batch.errors._replace(checks=self._figures.columns()))
        batch = batch.with_notices(_worse_than_a_constant(batch))
        return self._found.applied_to(batch) if self._found else batch

    @property
    def _findings(self) -> Findings:
        """Loaded on need, since most fits have none."""
        from lsqfit.fitting.uncertainty.findings import Findings

        self._found = self._found or Findings(self._problem, self._batch)
        return self._found

    def _is_resolved(self, rows: FitRows) -> Mask:
        """Whether there are residuals, and float64 has them to a few digits."""
        sd, misfit = self._sd[rows.places], (rows.y - rows.fitted) * rows.roots
        scaled = misfit / sd[:, None]
        mismatch = np.abs(dot(scaled, scaled) / self._dof[rows.places] - 1)
        is_sound = (mismatch < (np.inf if rows.segments else 0.02)) & np.isfinite(rows.basis).all(axis=(1, 2))
        if self._problem.has_absolute_errors:
            is_sound &= sd > 1e-100  # or the square of 1/SD would overflow
        return np.asarray(is_sound & (sd > 30 * EPSILON * np.abs(rows.y * rows.roots).mean(axis=1)))

    def _check(self, rows: FitRows) -> None:
        (_, rank, count), places = rows.basis.shape, rows.places
        rows_per_sampled = float(self._batch.rows[places[0]]) / count
        misfit = rows.y - rows.fitted
        values = misfit * rows.roots / self._sd[places, None]
        residuals = Residuals.of(rows.basis * rows_per_sampled**0.5, values, rows.roots, rows.inputs, rows.fitted)
        has_noise = ~self._is_rounding(rows.y, misfit)
        if residuals.dof >= _FEWEST_DOF:
            layout = Layout.of(residuals, rows.y, rows.term, rows_per_sampled)
            assessment = assess(residuals, layout, has_noise, self._demanded)
            self._figures.record(places, layout, assessment, has_noise, count, rank)
            if assessment.modelled:
                self._findings.add_modelled(rows, layout.orders, assessment.modelled)
            if rows.segments and has_noise[0] and not is_sorted_by_y(rows.y, rows.fitted)[0]:
                self._check_segments(rows)
        if self._demanded == "hc3":
            self._findings.use_hc3(rows, values)

    def _is_rounding(self, y: Floats, misfit: Floats) -> Mask:
        if self._batch.model.logged:
            return checks.is_rounding(np.exp(y), np.exp(y) * misfit)
        return checks.is_rounding(y, misfit)

    def _check_segments(self, rows: FitRows) -> None:
        assert rows.segments
        place = int(rows.places[0])
        p = rows.segments.drift_p(int(self._dof[place]))
        self._figures.record_drift(place, p)
        drifts = p < _DRIFT
        if np.isfinite(p) and (drifts or self._found):
            self._findings.add_segments(place, rows.segments, drifts=drifts)

    def _check_scatter(self) -> None:
        places: Integers = np.flatnonzero(
            (checks.scatter_p(self._sd**2, self._dof) < _SCATTER) & np.isfinite(self._sd) & (self._batch.rank > 0)
        )
        if len(places):
            self._findings.add_scatter(places, self._sd[places])


def _worse_than_a_constant(batch: Batch) -> Notices:
    """By more than chance would make it, if y were a constant that the model can just reach."""
    r2 = batch.reported_sums.r2().astype(float)
    text = "The model fits worse than a constant (R² = {:.3g}): give it an intercept, or try another."
    places = np.flatnonzero(-r2 * (batch.rows - 1) > 10).tolist()
    return {place: [Notice("poor-fit", text.format(r2[place]))] for place in places}
