"""Arrow as an accelerator. Whatever it refuses, or might read differently, is left to the general reader."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lsqfit.data import dates
from lsqfit.data.cells import NumberStyle
from lsqfit.data.chunks import CR, LF, QUOTE, Chunk, count
from lsqfit.data.records import SPACES
from lsqfit.data.table import Block, Cells, Labels, Request
from lsqfit.numerics.wide import Floats, Integers, Mask

if TYPE_CHECKING:
    from lsqfit.data.text import TextTable

_LABELS = pa.dictionary(pa.int32(), pa.string())
_UNIT_SEPARATOR = "\x1f"


class _RefusedError(Exception):
    """The general reader has to decide."""


def read_quickly(table: TextTable, chunk: Chunk, request: Request) -> Block | None:
    try:
        return _read(table, chunk, request)
    except (_RefusedError, pa.ArrowInvalid):
        return None


def _read(table: TextTable, chunk: Chunk, request: Request) -> Block:
    parser = _Parser(table, chunk)
    types = {name: _native_type(table, name) for name in request.numbers} | dict.fromkeys(request.labels, _LABELS)
    batch = parser.parse(types)
    places = parser.lines(batch.num_rows)
    labels = {name: labels_of(batch[name]) for name, kind in types.items() if kind == _LABELS}
    cells = {name: _cells(table, name, labels.get(name) or batch[name], request) for name in request.numbers}

    gaps = True
    for name, column in cells.items():
        low, high = column.values.min(), column.values.max()
        if np.isnan(low):
            low, high = np.fmin.reduce(column.values), np.fmax.reduce(column.values)
        else:
            gaps = False
        if column.faults or low == -np.inf or high == np.inf:
            raise _RefusedError
        if low <= 0 <= high and types[name] == pa.float64() and parser.may_underflow(column.values):
            raise _RefusedError
    if gaps:
        parser.refuse_blank_rows(np.logical_and.reduce([np.isnan(column.values) for column in cells.values()]))
    if (request.echo or table.names[-1] in labels) and b"#" in parser.data and re.search(rb"\d\s*#", parser.data):
        raise _RefusedError  # a trailing comment
    echo = _echo(table, parser) if request.echo else ()
    return Block.of(places, cells, {name: labels[name] for name in request.labels}, echo)


def _native_type(table: TextTable, name: str) -> Any:
    """What Arrow cannot convert comes as distinct texts, for our own grammar."""
    style = table.conventions.style(name)
    if isinstance(style, NumberStyle):
        return pa.float64() if style.plain else _LABELS
    return _LABELS if style.format else pa.timestamp("ns", "UTC" if style.zoned else None)


def _cells(table: TextTable, name: str, column: Any, request: Request) -> Cells:
    if isinstance(column, Labels):
        style = table.conventions.style(name)
        if isinstance(style, dates.DateStyle) and dates.is_time_only(style):
            return table.conventions.read(name, column.texts().tolist(), request)  # their order matters
        distinct = table.conventions.read(name, column.values, request)
        return distinct._replace(values=distinct.values[column.codes])
    if column.type == pa.float64():
        return table.conventions.without_codes(Cells(floats_of(column)))
    clock = table.conventions.checked_clock(name, request)
    ticks = raw_values(column, np.int64)
    if max(abs(clock.nanoseconds), -int(ticks.min()), int(ticks.max())) >= 2**62:
        raise _RefusedError  # the difference could overflow
    return dates.elapsed(ticks, 1, present(column), clock, exact=False)


def _echo(table: TextTable, parser: _Parser) -> Sequence[Any]:
    import pyarrow.compute as pc

    batch = parser.parse(dict.fromkeys(table.names, pa.string()))
    columns = list(batch.columns)
    if b" " in parser.data or b"\t" in parser.data or not parser.data.isascii():
        columns = list(map(pc.utf8_trim_whitespace, columns))
    for place, name in enumerate(table.names):
        if table.conventions.decimal == "," and table.conventions.kinds[name] == "number":
            plain = pc.all(pc.match_substring_regex(columns[place], r"^(-?\d+(,\d*)?|[^,.]*)$")).as_py()
            columns[place] = (
                pc.replace_substring(columns[place], ",", ".")
                if plain
                else table.echoed(name, columns[place].to_pylist())
            )
    return columns


class _Parser:
    """One chunk, made fit for Arrow."""

    def __init__(self, table: TextTable, chunk: Chunk) -> None:
        self._table, self._chunk = table, chunk
        self._delimiter = table.layout.dialect.delimiter
        self.data = self._without_comment_lines(chunk.data)
        self._quoted = b'"' in self.data
        if self._delimiter == SPACES:
            self.data, self._delimiter = self._spaces_as_separators(), _UNIT_SEPARATOR
        if not self._delimiter.isascii() or not self.data:
            raise _RefusedError
        if self._quoted:
            codes = self._codes()
            spaced = b" " in self.data and ((codes[:-1] == 32) & (codes[1:] == QUOTE)).any()
            # The csv module opens a quote after spaces, and Arrow does not.
            if count(self.data, QUOTE) % 2 or (
                spaced and re.search(rb'(?:^|[\n%b]) +"' % re.escape(self._delimiter.encode()), self.data)
            ):
                raise _RefusedError

    def parse(self, types: dict[str, Any]) -> Any:
        table = self._table
        first_row = re.match(rb'[\r\n]*((?:"[^"\n]*"|[^\n])*)', self.data)
        assert first_row
        length = re.sub(rb'"[^"]*"', b"", first_row[1]).count(self._delimiter.encode()) + 1
        trailing = [f"\0{place}" for place in range(table.layout.width, length)]
        padded = b" " in first_row[1] or b"\t" in first_row[1]
        parsed = pyarrow.csv.read_csv(
            pa.py_buffer(self.data),
            pyarrow.csv.ReadOptions(
                column_names=[*table.names, *trailing], use_threads=False, block_size=len(self.data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter, quote_char=self._quoted and '"', newlines_in_values=self._quoted
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types | dict.fromkeys(trailing, _LABELS),
                include_columns=[*types, *trailing],
                null_values=_null_values(table.conventions.missing, padded),
                decimal_point=table.conventions.decimal,
            ),
        )
        if parsed.num_rows == 0:
            raise _RefusedError
        batch = parsed.combine_chunks().to_batches()[0]
        if any(any(labels_of(batch[name]).values) for name in trailing):
            raise _RefusedError
        return batch.select(list(types)) if trailing else batch

    def lines(self, rows: int) -> Integers:
        """Arrow counts records. Where they are not the lines that hold something, a quote spans lines."""
        first = self._chunk.first_line
        if rows == self._chunk.lines:
            return np.arange(first, first + rows)
        starts = self._codes()[self._line_starts()]
        filled = np.flatnonzero((starts != LF) & (starts != CR))
        if len(filled) != rows:
            raise _RefusedError
        return filled + first

    def may_underflow(self, values: Floats) -> bool:
        """Arrow reads 1e-400 as 0."""
        has_exponents = b"e" in self.data or b"E" in self.data
        return (
            has_exponents
            and not values.all()
            and bool(re.search(rb"-0*[3-9]\d\d(?<=[eE]-\d\d\d)|[eE]-\d{4}", self.data))
        )

    def refuse_blank_rows(self, all_missing: Mask) -> None:
        """A row of bare separators is no row at all, but Arrow gives it as missing values."""
        if np.any(all_missing):
            codes, starts = self._codes(), self._line_starts()
            content = (codes > 32) & (codes != QUOTE) & (codes != ord(self._delimiter))
            has_cells = (codes[starts] != LF) & (codes[starts] != CR)
            if (has_cells & ~np.logical_or.reduceat(content, starts)).any():
                raise _RefusedError

    def _codes(self) -> Any:
        return np.frombuffer(self.data, np.uint8)

    def _line_starts(self) -> Integers:
        return np.concatenate(([0], np.flatnonzero(self._codes()[:-1] == LF) + 1))

    def _without_comment_lines(self, data: bytes) -> bytes:
        """Empty each comment line, which keeps the line numbers."""
        marks = [mark for mark in b"#%/" if mark in data]
        if not marks:
            return data
        codes = np.frombuffer(data, np.uint8)
        opening = np.logical_or.reduce([codes[1:] == mark for mark in marks]) & (codes[:-1] <= 32)
        comment = re.compile(self._table.layout.dialect.comment.encode())
        kept, end = [], 0
        for position in [0, *(np.flatnonzero(opening) + 1).tolist()]:
            start = data.rfind(b"\n", 0, position) + 1
            if start >= end and comment.match(data, start):
                kept.append(data[end:start])
                end = data.index(b"\n", start)
        return b"".join([*kept, data[end:]]) if kept else data

    def _spaces_as_separators(self) -> bytes:
        """Turn the first space after each cell into a separator. Arrow trims the others off numbers."""
        if (
            self._quoted
            or b"#" in self.data
            or _UNIT_SEPARATOR.encode() in self.data
            or self._table.layout.dialect.joins_times
        ):
            raise _RefusedError
        codes = self._codes().copy()
        if b"\t" in self.data:
            codes += (codes == 9).view(np.uint8) * np.uint8(32 - 9)
        codes[1:] -= ((codes[1:] == 32) & (codes[:-1] > 32)).view(np.uint8)  # the separator is 31
        return bytes(codes.data)


@cache
def _null_values(missing: frozenset[str], padded: bool) -> list[str]:
    """Arrow matches missing values before it trims spaces."""
    common = [text for text in missing if len(text) <= 3]
    return [*missing, *(" " * spaces + text for spaces in range(1, 25) for text in common if padded)]


def raw_values(column: Any, dtype: type) -> Any:
    # `to_numpy` would import pandas.
    return np.frombuffer(column.buffers()[1], dtype, len(column), column.offset * np.dtype(dtype).itemsize)


def present(column: Any) -> Mask:
    if not column.null_count:
        return np.ones(len(column), bool)
    bits = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
    return bits[column.offset : column.offset + len(column)].view(bool)


def floats_of(column: Any) -> Floats:
    values: Floats = raw_values(column, np.float64)
    return np.where(present(column), values, np.nan) if column.null_count else values


def labels_of(column: Any) -> Labels:
    distinct = Labels.of([text or "" for text in column.dictionary.to_pylist()])
    return Labels(distinct.codes[raw_values(column.indices, np.int32)], distinct.values)
