"""Sort rows by their --by cells, and hand them out some groups at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import reduce
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from lsqfit.linalg.arrays import Integers, Mask
from lsqfit.read.spill import SpillFile
from lsqfit.read.table import Block, Labels
from lsqfit.results.base import Key

# Numbers that are sorted at once. Short runs stay in the cache, but a group's rows must be fetched from each of them.
_SHORTEST_RUN, _LONGEST_RUN = 200_000, 1_600_000
# Each stretch of a group's rows costs a fixed time, so rows are held until the stretches are long or memory is full.
_STRETCH_NUMBERS, _HELD_NUMBERS = 900_000, 6_400_000
_LOOK_AHEAD = 2_000_000  # numbers that are gathered before it is asked whether to go on
_TASK_ROWS = 8192  # enough work to hand to a thread
_REPLAYED_ROWS = 100_000  # about as many as a reader's block has


class Sorting(NamedTuple):
    """Which of some rows each group has. Groups are known by their numbers."""

    order: Integers  # the rows, sorted by group
    starts: Integers  # of each group's rows in `order`, and their end

    @staticmethod
    def of(codes: Integers, count: int) -> Sorting:
        # numpy sorts numbers of 8 and 16 bits by radix, several times as fast as longer ones.
        order = np.argsort(codes.astype(np.uint8 if count <= 1 << 8 else np.uint16), kind="stable")
        if count > 1 << 16:
            order = order[np.argsort((codes[order] >> 16).astype(np.uint16), kind="stable")]
        return Sorting(order, np.concatenate([[0], np.cumsum(np.bincount(codes, minlength=count))]))

    def members(self) -> list[tuple[int, Integers]]:
        """Each group that has rows, with them."""
        present = np.flatnonzero(np.diff(self.starts))
        return [(group, self.order[self.starts[group] : self.starts[group + 1]]) for group in present.tolist()]


class _Run(NamedTuple):
    """Consecutive rows of the input, sorted by group. Its arrays may be in a file."""

    block: Block
    starts: Any  # of the rows of each group that had been met by then, and their end
    groups: int

    def rows(self, groups: range) -> tuple[Block, Integers]:
        """With how many each of these groups has, as far as they had been met."""
        starts = self.starts[min(groups.start, self.groups) : min(groups.stop, self.groups) + 1]
        return self.block.take(slice(starts[0], starts[-1])), starts[1:] - starts[:-1]

    def by_cohort(self) -> Iterator[tuple[range, _Run]]:
        """Copies, so that each can be let go alone. A cohort has a quarter as many groups as all before it."""
        cohort = range(1)
        while cohort.start < self.groups:
            block, sizes = self.rows(cohort)
            if len(block.places):
                yield cohort, _Run(block.mapped(np.copy), np.append(0, np.cumsum(sizes)), len(sizes))
            cohort = range(cohort.stop, cohort.stop + max(1, cohort.stop // 4))

    def added_to(self, sizes: Integers) -> Integers:
        """The sizes of the groups, given those in the runs before."""
        found: Integers = self.starts[1:] - self.starts[:-1]
        found[: len(sizes)] += sizes
        return found

    def spilled(self, spill: SpillFile) -> _Run:
        """Decimal text cannot go to a file, and is left behind."""
        return _Run(self.block._replace(literals={}).mapped(spill.put), spill.put(self.starts), self.groups)


class Grouper:
    """Numbers the groups in the order of their first rows."""

    def __init__(self, by: Sequence[str]) -> None:
        self._by, self._numbers = by, dict[Any, int]()

    def met(self) -> list[Key]:
        """The groups' keys, by number."""
        return list(zip(self._numbers) if len(self._by) == 1 else self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def codes(self, block: Block) -> Integers:
        """The number of each row's group."""
        codes, keys = _local_codes([block.labels[name] for name in self._by], len(block.places))
        numbers = np.fromiter(map(self._numbers.get, keys, repeat(-1)), np.int32, len(keys))
        if (numbers < 0).any():
            firsts = np.full(len(keys), len(codes))  # which stays so for a key that no row has
            np.minimum.at(firsts, codes, np.arange(len(codes)))
            new = codes[np.sort(firsts[(numbers < 0) & (firsts < len(codes))])]
            numbers[new] = [self._numbers.setdefault(keys[code], len(self._numbers)) for code in new.tolist()]
        return numbers.take(codes)

    def runs(self, blocks: Iterable[Block], labels: Collection[str] = ()) -> Iterator[_Run]:
        """They grow with the input. Only these `labels` are kept."""
        held: list[Block] = []
        codes: list[Integers] = []

        def emptied() -> _Run:
            block, own = Block.joined(held), np.concatenate(codes)
            del held[:], codes[:]
            order, starts = Sorting.of(own, len(self))
            is_sorted = (own[1:] >= own[:-1]).all()
            return _Run(block if is_sorted else block.mapped(lambda values: values.take(order)), starts, len(self))

        numbers = 0
        for block in blocks:
            codes.append(self.codes(block))
            held.append(block._replace(labels={name: block.labels[name] for name in labels}))
            numbers += _size_of(block)
            if sum(map(_size_of, held)) >= min(max(_SHORTEST_RUN, numbers / 100), _LONGEST_RUN):
                yield emptied()
        if held:
            yield emptied()


def _local_codes(labels: Sequence[Labels], rows: int) -> tuple[Integers, Sequence[Any]]:
    """A code for each row, and what each code stands for: a cell, or a tuple of them."""
    if len(labels) < 2:
        return labels[0] if labels else (np.zeros(rows, np.int64), [()])
    codes, keys = labels[0].codes.astype(np.int64), list[Key](zip(labels[0].values))
    for more in labels[1:]:
        pairs, codes = np.unique(codes * len(more.values) + more.codes, return_inverse=True)
        keys = [(*keys[pair // len(more.values)], more.values[pair % len(more.values)]) for pair in pairs.tolist()]
    return codes, keys


def _size_of(block: Block) -> int:
    """In numbers. Decimal text takes about ten times their room."""
    return len(block.places) * (1 + len(block.numbers) + len(block.optional) + 10 * len(block.literals))


def groups_in(block: Block, by: Sequence[str]) -> Sequence[tuple[Key, Integers | slice]]:
    """Without `by`, all rows are one group."""
    if not by:
        return [((), slice(None))]
    grouper = Grouper(by)
    sorting, keys = Sorting.of(grouper.codes(block), len(grouper)), grouper.met()
    return [(keys[group], rows) for group, rows in sorting.members()]


class Stretches(NamedTuple):
    """Consecutive rows of each of some groups."""

    groups: Iterator[tuple[Key, Block]]
    longest: int


def regrouped(blocks: Iterable[Block], by: Sequence[str], labels: Collection[str]) -> Iterator[Stretches]:
    """Each group's rows in long stretches, some groups at a time. Only these `labels` are kept.

    When memory is full, only the cohort that has waited longest is handed out. So the stretches are twice as long as
    if all went at once, and the readers never stand still for long. The rows are joined by the thread that takes them.
    """
    grouper, held, numbers = Grouper(by), dict[range, list[_Run]](), 0

    def oldest() -> Iterator[Stretches]:
        nonlocal numbers
        runs = held.pop(cohort := next(iter(held)))
        numbers -= sum(_size_of(each.block) for each in runs)
        sizes = reduce(lambda sizes, run: run.added_to(sizes), runs, np.zeros(0, int))
        gathered = Gathered(by, grouper.met()[cohort.start : cohort.stop], sizes, runs)
        for share in gathered.shares(sizes > 0, _TASK_ROWS):
            yield Stretches(gathered.each_group(share), int(sizes[share.start : share.stop].max()))

    for run in grouper.runs(blocks, labels):
        for cohort, own in run.by_cohort():
            held.setdefault(cohort, []).append(own)
        numbers += _size_of(run.block)
        while numbers > min(_HELD_NUMBERS, _STRETCH_NUMBERS * len(grouper)):
            yield from oldest()
    while held:
        yield from oldest()


class Gathered(NamedTuple):
    """Rows that are kept so that they can be had a few groups at a time. Groups are known by their numbers."""

    by: Sequence[str]
    keys: Sequence[Key]
    sizes: Integers
    runs: Sequence[_Run]

    @staticmethod
    def of(
        blocks: Iterable[Block], by: Sequence[str], spill: SpillFile, is_worth_it: Callable[[Integers], bool]
    ) -> Gathered:
        """Those of a whole pass, in flat memory.

        From time to time, `is_worth_it` is shown the sizes so far. If it says no, the later blocks are left unread.
        """
        grouper, runs, sizes, numbers = Grouper(by), [], np.zeros(0, int), 0
        for run in grouper.runs(blocks):
            runs.append(run if numbers < _LOOK_AHEAD else run.spilled(spill))
            sizes, numbers = run.added_to(sizes), numbers + _size_of(run.block)
            if numbers >= _LOOK_AHEAD and not is_worth_it(sizes):
                break
        return Gathered(by, grouper.met(), sizes, runs)

    def shares(self, is_wanted: Mask, rows: int) -> Iterator[range]:
        """Stretches of groups that cover those wanted. But for its last group, each has fewer than so many rows."""
        wanted, rows_before = np.flatnonzero(is_wanted), np.cumsum(self.sizes) - self.sizes
        cuts = np.flatnonzero(np.diff(rows_before[wanted] // rows, prepend=-1, append=-1))
        return (range(wanted[first], wanted[end - 1] + 1) for first, end in pairwise(cuts))

    def each_group(self, share: range) -> Iterator[tuple[Key, Block]]:
        if len(share) == 1:
            yield self.keys[share.start], Block.joined([run.rows(share)[0] for run in self.runs])
            return
        block, codes = self.rows(share)
        yield from ((self.keys[share[at]], block.take(rows)) for at, rows in Sorting.of(codes, len(share)).members())

    def rows(self, share: range) -> tuple[Block, Integers]:
        """All rows of some groups, with the place of each one's group in the share."""
        blocks, sizes = zip(*(run.rows(share) for run in self.runs), strict=True)
        return Block.joined(blocks), np.concatenate(list(map(_codes_of, sizes)))

    def blocks(self, is_wanted: Mask) -> Iterator[Block]:
        """The rows of some groups, as a reader would give them."""
        for share in self.shares(is_wanted, _REPLAYED_ROWS):
            cells = [Labels.of(column) for column in zip(*self.keys[share.start : share.stop], strict=True)]
            for block, sizes in (run.rows(share) for run in self.runs):
                codes = _codes_of(sizes)
                labels = {name: Labels(own[codes], texts) for name, (own, texts) in zip(self.by, cells, strict=True)}
                yield block._replace(labels=labels).take(is_wanted[share.start :][codes])


def _codes_of(sizes: Integers) -> Integers:
    return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
