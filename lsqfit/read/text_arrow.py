"""Arrow as an accelerator. Whatever it refuses, or might read differently, is left to the general reader."""

from __future__ import annotations

import math
import re
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lsqfit.arrow import bytes_of, floats_of, joined_records, present, raw_values, strings
from lsqfit.linalg.arrays import Floats, Integers, Range
from lsqfit.read import dates
from lsqfit.read.conventions import Conventions
from lsqfit.read.layout import Layout
from lsqfit.read.lines import SPACES, Dialect, comment_starts
from lsqfit.read.numbers import NumberStyle
from lsqfit.read.source import CR, LF, MAX_LINE, QUOTE, Chunk, count, holds_pair
from lsqfit.read.table import Block, Cells, Labels, Request

_FLOATS, _TEXTS, _LABELS = pa.float64(), pa.string(), pa.dictionary(pa.int32(), pa.string())
_SPACE, _TAB, _UNIT_SEPARATOR = b" \t\x1f"
_PARSED_AT_ONCE = MAX_LINE + 2  # bytes; Arrow holds a copy of these, and the place of each cell


class ArrowReader:
    def __init__(self, layout: Layout, conventions: Conventions) -> None:
        self._layout, self._names, self._conventions = layout, layout.names, conventions
        self._decimal = conventions.decimal  # settled now, since that may take another look at the source
        # Looking for missing values costs up to a tenth of the time, so each list waits until a cell calls for it.
        self._gap_lists = [[], ["", "NA"], _null_values(conventions.missing)]
        self._gaps_met = 0  # the list in use; any thread may move it on, which changes only the speed

    def read(self, chunk: Chunk, request: Request) -> Block | None:
        try:
            return self._read(_Scan(chunk, self._layout), request)
        except (_RefusedError, pa.ArrowInvalid):
            return None

    def _read(self, scan: _Scan, request: Request) -> Block:
        try:
            columns = self._parse(scan, types := self._types(request))
        except pa.ArrowInvalid:
            # Our own grammar knows more dates, such as 24:00, and lets any cell of an optional column pass.
            as_text = {
                name
                for name, kind in types.items()
                if kind != _LABELS and (kind != _FLOATS or name not in request.numbers)
            }
            if all(types[name] == _TEXTS for name in as_text):
                raise
            columns = self._parse(scan, types | dict.fromkeys(as_text, _TEXTS))
        places = scan.lines(len(next(iter(columns.values()))))
        cells = {name: self._cells(name, columns[name], request) for name in request.numbers}
        if (request.raw_cells or types.get(self._names[-1]) == _LABELS) and scan.has_trailing_comment():
            raise _RefusedError
        labels = {name: _labels_from(columns[name]) for name in request.labels}
        optional = {name: self._optional(name, columns.get(name), len(places)) for name in request.optional}
        block = Block.of(places, cells, labels, optional, b"")
        if block.faults or any(scan.may_be_beyond_float64(*each) for each in block.ranges.values()):
            raise _RefusedError
        return block._replace(raw_cells=self._raw_cells(scan, len(places))) if request.raw_cells else block

    def _types(self, request: Request) -> dict[str, Any]:
        """What Arrow cannot convert comes as text, for our own grammar."""
        types = {}
        for name in (*request.numbers, *request.optional):
            if isinstance(style := self._conventions.settled_style(name), NumberStyle):
                types[name] = _FLOATS if style.plain else _TEXTS
            elif style:
                types[name] = pa.timestamp("ns", "UTC" if style.zoned else None) if style.format is None else _TEXTS
        return types | dict.fromkeys(request.labels, _LABELS)

    def _cells(self, name: str, column: Any, request: Request) -> Cells:
        conventions = self._conventions
        if column.type == _FLOATS:
            return conventions.without_codes(Cells(floats_of(column)))
        if column.type == _LABELS:
            return conventions.read_labels(name, _labels_from(column), request)
        if column.type == _TEXTS:
            return conventions.read(name, column, request)
        style = conventions.style(name)
        assert isinstance(style, dates.DateStyle)
        clock, missing = conventions.checked_clock(name, request), dates.missing_seconds(conventions.missing, style)
        return dates.elapsed(raw_values(column, np.int64), 1, present(column), clock, exact=False, missing=missing)

    def _optional(self, name: str, column: Any, rows: int) -> Floats:
        if self._conventions.settled_style(name) is None:
            return np.full(rows, np.nan)
        values = self._cells(name, column, self._conventions.optional_request(name)).values
        return values if math.isfinite(values.sum()) else np.where(np.isinf(values), np.nan, values)

    def _parse(self, scan: _Scan, types: dict[str, Any]) -> dict[str, Any]:
        cells = scan.first_row.count(scan.delimiter.encode()) + 1
        trailing = [f"\0{place}" for place in range(self._layout.width, cells)]
        gaps_met = self._gaps_met
        is_one_piece = scan.is_quoted or _LABELS in types.values()  # the labels of several pieces are slow to join
        try:
            parsed = pyarrow.csv.read_csv(
                pa.py_buffer(scan.data),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(scan.data) + 1 if is_one_piece else _PARSED_AT_ONCE,
                    column_names=[*self._names, *trailing],
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=scan.delimiter, quote_char=scan.is_quoted and '"', newlines_in_values=scan.is_quoted
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types | dict.fromkeys(trailing, _LABELS),
                    include_columns=[*types, *trailing],
                    null_values=self._gap_lists[gaps_met],
                    decimal_point=self._decimal,
                ),
                memory_pool=pa.system_memory_pool(),  # Arrow's own pool holds on to 20 MB more
            )
        except pa.ArrowInvalid:
            if gaps_met == len(self._gap_lists) - 1:
                raise
            self._gaps_met = max(self._gaps_met, gaps_met + 1)
            return self._parse(scan, types)
        if parsed.num_rows == 0:
            raise _RefusedError
        columns = parsed.combine_chunks().to_batches()[0].columns
        if any(any(_labels_from(column).values) for column in columns[len(types) :]):
            raise _RefusedError
        return dict(zip(types, columns, strict=False))

    def _raw_cells(self, scan: _Scan, rows: int) -> bytes:
        if scan.is_plain_csv(rows):
            return scan.data
        import pyarrow.compute as pc

        columns = self._parse(scan, dict.fromkeys(self._names, _TEXTS))
        for name, column in columns.items():
            columns[name] = column = pc.utf8_trim_whitespace(column)
            if self._decimal == "," and self._conventions.kinds[name] == "number":
                is_simple = pc.all(pc.match_substring_regex(column, r"^(-?\d+(,\d*)?|[^,.]*)$")).as_py()
                columns[name] = (
                    pc.replace_substring(column, ",", ".")
                    if is_simple
                    else strings(self._conventions.with_points(name, column.to_pylist()))
                )
        return joined_records(list(columns.values()))


def _labels_from(column: Any) -> Labels:
    """Of a dictionary of text that has no nulls."""
    texts, codes = column.dictionary.to_pylist(), raw_values(column.indices, np.int32)
    if _is_tidy(column.dictionary):
        return Labels(codes, texts)
    distinct = Labels.of(texts)
    return Labels(distinct.codes[codes], distinct.values)


def _is_tidy(texts: Any) -> bool:
    """Whether all are ASCII, without spaces at their ends. Tidying thousands one by one takes longer than parsing."""
    if not len(texts) or not texts.buffers()[2]:
        return False
    text, lengths = bytes_of(texts)
    ends, lengths = np.cumsum(lengths)[lengths > 0], lengths[lengths > 0]
    return bool((text < 128).all() and (text[ends - 1] > 32).all() and (text[ends - lengths] > 32).all())


@cache
def _null_values(missing: frozenset[str]) -> list[str]:
    """Arrow matches missing values before it trims spaces."""
    return [*missing, *(" " * spaces + text for spaces in range(1, 25) for text in missing if len(text) <= 3)]


class _RefusedError(Exception):
    """The general reader has to decide."""


class _Scan:
    """A chunk made fit for Arrow, and checks on its bytes for what Arrow would read differently."""

    def __init__(self, chunk: Chunk, layout: Layout) -> None:
        self._chunk, self._layout = chunk, layout
        self.data, self.delimiter = _without_comment_lines(chunk.data, layout.dialect), layout.dialect.delimiter
        self.is_quoted = b'"' in self.data
        if not self.data or not self.delimiter.isascii():
            raise _RefusedError
        if self.delimiter == SPACES:
            if self.is_quoted or b"#" in self.data or _UNIT_SEPARATOR in self.data or layout.dialect.joins:
                raise _RefusedError
            self.data, self.delimiter = _with_separators(self.data), chr(_UNIT_SEPARATOR)
        self._codes: Any = np.frombuffer(self.data, np.uint8)
        if self.is_quoted and (count(self.data, QUOTE) % 2 or self._has_quote_after_space()):
            raise _RefusedError

    @cached_property
    def first_row(self) -> bytes:
        """Without its quoted cells."""
        row = re.match(rb'[\r\n]*((?:"[^"]*"|[^\n"]+)*)', self.data)
        return re.sub(rb'"[^"]*"', b"", row[1]) if row else b""

    def lines(self, rows: int) -> Integers:
        """The line on which each of Arrow's records starts."""
        first = self._chunk.first_line
        if rows == self._chunk.lines:
            return np.arange(first, first + rows)
        starts = self._line_starts
        opens_record = (self._codes[starts] != LF) & (self._codes[starts] != CR)
        if self.is_quoted:
            quotes = np.flatnonzero(self._codes == QUOTE)
            closing = np.searchsorted(quotes, starts)
            inside = closing % 2 == 1
            ends = np.minimum(np.append(starts[1:], len(self.data))[inside], quotes[closing[inside]])
            separators = np.flatnonzero(self._codes == ord(self.delimiter))
            cells = 1 + np.searchsorted(separators, ends) - np.searchsorted(separators, starts[inside])
            # Quoted lines as wide as the table may be rows between stray quotes; a quoted comment is none.
            if (cells >= self._layout.width).any() or (inside.any() and self.data is not self._chunk.data):
                raise _RefusedError
            opens_record &= ~inside
        if np.count_nonzero(opens_record) != rows:
            raise _RefusedError
        return np.flatnonzero(opens_record) + first

    def may_be_beyond_float64(self, values: Floats, ends: Range) -> bool:
        """Arrow reads 1e400 as infinite, and 1e-400 as 0."""
        low, high = ends
        if not math.isfinite(high - low) and np.isinf(values).any():
            return True
        may_have_zeros = not (low > 0 or high < 0)
        return may_have_zeros and self._has_exponents and bool((values == 0).any()) and self._has_tiny_exponent

    @cached_property
    def _has_exponents(self) -> bool:
        return b"e" in self.data or b"E" in self.data

    @cached_property
    def _has_tiny_exponent(self) -> bool:
        codes = self._codes
        marks = np.flatnonzero((codes[:-4] | 32) == ord("e"))
        marks = marks[(codes[marks + 1] == ord("-")) & (codes[marks + 4] - ord("0") < 10)]
        return any(re.match(rb"-\d{3}", self.data[mark + 1 : mark + 5]) for mark in marks.tolist())

    def has_trailing_comment(self) -> bool:
        return b"#" in self.data and bool(re.search(rb"\d\s*#", self.data))

    def is_plain_csv(self, rows: int) -> bool:
        """Whether the lines are raw cells as they stand: between commas, and with nothing to trim or to unquote."""
        if self.delimiter != "," or rows != self._chunk.lines or self.first_row.count(b",") != self._layout.width - 1:
            return False
        return self.data.isascii() and not any(mark in self.data for mark in b' "\t\r')

    @cached_property
    def _line_starts(self) -> Integers:
        return np.concatenate(([0], np.flatnonzero(self._codes[:-1] == LF) + 1))

    def _has_quote_after_space(self) -> bool:
        """The csv module opens a quote after a cell's leading spaces, and Arrow does not."""
        codes = self._codes
        if not holds_pair(self.data, b' "'):
            return False
        before = codes[np.flatnonzero((codes[:-1] == _SPACE) & (codes[1:] == QUOTE)) - 1]
        return bool(((before == ord(self.delimiter)) | (before <= _SPACE)).any())


def _without_comment_lines(data: bytes, dialect: Dialect) -> bytes:
    """Empty each comment line, which keeps the line numbers."""
    starts = comment_starts(data, dialect)
    ends = [0, *(data.index(b"\n", start) for start in starts)]
    return b"".join([data[end:start] for end, start in zip(ends, [*starts, None], strict=True)]) if starts else data


def _with_separators(data: bytes) -> bytes:
    """Turn the first space after each cell into a separator. Arrow trims the others off numbers."""
    codes = np.frombuffer(data, np.uint8).copy()
    if _TAB in data:
        codes += (codes == _TAB).view(np.uint8) * np.uint8(_SPACE - _TAB)
    codes[1:] -= ((codes[1:] == _SPACE) & (codes[:-1] > _SPACE)).view(np.uint8)  # the separator is a space less one
    return bytes(codes.data)
