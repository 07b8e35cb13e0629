"""The bytes of a file or a pipe, in pieces, as often as they are needed."""

import importlib
import io
import itertools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from lsqfit.errors import DataError

HEAD = 1 << 20  # the first piece, from which the layout is worked out
_LOOK_BACK = 1 << 13
_DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


class Source:
    """A path, or '-' for standard input. A pipe is spooled to a temporary file only if `again` is set."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = "standard input" if path == "-" else path
        stem, suffix = os.path.splitext(path.lower())
        self._decompressor = _DECOMPRESSORS.get(suffix)
        self.suffix = os.path.splitext(stem)[1] if self._decompressor else suffix
        self.is_file = path != "-" and os.path.isfile(path)
        self.size = os.path.getsize(path) if self.is_file and not self._decompressor else None
        self.again = False
        self._pipe: IO[bytes] | None = None
        self._spool: IO[bytes] = io.BytesIO()
        self._ended = False

    @staticmethod
    def of_bytes(name: str, data: bytes) -> "Source":
        source = Source("-")
        source.name, source._spool, source._ended = name, io.BytesIO(data), True
        return source

    def pieces(self, size: int = HEAD, *, peek: bool = False) -> Iterator[bytes]:
        """The head, then pieces of `size`. After a `peek`, a pipe can still be read from its start."""
        with self._reporting_errors():
            if self.is_file:
                with self._open() as stream:
                    yield stream.read(HEAD)
                    yield from _whole_lines(stream, size) if self.size else iter(lambda: stream.read(size), b"")
            else:
                position = 0
                while (
                    piece := self._read_pipe(position, size if position else HEAD, keep=peek or self.again)
                ) or not position:
                    yield piece
                    position += len(piece) or 1

    def head(self) -> bytes:
        return next(self.pieces(peek=True))

    @property
    def is_parquet(self) -> bool:
        return self.suffix in (".parquet", ".pq") or (not self.is_file and self.head().startswith(b"PAR1\x15"))

    def seekable(self) -> str | IO[bytes]:
        """For the formats whose libraries jump about in the file."""
        return self.path if self.size is not None else io.BytesIO(b"".join(self.pieces(peek=True)))

    def close(self) -> None:
        self._spool.close()
        if self._pipe is not None and self.path != "-":
            self._pipe.close()

    def _read_pipe(self, position: int, size: int, *, keep: bool) -> bytes:
        self._spool.seek(position)
        replayed = self._spool.read(size)
        if len(replayed) == size or self._ended:
            return replayed
        if self._pipe is None:
            self._pipe = self._open()
            _widen(self._pipe)
        fresh = self._pipe.read(size - len(replayed))
        self._ended = len(replayed) + len(fresh) < size
        if keep:
            if isinstance(self._spool, io.BytesIO) and self._spool.tell() > 2 * HEAD:
                import tempfile

                held, self._spool = self._spool.getvalue(), tempfile.TemporaryFile()  # noqa: SIM115 (see close)
                self._spool.write(held)
            self._spool.write(fresh)
        return replayed + fresh

    def _open(self) -> IO[bytes]:
        if self.path == "-":
            return sys.stdin.buffer if sys.stdin else io.BytesIO()
        stream: IO[bytes] = importlib.import_module(self._decompressor or "io").open(self.path, "rb")
        return stream

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataError(f"{self.name}: {error.strerror or error}. Check the path and the file.") from None
        except Exception as error:
            if not self._decompressor:
                raise
            # Each decompressor has error types of its own.
            raise DataError(f"{self.name} is damaged or cut short: {error}.") from None


def _whole_lines(stream: IO[bytes], size: int) -> Iterator[bytes]:
    """Pieces that stop at the last line end before each multiple of `size`, which spares the next step a copy."""
    start = stream.tell()
    for end in itertools.count(start + size, size):
        stream.seek(end - _LOOK_BACK)
        tail = stream.read(_LOOK_BACK)
        stop = end - len(tail.rpartition(b"\n")[2]) if len(tail) == _LOOK_BACK and b"\n" in tail else end
        stream.seek(start)
        if not (piece := stream.read(stop - start)):
            return
        start += len(piece)
        yield piece


def _widen(pipe: IO[bytes]) -> None:
    """Linux pipes hold 64 KB by default, which makes writer and reader wait on each other."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe.fileno(), fcntl.F_SETPIPE_SZ, HEAD)
