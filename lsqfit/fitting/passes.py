"""The only way to the rows: a pass goes over them once, and adds up whatever is made of each group's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import count
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from lsqfit.data.dataset import Dataset
from lsqfit.data.groups import grouped, groups_in
from lsqfit.data.places import Tally
from lsqfit.data.table import Block
from lsqfit.errors import DataError, FitError, LsqfitError, quoted
from lsqfit.fitting.observations import BadRowsError, Observations, observed, selected
from lsqfit.fitting.problem import Problem
from lsqfit.numerics.arrays import Integers
from lsqfit.results.base import Key, Notice


class Additive(Protocol):
    def merged(self, other: Self) -> Self: ...


_A = TypeVar("_A", bound=Additive)
_T = TypeVar("_T")


class Total(NamedTuple, Generic[_A]):
    """What a group's rows have added up to so far."""

    value: _A | None
    dropped: Tally
    error: LsqfitError | None = None

    def merged(self, other: Total[_A]) -> Total[_A]:
        value = self.value.merged(other.value) if self.value and other.value else self.value or other.value
        return Total(value, self.dropped.merged(other.dropped), self.error or other.error)


class ByGroup(NamedTuple, Generic[_T]):
    """A value for each group that has one, and the reason for each that does not."""

    values: dict[Key, _T]
    failures: dict[Key, LsqfitError]
    dropped: dict[Key, Tally]  # has every group, in order of first appearance


Reducer: TypeAlias = Callable[[Key, Observations], _A | None]
Totals: TypeAlias = tuple[dict[Key, Total[_A]], list[Notice]]


def added(parts: Iterable[tuple[Key, Total[_A]]]) -> dict[Key, Total[_A]]:
    totals: dict[Key, Total[_A]] = {}
    for key, total in parts:
        totals[key] = totals[key].merged(total) if key in totals else total
    return totals


class Passes:
    """`rereads` says, before the first pass, whether there may be more: a pipe is then kept."""

    def __init__(self, dataset: Dataset, problem: Problem, *, rereads: bool) -> None:
        self.dataset, self.problem = dataset, problem
        self.outliers: Integers | None = None  # the places of rows that are set aside
        self.notices: list[Notice] = []  # about the input, from the last pass; copies share this list
        self._rereads, self._started = rereads, count()
        if rereads:
            dataset.expect_another_pass()

    def for_problem(self, problem: Problem) -> Passes:
        """The same rows, for another model."""
        changed = copy(self)
        changed.problem = problem
        return changed

    def without(self, outliers: Integers | None) -> Passes:
        changed = copy(self)
        changed.outliers = outliers
        return changed

    def fold(self, reducer: Reducer[_A]) -> ByGroup[_A]:
        """One pass, here or on a cluster. `reducer` sees a group's rows a stretch at a time, and may return None."""
        self._start()
        if self.dataset.reading.scheduler:
            from lsqfit.fitting.cluster import fold_on_cluster

            totals, self.notices[:] = fold_on_cluster(self, reducer)
        else:
            totals, self.notices[:] = self.fold_here(reducer)
        if not totals:
            raise self._no_rows(Tally())
        found: ByGroup[_A] = ByGroup({}, {}, {key: total.dropped for key, total in totals.items()})
        for key, total in totals.items():
            if total.error or total.value is None:
                self._fail(found, key, total.error or self._no_rows(total.dropped))
            else:
                found.values[key] = total.value
        return found

    def each_group(self, groups: ByGroup[Any], work: Callable[[Key, Any], _T]) -> ByGroup[_T]:
        """Apply `work` to each group's value. A group that fails does not stop the others."""
        found: ByGroup[_T] = ByGroup({}, dict(groups.failures), groups.dropped)
        progress = self.dataset.reading.progress if len(groups.values) > 1 else None
        for number, (key, value) in enumerate(groups.values.items()):
            if progress:
                progress("Fitting the groups", number / len(groups.values))
            try:
                found.values[key] = work(key, value)
            except BadRowsError as bad:
                self._fail(found, key, bad.located(self.dataset))
            except (DataError, FitError) as error:
                self._fail(found, key, error)
        return found

    def every_row(self, function: Callable[[Block, Mapping[Key, Observations]], _T]) -> Iterator[_T]:
        """A pass for writing rows out: each whole block with its cells' text, and the observations among its rows."""

        def with_observations(block: Block) -> _T:
            chosen, found = selected(self.dataset, self.problem.where, block), {}
            for key, rows in groups_in(chosen, self.problem.by):
                try:
                    found[key] = self._observed(chosen.take(rows))[0]
                except BadRowsError:  # the group has failed, and has been reported
                    continue
            return function(block, found)

        self._start()
        return self.dataset.map(self.problem.request._replace(echo=True), with_observations)

    def fold_here(self, reducer: Reducer[_A], only: int | None = None) -> Totals[_A]:
        """The work of a pass, in this process, over all files or `only` one."""
        notices: list[Notice] = []

        def read(function: Callable[[Block], Any]) -> Iterable[Any]:
            def with_notices(block: Block) -> tuple[Any, Sequence[Notice]]:
                return function(selected(self.dataset, self.problem.where, block)), block.notices

            for result, found in self.dataset.map(self.problem.request, with_notices, only):
                notices.extend(found)
                yield result

        def total(key: Key, block: Block) -> tuple[Key, Total[_A]]:
            try:
                observations, dropped = self._observed(block)
                return key, Total(reducer(key, observations) if len(observations.y) else None, Tally.of(dropped))
            except BadRowsError as bad:
                error = bad.located(self.dataset)
                if not self.problem.by:
                    raise error from None
                return key, Total(None, Tally(), error)

        with np.errstate(all="ignore"):
            if self.problem.by:
                totals = added(total(*group) for group in grouped(read(lambda block: block), self.problem.by))
            else:
                totals = added(read(lambda block: total((), block)))
        return totals, notices

    def _start(self) -> None:
        if next(self._started) and not self._rereads:
            raise RuntimeError("A step makes a second pass, but steps.py does not say that it rereads.")

    def _observed(self, block: Block) -> tuple[Observations, Integers]:
        if self.outliers is not None:
            block = block.take(~np.isin(block.places, self.outliers))
        return observed(block, self.problem.y.node, self.problem.weighting)

    def _fail(self, found: ByGroup[Any], key: Key, error: LsqfitError) -> None:
        if not self.problem.by:
            raise error from None
        found.failures[key] = error

    def _no_rows(self, dropped: Tally) -> DataError:
        problem = self.problem
        if dropped.rows:
            columns = " or ".join(map(quoted, problem.request.numbers))
            return DataError(f"{dropped.where(self.dataset)}: {columns} is missing, which leaves no row to fit.")
        tests = ["passes --where"] * bool(problem.where) + ["has a weight above 0"] * bool(problem.spec.weights)
        return DataError(f"{self.dataset.table().name} has no row that {' and '.join(tests) or 'can be fitted'}.")
