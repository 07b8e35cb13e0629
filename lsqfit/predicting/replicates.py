"""--pool: from the rows of a table to one row for each sample, in memory that grows only with the samples."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from lsqfit.errors import DataError, quoted
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.read.groups import Grouper
from lsqfit.read.table import Block, Labels

_NO_PLACE = np.iinfo(np.int64).max


class Replicates:
    """Sums over the rows that agree in the `keys` columns. They are taken about each sample's first values, so that
    readings which differ only in their last digits keep their spread."""

    def __init__(self, keys: Sequence[str], columns: Sequence[str], constant: Collection[str]) -> None:
        """Of the `columns`, the `constant` ones must have one value in each sample."""
        self._keys, self._columns, self._constant = keys, columns, constant
        self._grouper = Grouper(keys)
        self._places, self._counts = np.zeros((2, 0), np.int64)
        self._firsts, self._sums, self._squares = np.zeros((3, len(columns), 0))

    def add(self, block: Block, is_complete: Mask, cell: Callable[[Block, int, str], str]) -> None:
        """Only complete rows count. `cell` names a place in the file."""
        codes = self._grouper.codes(block)
        self._make_room(len(self._grouper))
        np.minimum.at(self._places, codes, block.places)
        block, codes = block.take(is_complete), codes[is_complete]
        values = np.array([block.numbers[name] for name in self._columns])
        samples, rows = np.unique(codes, return_index=True)
        is_new = self._counts[samples] == 0
        self._firsts[:, samples[is_new]] = values[:, rows[is_new]]
        np.add.at(self._counts, codes, 1)
        for place, (name, own) in enumerate(zip(self._columns, values, strict=True)):
            offsets = own - self._firsts[place, codes]
            if name in self._constant and offsets.any():
                row, keys = int(np.flatnonzero(offsets)[0]), [key for key in self._keys if key]
                raise DataError(
                    f"{cell(block, row, name)}: {own[row]:.15g}, where an earlier row of the same sample has "
                    f"{self._firsts[place, codes[row]]:.15g}. Such readings have no common mean. To answer for each "
                    f"apart, give --pool {quoted(','.join([*keys, name]))}."
                )
            np.add.at(self._sums[place], codes, offsets)
            np.add.at(self._squares[place], codes, offsets**2)

    @np.errstate(all="ignore")
    def means(self) -> Block:
        """A row for each sample, at the place of its first, and in that order."""
        keys, counts = self._grouper.met(), self._counts
        means = self._firsts + self._sums / counts
        labels = {name: Labels.of([key[place] for key in keys]) for place, name in enumerate(self._keys)}
        block = Block(self._places, dict(zip(self._columns, means, strict=True)), labels=labels)
        return block.take(self._order())

    @np.errstate(all="ignore")
    def counts_and_deviations(self, name: str) -> tuple[Integers, Floats]:
        """For the rows of `means`: how many readings each has, and their standard deviation in one column."""
        place, counts = self._columns.index(name), self._counts
        squares = np.maximum(self._squares[place] - self._sums[place] ** 2 / counts, 0)
        return counts[self._order()], np.sqrt(squares / (counts - 1))[self._order()]

    def _order(self) -> Integers:
        """A column of categories may declare labels that no row has."""
        return np.argsort(self._places, kind="stable")[: np.count_nonzero(self._places < _NO_PLACE)]

    def _make_room(self, samples: int) -> None:
        if more := samples - len(self._counts):
            self._places = np.pad(self._places, (0, more), constant_values=_NO_PLACE)
            self._counts = np.pad(self._counts, (0, more))
            self._firsts, self._sums, self._squares = (
                np.pad(each, ((0, 0), (0, more))) for each in (self._firsts, self._sums, self._squares)
            )
