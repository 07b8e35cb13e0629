"""Input rows with our columns after them, as CSV. Arrow does the work on each cell, outside the interpreter lock."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsqfit.render.machine import FORMULA_START, HARMLESS, csv_lines
from lsqfit.render.records import distinct_names
from lsqfit.results.predictions import Annotated

_ROWS_AT_A_TIME = 1 << 14


def csv_header(titles: Sequence[str], ours: Sequence[str]) -> bytes:
    return csv_lines([[*titles, *distinct_names(titles, ours)]]).encode(errors="replace")


def csv_block(block: Annotated) -> bytes:
    echo = [_guarded(column) for column in echoed(block)]
    comma, newline, nothing = _strings([",", "\n", ""])
    pieces = []
    for start in range(0, len(next(iter(block.columns.values()))), _ROWS_AT_A_TIME):
        rows = slice(start, start + _ROWS_AT_A_TIME)
        *ours, last = (_as_text(values[rows]) for values in block.columns.values())
        last = pc.binary_join_element_wise(last, nothing, newline, null_handling="replace")
        lines = pc.binary_join_element_wise(
            *(column[rows] for column in echo), *ours, last, comma, null_handling="replace"
        )
        pieces.append(_bytes_of(lines))
    return b"".join(pieces)


def echoed(block: Annotated) -> list[Any]:
    """The input's cells, with a row for each row of ours."""
    columns = [_strings(column) if isinstance(column, list) else column for column in block.echo]
    if block.rows is None:
        return columns
    rows = pa.Array.from_buffers(pa.int64(), len(block.rows), [None, pa.py_buffer(block.rows.astype(np.int64))])
    return [column.take(rows) for column in columns]


def _strings(texts: list[str]) -> Any:
    """`pa.array` and `pa.scalar` would import pandas."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def _as_text(values: Any) -> Any:
    if values.dtype == bool:
        bits = pa.py_buffer(np.packbits(values, bitorder="little"))
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, bits]).cast(pa.string())
    present = pa.py_buffer(np.packbits(np.isfinite(values), bitorder="little"))
    return pa.Array.from_buffers(pa.float64(), len(values), [present, pa.py_buffer(np.ascontiguousarray(values))]).cast(
        pa.string()
    )


def _bytes_of(column: Any) -> Any:
    offsets = np.frombuffer(column.buffers()[1], np.int32)[[column.offset, column.offset + len(column)]]
    return memoryview(column.buffers()[2] or b"")[offsets[0] : offsets[1]]


def _guarded(column: Any) -> Any:
    """Cells that a spreadsheet will not run, quoted where CSV needs it."""
    codes = np.frombuffer(_bytes_of(column), np.uint8) if len(column) else np.zeros(0, np.uint8)
    if not len(codes) or (codes.min() >= ord("-") and codes.max() <= ord("9")):  # only signs, points and digits
        minus = np.flatnonzero(codes == ord("-"))
        offsets = np.frombuffer(column.buffers()[1], np.int32)[column.offset : column.offset + len(column) + 1]
        starts = (offsets[:-1] - offsets[0])[offsets[1:] > offsets[:-1]]
        if len(minus) == np.count_nonzero(codes[starts] == ord("-")) and not (codes == ord("/")).any():
            return column
    apostrophe, quote, nothing = _strings(["'", '"', ""])
    runs = pc.match_substring_regex(column, FORMULA_START)
    if pc.any(runs).as_py():
        runs = pc.and_not(runs, pc.match_substring_regex(column, HARMLESS))
        column = pc.if_else(runs, pc.binary_join_element_wise(apostrophe, column, nothing), column)
    if np.isin(codes[codes <= ord(",")], list(b',"\r\n')).any():
        inside = pc.binary_join_element_wise(quote, pc.replace_substring(column, '"', '""'), quote, nothing)
        column = pc.if_else(pc.match_substring_regex(column, '[,"\r\n]'), inside, column)
    return column
