"""Rows that sum up other rows: totals, means and the like, wherever they stand in a table of any length.

A search of the bytes finds the few lines that have such a label, or lack their label. Each is checked against the
running moments of the rows above it, so a verdict does not depend on where a block begins.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection
from decimal import Decimal, DecimalTuple
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from lsqfit.linalg.arrays import Floats, Integers, Mask, Objects
from lsqfit.read.layout import Layout
from lsqfit.read.lines import (
    AMBIGUOUS_LABELS,
    SPACES,
    SURE_LABELS,
    Line,
    LineKind,
    SummaryLabel,
    is_note,
    line_at,
    lines_from,
)
from lsqfit.read.source import LF, Chunk, count, holds_pair
from lsqfit.read.table import Block

# Besides the labels: words that tell the ones written in two words, and those that open a note.
_OTHER_WORDS = "dev deviation err standard source sources note notes"
_ORDINARY = 20  # once so many observations have had a word between the same two bytes, it is passed over
_FEWEST_UNLABELLED = 5  # rows that a total without a label must cover, where labels are often missing


class Moments(NamedTuple):
    """Of some of a column's values."""

    size: int = 0
    mean: float = 0.0
    squares: float = 0.0  # about the mean
    low: float = math.inf
    high: float = -math.inf

    @staticmethod
    def of(values: Floats) -> Moments:
        if math.isnan(total := float(values.sum())):
            values = values[~np.isnan(values)]
            total = float(values.sum())
        if not len(values):
            return Moments()
        centred = values - total / len(values)
        return Moments(
            len(values), total / len(values), float(centred @ centred), float(values.min()), float(values.max())
        )

    def merged(self, other: Moments) -> Moments:
        """By the update of Chan, Golub and LeVeque."""
        if not (self.size and other.size):
            return self if self.size else other
        size, step = self.size + other.size, other.mean - self.mean
        squares = self.squares + other.squares + step * step * self.size * other.size / size
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Moments(size, self.mean + step * other.size / size, squares, low, high)

    def give(self, statistic: str, value: float) -> bool:
        """Whether `value` is that statistic, to its last digit. A median need only lie within the range."""
        if self.size < 2:
            return False
        if statistic == "median":
            return self.low <= value <= self.high
        total, variances = self.size * self.mean, [self.squares / self.size, self.squares / (self.size - 1)]
        deviations = list(map(math.sqrt, variances))
        formulas: dict[str, list[float]] = {
            "sum": [total],
            "phrase": [total],
            "mean": [self.mean],
            "average": [self.mean, total],
            "sd": deviations,
            "se": [each / math.sqrt(self.size) for each in deviations],
            "variance": variances,
            "min": [self.low],
            "max": [self.high],
            "count": [self.size],
        }
        expected = formulas[statistic]
        last_digit = 10.0 ** min(0, int(_digits(value).exponent))
        # A spreadsheet adds up digits that it does not show.
        slack = math.sqrt(self.size) if expected == [total] and last_digit < 1 else 0
        tolerance = last_digit * (0.51 + slack / 2) + 1e-12 * abs(value)
        if last_digit == 1:  # a small whole number is too often near by chance
            tolerance = min(tolerance, abs(value) / 20)
        return any(abs(value - each) <= tolerance for each in expected)


class Sifted(NamedTuple):
    """What to change in a block's rows."""

    left_out: dict[Line, tuple[int, int]]  # each with where its bytes begin and end
    restored: list[Line]  # of earlier blocks: their label has turned out to be a category
    settled: list[Line]  # those that are now left out for good, which may be of earlier blocks too

    def rows_of(self, chunk: Chunk) -> list[Chunk]:
        """The restored rows, and then the chunk with empty lines in place of those that are left out."""
        parts, end = [], 0
        for start, stop in sorted(self.left_out.values()):
            parts += [chunk.data[end:start], b"\n" * chunk.data.count(b"\n", start, stop)]
            end = stop
        earlier = [Chunk(each.encoded(), each.number, each.next_number - each.number, False) for each in self.restored]
        rest = chunk._replace(data=b"".join([*parts, chunk.data[end:]])) if parts else chunk
        return [*sorted(earlier, key=lambda each: each.first_line), rest]


class Summaries:
    """Tells one table's summary rows from its observations. It must be shown all blocks, in order."""

    def __init__(self, layout: Layout, numbers: Collection[str], observations: Collection[str]) -> None:
        """`numbers` are the columns that the blocks have. Rows with a label in `observations` are no summaries."""
        self._survey = layout.survey
        self._columns = columns = {name: place for place, name in enumerate(layout.names) if name in numbers}
        self._can_have_labels = len(columns) < layout.width  # if not, the moments would be of no use
        # A summary may cover the whole table, the rows since the last summary, or those since the last skipped line.
        self._spans = [[Moments()] * len(columns)] * 3
        self._latest_row = 0  # its line
        self._has_summary_below = False  # whether one has come since that row
        self._above = b""  # the last line of the chunk before
        self._categories, self._matched = set(observations), set[str]()
        self._unmatched: Counter[str] = Counter()
        self._as_names: set[str] = set()  # kinds of label that observations have, as in 'Total N' and 'Total P'
        self._withheld: dict[str, Line] = {}  # by label
        self._harmless: Counter[bytes] = Counter()  # words that observations have had, with a byte on either side

    def sift(self, chunk: Chunk, block: Block, words: Integers, *, is_last: bool) -> Sifted:
        """`words` are the chunk's `summary_words`. The block may hold other rows than the chunk's too."""
        sifted = Sifted({}, [], [])
        data, places = chunk.data, block.places
        done, last = np.searchsorted(places, [chunk.first_line, chunk.first_line + chunk.lines]).tolist()
        positions = self._suspects(data, words, is_last=is_last) if done < last else words[:0]
        end, number = 0, chunk.first_line
        while len(positions := positions[np.searchsorted(positions, end) :]):
            position = int(positions[0])
            start = data.rfind(b"\n", 0, position) + 1
            number += count(memoryview(data)[end:start], LF)
            line, end = line_at(data, start, number, self._survey.dialect.delimiter)
            row, number = int(np.searchsorted(places, number)), line.next_number
            if row < last and places[row] == line.number:  # else it is a comment, or part of a quoted cell
                self._add(block, slice(done, row))
                values, done = [float(block.numbers[name][row]) for name in self._columns], row
                if self._judge(line, values, data, (start, end), sifted, is_last=is_last):
                    done, self._has_summary_below = row + 1, True
                    continue
            self._harmless[context := _context(data, position)] += 1
            if self._harmless[context] == _ORDINARY:
                positions = np.append(_without(context, positions[:-1], data), positions[-1])
        if is_last:
            sifted.settled.extend(self._withheld.values())
        else:
            self._add(block, slice(done, last))
            self._above = _line_before(chunk.data, len(chunk.data))
        return sifted

    def _judge(
        self, line: Line, values: list[float], data: bytes, span: tuple[int, int], sifted: Sifted, *, is_last: bool
    ) -> bool:
        """Whether to leave the line out. One with a sure label is withheld even if its values do not match."""
        survey = self._survey
        label = survey.label(line) or self._missing_label(line)
        if label and label.text and label.text in self._categories:
            return False
        is_settled = is_note(line.text) or survey.kind(line) is LineKind.SUMMARY
        if label and not is_settled:
            above = _line_before(data, span[0]) if span[0] else self._above
            if is_settled := self._matches(label, values, line, above):
                self._matched.add(label.text)
            elif label.statistic in ("average", "phrase"):  # it may be weighted, or cover rows that are not here
                below = (survey.label(each) for each in lines_from(data, span[1], 0) if each.text)
                is_alone = is_last and label.statistic not in self._as_names
                is_settled = is_alone and all(each and each.statistic != label.statistic for each in below)
                self._as_names.add(label.statistic)
            else:
                is_settled = label.is_sure and label.text in self._matched
        if is_settled:
            sifted.settled.append(line)
        elif not (label and self._withholds(label, line, sifted)):
            return False
        sifted.left_out[line] = span
        return True

    def _withholds(self, label: SummaryLabel, line: Line, sifted: Sifted) -> bool:
        """For a row whose values do not match. A label that comes again like that, and never matches, is a category."""
        self._unmatched[label.text] += 1
        enough = 1 if label.statistic in ("min", "max") else 2  # someone called Max may have the highest value at times
        if self._unmatched[label.text] >= enough and label.text not in self._matched:
            self._categories.add(label.text)
            if (earlier := self._withheld.pop(label.text, None)) and not sifted.left_out.pop(earlier, None):
                sifted.restored.append(earlier)
        elif label.is_sure:
            self._withheld[label.text] = line
        return label.text in self._withheld

    def _missing_label(self, line: Line) -> SummaryLabel | None:
        first = self._survey.first
        is_missing = self._survey.cells(line)[first : first + 1] == [""] and not self._survey.dialect.is_matrix
        return SummaryLabel("", "sum", False, first) if is_missing else None

    def _matches(self, label: SummaryLabel, values: list[float], line: Line, above: bytes) -> bool:
        """Whether the values are the label's statistic of some span of the rows above."""
        stated = {place: value for place, value in enumerate(values) if not math.isnan(value)}
        if not any(stated.values()) or (label.text and label.statistic == "sum" and self._repeats_key(line, above)):
            return False
        statistics, spans = [label.statistic], self._spans
        if not label.text and self._unmatched[""]:  # other rows lack a label too, and 0, 1, 2 add up to the next
            spans = [span for span in spans if max(each.size for each in span) >= _FEWEST_UNLABELLED]
        elif not label.text and any(value % 1 for value in stated.values()):  # whole numbers match too often by chance
            statistics += ["mean", "sd"]
        for span, statistic in product(spans, statistics):
            others = {place: value for place, value in stated.items() if not span[place].give(statistic, value)}
            if statistic in ("sd", "se", "variance") and label.text and len(others) < len(stated):
                # Beside a spread, x may be repeated as it stands above. And three digits are no coincidence.
                is_precise = any(len(_digits(stated[place]).digits) > 2 for place in stated.keys() - others.keys())
                if is_precise or all(span[place].low == value == span[place].high for place, value in others.items()):
                    return True
            if not others:
                return True
        return False

    def _repeats_key(self, line: Line, above: bytes) -> bool:
        """Whether a column of numbers that is not read, such as the year, carries on from the row above."""
        ours, theirs = (self._survey.cells(each) for each in (line, Line(0, above.decode(errors="replace").rstrip())))
        unread = (place for place in self._survey.numeric if place < min(len(ours), len(theirs)))
        keys = (place for place in unread if place not in self._columns.values() and ours[place] == theirs[place])
        return any(re.search("[1-9]", ours[place]) for place in keys)

    def _add(self, block: Block, rows: slice) -> None:
        lines = block.places[rows]
        if not (len(lines) and self._can_have_labels):
            return

        def moments(start: int) -> list[Moments]:
            return [Moments.of(block.numbers[name][rows][start:]) for name in self._columns]

        more = moments(0)
        whole, since_summary, since_gap = (list(map(Moments.merged, span, more)) for span in self._spans)
        if lines[-1] - lines[0] >= len(lines):
            since_gap = moments(np.flatnonzero(np.diff(lines) > 1)[-1] + 1)
        elif lines[0] > self._latest_row + 1:
            since_gap = more
        self._spans = [whole, more if self._has_summary_below else since_summary, since_gap]
        self._latest_row, self._has_summary_below = int(lines[-1]), False

    def _suspects(self, data: bytes, words: Integers, *, is_last: bool) -> Integers:
        """A byte in each line that may be a summary, in order."""
        survey, delimiter = self._survey, self._survey.dialect.delimiter.encode()
        words = self._unusual(words, data)
        openings = [b"N" + delimiter, b"n" + delimiter] if len(words) else []  # a count is never the only summary
        has_labels = survey.first not in self._columns.values() and survey.dialect.delimiter != SPACES
        if has_labels and "" not in self._categories:  # a row that lacks its label
            openings += [delimiter * (survey.first + 1), b'""' + delimiter]
        found = np.concatenate([words, *(self._unusual(_lines_starting(data, each), data) for each in openings)])
        # The table's last line is always one, so that a total is seen among many missing labels.
        return np.sort(np.append(found, len(data.rstrip()) - 1) if is_last else found)

    def _unusual(self, positions: Integers, data: bytes) -> Integers:
        """Without those where there stands what many observations have had."""
        for context in (context for context, rows in self._harmless.items() if rows >= _ORDINARY):
            positions = _without(context, positions, data) if len(positions) else positions
        return positions


def summary_words(data: bytes) -> Integers:
    """Where words begin that a summary's label may hold, in any order. This only filters; `Survey.label` decides."""
    if np.frombuffer(data, np.uint8).max(initial=0) < ord("A"):
        return np.zeros(0, np.int64)
    wanted, is_opening = _summary_keys()
    codes, starts = _words_in(data)
    likely = starts.compress(is_opening.take(_openings(codes, starts)))
    keys = _keys(codes, likely)
    return likely.compress(wanted.take(np.searchsorted(wanted, keys), mode="clip") == keys)


@cache
def _summary_keys() -> tuple[Objects, Mask]:
    """The words' keys in order, and whether each opening is that of one of them."""
    words = " ".join([*SURE_LABELS.values(), *AMBIGUOUS_LABELS.values(), _OTHER_WORDS])
    codes, starts = _words_in(f"{words} {words.title()} {words.upper()}".encode())
    is_opening = np.bincount(_openings(codes, starts), minlength=1 << 15) > 0
    pairs = starts[codes[starts + 3] <= ord("?")]  # any byte may follow a word of two letters
    is_opening.reshape(-1, 32)[_openings(codes, pairs) >> 5] = True
    return np.sort(_keys(codes, starts)), is_opening


def _words_in(data: bytes) -> tuple[Objects, Integers]:
    """The bytes between spaces, and the place of the byte before each word of two or more letters."""
    data = b"".join([b" ", data, b" " * 8])
    for bar in (b"|", "│".encode()):  # all other bytes from @ up may count as letters
        data = data.replace(bar, b" " * len(bar)) if bar[0] in data else data
    codes = np.frombuffer(data, np.uint8)
    is_letter = codes > ord("?")
    is_start = is_letter[1:-1] & is_letter[2:]
    return codes, _positions(np.greater(is_start, is_letter[:-2], out=is_start))


def _openings(codes: Objects, starts: Integers) -> Integers:
    """Five bits of each word's first three letters, which are the same in either case. They rule out most words."""
    first, second, third = ((codes[offset:].take(starts) & 31).astype(np.int16) for offset in (1, 2, 3))
    return first << 10 | second << 5 | third


def _keys(codes: Objects, starts: Integers) -> Objects:
    """Each word's first eight letters, in lower case, as one number."""
    keys: Objects = np.ndarray(len(codes) - 8, "<u8", codes, 1, (1,))[starts]
    # A letter has bit 6 or 7 set, and bit 5 if it is in lower case. Keep the bytes before the first that is none.
    others = ~(keys | keys >> 1) & 0x4040404040404040
    return np.asarray((keys | 0x2020202020202020) & ((others & -others) >> 6) - 1)


def _positions(marks: Mask) -> Integers:
    """As `np.flatnonzero`, but in no order. By looking at eight marks at once, it takes a third of the time."""
    packed = np.packbits(marks, bitorder="little")
    places = np.flatnonzero(packed != 0)
    bits, found = packed.take(places), [places[:0]]
    while len(places):
        found.append(8 * places + np.bitwise_count(~bits & (bits - 1)))  # of the lowest bit that is set
        bits &= bits - 1  # which this clears
        rest = np.flatnonzero(bits != 0)
        places, bits = places.take(rest), bits.take(rest)
    return np.concatenate(found)


def _digits(value: float) -> DecimalTuple:
    return Decimal(repr(value)).normalize().as_tuple()


def _context(data: bytes, position: int) -> bytes:
    """The word that begins there, with a byte on either side."""
    found = re.match(rb"(?s).[A-Za-z\x80-\xff]*.", data[position - 1 : position + 20]) if position else None
    return found[0] if found else b"\0"


def _without(context: bytes, positions: Integers, data: bytes) -> Integers:
    return positions.compress(~_stands_at(data, positions - 1, context))


def _line_before(data: bytes, end: int) -> bytes:
    return data[data.rfind(b"\n", 0, end - 1) + 1 : end]


def _lines_starting(data: bytes, opening: bytes) -> Integers:
    if not (data.startswith(opening) or (opening[-1] in data and holds_pair(data, b"\n" + opening[:1]))):
        return np.zeros(0, np.int64)
    codes = np.frombuffer(data, np.uint8)
    starts = np.append(0, np.flatnonzero((codes[:-1] == ord("\n")) & (codes[1:] == opening[0])) + 1)
    return starts[_stands_at(data, starts, opening)]


def _stands_at(data: bytes, positions: Integers, text: bytes) -> Mask:
    codes, found = np.frombuffer(data, np.uint8), np.ones(len(positions), bool)
    for offset, byte in enumerate(text):
        found &= codes.take(positions + offset, mode="clip") == byte
    return found
