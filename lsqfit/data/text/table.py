"""A text table: its columns, found from its head, and its chunks, each given to a reader."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from lsqfit.data.conventions import Conventions, Evidence, Samples
from lsqfit.data.source import Source
from lsqfit.data.table import Block, Column, Kind, Part, Request, unique_names
from lsqfit.data.text.chunks import Chunk, chunks, encoding_of
from lsqfit.data.text.doubts import doubts
from lsqfit.data.text.footer import without_footer
from lsqfit.data.text.layout import find_layout
from lsqfit.data.text.reader import GeneralReader
from lsqfit.errors import counted
from lsqfit.options import Reading
from lsqfit.results.base import Clock, Input

if TYPE_CHECKING:
    from lsqfit.data.text.arrow import ArrowReader

_ARROW_PAYS_FROM = 200_000  # bytes; below this, loading Arrow takes longer than reading without it
_BLOCK_ROWS = 130_000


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
        self._general = GeneralReader(self.name, layout, self.names, is_matrix=reading.matrix)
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
        from lsqfit.data.text.arrow import ArrowReader

        return ArrowReader(self.layout, self.names, self.conventions)

    def _read(self, chunk: Chunk, request: Request, arrow: ArrowReader | None) -> Block:
        chunk, notices = without_footer(chunk, self.layout, self.reading, self.name) if chunk.last else (chunk, ())
        block = (arrow and arrow.read(chunk, request)) or self.read_generally(chunk, request)
        return block._replace(notices=(*doubts(chunk, self.layout, self.name), *notices))

    def read_generally(self, chunk: Chunk, request: Request) -> Block:
        return self._general.read(chunk, request, self.conventions)

    def _head(self, skip: int) -> Chunk:
        return next(chunks(self._source.pieces(peek=True), self._encoding, self.name, skip))

    def _whole_head(self) -> Samples:
        if self.rows is not None and self.rows <= len(self.layout.sample) + self.layout.header.data_line:
            return self._by_column(self.layout.sample)
        head = self._head(self.layout.header.data_line - 1)
        head = without_footer(head, self.layout, self.reading, self.name)[0] if head.last else head
        return self._by_column(self._general.rows(head)[1])

    def _by_column(self, rows: list[list[str]]) -> Samples:
        return {name: [row[place] for row in rows] for place, name in enumerate(self.names)}

    def _kind(self, place: int, seen_all: bool) -> Kind:
        if place in self.layout.margins:
            return "margin"
        kind = self.conventions.kinds[self.names[place]]
        # A titled column that starts empty may fill later, so no default may overlook it.
        return "number" if kind == "empty" and self.layout.titles[place] and not seen_all else kind
