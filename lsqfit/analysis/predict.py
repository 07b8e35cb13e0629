"""Predict y from x, or x from y: at points from the command line, or for each row of a table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np

from lsqfit.analysis.columns import Chooser, time_on
from lsqfit.analysis.groups import key_codes, members
from lsqfit.analysis.rows import Tally, raise_first_fault
from lsqfit.data.cells import NumberStyle, read_numbers
from lsqfit.data.dataset import Dataset
from lsqfit.data.dates import is_date
from lsqfit.data.table import Block, Request
from lsqfit.errors import UsageError, counted, listing, quoted
from lsqfit.models.evaluate import Points
from lsqfit.models.inverse import Inverter
from lsqfit.models.predictor import Fitted, Key
from lsqfit.models.tree import leaves
from lsqfit.numerics.wide import Floats, Integers, Objects
from lsqfit.results.base import Notice
from lsqfit.results.predictions import Annotated, Predictions

_FORWARD = ("fit", "std_error", "confidence_low", "confidence_high", "prediction_low", "prediction_high")
_PRECISE_ROWS = 2000
_T = TypeVar("_T")


class _Engine:
    """Answers for blocks whose columns have the model's own names."""

    def __init__(self, fitted: Fitted, *, inverse: bool) -> None:
        self.fitted, self.inverse, self.inputs = fitted, inverse, tuple(fitted.first.inputs)
        if inverse and len(self.inputs) > 1:
            raise UsageError(f"Reading x from y needs a model with one input; this one has {listing(self.inputs)}.")
        weighting = fitted.first.weighting
        self.weight_columns = [
            name for name in leaves("column", weighting and weighting.node) if name not in self.inputs
        ]
        self._inverter = cache(lambda key: Inverter(fitted.predictors[key]))

    def answer(
        self, block: Block, groups: Sequence[tuple[Key, Integers | slice]]
    ) -> tuple[dict[str, Objects], Integers | None]:
        """The new columns, and the row that each of their entries belongs to if that is not one for one."""
        known = [(key, rows) for key, rows in groups if key in self.fitted.predictors]
        return self._backward(block, known) if self.inverse else (self._forward(block, known), None)

    def _forward(self, block: Block, groups: Sequence[tuple[Key, Integers | slice]]) -> dict[str, Objects]:
        size = len(block.places)
        columns: dict[str, Objects] = {name: np.full(size, np.nan) for name in _FORWARD} | {
            "extrapolated": np.zeros(size, bool)
        }
        for key, rows in groups:
            points, predictor = block.take(rows), self.fitted.predictors[key]
            for name, values in predictor.predict(points, self.fitted.level, precise=bool(block.literals)).items():
                columns[name][rows] = values
            columns["extrapolated"][rows] = predictor.extrapolates(points)
        return columns

    def _backward(
        self, block: Block, groups: Sequence[tuple[Key, Integers | slice]]
    ) -> tuple[dict[str, Objects], Integers]:
        y, every = block.numbers[self.fitted.y], np.arange(len(block.places))
        unanswered, parts = np.ones(len(y), bool), []
        for key, rows in groups:
            found = self._inverter(key).solve(y[rows], block.take(rows).numbers, self.fitted.level)
            parts.append(found._replace(rows=every[rows][found.rows]))
            unanswered[rows] = False
        blank = np.full(unanswered.sum(), np.nan)
        rest = (every[unanswered], blank, blank, blank, np.zeros(len(blank), bool))
        rows, *solved = (np.concatenate(each) for each in zip(*parts, rest, strict=True))
        order = np.argsort(rows, kind="stable")
        named = dict(zip(("x", "low", "high", "extrapolated"), (each[order] for each in solved), strict=True))
        return {"y": y[rows[order]], **named}, rows[order]

    def result(
        self, block: Block, columns: dict[str, Objects], groups: dict[str, Objects], notices: Sequence[Notice] = ()
    ) -> Predictions:
        at = {} if self.inverse else {name: block.numbers[name] for name in self.inputs}
        fitted = self.fitted
        return Predictions(at, columns, groups, self.inputs, fitted.y, fitted.level, fitted.clock, tuple(notices))

    def notices(self, outside: str | None, unanswered: str | None) -> list[Notice]:
        """The arguments say which points are concerned, if any."""
        found = []
        if outside:
            ranges = [f"{name} from {low:.7g} to {high:.7g}" for name, (low, high) in self.fitted.first.inputs.items()]
            clock = self.fitted.clock
            since = f", with dates in {clock.unit}s since {clock.origin}" if clock else ""
            seen = "" if len(self.fitted.predictors) > 1 else f" ({listing(ranges, most=5)}{since})"
            found.append(
                Notice("extrapolation", f"{outside}: outside the range of the data{seen}, where the model is untested.")
            )
        if unanswered:
            cause = (
                "no x gives this value, or the curve is flat there"
                if self.inverse
                else "the model is undefined there, or overflows"
            )
            cause += ", or the model has no such group" * bool(self.fitted.by)
            found.append(Notice("no-solution" if self.inverse else "undefined", f"{unanswered}: {cause}."))
        return found

    def unanswered(self, columns: Mapping[str, Objects]) -> Objects:
        return np.asarray(~np.isfinite(columns["x" if self.inverse else "fit"]))


def at_points(fitted: Fitted, at: Sequence[Mapping[str, str]], at_y: Sequence[float]) -> Predictions:
    """Every group's answer for each of `at` or, without those, of `at_y`."""
    engine = _Engine(fitted, inverse=not at)
    points = _points(engine, at) if at else Points({fitted.y: np.array(at_y, float)})
    count, keys = len(at or at_y), list(fitted.predictors)
    repeats = np.tile(np.arange(count), len(keys))
    block = Block(np.arange(count), points.numbers, points.literals).take(repeats)
    columns, rows = engine.answer(
        block, [(key, slice(number * count, (number + 1) * count)) for number, key in enumerate(keys)]
    )
    rows = np.arange(len(repeats)) if rows is None else rows
    labels = {
        name: np.array([key[place] for key in keys], object)[rows // count] for place, name in enumerate(fitted.by)
    }
    asked = [", ".join(f"{name or engine.inputs[0]} = {text}" for name, text in point.items()) for point in at]
    asked = asked or [f"{fitted.y} = {value:.15g}" for value in at_y]
    outside, unanswered = (
        listing(list(dict.fromkeys(asked[number] for number in repeats[rows[flags]])), most=5)
        for flags in (columns["extrapolated"], engine.unanswered(columns))
    )
    return engine.result(block, columns, labels, engine.notices(outside, unanswered))


def answers(
    fitted: Fitted, at: Sequence[Mapping[str, str]], at_y: Sequence[float]
) -> tuple[dict[str, Any], list[Notice]]:
    """A fit's own `predictions` and `inverse`, and their warnings."""
    results = {"predictions": at_points(fitted, at, ())} if at else {}
    results |= {"inverse": at_points(fitted, (), at_y)} if at_y else {}
    return {key: getattr(result, key) for key, result in results.items()}, [
        each for result in results.values() for each in result.warnings
    ]


def _points(engine: _Engine, at: Sequence[Mapping[str, str]]) -> Points:
    inputs, clock = engine.inputs, engine.fitted.clock
    allowed = {name.casefold(): name for name in (*inputs, *engine.weight_columns)}
    allowed |= {name: name for name in allowed.values()} | (
        dict.fromkeys({"", "x"} - {*allowed}, inputs[0]) if len(inputs) == 1 else {}
    )
    numbers: dict[str, Floats] = {name: np.full(len(at), np.nan) for name in allowed.values()}
    literals = {name: np.full(len(at), "0", object) for name in numbers}
    for row, point in enumerate(at):
        values = {allowed.get(name, allowed.get(name.casefold(), "")): text.strip() for name, text in point.items()}
        if "" in values or not values.keys() >= set(inputs):
            raise UsageError(
                f"--at needs a value for each input, as in --at {','.join(f'{name}=1' for name in inputs)}."
            )
        for name, text in values.items():
            if clock and is_date(text):
                numbers[name][row], literals[name][row] = time_on(text, clock, "--at")
                continue
            cells = read_numbers([text], NumberStyle(fractions=True), frozenset(), exact=True)
            if cells.faults or cells.literals is None:
                raise UsageError(f"--at takes finite numbers{' or ISO dates' * bool(clock)}, not {quoted(text)}.")
            numbers[name][row], literals[name][row] = cells.values[0], cells.literals[0]
    return Points(numbers, literals)


class Forecast:
    """Answers for every row of a table, block by block. `x` and `y` name columns that the model knows otherwise."""

    def __init__(
        self, fitted: Fitted, dataset: Dataset, *, inverse: bool, x: Sequence[str], y: str | None, echo: bool
    ) -> None:
        self._engine, self._dataset = _Engine(fitted, inverse=inverse), dataset
        chooser = Chooser(dataset.table())
        needed, given = ([fitted.y], [y] if y else []) if inverse else (list(self._engine.inputs), chooser.listed(x))
        option, usable = "-y" if inverse else "-x", chooser.usable(fitted.by)
        if given and len(given) != len(needed):
            raise UsageError(f"{option} must name one column for each of {listing(needed)}.")
        if not given and len(needed) == len(usable) == 1 and not dataset.table().describe(()).header:
            given = usable
        self._sources = {}
        for name, text in zip(needed, given or needed, strict=True):
            if (found := chooser.find(text)) is None:
                advice = "" if given else f" If it has another name there, give that with {option}."
                raise chooser.unknown(text, option if given else "The model needs a column", advice)
            self._sources[name] = found
        self._sources |= {
            name: found
            for name in self._engine.weight_columns
            if name not in self._sources and (found := chooser.find(name))
        }
        self._by = [chooser.name(name, "The model's groups") for name in fitted.by]
        is_small = dataset.rows(most=_PRECISE_ROWS) is not None
        self._request = Request(
            tuple(dict.fromkeys(self._sources.values())), tuple(self._by), fitted.clock, is_small, echo
        )
        self.titles = dataset.titles()
        self.warnings: list[Notice] = []  # complete once `map` has run out

    def map(self, render: Callable[[Predictions, Annotated], _T]) -> Iterator[_T]:
        def answered(block: Block) -> tuple[_T, Sequence[Tally], Sequence[Notice]]:
            result, annotated, tallies = self._answer(block)
            return render(result, annotated), tallies, block.notices

        totals = [Tally()] * 3
        for rendered, tallies, notices in self._dataset.map(self._request, answered):
            totals = [total.merged(tally) for total, tally in zip(totals, tallies, strict=True)]
            self.warnings += notices
            yield rendered
        outside, unanswered, missing = (tally.where(self._dataset) if tally.rows else None for tally in totals)
        self.warnings += self._engine.notices(outside, unanswered)
        if missing:
            self.warnings.append(
                Notice(
                    "rows-dropped", f"No answer for {counted(totals[2].rows, 'row')} with a missing value: {missing}."
                )
            )

    def _answer(self, block: Block) -> tuple[Predictions, Annotated, list[Tally]]:
        raise_first_fault(self._dataset, block)
        engine = self._engine
        sources = self._sources.items()
        numbers = {name: block.numbers[source] for name, source in sources}
        literals = {name: block.literals[source] for name, source in sources if source in block.literals}
        renamed = Block(block.places, numbers, literals)
        labels = [block.labels[name] for name in self._by]
        columns, rows = engine.answer(renamed, members(*key_codes(labels)) if labels else [((), slice(None))])
        chosen = slice(None) if rows is None else rows
        groups = {name: each.texts()[chosen] for name, each in zip(engine.fitted.by, labels, strict=True)}
        needed = [engine.fitted.y] if engine.inverse else engine.inputs
        missing = np.logical_or.reduce([np.isnan(renamed.numbers[name]) for name in needed])[chosen]
        flags = (columns["extrapolated"], engine.unanswered(columns) & ~missing, missing)
        own = {name: values for name, values in columns.items() if name != "y"}
        return (
            engine.result(renamed, columns, groups),
            Annotated(block.echo, own, rows),
            [Tally.of(block.places[chosen][each]) for each in flags],
        )
