"""Arrow arrays to and from numpy and text, by their buffers. Arrow's own conversions would import pandas."""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.results.records import csv_quoted

ARROW_PAYS_FROM = 200_000  # bytes of text; below this, loading Arrow takes longer than reading without it
_BLOCKS_WITHOUT_ARROW = 20  # see `row_by_row`
_blocks_joined = count()


def raw_values(column: Any, dtype: DTypeLike) -> Any:
    """Without regard to nulls."""
    if not len(column):
        return np.empty(0, dtype)
    if np.dtype(dtype) == bool:
        return _bits(column, buffer=1)
    return np.frombuffer(column.buffers()[1], dtype, len(column), column.offset * np.dtype(dtype).itemsize)


def present(column: Any) -> Mask:
    return _bits(column, buffer=0) if column.null_count else np.ones(len(column), bool)


def _bits(column: Any, buffer: int) -> Mask:
    bits = np.unpackbits(np.frombuffer(column.buffers()[buffer], np.uint8), bitorder="little")
    return bits[column.offset : column.offset + len(column)].view(bool)


def floats_of(column: Any) -> Floats:
    values: Floats = raw_values(column, np.float64)
    return np.where(present(column), values, np.nan) if column.null_count else values


def bytes_of(column: Any) -> tuple[NDArray[np.uint8], Integers]:
    """A column of text, end to end, and the length of each cell."""
    _, offsets, text = column.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    return np.frombuffer(text or b"", np.uint8)[ends[0] : ends[-1]], np.diff(ends).astype(np.int64)


def strings(texts: Sequence[str]) -> Any:
    encoded = [text.encode(errors="replace") for text in texts]
    return cut_at(b"".join(encoded), np.cumsum([0, *map(len, encoded)])[:-1])


def cut_at(text: bytes | NDArray[np.uint8], starts: Integers | Sequence[int]) -> Any:
    """A column of text, with a cell from each of `starts` to the next."""
    return _array("string", len(starts), np.append(starts, len(text)).astype(np.int32), text)


def with_ones_for_digits(column: Any) -> Any:
    text, lengths = bytes_of(column)
    ones = text - (text - ord("1")) * (text - ord("0") < 10).view(np.uint8)
    return cut_at(ones, np.cumsum(lengths) - lengths)


def taken(column: Any, rows: Integers) -> Any:
    return column.take(_array("int64", len(rows), rows.astype(np.int64)))


def texts_at(cells: Any, rows: Integers) -> Sequence[str]:
    """From a sequence of text, or an Arrow array."""
    if len(rows) and not isinstance(cells, Sequence):
        return [text or "" for text in taken(cells, rows).to_pylist()]
    return [cells[row] for row in rows.tolist()]


def _array(kind: str, length: int, *buffers: Any) -> Any:
    import pyarrow as pa

    return pa.Array.from_buffers(pa.type_for_alias(kind), length, [None, *map(pa.py_buffer, buffers)])


class Pieces(NamedTuple):
    """Text with a piece from each of `starts` to the next. A row has the piece of its own number, or that in `rows`."""

    text: NDArray[np.uint8]
    starts: Integers
    rows: Integers | None = None


def row_by_row(columns: Sequence[Pieces]) -> NDArray[np.uint8]:
    """The first row's pieces end to end, then the second's, and so on.

    Arrow does this four times as fast as numpy, but its functions take 50 ms to load. So it takes over only once numpy
    has lost about that much.
    """
    return (_joined_by_numpy if next(_blocks_joined) < _BLOCKS_WITHOUT_ARROW else _joined_by_arrow)(columns)


def _joined_by_arrow(columns: Sequence[Pieces]) -> NDArray[np.uint8]:
    import pyarrow.compute as pc

    arrays = (
        cut_at(text, starts) if rows is None else taken(cut_at(text, starts), rows) for text, starts, rows in columns
    )
    return bytes_of(pc.binary_join_element_wise(*arrays, strings([""])[0]))[0]


def _joined_by_numpy(columns: Sequence[Pieces]) -> NDArray[np.uint8]:
    texts, lengths = zip(*map(_in_order_of_rows, columns), strict=True)
    numbers = np.arange(len(texts), dtype=np.min_scalar_type(len(texts)))
    owners = np.repeat(np.tile(numbers, len(lengths[0])), np.column_stack(lengths).ravel())  # each byte's column
    joined = np.empty(len(owners), np.uint8)
    for number, text in zip(numbers, texts, strict=True):
        joined[owners == number] = text
    return joined


def _in_order_of_rows(pieces: Pieces) -> tuple[NDArray[np.uint8], Integers]:
    """The text, and the length of each row's piece."""
    text, starts, rows = pieces
    lengths = np.diff(starts, append=len(text))
    if rows is None:
        return text, lengths
    lengths = lengths[rows]
    shifts = starts[rows] - (np.cumsum(lengths) - lengths)
    return text[np.arange(lengths.sum()) + np.repeat(shifts, lengths)], lengths


def joined_records(columns: Sequence[Any]) -> bytes:
    """As `csv_records`, in bulk."""
    import pyarrow.compute as pc

    comma, newline, nothing = strings([",", "\n", ""])
    lines = pc.binary_join_element_wise(*map(_quoted, columns), comma, null_handling="replace")
    return bytes_of(pc.binary_join_element_wise(lines, nothing, newline))[0].tobytes()


def _quoted(column: Any) -> Any:
    text = bytes_of(column)[0].tobytes()
    if not any(mark in text for mark in b',"\r\n'):
        return column
    distinct = column.dictionary_encode()
    return strings(csv_quoted(distinct.dictionary.to_pylist())).take(distinct.indices)
