"""Predict for each row of a table, block by block."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from lsqfit.errors import DataError, UsageError, counted, listing, quoted
from lsqfit.expressions.evaluate import Computed, category_node
from lsqfit.expressions.tree import leaves
from lsqfit.linalg.arrays import Floats, Mask
from lsqfit.model.predictor import FittedModel, first_unknown, pooled
from lsqfit.options import PredictSpec
from lsqfit.predicting.points import answerer_of
from lsqfit.read.columns import Chooser, as_typed
from lsqfit.read.dataset import Dataset, Tally, raise_first_fault
from lsqfit.read.groups import groups_in
from lsqfit.read.labels import lacks_level, missing_levels
from lsqfit.read.table import Block, Labels, Request
from lsqfit.results.base import Notice
from lsqfit.results.predictions import Annotated, input_clocks
from lsqfit.results.records import cell_columns, csv_records
from lsqfit.show.predictions import Predictions

_PRECISE_ROWS = 2000
_SERIES = ""  # among the labels of a block, which y a row is for. No column has this name
_T = TypeVar("_T")

Answered: TypeAlias = tuple[Predictions, Annotated, dict[str, Tally]]  # with the rows for each kind of remark


class Forecast:
    """Answers for every row of a table, block by block."""

    def __init__(self, fitted: FittedModel, dataset: Dataset, spec: PredictSpec, *, raw_cells: bool) -> None:
        chooser = Chooser(dataset.table())
        filled = [name for name, kind in chooser.kinds.items() if kind != "empty"]
        given = [name for name in fitted.first.inputs if spec.inverse and chooser.find(name) in filled]
        self._answerer = answerer_of(fitted, inverse=spec.inverse, given=given)
        self._dataset = dataset
        self._levels = pooled(each.levels for each in fitted.predictors.values())
        # A model of several y has a group for each, and the last part of its key says which.
        self._series = list(dict.fromkeys(key[-1] for key in fitted.predictors)) if fitted.y in fitted.by[-1:] else []
        self._readings = self._columns_of_readings(chooser, spec) if spec.inverse else {}
        self._find_inputs(chooser, spec)
        by = [_in_table(name, chooser) for name in fitted.by if name != fitted.y]
        self._keys = [*by, _SERIES] if self._series else by  # a row's cells in these tell its curve
        self._groups = dict(zip(fitted.by, self._keys, strict=True))
        self._counts: Floats | None = None  # how many readings each row stands for, if not one
        self._factor = _common_dilution(chooser, spec.times) if spec.times else None
        self._times = self._dilutions(chooser, spec.times) if spec.times and not self._factor else None
        if spec.times and self._answerer.free in input_clocks(fitted.clock, self._answerer.inputs):
            raise UsageError(f"--times multiplies an amount, and {quoted(self._answerer.free)} is a date.")
        self._request = Request(
            tuple(dict.fromkeys([*self._numbers.values(), *self._readings.values(), *filter(None, [self._times])])),
            tuple(dict.fromkeys([*by, *self._texts.values()])),
            fitted.clock,
            exact=dataset.rows(most=_PRECISE_ROWS) is not None,
            raw_cells=raw_cells,
        )
        self.titles = [*dataset.titles(), "series"] if self._series else list(dataset.titles())
        self.warnings: list[Notice] = []  # complete once `map` has run out

    def map(self, render: Callable[[Predictions, Annotated], _T]) -> Iterator[_T]:
        def answered(block: Block) -> tuple[_T, dict[str, Tally], Sequence[Notice]]:
            result, annotated, tallies = self._answer(block)
            return render(result, annotated), tallies, block.notices

        totals: dict[str, Tally] = {}
        for rendered, tallies, notices in self._each_block(answered):
            totals = {remark: totals.get(remark, Tally()).merged(tally) for remark, tally in tallies.items()}
            self.warnings += notices
            yield rendered
        missing = totals.pop("missing", Tally())
        places = {remark: tally.where(self._dataset) for remark, tally in totals.items() if tally.rows}
        self.warnings += self._answerer.warnings(places)
        if missing.rows:
            text = f"No answer for {counted(missing.rows, 'row')} with a missing value: {missing.where(self._dataset)}."
            self.warnings.append(Notice("rows-dropped", text))

    def _each_block(self, work: Callable[[Block], _T]) -> Iterable[_T]:
        return self._dataset.map(self._request, lambda block: work(self._checked(block)))

    def _find_inputs(self, chooser: Chooser, spec: PredictSpec) -> None:
        """`_numbers` and `_texts` lead from the model's name for a column to the table's."""
        fitted, held = self._answerer.fitted, self._answerer.held
        sources: dict[str, str] = {}
        if spec.inverse:
            y = next(iter(self._readings.values()), spec.y)
            sources |= self._sources(chooser, [fitted.y], [y] if y else [], "-y")
        if held:
            sources |= self._sources(chooser, held, chooser.listed(spec.x), "-x")
        self._needed = [name for name in sources if name not in fitted.first.text_inputs]
        weights = {name: found for name in self._answerer.weight_columns if (found := chooser.find(name))}
        self._numbers = weights | {name: sources[name] for name in self._needed}
        self._texts = {name: sources[name] for name in fitted.first.text_inputs}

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
        return name

    def _columns_of_readings(self, chooser: Chooser, spec: PredictSpec) -> dict[str, str]:
        """If a row has several: the replicates that -y lists, or the table's column for each y of the model.

        Without any, one column of readings serves all curves.
        """
        replicates = [chooser.name(text, "-y") for text in chooser.listed([spec.y] if spec.y else [])]
        if len(replicates) > 1:
            if self._series or not spec.pool:
                raise UsageError("Several columns in -y are replicates on one curve, and go with --pool.")
            return {name: name for name in replicates}
        if spec.y or not self._series:
            return {}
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
        """With a row for each reading. One that lacks its dilution is an error, not a gap."""
        raise_first_fault(self._dataset, block)
        block = self._for_each_series(block) if self._series or self._readings else block
        if self._times:
            is_usable = (block.numbers[self._times] > 0) | self._lacks_a_value(self._renamed(block))
            if not is_usable.all():
                row = int(is_usable.argmin())
                raise DataError(
                    f"{self._dataset.cell(block, row, self._times)}: the reading needs a dilution above 0. "
                    "Fill it in, with 1 if the sample was not diluted."
                )
        return block

    def _answer(self, block: Block) -> Answered:
        answerer = self._answerer
        points = self._renamed(block)
        members = groups_in(block, self._keys)
        missing = self._lacks_a_value(points)
        if self._levels:
            self._refuse_unknown_levels(points.take(~missing))
        columns, rows = answerer.answer(points, members, self._counts)
        chosen = slice(None) if rows is None else rows
        missing = missing[chosen]
        if self._texts:  # unlike a missing number, missing text does not spoil the arithmetic by itself
            for values in columns.values():
                values[missing] = False if values.dtype == bool else np.nan
        remarks = {name: flags & ~missing for name, flags in answerer.remarks(points, members, columns, rows).items()}
        groups = {name: block.labels[source].texts()[chosen] for name, source in self._groups.items()}
        if self._times or self._factor:
            factors = block.numbers[self._times][chosen] if self._times else self._factor
            columns |= {name: columns[name] * factors for name in ("x", "low", "high")}
        places = block.places[chosen]
        remarks["missing"] = missing
        return (
            answerer.result(points, chosen, columns, groups),
            Annotated(block.raw_cells, {name: values for name, values in columns.items() if name != "y"}, rows),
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


def _common_dilution(chooser: Chooser, text: str) -> float | None:
    """If --times gives a number for all rows, and not a column."""
    if text in chooser.kinds or not re.fullmatch(r"\d*\.?\d+", text):
        return None
    if name := chooser.find(text):
        raise UsageError(
            f"--times {text} may be the number, or column {text}. "
            f"Write {text}.0 for the number, or {as_typed(name)} for the column."
        )
    return float(text)


def _in_table(by: str, chooser: Chooser) -> str:
    """A column of the model's groups, as the table names it."""
    if not isinstance(by, Computed):
        return chooser.name(by, "The model's groups")
    chooser.checked(by.node, "The model's groups", allowed=())
    return by
