"""Noise whose size follows some driver: an input, the fitted value or the weight.

The coefficients' errors do not rest on this model, but on the sandwich. It tells that the noise is unequal, how far a
new reading will scatter, and which weights to try.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lsqfit.inference.diagnostics import drivers_of, glejser_p
from lsqfit.inference.noise import (
    EQUAL_VARIANCE,
    VARIANCE_FUNCTIONS,
    VARIANCE_PRIOR,
    Likelihoods,
    VarianceFunction,
    likelihoods,
    log_variances,
    raised,
)
from lsqfit.inference.residuals import Covariates, Residuals, dense_ranks, dot, reordered, sums_by, taken
from lsqfit.linalg.arrays import Floats, Integers, Mask

_MOST_REFITTED_ROWS, _BINS, _MOST_DRIVERS = 1500, 500, 3
_ENOUGH_ROWS = 300  # more would only make the likelihood sure of the nearest model, right or not
# A few far-flung models, of which one beats equal noise (the first) by `_HINT` in log-likelihood, if any model does.
_PROBES = (
    VarianceFunction(-9.5, 0.0, (0, -22, 22), 0),
    VarianceFunction(None, 0.0, (-0.7, 0.8), 0),
    VarianceFunction(0.5, 0.1, (1.0,), 0),
)
_HINT = 1.3
_SURE_TREND, _FEWEST_EFFECTIVE_ROWS = 1e-7, 100
_OUTLIER_SIZES = 5  # about how many an outlier may have, that the likelihood can tell apart
_KNOTS = 17
_BEYOND = np.array([0.1, 0.25, 0.5, 1.0, 2.0])  # further knots, in ranges of the driver from either end
_ROWS_AT_A_KNOT = 30
_CELLS = 1 << 17  # of the models' variances, so that they stay in the cache


class NoiseTable(NamedTuple):
    """The SD of a row at some values of its driver, over the residual SD."""

    driver: Integers  # its place in `drivers_of`
    at: Floats
    sd: Floats
    dof: Floats


class VarianceFit(NamedTuple):
    """The variance functions in each fit's most likely driver."""

    driver: Integers
    values: Floats  # of the driver
    found: Likelihoods

    @staticmethod
    def of(residuals: Residuals, covariates: Covariates, trend_p: Floats) -> VarianceFit:
        tried, values = _favoured_drivers(covariates, trend_p)
        is_long = residuals.sizes > _MOST_REFITTED_ROWS
        log, scale = np.empty((2, len(tried), tried.shape[1] * len(VARIANCE_PRIOR)))
        dof = np.empty(len(tried))
        for method, fits in ((_binned, is_long), (_refitted, ~is_long)):
            if fits.any():
                log[fits], scale[fits], dof[fits] = method(taken(residuals, fits), values[fits])
        log, scale = (each.reshape(*tried.shape, -1) for each in (log, scale))
        best = (np.arange(len(tried)), np.round(_log_evidence(log), 6).argmax(axis=1))
        return VarianceFit(tried[best], values[best], Likelihoods(log[best], scale[best], dof))

    def put(self, fits: Integers, other: VarianceFit) -> None:
        for mine, theirs in zip((*self[:2], *self.found[:2]), (*other[:2], *other.found[:2]), strict=True):
            mine[fits] = theirs

    def variances(self) -> Floats:
        """Of the rows."""
        weights, scale, _ = self.found.posterior(VARIANCE_PRIOR, np.maximum(1, self.found.dof / _ENOUGH_ROWS))
        logs = (weights[:, None] @ log_variances(self.values, self.values))[:, 0]
        return np.asarray(np.exp(logs + dot(weights, np.log(scale))[:, None]))

    def is_convincing(self, tempering: Floats | float, strictness: float) -> Mask:
        """By the Bayes factor against equal noise. In simulation, equal normal noise passes 0.2 to 1.5% of fits."""
        dof = np.minimum(self.found.dof, _ENOUGH_ROWS)
        least_odds = np.minimum(0.9 * dof, 10 / np.sqrt(1 + dof / 100)) * strictness
        return np.asarray(self.log_odds(tempering) > np.log(least_odds))

    def log_odds(self, tempering: Floats | float = 1.0) -> Floats:
        gains = self.found.log - self.found.log[:, EQUAL_VARIANCE, None]
        return _log_evidence(gains / np.reshape(tempering, (-1, 1)))

    def table(self, residuals: Residuals, variances: Floats, tempering: Floats) -> NoiseTable:
        """`variances` are as the method of that name gives them."""
        posterior = self.found.posterior(VARIANCE_PRIOR, np.maximum(tempering, self.found.dof / _ENOUGH_ROWS))
        at = _knots(self.values, residuals.sizes)
        at_knots, dof = posterior.average(np.exp(log_variances(self.values, at)))
        typical = 1 / (1 / dof[:, len(_BEYOND) : -len(_BEYOND)]).mean(axis=1)
        ratios = residuals.values**2 / variances * (residuals.sizes / residuals.dof)[:, None]
        at_knots *= raised(dof, typical[:, None])
        at_knots *= _local_correction(self.values, ratios, residuals.is_real, at, tempering)
        return NoiseTable(self.driver, at, np.sqrt(at_knots), typical)


def explains_outliers(residuals: Residuals, covariates: Covariates, count: Integers, share: Floats) -> Mask:
    """Whether unequal noise is likelier than equal noise with `count` rows apart, holding this `share` of the SSE.

    Under proportional noise, the top standard often looks like a typo.
    """
    dof, rest = residuals.dof, residuals.dof - count
    gain = -(rest * np.log(np.maximum(1 - share, 1e-16) * dof / rest) + count * np.log(share * dof / count)) / 2
    found = VarianceFit.of(residuals, covariates, glejser_p(residuals, covariates))
    return np.asarray(found.log_odds() > gain - count * np.log(residuals.sizes * _OUTLIER_SIZES))


def has_a_hint(residuals: Residuals, covariates: Covariates, trend_p: Floats) -> Mask:
    """A quick look at a fit of few rows, where the largest errors spill into all residuals and hide from Glejser."""
    _, values = _favoured_drivers(covariates, trend_p)
    log = _refitted(residuals, values, _PROBES).log
    return np.asarray(log.max(axis=1) - log[:, 0] > _HINT)


def tempering_of(whitened: Residuals, correlation: Floats, trend_p: Floats) -> Floats:
    """What to divide a log-likelihood by. Heavy tails and correlation both make runs of large residuals by chance.

    Glejser's test holds under heavy tails. Where it is sure, they cannot talk the evidence away.
    """
    memory, squares = np.clip(correlation, 0, 0.99) ** 2, whitened.values**2
    for_memory = (1 + memory) / (1 - memory)
    for_tails = (whitened.sizes * dot(squares, squares) / squares.sum(axis=1) ** 2 - 1) / 2
    is_sure = np.fmin.reduce(trend_p, axis=1) < _SURE_TREND**for_memory
    most = np.where(is_sure, whitened.sizes / _FEWEST_EFFECTIVE_ROWS, np.inf)
    return np.asarray(np.maximum(np.minimum(for_tails, most), 1) * for_memory)


def _favoured_drivers(covariates: Covariates, trend_p: Floats) -> tuple[Integers, Floats]:
    """The places and values of those with the clearest trends."""
    # Rounded, so that drivers which are lines in each other tie, and the first is taken.
    ranking = np.argsort(np.round(np.log(trend_p + 1e-300), 6), axis=1, kind="stable")
    tried = ranking[:, : np.clip(np.isfinite(trend_p).sum(axis=1).max(), 1, _MOST_DRIVERS)]
    return tried, np.stack(drivers_of(covariates), axis=1)[np.arange(len(tried))[:, None], tried]


def _binned(residuals: Residuals, values: Floats) -> Likelihoods:
    """Among so many rows a refit changes little, and those that are close in a driver can be added up."""
    fits, drivers, rows = values.shape
    is_real, squares = (np.repeat(each, drivers, axis=0) for each in (residuals.is_real, residuals.values**2))
    ranks = dense_ranks(values := values.reshape(-1, rows))
    bins = ranks * _BINS // (ranks.max(axis=1, keepdims=True) + 1)
    counts, sums, sse = (sums_by(bins, each, _BINS) for each in (is_real, values * is_real, squares))
    logs, sizes = log_variances(values, sums / np.maximum(counts, 1)), residuals.sizes[:, None]
    scale = dot(np.exp(-logs), sse[:, None]).reshape(fits, -1) / (sizes - residuals.rank)
    log = -(dot(logs, counts[:, None]).reshape(fits, -1) + sizes * np.log(scale)) / 2
    return Likelihoods(log, scale, residuals.sizes - float(residuals.rank))


def _refitted(
    residuals: Residuals, values: Floats, functions: Sequence[VarianceFunction] = VARIANCE_FUNCTIONS
) -> Likelihoods:
    """With the models of all drivers along one axis."""
    parts, step = [], 1 + _CELLS // (values[0].size * sum(len(each.powers) for each in functions))
    sizes = residuals.sizes
    for fits in (slice(first, first + step) for first in range(0, len(values), step)):
        logs = log_variances(values[fits], values[fits], functions)
        logs = logs.reshape(len(logs), -1, residuals.rows)
        parts.append(likelihoods(residuals.basis[fits], residuals.values[fits], sizes[fits], logs))
    return Likelihoods._make(map(np.concatenate, zip(*parts, strict=True)))


def _log_evidence(log_likelihoods: Floats) -> Floats:
    logs = log_likelihoods + VARIANCE_PRIOR
    top = logs.max(axis=-1)
    return np.asarray(top + np.log(np.exp(logs - top[..., None]).sum(axis=-1)))


def _knots(values: Floats, sizes: Integers) -> Floats:
    in_order = np.sort(np.where(np.arange(values.shape[1]) < sizes[:, None], values, np.inf))
    by_rank = reordered(in_order, np.linspace(0, sizes - 1, _KNOTS, axis=1).round().astype(int))
    low, high = by_rank[:, :1], by_rank[:, -1:]
    by_range = low + (high - low) * np.arange(1, 8) / 8
    beyond = (high - low) * _BEYOND
    return np.sort(np.concatenate([low - beyond, by_rank, by_range, high + beyond], axis=1))


def _local_correction(values: Floats, ratios: Floats, is_real: Floats, at: Floats, tempering: Floats) -> Floats:
    """How far the squared residuals near each knot exceed the model, as far as there are enough of them to tell."""
    borders = (at[:, 1:] + at[:, :-1]) / 2 + 1e-9 * (at[:, -1:] - at[:, :1])  # so that rounding parts no replicates
    nearest = (values[:, :, None] > borders[:, None]).sum(axis=2)
    sums, counts = (sums_by(nearest, each, at.shape[1]) for each in (ratios, is_real))
    prior_rows = _ROWS_AT_A_KNOT * tempering[:, None]
    # A knot that repeats the one before it, or lies beyond the data, has no rows of its own.
    with_rows = np.maximum.accumulate(np.where(counts > 0, np.arange(at.shape[1]), len(_BEYOND)), axis=1)
    return reordered((sums + prior_rows) / (counts + prior_rows), with_rows)
