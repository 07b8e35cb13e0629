"""Arrays that must be kept for a while: in memory while they are few, and then in a temporary file."""

import math
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, TypeAlias

import numpy as np

from lsqfit.errors import DataError
from lsqfit.linalg.arrays import Objects
from lsqfit.read.source import temporary_folder_errors
from lsqfit.read.table import Block, Part, Request

_IN_MEMORY = 24 << 20  # bytes
_PARSED_IN_MEMORY, _PARSED_ON_DISK = 4 << 20, 1 << 30  # bytes; input that needs more is parsed for each pass
_MOST_LABELS = 1000  # in a block; their texts stay in memory
Parts: TypeAlias = Iterable[tuple[int, Part]]  # each with the number of its table


class SpillFile:
    """It holds raw arrays. Unlike a batch in Arrow's format, any few rows of one can be read back alone."""

    def __init__(self, in_memory: int | None = None) -> None:
        self.held, self._in_memory, self._lock = 0, in_memory or _IN_MEMORY, threading.Lock()
        self._file: IO[bytes] | None = None

    def put(self, array: Objects) -> "Objects | Spilled":
        """Something that gives the array's rows back when it is sliced."""
        with self._lock:
            self.held += array.nbytes
            if self.held <= self._in_memory:
                return array
            with temporary_folder_errors():
                if self._file is None:
                    import tempfile

                    self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
                    weakref.finalize(self, _close, self._file)
                offset = self._file.seek(0, 2)
                self._file.write(np.ascontiguousarray(array).data)
                self._file.flush()
        return Spilled(self, offset, array.shape, array.dtype)

    def read_into(self, array: Objects, offset: int) -> Objects:
        with self._lock:
            assert self._file is not None
            self._file.seek(offset)
            self._file.readinto(array)  # type: ignore[attr-defined]
        return array


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # it would only try again to write to a full folder
        file.close()


class Spilled:
    def __init__(self, spill: SpillFile, offset: int, shape: tuple[int, ...], dtype: Any) -> None:
        self._spill, self._offset, self._shape, self._dtype = spill, offset, shape, dtype

    def __getitem__(self, rows: slice) -> Objects:
        start, stop, _ = rows.indices(self._shape[0])
        offset = self._offset + start * math.prod(self._shape[1:]) * self._dtype.itemsize
        return self._spill.read_into(np.empty((stop - start, *self._shape[1:]), self._dtype), offset)


class ParsedBlocks:
    """The blocks of one pass, kept as numbers, so that the passes after it need not parse the text again."""

    def __init__(self, request: Request) -> None:
        self.request, self._spill = request, SpillFile(_PARSED_IN_MEMORY)
        self._parts: dict[int, tuple[int, Part]] = {}  # by their order, as threads finish them
        self._count: int | None = None
        self._is_keeping = True

    def parts(self) -> Parts | None:
        """None unless the whole pass has been kept."""
        return [self._parts[order] for order in range(self._count)] if len(self._parts) == self._count else None

    def keeping(self, parts: Parts) -> Iterator[tuple[int, Part]]:
        order = -1
        for order, (number, part) in enumerate(parts):
            yield number, part._replace(read=self._keeper(order, number, part))
        self._count = order + 1

    def _keeper(self, order: int, number: int, part: Part) -> Callable[[], Block]:
        def read() -> Block:
            block = part.read()
            is_light = not block.literals and all(len(each.values) <= _MOST_LABELS for each in block.labels.values())
            if self._is_keeping and is_light and self._spill.held < _PARSED_ON_DISK:
                with suppress(DataError):  # a full disk costs only speed
                    self._parts[order] = number, part._replace(read=self._spilled(block))
            self._is_keeping &= order in self._parts
            return block

        return read

    def _spilled(self, block: Block) -> Callable[[], Block]:
        spilled, faults, notices = block.mapped(self._spill.put), block.faults, block.notices
        return lambda: spilled.take(slice(None))._replace(faults=faults, notices=notices)
