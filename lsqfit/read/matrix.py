"""A matrix from a table, a Matrix Market or .npy file, or an array. No row is ever dropped."""

import os
import re
import weakref
from collections.abc import Iterator
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import partial
from itertools import dropwhile
from typing import Any

import numpy as np

from lsqfit.errors import DataError
from lsqfit.linalg.arrays import Integers, Mask, Objects
from lsqfit.linalg.gram import MOST_GRAM_COLUMNS
from lsqfit.options import Reading
from lsqfit.read.dataset import Dataset, is_in_memory
from lsqfit.read.source import Source
from lsqfit.read.table import Block, Fault, Request
from lsqfit.results.base import Input

MAX_ENTRIES = 25_000_000  # of a matrix that is held in memory
MAX_MATRIX_COLUMNS = 5001
_HEADER = (
    rb"(?:\xef\xbb\xbf)?%%MatrixMarket[ \t]+matrix[ \t]+(coordinate|array)[ \t]+"
    rb"(real|double|(?:unsigned-)?integer|pattern)[ \t]+"
    rb"(general|symmetric|skew-symmetric)\s*?\n(?>(?:[ \t]*(?:%[^\n]*)?\r?\n)*)"
    rb"[ \t]*(\d{1,18})[ \t]+(\d{1,18})(?:[ \t]+(\d{1,18}))?\s*?(?:\n|$)"
)
_ALL_DIGITS = 2000  # enough for the sum of any numbers that we accept
_MIRROR = {"general": 0, "symmetric": 1, "skew-symmetric": -1}
_HOLE = Fault("a value is missing. A matrix needs every entry; write 0 for zero.")


class Matrix:
    """`label` is what messages call a matrix that has no file."""

    def __init__(self, data: Any, reading: Reading, label: str) -> None:
        reading = reading._replace(matrix=True)
        self._market: MatrixMarket | None = None
        if isinstance(data, str | os.PathLike):
            data = source = Source(os.fspath(data))
            label, head = source.name, b"" if source.is_folder else source.head()
            if head.startswith(b"\x93NUMPY"):
                data = _from_npy(source)
            elif _is_matrix_market(head):
                self._market = market = MatrixMarket(source)
                check_size(label, *market.shape)
                check_size(label, market.listed or 1, 1)
                data = market.read(reading, exact=False)
        if not (isinstance(data, Source) or is_in_memory(data)):
            data = _columns_of(data, label)
        self.name, self.dataset = label, Dataset(data, reading, label)
        # A sheet may have empty columns to the left of the matrix, and the first column may name the rows.
        columns = list(dropwhile(lambda each: each.kind == "empty" and not each.title, self.dataset.table().columns))
        entries = [each for each in columns if each.kind != "margin"]
        if len(entries) == len(columns) > 1 and self.dataset.table().conventions.holds_names(columns[0].name):
            del entries[0]
        self.columns = tuple(each.name for each in entries)
        self._notes = ("row names left out",) if len(entries) < len(columns) else ()
        if not self.columns:
            raise DataError(f"{label} has no columns of numbers.")
        check_size(label, 1, len(self.columns))

    @property
    def rows(self) -> int | None:
        """About how many, if that is known without reading on."""
        return self.dataset.table().rows

    def describe(self) -> Input:
        found = self.dataset.describe(Request(self.columns))
        return found._replace(notes=found.notes + self._notes)

    def blocks(self, *, exact: bool) -> Iterator[Block]:
        dataset = self.dataset
        if exact and self._market:
            decimals = self._market.read(dataset.reading, exact=True)
            dataset = Dataset(_columns_of(decimals, self.name), dataset.reading, self.name)
        blocks = dataset.map(Request(self.columns, exact=exact), partial(_without_holes, dataset))
        return (block for block in blocks if len(block.places))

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


def check_size(name: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_ENTRIES or columns > MAX_MATRIX_COLUMNS:
        raise DataError(
            f"{name} is too large: it reaches {rows:,} × {columns:,}, and the limits are {MAX_ENTRIES:,} entries in "
            f"memory and {MAX_MATRIX_COLUMNS - 1:,} unknowns. "
            f"Only tables of up to {MOST_GRAM_COLUMNS} columns may have any length."
        )


def _columns_of(data: Any, name: str) -> dict[str, Objects]:
    from lsqfit.read.frames import lossless_array

    if hasattr(data, "toarray"):
        check_size(name, *data.shape)
        data = data.toarray()
    try:
        array = lossless_array(np.asarray(data) if isinstance(data, np.matrix) else data)
    except ValueError:
        raise DataError(f"{name} has rows of different lengths.") from None
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "fiubOU":
        raise DataError(f"{name} must be a matrix of real numbers, but has shape {array.shape} and type {array.dtype}.")
    check_size(name, 1, array.size // len(array))
    return {f"c{number}": column for number, column in enumerate(array.reshape(len(array), -1).T, 1)}


def _from_npy(source: Source) -> Any:
    stream = source.seekable()
    try:
        return np.load(stream, mmap_mode="r" if isinstance(stream, str) else None, allow_pickle=False)
    except Exception as error:  # numpy's header parser lets several kinds through
        raise DataError(f"{source.name} cannot be read as an array of numbers: {error}") from None


def _is_matrix_market(head: bytes) -> bool:
    return b"%%matrixmarket" in head[:20].lower()


class MatrixMarket:
    """Knows the shape before anything is allocated. The entries go through our reader: scipy's takes 1.0D+03 for 1."""

    def __init__(self, source: Source) -> None:
        header = re.match(_HEADER, source.head(), re.IGNORECASE)
        if (
            header is None
            or (header[1].lower() == b"coordinate") != bool(header[6])
            or not int(header[4]) * int(header[5])
        ):
            raise DataError(f"{source.name}: the Matrix Market header must describe a real matrix, and give its size.")
        source.again = True  # it is read once more if its exact digits are needed
        weakref.finalize(self, source.close)
        self._source, self._skip = source, header[0].rstrip().count(b"\n") + 1
        self._is_pattern, self._mirror = header[2].lower() == b"pattern", _MIRROR[header[3].lower().decode()]
        self.shape, self.listed = (int(header[4]), int(header[5])), header[6] and int(header[6])
        if self._mirror and self.shape[0] != self.shape[1]:
            raise DataError(f"{source.name}: a symmetric Matrix Market matrix must be square.")

    def read(self, reading: Reading, *, exact: bool) -> Objects:
        """The matrix as floats or, if `exact`, as decimals with every digit that the file has."""
        matrix = np.zeros(self.shape, object if exact else float)
        if self.listed == 0:
            return matrix
        body = Dataset(self._source, reading._replace(skip=self._skip, delimiter=" ", header=False, decimal="."))
        request = Request(tuple(each.name for each in body.table().columns), exact=exact)
        entries = Block.joined(list(body.map(request, lambda block: _without_holes(body, block))))
        self._check_count(entries)
        rows, columns = self._array_positions() if self.listed is None else self._listed_positions(entries, body)
        last = request.numbers[-1]
        values: Objects = np.ones(len(rows), int) if self._is_pattern else entries.numbers[last]
        if exact and not self._is_pattern:
            texts = entries.literals[last]
            number = Fraction if any("/" in text for text in texts) else Decimal  # the two cannot be added
            values = np.array(list(map(number, texts)), object)
        mirrored = rows != columns
        with localcontext(prec=_ALL_DIGITS):
            np.add.at(matrix, (rows, columns), values)  # a position that is listed twice holds the sum
            if self._mirror:
                np.add.at(matrix, (columns[mirrored], rows[mirrored]), self._mirror * values[mirrored])
        return matrix

    def _check_count(self, entries: Block) -> None:
        rows, columns = self.shape
        if self.listed is not None:
            count, width = self.listed, 3 - self._is_pattern
        else:
            count, width = rows * (rows + self._mirror) // 2 if self._mirror else rows * columns, 1
        if (len(entries.places), len(entries.numbers)) != (count, width):
            raise DataError(
                f"{self._source.name}: the Matrix Market header promises {count:,} lines of {width}, "
                f"but there are {len(entries.places):,} of {len(entries.numbers)}."
            )

    def _array_positions(self) -> tuple[Integers, Integers]:
        """Column by column, and from the diagonal down if the rest is its mirror image."""
        height, width = self.shape
        if self._mirror:
            columns, rows = np.triu_indices(height, self._mirror < 0)
        else:
            columns, rows = np.divmod(np.arange(height * width), height)
        return rows, columns

    def _listed_positions(self, entries: Block, body: Dataset) -> tuple[Integers, Integers]:
        def refuse(faulty: Mask, complaint: str) -> None:
            if faulty.any():
                raise DataError(f"{body.place([int(entries.places[faulty.argmax()])])}: {complaint}")

        rows, columns, *values = entries.numbers.values()
        height, width = self.shape
        for index, size in ((rows, height), (columns, width)):
            is_outside = (index < 1) | (index > size) | (index % 1 != 0)
            refuse(is_outside, f"the position is not within the {height:,} × {width:,} matrix.")
        if self._mirror and (rows > columns).any():
            refuse(
                rows < columns,
                "a symmetric Matrix Market file lists one triangle, but this one has entries in both. "
                "Remove those above the diagonal, or write 'general' in the header.",
            )
        if self._mirror < 0 and values:
            refuse((rows == columns) & (values[0] != 0), "the diagonal of a skew-symmetric matrix must be 0.")
        return rows.astype(np.int64) - 1, columns.astype(np.int64) - 1


def _without_holes(dataset: Dataset, block: Block) -> Block:
    """The block, if it has a number in every cell."""
    holes = [(int(gaps.argmax()), name) for name, values in block.numbers.items() if (gaps := np.isnan(values)).any()]
    if holes:
        row, name = min(holes, key=lambda hole: hole[0])
        raise DataError(f"{dataset.cell(block, row, name)}: {block.faults.get(name, {}).get(row, _HOLE).complaint}")
    return block
