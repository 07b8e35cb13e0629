"""Tests for a pattern in the residuals. Most take the share of the SSE that the pattern explains.

Under the textbook's assumptions such a share has a known mean and variance, and very nearly a beta distribution
(Durbin and Watson, 1951). A test that cannot be made gives NaN.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lsqfit.inference.residuals import (
    ALL_LEVERAGE,
    Covariates,
    Residuals,
    dense_ranks,
    dot,
    flat_places,
    leverages,
    reordered,
    sums_by,
    unexplained,
    unit_range,
)
from lsqfit.linalg.arrays import Floats, Integers, Mask, inner_products

_SHORTEST_STRETCH, _FEWEST_STRETCHES = 7, 8
_MOST_INPUTS_MULTIPLIED = 5
_MATERIAL_VARIANCE = 1.1  # a factor below which a sure finding is not worth acting on
MOST_OUTLIERS = 3
NO_NOISE = 1e-14  # a share of the SSE that may be mere rounding
_TOO_MANY_TO_MASK = 100  # among so many rows, a few gross ones cannot hide each other


class Curvature(NamedTuple):
    """The most telling of the terms that were tried beside the model."""

    f: Floats
    p: Floats
    term: Integers  # its place among them
    share: Floats  # of the SSE, which it would remove


class LackOfFit(NamedTuple):
    f: Floats
    p: Floats
    between_dof: Floats
    within_dof: Floats
    share: Floats  # of the SSE, which is in the means of the replicates


class Autocorrelation(NamedTuple):
    durbin_watson: Floats
    p: Floats
    drift_p: Floats  # from the means of long stretches, which show a slow drift under much white noise
    excess: Floats  # the correlation of neighbours, beyond what the fit itself causes


def normal_tail(z: Floats) -> Floats:
    tails: Floats = np.fromiter(map(math.erfc, (z / math.sqrt(2)).ravel().tolist()), float, z.size)
    return tails.reshape(z.shape) / 2


def beta_tail(share: Floats, a: Floats | float, b: Floats | float) -> Floats:
    """The chance of a larger share, by Barndorff-Nielsen's saddlepoint formula: within about a tenth of itself."""
    share, mean = np.clip(share, 1e-300, 1 - 1e-16), a / (a + b)
    deviance = 2 * (a * np.log(mean / share) + b * np.log((1 - mean) / (1 - share)))
    root = np.sign(share - mean) * np.sqrt(np.abs(deviance))
    score = (share - mean) * np.sqrt((a + b) / (mean * (1 - mean)))
    return normal_tail(root + np.where(np.abs(root) < 1e-3, 0, np.log(score / root) / root))


def chi2_tail(reduced: Floats, dof: Floats) -> Floats:
    """The chance of a larger χ²/dof, by Wilson and Hilferty's cube root."""
    return normal_tail((np.cbrt(reduced) - 1 + 2 / (9 * dof)) / np.sqrt(2 / (9 * dof)))


def share_p(share: Floats, trace: Floats, trace_of_square: Floats, dof: Floats) -> Floats:
    """For eᵀBe/eᵀe, given the traces of B and B² on the space of residuals. B's eigenvalues are from 0 to 1."""
    mean = trace / dof
    variance = 2 * (trace_of_square - trace * mean) / (dof * (dof + 2))
    size = mean * (1 - mean) / np.where(variance > 1e-9 / dof**2, variance, np.nan) - 1
    return beta_tail(share, mean * size, (1 - mean) * size)


def bonferroni(p_values: Floats) -> Floats:
    """Along the first axis: the smallest, times the number of tests that were made."""
    return np.asarray(np.minimum(np.fmin.reduce(p_values, initial=np.nan) * np.isfinite(p_values).sum(axis=0), 1))


def trial_terms(numeric: int, inputs: int) -> list[tuple[int, ...]]:
    """For several inputs, of which the first are `numeric`: the products that are tried. () is the fit squared."""
    squares = [(number, number) for number in range(numeric)]
    if inputs > _MOST_INPUTS_MULTIPLIED:
        return [*squares, ()]
    return [*squares, *combinations(range(inputs), 2), *((number,) * 3 for number in range(numeric)), ()]


def trial_products(covariates: Covariates, numeric: int) -> Floats:
    """The columns of `trial_terms`. The last is that of Ramsey's RESET."""
    terms = trial_terms(numeric, covariates.inputs.shape[1])[:-1]
    scaled = unit_range(covariates.inputs[:, : max(numeric, _MOST_INPUTS_MULTIPLIED)])
    products = (scaled[:, list(term)].prod(axis=1) for term in terms)
    return np.stack([*products, unit_range(covariates.fitted) ** 2], axis=1)


def chebyshev_columns(x: Floats, degrees: range) -> Floats:
    scaled = unit_range(x)
    columns, twice = [np.broadcast_to(1.0, x.shape), scaled], 2 * scaled
    while len(columns) < degrees.stop:
        columns.append(twice * columns[-1] - columns[-2])
    return np.stack(columns[degrees.start : degrees.stop], axis=1)


def curvature(residuals: Residuals, columns: Floats) -> Curvature:
    """The F test of each column as one more term."""
    weighted = columns * residuals.sqrt_weights[:, None]
    new = unexplained(residuals.basis, weighted)
    sizes = dot(new, new)
    is_new = sizes > 1e-10 * dot(weighted, weighted)
    explained = np.where(is_new, dot(new, residuals.values[:, None]) ** 2 / sizes, 0)
    sse = dot(residuals.values, residuals.values)
    share = np.where(is_new.any(axis=1), explained.max(axis=1) / sse, np.nan)
    share, spare = np.minimum(share, 1 - 1e-16), residuals.dof - 1
    p = np.minimum(beta_tail(share, 0.5, spare / 2) * is_new.sum(axis=1), 1)
    # The simplest term that does about as well as the best. Each is listed before the more involved ones.
    chance = 3 * (1 - share) / spare + 1e-9
    is_as_good = is_new & (explained >= (sse * (share - chance))[:, None])
    return Curvature(spare * share / (1 - share), p, is_as_good.argmax(axis=1), share)


def settings_of(inputs: Floats) -> Integers:
    """For each row, a number that it shares with its replicates. With one input, that is its rank."""
    if inputs.shape[1] == 1:
        return dense_ranks(inputs[:, 0])
    # Irrational multiples, so that different inputs do not add up to the same key.
    scaled = unit_range(inputs)
    return dense_ranks(sum((scaled[:, each] * math.sin(each + 1) for each in range(1, scaled.shape[1])), scaled[:, 0]))


def lack_of_fit(residuals: Residuals, settings: Integers) -> LackOfFit:
    """The F test of the replicates' means against the curve, beside their scatter among themselves."""
    count, roots = settings.max(axis=1) + 1, residuals.sqrt_weights
    within_dof = residuals.sizes - count.astype(float)
    between_dof = residuals.dof - within_dof
    applies = (between_dof > 0) & (within_dof > 0)
    if not applies.any():
        return LackOfFit(*np.full((5, len(count)), np.nan))
    weighted, weights = (sums_by(settings, roots * each, count.max()) for each in (residuals.values, roots))
    shared = roots * reordered(weighted / weights, settings)
    between, within = dot(shared, shared), dot(residuals.values - shared, residuals.values - shared)
    # Rows that are copies of each other say nothing about the noise.
    share = np.where(applies & (within > 1e-20 * between), between / (between + within), np.nan)
    f = np.where(np.isnan(share), np.nan, between / between_dof / (within / within_dof))
    return LackOfFit(f, beta_tail(share, between_dof / 2, within_dof / 2), between_dof, within_dof, share)


def autocorrelation(residuals: Residuals) -> Autocorrelation:
    """Of the rows as they stand: Durbin and Watson's test, and that of the means of stretches."""
    _, basis, values, _, dof = residuals
    sizes, sse = residuals.sizes, dot(values, values)
    steps = _steps(values, sizes)
    durbin_watson = dot(steps, steps) / sse
    trace, trace_of_square = _durbin_watson_traces(_steps(basis, sizes), sizes)
    forms: list[tuple[Floats, ...]] = [(1 - durbin_watson / 4, dof - trace / 4, dof - trace / 2 + trace_of_square / 16)]
    for count, sums in _sums_of_stretches([values[:, None], basis], sizes):
        share = np.where(sizes >= count * _SHORTEST_STRETCH, dot(sums[:, 0], sums[:, 0]) / sse, np.nan)
        forms.append((share, *traces_of_means(sums[:, 1:], count)))
    shares, traces, traces_of_squares = np.array(forms).swapaxes(0, 1)
    p = share_p(shares, traces, traces_of_squares, dof)
    return Autocorrelation(durbin_watson, p[0], bonferroni(p[1:]), (trace / dof - durbin_watson) / 2)


def _steps(values: Floats, sizes: Integers) -> Floats:
    """From each row to the next, but for the one into the padding."""
    steps, padded = np.diff(values), np.flatnonzero(sizes < values.shape[-1])
    steps[padded, ..., sizes[padded] - 1] = 0
    return steps


def _sums_of_stretches(parts: Sequence[Floats], sizes: Integers) -> Iterator[tuple[int, Floats]]:
    """How many stretches there are, and each column's sums in them over the root of their length.

    The shortest come first, and four of each length make one of the next.
    """
    if (most := sizes.max() / _SHORTEST_STRETCH / _FEWEST_STRETCHES) < 1:
        return
    count = _FEWEST_STRETCHES * 4 ** (int(math.log2(most)) // 2)
    edges = np.arange(count + 1) * sizes[:, None] // count
    flat = (np.add.reduceat(each.ravel(), flat_places(each.shape, edges[:, :-1]).ravel()) for each in parts)
    lengths = (edges[:, 1:] - edges[:, :-1])[:, None]
    # Of an empty stretch, reduceat gives the next row.
    sums = np.concatenate([each.reshape(len(sizes), -1, count) for each in flat], axis=1) * (lengths > 0)
    while count >= _FEWEST_STRETCHES:
        yield count, sums / np.sqrt(lengths)
        sums, lengths = (sum(each[..., first::4] for first in range(4)) for each in (sums, lengths))
        count //= 4


def _durbin_watson_traces(steps: Floats, rows: Integers) -> tuple[Floats, Floats]:
    """Their exact formulas, for the matrix that gives the sum of squared steps, from those of the basis."""
    products = inner_products(steps, steps)
    squares = products.trace(0, 1, 2)
    bends = 2 * (squares - dot(steps[..., 1:], steps[..., :-1]).sum(axis=1))  # the squared steps of the steps
    return 2 * (rows - 1) - squares, 6 * rows - 8 - 2 * bends + (products**2).sum(axis=(1, 2))


def traces_of_means(basis_sums: Floats, count: Integers | int) -> tuple[Floats, Floats]:
    """For the part of the SSE that is in the means of `count` sets of rows. Each sum is over the root of its weight."""
    products = inner_products(basis_sums, basis_sums)
    trace = count - products.trace(0, 1, 2)
    return trace, 2 * trace - count + (products**2).sum(axis=(1, 2))


def is_sorted_by_y(covariates: Covariates, sizes: Integers) -> Mask:
    """Such rows have similar neighbours by construction. y then turns back far less often than the curve does."""
    steps, fitted_steps = np.diff(covariates.y), np.diff(covariates.fitted)
    rises, falls = (steps > 0).sum(axis=1), (steps < 0).sum(axis=1)
    turns, direction = np.minimum(rises, falls), np.where(rises > falls, 1, -1)[:, None]
    level = sizes - 1 - np.count_nonzero(fitted_steps, axis=1)
    fitted_turns = (fitted_steps * direction < 0).sum(axis=1) + level / 2
    return np.asarray((turns <= 0.15 * (rises + falls)) & (turns < fitted_turns / 2))


def drivers_of(covariates: Covariates) -> list[Floats]:
    """What the size of the noise may follow: the inputs, the fitted value and the root of the weight."""
    return [*covariates.inputs.swapaxes(0, 1), covariates.fitted, covariates.sqrt_weights]


def glejser_p(residuals: Residuals, covariates: Covariates) -> Floats:
    """By fit and driver: do the residuals' sizes follow a line or a parabola in it?"""
    # The second term keeps the test true under skewed noise (Im, 2000; Machado and Santos Silva, 2000).
    values, rows, is_real = residuals.values, residuals.sizes, residuals.is_real

    def centred(column: Floats) -> Floats:
        return np.asarray((column - (dot(column, is_real) / rows)[:, None]) * is_real)

    sizes = np.abs(values)
    signs = np.copysign(sizes > 5e-10, values)  # rounding has no sign
    sizes = centred(sizes - values * (dot(signs, is_real) / rows)[:, None])
    total, drivers = dot(sizes, sizes), drivers_of(covariates)
    found = np.full((len(sizes), len(drivers)), np.nan)
    for number, driver in enumerate(drivers):
        if not (driver != driver[:, :1]).any():
            continue
        line = centred(unit_range(driver))
        line /= np.sqrt(dot(line, line))[:, None]
        square = line * line
        skew, along_line = dot(square, line), dot(sizes, line)
        # The square, less its parts along the constant and the line.
        along_bend, bend = dot(sizes, square) - skew * along_line, dot(square, square) - 1 / rows - skew**2
        found[:, number] = np.exp(-rows * (along_line**2 + along_bend**2 / (np.abs(bend) + 1e-9 / rows)) / total / 2)
    return found


def white_test(loads: Floats, squares: Floats, counts: Floats) -> Floats:
    """By estimate and fit: the chance that the sandwich's variance exceeds the textbook's by so much, if that matters.

    `loads` are the rows' squared influences on each estimate, and `squares` their e²/(1 - h). This is White's (1980)
    comparison of the two covariances, studentized as by Koenker (1981) so that heavy tails alone do not fail it.
    """
    shares = counts / counts.sum(axis=1, keepdims=True)
    squares = squares / dot(squares, shares)[:, None]
    totals = dot(loads, counts[:, None])
    ratios = dot(loads, (squares * counts)[:, None]) / totals
    # Σ(load - mean load)²·count², without an array of that size.
    twice, mean = (counts * counts)[:, None], totals / counts.sum(axis=1, keepdims=True)
    spread = dot(loads * loads, twice) - 2 * mean * dot(loads, twice) + mean**2 * twice.sum(axis=2)
    variance = np.maximum(dot(squares * squares, shares) - 1, 2)[:, None] * spread / totals**2
    p = chi2_tail(ratios, 2 / np.where(variance > 1e-12, variance, np.nan))
    return np.where(ratios > _MATERIAL_VARIANCE, p, 1).T


def own_variances(leverage: Floats, values: Floats) -> Floats:
    """Each row's variance as its own residual shows it, e²/(1 - h). One that shows nothing has the pooled one."""
    return np.where(leverage < ALL_LEVERAGE, values**2 / (1 - leverage), 1)


def outlier_p(squares: Floats, dof: Floats, rows: Floats | int) -> Floats:
    """Bonferroni's p for a studentized residual, from its e²/(1 - h), where the SSE is `dof`."""
    return rows * beta_tail(squares / dof, 0.5, (dof - 1) / 2)


def outliers(
    influence: Floats, leverage: Floats, values: Floats, squares: Floats, counts: Floats, dof: Floats, limit: float
) -> tuple[Mask, Floats]:
    """By fit: the rows that stand out, and their share of the SSE, which is `dof`.

    Two typos hide each other, so the worst row is deleted, and the test repeated on the rest. The last that fails it
    counts, with all before it (Rosner, 1983).
    """
    found, share, rows = np.zeros(values.shape, bool), np.zeros(len(values)), counts.sum(axis=1)
    # As a rule the largest residual is far from failing, and then nothing more is needed.
    is_doubtful = (rows < _TOO_MANY_TO_MASK) | (outlier_p(squares.max(axis=1), dof, rows) < 2 * limit)
    if is_doubtful.any():
        given = (each[is_doubtful] for each in (influence, leverage, values, counts, dof))
        found[is_doubtful], share[is_doubtful] = _deleted_in_turn(limit, *given)
    return found, share


def _deleted_in_turn(
    limit: float, influence: Floats, leverage: Floats, values: Floats, counts: Floats, dof: Floats
) -> tuple[Mask, Floats]:
    fits, rows = np.arange(len(values)), counts.sum(axis=1)
    is_deleted, found, share = np.zeros(values.shape, bool), np.zeros(values.shape, bool), np.zeros(len(values))
    may_mask = rows < _TOO_MANY_TO_MASK
    steps = MOST_OUTLIERS if may_mask.any() else 1
    for step in range(steps):
        squares = own_variances(leverage, values) * ((counts > 0) & ~is_deleted & (leverage < ALL_LEVERAGE))
        worst = fits, squares.argmax(axis=1)
        is_deleted[worst] = True
        # Deleting a row is fitting one more column, which is 1 there and 0 elsewhere.
        root = np.sqrt(1 - leverage[worst])[:, None]
        column = (influence[fits, None, :, worst[1]] @ influence) / root[:, None]
        values = values + column[:, 0] * values[worst][:, None] / root
        rest = dot(values * values, counts * ~is_deleted)
        sse = rest + squares[worst]
        # Each deletion has picked the rows that remain for their good fit, so each further test is stricter.
        fails = outlier_p(squares[worst] / sse * (dof - step), dof - step, rows) * 5**step < limit
        fails &= (sse > NO_NOISE * dof) & (dof > 2 * step + 2) & (may_mask | (step == 0))
        found[fails], share[fails] = is_deleted[fails], 1 - (rest / dof)[fails]
        if step + 1 < steps:
            influence, leverage = np.concatenate([influence, column], axis=1), leverage + leverages(column)
    return found, share


def is_rounding(y: Floats, misfit: Floats) -> Mask:
    """Whether y looks like exact values that were rounded: the largest residual is below their last digit."""
    last_digit = 10 ** np.ceil(np.log10(np.abs(misfit).max(axis=1) / 0.9))
    found = last_digit < np.ptp(y, axis=1) / 100
    # Smaller values may have been given as many significant digits, and so more decimals.
    decades = np.floor(np.log10(np.abs(y[found]) + 1e-300))
    unit = last_digit[found, None] * 10 ** np.maximum(decades - decades.max(axis=1, keepdims=True), -8)
    in_digits = y[found] / unit
    found[found] = (np.abs(in_digits - np.rint(in_digits)) < 1e-6 + 1e-14 * np.abs(in_digits)).all(axis=1)
    return np.asarray(found)
