"""Files that we write. None replaces an input, and none changes until all of them are complete."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import IO, TypeAlias

from lsqfit.errors import DataError, UsageError

Path: TypeAlias = str | os.PathLike[str]
Destination: TypeAlias = Path | IO[bytes]


class Outputs:
    """In a `with` block, each file is written beside its place; leaving the block without an error moves them in."""

    def __init__(self, destinations: Iterable[Destination | None] = (), inputs: Sequence[str] = ()) -> None:
        self._drafts: dict[str, str | None] = {}  # each with its place, once it is complete
        self.reserve(destinations, inputs)

    def reserve(self, destinations: Iterable[Destination | None], inputs: Sequence[str] = ()) -> None:
        """Refuse, before any work is done, the names that must not or cannot be written."""
        paths = [os.fspath(each) for each in destinations if isinstance(each, str | os.PathLike)]
        read = set(filter(None, map(_identity, inputs)))
        for path in paths:
            if _identity(path) in read:
                raise UsageError(
                    f"{path} is an input, and will not be overwritten. Choose another name for the output."
                )
            if sum(os.path.realpath(path) == os.path.realpath(other) for other in paths) > 1:
                raise UsageError(f"{path} is given for two outputs. Give each its own name.")
            if path == "-" or os.path.isdir(path) or not os.path.isdir(os.path.dirname(os.path.realpath(path))):
                raise UsageError(f"Cannot write {path}: give the name of a file, in a folder that exists.")

    def __enter__(self) -> Outputs:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for draft, path in self._drafts.items():
            if path and failure in (None, BrokenPipeError):  # a reader that stops early, such as head, spoils no file
                os.replace(draft, path)
            else:
                with suppress(OSError):
                    os.remove(draft)

    def write(self, destination: Destination, content: Callable[[IO[bytes]], object]) -> None:
        if isinstance(destination, str | os.PathLike) and _identity(os.fspath(destination)) == (_identity(1) or "none"):
            destination = sys.stdout.buffer  # /dev/stdout, with a file behind it that must not be replaced
        if not isinstance(destination, str | os.PathLike):
            content(destination)
            return
        try:
            if os.path.exists(destination) and not os.path.isfile(destination):  # a FIFO or a device cannot be replaced
                with open(destination, "wb") as stream:
                    content(stream)
                return
            path = os.path.realpath(destination)
            draft = os.path.join(os.path.dirname(path), f".lsqfit-{os.urandom(6).hex()}")
            with open(draft, "xb") as stream:
                self._drafts[draft] = None
                if os.path.exists(path):
                    os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
                content(stream)
            self._drafts[draft] = path
        except BrokenPipeError:
            raise
        except OSError as error:
            raise DataError(f"Cannot write {os.fspath(destination)}: {error.strerror or error}.") from None


def _identity(path: str | int) -> tuple[int, int] | None:
    """The same for a file under any of its names, and as standard input."""
    try:
        status = os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(path)
    except (OSError, ValueError, AttributeError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
