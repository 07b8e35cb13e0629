"""What a fit keeps of its rows for the diagnostics, in its own pass and in bounded memory.

Short input is kept whole. Of long input there remain a sample and, for each axis that the rows may be a series along,
the sums in bins and the rows in a few windows. The edges of both are multiples of powers of two, so blocks merge in any
order, and shuffled rows give the same bins as sorted ones.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from lsqfit.core.observations import Observations
from lsqfit.core.sample import ALL_ROWS, Sample
from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import Problem, terms_of
from lsqfit.expressions.evaluate import category_node, float_columns
from lsqfit.expressions.tree import ONE, Node, column, leaves, substituted
from lsqfit.linalg.arrays import Floats, Integers
from lsqfit.read.table import Block

_FIRST_ROWS, _MOST_BINS = 1024, 1024
# The windows along x need only show what kind of axis it is. Along another, they must show the memory of x too.
_WINDOW_ROWS_ALONG_X, _WINDOW_ROWS = 1024, 4096
_BINS_IN_A_PERIOD = 64  # a window opens once in so many bins
_PROBED_ROWS = 256
_TERMS_AT_ONCE = 8
_MANY_COLUMNS = 64
_MOST_WAITING = 8  # summaries, before they are joined

FILE_ORDER = Node("text", text="file")  # as an axis


class Regressors(NamedTuple):
    """The inputs as they are fitted, so that -x 'ln(dose)' is checked as a column of those logarithms would be."""

    numeric: list[Node]
    indicators: list[Node]  # a 0/1 term for each level of a category
    categories: list[str]

    @staticmethod
    def of(problem: Problem, model: Linear | Formula) -> Regressors:
        categories = list(dict.fromkeys([*problem.text_inputs, *(each.name for each in model.effects if each.levels)]))
        terms = terms_of(model)
        numeric = [x.node for x in problem.xs if set(leaves("column", x.node)).isdisjoint(categories)]
        if len(problem.xs) > 1 and isinstance(model, Linear) and not model.restated:
            numeric = _as_read(numeric, (base for term in terms for base in _bases(term)))
        levels = dict.fromkeys(map(category_node, categories), ONE)
        indicators = [term for term in terms if categories and not leaves("column", substituted(term, levels))]
        return Regressors(numeric, indicators * isinstance(model, Linear), categories)

    @property
    def nodes(self) -> list[Node]:
        return [*self.numeric, *self.indicators]


def _bases(term: Node) -> list[Node]:
    """What a term is a product of whole powers of."""
    if term.op == "*":
        return [base for factor in term.args for base in _bases(factor)]
    return _bases(term.args[0]) if term.op == "^" and term.args[1].text.isdecimal() else [term]


def _as_read(xs: Sequence[Node], bases: Iterable[Node]) -> list[Node]:
    """For each x, the one expression through which the terms read its column, or else x itself."""
    readers: dict[Node, list[Node]] = defaultdict(list)
    for base in dict.fromkeys(bases):
        for name in leaves("column", base):
            readers[column(name)].append(base)
    return list(dict.fromkeys(readers[x][0] if len(readers[x]) == 1 else x for x in xs))


class Axes(NamedTuple):
    """What the rows may be a series along."""

    times: list[Node]  # the table's time columns
    x: Node | None  # the only numeric regressor
    file: Node | None  # the rows' own order, if --errors correlated allows that

    @staticmethod
    def of(problem: Problem, regressors: Regressors) -> Axes:
        x = regressors.numeric[0] if len(regressors.numeric) == 1 else None
        return Axes(list(map(column, problem.times)), x, FILE_ORDER if problem.spec.errors == "correlated" else None)

    @property
    def nodes(self) -> list[Node]:
        return list(dict.fromkeys(filter(None, [*self.times, self.x, self.file])))


def positions_on(axis: Node, block: Block) -> Floats:
    """NaN where a time is missing."""
    if axis is FILE_ORDER:
        return block.places.astype(float)
    if axis.op == "column" and axis.text in block.optional:
        return block.optional[axis.text]
    return float_columns([axis], block)[0]


class AxisSummary(NamedTuple):
    """Bins show how the residuals move over the whole axis, and windows how they move from one row to the next."""

    axis: Node
    width: float  # of a bin
    bins: Integers  # where those that hold rows begin, in widths
    sums: Floats  # (column, bin): of the weights, and of some columns times the weights
    window_width: float
    windows: Observations
    most_window_rows: int
    later: tuple[AxisSummary, ...] = ()  # of more rows. Joining has a fixed cost, so they are left to gather
    is_bounded: bool = False  # but for those

    @staticmethod
    def of(axis: Node, rows: Observations, columns: Iterable[Floats], window_rows: int) -> AxisSummary | None:
        positions = positions_on(axis, rows.block)
        low, high = rows.block.range_of(positions)
        if not math.isfinite(high - low):
            known = np.flatnonzero(np.abs(positions) < 1e300)
            columns = (each[known] for each in columns)
            return AxisSummary.of(axis, rows.take(known), columns, window_rows) if len(known) else None
        width = _bin_width(positions, max(-low, high))
        first = math.floor(low / width / _BINS_IN_A_PERIOD) * _BINS_IN_A_PERIOD
        numbers = np.subtract(positions * (1 / width), first, out=np.empty(len(positions), int), casting="unsafe")
        weights = np.broadcast_to(1.0, numbers.shape) if rows.sqrt_weights is None else rows.sqrt_weights**2
        weighted = columns if rows.sqrt_weights is None else (each * weights for each in columns)
        bins, sums = _sums_in_bins(numbers, chain([weights], weighted))
        open_bins = int(_power_of_two_below(min(max(2 * window_rows / len(numbers), 1 / 64), 1) * _BINS_IN_A_PERIOD))
        windows = rows.take(np.flatnonzero(numbers.astype(np.uint8) & (_BINS_IN_A_PERIOD - 1) < open_bins))
        return AxisSummary(axis, width, bins + first, sums, open_bins * width, windows, window_rows)

    def merged(self, other: AxisSummary) -> AxisSummary:
        gathered = self._replace(later=(*self.later, other._replace(later=()), *other.later))
        return gathered.bounded() if len(gathered.later) >= _MOST_WAITING else gathered

    def bounded(self) -> AxisSummary:
        """As one summary. Bins double in width, and windows halve, until each are few enough."""
        if self.is_bounded and not self.later:
            return self
        parts = (self, *self.later)
        width, window_width = max(each.width for each in parts), min(each.window_width for each in parts)
        bins = np.concatenate([each.bins >> round(math.log2(width) - math.log2(each.width)) for each in parts])
        sums, windows = np.hstack([each.sums for each in parts]), Observations.joined([each.windows for each in parts])
        doublings, in_order = 0, np.sort(bins)
        while np.count_nonzero(np.diff(in_order >> doublings)) >= _MOST_BINS:
            doublings += 1
        width, first = math.ldexp(width, doublings), in_order[:1] >> doublings
        bins, sums = _sums_in_bins((bins >> doublings) - first, sums)
        period = width * _BINS_IN_A_PERIOD
        phases = positions_on(self.axis, windows.block) / period
        phases -= np.floor(phases)
        # A window is open at its start, or no narrowing would shut out many rows that tie there.
        while np.count_nonzero(is_inside := (phases > 0) & (phases < window_width / period)) > self.most_window_rows:
            window_width /= 2
        windows = windows.take(np.flatnonzero(is_inside))
        return AxisSummary(self.axis, width, bins + first, sums, window_width, windows, self.most_window_rows, (), True)


def _sums_in_bins(numbers: Integers, columns: Iterable[Floats]) -> tuple[Integers, Floats]:
    """The bins that hold any weight, which is the first column, and the sums in them. No number is negative."""
    if np.count_nonzero(is_new := numbers[1:] != numbers[:-1]) < len(numbers) / 8:  # runs are far quicker to add up
        starts = np.append(0, np.flatnonzero(is_new) + 1)
        numbers, columns = numbers[starts], (np.add.reduceat(each, starts) for each in columns)
    if (last := numbers.max(initial=0)) < 4 * len(numbers):
        bins = np.arange(last + 1)
    else:  # far gaps, as between two runs of a logger
        bins, numbers = np.unique(numbers, return_inverse=True)
    sums = []
    for each in columns:
        sums.append(np.zeros(len(bins)))
        np.add.at(sums[-1], numbers, each)
    filled = np.flatnonzero(sums[0])
    return bins[filled], np.array(sums).take(filled, axis=1)


def _bin_width(positions: Floats, largest: float) -> float:
    """From the usual gap between some rows, which one wrong date does not change as it would the range."""
    gaps = np.diff(np.sort(positions[:: max(1, len(positions) // _PROBED_ROWS)]))
    gaps = np.sort(gaps[gaps > 0])
    usual = float(gaps[len(gaps) // 2]) * len(gaps) / _MOST_BINS if len(gaps) else 0.0
    return _power_of_two_below(max(usual, 4 * math.ulp(largest), 1e-300))


def _power_of_two_below(value: float) -> float:
    return math.ldexp(0.5, math.frexp(value)[1])


class Binning(NamedTuple):
    """What to sum in the bins of which axes."""

    axes: Axes
    columns: Callable[[Observations], Iterable[Floats]]

    def summaries(self, rows: Observations) -> dict[Node, AxisSummary]:
        sizes = {axis: _WINDOW_ROWS_ALONG_X if axis is self.axes.x else _WINDOW_ROWS for axis in self.axes.nodes}
        found = (AxisSummary.of(axis, rows, self.columns(rows), size) for axis, size in sizes.items())
        return {each.axis: each for each in found if each}


class KeptRows(NamedTuple):
    """Of rows on the scale that was fitted."""

    sample: Sample
    first_rows: Observations  # neighbours in the file, which a sample does not have
    binning: Binning | None  # None if that has to wait for the fit, and so for another pass
    summaries: dict[Node, AxisSummary]
    waiting: tuple[Observations, ...]  # for the bins, which short input never needs

    @staticmethod
    def of(
        problem: Problem,
        rows: Observations,
        categories: Sequence[str] = (),
        binning: Binning | None = None,
        misfit: Floats | None = None,
        terms: int = 0,
    ) -> KeptRows:
        """`misfit` has rough residuals, whose extremes the sample keeps. Without them it keeps those of y."""
        block, read = rows.block, (*problem.inputs, *problem.times)
        numbers = {name: values for name, values in block.numbers.items() if name in read}
        bare = rows._replace(block=block._replace(numbers=numbers, literals={}))
        # Long groups may be many, and wide rows are large, so those have a smaller sample.
        width = max(len(numbers), terms)
        size = ALL_ROWS // 2 if problem.by or width > _MANY_COLUMNS else ALL_ROWS
        size = ALL_ROWS // 4 if problem.group_columns or width > 2 * _MANY_COLUMNS else size
        sample = Sample.of(bare, size, categories, rows.y if misfit is None else misfit)
        first_rows = bare.take(np.arange(min(len(rows.y), _FIRST_ROWS)))  # a copy, which lets the block go
        return KeptRows(sample, first_rows, binning, {}, (bare,) if binning and binning.axes.nodes else ())._binned()

    def merged(self, other: KeptRows) -> KeptRows:
        sample, first_rows = self.sample.merged(other.sample), self.first_rows
        if len(first_rows.y) < _FIRST_ROWS:
            first_rows = Observations.joined([first_rows, other.first_rows]).take(slice(_FIRST_ROWS))
        summaries = _merged(self.summaries, other.summaries)
        return KeptRows(sample, first_rows, self.binning, summaries, self.waiting + other.waiting)._binned()

    def compact(self) -> KeptRows:
        """With no rows waiting for the bins, and few for the sample."""
        if self.sample.is_whole:
            return self
        return self._replace(sample=self.sample.compact(), summaries=self.along_axes(), waiting=())

    def mapped(self, function: Callable[[Any], Any]) -> KeptRows:
        """With `function` applied to each array of rows or of bins."""
        sample = self.sample._replace(parts=tuple(part.mapped(function) for part in self.sample.parts))
        summaries = {
            axis: each._replace(
                bins=function(each.bins), sums=function(each.sums), windows=each.windows.mapped(function)
            )
            for axis, each in self.summaries.items()
        }
        return self._replace(sample=sample, first_rows=self.first_rows.mapped(function), summaries=summaries)

    def along_axes(self) -> dict[Node, AxisSummary]:
        return {axis: summary.bounded() for axis, summary in self._binned(0).summaries.items()}

    def _binned(self, most_waiting: int = ALL_ROWS) -> KeptRows:
        if not self.binning or sum(len(rows.y) for rows in self.waiting) <= most_waiting:
            return self
        more = self.binning.summaries(Observations.joined(self.waiting))
        return self._replace(summaries=_merged(self.summaries, more), waiting=())


def _merged(one: dict[Node, AxisSummary], other: dict[Node, AxisSummary]) -> dict[Node, AxisSummary]:
    return one | {axis: one[axis].merged(each) if axis in one else each for axis, each in other.items()}


def binning_before_the_fit(problem: Problem, model: Linear, regressors: Regressors) -> Binning | None:
    """The means of y and of the terms give a bin's mean residual, whatever the estimates turn out to be.

    A polynomial is taken at the mean of its x, which serves only if x hardly changes within a bin.
    """
    axes, (terms, degree) = Axes.of(problem, regressors), model.design
    if (degree or 0) > 1 and any(leaves("column", axis) != leaves("column", *terms) for axis in axes.nodes):
        return None

    def columns(rows: Observations) -> Iterator[Floats]:
        yield rows.y
        for first in range(0, len(terms), _TERMS_AT_ONCE):
            yield from float_columns(terms[first : first + _TERMS_AT_ONCE], rows.block)

    return Binning(axes, columns)
