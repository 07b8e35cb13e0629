"""Predict y from x, or x from y, for a block of rows or for points from the command line."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lsqfit.errors import UsageError, listing
from lsqfit.expressions.evaluate import Points, category_node
from lsqfit.expressions.tree import leaves
from lsqfit.linalg.arrays import Floats, Integers, Mask, Objects, among
from lsqfit.model.predictor import FittedModel, Levels, Predictor, first_unknown, pooled
from lsqfit.predicting.asked import Wanted, asked_points, columns_named
from lsqfit.predicting.inverse import Inverter
from lsqfit.read.table import Block, Labels
from lsqfit.results.base import Key, Notice
from lsqfit.results.predictions import input_clocks
from lsqfit.show.predictions import Predictions

_FORWARD = ("fit", "std_error", "confidence_low", "confidence_high", "prediction_low", "prediction_high")
_MAX_ANSWERS = 1_000_000
_MAX_HELD = 1000  # settings of the held inputs. Each has a curve of its own, which takes milliseconds to map out
_MOST_NAMED = 3
_BELOW = {"decision": "cannot be told from a blank", "quantitation": "is too uncertain to report as a number"}

Groups: TypeAlias = Sequence[tuple[Key, Integers | slice]]  # each with its rows in a block
# The new columns, and the row that each of their entries belongs to if that is not one for one.
Answers: TypeAlias = tuple[dict[str, Objects], Integers | None]


class Answerer:
    """Gives y from x, for blocks whose columns have the model's own names."""

    inverse = False

    def __init__(self, fitted: FittedModel, free: str = "") -> None:
        """`free` is the input that is to be found, if any is. The others are `held`."""
        self.fitted, self.free = fitted, free
        self.inputs = (*fitted.first.inputs, *fitted.first.text_inputs)
        self.held = [name for name in self.inputs if name != free]
        weighting = fitted.first.weighting
        self.weight_columns = [
            name for name in leaves("column", weighting and weighting.node) if name not in self.inputs
        ]
        self._clocks = input_clocks(fitted.clock, self.inputs)

    def answer(self, block: Block, groups: Groups, _counts: Floats | None = None) -> Answers:
        size = len(block.places)
        columns: dict[str, Objects] = {name: np.full(size, np.nan) for name in _FORWARD}
        columns["extrapolated"] = np.zeros(size, bool)
        for key, rows in self._with_curves(groups):
            points, predictor = block.take(rows), self.fitted.predictors[key]
            for name, values in predictor.predict(points, self.fitted.level, precise=bool(block.literals)).items():
                columns[name][rows] = values
            columns["extrapolated"][rows] = predictor.extrapolates(points)
        return columns, None

    def result(
        self,
        block: Block,
        rows: Integers | slice,
        columns: dict[str, Objects],
        groups: dict[str, Objects],
        notices: Sequence[Notice] = (),
    ) -> Predictions:
        """`rows` are those of the block that the answers belong to."""
        at = {name: _column(block, name)[rows] for name in self.held}
        fitted = self.fitted
        family = fitted.first.response.family
        about = fitted.y, fitted.level, fitted.clock, tuple(notices), family.name if family else None
        return Predictions(at, columns, groups, self.inputs, *about)

    def points(self, at: Sequence[Mapping[str, str]], groups: int, levels: Levels) -> Block:
        """Those of --at, which so many `groups` will answer. `levels` are those that any group has."""
        first, clock = self.fitted.first, self.fitted.clock
        # Where it is not known which columns hold dates, any may.
        clocks = self._clocks or (dict.fromkeys(first.inputs, clock) if clock and not clock.columns else {})
        clocks = {name: each for name, each in clocks.items() if name != self.free}
        numbers = [name for name in first.inputs if name != self.free]
        points = asked_points(at, Wanted(numbers, first.text_inputs, self.weight_columns, clocks))
        if len(points.places) > 1 and len(points.places) * groups > _MAX_ANSWERS:
            raise UsageError(f"--at asks for more than {_MAX_ANSWERS:,} predictions in all groups. Take fewer points.")
        if unknown := first_unknown(levels, points):
            raise UsageError(f"--at: {unknown.complaint}")
        return points

    def at(self, points: Block) -> Predictions:
        """Every group's answer for each point."""
        count, keys = len(points.places), list(self.fitted.predictors)
        repeats = np.tile(np.arange(count), len(keys))
        block = points.take(repeats)
        groups = [(key, slice(number * count, (number + 1) * count)) for number, key in enumerate(keys)]
        columns, rows = self.answer(block, groups)
        rows = np.arange(len(repeats)) if rows is None else rows
        cells = {
            name: np.array([key[place] for key in keys], object)[rows // count]
            for place, name in enumerate(self.fitted.by)
        }
        remarks = self.remarks(block, groups, columns, rows)
        places = {remark: self._named(points, repeats[rows[flags]]) for remark, flags in remarks.items() if flags.any()}
        return self.result(block, rows, columns, cells, self.warnings(places))

    def remarks(self, block: Block, groups: Groups, columns: Mapping[str, Objects], _rows: Any) -> dict[str, Mask]:
        """Which answers call for each kind of warning. The last two arguments are what `answer` gave."""
        unanswered = ~np.isfinite(columns["fit"])
        is_open = np.zeros(len(block.places), bool)
        if unanswered.any():
            for key, own in self._with_curves(groups):
                is_open[own] = self.fitted.predictors[key].undetermined(block.take(own))
        is_open &= unanswered
        return {
            "outside": columns["extrapolated"] & ~is_open,
            "undetermined": is_open,
            "unanswered": unanswered & ~is_open,
        }

    def warnings(self, places: Mapping[str, str]) -> list[Notice]:
        """`places` names the points or lines that each kind of remark is about."""
        return [self._warning(remark, place) for remark, place in places.items()]

    def _with_curves(self, groups: Groups) -> Groups:
        return [(key, rows) for key, rows in groups if key in self.fitted.predictors]

    def _warning(self, remark: str, place: str) -> Notice:
        if remark == "outside":
            ranges = [
                f"{name} from {self._spelled(name, low, 7)} to {self._spelled(name, high, 7)}"
                for name, (low, high) in self.fitted.first.inputs.items()
            ]
            seen = "" if len(self.fitted.predictors) > 1 else f" ({listing(ranges, most=5)})"
            subject = "the answer is " if self.inverse else ""
            where = f"{subject}outside the range of the data{seen}"
            return Notice("extrapolation", f"{place}: {where}, where the model is untested.")
        if remark == "undetermined":
            what = self.free or "the model there"
            why = "Fits that are equally good give different answers. Fit fewer terms, or add rows near that point."
            return Notice("undefined", f"{place}: the data does not determine {what}. {why}")
        or_group = ", or the model has no such group" if self.fitted.by else ""
        if self.fitted.first.levels:
            or_group += ", or its rows lacked that level"
        if self.inverse:
            return Notice("no-solution", f"{place}: no x gives this value, or the curve is flat there{or_group}.")
        return Notice("undefined", f"{place}: the model is undefined there, or overflows{or_group}.")

    def _named(self, points: Block, which: Integers) -> str:
        distinct = np.unique(which)
        names = [*self.held, self.fitted.y] if self.inverse else self.held
        first = points.take(distinct[:_MOST_NAMED])
        cells = [[f"{name} = {self._spelled(name, value, 15)}" for value in _column(first, name)] for name in names]
        return listing(list(map(", ".join, zip(*cells, strict=True))), total=len(distinct))

    def _spelled(self, name: str, value: float | str, digits: int) -> str:
        if isinstance(value, str):
            return value
        return (name in self._clocks and self._clocks[name].date(value)) or f"{value:.{digits}g}"


class InverseAnswerer(Answerer):
    """Gives x from y. That x is the only number that is no category, or the only one that is not `given`."""

    inverse = True

    def __init__(self, fitted: FittedModel, given: Collection[str]) -> None:
        super().__init__(fitted, _free_input(fitted.first, given))
        self._inverter = lru_cache(_MAX_HELD + len(fitted.predictors))(self._new_inverter)

    def readings(self, at: Sequence[Mapping[str, str]], at_y: Sequence[float], groups: int, levels: Levels) -> Block:
        """Each of --at-y, at each point of --at if the model has other inputs to hold."""
        if self.held and not at:
            example = ",".join(f"{name}={'LEVEL' if name in levels else 1}" for name in self.held)
            raise UsageError(f"To read {self.free} from y, hold the other inputs, as in --at {example}.")
        held = self.points(at, groups * len(at_y), levels) if at else Block(np.arange(1), {})
        points, y = np.divmod(np.arange(len(held.places) * len(at_y)), len(at_y))
        block = held.take(points)
        return block._replace(numbers={**block.numbers, self.fitted.y: np.array(at_y, float)[y]}, literals={})

    def answer(self, block: Block, groups: Groups, counts: Floats | None = None) -> Answers:
        """With `counts`, each y is the mean of so many readings."""
        groups = self._with_curves(groups)
        y = block.numbers[self.fitted.y]
        unanswered = np.ones(len(y), bool)
        parts = []
        for inverter, rows in self._inverters(block, groups):
            found = inverter.solve(y[rows], block.take(rows).numbers, self.fitted.level, among(counts, rows))
            parts.append(found._replace(rows=rows[found.rows]))
            unanswered[rows] = False
        blank = np.full(unanswered.sum(), np.nan)
        rest = (np.flatnonzero(unanswered), blank, blank, blank, np.zeros(len(blank), bool))
        rows, *solved = (np.concatenate(each) for each in zip(*parts, rest, strict=True))
        order = np.argsort(rows, kind="stable")
        named = dict(zip(("x", "low", "high", "extrapolated"), (each[order] for each in solved), strict=True))
        marks = self._marks(y, groups, rows[order], named["x"]) if self.fitted.first.limits else {}
        return {"y": y[rows[order]], **named, **marks}, rows[order]

    def remarks(self, block: Block, groups: Groups, columns: Mapping[str, Objects], rows: Any) -> dict[str, Mask]:
        unanswered = ~np.isfinite(columns["x"])
        side = np.zeros(len(block.places))
        is_open = np.zeros(len(block.places), bool)
        if unanswered.any():
            for inverter, own in self._inverters(block, self._with_curves(groups)):
                if inverter.is_determined:
                    side[own] = inverter.side(block.numbers[self.fitted.y][own])
                else:
                    is_open[own] = True
        side, is_open = np.where(unanswered, side[rows], 0), unanswered & is_open[rows]
        remarks = {
            "outside": columns["extrapolated"] & ~is_open,
            "above": side > 0,
            "below": side < 0,
            "undetermined": is_open,
            "unanswered": unanswered & (side == 0) & ~is_open,
        }
        if (is_undetected := columns.get("below_decision_limit")) is None:
            return remarks
        # Of what is not detected, there is no more to say.
        remarks["quantitation"] = columns["below_quantitation_limit"]
        return {name: flags & ~is_undetected for name, flags in remarks.items()} | {"decision": is_undetected}

    def _warning(self, remark: str, place: str) -> Notice:
        if remark in _BELOW:
            return Notice("below-limit", f"{place}: below the {remark} limit, so the answer {_BELOW[remark]}.")
        if remark not in ("above", "below"):
            return super()._warning(remark, place)
        text = f"{place}: {remark} the whole curve, so no {self.free} gives this value."
        if (family := self.fitted.first.response.family) and family.top == 1:
            text += " A share goes from 0 to 1: write 0.5 for 50%."
        return Notice("no-solution", text)

    def _inverters(self, block: Block, groups: Groups) -> Iterator[tuple[Inverter, Integers]]:
        """One for each group and each setting of the held inputs, with its rows."""
        for key, rows in groups:
            every = np.arange(*rows.indices(len(block.places))) if isinstance(rows, slice) else rows
            if not self.held:
                yield self._inverter(key, ()), every
                continue
            settings: dict[tuple[float | str, ...], list[int]] = {}
            cells = zip(*(_column(block.take(every), name).tolist() for name in self.held), strict=True)
            for row, setting in zip(every.tolist(), cells, strict=True):
                if all(value == value for value in setting):
                    settings.setdefault(setting, []).append(row)
            if len(settings) > _MAX_HELD:
                raise UsageError(
                    f"To read {self.free} from y, {listing(self.held)} may be held at up to {_MAX_HELD:,} different "
                    "settings. Give fewer at a time."
                )
            yield from ((self._inverter(key, setting), np.array(own)) for setting, own in settings.items())

    def _new_inverter(self, key: Key, setting: tuple[float | str, ...]) -> Inverter:
        held = list(zip(self.held, setting, strict=True))
        numbers = {name: np.array([value]) for name, value in held if not isinstance(value, str)}
        labels = {name: Labels.of([value]) for name, value in held if isinstance(value, str)}
        return Inverter(self.fitted.predictors[key], self.free, Points(numbers, labels=labels))

    def _marks(self, y: Floats, groups: Groups, rows: Integers, x: Floats) -> dict[str, Mask]:
        """Which answers are below the limits of --calibration. So is a reading that lies beyond a blank's plateau."""
        decision, quantitation = np.full((2, len(y)), np.nan)
        is_past_blank = np.zeros(len(y), bool)
        for key, own in groups:
            predictor = self.fitted.predictors[key]
            if predictor.limits and (limit := predictor.limits["decision_limit"]) is not None:
                least = predictor.limits["quantitation_limit"]
                decision[own], quantitation[own] = limit, np.inf if least is None else least
                ends = Points({self.free: np.array([0, predictor.inputs[self.free][1]])})
                blank, top = predictor.predict(ends, self.fitted.level)["fit"]
                is_past_blank[own] = (y[own] - blank) * (top - blank) <= 0
        is_undetected = np.where(np.isnan(x), is_past_blank[rows], x < decision[rows])
        return {
            "below_decision_limit": is_undetected,
            "below_quantitation_limit": is_undetected | (x < quantitation[rows]),
        }


def answerer_of(fitted: FittedModel, *, inverse: bool, given: Collection[str]) -> Answerer:
    return InverseAnswerer(fitted, given) if inverse else Answerer(fitted)


def _column(block: Block, name: str) -> Objects:
    return block.numbers[name] if name in block.numbers else block.labels[name].texts()


def _solvable(predictor: Predictor) -> list[str]:
    """The inputs that are numbers, and give no category its levels."""
    stepped = leaves("column", *map(category_node, predictor.levels))
    return [name for name in predictor.inputs if name not in stepped]


def _free_input(first: Predictor, given: Collection[str]) -> str:
    if not (numbers := _solvable(first)):
        raise UsageError(
            f"x cannot be read from y here, since the model jumps with each level of {listing(list(first.levels))}. "
            "Predict over a range with --at instead."
        )
    free = [name for name in numbers if name not in given or not numbers[1:]]
    if len(free) != 1:
        raise UsageError(
            f"x is read from y for one input, and this model has {listing(numbers)}. Give the values of all but one, "
            f"as in --at {','.join(f'{name}=1' for name in numbers[1:])} or as columns of the readings' file."
        )
    return free[0]


class Question(NamedTuple):
    """What --at or --at-y asks of every group."""

    points: Block
    inverse: bool
    given: Collection[str]

    def put_to(self, fitted: FittedModel) -> Predictions:
        return answerer_of(fitted, inverse=self.inverse, given=self.given).at(self.points)


def questions(
    fitted: FittedModel, at: Sequence[Mapping[str, str]], at_y: Sequence[float], groups: int, levels: Levels
) -> list[Question]:
    """--at and --at-y each ask their own, unless --at leaves out an input. It then holds the others for --at-y."""
    inputs = [*fitted.first.inputs, *fitted.first.text_inputs]
    given = {name for point in at for name in columns_named(point, inputs)}
    numbers = _solvable(fitted.first) if at_y else []
    is_holding = not given >= set(numbers)
    if numbers and not is_holding and inputs[1:]:
        raise UsageError(f"With --at-y, leave out of --at the input that is to be found. It gives {listing(numbers)}.")
    found = []
    if at and not is_holding:
        found.append(Question(Answerer(fitted).points(at, groups, levels), inverse=False, given=given))
    if at_y:
        readings = InverseAnswerer(fitted, given).readings(at if is_holding else (), at_y, groups, levels)
        found.append(Question(readings, inverse=True, given=given))
    return found


def at_points(fitted: FittedModel, at: Sequence[Mapping[str, str]], at_y: Sequence[float]) -> Predictions:
    """Every group's answer for each of `at`, or of `at_y`."""
    levels = pooled(each.levels for each in fitted.predictors.values()) if fitted.first.levels else {}
    question, *others = questions(fitted, at, at_y, len(fitted.predictors), levels)
    if others:
        raise UsageError("Give one of --at and --at-y: they go together only to hold a model's other inputs.")
    return question.put_to(fitted)
