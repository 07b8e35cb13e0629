"""The only way to the rows: a pass goes over them once, and adds up whatever is made of each group's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial, reduce
from itertools import chain, count, groupby
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from lsqfit.core.observations import Observations, each_series, observed, selected
from lsqfit.core.validation import Seen
from lsqfit.design.faults import BadRowsError
from lsqfit.design.problem import Problem, terms_of
from lsqfit.errors import BEYOND_FLOAT64, DataError, FitError, LsqfitError, quoted
from lsqfit.linalg.arrays import Integers
from lsqfit.read.dataset import Dataset, Tally
from lsqfit.read.table import Block
from lsqfit.read.threads import in_order
from lsqfit.results.base import Key, Notice

_A = TypeVar("_A")  # what a pass adds up, by the rule of `merged`
_T = TypeVar("_T")
_WORTH_A_THREAD = 300_000  # numbers in a stretch. On shorter ones, threads mostly wait for Python's lock


def merged(one: Any, other: Any) -> Any:
    """What two stretches of rows add up to.

    A value may have a `merged` method. Otherwise tuples add part by part, dicts key by key, and the rest with `+`.
    """
    if one is None or other is None:
        return other if one is None else one
    if hasattr(one, "merged"):
        return one.merged(other)
    if isinstance(one, tuple):
        return getattr(one, "_make", tuple)(map(merged, one, other))
    if isinstance(one, dict):
        return one | {key: merged(one.get(key), value) for key, value in other.items()}
    return one + other


class Total(NamedTuple, Generic[_A]):
    """What a group's rows have added up to so far."""

    value: _A | None
    dropped: Tally
    error: LsqfitError | None = None

    def merged(self, other: Total[_A]) -> Total[_A]:
        return Total(merged(self.value, other.value), self.dropped.merged(other.dropped), self.error or other.error)


class ByGroup(NamedTuple, Generic[_T]):
    """A value for each group that has one, and the reason for each that does not."""

    values: dict[Key, _T]
    failures: dict[Key, LsqfitError]
    dropped: dict[Key, Tally]  # has every group, in order of first appearance

    def of(self, key: Key) -> _T:
        """One group's value. If it has none, the reason is raised."""
        if key not in self.values:
            raise self.failures[key]
        return self.values[key]


Outliers: TypeAlias = Mapping[Key, Integers]  # the places of each group's rows that are set aside
Reducer: TypeAlias = Callable[[Key, Observations], _A | None]
Totals: TypeAlias = tuple[dict[Key, Total[_A]], list[Seen]]


def _added(parts: Iterable[tuple[Key, Total[_A]]]) -> dict[Key, Total[_A]]:
    totals: dict[Key, Total[_A]] = {}
    for key, total in parts:
        total = totals[key].merged(total) if key in totals else total
        # A value may let rows wait, to save time. The values of many groups cannot afford the room.
        compact = getattr(total.value, "compact", None)
        totals[key] = total._replace(value=compact()) if key and compact else total
    return totals


def arithmetic_failure(error: Exception) -> FitError:
    """Only an overflow is surely due to the size of the values. Anything else may be our fault, so it is named."""
    if isinstance(error, OverflowError):
        return FitError(BEYOND_FLOAT64)
    return FitError(
        f"The arithmetic failed ({type(error).__name__}: {error}). If some values are near the limits of float64, "
        "give them in units that bring them nearer to 1. Otherwise this is a fault in lsqfit."
    )


class MissingValuesError(DataError):
    """Every row of a group lacks a value."""


class Passes:
    """`rereads` says, before the first pass, whether there may be more: a pipe is then kept."""

    def __init__(self, dataset: Dataset, problem: Problem, *, rereads: bool) -> None:
        self.dataset, self.problem = dataset, problem
        self.outliers: Outliers | None = None
        self.notices: list[Notice] = []  # about the input, from the last pass; copies share this list
        self._replay: Callable[[], Iterable[Block]] | None = None
        self._is_pooled = False
        self._rereads, self._started = rereads, count()
        if rereads:
            dataset.expect_another_pass()

    def for_problem(self, problem: Problem) -> Passes:
        """The same rows, for another model."""
        changed = copy(self)
        changed.problem = problem
        return changed

    def without(self, outliers: Outliers | None) -> Passes:
        changed = copy(self)
        changed.outliers = outliers
        return changed

    def pooled(self) -> Passes:
        """Passes that add up all groups under the key (), after each has had its own weights and outliers."""
        changed = copy(self)
        changed._is_pooled = True
        return changed

    def replaying(self, blocks: Callable[[], Iterable[Block]]) -> Passes:
        """Passes over rows of groups that have been read and kept already."""
        changed = copy(self)
        changed._replay = blocks
        return changed

    @property
    def is_replaying(self) -> bool:
        return self._replay is not None

    def fold(self, reducer: Reducer[_A]) -> ByGroup[_A]:
        """One pass, here or on Dask. `reducer` sees a group's rows a stretch at a time, and may return None."""
        if not self._is_pooled:
            return self._fold_each(reducer)
        groups = self._fold_each(lambda _, observations: reducer((), observations))
        if not groups.values:
            raise next(iter(groups.failures.values()))
        total = reduce(merged, groups.values.values())
        return ByGroup({(): total}, groups.failures, {**groups.dropped, (): Tally()})

    def fold_one(self, key: Key, reducer: Callable[[Observations], _A]) -> _A:
        """A pass for the sake of a single group."""
        return self.fold(lambda group, rows: reducer(rows) if group == key else None).of(key)

    def _fold_each(self, reducer: Reducer[_A]) -> ByGroup[_A]:
        if self._replay is not None:
            totals = self._fold_groups(reducer, self._replay())
        else:
            self._start()
            totals, seen = (self._fold_on_dask if self.dataset.reading.scheduler else self._fold_here)(reducer)
            self._judge(seen)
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
            except (ArithmeticError, np.linalg.LinAlgError) as error:
                if not self.problem.by:
                    raise arithmetic_failure(error) from error
                found.failures[key] = arithmetic_failure(error)
        return found

    def every_row(self, function: Callable[[Block, Mapping[Key, Observations]], _T]) -> Iterator[_T]:
        """A pass for writing rows out: each whole block with its cells' text, and the observations among its rows."""
        from lsqfit.read.groups import groups_in

        def with_observations(block: Block) -> _T:
            chosen, found = selected(self.dataset, self.problem.where, block), {}
            for group, rows in groups_in(chosen, self.problem.group_columns):
                for key, own in each_series(self.problem, group, chosen.take(rows)):
                    with suppress(BadRowsError):  # the group has failed, and has been reported
                        found[key] = self.observed(key, own)[0]
            return function(block, found)

        self._start()
        return self.dataset.map(self.problem.request._replace(raw_cells=True), with_observations)

    def blocks(self) -> Iterator[Block]:
        """A pass over the rows that --where keeps, for a step that sorts them into groups itself."""
        self._start()
        seen: list[Seen] = []
        yield from self._read(lambda block: block, seen)
        self._judge(seen)

    def _fold_here(self, reducer: Reducer[_A], only: int | None = None) -> Totals[_A]:
        """The work of a pass, in this process, over all files or `only` one."""
        seen: list[Seen] = []
        if not self.problem.by:
            return _added(self._read(lambda block: self._total(reducer, (), block), seen, only)), seen
        return self._fold_groups(reducer, self._read(lambda block: block, seen, only)), seen

    def _fold_on_dask(self, reducer: Reducer[_A]) -> Totals[_A]:
        from lsqfit.core.dask import map_shares

        seen: list[Seen] = []

        def arriving() -> Iterator[tuple[Key, Total[_A]]]:
            task = partial(Passes._fold_share, self.outliers, reducer)
            for totals, more in map_shares(self.dataset, self.problem, task):
                seen.extend(more)
                yield from totals.items()

        return _added(arriving()), seen

    @staticmethod
    def _fold_share(
        outliers: Outliers | None, reducer: Reducer[_A], dataset: Dataset, problem: Problem, file: int
    ) -> Totals[_A]:
        """A worker's task."""
        return Passes(dataset, problem, rereads=False).without(outliers)._fold_here(reducer, only=file)

    def observed(self, key: Key, block: Block) -> tuple[Observations, Integers]:
        """A group's observations, and the places of its rows that lack a value."""
        if self.outliers and key in self.outliers:
            block = block.take(~np.isin(block.places, self.outliers[key]))
        return observed(self.problem, key, block)

    def _read(self, function: Callable[[Block], _T], seen: list[Seen], only: int | None = None) -> Iterator[_T]:
        """What the rows show is added to `seen`."""

        def scrutinised(block: Block) -> tuple[_T, Seen]:
            chosen = selected(self.dataset, self.problem.where, block)
            return function(chosen), Seen.of(self.problem, block, chosen)

        for result, more in self.dataset.map(self.problem.request, scrutinised, only):
            seen[:] = [seen[0].merged(more) if seen else more]
            yield result

    def _fold_groups(self, reducer: Reducer[_A], blocks: Iterable[Block]) -> dict[Key, Total[_A]]:
        from lsqfit.read.groups import Stretches, regrouped

        problem = self.problem

        @np.errstate(all="ignore")
        def totals(stretches: Iterable[tuple[Key, Block]]) -> list[tuple[Key, Total[_A]]]:
            groups = (each_series(problem, key, block) for key, block in stretches)
            return [self._total(reducer, key, block) for key, block in chain.from_iterable(groups)]

        def is_long(stretches: Stretches) -> bool:
            return stretches.longest * (len(problem.request.numbers) + len(terms_of(problem.model))) >= _WORTH_A_THREAD

        def each_total() -> Iterator[list[tuple[Key, Total[_A]]]]:
            for are_long, alike in groupby(regrouped(blocks, problem.group_columns, problem.row_labels), is_long):
                tasks = (partial(totals, each.groups) for each in alike)
                yield from in_order(tasks, self.dataset.reading.jobs) if are_long else (task() for task in tasks)

        return _added(chain.from_iterable(each_total()))

    def _total(self, reducer: Reducer[_A], key: Key, block: Block) -> tuple[Key, Total[_A]]:
        try:
            observations, dropped = self.observed(key, block)
            return key, Total(reducer(key, observations) if len(observations.y) else None, Tally.of(dropped))
        except BadRowsError as bad:
            error = bad.located(self.dataset)
            if not self.problem.by:
                raise error from None
            return key, Total(None, Tally(), error)

    def _judge(self, seen: Sequence[Seen]) -> None:
        self.notices[:] = reduce(Seen.merged, seen, Seen()).verdict(self.problem, self.dataset)

    def _start(self) -> None:
        if next(self._started) and not self._rereads:
            raise RuntimeError("A step makes a second pass, and pipeline.py has planned for one.")

    def _fail(self, found: ByGroup[Any], key: Key, error: LsqfitError) -> None:
        if not self.problem.by:
            raise error from None
        found.failures[key] = error

    def _no_rows(self, dropped: Tally) -> DataError:
        problem = self.problem
        if dropped.rows:
            columns = " or ".join(map(quoted, (*problem.request.numbers, *problem.text_inputs)))
            where = dropped.where(self.dataset)
            return MissingValuesError(f"{where}: {columns} is missing, which leaves no row to fit.")
        tests = ["passes --where"] if problem.where else []
        if problem.spec.weights:
            tests.append("has a weight above 0")
        return DataError(f"{self.dataset.table().name} has no row that {' and '.join(tests) or 'can be fitted'}.")
