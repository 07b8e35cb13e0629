"""Predict for each row of a table, block by block."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from lsqfit.errors import DataError, UsageError, counted, listing, quoted
from lsqfit.expressions.evaluate import category_node
from lsqfit.expressions.tree import leaves
from lsqfit.linalg.arrays import Floats, Mask
from lsqfit.model.predictor import FittedModel, first_unknown, pooled
from lsqfit.options import PredictSpec
from lsqfit.predicting.points import Answerer
from lsqfit.predicting.replicates import Replicates
from lsqfit.read.columns import Chooser
from lsqfit.read.dataset import Dataset, Tally, raise_first_fault
from lsqfit.read.groups import groups_in, lacks_level, missing_levels
from lsqfit.read.table import Block, Labels, Request
from lsqfit.results.base import Notice
from lsqfit.results.predictions import Annotated, input_clocks
from lsqfit.results.records import cell_columns, csv_records
from lsqfit.show.predictions import Predictions

_PRECISE_ROWS = 2000
_SERIES = ""  # among the labels of a block, which y a row is for. No column has this name
_VARIANCE = "\0variance"  # nor this
_NO_SAMPLE = "the reading has no name to be pooled by. Fill it in."
_NO_DILUTION = "the reading needs a dilution above 0. Fill it in, with 1 if the sample was not diluted."
_T = TypeVar("_T")


class Forecast:
    """Answers for every row of a table, block by block. With --pool, a row stands for all those of one sample."""

    def __init__(self, fitted: FittedModel, dataset: Dataset, spec: PredictSpec, *, raw_cells: bool) -> None:
        chooser, inverse, y = Chooser(dataset.table()), spec.inverse, spec.y
        given = [
            name for name in fitted.first.inputs if chooser.kinds.get(chooser.find(name) or "", "empty") != "empty"
        ]
        self._answerer, self._dataset = Answerer(fitted, inverse=inverse, given=given), dataset
        self._levels = pooled(each.levels for each in fitted.predictors.values())
        texts, held = fitted.first.text_inputs, self._answerer.held
        self._needed = [*[fitted.y] * inverse, *(name for name in held if name not in texts)]
        # A model of several y has a group for each, and the last part of its key says which.
        self._series = list(dict.fromkeys(key[-1] for key in fitted.predictors)) if fitted.y in fitted.by[-1:] else []
        self._readings = self._own_columns(chooser) if self._series and inverse and not y else {}
        y = y or next(iter(self._readings.values()), None)
        sources = self._sources(chooser, [fitted.y], [y] if y else [], "-y") if inverse else {}
        sources |= self._sources(chooser, held, chooser.listed(spec.x), "-x") if held else {}
        weights = {name: found for name in self._answerer.weight_columns if (found := chooser.find(name))}
        # From the model's name for a column to the table's.
        self._numbers = weights | {name: sources[name] for name in self._needed}
        self._texts = {name: sources[name] for name in texts}
        self._by = [chooser.name(name, "The model's groups") for name in fitted.by if name != fitted.y]
        self._keys = [*self._by, *[_SERIES] * bool(self._series)]  # a row's cells in these tell its curve
        self._pool = [chooser.name(text, "--pool") for text in chooser.listed(spec.pool)]
        self._times = spec.times and self._dilutions(chooser, spec.times)
        self._request = Request(
            tuple(dict.fromkeys([*self._numbers.values(), *self._readings.values(), *filter(None, [self._times])])),
            tuple(dict.fromkeys([*self._pool, *self._by, *self._texts.values()])),
            fitted.clock,
            exact=dataset.rows(most=_PRECISE_ROWS) is not None,
            raw_cells=raw_cells and not self._pool,
        )
        # What all the rows of a sample must agree in, besides their labels.
        self._constant = [*(sources[name] for name in self._needed[1:]), *filter(None, [self._times])]
        shown = list(dict.fromkeys([*self._request.labels, *self._constant])) if self._pool else dataset.titles()
        self.titles = [*shown, *["series"] * bool(self._series)]
        self.warnings: list[Notice] = []  # complete once `map` has run out

    def map(self, render: Callable[[Predictions, Annotated], _T]) -> Iterator[_T]:
        def answered(block: Block) -> tuple[_T, dict[str, Tally], Sequence[Notice]]:
            result, annotated, tallies = self._answer(block)
            return render(result, annotated), tallies, block.notices

        totals: dict[str, Tally] = {}
        if self._pool:
            samples, totals["unread"] = self._samples()
            answers: Iterable[tuple[_T, dict[str, Tally], Sequence[Notice]]] = [answered(samples)]
        else:
            answers = self._dataset.map(self._request, lambda block: answered(self._checked(block)))
        for rendered, tallies, notices in answers:
            totals |= {remark: totals.get(remark, Tally()).merged(tally) for remark, tally in tallies.items()}
            self.warnings += notices
            yield rendered
        missing, unread = totals.pop("missing", Tally()), totals.pop("unread", Tally())
        places = {remark: tally.where(self._dataset) for remark, tally in totals.items() if tally.rows}
        self.warnings += self._answerer.warnings(places)
        if (gaps := unread if self._pool else missing).rows:
            fate = "Left out" if self._pool else "No answer for"
            text = f"{fate} {counted(gaps.rows, 'row')} with a missing value: {gaps.where(self._dataset)}."
            self.warnings.append(Notice("rows-dropped", text))

    def _sources(self, chooser: Chooser, needed: Sequence[str], given: Sequence[str], option: str) -> dict[str, str]:
        """The table's column for each that the model needs: the one `given` in its place, or else its namesake."""
        fitted, inverse = self._answerer.fitted, self._answerer.inverse
        usable = chooser.usable(fitted.by)
        if given and len(given) != len(needed):
            raise UsageError(f"{option} must name one column for each of {listing(needed)}.")
        if not given and len(needed) == len(usable) == 1 and not self._dataset.table().describe(()).header:
            given = usable
        sources = {}
        for name, text in zip(needed, given or needed, strict=True):
            if (found := chooser.find(text)) is None:
                advice = "" if given else f" If it has another name there, give that with {option}."
                if not (given or inverse) and len(needed) == 1 and chooser.find(fitted.y):
                    advice = f" To find {name} from {fitted.y}, give --inverse."
                raise chooser.unknown(text, option if given else "The model needs a column", advice)
            sources[name] = found
        return sources

    def _dilutions(self, chooser: Chooser, text: str) -> str:
        name = chooser.name(text, "--times")
        if name in (*self._numbers.values(), *self._readings.values()):
            raise UsageError(f"--times: the model reads {quoted(name)}. Give the column of dilutions.")
        if chooser.kinds[name] == "date":
            raise UsageError(f"--times: {quoted(name)} does not hold plain numbers. For a dilution of 1:10, write 10.")
        if self._answerer.free in input_clocks(self._answerer.fitted.clock, self._answerer.inputs):
            raise UsageError(f"--times multiplies an amount, and {quoted(self._answerer.free)} is a date.")
        return name

    def _own_columns(self, chooser: Chooser) -> dict[str, str]:
        """The table's column for each y that it has. Without any, one column of readings serves all curves."""
        found = {name: column for name in self._series if (column := chooser.find(name))}
        if not (found or chooser.find(self._answerer.fitted.y)):
            raise chooser.unknown(self._series[0], "The model needs a column", " Name the readings with -y.")
        return found

    def _for_each_series(self, block: Block) -> Block:
        """Each row once for each y, with the name of that y after its cells."""
        series, y = list(self._readings or self._series), self._answerer.fitted.y
        rows, which = np.divmod(np.arange(len(block.places) * len(series)), len(series))
        longer, names = block.take(rows), Labels(which, series)
        numbers = dict(longer.numbers)
        if self._readings:
            readings = [block.numbers[column] for column in self._readings.values()]
            numbers[self._numbers[y]] = np.column_stack(readings).ravel()
        cells = [[column[row] for row in rows.tolist()] for column in cell_columns(block.raw_cells)]
        raw_cells = csv_records([*cells, names.texts().tolist()]) if cells else b""
        return longer._replace(numbers=numbers, labels={**longer.labels, _SERIES: names}, raw_cells=raw_cells)

    def _checked(self, block: Block) -> Block:
        """With a row for each reading. One that lacks its dilution or its sample is an error, not a gap."""
        raise_first_fault(self._dataset, block)
        block = self._for_each_series(block) if self._series else block
        faults = {name: (lacks_level(block.labels[name], frozenset([""])), _NO_SAMPLE) for name in self._pool}
        faults |= {self._times: (~(block.numbers[self._times] > 0), _NO_DILUTION)} if self._times else {}
        for name, (is_faulty, complaint) in faults.items():
            for row in np.flatnonzero(is_faulty & ~self._lacks_a_value(self._renamed(block)))[:1].tolist():
                raise DataError(f"{self._dataset.cell(block, row, name)}: {complaint}")
        return block

    def _samples(self) -> tuple[Block, Tally]:
        """A row for each sample, with the mean of its readings; and the rows that had none."""
        keys, y = list(dict.fromkeys([*self._request.labels, *self._keys])), self._numbers[self._answerer.fitted.y]
        columns = list(dict.fromkeys([*self._numbers.values(), *self._constant, _VARIANCE]))
        replicates, unread = Replicates(keys, columns, self._constant), Tally()
        for block in self._dataset.map(self._request, self._checked):
            self.warnings += block.notices
            lacks_value = self._lacks_a_value(self._renamed(block))
            unread = unread.merged(Tally.of(np.unique(block.places[lacks_value])))
            numbers = {**block.numbers, _VARIANCE: self._variances(block)}
            replicates.add(block._replace(numbers=numbers), ~lacks_value, self._dataset.cell)
        samples, (counts, deviations) = replicates.means(), replicates.counts_and_deviations(y)
        cells = {name: labels.texts().tolist() for name, labels in samples.labels.items()}
        for name in self._constant:
            cells.setdefault(name, ["" if np.isnan(each) else f"{each:.15g}" for each in samples.numbers[name]])
        with np.errstate(all="ignore"):
            # The mean of readings of unequal σ is worth fewer readings of their mean σ.
            worth = counts * self._variances(samples) / samples.numbers[_VARIANCE]
            figures = {"n": counts, "cv": 100 * deviations / np.abs(samples.numbers[y]), "worth": worth}
        raw_cells = csv_records([cells[name] for name in sorted(cells, key=_SERIES.__eq__)])
        return samples._replace(raw_cells=raw_cells, optional=figures), unread

    @np.errstate(all="ignore")
    def _variances(self, block: Block) -> Floats:
        """Of the readings, up to a factor, as far as the table's own columns of σ or weights tell them apart."""
        fitted, free, ones = self._answerer.fitted, self._answerer.free, np.ones(len(block.places))
        points, first = self._renamed(block), fitted.first
        if first.weighting is None or set(self._answerer.weight_columns) <= {fitted.y}:
            return ones
        points = points._replace(numbers={**points.numbers, fitted.y: ones, free: first.inputs[free][1] * ones})
        return np.asarray(ones / first.sqrt_weights(points, ones) ** 2)

    def _answer(self, block: Block) -> tuple[Predictions, Annotated, dict[str, Tally]]:
        answerer, points, members = self._answerer, self._renamed(block), groups_in(block, self._keys)
        missing = self._lacks_a_value(points)
        if self._levels:
            self._refuse_unknown_levels(points.take(~missing))
        columns, rows = answerer.answer(points, members, block.optional.get("worth"))
        chosen = slice(None) if rows is None else rows
        missing = missing[chosen]
        if self._texts:  # unlike a missing number, missing text does not spoil the arithmetic by itself
            for values in columns.values():
                values[missing] = False if values.dtype == bool else np.nan
        remarks = {name: flags & ~missing for name, flags in answerer.remarks(points, members, columns, rows).items()}
        names = zip([*self._pool, *answerer.fitted.by], [*self._pool, *self._keys], strict=True)
        groups = {name: block.labels[source].texts()[chosen] for name, source in names}
        if self._times:
            columns |= {name: columns[name] * block.numbers[self._times][chosen] for name in ("x", "low", "high")}
        added = {name: values for name, values in columns.items() if name != "y"}  # a row has its reading already
        if self._pool:
            columns = added = {name: block.optional[name][chosen] for name in ("n", "cv")} | columns
        places, remarks = block.places[chosen], remarks | {"missing": missing}
        return (
            answerer.result(points, chosen, columns, groups),
            Annotated(block.raw_cells, added, rows),
            {name: Tally.of(np.unique(places[flags])) for name, flags in remarks.items()},
        )

    def _renamed(self, block: Block) -> Block:
        return Block(
            block.places,
            {name: block.numbers[source] for name, source in self._numbers.items()},
            {name: block.literals[source] for name, source in self._numbers.items() if source in block.literals},
            {name: block.labels[source] for name, source in self._texts.items()},
        )

    def _lacks_a_value(self, points: Block) -> Mask:
        gaps = [np.isnan(points.numbers[name]) for name in self._needed]
        gaps += [lacks_level(labels, missing_levels(self._dataset.reading)) for labels in points.labels.values()]
        return np.asarray(np.logical_or.reduce(gaps))

    def _refuse_unknown_levels(self, points: Block) -> None:
        if unknown := first_unknown(self._levels, points):
            node = category_node(unknown.column)
            source = (self._numbers | self._texts)[(leaves("column", node) or leaves("label", node))[0]]
            raise DataError(f"{self._dataset.cell(points, unknown.row, source)}: {unknown.complaint}")
