"""A text table, and the general reader that defines what its rows mean."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lsqfit.data.chunks import Chunk, chunks, encoding_of
from lsqfit.data.conventions import Conventions, Evidence, Samples
from lsqfit.data.doubts import doubts
from lsqfit.data.footer import without_footer
from lsqfit.data.layout import find_layout
from lsqfit.data.records import SPACES, filled_length, records, simple_rows, without_comment
from lsqfit.data.source import Source
from lsqfit.data.table import Block, Column, Kind, Labels, Part, Request, unique_names
from lsqfit.errors import DataError, counted, quoted
from lsqfit.options import Reading
from lsqfit.results.base import Clock, Input

if TYPE_CHECKING:
    from lsqfit.data.arrow import ArrowReader

_ARROW_PAYS_FROM = 200_000  # bytes; below this, loading Arrow takes longer than reading without it
_BLOCK_ROWS = 130_000
_SLICE = 1 << 18  # the general reader holds this much text as Python strings at a time


class TextTable:
    row_word = "line"

    def __init__(self, source: Source, reading: Reading) -> None:
        self.name, self.reading, self._source = source.name, reading, source
        self._encoding = reading.encoding or encoding_of(source.head(), self.name)
        head = self._head(reading.skip)
        self.layout = layout = find_layout(head, reading, self.name)
        self.rows = head.lines if head.last else None
        self._size = len(head.data) if head.last else math.inf
        self._line_bytes = max(4, len(head.data) / head.lines)
        titles = [" ".join(title.split()) for title in layout.titles]
        self.names = unique_names(titles)
        self.index = {name: place for place, name in enumerate(self.names)}
        samples = self._by_column(layout.sample)
        units = dict(zip(self.names, layout.header.units or (), strict=False))
        has_marks = bool(re.search(rb"[.,]\d", head.data))
        evidence = Evidence(samples, self._whole_head, head.last, has_marks, layout.dialect.delimiter, units)
        self.conventions = Conventions(self.name, evidence, reading)
        seen_all = head.last and head.lines <= len(layout.sample) + layout.header.data_line + 10
        other_rows = [*layout.header.others, layout.header.units or [], [layout.header.marked]]
        # A first row of words is reported as faulty data. Its words find their columns, so that the report is reached.
        other_rows += [row for row in layout.sample[:1] if all(row[place][:1].isalpha() for place in layout.numeric)]
        self.columns = tuple(
            Column(
                name,
                title,
                self._kind(place, seen_all),
                tuple(filter(None, (row[place] for row in other_rows if row[place:]))),
            )
            for place, (name, title) in enumerate(zip(self.names, titles, strict=True))
        )

    def describe(self, used: Sequence[str]) -> Input:
        header = self.layout.header
        skipped = header.line - 1
        notes = [f"{counted(skipped, 'line')} skipped"] if skipped else []
        notes += ["two header rows"] if header.others else []
        notes += ["units row skipped"] if header.units else []
        notes += [self._encoding] if self._encoding != "utf-8" else []
        return Input(
            (self.name,),
            self._encoding,
            self.layout.dialect.delimiter,
            self.conventions.decimal,
            bool(header.titles),
            skipped,
            notes=(*notes, *self.conventions.notes(used)),
        )

    def clock(self, name: str, unit: str) -> Clock:
        return self.conventions.clock(name, unit)

    def parts(self, request: Request) -> Iterator[Part]:
        styles = [self.conventions.style(name) for name in request.numbers]  # settled before the threads ask
        is_small = request.exact or self._size < _ARROW_PAYS_FROM
        arrow = None if is_small else self.arrow_reader()
        # Each block costs the square of its columns to carry back, so wide tables come in longer blocks.
        size = min(6 << 20, max(2_200_000, len(request.numbers) * 140_000), round(self._line_bytes * _BLOCK_ROWS))
        if request.echo or request.exact or not all(style.plain for style in styles):
            size = 3 << 17  # their cells are held as text, at several times the size
        read = 0
        for chunk in chunks(self._source.pieces(size), self._encoding, self.name, self.layout.header.data_line - 1):
            read += len(chunk.data)
            yield Part(
                partial(self._read, chunk, request, arrow), read / self._source.size if self._source.size else None
            )

    def arrow_reader(self) -> ArrowReader:
        from lsqfit.data.arrow import ArrowReader

        return ArrowReader(self.layout, self.names, self.conventions)

    def _read(self, chunk: Chunk, request: Request, arrow: ArrowReader | None) -> Block:
        chunk, notices = without_footer(chunk, self.layout, self.reading, self.name) if chunk.last else (chunk, ())
        block = (arrow and arrow.read(chunk, request)) or self.read_generally(chunk, request)
        return block._replace(notices=(*doubts(chunk, self.layout, self.name), *notices))

    def read_generally(self, chunk: Chunk, request: Request) -> Block:
        wanted = self.names if request.echo else [*request.numbers, *request.labels]
        lines: list[int] = []
        columns: dict[str, list[str]] = {name: [] for name in wanted}
        for piece in _slices(chunk):
            numbers, rows = self._rows(piece)
            lines += numbers
            for name, cells in columns.items():
                place = self.index[name]
                cells += [row[place] for row in rows]
        for name in self.names if request.echo else request.labels:
            self._check_decoded(name, columns[name], lines)
        return Block.of(
            np.array(lines, np.int64),
            {name: self.conventions.read(name, columns[name], request) for name in request.numbers},
            {name: Labels.of(columns[name]) for name in request.labels},
            [self.conventions.with_points(name, columns[name]) for name in self.names] if request.echo else (),
        )

    def _rows(self, chunk: Chunk) -> tuple[Sequence[int], list[list[str]]]:
        """Line numbers, and rows that have a cell for every column."""
        layout, text = self.layout, chunk.text()
        rows = simple_rows(text, layout.dialect)
        regular = rows and set(map(len, rows)) == {layout.width} and all(map(any, rows))
        if (
            rows
            and regular
            and layout.header.titles not in rows
            and "\ufeff" not in text
            and "\t" not in text.replace(layout.dialect.delimiter, "")
        ):
            return range(chunk.first_line, chunk.first_line + len(rows)), rows
        lines, rows = [], []
        raw_lines = text.split("\n") if layout.spans else []
        has_comments = "#" in text
        for line, cells in records(text, chunk.first_line, layout.dialect, self.name):
            cells = without_comment(cells, layout.width) if has_comments else cells
            if has_comments and layout.dialect.delimiter == SPACES and "#" in cells:
                cells = cells[: cells.index("#")]
            length = filled_length(cells)
            if length == 0 and not (self.reading.matrix and len(cells) > 1):
                continue
            if length > layout.width or (len(cells) < layout.width and self.reading.matrix):
                raise self._wrong_length(line, max(length, min(len(cells), layout.width)))
            if len(cells) < layout.width:
                cells = self._padded(cells, raw_lines[line - chunk.first_line] if layout.spans else "")
            if [
                cells[0].lstrip("\ufeff"),
                *cells[1:],
            ] != layout.header.titles:  # files joined with cat repeat their header
                lines.append(line)
                rows.append(cells)
        return lines, rows

    def _padded(self, cells: list[str], line: str) -> list[str]:
        """Cells are absent from the end of a short row, unless aligned columns show the gap to be elsewhere."""
        padded = [""] * self.layout.width
        tokens = [match.span() for match in re.finditer(r"\S+", line.expandtabs())][: len(cells)]
        places = [
            place
            for start, end in tokens
            for place, (left, right) in enumerate(self.layout.spans)
            if start < right and left < end
        ]
        aligned = len(places) == len(set(places)) == len(cells) and re.search(r"\s\s|\t", line)
        for place, cell in zip(places if aligned else range(len(cells)), cells, strict=True):
            padded[place] = cell
        return padded

    def _wrong_length(self, line: int, length: int) -> DataError:
        width = self.layout.width
        advice = (
            "Complete the row."
            if length < width
            else "Remove the extra cell, or quote a cell that holds the separator."
        )
        if length > width and self.layout.dialect.delimiter == ",":
            advice += " Decimal commas need another separator, or --decimal , if there is one column."
        if line == self.layout.header.data_line > 1:
            advice += f" If the lines above are only a title, give --skip {line - 1}."
        mismatch = f"has {counted(length, 'value')}, but the table has {counted(width, 'column')}"
        return DataError(f"{self.name}, line {line} {mismatch}. {advice}")

    def _check_decoded(self, name: str, cells: list[str], lines: list[int]) -> None:
        stray = re.compile("[\udc80-\udcff]").search
        if stray("".join(cells)):
            line = next(line for line, cell in zip(lines, cells, strict=True) if stray(cell))
            raise DataError(
                f"{self.name}, line {line}, column {quoted(name)} is not valid UTF-8. Give --encoding, such as cp1252."
            )

    def _head(self, skip: int) -> Chunk:
        return next(chunks(self._source.pieces(peek=True), self._encoding, self.name, skip))

    def _whole_head(self) -> Samples:
        if self.rows is not None and self.rows <= len(self.layout.sample) + self.layout.header.data_line:
            return self._by_column(self.layout.sample)
        head = self._head(self.layout.header.data_line - 1)
        head = without_footer(head, self.layout, self.reading, self.name)[0] if head.last else head
        return self._by_column(self._rows(head)[1])

    def _by_column(self, rows: list[list[str]]) -> Samples:
        return {name: [row[place] for row in rows] for place, name in enumerate(self.names)}

    def _kind(self, place: int, seen_all: bool) -> Kind:
        if place in self.layout.margins:
            return "margin"
        kind = self.conventions.kinds[self.names[place]]
        # A titled column that starts empty may fill later, so no default may overlook it.
        return "number" if kind == "empty" and self.layout.titles[place] and not seen_all else kind


def _slices(chunk: Chunk) -> Iterator[Chunk]:
    """Cut between lines, where no quote is open."""
    start, line = 0, chunk.first_line
    while start < len(chunk.data):
        end = chunk.data.find(b"\n", start + _SLICE) + 1 or len(chunk.data)
        while end < len(chunk.data) and chunk.data.count(b'"', start, end) % 2:
            quote = chunk.data.find(b'"', end)
            end = chunk.data.index(b"\n", quote) + 1 if quote >= 0 and end - start < 2 * _SLICE else len(chunk.data)
        lines = chunk.data.count(b"\n", start, end)
        yield Chunk(chunk.data[start:end], line, lines, last=False)
        start, line = end, line + lines
