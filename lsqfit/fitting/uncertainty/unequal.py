"""Patterns of noise whose size changes with some driver: an input, the fitted value or the weight."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsqfit.fitting.uncertainty.battery import Layout
from lsqfit.fitting.uncertainty.patterns import (
    Allowance,
    Likelihoods,
    likelihoods,
    own_variances,
    with_one_dof,
)
from lsqfit.fitting.uncertainty.residuals import Residuals, dot
from lsqfit.numerics.arrays import Floats, Integers, Mask

_FEW_ROWS = 24  # below this the largest errors spill into all residuals, and only a refit can tell where they were
_WORTH_A_LOOK = 0.1
_ENOUGH_ROWS = 300  # more rows would only make the likelihood sure of the nearest pattern, right or not
_KNOTS = 17
_BEYOND = np.array([0.1, 0.25, 0.5, 1.0, 2.0])  # further knots, in ranges of the driver from either end
_ROWS_AT_A_KNOT = 60


class _Family(NamedTuple):
    """SD = distance^power, where the distance is from some origin, and never less than a floor."""

    origin: float | None  # a share of the way through the driver's range; None for the driver's own zero
    floor: float  # a share of the range
    powers: tuple[float, ...]
    prior: float


_FAMILIES = (
    _Family(None, 0.0, (1.0,), 0.2),
    _Family(None, 0.0, (0.25, 0.5, 0.75, 1.3, 2.0), 0.15),
    _Family(None, 0.0, (-1.5, -1.0, -0.75, -0.5, -0.25), 0.1),
    _Family(None, 0.02, (-1.0, 0.5, 1.0, 1.5), 0.08),
    _Family(None, 0.15, (-1.0, 0.6, 1.0, 1.5), 0.08),
    _Family(0.0, 0.05, (0.3, 0.6, 1.0), 0.05),
    _Family(1.0, 0.05, (0.3, 0.6, 1.0), 0.03),
    _Family(0.5, 0.1, (-1.0, -0.5, 0.5, 1.0, 1.6), 0.06),
    # From far away, a power is an exponential.
    _Family(-9.5, 0.0, (-45, -30, -20, -13, -7, -3, 0, 3, 7, 13, 20, 30, 45), 0.25),
)
_LOG_PRIOR = np.log([each.prior / len(each.powers) for each in _FAMILIES for _ in each.powers])
_EQUAL = [power for each in _FAMILIES for power in each.powers].index(0)


class NoiseTable(NamedTuple):
    """The SD of a row at some values of its driver, over the residual SD."""

    driver: Integers  # its place in `drivers`
    at: Floats
    sd: Floats
    dof: Floats


class Unequal(NamedTuple):
    """The patterns of each fit's most likely driver."""

    driver: Integers
    values: Floats  # of the driver
    patterns: Floats
    found: Likelihoods

    def take(self, fits: Mask | Integers) -> Unequal:
        return Unequal(self.driver[fits], self.values[fits], self.patterns[fits], self.found.take(fits))

    def put(self, fits: Integers, other: Unequal) -> None:
        for mine, theirs in zip((*self[:3], *self.found[:2]), (*other[:3], *other.found[:2]), strict=True):
            mine[fits] = theirs

    def variances(self) -> Floats:
        mixture = self.found.mixture(_LOG_PRIOR, max(1, self.found.dof / _ENOUGH_ROWS))
        logs = np.log(self.patterns * mixture.scale[..., None])
        return np.asarray(np.exp(mixture.weights[:, None] @ logs)[:, 0])

    def log_odds(self, caution: Floats | float) -> Floats:
        """The Bayes factor for these patterns against equal noise."""
        return _log_evidence((self.found.log - self.found.log[:, _EQUAL, None]) / np.reshape(caution, (-1, 1)))

    def allowance(self, residuals: Residuals, caution: Floats) -> tuple[Allowance, NoiseTable]:
        mixture = self.found.mixture(_LOG_PRIOR, np.maximum(caution, self.found.dof / _ENOUGH_ROWS))
        modelled = mixture.allowance(residuals.influence, self.patterns)
        at = _knots(self.values)
        variances, dof = mixture.average(_patterns(self.values, at))
        variances, dof = with_one_dof(variances, dof, typical=slice(len(_BEYOND), -len(_BEYOND)))
        table = NoiseTable(self.driver, at, np.sqrt(variances * self._misfit(residuals, at, caution)), dof)
        # Each row's own residual guards against a pattern that is in none of the families.
        influence, own = residuals.influence, own_variances(residuals.basis, residuals.values, power=1)
        return modelled.at_least(Allowance((influence * own[:, None]) @ influence.mT, modelled.dof)), table

    def _misfit(self, residuals: Residuals, at: Floats, caution: Floats) -> Floats:
        """How far the residuals near each knot exceed the pattern, as far as there are enough of them to tell."""
        ratios = residuals.values**2 / self.variances() * residuals.rows / residuals.dof
        nearest = (self.values[:, :, None] > (at[:, None, 1:] + at[:, None, :-1]) / 2).sum(axis=2)
        places = (nearest + at.shape[1] * np.arange(len(at))[:, None]).ravel()
        sums, counts = (np.bincount(places, each, at.size).reshape(at.shape) for each in (ratios.ravel(), None))
        doubt = _ROWS_AT_A_KNOT * caution[:, None]
        misfit = (sums + doubt) / (counts + doubt)
        misfit[:, : len(_BEYOND)], misfit[:, -len(_BEYOND) :] = (
            misfit[:, [len(_BEYOND)]],
            misfit[:, [-1 - len(_BEYOND)]],
        )
        return np.asarray(misfit)


def drivers(residuals: Residuals) -> list[Floats]:
    """The inputs, the fitted value and the root of the weight."""
    return [*residuals.inputs.swapaxes(0, 1), residuals.fitted, residuals.roots]


def trend_p(residuals: Residuals) -> Floats:
    """A quick look, (fit, driver): do the residuals' sizes follow a line or a parabola in the driver?"""
    sizes = np.abs(residuals.values)
    sizes -= sizes.mean(axis=1, keepdims=True)
    found = []
    for driver in drivers(residuals):
        line = driver - driver.mean(axis=1, keepdims=True)
        if not (driver != driver[:, :1]).any():
            found.append(np.full(len(driver), np.nan))
            continue
        line /= np.sqrt(dot(line, line))[:, None]
        bend = line * line - 1 / residuals.rows
        bend -= dot(bend, line)[:, None] * line
        explained = dot(sizes, line) ** 2 + dot(sizes, bend) ** 2 / (dot(bend, bend) + 1e-12 / residuals.rows)
        p = np.exp(-residuals.rows * explained / dot(sizes, sizes) / 2)
        found.append(np.where((driver != driver[:, :1]).any(axis=1), p, np.nan))
    return np.stack(found, axis=1)


def overall_p(p: Floats) -> Floats:
    """With one input, the fitted value is much the same driver, and does not count as another test."""
    return np.asarray(np.minimum(np.fmin.reduce(p, axis=1) * np.maximum(np.isfinite(p).sum(axis=1) - 1, 1), 1))


def worth_a_look(residuals: Residuals, p: Floats) -> Mask:
    limit = np.inf if residuals.rows < _FEW_ROWS else _WORTH_A_LOOK / residuals.inputs.shape[1]
    return np.asarray(np.fmin.reduce(p, axis=1) < limit)


def convincing_log_odds(residuals: Residuals, layout: Layout) -> float:
    """Equal normal noise passes this about 6 times in 1,000, as simulation showed for 8 to 150 rows."""
    odds = 10 * residuals.inputs.shape[1] / np.sqrt(1 + min(residuals.rows, _ENOUGH_ROWS) / 100)
    return float(np.log(odds * layout.strictness))


def most_likely(residuals: Residuals, p: Floats) -> Unequal:
    """Of the few drivers that the quick look favours, the one whose patterns explain the residuals better."""
    everything, fits = np.stack(drivers(residuals), axis=1), np.arange(len(p))
    # Rounded, so that drivers which are lines in each other tie, and the first is taken.
    ranking = np.argsort(np.round(np.log(p + 1e-300), 6), axis=1, kind="stable")
    tried = ranking[:, : min(3, int(np.isfinite(p).sum(axis=1).max()))]
    values = everything[fits[:, None], tried]
    patterns = _patterns(values, values)
    found = likelihoods(residuals.basis, residuals.values, patterns.reshape(len(p), -1, residuals.rows), residuals.rows)
    log, scale = (each.reshape(patterns.shape[:3]) for each in found[:2])
    best = np.round(_log_evidence(log), 6).argmax(axis=1)
    chosen = Likelihoods(log[fits, best], scale[fits, best], found.dof)
    return Unequal(tried[fits, best], values[fits, best], patterns[fits, best], chosen)


def caution(levelled: Residuals, memory: Floats) -> Floats:
    """Heavy tails and correlation both make runs of large residuals by chance."""
    memory, squares = np.clip(memory, 0, 0.99) ** 2, levelled.values**2
    kurtosis = levelled.rows * dot(squares, squares) / squares.sum(axis=1) ** 2
    return np.asarray(np.maximum((kurtosis - 1) / 2, 1) * (1 + memory) / (1 - memory))


def _log_evidence(log_likelihoods: Floats) -> Floats:
    return np.asarray(np.logaddexp.reduce(log_likelihoods + _LOG_PRIOR, axis=-1))


def _knots(values: Floats) -> Floats:
    in_order = np.sort(values)
    low, high = in_order[:, :1], in_order[:, -1:]
    by_rank = in_order[:, np.linspace(0, values.shape[1] - 1, _KNOTS).round().astype(int)]
    by_range = low + (high - low) * np.arange(1, 8) / 8
    beyond = (high - low) * _BEYOND
    return np.sort(np.concatenate([low - beyond, by_rank, by_range, high + beyond], axis=1))


def _patterns(values: Floats, at: Floats) -> Floats:
    """The variances (..., pattern, point) at some points, for a driver that takes `values` in the data."""
    low, high = values.min(axis=-1, keepdims=True), values.max(axis=-1, keepdims=True)
    span = np.where(high > low, high - low, 1)
    # A driver that reaches zero still has some noise there.
    sizes = np.abs(values)
    least = np.where(sizes > 1e-9 * span, sizes, np.inf).min(axis=-1, keepdims=True) / span
    least = np.where((low > 0) | (high < 0), np.clip(least / 4, 1e-5, 0.01), np.clip(least, 0.003, 0.1))
    logs = []
    for origin, floor, powers, _ in _FAMILIES:
        distances = at / span if origin is None else (at - low) / span - origin
        middle = (low + high) / 2 / span if origin is None else 0.5 - origin
        floor_squared = np.maximum(floor, least) ** 2
        log = np.log((distances * distances + floor_squared) / (middle * middle + 0.25))
        logs.append(log[..., None, :] * np.array(powers)[:, None])
    return np.asarray(np.exp(np.clip(np.concatenate(logs, axis=-2), -25, 25)))
