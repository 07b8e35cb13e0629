"""A report as lines of text. Users' text is never markup, and no number is ever cut.

rich's tables squeeze what is too wide, where ours go on below, and they take 60 µs a cell. So the lines are laid out
here, and rich colours them. A file or a pipe gets no colour, and so need not wait for rich to load.
"""

from __future__ import annotations

import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from lsqfit.show.layout import GAP, Facts, Grid, Paragraph, Part, Section, escape_for_terminal, screen_width

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderResult

Span: TypeAlias = tuple[str, str]  # some text, and its style as rich spells it

_LONG_LISTING, _WIDEST_PADDED = 400, 200  # among so many rows a wider cell sticks out, or it would widen them all
_NARROWEST_NAMES = 8
_OUR_SIGNS = "²χκ₁₂∞±"  # each takes one cell


def screen(*, stderr: bool = False) -> Console:
    from rich.console import Console

    class Screen(Console):
        def on_broken_pipe(self) -> None:
            """rich would end the process, with status 1."""
            raise BrokenPipeError

    return Screen(stderr=stderr, force_jupyter=False, width=screen_width())


class _Page(NamedTuple):
    width: int
    is_terminal: bool
    is_ascii: bool


class Report:
    """Sections, with a blank line between them."""

    def __init__(self, sections: Iterable[Section]) -> None:
        self._sections = [section for section in sections if section]

    def show(self) -> None:
        if sys.stdout.isatty() or os.environ.get("FORCE_COLOR"):
            screen().print(self, crop=False)
        else:
            sys.stdout.write(self.text(screen_width(), is_ascii=not sys.stdout.encoding.lower().startswith("utf")))

    def text(self, width: int, *, is_ascii: bool = False) -> str:
        return "".join(text for text, _ in self._spans(_Page(width, False, is_ascii)))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        from rich.segment import Segment

        for text, style in self._spans(_Page(options.max_width, console.is_terminal, options.ascii_only)):
            yield Segment(text, console.get_style(style) if style else None)

    def _spans(self, page: _Page) -> Iterator[Span]:
        for number, section in enumerate(self._sections):
            if number:
                yield "\n", ""
            for line in (line for part in section for line in _lines(part, page)):
                yield from _trimmed(line)
                yield "\n", ""


def _lines(part: Part, page: _Page) -> Iterator[list[Span]]:
    """What is wider than the page is given the room it needs."""
    if isinstance(part, Paragraph):
        text = escape_for_terminal(part.text)
        is_unbroken = len(text) <= page.width or (part.is_equation and not page.is_terminal)
        lines = (
            [text] if is_unbroken else textwrap.wrap(text, page.width, break_long_words=False, break_on_hyphens=False)
        )
        yield from ([(line, part.style)] for line in lines)
    elif isinstance(part, Facts):
        columns = [each.padded() for each in _fact_columns(part.pairs, page.width)]
        for cells in zip(*columns, strict=True):
            yield [(cell + " " * GAP, "" if place % 2 else "dim") for place, cell in enumerate(cells)]
    elif isinstance(part, Grid):
        for number, band in enumerate(_bands(part, page.width)):
            if number:
                yield []
            if part.header:
                yield [(title, "bold") for title in _rows(each._replace(cells=[each.title]) for each in band)]
                yield [(("-" if page.is_ascii else "─") * _width(band), "dim")]
            for place, row in enumerate(_rows(band)):
                yield [(row, "bold green" if place == part.marked else "")]
    else:
        from lsqfit.show.sketch import sketch

        yield from sketch(part, page.width, is_ascii=page.is_ascii)


def _trimmed(line: list[Span]) -> list[Span]:
    """Without the spaces that pad its end."""
    while line and not line[-1][0].strip():
        line.pop()
    return [*line[:-1], *((text.rstrip(), style) for text, style in line[-1:])]


def _length(text: str) -> int:
    """In a terminal's cells, of which some characters take two or none."""
    if all(sign.isascii() or sign in _OUR_SIGNS for sign in text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


class _GridColumn(NamedTuple):
    title: str
    cells: Sequence[str]
    width: int
    pad: Callable[[str, int], str]

    def padded(self) -> list[str]:
        if "".join(self.cells).isascii():
            return [self.pad(cell, self.width) for cell in self.cells]
        return [self.pad(cell, self.width + len(cell) - _length(cell)) for cell in self.cells]


def _column(title: str, cells: Sequence[str], pad: Callable[[str, int], str]) -> _GridColumn:
    title, joined = escape_for_terminal(title), "".join(cells)
    if not joined.isprintable():
        cells = list(map(escape_for_terminal, cells))
    widths = set(map(len if joined.isascii() else _length, cells))
    if len(cells) > _LONG_LISTING:
        widths = {each for each in widths if each <= _WIDEST_PADDED}
    return _GridColumn(title, cells, max({_length(title), *widths}), pad)


def _rows(columns: Iterable[_GridColumn]) -> Iterator[str]:
    return map((" " * GAP).join, zip(*(each.padded() for each in columns), strict=True))


def _bands(grid: Grid, width: int) -> list[list[_GridColumn]]:
    """The grid's columns, in as many tables as the width calls for."""
    cells = list(zip(*grid.rows, strict=True)) or [()] * len(grid.header or ())
    columns = [
        _column(title, each, str.ljust if place < grid.keys else str.rjust)
        for place, (title, each) in enumerate(zip(grid.header or [""] * len(cells), cells, strict=True))
    ]
    if grid.wraps and (whole := _in_one_piece(columns, grid, width)):
        return [whole]
    keys = columns[: grid.keys]
    starts = [place for place in range(len(keys), len(columns)) if place == len(keys) or place not in grid.bound]
    bands = [list(keys)]
    for start, end in zip(starts, [*starts[1:], len(columns)], strict=False):
        together = columns[start:end]
        if grid.wraps and len(bands[-1]) > len(keys) and _width([*bands[-1], *together]) > width:
            bands.append(list(keys))
        bands[-1] += together
    return bands


def _in_one_piece(columns: list[_GridColumn], grid: Grid, width: int) -> list[_GridColumn] | None:
    """Spare columns give way first. Then a name that is too long takes a line of its own, above its figures."""
    for count in range(len(grid.spare) + 1):
        kept = [each for place, each in enumerate(columns) if place not in grid.spare[:count]]
        if _width(kept) <= width:
            return kept
    names, figures = kept[0], kept[grid.keys :]
    if grid.keys > 1:  # several keys, such as the inputs of a prediction, make one name
        settings = ([f"{key.title}={cell}" for cell in key.cells] for key in kept[: grid.keys])
        names = names._replace(title="", cells=list(map(", ".join, zip(*settings, strict=True))))
    room = width - _width(figures) - GAP
    if not grid.keys or grid.marked is not None or room < max(_NARROWEST_NAMES, _length(names.title)):
        return None
    cells = [name if _length(name) <= room else f"{name}\n{' ' * room}" for name in names.cells]
    return [names._replace(cells=cells, width=room), *figures]


def _fact_columns(pairs: Sequence[tuple[str, str]], width: int) -> list[_GridColumn]:
    def columns(part: Sequence[tuple[str, str]], indent: str = "") -> list[_GridColumn]:
        names, values = [indent + name for name, _ in part], [value for _, value in part]
        return [_column("", names, str.ljust), _column("", values, str.ljust)]

    half = (len(pairs) + 1) // 2
    halves = columns(pairs[:half]) + columns([*pairs[half:], ("", "")][:half], " " * GAP)
    return halves if _width(halves) <= width else columns(pairs)


def _width(columns: Sequence[_GridColumn]) -> int:
    return sum(column.width + GAP for column in columns) - GAP
