"""Score curves by their marginal likelihood, under the model of the noise that the rows support.

The noise is constant or relative to y, and may be autocorrelated along x, which makes slow waves less of a reason to
add a term. A shape must not lose because it was fitted for other noise than the data has. So each curve is refitted on
its tangent plane, which for a linear model is the model itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from lsqfit.core.linearisation import Linearisation, linearise
from lsqfit.core.observations import Observations
from lsqfit.core.solution import Batch
from lsqfit.design.problem import Problem
from lsqfit.inference.noise import cosine_transform, likelihoods, spectra
from lsqfit.linalg.arrays import EPSILON, Floats, Integers, order_along

_MOST_STEPS = 8
_ROUNDED_ZERO = 1e-9  # where a curve is 0 whatever its parameters, as a*x^b at 0, a projection leaves rounding
_LEAST_GAIN = 1e-3  # in the score, for a step to be worth taking
_BOUND = 1e-10  # a row whose leverage is this near to 1 has a coefficient to itself
_CONVINCING = 4  # by how much -2 ln L must fall, before plain noise is given up
_RESOLVED = 100 * EPSILON  # float64 cannot tell what residuals are like if they are a smaller share of y
_FEWEST_ROWS_FOR_CORRELATION = 20
_LONG, _STRETCHES = 2048, 128  # a longer series of correlated noise is scored on the means of so many stretches
_CLOSEST_PAIRS = (32, 128, 512, 2048)
_BEYOND_CHANCE = 3.5  # standard errors of a correlation
_LEAST_SPAN = 1.5  # of the largest y over the smallest. Below it, relative noise is all but constant
_MANY_ROWS = 100  # from here, one fit's residuals show whether relative noise is worth a try

Refitter: TypeAlias = Callable[[Observations], Sequence[Batch]]  # the candidates, as fitted nearer to relative noise


def can_be_scored(fit: Batch, rows: int) -> bool:
    """A single spare row is too often met by luck, but of three or four rows no more can be spared."""
    return bool(0 < fit.rank[0] <= rows - (1 if rows in (3, 4) else 2))


def lowest(values: Floats) -> float:
    """Of those that are known; infinite if none is."""
    return float(np.fmin.reduce(values, axis=None, initial=math.inf))


def score(sse: float, total: float, rows: int, rank: int, *, least_variance: float = 0) -> float:
    """-2 ln of the chance of the data, but for a constant: Zellner's prior, with its scale estimated.

    `total` is the sum of squares about the mean. Each coefficient after the first costs 1 + ln F, so a term must
    explain more where the others are large. Unlike a corrected BIC, the cost stays finite as the spare rows run out.
    """
    terms, dof = rank - 1, rows - rank

    def misfit(squares: float, count: int) -> float:
        """count·ln(variance), unless the variance is held at its floor."""
        variance = np.maximum(squares / count, least_variance)
        return float(count * (np.log(variance) - 1) + squares / variance)

    explained = (total - sse) / max(terms, 1)
    if explained > max(sse / dof, least_variance):
        return misfit(sse, dof) + terms * (1 + math.log(explained)) + math.log(rows)
    return misfit(max(sse, total), rows - 1) + terms  # the curve is no better than chance would make it


class Refit(NamedTuple):
    """A curve at its best, on a scale on which all rows have noise of one size."""

    basis: Floats  # (row, coefficient), orthonormal
    residuals: Floats
    y: Floats
    constant: Floats  # what a column of ones is on this scale

    @staticmethod
    def under_constant_noise(rows: Linearisation, unit: float) -> Refit:
        """With the weights, if there are any. In multiples of `unit`, so that no square overflows."""
        basis, sqrt_weights = np.linalg.qr(rows.influence.T)[0], rows.sqrt_weights
        residuals = _left_over(basis, rows.residuals / unit)
        return Refit(basis, residuals, rows.y * sqrt_weights / unit, sqrt_weights / sqrt_weights.max())

    @staticmethod
    def under_relative_noise(rows: Linearisation) -> Refit | None:
        """Least squares of ln(y/curve). None if the curve cannot keep to y's side of zero.

        These Gauss-Newton steps move the fitted values within their plane, and have no parameters or formula to give
        the optimiser. Two or three settle the one decimal of a score, in less time than the optimiser takes to load.
        """
        ratios: Floats = rows.fitted / rows.y
        slopes = np.linalg.qr((rows.directions / rows.y).T)[0]
        # The fit with weights 1/y² is a good start, unless it crosses zero.
        weighted: Floats = 1 - _left_over(slopes, 1 - ratios)
        starts = [each for each, least in ((weighted, _ROUNDED_ZERO), (ratios, 0)) if (each > least).all()]
        if not starts:
            return None
        ratios = min(starts, key=_squared_logs)
        for _ in range(_MOST_STEPS):
            basis = np.linalg.qr(slopes / ratios[:, None])[0]
            step = -basis @ (basis.T @ np.log(ratios))
            moved = ratios * (1 + step / max(1, -2 * step.min()))  # no value falls by more than half
            if not _squared_logs(moved) < _squared_logs(ratios) * (1 - _LEAST_GAIN / len(ratios)):
                break
            ratios = moved
        return Refit(basis, -np.log(ratios), np.log(np.abs(rows.y)), np.ones(len(ratios)))

    @property
    def sd(self) -> float:
        rows, rank = self.basis.shape
        return math.sqrt(self.residuals @ self.residuals / (rows - rank))

    @property
    def cv_error(self) -> float:
        """Left out, a row is missed by its residual over 1 - leverage."""
        freedom = 1 - (self.basis**2).sum(axis=1)
        can_go = freedom > _BOUND
        return math.sqrt(np.mean((self.residuals[can_go] / freedom[can_go]) ** 2))

    def score(self, unit: float) -> float:
        """In y's units, to which a residual of 1 is `unit`."""
        (rows, rank), centred = self.basis.shape, self._centred
        sse, total = float(self.residuals @ self.residuals), float(centred @ centred)
        found = score(sse, total, rows, rank, least_variance=EPSILON**2)
        return found + 2 * (len(centred) - 1) * math.log(unit)

    def transformed(self, change: Callable[[Floats], Floats]) -> Refit:
        """Refitted on another scale. `change` is linear, and is given a row for each vector to change."""
        changed = change(np.vstack([self.residuals, self._centred, self.constant, self.basis.T]))
        residuals, y, constant = changed[:3]
        basis = np.linalg.qr(changed[3:].T)[0]
        return Refit(basis, _left_over(basis, residuals), y, constant)

    @property
    def _centred(self) -> Floats:
        return _left_over(self.constant[:, None] / np.linalg.norm(self.constant), self.y)


def _refits(
    problem: Problem, fits: Sequence[Batch], rows: Observations, refit: Callable[[Linearisation], Refit | None]
) -> list[Refit | None]:
    """None for each that cannot be scored."""

    def refitted(fit: Batch) -> Refit | None:
        if not can_be_scored(fit, len(rows.y)):
            return None
        plane = linearise(problem, fit.predictor(), rows).in_y_units(fit.model.response, rows)
        found = refit(plane) if np.isfinite(plane.fitted).all() and np.isfinite(plane.directions).all() else None
        return found if found and np.isfinite(found.residuals).all() else None

    return list(map(refitted, fits))


def _left_over(basis: Floats, values: Floats) -> Floats:
    return values - basis @ (basis.T @ values)


def _squared_logs(ratios: Floats) -> float:
    return float(np.sum(np.log(ratios) ** 2))


class Scoring(NamedTuple):
    """The candidates, scored under one model of the noise."""

    refits: Sequence[Refit | None]  # of each candidate that can be scored
    scores: Floats
    unit: float  # what a residual of 1 amounts to in y's units; for relative noise, at y's geometric mean
    is_relative: bool = False
    correlation: float | None = None  # between neighbours along x, if the noise is autocorrelated

    @staticmethod
    def of(refits: Sequence[Refit | None], unit: float, *, is_relative: bool = False) -> Scoring:
        return Scoring(refits, np.array([each.score(unit) if each else math.nan for each in refits]), unit, is_relative)

    def transformed(self, change: Callable[[Floats], Floats]) -> Scoring:
        return Scoring.of([each and each.transformed(change) for each in self.refits], self.unit)

    @property
    def leader(self) -> Refit | None:
        return self.refits[int(np.argsort(self.scores)[0])]

    @property
    def is_plain(self) -> bool:
        return not self.is_relative and self.correlation is None


def supported_noise(
    problem: Problem, candidates: Sequence[Batch], rows: Observations, sd: float, for_relative_noise: Refitter
) -> Scoring:
    """`sd` is about the size of the residuals."""
    sizes, unknown = _sizes(rows), Scoring.of([None] * len(candidates), sd)
    if not sd > _RESOLVED * typical_y(rows):
        return unknown
    noise = Scoring.of(_refits(problem, candidates, rows, lambda each: Refit.under_constant_noise(each, sd)), sd)
    if _may_be_relative(noise, rows):
        refits = _refits(problem, for_relative_noise(rows), rows, Refit.under_relative_noise)
        relative = Scoring.of(refits, math.exp(np.log(sizes).mean()), is_relative=True)
        if lowest(relative.scores) < lowest(noise.scores) - _CONVINCING:
            noise = relative
    if not (noise.is_relative or sd > _RESOLVED * sizes.max()):
        return unknown
    x = only_input(candidates)
    return noise if x is None else _with_autocorrelation(noise, rows.block.numbers[x])


def typical_y(rows: Observations) -> float:
    """The median size, weighted and without zeros."""
    sizes = _sizes(rows)
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0


def _sizes(rows: Observations) -> Floats:
    return np.abs(rows.y * rows.sqrt_weights_or_ones)


def only_input(candidates: Sequence[Batch]) -> str | None:
    """The column of numbers that they read, if they read nothing else."""
    predictors = [each.predictor() for each in candidates]
    names = {name for each in predictors for name in each.inputs}
    return None if len(names) != 1 or any(each.text_inputs or each.levels for each in predictors) else names.pop()


def _may_be_relative(constant: Scoring, rows: Observations) -> bool:
    """Weights say what the noise is, and leave nothing to choose."""
    sizes = rows.y * np.sign(rows.y[0])
    if rows.sqrt_weights is not None or not 0 < _LEAST_SPAN * sizes.min() < sizes.max():
        return False
    leader = constant.leader
    if leader is None or len(sizes) < _MANY_ROWS:
        return True
    return bool(np.corrcoef(np.abs(leader.residuals), np.log(sizes))[0, 1] > 2 / math.sqrt(len(sizes)))


def _with_autocorrelation(noise: Scoring, x: Floats) -> Scoring:
    rows = len(x)
    if rows < _FEWEST_ROWS_FOR_CORRELATION:
        return noise
    order = order_along(x)
    spectrum = _spectrum(noise.leader, order)
    if spectrum is None:
        return noise
    correlation = float(np.average(np.cos(_angles(rows)), weights=spectrum))
    scored = noise
    if rows > _LONG:
        # Only slow waves can pass for a curve, and the means of stretches hold those.
        edges = np.arange(_STRETCHES + 1) * rows // _STRETCHES
        scored = noise.transformed(lambda each: np.add.reduceat(each[:, order], edges[:-1], 1) / np.diff(edges) ** 0.5)
        order = np.arange(_STRETCHES)
        spectrum = _spectrum(scored.leader, order)
    if spectrum is not None:
        scored = scored.transformed(lambda each: cosine_transform(each[:, order]) / np.sqrt(spectrum))
    return noise._replace(correlation=correlation, scores=scored.scores)


def close_correlation(x: Floats, residuals: Floats) -> float | None:
    """That between close neighbours, or None if there may well be none.

    A random sample of a long series holds some pairs of rows that are neighbours in the whole of it too. They show a
    memory that is far shorter than the usual gap in the sample.
    """
    order = order_along(x)
    closest = np.argsort(np.diff(x[order]), kind="stable")
    for pairs in _CLOSEST_PAIRS:
        one, other = residuals[order[closest[:pairs]]], residuals[order[closest[:pairs] + 1]]
        correlation = float(2 * one @ other / (one @ one + other @ other))
        if correlation * math.sqrt(pairs) > _BEYOND_CHANCE:
            return correlation
    return None


def _spectrum(leader: Refit | None, order: Integers) -> Floats | None:
    """The variance of each cosine wave in the noise, or None if all may well be equal.

    It is found in what the leading candidate leaves over. Otherwise any smooth curve might pass for noise.
    """
    if leader is None:
        return None
    bands, variances, _ = spectra(len(order))
    logs = np.log(np.vstack([np.ones(len(bands)), variances])).repeat(np.diff(bands, append=len(order)), axis=1)
    waves = cosine_transform(np.vstack([leader.residuals, leader.basis.T])[:, order])
    found = likelihoods(waves[None, 1:], waves[:1], np.array([waves.shape[1]]), logs[None]).log[0]
    likeliest = logs[np.argmax(found)]
    # A geometric mean of 1 keeps the scores in y's units.
    return np.exp(likeliest - likeliest.mean()) if 2 * (found.max() - found[0]) > _CONVINCING else None


def _angles(rows: int) -> Floats:
    """By which each cosine wave turns from row to row. The mean counts as a slow wave."""
    return np.pi * np.maximum(np.arange(rows), 0.4) / rows
