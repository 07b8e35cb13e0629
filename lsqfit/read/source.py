"""The bytes of a file or a pipe, as often as they are needed, and those bytes in chunks of whole lines."""

import codecs
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import IO, Any, NamedTuple

import numpy as np

from lsqfit.errors import DataError

HEAD = 1 << 20  # the size of the first piece
MAX_EXPANDED = 256 << 20  # bytes of a compressed file that must be held in memory
_LOOK_BACK = 1 << 13
_COMPRESSED = (".gz", ".bz2", ".xz")
_READ_SIZE = 1 << 16
MAX_LINE = 1 << 20
_FOOTER_ROOM = 1 << 16
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_LONGEST_QUOTE = 1 << 18  # how far back from a cut the opening of a quote is sought
_FEW_BYTES, _CACHED = 1 << 12, 1 << 19
LF, CR, QUOTE = b'\n\r"'


class Source:
    """A path, or '-' for standard input. A pipe is kept, in a temporary file, only if `again` is set."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = "standard input" if path == "-" else path
        stem, suffix = os.path.splitext(path.lower())
        self._is_compressed = suffix in _COMPRESSED
        self.suffix = os.path.splitext(stem)[1] if self._is_compressed else suffix
        self._is_file = path != "-" and os.path.isfile(path)
        self.is_folder = path != "-" and os.path.isdir(path)
        self.can_reopen = self._is_file or self.is_folder  # by its path: later, or in another process
        self.size = os.path.getsize(path) if self._is_file and not self._is_compressed else None
        self.again = False
        self._pipe: IO[bytes] | None = None
        self._kept: IO[bytes] | None = None  # the start of the pipe
        self._taken = 0  # bytes read from the pipe, whether kept or not
        self._has_ended = False

    @staticmethod
    def of_bytes(name: str, data: bytes) -> "Source":
        source = Source("-")
        source.name, source._kept, source._taken, source._has_ended = name, io.BytesIO(data), len(data), True
        return source

    def pieces(self, size: int = HEAD, *, peek: bool = False) -> Iterator[bytes]:
        """The head, then pieces of up to `size`. After a `peek`, a pipe can still be read from its start."""
        sizes = _growing(size)
        with self._reporting_errors():
            if self._is_file:
                with self._open() as stream:
                    yield stream.read(HEAD)
                    yield from _whole_lines(stream, sizes) if self.size else takewhile(bool, map(stream.read, sizes))
                return
            piece = self._read_pipe(0, HEAD, keep=True)
            yield piece
            position = len(piece)
            while piece := self._read_pipe(position, next(sizes), keep=peek or self.again):
                yield piece
                position += len(piece)

    def head(self) -> bytes:
        return next(self.pieces(peek=True))

    @property
    def is_parquet(self) -> bool:
        is_named = self.is_folder or self.suffix in (".parquet", ".pq")
        return is_named or (not self._is_file and self.head().startswith(b"PAR1\x15"))

    def seekable(self) -> str | IO[bytes]:
        """For the formats whose libraries jump about in the file."""
        if self.size is not None:
            return self.path
        whole = io.BytesIO()
        for piece in self.pieces(peek=True):
            whole.write(piece)
            if self._is_compressed and whole.tell() > MAX_EXPANDED:
                raise DataError(f"{self.name} expands beyond the limit of {MAX_EXPANDED >> 20} MB. Unpack it first.")
        whole.seek(0)
        return whole

    def close(self) -> None:
        if self._kept is not None:
            with suppress(OSError):  # it would only try again to write to a full folder
                self._kept.close()
        if self._pipe is not None and self.path != "-":
            self._pipe.close()

    def _read_pipe(self, position: int, size: int, *, keep: bool) -> bytes:
        """What was kept from `position` on, and then what is new."""
        if self._kept is None:
            from tempfile import SpooledTemporaryFile

            self._pipe = self._open()
            _widen(self._pipe)
            self._kept = SpooledTemporaryFile(4 * HEAD)  # noqa: SIM115 (see close)
        self._kept.seek(position)
        old = self._kept.read(size)
        if len(old) == size:
            return old
        if position + len(old) < self._taken:
            raise RuntimeError(
                f"{self.name} is read a second time, but was not kept: call expect_another_pass() first."
            )
        new = b"" if self._has_ended or self._pipe is None else self._pipe.read(size - len(old))
        self._taken += len(new)
        self._has_ended = len(old) + len(new) < size
        if keep:
            with temporary_folder_errors():
                self._kept.write(new)
                self._kept.flush()
        return old + new

    def _open(self) -> IO[bytes]:
        if self.path == "-":
            return sys.stdin.buffer if sys.stdin else io.BytesIO()
        return _decompressed(self.path) if self._is_compressed else open(self.path, "rb")

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, DataError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.strerror:
                raise DataError(f"{self.name}: {error.strerror}. Check the path and the file.") from None
            if not self._is_compressed:
                raise
            # Each decompressor has error types of its own.
            raise DataError(f"{self.name} is damaged or cut short: {error}.") from None


@contextmanager
def temporary_folder_errors() -> Iterator[None]:
    """A write to a temporary file fails for the folder's sake, and not for the input's."""
    try:
        yield
    except OSError as error:
        import tempfile

        folder = f"The temporary folder {tempfile.tempdir}" if tempfile.tempdir else "The temporary folder"
        raise DataError(
            f"{folder} cannot hold the rows that are needed again: {error.strerror}. "
            "Free some room there, or name another folder in TMPDIR."
        ) from None


def _growing(most: int) -> Iterator[int]:
    """The sizes of pieces. Each has a fixed cost, but a short input needs several to keep the cores busy."""
    done = HEAD
    while True:
        yield (size := min(most, max(2 * HEAD, done // 3)))
        done += size


def _whole_lines(stream: IO[bytes], sizes: Iterable[int]) -> Iterator[bytes]:
    """Pieces that stop at the last line end before a pipe's would, which spares the next step a copy."""
    start = end = stream.tell()
    for size in sizes:
        end += size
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

        with suppress(OSError, AttributeError):  # a Python that was built for old systems lacks the name
            fcntl.fcntl(pipe.fileno(), fcntl.F_SETPIPE_SZ, HEAD)


def _decompressed(path: str) -> IO[bytes]:
    stream: Any
    if path.lower().endswith(".gz"):
        import gzip

        stream = gzip.GzipFile(path)
    elif path.lower().endswith(".bz2"):
        import bz2

        stream = _Streams(path, bz2.BZ2Decompressor)
    else:
        import lzma

        stream = _Streams(path, lzma.LZMADecompressor)
    return io.BufferedReader(stream)


class _Streams(io.RawIOBase):
    """Compressed streams that stand end to end, perhaps with zero bytes between them.

    bz2.open and lzma.open take both such padding and a damaged later stream for the end of the file, and so would
    lose rows in silence.
    """

    def __init__(self, path: str, new_decompressor: Callable[[], Any]) -> None:
        self._new_decompressor, self._decompressor = new_decompressor, new_decompressor()
        self._file = open(path, "rb")  # noqa: SIM115 (see close)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._decompressor.eof:
                if not (packed := self._next_stream()):
                    return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (packed := self._file.read(_READ_SIZE)):
                raise EOFError("it ends in the middle of a stream")
            if data := self._decompressor.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()

    def _next_stream(self) -> bytes:
        """Its first bytes, or none if only padding is left."""
        packed: bytes = self._decompressor.unused_data.lstrip(b"\0")
        while not packed and (more := self._file.read(_READ_SIZE)):
            packed = more.lstrip(b"\0")
        return packed


class Chunk(NamedTuple):
    data: bytes  # lines that end in LF or CRLF
    first_line: int
    lines: int
    last: bool

    def text(self) -> str:
        # Stray bytes matter only if they turn up in a column that is used.
        return self.data.decode(errors="surrogateescape")


def encoding_of(head: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    if len(head) == HEAD:  # it may stop in the middle of a character
        end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1 or len(head)
        head = head[: end - end % 2]
    # Its scores are made for prose, and misjudge tables. With these settings it goes by what decodes.
    found = from_bytes(
        head, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=100, preemptive_behaviour=False
    ).best()
    if found is None:
        raise not_text(name)
    return codecs.lookup(found.encoding).name


def not_text(name: str) -> DataError:
    return DataError(
        f"{name} is not text in UTF-8, UTF-16 or Windows-1252. For other text, give --encoding (utf-16-le if it "
        "is UTF-16 without a byte-order mark). A workbook, Parquet or compressed file needs its usual file extension."
    )


def chunks(pieces: Iterator[bytes], encoding: str, name: str, skip: int) -> Iterator[Chunk]:
    """Leave out the first `skip` lines. The last chunk is long enough to hold any footer."""
    if encoding != "utf-8":
        pieces = (text.encode(errors="surrogatepass") for text in codecs.iterdecode(pieces, encoding))
    line, pending = 1, b""
    try:
        piece = next(pieces, b"").removeprefix(codecs.BOM_UTF8)
        while True:
            following = next(pieces, b"")
            while following and len(following) < _FOOTER_ROOM:
                piece, following = piece + following, next(pieces, b"")
            cut = _end_of_chunk(pending, piece) if following else len(piece)
            if following and len(piece) - cut + (0 if cut else len(pending)) > MAX_LINE:
                place = line + piece.count(b"\n")
                raise DataError(f"{name}, line {place} is longer than the limit of 1 MB. Is this a table?")
            if cut or not following:
                is_whole = cut == len(piece) and not pending
                data, lines = _with_plain_line_ends(piece if is_whole else b"".join((pending, memoryview(piece)[:cut])))
                dropped = min(lines, max(0, skip + 1 - line))
                if dropped < lines or not following:
                    kept = data.split(b"\n", dropped)[-1] if dropped else data
                    yield Chunk(kept, line + dropped, lines - dropped, last=not following)
                line, pending = line + lines, b""
            if not following:
                return
            pending, piece = pending + piece[cut:], following
    except UnicodeError:
        raise DataError(f"{name}, from line {line} on, is not valid {encoding}. Give the right --encoding.") from None


def slices(chunk: Chunk, size: int) -> Iterator[Chunk]:
    """Pieces of about `size` bytes, cut between lines where no quote is open."""
    data, start, line = chunk.data, 0, chunk.first_line
    while True:
        stop = data.find(b"\n", start + size) + 1 or len(data)
        end = (stop < len(data) and record_end(data, start, stop)) or len(data)
        lines = count(memoryview(data)[start:end], LF)
        yield Chunk(data[start:end], line, lines, chunk.last and end == len(data))
        if end == len(data):
            return
        start, line = end, line + lines


def count(data: bytes | memoryview, byte: int) -> int:
    """Ten times as fast as bytes.count, and without the interpreter lock."""
    if len(data) < _FEW_BYTES:
        return bytes(data).count(byte)
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[start : start + _CACHED] == byte)) for start in range(0, len(codes), _CACHED))


def holds_pair(data: bytes, pair: bytes) -> bool:
    """Whether these two bytes stand together anywhere. Several times as fast as `in`, where the first is common."""
    if len(data) < _FEW_BYTES:
        return pair in data
    if not all(byte in data for byte in pair):
        return False
    views = (np.frombuffer(data, "<u2", (len(data) - shift) // 2, shift) for shift in (0, 1))
    return any((view == int.from_bytes(pair, "little")).any() for view in views)


def record_end(data: bytes, start: int, stop: int, newline: bytes = b"\n", quotes: int = 0) -> int:
    """The end of the last line before `stop` that leaves no quote open, or 0. `quotes` stand before `start`."""
    end = data.rfind(newline, start, stop) + 1
    nearest = end - _LONGEST_QUOTE
    if quotes or data.find(b'"', start, end) >= 0:
        quotes += count(memoryview(data)[start:end], QUOTE)
        while quotes % 2 and end > max(start, nearest):
            earlier = data.rfind(newline, start, max(start, data.rfind(b'"', start, end))) + 1
            quotes, end = quotes - data.count(b'"', max(start, earlier), end), earlier
        if quotes % 2 or end <= nearest:
            return 0
    return end


def _end_of_chunk(pending: bytes, piece: bytes) -> int:
    """A stray quote can only cost us a shorter chunk."""
    newline = b"\n" if piece.rfind(b"\n", -_FOOTER_ROOM) >= 0 or b"\r" not in piece else b"\r"
    last = piece.rfind(newline, 0, len(piece) - (newline == b"\r")) + 1
    cut = record_end(piece, 0, last, newline, pending.count(b'"')) or last
    return cut + (piece[cut - 1 : cut + 1] == b"\r\n")


def _with_plain_line_ends(data: bytes) -> tuple[bytes, int]:
    if data and data[-1] not in b"\r\n":
        data += b"\n"
    if b"\r" in data:
        codes = np.frombuffer(data, np.uint8)
        if data[-1] == CR or ((codes[:-1] == CR) & (codes[1:] != LF)).any():
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\n" in data else data.replace(b"\r", b"\n")
    return data, count(data, LF)
