"""--pool: one answer for each sample, from the mean of its readings. Memory grows only with the number of samples."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from lsqfit.errors import DataError, quoted
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.model.predictor import FittedModel
from lsqfit.options import PredictSpec
from lsqfit.predicting.forecast import Answered, Forecast
from lsqfit.read.columns import Chooser
from lsqfit.read.dataset import Dataset, Tally
from lsqfit.read.groups import Grouper
from lsqfit.read.labels import lacks_level
from lsqfit.read.table import Block, Labels
from lsqfit.results.records import csv_records

_NO_PLACE = np.iinfo(np.int64).max
_VARIANCE = "\0variance"  # no column has this name
_T = TypeVar("_T")


class _SampleSums:
    """Sums of some columns over the rows that agree in their `keys`.

    They are taken about each sample's first values, so that close readings keep the digits of their spread.
    """

    def __init__(self, keys: Sequence[str], columns: Sequence[str]) -> None:
        self._keys, self._columns, self._grouper = keys, columns, Grouper(keys)
        self._places, self._counts = np.zeros((2, 0), np.int64)
        self._firsts, self._sums, self._squares = np.zeros((3, len(columns), 0))

    def add(self, block: Block, is_complete: Mask) -> dict[str, Floats]:
        """Only complete rows count. Returns, for each of those, its sample's first value in each column."""
        codes = self._grouper.codes(block)
        self._make_room(len(self._grouper) - len(self._counts))
        np.minimum.at(self._places, codes, block.places)
        codes, values = codes[is_complete], np.array([block.numbers[name][is_complete] for name in self._columns])
        samples, rows = np.unique(codes, return_index=True)
        is_new = self._counts[samples] == 0
        self._firsts[:, samples[is_new]] = values[:, rows[is_new]]
        firsts = self._firsts[:, codes]
        np.add.at(self._counts, codes, 1)
        for sums, squares, offsets in zip(self._sums, self._squares, values - firsts, strict=True):
            np.add.at(sums, codes, offsets)
            np.add.at(squares, codes, offsets**2)
        return dict(zip(self._columns, firsts, strict=True))

    @np.errstate(all="ignore")
    def means(self) -> tuple[Block, Integers, Floats]:
        """A row for each sample, at the place of its first; its count; and the SD of the first column."""
        keys, counts = self._grouper.met(), self._counts
        labels = {name: Labels.of([key[place] for key in keys]) for place, name in enumerate(self._keys)}
        means = dict(zip(self._columns, self._firsts + self._sums / counts, strict=True))
        deviations = np.sqrt(np.maximum(self._squares[0] - self._sums[0] ** 2 / counts, 0) / (counts - 1))
        # A column of categories may declare labels that no row has.
        order = np.argsort(self._places, kind="stable")[: np.count_nonzero(self._places < _NO_PLACE)]
        return Block(self._places, means, labels=labels).take(order), counts[order], deviations[order]

    def _make_room(self, more: int) -> None:
        if more:
            self._places = np.pad(self._places, (0, more), constant_values=_NO_PLACE)
            self._counts = np.pad(self._counts, (0, more))
            self._firsts, self._sums, self._squares = (
                np.pad(each, ((0, 0), (0, more))) for each in (self._firsts, self._sums, self._squares)
            )


class PooledForecast(Forecast):
    """Its rows are the samples. Readings on different curves, as on two plates, are never pooled."""

    def __init__(self, fitted: FittedModel, dataset: Dataset, spec: PredictSpec) -> None:
        chooser = Chooser(dataset.table())
        curves = {(each.equation, each.sd, each.weighting) for each in fitted.predictors.values()}
        if fitted.by == (fitted.y,) and len(curves) == 1:  # several y with --share all are replicates
            own = ",".join(name for (name,) in fitted.predictors if chooser.find(name))
            fitted = fitted._replace(by=(), predictors={(): fitted.first})
            spec = spec._replace(y=spec.y or own)
        super().__init__(fitted, dataset, spec, raw_cells=False)
        self._pool = [chooser.name(text, "--pool") for text in chooser.listed(spec.pool)]
        self._groups = {name: name for name in self._pool} | self._groups
        self._request = self._request._replace(labels=tuple(dict.fromkeys([*self._pool, *self._request.labels])))
        self._labels = list(dict.fromkeys([*self._groups.values(), *self._texts.values()]))
        # The numbers in which all the rows of a sample must agree: the held inputs, and the dilution.
        self._constant = [*(self._numbers[name] for name in self._needed[1:]), *filter(None, [self._times])]
        self.titles = [name or "series" for name in dict.fromkeys([*self._labels, *self._constant])]

    def _each_block(self, work: Callable[[Block], _T]) -> Iterable[_T]:
        y = self._numbers[self._answerer.fitted.y]
        sums = _SampleSums(self._labels, list(dict.fromkeys([y, *self._numbers.values(), *self._constant, _VARIANCE])))
        unread = Tally()
        for block in super()._each_block(lambda block: block):
            self.warnings += block.notices
            unread = unread.merged(Tally.of(self._add(block, sums)))
        if unread.rows:
            self.warnings.append(unread.as_dropped(self._dataset))
        samples, counts, deviations = sums.means()
        cells = {name: samples.labels[name].texts().tolist() for name in self._labels}
        for name in self._constant:
            cells.setdefault(name, ["" if np.isnan(each) else f"{each:.15g}" for each in samples.numbers[name]])
        with np.errstate(all="ignore"):
            # The mean of readings of unequal σ is worth fewer readings of their mean σ.
            self._counts = counts * self._variances(samples) / samples.numbers[_VARIANCE]
            self._figures = {"n": counts, "y": samples.numbers[y], "cv": 100 * deviations / np.abs(samples.numbers[y])}
            return [work(samples._replace(raw_cells=csv_records(list(cells.values()))))]

    def _add(self, block: Block, sums: _SampleSums) -> Integers:
        """Returns the places of the rows that have no reading."""
        is_complete = ~self._lacks_a_value(self._renamed(block))
        complete = block.take(is_complete)
        for name in self._pool:
            if (is_nameless := lacks_level(complete.labels[name], frozenset([""]))).any():
                row = int(is_nameless.argmax())
                raise DataError(f"{self._dataset.cell(complete, row, name)}: the reading has no name. Fill it in.")
        firsts = sums.add(block._replace(numbers={**block.numbers, _VARIANCE: self._variances(block)}), is_complete)
        for name in self._constant:
            if (differs := complete.numbers[name] != firsts[name]).any():
                row = int(differs.argmax())
                raise DataError(
                    f"{self._dataset.cell(complete, row, name)}: {complete.numbers[name][row]:.15g}, where an earlier "
                    f"row of the same sample has {firsts[name][row]:.15g}. Such readings have no common mean. "
                    f"To answer for each apart, give --pool {quoted(','.join([*self._pool, name]))}."
                )
        return np.unique(block.places[~is_complete])

    @np.errstate(all="ignore")
    def _variances(self, block: Block) -> Floats:
        """Of the readings, up to a factor, as far as the table's own columns of σ or weights tell them apart."""
        fitted, free = self._answerer.fitted, self._answerer.free
        ones = np.ones(len(block.places))
        if set(self._answerer.weight_columns) <= {fitted.y}:
            return ones
        points, first = self._renamed(block), fitted.first
        points = points._replace(numbers={**points.numbers, fitted.y: ones, free: first.inputs[free][1] * ones})
        return np.asarray(ones / first.sqrt_weights(points, ones) ** 2)

    def _answer(self, block: Block) -> Answered:
        result, annotated, tallies = super()._answer(block)
        columns = {name: values[annotated.rows] for name, values in self._figures.items()} | dict(result.columns)
        return replace(result, columns=columns), annotated._replace(columns=columns), tallies
