"""Signs, seen only over a whole pass, that the data or --where does not say what was meant."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import DataError, listing, quoted
from lsqfit.expressions.evaluate import float_columns
from lsqfit.expressions.functions import COMPARISONS
from lsqfit.expressions.tree import Node, in_order, leaves, substituted
from lsqfit.expressions.write import write
from lsqfit.linalg.arrays import Floats, Integers, Mask, Range
from lsqfit.read.columns import is_long_whole
from lsqfit.read.dataset import Dataset, Tally
from lsqfit.read.table import Block
from lsqfit.results.base import Notice

# What loggers and agencies write for "no value": runs of nines, and the ends of integer and float types.
_CODE = (
    r"-9\.99+|-99+(\.9+)?|999+(\.9+)?|-(777+|888+)|-3276[78]|32767|65535|-?214748364[78]"
    r"|-?(1e\+3[0-8]|9\.9e\+37|9\.969209?\d*e\+36|9\.96921e\+36|3\.40282\d*e\+38|1\.79769\d*e\+308)"
)
_TEXTS_KEPT = 200
_LEAST_STEPS = 1e7  # between a column's ends, in float64, for the digits that a report prints
YES_OR_NO = Notice(
    "yes-or-no",
    "Every y is 0 or 1, which least squares does not suit. For logistic regression, give --family binomial in place "
    "of --model logistic.",
)


class LostDigitsError(DataError):
    """float64 cannot tell a column's values apart; exact arithmetic can."""


class Extent(NamedTuple):
    """A column's range, without the values at its ends that look like codes for "missing"."""

    low: float
    high: float
    codes: Mapping[float, Tally]

    @staticmethod
    def of(values: Floats, places: Integers, ends: Range | None = None) -> Extent:
        """`ends` spares a look at the values, unless a gap among them has made it NaN."""
        if ends is None or math.isnan(ends[0]):
            ends = float(np.fmin.reduce(values, initial=math.inf)), float(np.fmax.reduce(values, initial=-math.inf))
        low, high = ends
        for code in filter(_looks_like_a_code, (low, high)):
            is_code = values == code
            rest = Extent.of(values[~is_code], places[~is_code])
            return rest._replace(codes={**rest.codes, code: Tally.of(places[is_code])})
        return Extent(low, high, {})

    def merged(self, other: Extent) -> Extent:
        codes = {code: tally.merged(self.codes.get(code, Tally())) for code, tally in other.codes.items()}
        return Extent(min(self.low, other.low), max(self.high, other.high), {**self.codes, **codes})

    def stands_apart(self, code: float) -> bool:
        if self.low > self.high:  # the column has no other value
            return False
        span, gap = self.high - self.low, max(self.low - code, code - self.high)
        if code < 0 <= self.low:
            return gap > span / 4
        return gap > span * (1 if code < 0 else 3) and abs(code) > 2 * max(-self.low, self.high)


_EMPTY = Extent(math.inf, -math.inf, {})


class Seen(NamedTuple):
    """What one stretch of rows shows."""

    notices: tuple[Notice, ...] = ()  # the reader's
    extents: Mapping[str, Extent] = {}
    texts: Mapping[str, frozenset[str]] = {}  # of the columns that are compared with text: the matches, and some others
    ties: Tally = Tally()  # rows that --where cannot place, since float64 rounds them to the number compared with
    negative_doses: Tally = Tally()
    is_yes_or_no: bool = True  # whether least squares is fitting a logistic curve to nothing but 0 and 1

    @staticmethod
    def of(problem: Problem, block: Block, chosen: Block) -> Seen:
        """`chosen` is what --where keeps of the block."""
        has_weight = _has_weight(problem, chosen)
        texts: dict[str, frozenset[str]] = {}
        for name, text in _compared_texts(problem):
            values = block.labels[name].values
            texts[name] = texts.get(name, frozenset(values[:_TEXTS_KEPT])) | ({text} if text in values else set())
        ties = Tally()
        for sides in (node.args for node in _comparisons(problem.where) if any(map(is_long_whole, node.args))):
            ties = ties.merged(Tally.of(block.places[np.equal(*float_columns(sides, block))]))
        return Seen(
            block.notices,
            _extents(problem, chosen, has_weight),
            texts,
            ties,
            _negative_doses(problem, chosen, has_weight),
            _is_yes_or_no(problem, chosen),
        )

    def merged(self, other: Seen) -> Seen:
        extents = {name: each.merged(other.extents.get(name, _EMPTY)) for name, each in self.extents.items()}
        texts = {name: each | self.texts.get(name, frozenset()) for name, each in other.texts.items()}
        tallies = self.ties.merged(other.ties), self.negative_doses.merged(other.negative_doses)
        return Seen(
            self.notices + other.notices,
            {**other.extents, **extents},
            texts,
            *tallies,
            self.is_yes_or_no and other.is_yes_or_no,
        )

    def verdict(self, problem: Problem, dataset: Dataset) -> list[Notice]:
        """Stop where two readings are likely, and otherwise return the warnings about the input."""
        if self.ties.rows:
            raise DataError(
                f"{self.ties.where(dataset)}: --where compares with a whole number past 2^53, and this value is too "
                "close to it to tell which is larger. Use a limit that is further from any row, or == and !=."
            )
        for name, extent in self.extents.items():
            if not problem.spec.robust:
                _refuse_codes(name, extent, dataset)
            if not problem.request.exact:
                _refuse_lost_digits(name, extent, problem, dataset)
        if self.negative_doses.rows:
            assert isinstance(problem.model, Formula)
            assert problem.model.doses
            raise DataError(
                f"{self.negative_doses.where(dataset)}: {write(problem.model.doses)} is negative, and this model takes "
                "doses as they are. For log10 doses, use --model dose-response."
            )
        unmatched = [
            (name, text) for name, text in _compared_texts(problem) if text not in self.texts.get(name, [text])
        ]
        return [
            *self.notices,
            *([YES_OR_NO] if self.is_yes_or_no and self.extents else []),
            *(_unmatched(name, text, self.texts[name]) for name, text in unmatched),
        ]


def _has_weight(problem: Problem, block: Block) -> dict[Node, Mask] | None:
    """For each y, the rows whose weight is not 0. Only those are judged. None if that is all of them."""
    weighting = problem.weighting_before_fit
    if weighting is None or weighting.kind == "sigma":
        return None
    ys = problem.y_nodes
    weights = float_columns([substituted(weighting.node, {problem.y.node: y}) for y in ys], block)
    return None if all(map(np.all, weights)) else {y: each != 0 for y, each in zip(ys, weights, strict=True)}


def _extents(problem: Problem, block: Block, has_weight: Mapping[Node, Mask] | None) -> dict[str, Extent]:
    fitted = _fitted_columns((*problem.expressions, *problem.y_nodes))
    found = {}
    for name in (name for name in block.numbers if name in fitted):
        values = block.numbers[name]
        if has_weight:
            users = (y for y in has_weight if name in _fitted_columns((*problem.expressions, y)))
            rows = np.logical_or.reduce([has_weight[y] for y in users])
            found[name] = Extent.of(values[rows], block.places[rows])
        else:
            found[name] = Extent.of(values, block.places, block.range_of(values))
    return found


def _is_yes_or_no(problem: Problem, block: Block) -> bool:
    if problem.model.kind != "logistic" or problem.family:
        return False
    ys = float_columns(problem.y_nodes, block)
    return not any((np.abs(y * (1 - y)) > 0).any() for y in ys)


def _negative_doses(problem: Problem, block: Block, has_weight: Mapping[Node, Mask] | None) -> Tally:
    """A model of plain doses would fit their logarithms well, with parameters that mean nothing."""
    if not isinstance(problem.model, Formula) or problem.model.doses is None:
        return Tally()
    ys = problem.y_nodes
    doses, *values = float_columns([problem.model.doses, *ys], block)
    is_fitted = [~np.isnan(each) & (has_weight[y] if has_weight else True) for y, each in zip(ys, values, strict=True)]
    return Tally.of(block.places[(doses < 0) & np.logical_or.reduce(is_fitted)])


@lru_cache(maxsize=16)
def _fitted_columns(expressions: tuple[Node, ...]) -> frozenset[str]:
    return frozenset(leaves("column", *expressions))


def _looks_like_a_code(value: float) -> bool:
    return (value < -9 or value >= 999) and bool(re.fullmatch(_CODE, f"{value:.10g}"))


def _refuse_codes(name: str, extent: Extent, dataset: Dataset) -> None:
    if not extent.codes:
        return
    real = {
        float(text.replace(",", "."))
        for text in dataset.reading.not_missing
        if re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", text)
    }
    for code, tally in extent.codes.items():
        if code not in real and extent.stands_apart(code):
            text = repr(code).removesuffix(".0")
            raise DataError(
                f"{tally.where(dataset)}: {quoted(name)} is {text}, far outside its other values ({extent.low:.6g} to "
                f"{extent.high:.6g}), which often marks a missing one. Give --missing={text} to leave such rows out, "
                f"or --not-missing={text} if it is real."
            )


def _refuse_lost_digits(name: str, extent: Extent, problem: Problem, dataset: Dataset) -> None:
    size, is_linear = max(-extent.low, extent.high), isinstance(problem.model, Linear) and not problem.family
    if (
        size >= 2**53
        and 0 < extent.high - extent.low < _LEAST_STEPS * math.ulp(size)
        and (is_linear or dataset.sources)
    ):
        advice = "Give --exact" if is_linear else "Take a common offset off them in the file"
        raise LostDigitsError(
            f"{dataset.table().name}: the values of {quoted(name)} are past 2^53, and too close together for float64 "
            f"to tell them apart. {advice}."
        )


def _comparisons(*roots: Node | None) -> Iterator[Node]:
    return (node for node in in_order(*filter(None, roots)) if node.op in COMPARISONS)


def _compared_texts(problem: Problem) -> list[tuple[str, str]]:
    """Each column that --where tests for a text, with that text."""
    pairs = (
        {side.op: side.text for side in node.args} for node in _comparisons(problem.where) if node.op in ("==", "!=")
    )
    return [(pair["label"], pair["text"]) for pair in pairs if pair.keys() == {"label", "text"} and pair["text"]]


def _unmatched(name: str, text: str, values: frozenset[str]) -> Notice:
    """Text that is nearly a value of the column was most likely meant as that."""
    from difflib import SequenceMatcher

    def likeness(value: str) -> float:
        if re.sub(r"\d", "", value) == re.sub(r"\d", "", text):  # run 3 is no slip for run 1
            return 0
        return SequenceMatcher(None, value.casefold(), text.casefold()).ratio()

    complaint = f"--where: no row has {quoted(text)} in {quoted(name)}."
    nearest = max(sorted(values), key=likeness, default="")
    if likeness(nearest) >= 0.7:
        raise DataError(f"{complaint} For {quoted(nearest)}, write that; otherwise leave this test out.")
    return Notice("where-unmatched", f"{complaint} It holds {listing(list(map(quoted, sorted(values))), most=8)}.")
