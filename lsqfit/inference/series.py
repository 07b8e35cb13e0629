"""Rows along an axis: whether they have one, whether their residuals follow each other along it, and the errors then.

Rows at one time may share noise, so a series is that of the means at each time; in long input, of the means in bins.
What varies within those counts apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from lsqfit.core.kept_rows import Axes
from lsqfit.inference.diagnostics import (
    Autocorrelation,
    autocorrelation,
    chebyshev_columns,
    curvature,
    normal_tail,
    share_p,
    traces_of_means,
)
from lsqfit.inference.residuals import (
    Residuals,
    dense_ranks,
    dot,
    flat_places,
    of_like_size,
    padded,
    reordered,
    sums_by,
    taken,
    unexplained,
)
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.linalg.small import orthonormal_basis

NO_AXIS = -1
_FEWEST_TIMES = 20  # distinct ones, in a time column that has ties
_MOST_MISSING = 0.2  # a share of the times
_NEARLY_ALL = 0.9  # a share of the rows, that an x must have as distinct values
_FEWEST_ON_A_GRID, _EVEN_GAPS = 8, 0.8  # a grid has this share of its gaps within a tenth of the median one
_FEWEST_FOR_MEMORY = 20
_FAR = 50  # times the median gap
# Frequencies with less than this share of the mean power barely affect the errors. Blurred, they cannot steer the fit.
_BLUR = 0.15


class Series(NamedTuple):
    means: Residuals  # in order of time, scaled so that each would have the variance of one row
    shared_p: Floats  # the chance that the means differ so much, if rows at one time share no noise
    share_of_rows: Floats  # how many times there are for each row
    within_variance: Floats  # of a row about the mean at its time

    @staticmethod
    def of_rows(residuals: Residuals) -> Series:
        """As they stand."""
        fits = len(residuals.values)
        return Series(residuals, np.full(fits, np.nan), np.ones(fits), np.zeros(fits))

    @staticmethod
    def in_order(residuals: Residuals, ranks: Integers) -> Series:
        """Of rows that each have a time of their own."""
        if (ranks[:, 1:] >= ranks[:, :-1]).all():
            return Series.of_rows(residuals)
        influence, basis, values, sqrt_weights, dof = residuals
        order, rows = np.empty(ranks.shape, int), np.arange(residuals.rows)
        order.ravel()[flat_places(ranks.shape, np.where(rows < residuals.sizes[:, None], ranks, rows))] = rows
        in_order = reordered(basis, order)
        influence = in_order if influence is basis else reordered(influence, order)
        return Series.of_rows(
            Residuals(influence, in_order, reordered(values, order), reordered(sqrt_weights, order), dof)
        )

    @staticmethod
    def at_times(residuals: Residuals, ranks: Integers) -> Series:
        influence, basis, values, sqrt_weights, dof = residuals
        times, sse, ties = ranks.max(axis=1) + 1, dot(values, values), _Ties.of(ranks, sqrt_weights)
        means, basis_means = ties.means(values[:, None])[:, 0], ties.means(basis)
        influence_means = basis_means if influence is basis else ties.means(influence)
        return Series(
            _refitted_means(influence_means, basis_means, means, ties.sqrt_totals),
            _shared_p(basis_means, means, times, sse, dof),
            times / residuals.sizes,
            np.maximum(sse - dot(means, means), 0) / residuals.sizes,
        )


class _Ties(NamedTuple):
    """The rows at each time."""

    ranks: Integers
    sqrt_totals: Floats  # of the weights at each time
    shares: Floats  # of each row in its time's mean

    @staticmethod
    def of(ranks: Integers, sqrt_weights: Floats) -> _Ties:
        totals = np.sqrt(sums_by(ranks, sqrt_weights**2, int(ranks.max()) + 1))
        return _Ties(ranks, totals, (sqrt_weights / reordered(totals, ranks))[:, None])

    def sums(self, columns: Floats) -> Floats:
        return sums_by(self.ranks, columns, self.sqrt_totals.shape[1])

    def means(self, columns: Floats) -> Floats:
        return self.sums(columns * self.shares)

    def covariance_within(self, residuals: Residuals) -> Floats:
        """The part that comes from the differences among them."""
        columns = np.concatenate([residuals.influence, residuals.values[:, None]], axis=1)
        rest = columns - reordered(self.means(columns), self.ranks) * self.shares
        scores = self.sums(rest[:, :-1] * rest[:, -1:])
        return np.asarray(scores @ scores.mT * (residuals.sizes / residuals.dof)[:, None, None])


def _refitted_means(influence: Floats, basis: Floats, values: Floats, sqrt_weights: Floats) -> Residuals:
    """A wide model is refitted only in the directions that lie most in the means, which leaves some to spare."""
    if basis.shape[1] > (most := max(1, basis.shape[2] // 2)):
        basis = np.linalg.eigh(basis @ basis.mT)[1][..., -most:].mT @ basis
    return Residuals.of(basis, values, sqrt_weights)._replace(influence=influence)


def _shared_p(basis_means: Floats, means: Floats, times: Integers, sse: Floats, dof: Floats) -> Floats:
    return share_p(dot(means, means) / sse, *traces_of_means(basis_means, times), dof)


class Correlated(NamedTuple):
    """What correlated noise does to the estimates, and to a new reading."""

    covariance: Floats
    dof: Floats
    variance: Floats  # of one row. It exceeds the residuals', as the fit has taken some of the noise for signal
    variance_dof: Floats

    @staticmethod
    def of(series: Series) -> Correlated:
        """The covariance is that which comes from the means."""
        from lsqfit.inference.noise import cosine_transform, likelihoods, spectra

        fits, rank, _ = series.means.influence.shape
        covariance, (dof, between, between_dof) = np.empty((fits, rank, rank)), np.empty((3, fits))
        for own, means in series.means.by_size():
            models, (influence, basis, values) = spectra(means.rows), map(cosine_transform, means[:3])
            logs = np.log(models.variances + _BLUR)[None]
            posterior = likelihoods(basis, values, means.sizes, logs, models.bands, _BLUR).posterior(models.log_prior)
            covariance[own], dof[own] = posterior.covariance(influence, models)
            shares = np.diff(models.bands, append=means.rows)[:, None] / means.rows
            between[own], between_dof[own] = (each[:, 0] for each in posterior.average(models.variances @ shares))
        between *= series.share_of_rows
        variance = between + series.within_variance
        return Correlated(covariance, dof, variance, between_dof * (variance / between) ** 2)


class AxisTests(NamedTuple):
    """NaN for a fit without an axis."""

    autocorrelation: Autocorrelation
    shared_p: Floats
    trend_p: Floats  # of a cubic in the time
    share: Floats  # of the SSE, which is in the means at each time
    dof: Floats  # of those means

    @staticmethod
    def of(each_series: Iterator[tuple[Integers, Series]], may_trend: Mask) -> AxisTests:
        found = np.full((8, len(may_trend)), np.nan)
        for own, (means, shared_p, share_of_rows, within_variance) in each_series:
            trend_p = np.full(len(own), np.nan)
            if may_trend[own].any():
                steps = np.minimum(np.arange(float(means.rows)), means.sizes[:, None] - 1)
                trend_p = np.where(may_trend[own], curvature(means, chebyshev_columns(steps, range(1, 4))).p, np.nan)
            between = dot(means.values, means.values)
            share = between / (between + within_variance * means.sizes / share_of_rows)
            has_noise = (means.dof >= 3) & (between > 1e-16)
            found[:, own] = np.where(has_noise, [*autocorrelation(means), shared_p, trend_p, share, means.dof], np.nan)
        return AxisTests(Autocorrelation(*found[:4]), *found[4:])


class Alignment(Protocol):
    """How the rows of some fits lie along their axes, as far as the quick tests need to know."""

    @property
    def axis(self) -> Integers:
        """Its place in `Axes.nodes`."""

    def each_series(self, residuals: Residuals) -> Iterator[tuple[Integers, Series]]: ...

    def of_neighbours(self, found: Autocorrelation) -> Autocorrelation:
        """The figures to show, given those of `each_series`."""


class FullAlignment(Alignment, Protocol):
    """With what it takes to model a series."""

    @property
    def is_uneven(self) -> Mask:
        """An uneven x is an axis only if it shows memory, since a missed curve is far likelier there."""

    def take(self, fits: Mask | Integers) -> Self: ...

    def correlated(self, residuals: Residuals) -> Iterator[tuple[Integers, Correlated]]: ...

    def shows_memory(self, residuals: Residuals) -> Mask: ...


class HeldRows(NamedTuple):
    """The alignment of fits whose rows are all at hand."""

    axis: Integers
    is_x: Mask  # and not a time
    ranks: Integers
    positions: Floats
    sizes: Integers

    @staticmethod
    def of(
        axes: Axes, positions: Floats, sizes: Integers, may_use_x: Mask | bool, ranks_of_x: Integers | None
    ) -> HeldRows:
        """`ranks_of_x` spares a sort, if they are known."""
        fits, _, rows = positions.shape
        axis, uses_x, most = np.full(fits, NO_AXIS), np.zeros(fits, bool), np.zeros(fits, int)
        ranks: Integers = np.zeros((fits, rows), np.int64)
        chosen: Floats = np.zeros((fits, rows))
        for place, node in enumerate(axes.nodes):
            values = positions[:, place]
            is_missing = np.isnan(values)
            own = ranks_of_x if node is axes.x else None
            own = dense_ranks(np.where(is_missing, np.inf, values)) if own is None else own
            distinct = own.max(axis=1) + 1
            is_time = (node in axes.times) & (distinct >= np.minimum(sizes, _FEWEST_TIMES)) & (distinct > most)
            if is_missing.any():
                is_time &= (is_missing.sum(axis=1) - is_missing[:, -1] * (rows - sizes)) / sizes <= _MOST_MISSING
            is_x = (node is axes.x) & (distinct >= _NEARLY_ALL * sizes) & (most == 0) & ~is_time & may_use_x
            is_chosen = is_time | is_x | ((node is axes.file) & (axis == NO_AXIS))
            if is_chosen.all():
                ranks, chosen = own, values
            else:
                ranks, chosen = np.where(is_chosen[:, None], own, ranks), np.where(is_chosen[:, None], values, chosen)
            axis[is_chosen], most[is_time], uses_x[is_chosen] = place, distinct[is_time], is_x[is_chosen]
        return HeldRows(axis, uses_x, ranks, chosen, sizes)

    @property
    def is_uneven(self) -> Mask:
        return self.is_x & ~self.is_grid() if self.is_x.any() else self.is_x

    def is_grid(self) -> Mask:
        gaps, count = np.diff(np.sort(self.positions)), self.sizes[:, None] - 1
        usual = reordered(np.sort(gaps), gaps.shape[1] - count + count // 2)  # the padding's gaps are 0, and come first
        is_even = (np.abs(gaps - usual) <= usual / 10).sum(axis=1) / count[:, 0] >= _EVEN_GAPS
        return np.asarray(is_even & (self.sizes >= _FEWEST_ON_A_GRID))

    def take(self, fits: Mask | Integers) -> HeldRows:
        return taken(self, fits)

    def each_series(self, residuals: Residuals) -> Iterator[tuple[Integers, Series]]:
        times = self.ranks.max(axis=1) + 1
        has_ties = times < residuals.sizes
        if len(plain := np.flatnonzero(~has_ties & (times > 3))):
            yield plain, Series.in_order(taken(residuals, plain), self.take(plain).ranks)
        # With few times, their number decides in how many directions the means are refitted.
        for count, fits in of_like_size(np.minimum(times, max(2 * residuals.rank, 4)) * has_ties):
            if count > 3:
                yield fits, Series.at_times(taken(residuals, fits), self.take(fits).ranks)

    def correlated(self, residuals: Residuals) -> Iterator[tuple[Integers, Correlated]]:
        for fits, series in self.each_series(residuals):
            found, own = Correlated.of(series), taken(residuals, fits)
            if (series.share_of_rows < 1).any():
                found.covariance[:] += _Ties.of(self.ranks[fits], own.sqrt_weights).covariance_within(own)
            yield fits, found

    def of_neighbours(self, found: Autocorrelation) -> Autocorrelation:
        return found

    def shows_memory(self, residuals: Residuals) -> Mask:
        found = np.zeros(len(self.axis), bool)
        for fits, own in residuals.by_size():
            if own.rows >= _FEWEST_FOR_MEMORY:
                found[fits] = _shows_memory(own, self.ranks[fits, : own.rows], self.positions[fits, : own.rows])
        return found


def _shows_memory(residuals: Residuals, ranks: Integers, positions: Floats) -> Mask:
    """Whether neighbours differ less than rows 4 to 8 apart, about a spline that takes up any smooth misfit.

    In simulation this finds all series from 100 rows, and fires on at most 1% of bent, independent samples.
    """
    rows, order = residuals.rows, np.lexsort((residuals.values, ranks))
    x, values, sqrt_weights = (reordered(each, order) for each in (positions, *residuals[2:4]))
    spline = orthonormal_basis(_cubic_b_splines(x, min(8, rows // 10)) * sqrt_weights[:, None])
    scores = _normal_scores(unexplained(spline, values[:, None])[:, 0])
    # Rows that tie were put in order of their residuals, and rows across a gap may differ by any misfit.
    gaps = np.diff(x, prepend=x[:, :1])
    runs = np.cumsum(gaps > _FAR * np.sort(gaps)[:, rows // 2, None], axis=1)

    def squared_steps(lag: int) -> tuple[Floats, Integers]:
        is_pair = (runs[:, lag:] == runs[:, :-lag]) & (x[:, lag:] > x[:, :-lag])
        return ((scores[:, lag:] - scores[:, :-lag]) ** 2 * is_pair).sum(axis=1), is_pair.sum(axis=1)

    (near, pairs), (far, far_pairs) = squared_steps(1), np.sum([squared_steps(lag) for lag in range(4, 9)], axis=0)
    near, far = near / pairs, far / far_pairs
    return np.asarray((near < 0.88 * far) & (np.log(far / near) * np.sqrt(pairs / 1.2) > 3.3))


def _cubic_b_splines(x: Floats, pieces: int) -> Floats:
    """On knots at even ranks of the sorted x, by the recursion of Cox and de Boor. They suit an x of any spread."""
    ranks = np.clip(np.arange(-3, pieces + 4) * x.shape[1] // pieces, 0, x.shape[1] - 1)
    knots, x = x[:, ranks, None], x[:, None]
    columns = ((knots[:, :-1] <= x) & (x < knots[:, 1:])).astype(float)
    columns[:, pieces + 2, -1] = 1  # the last piece holds its end
    for degree in (1, 2, 3):
        widths = knots[:, degree:] - knots[:, :-degree]
        rising = columns * (x - knots[:, :-degree]) / np.where(widths > 0, widths, np.inf)
        columns = rising[:, :-1] + (columns - rising)[:, 1:]
    return columns


def _normal_scores(values: Floats) -> Floats:
    """The normal quantiles of the ranks, by Tukey's lambda approximation. No outlier then dominates."""
    shares = (np.argsort(np.argsort(values)) + 0.625) / (values.shape[1] + 0.25)
    return np.asarray(4.91 * (shares**0.14 - (1 - shares) ** 0.14))


class Bins(NamedTuple):
    """One long fit along one axis."""

    edges: Floats  # where each bin begins
    means: Residuals  # scaled as in `Series`
    share_of_rows: float
    # Rows whose influence is only the part that varies within their bins. Where many rows tie, the bins are single
    # times and there are no windows; these are then rows of the sample.
    rows: Residuals
    window_positions: Floats | None


class BinnedRows(NamedTuple):
    """The alignment of one long fit. It has its own residuals, and needs none of those of the sample."""

    axis: Integers
    is_uneven: Mask
    bins: Bins
    windows: HeldRows | None
    has_a_bin_for_each_time: bool
    sse: Floats  # of all rows
    dof: Floats

    @staticmethod
    def of(of_sample: HeldRows, bins: Bins, sse: Floats, dof: Floats) -> BinnedRows:
        axis, is_uneven, positions = of_sample.axis, of_sample.is_uneven, bins.window_positions
        windows = None
        if positions is not None:
            windows = HeldRows(axis, is_uneven, dense_ranks(positions), positions, bins.rows.sizes)
        if is_uneven[0]:  # a sample of a grid has gaps of all sizes, and one of an x with ties may have none
            if windows and windows.ranks.max() >= _NEARLY_ALL * windows.ranks.size:
                is_uneven = ~windows.is_grid()
            else:
                axis, is_uneven = np.array([NO_AXIS]), np.array([False])
        return BinnedRows(axis, is_uneven, bins, windows, of_sample.ranks.max() <= len(bins.edges), sse, dof)

    def take(self, _fits: Mask | Integers) -> BinnedRows:
        return self

    def each_series(self, residuals: Residuals) -> Iterator[tuple[Integers, Series]]:
        means = self.bins.means
        if self.axis[0] != NO_AXIS and means.rows > 3:
            shared_p = _shared_p(means.basis, means.values, means.sizes, self.sse, self.dof)
            within_variance = np.maximum(self.sse - dot(means.values, means.values), 0) / self.dof
            yield np.zeros(1, int), Series(means, shared_p, np.array([self.bins.share_of_rows]), within_variance)

    def correlated(self, residuals: Residuals) -> Iterator[tuple[Integers, Correlated]]:
        """The bins give the part of the errors that varies slowly, and the same model on the windows gives the rest."""
        rows = self.bins.rows
        in_windows = [each.covariance for _, each in self.windows.correlated(rows)] if self.windows else []
        within = in_windows[0] if in_windows else rows.influence @ rows.influence.mT
        for fits, series in self.each_series(residuals):
            between = Correlated.of(series)
            yield fits, between._replace(covariance=between.covariance + within)

    def of_neighbours(self, found: Autocorrelation) -> Autocorrelation:
        """Bins are too far apart to be neighbours, so Durbin and Watson's figures are taken within the windows."""
        if self.has_a_bin_for_each_time or self.axis[0] == NO_AXIS:
            return found
        statistic, pairs = np.full(1, np.nan), 0
        if self.windows:
            times = np.sort(self.windows.positions[0])
            is_pair = (np.diff(bin_numbers(self.bins.edges, times)) <= 1)[np.diff(times) > 0]
            if (pairs := int(is_pair.sum())) >= _FEWEST_FOR_MEMORY:
                values = next(self.windows.each_series(self.bins.rows))[1].means.values
                statistic = np.mean(np.diff(values)[:, is_pair] ** 2, axis=1) / np.mean(values**2)
        correlation = 1 - statistic / 2
        return Autocorrelation(statistic, normal_tail(correlation * pairs**0.5), found.drift_p, correlation)

    def shows_memory(self, _residuals: Residuals) -> Mask:
        return self.windows.shows_memory(self.bins.rows) if self.windows else np.array([False])


class SeveralAlignments(NamedTuple):
    """Those of single fits, whose series are tested as one stack."""

    parts: Sequence[Alignment]

    @property
    def axis(self) -> Integers:
        return np.concatenate([each.axis for each in self.parts])

    def each_series(self, residuals: Residuals) -> Iterator[tuple[Integers, Series]]:
        found = {
            fit: series
            for fit, each in enumerate(self.parts)
            for _, series in each.each_series(taken(residuals, np.array([fit])))
        }
        if found:
            means, *others = zip(*found.values(), strict=True)
            *arrays, dof = zip(*means, strict=True)
            stacked = Residuals._make([*map(padded, arrays), np.concatenate(dof)])
            yield np.array(list(found)), Series(stacked, *map(np.concatenate, others))

    def of_neighbours(self, found: Autocorrelation) -> Autocorrelation:
        own = [each.of_neighbours(taken(found, np.array([fit]))) for fit, each in enumerate(self.parts)]
        return Autocorrelation(*np.hstack(own))


def bin_numbers(edges: Floats, positions: Floats) -> Integers:
    return np.maximum(np.searchsorted(edges, positions, "right") - 1, 0)


def means_of_bins(weights: Floats, directions: Floats, residuals: Floats) -> Residuals:
    """From the means of the directions and of the residuals in each bin."""
    sqrt_weights = np.sqrt(weights)[None]
    influence = (directions * sqrt_weights)[None]
    return _refitted_means(influence, influence, residuals * sqrt_weights, sqrt_weights)
