"""Labels as groups and levels: sort rows by their --by cells, and tell which labels are gaps or look alike."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from lsqfit.errors import listing, quoted
from lsqfit.linalg.arrays import Integers, Mask
from lsqfit.options import Reading
from lsqfit.read.numbers import MISSING
from lsqfit.read.spill import SpillFile
from lsqfit.read.table import Block, Labels, loose_name
from lsqfit.results.base import Key, Notice

_RUN_NUMBERS = 3_200_000  # that are sorted at once. Each stretch of a group's rows costs a fixed time, so runs are long
_TASK_NUMBERS = 400_000  # enough work to hand to a thread
_SHARE_ROWS = 1 << 18
# Among numbers these mark a gap. Among words they are levels: no treatment, or the low setting of a + and - design.
_REAL_LEVELS = frozenset(["none", "None", "NONE", "-", "−"])


class Run(NamedTuple):
    """Consecutive rows, and which of them each group has. Groups are known by their numbers."""

    block: Block
    order: Integers  # the rows, sorted by group
    starts: Integers  # of each group's rows in `order`, and their end

    @staticmethod
    def of(block: Block, codes: Integers, count: int) -> Run:
        if (codes[1:] >= codes[:-1]).all():
            return Run(block, np.arange(len(codes)), np.searchsorted(codes, np.arange(count + 1, dtype=codes.dtype)))
        # numpy sorts numbers of 8 and 16 bits by radix, several times as fast as longer ones.
        order = np.argsort(codes.astype(np.uint8 if count <= 1 << 8 else np.uint16), kind="stable")
        if count > 1 << 16:
            order = order[np.argsort((codes[order] >> 16).astype(np.uint16), kind="stable")]
        return Run(block, order, np.searchsorted(codes, np.arange(count + 1, dtype=codes.dtype), sorter=order))

    def members(self) -> list[tuple[int, Integers]]:
        """Each group that has rows, with them."""
        present = np.flatnonzero(np.diff(self.starts))
        return [(group, self.order[self.starts[group] : self.starts[group + 1]]) for group in present.tolist()]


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

    def runs(self, blocks: Iterable[Block], labels: Collection[str] = ()) -> Iterator[Run]:
        """The blocks, joined into long ones. Only these `labels` are kept."""
        held: list[Block] = []
        codes: list[Integers] = []

        def emptied() -> Run:
            joined = Block.joined(held), np.concatenate(codes)
            del held[:], codes[:]
            return Run.of(*joined, len(self))

        for block in blocks:
            codes.append(self.codes(block))
            held.append(block._replace(labels={name: block.labels[name] for name in labels}))
            if sum(map(_size_of, held)) >= _RUN_NUMBERS:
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


def group_label(by: Sequence[str], key: Key) -> str:
    return ", ".join(f"{name} = {text}" for name, text in zip(by, key, strict=True))


def groups_in(block: Block, by: Sequence[str]) -> Sequence[tuple[Key, Integers | slice]]:
    """Without `by`, all rows are one group."""
    if not by:
        return [((), slice(None))]
    grouper = Grouper(by)
    run, keys = Run.of(block, grouper.codes(block), len(grouper)), grouper.met()
    return [(keys[group], rows) for group, rows in run.members()]


def regrouped(
    blocks: Iterable[Block], by: Sequence[str], labels: Collection[str]
) -> Iterator[Iterator[tuple[Key, Block]]]:
    """Each group's rows in long stretches, some groups at a time. They are copied by whichever thread takes them."""

    def stretches(block: Block, members: Sequence[tuple[Key, Integers]]) -> Iterator[tuple[Key, Block]]:
        for key, rows in members:
            is_unbroken = rows[-1] - rows[0] < len(rows)
            yield key, block.take(slice(rows[0], rows[-1] + 1) if is_unbroken else rows)

    grouper = Grouper(by)
    for run in grouper.runs(blocks, labels):
        keys, tasks = grouper.met(), 1 + _size_of(run.block) // _TASK_NUMBERS
        members = [(keys[group], rows) for group, rows in run.members()]
        step = 1 + len(members) // tasks
        yield from (stretches(run.block, members[first : first + step]) for first in range(0, len(members), step))


class _Stored(NamedTuple):
    """A run of rows, sorted by group."""

    block: Block  # its arrays may be in a file
    starts: Any  # of the rows of each group that had been met by then
    groups: int

    def rows(self, groups: range) -> tuple[Block, Integers]:
        """With the group of each, counted from the first of these."""
        starts = self.starts[min(groups.start, self.groups) : min(groups.stop, self.groups) + 1]
        codes = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
        return self.block.take(slice(starts[0], starts[-1])), codes


class Gathered:
    """The rows of a pass, kept so that they can be had a few whole groups at a time, in flat memory.

    Groups are known by their numbers, which index `keys`. `is_worth_it` is asked after each run, with the sizes of the
    groups so far. If it says no, the later blocks are left unread.
    """

    def __init__(
        self, blocks: Iterable[Block], by: Sequence[str], spill: SpillFile, is_worth_it: Callable[[Integers], bool]
    ) -> None:
        self._by, self._stored, grouper = by, list[_Stored](), Grouper(by)
        self.sizes = np.zeros(0, np.int64)
        for run in grouper.runs(blocks):
            self._store(run, spill)
            del run  # before the next is read
            if not is_worth_it(self.sizes):
                break
        self.keys = grouper.met()

    def shares(self, is_wanted: Mask) -> Iterator[range]:
        """Stretches of groups that cover those wanted. But for its last group, each has few enough rows to hold."""
        wanted, rows_before = np.flatnonzero(is_wanted), np.cumsum(self.sizes) - self.sizes
        cuts = np.flatnonzero(np.diff(rows_before[wanted] // _SHARE_ROWS, prepend=-1, append=-1))
        return (range(wanted[first], wanted[end - 1] + 1) for first, end in pairwise(cuts))

    def rows(self, share: range) -> tuple[Block, Integers]:
        """All rows of some groups, with the place of each one's group in the share."""
        blocks, codes = zip(*(each.rows(share) for each in self._stored), strict=True)
        return Block.joined(blocks), np.concatenate(codes)

    def blocks(self, is_wanted: Mask) -> Iterator[Block]:
        """The rows of some groups, as a reader would give them."""
        for share in self.shares(is_wanted):
            cells = [Labels.of(column) for column in zip(*self.keys[share.start : share.stop], strict=True)]
            for block, codes in (each.rows(share) for each in self._stored):
                labels = {name: Labels(own[codes], texts) for name, (own, texts) in zip(self._by, cells, strict=True)}
                yield block._replace(labels=labels).take(is_wanted[share.start :][codes])

    def _store(self, run: Run, spill: SpillFile) -> None:
        """Decimal text cannot go to a file, so only the first run keeps it."""
        block, order, starts = run
        self.sizes = np.diff(starts) + np.pad(self.sizes, (0, len(starts) - 1 - len(self.sizes)))
        literals = {name: texts[order] for name, texts in block.literals.items() if not self._stored}
        spilled = block._replace(literals={}).mapped(lambda values: spill.put(values.take(order)))
        self._stored.append(_Stored(spilled._replace(literals=literals), spill.put(starts), len(self.sizes)))


def spelling_notices(name: str, labels: Collection[str], *, are_levels: bool = False) -> list[Notice]:
    """Labels that differ only in case, spacing or a final mark stay apart, which may not be meant.

    So do levels such as 0.5 and 0.50, though as a rule a category's numbers count by their value.
    """
    texts = list(labels)
    loose = re.sub(r"[.,;:*?!†]+(?=\0)", "", loose_name("\0".join([*texts, ""])).replace(" ", ""))
    keys = (re.sub(r"(\.\d+?)0+(?=\0)|\.0(?=\0)", r"\1", loose) if are_levels else loose).split("\0")[:-1]
    if len(set(keys)) == len(keys):
        return []
    alike: dict[str, list[str]] = {}
    for key, text in zip(keys, texts, strict=True):
        alike.setdefault(key, []).append(quoted(text))
    sets = [listing(sorted(each), most=4) for key, each in alike.items() if key and each[1:]]
    found = "; ".join(sets[:3]) + f"; and {len(sets) - 3:,} more such" * (len(sets) > 3)
    text = (
        f"{quoted(name)} has labels that look alike, and they were kept apart: {found}. If they are one, spell them so."
    )
    return [Notice("similar-labels", text)] if sets else []


def missing_levels(reading: Reading) -> frozenset[str]:
    return (MISSING - _REAL_LEVELS) | {text.strip() for text in reading.missing}


def lacks_level(labels: Labels, missing: frozenset[str]) -> Mask:
    return np.array([text in missing for text in labels.values], bool)[labels.codes]
