"""From a block of cells to the rows that count: those that --where keeps, that are complete, and that have weight."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsqfit.design.faults import BadRowsError, require_finite
from lsqfit.design.problem import FITTED, Problem
from lsqfit.errors import quoted
from lsqfit.expressions.evaluate import evaluate, float_columns, leaf_values
from lsqfit.expressions.tree import Node, in_order, leaves, substituted
from lsqfit.expressions.write import write
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.model.predictor import Weighting
from lsqfit.model.response import Response
from lsqfit.read.dataset import Dataset, raise_first_fault
from lsqfit.read.labels import lacks_level
from lsqfit.read.table import Block
from lsqfit.results.base import Key

if TYPE_CHECKING:
    from lsqfit.model.families import Family

_SLICE_CELLS = 1_100_000


class Observations(NamedTuple):
    """Complete rows, all with a positive weight."""

    block: Block
    y: Floats
    sqrt_weights: Floats | None

    @staticmethod
    def joined(parts: Sequence[Observations]) -> Observations:
        if len(parts) == 1:
            return parts[0]
        blocks, ys, sqrt_weights = zip(*parts, strict=True)
        return Observations(
            Block.joined(blocks), np.concatenate(ys), None if sqrt_weights[0] is None else np.concatenate(sqrt_weights)
        )

    @property
    def sqrt_weights_or_ones(self) -> Floats:
        return np.ones(len(self.y)) if self.sqrt_weights is None else self.sqrt_weights

    @property
    def sizes(self) -> Floats | float:
        """For counts, the weights are the trials or the exposures."""
        return 1.0 if self.sqrt_weights is None else self.sqrt_weights**2

    def bare(self) -> Observations:
        """For keeping: without the cells' text, and the columns that neither the model nor its checks read."""
        block = self.block
        return self._replace(block=Block(block.places, block.numbers, labels=block.labels, optional=block.optional))

    def slices(self, columns: int) -> Iterator[Observations]:
        """So that a model of many columns takes no more memory than one of few."""
        count = -(-len(self.y) * columns // _SLICE_CELLS)
        step = -(-len(self.y) // count)
        return (self.take(slice(start, start + step)) if count > 1 else self for start in range(0, len(self.y), step))

    def take(self, rows: Mask | Integers | slice) -> Observations:
        return self.mapped(itemgetter(rows))

    def mapped(self, function: Callable[[Any], Any]) -> Observations:
        """With `function` applied to each array."""
        block, y, sqrt_weights = self
        return Observations(
            block.mapped(function), function(y), None if sqrt_weights is None else function(sqrt_weights)
        )

    def on_fitted_scale(self, response: Response, weighting: Weighting | None) -> Observations:
        block, y, sqrt_weights = self
        if weighting and sqrt_weights is not None:
            sqrt_weights = weighting.on_fitted_scale(response, sqrt_weights, y)
        return Observations(block, response.link(y), sqrt_weights)

    def working(self, family: Family, values: Floats) -> Observations:
        """Counts as rows for least squares, where the curve has these values."""
        return Observations(self.block, *family.working_rows(self.y, self.sizes, values))


def selected(dataset: Dataset, where: Node | None, block: Block) -> Block:
    """The rows that --where keeps. Only in those is a faulty cell an error."""
    if where is None:
        raise_first_fault(dataset, block)
        return block
    kept = np.broadcast_to(evaluate([where], leaf_values(block))[0], block.places.shape)
    for name in leaves("column", where):  # to be dropped, and counted, as missing
        kept = kept | np.isnan(block.numbers[name])
    raise_first_fault(dataset, block, lambda _, row: kept[row])
    return block.take(kept)


def each_series(problem: Problem, key: Key, block: Block) -> Iterator[tuple[Key, Block]]:
    """With several y, a group's rows once for each, without the others: a gap then costs only its own series."""
    if not problem.series:
        yield key, block
        return
    name, shared = problem.y.label, leaves("column", *problem.expressions, problem.where)
    numbers, literals = ({each: part[each] for each in shared if each in part and each != name} for part in block[1:3])
    for y in problem.series:
        own = {name: block.literals[y.label]} if y.is_column and y.label in block.literals else {}
        (values,) = float_columns([y.node], block)
        for text in leaves("label", y.node):
            values = np.where(lacks_level(block.labels[text], problem.missing_texts), np.nan, values)
        yield (
            (*key, y.label),
            Block(block.places, numbers | {name: values}, literals | own, block.labels, optional=block.optional),
        )


def observed(problem: Problem, key: Key, block: Block) -> tuple[Observations, Integers]:
    """The observations, and the places of the rows that were dropped for a missing value."""
    y, weighting = problem.y.node, problem.weighting_of(key)
    dropped, sqrt_weights = block.places[:0], None
    absent = [
        *(np.isnan(values) for values in block.numbers.values() if math.isnan(block.range_of(values)[0])),
        *(lacks_level(block.labels[name], problem.missing_texts) for name in problem.text_inputs),
    ]
    if gaps := [gap for gap in absent if gap.any()]:
        missing = np.logical_or.reduce(gaps)
        block, dropped = block.take(~missing), block.places[missing]
    if problem.family:
        from lsqfit.design.counts import rows_of_counts

        return Observations(*rows_of_counts(problem, block)), dropped
    if weighting:
        sqrt_weights = _sqrt_weights(problem, weighting, block)
        if not sqrt_weights.all():
            block, sqrt_weights = block.take(sqrt_weights > 0), sqrt_weights[sqrt_weights > 0]
    (values,) = float_columns([y], block)
    if y.op != "column":
        require_finite(values, y, block)
    return Observations(block, values, sqrt_weights), dropped


def _sqrt_weights(problem: Problem, weighting: Weighting, block: Block) -> Floats:
    (values,) = float_columns([weighting.node], block)
    if problem.weighs_by_fit and (known := problem.weighting_before_fit):  # 0 stays 0 where the curve is undefined
        values = np.where(float_columns([known.node], block)[0], values, 0)
    sqrt_weights = weighting.sqrt_weights(values)
    is_usable = np.isfinite(sqrt_weights) & np.isfinite(values)
    if is_usable.all():
        return sqrt_weights
    option, stated = f"--{weighting.kind}", (problem.weighting or weighting).node
    if problem.weighs_by_fit:
        reason = "is undefined, since the fitted curve is 0 or negative there. Fit a model that stays above 0."
    elif problem.y.node in in_order(stated):
        instead = quoted(write(substituted(stated, {problem.y.node: FITTED})))
        reason = (
            "gives no usable weight, and leaving such rows out would bias the fit. "
            f"Take the weights from the fitted curve instead: {option} {instead}."
        )
    else:
        require_finite(values, stated, block)
        reason = f"is {'0 or negative' if weighting.kind == 'sigma' else 'negative'}. Correct it, or use --where."
    raise BadRowsError(block.places[~is_usable], f"{option} {write(stated)} {reason}")
