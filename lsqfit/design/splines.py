"""A natural cubic spline: cubics that join smoothly at the knots, and straight lines beyond the outer ones.

Such a curve is a broken line whose corners are rounded off. We fit the slope of each piece of that line. Each column
is then a smooth step that rises near its own piece and is flat elsewhere, so the columns are easy to tell apart and
nothing in them cancels, however unevenly x is spread. The usual columns, max(x - knot, 0)³, have neither virtue.
What is reported is the curve's value at each knot.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lsqfit.design import forms
from lsqfit.design.faults import finite_values
from lsqfit.design.forms import Linear, PlainTerm, Restated, weighted_sum
from lsqfit.errors import DataError, UsageError, counted
from lsqfit.expressions.evaluate import float_columns
from lsqfit.expressions.tree import ONE, ZERO, Node, call, constant, minus, over, plus, power, times
from lsqfit.expressions.write import write
from lsqfit.linalg.arrays import Floats, Objects, running_median, scrambled
from lsqfit.linalg.gram import ROUNDING
from lsqfit.linalg.small import least_squares
from lsqfit.model.curves import Design
from lsqfit.options import Spec
from lsqfit.read.columns import Choice
from lsqfit.read.table import Block

_AUTO_KNOTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 19, 24, 31, 40)  # the counts that are tried unasked
_ADDED_KNOTS = (2, 4, 6, 8, 10, 12, 15, 19, 24, 31, 40)  # the same for those that are added at narrow features
_STANDS_OUT = 7  # median distances, or 4.7 SDs of normal noise
_ALIKE = 2  # standard errors of the correlation between neighbours
_ONLY_ROUNDING = 1e-9  # of the spread of x or y
_SAMPLE_SIZE = 10_000
_THREE = constant(3)


def spline(x: Choice, spec: Spec) -> Linear:
    if spec.through_origin or spec.fix or spec.start or spec.bounds:
        raise UsageError(
            "A spline has no coefficient to hold or to start, and no intercept to leave out. "
            "For --fix, --start, --bounds or --through-origin, give --degree or a formula."
        )
    if spec.robust and spec.knots is None:
        raise UsageError("--robust needs a known number of knots. Give --knots N.")
    stand_ins = [float(knot) for knot in range(spec.knots or _AUTO_KNOTS[-1])]
    return forms.planned("spline", [x.node, *_steps(x.node, stand_ins)], _Spline(x, spec.knots))


class _DistinctValues(NamedTuple):
    """The distinct values of x, in order. Of many, the two ends and a random sample.

    Each value draws its lot from its own bits. A sample of rows would make the knots depend on their order.
    """

    values: Floats

    @staticmethod
    def of(values: Floats) -> _DistinctValues:
        distinct = np.unique(values + 0.0)  # -0 + 0 is 0
        if len(distinct) <= _SAMPLE_SIZE:
            return _DistinctValues(distinct)
        lots = scrambled(distinct.view(np.int64))
        is_kept = lots <= np.partition(lots, _SAMPLE_SIZE)[_SAMPLE_SIZE]
        is_kept[[0, -1]] = True
        return _DistinctValues(distinct[is_kept])

    def merged(self, other: _DistinctValues) -> _DistinctValues:
        return _DistinctValues.of(np.concatenate([self.values, other.values]))

    def up_to_rounding(self) -> _DistinctValues:
        """0.1 + 0.2 is 0.3. Where all values agree in their first digits, as timestamps do, the last ones count."""
        rounding = np.minimum(ROUNDING * np.abs(self.values), _ONLY_ROUNDING * np.ptp(self.values))
        return _DistinctValues(self.values[np.diff(self.values, prepend=-np.inf) > rounding])

    def knots(self, shares: Floats) -> list[float]:
        """At these quantiles, each moved to a short decimal by at most a hundredth of the way to its neighbour."""
        exact = np.quantile(self.values, shares)
        gaps = np.pad(np.diff(exact), 1, "edge")
        nearest = np.minimum(gaps[:-1], gaps[1:]).tolist()
        return [
            round(knot, -math.floor(math.log10(gap) - 1.7)) + 0.0
            for knot, gap in zip(exact.tolist(), nearest, strict=True)
        ]


class _Spline(NamedTuple):
    x: Choice
    knot_count: int | None

    @property
    def offers_a_choice(self) -> bool:
        return self.knot_count is None

    def survey(self, block: Block) -> _DistinctValues:
        return _DistinctValues.of(finite_values(self.x.node, block))

    def models(self, sample: _DistinctValues, rows: int) -> list[Linear]:
        sample = sample.up_to_rounding()
        distinct = len(sample.values)
        # More knots than this would follow the noise, and trying them takes most of the time on a short group.
        counts = [self.knot_count] if self.knot_count else [count for count in _AUTO_KNOTS if count <= 4 + rows / 4]
        if distinct < counts[0]:
            advice = f" Give --knots {distinct} or fewer." if distinct > 1 else ""
            raise DataError(
                f"{self.x.label} has {counted(distinct, 'distinct value')}, too few for {counts[0]} knots.{advice}"
            )
        even = [np.linspace(0, 1, count) for count in counts if count <= distinct]
        return [
            self._model(sample.knots(shares))._replace(refined=partial(self._refined, sample, shares))
            for shares in even
        ]

    def _refined(
        self, sample: _DistinctValues, shares: Floats, block: Block, y: Floats, sqrt_weights: Floats | None
    ) -> list[Linear]:
        """Even knots miss a feature that is narrower than their spacing. If the residuals show one, halve the piece
        that fits worst, again and again, much as FITPACK does."""
        (x,) = float_columns([self.x.node], block)
        weights = np.ones(len(y)) if sqrt_weights is None else sqrt_weights / sqrt_weights.max()
        order = np.lexsort((scrambled(y.view(np.int64)), x))  # replicates in an order that owes nothing to their size

        def residuals(knots: Sequence[float]) -> Floats:
            columns = np.array(float_columns([ONE, *_steps(self.x.node, knots)], block)) * weights
            target = (y - np.median(y)) * weights
            misses = target - least_squares(columns, target) @ columns
            return np.asarray(misses[order] / (np.abs(target).max() or 1))

        knots, models, sse = sample.knots(shares), [], math.inf
        if not _has_a_feature(misses := residuals(knots)):
            return []
        for added in range(1, _ADDED_KNOTS[-1] + 1):
            can_be_halved = np.diff(shares) * (len(sample.values) - 1) >= 2  # a piece needs a step in x to itself
            if not can_be_halved.any():
                break
            squares = running_median(misses**2, 3)
            pieces = np.searchsorted(knots[1:-1], x[order])
            excess = np.bincount(pieces, squares - squares.mean(), len(knots) - 1)
            worst = int(np.argmax(np.where(can_be_halved, excess, -np.inf)))
            shares = np.insert(shares, worst + 1, (shares[worst] + shares[worst + 1]) / 2)
            misses = residuals(knots := sample.knots(shares))
            if added in _ADDED_KNOTS:
                models.append(self._model(knots))
                if misses @ misses > sse * (1 - 2 * added / len(y)) and not _has_a_feature(misses):
                    break  # the last knots gained little more than noise would give them
                sse = float(misses @ misses)
        return models

    def _model(self, knots: Sequence[float]) -> Linear:
        """Its columns are a constant and the steps. Their coefficients go by the names that they will end up with."""
        names = tuple(f"at {self.x.label}={write(constant(knot))}" for knot in knots)
        return Linear(
            "spline",
            Design(tuple(_steps(self.x.node, knots)), None),
            free=tuple((name, slot) for slot, name in enumerate(names)),
            fixed={},
            names=names,
            knots=tuple(knots),
            restated=partial(_restated, self.x.node, knots, names),
        )


def _has_a_feature(residuals: Floats) -> bool:
    """Whether some run of neighbours lies far further from the curve than runs of its length usually do.

    Correlated noise moves all runs, and the running median drops single outliers, so neither counts. Nor does a burst
    of larger noise, in which neighbours are no more alike than elsewhere.
    """
    sums, length = np.cumsum(np.append(0, running_median(residuals, 5))), 1
    while 8 * length <= len(residuals):
        runs = sums[length:] - sums[:-length]
        distances = np.abs(runs - np.median(runs))
        start = int(distances.argmax())
        if distances[start] > _STANDS_OUT * np.median(distances) + _ONLY_ROUNDING * length:
            near = residuals[max(start - length - 6, 0) : start + 2 * length + 6]
            if near[1:] @ near[:-1] / (near @ near) * math.sqrt(len(near)) > _ALIKE:
                return True
        length *= 4
    return False


def _steps(x: Node, knots: Sequence[float]) -> list[Node]:
    """A column for each piece between two knots: x, held within the piece, with the corners rounded."""
    ends = list(map(constant, knots))
    pieces = list(pairwise(ends))
    widths = [(Decimal(repr(high)) - Decimal(repr(low))).normalize() for low, high in pairwise(knots)]

    def held(piece: int, *, open_ended: bool = False) -> Node:
        low, high = pieces[piece]
        above = x if open_ended and piece == 0 else call("max", x, low)
        return above if open_ended and piece == len(pieces) - 1 else call("min", above, high)

    def rounding(knot: int) -> Node:
        """What makes a corner of slope 1 smooth, between the knots on either side."""
        if knot in (0, len(pieces)):
            return ZERO
        left, right = widths[knot - 1 : knot + 1]
        rising = cubed(minus(held(knot - 1), ends[knot - 1]), left, left + right)
        return plus(rising, cubed(minus(ends[knot + 1], held(knot)), right, left + right))

    def cubed(distance: Node, width: Decimal, both: Decimal) -> Node:
        """distance³ / (3·width·both), in an order that cannot overflow or underflow."""
        share = power(over(distance, constant(width)), _THREE)
        return times(over(times(share, constant(width)), constant(3 * both)), constant(width))

    return [
        minus(plus(minus(held(piece, open_ended=True), low), rounding(piece)), rounding(piece + 1))
        for piece, (low, _) in enumerate(pieces)
    ]


def _restated(x: Node, knots: Sequence[float], names: Sequence[str]) -> Restated:
    """Each array here has a row of weights on the fitted parameters, for each knot or piece."""
    widths = np.diff([Fraction(repr(knot)) for knot in knots])[:, None]
    parameters = np.eye(len(names), dtype=object) * Fraction(1)
    height, slopes, nothing = parameters[:1], parameters[1:], 0 * parameters[:1]
    # The second derivative at each knot. It is 0 at the ends, and runs straight from knot to knot.
    bends = np.vstack([nothing, 2 * np.diff(slopes, axis=0) / (widths[:-1] + widths[1:]), nothing])
    first_value = height + (bends[:-1] * widths**2).sum(axis=0) / 6
    rises = slopes * widths + np.diff(bends, axis=0) * widths**2 / 6
    values = np.cumsum(np.vstack([first_value, rises]), axis=0)
    cubes = np.diff(np.vstack([nothing, np.diff(bends, axis=0) / widths, nothing]), axis=0) / 6

    def expression(weights: Objects) -> Node:
        return weighted_sum(dict(zip(names, weights, strict=True)))

    span, beyond = knots[-1] - knots[0], [minus(x, constant(knot)) for knot in knots]
    terms = [PlainTerm(expression(values[0]), ONE, 1.0), PlainTerm(expression(slopes[0]), beyond[0], span)]
    # Every cube is given the digits for the whole span, so that they still cancel beyond the last knot.
    terms += [
        PlainTerm(expression(weights), power(call("max", distance, ZERO), _THREE), span * span * span)
        for weights, distance in zip(cubes, beyond, strict=True)
    ]
    return Restated(dict(zip(names, map(expression, values), strict=True)), terms)
