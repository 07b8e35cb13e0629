"""The chosen table of a text or a sheet: its columns, found from its first rows, and its blocks."""

from __future__ import annotations

import math
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from lsqfit.arrow import ARROW_PAYS_FROM
from lsqfit.errors import DataError, counted, listing, quoted
from lsqfit.linalg.arrays import Integers
from lsqfit.options import Reading
from lsqfit.read.choice import FIRST_SLICE, Follower, Located, Text, locate
from lsqfit.read.conventions import Conventions, Evidence, Samples
from lsqfit.read.finder import MOST_NOTICES, FoundTable, Portion, left_out_notice
from lsqfit.read.header import one_name_too_many
from lsqfit.read.layout import Layout
from lsqfit.read.lines import LineKind, first_lines, is_note, lines_from, says_nothing
from lsqfit.read.numbers import NumberStyle, is_number
from lsqfit.read.rows import read_block, read_columns
from lsqfit.read.source import Chunk, Source, slices
from lsqfit.read.summaries import Summaries, summary_words
from lsqfit.read.table import Block, Column, Kind, Part, Request
from lsqfit.results.base import Clock, Input

if TYPE_CHECKING:
    from lsqfit.read.text_arrow import ArrowReader
    from lsqfit.read.workbook import Sheet

_BLOCK_ROWS, _BLOCK_CELLS = 240_000, 4_000_000
_MOST_CELLS_A_BYTE = 20
# A point or comma that may tell which is the decimal mark, as that of 123.456 does not.
_TELLING_MARK = rb"[.,](?:(?!\d{3}[^\d.,eE])|(?<![1-9].)(?<![1-9]\d.)(?<![1-9]\d\d.)|(?<=\d{4}.))\d"
_LONGER_SAMPLE = 3_000_000  # bytes


def text_table(source: Source, reading: Reading) -> TextTable:
    return TextTable(locate(source.name, [Text.of(source, reading)], reading)[0])


def sheet_tables(name: str, sheets: Iterable[Sheet], reading: Reading) -> list[TextTable]:
    """Several only for --table all."""
    texts = (Text.of(sheet.source, sheet.reading, sheet) for sheet in sheets)
    return [TextTable(located) for located in locate(name, texts, reading)]


class TextTable:
    def __init__(self, located: Located) -> None:
        self.located, self._text, self._found = located, located.text, located.entry.table
        self._reading, sheet = self._text.reading, self._text.sheet
        self._reads_all = self._reading.table == "all"
        self.name = self._text.source.name + (f", sheet {quoted(sheet.name)}" if sheet and self._reads_all else "")
        self.row_word = "row" if sheet else "line"
        self.layout = layout = self._found.layout
        self._names = layout.names
        self._head = located.head.chunk()
        self._line_bytes = max(4, len(self._head.data) / max(1, self._head.lines))
        self._is_whole = located.is_whole and located.lines is not None and not self._reads_all
        self.rows = located.lines if self._reads_all else self._found.rows if self._found.is_closed else None
        self._last_pass: Follower | None = None
        self._refuse_two_readings()

        sample = self._first_rows()
        self._sample: dict[str, list[str]] = {name: [] for name in self._names}
        for row in sample:
            for name, cell in zip(self._names, row, strict=False):
                self._sample[name].append(cell)
        self._has_seen_all = self._is_whole and len(sample) >= self._found.rows
        has_marks = bool(
            re.search(_TELLING_MARK, self._head.data) or re.search(_TELLING_MARK, self._text.source.head())
        )
        evidence = Evidence(
            self._sample, self._longer_sample, self._is_whole, has_marks, layout.dialect.delimiter, layout.units
        )
        self.conventions = Conventions(self.name, evidence, self._reading)
        header_rows = [*layout.header.others, layout.header.units, [layout.header.marked]]
        # A first row of words is reported as faulty data. Its words find their columns, so that the report is reached.
        numeric = layout.survey.numeric
        header_rows += [row for row in sample[:1] if all("".join(row[at : at + 1])[:1].isalpha() for at in numeric)]
        self.columns = tuple(
            Column(name, " ".join(title.split()), self._kind(place), _cells_at(place, header_rows))
            for place, (name, title) in enumerate(zip(self._names, layout.titles, strict=True))
            if place >= layout.frame
        )

    @property
    def header_advice(self) -> str:
        if self.layout.header.titles or not (found := one_name_too_many(self._found.comments, self.layout.survey)):
            return ""
        line, names = found
        return (
            f" {self.row_word.title()} {line} has {listing(list(map(quoted, names)), most=60)}, which is one name "
            "more than the rows have cells. Correct it, or give the columns by number."
        )

    def describe(self, used: Sequence[str]) -> Input:
        header, sheet, encoding = self.layout.header, self._text.sheet, self._text.encoding
        skipped = header.line - 1
        notes = [*(sheet.notes if sheet else ()), *self._extent(skipped)]
        notes += ["two header rows" if len(header.others) == 1 else "several header rows"] if header.others else []
        notes += ["units row skipped"] if header.units else []
        notes += [encoding] if encoding != "utf-8" else []
        return Input(
            (self.name,),
            None if sheet else encoding,
            None if sheet else self.layout.dialect.delimiter,
            self.conventions.decimal,
            bool(header.titles),
            skipped,
            sheet.name if sheet else None,
            notes=(*notes, *self.conventions.notes(used)),
        )

    def clock(self, name: str, unit: str) -> Clock:
        return self.conventions.clock(name, unit)

    def parts(self, request: Request) -> Iterator[Part]:
        self.conventions.settle(request)
        self._refuse_uncalculated([*request.numbers, *request.labels])
        is_small = len(self._head.data if self._is_whole else self._text.source.head()) < ARROW_PAYS_FROM
        arrow = None if is_small or request.exact or self.layout.frame else self.arrow_reader()
        if self._is_whole:
            follower, chunks, total = None, iter([self._head._replace(last=True)]), len(self._head.data)
        else:
            self._last_pass = follower = Follower(self.located)
            # A block of fewer rows than columns is slow to reduce.
            start = max(FIRST_SLICE, round(2 * len(request.numbers) * self._line_bytes))
            chunks = _with_short_start(self._text.chunks(self._chunk_size(request)), start)
            total = self._text.source.size or 0
        current, read = _Pass(self, request, arrow, follower), 0
        for chunk in self._within_cell_limit(chunks, request):
            read += len(chunk.data)
            yield Part(partial(current.read, chunk, current.next_turn()), min(1.0, read / total) if total else None)

    def arrow_reader(self) -> ArrowReader:
        from lsqfit.read.text_arrow import ArrowReader

        return ArrowReader(self.layout, self.conventions)

    def read_generally(self, pieces: Iterable[tuple[Layout, Chunk]], request: Request) -> Block:
        return read_block(self.name, pieces, self._names[self.layout.frame :], request, self.conventions)

    def _chunk_size(self, request: Request) -> int:
        styles = map(self.conventions.style, request.numbers)
        if (
            request.raw_cells
            or request.exact
            or not all(style.plain for style in styles if isinstance(style, NumberStyle))
        ):
            return 1 << 19  # their cells are held as text, at several times the size
        # Each block costs the square of its columns to carry back, so wide tables come in longer blocks.
        size = min(6 << 20, max(4_400_000, len(request.numbers) * 140_000), round(self._line_bytes * _BLOCK_ROWS))
        return size // 2 if request.labels else size  # groups and categories make several copies of a block

    def _refuse_uncalculated(self, used: Sequence[str]) -> None:
        last = math.inf if self._reads_all else self._found.last_line
        for row, place in self._text.sheet.uncalculated if self._text.sheet else ():
            if self._found.first_line <= row <= last and place < self.layout.width and self._names[place] in used:
                raise DataError(
                    f"{self.name}, row {row}, column {quoted(self._names[place])} holds a formula that was never "
                    "calculated. Open the workbook in a spreadsheet, recalculate it and save it."
                )

    def _within_cell_limit(self, chunks: Iterable[Chunk], request: Request) -> Iterator[Chunk]:
        """Short rows under a wide header hold far more cells than bytes."""
        columns = len(self._names) if request.raw_cells else len(request.numbers) + len(request.labels)
        for chunk in chunks:
            cells = chunk.lines * columns
            if cells > max(10 * _BLOCK_CELLS, _MOST_CELLS_A_BYTE * len(chunk.data)) and request.raw_cells:
                raise DataError(
                    f"{self.name}: its rows fill so few of the {columns:,} columns that writing them out is past the "
                    "limit. Remove the empty columns from the header."
                )
            is_dense = cells <= max(_BLOCK_CELLS, len(chunk.data))
            yield from [chunk] if is_dense else slices(chunk, len(chunk.data) * _BLOCK_CELLS // cells)

    def _extent(self, skipped: int) -> list[str]:
        """Which lines were read, if others were not."""
        tables = (self._last_pass and self._last_pass.tables) or [self._found]
        first, last, count = tables[0], tables[-1], self._last_pass.count if self._last_pass else 1
        if not (first.has_lines_left_out or last.has_lines_left_out or count > 1 or self.located.entry.number > 1):
            return [f"{counted(skipped, self.row_word)} skipped"] if skipped else []
        lines = f"{self.row_word}s {first.first_line} to {last.last_line if last.is_closed else 'the end'}"
        return [f"{count:,} tables in {lines}" if count > 1 else f"only {lines}"]

    def _first_rows(self) -> list[list[str]]:
        survey = self.layout.survey
        lines = (line for line in lines_from(self._head.data, 0, 0, survey.dialect.delimiter) if line.text)
        left_out = (LineKind.BLANK, LineKind.SUMMARY)
        return [
            survey.cells(line)
            for line in first_lines(lines)
            if survey.kind(line) not in left_out and not is_note(line.text)
        ]

    def _longer_sample(self) -> Samples:
        """The table's first few megabytes, if need be read again."""
        if self._has_seen_all:
            return self._sample
        head = self.located.head
        if not self.located.is_whole:
            head, again = Portion(self._found, [], []), Follower(self.located._replace(lines=0))
            for chunk in self._text.chunks(peek=True):
                for portion in again.split(chunk):
                    if portion.table is again.tables[0]:
                        head.extend(portion)
                if head.size >= _LONGER_SAMPLE:
                    break
        filled = [name for name, cells in self._sample.items() if cells]
        return dict.fromkeys(self._names, ()) | read_columns(self.name, [(self.layout, head.chunk())], filled)[1]

    def _kind(self, place: int) -> Kind:
        if place in self.layout.margins:
            return "margin"
        kind = self.conventions.kinds[self._names[place]]
        # A titled column that starts empty may fill later, so no default may overlook it.
        return "number" if kind == "empty" and self.layout.titles[place] and not self._has_seen_all else kind

    def _refuse_two_readings(self) -> None:
        table, title, first = self.layout.survey, self._found.title, self._found.first_line
        if self.layout.header.may_be_first_row:
            raise DataError(
                f"{self.name}, {self.row_word} {first}: {quoted(table.rows[0].text)} may number the columns, or be a "
                "row. Give --header or --no-header."
            )
        # One name above rows such as 1,5 may head one column of decimal commas, or be a title above two.
        if self.layout.header.titles or table.length == 1 or self._reading.delimiter or self._reading.decimal == ".":
            return
        if title is None or title.next_number != first or says_nothing(title.text, table.dialect):
            return
        if len(table.cells(title)) == 1 and all(is_number(row.text.strip()) for row in table.rows):
            raise DataError(
                f"{self.name}, line {first}: {quoted(table.rows[0].text)} may be one number or several. "
                f"For one column, give --decimal , or --delimiter ';'. For several, give --skip {first - 1}."
            )


class _Turn(NamedTuple):
    before: threading.Event  # set when the chunk before has been read
    own: threading.Event


_Pieces: TypeAlias = Sequence[tuple[FoundTable, Chunk]]  # rows, each with their table


class _Pass:
    """Threads parse the chunks at once, as if all lines were rows. In turn, they then find out whether that was so."""

    def __init__(
        self, table: TextTable, request: Request, arrow: ArrowReader | None, follower: Follower | None
    ) -> None:
        """Without a `follower`, the chunks are the head that was located, which is all rows."""
        self._table, self._request, self._arrow, self._follower = table, request, arrow, follower
        self._summaries: dict[FoundTable, Summaries] = {}  # of the tables that are still open
        self._left_out = 0  # summary rows that have been warned of
        self._latest = threading.Event()
        self._latest.set()

    def next_turn(self) -> _Turn:
        before, self._latest = self._latest, threading.Event()
        return _Turn(before, self._latest)

    def read(self, chunk: Chunk, turn: _Turn) -> Block:
        try:
            block, words = None, None
            if self._arrow and self._request.numbers and (not self._follower or self._follower.may_be_all_rows(chunk)):
                block = self._arrow.read(chunk, self._request)
                words = None if block is None else self._summary_words(chunk, block)
            turn.before.wait()
            portions, is_intact = self._split(chunk, block)
            is_whole = is_intact and portions[0].size == len(chunk.data)
            pieces = [(portion.table, chunk if is_whole else portion.chunk()) for portion in portions]
            if block is None or not is_intact:
                block, words = self._parsed(pieces), None
            elif not is_whole:  # comments have gone, and the words have moved
                words = None
            block = self._without_summaries(pieces, block, words, ends_head=chunk.last)
            return block._replace(notices=(*block.notices, *(each for part in portions for each in part.notices)))
        finally:
            turn.own.set()

    def _split(self, chunk: Chunk, block: Block | None) -> tuple[list[Portion], bool]:
        """The wanted tables' rows, and whether those are just what the `block` holds."""
        if self._follower is None:
            head = self._table.located.head
            notices = head.notices if chunk.last else []
            return [Portion(head.table, [(chunk.first_line, memoryview(chunk.data))], notices)], True
        finder = self._follower.finder
        fits = finder.table in self._follower.tables and finder.table.layout.is_read_like(self._table.layout)
        portions = self._follower.split(chunk, block if fits else None)
        return portions, fits and finder.is_intact and bool(portions)

    def _parsed(self, pieces: _Pieces) -> Block:
        if self._arrow and pieces and all(table.layout.is_read_like(self._table.layout) for table, _ in pieces):
            rows = Portion(
                pieces[0][0], [(each.first_line, memoryview(each.data)) for _, each in pieces if each.data], []
            )
            if (block := self._arrow.read(rows.chunk(), self._request)) is not None:
                return block
        return self._table.read_generally([(table.layout, chunk) for table, chunk in pieces], self._request)

    def _summary_words(self, chunk: Chunk, block: Block) -> Integers:
        """If every column has been read, and has no fault, such a word can only be among the labels."""
        if len({*block.numbers, *block.labels}) == self._table.layout.width and not block.faults:
            labels = "\n".join(chain.from_iterable(each.values for each in block.labels.values()))
            if not len(summary_words(labels.encode(errors="replace"))):
                return np.zeros(0, np.int64)
        return summary_words(chunk.data)

    def _without_summaries(self, pieces: _Pieces, block: Block, words: Integers | None, *, ends_head: bool) -> Block:
        """If there are any, the other rows are parsed again. `words` are those of the only piece, if they are known."""
        text, kept, notices = self._table.located.text, [], []
        for table, chunk in pieces:
            is_last = table.is_closed if self._follower else ends_head
            if table not in self._summaries:
                self._summaries[table] = Summaries(table.layout, self._request.numbers, text.reading.not_missing)
            summaries = self._summaries.pop(table) if is_last else self._summaries[table]
            own_words = self._summary_words(chunk, block) if words is None else words
            sifted = summaries.sift(chunk, block, own_words, is_last=is_last)
            kept += [(table, each) for each in sifted.rows_of(chunk)]
            for line in sorted(sifted.settled)[: MOST_NOTICES - self._left_out]:
                notices.append(
                    left_out_notice(text.source.name, line, self._left_out, is_summary=not is_note(line.text))
                )
                self._left_out += 1
        return (block if kept == pieces else self._parsed(kept))._replace(notices=tuple(notices))


def _cells_at(place: int, rows: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(row[place] for row in rows if place < len(row) and row[place])


def _with_short_start(chunks: Iterator[Chunk], size: int) -> Iterator[Chunk]:
    """The chunk with the header must be split before it is parsed, so the less of it the better."""
    first = next(chunks)
    if len(first.data) < 2 * size:
        return chain([first], chunks)
    start = next(slices(first, size))
    rest = Chunk(first.data[len(start.data) :], start.first_line + start.lines, first.lines - start.lines, first.last)
    return chain([start, rest] if rest.data else [start], chunks)
