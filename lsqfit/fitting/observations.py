"""From a block of cells to the rows that count: those that --where keeps, that are complete, and that have weight."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsqfit.data.dataset import Dataset
from lsqfit.data.places import Tally, raise_first_fault
from lsqfit.data.table import Block
from lsqfit.errors import DataError
from lsqfit.expressions.evaluate import evaluate, float_columns, leaf_values
from lsqfit.expressions.tree import Node, leaves
from lsqfit.expressions.write import write
from lsqfit.models.predictor import Weighting
from lsqfit.numerics.arrays import Floats, Integers, Mask


class Observations(NamedTuple):
    """Complete rows, all with a positive weight."""

    block: Block
    y: Floats
    roots: Floats | None  # the square roots of the weights

    def take(self, rows: Mask | Integers | slice) -> Observations:
        return Observations(self.block.take(rows), self.y[rows], None if self.roots is None else self.roots[rows])


class BadRowsError(Exception):
    """Some rows spoil their group's fit. The pass adds the file and lines."""

    def __init__(self, places: Integers, complaint: str) -> None:
        self._tally, self._complaint = Tally.of(places), complaint

    def located(self, dataset: Dataset) -> DataError:
        return DataError(f"{self._tally.where(dataset)}: {self._complaint}")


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


def observed(block: Block, y: Node, weighting: Weighting | None) -> tuple[Observations, Integers]:
    """The observations, and the places of the rows that were dropped for a missing value."""
    dropped, roots = block.places[:0], None
    if gaps := [gap for gap in map(np.isnan, block.numbers.values()) if gap.any()]:
        missing = np.logical_or.reduce(gaps)
        block, dropped = block.take(~missing), block.places[missing]
    if weighting:
        roots = _root_weights(block, weighting)
        if not roots.all():
            block, roots = block.take(roots > 0), roots[roots > 0]
    (values,) = float_columns([y], block)
    if y.op != "column":
        require_finite(values, y, block)
    return Observations(block, values, roots), dropped


def _root_weights(block: Block, weighting: Weighting) -> Floats:
    (values,) = float_columns([weighting.node], block)
    require_finite(values, weighting.node, block)
    roots = weighting.roots(values)
    if not np.isfinite(roots).all():
        rule = "is 0 or negative" if weighting.kind == "sigma" else "is negative"
        complaint = f"--{weighting.kind} {write(weighting.node)} {rule}. Correct it, or use --where."
        raise BadRowsError(block.places[~np.isfinite(roots)], complaint)
    return roots


def require_finite(values: Floats, node: Node, block: Block) -> None:
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values)
        inputs = ", ".join(f"{name} = {block.numbers[name][bad][0]:g}" for name in leaves("column", node))
        complaint = f"{write(node)} is undefined or beyond 1e308 (at {inputs}). Leave such rows out with --where."
        raise BadRowsError(block.places[bad], complaint)
