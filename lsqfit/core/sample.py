"""A sample of a fit's rows, gathered in one pass and in bounded memory. Short input is kept whole.

Each row draws a lot from its place, so blocks and threads make no difference. It stays if its lot is below its chance
of inclusion. That chance is raised for the rows that a plain random sample would miss: those of a rare level, and those
at either end of a column. Sums over the sample, with each row counted 1/chance times, estimate the sums over all rows
(Horvitz and Thompson, 1952).

The choice of a model, or of outliers, needs no such sums, but must not depend on the places at all. It has
SampleByValue.
"""

from __future__ import annotations

import zlib
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lsqfit.core.observations import Observations
from lsqfit.expressions.evaluate import category_node, float_columns
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.read.table import Block
from lsqfit.results.base import Key

ALL_ROWS = 16_384  # up to here, every check and score sees every row
SEARCH_ROWS, _SEARCH_CELLS = 250_000, 2_500_000  # the most that a search for an optimum or for outliers holds
_FEWEST = 16  # rows of one end of a column, or of one level
_FAIR_AT_AN_END = 48  # enough to show a rare 0/1 input's noise. More would be neighbours, and mimic a bend in a series
_CERTAIN = np.uint64(2**64 - 1)  # a limit that every lot is within
_MISFIT = "\0misfit"  # no column has this name


class Drawn(NamedTuple):
    """The rows of a sample, in file order."""

    observations: Observations
    counts: Floats  # how many rows each stands for
    is_random: Mask  # whether it was drawn without regard to its y, so that its residual is a typical one


class Sample(NamedTuple):
    parts: tuple[Observations, ...]
    rows: int  # from which it was drawn
    size: int  # of its plain random part
    categories: Sequence[str]
    limits: _Limits | None = None  # None until a row has been let go

    @staticmethod
    def of(
        observations: Observations, size: int = ALL_ROWS, categories: Sequence[str] = (), misfit: Floats | None = None
    ) -> Sample:
        """`misfit` has rough residuals, of which the largest are kept. Nothing is copied until samples are merged."""
        optional = {**observations.block.optional} | ({} if misfit is None else {_MISFIT: misfit})
        bare = observations.bare().block._replace(optional=optional)
        return Sample((observations._replace(block=bare),), len(observations.y), size, categories)

    @staticmethod
    def for_search(_key: Key, observations: Observations) -> Sample:
        return Sample.of(observations, most_searched(observations))

    @property
    def is_whole(self) -> bool:
        return self.rows <= max(self.size, min(ALL_ROWS, 4 * self.size))

    def merged(self, other: Sample) -> Sample:
        parts = other.parts if self.limits is None else tuple(map(self.limits.admitted, other.parts))
        return self._replace(parts=self.parts + parts, rows=self.rows + other.rows).compact()

    def compact(self) -> Sample:
        """Thinning has a fixed cost, so rows are left to gather for a while."""
        kept = max(len(self.parts[0].y), self.size) if self.limits else self.size  # the ends of many columns add much
        return self.thinned() if sum(len(part.y) for part in self.parts) > kept + self.size else self

    def thinned(self) -> Sample:
        if self.is_whole or (self.limits and len(self.parts) == 1):
            return self
        rows = Observations.joined(self.parts)
        limits = _Limits.of(rows, self.size, self.categories)
        return self._replace(parts=(limits.admitted(rows),), limits=limits)

    def observations(self) -> Observations:
        return Observations.joined(self.thinned().parts)

    def drawn(self, inputs: Collection[str] = (), most: int = SEARCH_ROWS) -> Drawn:
        """At `most` so many plain rows count as random. So do a few at the ends of the `inputs`."""
        thinned = self.thinned()
        rows, limits = Observations.joined(thinned.parts), thinned.limits
        if limits is None:
            return Drawn(rows, np.ones(len(rows.y)), np.ones(len(rows.y), bool))
        lots, chances = _lots(rows.block.places), limits.by_level(rows.block).astype(float)
        fewer = limits._replace(plain=limits.plain // np.uint64(-(-self.size // most)))
        is_random = lots <= fewer.by_level(rows.block)
        for end, (name, values) in zip(limits.ends, _both_ways(rows), strict=True):
            own = np.flatnonzero(end.holds(values, lots))
            chances[own] = np.maximum(chances[own], np.where(values[own] == end.edge, end.limit, _CERTAIN))
            if name in inputs:
                is_random[own] |= lots[own] <= _limit(lots[own], _FAIR_AT_AN_END)
        return Drawn(rows, 2.0**64 / chances, is_random)


def most_searched(observations: Observations) -> int:
    """How many rows of this width a search holds."""
    return min(SEARCH_ROWS, _SEARCH_CELLS // (len(observations.block.numbers) + 2))


class _End(NamedTuple):
    """The lowest or the highest values of a column. Of the rows that tie at its edge, lots decide."""

    is_upper: bool
    edge: float
    limit: np.uint64

    @staticmethod
    def of(values: Floats, lots: Integers, count: int, *, is_upper: bool) -> _End:
        place = max(len(values) - count, 0) if is_upper else min(count, len(values)) - 1
        edge = float(np.partition(values, place)[place])
        return _End(is_upper, edge, _limit(lots[values == edge], count))

    def holds(self, values: Floats, lots: Integers) -> Mask:
        is_held = values >= self.edge if self.is_upper else values <= self.edge
        return is_held if self.limit == _CERTAIN else is_held & ((values != self.edge) | (lots <= self.limit))


class _Limits(NamedTuple):
    """The highest lots that stay. They only fall as rows arrive, so a row that is let go is never wanted later."""

    plain: np.uint64
    levels: Mapping[str, Mapping[Hashable, np.uint64]]  # by category
    ends: Sequence[_End]  # in the order of `_both_ways`
    rows_at_an_end: int

    @staticmethod
    def of(rows: Observations, size: int, categories: Sequence[str]) -> _Limits:
        lots, columns = _lots(rows.block.places), [values for _, values in _both_ways(rows)]
        count = _allowance(size, len(columns))
        ends = [_End.of(values, lots, count, is_upper=bool(place % 2)) for place, values in enumerate(columns)]
        levels = {name: _level_limits(*levels_in(rows.block, name), lots, size) for name in categories}
        return _Limits(_limit(lots, size), levels, ends, count)

    def by_level(self, block: Block) -> Integers:
        """Each row's limit, apart from the ends. A level that has not been met is kept."""
        found: Integers = np.broadcast_to(self.plain, block.places.shape)
        for name, limits in self.levels.items():
            codes, levels = levels_in(block, name)
            own = np.array([limits.get(level, _CERTAIN) for level in levels], np.uint64)
            found = np.maximum(found, own.take(codes))
        return found

    def admitted(self, rows: Observations) -> Observations:
        lots = _lots(rows.block.places)
        is_kept = lots <= self.by_level(rows.block)
        for end, (_, values) in zip(self.ends, _both_ways(rows), strict=True):
            is_held = end.holds(values, lots)
            if np.count_nonzero(is_held) > 8 * self.rows_at_an_end:  # in sorted input, every block is a new end
                is_held = _End.of(values, lots, self.rows_at_an_end, is_upper=end.is_upper).holds(values, lots)
            is_kept |= is_held
        return rows.take(np.flatnonzero(is_kept))


def _lots(places: Integers) -> Integers:
    """Multiples of the golden ratio, modulo 1: an even spread, with no stride for a period in the data to follow."""
    return places.astype(np.int64, copy=False).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def _limit(lots: Integers, count: int) -> np.uint64:
    return np.uint64(np.partition(lots, count)[count]) if len(lots) > count else _CERTAIN


def _allowance(size: int, claims: int) -> int:
    """The rows for each of so many ends or levels. Together they add up to a fifth to the sample."""
    return max(min(size, ALL_ROWS) // (5 * max(claims, 6)), _FEWEST)


def _both_ways(rows: Observations) -> Iterator[tuple[str | None, Floats]]:
    """Each column with its name, once for its lower end and once for its upper. So too the weights and the misfit."""
    unnamed = [(None, values) for values in (rows.sqrt_weights, rows.block.optional.get(_MISFIT)) if values is not None]
    for each in (*rows.block.numbers.items(), *unnamed):
        yield from (each, each)


def levels_in(block: Block, name: str) -> tuple[Integers, Sequence[Hashable]]:
    if name in block.labels:
        return block.labels[name]
    levels, codes = np.unique(float_columns([category_node(name)], block)[0], return_inverse=True)
    return codes, levels.tolist()


def _level_limits(codes: Integers, levels: Sequence[Hashable], lots: Integers, size: int) -> dict[Hashable, np.uint64]:
    sizes = np.bincount(codes, minlength=len(levels))
    own_lots = np.split(lots[np.argsort(codes, kind="stable")], np.cumsum(sizes)[:-1])
    count = _allowance(size, int(np.count_nonzero(sizes)))
    return {level: _limit(own, count) for level, own in zip(levels, own_lots, strict=True)}


class SampleByValue(NamedTuple):
    """For choices that the order of the rows must not change: a row's lot is a hash of its values.

    Equal rows have one lot, so they are kept once, with their count. This is a bottom-k sketch. `Sample` cannot
    work this way: hashing every value would slow each plain fit, and one heavy count would sway its sums.
    """

    parts: tuple[tuple[Observations, Floats | None], ...]  # with the counts, if equal rows have been joined
    rows: int  # from which it was drawn
    whole_up_to: int = ALL_ROWS
    size: int = ALL_ROWS  # the distinct rows that it keeps of a longer input, apart from those of rare levels
    categories: Sequence[str] = ()
    limits: _Limits | None = None  # None until equal rows have been joined

    @staticmethod
    def of(observations: Observations) -> SampleByValue:
        return SampleByValue(((observations.bare(), None),), len(observations.y))

    @property
    def is_whole(self) -> bool:
        return self.rows <= self.whole_up_to

    def merged(self, other: SampleByValue) -> SampleByValue:
        joined = self._replace(parts=(*self.parts, *map(self._admitted, other.parts)), rows=self.rows + other.rows)
        has_gathered = sum(len(rows.y) for rows, _ in joined.parts) > 2 * self.size
        return joined._thinned() if has_gathered and not joined.is_whole else joined

    def observations(self) -> Observations:
        """A whole input, or else distinct rows as far as there are enough. Their order follows from their values."""
        if self.is_whole:
            rows = Observations.joined([rows for rows, _ in self.parts])
            is_short = self.rows <= ALL_ROWS  # a sort by every column is slow, but does not depend on their units
            return rows.take(np.lexsort([rows.y, *_values(rows.block)]) if is_short else row_hashes(rows).argsort())
        thinned = self._thinned()
        ((rows, _),) = thinned.parts
        return rows if len(rows.y) >= self.size else thinned.in_proportion()

    def in_proportion(self) -> Observations:
        """The same, but each row in proportion to how often it was met. A rare level gets more, up to all its rows."""
        if self.is_whole:
            return self.observations()
        ((rows, counts),) = self._thinned().parts
        assert counts is not None
        wanted = counts * self.size / counts.sum()
        for codes, _ in (levels_in(rows.block, name) for name in self.categories):
            totals = np.bincount(codes, counts)
            wanted = np.maximum(wanted, counts * _allowance(self.size, int(np.count_nonzero(totals))) / totals[codes])
        repeats = np.diff(np.floor(np.cumsum(np.minimum(wanted, counts)) + 0.5), prepend=0).astype(int)
        return rows.take(np.repeat(np.arange(len(counts)), repeats))

    def _admitted(self, part: tuple[Observations, Floats | None]) -> tuple[Observations, Floats | None]:
        if self.limits is None:
            return part
        rows, counts = part
        kept = np.flatnonzero(row_hashes(rows) <= self.limits.by_level(rows.block))
        return rows.take(kept), None if counts is None else counts[kept]

    def _thinned(self) -> SampleByValue:
        rows = Observations.joined([rows for rows, _ in self.parts])
        counts = np.concatenate([np.ones(len(own.y)) if counts is None else counts for own, counts in self.parts])
        lots = row_hashes(rows)
        ordered = np.sort(lots)  # far quicker than np.unique, which is left for the few that are kept
        plain, levels = _limit(ordered[np.append(True, ordered[1:] != ordered[:-1])], self.size - 1), {}
        if self.categories:
            distinct, first = np.unique(lots, return_index=True)
            block = rows.block.take(first)
            levels = {name: _level_limits(*levels_in(block, name), distinct, self.size) for name in self.categories}
        limits = _Limits(plain, levels, (), 0)
        kept = np.flatnonzero(lots <= limits.by_level(rows.block))
        _, first, codes = np.unique(lots[kept], return_index=True, return_inverse=True)
        totals = np.asarray(np.bincount(codes, counts[kept]), float)
        return self._replace(parts=((rows.take(kept[first]), totals),), limits=limits)


def row_hashes(rows: Observations) -> Integers:
    return hashed(_values(rows.block))


def _values(block: Block) -> Iterator[Floats]:
    """Every column, with a checksum for each text."""
    yield from block.numbers.values()
    for codes, texts in block.labels.values():
        yield np.array([zlib.crc32(text.encode(errors="replace")) for text in texts], float)[codes]


def hashed(columns: Iterable[Floats]) -> Integers:
    """A number for each row that is as good as random, and follows from its values alone."""
    lots: Any = np.uint64(0)
    for values in columns:
        bits = (values + 0.0).view(np.uint64)  # -0 + 0 is 0
        lots = np.bitwise_xor(bits, lots, out=bits)
        lots *= np.uint64(0xBF58476D1CE4E5B9)
        lots ^= lots >> np.uint64(32)
    lots *= np.uint64(0x94D049BB133111EB)
    return np.asarray(lots)
