"""A matrix from a table, a Matrix Market or .npy file, or an array. No row is ever dropped."""

import io
import os
from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

import numpy as np

from lsqfit.data.dataset import Dataset
from lsqfit.data.source import Source
from lsqfit.data.table import Block, Request
from lsqfit.errors import DataError, quoted
from lsqfit.numerics.wide import Objects
from lsqfit.options import Reading
from lsqfit.results.base import Input

MAX_ENTRIES = 25_000_000  # of a matrix that is held in memory
MAX_MATRIX_COLUMNS = 5001


class Matrix:
    """`label` is what messages call a matrix that has no file."""

    def __init__(self, data: Any, reading: Reading, label: str) -> None:
        reading = reading._replace(matrix=True)
        if isinstance(data, str | os.PathLike):
            data = source = Source(os.fspath(data))
            label, head = source.name, source.head()
            if head.startswith(b"\x93NUMPY"):
                data = _from_npy(source)
            elif head[:30].lower().lstrip(b"\xef\xbb\xbf").startswith(b"%%matrixmarket"):
                data = _from_matrix_market(source)
        if not (isinstance(data, Source) or hasattr(data, "items")):
            data = {f"c{number}": values for number, values in enumerate(_as_matrix(data, label).T, 1)}
        self.name, self.dataset = label, Dataset(data, reading, label)
        columns = list(dropwhile(lambda each: each.kind == "empty" and not each.title, self.dataset.table().columns))
        has_row_names = len(columns) > 1 and columns[0].kind in ("text", "margin")
        self.columns = tuple(each.name for each in columns[has_row_names:])
        self._notes = ("row names left out",) * has_row_names
        check_size(label, 1, len(self.columns))

    @property
    def rows(self) -> int | None:
        """About how many, if that is known without reading on."""
        return self.dataset.table().rows

    def describe(self) -> Input:
        found = self.dataset.describe(Request(self.columns))
        return found._replace(notes=found.notes + self._notes)

    def blocks(self, *, exact: bool) -> Iterator[Block]:
        return filter(
            lambda block: len(block.places), self.dataset.map(Request(self.columns, exact=exact), self._whole)
        )

    def vector(self, *, exact: bool) -> Block:
        """All entries of a row or a column, under the name 'b'."""
        held, rows = [], 0
        for block in self.blocks(exact=exact):
            held.append(block)
            rows += len(block.places)
            if rows > 1 and len(self.columns) > 1:
                raise DataError(
                    f"{self.name} must be one row or one column, but has {len(self.columns)} columns and several rows."
                )
            check_size(self.name, rows, 1)
        whole = Block.joined(held)
        numbers, literals = (
            {"b": np.concatenate(list(part.values()))} if part else {} for part in (whole.numbers, whole.literals)
        )
        return Block(np.arange(len(numbers["b"])), numbers, literals)

    def _whole(self, block: Block) -> Block:
        holes = [
            (int(gaps.argmax()), name) for name, values in block.numbers.items() if (gaps := np.isnan(values)).any()
        ]
        if holes:
            row, name = min(holes, key=lambda hole: hole[0])
            fault = block.faults.get(name, {}).get(
                row, "a value is missing. A matrix needs every entry; write 0 for zero."
            )
            place = self.dataset.place([int(block.places[row])])
            raise DataError(f"{place}, column {quoted(name)}: {fault.partition(', or leave')[0].rstrip('.')}.")
        return block


def check_size(name: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_ENTRIES or columns > MAX_MATRIX_COLUMNS:
        raise DataError(
            f"{name} is too large: it reaches {rows:,} × {columns:,}, and the limits are {MAX_ENTRIES:,} entries in "
            f"memory and {MAX_MATRIX_COLUMNS - 1:,} unknowns. Only tables of up to 500 columns may have any length."
        )


def _as_matrix(data: Any, name: str) -> Objects:
    if hasattr(data, "toarray"):
        check_size(name, *data.shape)
        data = data.toarray()
    try:
        array = np.asarray(data)
    except ValueError:
        raise DataError(f"{name} has rows of different lengths.") from None
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "fiubOU":
        raise DataError(f"{name} must be a matrix of real numbers, but has shape {array.shape} and type {array.dtype}.")
    check_size(name, 1, array.size // len(array))
    return array.reshape(len(array), -1)


def _from_npy(source: Source) -> Any:
    stream = source.seekable()
    try:
        return np.load(stream, mmap_mode="r" if isinstance(stream, str) else None, allow_pickle=False)
    except Exception as error:  # numpy's header parser lets several kinds through
        raise DataError(f"{source.name} cannot be read as an array of numbers: {error}") from None


def _from_matrix_market(source: Source) -> Any:
    from scipy.io import mminfo, mmread

    try:
        rows, columns, entries, *_ = mminfo(io.BytesIO(source.head()))
        check_size(source.name, max(rows, -(-entries // max(columns, 1))), columns)
        if not rows * columns:
            raise ValueError("it has no rows or no columns.")
        return mmread(source.seekable())
    except (ValueError, OverflowError) as error:
        raise DataError(f"{source.name} cannot be read as Matrix Market: {error}") from None
