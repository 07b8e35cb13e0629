"""Where rows stand in their files, for messages."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lsqfit.data.dataset import Dataset
from lsqfit.data.table import Block
from lsqfit.errors import DataError, quoted
from lsqfit.numerics.arrays import Integers

_PLACES_NAMED = 8


class Tally(NamedTuple):
    """How many rows of some kind there are, and where the first few stand."""

    rows: int = 0
    places: tuple[int, ...] = ()

    @staticmethod
    def of(places: Integers) -> Tally:
        return Tally(len(places), tuple(places[:_PLACES_NAMED].tolist()))

    def merged(self, other: Tally) -> Tally:
        return Tally(self.rows + other.rows, tuple(sorted(self.places + other.places)[:_PLACES_NAMED]))

    def where(self, dataset: Dataset) -> str:
        return dataset.place(self.places, self.rows)


def raise_first_fault(dataset: Dataset, block: Block, counts: Callable[[str, int], bool] = lambda *_: True) -> None:
    """`counts` says whether the cell in a column and row matters."""
    faults = [(row, name) for name, rows in block.faults.items() for row in rows if counts(name, row)]
    if faults:
        row, name = min(faults)
        is_at_top = row == 0 and block.places[0] < 100
        advice = " If this line is a title or a header, give --skip or --header." if is_at_top else ""
        complaint, cell = block.faults[name][row]
        way_out = "" if cell is None else f" Correct it, or leave such rows out with --missing {quoted(cell)}."
        raise DataError(f"{dataset.cell(block, row, name)}: {complaint}{way_out}{advice}")
