"""From what a fit has kept of its rows to the arrays that the diagnostics and the sandwich take."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from lsqfit.core.kept_rows import Axes, AxisSummary, Binning, KeptRows, Regressors, positions_on
from lsqfit.core.linearisation import Linearisation, StackedLinearisation, working_rows
from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, Suspects
from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import Problem
from lsqfit.expressions.evaluate import float_columns
from lsqfit.expressions.tree import Node, leaves
from lsqfit.inference.residuals import Covariates, Residuals, contrasts_of, reordered
from lsqfit.inference.series import NO_AXIS, BinnedRows, Bins, FullAlignment, HeldRows, bin_numbers, means_of_bins
from lsqfit.linalg.arrays import EPSILON, Floats, Integers, Mask
from lsqfit.model.curves import Curve, LinearCurve
from lsqfit.results.base import Key

_TESTED_ROWS = 4096  # of a sample, in which a pattern that matters is plain; the sandwich takes all
_FEWEST_IN_WINDOWS = 256
_ROWS_AT_ONCE = 1 << 15  # of suspects


class FitRows(NamedTuple):
    """Linearised fits, in the layout and units of `Residuals`, and in file order."""

    groups: Integers  # their places in the batch
    influence: Floats
    values: Floats
    covariates: Covariates
    counts: Floats  # how many rows each stands for; 0 in padding
    is_random: Mask  # see Drawn
    long: LongRows | None = None  # of a single fit, whose rows here are only a sample

    def on_rows(self, is_used: Mask) -> FitRows:
        """Each fit must keep some, and those count as random."""
        if (is_used == (self.counts > 0)).all():
            return self
        sizes = is_used.sum(axis=1, keepdims=True)
        steps, starts = np.arange(sizes.max()), np.cumsum(sizes, axis=0) - sizes
        used, is_real = np.nonzero(is_used)[1][starts + np.minimum(steps, sizes - 1)], steps < sizes
        values, counts = (reordered(each, used) * is_real for each in (self.values, self.counts))
        influence = reordered(self.influence, used) * is_real[:, None]
        return FitRows(self.groups, influence, values, self.covariates.on_rows(used), counts, is_real, self.long)

    def residuals(self, rows_per_sampled: float = 1) -> Residuals:
        influence = self.influence if rows_per_sampled == 1 else self.influence * rows_per_sampled**0.5
        return Residuals.of(influence, self.values, self.covariates.sqrt_weights * self.is_random)

    def aligned(self, arranger: RowArranger, held: HeldRows, sse: Floats, dof: Floats) -> FullAlignment:
        """That of the rows at hand or, for a long fit, of its bins along the same axis."""
        bins = self.long and held.axis[0] != NO_AXIS and self.long.bins_along(arranger.axes.nodes[held.axis[0]])
        return BinnedRows.of(held, bins, sse, dof) if bins else held


class LongRows:
    """What else is known of a long fit."""

    def __init__(self, first_rows: FitRows, bins_along: Callable[[Node], Bins | None]) -> None:
        self.first_rows, self.bins_along = first_rows, bins_along


class RowArranger(NamedTuple):
    """How the rows of one batch become arrays."""

    model: Linear | Formula
    regressors: Regressors
    axes: Axes
    sd: Floats  # the residual SD of each group
    contrasts: Floats  # see contrasts_of

    @staticmethod
    def of(problem: Problem, batch: Batch) -> RowArranger:
        regressors = Regressors.of(problem, batch.model)
        contrasts = contrasts_of(batch.parameters.factor())
        return RowArranger(batch.model, regressors, Axes.of(problem, regressors), batch.residual_sd(), contrasts)

    def arrays(self, groups: Integers, rows: StackedLinearisation) -> FitRows:
        sizes, block, y, fitted, sqrt_weights, influence = rows

        def by_group(columns: Sequence[Floats]) -> Floats:
            stacked = columns[0] if len(columns) == 1 else np.array(columns)  # a single one is not copied
            return stacked.reshape(len(columns), *y.shape).swapaxes(0, 1)

        flat = block.mapped(np.ravel)
        inputs = float_columns(self.regressors.nodes, flat) or [np.zeros(y.size)]
        positions = [positions_on(axis, flat) for axis in self.axes.nodes]
        covariates = Covariates(y, fitted, sqrt_weights, block.places, by_group(inputs), by_group(positions))
        values, is_real = (y - fitted) * sqrt_weights / self.sd[groups, None], np.arange(y.shape[1]) < sizes[:, None]
        counts = is_real.astype(float)
        return FitRows(groups, influence, values * counts, covariates, counts, is_real)

    def of_one(self, curve: Curve, rows: Observations) -> FitRows:
        return self.arrays(np.zeros(1, int), StackedLinearisation.of_one(Linearisation.at(curve, rows)))

    def is_along_x(self, axis: Integers) -> Mask:
        """Whether each fit's axis, given by its place, is the only regressor."""
        is_x = [node is self.axes.x and not self.regressors.indicators for node in self.axes.nodes]
        return np.asarray(np.array([*is_x, False])[axis])

    def is_resolved(self, rows: FitRows) -> Mask:
        """Whether there are residuals, and float64 has them to a few digits."""
        sizes = np.abs(rows.covariates.y * rows.covariates.sqrt_weights).mean(axis=1, where=rows.counts > 0)
        is_finite = np.isfinite(rows.influence.sum(axis=(1, 2)) + rows.values.sum(axis=1))
        return np.asarray(is_finite & (self.sd[rows.groups] > 30 * EPSILON * sizes))


def rows_of(batch: Batch, arranger: RowArranger) -> Iterator[FitRows]:
    """Of a batch that has been through `with_kept_rows`."""
    for alike in _by_length(batch.suspects):
        places = np.concatenate([each.places for each in alike])
        yield arranger.arrays(places, StackedLinearisation.joined([each.rows() for each in alike]))
    if batch.kept_rows:
        kept, curve = batch.kept_rows.mapped(itemgetter(slice(None))), batch.curves(0).curve  # they may be in a file
        sampled, counts, is_random = kept.sample.drawn(leaves("column", *arranger.regressors.nodes), _TESTED_ROWS)
        rows = arranger.of_one(curve, sampled)
        if not kept.sample.is_whole:
            first_rows = arranger.of_one(curve, kept.first_rows)
            rows = rows._replace(long=LongRows(first_rows, partial(_bins_along, curve, kept, float(arranger.sd[0]))))
        yield rows._replace(counts=counts[None], is_random=is_random[None])


def _by_length(suspects: Sequence[Suspects]) -> Iterator[list[Suspects]]:
    """Those of several stacks together, as far as they are about as long, and their rows stay in the cache."""
    alike, rows = list[Suspects](), 0
    for each in sorted(suspects, key=lambda each: each.size):
        if alike and (rows >= _ROWS_AT_ONCE or each.size > 2 * alike[0].size):
            yield alike
            alike, rows = [], 0
        alike.append(each)
        rows += each.size * len(each.places)
    if alike:
        yield alike


def with_kept_rows(passes: Passes, batches: Sequence[Batch]) -> list[Batch]:
    """Another pass, for the fits that have kept no rows, and the long ones whose bins had to wait for the curve."""
    problem = passes.problem
    fits = {
        batch.keys[0]: (batch.predictor(textbook=True), Regressors.of(problem, batch.model))
        for batch in batches
        if batch.check_figures is None and not ((own := batch.kept_rows) and (own.binning or own.sample.is_whole))
    }

    def kept(key: Key, observations: Observations) -> KeptRows | None:
        if key not in fits:
            return None
        predictor, regressors = fits[key]
        rows = working_rows(problem, predictor, observations)
        fit = Linearisation.at(predictor.curve, rows)
        binning = Binning(Axes.of(problem, regressors), lambda _: [fit.y - fit.fitted, *fit.directions])
        summaries = binning.summaries(rows)
        return KeptRows.of(problem, rows, regressors.categories, misfit=fit.residuals)._replace(summaries=summaries)

    found = passes.fold(kept).values if fits else {}
    return [batch._replace(kept_rows=found.get(batch.keys[0], batch.kept_rows)) for batch in batches]


def _bins_along(curve: Curve, kept: KeptRows, sd: float, axis: Node) -> Bins | None:
    summary = kept.along_axes().get(axis)
    if summary is None:
        return None
    residuals, directions = _means(curve, summary, is_of_terms=kept.binning is not None)
    if not np.isfinite(residuals.sum() + directions.sum()):
        return None
    edges, means = summary.bins * summary.width, means_of_bins(summary.sums[0], directions, residuals / sd)
    chosen = summary.windows
    if not (has_windows := len(chosen.y) >= _FEWEST_IN_WINDOWS):
        sampled, _, is_random = kept.sample.drawn()
        chosen = sampled.take(is_random)
    rows = Linearisation.at(curve, chosen)
    positions, scale = positions_on(axis, rows.block), np.sqrt(kept.sample.rows / len(rows.y))
    within = (rows.directions - directions[:, bin_numbers(edges, positions)]) * rows.sqrt_weights * scale
    found = Residuals.of(rows.influence[None] * scale, rows.residuals[None] / sd, rows.sqrt_weights[None])
    share = len(edges) / kept.sample.rows
    return Bins(edges, means, share, found._replace(influence=within[None]), positions[None] if has_windows else None)


def _means(curve: Curve, summary: AxisSummary, *, is_of_terms: bool) -> tuple[Floats, Floats]:
    """Of the residuals and the directions in each bin. Sums that were made before the fit are of y and the terms."""
    means = summary.sums[1:] / summary.sums[0]
    if not is_of_terms:
        return means[0], means[1:]
    assert isinstance(curve, LinearCurve)
    fitted, directions = curve.at_terms(means[1:])
    return means[0] - fitted, directions
