"""A model with many levels, reduced without a column for each level in every row.

The rows that have the same levels are a cell. Within one, each term is a constant times some numeric part, such as x.
So a few weighted points, with the means and cross-products of the parts and y, can stand for the whole cell. They are
the sigma points of Julier and Uhlmann (1997): the mean, plus and minus each row of a root of the covariance.
"""

from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from lsqfit.core.observations import Observations
from lsqfit.core.sample import levels_in
from lsqfit.expressions.evaluate import category_node, float_columns
from lsqfit.expressions.tree import ONE, Node, factors, leaves, over, substituted, times
from lsqfit.linalg.arrays import Floats, Integers, Range
from lsqfit.linalg.gram import Gram
from lsqfit.linalg.reduce import float_gram

_LEAST_SAVING = 4  # rows for each point
_MOST_CANCELLED = 1e4  # a column's size over its scatter within the cells. The points are rounded to the size
_NUMBERS_AT_ONCE = 2_000_000


class SplitTerms(NamedTuple):
    """Each term as a factor that follows from the levels, times a numeric part."""

    categories: Sequence[str]
    of_levels: Sequence[Node]
    parts: Sequence[Node]  # ONE where a term has none

    @property
    def distinct_parts(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(part for part in self.parts if part is not ONE))


@lru_cache(maxsize=16)
def split_terms(terms: tuple[Node, ...], categories: tuple[str, ...]) -> SplitTerms | None:
    """None if some factor mixes levels and numbers, or reads text that is no category."""
    if not set(leaves("label", *terms)) <= set(categories):
        return None
    levels, products = dict.fromkeys(map(category_node, categories), ONE), []
    for term in terms:
        own = {True: ONE, False: ONE}  # by whether they read numbers
        for exponent, factor in factors(term):
            without_levels = substituted(factor, levels)
            is_numeric = bool(leaves("column", without_levels))
            if is_numeric and (without_levels is not factor or leaves("label", factor)):
                return None
            own[is_numeric] = (times if exponent > 0 else over)(own[is_numeric], factor)
        products.append((own[False], own[True]))
    return SplitTerms(categories, *zip(*products, strict=True))


def gram_by_cell(terms: SplitTerms, rows: Observations) -> tuple[Gram, Floats, list[Range]] | None:
    """With the weighted residuals of each cell's own fit, and the terms' ranges.

    None if this would save little, or lose digits. The Gram's rows and log-weights are those of the points.
    """
    cells, examples = _cells_of(rows, terms.categories)
    columns = [*float_columns(terms.distinct_parts, rows.block), rows.y]
    if _LEAST_SAVING * 2 * len(columns) * len(examples) > len(rows.y):
        return None
    points, owners, sqrt_weights, residuals, scatter = SigmaPoints.of(
        columns, rows.sqrt_weights_or_ones, cells, examples
    )
    if not (np.isfinite(scatter) & (np.abs(points).max(axis=1) < _MOST_CANCELLED * scatter)).all():
        return None
    parts = dict(zip(terms.distinct_parts, points, strict=False)) | {ONE: np.ones(len(owners))}
    of_levels = float_columns(terms.of_levels, rows.block.take(examples))
    if not np.isfinite(of_levels).all():
        return None

    def gram_of(chosen: slice) -> Gram:
        values = (own[owners[chosen]] * parts[part][chosen] for own, part in zip(of_levels, terms.parts, strict=True))
        return float_gram([*values, points[-1, chosen]], sqrt_weights[chosen])

    # With a stride, each slice has most of the levels. One that lacks the reference level takes far longer.
    count = 1 + len(owners) * len(of_levels) // _NUMBERS_AT_ONCE
    gram = reduce(Gram.merged, (gram_of(slice(first, None, count)) for first in range(count)))
    ends = {part: _ends(values, cells, examples) for part, values in zip(terms.distinct_parts, columns, strict=False)}
    extremes = (own * ends.get(part, 1) for own, part in zip(of_levels, terms.parts, strict=True))
    return gram, residuals * rows.sqrt_weights_or_ones, [(float(each.min()), float(each.max())) for each in extremes]


def _ends(values: Floats, cells: Integers, examples: Integers) -> Floats:
    """The lowest and the highest in each cell."""
    low, high = ends = np.tile(values[examples], (2, 1))
    np.minimum.at(low, cells, values)
    np.maximum.at(high, cells, values)
    return ends


def _cells_of(rows: Observations, categories: Sequence[str]) -> tuple[Integers, Integers]:
    """The number of each row's cell, and a row of each cell."""
    cells: Integers = np.zeros(len(rows.y), int)
    for codes, levels in (levels_in(rows.block, name) for name in categories):
        pairs = cells * len(levels) + codes
        cells = (np.cumsum(np.bincount(pairs) > 0) - 1)[pairs]
    examples = np.empty(cells.max() + 1, int)
    examples[cells] = np.arange(len(cells))
    return cells, examples


class SigmaPoints(NamedTuple):
    """For each cell, two for each column. They have the weighted means and cross-products of the cell's rows."""

    points: Floats  # (column, point)
    cells: Integers  # of each point
    sqrt_weights: Floats
    residuals: Floats  # of the rows' last column, about each cell's fit to the others
    scatter: Floats  # the SD of each column, about each cell's fit to those before it

    @staticmethod
    def of(columns: Sequence[Floats], sqrt_weights: Floats, cells: Integers, examples: Integers) -> "SigmaPoints":
        """By modified Gram–Schmidt in every cell. `examples` has a row of each."""
        weights, count = sqrt_weights**2, len(columns)
        totals = np.bincount(cells, weights)
        left = np.array([column - column[examples][cells] for column in columns])
        shifts = np.array([np.bincount(cells, weights * each) / totals for each in left])
        left -= shifts.take(cells, axis=1)
        roots = np.zeros((count, count, len(totals)))  # R, by row, column and cell
        for place, column in enumerate(left):
            products = np.array([np.bincount(cells, weights * column * other) for other in left[place:]])
            slopes = np.divide(products, products[0], out=np.zeros_like(products), where=products[0] > 0)
            roots[place, place:] = slopes * np.sqrt(products[0])
            left[place + 1 :] -= slopes[1:].take(cells, axis=1) * column
        means, steps = np.array([column[examples] for column in columns]) + shifts, roots * np.sqrt(count / totals)
        points = (means + np.concatenate([-steps, steps])).swapaxes(0, 1).reshape(count, -1)
        owners = np.tile(np.arange(len(totals)), 2 * count)
        scatter = np.sqrt((roots.diagonal() ** 2).sum(axis=0) / totals.sum())
        return SigmaPoints(points, owners, np.sqrt(totals / (2 * count))[owners], left[-1], scatter)
