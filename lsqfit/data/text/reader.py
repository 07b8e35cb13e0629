"""The general reader, which defines what the rows of a text table mean."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from lsqfit.data.conventions import Conventions
from lsqfit.data.table import Block, Labels, Request
from lsqfit.data.text.chunks import Chunk
from lsqfit.data.text.layout import Layout
from lsqfit.data.text.records import SPACES, filled_length, records, simple_rows, without_comment
from lsqfit.errors import DataError, counted, quoted

_SLICE = 1 << 18  # this much text is held as Python strings at a time


class GeneralReader:
    def __init__(self, name: str, layout: Layout, names: Sequence[str], *, is_matrix: bool) -> None:
        self._name, self._layout, self._names, self._is_matrix = name, layout, names, is_matrix
        self._index = {name: place for place, name in enumerate(names)}

    def read(self, chunk: Chunk, request: Request, conventions: Conventions) -> Block:
        wanted = self._names if request.echo else [*request.numbers, *request.labels]
        lines: list[int] = []
        columns: dict[str, list[str]] = {name: [] for name in wanted}
        for piece in _slices(chunk):
            numbers, rows = self.rows(piece)
            lines += numbers
            for name, cells in columns.items():
                place = self._index[name]
                cells += [row[place] for row in rows]
        for name in self._names if request.echo else request.labels:
            self._check_decoded(name, columns[name], lines)
        return Block.of(
            np.array(lines, np.int64),
            {name: conventions.read(name, columns[name], request) for name in request.numbers},
            {name: Labels.of(columns[name]) for name in request.labels},
            [conventions.with_points(name, columns[name]) for name in self._names] if request.echo else (),
        )

    def rows(self, chunk: Chunk) -> tuple[Sequence[int], list[list[str]]]:
        """Line numbers, and rows that have a cell for every column."""
        layout, text = self._layout, chunk.text()
        rows = simple_rows(text, layout.dialect)
        if (
            rows
            and set(map(len, rows)) == {layout.width}
            and all(map(any, rows))
            and layout.header.titles not in rows
            and "\ufeff" not in text
            and "\t" not in text.replace(layout.dialect.delimiter, "")
        ):
            return range(chunk.first_line, chunk.first_line + len(rows)), rows
        lines, rows = [], []
        raw_lines = text.split("\n") if layout.spans else []
        has_comments = "#" in text
        for line, cells in records(text, chunk.first_line, layout.dialect, self._name):
            cells = without_comment(cells, layout.width) if has_comments else cells
            if has_comments and layout.dialect.delimiter == SPACES and "#" in cells:
                cells = cells[: cells.index("#")]
            length = filled_length(cells)
            if length == 0 and not (self._is_matrix and len(cells) > 1):
                continue
            if length > layout.width or (len(cells) < layout.width and self._is_matrix):
                raise self._wrong_length(line, max(length, min(len(cells), layout.width)))
            if len(cells) < layout.width:
                cells = self._padded(cells, raw_lines[line - chunk.first_line] if layout.spans else "")
            # Files joined with cat repeat their header.
            if [cells[0].lstrip("\ufeff"), *cells[1:]] != layout.header.titles:
                lines.append(line)
                rows.append(cells)
        return lines, rows

    def _padded(self, cells: list[str], line: str) -> list[str]:
        """Cells are absent from the end of a short row, unless aligned columns show the gap to be elsewhere."""
        padded = [""] * self._layout.width
        tokens = [match.span() for match in re.finditer(r"\S+", line.expandtabs())][: len(cells)]
        places = [
            place
            for start, end in tokens
            for place, (left, right) in enumerate(self._layout.spans)
            if start < right and left < end
        ]
        aligned = len(places) == len(set(places)) == len(cells) and re.search(r"\s\s|\t", line)
        for place, cell in zip(places if aligned else range(len(cells)), cells, strict=True):
            padded[place] = cell
        return padded

    def _wrong_length(self, line: int, length: int) -> DataError:
        width = self._layout.width
        advice = (
            "Complete the row."
            if length < width
            else "Remove the extra cell, or quote a cell that holds the separator."
        )
        if length > width and self._layout.dialect.delimiter == ",":
            advice += " Decimal commas need another separator, or --decimal , if there is one column."
        if line == self._layout.header.data_line > 1:
            advice += f" If the lines above are only a title, give --skip {line - 1}."
        mismatch = f"has {counted(length, 'value')}, but the table has {counted(width, 'column')}"
        return DataError(f"{self._name}, line {line} {mismatch}. {advice}")

    def _check_decoded(self, name: str, cells: list[str], lines: list[int]) -> None:
        stray = re.compile("[\udc80-\udcff]").search
        if stray("".join(cells)):
            line = next(line for line, cell in zip(lines, cells, strict=True) if stray(cell))
            raise DataError(
                f"{self._name}, line {line}, column {quoted(name)} is not valid UTF-8. Give --encoding, such as cp1252."
            )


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
