"""Predict for each row of a table, block by block."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from lsqfit.data.columns import Chooser
from lsqfit.data.dataset import Dataset
from lsqfit.data.groups import groups_in
from lsqfit.data.places import Tally, raise_first_fault
from lsqfit.data.table import Block, Request
from lsqfit.errors import UsageError, counted, listing
from lsqfit.models.predictor import FittedModel
from lsqfit.predicting.points import Answerer
from lsqfit.results.base import Notice
from lsqfit.results.predictions import Annotated, PredictionsRecord

_PRECISE_ROWS = 2000
_T = TypeVar("_T")


class Forecast:
    """Answers for every row of a table, block by block. `x` and `y` name columns that the model knows otherwise."""

    def __init__(
        self, fitted: FittedModel, dataset: Dataset, *, inverse: bool, x: Sequence[str], y: str | None, echo: bool
    ) -> None:
        self._answerer, self._dataset = Answerer(fitted, inverse=inverse), dataset
        chooser = Chooser(dataset.table())
        needed, given = ([fitted.y], [y] if y else []) if inverse else (list(self._answerer.inputs), chooser.listed(x))
        option, usable = "-y" if inverse else "-x", chooser.usable(fitted.by)
        if given and len(given) != len(needed):
            raise UsageError(f"{option} must name one column for each of {listing(needed)}.")
        if not given and len(needed) == len(usable) == 1 and not dataset.table().describe(()).header:
            given = usable
        self._sources = {}
        for name, text in zip(needed, given or needed, strict=True):
            if (found := chooser.find(text)) is None:
                advice = "" if given else f" If it has another name there, give that with {option}."
                if not (given or inverse) and chooser.find(fitted.y):
                    advice = f" To find {name} from {fitted.y}, give --inverse."
                raise chooser.unknown(text, option if given else "The model needs a column", advice)
            self._sources[name] = found
        self._sources |= {
            name: found
            for name in self._answerer.weight_columns
            if name not in self._sources and (found := chooser.find(name))
        }
        self._by = [chooser.name(name, "The model's groups") for name in fitted.by]
        is_small = dataset.rows(most=_PRECISE_ROWS) is not None
        self._request = Request(
            tuple(dict.fromkeys(self._sources.values())), tuple(self._by), fitted.clock, is_small, echo
        )
        self.titles = dataset.titles()
        self.warnings: list[Notice] = []  # complete once `map` has run out

    def map(self, render: Callable[[PredictionsRecord, Annotated], _T]) -> Iterator[_T]:
        def answered(block: Block) -> tuple[_T, Sequence[Tally], Sequence[Notice]]:
            result, annotated, tallies = self._answer(block)
            return render(result, annotated), tallies, block.notices

        totals = [Tally()] * 3
        for rendered, tallies, notices in self._dataset.map(self._request, answered):
            totals = [total.merged(tally) for total, tally in zip(totals, tallies, strict=True)]
            self.warnings += notices
            yield rendered
        outside, unanswered, missing = (tally.where(self._dataset) if tally.rows else None for tally in totals)
        self.warnings += self._answerer.notices(outside, unanswered)
        if missing:
            self.warnings.append(
                Notice(
                    "rows-dropped", f"No answer for {counted(totals[2].rows, 'row')} with a missing value: {missing}."
                )
            )

    def _answer(self, block: Block) -> tuple[PredictionsRecord, Annotated, list[Tally]]:
        raise_first_fault(self._dataset, block)
        answerer = self._answerer
        sources = self._sources.items()
        numbers = {name: block.numbers[source] for name, source in sources}
        literals = {name: block.literals[source] for name, source in sources if source in block.literals}
        renamed = Block(block.places, numbers, literals)
        columns, rows = answerer.answer(renamed, groups_in(block, self._by))
        chosen = slice(None) if rows is None else rows
        groups = {name: block.labels[by].texts()[chosen] for name, by in zip(answerer.fitted.by, self._by, strict=True)}
        needed = [answerer.fitted.y] if answerer.inverse else answerer.inputs
        missing = np.logical_or.reduce([np.isnan(renamed.numbers[name]) for name in needed])[chosen]
        flags = (columns["extrapolated"], answerer.unanswered(columns) & ~missing, missing)
        own = {name: values for name, values in columns.items() if name != "y"}
        return (
            answerer.result(renamed, columns, groups),
            Annotated(block.echo, own, rows),
            [Tally.of(block.places[chosen][each]) for each in flags],
        )
