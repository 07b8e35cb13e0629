"""Poisson and binomial data: their likelihood, their link, and their words (McCullagh and Nelder, 1989).

A row has a size, which is its trials or its exposure, and its y is the count over that size. It has one outcome that is
counted, or two: successes and failures. The deviance of each is Poisson's, and the binomial's is the sum of its two.

With a link, the curve is the logarithm or the logit of the mean. Without one it is the mean itself, and a trial curve
may expect fewer than 0 counts. The deviance goes on there as a steep parabola, which sends the optimiser back.
"""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import starmap
from typing import ClassVar, NamedTuple

import numpy as np

from lsqfit.expressions.tree import ONE, ZERO, Node, call, negative, over, plus
from lsqfit.linalg.arrays import Floats, Mask
from lsqfit.model.curves import Curve
from lsqfit.model.equation import full_precision
from lsqfit.model.response import Band, Response

# How far below 0 an expected count may go, as the fit proceeds. A steep parabola from the start would stall the steps.
SOFTNESS = (1e-1, 1e-3, 1e-5, 1e-8)
_HARD = 1e-150  # at the last of those, the share of a row's count below which its deviance is a parabola
_LARGEST_LINK = 700  # beyond which exp overflows
_FEWEST_EXPECTED = 1e-10  # a row that expects less has the weight of one that expects this
_EMPTY = 0.01  # a row that expects less is as good as at the edge
_WHOLE = 1e-6  # how far a count that was computed may be from a whole number
_STIRLING = 15  # from here, the series for ln k! is right to 13 decimals


class Contributions(NamedTuple):
    """What each row adds to the likelihood, where the curve has a certain value."""

    deviance: Floats
    score: Floats  # the slope of the log-likelihood
    weight: Floats  # its curvature, or a stand-in that is above 0
    is_beyond: Mask  # whether the deviance is the parabola's


class Deviances(NamedTuple):
    """Sums over some rows, from which all the figures of the likelihood follow."""

    fitted: float
    saturated: float  # the log-likelihood of a curve through every row. Any other's is half its deviance less
    entropy: float  # Σ count·ln(y), over all outcomes
    counts: Floats  # of each outcome
    size: float

    @property
    def log_likelihood(self) -> float:
        return self.saturated - self.fitted / 2

    @property
    def null(self) -> float:
        """The deviance of the best constant."""
        counts = self.counts[self.counts > 0]
        found = 2 * (self.entropy - float(counts @ np.log(counts / self.size)))
        return found if found > 1e-13 * abs(self.entropy) else 0.0  # or it is the rounding of a constant y

    def figures(self, rows: float, dof: float) -> dict[str, Floats]:
        """For a batch of one. R² is the share of the deviance that the model explains."""
        deviance, null = np.array([self.fitted]), np.array([self.null])
        unexplained = deviance / np.where(null > 0, null, np.nan)
        adjusted = 1 - unexplained * (rows - 1) / (dof or np.nan)
        return {"r2": 1 - unexplained, "adjusted_r2": adjusted, "deviance": deviance, "null_deviance": null}


class Family(Response):
    """A new family is a subclass, and an entry in FAMILIES and in the options."""

    name: ClassVar[str]
    size_option: ClassVar[str]  # the option that names the column of sizes
    link_name: ClassVar[str]
    description: ClassVar[str]
    top: ClassVar[float]  # the highest that a mean can be

    residual_label = "Pearson residual"

    def __init__(self, *, has_link: bool, empty: tuple[float, float] | None = None) -> None:
        """`empty` has the count below which a row is at the edge, and the least variance of such a row."""
        self.is_transformed, self._empty = has_link, empty

    def at_the_edge(self, y: Floats, sizes: Floats | float, values: Floats) -> "Family":
        """For the errors of a fit whose curve rests on 0. Its rows there would have endless weight, and pin it down.

        Having counted nothing in them shows only that they expect about one count or less, between them.
        """
        one = one_count(y * sizes)
        rows = int(np.count_nonzero(sizes * np.min(self.means(values), axis=0) < _EMPTY * one))
        return type(self)(has_link=False, empty=(_EMPTY * one, one / rows) if rows else None)

    @property
    def family(self) -> "Family":
        return self

    def outcomes(self, y: Floats) -> list[Floats]:
        """The share of each, from that of the first."""
        raise NotImplementedError

    def linked_outcomes(self, values: Floats) -> list[Floats]:
        """The same from the scale of the link, with the digits of one that is nearly 0."""
        raise NotImplementedError

    def linked(self, y: Floats) -> Floats:
        raise NotImplementedError

    def linked_expression(self, curve: Node) -> Node:
        """The mean, from an expression for its link."""
        raise NotImplementedError

    def first_guess(self, y: Floats, sizes: Floats | float) -> Floats:
        """A mean near each row's own y, but clear of the ends of its range."""
        raise NotImplementedError

    def faults(self, counts: Floats, sizes: Floats | None) -> Iterator[tuple[Mask, str]]:
        """The rows that no data of this family can have, and why."""
        raise NotImplementedError

    def saturated(self, y: Floats, sizes: Floats) -> float:
        """The log-likelihood of a curve through every row."""
        raise NotImplementedError

    def means(self, values: Floats) -> list[Floats]:
        """Of each outcome, where the curve has these values."""
        if self.is_transformed:
            return self.linked_outcomes(np.clip(values, -_LARGEST_LINK, _LARGEST_LINK))
        return self.outcomes(values)

    @np.errstate(all="ignore")
    def link(self, y: Floats) -> Floats:
        return self.linked(y) if self.is_transformed else np.where((y >= 0) & (y <= self.top), y, np.nan)

    @np.errstate(all="ignore")
    def inverse(self, values: Floats) -> Floats:
        return self.linked_outcomes(values)[0] if self.is_transformed else np.clip(values, 0, self.top)

    def slope(self, values: Floats) -> Floats | float:
        """Both links are canonical, so this is the variance."""
        return self.variance(values) if self.is_transformed else 1.0

    def variance(self, values: Floats) -> Floats:
        """Of y, in a row of size 1."""
        return np.maximum(math.prod(self.means(values)), 0)

    def moments(self, values: Floats, sqrt_weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Of `working_rows`: the count expected of the rarer outcome, the skew, and how free the variance is.

        A single trial's variance follows from its mean, and so has no freedom to be larger.
        """
        sizes, means = self._sizes_of(values, sqrt_weights), self.means(values)
        skew = (1 - 2 * means[0] / self.top) / np.sqrt(np.maximum(sizes * self.variance(values), _FEWEST_EXPECTED))
        freedom = np.clip(1 - 1 / np.maximum(np.rint(sizes), 1) / self.top, 0, 1)
        return np.maximum(sizes * np.min(means, axis=0), 0), skew, freedom

    def as_counted(self, working_y: Floats, values: Floats, sqrt_weights: Floats) -> tuple[Floats, Floats]:
        """The y and the sizes that `working_rows` were made from. Rounding makes equal y equal again."""
        sizes = self._sizes_of(values, sqrt_weights)
        y = self.means(values)[0] + (working_y - values) * self.slope(values)
        return np.clip(np.round(y * sizes, 6) / sizes, 0, self.top).astype(np.float32).astype(float), sizes

    def _sizes_of(self, values: Floats, sqrt_weights: Floats) -> Floats:
        variance = np.maximum(self.variance(values), 1e-300)
        return sqrt_weights**2 * (1 / variance if self.is_transformed else variance)

    def scatter(self, values: Floats, sqrt_weights: Floats | float) -> Floats:
        """Where the size is not known, a y is taken to be the mean itself, as the 0.9 in `--at-y 0.9` is."""
        return np.nan_to_num(np.sqrt(self.variance(values)) / self.slope(values) / sqrt_weights, posinf=np.inf)

    def reading_limits(self, band: Band, t: float, sqrt_weights: Floats | float) -> tuple[Floats, Floats]:
        """Whole counts, moved for their skew (Cornish and Fisher), and never within the limits of the curve itself."""
        sizes, mean, margin = sqrt_weights**2, self.inverse(band.value), t * band.std_error
        dispersion = (band.reach**2 - margin**2) / (t * self.scatter(band.value, sqrt_weights)) ** 2
        half = sizes * band.reach * self.slope(band.value)
        skew = np.maximum(2 * dispersion - 1, dispersion)
        middle = sizes * mean + np.fmin((t * t - 1) / 6 * skew, half / 2) * (1 - 2 * mean / self.top)
        ends = np.array([middle - half, middle + half])
        # Only --scale-errors allows less scatter than that of counts, and y may then be in any unit.
        low, high = np.clip(np.where(dispersion < 0.999, ends, np.rint(ends)) / sizes, 0, self.top) + 0.0
        return np.minimum(low, self.inverse(band.value - margin)), np.maximum(high, self.inverse(band.value + margin))

    def in_y_units(self, curve: Node) -> Node:
        """For people to read, so without the limits of `function`."""
        return self.linked_expression(curve) if self.is_transformed else curve

    def function(self, curve: Curve) -> tuple[Node, Node | None]:
        tree, shift = full_precision(curve)
        if self.is_transformed:
            return self.linked_expression(tree), shift
        above_zero = call("max", tree, ZERO)
        return above_zero if math.isinf(self.top) else call("min", above_zero, ONE), shift

    @np.errstate(all="ignore")
    def working_rows(self, y: Floats, sizes: Floats | float, values: Floats) -> tuple[Floats, Floats]:
        """The y and √w whose least-squares fit is a step of Fisher scoring, and whose residuals are Pearson's."""
        if not self.is_transformed:
            least = _FEWEST_EXPECTED * np.minimum(np.where(y > 0, y * sizes, 1), one_count(y * sizes))
            variances = np.maximum(sizes * self.variance(values), least)
            if self._empty:
                variances = np.where(variances < self._empty[0], np.maximum(variances, self._empty[1]), variances)
            return y, sizes / np.sqrt(variances)
        score, weight = self._linked_steps(y, sizes, self.means(values))
        return values + score / weight, np.sqrt(weight)

    @np.errstate(all="ignore")
    def contributions(
        self, y: Floats, sizes: Floats | float, values: Floats, stage: int = -1, *, is_linear: bool = True
    ) -> Contributions:
        """`stage` is a place in SOFTNESS. `is_linear` says whether the curve is linear in its parameters."""
        means = self.means(values)
        cells = [(sizes * seen, sizes * mean) for seen, mean in zip(self.outcomes(y), means, strict=True)]
        if self.is_transformed:
            deviance = reduce(np.add, starmap(_deviance, cells))
            return Contributions(deviance, *self._linked_steps(y, sizes, means), np.zeros(1, bool))
        first, *others = (_softened(*cell, SOFTNESS[stage], is_linear=is_linear) for cell in cells)
        for other in others:  # which falls as the curve rises
            first = Contributions(*map(np.add, first, other._replace(score=-other.score)))
        return first._replace(score=first.score * sizes, weight=first.weight * sizes**2)

    def deviances(self, y: Floats, sizes: Floats | float, values: Floats) -> Deviances:
        sizes, entropy, counts = np.broadcast_to(sizes, y.shape), 0.0, []
        for shares in self.outcomes(y):
            counts.append(np.dot(shares, sizes))
            rows = np.flatnonzero((shares > 0) & (shares != 1))
            entropy += float(np.dot(shares[rows] * sizes[rows], np.log(shares[rows])))
        with np.errstate(all="ignore"):
            cells = zip(self.outcomes(y), self.means(values), strict=True)
            fitted = sum(float(_deviance(sizes * seen, sizes * np.maximum(mean, 0)).sum()) for seen, mean in cells)
        return Deviances(fitted, self.saturated(y, sizes), entropy, np.array(counts), float(sizes.sum()))

    def _linked_steps(self, y: Floats, sizes: Floats | float, means: list[Floats]) -> tuple[Floats, Floats]:
        """The score and the weight. A row that the curve all but rules out would otherwise have an endless step."""
        score = sizes * (y * means[1] - (1 - y) * means[0] if means[1:] else y - means[0])
        return score, np.maximum(sizes * math.prod(means), _FEWEST_EXPECTED * np.abs(score))


def one_count(counts: Floats) -> float:
    """1, or about the least of them: sqrt(fit) takes y in any unit, such as a share of all the counts."""
    return float(np.min(counts, where=counts > 1e-4 * counts.max(), initial=1.0))


def _deviance(counts: Floats, expected: Floats) -> Floats:
    """In this form it keeps its digits for huge counts, and needs no test for a count of 0."""
    ratios = np.fmax(counts / expected, 1e-300)
    return np.asarray(2 * expected * (ratios * np.log(ratios) - (ratios - 1)))


def _softened(counts: Floats, expected: Floats, softness: float, *, is_linear: bool) -> Contributions:
    """Of one outcome, with slopes by its expected count. Below the edge, this is the deviance's Taylor series."""
    edge = counts * (softness if softness > SOFTNESS[-1] else _HARD)
    inside, beyond = np.maximum(expected, edge), np.minimum(expected - edge, 0)
    has_counts, is_beyond, softness = counts > 0, beyond < 0, softness * one_count(counts)
    score = np.where(has_counts, counts / inside, 0) - 1
    steepness = np.where(has_counts, np.fmin(counts / edge / edge, 1e300), 1 / softness)
    deviance = _deviance(counts, inside) + softness * ~has_counts + beyond * (steepness * beyond - 2 * score)
    weight = 1 / (inside + softness * ~has_counts)  # Fisher's, which allows for the bend of a formula's tails
    if is_linear:  # Newton's is then far quicker. It is 0 in an empty row, so that rises as the edge comes near
        weight = np.maximum(np.where(has_counts, counts, softness) * weight, 0.01) * weight
    weight = np.where(is_beyond, steepness, weight)
    return Contributions(deviance, score - steepness * beyond, weight, is_beyond)


def _own_likelihood(counts: Floats) -> float:
    """Σ ln of Poisson's chance of each count, if its mean is that count. They need not be whole."""
    large, small = counts[counts >= _STIRLING], counts[(counts > 0) & (counts < _STIRLING)]
    small, rows = np.unique(small, return_counts=True)
    # k! is (k + n)! over the n factors in between.
    raised, between = small + _STIRLING, math.prod(small + step for step in range(1, _STIRLING + 1))
    log_factorials = raised * np.log(raised) - raised + _stirling_terms(raised) - np.log(between)
    return float(rows @ (small * np.log(small) - small - log_factorials) - _stirling_terms(large).sum())


def _stirling_terms(k: Floats) -> Floats:
    """ln k! - (k·ln k - k)."""
    square = 1 / (k * k)
    series = 1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))
    return np.asarray(np.log(2 * np.pi * k) / 2 + series / k)


def is_fractional(values: Floats) -> Mask:
    return np.asarray(np.abs(values - np.rint(values)) > _WHOLE)


class Poisson(Family):
    name, size_option, link_name, top = "poisson", "exposure", "log", math.inf
    description = "Poisson counts"

    def outcomes(self, y: Floats) -> list[Floats]:
        return [y]

    def linked_outcomes(self, values: Floats) -> list[Floats]:
        return [np.exp(values)]

    def linked(self, y: Floats) -> Floats:
        return np.log(y)

    def linked_expression(self, curve: Node) -> Node:
        return call("exp", curve)

    def first_guess(self, y: Floats, sizes: Floats | float) -> Floats:
        return y + 0.5 / sizes

    def faults(self, counts: Floats, sizes: Floats | None) -> Iterator[tuple[Mask, str]]:
        yield is_fractional(counts), "is not a whole number. For a rate, give the count as y, and --exposure."
        if sizes is not None:
            yield (counts > 0) & (sizes == 0), "is above 0 where the exposure is 0. Correct one of them."

    def saturated(self, y: Floats, sizes: Floats) -> float:
        return _own_likelihood(y * sizes)


class Binomial(Family):
    name, size_option, link_name, top = "binomial", "trials", "logit", 1.0
    description = "binomial counts"
    usual_sqrt_weight = math.nan  # a new row of one trial is 0 or 1, which needs no interval

    def outcomes(self, y: Floats) -> list[Floats]:
        return [y, 1 - y]

    def linked_outcomes(self, values: Floats) -> list[Floats]:
        odds_against = np.exp(-values)
        chance = 1 / (1 + odds_against)
        return [chance, chance * odds_against]

    def linked(self, y: Floats) -> Floats:
        return np.log(y) - np.log1p(-y)

    def linked_expression(self, curve: Node) -> Node:
        return over(ONE, plus(ONE, call("exp", negative(curve))))

    def first_guess(self, y: Floats, sizes: Floats | float) -> Floats:
        return (y * sizes + 0.5) / (sizes + 1)

    def faults(self, counts: Floats, sizes: Floats | None) -> Iterator[tuple[Mask, str]]:
        if sizes is None:
            advice = "For successes out of several trials, give --trials. For other codes, write -y 'NAME == 2'."
            yield (counts != 0) & (counts != 1), f"is not 0 or 1. {advice}"
            return
        yield is_fractional(counts), "is not a whole number. With --trials, y is the number of successes, not a share."
        yield is_fractional(sizes), "is out of trials that are not a whole number. Correct them, or use --where."
        yield counts > sizes + _WHOLE, "is more than the trials. --trials counts successes and failures together."

    def saturated(self, y: Floats, sizes: Floats) -> float:
        is_mixed = (y > 0) & (y < 1)
        y, sizes = y[is_mixed], sizes[is_mixed]
        return _own_likelihood(y * sizes) + _own_likelihood((1 - y) * sizes) - _own_likelihood(sizes)


FAMILIES: dict[str, type[Family]] = {each.name: each for each in (Binomial, Poisson)}
