"""The parts of a report, as lines of styled text. Users' text is never markup, and no number is ever cut."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from lsqfit.render.numbers import encodable, printable

_GAP = "  "


class Page(NamedTuple):
    width: int
    encoding: str = "utf-8"
    is_terminal: bool = False

    def fitted(self, text: str) -> str:
        return encodable(printable(text), self.encoding)


Line: TypeAlias = list[tuple[str, str]]  # pieces of text, each with its rich style


class Part(Protocol):
    def lines(self, page: Page) -> Iterator[Line]: ...


Section: TypeAlias = list[Part]


class Paragraph(NamedTuple):
    """Text that wraps only between words or, in an equation, between terms."""

    text: str = ""
    style: str = ""
    is_equation: bool = False

    def lines(self, page: Page) -> Iterator[Line]:
        text = page.fitted(self.text)
        words = re.split(" (?=[-+] )" if self.is_equation else " ", text)
        # An equation that goes to a file or a pipe stays on one line, to be copied.
        line, *rest = [text] if self.is_equation and not page.is_terminal else words
        for word in rest:
            if _length(line) + 1 + _length(word) > page.width:
                yield [(line, self.style)]
                line = "    " * self.is_equation + word
            else:
                line += " " + word
        yield [(line, self.style)]


class Grid(NamedTuple):
    """A table. Columns that do not fit go on below, beside the `keys` columns again.

    rich's own Table would cut or fold numbers on a narrow terminal, and takes seconds over 10,000 rows.
    """

    header: Sequence[str] | None
    rows: Sequence[Sequence[str]]
    keys: int = 1
    marked: int | None = None
    wraps: bool = True

    def lines(self, page: Page) -> Iterator[Line]:
        rows = [self.header, *self.rows] if self.header else self.rows
        columns = [_padded(cells, page, left=place < self.keys) for place, cells in enumerate(zip(*rows, strict=True))]
        for number, band in enumerate(self._bands(columns, page.width)):
            texts = [_GAP.join(cells).rstrip() for cells in zip(*band, strict=True)]
            if number:
                yield []
            if self.header:
                yield [(texts.pop(0), "bold")]
                yield [(page.fitted("─" * _width(band)), "dim")]
            for place, text in enumerate(texts):
                yield [(text, "bold green" if place == self.marked else "")]

    def _bands(self, columns: list[list[str]], width: int) -> list[list[list[str]]]:
        bands = [columns[: self.keys]]
        for column in columns[self.keys :]:
            if self.wraps and len(bands[-1]) > self.keys and _width([*bands[-1], column]) > width:
                bands.append(columns[: self.keys])
            bands[-1].append(column)
        return bands


class Facts(NamedTuple):
    """Named figures, in two columns if they fit."""

    pairs: Sequence[tuple[str, str]]

    def lines(self, page: Page) -> Iterator[Line]:
        half = -(-len(self.pairs) // 2)
        for parts in ([self.pairs[:half], [*self.pairs[half:], ("", "")][:half]], [self.pairs]):
            columns = [_padded(cells, page, left=True) for part in parts for cells in zip(*part, strict=True)]
            if _width(columns) + len(_GAP) <= page.width:
                break
        for name, value, *more in zip(*columns, strict=True):
            second = [(2 * _GAP + more[0] + _GAP, "dim"), (more[1].rstrip(), "")] if "".join(more).strip() else []
            yield [(name + _GAP, "dim"), (value if second else value.rstrip(), ""), *second]


def _length(text: str) -> int:
    """In a terminal's cells. Only letters beyond the symbols that we use can be wide, or of no width."""
    if text.isascii() or re.fullmatch(r"[ -˿Ͱ-Ͽ‖≤∞─⁻]*", text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _padded(cells: Sequence[str], page: Page, *, left: bool) -> list[str]:
    texts = list(map(page.fitted, cells))
    lengths = list(map(_length, texts))
    width = max(lengths)
    gaps = [" " * (width - length) for length in lengths]
    return [text + gap if left else gap + text for text, gap in zip(texts, gaps, strict=True)]


def _width(columns: list[list[str]]) -> int:
    return sum(_length(column[0]) + len(_GAP) for column in columns) - len(_GAP)
