"""Cut a text into tables and other lines, a chunk at a time.

Each line is a row of the open table, or opens a new table, or waits in the gap until the next row shows what it was.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, compress, pairwise
from operator import not_
from typing import NamedTuple, TypeAlias

import numpy as np

from lsqfit.errors import DataError, quoted
from lsqfit.options import Reading
from lsqfit.read.header import Header, asked_names, count_among, find_header, names_after_leader
from lsqfit.read.layout import Layout, find_layout, laid_out, may_be_first_row
from lsqfit.read.lines import (
    SEPARATORS,
    SPACES,
    Dialect,
    Line,
    LineKind,
    comment_pattern,
    comment_starts,
    is_blank,
    is_comment,
    is_mark,
    is_rule,
    is_setting,
    line_at,
    lines_from,
    says_nothing,
)
from lsqfit.read.source import LF, Chunk, count, record_end
from lsqfit.read.table import MAX_COLUMNS, Block, loose_name
from lsqfit.results.base import Notice

MAX_LINES_BETWEEN = 5_000_000  # without a row among them
MOST_NOTICES = 20  # for each table
_LOOK_AHEAD = 1 << 15  # bytes that must follow the first row of a table, unless the text ends
_GAP_KEPT = 400  # lines at the end of a long gap
_OUTLINES_KEPT, _MANY_LISTS = 100, 50
_ALL_ONES = bytes.maketrans(b"023456789", b"1" * 9)
_ALL_ONES_AND_AS = re.sub(rb"[A-Za-z]", b"a", _ALL_ONES)
_NEXT_LINE = re.compile(rb"[\r\n]{,20}[^\n]+")  # with a few empty lines before it

Below: TypeAlias = Callable[[], Iterator[Line]]  # each call starts again at the line after the one in hand


class FoundTable:
    """A table in a text, and the rules for where it ends."""

    def __init__(self, layout: Layout, above: Sequence[Line], reading: Reading, origin: FoundTable | None) -> None:
        """`above` are the lines since the table before. This one may be the rest of an `origin`."""
        self.layout, self._survey, self._reading = layout, layout.survey, reading
        self.family: object = origin.family if origin else object()  # the same for all that may be parts of one
        self.first_line = self.last_line = layout.header.data_line
        self.rows = 0  # roughly: summaries count too, and so do empty lines in a chunk that Arrow has parsed
        self.last_row = layout.survey.rows[0]
        self.is_closed = False
        header, dialect = layout.header, layout.dialect
        texts = [line for line in above if not is_blank(line.text, dialect) and line.number < self.first_line]
        self.title = next((line for line in reversed(texts) if line.number < header.line), None)
        self._heading = {_trimmed(line) for line in texts}
        self.comments = [line for line in texts if is_comment(line.text, dialect)]
        marks = (line for line in texts if line.number > header.line and not is_comment(line.text, dialect))
        self.has_lines_left_out = not header.units and any(map(self._is_lone, marks))  # besides those above its header
        is_wordy = len(self._survey.numeric) == 1 or (dialect.delimiter == SPACES and len(self._survey.worded) > 1)
        has_keys = is_setting(self.last_row.text, dialect)
        self.is_settings = self._survey.is_labelled and is_wordy and (has_keys or not header.titles)  # or prose
        self._outlines = {(len(shape), shape[0]) for shape in self._survey.shapes}
        # A header of numbers looks like a row, where it comes again.
        own = (line for line in texts if self._survey.is_sound(self._survey.shape(line)))
        inherited = origin.rowlike_header if origin and origin.layout.titles == layout.titles else b""
        self.rowlike_header: bytes = next(
            (line.encoded().strip() for line in own if self._survey.cells(line) == header.titles), inherited
        )

    def add(self, last: Line, rows: int) -> None:
        self.rows, self.last_row, self.last_line = self.rows + rows, last, last.next_number - 1

    def kind(self, line: Line) -> LineKind:
        """As the survey has it, but a list of settings ends at any line of another outline."""
        kind, shape = self._survey.kind(line), self._survey.shape(line)
        is_foreign = self.is_settings and (len(shape), shape[0]) not in self._outlines
        is_header = self.rowlike_header and self._survey.cells(line) == self.layout.header.titles
        return LineKind.WORDS if kind in (LineKind.ROW, LineKind.DAMAGED) and (is_foreign or is_header) else kind

    def carries_on(self, outline: bytes) -> bool:
        """Whether every line that differs from `outline` only in its digits is a row, if it follows one.

        Empty lines may stand before it. Only a line just like the rows carries on after those.
        """
        line = Line(0, outline.decode(errors="replace").strip("\r\n"))
        header = self.rowlike_header.translate(_ALL_ONES_AND_AS)
        if outline.count(b'"') % 2 or (header and header in outline.translate(_ALL_ONES_AND_AS)):
            return False
        if b"\n" in outline:
            return self.kind(line) is LineKind.ROW and not self.is_other_outline(line)
        cells = self._survey.cells(line)
        is_plain = self._survey.starts_as_row(cells) and not (self.is_settings and cells[0][:1].isdigit())
        return not is_comment(line.text, self.layout.dialect) and (is_plain or self.kind(line) is LineKind.ROW)

    def is_other_outline(self, line: Line) -> bool:
        """Whether a line has a length that no row has, or a value where the rows have their label."""
        survey, shape = self._survey, self._survey.shape(line)
        if survey.is_labelled and shape[survey.first : survey.first + 1] == survey.value:
            return not any(first == shape[0] for _, first in self._outlines) or len(shape) != survey.length
        return len(shape) not in survey.lengths

    def is_repeat(self, line: Line) -> bool:
        """Whether a line stood above the table too, as in files that were joined with cat."""
        return _trimmed(line) in self._heading or self._survey.cells(line) == self.layout.header.titles

    def rows_in_gap(self, gap: Sequence[Line], row: Line) -> list[Line] | None:
        """The damaged rows among the lines between the last row and `row`. None if those start another table."""
        dialect = self.layout.dialect
        news = [line for line in gap if not is_blank(line.text, dialect) and not self.is_repeat(line)]
        if not news:
            return []
        texts = [line for line in news if not is_comment(line.text, dialect)]
        repeats_header = any(self.is_repeat(line) and not says_nothing(line.text, dialect) for line in gap)
        if texts and not self._are_damaged_rows(texts, row, repeats_header):
            return None
        marked = self.layout.header.marked
        repeats_header |= bool(marked) and any(line.text.startswith(marked) and self.is_repeat(line) for line in gap)
        if not texts and self._are_heading(news, row, repeats_header):
            return None
        unforced = self._reading if self._reading.header is None else self._reading._replace(header=None)
        return None if self.is_new_header(find_header(self._survey, news, row, unforced)) else texts

    def rows_at_end(self, gap: Sequence[Line]) -> list[Line]:
        """The damaged rows below the last row: lines that follow it without a break, and have its outline."""
        rows = []
        for above, line in pairwise([self.last_row, *gap]):
            is_text = not says_nothing(line.text, self.layout.dialect) and not self.is_repeat(line)
            if not (is_text and line.number == above.next_number and self._survey.has_outline(line)):
                break
            rows.append(line)
        return rows

    def is_new_header(self, header: Header) -> bool:
        """Whether names below the rows head another table. They may also be a remark, or a row of damaged cells."""
        ours, asked = self.layout.header.titles, asked_names(self._reading)
        shares_a_name = bool(set(map(loose_name, filter(None, ours))) & set(map(loose_name, header.titles)))
        if shares_a_name or count_among(header.titles, asked) > count_among(ours, asked):
            return True
        if not header.titles or header.marked or len(set(header.titles)) == 1 < len(header.titles):
            return False
        is_wedged = header.line == self.last_row.next_number and not header.units
        is_data = bool(ours) or self.layout.width == 1 or (self.rows > 1 and not self._survey.is_labelled)
        return not (is_wedged and is_data and len(header.titles) == self.layout.width)

    def _are_damaged_rows(self, texts: list[Line], row: Line, repeats_header: bool) -> bool:
        """Lines with the outline of rows are, and so is one odd line between two rows. A heading is not."""
        if repeats_header:
            return self.rows_at_end(texts) == texts and not any(map(self._is_lone, texts))
        if all(map(self._survey.has_outline, texts)):
            return not (any(map(self._is_lone, texts)) and self._restarts(row))
        shape = self._survey.shape(texts[0])
        is_wedged = texts[0].number == self.last_row.next_number and texts[0].next_number == row.number
        return (
            is_wedged and (len(shape) <= self._survey.length or self._survey.value in shape) and not self._restarts(row)
        )

    def _are_heading(self, comments: list[Line], row: Line, repeats_header: bool) -> bool:
        """Comments among the rows are, if the first rows had the like, and the rows below do not carry on."""
        header = self.layout.header
        if repeats_header and self.layout.frame:  # in Markdown, # starts a heading
            return True
        is_like_first = set(map(_first_word, comments)) & set(map(_first_word, self.comments)) - {""}  # Scan 1, Scan 2
        if is_like_first or (repeats_header and any(each.number != header.line for each in self.comments)):
            return self._restarts(row, or_jumps=True)
        if header.marked:
            is_in_place = bool(names_after_leader(comments[-1], self._survey))
        else:
            is_in_place = any(not header.titles or each.number > header.line for each in self.comments)
        return is_in_place and self._restarts(row)

    def _is_lone(self, line: Line) -> bool:
        """Whether a line fills one cell of several."""
        return len(self._survey.shape(line).strip()) == 1 < self.layout.width

    def _restarts(self, row: Line, *, or_jumps: bool = False) -> bool:
        """Whether the first column that changes goes back: to its first value, or against its steady course."""
        survey = self._survey
        earlier = [each for each in survey.rows if self.first_line <= each.number < self.last_row.number]
        rows = [survey.cells(each) for each in (*earlier, self.last_row, row)]
        for place in survey.numeric:
            column = [cells[place] if place < len(cells) else "" for cells in rows]
            if len(set(column[:-1])) > 1:
                return column[-1] == column[0] or _leaves_course(column, or_jumps=or_jumps)
        return False


def _trimmed(line: Line) -> str:
    return line.text.strip("\ufeff \t\f")


def _first_word(comment: Line) -> str:
    return "".join(re.findall(r"[^\W\d]+", comment.text)[:1])


def _leaves_course(cells: Sequence[str], *, or_jumps: bool) -> bool:
    """Whether the last step turns back, or is ten times the first ones. ISO dates are in the order of their digits."""
    digits = [re.sub(r"(?<=\d)[-:T ]", "", cell) for cell in cells]
    try:
        values = [float(each.replace(",", ".")) for each in digits]
    except ValueError:
        return False
    *steps, last = (after - before for before, after in pairwise(values))
    if len(steps) < 2 or min(steps) < 0 < max(steps):
        return False
    jumps = digits == cells and abs(last) > 10 * max(map(abs, steps[:-1])) > 0  # the rows before the last are unseen
    return last * sum(steps) < 0 or (or_jumps and jumps)


class Portion(NamedTuple):
    """What one chunk holds of a table: its rows, and warnings about the lines that were left out."""

    table: FoundTable
    stretches: list[tuple[int, bytes | memoryview]]  # whole lines, with the number of the first
    notices: list[Notice]

    @property
    def size(self) -> int:
        return sum(len(data) for _, data in self.stretches)

    def extend(self, more: Portion) -> None:
        self.stretches.extend((number, bytes(data)) for number, data in more.stretches)
        self.notices.extend(more.notices)

    def chunk(self) -> Chunk:
        """With an empty line for each that was left out, which keeps the line numbers."""
        first = line = self.stretches[0][0] if self.stretches else self.table.first_line
        parts: list[bytes | memoryview] = []
        for number, data in self.stretches:
            parts += [b"\n" * (number - line), data]
            line = number + count(data, LF)
        return Chunk(b"".join(parts), first, line - first, last=False)


def left_out_notice(source: str, line: Line, earlier: int, *, is_summary: bool) -> Notice:
    """`earlier` is how many of them the table has had."""
    code, reason = (
        ("totals-row", "which is a summary and no observation") if is_summary else ("footer", "a note under the table")
    )
    more = " Any further such lines are left out too." if earlier == MOST_NOTICES - 1 else ""
    return Notice(code, f"{source}, line {line.number}: left out {quoted(line.text.strip())}, {reason}.{more}")


class Finder:
    def __init__(self, source: str, reading: Reading, known: Layout | None, *, is_lenient: bool) -> None:
        """`is_lenient` is for a text in which nothing else was found: #a1 is a label, and any row is a table.

        A layout that is `known` from an earlier pass need not be worked out again.
        """
        self._source, self._reading, self._known, self._is_lenient = source, reading, known, is_lenient
        comment = comment_pattern(reading.missing, r"\w" if is_lenient else None)
        self._plain = Dialect(
            reading.delimiter or "", comment, "", reading.missing, reading.date_format, reading.matrix
        )
        self.table: FoundTable | None = None  # the latest
        self.last_text: Line | None = None
        self.is_intact = False  # whether the last chunk was all rows of one table, but for comments and empty lines
        self._portions: list[Portion] = []
        self._codes: list[str] = []  # of the latest table's warnings
        self._gap: list[Line] = []  # the lines since the last row, but empty ones
        self._gap_has_text = False  # for the open table: besides comments, and repeats of what stands above it
        self._after_summary = 0  # the number of the line after the last summary
        self._postponed: Chunk | None = None  # lines that wait for the next chunk
        self._carries_on: Callable[[bytes], bool] = bool  # the open table's method, with a cache
        self._has_a_row_a_line = False  # by the parser's count for this chunk, so that no quote need be followed
        self._stride = 0  # how many bytes of rows to try in bulk
        self._by_outline: dict[object, FoundTable] = {}
        self._lists_of_settings = 0

    def feed(self, chunk: Chunk, parsed: Block | None = None) -> list[Portion]:
        """`parsed` is given if the parser has taken every line but comments for a row of the open table."""
        self.is_intact = self._postponed is None and self._open is not None and not self._gap_has_text
        self._has_a_row_a_line = self.is_intact and parsed is not None and len(parsed.places) == chunk.lines
        stops = self._stops(chunk, parsed) if parsed and self.is_intact else []
        if before := self._postponed:
            chunk = Chunk(before.data + chunk.data, before.first_line, before.lines + chunk.lines, chunk.last)
        self._postponed = None
        data, start, number = chunk.data, 0, chunk.first_line
        while start < len(data):
            start, number = self._skip(chunk, start, number, stops if self.is_intact else [])
            if start == len(data):
                break
            line, end = line_at(data, start, number, self._plain.delimiter)
            below = partial(lines_from, data, end, line.next_number, self._plain.delimiter)
            if not self._place(line, below, sees_enough=chunk.last or len(data) - start > _LOOK_AHEAD):
                self._postponed = Chunk(data[start:], number, chunk.first_line + chunk.lines - number, last=False)
                break
            start, number = end, line.next_number
        since = self.table.last_line if self.table else self._reading.skip
        if number - since > MAX_LINES_BETWEEN:
            lines = f"{MAX_LINES_BETWEEN:,} lines"
            raise DataError(f"{self._source} has no row after line {since:,} within the limit of {lines}.")
        if chunk.last:
            self._close()
        portions, self._portions = self._portions, []
        return portions

    @property
    def _open(self) -> FoundTable | None:
        return self.table if self.table and not self.table.is_closed else None

    @property
    def _dialect(self) -> Dialect:
        return table.layout.dialect if (table := self._open) else self._plain

    def _stops(self, chunk: Chunk, parsed: Block) -> list[int]:
        """Where the lines of a parsed chunk begin that may still be no rows, and where it ends."""
        assert self.table
        data, header, columns = chunk.data, self.table.rowlike_header, list(parsed.numbers.values())
        stops = [*(() if self._has_a_row_a_line else comment_starts(data, self._dialect)), len(data)]
        if header:
            stops += [data.rfind(b"\n", 0, each.start()) + 1 for each in re.finditer(re.escape(header), data)]
        if all(math.isnan(parsed.range_of(each)[0]) for each in columns):  # a row without a number may be a heading
            starts = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == LF) + 1)
            lines = parsed.places[np.isnan(columns).all(axis=0)] - chunk.first_line
            spans = zip(starts[lines].tolist(), starts[lines + 1].tolist(), strict=True)
            stops += [start for start, end in spans if not self._carries_on(data[start : end - 1].translate(_ALL_ONES))]
        return sorted(stops)

    def _skip(self, chunk: Chunk, start: int, number: int, stops: list[int]) -> tuple[int, int]:
        """Pass in bulk over lines that are plainly more of the same. Gives the place and the number of the next."""
        data, table = chunk.data, self._open
        if not (table and table.last_row.next_number == number):
            end = self._end_of_remarks(data, start)
            return end, number + data.count(b"\n", start, end)
        end, empty = self._end_of_parsed_rows(data, start, stops) if stops else start, 0
        if end == start:
            stop = data.find(b"\n", start + self._stride) + 1 or len(data)
            length, empty = self._leading_rows(data[start:stop])
            end = start + length
            self._stride = 2 * length + 256  # so that the work stays in proportion to the rows that it finds
        if end == start:
            return start, number
        last = self._record_end(data, start, end - 1) or start
        if 2 * last < start + len(data):  # count the lines on whichever side is shorter
            last_number = number + count(memoryview(data)[start:last], LF)
        else:
            last_number = chunk.first_line + chunk.lines - count(memoryview(data)[last:], LF)
        last_row = Line(last_number, data[last:end].decode(errors="replace").rstrip("\r\n"))
        self._portion(table).stretches.append((number, memoryview(data)[start:end]))
        table.add(last_row, last_row.next_number - number - empty)
        return end, last_row.next_number

    def _end_of_parsed_rows(self, data: bytes, start: int, stops: list[int]) -> int:
        """Before the next stop, and before any empty lines above that."""
        end = stops[bisect_left(stops, start)]
        while end > start and data[end - 1] in b"\r\n":
            end -= 1
        return end if end == start else self._record_end(data, start, data.index(b"\n", end) + 1) or start

    def _record_end(self, data: bytes, start: int, stop: int) -> int:
        return data.rfind(b"\n", start, stop) + 1 if self._has_a_row_a_line else record_end(data, start, stop)

    def _leading_rows(self, data: bytes) -> tuple[int, int]:
        """Their length in bytes, and how many empty lines stand among them.

        Lines that differ only in digits are judged once, and mostly so if they differ in letters too.
        """
        outlines = data.translate(_ALL_ONES_AND_AS).split(b"\n")[:-1]
        start = done = empty = 0
        for line in compress(range(len(outlines)), map(not_, map(self._carries_on, outlines))):
            start, done = start + sum(map(len, outlines[done:line])) + line - done, line
            found = _NEXT_LINE.match(data, start)
            if not (found and self._carries_on(found[0].translate(_ALL_ONES))):
                return start, empty
            empty += b"\n" in found[0]
        return len(data), empty

    def _end_of_remarks(self, data: bytes, start: int) -> int:
        """Of empty lines; or, in a long gap, of comments and (before any table) of prose, up to the last few."""
        if len(self._gap) == _GAP_KEPT:
            prose = [r"[^\d\n]*\n"] if self._open is None else []
            remark, keep = "|".join([*prose, self._dialect.comment, r"[,; \t\r]*\n"]).encode(), _GAP_KEPT - 1
        else:
            remark, keep = rb"[ \t\r]*\n", 0
        if not re.compile(remark).match(data, start):
            return start
        other = re.compile(rb"\n(?!%b)" % remark).search(data, start)
        leading, *last = data[start : other.end() if other else len(data)].rsplit(b"\n", keep + 1)
        return start + len(leading) + 1 if len(last) > keep else start

    def _place(self, line: Line, below: Below, *, sees_enough: bool) -> bool:
        """False if the line must wait for the next chunk."""
        if says_nothing(line.text, self._dialect):
            self.is_intact &= not line.text or is_comment(line.text, self._dialect)
            self._hold(line)
            return True
        if self.last_text is None and (hint := re.fullmatch(r'"?sep=(.)"?\1*', line.text)):  # as Excel writes it
            self._plain = self._plain._replace(delimiter=self._plain.delimiter or hint[1])
            return True
        self.last_text = line
        if (table := self._open) and self._continues(table, line, below):
            return True
        self.is_intact = False
        if not sees_enough:
            return False
        if table := self._table_at(line, below):
            self._begin(table, line)
        else:
            self._gap_has_text |= not (self._open and self._open.is_repeat(line))
            self._hold(line)
        return True

    def _continues(self, table: FoundTable, line: Line, below: Below) -> bool:
        """Give the line to the open table, if it is one of its rows or sums some of them up."""
        kind = table.kind(line)
        touches = line.number in (table.last_row.next_number, self._after_summary)
        if kind is LineKind.SUMMARY and not self._gap_has_text:
            self._leave_out(table, line, is_summary=True)
            return True
        if not (kind is LineKind.ROW or (kind is LineKind.DAMAGED and touches)):
            return False
        if not touches and table.is_other_outline(line):
            following = next(below(), None)
            if self._gap_has_text or (following and table.is_other_outline(following) and not self._reading.matrix):
                return False
        damaged = table.rows_in_gap(self._gap, line) if self._gap else []
        if damaged is None:
            return False
        self._doubt_comments(table, self._gap)
        self._keep(table, [*sorted({*damaged, *self._holes(self._gap)}), line])
        self._gap, self._gap_has_text = [], False
        return True

    def _table_at(self, line: Line, below: Below) -> FoundTable | None:
        """The table whose first sound row is `line`."""
        if not re.search(r"\d", line.text):
            return None
        too_wide = DataError(f"{self._source}, line {line.number} has more than the limit of {MAX_COLUMNS:,} columns.")
        if len(line.text) >= MAX_COLUMNS and max(map(line.text.count, SEPARATORS)) >= MAX_COLUMNS:
            raise too_wide
        # After many lists of settings, a chance likeness of two lines is not worth a closer look.
        alike = 6 if self._lists_of_settings >= _MANY_LISTS else 1
        if not (self._is_lenient or may_be_first_row(line, below, self._gap[-5:], self._plain, alike)):
            return None
        layout = self._known
        if layout is None or layout.first_sound_line != line.number:
            layout = find_layout(lambda: chain([line], below()), self._gap, self._plain, self._reading)
        if layout is None:
            return None
        if layout.width > MAX_COLUMNS:
            raise too_wide
        origin = self._origin(layout)
        if origin and not origin.is_new_header(layout.header):
            start = layout.header.data_line
            header = origin.layout.header._replace(line=start, data_line=start, doubtful_line=None)
            layout = laid_out(layout.survey, header, self._gap, line)
        self._by_outline[layout.outline] = table = FoundTable(layout, [*self._gap, line], self._reading, origin)
        self._lists_of_settings += layout.survey.is_labelled and len(layout.survey.numeric) == 1
        if len(self._by_outline) > _OUTLINES_KEPT:
            del self._by_outline[next(iter(self._by_outline))]
        return table

    def _origin(self, layout: Layout) -> FoundTable | None:
        """An earlier table of the same outline, or the last one if little stands between, unless a header differs."""
        alike, last = self._by_outline.get(layout.outline), self._open
        if alike and (not alike.is_new_header(layout.header) or layout.titles == alike.layout.titles):
            return alike
        if last is None or last.is_settings or last.is_new_header(layout.header):
            return None
        ours, theirs = layout.survey, last.layout.survey
        is_similar = (ours.dialect.delimiter, ours.numeric[0]) == (theirs.dialect.delimiter, theirs.numeric[0])
        is_similar &= set(ours.worded).isdisjoint(theirs.numeric)
        is_near = sum(not says_nothing(line.text, theirs.dialect) for line in self._gap) < 2
        return last if is_similar and is_near and layout.width <= last.layout.width + 1 else None

    def _begin(self, table: FoundTable, line: Line) -> None:
        header, gap = table.layout.header, self._gap
        self._gap = [each for each in gap if each.number < header.line]
        self._close(table)
        self.table, self._gap, self._gap_has_text, self._codes = table, [], False, []
        self._carries_on = lru_cache(1 << 14)(table.carries_on)
        self._portion(table)
        if header.doubtful_line:
            text = "taken for part of the header, under another row of words. If it is data, correct it or remove it."
            self._warn(table, Notice("header-rows", f"{self._source}, line {header.doubtful_line}: {text}"))
        self._doubt_comments(table, [each for each in gap if each.number > header.line])
        above = [each for each in (*gap, line) if each.number >= header.data_line]
        rows = [each for each in above if not says_nothing(each.text, self._dialect)]
        self._keep(table, sorted([*rows, *self._holes(above)]))

    def _close(self, successor: FoundTable | None = None) -> None:
        """End the open table. What the gap holds is its footer, unless that leads up to a successor's header."""
        if successor and self.table:
            self.table.has_lines_left_out = True
        if (table := self._open) is None:
            return
        texts = self._texts_in_gap(table)
        is_footer = successor is None or not (successor.layout.header.titles or successor.family is table.family)
        damaged = table.rows_at_end(self._gap)
        if self._reading.matrix and not successor:  # it has no footer, but a mark may close it
            damaged = [line for line in texts if not is_mark(line.text)]
            texts = damaged
        self._doubt_comments(table, self._gap)
        self._keep(table, damaged)
        for line in texts[len(damaged) :] if is_footer else ():
            self._leave_out(table, line, is_summary=False)
        self._portion(table)  # so that the caller hears of its end
        self._gap = [line for line in self._gap if line.number > table.last_line]
        table.has_lines_left_out |= len(texts) > len(damaged)
        table.is_closed = True

    def _hold(self, line: Line) -> None:
        self._gap += [line] if line.text.strip() else []
        if len(self._gap) < 2 * _GAP_KEPT:
            return
        if table := self._open:
            damaged = table.rows_at_end(self._gap)
            self._keep(table, damaged)
            del self._gap[: len(damaged)]
            self._gap_has_text = bool(self._texts_in_gap(table))
            if len(self._gap) > _GAP_KEPT and self._gap_has_text:
                self._close()
        del self._gap[:-_GAP_KEPT]

    def _texts_in_gap(self, table: FoundTable) -> list[Line]:
        return [line for line in self._gap if not (says_nothing(line.text, self._dialect) or table.is_repeat(line))]

    def _holes(self, lines: list[Line]) -> list[Line]:
        """In a matrix, a row of empty cells is an error."""
        lines = lines if self._reading.matrix else []
        return [line for line in lines if is_blank(line.text, self._dialect) and not is_rule(line.text)]

    def _portion(self, table: FoundTable) -> Portion:
        if not self._portions or self._portions[-1].table is not table:
            self._portions.append(Portion(table, [], []))
        return self._portions[-1]

    def _keep(self, table: FoundTable, rows: Iterable[Line]) -> None:
        for row in rows:
            self._portion(table).stretches.append((row.number, row.encoded()))
            table.add(row, 1)

    def _leave_out(self, table: FoundTable, line: Line, *, is_summary: bool) -> None:
        self._warn(table, left_out_notice(self._source, line, len(self._codes), is_summary=is_summary))
        self._after_summary, self.is_intact = line.next_number, False

    def _doubt_comments(self, table: FoundTable, lines: Iterable[Line]) -> None:
        """Where rows start with a label, one that starts with # looks like a comment."""
        survey = table.layout.survey
        for line in lines if survey.is_labelled and "commented-row" not in self._codes else ():
            shape = survey.shape(line) if re.match(r"#[^\s#]", line.text) else ""
            is_row = len(shape) == table.layout.width and set(survey.at_numbers(shape)) == {survey.value}
            if is_row and is_comment(line.text, survey.dialect):
                text = "and any like it were left out as comments. If they are rows, put their labels in quotes."
                self._warn(
                    table, Notice("commented-row", f"{self._source}, line {line.number}: {quoted(line.text)} {text}")
                )
                return

    def _warn(self, table: FoundTable, notice: Notice) -> None:
        if len(self._codes) < MOST_NOTICES:
            self._codes.append(notice.code)
            self._portion(table).notices.append(notice)
