"""The parts of a report, as rich renderables. Users' text is never markup, and no number is ever cut."""

import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.style import Style

from lsqfit.render.numbers import encodable, printable

Section: TypeAlias = list[RenderableType]

_GAP = "  "
_BOLD, _DIM = Style(bold=True), Style(dim=True)


class Paragraph:
    """Text that wraps only between words or, in an equation, between terms."""

    def __init__(self, text: str = "", style: str = "", *, is_equation: bool = False) -> None:
        self._text, self._style, self._is_equation = text, style, is_equation

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        text, lines = encodable(printable(self._text), options.encoding), [""]
        # An equation that goes to a file or a pipe stays on one line, to be copied.
        words = (
            [text]
            if self._is_equation and not console.is_terminal
            else re.split(" (?=[-+] )" if self._is_equation else " ", text)
        )
        for word in words:
            if lines[-1] and cell_len(lines[-1]) + 1 + cell_len(word) > options.max_width:
                lines.append("    " * self._is_equation + word)
            else:
                lines[-1] += " " * bool(lines[-1]) + word
        for line in lines:
            yield Segment(line, Style.parse(self._style) if self._style else None)
            yield Segment.line()


class Grid:
    """A table. Columns that do not fit go on below, beside the `keys` columns again.

    rich's own Table would cut or fold numbers on a narrow terminal, and takes seconds over 10,000 rows.
    """

    def __init__(
        self,
        header: Sequence[str] | None,
        rows: Sequence[Sequence[str]],
        *,
        keys: int = 1,
        marked: int | None = None,
        wraps: bool = True,
    ) -> None:
        self._header, self._rows, self._keys, self._marked, self._wraps = header, rows, keys, marked, wraps

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        rows = [self._header, *self._rows] if self._header else self._rows
        columns = [
            _padded(cells, options.encoding, left=place < self._keys)
            for place, cells in enumerate(zip(*rows, strict=True))
        ]
        for number, band in enumerate(self._bands(columns, options.max_width)):
            lines = [_GAP.join(cells).rstrip() + "\n" for cells in zip(*band, strict=True)]
            if number:
                yield Segment.line()
            if self._header:
                yield Segment(lines.pop(0), _BOLD)
                yield Segment(encodable("─" * _width(band), options.encoding) + "\n", _DIM)
            for place, line in enumerate(lines):
                yield Segment(line, Style(bold=True, color="green") if place == self._marked else None)

    def _bands(self, columns: list[list[str]], width: int) -> list[list[list[str]]]:
        bands = [columns[: self._keys]]
        for column in columns[self._keys :]:
            if self._wraps and len(bands[-1]) > self._keys and _width([*bands[-1], column]) > width:
                bands.append(columns[: self._keys])
            bands[-1].append(column)
        return bands


class Facts:
    """Named figures, in as many columns as fit."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        self._pairs = pairs

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        half = -(-len(self._pairs) // 2)
        for parts in ([self._pairs[:half], [*self._pairs[half:], ("", "")][:half]], [self._pairs]):
            columns = [
                _padded(cells, options.encoding, left=True) for part in parts for cells in zip(*part, strict=True)
            ]
            if _width(columns) + len(_GAP) <= options.max_width:
                break
        for cells in zip(*columns, strict=True):
            for place in range(0, len(cells), 2):
                if cells[place].strip():
                    yield Segment(_GAP * 2 * bool(place) + cells[place] + _GAP, _DIM)
                    yield Segment(
                        cells[place + 1] if "".join(cells[place + 2 :]).strip() else cells[place + 1].rstrip()
                    )
            yield Segment.line()


def _padded(cells: Sequence[str], encoding: str, *, left: bool) -> list[str]:
    texts = [encodable(printable(cell), encoding) for cell in cells]
    lengths = [len(text) if text.isascii() else cell_len(text) for text in texts]
    width = max(lengths)
    return [
        text + " " * (width - length) if left else " " * (width - length) + text
        for text, length in zip(texts, lengths, strict=True)
    ]


def _width(columns: list[list[str]]) -> int:
    return sum(cell_len(column[0]) + len(_GAP) for column in columns) - len(_GAP)
