"""One pass over the data: choose the rows, check them, and add up whatever is made of each group's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from lsqfit.data.dataset import Dataset
from lsqfit.data.groups import grouped
from lsqfit.data.places import Tally, raise_first_fault
from lsqfit.data.table import Block
from lsqfit.errors import DataError, LsqfitError, counted, quoted
from lsqfit.expressions.evaluate import evaluate, float_columns, leaf_values
from lsqfit.expressions.tree import Node, leaves
from lsqfit.expressions.write import write
from lsqfit.fitting.problem import Problem
from lsqfit.numerics.arrays import Floats, Integers, Mask
from lsqfit.results.base import Key, Notice


class Additive(Protocol):
    def merged(self, other: Self) -> Self: ...


_A = TypeVar("_A", bound=Additive)


class BadRowsError(Exception):
    """Some rows spoil their group's fit. The pass adds the file and lines."""

    def __init__(self, places: Integers, complaint: str) -> None:
        self._tally, self._complaint = Tally.of(places), complaint

    def located(self, dataset: Dataset) -> DataError:
        return DataError(f"{self._tally.where(dataset)}: {self._complaint}")


class Observations(NamedTuple):
    """Complete rows of one group, all with a positive weight."""

    block: Block
    y: Floats
    roots: Floats | None  # √w

    def take(self, rows: Mask | slice) -> Observations:
        return Observations(self.block.take(rows), self.y[rows], None if self.roots is None else self.roots[rows])


class Outcome(NamedTuple, Generic[_A]):
    value: _A | None
    dropped: Tally
    error: LsqfitError | None = None

    def merged(self, other: Outcome[_A]) -> Outcome[_A]:
        value = self.value.merged(other.value) if self.value and other.value else self.value or other.value
        return Outcome(value, self.dropped.merged(other.dropped), self.error or other.error)


Reducer: TypeAlias = Callable[[Key, Observations], _A | None]
Totals: TypeAlias = tuple[dict[Key, Outcome[_A]], list[Notice]]


def added(parts: Iterable[tuple[Key, Outcome[_A]]]) -> dict[Key, Outcome[_A]]:
    totals: dict[Key, Outcome[_A]] = {}
    for key, outcome in parts:
        totals[key] = totals[key].merged(outcome) if key in totals else outcome
    return totals


def require_finite(values: Floats, node: Node, block: Block) -> None:
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values)
        inputs = ", ".join(f"{name} = {block.numbers[name][bad][0]:g}" for name in leaves("column", node))
        complaint = f"{write(node)} is undefined or beyond 1e308 (at {inputs}). Leave such rows out with --where."
        raise BadRowsError(block.places[bad], complaint)


class Rows:
    """The rows of a problem. `discounted` holds the places that a robust fit has set aside."""

    def __init__(self, dataset: Dataset, problem: Problem, discounted: Integers | None = None) -> None:
        self.dataset, self.problem, self.discounted = dataset, problem, discounted
        self.notices: list[Notice] = []  # the reader's, from the last pass

    def fold(self, reducer: Reducer[_A]) -> dict[Key, Outcome[_A]]:
        """For each group, in order of first appearance, the sum of what `reducer` makes of its rows."""
        if self.dataset.reading.scheduler:
            from lsqfit.fitting.cluster import fold_on_cluster

            totals, self.notices = fold_on_cluster(self.dataset, self.problem, reducer)
        else:
            totals, self.notices = self.fold_here(reducer)
        if not totals:
            raise self.no_rows(Tally())
        return totals

    def fold_here(self, reducer: Reducer[_A], only: int | None = None) -> Totals[_A]:
        notices: list[Notice] = []

        def read(function: Callable[[Block], Any]) -> Iterable[Any]:
            def with_notices(block: Block) -> tuple[Any, Sequence[Notice]]:
                return function(self.selected(block)), block.notices

            for result, found in self.dataset.map(self.problem.request, with_notices, only):
                notices.extend(found)
                yield result

        def outcome(key: Key, block: Block) -> tuple[Key, Outcome[_A]]:
            try:
                observations, dropped = self.observe(block)
                return key, Outcome(reducer(key, observations) if len(observations.y) else None, dropped)
            except BadRowsError as bad:
                error = bad.located(self.dataset)
                if not self.problem.by:
                    raise error from None
                return key, Outcome(None, Tally(), error)

        with np.errstate(all="ignore"):
            if self.problem.by:
                totals = added(outcome(*group) for group in grouped(read(lambda block: block), self.problem.by))
            else:
                totals = added(read(lambda block: outcome((), block)))
        return totals, notices

    def selected(self, block: Block) -> Block:
        """The rows that --where keeps. Only in those is a faulty cell an error."""
        where = self.problem.where
        if where is None:
            raise_first_fault(self.dataset, block)
            return block
        labels = {Node("label", text=name): block.labels[name].texts() for name in leaves("label", where)}
        kept = np.broadcast_to(evaluate([where], leaf_values(block) | labels)[0], block.places.shape)
        for name in leaves("column", where):  # to be dropped, and counted, as missing
            kept = kept | np.isnan(block.numbers[name])
        raise_first_fault(self.dataset, block, lambda _, row: kept[row])
        return block.take(kept)

    def observe(self, block: Block) -> tuple[Observations, Tally]:
        dropped = Tally()
        if gaps := [gap for gap in map(np.isnan, block.numbers.values()) if gap.any()]:
            missing = np.logical_or.reduce(gaps)
            block, dropped = block.take(~missing), Tally.of(block.places[missing])
        if self.discounted is not None:
            block = block.take(~np.isin(block.places, self.discounted))
        roots = None
        if weighting := self.problem.weighting:
            (values,) = float_columns([weighting.node], block)
            require_finite(values, weighting.node, block)
            roots = weighting.roots(values)
            if not np.isfinite(roots).all():
                rule = "is 0 or negative" if weighting.kind == "sigma" else "is negative"
                complaint = f"--{weighting.kind} {write(weighting.node)} {rule}. Correct it, or use --where."
                raise BadRowsError(block.places[~np.isfinite(roots)], complaint)
            if not roots.all():
                block, roots = block.take(roots > 0), roots[roots > 0]
        (y,) = float_columns([self.problem.y.node], block)
        if self.problem.y.node.op != "column":
            require_finite(y, self.problem.y.node, block)
        return Observations(block, y, roots), dropped

    def value(self, outcome: Outcome[_A]) -> _A:
        """What a group's rows added up to, or the error that spoiled them."""
        if outcome.error or outcome.value is None:
            raise outcome.error or self.no_rows(outcome.dropped)
        return outcome.value

    def no_rows(self, dropped: Tally) -> DataError:
        if dropped.rows:
            columns = " or ".join(map(quoted, self.problem.request.numbers))
            return DataError(f"{dropped.where(self.dataset)}: {columns} is missing, which leaves no row to fit.")
        reasons = ["passes --where"] * bool(self.problem.where) + ["has a weight above 0"] * bool(
            self.problem.spec.weights
        )
        return DataError(f"{self.dataset.table().name} has no row that {' and '.join(reasons) or 'can be fitted'}.")

    def dropped_notices(self, dropped: Tally) -> list[Notice]:
        if not dropped.rows:
            return []
        return [
            Notice(
                "rows-dropped",
                f"Left out {counted(dropped.rows, 'row')} with a missing value: {dropped.where(self.dataset)}.",
            )
        ]
