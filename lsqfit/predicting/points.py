"""Predict y from x, or x from y, for a block of rows or for points from the command line."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from lsqfit.data.cells import NumberStyle, read_numbers
from lsqfit.data.columns import time_on
from lsqfit.data.dates import is_date
from lsqfit.data.table import Block
from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.evaluate import Points
from lsqfit.expressions.tree import leaves
from lsqfit.models.predictor import FittedModel
from lsqfit.numerics.arrays import Floats, Integers, Objects
from lsqfit.predicting.inverse import Inverter
from lsqfit.results.base import Key, Notice
from lsqfit.results.predictions import PredictionsRecord

_FORWARD = ("fit", "std_error", "confidence_low", "confidence_high", "prediction_low", "prediction_high")


class Answerer:
    """Answers for blocks whose columns have the model's own names."""

    def __init__(self, fitted: FittedModel, *, inverse: bool) -> None:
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
    ) -> PredictionsRecord:
        at = {} if self.inverse else {name: block.numbers[name] for name in self.inputs}
        fitted = self.fitted
        return PredictionsRecord(at, columns, groups, self.inputs, fitted.y, fitted.level, fitted.clock, tuple(notices))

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


def at_points(fitted: FittedModel, at: Sequence[Mapping[str, str]], at_y: Sequence[float]) -> PredictionsRecord:
    """Every group's answer for each of `at` or, without those, of `at_y`."""
    answerer = Answerer(fitted, inverse=not at)
    points = _points(answerer, at) if at else Points({fitted.y: np.array(at_y, float)})
    count, keys = len(at or at_y), list(fitted.predictors)
    repeats = np.tile(np.arange(count), len(keys))
    block = Block(np.arange(count), points.numbers, points.literals).take(repeats)
    columns, rows = answerer.answer(
        block, [(key, slice(number * count, (number + 1) * count)) for number, key in enumerate(keys)]
    )
    rows = np.arange(len(repeats)) if rows is None else rows
    labels = {
        name: np.array([key[place] for key in keys], object)[rows // count] for place, name in enumerate(fitted.by)
    }
    asked = [", ".join(f"{name or answerer.inputs[0]} = {text}" for name, text in point.items()) for point in at]
    asked = asked or [f"{fitted.y} = {value:.15g}" for value in at_y]
    outside, unanswered = (
        listing(list(dict.fromkeys(asked[number] for number in repeats[rows[flags]])), most=5)
        for flags in (columns["extrapolated"], answerer.unanswered(columns))
    )
    return answerer.result(block, columns, labels, answerer.notices(outside, unanswered))


def answers(
    fitted: FittedModel, at: Sequence[Mapping[str, str]], at_y: Sequence[float]
) -> tuple[dict[str, Any], list[Notice]]:
    """A fit's own `predictions` and `inverse`, and their warnings."""
    results = {"predictions": at_points(fitted, at, ())} if at else {}
    results |= {"inverse": at_points(fitted, (), at_y)} if at_y else {}
    return {key: getattr(result, key) for key, result in results.items()}, [
        each for result in results.values() for each in result.warnings
    ]


def _points(answerer: Answerer, at: Sequence[Mapping[str, str]]) -> Points:
    inputs, clock = answerer.inputs, answerer.fitted.clock
    allowed = {name.casefold(): name for name in (*inputs, *answerer.weight_columns)}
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
